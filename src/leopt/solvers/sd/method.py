"""Regularized Stochastic Decomposition (Higle and Sen; Sen and Liu), and what it assumes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from leopt.core import ModelError
from leopt.core.arguments import check_choice, whole_number
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.method import Method, Result, check_support

PRESETS = {"loose": (1e-2, 64), "nominal": (1e-3, 256), "tight": (1e-5, 512)}
"""The stopping tests' tolerance, and their window in iterations."""

_MAX_DECISIONS = 2_000  # the proximal master is dense
_MAX_OBSERVATIONS = 1_000_000  # every stored dual is scored on each


@dataclass(frozen=True)
class StochasticDecomposition(Method):
    """Draws its own sample while it optimizes, and stops when more would change little.

    It takes any distribution, and continuous linear models with a fixed recourse matrix and no risk measure.
    Right-hand sides, bounds, technology and the costs of both stages may be uncertain. Recourse costs may be
    negative, and recourse need not be complete. It proves no bound.

    Rare outcomes get their weight: it observes the rare rows of a distribution's tables from the start, and
    so the tails that matter to the plan for the average. A distribution with at most ten scenarios for each
    observation is evaluated whole for the solution's `objective`.

    It keeps about 256 MB of scores for its duals, and drops the least used past that or past 4,096. With
    uncertain costs, the bases that observations rely on cannot be dropped. If they alone fill the store, the
    status is `"limit"`, as it is when the observations come to 2**25 numbers. Each dual holds a number for
    every pair of an uncertain cost and an uncertain entry, so a model in which more than about 150 products
    each have an uncertain price is refused.

    Args:
        preset: How strict the stopping tests are. `"loose"`, `"nominal"` and `"tight"` have a tolerance of
            1e-2, 1e-3 and 1e-5, over a window of 64, 256 and 512 iterations. The `tolerance` of `solve` is
            not used.
        least_observations: It does not stop with fewer.
        most_observations: Here it stops with the status `"limit"`.
        sampling: `"independent"`, `"sobol"`, or `"auto"` for scrambled Sobol points where the distribution
            allows.

    Raises:
        InputError: There is no such preset, or a number of observations is out of range.
    """

    preset: Literal["loose", "nominal", "tight"] = "nominal"
    least_observations: int = 0
    most_observations: int = 100_000
    sampling: str = "auto"

    name = "sd"
    draws_samples = True
    gives_cut_model = True

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        most = whole_number("most_observations", self.most_observations, 1, _MAX_OBSERVATIONS)
        whole_number("least_observations", self.least_observations, 0, most)

    def unsupported(self, instance: Instance) -> str | None:
        problem = instance.problem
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

    def run(self, instance: Instance, settings: Settings) -> Result:
        check_support(self, instance)
        if instance.source is None:
            raise ModelError(
                "The method 'sd' draws its own sample, but was handed a list of scenarios.",
                hint="A method that runs it must declare draws_samples.",
            )
        from leopt.runtime import jit  # they load numba
        from leopt.solvers.sd.replication import Replication

        tolerance, window = PRESETS[self.preset]
        most = self.most_observations
        least = min(max(self.least_observations, settings.least_observations), most)
        with jit.until(settings.deadline):
            return Replication(
                instance, settings, tolerance=tolerance, window=window, least=least, most=most
            ).run()
