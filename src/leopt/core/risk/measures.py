"""`CVaR` and `Downside`, which look at a tail, and `ChiSquare`, an ambiguity set of weights."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from leopt.core.arrays import Floats
from leopt.core.risk.base import Dual, Risk
from leopt.core.risk.costs import Costs, Reweighting

if TYPE_CHECKING:
    from leopt.core.evaluation import Evaluation

_LARGEST = 1e100  # so that a product of two stays finite
_MIN_TAIL = 10  # scenarios in a subsample's CVaR, since a tail of one or two would mislead


class TailRisk(Risk):
    """A measure that is the mean of `phi(value, threshold)` at the best threshold. It has two pieces."""

    def threshold(self, values: Any, weights: Any = None, maximize: bool = False) -> float:
        """The threshold at which the mean of `phi` is best: a value at risk, or `Downside`'s target."""
        sign = -1.0 if maximize else 1.0
        return sign * self._threshold(self._costs(values, weights, sign, None)[0], sign)

    @abstractmethod
    def phi(self, values: Any, threshold: float, maximize: bool = False) -> Floats:
        """Row by row. Whatever the threshold, its mean is never better than the risk value."""

    @abstractmethod
    def _threshold(self, costs: Costs, sign: float) -> float: ...


def _beyond(values: Any, threshold: float, maximize: bool) -> Floats:
    """How far each value lies on the bad side of the threshold, with the sign of that side."""
    return (np.minimum if maximize else np.maximum)(np.asarray(values, np.float64) - threshold, 0.0)


@dataclass(frozen=True)
class CVaR(TailRisk):
    """The conditional value at risk, or expected shortfall: the mean of the worst outcomes.

    The measure is `(1 - weight) mean + weight CVaR`, where CVaR is the mean of the worst `1 - level` of the
    probability. On your own numbers, `threshold(values, weights, maximize)` gives the value at risk, and the
    risk value is the mean of `phi(values, threshold, maximize)`. No other threshold gives a better mean.

    Args:
        level: From 0 to below 1. `CVaR(0.95)` is the mean of the highest 5% of costs, or of the lowest 5% of
            profits. A scenario on the edge of that tail counts in part.
        weight: From 0, for the mean alone, to 1.

    Raises:
        InputError: The level or the weight is out of range.
    """

    level: float
    weight: float = 1.0
    takes_tables: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check("level", 0, math.nextafter(1, 0), "at least 0 and below 1, as 0.95 for the worst 5%")
        self._check("weight", 0, 1, "a number from 0 to 1")

    def phi(self, values: Any, threshold: float, maximize: bool = False) -> Floats:
        tail = threshold + _beyond(values, threshold, maximize) / (1 - self.level)
        values = np.asarray(values, np.float64)
        finite = np.isfinite(values)  # a zero weight must not meet an infinity
        mixed = self.mean_share * np.where(finite, values, 0) + self.weight * np.where(finite, tail, 0)
        return np.where(finite, mixed, values)

    def _threshold(self, costs: Costs, sign: float = 1.0) -> float:
        order = costs.worst_first
        edge = np.searchsorted(np.cumsum(costs.weights[order]), (1 - self.level) * (1 + 1e-12))
        return float(costs.values[order[min(int(edge), len(order) - 1)]])

    @property
    def is_neutral(self) -> bool:
        return self.level == 0 or self.weight == 0

    @property
    def mean_share(self) -> float:
        return 1 - self.weight

    def appraise_rows(self, costs: Floats, weights: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        if not np.isfinite(costs).all():
            return super().appraise_rows(costs, weights, outcomes)
        order = np.argsort(-costs, axis=1, kind="stable")
        tail = np.minimum(weights[order].cumsum(axis=1) / (1 - self.level), 1.0)
        shifted = np.empty(costs.shape)
        np.put_along_axis(shifted, order, np.diff(tail, prepend=0.0), axis=1)
        shifted = self.mean_share * weights + self.weight * shifted
        return (shifted * costs).sum(axis=1), shifted

    def rows_in_tail(self, count: int) -> float:
        return math.inf if self.is_neutral else round(count * (1 - self.level), 6)

    def blended(self, share: float) -> CVaR:
        return replace(self, weight=share)

    def frontier_label(self, maximize: bool) -> str:
        return f"mean of the worst {100 * (1 - self.level):.4g}%"

    def shifted(self, amount: float) -> CVaR:
        return self

    def for_subsample(self, count: int) -> CVaR:
        return replace(self, level=min(self.level, max(1 - _MIN_TAIL / count, 0.5)))

    def duals(self, distances: Floats | None) -> list[Dual]:
        return [Dual(self.weight)]

    def best_duals(self, costs: Costs) -> Floats:
        return np.array([self._threshold(costs)])

    def _pieces(self, in_tail: Floats) -> Reweighting:
        factor = in_tail * (self.weight / (1 - self.level))
        return Reweighting.in_place(factor, -factor)

    def reweight(self, costs: Costs, duals: Floats) -> Reweighting:
        above = costs.values > duals[0]
        on_edge = costs.values == duals[0]
        part = (1 - self.level - costs.weights @ above) / (costs.weights @ on_edge or 1.0)
        return self._pieces(above + min(max(part, 0.0), 1.0) * on_edge)

    def extremes(self, count: int) -> list[Reweighting]:
        return [self._pieces(np.zeros(count)), self._pieces(np.ones(count))]


@dataclass(frozen=True)
class Downside(TailRisk):
    """The mean, made worse by `weight` times the mean amount by which the objective misses `target`.

    That is `E[cost] + weight E[max(cost - target, 0)]`, or `E[profit] - weight E[max(target - profit, 0)]`.
    It has `threshold` and `phi`, as `CVaR` does.

    Args:
        target: A budget, or the profit that is aimed for.
        weight: At least 0.

    Raises:
        InputError: A number is not finite, or the weight is negative.
    """

    target: float
    weight: float = 1.0
    is_deviation: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check("target", -_LARGEST, _LARGEST, "a finite number")
        self._check("weight", 0, _LARGEST, "a finite number of at least 0")

    def phi(self, values: Any, threshold: float | None = None, maximize: bool = False) -> Floats:
        """The threshold is always the target."""
        values = np.asarray(values, np.float64)
        return values + self.weight * _beyond(values, self.target, maximize) if self.weight else values

    def _threshold(self, costs: Costs, sign: float) -> float:
        return sign * self.target

    @property
    def is_neutral(self) -> bool:
        return self.weight == 0

    @property
    def mean_share(self) -> float:
        return 1.0

    def blended(self, share: float) -> Downside:
        """The mean cannot be left out, so it keeps a thousandth."""
        share = min(share, 1 - 1e-3)
        return replace(self, weight=share / (1 - share))

    def frontier_value(self, evaluation: Evaluation) -> float:
        misses = abs(_beyond(evaluation.values, self.target, evaluation.maximize))
        return replace(evaluation, values=misses).mean

    def frontier_label(self, maximize: bool) -> str:
        return f"mean {'shortfall below' if maximize else 'excess over'} {self.target:,.10g}"

    def in_units(self, unit: float) -> Downside:
        return replace(self, target=self.target / unit)

    def shifted(self, amount: float) -> Downside:
        return replace(self, target=self.target - amount)

    def duals(self, distances: Floats | None) -> list[Dual]:
        return []

    def best_duals(self, costs: Costs) -> Floats:
        return np.zeros(0)

    def _pieces(self, misses: Any) -> Reweighting:
        return Reweighting.in_place(self.weight * misses, level=-self.weight * self.target * misses)

    def reweight(self, costs: Costs, duals: Floats) -> Reweighting:
        return self._pieces(costs.values > self.target)

    def extremes(self, count: int) -> list[Reweighting]:
        return [self._pieces(np.zeros(count)), self._pieces(np.ones(count))]


@dataclass(frozen=True)
class AmbiguitySet(Risk):
    """Distributionally robust: the worst mean over all the weights within `radius` of the given ones."""

    radius: float
    is_ambiguity: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check("radius", 0, _LARGEST, "a finite number of at least 0")

    def frontier_label(self, maximize: bool) -> str:
        return f"worst mean within {self}"

    def shifted(self, amount: float) -> Risk:
        return self


@dataclass(frozen=True)
class ChiSquare(AmbiguitySet):
    """Distributionally robust: the worst mean over the probabilities that are near the scenarios' own.

    For weights `p`, its ambiguity set holds every `q` with `sum((q - p)² / p) <= radius`. Until some `q`
    reaches zero, that is the mean made worse by `sqrt(radius)` standard deviations.

    Args:
        radius: The size of the ambiguity set, at least 0.

    Raises:
        InputError: The radius is negative or not finite.
    """

    is_curved: ClassVar[bool] = True

    @property
    def cone_radius(self) -> float:
        return self.radius

    def blended(self, share: float) -> ChiSquare:
        """Nearly that: the penalty grows with the root of the radius."""
        return replace(self, radius=self.radius * share**2)

    @property
    def is_neutral(self) -> bool:
        return self.radius == 0

    def duals(self, distances: Floats | None) -> list[Dual]:
        """The multipliers of the total probability and of the radius."""
        return [Dual(0.0), Dual(self.radius, 0.0, 0.5 / math.sqrt(self.radius or 1.0))]

    def best(self, costs: Costs) -> tuple[Floats, Reweighting]:
        # An optimum often has nearly tied worst costs. Measuring from the worst keeps their differences.
        worst = costs.values.max()
        duals, pieces = super().best(replace(costs, values=costs.values - worst))
        return duals + np.array([worst, 0.0]), pieces

    def best_duals(self, costs: Costs) -> Floats:
        # The worst weights are p times a hinge in the cost. Those on its slope lead the sorted costs.
        order = costs.worst_first
        values = costs.values[order] - costs.values[order[0]]
        weights = costs.weights[order]
        mass = np.cumsum(weights)[:-1]
        steps = -np.diff(values)
        first = np.cumsum(mass * steps)  # moments of the excess over each next cost
        second = np.cumsum(steps * (2 * first - mass * steps))
        count = 1 + np.count_nonzero(second >= (1 + self.radius) * first**2)
        inside = weights[:count].sum()
        outside = weights[count:].sum()
        mean = weights[:count] @ values[:count] / inside
        spread = weights[:count] @ (values[:count] - mean) ** 2
        room = self.radius - outside / inside
        multiplier = math.sqrt(spread / room) / 2 if room > 0 else 0.0
        return np.array([costs.values[order[0]] + mean - 2 * multiplier * outside / inside, multiplier])

    def _pieces(self, factor: Floats) -> Reweighting:
        return Reweighting.in_place(factor, 1 - factor, -((factor - 1) ** 2))

    def reweight(self, costs: Costs, duals: Floats) -> Reweighting:
        excess = costs.values - duals[0]
        most = 1 + np.sqrt(self.radius / costs.weights)
        if duals[1] > 0:
            return self._pieces(np.clip(1 + excess / (2 * duals[1]), 0.0, most))
        if self.is_neutral:
            return self._pieces(np.ones(len(most)))
        on_edge = (excess == 0) / (costs.weights @ (excess == 0) or 1.0)
        return self._pieces(np.where(excess > 0, most, np.minimum(on_edge, most)))

    def extremes(self, count: int) -> list[Reweighting]:
        step = min(math.sqrt(self.radius), 1.0)
        return [self._pieces(np.full(count, 1 + change)) for change in (0.0, -step, step)]
