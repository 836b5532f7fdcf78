"""Which chance constraints a fixed decision breaks in each scenario, and what it then costs."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from leopt.core import Booleans, Floats
from leopt.solvers.chance.sides import Sides, without
from leopt.solvers.instance import Instance

Costs = Callable[[Instance, Floats], Floats]


def waiving(instance: Instance, waived: Booleans) -> Instance:
    return without(instance, list(compress(instance.problem.chance, waived)))


def waived_costs(instance: Instance, x: Floats, costs_of: Costs) -> tuple[Floats, Booleans]:
    """Each scenario's cost `(n,)`, and the groups that it waives `(n, groups)`.

    The second stage meets each group that it can, the earlier ones first. `x` has a row for each scenario,
    or one for all.
    """
    problem = instance.problem
    groups = problem.chance
    every = [Sides.of(problem, group) for group in groups]
    tying = [g for g, sides in enumerate(every) if sides.has_recourse]

    def costs_where(rows: np.ndarray, is_met: Booleans) -> Floats:
        part = waiving(instance, ~is_met)
        part = replace(part, outcomes=part.outcomes[rows], weights=part.weights[rows], rows=part.rows[rows])
        return costs_of(part, x if len(x) == 1 else x[rows])

    met = np.zeros((len(instance), len(groups)), bool)
    met[:, tying] = True
    costs = costs_where(np.arange(len(instance)), met[0])
    failing = np.flatnonzero(costs == math.inf)
    if tying and failing.size:
        met[failing] = False
        costs[failing] = costs_where(failing, met[failing[0]])
        failing = failing[costs[failing] < math.inf]
        for g in tying if len(tying) > 1 and len(failing) else ():
            patterns, pattern_of = np.unique(met[failing], axis=0, return_inverse=True)
            patterns[:, g] = True
            for i, pattern in enumerate(patterns):
                rows = failing[pattern_of.ravel() == i]
                found = costs_where(rows, pattern)
                costs[rows[found < math.inf]] = found[found < math.inf]
                met[rows, g] = found < math.inf
    for g, sides in enumerate(every):
        if not sides.has_recourse:
            met[:, g] = ~sides.violated(instance.outcomes, x)
    return costs, ~met
