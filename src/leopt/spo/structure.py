"""Whether a problem is one of predicting costs: its uncertainty reaches the objective alone."""

from typing import Any

import numpy as np

from leopt.core import Affine, Integers, ModelError, Problem

_ADVICE = "Prescriber plans for uncertainty of any kind."


def _first_term(vector: Affine) -> tuple[int, int] | None:
    """The slot and the entry of ξ of a term that counts."""
    terms: Integers = np.flatnonzero(vector.coefficient)
    return (int(vector.slot[terms[0]]), int(vector.entry[terms[0]])) if len(terms) else None


def check_costs_only(problem: Problem) -> None:
    problem.refuse_limits("SPO", "it solves each row alone, and a limit spans them all.")
    problem.refuse_chance("SPO", f"it needs a feasible set that is certain. {_ADVICE}")
    second = problem.second
    uncertain = problem.uncertain.names
    rows = second.constraints.names
    columns = second.variables.names
    places: list[tuple[Affine, str, Any]] = [
        *((limit, "the constraint", rows) for limit in (second.row_lower, second.row_upper)),
        *((limit, "the bounds of", columns) for limit in (second.lower, second.upper)),
        *(
            (matrix.values, "the constraint", np.array(rows)[matrix.row])
            for matrix in (second.matrix, problem.technology)
            if matrix.values.is_uncertain
        ),
    ]
    for vector, kind, names in places:
        if term := _first_term(vector):
            raise ModelError(
                f"SPO needs uncertainty in linear costs alone, but {uncertain[term[1]]} reaches {kind} "
                f"{names[term[0]]}. A decision that is feasible for a prediction could then be infeasible, "
                f"or need recourse, and the SPO loss measures neither. {_ADVICE}"
            )
    if term := _first_term(second.cost):
        raise ModelError(
            f"SPO needs every variable with an uncertain cost to be decided on the prediction, but "
            f"{uncertain[term[1]]} is a cost of {columns[term[0]]}, which is chosen after the outcome. Make "
            f"it a variable in first_stage. {_ADVICE}"
        )
    if not problem.first.cost.is_uncertain:
        raise ModelError("No variable has an uncertain cost, so no prediction could change the decision.")
