"""Forecasts for held-out rows as a daily user meets them, with each outcome shown once its period is over."""

from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np
import pandas as pd

from leopt.core import Integers, Scenarios
from leopt.data.history import History
from leopt.forecast.fitted import Fitted


class Following(Fitted):
    """Stands in for `fitted` on the later `rows`, whose features as it gets them are `table`.

    It forecasts any rows of those dates, from the outcomes of the periods before, less the last `gap`.
    """

    def __init__(self, fitted: Fitted, rows: History, table: pd.DataFrame, gap: int) -> None:
        vars(self).update(vars(fitted))
        self._start = fitted
        self._later = rows.in_time_order()
        self._table = table
        self._gap = gap
        self._dates = self._later.labels.unique()
        self._reached = 0, fitted

    def scenarios(self, table: pd.DataFrame, count: int) -> Iterator[Scenarios]:
        width = len(table) // count
        periods = self._dates.get_indexer(table.index[::width])
        if self._are_own(table, periods):
            is_wanted = np.isin(np.arange(periods[-1] + 1), periods)
            yield from compress(self._start.rolling(self._later, 1, self._gap), is_wanted)
            return
        changes = np.flatnonzero(np.diff(periods)) + 1
        for start, stop in pairwise([0, *changes, count]):
            fitted = self._after(max(periods[start] - self._gap, 0))
            yield from fitted.scenarios(table.iloc[start * width : stop * width], stop - start)

    def _are_own(self, table: pd.DataFrame, periods: Integers) -> bool:
        """Whether these are the rows as they were, in order, which the forecaster can roll through itself."""
        if len(self._dates) < len(self._later) or (np.diff(periods) <= 0).any():
            return False
        return table.equals(self._table[self._table.index.isin(table.index)])

    def _after(self, periods: int) -> Fitted:
        """The forecaster once it has seen so many periods. Only the latest is kept."""
        seen, fitted = self._reached if self._reached[0] <= periods else (0, self._start)
        if seen < periods:
            fitted = fitted.appended(self._later.periods(seen, periods))
        self._reached = periods, fitted
        return fitted
