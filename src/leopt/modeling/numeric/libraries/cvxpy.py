"""A linear or piecewise-linear CVXPY problem, at the present values of its parameters."""

from typing import Any

import numpy as np

from leopt.core import Affine, Floats, ModelError
from leopt.core.arrays import dense
from leopt.core.problem import joint_matrix
from leopt.modeling.cvxpy.from_cvxpy import from_cvxpy
from leopt.modeling.numeric.model import Name, NumericModel

_ADDED = "value of a function"


def _families(model: Any) -> dict[str, Any]:
    """The variables. CVXPY names one by a counter that runs on from model to model, so this one restarts."""
    variables = sorted(model.variables(), key=lambda variable: variable.id)
    return {
        f"variable {position}" if variable.name() == f"var{variable.id}" else variable.name(): variable
        for position, variable in enumerate(variables, 1)
    }


def read(model: Any) -> NumericModel:
    families = _families(model)
    problem = from_cvxpy(model, first_stage=list(families.values()), uncertain=[]).given()
    stages = problem.first, problem.second
    if any(stage.cones for stage in stages):
        raise ModelError(
            "A CVXPY model with its numbers built in must be linear or piecewise linear.",
            hint="Make the data a cvxpy.Parameter, and use from_cvxpy.",
        )

    def joined(vector: str) -> np.ndarray:
        return Affine.join([getattr(stage, vector) for stage in stages]).base

    cost = problem.sign * np.append(problem.offset.base, joined("cost"))
    names: list[Name] = [(name, key) for name, own in families.items() for key in np.ndindex(own.shape)]
    names += [(_ADDED, (position,)) for position in range(len(cost) - 1 - len(names))]
    matrix = joint_matrix(problem)
    # Any other constraint is called by its text, which holds the data.
    labels = {constraint.label for constraint in model.constraints}
    blocks = [block for stage in stages for block in stage.constraints.blocks]
    rows = [(block.name, key) for block in blocks for key in np.ndindex(block.shape)]
    return NumericModel(
        variables=names,
        lower=joined("lower"),
        upper=joined("upper"),
        integer=np.concatenate([stage.integer for stage in stages]),
        rows=rows,
        is_unnamed=np.array([family not in labels for family, _ in rows], bool),
        row_lower=joined("row_lower"),
        row_upper=joined("row_upper"),
        slot=np.append(np.zeros(len(cost), np.int64), matrix.row + 1),
        variable=np.append(np.arange(len(cost)), matrix.column + 1),
        coefficient=np.append(cost, matrix.values.base),
        maximize=problem.maximize,
        added=frozenset([_ADDED]),
        overhead=5_000,
    )


def _leaves(model: Any) -> list[tuple[str, Any]]:
    """An unnamed variable is listed under both CVXPY's name and that of `read`."""
    own = {leaf.name(): leaf for leaf in (*model.variables(), *model.parameters())}
    return list((own | _families(model)).items())


def entries(model: Any) -> list[Name]:
    return [(name, key) for name, leaf in _leaves(model) for key in np.ndindex(leaf.shape)]


def write(model: Any, values: Floats) -> None:
    leaves = [leaf for _, leaf in _leaves(model)]
    for leaf, own in zip(leaves, np.split(values, np.cumsum([leaf.size for leaf in leaves])), strict=False):
        if not np.isnan(own).all():
            own = own.reshape(leaf.shape)
            # Unlike `.value =`, it takes a value just outside a bound, and NaN for the rest of a slice.
            leaf.save_value(own if leaf.value is None else np.where(np.isnan(own), dense(leaf.value), own))
