"""What is known after each period: levels, seasons and recent covariates, by exponential smoothing.

Nothing here is fitted, and a period's memory depends on no later one. So a forecast that is made from it
for a past period is made exactly as the one for the next.
"""

from copy import copy
from typing import Self

import numpy as np

from leopt.core import Floats, Integers
from leopt.forecast.auto.covariates import Covariates
from leopt.forecast.auto.rows import Rows
from leopt.forecast.auto.scales import Linear, Logarithmic, Scale, Sizes
from leopt.forecast.auto.smoothing import Smoothed, pooled, zeroed
from leopt.forecast.auto.timeline import Cycle, Timeline, Times

# The half-lives of a level, by position.
LAST, FAST, USUAL, SLOW, SLOWEST, OVERALL = range(6)
SEASON_LIVES = (0.7, 4, 26)  # cycles; tuned
SHORT = 250  # periods. Trusting the features halved the centre's own error at 40, and gained little at 200.
SEASON_PRIOR = 0.2  # cycles without any season, against which the first ones count


class Track:
    """The outcomes on one scale, as seasons and a level."""

    def __init__(
        self,
        name: str,
        scale: Scale,
        cycles: list[Cycle],
        timeline: Timeline,
        entries: int,
        *,
        trusts_features: bool = False,
    ) -> None:
        self.trusts_features = trusts_features
        """Whether its regression expects them to explain the outcomes."""
        self.name = name
        self.scale = scale
        self.cycles = cycles
        self.seasons = [
            Smoothed.empty((entries,), SEASON_LIVES, phases=cycle.phases, prior=SEASON_PRIOR)
            for cycle in cycles
        ]
        self.levels = Smoothed.empty((entries,), (0, *timeline.half_lives, np.inf))
        """Of the outcomes less their seasons."""
        self.volatility = Smoothed.empty((entries,), timeline.half_lives[2:3])
        self.habits = Smoothed.empty((entries,), (np.inf,))
        """The mean root of how far the overall level lies from the usual one."""
        self.adjusted = np.zeros((0, entries), np.float32)
        """Each period's outcome less its seasons."""
        self.shared = np.zeros(0)
        """The mean of those over the entries."""
        self._recent = [np.zeros((0, entries))] * len(cycles)

    def extended(self, rows: Rows, times: Times, sizes: Sizes) -> Self:
        """A copy that has seen these rows. `times` are those of all periods, with theirs."""
        later = copy(self)
        later.seasons = []
        later._recent = []
        values = rows.by_period(self.scale.scaled(rows.outcomes, sizes))
        weights = rows.period_weights
        new = np.arange(len(self.adjusted), len(times))
        for cycle, season, recent in zip(self.cycles, self.seasons, self._recent, strict=True):
            recent = np.concatenate([recent, values])
            departures = values - _cycle_means(recent, cycle.length)[-len(values) :]
            season = season.extended(departures, phase=cycle.phase(times.take(new)))
            later.seasons.append(season)
            later._recent.append(recent[-2 * cycle.length :])
            # In its first cycle a phase has no earlier one, and takes its own.
            before = same_phase(cycle, times, times.take(new), new - 1)
            values = values - season.means[np.where(before < 0, new, before), :, -1]
        later.adjusted = np.concatenate([self.adjusted, values.astype(np.float32)])
        later.shared = np.r_[self.shared, pooled(values, np.sqrt(sizes.unit))[:, 0]]
        later.levels = self.levels.extended(values, weights)
        surprise = np.abs(values - at(later.levels.means[:, :, USUAL], new - 1))
        later.volatility = self.volatility.extended(surprise)
        levels = later.levels.means[new]
        later.habits = self.habits.extended(np.sqrt(np.abs(levels[:, :, OVERALL] - levels[:, :, USUAL])))
        return later


class Memory:
    """The periods that are over. A table without dates is one period."""

    def __init__(self, timeline: Timeline, covariates: Covariates, sizes: Sizes, width: int) -> None:
        entries = len(sizes.size)
        lives = timeline.half_lives
        self.timeline = timeline
        self.encoding = covariates
        self.sizes = sizes
        self.times = Times(np.zeros(0), np.zeros(0))
        is_short = timeline.span < SHORT * timeline.step
        scales = [Linear()] if sizes.is_signed.all() else [Logarithmic(), Linear()]
        self.tracks = [
            Track(f"a {one.name} regression", one, timeline.cycles, timeline, entries) for one in scales
        ]
        if timeline.is_series and covariates.sources and is_short:
            # Features also move the smoothed seasons, and few rows cannot learn to take that out again.
            self.tracks.insert(
                0,
                Track("a regression on the features", Linear(), [], timeline, entries, trusts_features=True),
            )
        if timeline.months:  # with few years, a smoothed season is steadier than looking back on each
            self.tracks.append(Track("seasonal smoothing", scales[0], [timeline.months], timeline, entries))
        self.outcomes = Smoothed.empty((entries,), (0, *lives, np.inf))
        self.periods = Smoothed.empty((entries,), (*lives[1:], np.inf))
        """The mean period behind each level from `USUAL` on, which turns their differences into slopes."""
        self.zeros = Smoothed.empty((entries,), lives[1:2])
        self.experience = Smoothed.empty((entries,), (np.inf,), prior=1.0)
        """`n / (n + 1)` after `n` outcomes."""
        self.covariates = Smoothed.empty((width, len(covariates.rich)), (0, lives[1]))

    def __len__(self) -> int:
        return len(self.times)

    def extended(self, rows: Rows) -> Self:
        """A copy that has seen these later rows."""
        later = copy(self)
        later.times = self.times.followed_by(rows.times.take(rows.starts))
        later.sizes = self.sizes.after(rows.outcomes)
        later.tracks = [track.extended(rows, later.times, later.sizes) for track in self.tracks]
        weights = rows.period_weights
        counts = np.add.reduceat(rows.seen_weights > 0, rows.starts, dtype=np.float64)
        periods = np.broadcast_to(np.arange(len(self), len(later))[:, None], weights.shape)
        later.outcomes = self.outcomes.extended(rows.by_period(rows.outcomes), weights)
        later.periods = self.periods.extended(periods, weights)
        later.zeros = self.zeros.extended(rows.by_period(rows.outcomes == 0), weights)
        later.experience = self.experience.extended(np.ones(weights.shape), counts)
        covariates = rows.by_period(rows.covariates[:, :, self.encoding.rich], np.ones(1))
        is_shared = covariates.shape[1] < weights.shape[1]
        later.covariates = self.covariates.extended(covariates, None if is_shared else weights[:, :, None])
        return later


def at(values: np.ndarray, periods: Integers) -> np.ndarray:
    """These periods' values, with NaN for a period before the first."""
    found = values[np.maximum(periods, 0)]
    if periods.min(initial=0) < 0:
        found[periods < 0] = np.nan
    return found


def same_phase(cycle: Cycle, past: Times, times: Times, origins: Integers) -> Integers:
    """For each time, the latest period of `past` up to its origin that has its phase, or -1."""
    start = max(int(origins.min()) - 4 * cycle.phases, 0)
    keys = np.sort(cycle.phase(past.take(slice(start, None))) * len(past) + np.arange(start, len(past)))
    phase = cycle.phase(times)
    found = keys[np.searchsorted(keys, phase * len(past) + origins, "right") - 1]
    period = found % len(past)
    return np.where((found // len(past) == phase) & (period <= origins), period, -1)


def _cycle_means(values: Floats, length: int) -> Floats:
    """The mean of the cycle that ends in each period. The history's first cycle has that of the whole one.

    It is NaN in the first cycle of a series that starts later, whose mean would be that of a few phases.
    """
    is_seen = ~np.isnan(values)
    zero = np.zeros((1, values.shape[1]))
    totals = np.concatenate([zero, zeroed(values).cumsum(axis=0)])
    counts = np.concatenate([zero, is_seen.cumsum(axis=0)])
    stop = np.minimum(np.maximum(np.arange(1, len(values) + 1), length), len(values))
    start = np.maximum(stop - length, 0)
    count = counts[stop] - counts[start]
    has_begun = (counts[start + 1] > counts[np.maximum(start + 1 - length, 0)]) | (start == 0)[:, None]
    return np.asarray((totals[stop] - totals[start]) / np.where(has_begun & (count > 0), count, np.nan))
