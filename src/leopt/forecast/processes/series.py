"""One entry's outcomes over time, and what can be remembered of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from leopt.core import Booleans, Floats
from leopt.forecast.processes.seasons import Calendar, Seasons
from leopt.forecast.processes.stepwise import persistent_regression

LEAST_PROFILE = 0.05  # of the mean, so that a ratio to it stays moderate; a round figure
_BY_CHANCE = 1e-4  # below which a phase with nothing but zeros is taken as closed


class Trace(NamedTuple):
    """One number of memory: a lag, or else a level that gives this weight to the latest outcome."""

    lag: int = 0
    weight: float = 0.0

    @property
    def name(self) -> str:
        return f"lag{self.lag}" if self.lag else "level"

    def of(self, values: Floats, is_open: Booleans) -> Floats:
        """Its value on entering each period. A level passes over the closed ones."""
        if self.lag:
            return np.asarray(values[np.maximum(np.arange(len(values)) - self.lag, 0)])
        own = values[is_open]
        start = own[: round(1 / self.weight)].mean(axis=0, keepdims=True)
        levels = lfilter([self.weight], [1, self.weight - 1], own, axis=0, zi=(1 - self.weight) * start)[0]
        return np.asarray(np.concatenate([start, levels])[np.cumsum(is_open) - is_open])


LAST = Trace(lag=1)


@dataclass(frozen=True, eq=False)
class Shape:
    """How an entry's outcomes are freed of their seasons: `outcome = profile * (usual + deviation)`."""

    closed: tuple[Booleans, ...]
    """For each season, the phases in which the outcome is always 0."""
    profile: Floats
    usual: Floats
    """Both are coefficients of the calendar's columns."""

    @classmethod
    def candidates(cls, outcomes: Floats, seasons: Seasons, calendar: Calendar) -> list[Shape]:
        """Seasons that add to the outcome and, if it is never negative, seasons that multiply it."""
        closed = tuple(
            _closed(outcomes, phase, season.phases)
            for season, phase in zip(seasons.all, calendar.phases.T, strict=True)
        )
        flat = np.eye(1, len(calendar.columns.price))[0]
        plain = Series(cls(closed, flat, flat), outcomes, calendar)
        profiles = [flat]
        if seasons.all and np.nanmin(outcomes) >= 0:
            window = seasons.all[-1].length
            level = pd.Series(plain.scaled).rolling(window, min_periods=1, center=True).mean().to_numpy()
            rows = plain.is_seen & (level > 0)
            if rows.any():
                profile = persistent_regression(
                    calendar.columns, plain.scaled / np.where(rows, level, 1.0), rows
                )
                profiles += [profile] if profile[1:].any() else []
        series = [Series(cls(closed, profile, flat), outcomes, calendar) for profile in profiles]
        return [
            cls(closed, one.shape.profile, persistent_regression(calendar.columns, one.scaled, one.is_seen))
            for one in series
        ]


def _closed(outcomes: Floats, phase: np.ndarray, phases: int) -> Booleans:
    is_seen = ~np.isnan(outcomes)
    counts = np.bincount(phase, is_seen, phases)
    is_empty = np.bincount(phase, is_seen & (outcomes != 0), phases) == 0
    others = outcomes[is_seen & ~is_empty[phase]]
    chance = ((others == 0).sum() + 0.5) / (len(others) + 0.5)
    return np.asarray(is_empty & (chance**counts < _BY_CHANCE))


@dataclass(frozen=True, eq=False)
class Series:
    """`outcomes` are NaN where they are unobserved, or still to come."""

    shape: Shape
    outcomes: Floats
    calendar: Calendar

    @cached_property
    def is_open(self) -> Booleans:
        is_open = np.ones(len(self.outcomes), bool)
        for closed, phase in zip(self.shape.closed, self.calendar.phases.T, strict=True):
            is_open &= ~closed[phase]
        return is_open

    @cached_property
    def is_seen(self) -> Booleans:
        return self.is_open & ~np.isnan(self.outcomes)

    @cached_property
    def profile(self) -> Floats:
        return np.maximum(self.calendar.columns.values @ self.shape.profile, LEAST_PROFILE) * self.is_open

    @cached_property
    def unit(self) -> Floats:
        """What an outcome is multiplied by to take its profile out."""
        return self.is_open / np.maximum(self.profile, LEAST_PROFILE)

    @cached_property
    def scaled(self) -> Floats:
        return np.where(self.is_seen, self.outcomes * self.unit, np.nan)

    @cached_property
    def usual(self) -> Floats:
        return np.asarray(self.calendar.columns.values @ self.shape.usual * self.is_open)

    @cached_property
    def deviation(self) -> Floats:
        """Where it is unobserved, the last one stands in."""
        latest = np.maximum.accumulate(np.where(self.is_seen, np.arange(len(self.outcomes)), -1))
        return np.where(self.is_open & (latest >= 0), (self.scaled - self.usual)[latest], 0.0)

    def column(self, trace: Trace) -> Floats:
        """How far the trace is from its usual value."""
        return trace.of(self.deviation, self.is_open)

    def memory(self, trace: Trace) -> Floats:
        """The trace as the state holds it: a lag as it was seen, and a level without its profile."""
        return trace.of((self.usual + self.deviation) * (self.profile if trace.lag else 1.0), self.is_open)

    def reading(self, trace: Trace) -> tuple[Floats, Floats]:
        """`column = factor * memory - offset`."""
        factor = trace.of(self.unit, self.is_open) if trace.lag else np.ones(len(self.outcomes))
        return factor, trace.of(self.usual, self.is_open)
