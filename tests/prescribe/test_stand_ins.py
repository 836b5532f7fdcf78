"""Scoring where some cells of an outcome are unobserved or censored."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import leopt
from leopt.data.history import History
from leopt.prescribe.stand_ins import with_stand_ins

LONG = {"time": "date", "keys": "sku"}


def shop(count, pooled=False):
    order = cp.Variable(count, name="order", nonneg=True)
    demand = cp.Parameter(count, name="demand", nonneg=True)
    over = cp.sum(order - demand) if pooled else order - demand
    model = cp.Problem(cp.Minimize(cp.sum(cp.pos(over) + 4 * cp.neg(over))))
    skus = [f"s{i}" for i in range(count)]
    return leopt.from_cvxpy(model, [order], [demand], labels={"order": skus, "demand": skus})


def sales(kind, count=60, days=130, seed=0):
    """A long table, its demand, and the true mean of each cell given all else."""
    rng = np.random.default_rng(seed)
    dates = pd.date_range("2024-01-01", periods=days)
    X = pd.MultiIndex.from_product([dates, [f"s{i}" for i in range(count)]], names=["date", "sku"])
    X = X.to_frame(index=False).assign(promo=rng.random(days * count) < 0.2)
    effects = {
        "slow": np.full((days, count), 0.02),
        "promotions": 1 + 2 * X["promo"].to_numpy().reshape(days, count),
        "weekly": 1 + (dates.day_of_week.to_numpy() >= 5)[:, None] * np.ones(count),
        "wandering": np.exp(rng.normal(0, 0.05, (days, count)).cumsum(axis=0)),
        "common": np.exp(rng.normal(0, 0.3, (days, 1))) * np.ones(count),
    }
    mean = (rng.uniform(10, 60, count) * effects[kind]).ravel()
    return X, pd.Series(rng.poisson(mean), dtype=float), mean


def drawn(X, y, count, start, **masks):
    history = History.of(X, y, **LONG, **masks).for_entries(shop(count))
    return with_stand_ins(history.periods(0, start), history.periods(start, len(history))).ravel()


@pytest.mark.parametrize("kind", ["slow", "promotions", "weekly", "wandering", "common"])
def test_a_good_decision_costs_about_as_much_on_stand_ins_as_on_the_truth(kind):
    X, y, mean = sales(kind)
    seen = np.random.default_rng(1).random(len(y)) > 0.1
    later = slice(80 * 60, None)
    filled = drawn(X, y, 60, 80, observed=seen)
    order = np.round(mean + 0.84 * np.sqrt(mean))[later]
    on_filled, on_truth = (np.maximum(order - d, 4 * (d - order)).mean() for d in (filled, y[later]))
    assert on_filled == pytest.approx(on_truth, rel=0.05)
    assert (filled[seen[later]] == y[later][seen[later]]).all()
    assert (filled == np.abs(filled).round()).all()


def test_a_censored_cell_gets_the_demand_that_was_lost():
    X, y, mean = sales("weekly")
    shelf = np.round(mean * np.random.default_rng(1).uniform(0.8, 1.5, len(y)))
    sold_out = (y >= shelf).to_numpy()
    filled = drawn(X, np.minimum(y, shelf), 60, 80, censored=sold_out)
    later = slice(80 * 60, None)
    lost = (filled - shelf[later])[sold_out[later]]
    assert lost.min() == 0
    assert lost.mean() == pytest.approx((y - shelf)[later][sold_out[later]].mean(), rel=0.15)


def test_a_stand_in_reads_neither_its_own_cell_nor_a_later_date():
    X, y, _ = sales("promotions", count=4, days=40)
    seen = np.random.default_rng(1).random(len(y)) > 0.3
    is_late = np.arange(len(y)) >= 30 * 4
    first = drawn(X, y, 4, 20, observed=seen)
    other = X.assign(promo=X["promo"] ^ is_late)
    second = drawn(other, y + 50.5 * (is_late | ~seen), 4, 20, observed=seen)
    np.testing.assert_allclose(first[:40], second[:40])


@pytest.mark.parametrize("pooled", [False, True])
def test_evaluate_scores_every_date_with_anything_observed(pooled):
    X, y, _ = sales("common", count=30, days=100)
    X["seen"] = (np.random.default_rng(1).random(len(y)) > 0.1) & (X["date"] != "2024-04-01")
    past = X["date"] < "2024-02-20"
    planner = leopt.Prescriber(shop(30, pooled), leopt.Empirical(), observed="seen", **LONG)
    result = planner.fit(X[past], y[past]).evaluate(X[~past], y[~past].where(X["seen"]))
    is_open = ~past & (X["date"] != "2024-04-01")
    truth = planner.evaluate(X[is_open].assign(seen=True), y[is_open])
    np.testing.assert_allclose(result.values, truth.values, atol=0.25 * truth.mean)
    assert result.mean == pytest.approx(truth.mean, rel=0.03)
    assert "1 of 50 dates were not observed, nor scored." in result.notes
    assert f"{(~X['seen'][is_open]).sum()} unobserved of the 1,470 scored values" in result.notes[-1]


def test_compare_and_backtest_score_on_the_same_stand_ins_as_evaluate():
    X, y, _ = sales("promotions", count=5, days=40)
    rng = np.random.default_rng(1)
    X["seen"] = rng.random(len(y)) > 0.2
    X["sold_out"] = rng.random(len(y)) < 0.2
    planner = leopt.Prescriber(shop(5), leopt.Empirical(), observed="seen", censored="sold_out", **LONG)
    study = leopt.compare(planner.problem, {"history": planner, "line": leopt.Residuals()}, X, y, cv=0.25)
    played = leopt.backtest(planner, X, y, start=30, refit=None)
    alone = planner.fit(X[:150], y[:150]).evaluate(X[150:], y[150:])
    np.testing.assert_allclose(study.values["history"], alone.values)
    np.testing.assert_allclose(played.values, alone.values)
    first, second = (trial.forecasts + trial.residuals for trial in study.trials.values())
    np.testing.assert_allclose(first, second)
    assert alone.notes[-1] in set(study.notes) & set(played.notes)


def test_a_horizon_is_scored_on_its_observed_cells():
    X, y, _ = sales("weekly", count=8, days=60)
    X["seen"] = (np.random.default_rng(1).random(len(y)) > 0.1) & (X["date"] != "2024-02-20")
    order, demand = cp.Variable(8, name="order"), cp.Parameter((3, 8), name="demand")
    model = cp.Problem(cp.Minimize(cp.sum(demand) + cp.norm1(order)))
    problem = leopt.from_cvxpy(model, [order], [demand], {"demand": [range(3), X["sku"][:8].tolist()]})
    planner = leopt.Prescriber(problem, leopt.Empirical(), horizon=3, observed="seen", **LONG)
    study = leopt.compare(problem, [planner], X, y, cv=0.25)
    totals = y[45 * 8 :].groupby(X["date"].iloc[45 * 8 :: 24].reindex(X.index, method="ffill")).sum()
    assert study.unit == "horizon"
    assert list(study.values.index) == list(totals.index.delete(1))
    np.testing.assert_allclose(study.values.iloc[:, 0], totals.drop(totals.index[1]), rtol=0.05)
