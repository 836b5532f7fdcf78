import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, MultiTaskLasso, Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVR

from leopt import Empirical, InputError, PointForecast, Residuals
from leopt.forecast.default_pipeline import default_pipeline


def history(n=24, p=3, k=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    return X, X @ rng.normal(size=(p, k)) + rng.normal(size=(n, k)) + 5


def by_refitting(regressor, X, Y):
    rows = np.arange(len(Y))
    take = (lambda chosen: X.iloc[chosen]) if hasattr(X, "iloc") else X.__getitem__
    fits = (clone(regressor).fit(take(rows[rows != i]), Y[rows != i]) for i in rows)
    return Y - np.vstack([fit.predict(take([i])) for i, fit in enumerate(fits)])


@pytest.fixture
def fits(monkeypatch):
    """The number of rows in each fit of a linear model."""
    sizes = []
    for kind in (LinearRegression, Ridge):

        def fit(self, X, y, original=kind.fit):
            sizes.append(len(y))
            return original(self, X, y)

        monkeypatch.setattr(kind, "fit", fit)
    return sizes


DESIGNS = {
    "plain": lambda X: X,
    "collinear": lambda X: np.c_[X, X[:, 0] - 2 * X[:, 1], np.full(len(X), 0.1)],
    "leverage one": lambda X: np.c_[X, np.arange(len(X)) == 3],
    "leverage nearly one": lambda X: np.c_[X, (np.arange(len(X)) == 3) + 1e-5 * X[:, 0] ** 2],
    "more columns than rows": lambda X: np.random.default_rng(1).normal(size=(len(X), 40)),
    "far apart in scale": lambda X: X * [1e9, 1, 1],
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(
    "regressor",
    [
        LinearRegression(),
        LinearRegression(fit_intercept=False),
        Ridge(2.0, solver="svd"),
        Ridge(np.array([0.5, 20.0]), fit_intercept=False, solver="svd"),
    ],
    ids=repr,
)
def test_the_jackknife_equals_refitting(regressor, design):
    X, Y = history()
    X = DESIGNS[design](X)
    found = Residuals(regressor, "jackknife").fit(X, Y).residuals_
    np.testing.assert_allclose(found, by_refitting(regressor, X, Y), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    ("design", "count"), [("plain", 1), ("collinear", 1), ("leverage one", 1), ("leverage nearly one", 2)]
)
def test_the_closed_form_refits_only_rows_where_it_loses_its_digits(fits, design, count):
    X, Y = history()
    assert Residuals().fit(DESIGNS[design](X), Y).kind_ == "jackknife"
    assert len(fits) == count


def behind(last, numbers="passthrough", **encoder):
    one_hot = OneHotEncoder(**{"handle_unknown": "ignore", "sparse_output": False, **encoder})
    return make_pipeline(make_column_transformer((one_hot, ["shop"]), (numbers, ["a", "b", "c"])), last)


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize(
    ("regressor", "kind"),
    [
        (behind(LinearRegression()), "jackknife"),
        (behind(LinearRegression(), drop="first"), "jackknife"),
        (behind(LinearRegression(), make_pipeline(SimpleImputer(), StandardScaler())), "jackknife"),
        (behind(LinearRegression(), make_pipeline(StandardScaler(), PolynomialFeatures(2))), "jackknife"),
        (behind(Ridge(), FunctionTransformer(np.tanh)), "jackknife"),
        (default_pipeline(), "jackknife"),
        (default_pipeline(RandomForestRegressor(30)), "out_of_bag"),
        (behind(Ridge(), StandardScaler()), "cross_validated"),
        (behind(Ridge(), drop="first"), "cross_validated"),
        (behind(LinearRegression(fit_intercept=False), StandardScaler()), "cross_validated"),
        (behind(LinearRegression(), min_frequency=8), "cross_validated"),
        (behind(LinearRegression(positive=True)), "cross_validated"),
        (
            behind(LinearRegression(), make_pipeline(StandardScaler(), FunctionTransformer(np.tanh))),
            "cross_validated",
        ),
    ],
)
def test_auto_takes_the_closed_form_only_where_preprocessing_cannot_change_the_fit(regressor, kind):
    X, Y = history()
    X = pd.DataFrame(X, columns=["a", "b", "c"]).assign(shop=["alone", *["x", "y", "z"] * 7, "x", "y"])
    forecaster = Residuals(regressor).fit(X, Y)
    assert forecaster.kind_ == kind
    if kind == "jackknife":
        np.testing.assert_allclose(forecaster.residuals_, by_refitting(regressor, X, Y), atol=1e-7)


def test_an_imputer_with_work_to_do_is_fitted_inside_each_fold():
    X, Y = history()
    X[2, 1] = np.nan
    regressor = make_pipeline(SimpleImputer(), LinearRegression())
    assert Residuals(regressor).fit(X, Y).kind_ == "cross_validated"
    found = Residuals(regressor, "jackknife").fit(X, Y).residuals_
    np.testing.assert_allclose(found, by_refitting(regressor, X, Y))


@pytest.mark.parametrize("kind", ["auto", "cross_validated"])
def test_a_rare_category_does_not_stop_a_strict_encoder(kind):
    X = pd.DataFrame({"shop": ["alone", *["x", "y"] * 10]})
    Y = np.r_[50, np.tile([1, 3], 10)]
    forecaster = Residuals(make_pipeline(OneHotEncoder(), LinearRegression()), kind).fit(X, Y)
    assert forecaster.residuals_[0, 0] == pytest.approx(48, abs=0.01)
    assert forecaster.regressor_[0].handle_unknown == "error"


def test_every_step_is_fitted_inside_its_fold():
    X, Y = history(40, 30, 1)
    regressor = make_pipeline(SelectKBest(f_regression, k=3), LinearRegression())
    expected = Y[:, 0] - cross_val_predict(regressor, X, Y[:, 0], cv=KFold(5, shuffle=True, random_state=7))
    np.testing.assert_allclose(Residuals(regressor, seed=7).fit(X, Y).residuals_[:, 0], expected)


def test_a_splitter_gives_residuals_for_the_rows_that_it_tests():
    X, Y = history()
    found = Residuals(kind="cross_validated", cv=TimeSeriesSplit(2, test_size=4)).fit(X, Y).residuals_
    assert found.shape == (8, 2)
    np.testing.assert_allclose(found[4:], Y[20:] - LinearRegression().fit(X[:20], Y[:20]).predict(X[20:]))


def test_a_bagged_forest_uses_its_out_of_bag_predictions():
    X, Y = history()
    forecaster = Residuals(RandomForestRegressor(30, random_state=1)).fit(X, Y)
    expected = RandomForestRegressor(30, random_state=1, oob_score=True).fit(X, Y).oob_prediction_
    assert forecaster.kind_ == "out_of_bag"
    np.testing.assert_allclose(forecaster.residuals_, Y - expected)


@pytest.mark.parametrize(
    "regressor",
    [
        RandomForestRegressor(2),
        ExtraTreesRegressor(5),
        make_pipeline(SelectKBest(f_regression, k=2), RandomForestRegressor(20)),
    ],
    ids=["rows in every bag", "no bags", "a step that saw the targets"],
)
def test_other_forests_use_folds(regressor):
    assert Residuals(regressor).fit(*history(k=1)).kind_ == "cross_validated"


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize(
    "regressor",
    [
        SVR(),
        GradientBoostingRegressor(n_estimators=3, subsample=0.5),
        KNeighborsRegressor(1),
        MultiTaskLasso(0.1),
        GridSearchCV(MultiTaskLasso(), {"alpha": [0.1]}, scoring="r2", cv=2),
        make_pipeline(SelectKBest(f_regression, k=2), Ridge()),
        make_pipeline(StandardScaler(copy=False), LinearRegression(copy_X=False)),
    ],
    ids=lambda regressor: type(regressor).__name__,
)
def test_any_regressor_gives_repeatable_out_of_sample_errors_and_changes_nothing_else(regressor, k):
    X, Y = history(k=k)
    before = pickle.dumps((X, Y, regressor, np.random.get_state()))  # noqa: NPY002
    first, second = (Residuals(regressor).fit(X, Y).distribution(X[0]).values for _ in range(2))
    assert pickle.dumps((X, Y, regressor, np.random.get_state())) == before  # noqa: NPY002
    assert first.shape == (24, k)
    assert first.std(axis=0).min() > 0.3
    np.testing.assert_array_equal(first, second)


def test_a_scenario_is_the_forecast_plus_a_whole_residual_row():
    X, Y = history()
    ols = LinearRegression().fit(X, Y)
    scenarios = Residuals(kind="empirical").fit(X, pd.DataFrame(Y, columns=["u", "v"])).distribution(X[5])
    np.testing.assert_allclose(scenarios.values, ols.predict(X[5:6]) + Y - ols.predict(X))
    assert scenarios.columns == ("u", "v")
    np.testing.assert_allclose(PointForecast().fit(X, Y).distribution(X[5]).values, ols.predict(X[5:6]))
    np.testing.assert_array_equal(Empirical().fit(None, Y).distribution().values, Y)


def test_many_rows_cost_one_prediction():
    X, Y = history()
    calls = []
    counted = FunctionTransformer(lambda rows: calls.append(len(rows)) or rows[:, :2])
    forecaster = Residuals(make_pipeline(counted, LinearRegression())).fit(X, Y)
    calls.clear()
    batch = list(forecaster.distributions(X))
    assert calls == [24]
    np.testing.assert_allclose(batch[7].values, forecaster.distribution(X[7]).values)


@pytest.mark.parametrize(
    ("forecaster", "message"),
    [
        (Residuals(kind="loo"), "kind must be one of 'auto'"),
        (Residuals(SVR(), cv=1), "cv must be"),
        (Residuals(seed=None), "seed must be"),
        (Residuals(LinearRegression), "Expected a scikit-learn regressor"),
        (PointForecast(StandardScaler()), "Expected a scikit-learn regressor"),
    ],
)
def test_bad_arguments_are_named(forecaster, message):
    with pytest.raises(InputError, match=message):
        forecaster.fit(*history())
