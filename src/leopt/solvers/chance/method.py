"""Solve under chance constraints.

Those on the decision alone become first-stage rows, so that any method solves what is left. Those with
second-stage variables tie the scenarios together, which only the extensive form can hold.

Exactly, one uncertain right-hand side is one row at its quantile. Several need binaries only for the
scenarios above a quantile, and anything else a binary for each scenario, with the big-M values of `bounds`.
The CVaR approximation on the decision alone sees many scenarios only as clusters, which are split until the
answer holds for all.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import Floats, Integers, ModelError, SolverError, sums
from leopt.core.program import Program, first_stage, stop_status
from leopt.solvers.chance import rows
from leopt.solvers.chance.bounds import BigM, quantile
from leopt.solvers.chance.sides import Sides, without
from leopt.solvers.gate.responses import best_responses
from leopt.solvers.instance import Instance, NoOptimumError, Responses, Settings
from leopt.solvers.method import Result, check_size, until_stopped
from leopt.solvers.scaling.units import Scaling

_FEW = 1_000  # scenarios, up to which one program beats rounds of smaller ones
_CLUSTERS = 16  # of scenarios in the first round, and the factor by which an unbounded round adds more
_BUDGET_ROUNDING = 1e-6  # of a group's budget, by which the waived weight may exceed it

_Solve = Callable[[Instance, Settings], Result]
_SolveCoupled = Callable[[Instance, Settings, Program], Result]


def ties_scenarios(instance: Instance) -> str | None:
    """Why a method that solves scenarios apart cannot take these chance constraints, if it cannot."""
    for group in instance.problem.chance:
        if Sides.of(instance.problem, group).has_recourse:
            return (
                f"solves scenarios apart, but the chance constraint `{group.name}` has second-stage "
                "variables or atoms, and ties them together"
            )
    return None


def solve_under_chance(
    instance: Instance, settings: Settings, solve: _Solve, solve_coupled: _SolveCoupled | None = None
) -> Result:
    """`solve` is given instances without chance constraints.

    Where a group ties the scenarios, `solve_coupled` is given their extensive form with its rows instead.
    """
    width = len(instance.problem.first.cost)
    try:
        result = _Rewriting(instance, replace(settings, warm_start=None), solve, solve_coupled).run()
    except (KeyboardInterrupt, TimeoutError) as stop:
        return Result(stop_status(stop))
    return replace(
        result,
        x=None if result.x is None else result.x[:width],
        incumbents=tuple(one._replace(x=one.x[:width]) for one in result.incumbents),
        cut_model=None,  # it is of the wider first stage
    )


def responses_under_chance(instance: Instance, x: Floats) -> Responses:
    """The best second stages, which would otherwise take the groups on the decision alone as hard."""
    problem = instance.problem
    direct = [group for group in problem.chance if not Sides.of(problem, group).has_recourse]
    return best_responses(without(instance, direct), x)


class _Rewriting:
    def __init__(
        self, instance: Instance, settings: Settings, solve: _Solve, solve_coupled: _SolveCoupled | None
    ) -> None:
        self._instance = instance
        self._settings = settings
        self._solve = solve
        self._solve_coupled = solve_coupled
        self._big_m = BigM(instance, settings)
        every = [Sides.of(instance.problem, group) for group in instance.problem.chance]
        self._direct = [sides for sides in every if not sides.has_recourse]
        self._tying = [sides for sides in every if sides.has_recourse]
        self._most: dict[str, Floats] = {}
        self._clusters: dict[str, Integers] = {}
        """A CVaR on the decision alone sees only the mean of each cluster of scenarios. That relaxes it."""
        self._margins: dict[str, int] = {}

    def run(self) -> Result:
        count = len(self._instance)
        averaged = [sides for sides in self._direct if sides.group.approximation]
        apart = count if count <= _FEW or not averaged else _CLUSTERS
        iterations = 0
        bound = -math.inf
        while True:
            for sides in averaged:
                self._split(sides, np.minimum(np.arange(count), apart))
            try:
                result = self._solve_round()
            except NoOptimumError:  # a relaxation can be unbounded where the model is not
                if apart >= count:
                    raise
                apart *= _CLUSTERS
                continue
            iterations += result.iterations
            bound = max(bound, result.bound)
            result = replace(result, iterations=iterations, bound=min(bound, result.objective))
            if result.x is None or not [sides for sides in averaged if self._refined(sides, result.x)]:
                return self._checked(result)
            if result.status != "optimal":
                return replace(result, x=None, objective=math.inf, bound=bound, gap=math.inf, incumbents=())

    def _solve_round(self) -> Result:
        instance = self._instance
        problem = instance.problem
        program = first_stage(problem, instance.outcomes[0])
        for sides in self._direct:
            program = self._with_group(program, len(problem.first.cost), sides)
        instance = _with_first_stage(without(instance, [sides.group for sides in self._direct]), program)
        if not self._tying:
            return until_stopped(self._solve, instance, self._settings)
        assert self._solve_coupled
        program = without(instance, instance.problem.chance).extensive_form()
        for sides in self._tying:
            program = self._with_group(program, len(instance.problem.first.cost), sides)
        return self._solve_coupled(instance, self._settings, program)

    def _with_group(self, program: Program, width: int, sides: Sides) -> Program:
        outcomes = self._instance.outcomes
        weights = self._instance.weights
        name = sides.group.name
        if not len(sides):
            return program
        if sides.group.approximation:
            if self._is_equation(sides):
                raise ModelError(
                    f"The chance constraint `{name}` holds an equation, which the CVaR approximation would "
                    "enforce in every scenario. Write two inequalities with room between them."
                )
            if name in self._clusters:
                cluster = self._clusters[name]
                totals = sums(cluster, weights * outcomes.T, int(cluster.max()) + 1)
                weights = sums(cluster, weights, 0)
                outcomes = (totals / weights).T
                self._margins[name] = len(program.cost)
            return rows.with_cvar(program, width, sides, outcomes, weights, self._units(sides))
        if sides.is_right_hand:
            return rows.with_quantiles(program, sides, outcomes, weights)
        if name not in self._most:
            check_size(self._instance.problem, len(self._instance))
            self._most[name] = self._big_m.of(sides)
        return rows.with_big_m(program, width, sides, outcomes, weights, self._most[name])

    def _is_equation(self, sides: Sides) -> bool:
        second = self._instance.problem.second
        xi = self._instance.outcomes[0]
        return bool((second.row_lower.at(xi) == second.row_upper.at(xi))[sides.rows].any())

    def _units(self, sides: Sides) -> Floats:
        """Sides are compared as the user wrote them, not as they were scaled."""
        scales = self._instance.scaling.rows[len(self._instance.problem.first.row_lower) + sides.rows]
        return scales / 2.0 ** np.log2(scales).mean().round()

    def _split(self, sides: Sides, labels: Integers) -> bool:
        """Whether any cluster held scenarios of different labels."""
        before = self._clusters.get(sides.group.name, 0 * labels)
        after = np.unique(before * (labels.max() + 1) + labels, return_inverse=True)[1]
        self._clusters[sides.group.name] = after
        return bool(after.max() > before.max())

    def _refined(self, sides: Sides, x: Floats) -> bool:
        """If `x` breaks the CVaR, split clusters by the side that each scenario misses most."""
        if not len(sides):
            return False
        instance = self._instance
        units = self._units(sides)
        group = sides.group
        shortfalls, rounding = sides.shortfalls(instance.outcomes, x[None])
        worst = ((shortfalls - rounding / 100) / units).max(axis=1, keepdims=True)
        level = quantile(worst, instance.weights, group.budget)
        if level <= 0 and instance.weights @ (worst - level).clip(0) <= -level * group.allowed:
            return False
        excess = shortfalls / units + x[self._margins[group.name]]
        return self._split(sides, np.where(excess.max(axis=1) > 0, 1 + excess.argmax(axis=1), 0))

    def _checked(self, result: Result) -> Result:
        instance = self._instance
        if result.x is None:
            return result
        for sides in self._direct:
            rate = instance.weights[sides.violated(instance.outcomes, result.x[None])].sum()
            if rate > sides.group.budget * (1 + _BUDGET_ROUNDING):
                raise SolverError(
                    f"The solver's decision breaks `{sides.group.name}` too often. {USUAL_CAUSE}"
                )
        return result


def _with_first_stage(instance: Instance, program: Program) -> Instance:
    """The instance whose first stage has gained the further rows and columns of `program`."""
    scaling = instance.scaling
    m, n = instance.problem.first.matrix.shape
    row_scales = np.insert(scaling.rows, m, np.ones(len(program.row_lower) - m))
    column_scales = np.insert(scaling.columns, n, np.ones(len(program.cost) - n))
    return replace(
        instance,
        problem=rows.with_first_stage(instance.problem, program, "chance"),
        scaling=Scaling(row_scales, column_scales, scaling.cost),
    )
