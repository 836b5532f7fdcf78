"""One decision with all that is behind it, which can be solved again with something changed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Booleans, Floats, Problem, Scenarios, Solution, Stage
from leopt.prescribe.calibration.wording import falls_short
from leopt.prescribe.plan import Plan
from leopt.prescribe.projection import projected
from leopt.prescribe.solving import Solving


class Program(NamedTuple):
    """What a plan's row comes to, once its controls have their values."""

    problem: Problem
    scenarios: Scenarios
    first_stage: Floats


class Case:
    """The only row of a `plan` that `solving` has decided."""

    def __init__(self, plan: Plan, solving: Solving) -> None:
        self._programs = plan.programs
        # A change must keep the level of a chance constraint, unless the decision itself could not.
        self._solving = replace(solving, may_fall_short=any(map(falls_short, plan.notes())), client=None)
        self.decision = plan.decisions[0]
        self.is_control = np.zeros(len(self.decision), bool)
        if plan.programs.controls:
            self.is_control[plan.programs.controls.variables] = True
        self.program = self.at(self.decision)

    def at(self, decision: Floats) -> Program:
        """With the forecast at the controls of this decision."""
        programs = self._programs
        controls = decision[None, programs.controls.variables] if programs.controls else None
        known, first_stage = programs.settled(decision[None])
        problem = known.problem(0)
        scenarios = next(programs.forecasts(controls))[1]
        return Program(problem, projected(scenarios, problem)[0], first_stage[0])

    def with_free_controls(self) -> tuple[Problem, Scenarios]:
        """The program in which controls that are variables still move the forecast, where there is one."""
        controls = self._programs.controls
        if controls and controls.probe:
            return next(self._programs.under(self._solving))
        return fixed(self.program, self.is_control), self.program.scenarios

    def solve(self, problem: Problem, scenarios: Scenarios, tolerance: float = np.inf) -> Solution:
        """As the planner does, and at least to this tolerance."""
        solving = replace(self._solving, tolerance=min(self._solving.tolerance, tolerance))
        return next(solving.each([(problem, scenarios)], 1, np.full(1, np.nan)))


def is_binary(stage: Stage) -> Booleans:
    return stage.integer & (stage.lower.base >= 0) & (stage.upper.base <= 1)


def fixed(program: Program, is_fixed: Booleans) -> Problem:
    """The problem with these entries of the decision held at the program's."""
    first = program.problem.first
    held = np.flatnonzero(is_fixed[: len(program.first_stage)])
    if not len(held):
        return program.problem
    lower = first.lower.base.copy()
    upper = first.upper.base.copy()
    lower[held] = upper[held] = program.first_stage[held]
    return replace(program.problem, first=replace(first, lower=Affine(lower), upper=Affine(upper)))
