"""Factorize the basis.

Second-stage bases are nearly triangular. Their triangular parts are only put in order, and solves read
them in the matrix itself. The nucleus that is left takes elimination.
"""

from __future__ import annotations

from numba import int64, uint32

from leopt.runtime.jit import inner
from leopt.solvers.recourse.kernel import graph, nucleus
from leopt.solvers.recourse.kernel.nucleus import CLOSED, SINGULAR
from leopt.solvers.recourse.kernel.state import (
    BASIC,
    COLUMN_SINGLETONS,
    DENSE,
    IS_SPARSE,
    LOGICALS,
    NUCLEUS,
    UPDATES,
    Factors,
    Lp,
    Simplex,
)


@inner
def _row_singletons(lp: Lp, factors: Factors, basics: int) -> int:
    """Order the columns that come to stand alone in a row. Returns their number, or -1 if singular."""
    # Each open row counts its open columns, and keeps the XOR of their numbers: that names the last one.
    active = factors.active
    count = active.row_count
    xor = active.row_first
    queue = active.stack  # taken in turn, a row seldom waits on the one before, here or in a solve
    e = 0
    top = 0
    for j in active.columns[:basics]:
        active.is_open[j] = True
        for p in range(lp.start[j], lp.start[j + 1]):
            i = lp.row[p]
            is_set = lp.value[p] != 0.0
            count[i] += is_set
            xor[i] ^= j if is_set else 0
    for i in range(len(lp.rhs)):
        queue[uint32(top)] = i
        top += count[i] == 1
    while e < top:
        row = queue[uint32(e)]
        if count[row] != 1:
            return -1
        j = uint32(xor[row])
        place = lp.start[j]
        for p in range(lp.start[j], lp.start[j + 1]):
            i = lp.row[p]
            is_set = lp.value[p] != 0.0
            place = p if i == row else place
            left = count[i] = count[i] - is_set
            xor[i] ^= j if is_set else 0
            queue[uint32(top)] = i
            top += is_set & (left == 1)
        pivot = lp.value[place]
        if not abs(pivot) > SINGULAR:
            return -1
        nucleus.take(factors, e, row, j, pivot)
        e += 1
    return e


@inner
def _column_singletons(lp: Lp, factors: Factors, left: int, last: int) -> int:
    """Order the columns that come to have one open row, backward from `last`. Returns where they begin."""
    active = factors.active
    stack = factors.active.stack
    top = 0
    for j in active.columns[:left]:
        stack[uint32(top)] = j
        top += active.end[j] - active.middle[j] == 1
    while top:
        top -= 1
        j = stack[uint32(top)]
        p = active.middle[j]
        if active.end[j] == p or not abs(active.value[p]) > SINGULAR:
            return -1
        row = active.row[p]
        last = last - 1
        nucleus.take(factors, last, row, j, active.value[p])
        link = active.row_first[row]
        while link:
            k = active.link_column[link]
            link = active.link_next[link]
            if active.is_open[k]:
                nucleus.lift(active, k, row)
                active.begin[k] = active.middle[k]  # solves find that entry in the matrix
                stack[uint32(top)] = k
                top += active.end[k] - active.middle[k] == 1
    return last


@inner
def factorize(lp: Lp, factors: Factors, simplex: Simplex) -> bool:
    """Factorize the basis in `simplex.side`, and set `simplex.head`. False if it is singular or too dense."""
    m = len(lp.rhs)
    active = factors.active
    marks = factors.marks
    n = len(lp.cost) - m
    basics = int64(0)
    first = m
    for j in range(n):
        active.columns[uint32(basics)] = j
        basics += simplex.side[j] == BASIC
    for i in range(m):
        is_basic = simplex.side[n + i] == BASIC
        active.row_count[i] = CLOSED if is_basic else 0
        active.row_first[i] = 0
        place = uint32(first - 1)
        factors.is_logical[i] = is_basic
        factors.row[place] = i
        factors.column[place] = n + i
        factors.reciprocal[place] = 1.0
        first -= is_basic
    if basics != first:
        return False
    first = _row_singletons(lp, factors, basics)
    marks[IS_SPARSE] = graph.pays(lp, factors, 1)
    marks[UPDATES] = 0
    marks[LOGICALS] = basics
    marks[NUCLEUS] = marks[DENSE] = marks[COLUMN_SINGLETONS] = first
    if first < 0:
        return False
    if first < basics:
        nucleus.load(lp, active, basics)
        last = marks[COLUMN_SINGLETONS] = _column_singletons(lp, factors, basics - first, basics)
        cells = 0 if marks[IS_SPARSE] else len(factors.inverse)
        if last < 0 or not nucleus.eliminate(factors, m, basics - first, cells):
            return False
    if marks[IS_SPARSE]:
        graph.build(lp, factors)
    for e in range(m):
        simplex.head[factors.row[e]] = factors.column[e]
    return True
