"""What the memory says about coming periods, as columns for the regressions and the trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.auto.holidays import Holidays, anniversaries
from leopt.forecast.auto.memory import (
    FAST,
    LAST,
    OVERALL,
    SLOW,
    SLOWEST,
    USUAL,
    Memory,
    Track,
    at,
    same_phase,
)
from leopt.forecast.auto.peers import Peers
from leopt.forecast.auto.rows import Rows
from leopt.forecast.auto.smoothing import pooled, zeroed
from leopt.forecast.auto.timeline import MONTH, YEAR, Cycle

YEAR_DECAY = 0.85  # the weight of each earlier year against the next; a round figure
BREAK = 7.0  # times its habit, which is 4.7 standard deviations of a normal distance
NOISE = 5.0  # habits, by which the median of five outcomes may stray by chance; tuned, and flat from 3 to 8
REPEATED = 0.7  # of a holiday's past effect is expected again, until the fit says otherwise; tuned
FREE = 100.0  # times the usual prior variance, for an effect that may well be whole; tuned
MAX_PHASES = 31  # of a cycle whose phases each get an effect; a longer one gets waves


class Columns(NamedTuple):
    """Columns whose effects are alike in size."""

    topic: str
    values: np.ndarray
    """Shape `(n, k, c)`, or one that broadcasts to it."""
    freedom: float = 1.0
    """How much wider than usual the prior of their effects is."""


def matrix(blocks: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """The blocks side by side, `(*shape, columns)`."""
    joined = np.empty((*shape, sum(block.shape[2] for block in blocks)), np.float32)
    start = 0
    for block in blocks:
        joined[:, :, start : start + block.shape[2]] = block
        start += block.shape[2]
    return joined


@dataclass(frozen=True, kw_only=True)
class Targets:
    """Rows to forecast, each from the memory of its origin and at its lead."""

    memory: Memory
    peers: Peers
    rows: Rows
    origins: Integers
    leads: Integers
    is_later_lead: bool
    """Whether leads other than one are mixed, so that the lead is a feature."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.outcomes.shape

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The recent levels of the outcomes as they are."""
        return self.memory.outcomes.means[self.origins]

    @cached_property
    def is_known(self) -> Booleans:
        """Whether the entry had an outcome by then."""
        return np.asarray(~np.isnan(self.outcomes[:, :, LAST]))

    def has_seasons(self, cycles: list[Cycle]) -> Booleans:
        """Whether the row's phase of each cycle had come by then."""
        periods = [same_phase(cycle, self.memory.times, self.rows.times, self.origins) for cycle in cycles]
        return np.asarray(np.min([self.origins, *periods], axis=0) >= 0)

    @cached_property
    def log_lead(self) -> np.ndarray:
        return np.log(self.leads)[:, None, None]

    @cached_property
    def calendar(self) -> dict[str, Floats]:
        return self.memory.timeline.calendar(self.rows.times)

    @cached_property
    def values(self) -> np.ndarray:
        return zeroed(self.rows.covariates)

    @cached_property
    def earlier(self) -> np.ndarray:
        """The last and the usual value of each covariate whose changes are features."""
        return zeroed(self.memory.covariates.means[self.origins])

    @cached_property
    def changes(self) -> np.ndarray:
        """How far those lie from their last and their usual value, or no columns without earlier periods."""
        changes = self.values[:, :, : self.earlier.shape[2], None] - self.earlier
        return changes if self.memory.timeline.is_series else changes[:, :, :0]

    @cached_property
    def context(self) -> np.ndarray:
        """Of each covariate that differs by entry: its mean, the change in that, and its peers' value."""
        own = self.peers.differing
        if not len(own):
            return np.zeros((1, 1, 0, 3), np.float32)
        values = self.values[:, :, own]
        parts = np.empty((*values.shape, 3), np.float32)
        parts[..., 0] = values.mean(axis=1, keepdims=True)
        parts[..., 1] = parts[..., 0] - self.earlier[:, :, own, 1].mean(axis=1, keepdims=True)
        for column, peers in enumerate(self.peers.by_covariate):
            parts[:, :, column, 2] = values[:, peers, column].mean(axis=2) - values[:, :, column]
        return parts

    @cached_property
    def plain(self) -> list[np.ndarray]:
        """What trees read on any scale: the calendar, the covariates and the lead."""
        blocks = [part[:, None, None] for part in self.calendar.values()]
        blocks += [self.values, self.changes[..., 1], _flat(self.context)]
        return [*blocks, self.log_lead] if self.is_later_lead else blocks

    @cached_property
    def effects(self) -> list[Columns]:
        """What regressions read on any scale."""
        return [*self._seasons(), *self._covariates()]

    def _seasons(self) -> Iterator[Columns]:
        timeline = self.memory.timeline
        for cycle in timeline.cycles:
            if cycle.phases <= MAX_PHASES:
                is_phase = cycle.phase(self.rows.times)[:, None] == np.arange(cycle.phases)
                yield Columns(cycle.name, is_phase[:, None] - 1 / cycle.phases)
            else:
                yield Columns(cycle.name, _waves(self.calendar[cycle.name], 4))
        if "year" in self.calendar and timeline.span > 1.5 * YEAR:
            yield Columns("waves", _waves(self.calendar["year"], 2))
        sizes = timeline.month_sizes(self.rows.times)
        if sizes.size:
            before = timeline.month_sizes(self.memory.times.take(self.origins))
            yield Columns("month", np.concatenate([sizes - 1, sizes - before], axis=1)[:, None])

    def _covariates(self) -> Iterator[Columns]:
        encoding = self.memory.encoding
        yield Columns("covariates", self.values)
        yield Columns("changes", _flat(self.changes))
        yield Columns("context", _flat(self.context))
        for place, column in enumerate(encoding.curved):
            knots = encoding.knots[:, place]
            bent = np.maximum(self.values[:, :, column, None] - knots, 0)
            yield Columns(f"curve {column}", bent)
            if column < self.changes.shape[2]:
                earlier = np.maximum(self.earlier[:, :, column, :, None] - knots, 0)
                yield Columns(f"curve {column}", _flat(bent[:, :, None] - earlier))

    @cached_property
    def years(self) -> Integers:
        """The periods that match each row in earlier years."""
        return self.memory.timeline.years_back(self.memory.times, self.rows.times)

    @cached_property
    def anniversaries(self) -> Integers:
        return anniversaries(self.memory.timeline, self.memory.times, self.rows.times)


class Dynamics:
    """What the past outcomes on one scale say about the `targets`.

    Attributes:
        base: The usual level plus the seasons, which the members correct.
        columns: Differences from that level.
    """

    def __init__(self, targets: Targets, track: Track) -> None:
        self._targets = targets
        self._track = track
        self._weights = np.sqrt(targets.memory.sizes.unit).astype(np.float32)[:, None]
        levels = track.levels.means[targets.origins]
        self._level = zeroed(levels[:, :, USUAL, None])
        self._levels = levels - self._level
        lasts = track.levels.means[:, :, LAST]
        self._lasts = np.stack([at(lasts, targets.origins - lag) for lag in range(5)], axis=2) - self._level
        self._habit = zeroed(track.habits.means[targets.origins, :, 0]) ** 2 + 1e-6
        median = zeroed(np.sort(self._lasts, axis=2)[:, :, 2])
        self.continuity = self._continuity(median)
        """From 1 down to 0 where the level has broken away. Then only the latest outcomes count."""
        # After a break the latest outcomes are the level, and the smoothed ones say nothing.
        self._move_level((1 - self.continuity) * median**3 / (median**2 + (NOISE * self._habit) ** 2))
        self._levels[:, :, FAST:] *= self.continuity[:, :, None]
        self.base: np.ndarray = self._level[:, :, 0]
        self.columns: list[Columns] = []
        self.is_holiday = np.zeros((len(targets.origins), 1), bool)
        """Whether the row's day stood out in several earlier years."""
        if targets.memory.timeline.is_series:
            self.columns += [*self._recent(), *self._seasons(), *self._trends()]
        if targets.memory.timeline.has_year and track.cycles == targets.memory.timeline.cycles:
            self.columns += self._last_years()

    def _continuity(self, median: np.ndarray) -> np.ndarray:
        """A level has broken away if it stays far outside its habit, and no covariate is outside its own."""
        targets = self._targets
        distance = self._levels[:, :, OVERALL]
        lasting = distance - median  # which no spike moves
        nearer = np.where(distance * lasting > 0, np.minimum(np.abs(distance), np.abs(lasting)), 0)
        habits = zeroed(nearer / self._habit)
        encoding = targets.memory.encoding
        explained = (np.abs(targets.earlier[..., 1]) / encoding.habits[encoding.rich]).max(axis=2, initial=0)
        habits = np.clip(habits - 2 * np.maximum(explained - 2.5, 0), 0, 100)
        return np.asarray(1 / (1 + (habits / BREAK) ** 6))

    def _move_level(self, step: np.ndarray) -> None:
        self._level += step[:, :, None]
        self._lasts -= step[:, :, None]
        self._levels -= step[:, :, None]

    @property
    def volatility(self) -> np.ndarray:
        return self._track.volatility.means[self._targets.origins]

    @cached_property
    def latest(self) -> np.ndarray:
        """How far each entry's last outcome lay from its level."""
        return zeroed(self._levels[:, :, LAST])

    def _recent(self) -> Iterator[Columns]:
        targets = self._targets
        levels = self._levels[:, :, [LAST, FAST, SLOW, SLOWEST, OVERALL]]
        own = np.concatenate([levels, self._lasts[:, :, 1:3]], axis=2)
        yield Columns("level", own)
        if targets.is_later_lead:
            yield Columns("lead", own[:, :, :5] * targets.log_lead)
        if own.shape[1] > 1:
            yield Columns("all series", pooled(own[:, :, :3], self._weights))
        if targets.peers.by_outcome.size:
            among = zeroed(own[:, :, [0, 2]])
            total = sum((among[:, peer] for peer in targets.peers.by_outcome.T), np.zeros_like(among))
            yield Columns("peers", total / targets.peers.count)

    def _seasons(self) -> Iterator[Columns]:
        targets = self._targets
        for cycle, season in zip(self._track.cycles, self._track.seasons, strict=True):
            period = same_phase(cycle, targets.memory.times, targets.rows.times, targets.origins)
            means = zeroed(at(season.means, period))
            usual = means[:, :, -1:]
            self.base = self.base + usual[:, :, 0]
            others = [means[:, :, :-1] - usual, usual, pooled(usual, self._weights) - usual]
            yield Columns(f"recent {cycle.name}", np.concatenate(others, axis=2))

    def _trends(self) -> Iterator[Columns]:
        """The slopes between the levels, carried on from where the usual level stands."""
        targets = self._targets
        periods = targets.memory.periods.means[targets.origins]
        ahead = (targets.origins + targets.leads)[:, None, None] - periods[:, :, :1]
        # Early on, the levels stand at almost one time, and their slope is noise.
        spans = np.maximum(-np.diff(periods, axis=2), 1)
        slopes = -np.diff(self._levels[:, :, USUAL:], axis=2) / spans
        yield Columns("trend", np.concatenate([slopes * ahead, ahead], axis=2, dtype=np.float32), FREE / 5)

    def _last_years(self) -> Iterator[Columns]:
        """How the outcome departed from the level at the same time and lead in earlier years."""
        targets = self._targets
        years = targets.years
        if targets.memory.timeline.step < 7:
            holidays = Holidays(targets.memory.timeline, self._track.shared)
            yield from self._holidays(holidays)
            years = holidays.ordinary(years, targets.origins)
        is_monthly = targets.memory.timeline.step >= MONTH
        own = self._departures(years)
        shared = zeroed(pooled(own, self._weights))
        own = zeroed(own - shared)
        yield Columns("earlier years", shared[:, :, : 2 - is_monthly], FREE)
        yield Columns("earlier years' levels", shared[:, :, 2 - is_monthly :])
        if own.shape[1] > 1:
            yield Columns("own earlier years", own[:, :, : 2 - is_monthly], FREE)
            yield Columns("own earlier years' levels", own[:, :, 2 - is_monthly :])

    def _holidays(self, holidays: Holidays) -> Iterator[Columns]:
        effect, is_confirmed = holidays.effects(self._targets.anniversaries, self._targets.origins)
        self.is_holiday = ((effect != 0) & is_confirmed)[:, None]
        season = self.base - self._level[:, :, 0]
        self.base = self.base + (REPEATED * effect * is_confirmed)[:, None]
        yield Columns("holidays", np.column_stack([effect, effect * is_confirmed])[:, None], FREE)
        # On a weekend, a holiday changes less.
        yield Columns("holidays", (np.abs(effect)[:, None] * season)[:, :, None], FREE)

    def _departures(self, years: Integers) -> np.ndarray:
        """The outcome then, the level around it, and the last, fast and slow levels at its origin."""
        targets = self._targets
        means = self._track.levels.means
        total = np.zeros((*targets.shape, 5), np.float32)
        weight = np.zeros(total.shape, np.float32)
        for year, periods in enumerate(years):
            periods = np.where(periods <= targets.origins, periods, -1)
            then = at(means, periods - targets.leads)
            around = means[np.minimum(periods + 2, targets.origins), :, FAST, None]
            parts = [self._track.adjusted[periods, :, None], around, then[:, :, [LAST, FAST, SLOW]]]
            departures = np.concatenate(parts, axis=2) - then[:, :, USUAL, None]
            total += YEAR_DECAY**year * zeroed(departures)
            weight += YEAR_DECAY**year * ~np.isnan(departures)
        return np.where(weight > 0, total / (weight + 0.25), np.nan)


def _flat(values: np.ndarray) -> np.ndarray:
    return values.reshape(*values.shape[:2], values.shape[2] * values.shape[3])


def _waves(share: Floats, count: int) -> Floats:
    angles = 2 * np.pi * share[:, None, None] * np.arange(1, count + 1)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=2)
