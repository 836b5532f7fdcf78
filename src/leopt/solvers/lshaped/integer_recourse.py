"""Second stages with integers, under a binary first stage: the integer L-shaped method's part.

Each scenario counts at its relaxed cost until it is solved, and a decision is dropped as soon as the total
passes the best one. In place of Laporte and Louveaux's optimality cut, the decision's value is recorded and a
no-good cut excludes its binaries. That is at least as strong, needs no bound on the recourse cost, and holds
for every risk measure.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace

import numpy as np
from scipy import sparse

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Integers
from leopt.core.program import Answer, finer, first_stage, recourse_form
from leopt.runtime.threads import in_order
from leopt.solvers.cuts.model import FEASIBILITY_CUT, Cuts
from leopt.solvers.evaluate import first_costs, scenario_costs
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.lshaped.pace import Pace
from leopt.solvers.small_programs.solver import SmallPrograms

_EVALUATIONS = 4  # that a search usually makes
_ROUNDING = 1e-9


class IntegerRecourse:
    def __init__(self, instance: Instance, settings: Settings, pace: Pace) -> None:
        self._instance = instance
        self._settings = replace(settings, progress=None, warm_start=None)
        self._first = first_stage(instance.problem, instance.weights @ instance.outcomes)
        self._linked = instance.linked
        self._pace = pace
        self._programs = SmallPrograms(_EVALUATIONS * len(instance), settings.deadline)
        self._rises = np.zeros(len(instance))
        """How far each scenario's cost last lay above its relaxation's. The largest go first."""
        self.points = np.zeros((0, 0))
        """The second stages of the last decision that was evaluated."""

    def completed(self, x: Floats) -> Floats:
        """The cheapest first stage that leaves every scenario as `x` does."""
        if self._linked.all():
            return x
        rest = self._first.fixing(self._linked, x[self._linked])
        z = solve_program(rest, finer(self._settings.tolerance), self._settings.deadline).finished().z
        return x if z is None else np.where(self._linked, x, z)

    def no_good_cut(self, x: Floats, width: int) -> Cuts:
        """It rules out the binaries of `x`, and no others. With their value on record, no cut is deeper."""
        away = np.zeros(width)
        away[: len(x)] = np.where(x < self._first.lower + 1 - _ROUNDING, 1.0, -1.0) * self._linked
        return Cuts(
            np.array([FEASIBILITY_CUT]), np.array([1 + away[: len(x)] @ x]), sparse.csr_array(-away[None])
        )

    def evaluate(self, x: Floats, cutoff: float, accuracy: float) -> tuple[float, float]:
        """A bound on the objective of `x`, and that objective: infinite if the bound reaches `cutoff` first.

        Each scenario counts at its relaxed cost until it is solved.
        """
        instance = self._instance
        least = scenario_costs(instance.relaxed(), x[None], self._settings)
        costs = first_costs(instance.problem, instance.outcomes, x[None])
        order = np.argsort(-instance.weights * self._rises, kind="stable")
        self.points = np.empty((len(instance), len(instance.problem.second.cost)))
        with closing(self._answers(x, order, accuracy)) as answers:
            for _ in range(len(instance)):
                bound = instance.objective(least)
                if bound >= cutoff:
                    return bound, math.inf
                s, answer = next(answers)
                self._pace.count_subproblem(answer.iterations)
                if answer.z is None:
                    self._rises[s] = math.inf
                    return math.inf, math.inf
                self._rises[s] = max(costs[s] + answer.bound - least[s], 0.0)
                least[s] += self._rises[s]
                costs[s] += answer.objective
                self.points[s] = answer.z
        return instance.objective(least), instance.objective(costs)

    def _answers(
        self, x: Floats, order: Integers, accuracy: float
    ) -> Generator[tuple[int, Answer], None, None]:
        """In this order, whatever the number of threads."""
        instance = self._instance
        settings = self._settings

        def solve(s: int) -> tuple[int, Answer]:
            if settings.is_late:
                raise TimeoutError
            program = recourse_form(instance.problem, instance.outcomes[s : s + 1], x[None])
            return s, self._programs.solve(program, accuracy, settings.deadline).finished()

        return in_order(solve, order.tolist(), settings.n_jobs)
