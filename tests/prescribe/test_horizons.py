"""`horizon=`: one axis of the uncertain parameters is the coming periods."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from followers import LastValue, long_table, tracking

import leopt
from leopt import Empirical, InputError, Prescriber

DAYS = ["d1", "d2", "d3"]
SKUS = ["c", "a", "b"]
X = long_table(12, sku=SKUS)
LEVELS = np.array([10.0, 20.0, 30.0])
Y = pd.Series(np.tile(LEVELS, 12))


def long_planner(problem, forecaster=None, keys="sku", **settings):
    return Prescriber(problem, forecaster or Empirical(), time="date", keys=keys, horizon=3, **settings)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("is_long", [True, False])
def test_labels_tell_the_periods_from_as_many_series(axis, is_long):
    problem = tracking({"d": (3, 3)}, {"d": [SKUS, DAYS] if axis else [DAYS, SKUS]})
    wide = X.assign(y=Y).pivot(index="date", columns="sku", values="y")
    planner = (
        long_planner(problem).fit(X, Y)
        if is_long
        else Prescriber(problem, Empirical(), horizon=3).fit(None, wide)
    )
    plan = planner.decide()
    assert np.moveaxis(plan.to_numpy().reshape(3, 3), axis, 0) == pytest.approx(np.tile(LEVELS, (3, 1)))
    assert plan.index.tolist() == [pd.Timestamp("2024-01-13")]
    assert planner.adapter_.entries[1].tolist() == ([1, 4, 7] if axis else [3, 4, 5])


@pytest.mark.parametrize("is_paired", [True, False])
def test_several_keys_and_parameters(is_paired):
    table = long_table(6, store=["n", "s"], sku=["a", "b"])
    pairs = pd.MultiIndex.from_product([["n", "s"], ["a", "b"]])
    if is_paired:
        problem = tracking({"d": (3, 4), "e": (4, 3)}, {"d": [DAYS, pairs], "e": [pairs, DAYS]})
    else:
        problem = tracking({"d": (3, 2, 2), "e": (2, 2, 3)})
    levels = np.arange(4.0)
    outcomes = pd.DataFrame({"e": np.tile(levels + 10, 6), "d": np.tile(levels, 6)})
    plan = long_planner(problem, keys=["store", "sku"]).fit(table, outcomes).decide()
    assert plan.iloc[0].to_numpy() == pytest.approx(np.r_[np.tile(levels, 3), (levels + 10).repeat(3)])


def test_a_lead_time_keeps_the_dependence_between_periods():
    order = cp.Variable(name="order")
    demand = cp.Parameter(2, name="demand")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(order - cp.sum(demand)))), [order], [demand])
    planner = Prescriber(problem, Empirical(), horizon=2).fit(None, [0.0, 8.0] * 5)
    assert planner.program()[1].values.sum(axis=1).tolist() == [8] * 10
    assert planner.append(None, [0.0]).decide().index.tolist() == [11]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.date_range("2024-01-01", periods=26).delete([2, 5]), pd.Timestamp("2024-01-27")),
        (pd.period_range("2024-01", periods=11, freq="M").delete(3), pd.Period("2024-12")),
        (pd.Index(range(2010, 2020)), 2020),
        (pd.Index(list("abcdefghij")), 10),
    ],
)
def test_the_next_horizon_follows_the_history_whatever_it_skipped(index, expected):
    planner = Prescriber(tracking({"d": (2,)}), Empirical(), horizon=2).fit(None, pd.Series(1.0, index))
    assert planner.decide().index.tolist() == [expected]


def test_each_period_is_forecast_from_its_own_features():
    table = X.assign(price=np.random.default_rng(0).normal(size=36))
    outcomes = Y - 2 * table.price
    planner = long_planner(tracking({"d": (3, 3)}, {"d": [SKUS, DAYS]}), leopt.Residuals())
    plan = planner.fit(table[:27], outcomes[:27]).decide(table[27:].sample(frac=1, random_state=0))
    assert plan.to_numpy().reshape(3, 3).T.ravel() == pytest.approx(outcomes[27:].to_numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("shape", "labels", "column", "expected"),
    [
        ((3, 3), None, np.arange(9.0), np.arange(9.0)),
        ((3, 1), [DAYS, ["all"]], np.arange(3.0).repeat(3), np.arange(3.0).repeat(3)),
        ((1, 3), [["now"], SKUS], [1, 2, 3, *[np.nan] * 6], np.tile([1, 2, 3], 3)),
        ((), None, [5, 5, 5, *[7] * 6], 5),
    ],
)
def test_a_column_sets_a_known_parameter_by_period_or_at_the_start(shape, labels, column, expected):
    problem = tracking(
        {"d": (3, 3)}, {"d": [DAYS, SKUS]} | ({"shift": labels} if labels else {}), known=shape
    )
    plan = long_planner(problem).fit(X[:27], Y[:27]).decide(X[27:].assign(shift=column))
    assert plan.iloc[0].to_numpy() == pytest.approx(np.tile(LEVELS, 3) + expected)


def test_evaluate_rolls_through_whole_horizons_and_skips_one_with_a_closed_day():
    table = long_table(15, sku=["a", "b"]).assign(open=lambda own: own.date != "2024-01-10")
    outcomes = pd.Series(np.arange(15.0).repeat(2) ** 2)
    planner = long_planner(tracking({"d": (3, 2)}), LastValue(), observed="open").fit(
        table[:10], outcomes[:10]
    )
    result = planner.evaluate(table[10:], outcomes[10:])
    assert result.values == pytest.approx(
        [2 * (25 + 36 + 49 - 3 * 16), 2 * (121 + 144 + 169 - 3 * 100)], abs=1e-4
    )
    assert "The last 1 of 10 periods fill no horizon" in " ".join(result.notes)
    later = planner.append(table[10:14], outcomes[10:14])
    assert later.decide().to_numpy() == pytest.approx(36, abs=1e-4)
    assert later.outlook(resamples=10).index.tolist() == [pd.Timestamp("2024-01-08")]


def test_a_time_series_takes_a_long_table_as_its_pivot():
    table = long_table(30, sku=["a", "b"]).assign(y=np.random.default_rng(0).normal(50, 5, 60))
    wide = table.pivot(index="date", columns="sku", values="y")
    problem = tracking({"d": (3, 2)})
    model = leopt.TimeSeries(order=(1, 0, 0), seasonal_order=(0, 0, 0), trend=False, paths=21)
    rows = table[["date", "sku"]]
    long = long_planner(problem, model).fit(rows[:40], table.y[:40]).append(rows[40:48], table.y[40:48])
    pivoted = Prescriber(problem, model).fit(None, wide[:20]).append(None, wide[20:24])
    assert long.decide().to_numpy() == pytest.approx(pivoted.decide().to_numpy())
    assert long.score(rows[48:], table.y[48:]) == pytest.approx(pivoted.score(None, wide[24:]))


def test_sample_paths_have_many_rows_for_a_date_and_series():
    samples = X[27:].merge(pd.DataFrame({"draw": [0, 1, 2]}), how="cross")
    samples["d"] = np.arange(9.0).repeat(3) + 100 * samples.draw
    planner = long_planner(
        tracking({"d": (3, 3)}, {"d": [DAYS, SKUS]}), leopt.GivenForecast("d", paths="draw")
    )
    plan = planner.fit(X[:27], Y[:27]).decide(samples)
    assert plan.iloc[0].to_numpy() == pytest.approx(100 + np.arange(9))


def test_refusals():
    planner = long_planner(tracking({"d": (3, 3)}, {"d": [DAYS, SKUS]})).fit(X[:27], Y[:27])
    flat = Prescriber(tracking({"d": (3,)}), Empirical(), horizon=3, time="date")
    shifted = long_planner(tracking({"d": (3, 3)}, {"d": [DAYS, SKUS]}, known=(3, 1))).fit(X[:27], Y[:27])
    for call, message in [
        (lambda: shifted.decide(X[27:].assign(shift=X.date.dt.day)), "could be the periods or a key"),
        (lambda: long_planner(tracking({"d": (3, 3)})).fit(X, Y), "either axis could be the series"),
        (lambda: long_planner(tracking({"d": (4, 2)})).fit(X, Y), "d has no axis of that length"),
        (lambda: planner.decide(X[27:33]), r"each period of the horizon \(3\), but it has 2"),
        (lambda: flat.fit(X, Y), "More than one row has the period 2024-01-01"),
        (lambda: flat.set_params(horizon=None).fit(X, Y), "use horizon=3"),
        (lambda: flat.set_params(horizon=0).fit(X, Y), "horizon must be"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
