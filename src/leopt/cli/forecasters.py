"""The forecasters that `leopt decide` offers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leopt.core import InputError, listing
from leopt.learn import Empirical, Forecaster, PointForecast, Residuals
from leopt.learn.residuals import KINDS


class ForecastChoice(NamedTuple):
    forecaster: str
    regressor: str | None
    residuals: str | None
    seed: int

    @property
    def uses_features(self) -> bool:
        return self.forecaster != "empirical"

    def check(self) -> None:
        if self.regressor and not self.uses_features:
            raise InputError("--forecaster empirical fits no regression, so --regressor does not apply.")
        if self.residuals and self.forecaster != "residuals":
            raise InputError(f"--residuals does not apply to --forecaster {self.forecaster}.")
        if self.residuals and self.residuals not in KINDS:
            raise InputError(f"--residuals must be one of {listing(KINDS)}, not {self.residuals!r}.")

    def build(self, categories: Sequence[str]) -> Forecaster:
        if not self.uses_features:
            return Empirical()
        # Encoding and scaling are steps of the pipeline, so that each fold fits its own.
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
        encoding = [make_column_transformer((encoder, list(categories)), remainder="passthrough")]
        regressors: dict[str, list[Any]] = {
            "ols": [LinearRegression()],
            "ridge": [StandardScaler(), Ridge()],
            "forest": [RandomForestRegressor()],
        }
        pipeline = make_pipeline(*(encoding if categories else []), *regressors[self.regressor or "ols"])
        if self.forecaster == "point":
            return PointForecast(pipeline, seed=self.seed)
        return Residuals(pipeline, kind=self.residuals or "auto", seed=self.seed)

    def describe(self, fitted: Forecaster) -> str:
        if not self.uses_features:
            return "history alone"
        kind = getattr(fitted, "kind_", "").replace("_", "-")
        return f"{self.regressor or 'ols'} " + (f"with {kind} residuals" if kind else "point forecast")
