"""The extensive form: every scenario in one program."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from leopt.backends.program import Program, boost, extensive_form, recourse_size, relative_gap
from leopt.backends.solve_program import solve_program
from leopt.core import InputError, ModelError, Problem
from leopt.core.arguments import check_choice
from leopt.solvers.extensive.risk_form import RiskForm
from leopt.solvers.instance import Instance, NoOptimumError, Result, Settings, listed

MAX_SIZE = 50_000_000
_MAX_CONIC_INTEGERS = 100  # in all second stages together. Branching on Clarabel has no cuts to help it.


def has_too_many_integers(instance: Instance) -> bool:
    first = instance.problem.first
    second = instance.problem.second
    return (
        bool(first.cones or second.cones) and len(instance) * int(second.integer.sum()) > _MAX_CONIC_INTEGERS
    )


def check_scenarios(problem: Problem, count: int) -> None:
    if (size := count * recourse_size(problem)) > MAX_SIZE:
        raise InputError(
            f"The extensive form of {count:,} scenarios would hold {size:,} rows, columns and coefficients, "
            f"past the limit of {MAX_SIZE:,}. Use at most {MAX_SIZE // recourse_size(problem):,} scenarios "
            "or, for a linear second stage, method='lshaped'."
        )


def check_size(instance: Instance) -> None:
    check_scenarios(instance.problem, len(instance))
    if has_too_many_integers(instance):
        raise ModelError(
            "The model has both a quadratic or conic term and integer second-stage variables. No free solver "
            f"takes both, and leopt's own search takes {_MAX_CONIC_INTEGERS} such integers in all scenarios "
            "together. Make the term piecewise linear, or those variables continuous."
        )


@dataclass(frozen=True)
class Extensive:
    """Puts every scenario in one program, which solves any problem, integers and cones included.

    `algorithm` is HiGHS's method for a linear one.
    """

    algorithm: Literal["simplex", "ipm"] = "simplex"
    name: ClassVar[str] = "extensive"

    def __post_init__(self) -> None:
        check_choice("algorithm", self.algorithm, ("simplex", "ipm"))

    def run(self, instance: Instance, settings: Settings, coupled: Program | None = None) -> Result:
        """`coupled` is the extensive form with further rows and columns that tie its scenarios together."""
        check_size(instance)
        is_mixed = coupled.integer.any() if coupled else instance.problem.has_integers
        options: dict[str, Any] = {"solver": "ipm"} if self.algorithm == "ipm" and not is_mixed else {}
        if instance.risk:
            return RiskForm(instance, instance.risk, settings, coupled, **options).solve()
        program = coupled or extensive_form(instance.problem, instance.outcomes, instance.weights)
        factor = boost(len(instance))
        boosted = replace(program, cost=factor * program.cost, offset=factor * program.offset)
        answer = solve_program(boosted, settings.tolerance, settings.deadline, **options)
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
        )
