"""A prediction plus the errors that such predictions made in the past."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from leopt.core import Floats, InputError, Scenarios, listing
from leopt.learn.forecaster import Forecaster
from leopt.learn.out_of_sample import OutOfSample
from leopt.learn.regression import fit_regressor, predict

KINDS = ("auto", "empirical", "jackknife", "cross_validated")


class Residuals(Forecaster):
    """Scenario `i` is the prediction plus the whole residual row `i`, so targets stay correlated.

    `regressor` is any scikit-learn regressor or pipeline, by default `LinearRegression()`. `kind` says
    which fit each residual is measured against:

    - `"empirical"`: the fit on all rows (ER-SAA). Too small wherever the regressor overfits.
    - `"jackknife"`: the fit without that row (J-SAA). One refit per row, except for OLS and ridge.
    - `"cross_validated"`: the fit without that row's fold. `cv` is a number of folds or a splitter.
    - `"auto"`: the jackknife where it has a closed form, out-of-bag for bagged forests, else folds.

    `seed` shuffles the folds and stands in for each `random_state` that the regressor leaves unset.
    Fitting sets `regressor_`, `residuals_` of shape `(n, k)`, and `kind_`, the kind that was used.
    """

    def __init__(self, regressor: Any = None, kind: str = "auto", *, cv: Any = 5, seed: int = 0) -> None:
        self.regressor = regressor
        self.kind = kind
        self.cv = cv
        self.seed = seed

    def _fit(self, table: pd.DataFrame, targets: Floats) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind must be one of {listing(map(repr, KINDS))}, not {self.kind!r}.")
        self.regressor_ = fit_regressor(self.regressor, table, targets, self.seed)
        self.kind_, self.residuals_ = self._residuals(table, targets)

    def _residuals(self, table: pd.DataFrame, targets: Floats) -> tuple[str, Floats]:
        if self.kind == "empirical":
            return self.kind, targets - predict(self.regressor_, table)
        held_out = OutOfSample(self.regressor, self.regressor_, table, targets, self.seed)
        if self.kind == "jackknife":
            return self.kind, held_out.jackknife()
        if self.kind == "auto":
            if (residuals := held_out.cheap_jackknife()) is not None:
                return "jackknife", residuals
            if (residuals := held_out.out_of_bag()) is not None:
                return "out_of_bag", residuals
        return "cross_validated", held_out.cross_validated(self.cv)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        forecasts = predict(self.regressor_, table)
        return (Scenarios(forecast + self.residuals_, columns=self.target_names_) for forecast in forecasts)
