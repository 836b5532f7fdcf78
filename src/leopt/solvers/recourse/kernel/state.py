"""The arrays that the kernel works on. Indices are unsigned, which spares numba a test on every access."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leopt.core import Floats

Indices = NDArray[np.uint32]
Sides = NDArray[np.int8]

# Where a variable stands. For those at a bound, the number is also the way in which it can move.
AT_LOWER = 1
AT_UPPER = -1
BASIC = 0
FREE = 2


class Lp(NamedTuple):
    """Minimize `cost z` with `A z = rhs` and `lower <= z <= upper`. `A` ends with the identity."""

    start: Indices
    row: Indices
    value: Floats
    row_start: Indices
    row_column: Indices
    row_value: Floats
    cost: Floats
    lower: Floats
    upper: Floats
    rhs: Floats
    feasibility: float
    """An infeasibility within this share of its terms' size is put down to rounding."""


class Active(NamedTuple):
    """The part of the basis that elimination works on, and that ends up holding its sparse factors.

    A column's entries in closed rows run from `begin` to `middle`, and those in open rows on to `end`.
    """

    columns: Indices
    is_open: NDArray[np.bool_]
    begin: Indices
    middle: Indices
    end: Indices
    limit: Indices
    row: Indices
    value: Floats
    row_count: NDArray[np.int32]
    row_first: Indices
    """A row's columns are a linked list, which zero ends."""
    link_column: Indices
    link_next: Indices
    stack: Indices
    used: NDArray[np.int64]


ENTRIES, LINKS = range(2)  # the places of `Active.used`


class Factors(NamedTuple):
    """The pivots in an order that makes the basis block triangular, and a dense column for each later one."""

    row: Indices
    column: Indices
    reciprocal: Floats
    is_logical: Floats
    """One for each row whose logical variable was basic."""
    active: Active
    inverse: Floats
    dense_row: Indices
    gathered: Floats
    update_row: Indices
    update_value: Floats
    update_place: Indices
    """Where an update's nonzeros are, unless its count is -1."""
    update_count: NDArray[np.int64]
    marks: NDArray[np.int64]


# The places of `Factors.marks`: where each part of the order after the row singletons begins, and two counts.
NUCLEUS, DENSE, COLUMN_SINGLETONS, LOGICALS, UPDATES, PIVOTS = range(6)


class Simplex(NamedTuple):
    side: Sides
    reduced: Floats
    head: Indices
    """For each row, its basic variable. The next three are that variable's value and bounds."""
    level: Floats
    low: Floats
    high: Floats
    weight: Floats
    dual: Floats
    column: Floats
    """The entering column in terms of the basis."""
    spare: Floats
    """Zero between solves."""
    pivot_row: Floats
    """Zero between pivots."""
    freedom: Floats
    """During dual steps: `side`, or zero for a fixed variable."""
    rows: Indices
    columns: Indices
