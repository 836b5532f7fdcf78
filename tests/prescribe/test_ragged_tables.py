"""Long tables whose series begin late, end early or skip dates, and rows that are no observations."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import leopt
from leopt import Empirical, History, InputError, Prescriber, Residuals

LONG = {"time": "date", "keys": "item"}
DAYS = pd.date_range("2024-01-01", periods=60, name="date")


def shop(labels=("bun", "tea")):
    """The best order is the 75% quantile, within the room."""
    order = cp.Variable(2, nonneg=True, name="order")
    demand = cp.Parameter(2, name="demand")
    room = cp.Parameter(name="room", value=1e4)
    cost = cp.sum(cp.pos(order - demand) + 3 * cp.pos(demand - order))
    model = cp.Problem(cp.Minimize(cost), [order[1] <= room])
    return leopt.from_cvxpy(model, [order], [demand], labels=labels and {"demand": list(labels)})


PROBLEM = shop()
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"date": DAYS.repeat(2), "item": ["bun", "tea"] * 60, "heat": RNG.normal(9, 3, 60).repeat(2)}
)
IS_BUN = X["item"] == "bun"
TRUTH = (10 + X["heat"]).where(IS_BUN, 80 + 6 * X["heat"])
Y = TRUTH + RNG.normal(0, 0.1, 120)
LATE = ~IS_BUN | (X["date"] >= DAYS[45])


@pytest.mark.parametrize("is_ordered", [False, True])
def test_categorical_keys_are_sorted_by_value_unless_they_are_ordered(is_ordered):
    table = X.astype({"item": pd.CategoricalDtype(["tea", "bun"], is_ordered)})
    plan = Prescriber(shop(None), Residuals(), **LONG).fit(table, Y).decide(table[:2])
    assert_allclose(plan.iloc[0], TRUTH[:2][:: -1 if is_ordered else 1], atol=0.5)


def test_a_skipped_date_gets_the_features_that_follow_from_the_calendar():
    dates = X["date"].dt
    table = X.drop(columns="heat").assign(
        day=dates.day_name(),
        offer=IS_BUN & (dates.day_of_week == 2),
        month=dates.month_name(),
        trend=dates.day_of_year / 7,
        size=IS_BUN * 2,
    )
    kept = ~X["date"].isin(DAYS[[9, 16, 31]])
    found = History.of(table[kept], Y[kept], missing="zero", **LONG).for_model(PROBLEM)
    pd.testing.assert_frame_equal(found.X.reset_index(drop=True), table)


def test_a_skipped_dates_other_features_are_refused_where_they_are_read():
    kept = X["date"] != DAYS[9]
    planner = Prescriber(PROBLEM, Residuals(), missing="zero", **LONG)
    with pytest.raises(InputError, match=r"no row for 2024-01-10.*'heat' is unknown"):
        planner.fit(X[kept], Y[kept])
    with pytest.raises(InputError, match="'heat' is unknown"):
        planner.fit(X, Y).evaluate(X[kept], Y[kept])
    planner.set_params(forecaster=Empirical()).fit(X[kept], Y[kept])
    with pytest.raises(InputError, match="'heat' is unknown"):
        planner.evaluate(X[kept], Y[kept], {"room": "heat"})


@pytest.mark.parametrize("missing", [None, "zero"])
def test_a_late_series_is_forecast_from_its_own_dates_without_bias(missing):
    planner = Prescriber(PROBLEM, Residuals(), missing=missing, **LONG).fit(X[LATE], Y[LATE])
    assert_allclose(planner.decide(X[:6]).to_numpy().ravel(), TRUTH[:6], atol=0.5)


def test_zeros_before_a_slow_series_after_any_and_in_later_rows_are_outcomes():
    slow = ~IS_BUN | X["date"].isin(DAYS[[20, 33, 41, 58]])
    ended = ~IS_BUN | (X["date"] < DAYS[20])
    for kept in slow, ended:
        history = History.of(X[kept], Y[kept], missing="zero", **LONG).for_model(PROBLEM)
        assert history.seen.all()
        assert_allclose(history.values.ravel(), Y.where(kept, 0))
    planner = Prescriber(PROBLEM, Empirical(), missing="zero", **LONG).fit(X, Y)
    assert len(planner.evaluate(X[LATE], Y[LATE]).values) == 60


def test_a_series_that_ended_is_named():
    kept = ~IS_BUN | (X["date"] < DAYS[20])
    result = leopt.backtest(Prescriber(PROBLEM, Empirical(), **LONG), X[kept], Y[kept], refit=None)
    study = leopt.compare(PROBLEM, [Empirical()], X[kept], Y[kept], cv=0.3, **LONG)
    for notes in result.notes, study.notes:
        assert "No scored date has a value of demand[bun]" in " ".join(notes)
    with pytest.raises(InputError, match="drop its rows"):
        Prescriber(shop(["pie", "tea"]), Empirical(), **LONG).fit(X, Y)


def test_compare_folds_the_dates_after_a_launch_that_every_fold_would_miss():
    study = leopt.compare(PROBLEM, [Empirical()], X[LATE], Y[LATE], cv=2, **LONG)
    assert list(study.values.index) == list(DAYS[50:])
    assert "demand[bun] begins on 2024-02-15" in " ".join(study.notes)


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)


class Doubling(Wrapper):
    def distribution(self, x):
        return 2 * self.inner.distribution(x).values


def test_a_wrapper_that_delegates_behaves_as_what_it_wraps():
    def results(forecaster):
        planner = Prescriber(PROBLEM, forecaster, **LONG)
        return [
            *planner.fit(X[LATE], Y[LATE]).decide(X[:2]).iloc[0],
            leopt.backtest(planner, X, Y, start=-2).mean,
            *leopt.compare(PROBLEM, {"one": forecaster}, X, Y, cv=0.05, **LONG).values["one"],
        ]

    wrapper = Wrapper(Residuals(cv=2))
    assert_allclose(results(wrapper), results(Residuals(cv=2)))
    assert not hasattr(wrapper, "residuals_")
    plan = Prescriber(PROBLEM, Doubling(Residuals()), **LONG).fit(X, Y).decide(X[:4])
    assert_allclose(plan.to_numpy().ravel(), 2 * TRUTH[:4], atol=1)


def test_known_data_and_masks_meet_on_the_keys_that_they_have():
    planner = Prescriber(PROBLEM, Empirical(), **LONG).fit(X, Y)
    room = pd.DataFrame({"date": DAYS.astype(str), "room": np.arange(60.0)})[::-1]
    assert_allclose(planner.decide(X[2:8], {"room": room}).iloc[:, 1], [1, 2, 3])
    with pytest.raises(InputError, match="has no row for 2024-01-01"):
        planner.decide(X[:2], {"room": room[:5]})
    is_open = pd.Series(DAYS.day != 3, DAYS, name="open")[::-1]
    for mask in is_open, is_open.reset_index():
        assert History.of(X, Y, observed=mask, **LONG).seen.ravel().tolist() == list(X["date"].dt.day != 3)
    by_item = pd.DataFrame({"item": ["tea", "bun"], "open": [False, True]})
    assert History.of(X, Y, observed=by_item, **LONG).seen.ravel().tolist() == list(IS_BUN)


@pytest.mark.parametrize("summary", ["sum", "mean"])
@pytest.mark.parametrize("kind", [str, object])
def test_the_margin_of_a_pivot_table_is_refused(summary, kind):
    table = X.astype({"date": kind}).assign(sold=Y)
    wide = table.pivot_table("sold", "date", "item", aggfunc=summary, margins=True)[["bun", "tea"]]
    with pytest.raises(InputError, match=f"Row 'All': Y holds the {summary}"):
        History.of(None, wide)
    with pytest.raises(InputError, match="Row 'All'"):
        History.of(wide.reset_index()[["date"]], wide.to_numpy())
    assert len(History.of(None, wide.set_axis([*DAYS.astype(str), "2024-03-01"]))) == 61
    assert len(History.of(None, wide[1:])) == 60


def test_a_column_of_probabilities_is_refused_but_a_chance_of_rain_is_not():
    with pytest.raises(InputError, match="Column 'Probability' of X"):
        History.of(pd.DataFrame({"Probability": [0.7, 0.2, 0.1]}), [1, 2, 4])
    assert len(History.of(pd.DataFrame({"probability": [0.7, 0.2, 0.6]}), [1, 2, 4])) == 3
