"""Solves with the factors of the basis, and their update after a pivot. Hypersparse ones use the `graph`."""

from __future__ import annotations

from numba import int64, uint32

from leopt.core import Floats
from leopt.runtime.jit import inner
from leopt.solvers.recourse.kernel import graph
from leopt.solvers.recourse.kernel.graph import DROP
from leopt.solvers.recourse.kernel.state import (
    COLUMN_SINGLETONS,
    DENSE,
    DUALS,
    FILL,
    IS_SPARSE,
    LOGICALS,
    NUCLEUS,
    UPDATES,
    WORK,
    Factors,
    Lp,
    Simplex,
)
from leopt.solvers.recourse.kernel.vectors import add, dot, list_nonzeros

MAX_UPDATES = 48
_MEMORY = 32  # pivots, over which the fill is averaged
_MARGIN = 2  # by which the graph must lose to be dropped before its time
_RETRY = 1024  # and over which it fades without the graph, which then gets another try


@inner
def _upper_end(factors: Factors) -> int:
    """Without sparse pivots, the dense inverse is all there is to the nucleus."""
    return factors.marks[COLUMN_SINGLETONS if factors.marks[DENSE] > factors.marks[NUCLEUS] else NUCLEUS]


@inner
def _solve_nucleus(factors: Factors, vector: Floats) -> None:
    active = factors.active
    marks = factors.marks
    for e in range(uint32(marks[NUCLEUS]), uint32(marks[DENSE])):
        factor = vector[factors.row[e]]
        j = factors.column[e]
        if factor != 0.0:
            for p in range(active.middle[j], active.end[j]):
                vector[active.row[p]] -= active.value[p] * factor
    size = marks[COLUMN_SINGLETONS] - marks[DENSE]
    total = factors.gathered[:size]
    for i in range(size):
        total[i] = 0.0
    for c in range(size):
        factor = vector[factors.row[uint32(marks[DENSE] + c)]]
        line = factors.inverse[c * size :]
        if abs(factor) > DROP:
            for i in range(size):
                total[i] += factor * line[i]
    for i in range(size):
        vector[factors.dense_row[i]] = total[i]
    for back in range(_upper_end(factors) - 1, marks[NUCLEUS] - 1, -1):
        e = uint32(back)
        factor = vector[factors.row[e]] * factors.reciprocal[e]
        j = factors.column[e]
        if factor != 0.0:
            for p in range(active.begin[j], active.middle[j]):
                vector[active.row[p]] -= active.value[p] * factor
            vector[factors.row[e]] = factor


@inner
def _solve_nucleus_transposed(factors: Factors, vector: Floats) -> None:
    active = factors.active
    marks = factors.marks
    for e in range(uint32(marks[NUCLEUS]), uint32(_upper_end(factors))):
        total = vector[factors.row[e]]
        j = factors.column[e]
        for p in range(active.begin[j], active.middle[j]):
            total -= active.value[p] * vector[active.row[p]]
        vector[factors.row[e]] = total * factors.reciprocal[e]
    size = marks[COLUMN_SINGLETONS] - marks[DENSE]
    gathered = factors.gathered[:size]
    for i in range(size):
        gathered[i] = vector[factors.dense_row[i]]
    for c in range(size):
        vector[factors.row[uint32(marks[DENSE] + c)]] = dot(factors.inverse[c * size :], gathered)
    for back in range(marks[DENSE] - 1, marks[NUCLEUS] - 1, -1):
        total = 0.0
        j = factors.column[uint32(back)]
        for p in range(active.middle[j], active.end[j]):
            total += active.value[p] * vector[active.row[p]]
        vector[factors.row[uint32(back)]] -= total


@inner
def subtract_column(lp: Lp, j: int, times: float, vector: Floats) -> None:
    for p in range(lp.start[j], lp.start[j + 1]):
        vector[lp.row[p]] -= lp.value[p] * times


@inner
def _substitute(lp: Lp, factors: Factors, given: Floats, answer: Floats, first: int, last: int) -> None:
    for e in range(uint32(first), uint32(last)):
        value = given[factors.row[e]]
        if abs(value) > DROP:
            value = answer[factors.row[e]] = value * factors.reciprocal[e]
            subtract_column(lp, factors.column[e], value, given)


@inner
def solve(lp: Lp, factors: Factors, given: Floats, answer: Floats) -> None:
    """Set `answer` to `B⁻¹ given`, and `given` to zero."""
    marks = factors.marks
    nucleus = range(uint32(marks[NUCLEUS]), uint32(marks[COLUMN_SINGLETONS]))
    for i in range(len(answer)):
        answer[i] = 0.0
    _substitute(lp, factors, given, answer, int64(0), marks[NUCLEUS])
    reached = 0
    for e in nucleus:
        answer[factors.row[e]] = given[factors.row[e]]
        reached += abs(given[factors.row[e]]) > DROP
    if reached:
        _solve_nucleus(factors, answer)
        for e in nucleus:
            if abs(answer[factors.row[e]]) > DROP:
                subtract_column(lp, factors.column[e], answer[factors.row[e]], given)
    _substitute(lp, factors, given, answer, marks[COLUMN_SINGLETONS], marks[LOGICALS])
    for i in range(len(answer)):
        answer[i] += given[i] * factors.is_logical[i]
        given[i] = 0.0
    for u in range(marks[UPDATES]):
        factor = answer[factors.update_row[u]]
        column = factors.update_value[u]
        if abs(factor) > DROP:
            add(answer, factor, column, factors.update_place[u], factors.update_count[u])


@inner
def solve_all(lp: Lp, factors: Factors, simplex: Simplex) -> None:
    """Set `level` to `B⁻¹ spare`, and `spare` to zero."""
    if factors.marks[IS_SPARSE]:
        graph.solve_all(factors.graph, simplex.spare, simplex.level)
    else:
        solve(lp, factors, simplex.spare, simplex.level)


@inner
def put_column(lp: Lp, factors: Factors, simplex: Simplex, j: int, times: float) -> None:
    """Add it to what the next solve is given."""
    if factors.marks[IS_SPARSE]:
        for p in range(lp.start[j], lp.start[j + 1]):
            graph.put(factors.graph, lp.row[p], lp.value[p] * times)
    else:
        subtract_column(lp, j, -times, simplex.spare)


@inner
def forget_vectors(factors: Factors, simplex: Simplex) -> None:
    """Before hypersparse steps, which clear only the entries that they have set."""
    for i in range(len(simplex.dual)):
        simplex.dual[i] = simplex.column[i] = 0.0
    factors.update_count[0] = factors.marks[DUALS] = 0


@inner
def _add_row(lp: Lp, simplex: Simplex, i: int, found: int) -> int:
    dual = simplex.dual[i]
    simplex.rows[uint32(found)] = i
    for p in range(lp.row_start[i], lp.row_start[i + 1]):
        simplex.pivot_row[lp.row_column[p]] += lp.row_value[p] * dual
    return found + 1


@inner
def _substitute_back(lp: Lp, factors: Factors, simplex: Simplex, first: int, last: int, found: int) -> int:
    for back in range(last - 1, first - 1, -1):
        e = uint32(back)
        i = factors.row[e]
        rest = simplex.dual[i] - simplex.pivot_row[factors.column[e]]
        simplex.dual[i] = 0.0
        if abs(rest) > DROP:
            simplex.dual[i] = rest * factors.reciprocal[e]
            found = _add_row(lp, simplex, i, found)
    return found


@inner
def _combine_rows(lp: Lp, factors: Factors, simplex: Simplex, listed: int) -> int:
    """Solve for `dual` in the transposed factors, and set `pivot_row` to `dual A`.

    One sweep does both, since a basic column's sum so far is what its dual lacks. `rows` lists that many
    nonzeros of `dual`, and afterward as many as are returned.
    """
    first = factors.marks[NUCLEUS]
    last = factors.marks[COLUMN_SINGLETONS]
    found = reached = int64(0)
    for i in simplex.rows[:listed]:
        if factors.is_logical[i] and abs(simplex.dual[i]) > DROP:
            found = _add_row(lp, simplex, i, found)
    found = _substitute_back(lp, factors, simplex, last, factors.marks[LOGICALS], found)
    for e in range(uint32(first), uint32(last)):
        rest = simplex.dual[factors.row[e]] - simplex.pivot_row[factors.column[e]]
        simplex.dual[factors.row[e]] = rest
        reached = reached + (abs(rest) > DROP)
    if reached:
        _solve_nucleus_transposed(factors, simplex.dual)
        for i in factors.row[first:last]:
            if abs(simplex.dual[i]) > DROP:
                found = _add_row(lp, simplex, i, found)
    return _substitute_back(lp, factors, simplex, int64(0), first, found)


@inner
def price_costs(lp: Lp, factors: Factors, simplex: Simplex) -> None:
    """Set `dual` to the basic costs times B⁻¹, and `pivot_row` to `dual A`."""
    for i in range(len(lp.rhs)):
        simplex.dual[i] = lp.cost[simplex.head[i]]
    if factors.marks[IS_SPARSE]:
        graph.solve_all_transposed(factors.graph, simplex.dual)
        for i in range(len(lp.rhs)):
            _add_row(lp, simplex, i, i)
        return
    for u in range(factors.marks[UPDATES] - 1, -1, -1):
        simplex.dual[factors.update_row[u]] += dot(factors.update_value[u], simplex.dual)
    listed = 0
    for i in range(len(lp.rhs) if factors.marks[UPDATES] else 0):  # a logical variable costs nothing
        simplex.rows[uint32(listed)] = i
        listed += simplex.dual[i] * factors.is_logical[i] != 0.0
    _combine_rows(lp, factors, simplex, int64(listed))


@inner
def price_row(lp: Lp, factors: Factors, simplex: Simplex, row: int) -> int:
    """Set `dual` to that row of B⁻¹, and `pivot_row` to that of B⁻¹A. Returns what `_combine_rows` does."""
    vector = simplex.dual
    nonzeros = simplex.rows
    if factors.marks[IS_SPARSE]:
        for i in nonzeros[: factors.marks[DUALS]]:
            vector[i] = 0.0
        graph.put_transposed(factors.graph, row, 1.0)
        found = graph.solve_transposed(factors.graph, vector, nonzeros)
        for k in range(found):
            _add_row(lp, simplex, nonzeros[k], k)
        return found
    for i in range(len(vector)):
        vector[i] = 0.0
    # Within the updates, the row is nonzero only at their own rows.
    vector[row] = 1.0
    nonzeros[0] = row
    found = 1
    for u in range(factors.marks[UPDATES] - 1, -1, -1):
        total = 0.0
        column = factors.update_value[u]
        own = factors.update_row[u]
        for i in nonzeros[:found]:
            total += column[i] * vector[i]
        if abs(total) > DROP:
            nonzeros[uint32(found)] = own
            found += vector[own] == 0.0
            vector[own] = (vector[own] + total) + 1e-100  # so that an entry that cancels is not listed twice
    return _combine_rows(lp, factors, simplex, int64(found))


@inner
def load_column(lp: Lp, factors: Factors, simplex: Simplex, j: int) -> None:
    """Set `column` to column `j` in terms of the basis, and list its nonzeros for the next update."""
    put_column(lp, factors, simplex, j, 1.0)
    if factors.marks[IS_SPARSE]:
        for i in factors.update_place[0, : factors.update_count[0]]:
            simplex.column[i] = 0.0
        factors.update_count[0] = graph.solve(factors.graph, simplex.column, factors.update_place[0])
        return
    solve(lp, factors, simplex.spare, simplex.column)
    u = factors.marks[UPDATES]
    factors.update_count[u] = list_nonzeros(simplex.column, factors.update_place[u])


@inner
def add_column(factors: Factors, simplex: Simplex, times: float, vector: Floats) -> None:
    u = factors.marks[UPDATES]
    add(vector, times, simplex.column, factors.update_place[u], factors.update_count[u])


@inner
def update(factors: Factors, simplex: Simplex, row: int) -> None:
    """The variable of `row` gives way to that of the loaded column."""
    u = factors.marks[UPDATES]
    reciprocal = 1.0 / simplex.column[row]
    if factors.marks[IS_SPARSE]:
        factors.marks[FILL] += (factors.graph.counts[WORK] - factors.marks[FILL]) // _MEMORY
        factors.graph.counts[WORK] = 0
        graph.pivot(factors.graph, row, reciprocal)
        for i in factors.update_place[0, : factors.update_count[0]]:
            graph.eliminate(factors.graph, i, simplex.column[i] * reciprocal if i != row else 0.0)
        return
    factors.marks[FILL] += -factors.marks[FILL] // _RETRY
    stored = factors.update_value[u]
    for i in range(len(simplex.column)):
        stored[i] = -reciprocal * simplex.column[i]
    stored[row] = reciprocal - 1.0
    factors.update_row[u] = row
    factors.marks[UPDATES] += 1


@inner
def is_worn(lp: Lp, factors: Factors) -> bool:
    """Whether the updates now cost more than new factors would."""
    if factors.marks[IS_SPARSE]:
        return graph.is_worn(factors.graph, len(lp.rhs)) or not graph.pays(lp, factors, _MARGIN)
    return bool(factors.marks[UPDATES] >= min(MAX_UPDATES, 4 + len(lp.rhs)))
