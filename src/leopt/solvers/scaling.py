"""Rescale a problem by powers of two, so that no tolerance depends on the user's units."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Floats, Integers, Problem, Stage, sums

_NOISE = 1e-15  # relative to the largest of its kind, what is left when terms cancel
_LEAST, _MOST = 2.0**-8, 2.0**30  # sizes well clear of the solvers' tolerances, and of rounding


def _log_mean(groups: Integers, logs: Floats, size: int) -> Floats:
    return sums(groups, logs, size) / np.maximum(np.bincount(groups, minlength=size), 1)


def _unit(sizes: Floats, low: float, high: float) -> float:
    """The unit that puts a middling size between `low` and `high`, or less if the least size needs it.

    Too large a unit hides real numbers below a tolerance, which gives wrong answers where too small a one
    gives errors. The middle is taken over distinct orders of magnitude, so a repeated big-M counts once.
    """
    sizes = sizes[np.isfinite(sizes)]
    orders = 2.0 ** np.unique(np.log2(sizes[sizes > 1e-300 + _NOISE * sizes.max(initial=0)]).round())
    if not len(orders):
        return 1.0
    middle = orders[(len(orders) - 1) // 2]
    return float(min(middle / min(max(middle, low), high), max(orders[0] / _LEAST, orders[-1] / _MOST)))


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
        counts = size > 1e-10 * largest[row]  # anything smaller is rounding noise
        row, column, logs = row[counts], column[counts], np.log2(size[counts])

        integer = np.concatenate([first.integer, second.integer])
        cones = [cone.rows for cone in first.cones] + [m + cone.rows for cone in second.cones]
        if not cones:  # a cone ties its rows' scales together, and Clarabel scales them itself
            for _ in range(4):
                rows = -_log_mean(row, logs + columns[column], len(rows))
                columns = np.where(integer, 0.0, -_log_mean(column, logs + rows[row], len(columns)))
        rows, columns = 2.0 ** rows.round(), 2.0 ** columns.round()

        if not cones and not integer.any():
            limits = [sizes(first.row_lower, second.row_lower), sizes(first.row_upper, second.row_upper)]
            bounds = [sizes(first.lower, second.lower), sizes(first.upper, second.upper)]
            shrink = _unit(np.append(np.multiply(limits, rows), np.divide(bounds, columns)), 16, 4096)
            rows, columns = rows / shrink, columns * shrink
        return Scaling(rows, columns, _unit(sizes(first.cost, second.cost) * columns, 16, 16))

    def apply(self, problem: Problem) -> Problem:
        m, n = problem.first.matrix.shape

        def scaled(stage: Stage, rows: Floats, columns: Floats) -> Stage:
            return replace(
                stage,
                cost=stage.cost.times(columns / self.cost),
                lower=stage.lower.times(1 / columns),
                upper=stage.upper.times(1 / columns),
                matrix=_scaled_matrix(stage.matrix, rows, columns),
                row_lower=stage.row_lower.times(rows),
                row_upper=stage.row_upper.times(rows),
            )

        return replace(
            problem,
            first=scaled(problem.first, self.rows[:m], self.columns[:n]),
            second=scaled(problem.second, self.rows[m:], self.columns[n:]),
            technology=_scaled_matrix(problem.technology, self.rows[m:], self.columns[:n]),
            offset=problem.offset.times(1 / self.cost),
            template=None,
        )
