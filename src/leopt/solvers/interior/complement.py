"""The Schur complement that a second stage leaves on its border.

A pivot reaches no node of the border that its parent in the elimination tree does not. So pivots that reach
nearly as many as an ancestor make, with a few zeros added, one dense matrix: a front. BLAS multiplies those
several times faster than the compiled loops, which take the other, narrow pivots.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from leopt.core import Booleans, Floats, Integers
from leopt.runtime.jit import entry
from leopt.solvers.interior.elimination import MAX_FACTOR, Columns, Indices, TooDenseError

_MAX_PRODUCTS = 1e10  # for one scenario, where the pattern alone would take half a minute
_LEAST_REACH = 12
_FILLED = 0.7  # the least share of a front's width that one of its pivots reaches
# Measured, against the compiled code's time for a product in one lane.
_BLAS_SHARE = 0.2
_GATHERING = 6  # for each entry that is laid out for BLAS
_SCATTERING = 10  # for each entry of a front's result
_A_CALL = 150_000
_MAX_DENSE = 200_000  # entries that go to BLAS at once, and stay in the cache


class _Front(NamedTuple):
    pivots: Indices
    nodes: Indices
    """Of the border, counted from its first."""

    def products(self, lanes: int) -> float:
        """As many as take the same time, for each of a block's lanes."""
        width = len(self.nodes)
        each = _BLAS_SHARE * width**2 / 2 + _GATHERING * width
        return len(self.pivots) * each + (_A_CALL + _SCATTERING * width**2 / 2) / lanes


class Complement:
    """The rows of the factor's `pattern` past `size` are the border. A block has about `lanes` scenarios."""

    def __init__(self, pattern: Any, size: int, is_row: Booleans, lanes: int) -> None:
        self._size = size
        border = sparse.csc_array(pattern[size:])
        products = np.diff(border.indptr) ** 2.0 / 2
        self._fronts = fronts = _fronts(pattern, border, is_row, lanes)
        is_narrow = np.ones(len(products), bool)
        for front in fronts:
            is_narrow[front.pivots] = False
        listed = products[is_narrow].sum() + sum(len(front.nodes) ** 2 / 2 for front in fronts)
        if 2 * products.max(initial=0) > MAX_FACTOR or 2 * listed > _MAX_PRODUCTS:
            raise TooDenseError
        self.spared = float(products[~is_narrow].sum() - sum(front.products(lanes) for front in fronts))
        """The products whose time the fronts save."""
        entries = border.tocoo()
        kept = is_narrow[entries.col]
        self.narrow = sparse.csr_array(
            (entries.data[kept], (entries.row[kept], entries.col[kept])), border.shape
        )
        """The places in the factor of the narrow pivots' entries."""
        self.of_narrow = _cliques(self.narrow)
        """The pattern of their part."""
        starts = np.cumsum([0, *(len(front.nodes) for front in fronts)])
        nodes = np.concatenate([np.zeros(0, np.int64), *(front.nodes for front in fronts)])
        wide = sparse.csc_array((np.ones(len(nodes)), nodes, starts), (border.shape[0], len(fronts)))
        whole = _cliques(sparse.hstack([self.narrow, wide], format="csr")) if fronts else self.of_narrow
        self.pattern = Columns.of(whole)
        """Its lower triangle."""
        self._narrow_places = np.searchsorted(_keys(whole), _keys(self.of_narrow))

    def values(
        self, of_narrow: Floats, pattern: Columns, factor: Floats, pivots: Floats, weights: Floats
    ) -> Floats:
        """For one block, from its factors and their pivots' inverses, with the lanes as the last axis."""
        values = np.zeros(len(self.pattern.row))
        values[self._narrow_places] = of_narrow
        slots = np.zeros(len(self.pattern.start) - 1, np.uint32)
        batches, lanes = weights.shape
        for front in self._fronts:
            width = len(front.nodes)
            slots[front.nodes] = np.arange(width)
            pairs = batches * len(front.pivots)
            step = max(_MAX_DENSE // width, 2 * width) // lanes + 1  # less would not repay adding it up
            for start in range(0, pairs, step):
                dense = np.zeros((min(step, pairs - start) * lanes, width))
                _gather(front.pivots, pattern, self._size, slots, factor, pivots, weights, start, dense)
                _subtract(front.nodes, dense.T @ dense, self.pattern, values)
        return values


def _cliques(matrix: Any) -> Any:
    """The pairs of rows that share a column, as a lower triangle."""
    ones = sparse.csr_array((np.ones(matrix.nnz, np.float32), matrix.indices, matrix.indptr), matrix.shape)
    return sparse.tril(ones @ ones.T, format="csc").sorted_indices()


def _keys(matrix: Any) -> Integers:
    """A number for each entry of a CSC array, in rising order."""
    rows, columns = matrix.shape
    return np.asarray(np.repeat(rows * np.arange(columns), np.diff(matrix.indptr)) + matrix.indices)


def _fronts(pattern: Any, border: Any, is_row: Booleans, lanes: int) -> list[_Front]:
    """Those that pay."""
    size = len(is_row)
    reach = np.diff(border.indptr)
    heads: dict[int, int] = {}
    members: dict[int, list[int]] = {}
    for pivot in np.flatnonzero(reach >= _LEAST_REACH)[::-1].tolist():
        parent = int(pattern.indices[pattern.indptr[pivot]])
        is_near = parent < size and reach[pivot] >= _FILLED * reach[heads[parent]]
        heads[pivot] = heads[parent] if is_near else pivot
        if is_row[pivot]:  # a variable's pivot is negative, and has no root
            members.setdefault(heads[pivot], []).append(pivot)
    by_nodes: dict[bytes, list[int]] = {}
    for head, pivots in members.items():
        nodes = border.indices[border.indptr[head] : border.indptr[head + 1]].astype(np.uint32)
        by_nodes.setdefault(nodes.tobytes(), []).extend(pivots)
    fronts = (
        _Front(pivots=np.sort(pivots).astype(np.uint32), nodes=np.frombuffer(nodes, np.uint32).copy())
        for nodes, pivots in by_nodes.items()
    )
    return [front for front in fronts if front.products(lanes) < (reach[front.pivots] ** 2.0).sum() / 2]


@entry
def _gather(
    members: Indices,
    pattern: Columns,
    size: int,
    slots: Indices,
    factor: Floats,
    pivots: Floats,
    weights: Floats,
    start: int,
    dense: Floats,
) -> None:
    """A row for each lane of each member in each batch, from the pair `start` on."""
    lanes = weights.shape[1]
    for pair in range(len(dense) // lanes):
        batch, member = divmod(start + pair, len(members))
        pivot = members[member]
        for lane in range(lanes):
            root = np.sqrt(weights[batch, lane] / pivots[batch, pivot, lane])
            row = dense[pair * lanes + lane]
            for place in range(pattern.start[pivot], pattern.start[pivot + 1]):
                if pattern.row[place] >= size:
                    row[slots[pattern.row[place] - size]] = root * factor[batch, place, lane]


@entry
def _subtract(nodes: Indices, product: Floats, into: Columns, values: Floats) -> None:
    for column in range(len(nodes)):
        place = np.int64(into.start[nodes[column]])
        for row in range(column, len(nodes)):
            while into.row[place] != nodes[row]:
                place += 1
            values[place] -= product[column, row]
