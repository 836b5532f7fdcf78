"""The jackknife+ and the scale, against fits that really leave each row out."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV
from sklearn.model_selection import KFold, LeaveOneOut, TimeSeriesSplit
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leopt.forecast.regression import hat, least_squares, left_out
from leopt.forecast.regression.folds import Sample
from leopt.forecast.regression.least_squares import tuned_ridge
from leopt.forecast.regression.out_of_sample import Regression
from leopt.forecast.regression.scale import FLOOR
from leopt.forecast.residuals import Residuals


def history(seed=0, n=20, p=3):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X @ rng.normal(size=(p, 2)) + np.exp(X[:, :1]) * rng.normal(size=(n, 2)) + 5


def without_each_row(regressor, X, Y, new):
    """`f_-i(x_i)` of shape `(n, k)`, and `f_-i(x)` of shape `(new rows, n, k)`."""
    fits = [clone(regressor).fit(np.delete(X, i, 0), np.delete(Y, i, 0)) for i in range(len(X))]
    own = np.vstack([fit.predict(X[[i]]) for i, fit in enumerate(fits)])
    return own, np.stack([fit.predict(new) for fit in fits], axis=1)


def scenarios(forecaster, new):
    return np.array([one.values for one in forecaster.distributions(new)])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(least_squares, "BLOCK_ROWS", 7)
    monkeypatch.setattr(left_out, "BATCH_VALUES", 100)


DESIGNS = {
    "plain": lambda X: X,
    "collinear": lambda X: np.c_[X, X[:, 0] - 2 * X[:, 1], np.full(len(X), 0.1)],
    "leverage one": lambda X: np.c_[X, np.arange(len(X)) == 3, X[:, 0] + (np.arange(len(X)) == 9)],
    "leverage nearly one": lambda X: np.c_[X, (np.arange(len(X)) == 3) + 1e-4 * X[:, 0] ** 2],
    "more columns than rows": lambda X: np.random.default_rng(1).normal(size=(len(X), 30)),
    "constant": lambda X: np.ones((len(X), 1)),
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "regressor",
    [
        LinearRegression(),
        LinearRegression(fit_intercept=False),
        Ridge(2.0),
        Ridge(np.array([0.5, 20.0]), fit_intercept=False),
        make_pipeline(StandardScaler(), Ridge()),
    ],
    ids=repr,
)
def test_the_jackknife_plus_equals_refitting(regressor, design):
    X, Y = history()
    X = DESIGNS[design](X)
    new = np.random.default_rng(2).normal(size=(9, X.shape[1]))  # outside the span of collinear columns
    own, forecasts = without_each_row(regressor, X, Y, new)
    forecaster = Residuals(regressor, "jackknife+").fit(X, Y)
    assert forecaster.kind_ == "jackknife+"
    np.testing.assert_allclose(scenarios(forecaster, new), forecasts + Y - own, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("others", [0, 4])
@pytest.mark.parametrize(
    "regressor",
    [LinearRegression(), LinearRegression(fit_intercept=False), Ridge(2.0), Ridge(0.5, fit_intercept=False)],
    ids=repr,
)
def test_many_categories_are_taken_out_one_by_one(monkeypatch, regressor, others, weighted):
    monkeypatch.setattr(hat, "MANY_GROUPS", 0)
    monkeypatch.delattr(hat, "Decomposition")
    rng = np.random.default_rng(0)
    shop = np.r_[np.arange(10), rng.integers(7, size=20)]  # three have a single row
    rest = np.c_[rng.normal(50, 1, 30), rng.normal(size=10)[shop], np.eye(2)[rng.integers(2, size=30)]]
    X, Y = np.c_[rest[:, :others], np.eye(10)[shop]], rng.normal(size=(30, 2))
    weights = rng.uniform(0.5, 2, 30) if weighted else np.ones(30)
    new = np.r_[X[:3], X[3:6] * (np.arange(X.shape[1]) < others)]  # the last are of new shops
    fits = [clone(regressor).fit(*(np.delete(one, i, 0) for one in (X, Y, weights))) for i in range(30)]
    found = Regression(regressor, Sample(pd.DataFrame(X), Y, 5, weights), "jackknife+", 0)
    own = np.vstack([fit.predict(X[[i]]) for i, fit in enumerate(fits)])
    assert found._left_out._refits is None
    np.testing.assert_allclose(found.residuals, Y - own, atol=1e-7)
    expected = np.stack([fit.predict(new) for fit in fits], axis=1)
    np.testing.assert_allclose(list(found.forecasts(pd.DataFrame(new))), expected, atol=1e-7)


@pytest.mark.parametrize("seed", range(12))
def test_random_sparse_designs_equal_refitting(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(2, 14, size=2)
    X, Y = rng.integers(1, 4, (n, p)) * (rng.random((n, p)) < 0.25), rng.normal(size=(n, 2))
    regressor = make_pipeline(StandardScaler(), LinearRegression()) if seed % 3 == 0 else LinearRegression()
    own, forecasts = without_each_row(regressor, X, Y, X)
    found = scenarios(Residuals(regressor, "jackknife+").fit(X, Y), X)
    np.testing.assert_allclose(found, forecasts + Y - own, atol=1e-7)


@pytest.mark.parametrize("design", ["plain", "collinear", "leverage one", "more columns than rows"])
def test_the_jackknife_plus_of_ols_fits_once(monkeypatch, design):
    X, Y = history()
    fits, fit = [], LinearRegression.fit
    monkeypatch.setattr(LinearRegression, "fit", lambda *given: fits.append(1) or fit(*given))
    scenarios(Residuals(kind="jackknife+").fit(DESIGNS[design](X), Y), DESIGNS[design](X))
    assert len(fits) == 1


@pytest.mark.parametrize("apart", [False, True])
def test_a_forest_forecasts_with_the_trees_that_missed_the_row(apart):
    X, Y = history()
    forest = RandomForestRegressor(25)
    forecaster = Residuals(MultiOutputRegressor(forest) if apart else forest, "jackknife+").fit(X, Y)
    forests = forecaster.regressor_.estimators_ if apart else [forecaster.regressor_]

    def without(row, at):
        bags = (zip(one.estimators_, one.estimators_samples_, strict=True) for one in forests)
        means = [
            np.mean([tree.predict(at) for tree, drawn in bag if row not in drawn], axis=0) for bag in bags
        ]
        return np.column_stack(means)

    expected = np.stack([without(i, X[:5] + 1) + Y[i] - without(i, X[[i]]) for i in range(len(X))], axis=1)
    assert forecaster.kind_ == "out_of_bag+"
    np.testing.assert_allclose(scenarios(forecaster, X[:5] + 1), expected)


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=0), LeaveOneOut(), TimeSeriesSplit(2)])
def test_any_other_regressor_forecasts_with_the_model_of_the_rows_fold(cv):
    X, Y = history()
    regressor, expected = KNeighborsRegressor(2), {}
    for train, test in cv.split(X):
        fit = clone(regressor).fit(X[train], Y[train])
        expected |= {row: fit.predict(X[:4] + 1) + Y[row] - fit.predict(X[[row]]) for row in test}
    forecaster = Residuals(regressor, "jackknife+", cv=cv).fit(X, Y)
    assert forecaster.kind_ == "cross_validated+"
    assert forecaster.rows_.tolist() == sorted(expected)
    np.testing.assert_allclose(
        scenarios(forecaster, X[:4] + 1), np.stack([expected[row] for row in forecaster.rows_], axis=1)
    )


@pytest.mark.parametrize(
    ("regressor", "used"),
    [(RandomForestRegressor(30), "out_of_bag"), (KNeighborsRegressor(), "cross_validated")],
)
def test_the_jackknife_does_not_refit_other_regressors_row_by_row(regressor, used):
    assert Residuals(regressor, "jackknife").fit(*history()).kind_ == used


@pytest.mark.parametrize("kind", ["empirical", "jackknife", "jackknife+"])
def test_scaled_scenarios_follow_their_definition(kind):
    X, Y = history(n=30)
    new, ols, ridge = X[:6] * 1.5, LinearRegression().fit(X, Y), Ridge(3.0)
    own, forecasts = without_each_row(ols, X, Y, new)
    residuals = Y - (ols.predict(X) if kind == "empirical" else own)
    logs = np.log(np.maximum(np.abs(residuals), FLOOR * np.abs(residuals).mean(axis=0)))
    fitted = ridge.fit(X, logs).predict(X)
    own_logs, new_logs = without_each_row(ridge, X, logs, new)
    if kind != "jackknife+":
        forecasts, new_logs = ols.predict(new)[:, None], ridge.predict(new)[:, None]

    def size(values):
        return np.exp(np.clip(values, fitted.min(axis=0), fitted.max(axis=0)))

    expected = forecasts + size(new_logs) * residuals / size(fitted if kind == "empirical" else own_logs)
    np.testing.assert_allclose(scenarios(Residuals(None, kind, Ridge(3.0)).fit(X, Y), new), expected)


def test_a_pooled_table_is_never_made_dense(monkeypatch):
    monkeypatch.setattr(least_squares, "BLOCK_ROWS", 1000)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"store": np.r_[np.arange(100, 160), rng.integers(100, size=40_000)]})
    Y = X.store % 7 + rng.normal(size=len(X))
    regressor = make_pipeline(make_column_transformer((OneHotEncoder(), ["store"])), LinearRegression())
    tracemalloc.start()
    forecaster = Residuals(regressor).fit(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stores = Y.groupby(X.store)
    others = (stores.transform("sum") - Y) / (stores.transform("size") - 1)
    assert forecaster.kind_ == "jackknife"
    np.testing.assert_allclose(forecaster.residuals_[60:, 0], (Y - others)[60:], atol=1e-8)
    assert peak < len(X) * 160 * 8 / 3


@pytest.mark.parametrize(("rows", "columns"), [(60, 4), (8, 12)])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_tuned_ridge_is_scikit_learns(rows, columns, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X[:, 1] = 1 - X[:, 0]
    Y = X[:, [0, 2, 3]] * [0, 0.5, 3] + rng.normal(size=(rows, 3))
    weights = rng.uniform(0.1, 3, rows) if is_weighted else None
    penalties = np.logspace(-3, 5, 17)
    expected = RidgeCV(penalties, alpha_per_target=True).fit(X, Y, weights).coef_.T
    assert tuned_ridge(X, Y, penalties, weights) == pytest.approx(expected, abs=1e-8)
