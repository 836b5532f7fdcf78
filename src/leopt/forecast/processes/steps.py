"""The fitted equations in the coming periods, as plain arrays."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Floats
from leopt.core.multistage.autoregression import Recall
from leopt.forecast.processes.base import Entries


class Step(NamedTuple):
    """One period. Its forecast is `centre + slopes @ memory`, and an error adds to that by its size."""

    centre: Floats
    slopes: Floats
    base: Floats
    share: Floats
    errors: Floats
    """Equally likely rows, with a mean near 0. Periods with the same rows share the array."""
    recall: Recall

    def forecast(self, memory: Floats) -> Floats:
        return self.centre + memory @ self.slopes.T

    def size(self, memory: Floats) -> Floats:
        return self.base + self.share * np.maximum(self.forecast(memory), 0)

    def outcomes(self, memory: Floats, errors: Floats, entries: Entries) -> Floats:
        return entries.inside(self.forecast(memory) + errors * self.size(memory))

    def drawn(self, count: int, rng: np.random.Generator) -> Floats:
        """Rows of errors, each about as often as any other."""
        return self.errors[rng.permutation(np.resize(rng.permutation(len(self.errors)), count))]

    def certain(self, outcome: Floats) -> Step:
        """The period once its outcome has been seen."""
        none = np.zeros_like(outcome)
        return Step(outcome, np.zeros_like(self.slopes), none, none, none[None], self.recall)
