"""B⁻¹ as an acyclic graph, in which a solve costs only what it reaches.

Each elementary matrix of the product form is a node. It takes over the edges that led to its pivot row's
outlet, and gets an edge to the outlet of each row in its column. The factors and their updates are such
matrices alike. A solve follows the edges, and a transposed solve goes against them.

The nodes are numbered in order: an inlet for each row, the elementary matrices, and an outlet for each row.
"""

from __future__ import annotations

import numpy as np
from numba import int64, uint32

from leopt.core import Floats
from leopt.runtime.jit import apart, inner
from leopt.solvers.recourse.kernel.state import (
    COLUMN_SINGLETONS,
    EDGES,
    FACTOR_NODES,
    FILL,
    LOGICALS,
    NODES,
    NUCLEUS,
    WEAR,
    WORK,
    Factors,
    Graph,
    Indices,
    Lp,
)

DROP = 1e-14
NODES_A_ROW = 5  # an inlet, two factors, an update and an outlet
WORD = 32  # bits of `Graph.reached` and `Graph.summary` that are used, so that a float holds them exactly
_SOURCE, _TARGET, _NEXT = range(3)  # the columns of `Graph.edge`
_RENEWAL = 8  # edges that a solve follows in the time that new factors take, for each of their edges


@inner
def _outlet(graph: Graph, row: int) -> int:
    return uint32(graph.outlets + row)


@inner
def _link(graph: Graph, target: int, weight: float) -> None:
    """An edge from the last node."""
    p = uint32(graph.counts[EDGES])
    node = uint32(graph.counts[NODES] - 1)
    graph.edge[p, _SOURCE] = node
    graph.edge[p, _TARGET] = target
    graph.edge[p, _NEXT] = graph.first_in[target]
    graph.weight[p] = weight
    graph.first_in[target] = p
    graph.start[node + uint32(1)] = graph.counts[EDGES] = p + 1


@inner
def pivot(graph: Graph, row: int, reciprocal: float) -> None:
    """Append an elementary matrix. `eliminate` then gives it the rest of its column."""
    outlet = _outlet(graph, row)
    node = uint32(graph.counts[NODES])
    graph.counts[NODES] += 1
    p = graph.first_in[node] = graph.first_in[outlet]
    while p:
        graph.edge[p, _TARGET] = node
        p = graph.edge[p, _NEXT]
    graph.first_in[outlet] = 0
    _link(graph, outlet, reciprocal)


@inner
def eliminate(graph: Graph, row: int, ratio: float) -> None:
    if ratio != 0.0:
        _link(graph, _outlet(graph, row), -ratio)


@inner
def _triangular(lp: Lp, factors: Factors, first: int, last: int) -> None:
    for e in range(uint32(first), uint32(last)):
        j = factors.column[e]
        pivot(factors.graph, factors.row[e], factors.reciprocal[e])
        for p in range(lp.start[j], lp.start[j + 1]):
            if lp.row[p] != factors.row[e]:
                eliminate(factors.graph, lp.row[p], lp.value[p] * factors.reciprocal[e])


@inner
def _nucleus(lp: Lp, factors: Factors, first: int, last: int) -> None:
    graph = factors.graph
    active = factors.active
    for e in range(uint32(first), uint32(last)):
        j = factors.column[e]
        active.row_count[factors.row[e]] = 0  # every other row's is negative
        if active.end[j] > active.middle[j]:
            pivot(graph, factors.row[e], 1.0)
        for p in range(active.middle[j], active.end[j]):
            eliminate(graph, active.row[p], active.value[p])
    for back in range(last - 1, first - 1, -1):
        e = uint32(back)
        j = factors.column[e]
        pivot(graph, factors.row[e], factors.reciprocal[e])
        for p in range(active.begin[j], active.middle[j]):
            eliminate(graph, active.row[p], active.value[p] * factors.reciprocal[e])
        for p in range(lp.start[j], lp.start[j + 1]):
            if active.row_count[lp.row[p]] < 0:
                eliminate(graph, lp.row[p], lp.value[p] * factors.reciprocal[e])


@apart
def build(lp: Lp, factors: Factors) -> None:
    """From factors that have no dense part."""
    graph = factors.graph
    marks = factors.marks
    graph.start[0] = graph.counts[EDGES] = 1  # zero ends a list
    for i in range(len(lp.rhs)):
        graph.counts[NODES] = i + 1
        graph.first_in[_outlet(graph, i)] = 0
        _link(graph, _outlet(graph, i), 1.0)
    _triangular(lp, factors, int64(0), marks[NUCLEUS])
    _nucleus(lp, factors, marks[NUCLEUS], marks[COLUMN_SINGLETONS])
    _triangular(lp, factors, marks[COLUMN_SINGLETONS], marks[LOGICALS])
    graph.counts[FACTOR_NODES] = graph.counts[NODES]
    graph.counts[WORK] = graph.counts[WEAR] = 0


@inner
def pays(lp: Lp, factors: Factors, margin: int) -> bool:
    """Whether recent pivots favour it. An edge takes about as long as a row does in vector steps."""
    return bool(len(lp.rhs) > lp.min_sparse + factors.marks[FILL] // margin)


@inner
def is_worn(graph: Graph, rows: int) -> bool:
    """Whether the updates have cost as much as new factors would, or the next might find no room."""
    counts = graph.counts
    is_full = counts[NODES] == graph.outlets or counts[EDGES] + rows > len(graph.weight)
    return bool(is_full or counts[WEAR] > _RENEWAL * graph.start[counts[FACTOR_NODES]])


@inner
def _clear(graph: Graph, rows: int) -> None:
    for node in range(graph.counts[NODES]):
        graph.value[node] = 0.0
    for i in range(rows):
        graph.value[_outlet(graph, i)] = 0.0


@inner
def solve_all(graph: Graph, given: Floats, answer: Floats) -> None:
    """Set `answer` to `B⁻¹ given`, and `given` to zero."""
    value = graph.value
    for i in range(len(given)):
        value[i] = given[i]
        given[i] = 0.0
    for p in range(uint32(1), uint32(graph.counts[EDGES])):
        value[graph.edge[p, _TARGET]] += graph.weight[p] * value[graph.edge[p, _SOURCE]]
    for i in range(len(given)):
        answer[i] = value[_outlet(graph, i)]
    _clear(graph, len(given))


@inner
def solve_all_transposed(graph: Graph, vector: Floats) -> None:
    """Multiply `vector` by B⁻¹."""
    value = graph.value
    for i in range(len(vector)):
        value[_outlet(graph, i)] = vector[i]
    for back in range(graph.counts[EDGES] - 1, 0, -1):
        p = uint32(back)
        value[graph.edge[p, _SOURCE]] += graph.weight[p] * value[graph.edge[p, _TARGET]]
    for i in range(len(vector)):
        vector[i] = value[i]
    _clear(graph, len(vector))


@inner
def _highest_bit(word: int) -> int:
    return int(np.float64(word).view(np.int64) >> 52) - 1023


@inner
def put(graph: Graph, node: int, value: float) -> None:
    """Add to what the next solve is given. A row's inlet has the row's number."""
    place = uint32(node)
    graph.value[place] += value
    word = place // uint32(WORD)
    graph.reached[word] |= 1 << (place % uint32(WORD))
    graph.summary[word // uint32(WORD)] |= 1 << (word % uint32(WORD))


@inner
def put_transposed(graph: Graph, row: int, value: float) -> None:
    put(graph, _outlet(graph, row), value)


@apart
def solve(graph: Graph, total: Floats, places: Indices) -> int:
    """Add B⁻¹ times what was put to `total`. List the rows that change, and return how many they are."""
    found = work = wear = 0
    updates = graph.counts[FACTOR_NODES]
    for g in range(len(graph.summary)):
        while graph.summary[g]:
            w = uint32(WORD * g + _highest_bit(graph.summary[g] & -graph.summary[g]))
            while graph.reached[w]:
                bit = graph.reached[w] & -graph.reached[w]
                graph.reached[w] ^= bit
                node = uint32(WORD * w + _highest_bit(bit))
                value = graph.value[node]
                graph.value[node] = 0.0
                if abs(value) <= DROP:
                    continue
                if node >= graph.outlets:
                    total[uint32(node - graph.outlets)] += value
                    places[uint32(found)] = node - graph.outlets
                    found += 1
                    continue
                edges = range(graph.start[node], graph.start[node + uint32(1)])
                for p in edges:
                    put(graph, graph.edge[p, _TARGET], graph.weight[p] * value)
                work += len(edges)
                wear += len(edges) if node >= updates else 0
            graph.summary[g] &= graph.summary[g] - 1
    graph.counts[WORK] += work
    graph.counts[WEAR] += wear
    return found


@apart
def solve_transposed(graph: Graph, total: Floats, places: Indices) -> int:
    """The same for what was put transposed, times B⁻¹."""
    found = work = wear = 0
    updates = graph.counts[FACTOR_NODES]
    for g in range(len(graph.summary) - 1, -1, -1):
        while graph.summary[g]:
            top = _highest_bit(graph.summary[g])
            w = uint32(WORD * g + top)
            while graph.reached[w]:
                bit = _highest_bit(graph.reached[w])
                graph.reached[w] ^= 1 << bit
                node = uint32(WORD * w + bit)
                value = graph.value[node]
                graph.value[node] = 0.0
                if abs(value) <= DROP:
                    continue
                if node < len(total):
                    total[node] += value
                    places[uint32(found)] = node
                    found += 1
                    continue
                p = graph.first_in[node]
                while p:
                    put(graph, graph.edge[p, _SOURCE], graph.weight[p] * value)
                    work += 1
                    wear += graph.edge[p, _SOURCE] >= updates
                    p = graph.edge[p, _NEXT]
            graph.summary[g] ^= 1 << top
    graph.counts[WORK] += work
    graph.counts[WEAR] += wear
    return found
