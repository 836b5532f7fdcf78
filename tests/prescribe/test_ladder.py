"""Controls that are chosen over a ladder, against the newsvendor's closed form at each price."""

import pickle
from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from followers import LastValue
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeRegressor

import leopt
from leopt import InfeasibleError, InputError, Prescriber, Scenarios

COST = 1.0
SHOCKS = np.array([0.5, 0.8, 1.0, 1.2, 1.5])
rng = np.random.default_rng(0)
X = pd.DataFrame({"price": np.r_[1.2, 4, rng.uniform(1.2, 4, 38)], "heat": rng.uniform(0, 1, 40)})
Y = pd.Series(100 * X["price"] ** -2 * (1 + X["heat"]) * rng.choice(SHOCKS, 40), name="demand")
DAYS = pd.DataFrame({"heat": [0.0, 1.0]})


class Elastic:
    def fit(self, X, Y):
        return self

    def distribution(self, x):
        return Scenarios(100 * x["price"].item() ** -2 * (1 + x["heat"].item()) * SHOCKS)


def newsvendor(price, demands, weights=None):
    """The best order is one of the demands."""
    demands = np.clip(np.ravel(demands), 0, None)
    orders = np.r_[0, demands][:, None]
    return np.average(price * np.minimum(orders, demands) - COST * orders, axis=1, weights=weights).max()


def worth(price, heat=0.0):
    return newsvendor(price, 100 * price**-2.0 * (1 + heat) * SHOCKS)


def shop(rules=lambda order, price, demand: [], shape=(), **options):
    order = cp.Variable(shape, name="order", nonneg=True)
    price = cp.Parameter(shape, name="price", nonneg=True)
    demand = cp.Parameter(shape, name="demand", nonneg=True)
    profit = cp.sum(cp.multiply(price, cp.minimum(order, demand)) - COST * order)
    model = cp.Problem(cp.Maximize(profit), rules(order, price, demand))
    return leopt.from_cvxpy(model, [order], [demand], **options)


SHOP = shop()


@pytest.mark.filterwarnings("error")
def test_a_price_that_is_a_known_parameter_is_searched_and_not_called_optimal():
    planner = Prescriber(SHOP, Elastic(), {"price": "price"}).fit(X, Y)
    plan = pickle.loads(pickle.dumps(planner)).decide(DAYS.assign(price=9.0))
    best = max(map(worth, np.linspace(1.2, 4, 2001)))
    assert list(plan.columns) == ["order", "price"]
    assert plan.attrs["objective"] == pytest.approx([best, 2 * best], rel=1e-5)
    assert worth(plan["price"][0]) == pytest.approx(plan.attrs["objective"][0])
    assert plan.attrs["known"] == {"price": plan["price"].tolist()}
    assert plan.attrs["status"] == ["converged"] * 2
    assert plan.attrs["gap"] == [None] * 2
    assert ["not ruled out" in note for note in plan.attrs["notes"]] == [True]


@pytest.mark.parametrize(
    "forecaster",
    [leopt.Residuals(), leopt.Residuals(DecisionTreeRegressor(max_depth=3)), leopt.LocalWeights()],
    ids=repr,
)
def test_a_listed_ladder_is_proved_with_any_forecaster(forecaster):
    prices = [1.5, 2.5, 3.9]
    planner = Prescriber(SHOP, forecaster, {"price": [*prices, 5]}).fit(X, Y)
    plan = planner.decide(DAYS[:1])
    forecasts = [planner.forecaster_.distribution({"price": price, "heat": 0.0}) for price in prices]
    profits = [
        newsvendor(price, one.values, one.weights) for price, one in zip(prices, forecasts, strict=True)
    ]
    assert plan["price"].item() == prices[np.argmax(profits)]
    assert plan.attrs["objective"] == pytest.approx([max(profits)])
    assert plan.attrs["status"] == ["optimal"]
    assert plan.attrs["gap"][0] <= 1e-6
    assert any("not tried: that is 1.2 to 4 for price" in note for note in plan.attrs["notes"])


@pytest.mark.parametrize(("picked", "allowed"), [(True, [1.49, 2.19, 2.99]), (False, [2, 3, 4])])
def test_the_rungs_are_the_values_that_the_model_allows(picked, allowed):
    price = cp.Variable(name="price", integer=not picked)
    pick = cp.Variable(4, boolean=True, name="pick")
    demand = cp.Parameter(name="demand", nonneg=True)
    rules = [cp.sum(pick) == 1, price == np.array([*allowed, 7]) @ pick if picked else price >= 0]
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Maximize(demand * (price - 1.1)), rules), [price, pick], [demand]
    )
    plan = Prescriber(problem, Elastic(), {"price": "price"}).fit(X, Y).decide(DAYS[:1])
    profits = [100 * (price - 1.1) / price**2 for price in allowed]
    assert plan["price"].item() == pytest.approx(allowed[np.argmax(profits)])
    assert plan.attrs["objective"] == pytest.approx([max(profits)])
    assert plan.attrs["status"] == ["optimal"]


def test_a_search_slides_along_a_budget():
    class Roots:
        def fit(self, X, Y):
            return self

        def distribution(self, x):
            return Scenarios([3 * x["a"].item() ** 0.5 + 4 * x["b"].item() ** 0.5])

    spend = cp.Variable(2, name="spend", nonneg=True)
    sales = cp.Parameter(name="sales")
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(sales), [cp.sum(spend) <= 25]), [spend], [sales])
    table = pd.DataFrame({"a": [0.0, 30, 0, 30], "b": [0.0, 0, 30, 30]})
    plan = Prescriber(problem, Roots(), {"a": "spend[0]", "b": "spend[1]"}).fit(table, [0, 1, 2, 3]).decide()
    np.testing.assert_allclose(plan.iloc[0], [9, 16], atol=0.05)


def test_infeasible_rungs_are_passed_over():
    problem = shop(lambda order, price, demand: [order >= demand, order <= 20])
    plan = Prescriber(problem, Elastic(), {"price": [2, 2.5, 3, 4]}).fit(X, Y).decide(DAYS[:1])
    assert plan["price"].item() == 3
    assert plan.attrs["objective"] == pytest.approx([100 / 3 - 150 / 9])
    assert any("passed over" in note for note in plan.attrs["notes"])
    with pytest.raises(InfeasibleError, match=r"^Row 1: None of the 2 values of price"):
        Prescriber(problem, Elastic(), {"price": [2, 3]}).fit(X, Y).decide(DAYS)
    with pytest.raises(InfeasibleError, match="hull=False"):
        Prescriber(problem, Elastic(), {"price": [6]}).fit(X, Y).decide(DAYS)


def test_a_ladder_that_runs_out_of_time_says_so():
    planner = Prescriber(SHOP, Elastic(), {"price": [2, 3]}, time_limit=0).fit(X, Y)
    with pytest.warns(UserWarning, match="the status is 'limit'"):
        assert planner.decide(DAYS).attrs["gap"] == [None] * 2


def test_held_out_rows_are_scored_at_the_chosen_price():
    planner = Prescriber(SHOP, Elastic(), {"price": [2, 3]}).fit(X[:34], Y[:34])
    plan = planner.decide(X[34:])
    slope = LinearRegression().fit(X[:34], Y[:34]).coef_[0]
    demand = (Y[34:] + slope * (plan["price"] - X["price"][34:])).clip(lower=0)
    profit = plan["price"] * np.minimum(plan["order"], demand) - COST * plan["order"]
    np.testing.assert_allclose(planner.evaluate(X[34:], Y[34:]).values, profit)


def test_each_series_of_a_long_table_gets_its_own_price():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"day": np.arange(30).repeat(2), "item": ["tea", "rye"] * 30})
    table["price"] = rng.uniform(1.5, 5, 60)
    demand = (np.tile([50, 70], 30) - 10 * table["price"]).rename("demand")
    problem = shop(shape=2, labels={name: ["rye", "tea"] for name in ("order", "price", "demand")})
    planner = Prescriber(
        problem, leopt.Residuals(), {"price": [2, 3, 4]}, time="day", keys="item", pooling="per_series"
    ).fit(table[:56], demand[:56])
    plan = planner.decide(table[56:].drop(columns="price"))
    np.testing.assert_allclose(plan[["price[rye]", "price[tea]"]], [[4, 3]] * 2)
    np.testing.assert_allclose(planner.evaluate(table[56:], demand[56:]).values, 3 * 30 + 2 * 20)


@pytest.mark.parametrize(
    ("controls", "known", "message"),
    [
        ({"price": []}, None, "at least one value"),
        ({"price": ("price", 2.5)}, None, r"a list of values, or \(name, values\)"),
        ({"price": [1, np.nan]}, None, r"controls\['price'\]"),
        ({"heat": [0, 1]}, None, "not 'heat'. They are: order, price"),
        ({"price": "price"}, {"price": 2}, "price is a control"),
    ],
)
def test_bad_ladders_are_named(controls, known, message):
    with pytest.raises(InputError, match=message):
        Prescriber(SHOP, Elastic(), controls).fit(X, Y).decide(DAYS, known=known)


def test_a_forecast_that_follows_outcomes_sees_each_one_before_the_next_price():
    class Anchored(LastValue):
        """Yesterday's demand, less ten for each unit by which the price is higher."""

        def distributions(self, X):
            level = self.history_.outcomes[-1] + 10 * self.history_.features["price"].iloc[-1]
            return (Scenarios([level - 10 * price]) for price in X["price"])

    table = pd.DataFrame({"price": [2.0, 4, 2, 3, 3]}, pd.date_range("2024-01-01", periods=5))
    demand = pd.Series([30.0, 10, 30, 40, 20], table.index)
    planner = Prescriber(SHOP, Anchored(), {"price": [2, 3, 4]}).fit(table[:3], demand[:3])
    # The levels are 50 and then 70: 20 are ordered at 3, and 30 at 4, of which 20 - 10 sell.
    assert planner.evaluate(table[3:], demand[3:]).values == pytest.approx([3 * 20 - 20, 4 * 10 - 30])


def test_a_flag_and_a_variable_are_chosen_with_the_price():
    order = cp.Variable(name="order", nonneg=True)
    ads = cp.Variable(name="ads", integer=True, bounds=[0, 2])
    price = cp.Parameter(name="price", nonneg=True)
    deal = cp.Parameter(name="deal")
    demand = cp.Parameter(name="demand", nonneg=True)
    profit = price * cp.minimum(order, demand) - order - 5 * ads - 9 * deal
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), [ads <= 2 - deal]), [order, ads], [demand])
    table = pd.DataFrame(product([2.0, 3.0], [0, 1, 2], [False, True]), columns=["price", "ads", "deal"])
    sales = 50 - 10 * table["price"] + 3 * table["ads"] + 6 * table["deal"]
    controls = {"price": [2, 3], "ads": "ads", "deal": "deal"}
    plan = Prescriber(problem, leopt.PointForecast(), controls).fit(table, sales).decide()
    assert plan.iloc[0].to_dict() == pytest.approx({"order": 29, "ads": 1, "price": 3, "deal": 1})
    assert plan.attrs["status"] == ["optimal"]


def test_backtest_and_compare_score_a_price_as_evaluate_does():
    controls = {"price": [2, 3]}
    planner = Prescriber(SHOP, Elastic(), controls)
    expected = planner.fit(X[:36], Y[:36]).evaluate(X[36:], Y[36:]).values
    played = leopt.backtest(planner, X, Y, start=36, refit=None)
    assert list(played.decisions.columns) == ["order", "price"]
    np.testing.assert_allclose(played.values, expected)
    study = leopt.compare(SHOP, {"own": Elastic()}, X, Y, controls=controls, cv=0.1)
    np.testing.assert_allclose(study.values["own"], expected)
    assert not study.known
    slope = LinearRegression().fit(X[:36], Y[:36]).coef_[0]
    best = [(price - COST) * (Y + slope * (price - X["price"]))[36:].clip(lower=0) for price in (2, 3)]
    np.testing.assert_allclose(study.baselines["perfect_foresight"], np.max(best, axis=0), atol=1e-9)


def test_an_outlook_judges_each_price_by_the_forecast_there():
    planner = Prescriber(SHOP, Elastic(), {"price": [2, 3]}).fit(X, Y)
    found = planner.outlook(DAYS[:1], resamples=10)  # it learns nothing, so no refit differs
    best = max(worth(2), worth(3))
    assert found["predicted"].item() == pytest.approx(best)
    assert found["expected"].item() == pytest.approx(best, rel=0.05)  # its errors leave some doubt
