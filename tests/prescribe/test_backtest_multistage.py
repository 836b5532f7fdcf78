import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, signal
from sklearn.linear_model import LinearRegression

import leopt

CAPACITY = 60


def lake(*constraints, sign=1):
    """It sees the inflow, and then meets demand from water, a cheap plant of 10, or a dear one."""
    stored = cp.Parameter(name="stored", nonneg=True)
    inflow = cp.Parameter(name="inflow", nonneg=True)
    demand = cp.Parameter(name="demand", value=30.0)
    kept = cp.Variable(name="kept", bounds=[0, CAPACITY])
    hydro = cp.Variable(name="hydro", nonneg=True)
    spill = cp.Variable(name="spill", nonneg=True)
    cheap = cp.Variable(name="cheap", bounds=[0, 10])
    dear = cp.Variable(name="dear", bounds=[0, constraints[0] if constraints else 100])
    cost = cheap + 10 * dear + 0.001 * spill
    rows = [kept == stored + inflow - hydro - spill, hydro + cheap + dear == demand]
    model = cp.Problem(cp.Minimize(cost) if sign > 0 else cp.Maximize(-cost), rows)
    return leopt.from_cvxpy(model, [], [inflow], state={stored: kept})


def shop():
    stock = cp.Parameter(name="stock", nonneg=True, value=0.0)
    demand = cp.Parameter(name="demand", nonneg=True)
    price = cp.Parameter(name="price", value=0.0)
    order = cp.Variable(name="order", bounds=[0, 200])
    left = cp.Variable(name="left", nonneg=True)
    lost = cp.Variable(name="lost", nonneg=True)
    model = cp.Problem(cp.Minimize(price * order + left + 3 * lost), [left - lost == stock + order - demand])
    return leopt.from_cvxpy(model, [order], [demand], state={stock: left})


LAKE = lake()
SHOP = shop()


def series(name, count=72, seed=0):
    shocks = np.random.default_rng(seed).normal(0, 0.25, count)
    months = pd.period_range("2000-01", periods=count, freq="M")
    return pd.Series(24 * np.exp(signal.lfilter([1], [1, -0.8], shocks)), months, name=name)


INFLOW = series("inflow")
DEMAND = series("demand")


def reservoir(forecaster=None, periods=2, period=LAKE, discount=1.0, tolerance=0.05, **known):
    model = leopt.Multistage(period, periods, discount, known={"stored": 20} | known)
    return leopt.Prescriber(model, forecaster, tolerance=tolerance)


def hedge(X, Y, X_next, known, outcome):
    return {"hydro": min(known["stored"] + outcome["inflow"], known["demand"] - 10)}


@pytest.mark.parametrize("forecaster", [None, leopt.PointForecast(), leopt.Fan(paths=5)])
def test_with_refits_it_is_the_loop_of_a_daily_user(forecaster):
    planner = reservoir(forecaster, 2, tolerance=1e-6)
    result = leopt.backtest(planner, None, INFLOW, start=-3, refit=1)
    level = 20
    for row in range(-3, 0):
        plan = (
            planner.fit(None, INFLOW[:row]).decide(known={"stored": level}, outcome=INFLOW.iloc[row]).iloc[0]
        )
        assert result.states["stored"].iloc[row] == pytest.approx(level, abs=1e-6)
        assert result.values.iloc[row] == pytest.approx(plan["cheap"] + 10 * plan["dear"], abs=0.05)
        level = plan["kept"]
    assert result.final_state["stored"] == pytest.approx(level, abs=0.05)


def test_one_policy_is_followed_as_its_own_simulation_follows_it():
    planner = reservoir(periods=5)
    result = leopt.backtest(planner, None, INFLOW, start=-5, refit=None, origin="2005-08")
    played = planner.fit(None, INFLOW[:-5]).policy().simulate(INFLOW[-5:].to_numpy())
    np.testing.assert_allclose(result.values, played.costs[0], atol=1e-5)
    np.testing.assert_allclose(result.decisions["kept"], played.variables["kept"][0], atol=1e-5)
    assert result.leftover == 0  # the model ends there


@pytest.mark.parametrize("forecaster", [leopt.Empirical(), leopt.PointForecast()])
@pytest.mark.parametrize("gap", [0, 2])
def test_no_decision_reads_what_it_could_not_know(forecaster, gap):
    planner = leopt.Prescriber(leopt.Multistage(SHOP, 2), forecaster, tolerance=0.05)
    other = DEMAND.mask(DEMAND.index >= "2005-10", 2 * DEMAND)
    one, two = (leopt.backtest(planner, None, Y, start=-5, gap=gap) for Y in (DEMAND, other))
    np.testing.assert_array_equal(one.decisions["order"][:"2005-10"], two.decisions["order"][:"2005-10"])
    assert (one.values["2005-10":] != two.values["2005-10":]).all()


def test_rules_and_two_stage_baselines_follow_a_recursion_by_hand():
    planner = reservoir(leopt.PointForecast())
    for baseline, most in (hedge, 20), (leopt.Prescriber(LAKE, leopt.Empirical()), 30):
        result = leopt.backtest(planner, None, INFLOW, start=-8, baseline=baseline)
        level = 20
        for inflow, value in zip(INFLOW[-8:], result.baseline.values, strict=True):
            hydro = min(level + inflow, most)
            spill = max(level + inflow - hydro - CAPACITY, 0)
            level += inflow - hydro - spill
            assert value == pytest.approx(min(30 - hydro, 10) + 10 * max(20 - hydro, 0) + 0.001 * spill)
        assert result.baseline.final_state["stored"] == pytest.approx(level)


def test_a_cycle_of_known_data_meets_its_dates():
    demand = 24 + np.arange(12)
    planner = reservoir(leopt.PointForecast(), None, discount=0.9, demand=demand)
    Y = INFLOW[:-2].drop(pd.period_range("2001-02", "2001-04", freq="M"))
    with pytest.raises(leopt.InputError, match=r"not plain on which dates.*origin="):
        leopt.backtest(planner, None, Y, start=-3, horizon=3)
    result = leopt.backtest(planner, None, Y, start=-3, horizon=3, origin="2000-01")
    np.testing.assert_allclose(result.decisions[["hydro", "cheap", "dear"]].sum(axis=1), demand[7:10])
    with pytest.raises(leopt.InputError, match="no period of the history"):
        leopt.backtest(planner, None, Y, start=-3, horizon=3, origin="1990-06")


def test_a_column_is_known_over_the_horizon():
    """With a steady demand of 10, it buys ahead where that saves more than the holding costs."""
    X = pd.DataFrame({"price": np.tile([0.5, 2.0, 0.2, 0.3], 6)}, DEMAND.index[:24])
    Y = pd.Series(10.0, X.index, name="demand")
    planner = leopt.Prescriber(leopt.Multistage(SHOP, 2), leopt.Empirical())
    result = leopt.backtest(planner, X, Y, start=-8)
    np.testing.assert_allclose(result.decisions["order"], [20, 0, 10, 10, 20, 0, 10], atol=1e-6)
    assert "'price' counted as known for the whole horizon ahead." in result.notes


def test_an_infeasible_period_is_counted_and_play_goes_on():
    Y = INFLOW.clip(lower=25).mask(INFLOW.index == "2005-10", 0.0)
    planner = reservoir(leopt.Empirical(), 2, lake(0), stored=0)
    result = leopt.backtest(planner, None, Y, start="2005-10", refit=None)
    assert list(result.periods["status"]) == ["infeasible", "feasible", "feasible"]
    assert (result.infeasible, result.mean) == (1, np.inf)

    def overdraw(X, Y, X_next, known, outcome):
        return {"hydro": 1000}

    assert (
        leopt.backtest(reservoir(leopt.Empirical()), None, Y, start=-2, baseline=overdraw).baseline.infeasible
        == 2
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_draining_the_lake_at_the_end_wins_nothing(sign):
    """Water always saves 1 here, so that a lead which comes from using it up is no lead."""
    Y = pd.Series(22.0, INFLOW.index, name="inflow")

    def drain(X, Y, X_next, known, outcome):
        return {"hydro": 26}

    def keep(X, Y, X_next, known, outcome):
        return {"hydro": 22}

    model = leopt.Multistage(lake(sign=sign), None, 0.999, known={"stored": 50})
    study = leopt.compare(
        model, {"drain": drain, "keep": keep, "plan": leopt.Empirical()}, None, Y, cv=0.1, horizon=30
    )
    table = study.table
    assert study.tied == [name for name in table.index if name != study.best]
    assert table.loc["drain", "leftover"] == pytest.approx(-4, rel=0.02)
    np.testing.assert_allclose(sign * table["validated"] - table["leftover"], 8, rtol=0.02)


def test_compare_scores_as_backtest_does_between_its_baselines():
    planner = reservoir(periods=None, discount=0.5)
    candidates = {"learned": leopt.AutoForecast(), "history": leopt.Empirical(), "rule": hedge}
    study = leopt.compare(planner.problem, candidates, None, INFLOW, cv=0.125, test=1 / 9, tolerance=0.05)
    result = leopt.backtest(planner, None, INFLOW[:64], start=56, refit=None, baseline=hedge)
    np.testing.assert_allclose(study.values["learned"], result.values)
    np.testing.assert_allclose(study.values["rule"], result.baseline.values)
    assert study.no_features == study.table.loc["history", "validated"]
    assert study.final.values.index.equals(INFLOW.index[64:])

    # The columns are kept, hydro, spill, cheap and dear, each by period.
    eye = np.eye(8)
    rows = np.block([[eye - np.eye(8, k=-1), eye, eye, 0 * eye, 0 * eye], [0 * eye, eye, 0 * eye, eye, eye]])
    sides = np.r_[INFLOW[56:64] + 20 * eye[0], np.full(8, 30)]
    bounds = [(0, most) for most in np.repeat([CAPACITY, None, None, 10, 100], 8)]
    best = optimize.linprog(np.repeat([0, 0, 0.001, 1, 10], 8), A_eq=rows, b_eq=sides, bounds=bounds)
    assert study.perfect_foresight == pytest.approx(best.fun / 8, abs=1e-6)
    assert "Leftover" in str(study)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"stored": "kept"}}, "has its own state"),
        ({"baseline": lambda X, Y, X_next, known: 3}, "needs an argument `outcome`"),
        ({"baseline": lambda X, Y, X_next, known, outcome: 3}, "must map variables to values"),
        ({"baseline": lambda X, Y, X_next, known, outcome: {"water": 3}}, "'water', but the second-stage"),
        ({"baseline": leopt.Prescriber(leopt.Multistage(SHOP, 2))}, "Its state must be that of the model"),
        ({"horizon": 0}, "horizon must be"),
    ],
)
def test_backtest_names_what_is_wrong(options, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.backtest(reservoir(leopt.Empirical(), 2), None, INFLOW, start=-2, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"selection": "resampling"}, "takes no selection"),
        ({"cv": [(range(10, 40), range(40, 50))]}, "must follow each other"),
        ({"test": (None, INFLOW)}, "test must be a share"),
    ],
)
def test_compare_names_what_is_wrong(options, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.compare(reservoir().problem, {"rule": hedge}, None, INFLOW, **options)


def test_a_regression_reads_the_features_of_its_horizon():
    X = pd.DataFrame({"x": np.random.default_rng(0).random(30)}, DEMAND.index[:30])
    Y = (10 + 5 * X["x"]).rename("demand")
    planner = leopt.Prescriber(leopt.Multistage(SHOP, 3), leopt.PointForecast(LinearRegression()))
    result = leopt.backtest(planner, X, Y, start=-6)
    np.testing.assert_allclose(result.decisions["order"], Y[-6:-2], rtol=1e-6)
    assert "'x' counted as known for the whole horizon ahead." in result.notes


def test_the_winner_is_ready_for_the_month_after_the_history():
    model = reservoir(None, None, discount=0.5, demand=24 + np.arange(12)).problem
    candidates = {"point": leopt.PointForecast()}
    options = {"cv": 0.04, "origin": "2000-01", "horizon": 2, "tolerance": 0.05}
    study = leopt.compare(model, candidates, None, INFLOW[:-3], **options)
    assert study.planner.decide(outcome=100)["hydro"].item() == pytest.approx(24 + 9)


def fresh_goods():
    """What is ordered a day ahead costs 1, a rush order 3, and a lost sale 30. Nothing keeps."""
    arriving = cp.Parameter(name="arriving", nonneg=True, value=100.0)
    demand = cp.Parameter(name="demand", nonneg=True)
    ahead = cp.Variable(name="ahead", bounds=[0, 1000])
    rush = cp.Variable(name="rush", nonneg=True)
    model = cp.Problem(cp.Minimize(ahead + 3 * rush + 30 * cp.pos(demand - arriving - rush)))
    return leopt.from_cvxpy(model, [ahead, rush], [demand], state={arriving: ahead})


def fresh_goods_costs(seed, days=20):
    period = fresh_goods()
    Y = pd.Series(100 + signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(0, 8, 400)))
    model = leopt.Multistage(period, None, 0.7)
    short = leopt.Multistage(period, 2, 0.7)
    candidates = {
        "learned": leopt.AutoForecast(),
        "independent": leopt.Empirical(),
        "two-stage": leopt.Prescriber(short, leopt.Fan(paths=30)),
        "point": leopt.Prescriber(short, leopt.PointForecast()),
    }
    return leopt.compare(model, candidates, None, Y, cv=days / len(Y), tolerance=0.01).values.mean()


def test_on_autocorrelated_demand_the_learned_policy_beats_the_other_three():
    costs = sum(fresh_goods_costs(seed) for seed in range(3))
    assert costs.idxmin() == "learned"
