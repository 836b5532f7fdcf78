"""The best objective of each scenario, had it been known before deciding."""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Problem
from leopt.solvers.evaluate import scenario_costs
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.wait_and_see import postponed


def foresight_values(problem: Problem, outcomes: Floats, settings: Settings) -> Floats:
    """The optimum of each row of `outcomes` `(n, k)`, in the user's sense. Infinite if it has none."""
    distinct, copy_of = np.unique(outcomes, axis=0, return_inverse=True)
    instance = Instance.prepare(postponed(problem), distinct, np.full(len(distinct), 1 / len(distinct)), None)
    costs = scenario_costs(instance, np.zeros((1, 0)), settings)
    return problem.sign * instance.scaling.cost * costs[copy_of.ravel()] + 0.0
