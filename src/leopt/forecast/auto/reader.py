"""From a history, or a table of coming rows, to `Rows`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError
from leopt.data.history import History
from leopt.data.times import as_times
from leopt.forecast.auto.covariates import Covariates
from leopt.forecast.auto.rows import Layout, Rows
from leopt.forecast.auto.timeline import Times


class Reader:
    """Reads tables like `table`, which has the features of `history`."""

    def __init__(self, history: History, table: pd.DataFrame) -> None:
        self._keys = history.key_names
        self._width = history.width
        self._span = history.span
        self._parameters = history.values.shape[1]
        is_dated = isinstance(history.times, pd.DatetimeIndex | pd.PeriodIndex)
        table = table.drop(columns=self._keys)
        series = [
            pd.factorize(history.features[name].iloc[: self._width], sort=False)[0] for name in self._keys
        ]
        keys = [
            np.arange(self._parameters).repeat(self._width),
            *(np.tile(own, self._parameters) for own in series),
        ]
        varying = [key for key in keys if key.any()] or keys[:1]
        self.layout = Layout(
            encoding=Covariates(
                table, self._width, np.asarray(history.seen.any(axis=1)), is_dated=history.times is not None
            ),
            keys=np.column_stack(varying),
            is_dated=is_dated,
        )

    def rows(self, history: History, table: pd.DataFrame) -> tuple[Rows, Booleans]:
        """The rows of a history whose features are `table`, and the cells that are censored."""
        rows = self._blank(table, self._times(history.labels))
        weights = history.outcome_weights.copy()
        is_seen = history.seen_outcomes & (weights > 0)
        rows = replace(rows, outcomes=np.where(is_seen, history.outcomes, np.nan), weights=weights)
        return rows, history.at_least_outcomes & is_seen

    def coming(
        self, table: pd.DataFrame, next_times: Callable[[int], Times], *, are_consecutive: bool = False
    ) -> Rows:
        """Rows to forecast. If they lack the time, a single one or consecutive ones are the next."""
        labels = table.index[:: self._width]
        is_numbered = labels.dtype.kind in "iu"
        if self._span is None or (
            not is_numbered if self.layout.is_dated else labels.name == self._span.name
        ):
            return self._blank(table, self._times(labels))
        if len(labels) > 1 and not are_consecutive:
            raise InputError(
                "The forecast follows the time, so each of several rows needs its own.",
                hint="Give X the history's time column, or its kind of index.",
            )
        return self._blank(table, next_times(len(labels)))

    def _times(self, labels: pd.Index) -> Times:
        if self._span is None:
            return Times.of(pd.Index(np.zeros(len(labels))))
        found = labels if labels.dtype == self._span.dtype else as_times(labels, self._span)
        if found.hasnans:
            raise InputError(
                f"The forecast follows the time, but X has the row {labels[found.isna().argmax()]!r}."
            )
        return Times.of(found)

    def _blank(self, table: pd.DataFrame, times: Times) -> Rows:
        covariates = self.layout.encoding.encoded(table)
        if self._width > 1:
            covariates = np.tile(covariates, (1, self._parameters, 1))
        shape = len(times), self._width * self._parameters
        return Rows(
            times=times, covariates=covariates, outcomes=np.full(shape, np.nan), weights=np.ones(shape)
        )
