"""The cycles of a history's calendar, as columns of a regression."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers
from leopt.forecast.auto.timeline import YEAR, Cycle, Timeline, Times
from leopt.forecast.processes.stepwise import Columns, chosen

# Round figures, chosen by judgement.
HARMONICS = 6  # of one cycle
MOST_PHASES = 60  # that get a column each
YEARS = 1.5  # that it takes to tell the time of year from a wandering level
USUAL_LENGTHS = (4, 7, 12, 24, 52)  # of a season, where periods are only numbered
# Once a cycle is known to matter, a wave of it costs little more than under AIC.
WAVE = 2.5
PHASE = 4.0
FEE = 2.0  # beyond log n, for the first column of a cycle


class Season(NamedTuple):
    name: str
    length: int
    """The periods in one cycle."""
    phases: int
    cycle: Cycle

    def share(self, times: Times) -> Floats:
        """How far through the cycle each time is."""
        if self.name == "time of year":
            return np.asarray(times.clock % YEAR / YEAR)
        return self.cycle.phase(times) / self.cycle.phases

    def phase(self, times: Times) -> Integers:
        """The month for the time of year, and the weekday for the time of week."""
        return self.cycle.phase(times) * self.phases // self.cycle.phases

    def waves(self, times: Times, count: int) -> Floats:
        angles = 2 * np.pi * self.share(times)[:, None] * np.arange(1, count + 1)
        return np.hstack([np.cos(angles), np.sin(angles)]).round(12)

    def columns(self, times: Times) -> Columns:
        is_smooth = self.name == "time of year"
        waves = self.waves(times, min(self.phases // 2, HARMONICS))
        flags = self.phase(times)[:, None] == np.arange(
            0 if is_smooth or self.phases > MOST_PHASES else self.phases
        )
        price = np.r_[np.full(waves.shape[1], WAVE), np.full(flags.shape[1], PHASE)]
        return Columns.of(np.hstack([waves, flags]), price, FEE + np.log(len(times)))


class Calendar(NamedTuple):
    """Of some periods."""

    columns: Columns
    """The first is constant."""
    phases: Integers
    """A column for each season."""
    waves: Floats
    """The slowest of each season, by which a slope may vary."""


class Seasons:
    """Those that consecutive periods with these outcomes can show, the shortest first."""

    def __init__(self, labels: pd.Index, outcomes: Floats) -> None:
        times = Times.of(labels)
        is_dated = isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)
        timeline = Timeline(times, outcomes, is_dated=is_dated)
        self.all = _of_dates(timeline) if is_dated else _of_numbers(timeline, times, outcomes)

    def calendar(self, labels: pd.Index) -> Calendar:
        times = Times.of(labels)
        none = np.zeros((len(times), 0))
        parts = [season.columns(times) for season in self.all]
        phases = np.column_stack([none, *(season.phase(times) for season in self.all)]).astype(np.int64)
        if [season.name for season in self.all[:2]] == ["time of day", "weekday"]:
            is_weekend = phases[:, 1:2] >= 5
            parts.append(
                Columns.of(
                    np.hstack([is_weekend, is_weekend * self.all[0].waves(times, 4)]),
                    WAVE,
                    FEE + np.log(len(times)),
                )
            )
        return Calendar(
            columns=Columns.join([Columns.of(np.ones((len(times), 1)), 0.0), *parts]),
            phases=phases,
            waves=np.hstack([none, *(season.waves(times, 1) for season in self.all)]),
        )


def _of_dates(timeline: Timeline) -> list[Season]:
    found = [
        Season("time of day", cycle.length, cycle.phases, cycle)
        if cycle.name == "day"
        else Season("weekday", cycle.length, 7, cycle)
        for cycle in timeline.cycles
    ]
    if timeline.has_year and timeline.span >= YEARS * YEAR:
        months = timeline.months
        if months:
            found.append(
                Season(
                    "month" if months.phases == 12 else "part of the year",
                    months.length,
                    months.phases,
                    months,
                )
            )
        else:
            weeks = found[-1].length if found else 7 / timeline.step
            found.append(Season("time of year", round(weeks * YEAR / 7), 12, Cycle("year", YEAR, 12, 12)))
    return found


def _of_numbers(timeline: Timeline, times: Times, outcomes: Floats) -> list[Season]:
    """The one length that best explains the outcomes, beside their last values and a trend."""
    lengths = {*(cycle.length for cycle in timeline.cycles), *USUAL_LENGTHS}
    seasons = [
        Season(
            f"season of {length} periods", length, length, Cycle("", length * timeline.step, length, length)
        )
        for length in sorted(lengths)
        if 2 * length <= len(times)
    ]
    # A multiple of the true length fits as well, and has more phases to find something in by chance.
    gains = [
        sum(_gain(season, times, series) for series in outcomes.T[:10]) - 3 * np.sqrt(season.length)
        for season in seasons
    ]
    return [seasons[int(np.argmax(gains))]] if max(gains, default=0) > 0 else []


def _gain(season: Season, times: Times, series: Floats) -> float:
    before = np.r_[np.nan, series[:-1]]
    rows = ~np.isnan(series + before)
    if rows.sum() < season.length or np.ptp(series[rows]) == 0:
        return 0.0
    plain = np.column_stack([np.ones(len(series)), np.linspace(-1, 1, len(series)), before])
    columns = Columns.join([Columns.of(plain, 0.0), season.columns(times)])
    is_in = chosen(columns, series, rows)

    def misfit(values: Floats) -> float:
        fitted = values[rows] @ np.linalg.lstsq(values[rows], series[rows], rcond=None)[0]
        return float(rows.sum() * np.log(np.mean((series[rows] - fitted) ** 2) + 1e-12 * series[rows].var()))

    return misfit(plain) - misfit(columns.values[:, is_in]) - columns.cost(is_in)
