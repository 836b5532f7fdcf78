"""The extensive form: every scenario in one program."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, SolverError
from leopt.core.arguments import check_choice
from leopt.core.program import Program, boost, relative_gap
from leopt.solvers.chance.method import solve_under_chance
from leopt.solvers.extensive.risk_form import RiskForm
from leopt.solvers.instance import Instance, NoOptimumError, Settings, listed
from leopt.solvers.limits.extensive import solve_limited
from leopt.solvers.limits.means import solve_under_limits
from leopt.solvers.method import MAX_SIZE, Method, Result, StalledError, check_support

_TRIAL_NODES = 30  # a short dive past the root


@dataclass(frozen=True)
class Extensive(Method):
    """The extensive form, or deterministic equivalent: every scenario in one program.

    It takes integers, cones, risk measures, limits and chance constraints in either stage, and runs on HiGHS
    or, with cones, on Clarabel.

    Integers and cones together are solved by outer approximation: HiGHS chooses the integers under tangent
    planes, and Clarabel finds their continuous values. That takes a few integer programs, so it suits models
    that HiGHS would solve with linear costs.

    `Wasserstein` adds its moves in rounds. `ChiSquare` is one cone or, with integers or a large second stage,
    linear pieces that are added in rounds.

    Args:
        algorithm: HiGHS's method for a linear program: `"simplex"`, or `"ipm"` for interior points.

    Raises:
        InputError: There is no such algorithm.
    """

    algorithm: Literal["simplex", "ipm"] = "simplex"

    name = "extensive"
    takes_risk = True
    takes_chance = True
    takes_limits = True
    max_size = MAX_SIZE

    def __post_init__(self) -> None:
        check_choice("algorithm", self.algorithm, ("simplex", "ipm"))

    def run(self, instance: Instance, settings: Settings) -> Result:
        check_support(self, instance)
        if instance.problem.chance:
            return solve_under_chance(instance, settings, self._solve, solve_coupled=self._solve)
        result = self._solve(instance, settings)
        if settings.is_trial and result.status == "limit" and not settings.is_late:
            raise StalledError(result, SolverError("The extensive form needs a long search."))
        return result

    def _solve(self, instance: Instance, settings: Settings, coupled: Program | None = None) -> Result:
        """`coupled` is the extensive form with further rows and columns that tie its scenarios together."""
        if instance.limits and not coupled:
            return solve_under_limits(instance, settings, partial(solve_limited, self._solve))
        is_mixed = coupled.integer.any() if coupled else instance.problem.has_integers
        options: dict[str, Any] = {"solver": "ipm"} if self.algorithm == "ipm" and not is_mixed else {}
        if instance.risk:
            return RiskForm(instance, instance.risk, settings, coupled, **options).solve()
        program = coupled or instance.extensive_form()
        factor = boost(len(instance))
        boosted = replace(program, cost=factor * program.cost, offset=factor * program.offset)
        if settings.is_trial:
            options["mip_max_nodes"] = _TRIAL_NODES
        start = _start(instance, settings) if is_mixed else None
        answer = solve_program(boosted, settings.tolerance, settings.deadline, start=start, **options)
        if answer.status == "infeasible" or answer.status == "unbounded":
            raise NoOptimumError(is_unbounded=answer.status == "unbounded")
        objective = answer.objective / factor
        bound = answer.bound / factor
        if answer.z is None:
            return Result(answer.status, bound=bound, iterations=answer.iterations)
        x, y = np.split(answer.z, [len(instance.problem.first.cost)])
        points = y[: len(instance) * len(instance.problem.second.cost)].reshape(len(instance), -1)
        # The second stages of an early answer are rough, and quickly solved again where they are linear.
        is_rough = answer.status != "optimal" and instance.problem.second.is_linear and not coupled
        return Result(
            status=answer.status,
            x=x,
            objective=objective,
            bound=min(bound, objective),
            gap=relative_gap(objective, bound, program.gross(answer.z)),
            iterations=answer.iterations,
            responses=None if is_rough else listed(points),
            duals=answer.duals / factor if coupled and answer.duals is not None else None,
        )


def _start(instance: Instance, settings: Settings) -> Floats | None:
    """With its second stages if they are known, since HiGHS would seek all their integers in one search."""
    x = instance.start(settings)
    responses = settings.in_hand and settings.in_hand[1]
    if x is None or not (responses and instance.problem.second.integer.any()):
        return x
    return np.concatenate([x, *(points.ravel() for _, points in responses(settings))])
