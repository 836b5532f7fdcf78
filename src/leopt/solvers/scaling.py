"""Rescale a problem by powers of two, so that no tolerance depends on the user's units."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Problem, Stage, sums

_LEAST = 2.0**-8  # a size well clear of the solvers' tolerances
_ENDLESS = 1e15  # a scaled limit beyond this is no limit: sums with it would lose every other term


def _log_mean(groups: Integers, logs: Floats, size: int) -> Floats:
    return sums(groups, logs, size) / np.maximum(np.bincount(groups, minlength=size), 1)


def _is_real(sizes: Floats, largest: Floats | float) -> Booleans:
    """False for what is left when terms cancel: tiny both in itself and beside the largest of its kind."""
    return sizes > np.minimum(1e-10, 1e-11 * largest)


def _unit(sizes: Floats, low: float, high: float) -> float:
    """The unit that puts a middling size between `low` and `high`, or less if the least size needs it.

    Too large a unit hides real numbers below a tolerance, which gives wrong answers where too small a one
    gives errors. The middle is taken over distinct orders of magnitude, so a repeated big-M counts once.
    """
    sizes = sizes[np.isfinite(sizes)]
    orders = 2.0 ** np.unique(np.log2(sizes[_is_real(sizes, sizes.max(initial=0))]).round())
    if not len(orders):
        return 1.0
    middle = orders[(len(orders) - 1) // 2]
    return float(min(middle / min(max(middle, low), high), orders[0] / _LEAST))


def _scaled_limit(limit: Affine, factor: Floats, absent: float) -> Affine:
    limit = limit.times(factor)
    is_endless = np.sign(absent) * limit.base >= _ENDLESS
    is_endless[limit.slot] = False
    return replace(limit, base=np.where(is_endless, absent, limit.base))


def _scaled_matrix(matrix: AffineMatrix, rows: Floats, columns: Floats) -> AffineMatrix:
    return matrix.with_values(matrix.values.times(rows[matrix.row] * columns[matrix.column]))


@dataclass(frozen=True)
class Scaling:
    """The user's variables are `columns` times the scaled ones, and their objective `cost` times.

    Scaled constraints are `rows` times the user's. Both vectors list the first stage, then the second.
    """

    rows: Floats
    columns: Floats
    cost: float

    @staticmethod
    def fit(problem: Problem, outcomes: Floats) -> Scaling:
        """Geometric scaling of the matrix, then one factor for all quantities and one for all costs."""
        first, second, technology = problem.first, problem.second, problem.technology
        typical = outcomes[:: max(len(outcomes) // 16, 1)]

        def sizes(*vectors: Affine) -> Floats:
            return np.concatenate(
                [abs(v.at(typical)).mean(0) if v.is_uncertain else abs(v.base) for v in vectors]
            )

        m, n = first.matrix.shape
        rows, columns = np.zeros(m + second.matrix.shape[0]), np.zeros(n + second.matrix.shape[1])
        row = np.concatenate([first.matrix.row, m + technology.row, m + second.matrix.row])
        column = np.concatenate([first.matrix.column, technology.column, n + second.matrix.column])
        size = sizes(first.matrix.values, technology.values, second.matrix.values)
        largest = np.zeros(len(rows))
        np.maximum.at(largest, row, size)
        counts = _is_real(size, largest[row])
        row, column, logs = row[counts], column[counts], np.log2(size[counts])

        # The rows of a cone share one scale.
        tied, integer = np.arange(len(rows)), np.concatenate([first.integer, second.integer])
        for cone in [cone.rows for cone in first.cones] + [m + cone.rows for cone in second.cones]:
            tied[cone] = cone[0]
        # An integer keeps its unit. It must not pull its neighbours toward a big-M that it multiplies.
        is_mixed = (sums(tied[row], ~integer[column], len(rows)) > 0)[tied]
        counts = ~(integer[column] & is_mixed[row])
        row, column, logs = row[counts], column[counts], logs[counts]
        for _ in range(4):
            rows = -_log_mean(tied[row], logs + columns[column], len(rows))[tied]
            columns = np.where(integer, 0.0, -_log_mean(column, logs + rows[row], len(columns)))
        rows, columns = 2.0 ** rows.round(), 2.0 ** columns.round()

        scalable = is_mixed | (np.bincount(tied[row], minlength=len(rows)) == 0)[tied]
        limits = np.array(
            [sizes(first.row_lower, second.row_lower), sizes(first.row_upper, second.row_upper)]
        )
        bounds = np.array([sizes(first.lower, second.lower), sizes(first.upper, second.upper)])
        shrink = _unit(np.append((limits * rows)[:, scalable], (bounds / columns)[:, ~integer]), 16, 4096)
        rows, columns = np.where(scalable, rows / shrink, rows), np.where(integer, 1.0, columns * shrink)
        return Scaling(rows, columns, _unit(sizes(first.cost, second.cost) * columns, 16, 16))

    def apply(self, problem: Problem) -> Problem:
        m, n = problem.first.matrix.shape

        def scaled(stage: Stage, rows: Floats, columns: Floats) -> Stage:
            return replace(
                stage,
                cost=stage.cost.times(columns / self.cost),
                lower=_scaled_limit(stage.lower, 1 / columns, -np.inf),
                upper=_scaled_limit(stage.upper, 1 / columns, np.inf),
                matrix=_scaled_matrix(stage.matrix, rows, columns),
                row_lower=_scaled_limit(stage.row_lower, rows, -np.inf),
                row_upper=_scaled_limit(stage.row_upper, rows, np.inf),
            )

        return replace(
            problem,
            first=scaled(problem.first, self.rows[:m], self.columns[:n]),
            second=scaled(problem.second, self.rows[m:], self.columns[n:]),
            technology=_scaled_matrix(problem.technology, self.rows[m:], self.columns[:n]),
            offset=problem.offset.times(1 / self.cost),
            template=None,
        )
