import json

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import leopt
from leopt.examples import inventory
from leopt.report import backtest_plot

stock = cp.Parameter(name="stock", nonneg=True, value=0.0)
demand = cp.Parameter(name="demand", nonneg=True)
order = cp.Variable(name="order", nonneg=True)
left, lost = cp.Variable(name="left", nonneg=True), cp.Variable(name="lost", nonneg=True)


def shop(*constraints, maximize=False):
    cost = left + 3 * lost
    objective = cp.Maximize(-cost) if maximize else cp.Minimize(cost)
    model = cp.Problem(objective, [left - lost == stock + order - demand, *constraints])
    return leopt.from_cvxpy(model, [order], [demand])


def history(count=30, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=count)}, pd.date_range("2024-01-08", periods=count))
    return X, (30 + 5 * X["x"] + 4 * rng.normal(size=count)).rename("demand")


def planner(forecaster=None, problem=None, **options):
    return leopt.Prescriber(problem or shop(), forecaster or leopt.Residuals(), **options)


@pytest.mark.parametrize(
    "rule",
    ["left", left, cp.pos(stock + order - demand), lambda v: max(v["stock"] + v[order] - v["demand"], 0)],
)
def test_state_follows_a_base_stock_policy_worked_by_hand(rule):
    _, Y = history()
    result = leopt.backtest(
        planner(leopt.Empirical()), None, Y, start=12, window=7, state={"stock": rule}, known={"stock": 60}
    )
    level, expected = 60.0, []
    for day in range(12, 30):
        ordered = max(np.sort(Y[day - 7 : day])[5] - level, 0)  # the 0.75 quantile of seven
        net = level + ordered - Y.iloc[day]
        expected.append([level, ordered, max(net, -3 * net)])
        level = max(net, 0)
    found = np.column_stack([result.states, result.decisions, result.values])
    np.testing.assert_allclose(found, expected, atol=1e-7)
    assert result.final_state["stock"] == pytest.approx(level)
    assert (stock.value, order.value, demand.value) == (0, None, None)


def test_without_state_or_refits_it_is_evaluate_and_maximizing_mirrors():
    X, Y = history()
    result = leopt.backtest(planner(), X, Y, start="2024-01-28", refit=None)
    np.testing.assert_allclose(result.values, planner().fit(X[:20], Y[:20]).evaluate(X[20:], Y[20:]).values)
    mirrored = leopt.backtest(planner(problem=shop(maximize=True)), X, Y, start=-10, refit=None)
    np.testing.assert_allclose(mirrored.values, -result.values)
    np.testing.assert_allclose(mirrored.interval, -np.array(result.interval)[::-1])


SERIES = leopt.TimeSeries(order=(1, 0, 0), paths=30)
PATH = {"state": {"stock": "left[0]"}, "score": inventory.cost[0], "horizon": 3, "known": {"stock": 0}}


@pytest.mark.parametrize("refit", [1, 4, "W", None])
@pytest.mark.parametrize(
    ("forecaster", "options", "has_features"),
    [
        (leopt.Residuals(), {"state": {"stock": "left"}}, True),
        (leopt.Residuals(), PATH, True),
        (SERIES, {"state": {"stock": "left"}}, True),
        (SERIES, PATH, False),
    ],
)
def test_future_rows_cannot_change_an_earlier_decision(forecaster, options, has_features, refit):
    X, Y = history()
    other_X, other_Y = X.copy(), Y.copy()
    other_X.iloc[26:] += 3
    other_Y.iloc[25:] += 20  # the outcome of the day itself is in the future too
    own = planner(forecaster, inventory.problem if options is PATH else None)
    first, second = (
        leopt.backtest(own, features if has_features else None, targets, start=20, refit=refit, **options)
        for features, targets in ((X, Y), (other_X, other_Y))
    )
    for name, same in ("decisions", 6), ("states", 6), ("periods", 5):
        assert getattr(first, name)[:same].equals(getattr(second, name)[:same])
    assert first.values.iloc[5] != second.values.iloc[5]
    assert not first.decisions.equals(second.decisions)
    due = {1: range(10), 4: [0, 4, 8], "W": [0, 1, 8], None: [0]}[refit]
    assert list(np.flatnonzero(first.periods["refitted"])) == list(due)


@pytest.mark.parametrize("forecaster", [leopt.Residuals(), SERIES])
def test_gap_hides_the_latest_outcomes(forecaster):
    X, Y = history()
    late = Y.copy()
    late.iloc[22:] += 20
    first, second = (leopt.backtest(planner(forecaster), X, y, start=20, gap=2, refit=5) for y in (Y, late))
    assert list((first.decisions == second.decisions)["order"][:6]) == [True] * 5 + [False]


def test_a_series_takes_in_each_value_and_only_the_first_period_is_scored():
    _, Y = history()
    own = planner(SERIES, inventory.problem)
    result = leopt.backtest(own, None, Y, start=20, refit=None, **PATH)
    net = result.states["stock"] + result.decisions["order"] - Y[20:]
    np.testing.assert_allclose(result.values, np.maximum(net, -3 * net), atol=1e-7)
    last = own.fit(None, Y[:20]).append(None, Y[20:29]).decide(known={"stock": result.states.iloc[-1, 0]})
    assert last.iloc[0, 0] == pytest.approx(result.decisions.iloc[-1, 0])


def test_covariates_over_a_horizon_stop_early_and_say_so():
    X, Y = history()
    result = leopt.backtest(planner(SERIES, inventory.problem), X, Y, start=24, refit=None, **PATH)
    assert list(result.values.index) == list(Y.index[24:28])
    assert "'x' counted as known" in result.notes[0]


def test_row_order_arrays_and_known_data_per_row():
    X, Y = history()
    level = pd.Series(np.arange(30.0), X.index)
    plain = leopt.backtest(planner(), X, Y, known={"stock": level})
    rows = np.random.default_rng(0).permutation(30)
    table = X.rename_axis("day").reset_index().iloc[rows]
    known = {"stock": level.to_numpy()[rows]}
    shuffled = leopt.backtest(planner(), table, Y.to_numpy()[rows], time="day", known=known)
    arrays = leopt.backtest(planner(known={"stock": list(level)}), X.to_numpy(), Y.to_numpy())
    np.testing.assert_allclose(shuffled.decisions, plain.decisions)
    fitted = planner().fit(table, Y.to_numpy()[rows], time="day")
    assert leopt.backtest(fitted, table, Y.to_numpy()[rows], known=known).values.equals(shuffled.values)
    np.testing.assert_allclose(arrays.decisions, plain.decisions)
    alone = planner().fit(X[:29], Y[:29]).decide(X[29:], known={"stock": 29})
    np.testing.assert_allclose(plain.decisions[-1:], alone)


def test_rows_of_one_date_do_not_see_each_other():
    Y = pd.Series([1.0, 1, 1, 1, 50, 50, 50, 50], pd.date_range("2024-01-01", periods=2).repeat(4))
    Y = pd.concat([Y[:4].shift(-1, "D"), Y])
    assert list(leopt.backtest(planner(leopt.Empirical()), None, Y, start=2).decisions["order"]) == [1] * 4


def test_long_table_with_a_vector_state_and_an_unobserved_date():
    bought, wanted = cp.Variable(2, name="bought", nonneg=True), cp.Parameter(2, name="wanted")
    held = cp.Parameter(2, name="held", nonneg=True)
    net = held + bought - wanted
    model = cp.Problem(cp.Minimize(cp.sum(cp.pos(net) + 3 * cp.neg(net))))
    problem = leopt.from_cvxpy(model, [bought], [wanted], {"wanted": ["a", "b"]})
    X = pd.DataFrame({"day": np.arange(12).repeat(2), "item": ["a", "b"] * 12})
    Y = pd.Series(np.random.default_rng(0).uniform(5, 15, 24)).where(X["day"] != 8)
    own = planner(leopt.Empirical(), problem, time="day", keys="item", observed=Y.notna().to_numpy())
    result = leopt.backtest(own, X, Y, start=6, state={held: cp.pos(net)}, known={"held": 0})
    after = np.maximum(
        result.states.to_numpy() + result.decisions.to_numpy() - Y[12:].to_numpy().reshape(6, 2), 0
    )
    after[2] = result.states.iloc[2]
    np.testing.assert_allclose(result.states[1:], after[:-1])
    assert result.periods["status"][8] == "unobserved"
    assert result.mean == pytest.approx(result.total / 5)


def test_controls_are_scored_through_the_reference():
    spend = cp.Variable(name="spend", bounds=[0, 5])
    model = cp.Problem(cp.Maximize(4 * cp.minimum(order, demand) - order - spend))
    X, Y = history()
    X["ads"] = np.random.default_rng(1).uniform(0, 5, 30)
    Y = (Y + 2 * X["ads"]).rename("demand")
    own = planner(problem=leopt.from_cvxpy(model, [order, spend], [demand]), controls={"ads": "spend"})
    result = leopt.backtest(own, X, Y, start=24, refit=None, score="demand")
    slope = LinearRegression().fit(X[:24], Y[:24]).coef_[1]
    np.testing.assert_allclose(result.values, (Y + slope * (result.decisions["spend"] - X["ads"]))[24:])


def test_what_follows_an_infeasible_period():
    Y = pd.Series([10.0, 10, 10, 4, 30, 5, 5])

    def run(cost=None, **options):
        own = planner(leopt.Empirical(), shop(lost <= 0, order <= 20), infeasible_cost=cost)
        return leopt.backtest(own, None, Y, start=3, window=2, state={"stock": "left"}, **options)

    held = run()
    assert list(held.periods["status"]) == ["feasible", "infeasible", "no decision", "no decision"]
    assert (list(held.states["stock"]), held.infeasible, held.mean) == ([0, 6, 6, 6], 3, np.inf)
    assert json.loads(held.to_json())["periods"]["value"] == [6, None, None, None]
    assert list(run(100).values) == [6, 100, 100, 100]
    assert list(run(on_infeasible={"stock": 15}).states["stock"]) == [0, 6, 15, 25]
    assert list(run(on_infeasible={"stock": order}).states["stock"]) == [0, 6, 4, 4]
    with pytest.raises(leopt.InfeasibleError, match="Period 4"):
        run(on_infeasible="raise")


def test_interrupt_keeps_the_periods_played():
    def stop(progress):
        if progress.done == 3:
            raise KeyboardInterrupt

    result = leopt.backtest(planner(), *history(), progress=stop)
    assert len(result.values) == 3
    assert "Interrupted after 3 of 15" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2030"}, "0 to decide"),
        ({"start": 1}, "1 periods to learn"),
        ({"start": "soon"}, "start must be a time"),
        ({"refit": 0}, "refit must be"),
        ({"gap": -1}, "gap must be"),
        ({"state": {"stok": "left"}}, "known parameters are: 'stock'"),
        ({"state": {"stock": "lft"}}, "needs 'lft'"),
        ({"state": {"stock": cp.Variable(name="other")}}, "needs 'other'"),
        ({"state": {"stock": cp.hstack([left, left])}}, r"has shape \(2,\)"),
        ({"state": {"stock": -demand}}, "Period 2024-01-24.*declared range"),
        ({"score": cp.hstack([left, lost])}, "one number"),
        ({"horizon": 3}, "problem spans 1"),
        ({"on_infeasible": "skip"}, "on_infeasible must be"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.backtest(planner(), *history(), **options)


def test_a_horizon_needs_a_score_and_a_row_per_period():
    X, Y = history()
    own = planner(problem=inventory.problem, known={"stock": 0})
    with pytest.raises(leopt.InputError, match="score="):
        leopt.backtest(own, X, Y, horizon=3)
    with pytest.raises(leopt.InputError, match="pass horizon=3"):
        leopt.backtest(own, X, Y)
    with pytest.raises(leopt.InputError, match="see the future"):
        leopt.backtest(own, X[:28], np.lib.stride_tricks.sliding_window_view(Y, 3))


def test_exports_and_plot(tmp_path):
    X, Y = history()
    result = leopt.backtest(planner(), X.to_period(), Y.to_period(), start="2024-02", state={"stock": "left"})
    result.to_json(tmp_path / "run.json")
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["format"], record["index"][0], record["mean"]) == (1, "2024-02-01", result.mean)
    assert result.to_frame()["decision"].equals(result.decisions)
    figure = backtest_plot({"$x_{": result, "_b": result})
    figure.savefig(tmp_path / "run.png")
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata()[-1], result.total)
    assert len(figure.legends[0].texts) == 2


def test_inventory_example(monkeypatch):
    policies = {"mean": inventory.MeanPath(order=(0, 1, 1), paths=50), "history": leopt.Empirical()}
    monkeypatch.setattr(inventory, "POLICIES", policies)
    assert [len(result.values) for _, result in inventory.backtests("2016")] == [5, 5]


def test_risk_decides_each_period_and_judges_them_all():
    X, Y = history()
    own = planner(risk=leopt.CVaR(0.8))
    result = leopt.backtest(own, X, Y, start=20, refit=None)
    np.testing.assert_allclose(result.decisions, own.fit(X[:20], Y[:20]).decide(X[20:]))
    assert result.objective == pytest.approx(result.values.nlargest(2).mean())
    assert "Risk objective" in repr(result)
