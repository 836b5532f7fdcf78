"""The search for the slopes of Lagrangian cuts, by cutting planes in a box around the best slope so far."""

from __future__ import annotations

import numpy as np

from leopt.core import Booleans, Floats
from leopt.solvers.multistage.integers.multipliers import best_steps

_TIGHT = 1e-9  # the share of the value within which a plane has reached it
_WORTH_A_ROUND = 0.2  # the share of what is left to that value which one more round must promise
_ABSENT = 1e6  # the height of a point that is not there. The master looks no higher than 1.


def is_below(levels: Floats, values: Floats) -> Booleans:
    return np.asarray(levels < values - _TIGHT * (1 + abs(values)))


class Ascent:
    """For each outcome and state. What is found for one state serves all the others of its outcome.

    Args:
        states: A row for each, in the units of their copy.
        planes: By outcome and state, a valid level and its slope.
        values: By outcome and state, what no level can pass.
        is_open: For the lower and the upper side of each entry, whether the copy has no limit there.

    Attributes:
        levels, slopes: The best planes so far.
    """

    def __init__(self, states: Floats, planes: Floats, values: Floats, is_open: Booleans) -> None:
        self.levels = planes[..., 0].copy()
        self.slopes = planes[..., 1:].copy()
        self._states = states
        self._values = values
        # A slope must not draw the copy toward a side where it has no limit.
        self._least = np.where(is_open[0], self.slopes, -np.inf)
        self._most = np.where(is_open[1], self.slopes, np.inf)
        self._radius = np.zeros(values.shape)
        self._costs = np.zeros((len(values), 0))
        self._copies = np.zeros((len(values), 0, states.shape[1]))

    @property
    def is_short(self) -> Booleans:
        return is_below(self.levels, self._values)

    def take(self, slopes: Floats, least: Floats, copies: Floats) -> None:
        """The `least` of `cost - slope @ copy`, and where it is. It is -inf where nothing was solved."""
        is_solved = least > -np.inf
        costs = np.where(is_solved, least + (slopes * copies).sum(axis=2), np.inf)
        self._costs = np.hstack([self._costs, costs[:, is_solved.any(axis=0)]])
        self._copies = np.hstack([self._copies, copies[:, is_solved.any(axis=0)]])
        levels = least[:, :, None] + slopes @ self._states.T
        highest = levels.max(axis=1)
        outcome, state = np.nonzero(highest > self.levels)
        self.levels[outcome, state] = highest[outcome, state]
        self.slopes[outcome, state] = slopes[outcome, levels.argmax(axis=1)[outcome, state]]
        self._radius[outcome, state] *= 2

        # At first, the box just lets the plane reach its value above the point that was found.
        distance = abs(self._states - copies).max(axis=2, initial=0.0)
        is_new = is_solved & (self._radius == 0) & (distance > 0) & self.is_short
        self._radius[is_new] = (self._values - self.levels)[is_new] / distance[is_new]

    def trials(self, is_wanted: Booleans) -> tuple[Floats, Booleans]:
        """The next slopes, and which of them promise enough."""
        outcome, state = np.nonzero(is_wanted & self.is_short & (self._radius > 0))
        centre = self.slopes[outcome, state]
        level = self.levels[outcome, state, None]
        radius = self._radius[outcome, state, None]
        gap = self._values[outcome, state, None] - level
        distances = self._states[state, None] - self._copies[outcome]
        heights = self._costs[outcome] + np.einsum("ikj,ij->ik", distances, centre)
        steps, rises = best_steps(
            np.minimum((heights - level) / gap, _ABSENT),
            distances * (radius / gap)[:, :, None],
            ((self._least[outcome, state] - centre) / radius).clip(-1.0, 0.0),
            ((self._most[outcome, state] - centre) / radius).clip(0.0, 1.0),
        )
        slopes = self.slopes.copy()
        slopes[outcome, state] += radius * steps
        is_promising = np.zeros_like(is_wanted)
        is_promising[outcome, state] = rises > _WORTH_A_ROUND
        return slopes, is_promising
