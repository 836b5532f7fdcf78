"""The bounded simplex method: dual steps to become feasible, then primal steps if costs have changed."""

from __future__ import annotations

import math

from numba import int64, uint32

from leopt.runtime.jit import inner, spliced
from leopt.solvers.recourse.components import DOUBTFUL, INFEASIBLE, OPTIMAL
from leopt.solvers.recourse.kernel import basis, factor, solves
from leopt.solvers.recourse.kernel.basis import TOLERANCE
from leopt.solvers.recourse.kernel.state import (
    AT_LOWER,
    AT_UPPER,
    BASIC,
    FREE,
    PIVOTS,
    Factors,
    Indices,
    Lp,
    Simplex,
)
from leopt.solvers.recourse.kernel.vectors import INDEX, VECTOR_GAIN, dot, ranked

_MIN_PIVOT = 1e-9
_PERTURBATION = 2e-7
_MAX_STEEPEST = 2000  # rows
_WORN = 4  # a status: the factors must be renewed before the next step


@inner
def _price_row(lp: Lp, factors: Factors, simplex: Simplex, row: int) -> int:
    """Compute the pivot row. If it is sparse, list its columns, some twice, and return how many. Else -1."""
    rows = simplex.rows[: solves.price_row(lp, factors, simplex, row)]
    count = 0
    for i in rows:
        count += int64(lp.row_start[i + uint32(1)]) - int64(lp.row_start[i])
    if VECTOR_GAIN * count > len(lp.cost):
        return -1
    count = 0
    for i in rows:
        for p in range(lp.row_start[i], lp.row_start[i + 1]):
            simplex.columns[uint32(count)] = lp.row_column[p]
            count += 1
    return count


@inner
def _finish_columns(simplex: Simplex, step: float, count: int, columns: Indices | None) -> None:
    for k in range(count):
        j = k if columns is None else columns[k]
        simplex.reduced[j] -= step * simplex.pivot_row[j]
        simplex.pivot_row[j] = 0.0


@inner
def _finish_row(simplex: Simplex, step: float, listed: int) -> None:
    """Take a dual step along the pivot row, and clear it."""
    if listed < 0:
        _finish_columns(simplex, step, len(simplex.reduced), None)
    else:
        _finish_columns(simplex, step, listed, simplex.columns)


@inner
def _exchange(
    lp: Lp, factors: Factors, simplex: Simplex, row: int, entering: int, side: int, listed: int
) -> bool:
    """Pivot: the variable of `row` leaves at `side`. False if row and column disagree on the pivot."""
    pivot = simplex.column[row]
    leaving = simplex.head[row]
    agrees = abs(pivot - simplex.pivot_row[entering]) <= 1e-7 * abs(pivot)
    _finish_row(simplex, simplex.reduced[entering] / pivot if agrees else 0.0, listed)
    if not agrees:
        return False
    step = (simplex.level[row] - (lp.lower[leaving] if side == AT_LOWER else lp.upper[leaving])) / pivot
    solves.add_column(factors, simplex, -step, simplex.level)
    simplex.level[row] = basis.resting_value(lp, simplex, entering) + step
    simplex.low[row] = lp.lower[entering]
    simplex.high[row] = lp.upper[entering]
    simplex.head[row] = entering
    simplex.side[leaving] = side
    simplex.side[entering] = BASIC
    simplex.reduced[entering] = simplex.freedom[entering] = 0.0
    simplex.freedom[leaving] = side if lp.lower[leaving] < lp.upper[leaving] else 0
    solves.update(factors, simplex, row)
    factors.marks[PIVOTS] += 1
    return True


@inner
def _begin_dual(lp: Lp, simplex: Simplex) -> None:
    """Shift costs so that every reduced cost has the right sign and no two tie. `price` undoes it.

    Ties then go to short columns, which upset fewer rows. That halves the pivots on path formulations.
    """
    for j in range(len(lp.cost)):
        side = simplex.side[j]
        way = side if side & 1 else 0
        jitter = 1.0 + ((j * 40503) & 1023) / 10240.0
        length = abs(2.0 * (lp.start[j + 1] - lp.start[j]) - 1.0)
        margin = _PERTURBATION * jitter * length * (1.0 + abs(lp.cost[j]))
        simplex.reduced[j] = way * (max(way * simplex.reduced[j], 0.0) + margin)
        simplex.freedom[j] = side if lp.lower[j] < lp.upper[j] else 0
    for i in range(len(lp.rhs)):
        simplex.weight[i] = 1.0


@inner
def _leaving_row(simplex: Simplex) -> int:
    best = 0
    for i in range(len(simplex.level)):
        outside = basis.excess(simplex, i)
        best = max(best, ranked(outside * outside / simplex.weight[i] if outside > 0.0 else 0.0, i))
    return best & INDEX if best > INDEX else -1


@inner
def _pull(simplex: Simplex, j: int, sign: float) -> float:
    """How fast moving `j`, in the way that it may, mends the leaving variable."""
    freedom = simplex.freedom[j]
    alpha = simplex.pivot_row[j]
    return abs(alpha) if freedom == FREE else sign * freedom * alpha


@inner
def _ratio_test(simplex: Simplex, sign: float, count: int, columns: Indices | None) -> int:
    """Harris's test: of the variables that block the step within tolerance, that with the largest pivot."""
    steepest = best = 0
    for k in range(count):
        j = k if columns is None else columns[k]
        pull = _pull(simplex, j, sign)
        slack = max(simplex.freedom[j] * simplex.reduced[j], 0.0)
        steepest = max(steepest, ranked(pull / (slack + TOLERANCE) if pull > _MIN_PIVOT else 0.0, j))
    if steepest <= INDEX:
        return -1
    first = steepest & INDEX
    slack = max(simplex.freedom[first] * simplex.reduced[first], 0.0)
    limit = (slack + TOLERANCE) / _pull(simplex, first, sign)
    for k in range(count):
        j = k if columns is None else columns[k]
        pull = _pull(simplex, j, sign)
        slack = max(simplex.freedom[j] * simplex.reduced[j], 0.0)
        best = max(best, ranked(pull if slack < limit * pull else 0.0, j))
    return best & INDEX if best > INDEX else first


@spliced
def _entering_column(
    lp: Lp, factors: Factors, simplex: Simplex, sign: float, outside: float, listed: int
) -> int:
    """Pass over boxed variables while moving them to their other bound is not enough. -1 if nothing is."""
    has_flipped = False
    while True:
        if listed < 0:
            j = _ratio_test(simplex, sign, len(lp.cost), None)
        else:
            j = _ratio_test(simplex, sign, listed, simplex.columns)
        if j < 0:
            break
        span = lp.upper[j] - lp.lower[j]
        outside -= abs(simplex.pivot_row[j]) * span
        if not outside > 0.0:
            break
        solves.subtract_column(lp, j, span * simplex.side[j], simplex.spare)
        simplex.side[j], simplex.freedom[j], has_flipped = -simplex.side[j], -simplex.side[j], True
    if has_flipped:
        solves.solve(lp, factors, simplex.spare, simplex.column)
        for i in range(len(lp.rhs)):
            simplex.level[i] += simplex.column[i]
    return j


@spliced
def _reweigh(lp: Lp, factors: Factors, simplex: Simplex, row: int) -> None:
    """Forrest and Goldfarb's update of the steepest-edge weights, the squared row norms of B⁻¹.

    They begin at one, since exact ones cost more than they save, and so need a floor. In a large
    program the update's solve fills in and costs more than the rest of a pivot, so Devex's rule stands in.
    """
    norm = dot(simplex.dual, simplex.dual)
    reciprocal = 1.0 / simplex.column[row]
    products = simplex.dual
    if len(lp.rhs) > _MAX_STEEPEST:
        for i in range(len(lp.rhs)):
            simplex.weight[i] = max(simplex.weight[i], (simplex.column[i] * reciprocal) ** 2 * norm)
    else:
        for i in range(len(lp.rhs)):
            simplex.spare[i] = simplex.dual[i]
        solves.solve(lp, factors, simplex.spare, products)
        for i in range(len(lp.rhs)):
            ratio = simplex.column[i] * reciprocal
            weight = simplex.weight[i] + ratio * (ratio * norm - 2.0 * products[i])
            simplex.weight[i] = max(weight, 0.04 * ratio * ratio + 0.01)
    simplex.weight[row] = norm * reciprocal * reciprocal


@spliced
def _step(lp: Lp, factors: Factors, simplex: Simplex, is_dual: bool, noise: float) -> tuple[int, float]:
    """Dual or primal steps until none is left. An infeasible program leaves its proof in `simplex.dual`."""
    m = len(lp.rhs)
    for _ in range(100 + 10 * len(lp.cost)):
        if is_dual:
            row = _leaving_row(simplex)
            entering = -1
            if row < 0:
                return OPTIMAL, 0.0
            side = AT_LOWER if simplex.level[row] < simplex.low[row] else AT_UPPER
        else:
            entering = _best_gain(lp, simplex, noise)
            if entering < 0:
                return OPTIMAL, 0.0
            solves.load_column(lp, factors, simplex, entering)
            row, side = _blocking_row(lp, factors, simplex, entering)
            if row < 0 and side == BASIC:
                return DOUBTFUL, 0.0  # unbounded, which HiGHS is left to confirm
            if row < 0:
                continue
        if solves.is_worn(factors, m):
            return _WORN, 0.0
        listed = _price_row(lp, factors, simplex, row)
        if is_dual:
            outside = basis.excess(simplex, row)
            entering = _entering_column(lp, factors, simplex, -side, outside, listed)
            if entering < 0:
                _finish_row(simplex, 0.0, listed)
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
            solves.load_column(lp, factors, simplex, entering)
            _reweigh(lp, factors, simplex, row)
        if not _exchange(lp, factors, simplex, row, entering, side, listed):
            return _WORN, 0.0
    return DOUBTFUL, 0.0


@inner
def _best_gain(lp: Lp, simplex: Simplex, noise: float) -> int:
    best = 0
    for j in range(len(lp.cost)):
        gain = basis.gain(lp, simplex, j, noise)
        can_move = (gain > 0.0) & (simplex.side[j] != BASIC) & (lp.lower[j] < lp.upper[j])
        best = max(best, ranked(gain if can_move else 0.0, j))
    return best & INDEX if best > INDEX else -1


@inner
def _room(simplex: Simplex, i: int, fall: float) -> float:
    return simplex.level[i] - simplex.low[i] if fall > 0.0 else simplex.high[i] - simplex.level[i]


@inner
def _blocking_row(lp: Lp, factors: Factors, simplex: Simplex, entering: int) -> tuple[int, int]:
    """The primal ratio test: a row and the side at which it blocks.

    With no row, `entering` has been moved to its other bound, or else the side is BASIC: nothing blocks.
    """
    way = -1.0 if simplex.reduced[entering] > 0.0 else 1.0
    found = 0
    limit = span = lp.upper[entering] - lp.lower[entering]
    for i in range(len(lp.rhs)):
        simplex.rows[uint32(found)] = i
        found += abs(simplex.column[i]) > _MIN_PIVOT
    for i in simplex.rows[:found]:
        fall = way * simplex.column[i]
        limit = min(limit, (max(_room(simplex, i, fall), 0.0) + 0.5 * TOLERANCE) / abs(fall))
    if limit == math.inf:
        return -1, BASIC
    if limit == span:
        solves.add_column(factors, simplex, -way * span, simplex.level)
        simplex.side[entering] = -simplex.side[entering]
        return -1, simplex.side[entering]
    row = 0
    largest = 0.0
    for i in simplex.rows[:found]:
        fall = way * simplex.column[i]
        if abs(fall) > largest and _room(simplex, i, fall) <= limit * abs(fall):
            row = int64(i)
            largest = abs(fall)
    return row, AT_LOWER if way * simplex.column[row] > 0.0 else AT_UPPER


@spliced
def _refactorize(lp: Lp, factors: Factors, simplex: Simplex, keeps_weights: bool) -> bool:
    """New factors put the basic variables in new rows, and their weights have to follow."""
    rows = range(len(lp.rhs) if keeps_weights else 0)
    for i in rows:
        simplex.pivot_row[simplex.head[i]] = simplex.weight[i]
    is_factored = factor.factorize(lp, factors, simplex)
    for i in rows:
        simplex.weight[i] = simplex.pivot_row[simplex.head[i]]
        simplex.pivot_row[simplex.head[i]] = 0.0
    return is_factored


@spliced
def optimize(
    lp: Lp, factors: Factors, simplex: Simplex, is_factored: bool, is_proved: bool
) -> tuple[int, float]:
    """Solve from the basis in `simplex.side`. Returns a status and the cost, or the amount of infeasibility.

    `is_proved` says that `simplex.dual` and `simplex.reduced` already show this basis to be dual feasible.
    """
    is_located = is_midway = False  # dual steps that go on keep their shifted costs, or they could stall
    is_priced = is_proved
    noise = TOLERANCE
    setbacks = 0
    for _ in range(50 + len(lp.cost)):
        if setbacks > 2:
            break
        if not is_factored:
            is_factored = _refactorize(lp, factors, simplex, is_midway)
            is_located = is_priced = is_proved = False
            if not is_factored:
                basis.reset(lp, simplex)
                is_midway = False
                setbacks = setbacks + 1
                continue
        if not is_located:
            basis.locate(lp, factors, simplex)
            is_located = True
        is_feasible = basis.is_feasible(simplex)
        is_midway &= not is_feasible
        if not (is_priced or is_midway):
            noise = basis.price(lp, factors, simplex)
            is_priced = True
        if is_feasible and (is_proved or basis.is_optimal(lp, simplex, noise)):
            cost = basis.checked_cost(lp, simplex)
            if not math.isnan(cost):
                return OPTIMAL, cost
            is_factored = False
            setbacks = setbacks + 1
            continue
        if not (is_feasible or is_midway):
            _begin_dual(lp, simplex)
        pivots = factors.marks[PIVOTS]
        status, amount = _step(lp, factors, simplex, not is_feasible, noise)
        if status in (INFEASIBLE, DOUBTFUL):
            return status, amount
        is_priced = is_proved = False
        is_midway = status == _WORN and not is_feasible
        is_stuck = is_feasible and pivots == factors.marks[PIVOTS]
        is_factored = status != _WORN and not (is_stuck and setbacks > 0)
        setbacks += is_stuck
    return DOUBTFUL, 0.0
