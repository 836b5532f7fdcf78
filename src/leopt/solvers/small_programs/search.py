"""The depth-first search of one small integer program.

A dive that starts badly can take long to come back. So the search first admits only points very near the
relaxation's bound, which also lets reduced costs fix most variables, and widens that until it finds one.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.runtime.jit import counted, entry, inner, source_digest
from leopt.solvers.small_programs.presolve import SLACK, Rows, objective_step, presolved
from leopt.solvers.small_programs.tableau import (
    OPTIMAL,
    STUCK,
    Tableau,
    new_tableau,
    optimize,
    proved_bound,
    reset,
)

_FIRST_TARGET = 1e-3  # above the relaxation's bound, relative to it
_WIDENING = 4.0
_TARGETS = 7  # of which the last admits every point
_NO_TARGET = 1e300
_ALMOST = 0.99  # of the objective's step, so that rounding cannot hide a better point
_MIN_MAGNITUDE = 1e-2  # as in `magnitude`
_CHANGES_A_VARIABLE = 8  # that the trail has room for
_MIN_CHANGES = 200
_MAX_REACH = 1e6  # past which a new bound would only bring large numbers in


class Trail(NamedTuple):
    """The changes to bounds along the present path, each with the limits to go back to."""

    variable: Integers
    limits: Floats
    """Lower and upper, and then those of the other branch. These cross if there is none."""


class Findings(NamedTuple):
    z: Floats
    rises: Floats
    """For each variable and side, the total rise of the bound for each unit branched away, and the count."""
    sizes: Floats
    """Of each column. Among equals the large go first, which leaves the small to fill the gaps."""


class Goal(NamedTuple):
    offset: float
    tolerance: float
    step: float
    max_work: int
    floor: Floats
    """One number: the least bound, with the offset, of all that has been set aside."""


@inner
def _set_aside(goal: Goal, bound: float) -> None:
    goal.floor[0] = min(goal.floor[0], goal.offset + bound)


@inner
def _gap(goal: Goal, objective: float) -> float:
    return goal.tolerance * max(abs(objective + goal.offset), _MIN_MAGNITUDE)


@inner
def _limit(rows: Rows, trail: Trail, depth: int, j: int, lower: float, upper: float) -> int:
    """Returns the new depth of the trail."""
    trail.variable[depth] = j
    trail.limits[depth, 0] = rows.lower[j]
    trail.limits[depth, 1] = rows.upper[j]
    trail.limits[depth, 2] = np.inf
    trail.limits[depth, 3] = -np.inf
    rows.lower[j] = lower
    rows.upper[j] = upper
    return depth + 1


@inner
def _backtrack(rows: Rows, trail: Trail, depth: int) -> int:
    """Into the last branch that is still open. The new depth is zero if there is none."""
    for d in range(depth - 1, -1, -1):
        j = trail.variable[d]
        rows.lower[j] = trail.limits[d, 0]
        rows.upper[j] = trail.limits[d, 1]
        if trail.limits[d, 2] <= trail.limits[d, 3]:
            return _limit(rows, trail, d, j, trail.limits[d, 2], trail.limits[d, 3])
    return 0


@inner
def _fix_by_reduced_cost(
    rows: Rows, tableau: Tableau, trail: Trail, depth: int, bound: float, target: float, goal: Goal
) -> int:
    for j in range(len(rows.cost)):
        slope = tableau.reduced[j]
        lower = rows.lower[j]
        upper = rows.upper[j]
        if rows.integer[j] and lower < upper and bound + abs(slope) > target:
            value = lower if slope > 0 else upper
            if abs(tableau.x[j] - value) <= SLACK:
                depth = _limit(rows, trail, depth, j, value, value)
                _set_aside(goal, bound + abs(slope))
    return depth


@inner
def _fractional(rows: Rows, tableau: Tableau, found: Findings) -> int:
    """The variable to branch on, by its pseudocosts. Negative if all are whole."""
    chosen = -1
    most = 0.0
    rises = found.rises
    usual = rises[-1, 0] / rises[-1, 1]
    for j in range(len(rows.cost)):
        down = tableau.x[j] - np.floor(tableau.x[j])
        if SLACK < down < 1 - SLACK and rows.integer[j]:
            score = down * (rises[j, 0] + usual) / (rises[j, 1] + 1)
            score *= (1 - down) * (rises[j, 2] + usual) / (rises[j, 3] + 1)
            score *= 1 + found.sizes[j] ** 2
            if score > most:
                most = score
                chosen = j
    return chosen


@inner
def _below(
    rows: Rows, tableau: Tableau, trail: Trail, found: Findings, target: float, goal: Goal
) -> tuple[bool, float]:
    """Look for the best point at or below `target`. Returns whether that ended, and its objective."""
    n = len(rows.cost)
    best = np.inf
    depth = 0
    is_fresh = False
    branched = -1
    distance = parent = 0.0
    while tableau.work[0] < goal.max_work and depth + n < len(trail.variable):
        r = optimize(rows, tableau)
        bound = -np.inf if r == STUCK else proved_bound(rows, tableau, r)
        objective = 0.0
        for j in range(n):
            objective += rows.cost[j] * tableau.x[j]
        gain = max(_ALMOST * goal.step, _gap(goal, objective))
        if not (bound > target or (r == OPTIMAL and abs(objective - bound) < gain / 4)):
            if is_fresh:
                break
            reset(rows, tableau)
            is_fresh = True
            continue
        is_fresh = False
        if branched >= 0 and r == OPTIMAL:
            side = 2 * (distance > 0)
            for place in (branched, n):
                found.rises[place, side * (place < n)] += max(bound - parent, 0.0) / abs(distance)
                found.rises[place, side * (place < n) + 1] += 1
        branched = -1 if bound > target else _fractional(rows, tableau, found)
        if branched >= 0:
            depth = _fix_by_reduced_cost(rows, tableau, trail, depth, bound, target, goal)
            below = np.floor(tableau.x[branched])
            distance = below + 1 - tableau.x[branched]
            parent = bound
            lower = rows.lower[branched]
            depth = _limit(rows, trail, depth, branched, below + 1, rows.upper[branched])
            trail.limits[depth - 1, 2] = lower
            trail.limits[depth - 1, 3] = below
            continue
        _set_aside(goal, bound)
        if bound <= target:
            best = objective
            target = best - gain
            for j in range(n):
                found.z[j] = tableau.x[j]
        depth = _backtrack(rows, trail, depth)
        if not depth:
            return True, best
    return False, best


@counted
def _within(rows: Rows, reduced: Floats, room: float) -> Rows:
    """With the limits of the points that lie at most `room` above the bound of these reduced costs."""
    lower = rows.lower.copy()
    upper = rows.upper.copy()
    for j in range(len(reduced)):
        reach = room / abs(reduced[j]) + SLACK
        if j < len(rows.cost) and rows.integer[j]:
            reach = np.floor(reach)
        if reach < _MAX_REACH and reduced[j] > 0 and lower[j] > -np.inf:
            upper[j] = min(upper[j], lower[j] + reach)
        elif reach < _MAX_REACH and reduced[j] < 0 and upper[j] < np.inf:
            lower[j] = max(lower[j], upper[j] - reach)
    return Rows(rows.start, rows.column, rows.value, rows.cost, lower, upper, rows.integer)


@counted
def _best_below(whole: Rows, target: float, goal: Goal, work: Integers, z: Floats) -> tuple[bool, float]:
    """As `_below`, on what presolve leaves of the program. It changes its limits, and fills `z`."""
    rows, free, fixed_cost = presolved(whole)
    if fixed_cost == np.inf:
        return True, np.inf
    n = len(free)
    changes = _CHANGES_A_VARIABLE * n + _MIN_CHANGES
    trail = Trail(np.empty(changes, np.int64), np.empty((changes, 4)))
    found = Findings(np.empty(n), np.zeros((n + 1, 4)), np.zeros(n))
    found.rises[n, 0] = SLACK
    found.rises[n, 1] = 1.0
    for t in range(len(rows.value)):
        found.sizes[rows.column[t]] += abs(rows.value[t])
    own = Goal(goal.offset + fixed_cost, goal.tolerance, goal.step, goal.max_work, goal.floor)
    has_ended, best = _below(rows, new_tableau(rows, work), trail, found, target - fixed_cost, own)
    for j in range(len(z)):
        z[j] = whole.lower[j]
    for k in range(n):
        z[free[k]] = np.rint(found.z[k]) if rows.integer[k] else found.z[k]
    return has_ended, best + fixed_cost


def _build(digest: str) -> Any:
    def search(
        start: Integers,
        column: Integers,
        value: Floats,
        cost: Floats,
        lower: Floats,
        upper: Floats,
        integer: Booleans,
        offset: float,
        tolerance: float,
        max_work: int,
    ) -> tuple[bool, Floats, float]:
        """Of a program as `Rows`, whose limits it changes.

        Returns whether it was solved, the best point, and the bound. That is infinite if there is no point.
        """
        rows, free, fixed_cost = presolved(Rows(start, column, value, cost, lower, upper, integer))
        z = lower[: len(cost)]
        if fixed_cost == np.inf or not len(digest):  # this use puts the digest in the cache key
            return False, z, -np.inf
        goal = Goal(offset + fixed_cost, tolerance, objective_step(rows), max_work, np.empty(1))
        tableau = new_tableau(rows, np.zeros(1, np.int64))
        root = proved_bound(rows, tableau, optimize(rows, tableau))
        if not abs(root) < np.inf:
            return root > 0, z, root
        point = np.empty(len(free))
        room = max(_FIRST_TARGET * abs(root), _ALMOST * goal.step, _gap(goal, root))
        for attempt in range(1, _TARGETS + 1):
            room = room if attempt < _TARGETS else _NO_TARGET
            goal.floor[0] = goal.offset + root + room
            has_ended, best = _best_below(
                _within(rows, tableau.reduced, room), root + room, goal, tableau.work, point
            )
            if not has_ended:
                return False, z, -np.inf
            if best < np.inf:
                for k in range(len(free)):
                    z[free[k]] = point[k]
                is_exact = _ALMOST * goal.step >= _gap(goal, best)
                return True, z, goal.offset + best if is_exact else goal.floor[0]
            room *= _WIDENING
        return True, z, np.inf

    return entry(search)


search = _build(source_digest(Path(__file__).with_name(name) for name in ("presolve.py", "tableau.py")))
