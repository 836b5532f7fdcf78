"""An exact method for simple recourse: newsvendors, bids, and other penalties on a surplus or a shortfall.

Each row's expected cost is a piecewise-linear curve. With one variable a curve and at most one binding row, a
greedy pass is exact, and a small knapsack around its answer settles whole numbers. Otherwise HiGHS or
Clarabel solves the first stage under a few pieces of each curve, adding more until the answer is exact.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import Floats, SolverError
from leopt.core.program import FEASIBILITY, first_stage, magnitude, relative_gap
from leopt.solvers.chance.method import solve_under_chance, ties_scenarios
from leopt.solvers.instance import Instance, NoOptimumError, Settings, listed
from leopt.solvers.method import TRY_EXTENSIVE, Method, Result, check_support
from leopt.solvers.separable.curves import Curves
from leopt.solvers.separable.greedy import greedy
from leopt.solvers.separable.knapsack import knapsack
from leopt.solvers.separable.refinement import Refinement
from leopt.solvers.separable.structure import Structure

_MAX_ROUNDS = 500  # of refinement. It only ends a cycle on rounding errors.
_ROUNDING = 1e-9  # that is forgiven in a whole number, and in the objective whatever the tolerance


@dataclass(frozen=True)
class Separable(Method):
    """Solves simple recourse, in which each second-stage variable serves one row, with any first stage.

    It solves no second stage: one sort gives the expected cost of every decision at once. It takes chance
    constraints on the decision alone, but no risk measure, which would tie the rows together.
    """

    name = "separable"
    takes_chance = True

    def unsupported(self, instance: Instance) -> str | None:
        if instance.problem.chance:  # the rest is judged once they have left the second stage
            return ties_scenarios(instance)
        if instance.simple_recourse is None:
            return (
                "needs a linear second stage in which each variable serves one constraint, no uncertain "
                "coefficient on a variable in a constraint, and at most a few million scenarios times "
                "constraints"
            )
        return None

    def run(self, instance: Instance, settings: Settings) -> Result:
        check_support(self, instance)
        if instance.problem.chance:
            return solve_under_chance(instance, settings, self.run)
        assert instance.simple_recourse
        return _Search(instance, instance.simple_recourse).run(settings)


class _Search:
    def __init__(self, instance: Instance, structure: Structure) -> None:
        self._first = first_stage(instance.problem, instance.weights @ instance.outcomes)
        self._structure = structure
        self._curves = Curves(instance, structure)
        self._variables = len(instance.problem.second.cost)
        self._best = Result("optimal")
        self._gross = 0.0
        self._rounding = 0.0

    def _consider(self, z: Floats | None) -> None:
        """Keep the decision that leads `z`, with its exact objective, if it is feasible and the best yet."""
        first = self._first
        curves = self._curves
        if z is None:
            return
        x = np.where(first.integer, z[: len(first.cost)].round(), z[: len(first.cost)])
        tender = self._structure.tender(x)
        outside = np.maximum(curves.lower - tender, tender - curves.upper) > FEASIBILITY * (1 + abs(tender))
        if abs(x - z[: len(x)]).max(initial=0) > _ROUNDING or outside.any() or not first.admits(x):
            return
        costs = curves.cost(tender)
        objective = float(first.cost @ x + first.offset + costs.sum())
        if objective <= self._best.objective:
            self._rounding = curves.rounding(tender)
            self._best = replace(self._best, x=x, objective=objective)
            self._gross = float(abs(first.cost) @ abs(x) + abs(costs).sum())

    def _prove(self, bound: float, rounds: int = 0) -> None:
        bound = min(max(self._best.bound, bound), self._best.objective)
        gap = relative_gap(self._best.objective, bound, self._gross)
        self._best = replace(self._best, bound=bound, gap=gap, iterations=rounds)

    def _without_a_solver(self) -> None:
        first = self._first
        structure = self._structure
        curves = self._curves
        if (structure.variable[structure.tenders[0]] < 0).any():
            return
        relaxed = greedy(first, curves, structure.variable)
        if relaxed is None:
            return
        self._consider(relaxed.x)
        bound = self._best.objective
        if self._best.x is None:
            bound = float(
                first.cost @ relaxed.x + first.offset + curves.cost(structure.tender(relaxed.x)).sum()
            )
            if relaxed.use.any() and first.integer[relaxed.use != 0].all():
                whole, rise = knapsack(relaxed, first.cost, curves)
                self._consider(whole)
                bound += rise
        self._prove(bound)

    def run(self, settings: Settings) -> Result:
        result = self._search(settings)
        if self._rounding > max(settings.tolerance, _ROUNDING) * magnitude(result.objective, self._gross):
            raise SolverError(f"The separable method lost too many digits. {USUAL_CAUSE}")
        if result.x is None:
            return result
        tender = self._structure.tender(result.x)
        return replace(result, responses=listed(self._curves.responses(tender)[: self._variables].T))

    def _search(self, settings: Settings) -> Result:
        first = self._first
        structure = self._structure
        self._without_a_solver()
        if self._best.gap <= settings.tolerance:
            return self._best

        model = Refinement(first, self._curves, structure)
        relaxed = not first.cones
        for rounds in range(1, _MAX_ROUNDS + 1):
            answer = model.solve(settings, relaxed=relaxed)
            if answer.status == "infeasible" or answer.status == "unbounded":
                raise NoOptimumError
            self._consider(answer.z)
            self._prove(answer.bound, rounds)
            is_proved = self._best.gap <= settings.tolerance
            if answer.status != "optimal" or answer.z is None or settings.is_late:
                stop = "limit" if answer.status == "optimal" else answer.status
                return self._best if is_proved and stop == "limit" else replace(self._best, status=stop)
            # The relaxation is cheap enough to refine all the way to its vertex.
            if (relaxed or not is_proved) and model.refine(answer.z):
                continue
            if is_proved:
                return self._best
            if not relaxed:
                break
            relaxed = False
        raise SolverError("The separable method stalled on rounding errors.", hint=TRY_EXTENSIVE)
