"""The limits that hold a decision back, and what easing each would gain.

A single limit is eased by a step and the program is solved again, which holds with whole numbers and under
any risk measure. Limits with many entries would take too many solves, so they get shadow prices.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Layout, Problem, Scenarios, Stage, maxima, sums
from leopt.prescribe.explain.case import Case, is_binary
from leopt.solvers.evaluate import completed
from leopt.solvers.instance import Instance
from leopt.solvers.shadow_prices import shadow_prices

MAX_SOLVES = 10  # a round figure, which keeps an explanation to a few times the cost of its decision
_TOLERANCE = 1e-6  # of those solves, and of what counts as no slack or no gain
# Shares of a limit's size. The gain must stand out from the tolerance, which whole numbers use up.
_STEP = 1e-3
_STEP_WITH_INTEGERS = 1e-2


class Binding(NamedTuple):
    """Arrays with an item for each entry of `rows`."""

    rows: Layout
    binds: Booleans
    slack: Floats
    price: Floats
    step: Floats


def binding_limits(case: Case, is_neutral: bool) -> Binding:
    """Among the user's constraints and bounds. `is_neutral` says that the objective is the mean."""
    own = case.program.problem
    problem, scenarios = case.with_free_controls()
    problem = replace(problem, first=_with_bounds_as_rows(problem.first, own))
    stages = problem.first, problem.second
    rows = Layout(block for stage in stages for block in stage.constraints.blocks)
    slack, size, lump = _slacks(problem, scenarios, case.program.first_stage)
    is_tight = slack <= _TOLERANCE * size
    # Of the second stage's limits, only a price can tell whether they bind.
    is_tried = _are_limits(problem, own, rows) & (is_tight | (slack < lump) | np.isnan(slack))
    step = np.where(lump > 0, lump, size * (_STEP_WITH_INTEGERS if problem.has_integers else _STEP))
    price = np.full(rows.size, np.nan)
    is_single = np.repeat([block.size == 1 for block in rows.blocks], np.diff(rows.starts)).astype(bool)
    tried = np.r_[np.flatnonzero(is_tried & is_single), np.flatnonzero(is_tried & ~is_single)]
    if is_neutral and not problem.chance and (rest := tried[min(MAX_SOLVES, is_single[tried].sum()) :]).size:
        price[rest] = _shadow_prices(case, problem, scenarios, rows)[rest]
        step[rest] = 0
    if (solved := tried[np.isnan(price[tried])][:MAX_SOLVES]).size:
        best = case.solve(problem, scenarios, _TOLERANCE).objective
        for row in solved:
            eased = case.solve(_eased(problem, row, step[row]), scenarios, _TOLERANCE)
            gain = problem.sign * (best - eased.objective)
            price[row] = 0.0 if gain <= _TOLERANCE**1.5 * abs(best) else gain / step[row]
    binds = is_tried & (is_tight | (price > 0))
    step[np.isnan(price)] = np.nan
    return Binding(rows=rows, binds=binds, slack=np.where(is_tight, 0.0, slack), price=price, step=step)


def reached_limits(problem: Problem, decision: Floats) -> list[str]:
    """The first stage's constraints that leave the decision no room, or less than one whole unit takes."""
    rows = Layout([*problem.first.constraints.blocks, *problem.second.constraints.blocks])
    is_limit = _are_limits(problem, problem, rows)[: problem.first.constraints.size]
    if not is_limit.any():
        return []
    nothing = Scenarios(np.zeros((1, problem.uncertain.size)))  # no constraint of this stage is uncertain
    slack, size, lump = _slacks(replace(problem, support=None), nothing, decision)
    is_reached = ((slack <= _TOLERANCE * size) | (slack < lump))[: len(is_limit)]
    names = problem.first.constraints.names
    return [names[row] for row in np.flatnonzero(is_limit & is_reached)]


def _with_bounds_as_rows(first: Stage, own: Problem) -> Stage:
    """Bounds other than zero are limits too. Those that hold a control in its place stay bounds."""
    for block, span in own.decisions.spans():
        lower = first.lower.base[span]
        upper = first.upper.base[span]
        is_free = (lower < upper) & ~is_binary(first)[span]
        row_lower = np.where(is_free & (lower != 0), lower, -np.inf)
        row_upper = np.where(is_free & (upper != 0), upper, np.inf)
        if not (np.isfinite(row_lower) | np.isfinite(row_upper)).any():
            continue
        bounds = first.lower.base.copy(), first.upper.base.copy()
        bounds[0][span] = np.where(np.isfinite(row_lower), -np.inf, lower)
        bounds[1][span] = np.where(np.isfinite(row_upper), np.inf, upper)
        each = np.arange(block.size)
        shape = block.size, first.variables.size
        first = replace(
            first,
            lower=Affine(bounds[0]),
            upper=Affine(bounds[1]),
            constraints=Layout([*first.constraints.blocks, block._replace(name=_bounds_name(block.name))]),
            matrix=first.matrix.above(
                AffineMatrix(shape, each, span.start + each, Affine(np.ones(block.size)))
            ),
            row_lower=Affine.join([first.row_lower, Affine(row_lower)]),
            row_upper=Affine.join([first.row_upper, Affine(row_upper)]),
        )
    return first


def _bounds_name(variable: str) -> str:
    return f"bounds of {variable}"


def _are_limits(problem: Problem, own: Problem, rows: Layout) -> Booleans:
    """The user's rows, without balances, cones, and the second stage's rows that a decision or ξ moves."""
    names = {*own.first.constraints.by_name, *own.second.constraints.by_name}
    names |= set(map(_bounds_name, own.decisions.by_name))
    second = problem.second
    is_moved = second.row_lower.varies | second.row_upper.varies
    is_moved[problem.technology.row] = True
    is_moved |= (second.row_lower.base == 0) | (second.row_upper.base == 0)  # a definition, and no capacity
    for limit in problem.limits:
        is_moved[second.constraints.by_name[limit.block.name][1]] = False
    is_limit = np.r_[np.ones(len(problem.first.row_lower), bool), ~is_moved]
    lower, upper = _sides(problem)
    is_limit &= np.isfinite(lower) | np.isfinite(upper)
    for start, stage in (0, problem.first), (len(problem.first.row_lower), second):
        for cone in stage.cones:
            is_limit[start + cone.rows] = False
    for block, span in rows.spans():
        is_balance = (lower[span] == upper[span]) & ((block.size > 1) | (upper[span] == 0))
        is_limit[span] &= ~is_balance & (block.name in names and not block.auxiliary)
    return is_limit


def _sides(problem: Problem) -> tuple[Floats, Floats]:
    first = problem.first
    second = problem.second
    return (
        np.r_[first.row_lower.base, second.row_lower.base],
        np.r_[first.row_upper.base, second.row_upper.base],
    )


def _slacks(problem: Problem, scenarios: Scenarios, decision: Floats) -> tuple[Floats, Floats, Floats]:
    """Each row's slack (NaN in the second stage), its size, and the most that one whole unit takes of it."""
    instance = Instance.prepare(problem, scenarios.values, scenarios.weights, scenarios)
    x = completed(instance, decision[None])[0]
    x *= instance.scaling.columns[: len(x)]
    matrix = problem.first.matrix
    lower, upper = _sides(problem)
    terms = matrix.values.base * x[matrix.column]
    activity = sums(matrix.row, terms, len(lower))
    slack = np.minimum(upper - activity, activity - lower)
    slack[matrix.shape[0] :] = np.nan
    sides = np.nan_to_num(np.abs([lower, upper]), posinf=0).max(axis=0)
    for limit in problem.limits:
        span = problem.second.constraints.by_name[limit.block.name][1]
        usual = np.abs([problem.second.row_upper.at(scenarios.mean)[span], limit.level.base])
        sides[matrix.shape[0] :][span] = np.nan_to_num(usual, posinf=0).max(axis=0)
    size = np.maximum(sides, sums(matrix.row, np.abs(terms), len(lower)))
    # A binary beside other variables is a switch with a big M, and takes no share of a limit.
    is_switch = is_binary(problem.first)[matrix.column]
    is_switch &= np.isin(matrix.row, matrix.row[~is_switch])
    is_whole = problem.first.integer[matrix.column] & ~is_switch
    lump = maxima(matrix.row[is_whole], np.abs(matrix.values.base[is_whole]), len(lower))
    return slack, np.where(size > 0, size, 1.0), lump


def _eased(problem: Problem, row: int, step: float) -> Problem:
    """With both sides of a row, or the level of a `Limit`, moved outward. Rows count through both stages."""
    for place, limit in enumerate(problem.limits):
        entry = (
            row - len(problem.first.row_lower) - problem.second.constraints.by_name[limit.block.name][1].start
        )
        if 0 <= entry < limit.block.size:
            level = Affine(limit.level.base + limit.sign * step * (np.arange(limit.block.size) == entry))
            limits = *problem.limits[:place], replace(limit, level=level), *problem.limits[place + 1 :]
            return replace(problem, limits=limits)
    is_first = row < len(problem.first.row_lower)
    stage = problem.first if is_first else problem.second
    shift = np.zeros(len(stage.row_lower))
    shift[row if is_first else row - len(problem.first.row_lower)] = step
    stage = replace(
        stage,
        row_lower=replace(stage.row_lower, base=stage.row_lower.base - shift),
        row_upper=replace(stage.row_upper, base=stage.row_upper.base + shift),
    )
    return replace(problem, first=stage) if is_first else replace(problem, second=stage)


def _shadow_prices(case: Case, problem: Problem, scenarios: Scenarios, rows: Layout) -> Floats:
    """Quantities count as divisible, since a price that holds them all fixed is zero."""
    relaxed = replace(problem, first=replace(problem.first, integer=is_binary(problem.first)), template=None)
    prices = shadow_prices(relaxed, case.solve(relaxed, scenarios, _TOLERANCE).decision, scenarios)
    found = np.zeros(rows.size)
    for block, span in rows.spans():
        if block.name in prices.first or block.name in prices.second:
            found[span] = np.abs(np.ravel(prices[block.name]))
    return np.where(found > _TOLERANCE**1.5 * found.max(), found, 0.0)
