"""A planner that is shown later rows: by `append`, and while it is scored."""

import pickle
import warnings
from copy import copy

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from followers import LastValue, long_table, tracking
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import leopt
from leopt import InputError, Prescriber
from leopt.forecast.base import Tags
from leopt.prescribe.deciding import solve_rows

PAIR = tracking({"d": (2,)}, {"d": ["a", "b"]})
ONE = tracking({"d": ()})
X = long_table(12, sku=["a", "b"]).assign(open=True, out=False)
Y = pd.Series(np.random.default_rng(0).integers(10, 99, 24), dtype=float)
DAILY = pd.Series(Y.to_numpy(), pd.date_range("2024-01-01", periods=24), name="d")


def fitted(forecaster=None, **settings):
    return Prescriber(PAIR, forecaster or LastValue(), time="date", keys="sku", **settings).fit(
        X[:12], Y[:12]
    )


def decided(planner, rows, outcomes, gap=0):
    plan = planner.adapter_.held_out(planner.adapter_.read(rows, outcomes), gap).plan
    return np.array([scenarios.mean for _, scenarios in plan.programs])


def test_append_reads_masks_as_the_fit_did_and_leaves_the_original():
    planner = fitted(observed="open", censored="out")
    later = planner.append(
        X[12:14].assign(open=[False, True], out=[False, True]), Y[12:14].mask(Y.index[12:14] == 12)
    )
    later = pickle.loads(pickle.dumps(later))
    coming = X[14:16][["date", "sku"]]
    assert later.decide(coming).iloc[0].tolist() == pytest.approx([Y[10], Y[13]])
    assert planner.decide(coming).iloc[0].tolist() == pytest.approx([Y[10], Y[11]])
    assert np.argwhere(later.forecaster_.history_.at_least_outcomes).tolist() == [[6, 1]]


@pytest.mark.parametrize("forecaster", [LastValue(), leopt.Empirical()])
def test_append_takes_a_date_that_lacks_a_series_but_no_date_twice(forecaster):
    later = fitted(forecaster).append(X[13:14], Y[13:14])
    with pytest.raises(InputError, match="must come after those already seen, which end at 2024-01-07"):
        later.append(X[12:13], Y[12:13])


def test_a_plain_object_appends_in_place_on_a_copy():
    class Last:
        def fit(self, X, Y):
            self.values = list(np.ravel(Y))

        def append(self, X, Y):
            self.values.extend(np.ravel(Y))

        def distribution(self, x):
            return np.array([[self.values[-1]]])

    planner = Prescriber(ONE, Last()).fit(None, DAILY[:5])
    assert planner.append(None, DAILY[5:8]).decide().iloc[0, 0] == pytest.approx(DAILY.iloc[7])
    assert planner.decide().iloc[0, 0] == pytest.approx(DAILY.iloc[4])


def test_evaluate_shows_each_outcome_once_its_period_is_over():
    result = fitted().evaluate(X[12:], Y[12:])
    assert result.values == pytest.approx(
        np.abs(np.diff(Y.to_numpy().reshape(-1, 2)[5:], axis=0)).sum(axis=1)
    )
    assert "Each decision saw the outcomes before it" in " ".join(result.notes)


@pytest.mark.parametrize("gap", [0, 2])
def test_changing_a_later_row_changes_no_earlier_decision(gap):
    planner = fitted()
    before = decided(planner, X[12:], Y[12:], gap)
    after = decided(planner, X[12:], Y[12:].mask(Y.index[12:] == 16, 500), gap)
    assert np.flatnonzero((before != after).any(axis=1)).tolist() == [3 + gap]


def test_rows_in_any_order_see_only_earlier_dates():
    class Last(leopt.Forecaster):
        tags = Tags(follows_outcomes=True, uses_features=False)

        def fit(self, X, Y):
            self.last_ = np.asarray(Y)[-1:]
            return self

        def append(self, X, Y):
            return copy(self).fit(X, Y)

        def distribution(self, x):
            return self.last_

    planner = Prescriber(ONE, Last()).fit(None, DAILY[:10])
    for later in DAILY[10:], DAILY[10:].sample(frac=1, random_state=0):
        assert planner.evaluate(None, later).values == pytest.approx(
            DAILY.diff().abs()[later.index].to_numpy()
        )


def test_a_forecast_that_responds_to_a_control_follows_the_outcomes_too():
    class LastLevel(leopt.Forecaster):
        tags = Tags(follows_outcomes=True)

        def fit(self, X, Y):
            self.level_ = np.ravel(Y)[-1] + 2 * X["price"].iloc[-1]
            return self

        def append(self, X, Y):
            return copy(self).fit(X, Y)

        def distribution(self, x):
            return np.array([[self.level_ - 2 * x["price"].iloc[0]]])

    price = cp.Variable(name="price")
    demand = cp.Parameter(name="d")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(demand - 100) + 0 * price)), [price], [demand])
    table = pd.DataFrame({"price": np.tile([1.0, 2.0, 3.0], 4)}, DAILY.index[:12])
    sales = pd.Series([104.0] * 9 + [106, 102, 104], table.index, name="d") - 2 * table.price
    planner = Prescriber(problem, LastLevel(), {"price": "price"}).fit(table[:9], sales[:9])
    plan = planner.adapter_.held_out(planner.adapter_.read(table[9:], sales[9:])).plan
    assert solve_rows(planner, plan).ravel() == pytest.approx([2, 3, 1], abs=0.1)


def test_the_default_is_an_auto_forecast_that_never_sees_a_later_row():
    table = long_table(70, sku=["a", "b"])
    sales = pd.Series(np.random.default_rng(0).poisson(40, 140), dtype=float)
    planner = clone(Prescriber(PAIR, time="date", keys="sku")).fit(table[:128], sales[:128])
    assert isinstance(planner.forecaster_, leopt.AutoForecast)
    assert "forecaster" not in repr(planner)
    before = decided(planner, table[128:], sales[128:])
    after = decided(planner, table[128:], sales.mask(sales.index == 132, 90)[128:])
    assert np.array_equal(before[:3], after[:3])
    assert planner.set_params(forecaster__seed=3).forecaster.seed == 3


def test_scoring_rows_before_the_end_of_the_fit_says_so():
    planner = Prescriber(ONE, leopt.Empirical()).fit(None, DAILY[10:])
    assert "DateSplit" in planner.evaluate(None, DAILY[:10]).notes[0]
    with pytest.warns(UserWarning, match="saw rows as late as 2024-01-24"):
        planner.score(None, DAILY[:10])


def test_a_series_without_any_row_reaches_a_forecaster_that_takes_new_ones():
    rows = X[:12][X.sku[:12] == "a"]
    planner = Prescriber(PAIR, LastValue(), time="date", keys="sku").fit(rows, Y[rows.index])
    assert planner.decide(X[12:14]).iloc[0].tolist() == pytest.approx([Y[10], 0])
    with pytest.raises(InputError, match=r"no value of d\[b\]"):
        planner.set_params(forecaster=leopt.Empirical()).fit(rows, Y[rows.index])


def test_the_forecasters_notes_on_the_coming_rows_reach_the_plan():
    class Wary(LastValue):
        def check(self, X):
            return [f"{len(X)} rows"]

    assert "2 rows" in fitted(Wary()).decide(X[12:14]).attrs["notes"]


def test_weights_are_a_column_an_array_or_a_series_and_weigh_the_score():
    table = pd.DataFrame({"w": np.arange(24.0)}, DAILY.index)
    for weights in "w", np.arange(12), table.w[::-1]:
        planner = Prescriber(ONE, LastValue()).fit(table[:12], DAILY[:12], sample_weight=weights)
        assert planner.forecaster_.history_.weights.tolist() == list(range(12))
    expected = -np.average(DAILY.diff().abs()[12:], weights=table.w[12:])
    assert planner.score(table[12:], DAILY[12:], sample_weight=table.w) == pytest.approx(expected)
    search = GridSearchCV(planner, {"tolerance": [1e-6]}, cv=leopt.DateSplit(2), error_score="raise")
    with warnings.catch_warnings(action="error"):
        search.fit(table, DAILY, sample_weight=table.w.to_numpy())
    assert search.best_estimator_.forecaster_.history_.weights.tolist() == list(range(24))
    with pytest.raises(InputError, match="sample_weight must be at least 0"):
        planner.fit(table, DAILY, sample_weight=-table.w)


def test_an_outlook_starts_from_the_latest_outcomes():
    planner = fitted()
    for own, day in (planner, 12), (planner.append(X[12:14], Y[12:14]), 14):
        outlook = own.outlook(X[day : day + 2], resamples=10).iloc[0]
        assert outlook[["expected", "lower", "upper"]].tolist() == pytest.approx([4 / 3] * 3)
