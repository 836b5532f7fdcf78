"""The expressions that limits measure, as rows apart from the second stage."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leopt.core import Affine, AffineMatrix, Booleans, Floats, Problem, maxima, sums
from leopt.core.limit import CompiledLimit, LimitValue, LimitValues, spans
from leopt.core.problem import rows_named
from leopt.core.program import FEASIBILITY, leeway
from leopt.solvers.product import Product

_SAMPLE = 16  # scenarios, that show how large an uncertain coefficient is
_LENIENT = 2 * FEASIBILITY  # a solver's own tolerance, and as much again for blending its answers


@dataclass(frozen=True)
class LimitRows:
    """The measure of `technology x + matrix y + constant` is at most `level`, entry by entry.

    `unit` times a row is the user's expression. It is negative for `at_least`.
    """

    limits: tuple[CompiledLimit, ...]
    technology: AffineMatrix
    matrix: AffineMatrix
    constant: Affine
    level: Floats
    unit: Floats

    @staticmethod
    def of(problem: Problem) -> LimitRows:
        """In the user's units."""
        second = problem.second
        for group in problem.chance:
            if rows_named(second.constraints, group.constraints)[second.matrix.row].any():
                problem.refuse_limits(
                    f"A model whose chance constraint `{group.name}` has second-stage variables or atoms",
                    "both would tie its second stages together. Write the chance constraint on the decision "
                    "alone, as in `stock >= demand`, or replace it by a Limit with risk=CVaR(probability).",
                )
        places = (second.constraints.by_name[limit.block.name][1] for limit in problem.limits)
        rows = np.concatenate([np.arange(place.start, place.stop) for place in places])
        sign = np.concatenate([np.full(limit.block.size, limit.sign) for limit in problem.limits])
        return LimitRows(
            limits=problem.limits,
            technology=problem.technology.take_rows(rows),
            matrix=second.matrix.take_rows(rows),
            constant=second.row_upper.take(rows).times(-1.0),
            level=sign * np.concatenate([limit.level.base for limit in problem.limits]),
            unit=sign,
        )

    def __len__(self) -> int:
        return len(self.level)

    def scaled(self, columns: Floats, outcomes: Floats) -> LimitRows:
        """For variables that are the present ones over `columns`. Each row's largest coefficient nears 1."""
        first, second = np.split(columns, [self.technology.shape[1]])
        typical = outcomes[:: max(len(outcomes) // _SAMPLE, 1)]
        largest = np.zeros(len(self))
        for matrix, units in ((self.technology, first), (self.matrix, second)):
            sizes = abs(matrix.values.at(typical)).mean(axis=0) * units[matrix.column]
            largest = np.maximum(largest, maxima(matrix.row, sizes, len(self)))
        shrink = 2.0 ** np.log2(np.where(largest > 0, largest, 1.0)).round()

        def rescaled(matrix: AffineMatrix, units: Floats) -> AffineMatrix:
            return matrix.with_values(matrix.values.times(units[matrix.column] / shrink[matrix.row]))

        return replace(
            self,
            technology=rescaled(self.technology, first),
            matrix=rescaled(self.matrix, second),
            constant=self.constant.times(1 / shrink),
            level=self.level / shrink,
            unit=self.unit * shrink,
        )

    @cached_property
    def _products(self) -> tuple[Product, Product]:
        return Product(self.technology), Product(self.matrix)

    def _columns(self, x: Floats, points: Floats) -> tuple[Floats, Floats]:
        return x[:, : self.technology.shape[1]].T, points[:, : self.matrix.shape[1]].T

    def values(self, outcomes: Floats, x: Floats, points: Floats) -> Floats:
        """Shape `(n, entries)`. `x` has a row for each outcome or one for all, and `points` one for each."""
        pairs = zip(self._products, self._columns(x, points), strict=True)
        first, second = (product.of(outcomes, columns) for product, columns in pairs)
        return np.asarray(first + second + self.constant.columns(outcomes)).T

    def sizes(self, outcomes: Floats, x: Floats, points: Floats) -> Floats:
        """Likewise, the total size of the terms with variables."""
        pairs = zip(self._products, self._columns(x, points), strict=True)
        first, second = (product.sizes(outcomes, columns) for product, columns in pairs)
        return np.asarray(first + second).T

    def readings(self, outcomes: Floats, x: Floats, points: Floats) -> Floats:
        """Those of an `Evaluation`."""
        values = self.values(outcomes, x, points)
        return np.stack([values, np.broadcast_to(self.level, values.shape)], axis=1) * self.unit

    def measured(self, values: Floats, weights: Floats) -> Floats:
        """Each entry's mean or risk value."""
        own = (
            limit.measure(values[:, span] * self.unit[span], weights) for limit, span in spans(self.limits)
        )
        return np.concatenate(list(own)) / self.unit

    def broken(self, measured: Floats, sizes: Floats) -> Booleans:
        """`sizes` are the mean ones."""
        return ~(measured - self.level <= _LENIENT * leeway(sizes))

    def at_mean(self, mean: Floats) -> tuple[Floats, Floats]:
        """Of a mean: the coefficients of `technology`, and what the variables' terms may add up to."""
        return self.technology.values.at(mean), self.level - self.constant.at(mean)

    def reported(self, measured: Floats, prices: Floats | None) -> LimitValues:
        """Of a solution. `prices` are the changes in its objective, in the user's units and sense."""
        return LimitValues(
            LimitValue.of(
                limit,
                value=(measured * self.unit)[span],
                level=limit.level.base,
                met=np.ones(limit.block.size, bool),
                price=None if prices is None else prices[span],
            )
            for limit, span in spans(self.limits)
        )


def column_sums(matrix: AffineMatrix, factors: Floats | float, width: int) -> Affine:
    """The total of each column's coefficients, each times its factor, in a vector of this `width`."""
    values = matrix.values.times(factors)
    return replace(values, base=sums(matrix.column, values.base, width), slot=matrix.column[values.slot])


def plus(one: Affine, other: Affine) -> Affine:
    joined = Affine.join([one, other])
    return replace(joined, base=one.base + other.base, slot=np.append(one.slot, other.slot))
