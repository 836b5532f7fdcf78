"""A period as one or two programs: for what is decided before its outcome, and for what is decided after.

Each is a `Problem` whose first stage is the state that it is given, and whose second stage is the program.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, AffineMatrix, Block, Floats, Integers, Layout, Problem, Stage
from leopt.core.multistage.period import Period
from leopt.core.program import whole_bounds
from leopt.solvers.scaling.units import Scaling
from leopt.solvers.wait_and_see import joint_stage


@dataclass(frozen=True, eq=False)
class Step:
    problem: Problem
    outgoing: int
    """How many of its leading variables are the state that it leaves."""
    sources: Integers
    """Each variable's place among those of both stages of the period. It is -1 for a copy."""
    units: Floats
    """Its variables are in these units. The state that it is given is in the user's."""

    @property
    def incoming(self) -> int:
        return len(self.problem.first.cost)

    @property
    def has_integers(self) -> bool:
        return bool(self.problem.second.integer.any())

    def in_user_units(self, points: Floats) -> Floats:
        """Also within their bounds, and whole where they must be."""
        stage = self.problem.second
        points = np.where(stage.integer, points.round(), points)
        return points.clip(stage.lower.base, stage.upper.base) * self.units

    def scaled(self, scaling: Scaling) -> Step:
        columns = np.r_[np.ones(self.incoming), scaling.columns[self.incoming :]]
        problem = replace(scaling, columns=columns).apply(self.problem, keep_far_limits=True)
        return replace(self, problem=problem, units=columns[self.incoming :])


class Range(NamedTuple):
    lower: Floats
    upper: Floats

    @staticmethod
    def of_arrival(period: Period) -> Range:
        first = period.problem.first
        return Range(first.lower.base[period.arrival], first.upper.base[period.arrival])

    @staticmethod
    def free(size: int) -> Range:
        return Range(np.full(size, -np.inf), np.full(size, np.inf))


def steps_of(period: Period, allowed: Range) -> list[Step]:
    """The last is decided after the outcome. `allowed` limits the state that the period leaves."""
    problem = period.problem
    whole = joint_stage(problem)
    height, width = problem.first.matrix.shape
    columns = np.arange(len(whole.cost))
    rows = np.arange(len(whole.row_lower))
    arrival = columns[period.arrival]
    if not problem.decisions.size and not problem.first.integer.any():
        return [_step(period, whole, rows, arrival, np.delete(columns, arrival), allowed)]

    # A cost that depends on the outcome is paid after it.
    is_handed_on = whole.cost.varies
    is_handed_on[np.append(problem.technology.column, period.transition.column)] = True
    handed = np.flatnonzero(is_handed_on[:width])
    ones = Affine(np.ones(len(handed)))
    handing = AffineMatrix((len(handed), len(columns)), np.arange(len(handed)), handed, ones)
    is_early = (columns < width) & ~whole.cost.varies
    before = _step(
        replace(
            period,
            problem=replace(problem, offset=Affine.constant(0.0)),
            transition=handing,
            drift=Affine(np.zeros(len(handed))),
        ),
        replace(whole, cost=Affine(whole.cost.base * is_early)),
        rows[:height],
        arrival,
        np.delete(columns[:width], arrival),
        Range(whole.lower.base[handed], whole.upper.base[handed]),
    )
    later = replace(whole, cost=whole.cost.times((~is_early).astype(float)))
    return [before, _step(period, later, rows[height:], handed, columns[width:], allowed)]


def _step(
    period: Period, whole: Stage, rows: Integers, given: Integers, own: Integers, allowed: Range
) -> Step:
    """The program of these rows and of its `own` columns, when the columns `given` are the state."""
    width = len(whole.cost)
    stage, outgoing = _with_outgoing(period, _rows_of(whole, rows), own)
    stage = _simple_bounds(stage, own)
    order = np.append(outgoing, own[~np.isin(own, outgoing)])
    second = _columns_of(stage, order)
    lower = second.lower.base.copy()
    upper = second.upper.base.copy()
    np.maximum(lower[: len(outgoing)], allowed.lower, out=lower[: len(outgoing)])
    np.minimum(upper[: len(outgoing)], allowed.upper, out=upper[: len(outgoing)])
    lower, upper = whole_bounds(lower, upper, second.integer)
    state = _columns_of(stage, given)
    problem = Problem(
        first=_rows_of(state, rows[:0]),
        second=replace(second, lower=Affine(lower), upper=Affine(upper)),
        technology=state.matrix,
        uncertain=period.problem.uncertain,
        offset=period.problem.offset,
    )
    sources = np.where(order < width, order, -1)
    return Step(problem, outgoing=len(outgoing), sources=sources, units=np.ones(len(order)))


def _rows_of(stage: Stage, rows: Integers) -> Stage:
    """`rows` are in increasing order, and hold each cone whole or not at all."""
    cones = [cone for cone in stage.cones if cone.rows[0] in rows]
    return replace(
        stage,
        constraints=Layout([Block("row", (len(rows),))]),
        matrix=stage.matrix.take_rows(rows),
        row_lower=stage.row_lower.take(rows),
        row_upper=stage.row_upper.take(rows),
        cones=tuple(cone._replace(rows=np.searchsorted(rows, cone.rows)) for cone in cones),
    )


def _columns_of(stage: Stage, columns: Integers) -> Stage:
    matrix = stage.matrix
    place = np.full(len(stage.cost), -1)
    place[columns] = np.arange(len(columns))
    kept = np.flatnonzero(place[matrix.column] >= 0)
    shape = matrix.shape[0], len(columns)
    return replace(
        stage,
        variables=Layout([Block("column", (len(columns),))]),
        cost=stage.cost.take(columns),
        lower=stage.lower.take(columns),
        upper=stage.upper.take(columns),
        integer=stage.integer[columns],
        matrix=AffineMatrix(shape, matrix.row[kept], place[matrix.column[kept]], matrix.values.take(kept)),
    )


def _with_rows(stage: Stage, matrix: AffineMatrix, lower: Affine, upper: Affine) -> Stage:
    return replace(
        stage,
        matrix=replace(stage.matrix, shape=(stage.matrix.shape[0], matrix.shape[1])).above(matrix),
        row_lower=Affine.join([stage.row_lower, lower]),
        row_upper=Affine.join([stage.row_upper, upper]),
    )


def _with_outgoing(period: Period, stage: Stage, own: Integers) -> tuple[Stage, Integers]:
    """A column for each entry of the next state: one of its `own` that is that entry, or else a new one."""
    transition = period.transition
    size = transition.shape[0]
    width = len(stage.cost)
    is_alone = (np.bincount(transition.row, minlength=size) == 1) & (period.drift.base == 0)
    is_alone &= ~period.drift.varies
    is_plain = is_alone[transition.row] & (transition.values.base == 1) & ~transition.values.varies
    plain = np.flatnonzero(is_plain & np.isin(transition.column, own))
    plain = plain[np.unique(transition.column[plain], return_index=True)[1]]
    outgoing = np.full(size, -1)
    outgoing[transition.row[plain]] = transition.column[plain]

    copied = np.flatnonzero(outgoing < 0)
    count = len(copied)
    outgoing[copied] = width + np.arange(count)
    terms = transition.take_rows(copied)
    definitions = AffineMatrix(
        (count, width + count),
        np.append(terms.row, np.arange(count)),
        np.append(terms.column, outgoing[copied]),
        Affine.join([terms.values.times(-1.0), Affine(np.ones(count))]),
    )
    widened = replace(
        stage,
        cost=Affine.join([stage.cost, Affine(np.zeros(count))]),
        lower=Affine.join([stage.lower, Affine(np.full(count, -np.inf))]),
        upper=Affine.join([stage.upper, Affine(np.full(count, np.inf))]),
        integer=np.append(stage.integer, np.zeros(count, bool)),
    )
    drift = period.drift.take(copied)
    return _with_rows(widened, definitions, drift, drift), outgoing


def _simple_bounds(stage: Stage, own: Integers) -> Stage:
    """Uncertain bounds become rows, and certain rows of one of its `own` variables become bounds."""
    width = len(stage.cost)
    lower = np.where(stage.lower.varies, -np.inf, stage.lower.base)
    upper = np.where(stage.upper.varies, np.inf, stage.upper.base)
    moving = own[(stage.lower.varies | stage.upper.varies)[own]]
    if len(moving):
        identity = AffineMatrix(
            (len(moving), width), np.arange(len(moving)), moving, Affine(np.ones(len(moving)))
        )
        stage = _with_rows(stage, identity, stage.lower.take(moving), stage.upper.take(moving))

    matrix = stage.matrix
    is_bound = np.bincount(matrix.row, minlength=matrix.shape[0]) == 1
    is_bound &= ~(stage.row_lower.varies | stage.row_upper.varies)
    for cone in stage.cones:
        is_bound[cone.rows] = False
    is_fit = np.isin(matrix.column, own) & ~matrix.values.varies & (matrix.values.base != 0)
    is_bound[matrix.row[~is_fit]] = False
    terms = np.flatnonzero(is_bound[matrix.row])
    value = matrix.values.base[terms]
    ends = np.array([stage.row_lower.base, stage.row_upper.base])[:, matrix.row[terms]] / value
    np.maximum.at(lower, matrix.column[terms], np.where(value > 0, ends[0], ends[1]))
    np.minimum.at(upper, matrix.column[terms], np.where(value > 0, ends[1], ends[0]))
    is_free = np.isneginf(stage.row_lower.base) & np.isposinf(stage.row_upper.base)
    stage = replace(stage, lower=Affine(lower), upper=Affine(upper))
    return _rows_of(stage, np.flatnonzero(~is_bound & ~is_free))
