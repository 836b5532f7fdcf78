"""Scale, normal errors and outliers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, ShuffleSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from leopt import InputError
from leopt.forecast.residuals import Residuals


def history(n=80, growth=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 3))
    return X, 3 * X[:, 0] + np.exp(growth * X[:, 0]) * rng.normal(size=n)


def coverage(forecaster, growth):
    """The true probability of the central 90% of the scenarios, where x is low and where it is high."""
    new, found = np.array([[0.15, 0.5, 0.5], [0.85, 0.5, 0.5]]), []
    for seed in range(8):
        forecaster.fit(*history(400, growth, seed))
        ends = np.array([np.quantile(one.values, [0.05, 0.95]) for one in forecaster.distributions(new)])
        found.append(np.diff(stats.norm.cdf(ends, 3 * new[:, :1], np.exp(growth * new[:, :1]))))
    return np.mean(found, axis=0).ravel()


@pytest.mark.parametrize("growth", [0.0, 2.5])
@pytest.mark.parametrize(
    "forecaster",
    [Residuals(scale=True), Residuals(kind="jackknife+", scale=True), Residuals(scale=True, normal=True)],
    ids=repr,
)
def test_a_scale_covers_quiet_and_noisy_rows_alike(forecaster, growth):
    assert coverage(forecaster, growth) == pytest.approx([0.9, 0.9], abs=0.05)


def test_without_a_scale_noisy_rows_are_not_covered():
    quiet, noisy = coverage(Residuals(), 2.5)
    assert quiet > 0.99
    assert noisy < 0.75


def test_a_scale_that_memorizes_its_rows_does_not_shrink_the_errors():
    X, y = history(200)
    forecaster = Residuals(scale=KNeighborsRegressor(1)).fit(X, y)
    assert np.abs(forecaster.errors_).std() > 1  # in sample, each would be exactly 1 or -1


@pytest.mark.parametrize("kind", ["auto", "empirical", "jackknife+"])
@pytest.mark.parametrize("scale", [True, LinearRegression(), RandomForestRegressor(30)], ids=repr)
def test_targets_without_error_stay_certain(kind, scale):
    X, y = history(30)
    Y = np.c_[y, np.full(30, 0.1), np.zeros(30), X @ [1, 2, 3]]
    values = Residuals(None, kind, scale, outliers=True).fit(X, Y).distribution([50, 0, -50]).values
    np.testing.assert_allclose(values[:, 1:] - [0.1, 0, -100], 0, atol=1e-9)
    assert 0.1 < values[:, 0].std() < 200


def test_mostly_zero_residuals_give_a_scale_of_the_datas_size():
    X, y = history(200)
    y = np.where(np.arange(200) % 10 == 0, 5.0, 0.0)
    forecaster = Residuals(DummyRegressor(strategy="median"), scale=True, outliers=True).fit(X, y)
    assert forecaster.outliers_.empty
    assert forecaster.distribution(X[0]).mean == pytest.approx([0.5], rel=0.5)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), ShuffleSplit(4, test_size=0.4, random_state=0)])
@pytest.mark.parametrize("kind", ["cross_validated", "jackknife+"])
def test_a_scale_follows_a_splitter_that_skips_or_repeats_rows(cv, kind):
    X, y = history(400, 2.5)
    forecaster = Residuals(KNeighborsRegressor(40), kind, True, cv=cv).fit(X, y)
    quiet, noisy = (one.values.std() for one in forecaster.distributions([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]]))
    assert forecaster.rows_.tolist() == sorted(row for _, test in cv.split(X) for row in test)
    assert noisy > 3 * quiet


def test_the_default_scale_takes_categories_dates_and_gaps():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": ["calm", "wild"] * 150, "day": pd.date_range("2024", periods=300)})
    X["rain"] = np.where(rng.random(300) < 0.2, np.nan, rng.random(300))
    regressor = make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"])), LinearRegression())
    forecaster = Residuals(regressor, scale=True).fit(X, np.tile([1, 5], 150) * rng.normal(size=300))
    assert [one.values.std() for one in forecaster.distributions(X[:2])] == pytest.approx([1, 5], rel=0.25)


def test_normal_errors_keep_the_mean_and_covariance_even_if_it_is_singular():
    X, y = history()
    Y = np.c_[y, 1e6 * (y + history(seed=1)[1] ** 2), 2 * y, np.ones(80)]
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    plain, normal = (Residuals(normal=normal, samples=500).fit(X, Y) for normal in (False, True))
    values = normal.distribution(X[0]).values
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002
    assert values.shape == (500, 4)
    np.testing.assert_allclose(values.mean(axis=0), plain.distribution(X[0]).mean)
    np.testing.assert_allclose(np.cov(values.T, ddof=0), np.cov(plain.residuals_.T), atol=1e-9)
    for column in values.T[:2]:  # a random sample of this size is about 0.04 away
        assert stats.kstest(stats.zscore(column), "norm").statistic < 0.025
    np.testing.assert_array_equal(normal.errors_, Residuals(normal=True, samples=500).fit(X, Y).errors_)
    assert not np.allclose(normal.errors_, Residuals(normal=True, samples=500, seed=1).fit(X, Y).errors_)


@pytest.mark.parametrize("kind", ["auto", "empirical", "jackknife+", "cross_validated"])
def test_outliers_are_named_and_the_fit_is_that_of_the_other_rows(kind):
    rng = np.random.default_rng(0)
    days = pd.date_range("2024", periods=90)
    X = pd.DataFrame(np.eye(3)[np.arange(90) % 3], days)
    Y = pd.DataFrame(rng.uniform(size=(90, 2)), days)
    Y.iloc[4, 0], Y.iloc[50, 1] = 1e6, -8  # the first shifts the forecast for a third of the rows
    forecaster = Residuals(kind=kind, outliers=True).fit(X, Y)
    assert forecaster.outliers_.equals(days[[4, 50]])
    assert forecaster.rows_.tolist() == sorted(set(range(90)) - {4, 50})
    clean = Residuals(kind=kind).fit(X.drop(days[[4, 50]]), Y.drop(days[[4, 50]]))
    for ours, theirs in zip(forecaster.distributions(X), clean.distributions(X), strict=True):
        np.testing.assert_allclose(ours.values, theirs.values)


def test_folds_given_by_position_survive_the_removal_of_rows():
    X, y = history()
    y[7] = 99
    fold = np.arange(80) // 20
    found = Residuals(kind="cross_validated", cv=PredefinedSplit(fold), outliers=6).fit(X, y)
    clean = Residuals(kind="cross_validated", cv=list(PredefinedSplit(np.delete(fold, 7)).split()))
    np.testing.assert_allclose(found.residuals_, clean.fit(np.delete(X, 7, 0), np.delete(y, 7)).residuals_)


def test_normal_errors_are_rarely_outliers_once_their_scale_is_known():
    assert len(Residuals(outliers=True).fit(*history(2000)).outliers_) <= 5
    assert len(Residuals(outliers=True).fit(*history(2000, 2.5)).outliers_) > 50
    assert len(Residuals(scale=True, outliers=True).fit(*history(2000, 2.5)).outliers_) <= 8


@pytest.mark.parametrize(
    ("forecaster", "message"),
    [
        (Residuals(scale="yes"), "scale cannot be fitted. Expected a scikit-learn regressor"),
        (Residuals(None, "cross_validated", True, cv=[([0, 1], [2])]), "at least 4 rows"),
        (Residuals(normal="no"), "normal must be True or False"),
        (Residuals(normal=True, kind="jackknife+"), "normal=True cannot be used with"),
        (Residuals(normal=True, samples=1), "samples must be"),
        (Residuals(outliers=0), "outliers must be"),
        (Residuals(outliers="drop"), "outliers must be"),
        (Residuals(outliers=0.05), "would remove .* of the 80 rows"),
        (Residuals(cv=[([0, 1], [99])]), "cv cannot split"),
    ],
)
def test_bad_options_are_named(forecaster, message):
    with pytest.raises(InputError, match=message):
        forecaster.fit(*history())
