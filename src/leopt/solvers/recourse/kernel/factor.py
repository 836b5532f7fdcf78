"""Sparse factors of the basis, and solves with them.

Second-stage bases are nearly triangular. Their triangular parts become etas as they stand, and only
the small nucleus that is left takes elimination. Each pivot appends one more eta.
"""

from __future__ import annotations

from numba import uint32

from leopt.core import Floats
from leopt.solvers.recourse.kernel.compiler import inner
from leopt.solvers.recourse.kernel.state import (
    BASIC,
    ENTRIES,
    ETAS,
    FACTOR_ENTRIES,
    FACTOR_ETAS,
    Etas,
    Lp,
    Simplex,
)

MOST_UPDATES = 64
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
                vector[etas.index[p]] -= etas.value[p] * factor


@inner
def solve(etas: Etas, vector: Floats) -> None:
    """Replace `vector` by `B⁻¹ vector`."""
    _forward(etas, vector, 0, etas.counts[ETAS])


@inner
def solve_transposed(etas: Etas, vector: Floats) -> None:
    """Replace `vector` by `B⁻ᵀ vector`."""
    for back in range(etas.counts[ETAS] - 1, -1, -1):
        e = uint32(back)
        total = vector[etas.row[e]]
        for p in range(etas.begin[e], etas.end[e]):
            total -= etas.value[p] * vector[etas.index[p]]
        vector[etas.row[e]] = total * etas.reciprocal[e]


@inner
def _close(etas: Etas, e: int, row: int, pivot: float, end: int) -> None:
    """Make eta `e` of the entries written since the last one."""
    etas.row[e], etas.reciprocal[e] = row, 1.0 / pivot
    etas.begin[e], etas.end[e] = etas.counts[ENTRIES], end
    etas.counts[ENTRIES] = end


@inner
def update(etas: Etas, row: int, column: Floats) -> None:
    """Account for the variable of `row` giving way to one whose column, in terms of the basis, is `column`."""
    pivot, end = column[row], etas.counts[ENTRIES]
    column[row] = 0.0
    for i in range(len(column)):
        etas.index[uint32(end)], etas.value[uint32(end)] = i, column[i]
        end += abs(column[i]) > DROP
    column[row] = pivot
    _close(etas, etas.counts[ETAS], row, pivot, end)
    etas.counts[ETAS] += 1


@inner
def is_worn(etas: Etas, rows: int) -> bool:
    """Whether the updates now cost more than new factors would."""
    counts = etas.counts
    return bool(
        counts[ETAS] - counts[FACTOR_ETAS] >= min(MOST_UPDATES, 4 + rows)
        or counts[ENTRIES] > 4 * (counts[FACTOR_ENTRIES] + rows)
        or counts[ENTRIES] + 2 * rows > len(etas.index)
    )


@inner
def _copy_column(lp: Lp, etas: Etas, e: int, row: int, j: int) -> bool:
    """Make eta `e` of column `j` as it stands."""
    pivot, end = 0.0, etas.counts[ENTRIES]
    for p in range(lp.start[j], lp.start[j + 1]):
        etas.index[uint32(end)], etas.value[uint32(end)] = lp.index[p], lp.value[p]
        pivot = lp.value[p] if lp.index[p] == row else pivot
        end += lp.index[p] != row
    _close(etas, e, row, pivot, end)
    return bool(abs(pivot) > _SINGULAR)


@inner
def factorize(lp: Lp, etas: Etas, simplex: Simplex) -> bool:
    """Factorize the basis in `simplex.side`, and set `simplex.head`. False if it is singular or too dense."""
    m = len(lp.rhs)
    n = len(lp.cost) - m
    # Each open row counts its open columns, and keeps the XOR of their numbers: that names the last one.
    row_count, row_xor, stack = simplex.scratch[:m], simplex.scratch[m : 2 * m], simplex.scratch[2 * m : 3 * m + 1]
    column_count, columns = simplex.scratch[3 * m + 1 :], simplex.candidates
    etas.counts[ETAS] = etas.counts[ENTRIES] = 0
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
            i = lp.index[p]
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
            i = lp.index[p]
            counted = (row_count[i] != _DONE) & (lp.value[p] != 0.0)
            row_count[i] -= counted
            row_xor[i] ^= j if counted else 0
            stack[uint32(top)] = i
            top += counted & (row_count[i] == 1)

    done = etas.counts[ETAS] == basics or _factorize_rest(lp, etas, simplex, basics)
    etas.counts[FACTOR_ETAS], etas.counts[FACTOR_ENTRIES] = etas.counts[ETAS], etas.counts[ENTRIES]
    return done


@inner
def _factorize_rest(lp: Lp, etas: Etas, simplex: Simplex, basics: int) -> bool:
    """Left-looking elimination of what row singletons left, sparsest column first."""
    m = len(lp.rhs)
    row_count, rows = simplex.scratch[:m], simplex.scratch[m : 2 * m]
    column_count, columns, work = simplex.scratch[3 * m + 1 :], simplex.candidates, simplex.spare
    left = row_total = 0
    for j in columns[:basics]:
        if column_count[j] != _DONE:
            columns[left] = j
            left += 1
            for p in range(lp.start[j], lp.start[j + 1]):
                column_count[j] += row_count[lp.index[p]] != _DONE
    for i in range(m):
        rows[uint32(row_total)], work[i] = i, 0.0
        row_total += row_count[i] != _DONE

    # The upper factor applies last to first, so its etas wait at the far end of the file.
    first_lower, upper = etas.counts[ETAS], len(etas.row)
    while left:
        if etas.counts[ENTRIES] + 3 * m > len(etas.index):
            return False
        best = 0
        for k in range(left):
            if column_count[columns[k]] < column_count[columns[best]]:
                best = k
            if column_count[columns[best]] <= 1:
                break
        j, left = columns[best], left - 1
        columns[best] = columns[left]
        for p in range(lp.start[j], lp.start[j + 1]):
            work[lp.index[p]] = lp.value[p]
            row_count[lp.index[p]] -= (row_count[lp.index[p]] > 0) & (lp.value[p] != 0.0)
        _forward(etas, work, first_lower, etas.counts[ETAS])

        found, nonzeros = 0, simplex.touched
        for k in range(row_total):
            nonzeros[uint32(found)] = rows[k]
            found += work[uint32(rows[k])] != 0.0
        largest, row = 0.0, -1
        for i in nonzeros[:found]:
            largest = max(largest, abs(work[i]) if row_count[i] != _DONE else 0.0)
        for i in nonzeros[:found]:
            is_stable = row_count[i] != _DONE and abs(work[i]) >= _THRESHOLD * largest
            if is_stable and (row < 0 or row_count[i] < row_count[row]):
                row = i
        if not largest > _SINGULAR:
            return False
        pivot, work[row], row_count[row], simplex.head[row] = work[row], 0.0, _DONE, j

        end = etas.counts[ENTRIES]
        for i in nonzeros[:found]:
            if row_count[i] != _DONE:
                etas.index[end], etas.value[end] = i, work[i] / pivot
                end += abs(work[i]) > DROP
                work[i] = 0.0
        if end > etas.counts[ENTRIES]:
            _close(etas, etas.counts[ETAS], row, 1.0, end)
            etas.counts[ETAS] += 1
        for p in range(lp.start[j], lp.start[j + 1]):  # rows closed before this elimination began
            i = lp.index[p]
            etas.index[end], etas.value[end] = i, work[i]
            end += abs(work[i]) > DROP
            work[i] = 0.0
        for i in nonzeros[:found]:
            etas.index[end], etas.value[end] = i, work[i]
            end += abs(work[i]) > DROP
            work[i] = 0.0
        upper -= 1
        _close(etas, upper, row, pivot, end)
        for p in range(lp.row_start[row], lp.row_start[row + 1]):
            column_count[lp.row_index[p]] -= 1

    for waiting in range(upper, len(etas.row)):
        e = etas.counts[ETAS]
        etas.row[e], etas.reciprocal[e] = etas.row[waiting], etas.reciprocal[waiting]
        etas.begin[e], etas.end[e] = etas.begin[waiting], etas.end[waiting]
        etas.counts[ETAS] += 1
    return True
