"""A history as a run of periods, which hands out only what was known at each."""

from collections.abc import Hashable, Iterator
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import InputError, Integers
from leopt.data.columns import named_columns, take
from leopt.data.dates import times
from leopt.data.features import label_text
from leopt.data.observed import paired
from leopt.data.periods import in_time_order


class Step(NamedTuple):
    """One decision: the number of its period, and the positions of its rows."""

    period: int
    rows: Integers


class Timeline:
    """The rows of `X` and `Y` by period. Without dates each row is one, in the order given."""

    def __init__(self, X: Any, Y: Any, time: Hashable, is_long: bool, observed: Any, is_series: bool) -> None:
        self.X, self.targets, _ = paired(X, Y, observed)
        self._Y = Y if hasattr(Y, "iloc") else np.asarray(Y)
        self._observed = observed
        self.is_long = is_long
        found = times(self.X, time)
        if is_series:  # it also reads an index of whole numbers, or of dates as text
            index, order = in_time_order(self.X.index if found is None else found)
            found = index[order.argsort()]
        self.is_ordered = found is not None
        self.of_row: Integers = np.arange(len(self.X))
        self.labels = self.X.index
        if found is not None:
            self.of_row, labels = pd.factorize(found, sort=True)
            self.labels = labels.rename(found.name)
        self._order = np.argsort(self.of_row, kind="stable")
        self._starts = np.searchsorted(self.of_row[self._order], np.arange(len(self) + 1))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def has_one_decision_a_period(self) -> bool:
        return self.is_long or len(self) == len(self.X)

    def rows(self, start: int, stop: int) -> Integers:
        """The positions of the rows of these periods, in time order."""
        return self._order[self._starts[max(start, 0)] : self._starts[max(stop, 0)]]

    def steps(self, start: int, stop: int) -> Iterator[Step]:
        for period in range(start, stop):
            rows = self.rows(period, period + 1)
            yield from (Step(period, own) for own in ([rows] if self.is_long else rows[:, None]))

    def features(self, rows: Integers) -> pd.DataFrame:
        return self.X.iloc[rows]

    def outcomes(self, rows: Integers) -> Any:
        return take(self._Y, rows)

    def observed(self, rows: Integers) -> Any:
        mask = self._observed
        if (
            mask is None
            or named_columns(mask)
            or (hasattr(mask, "iloc") and not mask.index.equals(self.X.index))
        ):
            return mask
        return take(mask, rows)

    def position(self, start: Any) -> int:
        """The first period from `start` on: a time, or else a number of periods."""
        if start is None:
            return len(self) // 2
        is_numbered = self.is_ordered and self.labels.dtype.kind in "iuf"
        if isinstance(start, Integral) and (int(start) < 0 or not is_numbered):
            return int(start) + len(self) * (int(start) < 0)
        if not self.is_ordered:
            raise InputError(
                f"start is {start!r}, but the rows have no dates. Give time=, or a number of rows to skip."
            )
        try:
            if isinstance(self.labels, pd.PeriodIndex):
                start = pd.Period(start, self.labels.freq)
            elif not (is_numbered or isinstance(start, Real)):
                start = pd.Timestamp(start.to_timestamp() if isinstance(start, pd.Period) else start)
                start = start if start.tz else start.tz_localize(getattr(self.labels, "tz", None))
            return int((self.labels < start).sum())
        except (TypeError, ValueError):
            raise InputError(
                f"start must be a time such as {label_text(self.labels[len(self) // 2])}, not {start!r}."
            ) from None

    def schedule(self, refit: Any, start: int) -> Integers:
        """A number for each period, which changes where a refit is due."""
        if refit is None:
            return np.zeros(len(self), np.int64)
        if isinstance(refit, Integral) and int(refit) > 0:
            return (np.arange(len(self)) - start) // int(refit)
        dates = self.labels.to_timestamp() if isinstance(self.labels, pd.PeriodIndex) else self.labels
        if refit not in ("D", "W", "M", "Q", "Y") or not isinstance(dates, pd.DatetimeIndex):
            raise InputError(
                "refit must be a positive number of periods, None for never, or with dates one of 'D', 'W', "
                f"'M', 'Q' and 'Y', not {refit!r}."
            )
        return pd.factorize(dates.tz_localize(None).to_period(refit))[0]
