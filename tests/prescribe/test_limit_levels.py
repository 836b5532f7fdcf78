"""Limits on held-out rows: what is played there, and what is reported."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import leopt
from leopt.selection.restoring import restored

DAYS = pd.date_range("2025-01-01", periods=70)
Y = pd.DataFrame({"demand": np.random.default_rng(0).gamma(9, 10, len(DAYS))}, DAYS)
X = pd.DataFrame({"flat": 1.0}, DAYS)


def stocking():
    order = cp.Variable(nonneg=True, name="order")
    demand = cp.Parameter(name="demand")
    fill = leopt.Limit(cp.minimum(order, demand), at_least=0.97 * demand, name="fill")
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(order)), order, demand, limits=fill)


def generation():
    """Coal is the cheaper to run, and at the cap's price every day is torn between it and gas."""
    reserve = cp.Variable(bounds=[1, 2], name="reserve")
    coal = cp.Variable(nonneg=True, name="coal")
    gas = cp.Variable(nonneg=True, name="gas")
    demand = cp.Parameter(name="demand")
    cap = leopt.Limit(coal, at_most=cp.Parameter(name="cap", value=30), name="coal")
    model = cp.Problem(cp.Minimize(reserve + coal + 3 * gas), [coal + gas == demand])
    return leopt.from_cvxpy(model, reserve, demand, limits=cap)


def test_a_fill_rate_is_measured_on_the_later_days():
    planner = leopt.Prescriber(stocking(), leopt.Empirical()).fit(X[:60], Y[:60])
    order = planner.decide(X[60:61]).iloc[0, 0]
    assert Y[:60].clip(upper=order).sum().item() == pytest.approx(0.97 * Y[:60].sum().item())
    later = Y[60:]["demand"]
    reached = planner.evaluate(X[60:], Y[60:]).limits["fill"]
    assert reached.value == pytest.approx((later.clip(upper=order) - 0.97 * later).mean())
    assert planner.score(X[60:], 2 * Y[60:] + 100) == -np.inf


def test_a_held_out_day_plays_the_share_that_was_set_before_it(tmp_path):
    planner = leopt.Prescriber(generation(), leopt.Empirical())
    share = 30 / Y[:60].mean().item()
    later = Y[60:]["demand"].to_numpy()
    result = planner.fit(X[:60], Y[:60]).evaluate(X[60:], Y[60:])
    assert result.values == pytest.approx(1 + later * (3 - 2 * share))
    assert result.limits["coal"].value == pytest.approx(share * later.mean())
    played = leopt.backtest(planner, X, Y, start=60, refit=10)
    assert played.values.to_numpy() == pytest.approx(result.values)
    assert played.limits["coal"].value == pytest.approx(result.limits["coal"].value)
    assert "the limit `coal` came to" in played.verdict
    leopt.save(played, tmp_path / "played.json")
    assert restored(vars(leopt.load(tmp_path / "played.json"))).verdict == played.verdict
    with pytest.raises(leopt.ModelError, match="outlook cannot take the limit"):
        planner.outlook(X[60:61], resamples=10)


def test_each_row_is_measured_against_its_own_level():
    planner = leopt.Prescriber(generation(), leopt.Empirical()).fit(X[:60], Y[:60])
    caps = np.array([10.0, 50.0])
    reached = planner.evaluate(X[60:62], Y[60:62], known={"cap": caps}).limits["coal"]
    burnt = caps / Y[:60].mean().item() * Y[60:62]["demand"]
    assert (reached.value, reached.level) == pytest.approx((burnt.mean(), 30))


def test_a_candidate_cannot_win_by_missing_a_limit(tmp_path):
    candidates = {"point": leopt.PointForecast(DummyRegressor()), "history": leopt.Empirical()}
    study = leopt.compare(stocking(), candidates, X, Y)
    assert study.table.loc["point", "validated"] < study.table.loc["history", "validated"]
    assert (study.best, study.broken) == ("history", {"point": ("fill",)})
    leopt.save(study, tmp_path / "study.json")
    assert restored(vars(leopt.load(tmp_path / "study.json"))).verdict == study.verdict
