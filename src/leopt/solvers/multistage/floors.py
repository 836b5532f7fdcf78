"""Lower bounds on a step's own cost in any state, from which the cost-to-go gets its first bound."""

from __future__ import annotations

import math

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Affine, Floats
from leopt.core.program import extensive_form
from leopt.solvers.multistage.steps import Step


def least_cost(step: Step, outcomes: Floats) -> float:
    """From the bounds of the variables alone. It is often minus infinity."""
    problem = step.problem
    least = float(_ends(problem.offset, outcomes).min())
    for stage in problem.first, problem.second:
        costs = _ends(stage.cost, outcomes)
        ends = np.where(costs > 0, stage.lower.base, np.where(costs < 0, stage.upper.base, 0.0))
        least += float((costs * ends).min(axis=0).sum())
    return least


def least_cost_by_program(step: Step, outcomes: Floats) -> float:
    """With the state free within its range, and the rows in force."""
    least = math.inf
    for outcome in np.unique(outcomes, axis=0):
        answer = solve_program(extensive_form(step.problem, outcome[None], np.ones(1)).relaxed()).finished()
        if answer.status == "unbounded":
            return -math.inf
        least = min(least, answer.objective)
    return least if least < math.inf else 0.0  # no state is feasible, which training then explains


def _ends(vector: Affine, outcomes: Floats) -> Floats:
    """A row of the least values, and one of the greatest."""
    values = vector.at(outcomes) if vector.is_uncertain else vector.base[None]
    return np.array([values.min(axis=0), values.max(axis=0)])
