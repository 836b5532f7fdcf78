"""A problem with its penalties cut down to a size that solvers can handle.

A penalty is a huge cost on a variable's distance from a limit. With a smaller one, no decision costs more, so
a bound for the tamed problem holds for the true one. Where no penalty is paid, both have the same optimum.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Floats, Integers, Stage, sums
from leopt.solvers.chance.sides import rows_of
from leopt.solvers.instance import Instance


def _capped(stage: Stage, outcomes: Floats, most: float, linked: Integers) -> tuple[Stage, list[Affine]]:
    """The stage with no penalty above `most`, and what that moves into the offset.

    The rows in `linked` are no bounds: they hold a decision too, or may be waived.
    """
    values = stage.cost.at(outcomes) if stage.cost.is_uncertain else stage.cost.base[None]
    is_certain = ~np.isin(np.arange(len(stage.cost)), stage.cost.slot)
    steepest = abs(values).max(axis=0)
    cut = np.where(steepest > most, 1 - most / np.maximum(steepest, most), 0.0)
    factors = np.ones(len(cut))
    moved = []

    def lower_toward(limit: Affine, slots: Integers, columns: Integers, scale: Floats, sign: float) -> None:
        """`sign * (variable - scale * limit)` is never negative."""
        is_zero = (limit.base[slots] == 0) & ~np.isin(slots, limit.slot)
        pushes = (sign * values[:, columns] >= 0).all(axis=0) & (is_certain[columns] | is_zero)
        usable = np.flatnonzero(
            pushes & (cut[columns] > 0) & (factors[columns] == 1) & np.isfinite(limit.base[slots])
        )
        usable = usable[np.unique(columns[usable], return_index=True)[1]]
        own = columns[usable]
        factors[own] = most / steepest[own]
        moved.append(
            limit.take(slots[usable]).times(scale[usable] * stage.cost.base[own] * (1 - factors[own]))
        )

    each = np.arange(len(cut))
    # A row with one variable is a bound too, and the likelier to bind: `minimum(order, demand)` makes one.
    row, column, value = _singletons(
        stage.matrix, np.concatenate([linked, *(cone.rows for cone in stage.cones)])
    )
    for limit, side in ((stage.row_lower, 1.0), (stage.row_upper, -1.0)):
        for sign in (1.0, -1.0):
            own = np.sign(value) == side * sign
            lower_toward(limit, row[own], column[own], 1 / value[own], sign)
    lower_toward(stage.lower, each, each, np.ones(len(each)), 1.0)
    lower_toward(stage.upper, each, each, np.ones(len(each)), -1.0)
    return replace(stage, cost=stage.cost.times(factors)), moved


def _singletons(matrix: AffineMatrix, linked: Integers) -> tuple[Integers, Integers, Floats]:
    is_alone = (np.bincount(matrix.row, minlength=matrix.shape[0]) == 1)[matrix.row]
    is_alone &= ~np.isin(matrix.row, linked) & (matrix.values.base != 0)
    is_alone[matrix.values.slot] = False
    return matrix.row[is_alone], matrix.column[is_alone], matrix.values.base[is_alone]


def with_capped_penalties(instance: Instance, most: float) -> Instance:
    problem = instance.problem
    first, of_first = _capped(problem.first, instance.outcomes, most, np.zeros(0, np.int64))
    linked = np.concatenate([problem.technology.row, *(rows_of(problem, group) for group in problem.chance)])
    second, of_second = _capped(problem.second, instance.outcomes, most, linked)
    parts = Affine.join([problem.offset, *of_first, *of_second])
    entries = np.arange(problem.uncertain.size)
    offset = Affine(
        parts.base.sum(keepdims=True),
        0 * entries,
        entries,
        sums(parts.entry, parts.coefficient, len(entries)),
    )
    return replace(instance, problem=replace(problem, first=first, second=second, offset=offset))
