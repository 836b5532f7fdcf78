"""The point and the prices that a basis defines, and the checks of both against the program itself."""

from __future__ import annotations

import math

from numba import uint32

from leopt.core import Floats
from leopt.runtime.jit import inner
from leopt.solvers.recourse.kernel.solves import price_costs, solve_all, subtract_column
from leopt.solvers.recourse.kernel.state import AT_LOWER, AT_UPPER, BASIC, FREE, Factors, Indices, Lp, Simplex
from leopt.solvers.recourse.kernel.vectors import INDEX, ranked

TOLERANCE = 1e-9
_RESIDUAL = 1e-9
_CHUNK = 64  # columns


@inner
def reset(lp: Lp, simplex: Simplex) -> None:
    """The basis of logical variables, with every other at the bound that its cost prefers."""
    n = len(lp.cost) - len(lp.rhs)
    for j in range(len(lp.cost)):
        if j >= n:
            simplex.side[j] = BASIC
        elif lp.upper[j] < math.inf and (lp.cost[j] < 0.0 or lp.lower[j] == -math.inf):
            simplex.side[j] = AT_UPPER
        else:
            simplex.side[j] = AT_LOWER if lp.lower[j] > -math.inf else FREE


@inner
def resting_value(lp: Lp, simplex: Simplex, j: int) -> float:
    """The value of a nonbasic variable, and zero for a basic one."""
    side = simplex.side[j]
    lower = lp.lower[j]
    upper = lp.upper[j]
    return lower if side == AT_LOWER else upper if side == AT_UPPER else 0.0


@inner
def write_point(lp: Lp, simplex: Simplex, variable: Indices, point: Floats) -> None:
    """Put the value of each column but the logical ones at its `variable`."""
    n = len(lp.cost) - len(lp.rhs)
    for j in range(n):
        point[variable[j]] = resting_value(lp, simplex, j)
    for i in range(len(lp.rhs)):
        if simplex.head[i] < n:
            point[variable[simplex.head[i]]] = simplex.level[i]


@inner
def _move_nonbasics(lp: Lp, simplex: Simplex) -> float:
    """Set `spare` to the right-hand side less the nonbasic columns, and return their cost."""
    m = len(lp.rhs)
    n = len(lp.cost) - m
    cost = 0.0
    for i in range(m):
        simplex.spare[i] = lp.rhs[i] - resting_value(lp, simplex, n + i)
    for first in range(0, n, _CHUNK):
        columns = range(uint32(first), uint32(min(first + _CHUNK, n)))
        moved = 0
        for j in columns:  # in vector steps, and often all there is to do
            moved += resting_value(lp, simplex, j) != 0.0
        if not moved:
            continue
        for j in columns:
            value = resting_value(lp, simplex, j)
            if value != 0.0:
                cost += lp.cost[j] * value
                subtract_column(lp, j, value, simplex.spare)
    return cost


@inner
def locate(lp: Lp, factors: Factors, simplex: Simplex) -> None:
    """Compute the basic variables' values and bounds."""
    _move_nonbasics(lp, simplex)
    for i in range(len(lp.rhs)):
        simplex.low[i] = lp.lower[simplex.head[i]]
        simplex.high[i] = lp.upper[simplex.head[i]]
    solve_all(lp, factors, simplex)


@inner
def excess(simplex: Simplex, i: int) -> float:
    """How far the basic variable of row `i` lies outside its bounds, beyond the tolerance."""
    level = simplex.level[i]
    return max(simplex.low[i] - level, level - simplex.high[i]) - TOLERANCE * (1.0 + abs(level))


@inner
def is_feasible(simplex: Simplex) -> bool:
    outside = 0
    for i in range(len(simplex.level)):
        outside += not excess(simplex, i) <= 0.0
    return outside == 0


@inner
def price(lp: Lp, factors: Factors, simplex: Simplex) -> float:
    """Compute the duals and reduced costs from the true costs. Returns the size of their rounding noise."""
    price_costs(lp, factors, simplex)
    for j in range(len(lp.cost)):
        simplex.reduced[j] = lp.cost[j] - simplex.pivot_row[j]
        simplex.pivot_row[j] = 0.0
    largest = 0
    for i in range(len(lp.rhs)):
        largest = max(largest, ranked(abs(simplex.dual[i]), i))
    return TOLERANCE + 1e-13 * abs(simplex.dual[largest & INDEX] if len(lp.rhs) else 0.0)


@inner
def gain(lp: Lp, simplex: Simplex, j: int, noise: float) -> float:
    """By how much the reduced cost of `j` has the wrong sign, or is not zero, beyond the tolerance."""
    side = simplex.side[j]
    reduced = simplex.reduced[j]
    wrong = -side * reduced if side & 1 else abs(reduced)
    return wrong - noise - TOLERANCE * abs(lp.cost[j])


@inner
def is_optimal(lp: Lp, simplex: Simplex, noise: float) -> bool:
    """Whether the reduced costs prove it. A fixed variable is put on the side that its own asks for."""
    wrong = 0
    for j in range(len(lp.cost)):
        side = simplex.side[j]
        is_fixed = (lp.lower[j] == lp.upper[j]) & (side != BASIC)
        is_wrong = not gain(lp, simplex, j, noise) <= 0.0
        simplex.side[j] = -side if is_fixed & is_wrong else side
        wrong += is_wrong & (not is_fixed)
    return wrong == 0


@inner
def checked_cost(lp: Lp, simplex: Simplex) -> float:
    """The cost of the present point, or NaN unless it meets the original equations."""
    cost = _move_nonbasics(lp, simplex)
    residual = simplex.spare
    size = simplex.column
    for i in range(len(residual)):
        size[i] = 1.0
    for i in range(len(residual)):
        j = simplex.head[i]
        level = simplex.level[i]
        if level == 0.0:  # as many are, in a degenerate basis
            continue
        cost += lp.cost[j] * level
        for p in range(lp.start[j], lp.start[j + 1]):
            residual[lp.row[p]] -= lp.value[p] * level
            size[lp.row[p]] += abs(lp.value[p] * level)
    missed = 0
    for i in range(len(residual)):
        missed += not abs(residual[i]) <= _RESIDUAL * size[i]
        residual[i] = 0.0
    return math.nan if missed else cost


@inner
def proven_infeasibility(lp: Lp, simplex: Simplex) -> tuple[float, float]:
    """Farkas's test: how far `simplex.dual · rhs` exceeds what any point reaches, and its terms' size."""
    amount = 0.0
    size = 1.0
    largest = 0.0
    for i in range(len(lp.rhs)):
        amount += simplex.dual[i] * lp.rhs[i]
        size += abs(simplex.dual[i] * lp.rhs[i])
        largest = max(largest, abs(simplex.dual[i]))
    for j in range(len(lp.cost)):
        combined = 0.0
        for p in range(lp.start[j], lp.start[j + 1]):
            combined += lp.value[p] * simplex.dual[lp.row[p]]
        if abs(combined) > 1e-11 * largest:
            reach = combined * (lp.upper[j] if combined > 0.0 else lp.lower[j])
            amount -= reach
            size += abs(reach) + abs(combined) * lp.terms[j]
    return amount, size
