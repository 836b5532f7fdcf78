"""Units for each step's variables and rows, and one unit of cost for them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.core import Affine, Floats, Problem, sums
from leopt.solvers.multistage.steps import Step
from leopt.solvers.scaling.sizes import Sizes
from leopt.solvers.scaling.units import Scaling

# The largest of the quantities that must occur, so that their rounding stays well below the tolerances.
_LARGEST = 2.0**16
_RESIDUE = 1e-5  # a round figure, a hundred times the solvers' tolerance


def scalings(
    steps: Sequence[Step], outcomes: Sequence[Floats], start: Floats
) -> tuple[dict[Step, Scaling], float]:
    """For the steps in their order, each with its outcomes. Also the unit of cost."""
    fitted: dict[Any, tuple[Scaling, float]] = {}
    of_step: dict[Step, tuple[Scaling, float]] = {}
    typical = _without_residues(abs(start), steps, outcomes)
    for step, own in zip(steps, outcomes, strict=True):
        if step not in of_step:
            key = _likeness(step, own)
            if key not in fitted:
                fitted[key] = _fitted(_at_state(step, typical), own)
            of_step[step] = fitted[key]
        scaling, largest = of_step[step]
        stage = step.problem.second
        widest = np.maximum(abs(stage.lower.base), abs(stage.upper.base))
        typical = np.minimum(largest * scaling.columns[step.incoming :], widest)[: step.outgoing]
    priced = sorted(scaling.cost for step, (scaling, _) in of_step.items() if _has_costs(step))
    unit = priced[(len(priced) - 1) // 2] if priced else 1.0
    return {step: replace(scaling, cost=unit) for step, (scaling, _) in of_step.items()}, unit


def _without_residues(start: Floats, steps: Sequence[Step], outcomes: Sequence[Floats]) -> Floats:
    """An earlier solve leaves an empty store at 1e-9 or so, which says nothing of its size.

    A residue is tiny both in itself and beside the model's least quantity.
    """
    if not start[start < _RESIDUE].any():
        return start
    found = []
    for step, own in dict(zip(steps, outcomes, strict=True)).items():
        sizes = Sizes.of(step.problem, own)
        found += [sizes.limits.size.ravel(), sizes.bounds.size.ravel()]
    quantities = np.concatenate(found)
    quantities = quantities[(quantities > 0) & (quantities < np.inf)]
    least = quantities.min() if len(quantities) else start.max()
    return np.where(start < _RESIDUE * min(least, 1.0), 0.0, start)


def _fitted(problem: Problem, outcomes: Floats) -> tuple[Scaling, float]:
    """Also the largest quantity in those units.

    A period's outcome may be next to nothing, as in a dry month. That must not set the unit of a full lake.
    """
    scaling = Scaling.fit(problem, outcomes)
    sizes = Sizes.of(problem, outcomes)
    is_continuous = ~sizes.integer
    is_scalable = sums(sizes.row, is_continuous[sizes.column], len(scaling.rows)) > 0
    for cone in sizes.cones:
        is_scalable[cone.rows] = is_scalable[cone.rows].any()
    limits = (sizes.limits.size * scaling.rows)[sizes.limits.is_real & is_scalable]
    bounds = (sizes.bounds.size / scaling.columns)[sizes.bounds.is_real & is_continuous]
    largest = float(np.append(limits, bounds).max(initial=0.0))
    if largest <= _LARGEST:
        return scaling, largest
    factor = 2.0 ** math.ceil(math.log2(largest / _LARGEST))
    rows = np.where(is_scalable, scaling.rows / factor, scaling.rows)
    columns = np.where(is_continuous, scaling.columns * factor, scaling.columns)
    return Scaling(rows, columns, scaling.cost * factor), largest / factor


def _has_costs(step: Step) -> bool:
    costs = step.problem.first.cost, step.problem.second.cost
    return any(cost.base.any() or cost.is_uncertain for cost in costs)


def _likeness(step: Step, outcomes: Floats) -> Any:
    """Steps of one pattern share their units if their data agree to within a factor of 16 or so."""
    problem = step.problem
    largest = abs(outcomes).max(axis=0)
    sizes = np.concatenate([abs(vector.at(largest)) for vector in problem.vectors()])
    matrix = problem.second.matrix
    pattern = matrix.row, matrix.column, problem.second.integer, np.frexp(sizes)[1] // 4
    return matrix.shape, step.incoming, len(problem.second.cones), *(part.tobytes() for part in pattern)


def _at_state(step: Step, typical: Floats) -> Problem:
    """The problem with its state held at a size that it may have, which may be the only quantity in it."""
    first = step.problem.first
    lower = np.where(typical > 0, typical, first.lower.base)
    upper = np.where(typical > 0, typical, first.upper.base)
    held = replace(first, lower=Affine(lower), upper=Affine(upper), integer=np.zeros(len(lower), bool))
    return replace(step.problem, first=held)
