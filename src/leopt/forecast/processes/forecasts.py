"""Independent periods, from any forecaster that reads only their features."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.core import Floats, Hint, InputError, Option, Scenarios, counted
from leopt.core.multistage.process import Process
from leopt.data.history import History
from leopt.forecast.fitted import Fitted
from leopt.forecast.processes.base import Coming, Entries, ProcessModel
from leopt.forecast.processes.condense import OUTCOMES
from leopt.forecast.processes.independent import independent, node_of

_RESAMPLED = 10 * OUTCOMES  # equally likely rows that stand for weighted ones


class Forecasts(ProcessModel):
    """Each period has the distribution that a forecaster gives its features."""

    def __init__(self, history: History, entries: Entries, forecaster: Any) -> None:
        super().__init__(history, entries)
        self._fitted = Fitted(forecaster, history.learnable())
        self.notes += self._fitted.notes()
        self.reads_covariates = self.needs_rows = self._fitted.tags.uses_features
        # A policy that was trained on one outcome knows nothing of the states that others lead to.
        first = history.take(np.arange(1)).features
        self.replans = len(next(self._fitted.scenarios(first, 1))) == 1
        self.summary_ = f"Each period has the forecast of {self._fitted.name}, whatever came before it."

    def appended(self, rows: History) -> Self:
        later = super().appended(rows)
        later._fitted = self._fitted.appended(rows)
        return later

    def process(self, coming: Coming, notes: list[str]) -> Process:
        count = len(coming.labels)
        table = pd.DataFrame(index=coming.labels)
        if self.reads_covariates:
            self._require_rows(coming)
            tags = self._fitted.tags
            table = (
                self.history.schema.select(coming.features) if tags.reads_every_column else coming.features
            )
            notes += self._fitted.check(table)
        forecasts = list(self._fitted.scenarios(table, count))
        return independent((node_of(_equally_likely(own), self.entries) for own in forecasts), coming)

    def _require_rows(self, coming: Coming) -> None:
        if coming.given < len(coming.labels):
            periods = f"has {len(coming.labels):,}" if coming.repeats_from is None else "is endless"
            raise InputError(
                f"{self._fitted.name} needs the features of every period. X has them for "
                f"{counted(coming.given, 'period')}, but the model {periods}.",
                hint=Hint(
                    "Give X the later rows too, or leave out ",
                    Option("forecaster"),
                    ": the default does without.",
                ),
            )


def _equally_likely(scenarios: Scenarios) -> Floats:
    if np.ptp(scenarios.weights) == 0:
        return scenarios.values
    return scenarios.from_uniform((np.arange(_RESAMPLED)[:, None] + 0.5) / _RESAMPLED)
