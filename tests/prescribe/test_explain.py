"""Explanations, against a linear truth, the newsvendor's ratio, direct counts and finite differences."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import leopt
from leopt.examples import bakery
from leopt.examples.starters import battery, pricing, replenishment

DEMAND = np.arange(1.0, 101)
order = cp.Variable(name="order", nonneg=True)
demand = cp.Parameter(name="demand")
sold = cp.minimum(order, demand)


def shop(objective, *constraints, **options):
    return leopt.from_cvxpy(cp.Problem(objective, constraints), [order], [demand], **options)


NEWSVENDOR = shop(cp.Maximize(4 * sold - 1.02 * order))


def on_history(problem, outcomes=DEMAND, **options):
    return leopt.Prescriber(problem, leopt.Empirical(), **options).fit(None, outcomes)


def effects(why, **keys):
    return why.select(**keys).effects.groupby("cause")["effect"].sum()


def assert_adds_up(why):
    keys = [*(key for key in why.keys if key in why.forecasts), "parameter"]
    totals = why.forecasts.join(why.effects.groupby(keys, dropna=False)["effect"].sum(), on=keys)
    np.testing.assert_allclose(totals["reference"] + totals["effect"], totals["forecast"])


def test_effects_are_those_of_a_linear_truth_and_an_interaction_is_shared():
    class Truth(leopt.Forecaster):
        def fit(self, X, Y):
            return self

        def distribution(self, x):
            row = x.iloc[0]
            return 50 + 3 * row.heat + 8 * row.promo + row.heat * row.promo + 5 * (row.town == "b") + DEMAND

    X = pd.DataFrame({"heat": [1.0, 2, 9], "promo": [0, 0, 1], "town": ["b", "a", "a"]})
    planner = leopt.Prescriber(NEWSVENDOR, Truth()).fit(X, [1, 2, 3])
    why = planner.explain({"heat": 6.0, "promo": 1, "town": "b"})
    assert effects(why).to_dict() == pytest.approx({"heat": 12 + 2, "promo": 10 + 2, "town": 5})
    assert why.effects["usual"].tolist() == [2, 0, "a"]
    assert why.forecasts.loc[0, ["reference", "low", "high"]].tolist() == pytest.approx(
        [106.5, 97, 177], abs=1
    )
    assert "heat is 6, and usually 2." in str(why)


def test_the_default_forecast_is_told_as_level_weekday_season_and_features():
    rng = np.random.default_rng(0)
    days = pd.date_range("2021-01-01", "2024-12-21")
    X = pd.DataFrame({"promo": rng.binomial(1, 0.3, len(days))}, days)
    X.iloc[-1] = 1
    saturday = 35 * (days.day_of_week == 5)
    level = 20 * (days >= "2024-09-01")
    holiday = 90 * ((days.month == 12) & (days.day == 21))
    Y = 100 + 15 * X["promo"] + saturday + level + holiday + rng.normal(0, 2, len(days))
    why = leopt.Prescriber(NEWSVENDOR).fit(X[:-1], Y[:-1]).explain(X[-1:])
    found = effects(why)
    assert found[["promo", "weekday"]].tolist() == pytest.approx([15, 30], abs=4)
    assert found[["recent level", "season"]].tolist() == pytest.approx([18, 90], rel=0.3)
    assert why.forecasts["reference"][0] == pytest.approx(Y[X["promo"] == 0].mean(), abs=2)


@pytest.mark.parametrize(
    ("objective", "short"),
    [
        (cp.Maximize(4 * sold - 1.02 * order), 0.25),
        (cp.Minimize(1.02 * cp.pos(order - demand) + 2.98 * cp.pos(demand - order)), 0.25),
        (cp.Maximize(4 * sold - 2.02 * order - 1.5 * (sold - order)), 0.20),  # with salvage
        (cp.Maximize(sold - 2 * order), 1),  # it never pays, and so nothing is ordered
        # An overflow store: 1 - F = F + 8.2 (F - 0.3) at F = 0.34.
        (cp.Minimize(cp.abs(order - demand) + 8.2 * cp.pos(order - demand - 30)), 0.66),
    ],
)
def test_the_chance_of_falling_short_is_that_of_a_higher_demand(objective, short):
    why = on_history(shop(objective)).explain()
    quantity, found = why.decisions.loc[0, ["quantity", "short"]]
    assert found == pytest.approx((quantity < DEMAND).mean(), abs=0.011)
    assert found == pytest.approx(short, abs=0.011)


@pytest.fixture(scope="module")
def stores():
    rng = np.random.default_rng(0)
    series = pd.MultiIndex.from_product([[1, 2, 3], list("abcdef")], names=["store", "product"])
    items = pd.DataFrame({"pack": rng.choice([1, 4], len(series))}, series)
    weeks = pd.DataFrame({"week": pd.date_range("2025-01-06", periods=40, freq="7D")})
    X = weeks.merge(series.to_frame(), how="cross")
    planner = leopt.Prescriber(
        replenishment.problem(items), leopt.Empirical(), time="week", keys=["store", "product"], horizon=3
    )
    known = {"stock": rng.integers(30, size=18), "arriving": rng.integers(10, size=(2, 18)), "capacity": 70}
    return planner.fit(X, rng.poisson(9, len(X))), known, items["pack"].to_numpy()


def test_with_stock_packs_and_a_lead_time_it_is_the_chance_of_a_lost_sale(stores):
    planner, known, pack = stores
    why = planner.explain(known=known)
    problem, scenarios = planner.program(known=known)
    paths = scenarios.values.reshape(-1, 3, 18)
    stock = known["stock"]
    for week in range(2):
        stock = np.maximum(stock + known["arriving"][week] - paths[:, week], 0)
    is_short = paths[:, 2] > stock + pack * why.decisions["quantity"].to_numpy()
    np.testing.assert_allclose(why.decisions["short"], is_short.mean(axis=0), atol=1e-9)
    ((limit, price, step),) = why.limits[["limit", "price", "step"]].to_numpy()
    eased = planner.decide(known=known | {"capacity": 74}).attrs["objective"][0]
    assert (limit, step, price) == ("capacity", 4, pytest.approx((why.objective - eased) / 4))
    plan = planner.decide(known=known, layout="long")
    plan.loc[plan["quantity"].idxmax(), "quantity"] = 0
    key = tuple(plan.loc[why.decisions["quantity"].idxmax(), ["store", "product"]])
    cost = leopt.evaluate(problem, plan, scenarios).mean - why.objective
    assert why.cost_of({key: 0}) == why.cost_of(plan) == pytest.approx(cost)
    assert 0 <= why.cost_of({key: 0}, replan=True) < cost


def test_it_is_narrowed_printed_and_exported(stores, tmp_path):
    planner, known, _ = stores
    why = planner.explain(known=known)
    assert len(str(why).splitlines()) < 35
    assert "... and 9 more entries" in str(why)
    one = why.select(store="2", product=["a", "b"])
    assert (len(one.decisions), len(one.forecasts), len(one.limits)) == (2, 6, 1)
    with pytest.raises(leopt.InputError, match="No row has the store 9"):
        why.select(store=9)
    with pytest.raises(leopt.InputError, match="no key 'shop'"):
        why.select(shop=1)
    leopt.save(one, tmp_path / "why.json")
    assert leopt.load(tmp_path / "why.json").decisions == json.loads(one.to_json())["decisions"]
    assert one.to_dict()["decisions"][1]["product"] == "b"


@pytest.mark.parametrize(
    ("override", "error", "message"),
    [
        ({(1, "a"): 500}, leopt.InfeasibleError, r"packs\[1,a\] = 500\) breaks capacity"),
        ({(1, "a"): 1.5}, leopt.InputError, "whole number"),
        ({(1, "a"): -1}, leopt.InputError, "must be from 0"),
        ({(1, "z"): 1}, leopt.InputError, "no entry '1,z'"),
        ({(1, "a"): "many"}, leopt.InputError, "The override of 1,a"),
    ],
)
def test_a_bad_override_is_refused(stores, override, error, message):
    planner, known, _ = stores
    with pytest.raises(error, match=message):
        planner.explain(known=known).cost_of(override)


@pytest.mark.parametrize("risk", [None, leopt.CVaR(0.8)])
def test_a_limits_price_is_the_slope_of_the_optimum(risk):
    X, Y = bakery.generated_history(61)
    planner = leopt.Prescriber(bakery.problem, leopt.Residuals(), risk=risk).fit(X[:-1], Y[:-1])
    why = planner.explain(X[-1:], {"oven": 100})
    low, high = (planner.decide(X[-1:], {"oven": oven}).attrs["objective"][0] for oven in (100, 100.1))
    assert why.limits["price"].tolist() == pytest.approx([(high - low) / 0.1], rel=1e-3)
    assert planner.explain(X[-1:], {"oven": 900}).limits.empty
    assert_adds_up(why)


def test_bounds_and_limits_with_many_entries_get_their_shadow_prices():
    orders = cp.Variable(3, name="orders", integer=True, bounds=[0, np.array([10, 99, 99])])
    demands = cp.Parameter(3, name="demands")
    profit = cp.sum(4 * cp.minimum(orders, demands) - orders)
    model = cp.Problem(cp.Maximize(profit), [(orders <= np.array([90, 20, 90])).set_label("shelf")])
    problem = leopt.from_cvxpy(model, [orders], [demands], labels={"orders": list("abc")})
    limits = on_history(problem, np.tile(DEMAND[:, None] - 0.5, 3)).explain().limits
    assert limits[["limit", "label"]].to_numpy().tolist() == [["shelf", "b"], ["bounds of orders", "a"]]
    assert limits["price"].tolist() == pytest.approx([4 * 0.8 - 1, 4 * 0.9 - 1])


def test_an_uncertain_price_leaves_nothing_to_fall_short_of():
    prices = pd.DataFrame(np.random.default_rng(0).normal([20, 90, 30], 5, (20, 3)))
    why = on_history(battery.problem(pd.DataFrame(index=range(3))), prices).explain()
    assert why.decisions["short"].isna().all()
    assert "falls short" not in str(why)


def test_a_changed_control_moves_the_forecast():
    X = pd.DataFrame({"price": np.resize([2.0, 3, 4, 2], 40)})
    problem = pricing.problem(pd.DataFrame({"cost": 1.0}, ["tea"]))
    planner = leopt.Prescriber(problem, leopt.PointForecast(), {"price": ("price[tea]", [2, 3, 4])})
    why = planner.fit(X, 100 - 20 * X["price"].to_numpy()).explain()
    assert why.decisions["quantity"].tolist() == [40, 3]
    assert effects(why)["price"] == pytest.approx(-20)
    assert why.cost_of({"price[tea]": 2}) == pytest.approx(80 - 40)
    assert why.cost_of({"price[tea]": 2}, replan=True) == pytest.approx(80 - 60)


def test_a_budget_for_controls_is_priced_with_the_forecast_free_to_move():
    spend = cp.Variable(name="spend", nonneg=True)
    model = cp.Problem(cp.Maximize(2 * sold - order - spend), [(spend <= 5).set_label("budget")])
    problem = leopt.from_cvxpy(model, [order, spend], [demand])
    X = pd.DataFrame({"spend": np.arange(10.0)})
    planner = leopt.Prescriber(problem, leopt.PointForecast(), {"spend": "spend"})
    limits = planner.fit(X, 10 + 3 * X["spend"]).explain().limits
    assert limits.set_index("limit")["price"].to_dict() == pytest.approx({"budget": 3 - 1})


def test_a_fill_rate_is_priced_and_kept(tmp_path):
    planner = on_history(shop(cp.Minimize(order), limits=[leopt.Limit(sold, at_least=45.3, name="sales")]))
    why = planner.explain()
    assert why.limits["limit"].tolist() == ["sales"]
    assert why.limits["price"][0] == pytest.approx(
        1 / (why.decisions["quantity"][0] < DEMAND).mean(), rel=0.04
    )
    with pytest.raises(leopt.InfeasibleError, match="sales"):
        why.cost_of({"order": 40})
    leopt.save(planner.decide(layout="long"), tmp_path / "plan.json")
    assert leopt.load(tmp_path / "plan.json").limits[0]["sales"].met


def test_an_override_must_keep_a_chance_constraint():
    problem = shop(cp.Minimize(order), chance=[leopt.Chance(order >= demand, 0.8, name="service")])
    why = on_history(problem).explain()
    quantity = why.decisions["quantity"][0]
    assert why.cost_of({"order": quantity + 3}) == pytest.approx(3)
    with pytest.raises(leopt.InfeasibleError):
        why.cost_of({"order": 40})


@pytest.mark.parametrize("forecaster", [leopt.TimeSeries(order=(1, 0, 0)), leopt.GivenForecast("guess")])
def test_other_forecasts_start_from_the_historys_mean(forecaster):
    Y = pd.Series(50 + np.random.default_rng(0).normal(size=41).cumsum(), pd.date_range("2025", periods=41))
    X = pd.DataFrame({"guess": Y.shift(fill_value=50)})
    X = X if forecaster.tags.reads_forecasts else X[[]]
    why = leopt.Prescriber(NEWSVENDOR, forecaster).fit(X[:-1], Y[:-1]).explain(X[-1:])
    assert why.forecasts["reference"][0] == pytest.approx(Y[:-1].mean())
    assert_adds_up(why)


def test_several_decisions_and_a_multistage_are_refused():
    X, Y = bakery.generated_history(20)
    with pytest.raises(leopt.InputError, match="explain takes one row, but x has 2"):
        leopt.Prescriber(bakery.problem, leopt.Empirical()).fit(X, Y).explain(X[:2])
    with pytest.raises(leopt.InputError, match="two stages"):
        on_history(leopt.Multistage(NEWSVENDOR, 2)).explain()
