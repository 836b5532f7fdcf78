"""`from_cvxpy`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from leopt.core import Chance, InputError, Problem
from leopt.modeling.compiler import compile_problem
from leopt.modeling.cvxpy import leaves, snapshot
from leopt.modeling.cvxpy.translator import Translator
from leopt.modeling.cvxpy.walk import Walk
from leopt.modeling.formulation import Formulation, listed_chance
from leopt.modeling.labels import labelled_blocks


def from_cvxpy(
    model: cp.Problem,
    first_stage: cp.Variable | Sequence[cp.Variable],
    uncertain: cp.Parameter | Sequence[cp.Parameter],
    labels: Mapping[str, Any] | None = None,
    chance: Chance | Sequence[Chance] | None = None,
) -> Problem:
    """The two-stage program behind an ordinary deterministic model.

    Args:
        model: Its parameters outside `uncertain` are known data, whose present `.value` holds until
            `known=` sets another.
        first_stage: The variables decided before ξ is seen. All others are decided after.
        uncertain: The parameters that make up ξ, in order and each flattened row by row.
        labels: By name, the labels of a variable's or parameter's entries: a list for a vector, one list
            per axis for a matrix, a string for a scalar.
        chance: Groups of constraints that need only hold with a probability, whether or not `model` lists
            them too.

    Returns:
        The problem, for `solve`, `Prescriber` and the rest. Later changes to `model` do not reach it.
    """
    if not isinstance(model, cp.Problem):
        raise InputError(f"The model must be a cvxpy.Problem, but it is a {type(model).__name__}.")
    groups = [(group, _constraints(group.constraints)) for group in listed_chance(chance)]
    may_fail = {id(constraint): constraint for _, own in groups for constraint in own}
    walk = Walk()
    roles = leaves.roles(model, first_stage, uncertain, may_fail.values(), walk)
    blocks = labelled_blocks(leaves.shapes(roles), labels)
    formulation = Formulation(
        leaves.parameters(roles.uncertain, blocks), leaves.parameters(roles.known, blocks), names=list(blocks)
    )
    translator = Translator(formulation, walk)
    # Infinite and NaN constants flow on to the rows that hold them, where the error can name the place.
    with np.errstate(all="ignore"):
        translator.declare(roles, blocks)
        translator.in_chance = True
        for group, own in groups:
            start = len(formulation.rows)
            for constraint in own:
                translator.constrain(constraint)
            formulation.add_chance(group, start)
        translator.in_chance = False
        objective = translator.form(model.objective.expr)
        formulation.set_objective(objective, maximize=isinstance(model.objective, cp.Maximize))
        for constraint in model.constraints:
            if id(constraint) not in may_fail:
                translator.constrain(constraint)
        problem = compile_problem(formulation, leaves.values(roles.known))
    constraints = [*may_fail.values(), *model.constraints]
    recorded = snapshot.record(formulation, roles, model.objective.expr, constraints, translator.placed, walk)
    return problem.with_snapshot(recorded)


def _constraints(given: Any) -> list[cp.Constraint]:
    found = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for one in found:
        if not isinstance(one, cp.Constraint):
            raise InputError(
                f"Chance takes a CVXPY constraint or a list of them, not a {type(one).__name__}."
            )
    return found
