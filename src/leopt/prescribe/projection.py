"""Learned scenarios, moved into the range that their parameters declare."""

import numpy as np

from leopt.core import Problem, Scenarios


def projected(scenarios: Scenarios, problem: Problem) -> tuple[Scenarios, float]:
    """The scenarios inside the declared support and under the entries' names, and the share that moved."""
    values = scenarios.values
    share = 0.0
    if problem.support is not None:
        values = np.clip(values, *problem.support)
        share = float((scenarios.weights @ (values != scenarios.values)).mean())
    weights = None if np.ptp(scenarios.weights) == 0 else scenarios.weights
    return Scenarios(values, weights, exact=scenarios.exact, columns=problem.uncertain.headers), share
