"""How the size of a series' shocks follows its season, down to periods that are always zero."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import bdtrc, fdtrc

from leopt.core import Booleans, Floats, Integers

LEVEL = 0.002  # as for the test of a season in the mean
MIN_CYCLES = 3  # with fewer, a place's size without one of its shocks is that of a single other
FLOOR = 0.01  # of the mean shock, as for the scale of Residuals


@dataclass(frozen=True)
class Swings:
    """What each place in a cycle does to one series. Period `t` has the place `t % len`."""

    is_zero: Booleans
    sizes: Floats
    """Of the shocks, relative to the usual one."""
    scales_errors: bool = False
    """Whether a size holds for a period's whole error, as the sun's height scales the clouds' lasting effect.
    Otherwise it holds for the period's own shock, which later periods inherit as it is."""

    def zero_at(self, periods: Integers) -> Booleans:
        return self.is_zero[periods % len(self.is_zero)]

    def size_at(self, periods: Integers) -> Floats:
        return self.sizes[periods % len(self.sizes)] * ~self.zero_at(periods)

    def errors(self, shocks: Floats, loadings: Floats, periods: Integers) -> Floats:
        """Those of `(paths, periods)`, from shocks of the usual size."""
        sizes = self.size_at(periods)
        return sizes * (shocks @ loadings.T) if self.scales_errors else (sizes * shocks) @ loadings.T

    def matched_to(self, shocks: Floats, periods: Integers, response: Floats) -> Self:
        """A copy with the `scales_errors` under which past errors are likelier, at the lead of `response`.

        That is the effect of a shock on its own period and on each later one.
        """
        sizes = self.size_at(periods)
        is_open = sizes[len(response) - 1 :] > 0
        squares = np.convolve(shocks, response, "valid")[is_open] ** 2
        inherited = np.convolve(sizes**2, response**2, "valid")[is_open]
        scaled = sizes[len(response) - 1 :][is_open] ** 2
        losses = [np.log(one).mean() + np.log(np.mean(squares / one)) for one in (inherited, scaled)]
        return replace(self, scales_errors=bool(losses[1] < losses[0]))

    def after(self, periods: Integers, values: Floats) -> Self:
        """A copy that has seen these values. A place that has had another is no longer zero."""
        is_zero = self.is_zero.copy()
        is_zero[periods[values != 0] % len(is_zero)] = False
        return replace(self, is_zero=is_zero)

    def from_period(self, first: int) -> Self:
        """A copy in which that period has the number 0."""
        return replace(self, is_zero=np.roll(self.is_zero, -first), sizes=np.roll(self.sizes, -first))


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


def seasonal_sizes(shocks: Floats, periods: Integers, season: int) -> tuple[Floats, Floats]:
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
