"""Quadratic costs, which a `Stage` holds as rotated cones, read back as squares of rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leopt.core import Floats, Integers, Problem, Stage, sums


@dataclass(frozen=True, kw_only=True)
class Squares:
    """A stage in which each variable that only bounds a sum of squares from above is held at zero."""

    stage: Stage
    curvature: Floats
    """Of the cost in each row's activity, about its lower limit."""
    rows: Integers
    owners: Integers
    """The variable that each of those rows' squares belongs to,"""
    shares: Floats
    """and its factor there."""

    def totals(self, departures: Floats) -> Floats:
        """Those variables' least values, and zero for the others, from each row less its lower limit."""
        return sums(self.owners, self.shares * departures[..., self.rows] ** 2, len(self.stage.cost))

    @staticmethod
    def find(stage: Stage, linked_rows: Integers, linked_columns: Integers) -> Squares | None:
        """None if a cone is anything else. The other stage reaches the linked rows and columns."""
        matrix = stage.matrix
        size, width = matrix.shape
        is_plain = ~stage.row_lower.varies & ~np.isin(np.arange(size), linked_rows)
        lengths = np.bincount(matrix.row, minlength=size)
        entry = np.zeros(size, np.int64)
        entry[matrix.row] = np.arange(len(matrix.row))
        is_free = (stage.lower.base <= 0) & ~stage.lower.varies & np.isinf(stage.upper.base)
        is_free &= (np.bincount(matrix.column, minlength=width) == 1) & ~np.isin(
            np.arange(width), linked_columns
        )
        is_free &= (stage.cost.base > 0) & ~stage.cost.varies
        is_free[matrix.column[matrix.values.varies | (matrix.values.base <= 0)]] = False
        owners = np.full(size, -1)
        shares = np.zeros(size)
        heads = np.zeros(size, bool)
        for cone in stage.cones:
            if cone.kind != "rotated":
                return None
            constant, top = sorted(cone.rows[:2], key=lambda row: lengths[row])
            height = -stage.row_lower.base[constant]
            if not (
                is_plain[cone.rows[:2]].all() and lengths[constant] == 0 and lengths[top] == 1 and height > 0
            ):
                return None
            if stage.row_lower.base[top] or not is_free[matrix.column[entry[top]]]:
                return None
            heads[cone.rows[:2]] = True
            owners[cone.rows[2:]] = matrix.column[entry[top]]
            shares[cone.rows[2:]] = 1 / (height * matrix.values.base[entry[top]])
        rows = np.flatnonzero(owners >= 0)
        curvature = np.zeros(size)
        curvature[rows] = 2 * shares[rows] * stage.cost.base[owners[rows]]
        is_owner = np.isin(np.arange(width), owners)
        stage = replace(
            stage,
            cones=(),
            lower=replace(stage.lower, base=np.where(is_owner, 0.0, stage.lower.base)),
            upper=replace(stage.upper, base=np.where(is_owner, 0.0, stage.upper.base)),
            row_lower=replace(stage.row_lower, base=np.where(heads, -np.inf, stage.row_lower.base)),
        )
        return Squares(stage=stage, curvature=curvature, rows=rows, owners=owners[rows], shares=shares[rows])


def squares_of(problem: Problem) -> tuple[Squares, Squares] | None:
    """Of the first and the second stage."""
    nothing = np.zeros(0, np.int64)
    first = Squares.find(problem.first, nothing, problem.technology.column)
    second = Squares.find(problem.second, problem.technology.row, nothing)
    return (first, second) if first and second else None
