"""Big-M values: how far a side can be missed in a scenario, at some optimal solution.

Each is the least of three bounds. One is from the variables' bounds: linear programs tighten those of the
first stage, and a variable that gains nothing by growing is capped at what its rows can ask of it. One is
from a linear program over that scenario's hard constraints. Without second-stage variables, one is from the
other scenarios, most of which must hold.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from leopt.backends.big_m import least_terms, optimal_box
from leopt.backends.solve_program import solve_program
from leopt.core import Affine, Floats, Integers, Layout, ModelError, listing, sums
from leopt.core.program import Program, extensive_form
from leopt.solvers.chance.sides import Sides, without
from leopt.solvers.evaluate import scenario_costs
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.limits.rows import column_sums
from leopt.solvers.wait_and_see import postponed

_SAFETY = 1e-6  # added to what a solver or a long sum has bounded
_MAX_PAIRS = 3e8  # of scenarios, times the variables of a side
_BLOCK = 500_000  # values at a time, which bounds the memory
_ROUNDING = 1e-14


def quantile(values: Floats, weights: Floats, budget: float) -> Floats:
    """For each column of `values` `(n, k)`, the largest that the `budget` cannot waive with all above it."""
    order = np.argsort(-values, axis=0)
    place = np.minimum((weights[order].cumsum(axis=0) <= budget).sum(axis=0), len(values) - 1)
    columns = np.arange(values.shape[1])
    return values[order[place, columns], columns]


class BigM:
    def __init__(self, instance: Instance, settings: Settings) -> None:
        self._instance = instance
        self._settings = replace(settings, progress=None)
        self._hard = without(instance.relaxed(), instance.problem.chance).problem
        self._width = len(instance.problem.first.cost)

    def of(self, sides: Sides) -> Floats:
        """Shape `(n, k)`: the least of the bounds that can be derived. Zero where nothing can be waived."""
        outcomes = self._instance.outcomes
        weights = self._instance.weights
        can_fail = weights <= sides.group.budget
        if not can_fail.any():
            return np.zeros((len(weights), len(sides)))
        row, column, value = sides.entries(outcomes, self._width)
        terms = least_terms(value, *(side[column] for side in self._box))
        limit = sides.limit.at(outcomes)
        most = limit - sums(row, terms, limit.size).reshape(limit.shape)
        for side in range(len(sides)):
            if side not in sides.matrix.row:
                most[:, side] = np.minimum(most[:, side], self._by_other_scenarios(sides, side))
            if self._hard.first.matrix.shape[0] or self._hard.second.matrix.shape[0]:
                most[:, side] = np.minimum(most[:, side], self._by_hard_rows(sides, side))
        most[~can_fail] = 0.0
        endless = np.flatnonzero(most == math.inf)
        if endless.size:
            raise self._refusal(sides, endless[0], column[(row == endless[0]) & np.isinf(terms)])
        return np.where(most > 0, most + _SAFETY * (most + abs(limit)), 0.0)

    @cached_property
    def _box(self) -> tuple[Floats, Floats]:
        """Bounds on the extensive form's columns, within which some optimal solution lies."""
        instance = self._instance
        problem = instance.problem
        program = extensive_form(problem, instance.outcomes, instance.weights)
        lower = program.lower.copy()
        upper = program.upper.copy()
        one = extensive_form(self._hard, instance.outcomes[:1], np.ones(1)).without_cost()
        for j in np.intersect1d(problem.technology.column, one.column):
            cost = 1.0 * (np.arange(len(one.cost)) == j)
            lower[j] = max(lower[j], self._minimum(replace(one, cost=cost)))
            upper[j] = min(upper[j], -self._minimum(replace(one, cost=-cost)))
        is_free = np.ones(len(lower), bool)
        is_free[problem.first.cost.slot] = instance.risk is None  # a measure may turn the sign of their mean
        if instance.limits:  # their rows may gain from a variable that no other row needs
            is_free[:] = False
        for group in problem.chance:
            if group.approximation:  # there, more than enough in one scenario makes up for another
                is_free[Sides.of(problem, group).entries(instance.outcomes, self._width)[1]] = False
        return optimal_box(replace(program, lower=lower, upper=upper), is_free, by_rows=False)

    def _minimum(self, program: Program) -> float:
        answer = solve_program(program, deadline=self._settings.deadline).finished()
        if answer.status == "infeasible":
            raise NoOptimumError
        return answer.bound - _SAFETY * (1 + abs(answer.bound))

    def _by_hard_rows(self, sides: Sides, side: int) -> Floats | float:
        """One linear program for each scenario, over both stages."""
        parts = [matrix.take_rows(np.array([side])) for matrix in (sides.technology, sides.matrix)]
        costs = [column_sums(one, 1.0, one.shape[1]) for one in parts]
        problem = postponed(self._hard)
        problem = replace(
            problem,
            second=replace(problem.second, cost=Affine.join(costs)),
            offset=sides.limit.take(np.array([side])).times(-1.0),
        )
        instance = replace(self._instance, problem=problem)
        nothing = np.zeros((1, 0))
        if scenario_costs(instance.subsample(1), nothing, self._settings)[0] == -math.inf:
            return math.inf  # the others are likely to be unbounded too, and slow to prove so
        return -scenario_costs(instance, nothing, self._settings)

    def _by_other_scenarios(self, sides: Sides, side: int) -> Floats | float:
        """Song, Luedtke and Küçükyavuz: most scenarios hold, and each limits the miss in the others."""
        instance = self._instance
        technology = sides.technology.take_rows(np.array([side]))
        a = technology.values.at(instance.outcomes)
        b = sides.limit.at(instance.outcomes)[:, side]
        if not technology.values.is_uncertain:
            return b - quantile(b[:, None], instance.weights, sides.group.budget)
        if a.size * len(a) > _MAX_PAIRS:
            return math.inf
        lower, upper = (bound[technology.column] for bound in self._box)
        most = np.empty(len(a))
        step = 1 + _BLOCK // a.size
        for own in (slice(start, start + step) for start in range(0, len(a), step)):
            if self._settings.is_late:
                raise TimeoutError
            missed = b[own] - _knapsacks(a[own], a[:, None], b[:, None], lower, upper)
            most[own] = -quantile(-missed, instance.weights, sides.group.budget)
        return most

    def _refusal(self, sides: Sides, position: int, columns: Integers) -> ModelError:
        problem = self._instance.problem
        width = self._width
        variables = Layout([*problem.first.variables.blocks, *problem.second.variables.blocks])
        places = np.where(
            columns < width, columns, width + (columns - width) % max(variables.size - width, 1)
        )
        has_atom = any(variables.block_at(j).auxiliary for j in places)
        if has_atom:  # its arguments need the bounds
            is_open = np.isinf(self._box[1] - self._box[0])[: variables.size]
            places = np.intersect1d(
                np.flatnonzero(is_open), np.r_[problem.technology.column, width : len(is_open)]
            )
        names = [variables.names[j] for j in places if not variables.block_at(j).auxiliary]
        can_mend = names and not (has_atom and problem.second.cones)
        remedy = f"Give finite bounds to {listing(names)}, or use" if can_mend else "Use"
        return ModelError(
            f"The chance constraint `{problem.second.constraints.names[sides.rows[position % len(sides)]]}` "
            "cannot be solved exactly: leopt finds no limit on how far it may be missed, so it has no valid "
            f"big-M. {remedy} Chance(..., approximation='cvar')."
        )


def _knapsacks(cost: Floats, a: Floats, b: Floats, lower: Floats, upper: Floats) -> Floats:
    """Lower bounds `(n, m)` on `cost x`, `(m, d)`, where `a x >= b`, `(n, 1, d)` and `(n, 1)`, in a box.

    They are Lagrangian, so a poorly chosen price leaves them valid.
    """
    far_lower = np.maximum(lower, -1e9)
    far_upper = np.minimum(upper, 1e9)
    ratios = np.divide(cost, a, out=np.zeros((len(a), *cost.shape)), where=a != 0)
    order = ratios.argsort(axis=2)
    gains = np.take_along_axis(abs(a) * (far_upper - far_lower), order, 2).cumsum(axis=2)
    need = b - least_terms(a, far_lower, far_upper).sum(axis=2)
    last = np.minimum((gains < need[..., None]).sum(axis=2, keepdims=True), cost.shape[1] - 1)
    price = np.take_along_axis(ratios, np.take_along_axis(order, last, 2), 2).clip(0)
    reduced = cost - price * a
    reduced[abs(reduced) <= _ROUNDING * abs(cost)] = 0.0
    return price[..., 0] * b + least_terms(reduced, lower, upper).sum(axis=2)
