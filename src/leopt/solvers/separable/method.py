"""An exact method where the expected cost is a sum of curves, each of one number that the decision sets.

Simple recourse has its curves in closed form. With one variable a curve and at most one binding row, a greedy
pass is then exact, and a small knapsack around its answer settles whole numbers. Other curves are traced by
passes over the scenarios. HiGHS or Clarabel solves the first stage under a few pieces of each curve, and more
are added until the answer is exact.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import Floats, Integers, Progress, SolverError
from leopt.core.program import FEASIBILITY, Answer, Program, first_stage, magnitude, relative_gap, stop_status
from leopt.solvers.chance.method import solve_under_chance, ties_scenarios
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.method import TRY_EXTENSIVE, Method, Result, check_support
from leopt.solvers.separable.closed_form import ClosedForm
from leopt.solvers.separable.curves import Curves
from leopt.solvers.separable.greedy import greedy
from leopt.solvers.separable.knapsack import knapsack
from leopt.solvers.separable.orders import Orders
from leopt.solvers.separable.refinement import Refinement
from leopt.solvers.separable.tenders import Tenders
from leopt.solvers.separable.traced import Traced

_MAX_ROUNDS = 500  # of refinement. It only ends a cycle on rounding errors.
_ROUNDING = 1e-9  # that is forgiven in a whole number, and in the objective whatever the tolerance


@dataclass(frozen=True)
class Separable(Method):
    """Solves a second stage whose independent parts each see the decision through one number.

    Such a part may be a product's stock over several periods, which sees only that product's order, or one
    weighted sum of decisions. Orders that arrive in different periods do not qualify. Each part's expected
    cost is a curve, which is traced in 10 to 20 passes over the scenarios.

    Simple recourse has its curves in closed form. There, each second-stage variable serves one constraint
    apart from its own bounds, and no variable's coefficient in a constraint is uncertain. Sums of `pos`,
    `abs`, `minimum` and `maximum` of a decision and a demand are of this kind.

    The first stage may be anything. With case packs, least orders or fixed charges, the integer search covers
    only the products that the relaxation leaves in doubt. It is slow for a product with two sources, of which
    only one has a fixed charge. The method takes chance constraints on the decision alone, but no risk
    measure, which would tie the parts together.

    Attributes:
        name: `"separable"`, by which `solve` also takes it.
    """

    name = "separable"
    takes_chance = True

    def unsupported(self, instance: Instance) -> str | None:
        if instance.problem.chance:  # the rest is judged once they have left the second stage
            return ties_scenarios(instance)
        if instance.simple_recourse is None and Tenders.find(instance.problem) is None:
            return (
                "needs a linear second stage in which each independent part sees one decision, or one "
                "weighted sum of decisions"
            )
        return None

    def decides_early(self, instance: Instance, settings: Settings) -> bool:
        """Traced curves have a decision after a few passes, sooner than the mean scenario's integers do."""
        return instance.simple_recourse is None and not (
            instance.problem.chance or instance.problem.first.cones
        )

    def run(self, instance: Instance, settings: Settings) -> Result:
        check_support(self, instance)
        if instance.problem.chance:
            return solve_under_chance(instance, settings, self.run)
        first = first_stage(instance.problem, instance.mean)
        if structure := instance.simple_recourse:
            curves = ClosedForm(instance, structure)
            search = _Search(first, curves)
            search.try_without_a_solver(curves, structure.variable)
            return search.run(settings)
        tenders = Tenders.find(instance.problem)
        assert tenders
        orders = Orders.of(first).summed(*tenders.matrix, len(tenders))
        return _Search(first, Traced(instance, tenders, orders, settings), orders).run(settings)


class _Search:
    def __init__(self, first: Program, curves: Curves, orders: Orders | None = None) -> None:
        self._first = first
        self._curves = curves
        self._orders = orders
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
        if abs(x - z[: len(x)]).max(initial=0) > _ROUNDING or not first.admits(x):
            return
        tender = curves.tender(x)
        costs = curves.cost(tender)
        outside = np.maximum(curves.lower - tender, tender - curves.upper) > FEASIBILITY * (1 + abs(tender))
        if outside.any():
            return
        objective = float(first.cost @ x + first.offset + costs.sum())
        if objective <= self._best.objective:
            self._rounding = curves.rounding(tender)
            self._best = replace(self._best, x=x, objective=objective)
            self._gross = float(abs(first.cost) @ abs(x) + abs(costs).sum())

    def _prove(self, bound: float, rounds: int = 0) -> None:
        bound = min(max(self._best.bound, bound), self._best.objective)
        gap = relative_gap(self._best.objective, bound, self._gross)
        self._best = replace(self._best, bound=bound, gap=gap, iterations=rounds)

    def _keep(self, settings: Settings, rounds: int, answer: Answer) -> None:
        self._consider(answer.z)
        self._prove(answer.bound, rounds)
        best = self._best
        objective = None if best.x is None else best.objective
        settings.report(Progress("Solving", rounds, objective=objective, bound=best.bound))

    def try_without_a_solver(self, curves: ClosedForm, variable: Integers) -> None:
        """`variable` is the one that is each curve's tender, or -1."""
        first = self._first
        if (variable[curves.tenders[0]] < 0).any():
            return
        relaxed = greedy(first, curves, variable)
        if relaxed is None:
            return
        self._consider(relaxed.x)
        bound = self._best.objective
        if self._best.x is None:
            bound = float(first.cost @ relaxed.x + first.offset + curves.cost(curves.tender(relaxed.x)).sum())
            if relaxed.use.any() and first.integer[relaxed.use != 0].all():
                whole, rise = knapsack(relaxed, first.cost, curves)
                self._consider(whole)
                bound += rise
        self._prove(bound)

    def run(self, settings: Settings) -> Result:
        try:
            result = self._search(settings)
        except (TimeoutError, KeyboardInterrupt) as stop:
            result = replace(self._best, status=stop_status(stop))
        if self._rounding > max(settings.tolerance, _ROUNDING) * magnitude(result.objective, self._gross):
            raise SolverError(f"The separable method lost too many digits. {USUAL_CAUSE}")
        if result.x is None:
            return result
        return replace(result, responses=self._curves.responses(self._curves.tender(result.x)))

    def _search(self, settings: Settings) -> Result:
        first = self._first
        curves = self._curves
        if self._best.gap <= settings.tolerance:
            return self._best

        orders = self._orders or Orders.of(first).summed(*curves.tenders, len(curves))
        model = Refinement(first, curves, orders)
        relaxed = not first.cones
        for rounds in range(1, _MAX_ROUNDS + 1):
            keep = partial(self._keep, settings, rounds)
            answer = model.solve_relaxed(settings) if relaxed else model.solve(settings, keep)
            if answer.status == "infeasible" or answer.status == "unbounded":
                raise NoOptimumError
            keep(answer)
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
            model.widen()
        raise SolverError("The separable method stalled on rounding errors.", hint=TRY_EXTENSIVE)
