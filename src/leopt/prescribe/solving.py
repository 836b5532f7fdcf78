"""How a planner solves its programs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import Floats, Problem, Risk, Scenarios, Solution
from leopt.prescribe.reduce_scenarios import StochasticProgram, solve_reduced
from leopt.solvers.batch import solve_each

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber

CACHED_PROBLEMS = 256  # a round figure: more saves set-up where known data recur, and costs memory


@dataclass(frozen=True, kw_only=True)
class Solving:
    """The settings of a `Prescriber` that bear on a solve."""

    method: Any
    risk: Risk | None
    tolerance: float
    time_limit: float | None
    n_jobs: int | None
    client: Any
    max_scenarios: int | None

    @classmethod
    def of(cls, planner: Prescriber) -> Solving:
        return cls(**{name: getattr(planner, name) for name in cls.__dataclass_fields__})

    def each(self, programs: Iterable[StochasticProgram], count: int, reduced: Floats) -> Iterator[Solution]:
        """The solutions in order. `reduced` receives the optimum of each program that dropped scenarios."""
        solve = partial(
            solve_each,
            method=self.method,
            risk=self.risk,
            tolerance=self.tolerance,
            time_limit=self.time_limit,
            n_jobs=self.n_jobs,
            client=self.client,
        )
        if self.max_scenarios is None:
            return solve(programs, count)
        return solve_reduced(programs, count, self.max_scenarios, solve, reduced)


def projected(scenarios: Scenarios, problem: Problem) -> tuple[Scenarios, float]:
    """The scenarios inside the declared support and under the entries' names, and the share that moved."""
    values = scenarios.values
    share = 0.0
    if problem.support is not None:
        values = np.clip(values, *problem.support)
        share = float((scenarios.weights @ (values != scenarios.values)).mean())
    weights = None if np.ptp(scenarios.weights) == 0 else scenarios.weights
    return Scenarios(values, weights, exact=scenarios.exact, columns=problem.uncertain.headers), share
