"""Solves a batch, each program from the tableau of the one before, and checks every answer on the data."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from leopt.core import Floats, Integers
from leopt.runtime.jit import apart, counted, entry, inner, source_digest
from leopt.runtime.lanes import WIDE, wide
from leopt.solvers.multistage.cuts import Selection
from leopt.solvers.multistage.programs import COST, FUTURE, INFEASIBLE, SOLVED, STATUS, UNSOLVED, VALUE
from leopt.solvers.multistage.tableau import simplex
from leopt.solvers.multistage.tableau.packing import (
    COSTS,
    HEIGHT,
    LINKS,
    MATRIX,
    OFFSET,
    POINT,
    SHIFTS,
    SLOPE,
    STATE_COSTS,
    STOP,
    Packed,
)
from leopt.solvers.multistage.tableau.simplex import NO_POINT, OPTIMAL, PIVOTS, ROWS_AT_ONCE, SCANS, Tableau

# What a residual may be: the first of each pair, plus the second times the size of its terms.
_PRIMAL = 1e-7, 1e-10
_DUAL = 2e-8, 1e-10
_CLEARLY = 1e-5  # a smaller infeasibility is left to HiGHS, which allows for rounding in the state
_MAX_WEAR = 2_000  # pivots between two rebuildings of the tableau


class _Case(NamedTuple):
    """The data of the present state and outcome, and room for the checks."""

    data: Floats
    """The next five are its parts."""
    costs: Floats
    matrix: Floats
    links: Floats
    state_costs: Floats
    shifts: Floats
    shift: Floats
    """With the state's terms."""
    residual: Floats
    size: Floats


@inner
def _load(lp: Packed, case: _Case, t: Tableau, state: Floats, outcome: Floats) -> None:
    """Take in new data. The values follow the rows' new shifts."""
    for k in range(len(lp.factors)):
        case.data[uint64(lp.terms[0, k])] = lp.data[uint64(lp.terms[0, k])]
    for k in range(len(lp.factors)):
        case.data[uint64(lp.terms[0, k])] += lp.factors[k] * outcome[uint64(lp.terms[1, k])]
    shifts = case.shifts
    links = case.links
    fresh = case.residual
    for i in range(len(shifts)):
        fresh[i] = shifts[i]
    for k in range(len(links)):
        fresh[uint64(lp.links[0, k])] += links[k] * state[uint64(lp.links[1, k])]
    width = len(t.holder)
    for i in range(len(shifts)):
        change = fresh[i] - case.shift[i]
        if change:
            case.shift[i] = fresh[i]
            t.value[uint64(width + i)] += change
            if t.column[uint64(width + i)] >= 0:
                simplex.move(t, t.column[uint64(width + i)], -change)


@inner
def _is_balanced(case: _Case, count: int, tolerance: tuple[float, float]) -> bool:
    is_right = True
    for i in range(count):
        is_right &= abs(case.residual[i]) <= tolerance[0] + tolerance[1] * case.size[i]
    return is_right


@inner
def _primal_holds(lp: Packed, case: _Case, t: Tableau, cuts: Selection) -> bool:
    """Also puts each holder exactly on its point."""
    width = len(t.holder)
    is_right = True
    for c in range(width):
        if t.holder[c] < len(t.column):
            t.value[uint64(t.holder[c])] = lp.curves[STOP, uint64(t.spot[c])]
    for c in range(width):
        if t.holder[c] >= len(t.column):
            cut = cuts.table[t.holder[c] - len(t.column)]
            size = abs(cut[len(lp.units)]) + abs(t.value[len(lp.units) - 1])
            is_right &= abs(simplex.slack(lp, t, cut)) <= _PRIMAL[0] + _PRIMAL[1] * size
    for i in range(len(case.shift)):
        case.residual[i] = case.shift[i] - t.value[uint64(width + i)]
        case.size[i] = abs(case.shift[i])
    values = case.matrix
    for k in range(len(values)):
        term = values[k] * t.value[uint64(lp.matrix[1, k])]
        case.residual[uint64(lp.matrix[0, k])] += term
        case.size[uint64(lp.matrix[0, k])] += abs(term)
    return is_right and _is_balanced(case, len(case.shift), _PRIMAL)


@inner
def _price_cut(lp: Packed, case: _Case, cut: Floats, price: float) -> None:
    for j in range(len(lp.units)):
        term = price * cut[j] * lp.units[j]
        case.residual[j] += term
        case.size[j] += abs(term)


@inner
def _dual_holds(lp: Packed, case: _Case, t: Tableau, cuts: Selection, prices: Floats) -> bool:
    """Whether the duals of the basic variables and the holders' `prices` cancel each column's residual."""
    width = len(t.holder)
    for c in range(width):
        price = min(max(prices[c], t.left[c]), t.right[c]) if prices is t.price else prices[c]
        if t.holder[c] < len(t.column):
            t.dual[uint64(t.holder[c])] = price
        else:
            _price_cut(lp, case, cuts.table[t.holder[c] - len(t.column)], price)
    values = case.matrix
    for k in range(len(values)):
        term = values[k] * t.dual[uint64(width + lp.matrix[0, k])]
        case.residual[uint64(lp.matrix[1, k])] += term
        case.size[uint64(lp.matrix[1, k])] += abs(term)
    for j in range(width):
        case.residual[j] += t.dual[j]
    return _is_balanced(case, width, _DUAL)


@inner
def _write_slope(lp: Packed, case: _Case, t: Tableau, answer: Floats) -> None:
    links = case.links
    for k in range(len(links)):
        dual = t.dual[uint64(len(t.holder) + lp.links[0, k])]
        answer[uint64(VALUE + 1 + lp.links[1, k])] += dual * links[k]


@inner
def _accept_optimum(
    lp: Packed, case: _Case, t: Tableau, cuts: Selection, state: Floats, answer: Floats
) -> bool:
    if not _primal_holds(lp, case, t, cuts):
        return False
    width = len(t.holder)
    outgoing = len(lp.units) - 1
    costs = case.costs
    cost = case.data[lp.section[OFFSET]]
    for j in range(width):
        case.residual[j] = costs[j]
        case.size[j] = abs(costs[j])
        t.dual[j] = 0.0
        cost += costs[j] * t.value[j] if j != outgoing else 0.0
    for v in range(width, len(t.column)):
        if t.column[v] >= 0:
            cost += lp.curves[HEIGHT, uint64(t.spot[uint64(t.column[v])])]
            continue
        segment = uint64(t.segment[v])
        end = segment + uint64(lp.curves[POINT, segment] == -math.inf)
        t.dual[v] = lp.curves[SLOPE, segment]
        cost += lp.curves[HEIGHT, end] + t.dual[v] * (t.value[v] - lp.curves[POINT, end])
    if not _dual_holds(lp, case, t, cuts, t.price):
        return False
    state_costs = case.state_costs
    for j in range(len(state)):
        answer[VALUE + 1 + j] = state_costs[j]
        cost += state_costs[j] * state[j]
    _write_slope(lp, case, t, answer)
    for j in range(outgoing):
        answer[VALUE + 1 + len(state) + j] = lp.units[j] * t.value[j]
    answer[COST] = cost
    answer[FUTURE] = t.value[outgoing]
    answer[VALUE] = cost + costs[outgoing] * t.value[outgoing]
    return True


@apart
def _accept_ray(
    lp: Packed, case: _Case, t: Tableau, cuts: Selection, v: int, missing: float, answer: Floats
) -> bool:
    """The row of `v` is Farkas's certificate, if it is right and the holders are where it assumes."""
    way = 1.0 if missing > 0 else -1.0
    if abs(missing) < _CLEARLY + 1e-7 * abs(t.value[min(v, len(t.column) - 1)]):
        return False
    if not _primal_holds(lp, case, t, cuts):
        return False
    for j in range(len(t.holder)):
        case.residual[j] = case.size[j] = 0.0
        t.row[j] *= way
        # θ is free, so a cut that holds it proves nothing. A steep one would hide within the tolerance.
        if t.holder[j] >= len(t.column) and cuts.table[t.holder[j] - len(t.column), len(lp.units) - 1]:
            t.row[j] = 0.0
    for j in range(len(t.column)):
        t.dual[j] = -way if j == v else 0.0
    if v >= len(t.column):
        _price_cut(lp, case, cuts.table[v - len(t.column)], -way)
    for j in range(len(answer)):
        answer[j] = 0.0
    answer[VALUE] = abs(missing)
    if not _dual_holds(lp, case, t, cuts, t.row):
        return False
    _write_slope(lp, case, t, answer)
    return True


@inner
def _is_far(lp: Packed, t: Tableau) -> bool:
    is_far = False
    for c in range(len(t.holder)):
        is_far |= math.isinf(lp.curves[POINT, uint64(t.spot[c])])
    return is_far


@inner
def _solve(lp: Packed, case: _Case, t: Tableau, cuts: Selection, state: Floats, answer: Floats) -> int:
    status, v, missing = simplex.optimize(lp, t, cuts)
    if _is_far(lp, t):
        return UNSOLVED
    if status == OPTIMAL and _accept_optimum(lp, case, t, cuts, state, answer):
        return SOLVED
    if status == NO_POINT and _accept_ray(lp, case, t, cuts, v, missing, answer):
        return INFEASIBLE
    return UNSOLVED


@counted
def _padded(count: int, fill: float) -> Floats:
    """It begins at a cache line."""
    size = (count + WIDE - 1) // WIDE * WIDE
    memory = np.empty(size + WIDE)
    for i in range(len(memory)):
        memory[i] = fill
    skip = -(int64(memory.ctypes.data) // 8) % WIDE
    return memory[skip : skip + size]


@counted
def _case(lp: Packed) -> _Case:
    data = lp.data.copy()
    ends = lp.section
    return _Case(
        data=data,
        costs=data[ends[COSTS] : ends[MATRIX]],
        matrix=data[ends[MATRIX] : ends[LINKS]],
        links=data[ends[LINKS] : ends[STATE_COSTS]],
        state_costs=data[ends[STATE_COSTS] : ends[SHIFTS]],
        shifts=data[ends[SHIFTS] : ends[OFFSET]],
        shift=np.zeros(ends[OFFSET] - ends[SHIFTS]),
        residual=np.zeros(len(lp.first)),
        size=np.zeros(len(lp.first)),
    )


@counted
def _tableau(lp: Packed) -> Tableau:
    width = lp.section[MATRIX]
    size = len(lp.first) - 2
    height = -(-size // ROWS_AT_ONCE) * ROWS_AT_ONCE
    return Tableau(
        entries=_padded(width * height, 0.0).reshape(width, height),
        value=_padded(height, 0.0),
        low=_padded(height, -math.inf),
        high=_padded(height, math.inf),
        dual=_padded(height, 0.0),
        column=np.zeros(size, np.int64),
        segment=np.zeros(size, np.int64),
        holder=np.zeros(width, np.int64),
        spot=np.zeros(width, np.int64),
        price=_padded(width, 0.0),
        left=_padded(width, 0.0),
        right=_padded(width, 0.0),
        row=_padded(width, 0.0),
        weights=_padded(len(lp.units), 0.0),
        factors=_padded(width, 0.0),
        listed=np.zeros(width, np.int64),
        counts=np.zeros(2, np.int64),
    )


@apart
def _copy(source: Tableau, t: Tableau) -> None:
    """All but the values and the prices."""
    entries = wide(t.entries)
    for i in range(t.entries.size // WIDE):
        entries[i] = wide(source.entries)[i]
    for v in range(len(t.column)):
        t.low[v] = source.low[v]
        t.high[v] = source.high[v]
        t.column[v] = source.column[v]
        t.segment[v] = source.segment[v]
    for c in range(len(t.holder)):
        t.holder[c] = source.holder[c]
        t.spot[c] = source.spot[c]


def _build(digest: str) -> Any:
    def sweep(
        program: Any,
        selection: Any,
        opening: Integers,
        states: Floats,
        outcomes: Floats,
        is_chained: bool,
        answers: Floats,
        points: Floats,
    ) -> tuple[Integers, int, int, int]:
        """Fill `answers`, and `points` if it has rows. Returns the basis of the first, and the numbers of
        pivots, of scans of the cuts, and of answers that are no optimum."""
        lp = Packed(*program)  # numba takes longer to find the type of a named tuple than to solve a program
        cuts = Selection(*selection)
        t = _tableau(lp)
        size = len(t.column)
        case = _case(lp)
        basis = opening.copy()
        first = opening.copy()
        varies_costs = False
        varies_matrix = False
        for slot in lp.terms[0]:
            varies_costs |= slot < lp.section[MATRIX]
            varies_matrix |= lp.section[MATRIX] <= slot < lp.section[LINKS]
        keeps_origin = not (is_chained or varies_matrix) and len(answers) > 1
        origin = _tableau(lp) if keeps_origin else t
        built = 0
        failures = 0
        repeats = len(answers) // len(states)
        for s in range(len(answers) if digest else 0):  # this use puts the digest in the cache key
            state = states[s // repeats]
            _load(lp, case, t, state, outcomes[s % len(outcomes)])
            status = UNSOLVED
            for attempt in range(2):
                goes_on = attempt > 0 or (is_chained and s > 0)
                is_stale = (
                    attempt > 0 or varies_matrix or not goes_on or t.counts[PIVOTS] - built >= _MAX_WEAR
                )
                if keeps_origin and s and not attempt:
                    _copy(origin, t)
                elif is_stale:
                    if goes_on:
                        simplex.remember(t, basis)
                    simplex.restore(lp, t, cuts, case.matrix, basis if goes_on else opening)
                    built = t.counts[PIVOTS]
                    if keeps_origin and not attempt:
                        _copy(t, origin)
                if is_stale or varies_costs or answers[s - 1, STATUS] != SOLVED:
                    simplex.reprice(lp, t, case.costs)
                    simplex.revalue(lp, t, cuts, case.shift)
                status = _solve(lp, case, t, cuts, state, answers[s])
                if status != UNSOLVED:
                    break
            answers[s, STATUS] = status
            failures += status != SOLVED
            if s == 0 and status == SOLVED:
                simplex.remember(t, first)
            for v in range(size if len(points) else 0):
                points[s, v] = t.value[v]
        return first, t.counts[PIVOTS], t.counts[SCANS], failures

    return entry(sweep)


_FOLDER = Path(__file__).parent
sweep = _build(source_digest([*_FOLDER.glob("*.py"), _FOLDER.parent / "programs.py"]))
