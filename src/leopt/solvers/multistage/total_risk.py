"""A risk measure with a target, such as `Downside`, is about the total objective and cannot be nested.

So the total so far joins the state, the last period pays for missing the target, and the mean is optimized.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Block, Layout, ModelError, Risk, Stage
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.period import Period

TOTAL = Block("objective so far")


def is_about_total(risk: Risk) -> bool:
    """Whether it is the mean of one function of the cost, with finitely many pieces."""
    return not (risk.is_neutral or risk.is_curved or risk.is_ambiguity or risk.duals(None))


def with_total(problem: Multistage, risk: Risk) -> Multistage:
    if problem.periods is None:
        raise ModelError(f"{risk} is about the total of all periods, so it needs a number of periods.")
    weights = problem.discount ** np.arange(problem.periods)
    periods = [_counting(problem.period(t), weight) for t, weight in enumerate(weights)]
    periods[-1] = _paying(periods[-1], risk, weights[-1])
    start = np.append(problem.start, 0.0)
    return Multistage.of_periods(periods, start, problem.discount, problem.notes, problem.sources)


def _with_variable(stage: Stage, cost: float) -> Stage:
    height, width = stage.matrix.shape
    return replace(
        stage,
        variables=Layout([*stage.variables.blocks, TOTAL._replace(auxiliary=True)]),
        cost=Affine.join([stage.cost, Affine.constant(cost)]),
        lower=Affine.join([stage.lower, Affine.constant(-np.inf)]),
        upper=Affine.join([stage.upper, Affine.constant(np.inf)]),
        integer=np.append(stage.integer, False),
        matrix=replace(stage.matrix, shape=(height, width + 1)),
    )


def _counting(period: Period, weight: float) -> Period:
    """The period with the total as the last entry of its state, in the user's sense."""
    problem = period.problem
    width = len(problem.first.cost)
    share = problem.sign * weight
    row = Affine.join(
        [problem.first.cost.times(share), Affine.constant(1.0), problem.second.cost.times(share)]
    )
    used = np.flatnonzero((row.base != 0) | row.varies)
    transition = replace(
        period.transition,
        shape=(period.outgoing.size, len(row)),
        column=period.transition.column + (period.transition.column >= width),
    )
    technology = replace(problem.technology, shape=(problem.technology.shape[0], width + 1))
    return Period(
        problem=replace(problem, first=_with_variable(problem.first, 0.0), technology=technology),
        incoming=Layout([*period.incoming.blocks, TOTAL]),
        outgoing=Layout([*period.outgoing.blocks, TOTAL]),
        transition=transition.above(AffineMatrix((1, len(row)), 0 * used, used, row.take(used))),
        drift=Affine.join([period.drift, problem.offset.times(share)]),
    )


def _paying(period: Period, risk: Risk, weight: float) -> Period:
    """The last period, with a variable that is at least each piece of the penalty on the total."""
    problem = period.problem
    width = len(problem.first.cost)
    last = np.array([period.outgoing.size - 1])
    total = period.transition.take_rows(last)
    early = np.flatnonzero(total.column < width)
    late = np.flatnonzero(total.column >= width)
    technology = problem.technology
    second = _with_variable(problem.second, 1 / weight)
    columns = np.append(total.column[late] - width, len(second.cost) - 1)
    risk = risk.in_units(problem.sign)
    pieces = risk.extremes(1)
    for piece in pieces:
        factor = problem.sign * (risk.mean_share + float(piece.factor[0]) - 1)
        terms = total.values.times(-factor)
        own = Affine.join([terms.take(late), Affine.constant(1.0)])
        limit = period.drift.take(last).times(factor)
        technology = technology.above(
            AffineMatrix((1, width), 0 * early, total.column[early], terms.take(early))
        )
        second = replace(
            second,
            matrix=second.matrix.above(AffineMatrix((1, len(second.cost)), 0 * columns, columns, own)),
            row_lower=Affine.join([second.row_lower, replace(limit, base=limit.base + piece.level)]),
            row_upper=Affine.join([second.row_upper, Affine.constant(np.inf)]),
        )
    names = Layout([*second.constraints.blocks, Block("risk", (len(pieces),), auxiliary=True)])
    return replace(
        period,
        problem=replace(problem, second=replace(second, constraints=names), technology=technology),
        transition=replace(period.transition, shape=(period.outgoing.size, width + len(second.cost))),
    )
