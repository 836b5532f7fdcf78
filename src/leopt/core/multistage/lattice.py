"""A Markov chain whose states are regions of the outcomes, as it is learned from a history."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leopt.core.arrays import Floats, Integers
from leopt.core.errors import InputError, counted
from leopt.core.layout import Layout
from leopt.core.multistage.process import Layer, Process


@dataclass(frozen=True, eq=False, repr=False)
class Lattice(Process):
    """A layer for each period. An outcome belongs to the node whose centre is nearest.

    With one node in each layer, the periods are independent.
    """

    layers: Sequence[Layer]
    repeats_from: int | None = None
    """In an endless horizon, the layer that follows the last."""
    centres: Sequence[Floats] = ()
    """For each period, a point for each node."""
    weights: Sequence[Floats] = ()
    carried: Sequence[Floats] = ()
    """An outcome's point is `weights * outcome + carried[before]`, where `before` is the node that it comes
    from. The last row is for when that is not known."""

    def __repr__(self) -> str:
        states = max(len(layer.nodes) for layer in self.layers)
        kind = f"Markov chain of {states} states" if states > 1 else "Independent outcomes"
        periods = counted(len(self.layers), "period") if self.repeats_from is None else "an endless horizon"
        return f"<{kind}, for {periods}>"

    def place(self, period: int) -> int:
        """Which of the layers a period has."""
        if self.repeats_from is None or period < self.repeats_from:
            return period
        return self.repeats_from + (period - self.repeats_from) % (len(self.layers) - self.repeats_from)

    def layer(self, period: int) -> Layer:
        return self.layers[self.place(period)]

    def check_horizon(self, periods: int | None) -> None:
        if self.repeats_from is None and (periods is None or periods > len(self.layers)):
            model = "is endless" if periods is None else f"has {periods:,}"
            raise InputError(
                f"The process was learned for {counted(len(self.layers), 'period')}, but the model {model}.",
                hint="Give this model to the Prescriber's process, as problem=.",
            )

    def repetition(self) -> tuple[int, int]:
        first = self.repeats_from or 0
        return first, len(self.layers) - first

    def locate(self, period: int, before: Integers, outcomes: Floats, uncertain: Layout) -> Integers:
        if len(self.layer(period).nodes) == 1:
            return np.zeros(len(outcomes), np.int64)
        place = self.place(period)
        return nearest_centre(
            outcomes * self.weights[place] + self.carried[place][before], self.centres[place]
        )


def nearest_centre(points: Floats, centres: Floats) -> Integers:
    origin = centres.mean(axis=0)  # which keeps the squares small
    centres = centres - origin
    return np.asarray(((centres**2).sum(axis=1) - 2 * (points - origin) @ centres.T).argmin(axis=1))
