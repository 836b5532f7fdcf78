"""Sample paths in statsforecast's long form are the scenarios, sample by sample."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import leopt
from leopt import GivenForecast, InputError
from leopt.data.history import History

SKUS = ["a", "b"]
DAYS = pd.date_range("2024-01-01", periods=7)
VALUES = np.random.default_rng(0).uniform(10, 50, (2, 5, 4))  # by series, sample and date
PAST = pd.MultiIndex.from_product([SKUS, DAYS[:3]]).to_frame(index=False, name=["unique_id", "ds"])
SAMPLES = (
    pd.MultiIndex.from_product([SKUS, range(5), DAYS[3:]])
    .to_frame(index=False, name=["unique_id", "sample_id", "ds"])
    .assign(AutoETS=VALUES.ravel())
)


def fitted(columns=None):
    history = History.of(PAST, np.arange(6), time="ds", keys="unique_id")
    return clone(GivenForecast(columns, paths="sample_id")).fit(history)


def rows(values):
    return sorted(np.asarray(values).tolist())


def test_samples_meet_by_their_number_in_any_order_of_the_rows():
    shuffled = SAMPLES.sample(frac=1, random_state=0)
    for date, scenarios in enumerate(fitted().distributions(shuffled)):
        assert rows(scenarios.values) == rows(VALUES[:, :, date].T)
    assert rows(fitted().paths(shuffled).values) == rows(VALUES.transpose(1, 2, 0).reshape(5, 8))


def test_one_of_several_models_is_named():
    table = SAMPLES.assign(Naive=1.0)[SAMPLES.ds == DAYS[3]]
    assert rows(fitted("AutoETS").distribution(table).values) == rows(VALUES[:, :, 0].T)
    with pytest.raises(InputError, match="it has 'AutoETS', 'Naive'"):
        fitted().distribution(table)


def test_a_wide_table_has_a_column_for_each_target():
    given = GivenForecast().set_params(paths="run").fit(None, pd.DataFrame({"a": [1, 2], "b": [3, 4]}))
    scenarios = given.distribution(pd.DataFrame({"run": [0, 1, 2], "b": [7, 8, 9], "a": [4, 5, 6]}))
    assert scenarios.columns == ("a", "b")
    assert scenarios.values.tolist() == [[4, 7], [5, 8], [6, 9]]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (SAMPLES.drop(29), "sample 2 for 2024-01-04, unique_id a, but not for 2024-01-05, unique_id b"),
        (pd.concat([SAMPLES, SAMPLES[:1]]), "more than one row for sample 0 of 2024-01-04, unique_id a"),
        (SAMPLES.assign(AutoETS=SAMPLES.AutoETS.drop(9)), "row 9, column 'AutoETS' is missing"),
        (SAMPLES[SAMPLES.sample_id == 0].drop(columns="sample_id"), "no column 'sample_id'"),
    ],
)
def test_incomplete_samples_are_refused(table, message):
    with pytest.raises(InputError, match=message):
        fitted().paths(table)


def planner(horizon=None):
    """Its order is the 70% quantile of each series' total, and so the fourth of five samples."""
    order = cp.Variable(2, name="order")
    demand = cp.Parameter((2, horizon) if horizon else 2, name="demand")
    total = cp.sum(demand, axis=1) if horizon else demand
    model = cp.Problem(cp.Minimize(cp.sum(3 * cp.pos(order - total) + 7 * cp.pos(total - order))))
    problem = leopt.from_cvxpy(
        model, [order], [demand], labels={"demand": [SKUS, range(horizon)] if horizon else SKUS}
    )
    given = GivenForecast(paths="sample_id")
    return leopt.Prescriber(problem, given, time="ds", keys="unique_id", horizon=horizon).fit(
        PAST, np.arange(6)
    )


def test_a_planner_decides_each_date_or_a_whole_horizon():
    assert planner().decide(SAMPLES).to_numpy() == pytest.approx(np.sort(VALUES, axis=1)[:, 3].T)
    assert planner(4).decide(SAMPLES).iloc[0].tolist() == pytest.approx(np.sort(VALUES.sum(axis=2))[:, 3])


@pytest.mark.parametrize("is_merged", [False, True])
def test_held_out_samples_are_scored(is_merged):
    outcomes = np.arange(20.0, 36, 2).reshape(2, 4)
    actual = SAMPLES[["unique_id", "ds"]].drop_duplicates().assign(y=outcomes.ravel())
    Y = SAMPLES.merge(actual).y if is_merged else actual
    short = outcomes - np.sort(VALUES, axis=1)[:, 3]
    costs = np.maximum(7 * short, -3 * short).sum(axis=0)
    assert planner().evaluate(SAMPLES, Y).values == pytest.approx(costs)
    assert leopt.backtest(planner(), SAMPLES, Y, start=2).mean == pytest.approx(costs[2:].mean())
    own = planner()
    study = leopt.compare(own.problem, {"given": own, "history": leopt.Empirical()}, SAMPLES, Y, cv=0.5)
    assert study.values["given"].to_numpy() == pytest.approx(costs[2:])
    short = (
        outcomes.reshape(2, 2, 2).sum(axis=2) - np.sort(VALUES.reshape(2, 5, 2, 2).sum(axis=3), axis=1)[:, 3]
    )
    costs = np.maximum(7 * short, -3 * short).sum(axis=0)
    assert planner(2).evaluate(SAMPLES, Y).values == pytest.approx(costs)
    with pytest.raises(InputError, match="Y differs between them"):
        planner().evaluate(SAMPLES, SAMPLES.AutoETS)
