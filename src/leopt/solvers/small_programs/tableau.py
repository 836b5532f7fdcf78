"""The dual simplex method on a dense tableau, and bounds that hold whatever errors it has gathered.

Each row's activity is a variable, numbered after the program's own. The tableau gives the basic variables
in terms of the others, and its last row the objective.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import counted, inner
from leopt.solvers.small_programs.presolve import SLACK, Rows

OPTIMAL = -1
STUCK = -2
_FAR = 2.0**22  # stands in for an infinite bound. An optimum that rests on it gets no finite bound.
_MIN_PIVOT = 1e-7
_FLAT = 1e-10  # a reduced cost that is only rounding
_UNPRICED = 1e-9  # and one that is forgiven where it points to no bound
_NOISE = 1e-13  # and an entry of the tableau
_PIVOTS_A_LINE = 3  # for each row and column, after which a solve is taken to cycle


class Tableau(NamedTuple):
    cells: Floats
    basic: Integers
    nonbasic: Integers
    x: Floats
    """The value of each variable."""
    reduced: Floats
    """Each variable's coefficient in the last bound that was proved."""
    work: Integers
    """One number: about how many cells have been touched."""


@inner
def reset(rows: Rows, tableau: Tableau) -> None:
    """To the basis of the rows' activities."""
    m = len(tableau.basic)
    n = len(tableau.nonbasic)
    for k in range(n):
        tableau.nonbasic[k] = k
        tableau.x[k] = 0.0
        tableau.cells[m, k] = rows.cost[k]
    for i in range(m):
        tableau.basic[i] = n + i
        tableau.x[n + i] = 0.0
        for k in range(n):
            tableau.cells[i, k] = 0.0
        for t in range(rows.start[i], rows.start[i + 1]):
            tableau.cells[i, rows.column[t]] = rows.value[t]


@counted
def new_tableau(rows: Rows, work: Integers) -> Tableau:
    m = len(rows.start) - 1
    n = len(rows.cost)
    cells = np.empty((m + 1, n))
    tableau = Tableau(
        cells, np.empty(m, np.int64), np.empty(n, np.int64), np.empty(n + m), np.empty(n + m), work
    )
    reset(rows, tableau)
    return tableau


@inner
def _move(tableau: Tableau, k: int, change: float) -> None:
    tableau.x[tableau.nonbasic[k]] += change
    for i in range(len(tableau.basic)):
        tableau.x[tableau.basic[i]] += change * tableau.cells[i, k]


@inner
def _settle(rows: Rows, tableau: Tableau) -> None:
    """Put each nonbasic variable on the bound that its reduced cost points to."""
    for k in range(len(tableau.nonbasic)):
        j = tableau.nonbasic[k]
        slope = tableau.cells[len(tableau.basic), k]
        x = tableau.x[j]
        if slope > _FLAT:
            target = rows.lower[j] if rows.lower[j] > -np.inf else min(rows.upper[j], 0.0) - _FAR
        elif slope < -_FLAT:
            target = rows.upper[j] if rows.upper[j] < np.inf else max(rows.lower[j], 0.0) + _FAR
        else:
            target = min(max(x, rows.lower[j]), rows.upper[j])
        if target != x:
            _move(tableau, k, target - x)
            tableau.x[j] = target


@inner
def _entering(rows: Rows, tableau: Tableau, r: int, sign: float) -> int:
    """Harris's ratio test, for a row that must move by this sign. Negative if nothing can move it."""
    row = tableau.cells[r]
    slopes = tableau.cells[len(tableau.basic)]
    limit = np.inf
    chosen = -1
    largest = 0.0
    for is_choosing in range(2):
        for k in range(len(row)):
            size = abs(row[k])
            if size > _MIN_PIVOT and abs(slopes[k]) <= limit * size:
                j = tableau.nonbasic[k]
                if tableau.x[j] < rows.upper[j] if sign * row[k] > 0 else tableau.x[j] > rows.lower[j]:
                    if not is_choosing:
                        limit = min(limit, (abs(slopes[k]) + _FLAT / 2) / size)
                    elif size > largest:
                        largest = size
                        chosen = k
    return chosen


@inner
def _pivot(tableau: Tableau, r: int, k: int) -> None:
    row = tableau.cells[r]
    inverse = 1.0 / row[k]
    for c in range(len(row)):
        row[c] *= -inverse
    row[k] = inverse
    for i in range(len(tableau.cells)):
        other = tableau.cells[i]
        factor = other[k]
        if i != r and factor:
            other[k] = 0.0
            if abs(factor) > _NOISE:
                tableau.work[0] += len(row)
                for c in range(len(row)):
                    other[c] += factor * row[c]
    tableau.basic[r], tableau.nonbasic[k] = tableau.nonbasic[k], tableau.basic[r]
    tableau.work[0] += 4 * len(row)


@inner
def optimize(rows: Rows, tableau: Tableau) -> int:
    """From any basis. Returns OPTIMAL, STUCK, or a row that shows the program to be infeasible."""
    _settle(rows, tableau)
    for _ in range(_PIVOTS_A_LINE * len(tableau.x) + 1):
        r = OPTIMAL
        worst = SLACK
        for i in range(len(tableau.basic)):
            j = tableau.basic[i]
            missed = max(rows.lower[j] - tableau.x[j], tableau.x[j] - rows.upper[j])
            if missed > worst:
                worst = missed
                r = i
        if r == OPTIMAL:
            return r
        j = tableau.basic[r]
        target = rows.lower[j] if tableau.x[j] < rows.lower[j] else rows.upper[j]
        k = _entering(rows, tableau, r, np.sign(target - tableau.x[j]))
        if k < 0:
            return r
        _move(tableau, k, (target - tableau.x[j]) / tableau.cells[r, k])
        tableau.x[j] = target
        _pivot(tableau, r, k)
    return STUCK


@inner
def proved_bound(rows: Rows, tableau: Tableau, r: int) -> float:
    """What the tableau's multipliers prove of the program's own matrix, after `optimize` has returned `r`.

    For a row, the result is infinite if it is a certificate of infeasibility, and minus infinity if not.
    """
    m = len(tableau.basic)
    n = len(tableau.nonbasic)
    reduced = tableau.reduced
    for j in range(n):
        reduced[j] = rows.cost[j] if r < 0 else 0.0
    for i in range(m):
        reduced[n + i] = 0.0
    sign = 1.0
    if r >= 0:
        j = tableau.basic[r]
        sign = -1.0 if tableau.x[j] < rows.lower[j] else 1.0
        if j >= n:
            reduced[j] = -sign
    for k in range(n):
        if tableau.nonbasic[k] >= n:
            reduced[tableau.nonbasic[k]] = sign * tableau.cells[m if r < 0 else r, k]
    for i in range(m):
        dual = reduced[n + i]
        if dual:
            for t in range(rows.start[i], rows.start[i + 1]):
                reduced[rows.column[t]] -= dual * rows.value[t]
    bound = 0.0
    size = 0.0
    for j in range(n + m):
        limit = rows.lower[j] if reduced[j] > 0 else rows.upper[j]
        if abs(limit) == np.inf and abs(reduced[j]) <= _UNPRICED:
            reduced[j] = 0.0
            continue
        bound += reduced[j] * limit
        size += abs(reduced[j] * limit)
    tableau.work[0] += 8 * (n + m) + 2 * len(rows.value)
    if r < 0:
        return bound
    return np.inf if bound > SLACK + _UNPRICED * size else -np.inf
