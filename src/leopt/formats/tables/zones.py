"""The time zone behind times that carry only their offsets from UTC."""

from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

_WEEK = pd.Timedelta(weeks=1)
_HOUR = timedelta(hours=1)


def local_clock(times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """What the clock on the wall showed."""
    return times if times.tz is None else times.tz_localize(None)


def in_zone(clock: pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    """The first instant at which the zone's clocks show each time, or have jumped over it."""
    if zone is None:
        return clock
    return clock.tz_localize(zone, ambiguous=np.ones(len(clock), bool), nonexistent="shift_forward")


def zone_of(instants: pd.DatetimeIndex, offsets: pd.TimedeltaIndex) -> tzinfo | None:
    """A zone in which these instants have these offsets, or None if they are of several places.

    A time in UTC among others need not be anyone's local time, so it does not rule a zone out.
    """
    for kept in (slice(None), offsets != timedelta(0)):
        if offsets[kept].nunique() == 1:
            return timezone(offsets[kept][0].to_pytimedelta())
        zone = _commonest(_named_zones(), instants[kept], offsets[kept])
        if zone is not None:
            return zone
    return None


def continued_zone(history: pd.DatetimeIndex, later: pd.DatetimeIndex) -> tzinfo:
    """The zone in which to read `later`: the history's, unless summer time explains a new offset.

    A history with one fixed offset may be from a place whose clocks have changed only since.
    """
    offset = history.tz.utcoffset(None)
    later = later.dropna()
    if offset is None or later.empty or (_offsets(later) == offset).all():
        return history.tz
    weeks = pd.date_range(history.min(), history.max(), freq=_WEEK).union(history[[history.argmax()]])
    instants = weeks.tz_convert("UTC").append(later.tz_convert("UTC"))
    offsets = _offsets(weeks).append(_offsets(later))
    zones = _named_zones() if later.tz.utcoffset(None) is not None else [later.tz]
    seasonal = (zone for zone in zones if _has_summer_time(zone, later[0].year))
    return _commonest(seasonal, instants, offsets) or history.tz


def _offsets(times: pd.DatetimeIndex) -> pd.TimedeltaIndex:
    return times.tz_localize(None) - times.tz_convert(None)


@cache
def _named_zones() -> list[tzinfo]:
    return [ZoneInfo(name) for name in sorted(available_timezones())]


def _has_summer_time(zone: tzinfo, year: int) -> bool:
    january, july = (datetime(year, month, 2, tzinfo=UTC).astimezone(zone).utcoffset() for month in (1, 7))
    return january is not None and july is not None and timedelta(0) < abs(july - january) <= _HOUR


def _commonest(
    zones: Iterable[tzinfo], instants: pd.DatetimeIndex, offsets: pd.TimedeltaIndex
) -> tzinfo | None:
    """Of the zones that fit, the first that changes its clocks in the next year as most of them do."""
    order = instants.argsort()
    instants = instants[order]
    offsets = offsets[order]
    # It is enough to check both ends of each week, and both sides of each change.
    weeks = (instants - instants[0]) // _WEEK
    changes = (offsets[1:] != offsets[:-1]) | (weeks[1:] != weeks[:-1])
    checked = np.r_[True, changes] | np.r_[changes, True]
    moments = instants[checked].floor("s").to_pydatetime()
    expected = offsets[checked].to_pytimedelta()
    coming = [moments[-1] + timedelta(weeks=week) for week in range(53)]
    futures = {
        zone: tuple(moment.astimezone(zone).utcoffset() for moment in coming)
        for zone in zones
        if all(one.astimezone(zone).utcoffset() == own for one, own in zip(moments, expected, strict=True))
    }
    counts = Counter(futures.values())
    return max(futures, key=lambda zone: counts[futures[zone]], default=None)
