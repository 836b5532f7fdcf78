"""What a held-out row would have shown under another decision."""

from typing import Any

import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from leopt.core import Floats, InputError
from leopt.forecast.default_pipeline import table_encoder
from leopt.forecast.regression.fitting import fit_regressor, predict


class Counterfactual:
    """The one model that moves each held-out outcome from its own controls to the chosen ones."""

    def __init__(self, regressor: Any, table: pd.DataFrame, targets: Floats) -> None:
        self.name = "OLS" if regressor is None else " ".join(repr(regressor).split())
        if regressor is None:
            regressor = make_pipeline(table_encoder(), LinearRegression())
        try:
            self.regressor = fit_regressor(regressor, table, targets)
        except InputError as error:
            raise InputError(f"The reference model ({self.name}) cannot be fitted. {error}") from error

    def outcomes(self, observed: Floats, as_observed: pd.DataFrame, as_decided: pd.DataFrame) -> Floats:
        """`reference(x) + (w - reference(z))`, of shape `(n, k)`."""
        return predict(self.regressor, as_decided) + (observed - predict(self.regressor, as_observed))
