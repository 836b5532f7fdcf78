"""`History`: ragged long tables, tables that meet by date and key, and columns that hold known data."""

import dataclasses
from types import SimpleNamespace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import leopt
from leopt import Empirical, InputError, PointForecast, Prescriber, Residuals
from leopt.data.history import History

PAIRS = [("south", "tea"), ("north", "tea"), ("north", "bun")]
LONG = {"time": "date", "keys": ["store", "item"]}
DAYS = pd.date_range("2024-01-01", periods=41)


def shops(labelled=True):
    """The best order is the median, within each store's room."""
    order = cp.Variable(3, nonneg=True, name="order")
    demand = cp.Parameter(3, name="demand")
    room = cp.Parameter(2, name="room", value=[1e3, 1e3])
    pairs = pd.MultiIndex.from_tuples(PAIRS)
    labels = {"order": pairs, "demand": pairs, "room": ["north", "south"]} if labelled else None
    limits = [order[1] + order[2] <= room[0], order[0] <= room[1]]
    model = cp.Problem(cp.Minimize(cp.norm1(order - demand)), limits)
    return leopt.from_cvxpy(model, [order], [demand], labels=labels)


PROBLEM = shops()


def sales(means=(20, 50, 90), days=DAYS):
    rng = np.random.default_rng(0)
    table = pd.DataFrame([(day, *pair) for day in days for pair in PAIRS], columns=["date", "store", "item"])
    table["heat"] = rng.normal(size=len(days)).repeat(3)
    table["price"] = np.tile([1.0, 2.0, 3.0], len(days))
    return table, pd.Series(rng.poisson(np.tile(means, len(days))), name="sold")


X, Y = sales()
RAGGED = ~(
    ((X["item"] == "bun") & (X["date"] < DAYS[24]))
    | ((X["store"] == "south") & (X["date"] > DAYS[37]))
    | X.index.isin([4, 31, 90])
)


@pytest.mark.parametrize(
    "forecaster", [Empirical(), Residuals(), leopt.LocalWeights(k=4), leopt.GivenForecast("price")], ids=type
)
def test_an_absent_row_is_an_unobserved_one(forecaster):
    planner = Prescriber(PROBLEM, forecaster, **LONG)
    expected = planner.fit(X, Y, observed=RAGGED).evaluate(X, Y, observed=RAGGED).values
    rows = X[RAGGED].sample(frac=1, random_state=0).index
    assert_allclose(planner.fit(X.loc[rows], Y[rows]).evaluate(X.loc[rows], Y[rows]).values, expected)
    assert_allclose(planner.decide(X[:3]).iloc[0], [20, 50, 90], rtol=0.2)


@pytest.mark.parametrize("pooling", ["pooled", "per_series"])
@pytest.mark.parametrize("kept", [DAYS[-8:], DAYS[:8], DAYS[10:16]])
def test_a_series_that_lies_within_one_fold_has_errors_of_its_own(kept, pooling):
    rows = (X["item"] != "bun") | X["date"].isin(kept)
    exact = X["price"].map({1: 20, 2: 50, 3: 200}) + np.random.default_rng(0).normal(size=len(X))
    planner = Prescriber(PROBLEM, Residuals(leopt.default_pipeline(calendar=[])), pooling=pooling, **LONG)
    planner.fit(X[rows].drop(columns=["heat", "price"]), exact[rows])
    assert_allclose(planner.decide(X[:3]).iloc[0], [20, 50, 200], atol=2)


def test_a_decision_needs_a_row_for_every_series():
    planner = Prescriber(PROBLEM, Residuals(), **LONG).fit(X, Y)
    with pytest.raises(InputError, match="no row for 2024-01-02, store north, item tea"):
        planner.decide(X[:6].drop(index=4))
    with pytest.raises(InputError, match="store south, item bun in row 0, but that combination"):
        planner.decide(X[:3].assign(item=["bun", "tea", "bun"]))


def test_several_keys_on_an_axis_without_labels_are_sorted():
    plan = Prescriber(shops(labelled=False), Empirical(), **LONG).fit(X, Y).decide()
    assert_allclose(plan.iloc[0], Y.groupby([X["store"], X["item"]]).median())


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        pd.bdate_range("2024-01-01", periods=41),
        pd.date_range("2021-01-31", periods=41, freq="ME"),
        pd.date_range("2024-03-10", periods=41, tz="Europe/Berlin"),
        pd.RangeIndex(41),
    ],
)
def test_absent_zeros_come_back_even_on_dates_with_no_row(days):
    X, Y = sales((0.5, 1, 1.5), days)
    Y.iloc[[0, -1]] = 1
    Y.iloc[30:33] = 0
    planner = Prescriber(PROBLEM, Empirical(), missing="zero", **LONG).fit(X[Y > 0], Y[Y > 0])
    assert_allclose(planner.program()[1].values, Y.to_numpy().reshape(-1, 3))
    with pytest.raises(InputError, match=r"left out its zeros.*missing='zero'"):
        Prescriber(PROBLEM, Empirical(), **LONG).fit(X[Y > 0], Y[Y > 0])
    kept = Prescriber(PROBLEM, Empirical(), missing="unobserved", **LONG).fit(X[Y > 0], Y[Y > 0])
    assert kept.program()[1].values.min() == 1


def test_sporadic_large_sales_without_a_zero_are_refused_but_one_zero_settles_it():
    X, Y = sales(days=pd.date_range("2024-01-01", periods=120))
    lapses = np.random.default_rng(1).random(len(X)) < 0.25
    assert len(History.of(X[~lapses], Y[~lapses], **LONG)) > 110
    listed = np.random.default_rng(1).random(len(X)) < 0.4
    with pytest.raises(InputError, match="left out its zeros"):
        History.of(X[listed], Y[listed], **LONG)
    assert len(History.of(X[listed], Y[listed].where(lambda y: y > y.min(), 0), **LONG).X) == listed.sum()


def test_zeros_take_the_dates_features_and_the_series_own_in_every_workflow():
    X, Y = sales((1, 2, 3))
    Y.iloc[::3] += Y.groupby(X["date"]).sum().eq(0).to_numpy()
    short = (X[Y > 0], Y[Y > 0])
    planner = Prescriber(PROBLEM, Residuals(cv=2), **LONG)
    assert_frame_equal(planner.fit(*short, missing="zero").decide(X[:6]), planner.fit(X, Y).decide(X[:6]))
    found, expected = (
        leopt.compare(PROBLEM, [Residuals(cv=2)], *table, cv=2, missing="zero", **LONG)
        for table in (short, (X, Y))
    )
    assert_frame_equal(found.values, expected.values)
    found, expected = (leopt.backtest(planner, *table, start=-3, missing="zero") for table in (short, (X, Y)))
    assert_allclose(found.values, expected.values)


def test_compare_and_backtest_wait_for_a_late_series():
    table = (X[RAGGED], Y[RAGGED])
    study = leopt.compare(PROBLEM, [Empirical()], *table, cv=4, **LONG)
    scored = RAGGED.groupby(X["date"]).any()
    assert list(study.values.index) == list(DAYS[27:][scored[27:]])
    assert "2 folds whose training dates have no value" in " ".join(study.notes)
    result = leopt.backtest(Prescriber(PROBLEM, PointForecast(), **LONG), *table, refit=None)
    assert list(result.decisions.index) == list(DAYS[26:])
    assert list(result.periods["status"] == "unobserved") == list(~scored[26:])


@pytest.mark.parametrize("form", ["index", "columns", "text", "arrow"])
def test_tables_meet_by_date_and_key(form):
    def elsewhere(values):
        table = X[["item", "date", "store"]].join(values).sample(frac=1, random_state=1, ignore_index=True)
        if form == "index":
            return table.set_index(["item", "date", "store"]).iloc[:, 0]
        if form == "arrow":
            return pytest.importorskip("pyarrow").Table.from_pandas(table)
        return table.astype({"date": str}) if form == "text" else table

    room = (np.where(X["store"] == "north", 100, 10) + X["date"].dt.day).rename("limit")
    planner = Prescriber(PROBLEM, Residuals(), **LONG)
    expected = planner.fit(X, Y, observed=RAGGED).decide(X[:9], {"room": room[:9]})
    planner.fit(X, elsewhere(Y), observed=elsewhere(RAGGED.rename("open")))
    assert_frame_equal(planner.decide(X[:9], {"room": elsewhere(room)}), expected)
    assert_allclose(expected.iloc[:, 0], [11, 12, 13])


def test_rows_that_one_side_lacks():
    sold = X[["date", "store", "item"]].join(Y)
    planner = Prescriber(PROBLEM, Empirical(), **LONG)
    expected = planner.fit(X, Y, observed=RAGGED).decide()
    assert_frame_equal(planner.fit(X, sold[RAGGED]).decide(), expected)
    assert_frame_equal(planner.fit(None, sold[RAGGED]).decide(), expected)
    zeros = planner.fit(X, sold[RAGGED], missing="zero").program()[1].values
    assert_allclose(zeros.ravel(), Y.where(RAGGED, 0))
    with pytest.raises(InputError, match="X has no row with the date and keys of row 2 of Y"):
        planner.fit(X[RAGGED], sold)
    with pytest.raises(InputError, match="Y has more than one row for a date and keys"):
        planner.fit(X, pd.concat([sold, sold[:1]]))


def test_a_ready_history_serves_every_workflow():
    table = X.assign(limit=np.where(X["store"] == "north", 100, 10))[::-1]
    roles = {**LONG, "observed": RAGGED[::-1], "known": {"room": "limit"}}
    history = History.of(table, Y[::-1], **roles)
    planner = Prescriber(PROBLEM, Empirical())
    expected = Prescriber(PROBLEM, Empirical(), **roles).fit(table, Y[::-1]).decide(table[:3])
    assert_frame_equal(planner.fit(history).decide(table[:3]), expected)
    assert_frame_equal(
        leopt.compare(PROBLEM, [Empirical()], history, cv=0.3).values,
        leopt.compare(PROBLEM, [Empirical()], table, Y[::-1], cv=0.3, **roles).values,
    )
    found = leopt.backtest(planner, history, start=34)
    assert_frame_equal(found.periods, leopt.backtest(planner, table, Y[::-1], start=34, **roles).periods)
    with pytest.raises(InputError, match="time was given beside a History"):
        planner.fit(history, time="heat")


def test_a_history_is_cut_by_period_and_never_changes():
    table = X.copy()
    history = History.of(table, Y, weights=np.arange(len(X)), known={"room": X["heat"]}, **LONG)
    table["heat"] = 0
    part = history.periods(2, 4)
    assert_frame_equal(part.X, X[6:12])
    assert part.values.ravel().tolist() == Y[6:12].tolist()
    assert part.weights.tolist() == list(range(6, 12))
    assert part.known["room"].equals(X["heat"][6:12])
    with pytest.raises(dataclasses.FrozenInstanceError):
        history.time = "heat"
    with pytest.raises(InputError, match="weights, which SimpleNamespace cannot use"):
        Prescriber(PROBLEM, SimpleNamespace(fit=None, distribution=None)).fit(history)


def test_a_column_with_a_known_parameters_name_sets_it():
    planner = Prescriber(PROBLEM, Empirical(), **LONG).fit(X, Y)
    plan = planner.decide(X[:3].assign(Room=[5, 30, 30]))
    assert_allclose([plan.iloc[0, 0], plan.iloc[0, 1:].sum()], [5, 30])
    assert plan.attrs["notes"] == ["The column 'Room' sets the known parameter room."]
    plan = planner.decide(X[:3].assign(room=5), {"room": 8})
    assert plan.iloc[0, 0] == pytest.approx(8)
    assert plan.attrs["notes"] == ["known sets room, so the column 'room' does not."]
    with pytest.raises(InputError, match="'room', 'ROOM' could each set"):
        planner.decide(X[:3].assign(room=5, ROOM=6))


def test_columns_with_the_names_of_its_entries_set_it_too():
    planner = Prescriber(PROBLEM, Empirical()).fit(None, Y.to_numpy().reshape(-1, 3))
    plan = planner.decide(pd.DataFrame({"room[south]": [5, 6], "room[north]": 30}))
    assert_allclose(plan.iloc[:, 0], [5, 6])
    with pytest.raises(InputError, match="no column for 'north'"):
        planner.decide({"room[south]": 5})


def test_such_a_column_in_the_history_is_not_a_feature_unnoticed():
    table = X.assign(room=500 + X["date"].dt.day)
    planner = Prescriber(PROBLEM, PointForecast(), **LONG).fit(table, Y)
    assert "'room' too, so it is also a feature" in planner.decide(table[:3]).attrs["notes"][-1]
    assert planner.decide(table[:3], {"room": "room"}).attrs["notes"] == []
