"""What the times of a history show: its step, its cycles, and the same time in earlier years."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers
from leopt.data.times import starts_of
from leopt.formats.tables.zones import local_clock

YEAR = 365.25
MONTH = 28  # days in the shortest
MAX_YEARS = 8  # that are looked back on; a round figure, since older ones would weigh little
MAX_SEASON = 400  # of numbered periods, which lets days show their year
_EPOCH_WEEKDAY = 3  # 1970 began on a Thursday


@dataclass(frozen=True)
class Times:
    """Times as numbers. Dates count in days from 1970."""

    elapsed: Floats
    clock: Floats
    """The same on the local clock."""

    @classmethod
    def of(cls, index: pd.Index) -> Self:
        index = starts_of(index)
        if not isinstance(index, pd.DatetimeIndex):
            numbers = index.to_numpy(np.float64)
            return cls(elapsed=numbers, clock=numbers)
        elapsed = index.to_numpy(f"datetime64[{index.unit}]")
        return cls(elapsed=_days(elapsed), clock=_days(local_clock(index).to_numpy()))

    def __len__(self) -> int:
        return len(self.elapsed)

    def take(self, rows: Integers | slice) -> Self:
        return type(self)(*(getattr(self, one.name)[rows] for one in fields(self)))

    def followed_by(self, later: Self) -> Self:
        return type(self)(elapsed=np.r_[self.elapsed, later.elapsed], clock=np.r_[self.clock, later.clock])

    @property
    def dates(self) -> np.ndarray:
        return np.floor(self.clock).astype(np.int64).astype("datetime64[D]")


def _days(stamps: np.ndarray) -> Floats:
    return np.asarray((stamps - np.datetime64(0, "s")) / np.timedelta64(1, "D"), np.float64)


class Cycle(NamedTuple):
    """A season that the history repeats often enough to be smoothed by phase."""

    name: str
    duration: float
    phases: int
    length: int
    """The phases that occur, which is the periods in one cycle."""

    def phase(self, times: Times) -> Integers:
        if self.name == "year":
            return times.dates.astype("datetime64[M]").astype(np.int64) % 12 * self.phases // 12
        share = (times.clock + _EPOCH_WEEKDAY) / self.duration
        return np.floor(share * self.phases + 1e-4).astype(np.int64) % self.phases  # 1e-4 absorbs rounding


class Timeline:
    """From the distinct rising `times` of a history, and its outcomes by period.

    Periods count by rank, so closed days and gaps take no room. Seasons go by the calendar.
    """

    def __init__(self, times: Times, outcomes: Floats, *, is_dated: bool) -> None:
        self.is_dated = is_dated
        self.is_series = len(times) > 1
        """Whether there are earlier periods to learn from at all."""
        self.step = float(np.median(np.diff(times.elapsed))) if self.is_series else 1.0
        self.span = float(times.elapsed[-1] - times.elapsed[0]) + self.step
        self.has_year = is_dated and self.span > YEAR and self.step < YEAR / 1.5
        self.cycles = list(self._calendar_cycles(times) if is_dated else self._found_cycles(outcomes))
        self.periods_a_day = next((cycle.length for cycle in self.cycles if cycle.name == "day"), 1)
        self.periods_in_first_year = int(np.searchsorted(times.elapsed, times.elapsed[0] + 350))
        """Less the weeks by which a holiday may come earlier."""
        self._week = Cycle("week", 7.0, max(round(7 / self.step), 7), 0)
        phases = np.unique(self._week.phase(times))
        has_closed_times = is_dated and self.step < 6 < self.span and len(phases) < self._week.phases
        self._open = phases if has_closed_times else None
        """The phases of the week that occur, unless all do."""

    def _calendar_cycles(self, times: Times) -> Iterator[Cycle]:
        for name, duration, repeats in (("day", 1.0, 2), ("week", 7.0, 2 if self.step > 0.9 else 3)):
            if self.step < 0.6 * duration and self.span >= repeats * duration - 3 * self.step:
                cycle = Cycle(name, duration, round(duration / np.clip(self.step, 1 / 1440, 1)), 0)
                length = len(np.unique(cycle.phase(times)))
                if length > 1:
                    yield cycle._replace(length=length)

    def _found_cycles(self, outcomes: Floats) -> Iterator[Cycle]:
        """Numbered periods have no calendar. Their season is the lag at which changes plainly recur."""
        changes = np.nan_to_num(np.diff(outcomes, axis=0))
        changes = (
            (changes - changes.mean(axis=0)) / (changes.std(axis=0) + 1e-300) if len(changes) else changes
        )
        longest = min(len(changes) // 2, MAX_SEASON)
        if longest < 2:
            return
        power = (np.abs(np.fft.rfft(changes, 2 * len(changes), axis=0)) ** 2).sum(axis=1)
        covariance = np.fft.irfft(power)[: longest + 1]
        lag = 2 + int((covariance[2:] >= 0.8 * covariance[2:].max()).argmax())  # and not one of its multiples
        if covariance[lag] > covariance[0] * max(0.15, 4 / np.sqrt(changes.size)):
            yield Cycle(f"{lag} periods", lag * self.step, lag, lag)

    @property
    def months(self) -> Cycle | None:
        """The year as a cycle, where it has whole months or quarters for phases."""
        phases = round(YEAR / self.step)
        return Cycle("year", YEAR, phases, phases) if self.has_year and self.step >= MONTH else None

    @property
    def half_lives(self) -> tuple[float, float, float, float]:
        """Of the recent levels, in periods. The short ones are tuned, and the long ones span the cycles."""
        if not self.cycles:
            return 1.5, 4, 12, 40
        length = self.cycles[0].length
        return 1.5, 5, max(16, length), max(60, 7 * length)

    def leads(self, last: Times, coming: Times) -> Integers:
        """How many periods after the one in `last` each of these is, without the times that never occur."""
        # Clocks change at night, which only a history without closed times passes through.
        spans = coming.elapsed - last.elapsed[0] if self._open is None else coming.clock - last.clock[0]
        steps = np.maximum(np.round(spans / self.step), 1).astype(np.int64)
        if self._open is None or steps.max() == 1:
            return steps
        clock = last.clock[0] + self.step * np.arange(1, self._week.phases + 1)
        opened = np.r_[0, np.isin(self._week.phase(Times(clock, clock)), self._open).cumsum()]
        weeks, rest = np.divmod(steps - 1, self._week.phases)
        return np.asarray(weeks * opened[-1] + opened[rest] + 1)

    def after(self, last: Times, count: int) -> Times:
        """The periods that follow the one in `last`."""
        if self.is_dated and self.step >= MONTH:
            months = round(12 * self.step / YEAR) * np.arange(1, count + 1)
            clock = (last.dates.astype("datetime64[M]") + months).astype("datetime64[D]").astype(np.float64)
            clock += min((last.dates - last.dates.astype("datetime64[M]")).astype(np.float64)[0], MONTH - 1)
        else:
            steps = count if self._open is None else (count // len(self._open) + 1) * self._week.phases
            clock = last.clock + self.step * np.arange(1, steps + 1)
            if self._open is not None:
                clock = clock[np.isin(self._week.phase(Times(clock, clock)), self._open)][:count]
        return Times(elapsed=clock - last.clock + last.elapsed, clock=clock)

    def earlier_years(self, past: Times, times: Times) -> Integers:
        """The numbers of years that these times can look back, as a column."""
        count = int(np.clip((times.clock.max() - past.clock[0] + self.step) // 364, 1, MAX_YEARS))
        return np.arange(1, count + 1)[:, None]

    def periods_at(self, past: Times, clock: Floats) -> Integers:
        """The period of `past` at each of these times, or -1 if there is none."""
        found = np.minimum(np.searchsorted(past.clock, clock - self.step / 2), len(past) - 1)
        return np.where(np.abs(past.clock[found] - clock) <= self.step / 2, found, -1)

    def years_back(self, past: Times, times: Times) -> Integers:
        """The period at each time in each earlier year, on the nearest same weekday: `(years, times)`."""
        days = YEAR * self.earlier_years(past, times)
        return self.periods_at(past, times.clock - (days if self.step >= MONTH else 7 * np.round(days / 7)))

    def calendar(self, times: Times) -> dict[str, Floats]:
        """Each time's place in the cycles that the history covers."""
        parts = {cycle.name: cycle.phase(times) / cycle.phases for cycle in self.cycles}
        if not self.is_dated:
            return parts
        dates = times.dates
        if self.step < 7 and self.span > 4 * MONTH:
            parts["month"] = (dates - dates.astype("datetime64[M]")).astype(np.float64) / 31
        if self.has_year:
            parts["year"] = (dates - dates.astype("datetime64[Y]")).astype(np.float64) / YEAR
        return parts

    def month_sizes(self, times: Times) -> Floats:
        """Of monthly periods, the days and the working days in each, `(times, 2)`. Otherwise no columns."""
        if not (self.is_dated and MONTH <= self.step <= 31):
            return np.zeros((len(times), 0))
        month = times.dates.astype("datetime64[M]")
        first = month.astype("datetime64[D]")
        end = (month + 1).astype("datetime64[D]")
        return np.column_stack([(end - first).astype(np.float64) / 30, np.busday_count(first, end) / 22])
