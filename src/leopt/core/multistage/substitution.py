"""Rewrites a period in terms of an autoregression's memory and innovations.

The intercepts take the places of the outcomes in ξ, so every coefficient keeps its terms. What the memory
adds to a right-hand side moves to the left, as a coefficient of the memory's new first-stage variables.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Booleans, Floats, Integers, sums
from leopt.core.errors import ModelError
from leopt.core.layout import Block, Layout
from leopt.core.multistage.period import Period
from leopt.core.problem import Problem, Stage


def multiplying(model: Period) -> Booleans:
    """Which uncertain entries multiply a variable, as a price or a yield does."""
    problem = model.problem
    matrices = problem.second.matrix, problem.technology, model.transition
    vectors = [problem.first.cost, problem.second.cost, *(matrix.values for matrix in matrices)]
    return np.isin(np.arange(problem.uncertain.size), np.concatenate([one.entry for one in vectors]))


@dataclass(frozen=True)
class Substitution:
    """Of `intercept + multiplier * (slopes @ memory)` for the outcome, as in `Autoregression`."""

    memory: Layout
    limits: tuple[Floats, Floats]
    slopes: Floats
    scaled: Integers

    def applied(self, model: Period, older: Integers, keep: Floats, source: Integers, gain: Floats) -> Period:
        """The last four arguments say what the period leaves of the memory, as in `Recall`."""
        self._check(model)
        size = self.memory.size
        width = len(model.problem.first.cost)
        places = np.arange(size)
        drift = Affine.join([model.drift, Affine(np.zeros(size), places, source, gain)])
        old = model.transition
        shape = len(drift), old.shape[1] + size
        moved = AffineMatrix(shape, old.row, old.column + size * (old.column >= width), old.values)
        kept = AffineMatrix(shape, len(model.drift) + places, width + older, Affine(keep))
        return Period(
            problem=self._problem(model.problem),
            incoming=Layout([*model.incoming.blocks, *self.memory.blocks]),
            outgoing=Layout([*model.outgoing.blocks, *self.memory.blocks]),
            transition=_total(shape, moved, kept, self._effect(drift, width)),
            drift=drift,
        )

    def _check(self, model: Period) -> None:
        wrong = multiplying(model) & self.slopes.any(axis=1)
        if wrong.any():
            raise ModelError(
                f"{model.problem.uncertain.names[wrong.argmax()]} multiplies a variable, so the cost to go "
                "is not convex in its past values.",
                hint="Fit the Prescriber with this model, and it learns a Markov chain for that entry.",
            )
        for name in self.memory.by_name.keys() & model.problem.first.variables.by_name.keys():
            raise ModelError(f"The process needs the name {name!r} for its memory. Rename the model's.")

    def _effect(self, vector: Affine, width: int) -> AffineMatrix:
        """What the memory adds to `vector`, in the columns after `width`. Its positions may repeat."""
        term, column = np.nonzero(self.slopes[vector.entry])
        entry = vector.entry[term]
        value = vector.coefficient[term] * self.slopes[entry, column]
        is_scaled = np.isin(entry, self.scaled)
        multiplier = len(self.slopes) + np.searchsorted(self.scaled, entry[is_scaled])
        values = Affine(
            np.where(is_scaled, 0.0, value), np.flatnonzero(is_scaled), multiplier, value[is_scaled]
        )
        return AffineMatrix(
            (len(vector), width + self.memory.size), vector.slot[term], width + column, values
        )

    def _problem(self, problem: Problem) -> Problem:
        is_moved = np.asarray(self.slopes.any(axis=1))
        problem = _with_one_moving_side(_with_bounds_as_rows(problem, is_moved), is_moved)
        second = problem.second
        width = len(problem.first.cost)
        has_lower = np.isfinite(second.row_lower.base)
        sides = second.row_lower, _only(second.row_upper, ~has_lower, np.inf)
        effects = [self._effect(side.times(-1.0), width) for side in sides]
        multipliers = [Block("multiplier", (len(self.scaled),), auxiliary=True)] if len(self.scaled) else []
        return replace(
            problem,
            first=self._first(problem.first, self._effect(problem.offset, 0)),
            technology=_total(effects[0].shape, problem.technology, *effects),
            uncertain=Layout([*problem.uncertain.blocks, *multipliers]),
            support=None,
            template=None,
        )

    def _first(self, first: Stage, offset: AffineMatrix) -> Stage:
        size = self.memory.size
        blocks = [block._replace(auxiliary=True) for block in self.memory.blocks]
        return replace(
            first,
            variables=Layout([*first.variables.blocks, *blocks]),
            cost=Affine.join([first.cost, _gathered(offset.values, offset.column, size)]),
            lower=Affine.join([first.lower, Affine(self.limits[0])]),
            upper=Affine.join([first.upper, Affine(self.limits[1])]),
            integer=np.r_[first.integer, np.zeros(size, bool)],
            matrix=replace(first.matrix, shape=(first.matrix.shape[0], len(first.cost) + size)),
        )


def _gathered(vector: Affine, place: Integers, size: int) -> Affine:
    """The sums of the entries that have the same `place`."""
    return Affine(sums(place, vector.base, size), place[vector.slot], vector.entry, vector.coefficient)


def _total(shape: tuple[int, int], *parts: AffineMatrix) -> AffineMatrix:
    values = Affine.join([part.values for part in parts])
    cells = np.concatenate([part.row * shape[1] + part.column for part in parts])
    kept = np.flatnonzero((values.base != 0) | values.varies)
    cells, place = np.unique(cells[kept], return_inverse=True)
    return AffineMatrix(shape, *np.divmod(cells, shape[1]), _gathered(values.take(kept), place, len(cells)))


def _only(vector: Affine, is_kept: Booleans, absent: float) -> Affine:
    terms = is_kept[vector.slot]
    base = np.where(is_kept, vector.base, absent)
    return Affine(base, vector.slot[terms], vector.entry[terms], vector.coefficient[terms])


def _moves(vector: Affine, is_moved: Booleans) -> Booleans:
    return np.isin(np.arange(len(vector)), vector.slot[is_moved[vector.entry]])


def _with_rows(
    problem: Problem, names: list[str], technology: AffineMatrix, matrix: AffineMatrix, *sides: Affine
) -> Problem:
    second = problem.second
    second = replace(
        second,
        constraints=Layout([*second.constraints.blocks, *map(Block, names)]),
        matrix=second.matrix.above(matrix),
        row_lower=Affine.join([second.row_lower, sides[0]]),
        row_upper=Affine.join([second.row_upper, sides[1]]),
    )
    return replace(problem, second=second, technology=problem.technology.above(technology))


def _with_bounds_as_rows(problem: Problem, is_moved: Booleans) -> Problem:
    """A bound cannot hold a variable, so those that the memory moves become rows."""
    second = problem.second
    has_lower = _moves(second.lower, is_moved)
    has_upper = _moves(second.upper, is_moved)
    columns = np.flatnonzero(has_lower | has_upper)
    count = len(columns)
    freed = replace(
        second, lower=_only(second.lower, ~has_lower, -np.inf), upper=_only(second.upper, ~has_upper, np.inf)
    )
    return _with_rows(
        replace(problem, second=freed),
        [f"the bound of {second.variables.names[column]}" for column in columns],
        AffineMatrix((count, len(problem.first.cost))),
        AffineMatrix((count, len(second.cost)), np.arange(count), columns, Affine(np.ones(count))),
        _only(second.lower, has_lower, -np.inf).take(columns),
        _only(second.upper, has_upper, np.inf).take(columns),
    )


def _with_one_moving_side(problem: Problem, is_moved: Booleans) -> Problem:
    """A row whose two sides move differently becomes two rows."""
    second = problem.second
    lower = second.row_lower
    upper = second.row_upper
    widths = Affine.join([upper, lower.times(-1.0)])
    cells, place = np.unique(
        widths.slot % max(len(lower), 1) * len(is_moved) + widths.entry, return_inverse=True
    )
    row, entry = np.divmod(cells, len(is_moved))
    differs = is_moved[entry] & (sums(place, widths.coefficient, len(cells)) != 0)
    is_split = (
        np.isin(np.arange(len(lower)), row[differs]) & np.isfinite(lower.base) & np.isfinite(upper.base)
    )
    rows = np.flatnonzero(is_split)
    return _with_rows(
        replace(problem, second=replace(second, row_upper=_only(upper, ~is_split, np.inf))),
        [f"the upper side of {second.constraints.names[row]}" for row in rows],
        problem.technology.take_rows(rows),
        second.matrix.take_rows(rows),
        Affine(np.full(len(rows), -np.inf)),
        upper.take(rows),
    )
