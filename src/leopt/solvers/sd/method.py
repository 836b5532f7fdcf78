"""Regularized Stochastic Decomposition (Higle and Sen; Sen and Liu), and what it assumes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from leopt.core import ModelError, Problem, Risk
from leopt.core.arguments import check_choice, whole_number
from leopt.solvers.instance import Instance, Result, Settings

PRESETS = {"loose": (1e-2, 64), "nominal": (1e-3, 256), "tight": (1e-5, 512)}
"""The stopping tests' tolerance, and their window in iterations."""

_MAX_DECISIONS = 2_000
_MAX_OBSERVATIONS = 1_000_000


@dataclass(frozen=True)
class StochasticDecomposition:
    """Draws its own sample while it optimizes, and stops when more would change little.

    `preset` sets how strict that test is. It waits for `least_observations`, and at `most_observations`
    the method stops with the status `"limit"`.
    `sampling` is `"independent"`, `"sobol"`, or `"auto"`: Sobol where the distribution allows.
    """

    preset: Literal["loose", "nominal", "tight"] = "nominal"
    least_observations: int = 0
    most_observations: int = 100_000
    sampling: str = "auto"
    name: ClassVar[str] = "sd"

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        most = whole_number("most_observations", self.most_observations, 1, _MAX_OBSERVATIONS)
        whole_number("least_observations", self.least_observations, 0, most)

    def check(self, problem: Problem, risk: Risk | None) -> None:
        """Refuse a problem outside the method's assumptions."""
        problem.refuse_chance("method='sd'", "they need a fixed sample. Draw one, and use method='auto'.")
        if reason := "takes no risk measure" if risk and not risk.is_neutral else _obstacle(problem):
            raise ModelError(f"method='sd' {reason}. Use method='auto', to certify or to solve a sample.")

    def run(self, instance: Instance, settings: Settings) -> Result:
        self.check(instance.problem, instance.risk)
        from leopt.runtime import jit  # they load numba
        from leopt.solvers.sd.replication import Replication

        sizes = self.least_observations, self.most_observations
        with jit.until(settings.deadline):
            return Replication(instance, settings, *PRESETS[self.preset], *sizes).run()


def _obstacle(problem: Problem) -> str | None:
    for stage in (problem.first, problem.second):
        if stage.integer.any():
            name = stage.variables.names[int(np.argmax(stage.integer))]
            return f"needs a continuous model, and {name} is an integer variable"
        if stage.cones:
            return "needs a linear model, and this has a quadratic or conic term"
    second = problem.second
    if second.matrix.values.is_uncertain:
        term = second.matrix.values.slot[0]
        variable = second.variables.names[second.matrix.column[term]]
        return (
            "shares duals between scenarios, which needs a fixed recourse matrix, but the coefficient of "
            f"{variable} in {second.constraints.names[second.matrix.row[term]]} is uncertain"
        )
    if len(problem.first.cost) > _MAX_DECISIONS:
        return f"takes at most {_MAX_DECISIONS:,} first-stage variables, not {len(problem.first.cost):,}"
    return None
