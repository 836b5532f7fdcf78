"""What a user should hear about a solve under chance constraints."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress

from leopt.core import Affine, Chance, Floats, InfeasibleError, ModelError, listing
from leopt.solvers.auto import Auto
from leopt.solvers.chance.sides import Sides, without
from leopt.solvers.evaluate import decision_costs, scenario_costs
from leopt.solvers.gate import diagnosis
from leopt.solvers.instance import Instance, NoOptimumError, Settings

_SEARCH_SECONDS = 10.0  # for the fewest groups that conflict, which only shortens a message
_NOTABLE = 1e-5  # of the objective: ten times the usual tolerance
ON_SAMPLE_ONLY = (
    "Chance constraints are met on the sample only. On fresh data they usually fail more often, so "
    "evaluate the decision on held-out data."
)


def notes(instance: Instance, optimum: Floats | None, objective: float, settings: Settings) -> Iterator[str]:
    problem = instance.problem
    groups = problem.chance
    approximated = [f"`{group.name}`" for group in groups if group.approximation]
    if approximated:
        yield (
            f"The status and the bound are those of the CVaR approximation of {listing(approximated)}, which "
            "is stricter than the chance constraint."
        )
    if instance.table and not instance.table.exact:
        yield ON_SAMPLE_ONLY
    if optimum is not None:
        if not any(Sides.of(problem, group).has_recourse for group in groups):
            return
        costs, violated = decision_costs(instance, optimum[None], settings)
        evaluated = instance.objective(costs)
        for group in compress(groups, instance.weights @ violated > [group.budget for group in groups]):
            yield (
                f"To meet `{group.name}`, the second stage must at times break an earlier chance constraint. "
                "evaluate does not, and so finds it broken more often."
            )
        if evaluated > objective + _NOTABLE * (1 + abs(objective)):
            yield (
                "The objective counts on breaking chance constraints where that is cheaper. "
                "evaluate meets them wherever it can, and finds "
                f"{problem.sign * instance.scaling.cost * (evaluated + instance.constant):.6g}."
            )


def infeasibility(instance: Instance, settings: Settings) -> InfeasibleError | None:
    """None if some decision is feasible."""
    problem = instance.problem
    groups = list(problem.chance)
    first, second = (replace(one, cost=Affine(0 * one.cost.base)) for one in (problem.first, problem.second))
    free = replace(instance, problem=replace(problem, first=first, second=second), risk=None)

    def under(kept: Sequence[Chance]) -> Instance:
        return without(free, [group for group in problem.chance if group not in kept])

    def is_infeasible(kept: Sequence[Chance], deadline: float) -> bool:
        try:
            Auto().run(under(kept), replace(settings, deadline=deadline))
        except NoOptimumError:
            return True
        except ModelError:  # without the others, a group may have no big-M
            pass
        return False

    costs = partial(scenario_costs, settings=settings)
    hard = diagnosis.infeasibility(under([]), costs)
    if hard:
        return hard
    if not is_infeasible(groups, math.inf):
        return None
    deadline = time.monotonic() + _SEARCH_SECONDS
    for group in problem.chance:
        fewer = [other for other in groups if other is not group]
        groups = fewer if fewer and is_infeasible(fewer, deadline) else groups
    wanted = " and ".join(f"`{group.name}` with probability {group.probability:g}" for group in groups)
    opening = f"No decision meets {wanted}. Too many scenarios fail as follows. "
    advice = " Lower the probability, or loosen those."
    if any(group.approximation for group in groups):
        advice += " The CVaR approximation is stricter than the chance constraint, which may be feasible."
    return diagnosis.infeasibility(under(groups), costs, opening, advice)
