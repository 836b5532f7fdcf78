"""`from_cvxpy`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from leopt.core import InputError, Problem
from leopt.modeling.compiler import compile_problem
from leopt.modeling.cvx import leaves
from leopt.modeling.cvx.translator import Translator
from leopt.modeling.formulation import Formulation
from leopt.modeling.labels import labelled_blocks


def from_cvxpy(
    model: cp.Problem,
    first_stage: cp.Variable | Sequence[cp.Variable],
    uncertain: cp.Parameter | Sequence[cp.Parameter],
    labels: Mapping[str, Any] | None = None,
) -> Problem:
    """The two-stage program behind an ordinary deterministic model.

    `first_stage` are the variables decided before ξ is seen; all others are decided after. `uncertain`
    are the parameters that make up ξ, in order and each flattened row by row. Every other parameter
    is known data: its present `.value` holds until `known=` sets another. `labels` names the entries of
    variables and parameters: a list for a vector, one list per axis for a matrix, a string for a scalar.
    """
    if not isinstance(model, cp.Problem):
        raise InputError(f"The model must be a cvxpy.Problem, but it is a {type(model).__name__}.")
    roles = leaves.roles(model, first_stage, uncertain)
    blocks = labelled_blocks(leaves.shapes(roles), labels)
    formulation = Formulation(
        leaves.parameters(roles.uncertain, blocks), leaves.parameters(roles.known, blocks), names=list(blocks)
    )
    translator = Translator(formulation)
    # Infinite and NaN constants flow on to the rows that hold them, where the error can name the place.
    with np.errstate(all="ignore"):
        translator.declare(roles, blocks)
        formulation.set_objective(
            translator.form(model.objective.expr), isinstance(model.objective, cp.Maximize)
        )
        for constraint in model.constraints:
            translator.constrain(constraint)
        return compile_problem(formulation, leaves.values(roles.known))
