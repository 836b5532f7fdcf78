"""The rows of a chance constraint as one-sided inequalities."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Chance, Floats, Integers, Problem, sums
from leopt.core.problem import rows_named, without_constraints
from leopt.core.program import FEASIBILITY, ROUNDING
from leopt.solvers.instance import Instance

_BLOCK = 1_000_000  # coefficients
MISSED = 5 * FEASIBILITY  # a solver's answer must not count as a violation


def rows_of(problem: Problem, group: Chance) -> Integers:
    return np.flatnonzero(rows_named(problem.second.constraints, set(group.constraints)))


def without_groups(problem: Problem, groups: Sequence[Chance]) -> Problem:
    """The problem without these groups and their rows."""
    others = tuple(group for group in problem.chance if group not in groups)
    return replace(without_constraints(problem, _names(groups)), chance=others)


def without(instance: Instance, groups: Sequence[Chance]) -> Instance:
    """The same for an instance."""
    if not groups:
        return instance
    problem = instance.problem
    scaling = instance.scaling
    is_kept = ~rows_named(problem.second.constraints, _names(groups))
    scales = scaling.rows[np.append(np.ones(len(problem.first.row_lower), bool), is_kept)]
    return replace(instance, problem=without_groups(problem, groups), scaling=replace(scaling, rows=scales))


def _names(groups: Sequence[Chance]) -> set[str]:
    return {name for group in groups for name in group.constraints}


@dataclass(frozen=True)
class Sides:
    """The `k` inequalities `technology x + matrix y >= limit` of `group`. `rows` are where they come from."""

    group: Chance
    rows: Integers
    technology: AffineMatrix
    matrix: AffineMatrix
    limit: Affine
    integer: Booleans
    """Of the first-stage variables."""

    @staticmethod
    def of(problem: Problem, group: Chance) -> Sides:
        second = problem.second
        own = rows_of(problem, group)
        lower, upper = (own[np.isfinite(limit.base[own])] for limit in (second.row_lower, second.row_upper))

        def sided(matrix: AffineMatrix) -> AffineMatrix:
            turned = matrix.take_rows(upper)
            return matrix.take_rows(lower).above(turned.with_values(turned.values.times(-1.0)))

        limit = Affine.join([second.row_lower.take(lower), second.row_upper.take(upper).times(-1.0)])
        return Sides(
            group,
            np.append(lower, upper),
            sided(problem.technology),
            sided(second.matrix),
            limit,
            problem.first.integer,
        )

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def has_recourse(self) -> bool:
        return len(self.matrix.row) > 0

    @property
    def is_right_hand(self) -> bool:
        """Whether only the limits differ between scenarios."""
        return not (self.has_recourse or self.technology.values.is_uncertain)

    def entries(self, outcomes: Floats, width: int) -> tuple[Integers, Integers, Floats]:
        """Rows, columns and values in an extensive form with `width` first-stage columns, `k` rows each."""
        technology = self.technology
        matrix = self.matrix
        s = np.arange(len(outcomes))[:, None]
        return (
            np.append(technology.row + len(self) * s, matrix.row + len(self) * s),
            np.append(technology.column + 0 * s, width + matrix.column + matrix.shape[1] * s),
            np.append(technology.values.at(outcomes), matrix.values.at(outcomes)),
        )

    def shortfalls(self, outcomes: Floats, x: Floats) -> tuple[Floats, Floats]:
        """Without recourse: by how much each side is missed, `(n, k)`, and how much of that is rounding.

        `x` has a row for each outcome, or one for all.
        """
        technology = self.technology
        limit = self.limit.at(outcomes)
        used, room = np.empty((2, *limit.shape))
        # Whole numbers are exact, so a big-M that one multiplies buys no room.
        shares = np.where(self.integer[technology.column], ROUNDING, MISSED)
        step = 1 + _BLOCK // (1 + len(technology.row))
        for block in (slice(start, start + step) for start in range(0, len(outcomes), step)):
            own = x if len(x) == 1 else x[block]
            terms = technology.values.at(outcomes[block]) * own[:, technology.column]
            used[block] = sums(technology.row, terms, len(self))
            room[block] = sums(technology.row, shares * abs(terms), len(self))
        return limit - used, MISSED + room

    def violated(self, outcomes: Floats, x: Floats) -> Booleans:
        return np.asarray(np.greater(*self.shortfalls(outcomes, x)).any(axis=1))
