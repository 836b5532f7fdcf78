"""Rewrites tail measures as means, after Rockafellar and Uryasev, so that a method meets only means.

Each measured row gets a second-stage excess and, under `CVaR`, a first-stage threshold. A tail measure on the
objective is rewritten likewise, since the second stage must weigh it against the limits in each scenario.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Block, Floats, Integers, Layout, Stage, TailRisk
from leopt.core.limit import spans
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.rows import LimitRows
from leopt.solvers.method import Result, StalledError
from leopt.solvers.scaling.units import Scaling


class _Tail(NamedTuple):
    """A measure as `share * value + price * threshold + factor * max(value - threshold - target, 0)`."""

    share: float
    price: float
    factor: float
    target: float

    @staticmethod
    def of(risk: TailRisk | None) -> _Tail:
        if risk is None:
            return _Tail(share=1.0, price=0.0, factor=0.0, target=0.0)
        beyond = risk.extremes(1)[-1]
        factor = float(beyond.factor[0])
        price = sum(dual.price for dual in risk.duals(None))
        return _Tail(share=risk.mean_share, price=price, factor=factor, target=-beyond.level[0] / factor)


def solve_under_limits(
    instance: Instance, settings: Settings, solve: Callable[[Instance, Settings], Result]
) -> Result:
    """`solve` is given an instance whose limits are means, and returns their `prices` in its units."""
    means = as_means(instance)
    try:
        result = solve(means, settings if means is instance else replace(settings, in_hand=None))
    except StalledError as error:
        raise StalledError(_narrowed(error.result, means, instance), error.failure) from None
    return _narrowed(result, means, instance)


def _narrowed(result: Result, means: Instance, instance: Instance) -> Result:
    assert means.limits is not None
    width = len(instance.problem.first.cost)
    depth = len(instance.problem.second.cost)
    if result.x is None:
        return result
    responses = result.responses
    prices = result.prices
    return replace(
        result,
        x=result.x[:width],
        responses=responses and (lambda own: ((block, y[:, :depth]) for block, y in responses(own))),
        prices=None if prices is None else prices * means.scaling.cost / abs(means.limits.unit),
        thresholds=result.x[width:] * means.scaling.columns[width : len(result.x)],
    )


def as_means(instance: Instance) -> Instance:
    """With the thresholds last in the first stage, and the excesses last in the second."""
    rows = instance.limits
    assert rows is not None
    problem = instance.problem
    risk = instance.risk if isinstance(instance.risk, TailRisk) else None
    if not (risk or any(limit.risk for limit in rows.limits)):
        return instance
    rows = _with_objective(instance, rows)
    tails = [
        _Tail.of(limit.risk and limit.risk.in_units(unit))  # type: ignore[arg-type]
        for limit, span in spans(rows.limits)
        for unit in rows.unit[span]
    ]
    share, price, factor, target = np.array([*tails, _Tail.of(risk)]).T
    exceeding = np.flatnonzero(factor)
    moving = np.flatnonzero(price)

    means = replace(
        rows,
        technology=_with_columns(_times_rows(rows.technology, share), moving, price[moving]),
        matrix=_with_columns(_times_rows(rows.matrix, share), exceeding, factor[exceeding]),
        constant=rows.constant.times(share),
    )
    # Each new row reads `value - threshold - excess <= target`.
    technology = _with_columns(rows.technology, moving, -np.ones(len(moving))).take_rows(exceeding)
    matrix = _with_columns(rows.matrix, exceeding, -np.ones(len(exceeding))).take_rows(exceeding)
    upper = rows.constant.take(exceeding).times(-1.0)
    last = len(share) - 1
    first = _widened(problem.first, share[last], np.where(moving == last, price[last], 0.0), -np.inf)
    second = _widened(problem.second, share[last], np.where(exceeding == last, factor[last], 0.0), 0.0)
    second = replace(
        second,
        constraints=Layout([*second.constraints.blocks, Block("excess", exceeding.shape, auxiliary=True)]),
        matrix=second.matrix.above(matrix),
        row_lower=Affine.join([second.row_lower, Affine(np.full(len(exceeding), -np.inf))]),
        row_upper=Affine.join([second.row_upper, replace(upper, base=upper.base + target[exceeding])]),
    )
    linking = replace(problem.technology, shape=(problem.technology.shape[0], len(first.cost)))
    scaling = instance.scaling
    units = abs(rows.unit)
    columns = np.insert(scaling.columns, len(problem.first.cost), units[moving])
    entries = np.arange(last)
    return replace(
        instance,
        problem=replace(
            problem,
            first=first,
            second=second,
            technology=linking.above(technology),
            offset=problem.offset.times(share[last]),
        ),
        scaling=Scaling(
            rows=np.append(scaling.rows, 1 / units[exceeding]),
            columns=np.append(columns, units[exceeding]),
            cost=scaling.cost,
        ),
        risk=None if risk else instance.risk,
        limits=LimitRows(
            limits=tuple(replace(limit, risk=None) for limit in rows.limits),
            technology=means.technology.take_rows(entries),
            matrix=means.matrix.take_rows(entries),
            constant=means.constant.take(entries),
            level=rows.level,
            unit=rows.unit[entries],
        ),
    )


def _with_objective(instance: Instance, rows: LimitRows) -> LimitRows:
    """The total cost as one more row, which has no level. The first stage may have grown since `rows`."""
    problem = instance.problem

    def with_row(matrix: AffineMatrix, cost: Affine) -> AffineMatrix:
        used = np.flatnonzero((cost.base != 0) | cost.varies)
        row = AffineMatrix((1, len(cost)), 0 * used, used, cost.take(used))
        return replace(matrix, shape=(len(rows), len(cost))).above(row)

    return replace(
        rows,
        technology=with_row(rows.technology, problem.first.cost),
        matrix=with_row(rows.matrix, problem.second.cost),
        constant=Affine.join([rows.constant, problem.offset]),
        unit=np.append(rows.unit, instance.scaling.cost),
    )


def _times_rows(matrix: AffineMatrix, factors: Floats) -> AffineMatrix:
    kept = np.flatnonzero(factors[matrix.row])
    values = matrix.values.take(kept).times(factors[matrix.row[kept]])
    return AffineMatrix(matrix.shape, matrix.row[kept], matrix.column[kept], values)


def _with_columns(matrix: AffineMatrix, rows: Integers, values: Floats) -> AffineMatrix:
    """A further column for each of these rows, with one coefficient."""
    height, width = matrix.shape
    return AffineMatrix(
        shape=(height, width + len(rows)),
        row=np.append(matrix.row, rows),
        column=np.append(matrix.column, width + np.arange(len(rows))),
        values=Affine.join([matrix.values, Affine(values)]),
    )


def with_slack(instance: Instance) -> Instance:
    """The instance of means that seeks the least total excess over the levels, in its last decisions."""
    means = as_means(replace(instance, risk=None))
    rows = means.limits
    assert rows is not None
    problem = means.problem
    width = len(problem.first.cost)
    first = _widened(problem.first, 0.0, np.ones(len(rows)), 0.0)
    technology = replace(rows.technology, shape=(len(rows), width))
    return replace(
        means,
        problem=replace(
            problem,
            first=first,
            second=replace(problem.second, cost=Affine(0 * problem.second.cost.base)),
            technology=replace(problem.technology, shape=(problem.technology.shape[0], len(first.cost))),
            offset=Affine.constant(0.0),
        ),
        scaling=replace(means.scaling, columns=np.insert(means.scaling.columns, width, abs(rows.unit))),
        constant=0.0,
        limits=replace(rows, technology=_with_columns(technology, np.arange(len(rows)), -np.ones(len(rows)))),
    )


def _widened(stage: Stage, share: float, cost: Floats, lower: float) -> Stage:
    """With `share` of its own costs, and further continuous variables."""
    count = len(cost)
    own = stage.cost.times(share) if share else Affine(0 * stage.cost.base)
    return replace(
        stage,
        variables=Layout([*stage.variables.blocks, Block("limit", (count,), auxiliary=True)]),
        cost=Affine.join([own, Affine(cost)]),
        lower=Affine.join([stage.lower, Affine(np.full(count, lower))]),
        upper=Affine.join([stage.upper, Affine(np.full(count, np.inf))]),
        integer=np.append(stage.integer, np.zeros(count, bool)),
        matrix=replace(stage.matrix, shape=(stage.matrix.shape[0], len(stage.cost) + count)),
    )
