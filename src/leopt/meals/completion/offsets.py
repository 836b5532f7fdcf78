"""A mean, and how far each user and each item lies from it."""

from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, sums

_SWEEPS = 15  # of expectation-maximization: a round figure, since a prior need only be roughly right
_MIN_PRIOR = 0.01  # keeps the offsets determined where they explain the values exactly


class Side(NamedTuple):
    """The users, or the items."""

    index: Any
    """Of each observed entry."""
    counts: Floats
    offsets: Floats


class Offsets:
    """Random effects: a side's offsets cost `prior * |offsets|² / 2`, so few entries give a small one.

    The priors are ratios of variances, found by expectation-maximization on the `values` alone.
    """

    def __init__(self, values: Floats, coordinates: Any, shape: tuple[int, int], wanted: bool) -> None:
        self.sides = [
            Side(index, np.bincount(index, minlength=size).astype(float), np.zeros(size))
            for index, size in zip(coordinates, shape, strict=True)
        ]
        self.mean = float(np.median(values)) if wanted else 0.0
        self.priors = [1.0, 1.0] if wanted else [np.inf, np.inf]
        self._wanted = wanted
        noise = float(np.var(values - self.mean))
        for _ in range(_SWEEPS if wanted and noise else 0):
            residual = self.absorb(values)
            variances = [
                noise / (side.counts + prior) for side, prior in zip(self.sides, self.priors, strict=True)
            ]
            pairs = list(zip(self.sides, variances, strict=True))
            squares = residual @ residual + sum(side.counts @ variance for side, variance in pairs)
            noise = float(squares) / len(values)
            spreads = [np.mean((side.offsets**2 + variance)[side.counts > 0]) for side, variance in pairs]
            self.priors = [max(float(noise / spread), _MIN_PRIOR) for spread in spreads]

    def at(self, users: Any, items: Any) -> Floats:
        return self.mean + self.sides[0].offsets[users] + self.sides[1].offsets[items]

    def absorb(self, values: Floats) -> Floats:
        """What is left of the observed `values` after one more sweep of coordinate descent on them."""
        if not self._wanted:
            return values
        residual = values - self.at(*(side.index for side in self.sides))
        for (index, counts, offsets), prior in zip(self.sides, self.priors, strict=True):
            step = (sums(index, residual, len(counts)) - prior * offsets) / (counts + prior)
            residual -= step[index]
            offsets += step
            # Sweeps alone would take long to move what all offsets share into the mean.
            shared = offsets[counts > 0].mean()
            offsets[counts > 0] -= shared
            self.mean += float(shared)
        rest = float(residual.mean())
        self.mean += rest
        return residual - rest

    def cost(self) -> float:
        pairs = zip(self.sides, self.priors, strict=True)
        return sum(prior * float(side.offsets @ side.offsets) / 2 for side, prior in pairs if self._wanted)

    def dual_cost(self, residual: Floats) -> float:
        """The conjugate of `cost`, at a residual that sums to zero."""
        pairs = zip(self.sides, self.priors, strict=True)
        return sum((sums(side.index, residual, 0) ** 2).sum() / (2 * prior) for side, prior in pairs)
