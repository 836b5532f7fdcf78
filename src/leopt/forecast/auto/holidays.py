"""Holidays that no column flags: days that stood out from their neighbours in earlier years.

No country's calendar is needed, since a holiday recurs by one of a few rules.
"""

import numpy as np
from dateutil.easter import easter

from leopt.core import Booleans, Floats, Integers
from leopt.forecast.auto.timeline import Timeline, Times

MOVABLE_FEASTS = (-3, -2, -1, 0, 1, 39, 49, 50, 60)  # days after Easter, to Corpus Christi
WEEK = np.timedelta64(7, "D")
NEIGHBOURS = np.array([-3, -2, -1, 1, 2, 3])  # days
EVENT = 5.0  # typical distances from those, beyond which a day stands out; tuned


def anniversaries(timeline: Timeline, past: Times, times: Times) -> Integers:
    """The period of `past` that each time matches, `(rules, years, times)`, or -1 if there is none."""
    dates = times.dates
    years = timeline.earlier_years(past, times)
    earlier = np.array([rule(dates, years) for rule in (_same_weekday, _same_date, _same_feast_or_date)])
    return timeline.periods_at(past, times.clock - (dates - earlier).astype(np.float64))


def _same_date(dates: np.ndarray, years: Integers) -> np.ndarray:
    month = dates.astype("datetime64[M]")
    return np.asarray((month - 12 * years).astype("datetime64[D]") + (dates - month))


def _same_weekday(dates: np.ndarray, years: Integers) -> np.ndarray:
    """Such as the fourth Thursday. Late in a month, calendars count Mondays from its end."""
    month = dates.astype("datetime64[M]")
    start = (month - 12 * years).astype("datetime64[D]")
    end = (month - 12 * years + 1).astype("datetime64[D]")
    weeks = (dates - month) // WEEK
    is_late_monday = np.is_busday(dates, "Mon") & (weeks >= 3)
    is_last = (dates + WEEK).astype("datetime64[M]") > month
    return np.select(
        [is_late_monday & is_last, ~is_late_monday & (weeks < 4)],
        [end - WEEK + (dates - end) % WEEK, start + (dates - start) % WEEK + weeks * WEEK],
        _same_date(dates, years),
    )


def _same_feast_or_date(dates: np.ndarray, years: Integers) -> np.ndarray:
    year = dates.astype("datetime64[Y]").astype(np.int64) + 1970
    first = int(year.min() - years.max())
    easters = np.array([easter(max(one, 1)) for one in range(first, int(year.max()) + 1)], "datetime64[D]")
    after = dates - easters[year - first]
    is_feast = np.isin(after.astype(np.int64), MOVABLE_FEASTS)
    return np.where(is_feast, easters[year - first - years] + after, _same_date(dates, years))


class Holidays:
    """From `shared`, each period's outcome less its seasons, averaged over the series."""

    def __init__(self, timeline: Timeline, shared: Floats) -> None:
        self._shared = shared
        self._neighbours = NEIGHBOURS * timeline.periods_a_day
        # The first year alone, which precedes every period that looks back.
        first = np.arange(timeline.periods_in_first_year)
        self._threshold = EVENT * _median(np.abs(self._spikes(first, first[-1:])))

    def _spikes(self, periods: Integers, origins: Integers) -> Floats:
        """How far each period lay from its neighbours, as was known at the origin."""
        around = np.add.outer(np.r_[0, self._neighbours], periods)
        is_known = (periods >= 0) & (around >= 0) & (around <= origins)
        values = np.where(is_known, self._shared[np.clip(around, 0, origins)], np.nan)
        return values[0] - _median(values[1:])

    def ordinary(self, years: Integers, origins: Integers) -> Integers:
        """These periods of earlier years, with -1 for one that stood out, unless it is the only one."""
        stood_out = np.abs(self._spikes(years, origins)) > self._threshold
        return np.where(stood_out & (np.count_nonzero(years >= 0, axis=0) > 1), -1, years)

    def effects(self, matches: Integers, origins: Integers) -> tuple[Floats, Booleans]:
        """What most of a rule's years showed, if that stands out, and whether those were several."""
        spikes = np.moveaxis(self._spikes(matches, origins), 1, 0)
        years = np.count_nonzero(~np.isnan(spikes), axis=0)
        # Half of an even number of years is no majority.
        agreed = _median(np.concatenate([spikes, np.where(years % 2, np.nan, 0)[None]]))
        agreed[:-1][years[:-1] < 2] = 0  # one year cannot tell the rules apart
        # A weekday meets a holiday of fixed date in some years by chance, so for it all must agree.
        agreed[0, (spikes[:, 0] * np.sign(agreed[0]) < self._threshold / 2).any(axis=0)] = 0
        rule = np.abs(np.nan_to_num(agreed)).argmax(axis=0), np.arange(len(origins))
        return np.where(np.abs(agreed[rule]) > self._threshold, agreed[rule], 0), years[rule] > 1


def _median(values: Floats) -> Floats:
    """Along the first axis, without the NaNs. Where all are, it is NaN, without NumPy's warning."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    middle = np.stack([np.maximum(counts - 1, 0) // 2, counts // 2])
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), middle, axis=0).mean(axis=0))
