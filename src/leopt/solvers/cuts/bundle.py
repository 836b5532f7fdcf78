"""The few cuts that a proximal method keeps of a convex function."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats


class Tangent(NamedTuple):
    """The cut `level + slope x`, made at `point`."""

    level: float
    slope: Floats
    point: Floats


class Bundle:
    """Cut `j` was made at `points[j]`. The first is the incumbent's."""

    def __init__(self, variables: int) -> None:
        self.levels = np.zeros(1)
        self.multipliers = np.ones(1)
        self.slopes = np.zeros((1, variables))
        self.points = np.zeros((1, variables))
        self._most = variables + 3

    def __len__(self) -> int:
        return len(self.levels)

    def at(self, x: Floats) -> Floats:
        return self.levels + self.slopes @ x

    def set(self, j: int, tangent: Tangent) -> None:
        self.levels[j], self.slopes[j], self.points[j] = tangent

    def age(self, share: float, tangent: Tangent) -> None:
        """Give this share of each cut to a lower bound on the new observations' cost: their `tangent`.

        The textbook's constant bound would sink every cut at once where costs lie far above it.
        """
        self.levels += share * (tangent.level - self.levels)
        self.slopes += share * (tangent.slope - self.slopes)

    def add(self, tangent: Tangent, is_incumbent: bool) -> None:
        """In a full bundle, the new cut takes the place of the oldest of those that bind least."""
        kept = np.arange(len(self))
        if len(self) >= self._most:
            kept = np.delete(kept, 1 + self.multipliers[1:].argmin())
        order = np.append(kept, 0)
        self.levels, self.multipliers, self.slopes, self.points = (
            array[order] for array in (self.levels, self.multipliers, self.slopes, self.points)
        )
        place = 0 if is_incumbent else -1
        self.set(place, tangent)
        self.multipliers[place] = 1e-9  # it is about to bind
