"""The arrays that the kernel works on. Indices are unsigned, which spares numba a test on every access."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leopt.core import Floats

Indices = NDArray[np.uint32]
Sides = NDArray[np.int8]

# Where a variable stands. For those at a bound, the number is also the way in which it can move.
AT_LOWER, AT_UPPER, BASIC, FREE = 1, -1, 0, 2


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


class Etas(NamedTuple):
    """The basis inverse as a product of matrices, each the identity but for one column.

    Those of the factors are sparse. Those of later pivots are dense, so that they apply in vector steps.
    """

    row: Indices
    begin: Indices
    end: Indices
    reciprocal: Floats
    place: Indices
    value: Floats
    update_row: Indices
    update_value: Floats
    counts: NDArray[np.int64]
    """Indexed by the constants below."""


ETAS, ENTRIES, UPDATES, PIVOTS = range(4)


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
    pivot_row: Floats
    """Zero between pivots."""
    freedom: Floats
    """During dual steps: `side`, or zero for a fixed variable."""
    rows: Indices
    columns: Indices
    scratch: NDArray[np.int32]
