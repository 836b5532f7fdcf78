"""A prediction taken as certain."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from leopt.core import Floats, Scenarios
from leopt.forecast.base import Forecaster, require_fit
from leopt.forecast.regression.fitting import dropped_columns_notes, fit_regressor, or_ols, predict


class PointForecast(Forecaster):
    """The regressor's prediction is the only scenario: predict, then optimize.

    `regressor` is any scikit-learn regressor or pipeline, by default `LinearRegression()`. Its fitted
    clone is `regressor_`. `seed` stands in for each `random_state` that it leaves unset.
    """

    def __init__(self, regressor: Any = None, *, seed: int = 0) -> None:
        self.regressor = regressor
        self.seed = seed

    def _fit(self, table: pd.DataFrame, targets: Floats) -> None:
        self.regressor_ = fit_regressor(or_ols(self.regressor, table), table, targets, self.seed)

    def notes(self) -> list[str]:
        require_fit(self)
        return dropped_columns_notes(self.regressor_)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        forecasts = predict(self.regressor_, table)
        return (Scenarios(forecast[None], exact=True, columns=self.target_names_) for forecast in forecasts)
