"""The scenario costs that a risk measure looks at, and the reweightings that it makes of them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leopt.core.arrays import Booleans, Floats, Integers, sums

_BLOCK = 32  # rows of distances, few enough to stay in the cache


class Reweighting(NamedTuple):
    """A linear piece for each scenario `s`: `factor[s] cost[target[s]] + slope[s] duals + level[s]`.

    The weight of `s` moves to `target[s]`, and is multiplied by `factor[s]`. `slope` is `(n, duals)`.
    """

    target: Integers
    factor: Floats
    slope: Floats
    level: Floats

    @staticmethod
    def in_place(factor: Floats, *slopes: Floats, level: Floats | None = None) -> Reweighting:
        slope = np.column_stack(slopes) if slopes else np.zeros((len(factor), 0))
        return Reweighting(np.arange(len(factor)), factor, slope, 0 * factor if level is None else level)

    def at(self, costs: Floats, duals: Floats) -> Floats:
        return self.factor * costs[self.target] + self.slope @ duals + self.level

    def moved(self, weights: Floats) -> Floats:
        """The weight that each scenario ends up with."""
        return sums(self.target, weights * self.factor, len(weights))


class Moves(NamedTuple):
    """Ways to move a scenario's weight, sorted by source and then from longest to shortest."""

    source: Integers
    target: Integers
    length: Floats

    def take(self, kept: Integers | Booleans) -> Moves:
        return Moves(self.source[kept], self.target[kept], self.length[kept])

    def best(self, costs: Floats, price: float) -> Integers:
        """Each source's move to the highest cost, less `price` times the length. Ties go to the shortest."""
        gain = costs[self.target] - price * self.length
        starts = np.searchsorted(self.source, np.arange(len(costs)))
        best = np.flatnonzero(gain == np.maximum.reduceat(gain, starts)[self.source])
        return best[np.diff(self.source[best], append=len(costs)) > 0]


@dataclass(frozen=True, eq=False)
class Costs:
    """Finite values to be minimized, positive weights that sum to 1 and, if needed, `(n, n)` distances."""

    values: Floats
    weights: Floats
    distances: Floats | None = None

    @cached_property
    def worst_first(self) -> Integers:
        return np.argsort(-self.values, kind="stable")

    @cached_property
    def moves(self) -> Moves:
        """Those that are shorter than every move to a worse scenario, which usually leaves few."""
        assert self.distances is not None
        order = self.worst_first
        parts = []
        for start in range(0, len(order), _BLOCK):
            lengths = self.distances[start : start + _BLOCK].take(order, axis=1)
            is_record = np.ones(lengths.shape, bool)
            is_record[:, 1:] = lengths[:, 1:] < np.fmin.accumulate(lengths, axis=1)[:, :-1]
            source, rank = np.divmod(np.flatnonzero(is_record), len(order))
            parts.append((start + source, order[rank], lengths[source, rank]))
        return Moves(*map(np.concatenate, zip(*parts, strict=True)))


def worst_transport(costs: Costs, budget: float) -> tuple[float, Floats]:
    """The price of distance, and the weights of highest mean cost that the budget can reach.

    Those mix a plan that overspends with one that does not. Each step prices distance so that the two tie,
    and replaces one of them with the best plan at that price.
    """
    moves = costs.moves
    values = costs.values - costs.weights @ costs.values
    price = 0.0
    far = near = costs.weights
    spent = math.inf
    saved = 0.0
    while True:
        best = moves.best(costs.values, price)
        weights = sums(moves.target[best], costs.weights, len(values))
        used = float(costs.weights @ moves.length[best])
        if spent == math.inf and used <= budget:
            return 0.0, weights
        rise = (weights - near) @ values - price * (used - saved)
        if spent < math.inf and (
            rise <= 1e-14 * abs(values).max() or used >= spent or (weights == near).all()
        ):
            return price, near + (far - near) * (budget - saved) / (spent - saved)
        rank = np.arange(len(moves.source)) - best[moves.source]
        if used > budget:
            far = weights
            spent = used
            moves = moves.take(rank >= 0)
        else:
            near = weights
            saved = used
            moves = moves.take(rank <= 0)
        price = max(float((far - near) @ values) / (spent - saved), 0.0)
