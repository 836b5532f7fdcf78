"""Backtests with a baseline, with stock-outs, and with forecasters that follow outcomes."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leopt
from leopt.forecast.base import Tags

SKUS = ["a", "b"]
DAYS = pd.date_range("2024-01-01", periods=30)
LONG = {"time": "date", "keys": "sku"}
X = pd.MultiIndex.from_product([DAYS, SKUS], names=["date", "sku"]).to_frame(index=False)
Y = pd.Series(np.random.default_rng(0).poisson([20, 50], (30, 2)).ravel(), dtype=float, name="demand")
SALES = Y.to_numpy().reshape(30, 2)

order = cp.Variable(2, name="order", nonneg=True)
demand = cp.Parameter(2, name="demand", nonneg=True)
stock = cp.Parameter(2, name="stock", nonneg=True, value=np.zeros(2))
net = stock + order - demand
model = cp.Problem(cp.Minimize(cp.sum(cp.pos(net) + 3 * cp.neg(net))), [order <= 100])
PROBLEM = leopt.from_cvxpy(model, [order], [demand], labels={"order": SKUS, "demand": SKUS})
STATE = {"state": {stock: cp.pos(net)}, "start": 22}


class Latest(leopt.Forecaster):
    """Each entry will be what it last was."""

    tags = Tags(takes_history=True, follows_outcomes=True, uses_features=False)

    def fit(self, X, Y):
        self.latest_ = X.outcomes[-1:]
        return self

    def append(self, X, Y):
        return Latest().fit(X, Y)

    def distribution(self, x):
        return self.latest_


def planner(forecaster=None, problem=PROBLEM, **options):
    return leopt.Prescriber(problem, forecaster or leopt.Empirical(), **LONG, **options)


def up_to_recent_most(X, Y, X_next, known):
    assert X["date"].max() < X_next["date"].min()
    assert list(X_next) == ["date", "sku"]
    return np.maximum(Y.groupby(X["sku"]).apply(lambda own: own.tail(3).max()) - known["stock"], 0)


def test_a_function_is_played_with_its_own_state_as_worked_by_hand(tmp_path):
    result = leopt.backtest(planner(), X.assign(demand=Y), Y, baseline=up_to_recent_most, **STATE)
    held, costs = np.zeros(2), []
    for day in range(22, 30):
        left = np.maximum(SALES[day - 3 : day].max(axis=0), held) - SALES[day]
        costs.append(np.maximum(left, -3 * left).sum())
        held = np.maximum(left, 0)
    assert_allclose(result.baseline.values, costs, atol=1e-7)
    assert_allclose(result.baseline.final_state, held, atol=1e-7)
    assert result.values.equals(leopt.backtest(planner(), X, Y, **STATE).values)
    assert result.difference == pytest.approx(result.mean - np.mean(costs))
    leopt.save(result, tmp_path / "run.json")
    saved = leopt.load(tmp_path / "run.json")
    assert_allclose(saved.difference_interval, result.difference_interval)


def test_the_difference_is_paired():
    def far_too_much(extra):
        return lambda *_: [80 + extra, 80]

    result = leopt.backtest(planner(Constant()), X, Y, start=22, baseline=far_too_much(5))
    assert_allclose(result.difference_interval, [-5, -5], atol=1e-6)
    assert np.ptp(result.interval) > 1
    assert "the planner does better" in repr(result)


class Constant:
    def fit(self, X, Y):
        return self

    def distribution(self, x):
        return np.array([[80.0, 80.0]])


class LastValue:
    def fit(self, X, Y):
        self.last = Y.to_numpy()[-2:]

    def decide(self, X, known):
        return np.maximum(self.last - known["stock"], 0)[None]


@pytest.mark.parametrize("baseline", [LastValue(), Latest(), planner(Latest())])
def test_objects_forecasters_and_planners_are_baselines_too(baseline):
    result = leopt.backtest(planner(), X, Y, start=24, gap=1, baseline=baseline)
    assert_allclose(result.baseline.decisions, SALES[22:28])


def test_a_baseline_that_goes_wrong():
    result = leopt.backtest(planner(), X, Y, start=28, baseline=lambda *_: [500, 0])
    assert (result.baseline.infeasible, result.difference) == (2, -np.inf)
    with pytest.raises(leopt.InputError, match="Period 2024-01-29 of the baseline"):
        leopt.backtest(planner(), X, Y, start=28, baseline=lambda *_: [1, 2, 3])
    with pytest.raises(leopt.InputError, match="baseline must be a function"):
        leopt.backtest(planner(), X, Y, baseline=lambda past: [1, 2])


def test_a_forecaster_that_follows_outcomes_sees_each_one_and_is_seldom_refitted():
    result = leopt.backtest(planner(Latest()), X, Y)
    assert_allclose(result.decisions, SALES[14:29])
    assert list(np.flatnonzero(result.periods["refitted"]) + 15) == [15, 18, 22, 27]


@pytest.mark.parametrize("mask", ["observed", "censored"])
def test_one_stock_out_holds_up_no_other_product(mask):
    is_out = (X["date"] == DAYS[24]) & (X["sku"] == "b")
    own = planner(**{mask: "flag"})
    table = X.assign(flag=is_out ^ (mask == "observed")), Y.mask(is_out, 0)
    result, recorded = (
        leopt.backtest(own, *table, replay=replay, refit=None, **STATE)
        for replay in ("estimated", "recorded")
    )
    available = (result.states.to_numpy() + result.decisions.to_numpy())[2]
    assert result.states.iloc[3, 0] == pytest.approx(max(available[0] - SALES[24, 0], 0))
    assert result.states.iloc[3, 1] < available[1] - 30
    assert recorded.states.iloc[3, 1] == pytest.approx(available[1])
    assert "stand in" not in " ".join(recorded.notes)


@pytest.mark.parametrize("forecaster", [Latest(), leopt.AutoForecast()])
def test_later_rows_change_no_earlier_decision_through_the_stand_ins(forecaster):
    own = planner(forecaster, observed=np.arange(60) % 7 != 3)
    first, second = (leopt.backtest(own, X, y, **STATE) for y in (Y, Y + 30.5 * (X["date"] >= DAYS[27])))
    assert first.decisions[:6].equals(second.decisions[:6])
    assert not first.decisions.equals(second.decisions)


def test_a_horizon_on_a_long_table_plays_to_the_end_unless_a_feature_changes():
    path = cp.Parameter((3, 2), name="demand")
    cover = cp.Problem(cp.Minimize(cp.norm1(order - cp.sum(path, axis=0))))
    problem = leopt.from_cvxpy(cover, [order], [path], labels={"demand": [range(3), SKUS]})
    own = planner(Latest(), problem, horizon=3)
    result = leopt.backtest(own, X.assign(shelf=X["sku"] == "a"), Y, start=24, score=path[0, 1])
    assert_allclose(result.decisions, 3 * SALES[23:29])
    assert_allclose(result.values, SALES[24:, 1])
    early = leopt.backtest(planner(None, problem), X.assign(heat=Y**0.5), Y, start=24, horizon=3, score=0)
    assert list(early.values.index) == list(DAYS[24:28])


def stacked(leads):
    """A row for each lead, of one wandering series."""
    series = 100 + np.random.default_rng(0).normal(size=30 + max(leads)).cumsum()
    return pd.Series(series[np.add.outer(np.arange(30), leads)].ravel())


@pytest.mark.parametrize(("leads", "gap"), [([0, 1], 1), ([7, 0], 7)])
def test_stacked_leads_need_a_gap_wherever_outcomes_are_shown(leads, gap):
    y = stacked(leads)
    with pytest.raises(leopt.InputError, match=f"see the future.*gap={gap}"):
        leopt.backtest(planner(), X, y, gap=gap - 1)
    with pytest.raises(leopt.InputError, match="see the future"):
        planner(Latest()).fit(X[:50], y[:50]).evaluate(X[50:], y[50:])
    with pytest.raises(leopt.InputError, match="see the future"):
        leopt.compare(PROBLEM, [Latest()], X, y, cv=0.3, gap=gap - 1, **LONG)
    study = leopt.compare(PROBLEM, [Latest()], X, y, cv=0.3, gap=gap, **LONG)
    assert_allclose(study.trials["Latest"].decisions.iloc[-1], y.to_numpy().reshape(30, 2)[28 - gap])


@pytest.mark.parametrize("cycle", [np.arange(40.0), np.arange(40.0) % 7])
def test_a_fixed_slope_or_cycle_is_no_look_ahead(cycle):
    y = np.column_stack([cycle[:30], cycle[2:32]]).ravel()
    assert len(leopt.backtest(planner(), X, y, start=29).values) == 1


def test_weights_reach_the_fits():
    table = X.assign(recent=1.0 * (X["date"] == DAYS[19]) + 1e-6)
    result = leopt.backtest(planner(), table, Y, start=28, sample_weight="recent")
    assert_allclose(result.decisions, SALES[[19, 19]])
    fitted = planner().fit(table, Y, sample_weight="recent")
    assert leopt.backtest(fitted, table, Y, start=28).values.equals(result.values)
    study = leopt.compare(PROBLEM, [fitted], table, Y, cv=0.2)
    assert_allclose(study.decisions, SALES[[19]])


def test_a_chosen_price_is_scored_at_that_price():
    price, sold = cp.Parameter(name="price", nonneg=True), cp.Parameter(name="sold", nonneg=True)
    bought = cp.Variable(name="bought", nonneg=True)
    shop = leopt.from_cvxpy(
        cp.Problem(cp.Maximize(price * cp.minimum(bought, sold) - bought)), [bought], [sold]
    )
    prices = pd.DataFrame({"price": np.tile([2.0, 3.0, 4.0], 8)})
    units = 50 - 10 * prices["price"]
    own = leopt.Prescriber(shop, leopt.Residuals(), controls={"price": [2, 3, 4]})
    result = leopt.backtest(own, prices, units, start=22, baseline=lambda *_: {"bought": 30, "price": 2})
    assert_allclose([result.mean, result.baseline.mean], [2 * 20, 1 * 30], atol=1e-5)
    study = leopt.compare(shop, [own], prices, units, cv=0.1)
    assert_allclose([*study.decisions.iloc[0], study.perfect_foresight], [20, 3, 40], atol=1e-5)
