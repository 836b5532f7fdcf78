"""The bounded simplex method: dual steps to become feasible, then primal steps if costs have changed."""

from __future__ import annotations

import math

from numba import uint32

from leopt.solvers.program import FEASIBILITY
from leopt.solvers.recourse.components import DOUBTFUL, INFEASIBLE, OPTIMAL
from leopt.solvers.recourse.kernel import basis, factor
from leopt.solvers.recourse.kernel.basis import TOLERANCE
from leopt.solvers.recourse.kernel.compiler import inner
from leopt.solvers.recourse.kernel.state import AT_LOWER, AT_UPPER, BASIC, FREE, PIVOTS, Etas, Lp, Simplex

_LEAST_PIVOT = 1e-9
_PERTURBATION = 5e-7
_WORN = 4  # a status: the factors must be renewed before the next step


@inner
def _price_row(lp: Lp, etas: Etas, simplex: Simplex, row: int) -> int:
    """Set `dual` to that row of B⁻¹ and `pivot_row` to that of B⁻¹A. Returns how many entries it touched."""
    for i in range(len(lp.rhs)):
        simplex.dual[i] = 0.0
    simplex.dual[row] = 1.0
    factor.solve_transposed(etas, simplex.dual)
    count = 0
    for i in range(len(lp.rhs)):
        multiplier = simplex.dual[i]
        if abs(multiplier) > factor.DROP:
            for p in range(lp.row_start[i], lp.row_start[i + 1]):
                j = lp.row_index[p]
                simplex.touched[uint32(count)] = j
                count += simplex.pivot_row[j] == 0.0
                # The tiny term keeps an entry that cancels from being listed twice.
                simplex.pivot_row[j] = (simplex.pivot_row[j] + lp.row_value[p] * multiplier) + 1e-100
    return count


@inner
def _finish_row(simplex: Simplex, count: int, step: float) -> None:
    """Take a dual step along the pivot row, and clear it."""
    for j in simplex.touched[:count]:
        simplex.reduced[j] -= step * simplex.pivot_row[j]
        simplex.pivot_row[j] = 0.0


@inner
def _load_column(lp: Lp, etas: Etas, simplex: Simplex, j: int) -> None:
    for i in range(len(lp.rhs)):
        simplex.column[i] = 0.0
    for p in range(lp.start[j], lp.start[j + 1]):
        simplex.column[lp.index[p]] = lp.value[p]
    factor.solve(etas, simplex.column)


@inner
def _exchange(lp: Lp, etas: Etas, simplex: Simplex, row: int, entering: int, side: int, count: int) -> bool:
    """Pivot: the variable of `row` leaves at its bound `side`. False if row and column disagree on the pivot."""
    pivot, leaving = simplex.column[row], simplex.head[row]
    agrees = abs(pivot - simplex.pivot_row[entering]) <= 1e-7 * abs(pivot)
    _finish_row(simplex, count, simplex.reduced[entering] / pivot if agrees else 0.0)
    if not agrees:
        return False
    step = (simplex.level[row] - (lp.lower[leaving] if side == AT_LOWER else lp.upper[leaving])) / pivot
    for i in range(len(lp.rhs)):
        simplex.level[i] -= step * simplex.column[i]
    simplex.level[row] = basis.resting_value(lp, simplex, entering) + step
    simplex.low[row], simplex.high[row] = lp.lower[entering], lp.upper[entering]
    simplex.head[row], simplex.side[leaving], simplex.side[entering] = entering, side, BASIC
    simplex.reduced[entering] = 0.0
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


@inner
def _leaving_row(simplex: Simplex) -> int:
    row, best = -1, 0.0
    for i in range(len(simplex.level)):
        outside = max(basis.excess(simplex, i), 0.0)
        if outside * outside > best * simplex.weight[i]:
            row, best = i, outside * outside / simplex.weight[i]
    return row


@inner
def _entering_column(lp: Lp, etas: Etas, simplex: Simplex, count: int, sign: float, outside: float) -> int:
    """Harris's ratio test, passing over boxed variables while moving them to their other bound suffices."""
    found, entering, has_flipped = 0, -1, False
    for j in simplex.touched[:count]:
        side, alpha = simplex.side[j], simplex.pivot_row[j]
        simplex.candidates[uint32(found)] = j
        found += ((abs(alpha) if side == FREE else sign * side * alpha) > _LEAST_PIVOT) & (lp.lower[j] < lp.upper[j])
    while found:
        limit, largest, chosen = math.inf, 0.0, 0
        for j in simplex.candidates[:found]:
            slack = max(simplex.side[j] * simplex.reduced[j], 0.0)
            limit = min(limit, (slack + TOLERANCE) / abs(simplex.pivot_row[j]))
        for k in range(found):
            j = simplex.candidates[k]
            size = abs(simplex.pivot_row[j])
            if (simplex.side[j] * simplex.reduced[j] <= limit * size) & (size > largest):
                largest, chosen = size, k
        j, found = simplex.candidates[chosen], found - 1
        span = lp.upper[j] - lp.lower[j]
        outside -= largest * span
        if not (outside > 0.0 and found):
            entering = j
            break
        if not has_flipped:
            for i in range(len(lp.rhs)):
                simplex.column[i] = 0.0
        for p in range(lp.start[j], lp.start[j + 1]):
            simplex.column[lp.index[p]] += lp.value[p] * span * simplex.side[j]
        simplex.side[j], simplex.candidates[chosen], has_flipped = -simplex.side[j], simplex.candidates[found], True
    if has_flipped:
        factor.solve(etas, simplex.column)
        for i in range(len(lp.rhs)):
            simplex.level[i] -= simplex.column[i]
    return entering


@inner
def _reweigh(simplex: Simplex, row: int) -> None:
    """Devex estimates of the row norms of B⁻¹, from the exact norm of the pivot row."""
    norm = 0.0
    for i in range(len(simplex.dual)):
        norm += simplex.dual[i] * simplex.dual[i]
    norm /= simplex.column[row] * simplex.column[row]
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
        count = _price_row(lp, etas, simplex, row)
        if is_dual:
            outside = basis.excess(simplex, row)
            entering = _entering_column(lp, etas, simplex, count, -side, outside)
            if entering < 0:
                _finish_row(simplex, count, 0.0)
                for i in range(m):
                    simplex.dual[i] *= -side
                amount, size = basis.proven_infeasibility(lp, simplex)
                if amount > FEASIBILITY * size:
                    return INFEASIBLE, amount
                if not (amount > -math.inf and outside <= FEASIBILITY * size):
                    return DOUBTFUL, 0.0
                simplex.low[row] = min(simplex.low[row], simplex.level[row])
                simplex.high[row] = max(simplex.high[row], simplex.level[row])
                continue
            if simplex.side[entering] * simplex.reduced[entering] < 0.0:
                simplex.reduced[entering] = 0.0
            _load_column(lp, etas, simplex, entering)
            _reweigh(simplex, row)
        if not _exchange(lp, etas, simplex, row, entering, side, count):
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
            is_factored, is_located, is_priced, is_proved = factor.factorize(lp, etas, simplex), False, False, False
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
