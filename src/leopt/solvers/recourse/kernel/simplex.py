"""The bounded simplex method: dual steps to become feasible, then primal steps if costs have changed."""

from __future__ import annotations

import math

import numpy as np
from numba import uint32

from leopt.solvers.recourse.components import DOUBTFUL, INFEASIBLE, OPTIMAL
from leopt.solvers.recourse.kernel import basis, factor
from leopt.solvers.recourse.kernel.basis import TOLERANCE
from leopt.solvers.recourse.kernel.compiler import dot, inner
from leopt.solvers.recourse.kernel.state import AT_LOWER, AT_UPPER, BASIC, FREE, PIVOTS, Etas, Lp, Simplex

_LEAST_PIVOT = 1e-9
_PERTURBATION = 5e-7
_INDEX = 2**24 - 1
_WORN = 4  # a status: the factors must be renewed before the next step


@inner
def _ranked(score: float, index: int) -> int:
    """A number that orders as `score` does, if that is not negative, with `index` in its low bits.

    The search for the largest of these runs in vector steps, which that for a float's place cannot.
    """
    return int(np.float64(score).view(np.int64) & ~_INDEX) | index


@inner
def _price_row(lp: Lp, etas: Etas, simplex: Simplex, row: int) -> None:
    """Set `dual` to that row of B⁻¹, and `pivot_row` to that of B⁻¹A."""
    factor.inverse_row(etas, row, simplex.dual, simplex.rows)
    found = 0
    for i in range(len(lp.rhs)):
        simplex.rows[uint32(found)] = i
        found += abs(simplex.dual[i]) > factor.DROP
    for k in simplex.rows[:found]:
        multiplier = simplex.dual[k]
        for p in range(lp.row_start[k], lp.row_start[k + 1]):
            simplex.pivot_row[lp.row_column[p]] += lp.row_value[p] * multiplier


@inner
def _finish_row(simplex: Simplex, step: float) -> None:
    """Take a dual step along the pivot row, and clear it."""
    for j in range(len(simplex.reduced)):
        simplex.reduced[j] -= step * simplex.pivot_row[j]
        simplex.pivot_row[j] = 0.0


@inner
def _load_column(lp: Lp, etas: Etas, simplex: Simplex, j: int) -> None:
    for i in range(len(lp.rhs)):
        simplex.column[i] = 0.0
    for p in range(lp.start[j], lp.start[j + 1]):
        simplex.column[lp.row[p]] = lp.value[p]
    factor.solve(etas, simplex.column)


@inner
def _exchange(lp: Lp, etas: Etas, simplex: Simplex, row: int, entering: int, side: int) -> bool:
    """Pivot: the variable of `row` leaves at `side`. False if row and column disagree on the pivot."""
    pivot, leaving = simplex.column[row], simplex.head[row]
    agrees = abs(pivot - simplex.pivot_row[entering]) <= 1e-7 * abs(pivot)
    _finish_row(simplex, simplex.reduced[entering] / pivot if agrees else 0.0)
    if not agrees:
        return False
    step = (simplex.level[row] - (lp.lower[leaving] if side == AT_LOWER else lp.upper[leaving])) / pivot
    for i in range(len(lp.rhs)):
        simplex.level[i] -= step * simplex.column[i]
    simplex.level[row] = basis.resting_value(lp, simplex, entering) + step
    simplex.low[row], simplex.high[row] = lp.lower[entering], lp.upper[entering]
    simplex.head[row], simplex.side[leaving], simplex.side[entering] = entering, side, BASIC
    simplex.reduced[entering] = simplex.freedom[entering] = 0.0
    simplex.freedom[leaving] = side if lp.lower[leaving] < lp.upper[leaving] else 0
    factor.update(etas, row, simplex.column)
    etas.counts[PIVOTS] += 1
    return True


@inner
def _perturb(lp: Lp, simplex: Simplex) -> None:
    """Shift costs so that every reduced cost has the right sign and no two tie. `price` undoes it."""
    for j in range(len(lp.cost)):
        side = simplex.side[j]
        way = side if side & 1 else 0
        jitter = 1.0 + ((j * 40503) & 1023) / 1024.0
        margin = _PERTURBATION * jitter * (1.0 + abs(lp.cost[j]))
        simplex.reduced[j] = way * (max(way * simplex.reduced[j], 0.0) + margin)
        simplex.freedom[j] = side if lp.lower[j] < lp.upper[j] else 0


@inner
def _leaving_row(simplex: Simplex) -> int:
    best = 0
    for i in range(len(simplex.level)):
        outside = basis.excess(simplex, i)
        best = max(best, _ranked(outside * outside / simplex.weight[i] if outside > 0.0 else 0.0, i))
    return best & _INDEX if best > _INDEX else -1


@inner
def _pull(simplex: Simplex, j: int, sign: float) -> float:
    """How fast moving `j`, in the way that it may, mends the leaving variable."""
    freedom, alpha = simplex.freedom[j], simplex.pivot_row[j]
    return abs(alpha) if freedom == FREE else sign * freedom * alpha


@inner
def _ratio_test(simplex: Simplex, sign: float) -> int:
    """Harris's test: of the variables that block the step within tolerance, that with the largest pivot."""
    steepest = best = 0
    for j in range(len(simplex.reduced)):
        pull, slack = _pull(simplex, j, sign), max(simplex.freedom[j] * simplex.reduced[j], 0.0)
        steepest = max(steepest, _ranked(pull / (slack + TOLERANCE) if pull > _LEAST_PIVOT else 0.0, j))
    if steepest <= _INDEX:
        return -1
    first = steepest & _INDEX
    limit = (max(simplex.freedom[first] * simplex.reduced[first], 0.0) + TOLERANCE) / _pull(
        simplex, first, sign
    )
    for j in range(len(simplex.reduced)):
        pull, slack = _pull(simplex, j, sign), max(simplex.freedom[j] * simplex.reduced[j], 0.0)
        best = max(best, _ranked(pull if slack < limit * pull else 0.0, j))
    return best & _INDEX if best > _INDEX else first


@inner
def _entering_column(lp: Lp, etas: Etas, simplex: Simplex, sign: float, outside: float) -> int:
    """Pass over boxed variables while moving them to their other bound is not enough. -1 if nothing is."""
    has_flipped = False
    while True:
        j = _ratio_test(simplex, sign)
        if j < 0:
            break
        span = lp.upper[j] - lp.lower[j]
        outside -= abs(simplex.pivot_row[j]) * span
        if not outside > 0.0:
            break
        if not has_flipped:
            for i in range(len(lp.rhs)):
                simplex.column[i] = 0.0
        for p in range(lp.start[j], lp.start[j + 1]):
            simplex.column[lp.row[p]] += lp.value[p] * span * simplex.side[j]
        simplex.side[j], simplex.freedom[j], has_flipped = -simplex.side[j], -simplex.side[j], True
    if has_flipped:
        factor.solve(etas, simplex.column)
        for i in range(len(lp.rhs)):
            simplex.level[i] -= simplex.column[i]
    return j


@inner
def _reweigh(simplex: Simplex, row: int) -> None:
    """Devex estimates of the row norms of B⁻¹, from the exact norm of the pivot row."""
    norm = dot(simplex.dual, simplex.dual) / (simplex.column[row] * simplex.column[row])
    for i in range(len(simplex.dual)):
        simplex.weight[i] = max(simplex.weight[i], simplex.column[i] * simplex.column[i] * norm)
    simplex.weight[row] = norm


@inner
def _step(lp: Lp, etas: Etas, simplex: Simplex, is_dual: bool, noise: float) -> tuple[int, float]:
    """Dual or primal steps until none is left. An infeasible program leaves its proof in `simplex.dual`."""
    m = len(lp.rhs)
    for _ in range(100 + 10 * len(lp.cost)):
        if is_dual:
            row, entering = _leaving_row(simplex), -1
            if row < 0:
                return OPTIMAL, 0.0
            side = AT_LOWER if simplex.level[row] < simplex.low[row] else AT_UPPER
        else:
            entering = _best_gain(lp, simplex, noise)
            if entering < 0:
                return OPTIMAL, 0.0
            _load_column(lp, etas, simplex, entering)
            row, side = _blocking_row(lp, simplex, entering)
            if row < 0 and side == BASIC:
                return DOUBTFUL, 0.0  # unbounded, which HiGHS is left to confirm
            if row < 0:
                continue
        if factor.is_worn(etas, m):
            return _WORN, 0.0
        _price_row(lp, etas, simplex, row)
        if is_dual:
            outside = basis.excess(simplex, row)
            entering = _entering_column(lp, etas, simplex, -side, outside)
            if entering < 0:
                _finish_row(simplex, 0.0)
                for i in range(m):
                    simplex.dual[i] *= -side
                amount, size = basis.proven_infeasibility(lp, simplex)
                if amount > lp.feasibility * size:
                    return INFEASIBLE, amount
                if not (amount > -math.inf and basis.excess(simplex, row) <= lp.feasibility * size):
                    return DOUBTFUL, 0.0
                simplex.low[row] = min(simplex.low[row], simplex.level[row])
                simplex.high[row] = max(simplex.high[row], simplex.level[row])
                continue
            if simplex.side[entering] * simplex.reduced[entering] < 0.0:
                simplex.reduced[entering] = 0.0
            _load_column(lp, etas, simplex, entering)
            _reweigh(simplex, row)
        if not _exchange(lp, etas, simplex, row, entering, side):
            return _WORN, 0.0
    return DOUBTFUL, 0.0


@inner
def _best_gain(lp: Lp, simplex: Simplex, noise: float) -> int:
    entering, best = -1, 0.0
    for j in range(len(lp.cost)):
        gain = basis.gain(lp, simplex, j, noise)
        if gain > best and simplex.side[j] != BASIC and lp.lower[j] < lp.upper[j]:
            entering, best = j, gain
    return entering


@inner
def _blocking_row(lp: Lp, simplex: Simplex, entering: int) -> tuple[int, int]:
    """The primal ratio test: a row and the side at which it blocks.

    With no row, `entering` has been moved to its other bound, or else the side is BASIC: nothing blocks.
    """
    way = -1.0 if simplex.reduced[entering] > 0.0 else 1.0
    limit = span = lp.upper[entering] - lp.lower[entering]
    for i in range(len(lp.rhs)):
        fall = way * simplex.column[i]
        if abs(fall) > _LEAST_PIVOT:
            room = simplex.level[i] - simplex.low[i] if fall > 0.0 else simplex.high[i] - simplex.level[i]
            limit = min(limit, (max(room, 0.0) + 0.5 * TOLERANCE) / abs(fall))
    if limit == math.inf:
        return -1, BASIC
    if limit == span:
        for i in range(len(lp.rhs)):
            simplex.level[i] -= way * span * simplex.column[i]
        simplex.side[entering] = -simplex.side[entering]
        return -1, simplex.side[entering]
    row, largest = 0, _LEAST_PIVOT
    for i in range(len(lp.rhs)):
        fall = way * simplex.column[i]
        room = simplex.level[i] - simplex.low[i] if fall > 0.0 else simplex.high[i] - simplex.level[i]
        if abs(fall) > largest and room <= limit * abs(fall):
            row, largest = i, abs(fall)
    return row, AT_LOWER if way * simplex.column[row] > 0.0 else AT_UPPER


@inner
def optimize(lp: Lp, etas: Etas, simplex: Simplex, is_factored: bool, is_proved: bool) -> tuple[int, float]:
    """Solve from the basis in `simplex.side`. Returns a status and the cost, or the amount of infeasibility.

    `is_proved` says that `simplex.dual` and `simplex.reduced` already show this basis to be dual feasible.
    """
    is_located = has_moved = False
    is_priced, noise, nonbasic_cost, setbacks = is_proved, TOLERANCE, 0.0, 0
    for _ in range(50 + len(lp.cost)):
        if not is_factored:
            is_factored, is_located, is_priced, is_proved = (
                factor.factorize(lp, etas, simplex),
                False,
                False,
                False,
            )
            if not is_factored:
                basis.reset(lp, simplex)
                setbacks += 1
        if setbacks > 2:
            break
        if not is_factored:
            continue
        if not is_located:
            nonbasic_cost, is_located, has_moved = basis.locate(lp, etas, simplex), True, False
        if not is_priced:
            noise, is_priced = basis.price(lp, etas, simplex), True
        is_feasible = basis.is_feasible(simplex)
        if is_feasible and (is_proved or basis.is_optimal(lp, simplex, noise)):
            cost = basis.checked_cost(lp, simplex, nonbasic_cost, has_moved)
            if not math.isnan(cost):
                return OPTIMAL, cost
            is_factored, setbacks = False, setbacks + 1
            continue
        if not is_feasible:
            _perturb(lp, simplex)
            for i in range(len(lp.rhs)):
                simplex.weight[i] = 1.0
        pivots = etas.counts[PIVOTS]
        status, amount = _step(lp, etas, simplex, not is_feasible, noise)
        if status in (INFEASIBLE, DOUBTFUL):
            return status, amount
        has_moved, is_priced, is_proved = True, False, False
        is_factored = status != _WORN and (pivots < etas.counts[PIVOTS] or not is_feasible or setbacks == 0)
        setbacks += is_feasible and pivots == etas.counts[PIVOTS]
    return DOUBTFUL, 0.0
