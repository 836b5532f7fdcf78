"""Sales that stock has capped give the quantiles of demand, with any forecaster."""

import numpy as np
import pandas as pd
import pytest
from known_truths import as_long, drawn, newsvendor, periods
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import leopt
from leopt import AutoForecast, Empirical, Prescriber, Residuals, TimeSeries

ITEMS = ["y0", "y1"]
PROBLEM = newsvendor(ITEMS)
COUNT = 400
DAYS = pd.date_range("2024-01-01", periods=130)
X = periods(COUNT + 1, heat=np.random.default_rng(1).uniform(-1, 1, COUNT + 1))
MEAN = np.tile([20.0, 60.0], (COUNT + 1, 1))
TRUTHS = {
    "normal": stats.norm(MEAN, MEAN / 4),
    "lognormal": stats.lognorm(0.4, scale=MEAN),
    "counts": stats.nbinom(12, 12 / (12 + MEAN)),
}


def sold(truth, seed=0):
    """Sales, and whether they sold out, which about two in five do."""
    demand = drawn(truth, X.index, seed)
    stock = truth.ppf(np.random.default_rng(seed + 10).uniform(0.35, 0.85, demand.shape))
    return demand.clip(upper=stock), demand >= stock


def require_level(plan, truth, within=0.08):
    """The orders meet demand about four times in five. Those from the sales would do so three times."""
    level = truth.cdf(plan.to_numpy()[0])[-1]
    assert level.mean() == pytest.approx(0.8, abs=within)


@pytest.mark.parametrize("name", TRUTHS)
@pytest.mark.parametrize("forecaster", [AutoForecast(), Residuals(), Empirical()], ids=repr)
def test_the_order_is_the_quantile_of_demand(forecaster, name):
    sales, sold_out = sold(TRUTHS[name])
    plan = Prescriber(PROBLEM, forecaster).fit(X[:-1], sales[:-1], censored=sold_out[:-1]).decide(X[-1:])
    require_level(plan, TRUTHS[name])
    assert f"{sold_out[:-1].to_numpy().sum()} censored outcomes" in " ".join(plan.attrs["notes"])


def test_a_time_series_model_gets_the_estimates_too():
    sales, sold_out = sold(TRUTHS["normal"])
    table, y = as_long(sales, sold_out=sold_out)
    planner = Prescriber(PROBLEM, TimeSeries(order=(1, 0, 0)), horizon=1, time="date", keys="item")
    require_level(planner.fit(table[:-2], y[:-2], censored="sold_out").decide(table[-2:]), TRUTHS["normal"])


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("forecaster", [AutoForecast(), Residuals()], ids=repr)
def test_a_fixed_shelf_does_not_hide_the_effect_of_a_feature(forecaster, is_dated):
    truth = stats.norm(MEAN * (1 + 0.4 * X.to_numpy()), MEAN / 8)
    table = X if is_dated else X.reset_index(drop=True)
    demand = drawn(truth, table.index)[:-1]
    shelf = 1.2 * MEAN[:-1]
    planner = Prescriber(PROBLEM, forecaster).fit(
        table[:-1], demand.clip(upper=shelf), censored=demand >= shelf
    )
    plan = planner.decide(table[-1:].assign(heat=0.8))
    assert_allclose(plan.iloc[0], MEAN[0] * (1.32 + 0.84 / 8), rtol=0.1)


@pytest.mark.parametrize("forecaster", [AutoForecast(), Residuals(), Empirical()], ids=repr)
@pytest.mark.parametrize("was_censored", [False, True])
def test_appended_sold_out_days_do_not_lower_the_order(forecaster, was_censored):
    truth = TRUTHS["normal"]
    sales, sold_out = sold(truth)
    demand = drawn(truth, X.index)
    first = slice(-161, -61)
    planner = Prescriber(PROBLEM, forecaster)
    planner.fit(X[first], (sales if was_censored else demand)[first], censored=sold_out[first] & was_censored)
    rows = X[-61:-1], demand[-61:-1].clip(upper=0.7 * MEAN[-61:-1])
    plan = planner.append(*rows, censored=demand[-61:-1] > rows[1]).decide(X[-1:])
    require_level(plan, truth, within=0.14)
    assert (planner.append(*rows).decide(X[-1:]) < plan).all(axis=None)


@pytest.mark.parametrize("forecaster", [AutoForecast(), Empirical()], ids=repr)
def test_a_mask_without_a_sold_out_day_changes_nothing(forecaster):
    demand = drawn(TRUTHS["counts"], X.index)[:50]
    planner = Prescriber(PROBLEM, forecaster)
    expected = planner.fit(X[:50], demand).decide(X[50:51])
    assert_array_equal(planner.fit(X[:50], demand, censored=demand < 0).decide(X[50:51]), expected)


def test_estimates_are_whole_and_at_least_the_sales_and_leave_the_rest_alone():
    sales, sold_out = (table[:100] for table in sold(TRUTHS["counts"]))
    found = (
        Prescriber(PROBLEM, Empirical()).fit(X[:100], sales, censored=sold_out).program(X[100:101])[1].values
    )
    assert_array_equal(found, found.round())
    assert_array_equal(found[~sold_out], sales.to_numpy()[~sold_out])
    assert (found >= sales).all(axis=None)
    assert (found > sales).to_numpy()[sold_out].mean() > 0.7


@pytest.mark.parametrize("forecaster", [AutoForecast(), Empirical()], ids=repr)
def test_an_empty_shelf_says_nothing_of_demand(forecaster):
    demand = drawn(TRUTHS["normal"], X.index)[:-1]
    is_empty = pd.DataFrame(np.random.default_rng(2).random(demand.shape) < 0.4, demand.index, ITEMS)
    planner = Prescriber(PROBLEM, forecaster).fit(X[:-1], demand.mask(is_empty, 0), censored=is_empty)
    require_level(planner.decide(X[-1:]), TRUTHS["normal"])


@pytest.mark.parametrize("forecaster", [AutoForecast(), Residuals(), Empirical()], ids=repr)
def test_a_later_sale_changes_no_earlier_decision_through_the_estimates(forecaster):
    sales, sold_out = (table[:50] for table in sold(TRUTHS["lognormal"]))
    table, y = as_long(sales, sold_out=sold_out, heat=X[:50])
    planner = Prescriber(PROBLEM, forecaster, time="date", keys="item", censored="sold_out")
    first, second = (
        leopt.backtest(planner, table, own, start=40).decisions for own in (y, y.mask(y.index >= 90, 3 * y))
    )
    assert_array_equal(first[:6], second[:6])
    assert not np.allclose(first[6:], second[6:])


@pytest.mark.parametrize(("cap", "error"), [(11, 4), (9, 6)])
def test_a_cap_on_most_days_does_not_inflate_the_demand(cap, error):
    """A half and two thirds of the days are censored."""
    for seed in range(3):
        demand = np.random.default_rng(seed).poisson(10, (130, 1)).astype(float)
        sales = pd.DataFrame(demand.clip(max=cap), columns=["y0"])
        planner = Prescriber(newsvendor(["y0"]), Empirical(), censored="sold_out")
        planner.fit(pd.DataFrame({"sold_out": demand[:, 0] >= cap}).set_axis(DAYS), sales.set_axis(DAYS))
        drawn_demand = planner.forecaster_.distribution(pd.DataFrame(index=DAYS[-1:])).values
        assert np.quantile(drawn_demand, 0.9) == pytest.approx(stats.poisson(10).ppf(0.9), abs=error)
