"""Horizons for a forecaster that models whole series, and so needs every period in its place."""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd

from leopt.core import InputError
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.data.period_axis import path_entries
from leopt.data.targets import Targets
from leopt.prescribe.adapter import Bootstrap, Refit
from leopt.prescribe.horizons import Horizons, for_horizon


class Paths(Horizons):
    """For a forecaster that `is_path`. The horizon follows from the problem, unless the table is long."""

    def _for_model(self, history: History) -> History:
        if history.is_long:
            history, self._entries = for_horizon(history, self._problem, self._asked or 1)
            return history.as_time_series()
        history = history.as_time_series()
        if history.Y.ndim > 2:
            raise InputError(f"Y needs a column per series, but its rows have shape {history.Y.shape[1:]}.")
        count = history.values.shape[1]
        self._entries = path_entries(self._problem.uncertain, history.columns, count, "Y")
        if self._asked not in (None, self.horizon):
            raise InputError(f"horizon is {self._asked}, but the problem spans {self.horizon} periods.")
        return replace(history, horizon=self.horizon, targets=Targets.of_columns(history.columns, count))

    def _placed(self, rows: History) -> History:
        rows.require_every_period()
        index, order, _ = self.periods.place(rows.labels)
        is_in_order = (np.diff(order) > 0).all()
        return replace(rows if is_in_order else rows.take(order), times=index.repeat(rows.width))

    def _table(self, rows: History, known: KnownData) -> pd.DataFrame:
        return rows.features

    def _plan_notes(self, rows: History, table: pd.DataFrame, known: KnownData) -> list[str]:
        notes = super()._plan_notes(rows, table, known)
        if skipped := int(self.periods.steps(rows.labels)[0]):
            notes.append(f"The {skipped:,} periods between the history and X count as unobserved.")
        return notes

    def _rolls_through(self, rows: History) -> bool:
        return True

    def bootstrap(self, rows: History) -> Bootstrap:
        """A series cannot be cut up and stay a series, so each refit is to one that the model generates."""

        def refit(adapter: Paths) -> Refit:
            plan = adapter.plan(rows)
            return Refit(plan, plan.programs)

        def draw(rng: np.random.Generator) -> Refit:
            other = copy(self)
            other._fitted = self._fitted.holding(self.forecaster.resampled(rng))
            return refit(other)

        errors = self.forecaster.past_errors()
        independent = len(self.history if errors is None else errors)
        return Bootstrap(real=refit(self), draw=draw, independent=independent, notes=[])
