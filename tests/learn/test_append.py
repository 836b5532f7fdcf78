"""A forecaster takes in later rows without being fitted again."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from leopt import (
    AutoForecast,
    Empirical,
    GivenForecast,
    History,
    InputError,
    LocalWeights,
    PointForecast,
    RandomCoefficients,
    Residuals,
)

RNG = np.random.default_rng(0)
DAYS = pd.date_range("2024-01-01", periods=60, name="date")
X = pd.DataFrame({"heat": RNG.normal(size=60)}, DAYS)
Y = pd.DataFrame(X.to_numpy() @ [[3, -1]] + RNG.normal(size=(60, 2)), DAYS, ["u", "v"])
NEW = pd.DataFrame({"heat": [0.3]})
OLS = LinearRegression().fit(X[:40], Y[:40])


@pytest.mark.parametrize(
    "forecaster",
    [
        Empirical(),
        PointForecast(),
        Residuals(),
        Residuals(kind="jackknife+", scale=True),
        Residuals(normal=True, outliers=True),
        RandomCoefficients(additive=True),
        LocalWeights(),
        LocalWeights("tree"),
    ],
    ids=repr,
)
def test_appending_in_steps_is_appending_at_once_and_leaves_the_original(forecaster):
    fitted = forecaster.fit(History.of(X[:40], Y[:40]))
    before = pickle.dumps(fitted.distribution(NEW).values)
    once = fitted.append(X[40:][::-1], Y[40:][::-1][["v", "u"]]).distribution(NEW)
    twice = fitted.append(History.of(X[40:50], Y[40:50])).append(X[50:], Y[50:].to_numpy()).distribution(NEW)
    assert_allclose(once.values, twice.values)
    assert_allclose(once.weights, twice.weights)
    assert pickle.dumps(fitted.distribution(NEW).values) == before
    with pytest.raises(InputError, match="must come after the history, which ends at 2024-02-19"):
        fitted.append(X[40:50], Y[40:50]).append(X[49:], Y[49:])


@pytest.mark.parametrize(
    "forecaster", [Empirical(), Residuals(), AutoForecast(), GivenForecast("heat")], ids=repr
)
def test_a_row_without_a_weight_counts_as_the_latest_did_in_any_unit(forecaster):
    outcomes = Y["u"] + 20 * (np.arange(60) >= 40)
    weights = np.repeat([1.0, 4.0], 20)
    weights[-1] = 0.1
    means = [
        forecaster.fit(X[:40], outcomes[:40], sample_weight=unit * weights)
        .append(X[40:], outcomes[40:], sample_weight=later)
        .distribution(NEW)
        .mean
        for unit, later in ((1, np.full(20, 4)), (1000, None))
    ]
    assert_allclose(*means, rtol=1e-4)


def test_each_series_keeps_its_own_weight():
    table = pd.DataFrame({"date": DAYS[:4].repeat(2), "shop": ["a", "b"] * 4})
    history = History.of(table[:6], np.arange(6), time="date", keys="shop", weights=[2, 50] * 3).for_model(
        None
    )
    assert history.followed_by(history.later(table[6:], [6, 7])).weights.tolist() == [2, 50] * 4


@pytest.mark.parametrize("kind", ["auto", "jackknife+"])
def test_residuals_gain_the_errors_of_the_old_fit(kind):
    fitted = Residuals(kind=kind).fit(X[:40], Y[:40])
    later = fitted.append(X[40:], Y[40:], sample_weight=np.full(20, 3))
    found = later.distribution(NEW)
    assert_allclose(found.values[:40], fitted.distribution(NEW).values)
    assert_allclose(found.values[40:], OLS.predict(NEW) + Y[40:] - OLS.predict(X[40:]))
    assert_allclose(found.weights, np.repeat([0.01, 0.03], [40, 20]))
    assert list(later.rows_) == list(range(60))


def test_an_appended_outlier_is_left_out():
    typo = Y[40:].mask(Y[40:] == Y["u"].iloc[45], 500)
    later = Residuals(outliers=6).fit(X[:40], Y[:40]).append(X[40:], typo)
    assert list(later.outliers_) == [DAYS[45]]
    assert len(later.distribution(NEW)) == 59


def test_random_coefficients_gain_the_spread_of_later_errors():
    later = RandomCoefficients(additive=True).fit(X[:40], Y[:40]).append(X[40:], 10 * Y[40:])
    errors = pd.concat([Y[:40], 10 * Y[40:]]) - OLS.predict(X)
    assert_allclose(later.distribution(NEW).values.var(axis=0), (errors**2).sum() / 58, rtol=0.01)


@pytest.mark.parametrize(
    "forecaster",
    [
        Empirical(),
        LocalWeights(k=7, preprocessing="passthrough"),
        LocalWeights("kernel", bandwidth=1, preprocessing="passthrough"),
        LocalWeights(KNeighborsRegressor(7), preprocessing="passthrough"),
    ],
    ids=repr,
)
def test_where_nothing_is_estimated_appending_is_fitting_again(forecaster):
    found = forecaster.fit(X[:40], Y[:40]).append(X[40:], Y[40:]).distribution(NEW)
    expected = forecaster.fit(X, Y).distribution(NEW)
    assert_allclose(found.values, expected.values)
    assert_allclose(found.weights, expected.weights)


def test_later_rows_join_the_leaves_of_the_old_tree():
    tree = DecisionTreeRegressor(max_depth=2)
    found = LocalWeights(tree).fit(X[:40], Y[:40]).append(X[40:], Y[40:]).weights(NEW)
    tree.fit(X[:40], Y[:40])
    assert list(found.index) == list(DAYS[tree.apply(X) == tree.apply(NEW)])
    assert_allclose(found, 1 / len(found))


@pytest.mark.parametrize("kind", [Empirical, Residuals])
def test_a_long_table_with_absent_rows_is_appended_cell_by_cell(kind):
    table = Y.join(X).reset_index().melt(["date", "heat"], var_name="item").sort_values("date")
    y = table.pop("value")
    fitted = kind().fit(History.of(table[:80], y[:80], time="date", keys="item"))
    rows = table.index[80:].delete([3, 10])
    found = fitted.append(table.loc[rows], y[rows]).distribution(table[:2]).values
    whole = (
        fitted.append(History.of(table[80:], y[80:], time="date", keys="item")).distribution(table[:2]).values
    )
    differs = ~np.isclose(found, whole)
    assert found.shape == (60, 2)
    assert list(np.nonzero(differs)[0]) == [41, 45]
    for row, entry in np.argwhere(differs):
        assert np.isclose(found[row, entry], whole[:, entry]).any()
