"""`evaluate`, `compare` and `backtest` on rows that follow or repeat each other."""

import numpy as np
import pandas as pd
import pytest
from prescribe.test_compare import PROBLEM, Always, folds_of, generated
from sklearn.model_selection import KFold, TimeSeriesSplit

import leopt
from leopt.data.copies import occasions
from leopt.data.history import History

DATES = pd.date_range("2024-01-01", periods=120)
X, Y = (part.set_axis(DATES) for part in generated())


def twice(table):
    return pd.concat([table, table], ignore_index=True)


def test_all_three_give_a_wandering_cost_one_interval_with_or_without_dates():
    demand = pd.Series(60 + np.random.default_rng(0).normal(size=120).cumsum(), DATES, name="demand")
    planner = leopt.Prescriber(PROBLEM, leopt.Empirical())
    played = leopt.backtest(planner, None, demand, start=30, refit=None)
    assert np.ptp(played.interval) > 3 * 2 * 1.96 * played.values.sem()
    for own in (demand, demand.reset_index(drop=True)):
        assert planner.fit(None, own[:30]).evaluate(None, own[30:]).interval == pytest.approx(played.interval)
        table = leopt.compare(PROBLEM, [leopt.Empirical()], None, own, cv=0.75).table
        assert tuple(table[["lower", "upper"]].iloc[0]) == pytest.approx(played.interval)
    shuffled = demand[30:].sample(frac=1, random_state=0)
    assert planner.fit(None, demand[:30]).evaluate(None, shuffled).interval == pytest.approx(played.interval)


@pytest.mark.parametrize("cv", [3, 0.25])
def test_copies_stay_in_one_fold_and_add_no_evidence(cv):
    X, Y = generated()
    once = folds_of(X, Y, cv=cv)[0]
    copied, folds = folds_of(twice(X), twice(Y), cv=cv)
    assert not any(set(train.a) & set(test.a) for train, test in folds)
    ends = ["lower", "upper", "outcome_lower", "outcome_upper"]
    pd.testing.assert_frame_equal(copied.table[ends], once.table[ends])
    assert "120 duplicate rows" in copied.notes[0]


def test_copies_add_no_evidence_to_an_evaluation_and_a_split_through_them_is_named():
    X, Y = generated()
    planner = leopt.Prescriber(PROBLEM, leopt.Empirical()).fit(X[:60], Y[:60])
    once = planner.evaluate(X[60:], Y[60:])
    assert planner.evaluate(twice(X[60:]), twice(Y[60:])).interval == pytest.approx(once.interval)
    assert "both train and validate" in folds_of(twice(X), twice(Y), cv=KFold(2))[0].notes[1]


def test_copies_are_told_from_rows_that_are_alike_by_chance():
    rng = np.random.default_rng(0)
    kinds = pd.DataFrame({"day": rng.integers(7, size=600), "shop": rng.choice(list("abcde"), 600)})
    counts = rng.poisson(5 + 20 * kinds.day)
    amounts = rng.gamma(2, size=600)

    def distinct(X, Y):
        return len(np.unique(occasions(History.of(X, Y))))

    assert distinct(kinds, counts) == distinct(None, counts) == distinct(None, counts / 10) == 600
    assert distinct(kinds, rng.random(600) < 0.002) == 600
    assert distinct(None, amounts * (rng.random(600) < 0.5)) == 600
    assert distinct(twice(kinds), np.tile(amounts, 2)) == distinct(None, np.tile(amounts, 2)) == 600
    assert distinct(twice(kinds.assign(heat=amounts)), np.tile(counts, 2)) == 600


@pytest.mark.parametrize(("features", "first"), [(2, 30), (14, 60), (50, 80)])
def test_the_first_fold_learns_from_more_dates_where_there_are_more_features(features, first):
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(120, features)), DATES).add_prefix("x")
    found, folds = folds_of(wide, Y)
    assert len(folds[0][0]) == first
    assert found.values.index.equals(DATES[first:])


def test_a_date_split_that_starts_at_once_is_scikit_learns():
    for ours, theirs in zip(leopt.DateSplit(6, start=0).split(X), TimeSeriesSplit(6).split(X), strict=True):
        assert all(map(np.array_equal, ours, theirs))
    with pytest.raises(leopt.InputError, match="start is a share"):
        list(leopt.DateSplit(start=1).split(X))


def test_a_checkpoint_keeps_the_earlier_folds_that_it_began_with(tmp_path):
    path = tmp_path / "run"
    former = leopt.compare(PROBLEM, [Always(50)], X, Y, cv=TimeSeriesSplit(5), checkpoint=path)
    written = path.read_bytes()
    assert leopt.compare(PROBLEM, [Always(50)], X, Y, checkpoint=path).values.equals(former.values)
    assert path.read_bytes() == written
