"""What a held-out row would have shown under another decision."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from leopt.core import Floats, InputError
from leopt.data.history import History
from leopt.forecast.default_pipeline import table_encoder
from leopt.forecast.regression.fitting import fit_regressor, predict


class Counterfactual:
    """The one model that moves each held-out outcome from its own controls to the chosen ones.

    Each series of a long table has a copy, fitted to its own rows.
    """

    def __init__(self, regressor: Any, history: History) -> None:
        self.name = "OLS" if regressor is None else " ".join(repr(regressor).split())
        if regressor is None:
            regressor = make_pipeline(table_encoder(), LinearRegression())
        self._width = history.width
        self._keys = history.key_names
        targets = history.values[:, history.column_order]
        is_seen = np.asarray(history.seen.all(axis=1))
        self._regressors = []
        for series in range(self._width):
            rows = np.flatnonzero(is_seen[series :: self._width]) * self._width + series
            table = history.features.iloc[rows].drop(columns=self._keys)
            try:
                self._regressors.append(fit_regressor(regressor, table, targets[rows]))
            except InputError as error:
                raise InputError(f"The reference model ({self.name}) cannot be fitted. {error}") from error

    def outcomes(self, observed: Floats, as_observed: pd.DataFrame, as_decided: pd.DataFrame) -> Floats:
        """`reference(x) + (w - reference(z))`, of shape `(n, k)`."""
        return self._forecast(as_decided) + (observed - self._forecast(as_observed))

    def _forecast(self, table: pd.DataFrame) -> Floats:
        table = table.drop(columns=self._keys)
        forecasts = [
            predict(regressor, table.iloc[series :: self._width])
            for series, regressor in enumerate(self._regressors)
        ]
        return np.stack(forecasts, axis=-1).reshape(len(forecasts[0]), -1)
