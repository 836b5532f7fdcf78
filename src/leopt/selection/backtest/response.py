"""A second stage that a policy chose itself, as the planner's model scores it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.core import Affine, Floats, InfeasibleError, InputError, Layout, Problem, listing
from leopt.core.limit import Steering
from leopt.core.multistage.period import STATE_SLACK
from leopt.core.problem import known_value
from leopt.solvers.second_stage import SecondStage, response


def carried_out(
    problem: Problem,
    first_stage: Floats,
    outcome: Floats,
    chosen: Mapping[str, Any],
    steering: Steering | None = None,
) -> SecondStage:
    """The second stage with the `chosen` variables held. The others do what is best for this period alone."""
    if not chosen:
        return response(problem, first_stage, outcome, steering=steering)
    try:
        return response(_holding(problem, outcome, chosen, 0), first_stage, outcome)
    except InfeasibleError:  # a solver's values meet the constraints only to its rounding
        return response(_holding(problem, outcome, chosen, STATE_SLACK), first_stage, outcome)


def _holding(problem: Problem, outcome: Floats, chosen: Mapping[str, Any], slack: float) -> Problem:
    second = problem.second
    lower = second.lower.at(outcome)
    upper = second.upper.at(outcome)
    own = [block.name for block in second.variables.blocks if not block.auxiliary]
    for name, given in chosen.items():
        if name not in own:
            raise InputError(f"It sets {name!r}, but the second-stage variables are {listing(own, 20)}.")
        block, span = second.variables.by_name[name]
        values = known_value(block, given, f"Its {name!r}").ravel()
        room = slack * (1 + np.abs(values))
        lower[span] = np.maximum(lower[span], values - room)
        upper[span] = np.minimum(upper[span], values + room)
        if (outside := np.flatnonzero((lower[span] > upper[span]) | np.isinf(values))).size:
            raise InfeasibleError(
                f"It sets {Layout([block]).describe(values, outside)}, which is out of bounds."
            )
    return replace(problem, second=replace(second, lower=Affine(lower), upper=Affine(upper)))
