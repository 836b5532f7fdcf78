"""When periods fall: at even steps, on days of the month, or in the opening hours of a week."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Integers
from leopt.formats.tables.zones import in_zone, local_clock

DAY = pd.Timedelta(days=1)
WEEK = 7 * DAY
YEAR = 365.25 * DAY
# The largest share of a working calendar that may be holidays. A round figure: it lets two months hold
# Christmas, and refuses dates that are merely irregular.
MAX_CLOSED = 0.15
_MONDAY = pd.Timestamp(2001, 1, 1)
_BUSINESS = (pd.offsets.BusinessDay, pd.offsets.BusinessHour)


class Schedule(ABC):
    """The times at which periods fall, counted from any one of them."""

    has_holidays = False
    """Whether a period may be absent. It keeps its number, so the season stays in step."""

    @property
    @abstractmethod
    def season(self) -> int:
        """The periods in the usual cycle: a day, a week or a year. It is 1 where there is none."""

    @abstractmethod
    def numbers(self, index: pd.Index) -> Integers:
        """How many periods after the first each of these rising times is, or -1 if it is off the schedule."""

    @abstractmethod
    def after(self, last: pd.Index, count: int) -> pd.Index:
        """The periods that follow the one in `last`."""

    def follows(self, numbers: Integers) -> bool:
        """Whether rows with these numbers leave nothing out, but for holidays."""
        steps = np.diff(numbers)
        return bool(numbers[0] >= 0 and (steps >= 1 if self.has_holidays else steps == 1).all())


@dataclass(frozen=True)
class _Even(Schedule):
    """A fixed step in numbers or in elapsed time, whatever the clocks do."""

    step: int | np.timedelta64

    @property
    def season(self) -> int:
        return 1 if isinstance(self.step, int) else _season(pd.Timedelta(self.step))

    def numbers(self, index: pd.Index) -> Integers:
        values = (index if getattr(index, "tz", None) is None else index.tz_convert(None)).to_numpy()
        steps, rest = np.divmod(values - values[0], self.step)
        return np.where(rest.astype(bool), -1, steps.astype(np.int64))

    def after(self, last: pd.Index, count: int) -> pd.Index:
        return last.repeat(count) + self.step * np.arange(1, count + 1)


@dataclass(frozen=True)
class _OnTheClock(Schedule):
    """A schedule in local time, which summer time does not move."""

    step: pd.Timedelta
    """The mean length of a period."""
    time_of_day: pd.Timedelta
    """When the median period starts."""

    @abstractmethod
    def between(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        """The periods from `first`, which is one, up to `last`."""

    def is_open(self, clock: pd.DatetimeIndex) -> Any:
        return np.ones(len(clock), bool)

    @property
    def season(self) -> int:
        return _season(self.step)

    def numbers(self, index: pd.Index) -> Integers:
        clock = _intended(index, self.time_of_day)
        return np.asarray(self.between(clock[0], clock[-1]).get_indexer(clock), np.int64)

    def after(self, last: pd.Index, count: int) -> pd.Index:
        start = _intended(last, self.time_of_day)[0]
        reach = self.step * (count + 1)
        while True:
            coming = self.between(start, start + reach)[1:]
            coming = coming[self.is_open(coming)]
            if len(coming) >= count:
                return in_zone(coming[:count], last.tz)
            reach *= 2


@dataclass(frozen=True)
class _Frequency(_OnTheClock):
    """One of pandas' frequencies."""

    offset: Any

    def numbers(self, index: pd.Index) -> Integers:
        return np.arange(len(index)) if index.freq == self.offset else super().numbers(index)

    def between(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        return pd.date_range(first, last, freq=self.offset)


@dataclass(frozen=True)
class _Monthly(_OnTheClock):
    """The same days of every so many months. A day that a month lacks is its last."""

    days: tuple[int, ...]
    months: int

    def between(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        starts = pd.date_range(first.normalize().replace(day=1), last, freq=f"{self.months}MS")
        months = starts.repeat(len(self.days))
        days = np.minimum(np.tile(self.days, len(starts)), months.days_in_month)
        found = (months + pd.to_timedelta(days - 1, "D") + self.time_of_day).unique()
        return found[(found >= first) & (found <= last)]


@dataclass(frozen=True)
class _Working(_OnTheClock):
    """The same `slots` in each week, as times since Monday began, but for holidays."""

    slots: pd.TimedeltaIndex
    holidays: tuple[np.datetime64, ...] = ()
    yearly: tuple[int, ...] = ()
    """The holidays of every year, such as 1225."""

    has_holidays = True

    @property
    def season(self) -> int:
        days = self.slots.days.nunique()
        hours = (self.slots % DAY).nunique()
        return int(hours if hours > 1 and days * hours == len(self.slots) else len(self.slots))

    def between(self, first: pd.Timestamp, last: pd.Timestamp) -> pd.DatetimeIndex:
        monday = first - (first - _MONDAY) % WEEK
        mondays = monday.asm8 + WEEK.asm8 * np.arange((last - monday) // WEEK + 1)
        found = np.add.outer(mondays, self.slots.to_numpy()).ravel()
        return pd.DatetimeIndex(found[(found >= first.asm8) & (found <= last.asm8)])

    def is_open(self, clock: pd.DatetimeIndex) -> Any:
        is_holiday = np.isin(clock.to_numpy("datetime64[D]"), np.array(self.holidays, "datetime64[D]"))
        return ~is_holiday & ~np.isin(_day_of_year(clock), self.yearly)


def schedules(index: pd.Index) -> list[Schedule]:
    """The schedules that rising dates or whole numbers follow, the likeliest first.

    There are two where the history does not show whether its periods move with summer time.
    """
    is_dated = isinstance(index, pd.DatetimeIndex)
    first = index[1] - index[0]
    even = _fitting([_Even(first.asm8 if is_dated else int(first))], index)
    if not is_dated:
        return even
    if isinstance(index.freq, _BUSINESS):
        return _fitting(_on_the_clock(index), index)
    if even and index.tz is None:
        return even
    local = _fitting(_on_the_clock(index), index)
    return even + local if first < DAY else local + even


def _fitting(candidates: Iterable[Schedule], index: pd.Index) -> list[Schedule]:
    """The first that the index follows, if any."""
    return list(islice((one for one in candidates if one.follows(one.numbers(index))), 1))


def _on_the_clock(index: pd.DatetimeIndex) -> Iterator[Schedule]:
    clock = local_clock(index)
    time_of_day = pd.Timedelta(np.sort(clock.to_numpy() - clock.to_numpy("datetime64[D]"))[len(clock) // 2])
    clock = _intended(index, time_of_day)
    if not (clock.is_unique and clock.is_monotonic_increasing):
        return
    step = (clock[-1] - clock[0]) / (len(clock) - 1)
    offset = index.freq or pd.DatetimeIndex(clock.to_numpy(), freq="infer").freq
    if isinstance(offset, _BUSINESS) and offset.n == 1:
        yield _business(offset, clock[0], time_of_day)
    elif offset is not None:
        yield _Frequency(step=step, time_of_day=time_of_day, offset=offset)
    if step > WEEK:
        yield from _monthly(clock, time_of_day)
    else:
        yield from _working(clock, time_of_day)


def _business(offset: Any, first: pd.Timestamp, time_of_day: pd.Timedelta) -> Schedule:
    """pandas' business days or hours, whose holidays are also known ahead."""
    settings = {name: value for name, value in offset.kwds.items() if name not in ("holidays", "calendar")}
    week = pd.date_range(first, first + WEEK, freq=type(offset)(**settings))
    slots = _slots(week).unique().sort_values()
    holidays = tuple(offset.holidays or ())
    return _Working(step=WEEK / len(slots), time_of_day=time_of_day, slots=slots, holidays=holidays)


def _monthly(clock: pd.DatetimeIndex, time_of_day: pd.Timedelta) -> Iterator[Schedule]:
    months = max(1, int(np.gcd.reduce(np.diff(12 * clock.year + clock.month))))
    inner = tuple(sorted(set(clock.day[~clock.is_month_end])))
    for days in (inner, (*inner, 31)):
        if 0 < 2 * len(days) <= len(clock):  # a day that is seen once is no pattern
            step = YEAR / 12 * months / len(days)
            yield _Monthly(step=step, time_of_day=time_of_day, days=days, months=months)


def _working(clock: pd.DatetimeIndex, time_of_day: pd.Timedelta) -> Iterator[Schedule]:
    """The working calendar that the history shows, if it closes at regular times and seldom otherwise."""
    slots = _slots(clock).unique().sort_values()
    repeats = len(clock) / len(slots)
    if clock[-1] - clock[0] < WEEK + DAY:  # too short to tell the weekdays apart
        hours = (slots % DAY).unique().sort_values()
        slots = pd.TimedeltaIndex([day * DAY + hour for day in range(7) for hour in hours])
        repeats = len(clock) / len(hours)
    never_closes = len(set(np.diff(slots.append(slots[:1] + WEEK)))) == 1
    if never_closes or repeats < 1.5:
        return
    schedule = _Working(step=WEEK / len(slots), time_of_day=time_of_day, slots=slots)
    expected = schedule.between(clock[0], clock[-1])
    is_closed = pd.Series(~expected.isin(clock), expected)
    if is_closed.mean() > MAX_CLOSED or is_closed.groupby(_slots(expected)).mean().max() > 0.5:
        return
    days = is_closed.groupby(expected.normalize()).all()
    years = days.groupby(_day_of_year(days.index)).agg(["all", "size"])
    yield replace(schedule, yearly=tuple(years.index[years["all"] & (years["size"] > 1)]))


def _slots(clock: pd.DatetimeIndex) -> pd.TimedeltaIndex:
    return (clock - _MONDAY) % WEEK


def _day_of_year(clock: pd.DatetimeIndex) -> Integers:
    return 100 * np.asarray(clock.month, np.int64) + np.asarray(clock.day)


def _intended(index: pd.DatetimeIndex, time_of_day: pd.Timedelta) -> pd.DatetimeIndex:
    """The local times. Where the clocks jumped over the usual one, its stand-in is put back."""
    clock = local_clock(index)
    if index.tz is None:
        return clock
    usual = clock.normalize() + time_of_day
    actual = local_clock(in_zone(usual, index.tz))
    return clock.where(clock != actual, usual)


def _season(step: pd.Timedelta) -> int:
    if step < DAY:
        return 1 if DAY % step else int(DAY // step)
    if step < WEEK:
        return 7 if step == DAY else 1
    periods = YEAR / step
    # Whole weeks miss the year by a day or two, and the mean of a few months is not quite a twelfth.
    return max(1, round(periods)) if abs(periods / max(1, round(periods)) - 1) < 0.01 else 1
