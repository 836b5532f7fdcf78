import json
import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from statsmodels.api import OLS, add_constant

import leopt
from leopt.assess.statistics.resampling import half_sample
from leopt.prescribe.outlook.effects import Draws, Effects
from leopt.prescribe.outlook.truths import Corrections, Departures, Truths

order, demand = cp.Variable(name="order", nonneg=True), cp.Parameter(name="demand")
short = cp.Parameter(name="short", nonneg=True, value=3.0)
mismatch = short * cp.pos(demand - order) + cp.pos(order - demand)
COST = leopt.from_cvxpy(cp.Problem(cp.Minimize(mismatch)), [order], [demand])
GAIN = leopt.from_cvxpy(cp.Problem(cp.Maximize(-mismatch)), [order], [demand])
# Here the objective is the forecast's mean, whose standard error has a closed form.
LEVEL = leopt.from_cvxpy(cp.Problem(cp.Minimize(order + demand)), [order], [demand])


def history(count=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, count)})
    return X, (100 + 10 * X["x"] + 10 * rng.normal(size=count)).rename("demand")


def true_cost(ordered, mean, spread=10):
    z = (ordered - mean) / spread
    return spread * (z + 4 * (stats.norm.pdf(z) - z * stats.norm.sf(z)))


def error(outlook):
    return (outlook["upper"] - outlook["lower"]).to_numpy() / 4


@pytest.mark.parametrize(("count", "features"), [(200, 1), (60, 15)])
def test_both_intervals_hold_as_the_exact_ones_of_least_squares_do(count, features):
    """Given the residuals, the truth has a known distribution, so each run gives its chance of holding."""
    held, inside, widths = [], [], []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(count + 2, features))
        Y = 100 + 4 * X[:count].sum(axis=1) + 10 * rng.normal(size=count)
        planner = leopt.Prescriber(COST, leopt.Residuals()).fit(X[:count], Y)
        found = planner.outlook(X[count:], resamples=12, seed=seed)
        fit = OLS(Y, add_constant(X)[:count]).fit()
        forecast = fit.get_prediction(add_constant(X)[count:])
        sizes = np.sqrt(fit.df_resid / rng.chisquare(fit.df_resid, (4000, 1)))
        means = forecast.predicted_mean + sizes * forecast.se_mean * rng.normal(size=(4000, 1))
        spreads = sizes * np.sqrt(fit.scale)
        ordered = planner.decide(X[count:])["order"].to_numpy()
        costs = true_cost(ordered, means, spreads)
        miss = rng.normal(means, spreads) - ordered
        lower, upper, low, high = found[["lower", "upper", "outcome_lower", "outcome_upper"]].to_numpy().T
        held.append((lower <= costs) & (costs <= upper))
        inside.append((low <= np.maximum(3 * miss, -miss)) & (np.maximum(3 * miss, -miss) <= high))
        widths.append((upper - lower) / np.ptp(np.quantile(costs, [0.025, 0.975], axis=0), axis=0))
        assert lower.min() > 0
    assert np.mean(held) > 0.91
    assert 0.93 < np.mean(inside) < 0.98
    assert np.mean(widths) < 1.7  # with so few refits


def test_width_is_that_of_least_squares_and_grows_with_leverage():
    X, Y = history()
    new = pd.DataFrame({"x": [0.0, 8.0]})
    found = leopt.Prescriber(LEVEL, leopt.Residuals()).fit(X, Y).outlook(new)
    exact = 10 * np.sqrt(1 / 200 + (new["x"] - X["x"].mean()) ** 2 / (200 * X["x"].var()))
    np.testing.assert_allclose(error(found), exact, rtol=0.3)


@pytest.mark.parametrize(
    "misfit", ["trend", "widening", "spread by feature", "curve", "runs", "appended step"]
)
def test_what_the_forecaster_misses_is_found_in_its_errors(misfit):
    X, Y = history(401)
    X.loc[400, "x"] = 1.8
    X.index = pd.date_range("2024-01-01", periods=401)
    x = X["x"].to_numpy()
    days = np.arange(401)
    shocks = np.random.default_rng(2).normal(size=401)
    shocks[399] = 2.5
    spread = {"widening": 5 + days / 20, "spread by feature": 10 * np.exp(x / 2)}.get(
        misfit, np.full(401, 10)
    )
    carried = lfilter([0, 0.8], [1, -0.8], 10 * shocks)
    missed = {"trend": days / 10, "curve": 12 * x**2, "runs": carried, "appended step": 20.0 * (days > 340)}
    mean = 100 + 10 * x + missed.get(misfit, 0)
    Y = pd.Series(mean + spread * shocks, X.index)
    fitted = 340 if misfit == "appended step" else 400
    planner = leopt.Prescriber(COST, leopt.Residuals()).fit(X[:fitted], Y[:fitted])
    planner = planner.append(X[fitted:400], Y[fitted:400]) if fitted < 400 else planner
    found = planner.outlook(X[400:], resamples=10, confidence=0.99).iloc[0]
    truth = true_cost(planner.decide(X[400:]).iloc[0, 0], mean[400], spread[400])
    assert found["lower"] < truth < found["upper"] < 2.5 * truth


def test_an_effect_is_in_as_many_draws_as_its_posterior_odds_say():
    rng = np.random.default_rng(0)
    column = rng.normal(size=100)
    values = 0.25 * column + rng.normal(size=100)
    fit = OLS(values, column).fit()
    odds = 0.2 * 26**-0.5 * (1 - fit.rsquared * 25 / 26) ** -50  # Zellner's, with g = 25
    draws = Effects(column[:, None], values, np.array([0.2]), Draws.of(4000, 100, rng)).draws
    assert np.mean(draws != 0) == pytest.approx(odds / (1 + odds), abs=0.02)
    assert draws[draws != 0].mean() == pytest.approx(fit.params[0] * 25 / 26, abs=0.01)
    assert draws[draws != 0].std() == pytest.approx(fit.bse[0], rel=0.2)


def test_truths_stay_what_the_outcome_can_be():
    rng = np.random.default_rng(0)
    moves = Departures(shift=rng.normal(0, 0.05, (100, 3)), factor=rng.uniform(0.7, 1.4, (100, 3)), doubt=0)
    counts = np.column_stack([rng.poisson(0.4, 500), rng.binomial(1, 0.8, 500), rng.exponential(size=500)])
    for values in counts, rng.dirichlet([9, 9, 9], 500):
        truths = Truths(COST, leopt.Scenarios(values), 500).drawn(moves, Corrections.none(100, (3,)), rng)
        found = np.array([truth.values for truth in truths])
        assert found.min() >= 0
        if values is counts:
            assert (found[..., :2] == found[..., :2].round()).all()
            assert found[..., 1].max() == 1
            assert np.polyfit(moves.shift[:, 0], found[..., 0].mean(axis=1), 1)[0] == pytest.approx(
                1, abs=0.2
            )
        else:
            np.testing.assert_allclose(found.sum(axis=2), 1)


def test_controls_chosen_on_noise_are_not_believed():
    spend = cp.Variable(8, name="spend", bounds=[-1, 1])
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(demand), [spend <= 1]), [spend], [demand])
    controls, found = {f"u{i}": f"spend[{i}]" for i in range(8)}, []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(rng.uniform(-1, 1, (200, 8)), columns=list(controls))
        planner = leopt.Prescriber(problem, leopt.Residuals(), controls, hull=False)
        found.append(planner.fit(X, rng.normal(size=200)).outlook(resamples=12))
    found = pd.concat(found)  # every decision is truly worth nothing
    assert 0 < found["expected"].mean() < 0.6 * found["predicted"].mean()
    assert (found["lower"] < 0).mean() >= 7 / 8


@pytest.mark.parametrize(
    "forecaster",
    [
        leopt.PointForecast(),
        leopt.RandomCoefficients(samples=64),
        leopt.Residuals(KNeighborsRegressor(1), kind="empirical"),
        leopt.Residuals(KNeighborsRegressor(1)),  # a copy of a row would make its residual zero
        leopt.Residuals(scale=True, cv=[(np.arange(100), np.arange(100, 200))]),
        leopt.GivenForecast(),
    ],
)
def test_no_forecaster_marks_its_own_work(forecaster):
    X, Y = history()
    X = 100 + 10 * X
    planner = leopt.Prescriber(COST, forecaster).fit(X, Y)
    found = planner.outlook(X[:3], resamples=10)
    truth = true_cost(planner.decide(X[:3])["order"], X["x"][:3])
    assert truth.between(found["lower"], found["upper"]).sum() >= 2
    assert (found["expected"] > 9).all()  # the least possible is 12.7
    assert list(found["predicted"]) == planner.decide(X[:3]).attrs["objective"]


def test_maximizing_mirrors_and_known_data_and_seeds_hold():
    X, Y = history(60)
    cost, gain = (leopt.Prescriber(problem, leopt.Empirical()).fit(X, Y) for problem in (COST, GAIN))
    options = {"X": X[:3], "known": {"short": [2.5, 7.5, 2.5]}, "resamples": 10}
    first, second = cost.outlook(**options), gain.outlook(**options)
    names = ["expected", "lower", "upper", "outcome_lower", "outcome_upper"]
    np.testing.assert_allclose(first[names], -second[names].iloc[:, [0, 2, 1, 4, 3]])
    assert first["expected"][0] == first["expected"][2] < first["expected"][1]
    Y.iloc[:], X.iloc[:] = 0.0, 0.0  # the planner has its own copy
    assert first.equals(pickle.loads(pickle.dumps(cost)).set_params(n_jobs=2).outlook(**options))
    assert not first.equals(cost.outlook(**options, seed=1))
    assert "drawn at random" in json.dumps(first.attrs)
    assert cost.outlook(X[:0], resamples=10).shape == (0, 7)


def test_time_order_resamples_runs():
    Y = pd.Series(np.random.default_rng(0).normal(size=20).repeat(15))
    dated = Y.set_axis(pd.date_range("2024-01-01", periods=300))
    plain, runs = (leopt.Prescriber(LEVEL, leopt.Empirical()).fit(None, y).outlook() for y in (Y, dated))
    assert error(runs) > 0.7 * Y.std() / np.sqrt(20)
    assert error(plain) == pytest.approx(Y.std() / np.sqrt(300), rel=0.4)


def test_a_long_table_resamples_whole_dates():
    wanted = cp.Parameter(6, name="wanted")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(order + cp.sum(wanted) / 6)), [order], [wanted])
    X = pd.DataFrame({"day": np.arange(81).repeat(6), "shop": list("abcdef") * 81})
    Y = np.random.default_rng(0).normal(size=80).repeat(6)
    planner = leopt.Prescriber(problem, leopt.Residuals(cv=2), time="day", keys="shop", pooling="shared")
    found = planner.fit(X[:480], Y).outlook(X[480:], resamples=20)
    assert list(found.index) == [80]
    assert error(found) == pytest.approx(Y.std() / np.sqrt(80), rel=0.45)


@pytest.mark.parametrize("log", [False, True])
def test_a_series_has_the_error_of_its_estimates_after_appending(log):
    rng = np.random.default_rng(0)
    Y = pd.Series(100 + np.cumsum(0.5 + rng.normal(size=110)))
    forecaster = leopt.TimeSeries(order=(0, 1, 0), trend=True, log=log)
    planner = leopt.Prescriber(LEVEL, forecaster).fit(None, Y[:100]).append(None, Y[100:])
    found = planner.outlook()
    assert found["expected"].item() == pytest.approx(Y[109] + 0.5, abs=0.3)
    step = Y[109] * np.diff(np.log(Y[:100])).std() if log else np.diff(Y[:100]).std()
    assert error(found) == pytest.approx(step / np.sqrt(99), rel=0.4)  # the drift's standard error


def test_infeasible_outcomes_are_counted():
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(order), [order >= demand]), [order], [demand])
    found = leopt.Prescriber(problem, leopt.PointForecast()).fit(*history()).outlook({"x": 0}, resamples=10)
    assert found["infeasible"].item() == pytest.approx(0.5, abs=0.1)
    assert found["expected"].item() == pytest.approx(found["predicted"].item(), abs=1)
    assert "no feasible second stage" in found.attrs["notes"][-1]


def test_a_rare_category_does_not_stop_the_refits():
    X, Y = history(40)
    X["sky"] = ["snow", "snow", *["sun"] * 38]
    encoder = make_column_transformer((OneHotEncoder(), ["sky"]), remainder="passthrough")
    planner = leopt.Prescriber(COST, leopt.PointForecast(make_pipeline(encoder, LinearRegression())))
    assert planner.fit(X, Y).outlook(X[:1], resamples=10).attrs["resamples"] == 10


def test_refusals():
    X, Y = history(20)
    planner = leopt.Prescriber(COST, leopt.LocalWeights(k=15))
    with pytest.raises(leopt.InputError, match="not fitted"):
        planner.outlook(X)
    planner.fit(X, Y)
    for options, message in [
        ({}, "most refits.*k is 15"),
        ({"resamples": 10**9}, "resamples must be"),
        ({"confidence": 95}, "confidence must be"),
    ]:
        with pytest.raises(leopt.InputError, match=message):
            planner.outlook(X[:1], **options)


@pytest.mark.parametrize(("count", "length"), [(2, 1), (7, 1), (100, 1), (100, 9), (5, 4)])
def test_half_samples_are_even(count, length):
    rng = np.random.default_rng(0)
    draws = [half_sample(count, rng, length) for _ in range(400)]
    assert all((np.diff(draw) > 0).all() and abs(len(draw) - count / 2) <= length for draw in draws)
    np.testing.assert_allclose(np.bincount(np.concatenate(draws)) / 400, 0.5, atol=0.1)


def test_risk_is_judged_by_its_own_measure_and_a_ball_by_the_mean():
    X, Y = history()
    demands = stats.norm.ppf(np.arange(0.5, 1000) / 1000, 100, 10)
    for risk, worst in (leopt.CVaR(0.8), 200), (leopt.ChiSquare(1.0), 1000):
        planner = leopt.Prescriber(GAIN, leopt.Residuals(), risk=risk).fit(X, Y)
        found, miss = planner.outlook({"x": 0}, resamples=10), demands - planner.decide({"x": 0}).iloc[0, 0]
        truth = -np.sort(np.maximum(3 * miss, -miss))[-worst:].mean()
        assert found["lower"].item() < truth < found["upper"].item() < 0.6 * truth


def test_an_unproved_decision_warns_once_and_not_for_each_refit():
    X, Y = history(40)
    planner = leopt.Prescriber(COST, leopt.Residuals(), method=leopt.StochasticDecomposition("loose"))
    with pytest.warns(UserWarning, match="not proved optimal") as caught:
        planner.fit(X, Y).outlook(X[:1], resamples=10)
    assert len(caught) == 1
