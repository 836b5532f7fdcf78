"""The handling of tables that the built-in forecasters share."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Booleans, InputError, Scenarios
from leopt.data.columns import has_column
from leopt.data.date_split import DateSplit
from leopt.data.features import Features
from leopt.data.history import History
from leopt.data.screening import refuse_stray_words
from leopt.data.times import times
from leopt.forecast.base import Forecaster, Tags, require_fit
from leopt.forecast.default_pipeline import calendar_of
from leopt.forecast.delegation import handed_history
from leopt.forecast.leaks import leak_notes
from leopt.forecast.panel import Borrowing, shared_features, whole_decisions
from leopt.forecast.regression.fitting import for_folds

MAX_FOLD_SHARE = 1.5  # times a fold's even share of a series; a round figure that trades bias against fits


class TabularForecaster(Forecaster):
    """A forecaster that takes a `History` or plain tables. Its subclasses see checked tables only."""

    @property
    def tags(self) -> Tags:
        return Tags(takes_history=True)

    @abstractmethod
    def _fit(self, table: pd.DataFrame, history: History) -> None:
        """Learn from the history, whose features are `table`. A long one has its keys as categories."""

    @abstractmethod
    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        """The scenarios of each decision, with the columns `target_names_`."""

    def _uses_single_cells(self) -> bool:
        """Whether it learns from a decision that is observed in part. It then has a scenario for each."""
        return False

    def fit(self, X: Any, Y: Any = None) -> Self:
        """Learn from history.

        Args:
            X: Features `(n, p)`, or a `History`. It may be None where no feature is used.
            Y: Targets `(n,)`, `(n, k)` or `(n, *shape)`, unless `X` is a `History`.
        """
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        history = self._learnable(X, Y)
        self._notes: list[str] = []
        if not self._uses_single_cells():
            history, self._notes = whole_decisions(history, type(self).__name__)
        self._borrowing = Borrowing(history)
        self._time = history.time
        self._span = history.span
        self._series = history.series
        # A regressor refuses a table without columns, though its calendar needs only the index.
        is_bare = history.features.columns.empty and history.times is not None
        self._adds_date = is_bare and calendar_of(self) is not None
        table = self._encoded(history.features) if self.tags.uses_features else history.features
        if self.tags.uses_features and table.shape[1] == 0:
            raise InputError(f"{type(self).__name__} needs features, but X has none. Empirical needs none.")
        self.target_names_ = history.outcome_names
        self._fit(table, history)
        if self.tags.reads_every_column and not self.tags.reads_forecasts:
            self._notes += leak_notes(history)
        self.features_ = Features(history.features)
        return self

    def _learnable(self, X: Any, Y: Any) -> History:
        history = History.of(X, Y) if isinstance(X, History) else handed_history(X, Y)
        if history is None:  # plain tables keep their order, and are folded at random
            history = replace(History.of(X, Y), times=None)
        history = history.for_model(None)
        if self.tags.uses_features:
            history.require_values(history.features.columns)
        if self.tags.reads_every_column:
            refuse_stray_words(history.X, [history.time, *history.key_names, *history.masks, *history.unused])
        return history.learnable()

    def _encoded(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._series:
            return self._series.as_categories(table)
        return table.assign(date=table.index) if self._adds_date else table

    def _by_date(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row for each decision."""
        return shared_features(table, self._series, type(self).__name__) if self._series else table

    def distribution(self, x: Any = None) -> Scenarios:
        """The scenarios for one row of features, or one date's rows, with a column per target."""
        return next(self._distributions(self._one_decision(x)))

    def distributions(self, X: Any) -> Iterator[Scenarios]:
        """The scenarios for each row of `X` in turn, or each date. They all share one prediction."""
        table = self._rows(X)
        return self._distributions(table) if len(table) else iter(())

    def notes(self) -> list[str]:
        require_fit(self)
        return [*self._notes, *self._borrowing.notes]

    def for_subsets(self) -> Forecaster:
        return for_folds(clone(self))

    def _one_decision(self, x: Any) -> pd.DataFrame:
        table = self._rows(x)
        count = len(table) // self._series.size if self._series and self.tags.uses_features else len(table)
        if count != 1:
            unit = "date" if self._series else "row"
            raise InputError(f"x must be one {unit}, but it has {count:,}. For many, use distributions(X).")
        return table

    def _rows(self, X: Any) -> pd.DataFrame:
        """New rows in the form that `_fit` saw. Without features, they are one blank row a decision."""
        require_fit(self)
        table = self.features_.rows(X)
        if self._time in table.columns:
            table = table.drop(columns=self._time).set_axis(times(table, self._time, self._span))
        if self._series and (self.tags.uses_features or has_column(table, self._series.names[0])):
            table = self._in_series_order(table)
            if not self.tags.uses_features:
                return table.iloc[:: self._series.size]
        return self._encoded(self._selected(table)) if self.tags.uses_features else table

    def _in_series_order(self, table: pd.DataFrame) -> pd.DataFrame:
        assert self._series
        dates = times(table, self._time if has_column(table, self._time) else None, self._span)
        labels, rows = self._series.grid(table, pd.Index(np.zeros(len(table))) if dates is None else dates)
        self._series.require_every_row(labels, rows)
        return self._series.labelled((table if dates is None else table.set_axis(dates)).iloc[rows.ravel()])

    def _selected(self, table: pd.DataFrame) -> pd.DataFrame:
        return self.features_.select(table)


def folds_by_date(cv: Any, history: History) -> Any:
    """With times, a number of folds means runs of dates. Shuffled rows would be forecast from neighbours."""
    if history.times is None or not isinstance(cv, Integral) or int(cv) < 2:
        return cv
    if (dates := history.times.nunique()) < 2:
        raise InputError("The whole history has one date. It takes at least two to fold it by date.")
    split = DateSplit(min(int(cv), dates), forward=False)
    if not history.is_long or history.is_whole.all():
        return split
    every = np.arange(dates)
    starts = [int(run[0]) for run in np.array_split(every, split.n_splits)]
    runs = np.split(every, _dividing_every_series(starts, history.seen_outcomes)[1:])
    return [(np.delete(every, run), run) for run in runs]


def _dividing_every_series(starts: list[int], seen: Booleans) -> list[int]:
    """The first dates of the runs, with up to as many more, so that no run holds much of a series.

    A fit without that run would hardly have met the series, and its errors would be those of a stranger.
    """
    before = np.vstack([np.zeros(seen.shape[1], np.int64), seen.cumsum(axis=0)])
    limit = np.maximum(np.floor(MAX_FOLD_SHARE * before[-1] / len(starts)), 1)
    for _ in range(len(starts)):
        held = np.diff(before[[*starts, len(seen)]], axis=0)
        is_crowded = held > limit
        if not is_crowded.any():
            break
        run = int((is_crowded * held / np.maximum(before[-1], 1)).max(axis=1).argmax())
        middle = (before[1:] > before[starts[run]] + held[run] // 2).argmax(axis=0)
        cuts = np.sort(middle[is_crowded[run]])
        starts = sorted([*starts, int(cuts[len(cuts) // 2])])
    return starts
