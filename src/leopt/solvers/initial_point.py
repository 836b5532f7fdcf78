"""Where a decomposition method can start."""

from __future__ import annotations

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Problem
from leopt.core.program import Program, extensive_form
from leopt.solvers.instance import Instance, NoOptimumError

MEAN_VALUE_TOLERANCE = 1e-4  # its optimum is only a start
_LONG = 2_000  # coefficients of the decisions in one second stage
_LONG_A_DECISION = 100  # and for each decision, whose column then slows every pivot of a joint program
_SMOOTH = 400  # the same. At 200 quasi-Newton steps gain nothing, and at 800 they halve the passes.
_MAX_SMOOTH_WIDTH = 200  # variables, since a metric takes about a pass to learn each


def has_long_recourse(instance: Instance, each: int = _LONG_A_DECISION) -> bool:
    """Whether a few decisions reach over this many rows `each`, as capacities reach every hour."""
    return len(instance.problem.technology.row) > max(_LONG, each * int(instance.linked.sum()))


def is_nearly_smooth(instance: Instance) -> bool:
    """Whether the objective has so many kinks along each of a few variables that it has a curvature."""
    first = instance.problem.first
    if instance.risk or first.cones or len(first.cost) > _MAX_SMOOTH_WIDTH:
        return False
    return has_long_recourse(instance, _SMOOTH)


def best_decision_for(problem: Problem, xi: Floats, deadline: float) -> Floats | None:
    """Roughly the optimum if this outcome were certain. None if there is none."""
    program = extensive_form(problem, xi[None], np.ones(1))
    z = solve_program(program, MEAN_VALUE_TOLERANCE, deadline).finished().z
    return None if z is None else z[: len(problem.first.cost)]


def any_decision(first: Program) -> Floats:
    """One that meets the first stage's own constraints."""
    z = solve_program(first.without_cost()).finished().z
    if z is None:
        raise NoOptimumError
    return z
