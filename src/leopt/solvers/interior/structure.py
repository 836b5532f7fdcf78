"""What the scenarios of a stage have in common: its nodes in their order, its barriers and its patterns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Stage
from leopt.solvers.interior.complement import Complement
from leopt.solvers.interior.elimination import (
    MAX_FACTOR,
    Columns,
    Indices,
    TooDenseError,
    factor_pattern,
    graph,
    orders,
)
from leopt.solvers.interior.tail import tail_size

_TAIL_SHARE = 0.04  # measured: LAPACK's time for a product, against the compiled code's in all lanes


class Shape(NamedTuple):
    """For the compiled code. Nodes count in the order of their elimination, and the border comes last."""

    is_row: Booleans
    matrix: Columns
    """The coefficients, below the diagonal."""
    inherited: Columns
    """The Schur complement of the later stage, with the diagonal."""
    factor: Columns
    """Its columns past the pivots are only added up: the Schur complement, or the first stage's tail."""
    pivots: int
    solving: Indices
    """Where its columns start if those are left empty."""
    updates: Columns
    """For each node, the pivots that update it,"""
    places: Indices
    """and where it stands in their columns."""
    barriers: Indices
    """Where each node's barriers start."""
    side: Floats
    """Of each barrier: 1 for a lower limit and -1 for an upper one."""
    is_fixed: Booleans
    curvature: Floats
    is_free: Booleans
    """The variables without a limit, or a row that is only their limit."""


class Structure:
    """`squares` has the curvature of the cost in each row's activity, about its lower limit.

    A second stage has a `technology` matrix, and the first inherits the Schur complement of the `later` one.
    `lanes` is about how many scenarios a block holds.
    """

    def __init__(
        self,
        stage: Stage,
        squares: Floats,
        xi: Floats,
        technology: AffineMatrix | None = None,
        later: Structure | None = None,
        lanes: int = 1,
    ) -> None:
        rows, columns = stage.matrix.shape
        technology = technology or AffineMatrix((rows, 0))
        self.size = size = columns + rows
        self.border, linked = np.unique(technology.column, return_inverse=True)
        """The first-stage variables that reach it."""
        nodes = size + len(self.border)
        lower = Affine.join([stage.lower, stage.row_lower])
        upper = Affine.join([stage.upper, stage.row_upper])
        is_row = np.arange(size) >= columns
        is_fixed = lower.at(xi) == upper.at(xi)
        curvature = np.append(np.zeros(columns), squares)

        own = (
            columns + np.append(stage.matrix.row, technology.row),
            np.append(stage.matrix.column, size + linked),
        )
        inherited = later.schur_entries() if later else (np.zeros(0, np.int64),) * 2
        links = graph(np.append(own[0], inherited[0]), np.append(own[1], inherited[1]), nodes)
        everything, pattern = _sparsest(links, is_row, is_fixed)
        self.order = everything[:size]
        self.place = np.argsort(everything)
        """Of each variable, row and node of the border."""

        matrix, by_column = self._lower_triangle(*own)
        self.coefficients = Affine.join([stage.matrix.values, technology.values]).take(by_column)
        inherited_pattern, self.inherited_order = self._lower_triangle(*inherited)
        is_square = curvature > 0
        self.cost = Affine.join([stage.cost, Affine.constant(np.zeros(rows))]).take(self.order)
        self.squared = np.flatnonzero(is_square[self.order])
        self.centres = lower.take(self.order[self.squared])
        has_limits = (~is_fixed & ~is_square)[self.order]
        finite = [np.isfinite(limit.base)[self.order] & has_limits for limit in (lower, upper)]
        bounded, is_upper = np.nonzero(np.column_stack(finite))
        self.limits = Affine.join([lower, upper]).take(self.order[bounded] + size * is_upper)
        fixed = np.flatnonzero(is_fixed[self.order])
        self.levels = lower.take(self.order[fixed])

        self.tail = tail_size(pattern) if later else 0
        """How many of its last nodes are left to LAPACK."""
        pivots = size - self.tail
        pivot_columns = pattern[:, :pivots]
        self.complement = complement = Complement(pivot_columns, size, is_row[self.order], lanes)
        rest = _with_diagonal(pattern[pivots:, pivots:]) if self.tail else complement.of_narrow
        self.rest = Columns.of(rest)
        """The factor's columns past the pivots, counted from the first of them."""
        factor = Columns(
            start=np.append(pivot_columns.indptr, pivot_columns.nnz + rest.indptr[1:]).astype(np.uint32),
            row=np.append(pivot_columns.indices, pivots + rest.indices).astype(np.uint32),
        )
        updates = sparse.vstack([pivot_columns[:size].tocsr(), complement.narrow], format="csr")
        is_unlimited = np.isinf(lower.base) & np.isinf(upper.base)
        inner = links[:size, :size]
        is_bound = is_row & ~is_unlimited & ~is_fixed & ~is_square & (np.diff(inner.indptr) == 1)
        is_bound &= later is None  # the proof balances only a second stage's variables
        self.shape = Shape(
            is_row=is_row[self.order],
            matrix=matrix,
            inherited=inherited_pattern,
            factor=factor,
            pivots=pivots,
            solving=np.minimum(factor.start, pivot_columns.nnz),
            updates=Columns.of(updates),
            places=updates.data.astype(np.uint32),
            barriers=np.searchsorted(bounded, np.arange(size + 1)).astype(np.uint32),
            side=1.0 - 2.0 * is_upper,
            is_fixed=is_fixed[self.order],
            curvature=curvature[self.order],
            is_free=(~is_row & is_unlimited & (inner @ is_bound == 0))[self.order],
        )
        self.entries = int(pivot_columns.nnz)
        """Of one scenario's factor."""
        lengths = np.diff(pivot_columns.indptr).astype(np.float64)
        self.products = float(lengths @ lengths) / 2 - complement.spared + _TAIL_SHARE * self.tail**3 / 6
        """That its factorization takes, or as many as take that long."""

    def _lower_triangle(self, one: Integers, other: Integers) -> tuple[Columns, Integers]:
        """The pattern of these entries, and their order in it."""
        column, row = np.sort([self.place[one], self.place[other]], axis=0)
        by_column = np.lexsort((row, column))
        start = np.searchsorted(column[by_column], np.arange(len(self.place) + 1))
        return Columns(start=start.astype(np.uint32), row=row[by_column].astype(np.uint32)), by_column

    def schur_entries(self) -> tuple[Integers, Integers]:
        """The pairs of first-stage variables that `Block.factorize` gives values for."""
        start, row = self.complement.pattern
        return self.border[row], np.repeat(self.border, np.diff(start))


def _with_diagonal(pattern: Any) -> Any:
    ones = sparse.csc_array((np.ones(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape)
    return sparse.csc_array(ones + sparse.eye_array(pattern.shape[0])).sorted_indices()


def _sparsest(links: Any, is_row: Booleans, is_fixed: Booleans) -> tuple[Integers, Any]:
    """The order, with the border, that gives the smallest factor, and that factor's pattern."""
    size = len(is_row)
    best = None
    for order in orders(links[:size, :size], is_row, is_fixed):
        nodes = np.append(order, np.arange(size, links.shape[0]))
        pattern = factor_pattern(links[nodes][:, nodes], size, best[1].nnz if best else MAX_FACTOR)
        if pattern is not None:
            best = nodes, pattern
    if best is None:
        raise TooDenseError
    return best
