"""Chance constraints through `Prescriber`, judged by their true levels, which have closed forms."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import leopt

DEMAND = stats.norm(100, 20)


def stocking(prices, probability=0.95, *, room=None, by_shortage=False, approximation=None):
    stock = cp.Variable(len(prices), nonneg=True, name="stock")
    demand = cp.Parameter(len(prices), name="demand")
    hard = [stock <= 1000] if room is None else [cp.sum(stock) <= room]
    served = stock >= demand
    if by_shortage:
        shortage = cp.Variable(len(prices), nonneg=True, name="shortage")
        hard.append(shortage >= demand - stock)
        served = shortage <= 0
    chance = leopt.Chance(served, probability, approximation=approximation, name="service")
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(prices @ stock), hard), stock, demand, chance=chance)


def fitted(problem, rows, seed=0, truth=DEMAND, forecaster=None, **options):
    Y = truth.rvs((rows, problem.uncertain.size), random_state=seed)
    return leopt.Prescriber(problem, forecaster or leopt.Empirical(), **options).fit(None, Y)


def decisions(problem, rows, runs, **options):
    return np.vstack([fitted(problem, rows, seed, **options).decide() for seed in range(runs)])


def said(plan):
    return " ".join(plan.attrs["notes"])


class Known(leopt.Forecaster):
    """Independent normal demands of mean 100, at even levels, whatever the history shows."""

    tags = leopt.Tags(uses_features=False, samples=200)

    def __init__(self, deviation=20):
        self.deviation = deviation

    def fit(self, X, Y):
        levels = np.tile((np.arange(200) + 0.5) / 200, (Y.shape[1], 1))
        self.values_ = stats.norm.ppf(
            np.random.default_rng(0).permuted(levels, axis=1).T, 100, self.deviation
        )
        return self

    def distribution(self, x):
        return self.values_


def test_one_limit_is_the_conformal_quantile():
    Y = DEMAND.rvs((19, 1), random_state=0)
    planner = leopt.Prescriber(stocking(np.ones(1), 0.9), leopt.Empirical()).fit(None, Y)
    assert planner.decide().iloc[0, 0] == pytest.approx(np.sort(Y[:, 0])[17])  # the 18th of 19 + 1 places


@pytest.mark.parametrize(
    ("truth", "products", "rows"), [(DEMAND, 7, 100), (DEMAND, 30, 60), (stats.t(3, 100, 10), 7, 100)]
)
def test_a_joint_level_holds_with_little_more_stock_than_the_best(truth, products, rows):
    stocks = decisions(stocking(np.ones(products)), rows, 20, truth=truth)
    assert 0.93 < truth.cdf(stocks).prod(axis=1).mean() < 0.975
    assert stocks.mean() - 100 < 1.3 * (truth.ppf(0.95 ** (1 / products)) - 100)


def test_the_default_forecaster_holds_a_joint_level():
    problem = stocking(np.ones(7))
    levels = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(101, 1))
        planner = leopt.Prescriber(problem).fit(
            X[:100], 10 * X[:100] + DEMAND.rvs((100, 7), random_state=rng)
        )
        levels.append(DEMAND.cdf(planner.decide(X[100:]).to_numpy() - 10 * X[100]).prod())
    assert 0.92 < np.mean(levels) < 0.985


def test_the_risk_goes_to_the_dearest_product():
    prices = np.array([100.0, 10, 1, 1])
    level = {"type": "ineq", "fun": lambda z: 100 * (stats.norm.logcdf(z).sum() - np.log(0.95))}
    best = optimize.minimize(lambda z: prices @ z / 100, np.full(4, 3.0), constraints=level).x
    stocks = decisions(stocking(prices), 2000, 4)
    assert DEMAND.cdf(stocks).prod(axis=1).mean() == pytest.approx(0.95, abs=0.01)
    assert prices @ (stocks.mean(axis=0) - 100) == pytest.approx(20 * prices @ best, rel=0.05)


def test_limits_that_move_as_one_share_their_risk():
    prices = np.r_[50.0, 50, np.ones(8)]
    Y = DEMAND.rvs((3000, 3), random_state=0)[:, [0, 1, *[2] * 8]]
    stock = leopt.Prescriber(stocking(prices), leopt.Empirical()).fit(None, Y).decide().to_numpy()[0]
    assert DEMAND.cdf([*stock[:2], stock[2:].min()]).prod() == pytest.approx(0.95, abs=0.012)


def test_counts_are_covered_by_whole_numbers():
    truth = stats.poisson(0.4)
    stocks = decisions(stocking(np.arange(1.0, 6)), 200, 8, truth=truth)
    assert stocks == pytest.approx(stocks.round())
    assert 0.94 < truth.cdf(stocks.round()).prod(axis=1).mean() < 0.98


def test_a_rare_leap_in_one_product_does_not_stock_up_the_others():
    rng = np.random.default_rng(0)
    leaps = (rng.random((300, 8)) < 0.007) * rng.uniform(400, 500, (300, 8))
    Y = np.column_stack([DEMAND.rvs(300, random_state=rng), leaps])
    plan = leopt.Prescriber(stocking(np.ones(9), 0.98), leopt.Empirical()).fit(None, Y).decide()
    assert 140 < plan.iloc[0, 0] < 250


def test_many_limits_reach_beyond_the_last_of_a_models_scenarios():
    stock = fitted(stocking(np.ones(100)), 1000, forecaster=Known()).decide().to_numpy()
    assert 0.93 < DEMAND.cdf(stock).prod() < 0.995


def test_a_forecast_that_is_too_sure_is_overruled():
    problem = stocking(np.ones(3))
    assert 0.92 < DEMAND.cdf(decisions(problem, 200, 8, forecaster=Known(8))).prod(axis=1).mean() < 0.98
    assert "too narrow" in said(fitted(problem, 200, forecaster=Known(8)).decide())
    assert "too narrow" not in said(fitted(problem, 200, forecaster=Known(20)).decide())


@pytest.mark.parametrize("rows", [40, 150])
def test_a_level_holds_with_second_stage_variables(rows):
    stocks = decisions(stocking(np.ones(5), by_shortage=True), rows, 8)
    assert 0.92 < DEMAND.cdf(stocks).prod(axis=1).mean() < 0.985


@pytest.mark.parametrize("approximation", [None, "cvar"])
def test_a_level_holds_with_uncertain_coefficients(approximation):
    shares = cp.Variable(8, nonneg=True, name="shares")
    floor = cp.Variable(name="floor", bounds=[0, 200])
    returns = cp.Parameter(8, name="returns")
    chance = leopt.Chance(returns @ shares >= floor, 0.95, approximation=approximation)
    model = cp.Problem(cp.Maximize(floor), [cp.sum(shares) == 1])
    found = decisions(leopt.from_cvxpy(model, [shares, floor], returns, chance=chance), 80, 12)
    assert 0.92 < stats.norm.sf(found[:, -1], 100, 20 * np.linalg.norm(found[:, :-1], axis=1)).mean() < 0.985


def test_a_level_holds_over_a_horizon():
    problem = stocking(np.ones(4))
    levels = []
    for seed in range(10):
        Y = pd.DataFrame(DEMAND.rvs(120, random_state=seed), pd.date_range("2024-01-01", periods=120))
        levels.append(
            DEMAND.cdf(leopt.Prescriber(problem, leopt.Empirical(), horizon=4).fit(None, Y).decide()).prod()
        )
    assert 0.92 < np.mean(levels) < 0.98


def test_the_notes_say_what_the_history_can_support():
    (note,) = fitted(stocking(np.ones(2)), 99).decide().attrs["notes"]
    assert "hold with 95%" in note
    assert "99 rows behind the forecast can support up to 99%" in note
    planner = fitted(stocking(np.ones(2), 0.99), 39)
    assert "only 97.5%, so the rest of the margin is extrapolated. That level needs 99." in said(
        planner.decide()
    )
    assert "up to 99%" in said(planner.append(None, DEMAND.rvs((60, 2), random_state=1)).decide())


def test_a_level_out_of_reach_gives_the_highest_within_it():
    planner = fitted(stocking(np.ones(7), room=1010), 100, seed=1)
    with pytest.warns(UserWarning, match="too little room for the level asked.*with about"):
        stock = planner.decide().to_numpy()
    assert 0.87 < DEMAND.cdf(stock).prod() < DEMAND.cdf(1010 / 7) ** 7
    with pytest.raises(leopt.InfeasibleError, match=r"`service` with probability 0\.95"):
        fitted(stocking(np.ones(7), room=800), 100).decide()


def test_program_gives_the_same_decision_and_solve_stays_exact():
    problem = stocking(np.array([1.0, 2, 3]))
    planner = pickle.loads(pickle.dumps(fitted(problem, 100)))
    calibrated, scenarios = planner.program()
    assert leopt.solve(calibrated, scenarios).decision.vector == pytest.approx(planner.decide().to_numpy()[0])
    exact = leopt.solve(problem, scenarios).decision.vector
    assert (scenarios.values > exact + 1e-6).any(axis=1).sum() == 5


def test_no_time_leaves_no_uncalibrated_decision():
    planner = fitted(stocking(np.ones(3), by_shortage=True), 100, time_limit=0)
    with pytest.warns(UserWarning, match="'limit'"):
        assert planner.decide().isna().all(axis=None)


def test_a_rung_of_a_ladder_cannot_win_by_falling_short():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"ads": rng.uniform(0, 10, 400)})
    Y = pd.DataFrame({"sales": 5 + X["ads"] + rng.normal(size=400)})
    ads = cp.Variable(nonneg=True, name="ads")
    sales = cp.Parameter(name="sales")
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(ads)), ads, sales, chance=leopt.Chance(sales >= 10, 0.9)
    )
    planner = leopt.Prescriber(problem, leopt.Residuals(), controls={"ads": ("ads", [5, 6, 6.6, 8])})
    assert planner.fit(X, Y).decide()["ads"].item() == pytest.approx(6.6)  # 6 holds 84%, and 6.6 holds 95%
