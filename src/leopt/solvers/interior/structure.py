"""What the scenarios of a stage have in common: its nodes in their order, its barriers and its patterns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Stage
from leopt.solvers.interior.elimination import Columns, Indices, factor_pattern, graph, orders

_MAX_FACTOR = 50_000_000  # entries for one scenario, past which its pattern is not even listed
_MAX_PRODUCTS = 1e10  # for one scenario's Schur complement, whose pattern alone would take half a minute
# Measured, against the compiled code's time for a product. BLAS is given the zeros of the whole border too.
_BLAS_SHARE = 0.15
_GATHERING = 40  # for each entry that is laid out for BLAS


class TooDenseError(Exception):
    """The factor would not fit into memory."""


class Shape(NamedTuple):
    """For the compiled code. Nodes count in the order of their elimination, and the border comes last."""

    is_row: Booleans
    matrix: Columns
    """The coefficients, below the diagonal."""
    inherited: Columns
    """The Schur complement of the later stage, with the diagonal."""
    factor: Columns
    """Its columns for the border hold the Schur complement."""
    updates: Columns
    """For each node, the pivots that update it,"""
    places: Indices
    """and where it stands in their columns."""
    bounded: Indices
    """The node of each barrier,"""
    side: Floats
    """which is 1 for a lower limit and -1 for an upper one."""
    fixed: Indices
    curvature: Floats
    is_free: Booleans
    """The variables without a limit."""


class Structure:
    """`squares` has the curvature of the cost in each row's activity, about its lower limit.

    A second stage has a `technology` matrix, and the first inherits the Schur complement of the `later` one.
    """

    def __init__(
        self,
        stage: Stage,
        squares: Floats,
        xi: Floats,
        technology: AffineMatrix | None = None,
        later: Structure | None = None,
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

        factor, updates = self._with_schur_complement(pattern, is_row[self.order])
        self.shape = Shape(
            is_row=is_row[self.order],
            matrix=matrix,
            inherited=inherited_pattern,
            factor=factor,
            updates=Columns.of(updates),
            places=updates.data.astype(np.uint32),
            bounded=bounded.astype(np.uint32),
            side=1.0 - 2.0 * is_upper,
            fixed=fixed.astype(np.uint32),
            curvature=curvature[self.order],
            is_free=(~is_row & np.isinf(lower.base) & np.isinf(upper.base))[self.order],
        )
        self.entries = int(pattern.nnz)
        """Of one scenario's factor."""
        lengths = np.diff(pattern.indptr).astype(np.float64)
        self.products = float(lengths @ lengths - self._spared) / 2
        """That its factorization takes, or as many as take that long."""

    def _lower_triangle(self, one: Integers, other: Integers) -> tuple[Columns, Integers]:
        """The pattern of these entries, and their order in it."""
        column, row = np.sort([self.place[one], self.place[other]], axis=0)
        by_column = np.lexsort((row, column))
        start = np.searchsorted(column[by_column], np.arange(len(self.place) + 1))
        return Columns(start=start.astype(np.uint32), row=row[by_column].astype(np.uint32)), by_column

    def _with_schur_complement(self, pattern: Any, is_row: Booleans) -> tuple[Columns, Any]:
        """The factor's pattern and its updates. Wide pivots leave their part of the complement to BLAS."""
        size = self.size
        border = pattern[size:].tocoo()
        lengths = np.bincount(border.col, minlength=size)
        width = len(self.border)
        spared = lengths**2.0 - _BLAS_SHARE * width**2 - _GATHERING * width
        is_wide = is_row & (spared > 0)
        self.wide = np.flatnonzero(is_wide)
        self._spared = float(spared[is_wide].sum())
        dense = is_wide[border.col]
        self.wide_places = border.data[dense]
        self.wide_cells = np.searchsorted(self.wide, border.col[dense]), border.row[dense]
        widest = width if is_wide.any() else lengths.max(initial=0)
        if widest**2 > _MAX_FACTOR or (lengths[~is_wide] ** 2.0).sum() > _MAX_PRODUCTS:
            raise TooDenseError
        narrow = sparse.csr_array(
            (border.data[~dense], (border.row[~dense], border.col[~dense])), border.shape
        )
        ones = sparse.csr_array(
            (np.ones(narrow.nnz, np.float32), narrow.indices, narrow.indptr), narrow.shape
        )
        self.narrow = sparse.tril(ones @ ones.T, format="csc")
        self.narrow.sort_indices()
        factor = Columns(
            start=np.append(pattern.indptr, pattern.nnz + self.narrow.indptr[1:]).astype(np.uint32),
            row=np.append(pattern.indices, size + self.narrow.indices).astype(np.uint32),
        )
        return factor, sparse.vstack([pattern[:size].tocsr(), narrow], format="csr")

    def schur_entries(self) -> tuple[Integers, Integers]:
        """The pairs of first-stage variables that `Block.factorize` gives values for. Some may come twice."""
        narrow = self.narrow.tocoo()
        dense = np.tril_indices(len(self.border) if len(self.wide) else 0)
        return self.border[np.append(narrow.row, dense[0])], self.border[np.append(narrow.col, dense[1])]


def _sparsest(links: Any, is_row: Booleans, is_fixed: Booleans) -> tuple[Integers, Any]:
    """The order, with the border, that gives the smallest factor, and that factor's pattern."""
    size = len(is_row)
    best = None
    for order in orders(links[:size, :size], is_row, is_fixed):
        nodes = np.append(order, np.arange(size, links.shape[0]))
        pattern = factor_pattern(links[nodes][:, nodes], size, best[1].nnz if best else _MAX_FACTOR)
        if pattern is not None:
            best = nodes, pattern
    if best is None:
        raise TooDenseError
    return best
