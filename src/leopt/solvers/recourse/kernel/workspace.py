"""The memory of one call of the kernel. It is kept, since fresh pages cost as much as a warm solve."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.solvers.recourse.kernel.graph import NODES_A_ROW, WORD
from leopt.solvers.recourse.kernel.packing import Packed
from leopt.solvers.recourse.kernel.solves import MAX_UPDATES
from leopt.solvers.recourse.kernel.state import IS_HALTED, WEAR, Active, Factors, Graph, Indices

_MAX_DENSE = 1500  # rows of a dense inverse


class Workspace(NamedTuple):
    """Each array has room for the largest component. No result depends on what an earlier call left there."""

    data: Floats
    """As in `Packed`, for the present scenario."""
    factors: Factors
    reals: Floats
    indices: Indices
    ranks: np.ndarray
    sources: Indices

    @staticmethod
    def of(packed: Packed) -> Workspace:
        rows = np.diff(packed.first_row)
        m = int(rows.max()) + 1
        n = int(np.diff(packed.first_column).max()) + 1
        width = max(n, int((rows + np.diff(packed.first_singleton)).max()))
        return Workspace(
            data=packed.data.copy(),
            factors=_factors(m, n, len(packed.row), m > packed.min_sparse),
            reals=np.zeros((12, width)),
            indices=np.empty((3, n + 1), np.uint32),
            ranks=np.empty((2, 2 * n), np.int64),
            sources=np.empty(len(packed.tie_column), np.uint32),
        )


def _indices(*shape: int) -> Indices:
    return np.empty(shape, np.uint32)


def _graph(m: int, edges: int) -> Graph:
    nodes = NODES_A_ROW * m
    words = nodes // WORD + 1
    return Graph(
        outlets=nodes - m,
        start=_indices(nodes + 1),
        first_in=_indices(nodes),
        edge=_indices(edges, 3),
        weight=np.empty(edges),
        value=np.zeros(nodes),
        reached=np.zeros(words, np.int64),
        summary=np.zeros(words // WORD + 1, np.int64),
        counts=np.zeros(WEAR + 1, np.int64),
    )


def _factors(m: int, n: int, coefficients: int, has_graph: bool) -> Factors:
    cells = min(m, _MAX_DENSE) ** 2
    entries = 16 * coefficients + 64 * m + 2 * cells
    active = Active(
        columns=_indices(n),
        is_open=np.empty(n, np.bool_),
        begin=_indices(n),
        middle=_indices(n),
        end=_indices(n),
        limit=_indices(n),
        row=_indices(entries),
        value=np.empty(entries),
        row_count=np.empty(m, np.int32),
        row_first=_indices(m),
        link_column=_indices(entries),
        link_next=_indices(entries),
        stack=_indices(m),
        used=np.empty(2, np.int64),
    )
    return Factors(
        row=_indices(m),
        column=_indices(m),
        reciprocal=np.empty(m),
        is_logical=np.empty(m),
        active=active,
        inverse=np.empty(cells),
        dense_row=_indices(m),
        gathered=np.empty(m),
        update_row=_indices(MAX_UPDATES),
        update_value=np.empty((MAX_UPDATES, m)),
        update_place=_indices(MAX_UPDATES + 1, m),
        update_count=np.empty(MAX_UPDATES + 1, np.int64),
        marks=np.zeros(IS_HALTED + 1, np.int64),
        graph=_graph(m, entries + coefficients + NODES_A_ROW * m) if has_graph else _graph(0, 0),
    )
