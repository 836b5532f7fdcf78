"""Penalties: huge costs on a variable's distance from one of its limits.

`1e9 * (demand - sales)` is one too, although it reaches the solver as a revenue on `sales` and a constant.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Floats, Integers, Problem, Stage, sums
from leopt.solvers.chance.sides import rows_of
from leopt.solvers.instance import Instance
from leopt.solvers.program import ORDINARY_COST


class _Penalties(NamedTuple):
    columns: Integers
    steepest: Floats
    """The largest size of each one's cost."""
    at_limit: Affine
    """Each one's term of the objective where nothing is paid."""


def _singletons(matrix: AffineMatrix, excluded: Integers) -> tuple[Integers, Integers, Floats]:
    is_alone = (np.bincount(matrix.row, minlength=matrix.shape[0]) == 1)[matrix.row]
    is_alone &= ~np.isin(matrix.row, excluded) & (matrix.values.base != 0)
    is_alone[matrix.values.slot] = False
    return matrix.row[is_alone], matrix.column[is_alone], matrix.values.base[is_alone]


def _of_stage(stage: Stage, outcomes: Floats, least: float, excluded: Integers) -> _Penalties:
    """Those above `least`. The `excluded` rows are no limits of a variable."""
    costs = stage.cost.at(outcomes) if stage.cost.is_uncertain else stage.cost.base[None]
    # A row with one variable is a limit too, and the likelier to bind: `minimum(order, demand)` makes one.
    row, column, value = _singletons(stage.matrix, np.concatenate([excluded, *(c.rows for c in stage.cones)]))
    each = np.arange(len(stage.cost))
    of_rows = [limit.take(row).times(1 / value) for limit in (stage.row_lower, stage.row_upper)]
    limits = Affine.join([*of_rows, stage.lower, stage.upper])
    columns = np.concatenate([column, column, each, each])
    inward = np.concatenate([np.sign(value), -np.sign(value), np.ones(len(each)), -np.ones(len(each))])

    steepest = abs(costs).max(axis=0)
    pushes = np.where(inward > 0, costs.min(axis=0)[columns] >= 0, costs.max(axis=0)[columns] <= 0)
    is_zero = limits.base == 0
    is_zero[limits.slot] = False
    is_affine = is_zero | ~np.isin(columns, stage.cost.slot)
    usable = np.flatnonzero(pushes & is_affine & np.isfinite(limits.base) & (steepest[columns] > least))
    own, first = np.unique(columns[usable], return_index=True)
    return _Penalties(own, steepest[own], limits.take(usable[first]).times(stage.cost.base[own]))


def _of_stages(instance: Instance, least: float) -> list[_Penalties]:
    problem = instance.problem
    excluded = np.concatenate(
        [problem.technology.row, *(rows_of(problem, group) for group in problem.chance)]
    )
    return [
        _of_stage(problem.first, instance.outcomes, least, excluded[:0]),
        _of_stage(problem.second, instance.outcomes, least, excluded),
    ]


def _without_fixed_costs(problem: Problem) -> Problem:
    """The same problem, with the certain costs of its fixed variables in the offset."""
    for name in ("first", "second"):
        stage = getattr(problem, name)
        is_fixed = (stage.lower.base == stage.upper.base) & (stage.cost.base != 0)
        for vector in (stage.lower, stage.upper):
            is_fixed[vector.slot] = False
        if is_fixed.any():
            base = problem.offset.base + stage.cost.base[is_fixed] @ stage.lower.base[is_fixed]
            cost = replace(stage.cost, base=np.where(is_fixed, 0.0, stage.cost.base))
            problem = replace(
                problem, offset=replace(problem.offset, base=base), **{name: replace(stage, cost=cost)}
            )
    return problem


def without_constant(instance: Instance) -> Instance:
    """Without what no decision changes: the mean offset, fixed variables, and penalties at their limits."""
    problem = _without_fixed_costs(instance.problem)
    if problem is not instance.problem:
        instance = replace(instance, problem=problem, original=_without_fixed_costs(instance.original))
    terms = [problem.offset]
    if instance.steepest_cost > ORDINARY_COST:
        terms += [found.at_limit for found in _of_stages(instance, ORDINARY_COST)]
    return instance.less(sum(float(term.at(instance.mean).sum()) for term in terms))


def with_capped_penalties(instance: Instance, cap: float) -> Instance:
    """A relaxation: no decision costs more in it, and one that pays no penalty costs the same."""
    problem = instance.problem
    stages = []
    offsets = [problem.offset]
    for stage, found in zip((problem.first, problem.second), _of_stages(instance, cap), strict=True):
        factors = np.ones(len(stage.cost))
        factors[found.columns] = cap / found.steepest
        stages.append(replace(stage, cost=stage.cost.times(factors)))
        offsets.append(found.at_limit.times(1 - factors[found.columns]))
    parts = Affine.join(offsets)
    entries = np.arange(problem.uncertain.size)
    slopes = sums(parts.entry, parts.coefficient, len(entries))
    offset = Affine(parts.base.sum(keepdims=True), np.zeros_like(entries), entries, slopes)
    return replace(instance, problem=replace(problem, first=stages[0], second=stages[1], offset=offset))
