"""A row's weight counts in the regression and in the scenarios."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from leopt import (
    Empirical,
    History,
    InputError,
    LocalWeights,
    PointForecast,
    RandomCoefficients,
    Residuals,
    TimeSeries,
    default_pipeline,
)

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(30, 2)), columns=["a", "b"])
Y = pd.DataFrame(X.to_numpy() @ [[3, 1], [-1, 2]] + RNG.normal(size=(30, 2)), columns=["u", "v"])
W = RNG.integers(1, 5, 30)
NEW = pd.DataFrame({"a": [0.5], "b": [-1.0]})


def moments(forecaster, x=NEW):
    found = forecaster.distribution(x)
    return np.r_[found.weights @ found.values, found.weights @ found.values**2]


@pytest.mark.parametrize(
    "forecaster",
    [
        Empirical(),
        PointForecast(default_pipeline(Ridge(20))),
        PointForecast(default_pipeline(Lasso(0.3, tol=1e-12))),
        PointForecast(TransformedTargetRegressor(Ridge(20))),
        Residuals(kind="empirical"),
        Residuals(kind="empirical", scale=LinearRegression()),
        LocalWeights("kernel", bandwidth=3, preprocessing="passthrough"),
    ],
    ids=lambda forecaster: type(forecaster).__name__,
)
def test_whole_weights_are_repeated_rows(forecaster):
    rows = np.repeat(np.arange(30), W)
    weighted = moments(forecaster.fit(X, Y, sample_weight=W))
    tolerance = 1e-2 if getattr(forecaster, "scale", None) else 1e-7  # its floor is not weighted
    assert_allclose(weighted, moments(forecaster.fit(X.iloc[rows], Y.iloc[rows])), rtol=tolerance)


@pytest.mark.parametrize(
    "forecaster",
    [Empirical(), Residuals(), Residuals(Lasso(0.1), normal=True), RandomCoefficients(), LocalWeights(k=5)],
    ids=lambda forecaster: type(forecaster).__name__,
)
def test_a_weight_of_zero_drops_the_row(forecaster):
    kept = W > 1
    weighted = moments(forecaster.fit(X, Y.where(pd.Series(kept), 1e9, axis=0), sample_weight=1.0 * kept))
    assert_allclose(weighted, moments(forecaster.fit(X[kept], Y[kept])), rtol=1e-7)


@pytest.mark.parametrize("regressor", [LinearRegression(), Ridge(5), Ridge(5, fit_intercept=False)], ids=repr)
def test_the_weighted_jackknife_equals_refitting(regressor):
    table = X.assign(alone=1.0 * (X.index == 4))  # a row of leverage one
    fitted = Residuals(regressor, "jackknife+").fit(table, Y, sample_weight=W)
    new = NEW.assign(alone=0.0)
    expected = []
    for row in X.index:
        fit = regressor.fit(table.drop(row), Y.drop(row), np.delete(W, row))
        expected.append(fit.predict(new)[0] + Y.loc[row] - fit.predict(table.loc[[row]])[0])
    found = fitted.distribution(new)
    assert fitted.kind_ == "jackknife+"
    assert_allclose(found.values, expected, atol=1e-9)
    assert_allclose(found.weights, W / W.sum())
    assert not found.exact


def test_normal_errors_and_random_coefficients_have_the_weighted_moments():
    fitted = Residuals(normal=True).fit(X, Y, sample_weight=W / 1000)
    assert_allclose(np.cov(fitted.errors_.T, ddof=0), np.cov(fitted.residuals_.T, aweights=W))
    fitted = RandomCoefficients().fit(X, Y["u"], sample_weight=W / 1000)
    design = np.c_[np.ones(30), X]
    pull = np.linalg.solve(design.T * W @ design, design.T * W)
    errors = Y["u"] - design @ pull @ Y["u"]
    variance = W @ errors**2 / (W @ (1 - np.diag(design @ pull)))
    assert_allclose(fitted.coefficients_[:, 0], pull @ Y["u"])
    assert_allclose(fitted.standard_errors_[:, 0] ** 2, variance * np.diag(pull @ pull.T))


@pytest.mark.parametrize("pooling", ["pooled", "shared", "per_series"])
def test_a_long_table_follows_the_weights_of_its_dates_and_cells(pooling):
    table = pd.DataFrame({"date": pd.date_range("2024-01-01", periods=20).repeat(2), "item": ["a", "b"] * 20})
    y = np.repeat([10.0, 30.0], 20) + np.tile([0, 100], 20)
    weights = np.repeat([1.0, 9.0], 20)

    def fitted(y, weights, **mask):
        history = History.of(table, y, time="date", keys="item", weights=weights, **mask)
        return Residuals(kind="empirical").fit(replace(history, pooling=pooling))

    regressor = default_pipeline(calendar=[])
    point = PointForecast(regressor).fit(
        replace(History.of(table, y, time="date", keys="item", weights=weights), pooling=pooling)
    )
    assert_allclose(point.distribution(table[:2]).values, [[28, 128]])
    assert_allclose(fitted(y, weights).distribution(table[:2]).weights, weights[::2] / 100)
    kept = np.arange(40) != 7
    assert_allclose(
        moments(fitted(np.where(kept, y, 1e9), weights * kept), table[:2]),
        moments(fitted(y, weights, observed=kept), table[:2]),
    )


@pytest.mark.parametrize(
    "regressor",
    [
        SVR(),
        RidgeCV(),
        HistGradientBoostingRegressor(max_iter=2),
        GridSearchCV(default_pipeline(Ridge()), {"ridge__alpha": [1, 2]}, cv=2),
        StackingRegressor([("ridge", Ridge())], Ridge(), cv=2),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_weights_reach_the_regressor_inside_any_wrapper(regressor):
    y = np.c_[np.tile([0.0, 1.0], 15), np.tile([0.0, 1.0], 15)]
    fitted = PointForecast(regressor).fit(X, y, sample_weight=1 + 99 * y[:, 0])
    assert fitted.distribution(NEW).values.min() > 0.8


def test_what_cannot_use_weights_says_so():
    for regressor in KNeighborsRegressor(), default_pipeline(KNeighborsRegressor()):
        with pytest.raises(InputError, match="KNeighborsRegressor cannot use them"):
            Residuals(regressor).fit(X, Y, sample_weight=W)
    with pytest.raises(InputError, match="TimeSeries cannot use"):
        TimeSeries().fit(None, Y, sample_weight=W)
