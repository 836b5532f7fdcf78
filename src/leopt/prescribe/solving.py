"""How a planner solves its programs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from leopt.core import Floats, Risk, Solution
from leopt.prescribe.calibration.calibrate import calibrate
from leopt.prescribe.calibration.evidence import Evidence
from leopt.prescribe.reduce_scenarios import StochasticProgram, solve_reduced
from leopt.prescribe.search import Solved, run
from leopt.solvers.batch import solve_each
from leopt.solvers.solve import TOLERANCE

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
    evidence: Evidence | None
    """By which chance constraints are calibrated. Without it, they are met on the scenarios."""
    may_fall_short: bool
    """Whether to settle for a lower level where theirs is out of reach."""

    @classmethod
    def of(cls, planner: Prescriber, evidence: Evidence | None = None) -> Solving:
        return cls(
            method=planner.method,
            risk=planner.risk,
            tolerance=TOLERANCE if planner.tolerance is None else planner.tolerance,
            time_limit=planner.time_limit,
            n_jobs=planner.n_jobs,
            client=planner.client,
            max_scenarios=planner.max_scenarios,
            evidence=evidence,
            # Among values of the controls, one that fell short would win by being cheaper.
            may_fall_short=not planner.controls,
        )

    def calibrated(self, programs: Iterable[StochasticProgram]) -> Iterator[Solved]:
        """The solutions in order, each with the program that stands for its chance constraints."""
        evidence = self.evidence
        assert evidence
        searches = (calibrate(*program, evidence, self.may_fall_short) for program in programs)
        return run(searches, replace(self, evidence=None), is_sequential=False)

    def each(self, programs: Iterable[StochasticProgram], count: int, reduced: Floats) -> Iterator[Solution]:
        """The solutions in order. `reduced` receives the optimum of each program that dropped scenarios."""
        if self.evidence:
            return (found.solution for found in self.calibrated(programs))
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
