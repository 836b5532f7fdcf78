"""How large a problem's data typically are, which is all that scaling needs to know."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Booleans, Cone, Floats, Integers, Problem, maxima, sums
from leopt.core.problem import joint_matrix

_SAMPLE = 16  # scenarios
_LEVEL = 2.0**10  # times its spread, from which an uncertain limit is mostly a fixed level
_NOISE = 1e-13
_INWARD = np.array([[1.0], [-1.0]])


class Limits(NamedTuple):
    """The lower and the upper limits of rows or of variables: each array has shape `(2, n)`."""

    size: Floats
    is_uncertain: Booleans
    is_forcing: Booleans
    """Whether it rules out zero. One that does not may be any loose number."""

    @property
    def is_real(self) -> Booleans:
        return self.is_uncertain | self.is_forcing


@dataclass(frozen=True)
class Sizes:
    """The typical absolute values of a problem's data, with the first stage before the second."""

    row: Integers
    column: Integers
    coefficient: Floats
    limits: Limits
    bounds: Limits
    cost: Floats
    integer: Booleans
    cones: list[Cone]

    @staticmethod
    def of(problem: Problem, outcomes: Floats) -> Sizes:
        first = problem.first
        second = problem.second
        technology = problem.technology
        typical = outcomes[:: max(len(outcomes) // _SAMPLE, 1)]

        def sizes(*vectors: Affine) -> Floats:
            return np.concatenate(
                [abs(v.at(typical)).mean(0) if v.is_uncertain else abs(v.base) for v in vectors]
            )

        def limits(*vectors: Affine, shift: Floats | None = None) -> Limits:
            """Of each stage's lower limits, and then of its upper ones. A `shift` may cancel most of one."""
            joined = Affine.join(vectors)
            is_uncertain = joined.varies
            is_forcing = joined.base.reshape(2, -1) * _INWARD > 0
            values = joined.at(typical) if joined.is_uncertain else joined.base[None]
            size = abs(values).mean(axis=0)
            if shift is not None:
                rest = abs(values - np.tile(shift, 2)).mean(axis=0)
                size = np.where(_LEVEL * rest < size, rest, size)
            # Times of day, counted from 1970, matter by their differences.
            spread = np.ptp(values[:, is_uncertain], axis=0)
            is_level = spread > _NOISE * size[is_uncertain]
            size[is_uncertain] = np.minimum(size[is_uncertain], np.where(is_level, _LEVEL * spread, np.inf))
            return Limits(size.reshape(2, -1), is_uncertain.reshape(2, -1), is_forcing)

        m = len(first.row_lower)
        matrix = joint_matrix(problem)
        row = matrix.row
        column = matrix.column
        integer = np.concatenate([first.integer, second.integer])
        shift = None
        if integer.any():  # in `x >= d - M * (1 - open)`, the limit is `d - M`, and the quantity is `d`
            values = matrix.values.base
            largest = maxima(row, abs(values) * integer[column], matrix.shape[0])
            is_big = integer[column] & (abs(values) > largest[row] / 2)
            shift = sums(row[is_big], values[is_big], len(largest))
        return Sizes(
            row=row,
            column=column,
            coefficient=sizes(first.matrix.values, technology.values, second.matrix.values),
            limits=limits(first.row_lower, second.row_lower, first.row_upper, second.row_upper, shift=shift),
            bounds=limits(first.lower, second.lower, first.upper, second.upper),
            cost=sizes(first.cost, second.cost),
            integer=integer,
            cones=[*first.cones, *(cone._replace(rows=m + cone.rows) for cone in second.cones)],
        )
