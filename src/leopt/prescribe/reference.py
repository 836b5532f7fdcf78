"""What a held-out row would have shown under another decision."""

from typing import Any

import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leopt.core import Floats, InputError
from leopt.learn.features import Features, is_numeric
from leopt.learn.regression import fit_regressor, predict


class Reference:
    """The one model that moves each held-out outcome from its own controls to the chosen ones."""

    def __init__(self, regressor: Any, table: pd.DataFrame, targets: Floats, features: Features) -> None:
        self.name = "OLS" if regressor is None else " ".join(repr(regressor).split())
        try:
            self.regressor = fit_regressor(
                _ols(table, features) if regressor is None else regressor, table, targets
            )
        except InputError as error:
            raise InputError(f"The reference model ({self.name}) cannot be fitted. {error}") from error

    def outcomes(self, observed: Floats, as_observed: pd.DataFrame, as_decided: pd.DataFrame) -> Floats:
        """`reference(x) + (w - reference(z))`, of shape `(n, k)`."""
        return predict(self.regressor, as_decided) + (observed - predict(self.regressor, as_observed))


def _ols(table: pd.DataFrame, features: Features) -> Any:
    """OLS on the numbers and categories of any table. Scaling keeps it from dropping a small column."""
    numbers = [i for i, dtype in enumerate(table.dtypes) if is_numeric(dtype)]
    categories = [i for i, name in enumerate(table.columns) if name in features.categories]
    encoder = make_column_transformer(
        (make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )
    return make_pipeline(encoder, LinearRegression())
