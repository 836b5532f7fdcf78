"""The periods of a time series: those of its history, and where later rows fall."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers
from leopt.data.absent_rows import with_skipped_dates
from leopt.data.features import label_text
from leopt.data.schedules import Schedule, schedules
from leopt.data.times import as_times, span, starts_of


def in_time_order(index: pd.Index, like: pd.Index | None = None) -> tuple[pd.Index, Integers]:
    """The index as rising dates, periods or whole numbers, and the position that each came from."""
    found = as_times(index, like)
    if found.hasnans and pd.isna(index[found.isna().argmax()]):
        raise InputError(f"The date of the row at position {found.isna().argmax()} is missing.")
    if found.hasnans or not (isinstance(found, pd.PeriodIndex) or found.dtype.kind in "Miu"):
        raise InputError(
            "A time series needs an index of dates, periods or whole numbers, but it has "
            f"{index[found.isna().argmax()]!r}.",
            hint="Convert it with pandas.to_datetime.",
        )
    if not found.is_unique:
        raise InputError(
            f"More than one row has the period {label_text(found[found.duplicated()][0])}.",
            hint="A time series has one row per period and one column per series: sum the rows, or spread "
            "them with DataFrame.pivot.",
        )
    order = np.asarray(found.argsort(), np.int64)
    return found if found.is_monotonic_increasing else found[order], order


@dataclass(frozen=True)
class Periods:
    """The periods of a history. A holiday counts as one, in which nothing was observed."""

    ends: pd.Index
    """The first period and the last."""
    schedules: tuple[Schedule, ...]
    """Those that the history follows, the likeliest first. Later rows may follow any."""
    count: int

    @classmethod
    def of(cls, index: pd.Index) -> "Periods":
        """From a rising index of at least three periods."""
        starts = starts_of(index)
        found = schedules(starts)
        if not found:
            at = int((starts[1:] - starts[:-1]).argmax())
            raise InputError(
                f"The periods are not evenly spaced: the longest step is from {label_text(index[at])} to "
                f"{label_text(index[at + 1])}. Nor do they keep to the same days and hours of each week.",
                hint="Add the missing periods, as with asfreq and interpolate. If they do not exist, number "
                "the rows with reset_index(drop=True) and give season=.",
            )
        return cls(ends=span(index), schedules=tuple(found), count=int(found[0].numbers(starts)[-1]) + 1)

    @classmethod
    def around_gaps(cls, index: pd.Index) -> "Periods":
        """The same, where any periods may be absent."""
        if isinstance(index, pd.PeriodIndex):
            return cls.of(pd.period_range(index[0], index[-1], name=index.name))
        for dates in index, with_skipped_dates(index):
            if schedules(dates):
                return cls.of(dates)
        raise InputError(
            "The history's periods are not evenly spaced, so the coming ones cannot be told from it.",
            hint="Give X with the time of each.",
        )

    @property
    def season(self) -> int:
        """The periods in the usual cycle: a day, a week or a year. It is 1 where there is none."""
        return self.schedules[0].season

    def numbers(self, index: pd.Index) -> Integers:
        """How many periods after the first of these rising ones each is."""
        return self.schedules[0].numbers(starts_of(index))

    def next(self, count: int) -> pd.Index:
        """The coming periods, without the holidays that are known."""
        coming = self.schedules[0].after(starts_of(self.ends[-1:]), count).rename(self.ends.name)
        return coming.to_period(self.ends.freq) if isinstance(self.ends, pd.PeriodIndex) else coming

    def through(self, index: pd.Index, skipped: int) -> "Periods":
        """These periods, then `skipped` more, then the consecutive ones of `index`."""
        ends = joined(self.ends[:1], index[-1:]).rename(self.ends.name)
        return replace(self, ends=ends, count=self.count + skipped + len(index))

    def place(self, index: pd.Index) -> tuple[pd.Index, Integers, int]:
        """For later rows: their periods, their positions in time order, and the periods skipped before them.

        Rows that are merely numbered from 0, as an array's are, are the very next periods.
        """
        if index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(index))):
            index = self.next(len(index))
            if not self.schedules[0].has_holidays:
                return index, np.arange(len(index)), 0
        index, order = in_time_order(index, self.ends)
        last = self.ends[-1]
        try:
            is_later = index[0] > last
        except (TypeError, ValueError):
            raise InputError(
                f"The history ends at {last!r}, but the new rows have another kind of index: {index[0]!r}."
            ) from None
        if not is_later:
            raise InputError(
                f"The new rows must come after the history, which ends at {label_text(last)}, but they "
                f"start at {label_text(index[0])}.",
                hint="To cross-validate a time series, use TimeSeriesSplit.",
            )
        return index.rename(self.ends.name), order, int(self.steps(index)[0])

    def steps(self, index: pd.Index) -> Integers:
        """For later periods in time order, how many others lie between the history and each."""
        starts = starts_of(joined(self.ends[-1:], index))
        for schedule in self.schedules:
            numbers = schedule.numbers(starts)[1:]
            if schedule.follows(numbers):
                return numbers - 1
        schedule = self.schedules[0]
        numbers = schedule.numbers(starts)
        at = next(i for i in range(len(index)) if not schedule.follows(numbers[max(i, 1) : i + 2]))
        expected = as_times(schedule.after(starts[at : at + 1], 1), index)[0]
        raise InputError(
            f"The new rows must be consecutive periods, spaced as in the history: expected "
            f"{label_text(expected)}, but found {label_text(index[at])}."
        )

    def filled(self, index: pd.Index, values: Floats) -> Floats:
        """The history's `(n, k)` values with a row for each holiday too, so that its seasons line up.

        A holiday gets the mean of its place in the season, plus its neighbours' departure from theirs.
        """
        if len(values) == self.count:
            return values
        numbers = self.numbers(index)
        table = pd.DataFrame(values, numbers).reindex(range(self.count))
        usual = table.groupby(table.index % self.season).transform("mean").fillna(table.mean())
        return np.asarray(table.fillna(usual + (table - usual).interpolate()), np.float64)


def joined(earlier: pd.Index, later: pd.Index) -> pd.Index:
    """Later rows may have shown the zone of a history that had only an offset."""
    zone = getattr(later, "tz", None)
    return (earlier if zone is None else earlier.tz_convert(zone)).append(later)
