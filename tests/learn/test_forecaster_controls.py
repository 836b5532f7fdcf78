"""Residuals and random coefficients inside a Prescriber."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import leopt
from leopt import Prescriber
from leopt.examples import restaurant, wyndor
from leopt.forecast.random_coefficients import RandomCoefficients
from leopt.forecast.residuals import Residuals

rng = np.random.default_rng(0)
X = pd.DataFrame({"TV": rng.uniform(20, 290, 60), "Radio": rng.uniform(0, 49, 60), "heat": rng.random(60)})
SALES = 6 + X @ [0.046, 0.18, 2] + (0.2 + X.TV / 200) * rng.normal(size=60)
FROM_HEAT = make_pipeline(make_column_transformer(("passthrough", ["heat"])), Ridge())


@pytest.mark.parametrize(
    "forecaster",
    [
        Residuals(RandomForestRegressor(20)),
        Residuals(RandomForestRegressor(20), "jackknife+"),
        Residuals(KNeighborsRegressor()),
        Residuals(KNeighborsRegressor(), "jackknife+"),
        Residuals(scale=True),
        Residuals(kind="jackknife+", scale=LinearRegression()),
        RandomCoefficients(PolynomialFeatures(2)),
    ],
    ids=repr,
)
def test_a_forecast_that_bends_is_asked_at_each_rung(forecaster):
    controls = {"TV": ("tv", [60, 150]), "Radio": ("radio", [10, 30])}
    planner = Prescriber(wyndor.problem, forecaster, controls, hull=False).fit(X, SALES)

    def profit(tv, radio):
        sales = planner.forecaster_.distribution({"TV": tv, "Radio": radio, "heat": 0.3})
        made = np.interp(sales.values[:, 0], [0, 12, 16], [0, 60, 72])
        return sales.weights @ made - 0.1 * tv - 0.5 * radio if sales.values.min() >= 0 else -np.inf

    best = max(profit(tv, radio) for tv in (60, 150) for radio in (10, 30))
    assert planner.decide({"heat": 0.3}).attrs["objective"] == pytest.approx([best], rel=1e-6)


@pytest.mark.parametrize(
    "forecaster",
    [
        Residuals(kind="jackknife+"),
        Residuals(kind="jackknife+", scale=FROM_HEAT),
        Residuals(normal=True, samples=64, outliers=True),
        RandomCoefficients(samples=64),
        RandomCoefficients(PolynomialFeatures(1), correlated=False, additive=True, samples=64),
    ],
    ids=repr,
)
def test_an_affine_forecast_gives_the_best_decision_on_its_own_scenarios(forecaster):
    planner = Prescriber(wyndor.problem, forecaster, wyndor.CONTROLS, hull=False).fit(X, SALES)
    plan = planner.decide({"heat": 0.3})

    def profit(tv, radio):
        sales = planner.forecaster_.distribution({"TV": tv, "Radio": radio, "heat": 0.3}).values
        # Wood comes first, up to 12 batches; then aluminium, up to 4.
        return np.interp(sales, [0, 12, 16], [0, 60, 72]).mean() - 0.1 * tv - 0.5 * radio

    best = profit(*plan.iloc[0])
    assert plan.attrs["objective"] == pytest.approx([best], rel=1e-6)
    rivals = [(tv, radio) for tv in range(50, 201, 10) for radio in range(0, 50, 5) if tv + radio <= 200]
    assert best >= max(profit(*rival) for rival in rivals) - 1e-4


def test_a_square_root_response_through_an_extra_variable():
    spend, root = cp.Variable(name="spend", nonneg=True), cp.Variable(name="root")
    sales = cp.Parameter(name="sales")
    model = cp.Problem(cp.Maximize(4 * cp.minimum(sales, 40) - spend), [root <= cp.sqrt(spend)])
    problem = leopt.from_cvxpy(model, first_stage=[spend, root], uncertain=[sales])
    roots = pd.DataFrame({"root": np.sqrt(X.TV)})
    Y = 10 + 3 * roots.root + np.random.default_rng(1).normal(0, 8, 60)
    planner = Prescriber(problem, Residuals(), {"root": "root"}).fit(roots, Y)
    plan = planner.decide()

    grid = np.linspace(roots.root.min(), roots.root.max(), 5001)
    found = planner.forecaster_.distributions(pd.DataFrame({"root": grid}))
    profits = [4 * np.minimum(one.values, 40).mean() for one in found] - grid**2
    assert 0 < profits.argmax() < 5000
    assert plan.spend[0] == pytest.approx(grid[profits.argmax()] ** 2, rel=5e-3)
    assert plan.root[0] ** 2 == pytest.approx(plan.spend[0], rel=1e-4)
    assert plan.attrs["objective"] == pytest.approx([profits.max()], rel=1e-4)


@pytest.mark.parametrize(
    ("forecaster", "name", "bad", "good"),
    [
        (Residuals(Ridge(), "jackknife+"), "regressor__alpha", 1e9, 0.1),
        (Residuals(Ridge(), scale=True, normal=True, samples=32), "regressor__alpha", 1e9, 0.1),
        (Residuals(Ridge(), scale=Ridge(), outliers=True), "regressor__alpha", 1e9, 0.1),
        (Residuals(RandomForestRegressor(25), "jackknife+"), "regressor__min_samples_leaf", 30, 2),
        (Residuals(KNeighborsRegressor(), "jackknife+", True), "regressor__n_neighbors", 24, 3),
        (RandomCoefficients(PolynomialFeatures(1), samples=32), "additive", False, True),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_prescriber_can_be_cloned_pickled_and_tuned(forecaster, name, bad, good):
    noise = np.random.default_rng(2).normal(size=(60, 7))
    Y = pd.DataFrame(10 + X[["TV"]].to_numpy() / 10 + noise, columns=restaurant.DISHES)
    grid = {f"forecaster__{name}": [bad, good]}
    search = GridSearchCV(Prescriber(restaurant.problem, forecaster), grid, cv=KFold(2), error_score="raise")
    planner = search.fit(X, Y).best_estimator_
    assert search.best_params_ == {f"forecaster__{name}": good}
    for copy in (pickle.loads(pickle.dumps(planner)), clone(planner).fit(X, Y)):
        pd.testing.assert_frame_equal(copy.decide(X[:3]), planner.decide(X[:3]))


def test_wyndor_with_correlated_normal_coefficients(data):
    X, Y = wyndor.history(data / "advertising" / "Advertising.csv")
    split = wyndor.TRAINING_ROWS
    planner = Prescriber(wyndor.problem, RandomCoefficients(), wyndor.CONTROLS).fit(X[:split], Y[:split])
    plan = planner.decide()
    assert plan.iloc[0].tolist() == pytest.approx([175.5, 24.5], abs=0.2)
    assert plan.attrs["objective"] == pytest.approx([41.31], abs=0.01)
    assert planner.evaluate(X[split:], Y[split:]).mean == pytest.approx(39.2, abs=0.05)


def test_a_forest_under_defaults_beats_its_training_residuals_on_the_restaurant(data):
    X, Y = restaurant.history(data / "demand" / "yaz_data.csv", data / "demand" / "yaz_target.csv")
    split, forest = restaurant.TRAINING_ROWS, restaurant.encoded(RandomForestRegressor())
    default, in_sample = (
        Prescriber(restaurant.problem, Residuals(forest, kind))
        .fit(X[:split], Y[:split])
        .evaluate(X[split:], Y[split:])
        for kind in ("auto", "empirical")
    )
    assert default.mean == pytest.approx(83, rel=0.04)
    assert in_sample.mean > 115
