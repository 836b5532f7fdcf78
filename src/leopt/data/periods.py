"""Evenly spaced periods: those of a history, and where later rows fall."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import InputError, Integers
from leopt.data.features import label_text

# The usual cycle, by the length of a period in days.
_SEASONS = ((1, 1, 7), (7, 7, 52), (28, 31, 12), (89, 92, 4))


def in_time_order(index: pd.Index) -> tuple[pd.Index, Integers]:
    """The index as rising dates, periods or whole numbers, and the position that each came from."""
    if index.inferred_type in ("string", "date", "datetime"):
        with suppress(ValueError):  # only ISO dates, since 01/02/2020 has two readings
            index = pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"), name=index.name)
    if not isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.dtype.kind not in "iu":
        raise InputError(
            f"A time series needs an index of dates, periods or whole numbers, but it has {index[0]!r}. "
            "Convert it with pandas.to_datetime."
        )
    if index.hasnans:
        raise InputError(f"The date of the row at position {index.isna().argmax()} is missing.")
    if not index.is_unique:
        raise InputError(
            f"More than one row has the period {label_text(index[index.duplicated()][0])}. A time series "
            "has one row per period and one column per series: sum the rows, or spread them with "
            "DataFrame.pivot."
        )
    order = np.asarray(index.argsort(), np.int64)
    return index[order], order


@dataclass(frozen=True)
class Periods:
    """`count` periods a `step` apart, of which `last` is an index that holds the last."""

    last: pd.Index
    step: Any
    count: int

    @classmethod
    def of(cls, index: pd.Index) -> "Periods":
        """From a rising index of at least three periods."""
        step = _step(index)
        if step is None:
            lengths = np.diff(getattr(index, "asi8", index))
            at = int(lengths.argmax())
            raise InputError(
                f"The periods are not evenly spaced: the longest step is from {label_text(index[at])} to "
                f"{label_text(index[at + 1])}. Add the missing periods, as with asfreq and interpolate. "
                "If they do not exist, such as closed days, number the rows with reset_index(drop=True) "
                "and give season=."
            )
        return cls(index[-1:], step, len(index))

    @property
    def season(self) -> int:
        """The periods in the usual cycle: a day, a week or a year. It is 1 where there is none."""
        if self._is_numbered:
            return 1
        ahead = self.next(9)
        dates = ahead.to_timestamp() if isinstance(ahead, pd.PeriodIndex) else ahead.tz_localize(None)
        steps = np.diff(dates) / np.timedelta64(1, "D")
        days = float(np.median(steps))
        if days == 1 and steps.max() == 3:
            return 5
        if days < 1:
            return round(1 / days) if steps.max() < 1 and np.isclose(1 / days, round(1 / days)) else 1
        return next((season for least, most, season in _SEASONS if least <= days <= most), 1)

    def next(self, count: int) -> pd.Index:
        last = self.last[0]
        name = self.last.name
        if isinstance(self.last, pd.DatetimeIndex):
            return pd.date_range(last, periods=count + 1, freq=self.step, name=name)[1:]
        return pd.Index([last + self.step * (i + 1) for i in range(count)], name=name)

    def through(self, index: pd.Index, skipped: int) -> "Periods":
        return replace(self, last=index[-1:], count=self.count + skipped + len(index))

    def place(self, index: pd.Index) -> tuple[pd.Index, Integers, int]:
        """For later rows: their periods, their positions in time order, and the periods skipped before them.

        Rows that are merely numbered from 0, as an array's are, are the very next periods.
        """
        if index.dtype.kind == "i" and index.equals(pd.RangeIndex(len(index))):
            return self.next(len(index)), np.arange(len(index)), 0
        index, order = in_time_order(index)
        last = self.last[0]
        try:
            is_later = index[0] > last
        except (TypeError, ValueError):
            raise InputError(
                f"The history ends at {last!r}, but the new rows have another kind of index: {index[0]!r}."
            ) from None
        if not is_later:
            raise InputError(
                f"The new rows must come after the history, which ends at {label_text(last)}, but they "
                f"start at {label_text(index[0])}. To cross-validate a time series, use TimeSeriesSplit."
            )
        skipped = self._between(index[0])
        expected = self.next(skipped + len(index))[skipped:]
        if (off := np.asarray(expected != index)).any():
            raise InputError(
                f"The new rows must be consecutive periods, spaced as in the history: expected "
                f"{label_text(expected[off][0])}, but found {label_text(index[off][0])}."
            )
        return expected, order, skipped

    def _between(self, first: Any) -> int:
        if isinstance(self.last, pd.DatetimeIndex):
            first = first.tz_convert(self.last.tz) if first.tz else first
            dates = pd.date_range(self.last[0], first, freq=self.step)
            return int((dates < first).sum()) - 1
        distance = first - self.last[0] if self._is_numbered else first.ordinal - self.last[0].ordinal
        return max(0, int(distance // self.step) - 1)

    @property
    def _is_numbered(self) -> bool:
        return not isinstance(self.last, pd.DatetimeIndex | pd.PeriodIndex)


def _step(index: pd.Index) -> Any:
    if not isinstance(index, pd.DatetimeIndex):
        steps = np.unique(np.diff(getattr(index, "asi8", index)))
        return int(steps[0]) if len(steps) == 1 else None
    if step := index.freq or pd.DatetimeIndex(index.copy(), freq="infer").freq:
        return step
    months = np.unique(np.diff(12 * index.year + index.month))  # pandas infers no "15th of each month"
    same_day = index.day.nunique() == 1 and index.day[0] <= 28
    return pd.DateOffset(months=int(months[0])) if same_day and len(months) == 1 and months[0] else None
