"""Eliminate the part of the basis that is not triangular: sparsely at first, then as a dense inverse."""

from __future__ import annotations

from numba import int64, uint32

from leopt.runtime.jit import inner
from leopt.solvers.recourse.kernel.state import (
    COLUMN_SINGLETONS,
    DENSE,
    ENTRIES,
    LINKS,
    NUCLEUS,
    Active,
    Factors,
    Lp,
)
from leopt.solvers.recourse.kernel.vectors import INDEX, ranked

SINGULAR = 1e-10
CLOSED = -(2**30)  # a row's count, which stays negative whatever is added to it
_THRESHOLD = 0.1  # a pivot's least size, relative to the largest in its column
_SPARSEST_INVERSE = 10  # cells for each entry


@inner
def take(factors: Factors, e: int, row: int, j: int, pivot: float) -> None:
    """Make this the pivot at place `e` of the order."""
    place = uint32(e)
    factors.row[place] = row
    factors.column[place] = j
    factors.reciprocal[place] = 1.0 / pivot
    factors.active.row_count[row] = CLOSED
    factors.active.is_open[j] = False


@inner
def _keep_open(active: Active, count: int) -> int:
    left = 0
    for j in active.columns[:count]:
        active.columns[uint32(left)] = j
        left += active.is_open[j]
    return left


@inner
def _append(active: Active, j: int, i: int, value: float) -> None:
    p = active.end[j]
    link = uint32(active.used[LINKS])
    active.row[p] = i
    active.value[p] = value
    active.end[j] = p + 1
    active.link_column[link] = j
    active.link_next[link] = active.row_first[i]
    active.row_first[i] = link
    active.used[LINKS] = link + 1


@inner
def load(lp: Lp, active: Active, basics: int) -> None:
    """Copy the open columns' entries in open rows."""
    for i in range(len(lp.rhs)):
        active.row_first[i] = 0
    active.used[LINKS] = 1
    used = 0
    for j in active.columns[: _keep_open(active, basics)]:
        active.begin[j] = active.middle[j] = active.end[j] = used
        for p in range(lp.start[j], lp.start[j + 1]):
            if (active.row_count[lp.row[p]] > 0) & (lp.value[p] != 0.0):
                _append(active, j, lp.row[p], lp.value[p])
        used = active.limit[j] = active.end[j]
    active.used[ENTRIES] = used


@inner
def lift(active: Active, j: int, row: int) -> float:
    """Move that entry from the column's open part to its closed part, and return it."""
    first = place = active.middle[j]
    for p in range(first, active.end[j]):
        place = p if active.row[p] == row else place
    value = active.value[place]
    active.row[place], active.value[place] = active.row[first], active.value[first]
    active.row[first] = row
    active.value[first] = value
    active.middle[j] = first + 1
    return value


@inner
def _make_room(active: Active, j: int, more: int) -> bool:
    begin = active.begin[j]
    used = active.used[ENTRIES]
    size = int64(active.end[j]) - int64(begin)
    if active.end[j] + more > active.limit[j]:
        active.used[ENTRIES] = active.limit[j] = used + 2 * size + more
        if active.used[ENTRIES] > len(active.row):
            return False
        for p in range(size):
            to = uint32(used + p)
            at = uint32(begin + p)
            active.row[to], active.value[to] = active.row[at], active.value[at]
        active.begin[j] = used
        active.middle[j] = used + active.middle[j] - begin
        active.end[j] = used + size
    return bool(active.used[LINKS] + more <= len(active.link_next))


@inner
def _best_row(active: Active, j: int) -> tuple[int, int]:
    """Of the column's stable pivots, the row of that with the least Markowitz count, and the count."""
    largest = 0.0
    row = -1
    least = 2**30
    for p in range(active.middle[j], active.end[j]):
        largest = max(largest, abs(active.value[p]))
    for p in range(active.middle[j], active.end[j]):
        count = active.row_count[active.row[p]] if abs(active.value[p]) >= _THRESHOLD * largest else least
        row = int64(active.row[p]) if count < least else row
        least = min(count, least)
    return row if largest > SINGULAR else -1, (least - 1) * (
        int64(active.end[j]) - int64(active.middle[j]) - 1
    )


@inner
def _pivot(factors: Factors, e: int, row: int, j: int) -> bool:
    """One step of Gaussian elimination. False if its fill finds no room."""
    active = factors.active
    pivot = lift(active, j, row)
    active.value[active.middle[j] - 1] = 0.0  # the order holds it
    take(factors, e, row, j, pivot)
    below = range(active.middle[j], active.end[j])
    for p in below:
        active.value[p] /= pivot
        active.row_count[active.row[p]] -= 1
    link = active.row_first[row]
    while link:
        k = active.link_column[link]
        link = active.link_next[link]
        if not active.is_open[k]:
            continue
        factor = lift(active, k, row)
        if not _make_room(active, k, len(below)):
            return False
        first = active.middle[k]
        last = active.end[k]
        for q in range(first, last):
            active.stack[active.row[q]] = q
        for p in below:
            i = active.row[p]
            q = active.stack[i]  # left from other columns, unless it points back
            if first <= q < last and active.row[q] == i:
                active.value[q] -= factor * active.value[p]
            else:
                _append(active, k, i, -factor * active.value[p])
                active.row_count[i] += 1
    return True


@inner
def _invert(factors: Factors, m: int, size: int) -> bool:
    """Jordan's exchanges, which leave `inverse` with a line for each open column."""
    active = factors.active
    inverse = factors.inverse
    rows = factors.dense_row
    found = 0
    place = active.stack
    is_free = factors.gathered[:size]
    for i in range(m):
        rows[uint32(found)] = i
        place[i] = found
        found += active.row_count[i] >= 0
    for p in range(size * size):
        inverse[p] = 0.0
    for c in range(size):
        j = active.columns[c]
        is_free[c] = 1.0
        for p in range(active.middle[j], active.end[j]):
            inverse[uint32(c * size + place[active.row[p]])] = active.value[p]
    for c in range(size):
        line = inverse[c * size :][:size]
        rank = 0
        for i in range(size):
            rank = max(rank, ranked(abs(line[i]) * is_free[i], i))
        best = uint32(rank & INDEX)
        if not abs(line[best]) * is_free[best] > SINGULAR:
            return False
        take(factors, factors.marks[DENSE] + c, rows[best], active.columns[c], 1.0)
        scale = -1.0 / line[best]
        line[best] = -1.0
        is_free[best] = 0.0
        for i in range(size):
            line[i] *= scale
        for d in range(size):
            other = inverse[d * size :][:size]
            factor = other[best]
            if factor != 0.0 and d != c:
                for i in range(size):
                    other[i] += factor * line[i]
                other[best] = factor * line[best]
    return True


@inner
def eliminate(factors: Factors, m: int, listed: int, cells: int) -> bool:
    """Rounds over the open columns take every pivot whose Markowitz count is within a growing allowance.

    The dense inverse may have that many `cells`.
    """
    active = factors.active
    e = factors.marks[NUCLEUS]
    allowance = 1
    while True:
        listed = _keep_open(active, listed)
        entries = 0
        least = 2**62
        for j in active.columns[:listed]:
            entries += int64(active.end[j]) - int64(active.middle[j])
        if listed * listed <= min(_SPARSEST_INVERSE * entries, cells):
            factors.marks[DENSE] = e
            return bool(e == factors.marks[COLUMN_SINGLETONS]) or _invert(factors, m, listed)
        first = e
        for j in active.columns[:listed]:
            row, count = _best_row(active, j)
            if row < 0 or (count <= allowance and not _pivot(factors, e, uint32(row), j)):
                return False
            e = e + (count <= allowance)
            least = min(least, count)
        if 8 * (e - first) < listed:
            allowance = max(least, allowance + 1 + allowance // 2)
