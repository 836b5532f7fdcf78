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
    terms: Floats
    """The size of the decision's terms in each column's bounds."""
    min_sparse: int
    """The rows from which solves may be hypersparse."""
    feasibility: float
    """An infeasibility within this share of its terms' size is put down to rounding."""


class Ties(NamedTuple):
    """The bounds that singleton rows set. Each is the tightest `limit + factor rhs[row]` from its `start`."""

    column: Indices
    side: Sides
    start: Indices
    limit: Floats
    factor: Floats
    """Zero for the variable's own bound."""
    row: Indices
    source: Indices
    """For each bound, the limit that sets it now."""
    rhs: Floats
    """This and `dual` begin with those of the `Lp`, and go on with the singleton rows'."""
    dual: Floats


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


class Graph(NamedTuple):
    """A node's edges out begin at its `start`. Its edges in are a linked list, which zero ends."""

    outlets: int
    """The number of the first."""
    start: Indices
    first_in: Indices
    edge: Indices
    weight: Floats
    value: Floats
    """Zero between solves, like the next two."""
    reached: NDArray[np.int64]
    """A bit for each node that the solve has yet to visit."""
    summary: NDArray[np.int64]
    """A bit for each word of `reached` that has any."""
    counts: NDArray[np.int64]


# The places of `Graph.counts`. `WORK` counts the edges followed since the last pivot, and `WEAR` those of
# updates followed since the last factorization.
NODES, FACTOR_NODES, EDGES, WORK, WEAR = range(5)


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
    graph: Graph
    """Where solves are hypersparse, it takes the place of the dense inverse and the updates."""


# The places of `Factors.marks`: where each part of the order after the row singletons begins,
NUCLEUS, DENSE, COLUMN_SINGLETONS, LOGICALS = range(4)
# the numbers of updates, pivots and nonzero duals, and a running mean of the edges that a pivot follows,
UPDATES, PIVOTS, DUALS, FILL = range(4, 8)
# whether solves use the graph, and whether another thread has called a halt.
IS_SPARSE, IS_HALTED = range(8, 10)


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
    ranks: NDArray[np.int64]
    """Where solves are hypersparse, a tournament among the candidates to leave, or to enter."""
    breakpoints: NDArray[np.int64]
    """Another, among the columns that a dual step passes."""
