"""The handling of tables that the built-in forecasters share."""

from abc import abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Block, Floats, InputError, Layout, Scenarios
from leopt.data.columns import has_column, named_columns
from leopt.data.features import Features, label_text
from leopt.data.history import History
from leopt.data.screening import refuse_stray_words
from leopt.data.targets import Targets
from leopt.data.times import times
from leopt.forecast.base import Forecaster, Tags, require_fit
from leopt.forecast.default_pipeline import calendar_of
from leopt.forecast.delegation import handed_history
from leopt.forecast.leaks import leak_notes
from leopt.forecast.misfit import PastErrors
from leopt.forecast.panel import Borrowing, shared_features, whole_decisions
from leopt.forecast.regression.fitting import for_folds


class TabularForecaster(Forecaster):
    """A forecaster that takes a `History` or plain tables. Its subclasses see checked tables only."""

    _reuses_rows: ClassVar[bool] = True
    """Its scenarios are made of the history's rows. If not, it models each cell, reads the time of any table,
    and can do without features."""

    @property
    def tags(self) -> Tags:
        return Tags(takes_history=True)

    @abstractmethod
    def _fit(self, table: pd.DataFrame, history: History) -> None:
        """Learn from the history, whose features are `table`. A long one has its keys as categories."""

    @abstractmethod
    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        """The scenarios of each decision, with the columns `target_names_`."""

    def _append(self, table: pd.DataFrame, history: History) -> None:
        """Take in later rows, as `_fit` got them. This is a shallow copy, so change nothing in place."""
        raise InputError(f"{type(self).__name__} cannot append. Fit again instead.")

    def _uses_single_cells(self) -> bool:
        """Whether it learns from a decision that is observed in part. It then has a scenario for each."""
        return False

    def fit(self, X: Any, Y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from history.

        Args:
            X: Features `(n, p)`, or a `History`. It may be None where no feature is used.
            Y: Targets `(n,)`, `(n, k)` or `(n, *shape)`, unless `X` is a `History`.
            sample_weight: A weight for each row, or a column's name. A row of weight zero is left out. On a
                long table, a regression uses each row's weight, but a date is one scenario: where its rows'
                weights differ, it gets their mean, after each series' weights are scaled to average one.

        Returns:
            The forecaster itself.

        Raises:
            InputError: If the tables do not match, have fewer than two observed rows, or hold a value that
                the forecaster cannot use, or if one of its settings is invalid.
        """
        self.__dict__.pop("features_", None)  # a fit that fails leaves nothing half fitted in use
        if sample_weight is None:
            history = self._learnable(X, Y)
        else:
            history = self._learnable(self._read(X, Y, sample_weight), None)
        self._notes: list[str] = []
        self._past: PastErrors | None = None
        if not self._uses_single_cells():
            history, self._notes = whole_decisions(history, type(self).__name__)
        if self._reuses_rows:
            self._borrowing = Borrowing(history)
        self._ends = _ends_of(history)
        self._latest_weights = history.latest_weights
        self._has_unique_dates = history.times is not None and history.labels.is_unique
        self._time = history.time
        self._span = history.span
        self._series = history.series
        # A regressor refuses a table without columns, though its calendar needs only the index.
        is_bare = history.features.columns.empty and history.times is not None
        self._adds_date = is_bare and calendar_of(self) is not None
        table = self._encoded(history.features) if self.tags.uses_features else history.features
        if self.tags.uses_features and self._reuses_rows and table.shape[1] == 0:
            raise InputError(f"{type(self).__name__} needs features, but X has none. Empirical needs none.")
        self.target_names_ = history.outcome_names
        self._entry_names = history.entry_names
        self._fit(table, history)
        if self.tags.reads_every_column and not self.tags.reads_forecasts:
            self._notes += leak_notes(history)
        self.features_ = Features(history.features)
        return self

    def append(self, X: Any, Y: Any = None, sample_weight: Any = None) -> Self:
        """A copy that has also seen these later rows. No coefficient is estimated again.

        Args:
            X: Their features, or a `History`, which may be long or observed in part.
            Y: Their targets, unless `X` is a `History`.
            sample_weight: A weight for each. By default it is that of the latest rows in `fit`, or one.

        Returns:
            The copy. The forecaster itself is unchanged.

        Raises:
            InputError: If it was fitted to a `History` with a time, and the rows do not come after its last
                date.
        """
        require_fit(self)
        history = self._later(X, Y, sample_weight)
        is_used = history.seen_outcomes.any(axis=1) if self._uses_single_cells() else history.is_whole
        later = copy(self)
        if (history.seen_outcomes.any(axis=1) & ~is_used).any():
            note = (
                f"This {type(self).__name__} left out the appended {history.unit}s that are observed in part."
            )
            later._notes = list(dict.fromkeys([*self._notes, note]))
        if not is_used.any():
            return later
        history = history if is_used.all() else history.take(np.flatnonzero(is_used))
        table = history.features
        if self.tags.uses_features:
            history.require_values(self.features_.columns)
            table = self._encoded(self._selected(table))
        if history.times is not None and self._span is not None:
            self._require_later(history)
            later._span = self._span[:1].append(history.times[-1:])
        if self._reuses_rows:
            later._borrowing = self._borrowing.appended(history)
        later._append(table, history)
        return later

    def _later(self, X: Any, Y: Any, weights: Any) -> History:
        history = _history_behind(X, Y, weights)
        if history is None:
            masks = named_columns(self._ends.observed)
            has_masks = masks and all(name in getattr(X, "columns", ()) for name in masks)
            history = self._ends.later(
                X, Y, observed=self._ends.observed if has_masks else None, weights=weights
            )
        elif history.targets is None:  # it has not met the model, as one from a Prescriber has
            history = self._ends.later(history)
        history = history.requiring_targets().in_time_order()
        return self._weighed(history.with_default_weights(self._latest_weights))

    def _require_later(self, history: History) -> None:
        assert self._span is not None
        first = history.labels[0]
        last = self._span[-1]
        if first < last or (first == last and self._has_unique_dates):
            raise InputError(
                f"The new rows must come after the history, which ends at {label_text(last)}, but they "
                f"start at {label_text(first)}."
            )

    def _weighed(self, history: History) -> History:
        """The history, in which a row of weight zero is unobserved."""
        if history.weights is None:
            return history
        if not self.tags.uses_weights:
            raise InputError(f"The history has weights, which {type(self).__name__} cannot use.")
        return replace(history, seen=history.seen & (history.weights > 0)[:, None])

    def _read(self, X: Any, Y: Any, weights: Any) -> History:
        history = _history_behind(X, Y, weights)
        if history is not None:
            return history
        history = History.of(X, Y, weights=weights)
        # Plain tables keep their order, and are folded at random.
        return replace(history, times=None) if self._reuses_rows else history

    def _learnable(self, X: Any, Y: Any) -> History:
        history = self._weighed(self._read(X, Y, None).for_model(None))
        if self.tags.uses_features:
            history.require_values(history.features.columns)
        if self.tags.reads_every_column:
            refuse_stray_words(history.X, [history.time, *history.key_names, *history.masks, *history.unused])
        return history.learnable(with_new_series=self.tags.forecasts_new_series)

    def _encoded(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._series:
            return self._series.as_categories(table)
        return table.assign(date=table.index) if self._adds_date else table

    def _by_date(self, table: pd.DataFrame) -> pd.DataFrame:
        """A row for each decision."""
        return shared_features(table, self._series, type(self).__name__) if self._series else table

    def distribution(self, x: Any = None) -> Scenarios:
        """The forecast for one decision.

        Args:
            x: One row of features, as a table, a Series, a dict or an array. Of a long table it is one date's
                rows. It may be left out where no feature is used.

        Returns:
            Scenarios with a column for each target.

        Raises:
            InputError: If `x` is more than one decision, or lacks a feature.
        """
        return next(self._distributions(self._one_decision(x)))

    def distributions(self, X: Any) -> Iterator[Scenarios]:
        """The forecasts for many decisions, from one prediction.

        Args:
            X: Rows of features.

        Returns:
            The scenarios of each row in turn, or of each date of a long table.

        Raises:
            InputError: If `X` lacks a feature.
        """
        table = self._rows(X)
        return self._distributions(table) if len(table) else iter(())

    def _scenarios(self, values: Floats) -> Scenarios:
        """A scenario for each decision of the history, with its weight."""
        filled = self._borrowing.filled(values)
        return Scenarios(filled, self._borrowing.weights, exact=False, columns=self.target_names_)

    def notes(self) -> list[str]:
        require_fit(self)
        borrowed = self._borrowing.notes if self._reuses_rows else []
        return [*self._notes, *borrowed, *self._misfit_notes()]

    def _misfit_notes(self) -> list[str]:
        return self._past.notes if self._past else []

    def _watch(self, errors: PastErrors) -> None:
        """Keep these errors, after any earlier ones, for `notes` to judge."""
        self._past = self._past.followed_by(errors) if self._past else errors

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


def _history_behind(X: Any, Y: Any, weights: Any) -> History | None:
    if isinstance(X, History):
        return History.of(X, Y, weights=weights)
    return handed_history(X, Y) if weights is None else None


def _ends_of(history: History) -> History:
    """The first and the last decision, which is all that it takes to read later rows as these were."""
    ends = replace(history, known={}, varying=()).take(np.array([0, len(history) - 1]))
    if ends.targets or ends.series:
        return ends
    shape = history.Y.shape[1:] if history.Y.ndim > 2 else (history.values.shape[1],)
    labels = (tuple(history.columns),) if history.columns else None
    return replace(ends, targets=Targets(Layout([Block("Y", shape, labels)]), history.columns))
