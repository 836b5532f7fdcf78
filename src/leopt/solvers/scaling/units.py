"""Rescale a problem by powers of two, so that no tolerance depends on the user's units."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Integers, Problem, Stage, sums
from leopt.solvers.scaling.sizes import Sizes

_COST = 16.0  # a middling cost, after scaling
_EVEN = 20.0  # doublings from the least size of a kind to the largest, within which the solvers are at ease
_LEAST = 2.0**-8  # a size well clear of the solvers' tolerances
_ENDLESS = 1e15  # a scaled limit beyond this is no limit: sums with it would lose every other term
# How users of other solvers write infinity: as exactly the first, or as the second or more.
_CUSTOMARY_INFINITY = 1e20
_NO_LIMIT = 1e30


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


def _geometric(sizes: Sizes) -> tuple[Floats, Floats]:
    """A few passes that centre each row's and column's coefficients, then one unit for all quantities."""
    integer = sizes.integer
    rows = np.zeros(sizes.limits.size.shape[1])
    columns = np.zeros(len(integer))
    np.maximum.at(rows, sizes.row, sizes.coefficient)
    counts = _is_real(sizes.coefficient, rows[sizes.row])
    tied = np.arange(len(rows))
    for cone in sizes.cones:  # its rows share one scale
        tied[cone.rows] = cone.rows[0]
    row = tied[sizes.row]
    # An integer keeps its unit. It must not pull its neighbours toward a big-M that it multiplies.
    is_mixed = (sums(row, counts & ~integer[sizes.column], len(rows)) > 0)[tied]
    counts &= ~(integer[sizes.column] & is_mixed[row])
    row = row[counts]
    column = sizes.column[counts]
    logs = np.log2(sizes.coefficient[counts])
    rows[:] = 0.0
    for _ in range(4 if logs.any() else 0):
        rows = -_log_mean(row, logs + columns[column], len(rows))[tied]
        columns = np.where(integer, 0.0, -_log_mean(column, logs + rows[row], len(columns)))
    rows = 2.0 ** rows.round()
    columns = 2.0 ** columns.round()

    scalable = is_mixed | (np.bincount(row, minlength=len(rows)) == 0)[tied]
    limits = (sizes.limits.size * rows)[:, scalable]
    bounds = (sizes.bounds.size / columns)[:, ~integer]
    shrink = _unit(np.append(limits, bounds), 16, 4096)
    return np.where(scalable, rows / shrink, rows), np.where(integer, 1.0, columns * shrink)


def _spread(sizes: Floats) -> float:
    """In doublings."""
    sizes = sizes[(sizes > 0) & (sizes < np.inf)]
    return math.log2(sizes.max()) - math.log2(sizes.min()) if len(sizes) else 0.0


def _is_even(sizes: Sizes, rows: Floats, columns: Floats) -> bool:
    """Whether these factors bring each kind of size together. A square has its own unit, which they miss."""
    if any(cone.kind == "rotated" for cone in sizes.cones):
        return False
    entries = sizes.coefficient * rows[sizes.row] * columns[sizes.column]
    limits = sizes.limits.size * rows
    bounds = sizes.bounds.size / columns
    spreads = _spread(np.append(limits, bounds)), _spread(sizes.cost * columns), _spread(entries)
    if max(spreads) <= _EVEN:
        return True
    # A loose limit, a big-M or a penalty is no reason by itself: no choice of units removes it.
    is_loose = sizes.integer[sizes.column] & (entries > 1)
    real = np.append(limits[sizes.limits.is_real], bounds[sizes.bounds.is_real])
    are_close = _spread(entries[~is_loose]) <= 2 and _spread(real) <= _EVEN / 2
    return are_close and min(spreads[:2]) <= _EVEN / 2 and len(real) > 0


def _scaled_limit(limit: Affine, factor: Floats, absent: float, keep_far: bool) -> Affine:
    reach = np.sign(absent) * limit.base
    if keep_far:
        is_endless = (reach == _CUSTOMARY_INFINITY) | (reach >= _NO_LIMIT)
    else:
        is_endless = reach >= _ENDLESS / factor
    limit = limit.times(factor)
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
    def fit(problem: Problem, outcomes: Floats, thorough: bool = False) -> Scaling:
        """Geometric scaling where that leaves all sizes close, and otherwise or if `thorough`, a full fit."""
        sizes = Sizes.of(problem, outcomes)
        rows, columns = _geometric(sizes)
        if thorough or not _is_even(sizes, rows, columns):
            from leopt.solvers.scaling.equilibration import equilibrate  # it loads SciPy

            rows, columns = (2.0**logs for logs in equilibrate(sizes))
        return Scaling(rows, columns, _unit(sizes.cost * columns, _COST, _COST))

    def neutral(self) -> Scaling:
        return Scaling(np.ones_like(self.rows), np.ones_like(self.columns), 1.0)

    def apply(self, problem: Problem, keep_far_limits: bool = False) -> Problem:
        """Dropping far limits relaxes the problem, and the gate notices if that matters."""
        m, n = problem.first.matrix.shape
        limit = partial(_scaled_limit, keep_far=keep_far_limits)

        def scaled(stage: Stage, rows: Floats, columns: Floats) -> Stage:
            return replace(
                stage,
                cost=stage.cost.times(columns / self.cost),
                lower=limit(stage.lower, 1 / columns, -np.inf),
                upper=limit(stage.upper, 1 / columns, np.inf),
                matrix=_scaled_matrix(stage.matrix, rows, columns),
                row_lower=limit(stage.row_lower, rows, -np.inf),
                row_upper=limit(stage.row_upper, rows, np.inf),
            )

        return replace(
            problem,
            first=scaled(problem.first, self.rows[:m], self.columns[:n]),
            second=scaled(problem.second, self.rows[m:], self.columns[n:]),
            technology=_scaled_matrix(problem.technology, self.rows[m:], self.columns[:n]),
            offset=problem.offset.times(1 / self.cost),
            template=None,
        )
