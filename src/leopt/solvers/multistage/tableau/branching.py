"""Depth-first branch and bound on the tableau. Every node's optimum or ray is checked as in a sweep."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import apart, entry, inner, source_digest
from leopt.solvers.multistage.cuts import Selection
from leopt.solvers.multistage.programs import INFEASIBLE, SOLVED, STATUS, UNSOLVED, VALUE
from leopt.solvers.multistage.tableau import simplex
from leopt.solvers.multistage.tableau.packing import POINT, STOP, Packed
from leopt.solvers.multistage.tableau.simplex import PIVOTS, SCANS, Tableau
from leopt.solvers.multistage.tableau.sweep import _Case, _case, _load, _solve, _tableau

_GAP = 1e-9  # the share of its value by which a node must be better than the best point
_LEAK = 1e-7  # by which rounding a variable may move a row
_ROUNDING = 4e-12  # of its value, which is more than a basic variable may pass a limit by
_MAX_DEPTH = 256
# The columns of `_Search.trail`: a variable, its limits before and in the other branch, the parent's bound,
# and how far the other branch moves the variable. That is 0 once it has been taken.
_VARIABLE, _LOWER, _UPPER, _OTHER_LOWER, _OTHER_UPPER, _BOUND, _DISTANCE = range(7)


class _Search(NamedTuple):
    integer: Integers
    """The variables that must be whole."""
    spacings: Floats
    """By variable, what counts as one."""
    curves: Floats
    """Before any branching."""
    trail: Floats
    rises: Floats
    """By variable and side, the total rise of the bound for each unit branched away, and the count."""
    basis: Integers
    answer: Floats


@inner
def _limit(lp: Packed, t: Tableau, search: _Search, v: int, lower: float, upper: float) -> None:
    for k in range(lp.first[v], lp.first[v + 1] - 1):
        point = min(max(search.curves[POINT, k], lower), upper)
        lp.curves[POINT, k] = point
        lp.curves[STOP, k] = point if math.isfinite(point) else search.curves[STOP, k]
    if t.column[v] < 0:
        simplex.make_basic(lp, t, v, t.segment[v])


@inner
def _fractional(t: Tableau, search: _Search) -> int:
    """The variable to branch on, by its pseudocosts. Negative if all are whole."""
    chosen = -1
    most = -1.0
    for v in search.integer:
        down = t.value[v] / search.spacings[v] % 1.0
        if min(down, 1 - down) * search.spacings[v] > _LEAK + _ROUNDING * abs(t.value[v]):
            rises = search.rises[v]
            score = down * (rises[0] + 1) / (rises[1] + 0.1) * (1 - down) * (rises[2] + 1) / (rises[3] + 0.1)
            if score > most:
                most = score
                chosen = v
    return chosen


@apart
def _solve_node(lp: Packed, case: _Case, t: Tableau, cuts: Selection, state: Floats, search: _Search) -> int:
    status = UNSOLVED
    for attempt in range(3):
        if attempt == 2:
            simplex.remember(t, search.basis)
            simplex.restore(lp, t, cuts, case.matrix, search.basis)
        simplex.reprice(lp, t, case.costs)
        simplex.revalue(lp, t, cuts, case.shift)
        status = _solve(lp, case, t, cuts, state, search.answer)
        if status != UNSOLVED:
            break
    return status


@inner
def _best(
    lp: Packed,
    case: _Case,
    t: Tableau,
    cuts: Selection,
    state: Floats,
    search: _Search,
    max_nodes: int,
    answer: Floats,
    point: Floats,
) -> int:
    """Returns the number of nodes. The answer's value is the least bound of any that was set aside."""
    trail = search.trail
    cutoff = floor = math.inf
    depth = nodes = 0
    distance = 0.0
    answer[STATUS] = INFEASIBLE
    while True:
        status = _solve_node(lp, case, t, cuts, state, search)
        nodes += 1
        value = search.answer[VALUE] if status == SOLVED else math.inf
        if status == SOLVED and distance:
            rises = search.rises[int(trail[depth - 1, _VARIABLE])]
            rises[2 * (distance > 0)] += max(value - trail[depth - 1, _BOUND], 0.0) / abs(distance)
            rises[2 * (distance > 0) + 1] += 1
        v = _fractional(t, search) if value < cutoff else -1
        is_lost = status == UNSOLVED or nodes > max_nodes or depth == _MAX_DEPTH
        if v >= 0 and not is_lost:
            lower = lp.curves[POINT, lp.first[v]]
            upper = lp.curves[POINT, lp.first[v + 1] - 2]
            spacing = search.spacings[v]
            below = spacing * np.floor(t.value[v] / spacing)
            is_lost = below < lower or below >= upper
        if is_lost:
            answer[STATUS] = UNSOLVED
            break
        if v >= 0:
            above = below + spacing
            goes_up = t.value[v] - below > spacing / 2
            distance = goes_up - (t.value[v] - below) / spacing
            trail[depth, _VARIABLE] = v
            trail[depth, _LOWER] = lower
            trail[depth, _UPPER] = upper
            trail[depth, _OTHER_LOWER] = lower if goes_up else above
            trail[depth, _OTHER_UPPER] = below if goes_up else upper
            trail[depth, _BOUND] = value
            trail[depth, _DISTANCE] = distance - math.copysign(1.0, distance)
            depth += 1
            _limit(lp, t, search, v, above if goes_up else lower, upper if goes_up else below)
            continue
        floor = min(floor, value)
        if value < cutoff:
            cutoff = value - _GAP * (1 + abs(value))
            for j in range(len(answer)):
                answer[j] = search.answer[j]
            answer[STATUS] = SOLVED
            for j in range(len(point)):
                point[j] = t.value[j]
        while depth and not (trail[depth - 1, _DISTANCE] and trail[depth - 1, _BOUND] < cutoff):
            depth -= 1
            last = trail[depth]
            floor = min(floor, last[_BOUND]) if last[_DISTANCE] else floor
            _limit(lp, t, search, int(last[_VARIABLE]), last[_LOWER], last[_UPPER])
        if not depth:
            break
        last = trail[depth - 1]
        distance = last[_DISTANCE]
        last[_DISTANCE] = 0.0
        _limit(lp, t, search, int(last[_VARIABLE]), last[_OTHER_LOWER], last[_OTHER_UPPER])
    for d in range(depth - 1, -1, -1):
        _limit(lp, t, search, int(trail[d, _VARIABLE]), trail[d, _LOWER], trail[d, _UPPER])
    answer[VALUE] = floor
    return nodes


def _build(digest: str) -> Any:
    def branch(
        program: Any,
        selection: Any,
        opening: Integers,
        states: Floats,
        outcomes: Floats,
        integer: Integers,
        spacings: Floats,
        max_nodes: int,
        answers: Floats,
        points: Floats,
    ) -> tuple[int, int, int]:
        """Fill `answers` and `points`. Returns the numbers of nodes, of pivots and of scans of the cuts.

        It changes the program's `curves` while it runs.
        """
        lp = Packed(*program)
        cuts = Selection(*selection)
        t = _tableau(lp)
        case = _case(lp)
        search = _Search(
            integer=integer,
            spacings=spacings,
            curves=lp.curves.copy(),
            trail=np.empty((_MAX_DEPTH, _DISTANCE + 1)),
            rises=np.empty((len(spacings), 4)),
            basis=opening.copy(),
            answer=np.zeros(answers.shape[1]),
        )
        nodes = 0
        repeats = len(answers) // len(states)
        for s in range(len(answers) if digest else 0):  # this use puts the digest in the cache key
            state = states[s // repeats]
            _load(lp, case, t, state, outcomes[s % len(outcomes)])
            simplex.restore(lp, t, cuts, case.matrix, opening)
            for v in integer:
                for k in range(4):
                    search.rises[v, k] = 0.0
            nodes += _best(lp, case, t, cuts, state, search, max_nodes, answers[s], points[s])
        return nodes, t.counts[PIVOTS], t.counts[SCANS]

    return entry(branch)


_FOLDER = Path(__file__).parent
branch = _build(source_digest([*_FOLDER.glob("*.py"), _FOLDER.parent / "programs.py"]))
