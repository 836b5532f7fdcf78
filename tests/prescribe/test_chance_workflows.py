import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import LinearRegression

import leopt


@pytest.fixture(scope="module")
def problem():
    stock, demand = cp.Variable(nonneg=True, name="stock"), cp.Parameter(name="demand")
    chance = [leopt.Chance(stock >= demand, 0.9, name="service")]
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(stock)), stock, demand, chance=chance)


@pytest.fixture(scope="module")
def history():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.normal(size=240)}, pd.date_range("2024-01-01", periods=240))
    return X, pd.DataFrame({"demand": 100 + 20 * X["heat"] + rng.normal(0, 5, 240)})


def residuals():
    return leopt.Residuals(LinearRegression())


def test_prescriber_counts_its_violations(problem, history):
    X, Y = history
    planner = leopt.Prescriber(problem, residuals()).fit(X[:160], Y[:160])
    short = planner.decide(X[160:])["stock"] < Y["demand"][160:]
    assert planner.evaluate(X[160:], Y[160:]).violations[0].count == short.sum() > 0
    assert planner.score(X[160:], Y[160:]) > -np.inf
    assert 0.08 < planner.outlook(X[-1:], resamples=10)["violation service"].item() < 0.2
    bold = leopt.Prescriber(problem, leopt.PointForecast(LinearRegression())).fit(X[:160], Y[:160])
    assert bold.score(X[160:], Y[160:]) == -np.inf
    with pytest.raises(leopt.ModelError, match="max_scenarios"):
        leopt.Prescriber(problem, residuals(), max_scenarios=10).fit(X, Y)


def test_backtest_counts_its_violations(problem, history):
    X, Y = history
    result = leopt.backtest(leopt.Prescriber(problem, residuals()), X, Y, start=200, refit=20)
    count = (result.decisions["stock"] < Y["demand"][200:]).sum()
    assert result.violations[0].count == json.loads(result.to_json())["violations"][0]["count"] == count > 0
    assert "service" in repr(result)


def test_a_cheap_candidate_cannot_win_by_breaking_them(problem, history):
    candidates = {"point": leopt.PointForecast(LinearRegression()), "residuals": residuals()}
    study = leopt.compare(problem, candidates | {"history": leopt.Empirical()}, *history, cv=2, test=0.2)
    assert study.table["validated"].idxmin() == "point"
    assert (list(study.table.index), study.tied) == (["residuals", "history", "point"], [])
    assert list(study.violations["broken"]) == [False, False, True]
    assert "puts 'point' last" in study.verdict
    assert "Violations of service" in study.to_html()
    assert json.loads(study.to_json())["final"]["violations"][0]["allowed"] == 0.1


def test_controls_move_a_chance_constraint():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ads": rng.uniform(0, 10, 50)})
    Y = pd.DataFrame({"sales": 5 + 2 * X["ads"] + rng.normal(size=50)})
    ads, sales = cp.Variable(nonneg=True, name="ads"), cp.Parameter(name="sales")
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(ads)), ads, sales, chance=leopt.Chance(sales >= 15, 0.8)
    )
    forecaster = leopt.Residuals(LinearRegression(), kind="empirical")
    decided = leopt.Prescriber(problem, forecaster, controls={"ads": "ads"}).fit(X, Y).decide()
    line = np.polyfit(X["ads"], Y["sales"], 1)
    low = np.quantile(Y["sales"] - np.polyval(line, X["ads"]), 0.2, method="weibull")  # at 0.2 (n + 1)
    assert decided["ads"].item() == pytest.approx((15 - line[1] - low) / line[0])


def test_verify_shows_the_true_rate(problem):
    result = leopt.verify(problem, [110], stats.norm(100, 20), 20_000, predicted=110)
    low, high = result.violations[0].interval
    assert low < stats.norm.sf(0.5) < high
    assert "breaks `service` too often" in repr(result)
