"""How the size of a series' errors follows its season, down to periods that are always zero."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import bdtrc, fdtrc

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.time_series.state_space import StateSpace

LEVEL = 0.002  # as for the test of a season in the mean
MIN_CYCLES = 3  # with fewer, a place's size without one of its shocks is that of a single other
MAX_LEADS = 200  # with sizes of their own: a round figure that bounds the time
FLOOR = 0.01  # of the mean shock, as for the scale of Residuals


@dataclass(frozen=True)
class Swings:
    """What each place in a cycle does to one series. Period `t` has the place `t % len`."""

    is_zero: Booleans
    sizes: Floats
    """`(leads, places)`: of an error there, relative to what shocks of the usual size would give."""

    def zero_at(self, periods: Integers) -> Booleans:
        return self.is_zero[periods % len(self.is_zero)]

    def size_at(self, periods: Integers, leads: Integers | int = 0) -> Floats:
        """`leads` counts the periods between the last observed one and each."""
        longest, season = self.sizes.shape
        return self.sizes[np.minimum(leads, longest - 1), periods % season] * ~self.zero_at(periods)

    def learned(
        self, shocks: Floats, periods: Integers, season: int, state: StateSpace
    ) -> tuple[Self, Floats]:
        """A copy with the sizes of the errors that these shocks add up to, and the shocks at the usual size.

        Each lead has its own: a large shock lasts in a random walk, but clouds matter less as the sun sets.
        """
        is_open = ~self.zero_at(periods)
        first, usual = _seasonal_sizes(shocks[is_open], periods[is_open], season)
        usual = usual - usual.mean()
        if len(first) == 1:
            return self, usual
        response = state.ahead(min(season, MAX_LEADS))[1][:, 0]
        errors = np.zeros_like(shocks)
        sizes = np.empty((len(response), season))
        for lead, effect in enumerate(response):
            errors[lead:] += effect * shocks[: len(shocks) - lead]
            expected = np.linalg.norm(response[: lead + 1]) * np.abs(shocks[is_open]).mean()
            own = _seasonal_sizes(errors[is_open], periods[is_open], season)[0]
            sizes[lead] = own * np.abs(errors[is_open]).mean() / expected
        return replace(self, sizes=sizes), usual

    def after(self, periods: Integers, values: Floats) -> Self:
        """A copy that has seen these values. A place that has had another is no longer zero."""
        is_zero = self.is_zero.copy()
        is_zero[periods[values != 0] % len(is_zero)] = False
        return replace(self, is_zero=is_zero)

    def from_period(self, first: int) -> Self:
        """A copy in which that period has the number 0."""
        return replace(self, is_zero=np.roll(self.is_zero, -first), sizes=np.roll(self.sizes, -first, axis=1))


def always_zero(values: Floats, cycles: list[int]) -> Booleans:
    """The places that were zero each time, of the longest cycle in which chance does not explain some."""
    found = np.zeros(1, bool)
    for cycle in cycles:
        place = np.arange(len(values)) % cycle
        counts = np.bincount(place, minlength=cycle)
        is_zero = np.bincount(place, values != 0, cycle) == 0
        known = np.resize(found, cycle)
        new = is_zero & ~known
        others = values[~is_zero[place]]
        if counts.min() < 2 or not new.any() or not len(others):
            continue
        # The chance that a place of an intermittent series is zero each time.
        chance = np.mean(values[~known[place]] == 0) ** counts.min()
        if bdtrc(new.sum() - 1, np.sum(~known), chance) < LEVEL or not (others == 0).any():
            found = is_zero
    return found


def _seasonal_sizes(shocks: Floats, periods: Integers, season: int) -> tuple[Floats, Floats]:
    """The size at each place, and each shock over a size that was learned without it.

    The sizes are all one, unless an F test finds that the absolute shocks differ by place.
    """
    place = periods % season
    counts = np.bincount(place, minlength=season)
    distances = np.abs(shocks)
    used = counts[counts > 0]
    if len(used) < 2 or used.min() < MIN_CYCLES or not distances.any():
        return np.ones(1), shocks
    distances = distances / distances.mean()
    sums = np.bincount(place, distances, season)
    means = np.where(counts > 0, sums / np.maximum(counts, 1), 1)
    between = counts @ (means - 1) ** 2 / (len(used) - 1)
    within = np.square(distances - means[place]).sum() / (len(shocks) - len(used))
    if fdtrc(len(used) - 1, len(shocks) - len(used), between / max(within, 1e-12)) > LEVEL:
        return np.ones(1), shocks
    # The James-Stein share, in logarithms, so that a small size is not drowned by the large ones.
    trust = 1 - within / between
    others = (sums[place] - distances) / (counts[place] - 1)
    return np.maximum(means, FLOOR) ** trust, shocks / np.maximum(others, FLOOR) ** trust
