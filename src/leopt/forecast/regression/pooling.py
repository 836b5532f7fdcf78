"""A regressor whose rows are whole decisions, so that no fold can split a date."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.pipeline import Pipeline

from leopt.core import Booleans, Floats, InputError, Integers, listing
from leopt.data.columns import positions_by
from leopt.data.history import History
from leopt.forecast.default_pipeline import default_pipeline
from leopt.forecast.regression.fitting import fit_regressor, or_ols, predict, seeded_clone
from leopt.forecast.regression.least_squares import tuned_ridge
from leopt.forecast.regression.pipelines import Design

POOLINGS = ("pooled", "shared", "per_series")
PENALTIES = np.logspace(-3, 5, 17)  # on columns of width one: from next to no shrinkage to nearly all


@dataclass(frozen=True, eq=False, repr=False)  # checks of text would print the table for each one
class _Bundle:
    """One decision: its `s` rows of a table, which of their `(s, m)` targets were seen, and weights."""

    table: pd.DataFrame
    rows: Integers
    seen: Booleans | None
    weights: Floats | None


class Pooling:
    """Puts a regression on a history's decisions. A long or masked history needs a `SeriesRegressor`."""

    def __init__(self, history: History, seed: int) -> None:
        self._is_long = history.is_long
        self._is_needed = history.is_long or not history.is_whole.all()
        self._width = history.width
        self._pooling = history.pooling
        self._names = history.entry_names if self._is_needed else ()
        self._seed = seed

    def regressor(self, regressor: Any, table: pd.DataFrame) -> Any:
        """What to fit to `rows`, for the user's regressor or None."""
        if regressor is None:
            regressor = default_pipeline() if self._is_long else or_ols(None, table)
        if not self._is_needed:
            return regressor
        regressor = seeded_clone(regressor, self._seed)
        if self._is_long and not isinstance(getattr(regressor, "estimator", regressor), Pipeline):
            regressor = default_pipeline(regressor)  # keys are categories, which it could not read
        return SeriesRegressor(regressor, self._pooling, self._names, self._seed)

    def rows(self, table: pd.DataFrame, history: History | None = None) -> pd.DataFrame:
        """A row for each decision of `table`. Those of the `history` carry their masks and weights."""
        if not self._is_needed:
            return table
        rows = np.arange(len(table)).reshape(-1, self._width)
        masks = [None] * len(rows) if history is None else list(by_series(history.seen_outcomes, self._width))
        weights = None if history is None else history.weights
        bundles = [_Bundle(table, own, mask, weights) for own, mask in zip(rows, masks, strict=True)]
        return pd.DataFrame({"rows": pd.array(bundles, object)}, table.index[:: self._width])

    def weights(self, history: History) -> Floats | None:
        """Those of the history's `rows`, unless they carry their own."""
        return None if self._is_needed else history.weights

    def unwrapped(self, fitted: Any) -> Any:
        """The fitted clone of the user's regressor, or a list where there are several."""
        if not self._is_needed:
            return fitted
        return fitted.regressors_[0] if len(fitted.regressors_) == 1 else fitted.regressors_


def by_series(values: np.ndarray, series: int) -> np.ndarray:
    """From `(n, m * s)` in the order of ξ to `(n, s, m)`."""
    return values.reshape(len(values), -1, series).transpose(0, 2, 1)


def _is_linear(fitted: Any) -> bool:
    return type(Design(fitted, pd.DataFrame()).last).__module__.startswith("sklearn.linear_model")


class _Deviations:
    """How each series departs from a linear model that all share, as a store that closes on Sundays does.

    It is a ridge regression of the series' errors on the model's own design. The penalty is tuned for each
    series, so one with nothing of its own keeps the shared effects. `used`, `(n, s)`, places the rows.
    """

    def __init__(
        self, fitted: Any, table: pd.DataFrame, errors: Floats, used: Booleans, weights: Floats | None
    ) -> None:
        self._slopes: dict[int, tuple[Integers, Floats, Floats]] = {}
        for series, rows, X in self._designs(fitted, table, used):
            own = None if weights is None else weights[rows] / weights[rows].mean()
            varying = np.flatnonzero(np.ptp(X, axis=0))
            slopes = np.zeros((len(varying), errors.shape[1]))
            if len(varying) and len(rows) > 2:
                width = np.ptp(X[:, varying], axis=0)
                slopes = tuned_ridge(X[:, varying] / width, errors[rows], PENALTIES, own) / width[:, None]
            intercept = np.average(errors[rows] - X[:, varying] @ slopes, axis=0, weights=own)
            self._slopes[series] = varying, slopes, intercept
        self._targets = errors.shape[1]

    def at(self, fitted: Any, table: pd.DataFrame, used: Booleans) -> Floats:
        found = np.zeros((len(table), self._targets))
        for series, rows, X in self._designs(fitted, table, used):
            if series in self._slopes:
                varying, slopes, intercept = self._slopes[series]
                found[rows] = X[:, varying] @ slopes + intercept
        return found

    @staticmethod
    def _designs(fitted: Any, table: pd.DataFrame, used: Booleans) -> Iterator[tuple[int, Integers, Floats]]:
        X = Design(fitted, table).matrix()
        of_row = np.nonzero(used)[1]
        for series, rows in positions_by(of_row):
            yield series, rows, X[rows].toarray() if sparse.issparse(X) else X[rows]


class SeriesRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Fits `regressor` to the observed cells of `Pooling.rows`: once for all series, or once for each.

    `"pooled"` is `"shared"`, plus `_Deviations` for a linear model. `names` are those of the entries of ξ.
    Fitting sets `regressors_`, with an item for each series or one for all, times each target that has a
    mask of its own.
    """

    def __init__(self, regressor: Any, pooling: str, names: tuple[str, ...], seed: int = 0) -> None:
        self.regressor = regressor
        self.pooling = pooling
        self.names = names
        self.seed = seed

    def fit(self, X: pd.DataFrame, Y: Floats) -> Self:
        table, rows, seen = self._unbundled(X)
        weights = X["rows"].iloc[0].weights
        targets = by_series(Y, rows.shape[1])
        self._together = bool((seen == seen[..., :1]).all())
        self._shape = seen.shape[1:]
        self.regressors_ = []
        self._deviations = []
        for series, columns in self._groups():
            used = seen[:, series, columns][..., 0]
            if not used.any():
                names = by_series(np.array([self.names]), rows.shape[1])[0, series, columns]
                raise InputError(
                    f"{listing(names.ravel())} is observed in only one fold of the history, so its errors "
                    "cannot be measured out of sample. Use more folds (cv=), or pool it with other series."
                )
            part = table.iloc[rows[:, series][used]]
            values = targets[:, series, columns][used]
            own = None if weights is None else weights[rows[:, series][used]]
            fitted = fit_regressor(self.regressor, part, values, self.seed, own)
            self.regressors_.append(fitted)
            deviations = None
            if self.pooling == "pooled" and rows.shape[1] > 1 and _is_linear(fitted):
                deviations = _Deviations(fitted, part, values - predict(fitted, part), used, own)
            self._deviations.append(deviations)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        table, rows, seen = self._unbundled(X)
        forecasts = np.zeros(seen.shape)
        for (series, columns), fitted, deviations in zip(
            self._groups(), self.regressors_, self._deviations, strict=True
        ):
            # An unobserved row may lack features. Its forecast is never used.
            used = np.asarray(seen[:, series, columns].any(axis=-1))
            if used.any():
                part = table.iloc[rows[:, series][used]]
                found = predict(fitted, part) + (deviations.at(fitted, part, used) if deviations else 0)
                forecasts[:, series, columns] = found.mean(axis=0)
                forecasts[:, series, columns][used] = found
        return forecasts.transpose(0, 2, 1).reshape(len(X), -1)

    def _groups(self) -> Iterator[tuple[slice, slice]]:
        """The series and the targets of each fit."""
        apart = self.pooling == "per_series", not self._together
        series, targets = (
            [slice(i, i + 1) for i in range(count)] if split else [slice(None)]
            for count, split in zip(self._shape, apart, strict=True)
        )
        return ((one, other) for one in series for other in targets)

    def _unbundled(self, X: pd.DataFrame) -> tuple[pd.DataFrame, Integers, Booleans]:
        bundles = X["rows"].tolist()
        rows = np.stack([bundle.rows for bundle in bundles])
        whole = np.ones((rows.shape[1], len(self.names) // rows.shape[1]), bool)
        return bundles[0].table, rows, np.stack([whole if one.seen is None else one.seen for one in bundles])
