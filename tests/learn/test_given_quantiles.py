"""Quantile columns keep their own spread, and take tails, corrections and dependence from their history."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import leopt
from leopt import GivenForecast, InputError
from leopt.data.history import History

LEVELS = {0.1: "p10", 0.5: "p50", 0.9: "p90"}
WIDE = {level: "{}_" + name for level, name in LEVELS.items()}


def columns_of(distribution, prefix=""):
    return pd.DataFrame({prefix + name: distribution.ppf(level) for level, name in LEVELS.items()})


def normal(rng, count):
    return stats.norm(rng.uniform(100, 200, count), rng.uniform(2, 30, count))


def spread(fitted, *quantiles):
    return fitted.distribution(dict(zip(LEVELS.values(), quantiles, strict=True))).values.ravel()


def long_table(rng, dates, skus, correlation=0.0, persistence=0.0):
    """Standard normal errors about a forecast of 100, with the true quantiles."""
    errors = np.sqrt(correlation) * rng.normal(size=(dates, 1))
    errors = errors + np.sqrt(1 - correlation) * rng.normal(size=(dates, len(skus)))
    for date in range(1, dates):
        errors[date] = persistence * errors[date - 1] + np.sqrt(1 - persistence**2) * errors[date]
    cells = pd.MultiIndex.from_product(
        [pd.date_range("2024-01-01", periods=dates), skus], names=["date", "sku"]
    )
    X = cells.to_frame(index=False).join(columns_of(stats.norm(np.full(len(cells), 100))))
    return X, pd.Series(100 + errors.ravel(), name="demand")


def fit_long(X, y, **roles):
    return GivenForecast(quantiles=LEVELS).fit(History.of(X, y, time="date", keys="sku", **roles))


def test_the_order_is_the_given_quantile_of_its_critical_ratio():
    rng = np.random.default_rng(0)
    X = long_table(rng, 101, ["a", "b"])[0]
    truth = normal(rng, len(X))
    X[list(LEVELS.values())] = columns_of(truth)
    order = cp.Variable(2, name="order")
    demand = cp.Parameter(2, name="demand")
    model = cp.Problem(cp.Minimize(cp.sum(cp.pos(order - demand) + 9 * cp.pos(demand - order))))
    problem = leopt.from_cvxpy(model, [order], [demand], labels={"demand": ["a", "b"]})
    planner = leopt.Prescriber(problem, GivenForecast(quantiles=LEVELS), time="date", keys="sku")
    planner.fit(X[:-2], truth.rvs(random_state=rng)[:-2])
    for one in (planner, pickle.loads(pickle.dumps(planner))):
        plan = one.decide(X[-2:][::-1])
        assert plan.to_numpy().ravel() == pytest.approx(X.p90[-2:])
        assert plan.attrs["notes"] == []


@pytest.mark.parametrize(
    "shape", [stats.t(3), stats.lognorm(0.8), stats.uniform()], ids=["t", "skew", "flat"]
)
def test_other_levels_take_their_shape_from_the_history(shape):
    rng = np.random.default_rng(1)
    scale = rng.uniform(1, 10, 24000)
    X = pd.DataFrame({name: 50 + scale * shape.ppf(level) for level, name in LEVELS.items()})
    fitted = GivenForecast(quantiles=LEVELS).fit(X, 50 + scale * shape.rvs(len(X), random_state=rng))
    values = spread(fitted, *(20 + 4 * shape.ppf(list(LEVELS))))
    levels = np.array([0.02, 0.3, 0.75, 0.98])
    assert shape.cdf((np.quantile(values, levels) - 20) / 4) == pytest.approx(levels, abs=0.012)
    assert fitted.notes() == []


def test_without_past_forecasts_the_shape_is_normal_until_some_are_appended():
    rng = np.random.default_rng(2)
    fitted = GivenForecast(quantiles=LEVELS).fit(None, [3.5, 4.5, 5.5])
    quantiles = stats.norm(50, 10).ppf(list(LEVELS))
    assert spread(fitted, *quantiles).std() == pytest.approx(10, rel=0.01)
    assert np.array_equal(spread(fitted, *quantiles[[2, 0, 1]]), spread(fitted, *quantiles))
    later = fitted.append(columns_of(stats.norm(np.full(500, 50), 10)), rng.normal(70, 10, 500))
    assert spread(later, *quantiles).mean() == pytest.approx(70, abs=1.5)
    assert "no forecasts" in fitted.notes()[0]


def test_quantiles_that_were_too_narrow_are_widened_with_a_note():
    rng = np.random.default_rng(3)
    truth = normal(rng, 2000)
    fitted = GivenForecast(quantiles=LEVELS).fit(
        columns_of(stats.norm(truth.mean(), truth.std() / 3)), truth.rvs(random_state=rng)
    )
    values = spread(fitted, *stats.norm(100, 5).ppf(list(LEVELS)))
    assert stats.norm(100, 15).cdf(np.quantile(values, list(LEVELS))) == pytest.approx(list(LEVELS), abs=0.04)
    assert "were corrected" in fitted.notes()[0]


def test_right_quantiles_are_seldom_corrected_even_where_misses_come_together():
    rng = np.random.default_rng(4)
    tables = (long_table(rng, 60, list("abcdef"), correlation=0.8, persistence=0.3) for _ in range(25))
    assert sum(bool(fit_long(X, y).notes()) for X, y in tables) <= 1


def test_only_the_series_that_missed_is_corrected():
    X, y = long_table(np.random.default_rng(5), 200, list("abcdefgh"))
    fitted = fit_long(X, (y + 2 * (X.sku == "c")).to_frame("demand"))
    medians = np.median(fitted.distribution(X[-8:]).values, axis=0)
    assert medians == pytest.approx([100, 100, 102, 100, 100, 100, 100, 100], abs=0.2)
    assert fitted.notes()[0].startswith("The quantiles of demand[c] were")


@pytest.mark.parametrize("rate", [0.05, 0.4, 6.0])
def test_counts_and_mostly_zero_forecasts_keep_their_chances(rate):
    rng = np.random.default_rng(6)
    past = stats.poisson(rng.choice([0.05, 0.4, 6.0], 6000))
    fitted = GivenForecast(quantiles=LEVELS).fit(columns_of(past), past.rvs(random_state=rng))
    values = spread(fitted, *stats.poisson(rate).ppf(list(LEVELS)))
    counts = np.arange(15)
    assert (values[:, None] == counts).mean(axis=0) == pytest.approx(
        stats.poisson(rate).pmf(counts), abs=0.03
    )
    assert fitted.notes() == []


def test_a_miss_of_a_nearly_flat_forecast_does_not_blow_up_a_wide_one():
    rng = np.random.default_rng(7)
    X = columns_of(stats.norm(5, np.tile([1e-6, 1], 200)))
    fitted = GivenForecast(quantiles=LEVELS).fit(X, rng.normal(5, 1, 400))
    assert spread(fitted, *X.iloc[1]).std() == pytest.approx(1, rel=0.15)
    assert spread(fitted, *X.iloc[0]).std() == pytest.approx(1, rel=0.15)


def test_series_and_consecutive_dates_move_together_as_they_did():
    X, y = long_table(np.random.default_rng(8), 400, ["a", "b"], correlation=0.6, persistence=0.7)
    fitted = fit_long(X, y)
    expected = np.kron([[1, 0.7], [0.7, 1]], [[1, 0.6], [0.6, 1]])
    assert np.corrcoef(fitted.paths(X[-4:]).values.T) == pytest.approx(expected, abs=0.12)
    assert np.corrcoef(fitted.distribution(X[-2:]).values.T)[0, 1] == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("how", ["observed", "weights", "no forecast"])
def test_rows_that_do_not_count_correct_nothing(how):
    X, y = long_table(np.random.default_rng(9), 200, ["a", "b"])
    is_late = X.index >= 200
    roles = {"observed": {"observed": is_late}, "weights": {"weights": 1.0 * is_late}}.get(how, {})
    table = X if roles else X.assign(p50=X.p50.where(is_late))
    values = fit_long(table, y.where(is_late, y + 5), **roles).distribution(X[-2:]).values
    alone = fit_long(X[is_late], y[is_late]).distribution(X[-2:]).values
    assert np.sort(values, axis=0) == pytest.approx(np.sort(alone, axis=0), abs=0.05)


def test_each_target_has_its_own_quantiles_in_wide_and_long_tables():
    rng = np.random.default_rng(10)
    truths = {"price": normal(rng, 60), "demand": normal(rng, 60)}
    X = pd.concat([columns_of(truth, f"{name}_") for name, truth in truths.items()], axis=1)
    Y = pd.DataFrame({name: truth.rvs(random_state=rng) for name, truth in truths.items()})
    wide = clone(GivenForecast(quantiles=WIDE)).fit(X, Y).distribution(X[:1])
    assert np.median(wide.values, axis=0) == pytest.approx(X.loc[0, ["price_p50", "demand_p50"]])
    X = X.join(long_table(rng, 30, ["a", "b"])[0][["date", "sku"]])
    long = GivenForecast(quantiles=WIDE).fit(History.of(X, Y, time="date", keys="sku")).distribution(X[:2])
    assert np.median(long.values, axis=0) == pytest.approx([*X.price_p50[:2], *X.demand_p50[:2]])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"quantiles": {0.9: "p90"}}, "two or more levels"),
        ({"quantiles": {10: "p10", 90: "p90"}}, "between 0 and 1"),
        ({"quantiles": {0.1: "p10", 0.9: "p10"}}, "'p10' twice"),
        ({"quantiles": {0.1: "p10", 0.9: "q90"}}, "no forecast column 'q90'"),
        ({"quantiles": LEVELS, "columns": "p50"}, "neither columns nor paths"),
        ({"quantiles": LEVELS, "errors": "relative"}, "errors= does not apply"),
    ],
)
def test_refused_settings(settings, message):
    with pytest.raises(InputError, match=message):
        GivenForecast(**settings).fit(columns_of(stats.norm([1, 2, 3])), [1, 2, 4])


def test_a_coming_row_needs_every_quantile():
    fitted = GivenForecast(quantiles=LEVELS).fit(columns_of(stats.norm([1, 2, 3])), [1, 2, 4])
    with pytest.raises(InputError, match="row 0, column 'p50' is missing"):
        spread(fitted, 1, np.nan, 3)
    with pytest.raises(InputError, match="no column 'p90'"):
        fitted.distribution({"p10": 1, "p50": 2})


def test_a_new_series_has_its_quantiles_and_moves_with_the_others():
    X, y = long_table(np.random.default_rng(11), 200, list("abcd"), correlation=0.6)
    values = (
        fit_long(X, y, observed=(X.sku != "d").to_numpy(), weights=1.0 + X.index).distribution(X[-4:]).values
    )
    assert np.quantile(values[:, 3], 0.9) == pytest.approx(X.p90[0])
    assert np.corrcoef(values.T)[3, :3].mean() == pytest.approx(0.6, abs=0.12)


def test_widths_that_are_only_noise_are_evened_out():
    rng = np.random.default_rng(12)
    X = columns_of(stats.norm(50, rng.choice([0.3, 3], 2000)))
    fitted = GivenForecast(quantiles=LEVELS).fit(X, rng.normal(50, 1, len(X)))
    for deviation in (0.3, 3):
        assert spread(fitted, *stats.norm(50, deviation).ppf(list(LEVELS))).std() == pytest.approx(1, rel=0.1)
