import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from leopt import Empirical, PointForecast, Prescriber, Residuals, TimeSeries
from leopt.examples import bakery, inventory, restaurant, wyndor


def test_the_demo_gains_over_a_point_forecast_on_held_out_days():
    demo = bakery.demo()
    means = {name: result.mean for name, result in demo.results.items()}
    assert max(means, key=means.get) == "auto"
    assert demo.gain.mean == pytest.approx(means["auto"] - means["point forecast"])
    assert demo.gain.interval[0] > 0
    assert len(demo.gain.values) == demo.held_out_days
    assert list(demo.decision.columns) == bakery.PRODUCTS
    assert demo.decision.index.equals(demo.tomorrow.index)
    assert demo.decision.to_numpy().sum() <= demo.decision.attrs["known"]["oven"] + 1e-6


def test_the_generated_history_depends_on_its_seed_alone():
    assert bakery.generated_history(20, 1)[1].equals(bakery.generated_history(20, 1)[1])
    assert not bakery.generated_history(20, 1)[1].equals(bakery.generated_history(20, 2)[1])


@pytest.mark.parametrize(
    ("forecaster", "decision", "predicted", "validated"),
    [
        (PointForecast(), (173.3692, 26.6308), 41.34768, 38.86523),
        (Residuals(kind="empirical"), (184.8344, 15.1656), 40.85497, 39.84006),
        (Residuals(kind="jackknife"), (185.0294, 14.9706), 40.76649, 39.83793),
    ],
)
def test_wyndor_on_the_advertising_data(data, forecaster, decision, predicted, validated):
    X, Y = wyndor.history(data / "advertising" / "Advertising.csv")
    split = wyndor.TRAINING_ROWS
    planner = Prescriber(wyndor.problem, forecaster, wyndor.CONTROLS).fit(X[:split], Y[:split])
    plan = planner.decide()
    assert plan.iloc[0].tolist() == pytest.approx(decision, abs=1e-4)
    assert plan.attrs["objective"] == pytest.approx([predicted], abs=1e-5)
    assert plan.attrs["hull_binds"] == [False]
    assert planner.evaluate(X[split:], Y[split:]).mean == pytest.approx(validated, abs=1e-5)


@pytest.fixture(scope="module")
def yaz(data):
    return restaurant.history(data / "demand" / "yaz_data.csv", data / "demand" / "yaz_target.csv")


def daily_cost(forecaster, X, Y):
    split = restaurant.TRAINING_ROWS
    return -Prescriber(restaurant.problem, forecaster).fit(X[:split], Y[:split]).score(X[split:], Y[split:])


OLS = restaurant.encoded(LinearRegression())


@pytest.mark.parametrize(
    ("forecaster", "cost", "digits"),
    [
        (Empirical(), 104.69, 2),
        (PointForecast(OLS), 221.25, 2),
        (Residuals(OLS, kind="empirical"), 89.04, 2),
        (Residuals(OLS), 87.4, 1),
    ],
)
def test_restaurant_costs_with_shuffled_target_columns(yaz, forecaster, cost, digits):
    X, Y = yaz
    assert round(daily_cost(forecaster, X, Y[sorted(Y.columns)]), digits) == cost


def test_restaurant_decisions_do_not_depend_on_the_order_of_columns(yaz):
    X, Y = yaz
    plans = [
        Prescriber(restaurant.problem, Residuals(OLS)).fit(X[:574], targets[:574]).decide(X[-3:])
        for targets in (Y, Y[sorted(Y.columns)])
    ]
    np.testing.assert_array_equal(*plans)


def test_a_forests_default_residuals_are_as_large_as_its_held_out_errors(yaz):
    X, Y = yaz
    forest = Residuals(restaurant.encoded(RandomForestRegressor(40))).fit(X[:574], Y[:574])
    held_out = Y[574:].to_numpy() - forest.regressor_.predict(X[574:])
    assert forest.kind_ == "out_of_bag"
    assert forest.residuals_.std() == pytest.approx(held_out.std(), rel=0.15)


def test_the_inventory_example_plans_its_mean_path_as_certain():
    demand = 100 + np.random.default_rng(0).normal(size=40)
    paths = TimeSeries(order=(1, 0, 0), horizon=3).fit(None, demand).distribution()
    certain = inventory.MeanPath(order=(1, 0, 0), horizon=3).fit(None, demand).distribution()
    np.testing.assert_allclose(certain.values, [paths.mean])
