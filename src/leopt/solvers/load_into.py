"""`load_into`: results in the user's own model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from leopt.core import Decision, Problem
from leopt.core.decision import Values
from leopt.modeling.numeric.writing import write_values
from leopt.solvers import arguments
from leopt.solvers.second_stage import second_stage


def load_into(
    model: Any,
    problem: Problem,
    decision: Any,
    scenario: Any = None,
    *,
    row: Any = None,
    known: Mapping[str, Any] | None = None,
) -> None:
    """Set the variables of your own model, as its library's solver would, so that your reporting code runs.

    It sets CVXPY's and Pyomo's `.value`, PuLP's `.varValue` and linopy's `.solution`. Variables meet by name.
    With a scenario, it also sets PuLP's status and linopy's objective value.

    Args:
        model: The model that `problem` was read from, or another that the same code built.
        problem: What `from_cvxpy`, `from_pyomo`, `from_models` or `from_builder` returned.
        decision: The first stage: a `Solution`, a row of `decide`, or anything else that `evaluate` takes.
        scenario: As for `second_stage`. With it, the second-stage variables take their best response to this
            scenario, and the parameters of a `from_cvxpy` or `from_pyomo` model take its data. Without it,
            they keep their values.
        row: Which row of `scenario`, if that is a table: a label of its index, or else a position from 0.
        known: Values of the known parameters. A `Solution` or a row of `decide` brings its own.

    Returns:
        Nothing. The model is changed in place.

    Raises:
        InputError: If the model lacks a variable of the problem. It is then left as it was.
        InfeasibleError: If the decision leaves no feasible second stage in the scenario.

    Examples:
        >>> import cvxpy as cp
        >>> order, demand = cp.Variable(nonneg=True, name="order"), cp.Parameter(name="demand")
        >>> model = cp.Problem(cp.Minimize(order + 3 * cp.pos(demand - order)))
        >>> problem = leopt.from_cvxpy(model, order, demand)
        >>> solution = leopt.solve(problem, leopt.Scenarios([2, 5, 6, 8]))
        >>> leopt.load_into(model, problem, solution, {"demand": 8})
        >>> print(order.value, model.objective.value)
        6.0 12.0
    """
    variables: list[Values] = [Decision.parse(arguments.checked_problem(problem).decisions, decision)]
    data: list[Values] = []
    if scenario is not None:
        response = second_stage(problem, decision, scenario, row=row, known=known)
        given = [np.ravel(response.known[name]) for name in problem.parameters.by_name]
        variables.append(response.variables)
        data = [response.scenario, Values(problem.parameters, np.concatenate([[], *given]))]
    write_values(model, problem, variables, data)
