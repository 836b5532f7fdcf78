"""The bounded simplex method: dual steps to become feasible, then primal steps if costs have changed."""

from __future__ import annotations

import math

from numba import int64, uint32

from leopt.runtime.jit import inner, spliced
from leopt.solvers.recourse.components import DOUBTFUL, INFEASIBLE, OPTIMAL
from leopt.solvers.recourse.kernel import basis, factor, graph, solves
from leopt.solvers.recourse.kernel.basis import TOLERANCE
from leopt.solvers.recourse.kernel.state import (
    AT_LOWER,
    AT_UPPER,
    BASIC,
    DUALS,
    FREE,
    IS_HALTED,
    IS_SPARSE,
    PIVOTS,
    Factors,
    Indices,
    Lp,
    Simplex,
)
from leopt.solvers.recourse.kernel.vectors import INDEX, VECTOR_GAIN, dot, enter, play, ranked, winner

_MIN_PIVOT = 1e-9
_PERTURBATION = 2e-7
_MANY_FLIPS = 3  # in one step, after which sorting the rest costs less than searching for each
_EARLY = 20  # dual steps. Fewer cost storm time, and more cost 20term pivots.
_WORN = 4  # a status: the factors must be renewed before the next step


@inner
def _price_row(lp: Lp, factors: Factors, simplex: Simplex, row: int) -> int:
    """Compute the pivot row. If it is sparse, list its columns, some twice, and return how many. Else -1."""
    factors.marks[DUALS] = solves.price_row(lp, factors, simplex, row)
    rows = simplex.rows[: factors.marks[DUALS]]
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
def _row_rank(simplex: Simplex, i: int) -> int:
    outside = basis.excess(simplex, i)
    return ranked(outside * outside / simplex.weight[i] if outside > 0.0 else 0.0, i)


@inner
def _column_rank(lp: Lp, simplex: Simplex, j: int, noise: float) -> int:
    gain = basis.gain(lp, simplex, j, noise)
    can_move = (gain > 0.0) & (simplex.side[j] != BASIC) & (lp.lower[j] < lp.upper[j])
    return ranked(gain if can_move else 0.0, j)


@inner
def _rank_rows(simplex: Simplex, rows: Indices) -> None:
    for i in rows:
        enter(simplex.ranks, len(simplex.level), _row_rank(simplex, i))


@inner
def _rank_columns(lp: Lp, simplex: Simplex, listed: int, noise: float) -> None:
    for k in range(len(lp.cost) if listed < 0 else listed):
        j = k if listed < 0 else int64(simplex.columns[k])
        enter(simplex.ranks, len(lp.cost), _column_rank(lp, simplex, j, noise))


@inner
def _begin_tournament(lp: Lp, simplex: Simplex, is_dual: bool, noise: float) -> None:
    size = len(lp.rhs) if is_dual else len(lp.cost)
    for k in range(size):
        simplex.ranks[size + k] = _row_rank(simplex, k) if is_dual else _column_rank(lp, simplex, k, noise)
    play(simplex.ranks, size)


@inner
def _leaving_row(factors: Factors, simplex: Simplex) -> int:
    if factors.marks[IS_SPARSE]:
        return winner(simplex.ranks[1])
    best = 0
    for i in range(len(simplex.level)):
        best = max(best, _row_rank(simplex, i))
    return winner(best)


@inner
def _pull(simplex: Simplex, j: int, sign: float) -> float:
    """How fast moving `j`, in the way that it may, mends the leaving variable."""
    freedom = simplex.freedom[j]
    alpha = simplex.pivot_row[j]
    return abs(alpha) if freedom == FREE else sign * freedom * alpha


@inner
def _nearness(simplex: Simplex, j: int, sign: float) -> float:
    """The reciprocal of the step at which `j` blocks."""
    pull = _pull(simplex, j, sign)
    slack = max(simplex.freedom[j] * simplex.reduced[j], 0.0)
    return pull / (slack + TOLERANCE) if pull > _MIN_PIVOT else 0.0


@inner
def _ratio_test(simplex: Simplex, sign: float, count: int, columns: Indices | None) -> int:
    """Harris's test: of the variables that block the step within tolerance, that with the largest pivot."""
    steepest = best = 0
    for k in range(count):
        j = k if columns is None else columns[k]
        steepest = max(steepest, ranked(_nearness(simplex, j, sign), j))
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


@inner
def _flip(lp: Lp, factors: Factors, simplex: Simplex, j: int, outside: float) -> float:
    """Move `j` to its other bound, if that leaves the row outside its own. Returns by how much it would."""
    span = lp.upper[j] - lp.lower[j]
    outside -= abs(simplex.pivot_row[j]) * span
    if outside > 0.0:
        solves.put_column(lp, factors, simplex, j, -span * simplex.side[j])
        simplex.side[j] = simplex.freedom[j] = -simplex.side[j]
    return outside


@inner
def _flip_many(lp: Lp, factors: Factors, simplex: Simplex, sign: float, outside: float, listed: int) -> float:
    """Flip in order as far as that goes, without a pass over the row for each. Returns what is left."""
    size = len(lp.cost) if listed < 0 else listed
    tournament = simplex.breakpoints
    for k in range(size):
        j = k if listed < 0 else int64(simplex.columns[k])
        tournament[size + k] = ranked(_nearness(simplex, j, sign), k)
    play(tournament, size)
    for _ in range(size):
        k = winner(tournament[1])
        if k < 0:
            break
        j = k if listed < 0 else int64(simplex.columns[k])
        if _nearness(simplex, j, sign) > 0.0:  # or it is listed twice
            left = _flip(lp, factors, simplex, j, outside)
            if not left > 0.0:
                break
            outside = left
        enter(tournament, size, ranked(0.0, k))
    return outside


@spliced
def _entering_column(
    lp: Lp, factors: Factors, simplex: Simplex, sign: float, outside: float, listed: int
) -> int:
    """Pass over boxed variables while moving them to their other bound is not enough. -1 if nothing is."""
    flips = 0
    while True:
        if listed < 0:
            j = _ratio_test(simplex, sign, len(lp.cost), None)
        else:
            j = _ratio_test(simplex, sign, listed, simplex.columns)
        if j < 0:
            break
        outside = _flip(lp, factors, simplex, j, outside)
        if not outside > 0.0:
            break
        flips += 1
        if flips == _MANY_FLIPS:
            outside = _flip_many(lp, factors, simplex, sign, outside, listed)
    if flips and factors.marks[IS_SPARSE]:
        places = factors.update_place[1]
        _rank_rows(simplex, places[: graph.solve(factors.graph, simplex.level, places)])
    elif flips:
        solves.solve(lp, factors, simplex.spare, simplex.column)
        for i in range(len(lp.rhs)):
            simplex.level[i] += simplex.column[i]
    return j


@inner
def _reweigh_row(simplex: Simplex, i: int, reciprocal: float, norm: float, product: float) -> None:
    ratio = simplex.column[i] * reciprocal
    weight = simplex.weight[i] + ratio * (ratio * norm - 2.0 * product)
    simplex.weight[i] = max(weight, 0.04 * ratio * ratio + 0.01)


@spliced
def _reweigh(lp: Lp, factors: Factors, simplex: Simplex, row: int, is_early: bool) -> None:
    """Forrest and Goldfarb's update of the steepest-edge weights, the squared row norms of B⁻¹.

    They begin at one, since exact ones cost more than they save, and so need a floor. Most warm solves
    end too soon to repay the update's own solve, so in the first steps Devex's rule stands in.
    """
    reciprocal = 1.0 / simplex.column[row]
    if factors.marks[IS_SPARSE]:
        norm = 0.0
        for i in simplex.rows[: factors.marks[DUALS]]:
            norm += simplex.dual[i] ** 2
            graph.put(factors.graph, i, simplex.dual[i])
        found = graph.solve(factors.graph, simplex.spare, factors.update_place[1])
        for i in factors.update_place[0, : factors.update_count[0]]:
            _reweigh_row(simplex, i, reciprocal, norm, simplex.spare[i])
        for i in factors.update_place[1, :found]:
            simplex.spare[i] = 0.0
    elif is_early:
        norm = dot(simplex.dual, simplex.dual)
        for i in range(len(lp.rhs)):
            simplex.weight[i] = max(simplex.weight[i], (simplex.column[i] * reciprocal) ** 2 * norm)
    else:
        norm = dot(simplex.dual, simplex.dual)
        for i in range(len(lp.rhs)):
            simplex.spare[i] = simplex.dual[i]
        solves.solve(lp, factors, simplex.spare, simplex.dual)
        for i in range(len(lp.rhs)):
            _reweigh_row(simplex, i, reciprocal, norm, simplex.dual[i])
    simplex.weight[row] = norm * reciprocal * reciprocal


@spliced
def _step(
    lp: Lp, factors: Factors, simplex: Simplex, is_dual: bool, is_midway: bool, noise: float
) -> tuple[int, float]:
    """Dual or primal steps until none is left. An infeasible program leaves its proof in `simplex.dual`."""
    m = len(lp.rhs)
    if factors.marks[IS_SPARSE]:
        solves.forget_vectors(factors, simplex)
        _begin_tournament(lp, simplex, is_dual, noise)
    for steps in range(100 + 10 * len(lp.cost)):
        if is_dual:
            row = _leaving_row(factors, simplex)
            entering = -1
            if row < 0:
                return OPTIMAL, 0.0
            side = AT_LOWER if simplex.level[row] < simplex.low[row] else AT_UPPER
        else:
            entering = _best_gain(lp, factors, simplex, noise)
            if entering < 0:
                return OPTIMAL, 0.0
            solves.load_column(lp, factors, simplex, entering)
            row, side = _blocking_row(lp, factors, simplex, entering)
            if row < 0 and side == BASIC:
                return DOUBTFUL, 0.0  # unbounded, which HiGHS is left to confirm
            if row < 0:
                if factors.marks[IS_SPARSE]:
                    enter(simplex.ranks, len(lp.cost), ranked(0.0, entering))
                continue
        if solves.is_worn(lp, factors):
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
                if factors.marks[IS_SPARSE]:
                    enter(simplex.ranks, m, ranked(0.0, row))
                continue
            if simplex.side[entering] * simplex.reduced[entering] < 0.0:
                simplex.reduced[entering] = 0.0
            solves.load_column(lp, factors, simplex, entering)
            _reweigh(lp, factors, simplex, row, steps < _EARLY and not is_midway)
        if not _exchange(lp, factors, simplex, row, entering, side, listed):
            return _WORN, 0.0
        if factors.marks[IS_SPARSE] and is_dual:
            _rank_rows(simplex, factors.update_place[0, : factors.update_count[0]])
        elif factors.marks[IS_SPARSE]:
            _rank_columns(lp, simplex, listed, noise)
    return DOUBTFUL, 0.0


@inner
def _best_gain(lp: Lp, factors: Factors, simplex: Simplex, noise: float) -> int:
    if factors.marks[IS_SPARSE]:
        return winner(simplex.ranks[1])
    best = 0
    for j in range(len(lp.cost)):
        best = max(best, _column_rank(lp, simplex, j, noise))
    return winner(best)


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
    rows = simplex.columns
    for k in range(factors.update_count[0] if factors.marks[IS_SPARSE] else len(lp.rhs)):
        i = factors.update_place[0, k] if factors.marks[IS_SPARSE] else uint32(k)
        rows[uint32(found)] = i
        found += abs(simplex.column[i]) > _MIN_PIVOT
    for i in rows[:found]:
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
    for i in rows[:found]:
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
        if setbacks > 2 or factors.marks[IS_HALTED]:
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
        status, amount = _step(lp, factors, simplex, not is_feasible, is_midway, noise)
        if status in (INFEASIBLE, DOUBTFUL):
            return status, amount
        is_priced = is_proved = False
        is_midway = status == _WORN and not is_feasible
        is_stuck = is_feasible and pivots == factors.marks[PIVOTS]
        is_factored = status != _WORN and not (is_stuck and setbacks > 0)
        setbacks += is_stuck
    return DOUBTFUL, 0.0
