"""Sparse factors of the basis, and solves with them.

Second-stage bases are nearly triangular. Their triangular parts become etas as they stand, and only
the small nucleus that is left takes elimination. Each pivot adds one more eta.
"""

from __future__ import annotations

from typing import Any

from numba import uint32

from leopt.core import Floats
from leopt.solvers.recourse.kernel.compiler import dot, inner
from leopt.solvers.recourse.kernel.state import (
    BASIC,
    ENTRIES,
    ETAS,
    UPDATES,
    Etas,
    Indices,
    Lp,
    Simplex,
)

MOST_UPDATES = 48
DROP = 1e-14
_SINGULAR = 1e-10
_THRESHOLD = 0.1  # a pivot's least size, relative to the largest in its column
_DONE = -1


@inner
def _forward(etas: Etas, vector: Floats, first: int, last: int) -> None:
    for e in range(uint32(first), uint32(last)):
        factor = vector[etas.row[e]]
        if factor != 0.0:
            factor *= etas.reciprocal[e]
            vector[etas.row[e]] = factor
            for p in range(etas.begin[e], etas.end[e]):
                vector[etas.place[p]] -= etas.value[p] * factor


@inner
def solve(etas: Etas, vector: Floats) -> None:
    """Replace `vector` by `B⁻¹ vector`."""
    _forward(etas, vector, 0, etas.counts[ETAS])
    for u in range(etas.counts[UPDATES]):
        factor, column = vector[etas.update_row[u]], etas.update_value[u]
        if abs(factor) > DROP:
            for i in range(len(vector)):
                vector[i] += factor * column[i]


@inner
def _backward(etas: Etas, vector: Floats) -> None:
    for back in range(etas.counts[ETAS] - 1, -1, -1):
        e = uint32(back)
        total = vector[etas.row[e]]
        for p in range(etas.begin[e], etas.end[e]):
            total -= etas.value[p] * vector[etas.place[p]]
        vector[etas.row[e]] = total * etas.reciprocal[e]


@inner
def solve_transposed(etas: Etas, vector: Floats) -> None:
    """Replace `vector` by `B⁻ᵀ vector`."""
    for u in range(etas.counts[UPDATES] - 1, -1, -1):
        vector[etas.update_row[u]] += dot(etas.update_value[u], vector)
    _backward(etas, vector)


@inner
def inverse_row(etas: Etas, row: int, vector: Floats, nonzeros: Indices) -> None:
    """Set `vector` to a row of B⁻¹. Within the updates, it is nonzero only at their own rows."""
    for i in range(len(vector)):
        vector[i] = 0.0
    vector[row], nonzeros[0], found = 1.0, row, 1
    for u in range(etas.counts[UPDATES] - 1, -1, -1):
        total, column, own = 0.0, etas.update_value[u], etas.update_row[u]
        for i in nonzeros[:found]:
            total += column[i] * vector[i]
        if abs(total) > DROP:
            nonzeros[uint32(found)] = own
            found += vector[own] == 0.0
            vector[own] = (vector[own] + total) + 1e-100  # so that an entry that cancels is not listed twice
    _backward(etas, vector)


@inner
def _close(etas: Etas, e: int, row: int, pivot: float, end: int) -> None:
    """Make eta `e` of the entries written since the last one."""
    etas.row[e], etas.reciprocal[e] = row, 1.0 / pivot
    etas.begin[e], etas.end[e] = etas.counts[ENTRIES], end
    etas.counts[ENTRIES] = end


@inner
def update(etas: Etas, row: int, column: Floats) -> None:
    """The variable of `row` gives way to one whose column, in terms of the basis, is `column`."""
    u, reciprocal = etas.counts[UPDATES], 1.0 / column[row]
    stored = etas.update_value[u]
    for i in range(len(column)):
        stored[i] = -reciprocal * column[i]
    stored[row], etas.update_row[u] = reciprocal - 1.0, row
    etas.counts[UPDATES] += 1


@inner
def is_worn(etas: Etas, rows: int) -> bool:
    """Whether the updates now cost more than new factors would."""
    return bool(etas.counts[UPDATES] >= min(MOST_UPDATES, 4 + rows))


@inner
def _copy_column(lp: Lp, etas: Etas, e: int, row: int, j: int) -> bool:
    """Make eta `e` of column `j` as it stands."""
    pivot, end = 0.0, etas.counts[ENTRIES]
    for p in range(lp.start[j], lp.start[j + 1]):
        etas.place[uint32(end)], etas.value[uint32(end)] = lp.row[p], lp.value[p]
        pivot = lp.value[p] if lp.row[p] == row else pivot
        end += lp.row[p] != row
    _close(etas, e, row, pivot, end)
    return bool(abs(pivot) > _SINGULAR)


@inner
def factorize(lp: Lp, etas: Etas, simplex: Simplex) -> bool:
    """Factorize the basis in `simplex.side`, and set `simplex.head`. False if it is singular or too dense."""
    m = len(lp.rhs)
    n = len(lp.cost) - m
    # Each open row counts its open columns, and keeps the XOR of their numbers: that names the last one.
    row_count, row_xor, stack = (
        simplex.scratch[:m],
        simplex.scratch[m : 2 * m],
        simplex.scratch[2 * m : 3 * m + 1],
    )
    column_count, columns = simplex.scratch[3 * m + 1 :], simplex.columns
    etas.counts[ETAS] = etas.counts[ENTRIES] = etas.counts[UPDATES] = 0
    open_rows = basics = top = 0
    for i in range(m):
        is_open = simplex.side[n + i] != BASIC
        row_count[i], row_xor[i], simplex.head[i] = 0 if is_open else _DONE, 0, n + i
        open_rows += is_open
    for j in range(n):
        columns[uint32(basics)] = j
        basics += simplex.side[j] == BASIC
    if basics != open_rows:
        return False
    for j in columns[:basics]:
        column_count[j] = 0
        for p in range(lp.start[j], lp.start[j + 1]):
            i = lp.row[p]
            row_count[i] += (row_count[i] != _DONE) & (lp.value[p] != 0.0)
            row_xor[i] ^= j if lp.value[p] != 0.0 else 0

    for i in range(m):
        stack[uint32(top)] = i
        top += row_count[i] == 1
    while top:
        top -= 1
        row = uint32(stack[uint32(top)])
        j = uint32(row_xor[row])
        if row_count[row] != 1 or not _copy_column(lp, etas, etas.counts[ETAS], row, j):
            return False
        etas.counts[ETAS] += 1
        simplex.head[row], row_count[row], column_count[j] = j, _DONE, _DONE
        for p in range(lp.start[j], lp.start[j + 1]):
            i = lp.row[p]
            counted = (row_count[i] != _DONE) & (lp.value[p] != 0.0)
            row_count[i] -= counted
            row_xor[i] ^= j if counted else 0
            stack[uint32(top)] = i
            top += counted & (row_count[i] == 1)

    return bool(etas.counts[ETAS] == basics) or _factorize_rest(lp, etas, simplex, basics)


@inner
def _sparsest(columns: Indices, counts: Any, start: int) -> int:
    """The place of a column with the fewest open rows. The search goes round from `start`."""
    best, least, k = 0, 2**31, start
    for _ in range(len(columns)):
        k = k if k < len(columns) else 0
        count = counts[columns[uint32(k)]]
        best, least, k = k if count < least else best, min(count, least), k + 1
        if count <= 1:
            break
    return best


@inner
def _collect(etas: Etas, work: Floats, i: int, end: int) -> int:
    etas.place[uint32(end)], etas.value[uint32(end)] = i, work[i]
    end += abs(work[i]) > DROP
    work[i] = 0.0
    return end


@inner
def _eliminate(lp: Lp, etas: Etas, simplex: Simplex, j: int, rows: Any, first_lower: int, upper: int) -> int:
    """Split column `j` into an eta of each factor. Returns its pivot row, or -1 if it has none."""
    row_count, work, nonzeros = simplex.scratch, simplex.spare, simplex.rows
    for p in range(lp.start[j], lp.start[j + 1]):
        work[lp.row[p]] = lp.value[p]
    _forward(etas, work, first_lower, etas.counts[ETAS])
    found, largest, row = 0, 0.0, -1
    for i in rows:
        nonzeros[uint32(found)] = i
        found += work[uint32(i)] != 0.0
    for i in nonzeros[:found]:
        largest = max(largest, abs(work[i]) if row_count[i] != _DONE else 0.0)
    for i in nonzeros[:found]:
        is_stable = row_count[i] != _DONE and abs(work[i]) >= _THRESHOLD * largest
        if is_stable and (row < 0 or row_count[i] < row_count[row]):
            row = i
    if not largest > _SINGULAR:
        return -1
    pivot, work[row], end = work[row], 0.0, etas.counts[ENTRIES]
    for i in nonzeros[:found]:
        if row_count[i] != _DONE:
            work[i] /= pivot
            end = _collect(etas, work, i, end)
    if end > etas.counts[ENTRIES]:
        _close(etas, etas.counts[ETAS], uint32(row), 1.0, end)
        etas.counts[ETAS] += 1
    for i in nonzeros[:found]:
        end = _collect(etas, work, i, end)
    for p in range(lp.start[j], lp.start[j + 1]):  # rows that were closed before the nucleus
        end = _collect(etas, work, lp.row[p], end)
    _close(etas, upper, uint32(row), pivot, end)
    return row


@inner
def _factorize_rest(lp: Lp, etas: Etas, simplex: Simplex, basics: int) -> bool:
    """Left-looking elimination of what row singletons left, sparsest column first."""
    m = len(lp.rhs)
    row_count, rows = simplex.scratch[:m], simplex.scratch[m : 2 * m]
    column_count, columns, work = simplex.scratch[3 * m + 1 :], simplex.columns, simplex.spare
    left = row_total = 0
    for j in columns[:basics]:
        if column_count[j] != _DONE:
            columns[left] = j
            left += 1
            for p in range(lp.start[j], lp.start[j + 1]):
                column_count[j] += row_count[lp.row[p]] != _DONE
    for i in range(m):
        rows[uint32(row_total)], work[i] = i, 0.0
        row_total += row_count[i] != _DONE

    # The upper factor applies last to first, so its etas wait at the far end of the file.
    first_lower, upper, best = etas.counts[ETAS], len(etas.row), 0
    while left:
        if etas.counts[ENTRIES] + 3 * m > len(etas.place):
            return False
        best = _sparsest(columns[:left], column_count, best)
        j, left, upper = columns[best], left - 1, upper - 1
        columns[best], row = columns[left], -1
        for p in range(lp.start[j], lp.start[j + 1]):
            i = lp.row[p]
            row = i if row_count[i] != _DONE else row
            row_count[i] -= (row_count[i] > 0) & (lp.value[p] != 0.0)
        if column_count[j] == 1 and etas.counts[ETAS] == first_lower:
            row = row if _copy_column(lp, etas, upper, uint32(row), j) else -1
        else:
            row = _eliminate(lp, etas, simplex, j, rows[:row_total], first_lower, upper)
        if row < 0:
            return False
        row_count[row], simplex.head[row] = _DONE, j
        for p in range(lp.row_start[row], lp.row_start[row + 1]):
            column_count[lp.row_column[p]] -= 1

    for waiting in range(upper, len(etas.row)):
        e = etas.counts[ETAS]
        etas.row[e], etas.reciprocal[e] = etas.row[waiting], etas.reciprocal[waiting]
        etas.begin[e], etas.end[e] = etas.begin[waiting], etas.end[waiting]
        etas.counts[ETAS] += 1
    return True
