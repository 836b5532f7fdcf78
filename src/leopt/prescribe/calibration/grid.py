"""Values that come in even steps, as counts and packs do."""

from typing import NamedTuple, Self

import numpy as np

from leopt.core import Floats

ROUNDING = 1e-6  # of a step


class Grid(NamedTuple):
    """For each of `k` columns. The step of a continuous one is zero."""

    start: Floats
    step: Floats

    @classmethod
    def of(cls, values: Floats) -> Self:
        """A column of `(n, k)` values has a grid if some repeat, and the least gap divides all others."""
        gaps = np.diff(np.sort(values, axis=0), axis=0)
        is_tie = gaps <= 1e-9 * gaps.sum(axis=0)
        step = np.where(is_tie, np.inf, gaps).min(axis=0)
        multiples = np.where(is_tie, 0, gaps) / step
        is_even = (np.abs(multiples - multiples.round()) < ROUNDING).all(axis=0)
        return cls(values.min(axis=0), np.where(is_even & is_tie.any(axis=0) & (step < np.inf), step, 0.0))

    def rounded(self, values: Floats, to_whole: np.ufunc) -> Floats:
        steps = to_whole((values - self.start) / np.where(self.step > 0, self.step, 1))
        return np.where(self.step > 0, self.start + self.step * steps, values)
