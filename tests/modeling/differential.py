"""What the differential tests share: the verdict on one model. `LEOPT_ROUNDS` multiplies their seeds."""

import os

import numpy as np
from modeling.reference import close

import leopt
from leopt.solvers.gate.translation import check_translation

ROUNDS = int(os.environ.get("LEOPT_ROUNDS", "1"))
REFUSALS = leopt.ModelError, leopt.InputError


def checked_optimum(problem, outcomes):
    """leopt's optimum over equally likely rows, once the translation has passed its own check."""
    outcomes = np.reshape(outcomes, (len(outcomes), -1))
    solution = leopt.solve(problem, leopt.Scenarios(outcomes))
    assert solution.status == "optimal"
    weights = np.full(len(outcomes), 1 / len(outcomes))
    check_translation(problem, solution.decision.vector, outcomes, weights)
    return solution.objective


def assert_agreement(problem, outcomes, expected):
    """`expected` is the library's own optimum, "infeasible", or None where it has no answer."""
    try:
        found = checked_optimum(problem, outcomes)
    except leopt.InfeasibleError:
        found = "infeasible"
    if expected is not None:
        assert found == (expected if expected == "infeasible" else close(expected))
