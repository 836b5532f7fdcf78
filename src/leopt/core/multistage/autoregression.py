"""Outcomes that follow their own past, which joins the state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leopt.core.arrays import Floats, Integers
from leopt.core.errors import listing
from leopt.core.layout import Layout
from leopt.core.multistage.lattice import Lattice
from leopt.core.multistage.period import Period
from leopt.core.multistage.process import Layer, Process
from leopt.core.multistage.substitution import Substitution


class Recall(NamedTuple):
    """What a period leaves of the memory: `keep * memory[older] + gain * outcome[source]`.

    That covers lags, and levels that are smoothed exponentially. No weight is negative.
    """

    older: Integers
    keep: Floats
    source: Integers
    gain: Floats

    def after(self, memory: Floats, outcomes: Floats) -> Floats:
        return self.keep * memory[..., self.older] + self.gain * outcomes[..., self.source]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Autoregression(Process):
    """A period's outcome is `intercept + multiplier * (slopes @ memory)`, entry by entry.

    An innovation holds every entry's intercept, and then the multipliers of the `scaled` entries. The others
    have additive errors, and a multiplier of 1. Either way the outcome is affine in the memory, so the cost
    to go stays convex wherever the outcome only reaches right-hand sides.
    """

    lattice: Lattice
    """Its nodes draw the innovations."""
    memory: Layout
    initial: Floats
    limits: tuple[Floats, Floats]
    """The range of the memory."""
    scaled: Integers
    slopes: Floats
    """Shape `(periods, entries, memory)`, with the periods of the lattice."""
    older: Integers
    keep: Floats
    """Shape `(periods, memory)`, like `gain`. `Recall` says what these and their neighbours mean."""
    source: Integers
    gain: Floats

    def __repr__(self) -> str:
        names = listing(block.name for block in self.memory.blocks)
        return f"<Autoregression on {names}, with the innovations {self.lattice!r}>"

    @property
    def start(self) -> Floats:
        return self.initial

    def layer(self, period: int) -> Layer:
        return self.lattice.layer(period)

    def check_horizon(self, periods: int | None) -> None:
        self.lattice.check_horizon(periods)

    def repetition(self) -> tuple[int, int]:
        return self.lattice.repetition()

    def locate(self, period: int, before: Integers, outcomes: Floats, uncertain: Layout) -> Integers:
        return self.lattice.locate(period, before, outcomes, uncertain)

    def _recall(self, period: int) -> Recall:
        place = self.lattice.place(period)
        return Recall(self.older, self.keep[place], self.source, self.gain[place])

    def remember(self, period: int, memory: Floats, outcomes: Floats) -> Floats:
        return self._recall(period).after(memory, outcomes)

    def outcomes(self, period: int, memory: Floats, innovations: Floats) -> Floats:
        slopes = self.slopes[self.lattice.place(period)]
        multipliers = np.ones((len(innovations), len(slopes)))
        multipliers[:, self.scaled] = innovations[:, len(slopes) :]
        return innovations[:, : len(slopes)] + multipliers * (memory @ slopes.T)

    def innovations(self, period: int, memory: Floats, outcomes: Floats) -> Floats:
        """Many innovations give the same outcome. These have multipliers of 1."""
        intercepts = outcomes - memory @ self.slopes[self.lattice.place(period)].T
        return np.hstack([intercepts, np.ones((len(intercepts), len(self.scaled)))])

    def attach(self, period: int, model: Period) -> Period:
        slopes = self.slopes[self.lattice.place(period)]
        substitution = Substitution(self.memory, self.limits, slopes, self.scaled)
        return substitution.applied(model, *self._recall(period))
