"""A prediction taken as certain."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from leopt.core import Scenarios
from leopt.data.history import History
from leopt.forecast.base import Forecaster, Tags, require_fit
from leopt.forecast.describing import regressor_in_words
from leopt.forecast.misfit import MIN_ROWS, PastErrors, spread_out
from leopt.forecast.processes.base import Entries, ProcessModel
from leopt.forecast.processes.learned import MeanPath
from leopt.forecast.regression.fitting import dropped_columns_notes, fit_regressor, predict
from leopt.forecast.regression.pooling import Pooling
from leopt.forecast.residuals import Residuals
from leopt.forecast.tabular import TabularForecaster

WATCHED_CELLS = 1000  # that are forecast to look for drift: a round figure that bounds the time


class PointForecast(TabularForecaster):
    """The regressor's prediction is the only scenario: predict, then optimize.

    Row weights go to every step of the regressor whose `fit` takes `sample_weight`, and whole ones equal
    repeated rows if it treats them so. `append` changes no forecast, and only adds to the evidence for
    `notes`. With a `Multistage` and no regressor, the prediction is the mean path of the learned
    autoregression.

    Args:
        regressor: Any scikit-learn regressor or pipeline, by default `LinearRegression()`. One that takes a
            single target is fitted once for each.
        seed: Stands in for each `random_state` that the regressor leaves unset.

    Attributes:
        regressor_: The fitted clone, or a list of them where series or targets are fitted apart.

    Raises:
        InputError: In `fit`, if the regressor refuses a value of `X`, or its last step cannot use the
            weights.
    """

    def __init__(self, regressor: Any = None, *, seed: int = 0) -> None:
        self.regressor = regressor
        self.seed = seed

    def describe(self) -> str:
        model = "regression" if self.regressor is None else regressor_in_words(self.regressor)
        return f"Forecasts by {model}, and plans as if that forecast were certain."

    @property
    def tags(self) -> Tags:
        return Tags(takes_history=True, pools=True, uses_weights=True)

    def process_model(self, history: History, entries: Entries) -> ProcessModel | None:
        return MeanPath(history, entries) if self.regressor is None else None

    def _uses_single_cells(self) -> bool:
        return True

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        self._pooling = pooling = Pooling(history, self.seed)
        regressor = pooling.regressor(self.regressor, table)
        rows = pooling.rows(table, history)
        self._fitted = fit_regressor(regressor, rows, history.outcomes, self.seed, pooling.weights(history))
        self.regressor_ = pooling.unwrapped(self._fitted)
        self._watch_errors(rows, history)

    def _append(self, table: pd.DataFrame, history: History) -> None:
        self._watch_errors(self._pooling.rows(table, history), history)

    def _watch_errors(self, rows: pd.DataFrame, history: History) -> None:
        if self._past or (history.is_ordered and len(rows) >= MIN_ROWS):
            some = spread_out(len(rows), max(WATCHED_CELLS // history.width, MIN_ROWS))
            errors = history.outcomes[some] - predict(self._fitted, rows.iloc[some])
            self._watch(PastErrors.of(history, errors, some, has_spread=False))

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        forecasts = predict(self._fitted, self._pooling.rows(table))
        return (Scenarios(forecast[None], exact=True, columns=self.target_names_) for forecast in forecasts)

    def notes(self) -> list[str]:
        require_fit(self)
        return [*self._notes, *dropped_columns_notes(self.regressor_), *self._misfit_notes()]

    def out_of_sample(self) -> Forecaster:
        return Residuals(self.regressor, seed=self.seed)
