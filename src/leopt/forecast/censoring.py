"""Estimates of censored outcomes, for the forecasters that take every outcome as it is."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from leopt.core import Floats, counted
from leopt.data.history import History
from leopt.forecast.auto.model import Model, quick_model, with_estimates
from leopt.forecast.auto.reader import Reader


class LostOutcomes:
    """Draws the true outcome of each censored cell, as `AutoForecast` does, but from its regressions alone.

    Attributes:
        history: A copy with those draws, and no censored cell.
    """

    def __init__(self, history: History, *, with_features: bool) -> None:
        self.history = history
        self.notes: list[str] = []
        self._with_features = with_features
        self._reader: Reader | None = None
        self._model: Model | None = None
        self._unseen: tuple[History, ...] = ()
        """Later rows, which are not looked at until a censored one needs them."""
        if history.at_least_outcomes.any():
            self._reader = Reader(history, self._table(history))
            rows, at_least = self._reader.rows(history, self._table(history))
            rows = with_estimates(rows, at_least, self._reader.layout, seed=0)
            self.history = _with(history, rows.outcomes)
            lost = (self.history.outcomes - history.outcomes).sum()
            self.notes.append(
                f"The {counted(int(at_least.sum()), 'censored outcome')} of the history were put {lost:,.4g} "
                "higher in all, by a forecast of each."
            )

    def _table(self, rows: History) -> pd.DataFrame:
        if self._with_features:
            return self.history.schema.select(rows.features)
        return rows.features[rows.key_names]

    def appended(self, rows: History) -> tuple[Self, History]:
        """A copy that has seen these later rows, and the rows with their draws."""
        later = copy(self)
        if not rows.at_least_outcomes.any():
            later._unseen = (*self._unseen, rows)
            return later, rows
        table = self._table(self.history)
        reader = self._reader or Reader(self.history, table)
        model = self._model or quick_model(reader.rows(self.history, table)[0], reader.layout, seed=0)
        for own in (*self._unseen, rows):
            own = own.with_default_weights(self.history.latest_weights)
            model, outcomes = model.appended(*reader.rows(own, self._table(own)))
        later._reader = reader
        later._model = model
        later._unseen = ()
        return later, _with(rows, outcomes)


def _with(history: History, estimates: Floats) -> History:
    is_estimated = history.at_least_outcomes & ~np.isnan(estimates)
    return replace(history.with_outcomes(np.where(is_estimated, estimates, history.outcomes)), at_least=None)
