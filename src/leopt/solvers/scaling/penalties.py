"""Penalties: huge costs on the slack of a bound or of a row.

`1e9 * (demand - sum(sales))` is one too, although it reaches the solver as revenues and a constant.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, Problem, maxima, sums
from leopt.core.problem import joint_matrix
from leopt.core.program import ORDINARY_COST
from leopt.solvers.chance.sides import rows_of
from leopt.solvers.instance import Instance

_MILD = ORDINARY_COST / 16  # the least penalty whose limit would loosen a gap by much


def _cap_rows(problem: Problem, cost: Affine, cap: float, least: float) -> tuple[Affine, Affine]:
    """The costs with each penalty above `least` on a row's slack cut to `cap`, and what joins the offset."""
    matrix = joint_matrix(problem)
    count = matrix.shape[0]
    m = len(problem.first.row_lower)
    present = matrix.values.base != 0
    row = matrix.row[present]
    column = matrix.column[present]
    value = matrix.values.base[present]
    lower = Affine.join([problem.first.row_lower, problem.second.row_lower])
    upper = Affine.join([problem.first.row_upper, problem.second.row_upper])

    # Each of the row's variables must have a cost that pushes it toward the same limit.
    ratios = np.where(cost.varies[column], 0.0, cost.base[column] / value)
    lowest = -maxima(row, -ratios, count, -np.inf)
    highest = maxima(row, ratios, count, -np.inf)
    largest = maxima(row, abs(value), count)
    price = np.where(largest == 0, 0.0, np.where(lowest > 0, lowest, np.minimum(highest, 0.0)))
    is_penalized = (abs(price) * largest > least) & np.isfinite(np.where(price > 0, lower.base, upper.base))
    is_penalized[matrix.row[matrix.values.slot]] = False
    for cone in problem.first.cones:
        is_penalized[cone.rows] = False
    for rows in [
        *(cone.rows for cone in problem.second.cones),
        *(rows_of(problem, one) for one in problem.chance),
    ]:
        is_penalized[m + rows] = False

    # A variable's cost can serve one row only. An uncertain limit is the likeliest to be a demand.
    rank = np.arange(count) + count * ~np.where(price > 0, lower.varies, upper.varies)
    chosen = np.full(len(cost), 2 * count)
    own = is_penalized[row]
    np.minimum.at(chosen, column[own], rank[row[own]])
    is_penalized[row[chosen[column] != rank[row]]] = False

    cut = np.zeros(count)
    cut[is_penalized] = price[is_penalized] - np.sign(price[is_penalized]) * cap / largest[is_penalized]
    limits = [
        limit.take(rows).times(cut[rows])
        for limit, rows in ((lower, np.flatnonzero(cut > 0)), (upper, np.flatnonzero(cut < 0)))
    ]
    return replace(cost, base=cost.base - sums(column, cut[row] * value, len(cost))), Affine.join(limits)


def _cap_bounds(instance: Instance, cost: Affine, cap: float, least: float) -> tuple[Affine, Affine]:
    """The same for the slack of a bound."""
    first = instance.problem.first
    second = instance.problem.second
    costs = cost.columns(instance.outcomes)
    steepest = abs(costs).max(axis=1)
    factors = np.ones(len(cost))
    moved = []
    for bound, pushes in (
        (Affine.join([first.lower, second.lower]), costs.min(axis=1) >= 0),
        (Affine.join([first.upper, second.upper]), costs.max(axis=1) <= 0),
    ):
        is_affine = ~cost.varies | ((bound.base == 0) & ~bound.varies)
        own = np.flatnonzero(pushes & is_affine & np.isfinite(bound.base) & (steepest > least))
        factors[own] = cap / steepest[own]
        moved.append(bound.take(own).times(cost.base[own] * (1 - factors[own])))
    return cost.times(factors), Affine.join(moved)


def _capped(instance: Instance, cap: float, least: float) -> Problem:
    problem = instance.problem
    cost = Affine.join([problem.first.cost, problem.second.cost])
    cost, of_rows = _cap_rows(problem, cost, cap, least)
    cost, of_bounds = _cap_bounds(instance, cost, cap, 2 * least)  # what is left of a row's is about `cap`
    first, second = np.split(np.arange(len(cost)), [len(problem.first.cost)])
    parts = Affine.join([problem.offset, of_rows, of_bounds])
    entries = np.arange(problem.uncertain.size)
    slopes = sums(parts.entry, parts.coefficient, len(entries))
    return replace(
        problem,
        first=replace(problem.first, cost=cost.take(first)),
        second=replace(problem.second, cost=cost.take(second)),
        offset=Affine(parts.base.sum(keepdims=True), np.zeros_like(entries), entries, slopes),
    )


def with_capped_penalties(instance: Instance, cap: float) -> Instance:
    """A relaxation: no decision costs more in it, and one that pays no penalty costs the same."""
    return replace(instance, problem=_capped(instance, cap, cap))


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
    if instance.steepest_cost > _MILD:
        problem = _capped(instance, 0.0, _MILD)
    return instance.less(float(problem.offset.at(instance.mean)[0]))
