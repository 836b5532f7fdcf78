"""What holds for `AutoForecast` however it is tuned: no look ahead, repeatable results, units and edges."""

import pickle
import random
import sys

import numpy as np
import pytest
from known_truths import as_long, drawn, judged, newsvendor, periods, stacked
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

import leopt
from leopt import AutoForecast, History, InputError, Prescriber
from leopt.forecast.auto.trees import can_boost

X = periods(132, heat=np.random.default_rng(1).normal(size=132))
MEAN = np.outer(np.exp(0.2 * X["heat"]) * np.where(X.index.day_of_week < 5, 1, 1.5), [20, 50, 90])
TRUTH = stats.gamma(50, scale=MEAN / 50)
Y = drawn(TRUTH, X.index)
PROBLEM = newsvendor(Y.columns)
SPLIT = 120
CHANGED = 5  # the first later row that differs


@pytest.fixture(scope="module")
def fitted():
    return AutoForecast().fit(X[:SPLIT], Y[:SPLIT])


def one_by_one(forecaster, X, Y):
    for row in range(len(X)):
        yield forecaster.distribution(X[row : row + 1])
        forecaster = forecaster.append(X[row : row + 1], Y[row : row + 1])


def rolled(forecaster, X, Y):
    return forecaster.rolling(X, Y, 1)


def changed(factor):
    """The history, with other outcomes from one later row on, and other features after that."""
    row = np.arange(len(X))[:, None]
    return X - 2 * (row > SPLIT + CHANGED), Y * np.where(row >= SPLIT + CHANGED, factor, 1)


@pytest.mark.parametrize("factor", [0, -1, 40])
@pytest.mark.parametrize("forecasts", [one_by_one, rolled])
def test_a_later_row_changes_no_earlier_forecast(fitted, forecasts, factor):
    other_X, other_Y = changed(factor)
    expected = stacked(forecasts(fitted, X[SPLIT:], Y[SPLIT:]))
    found = stacked(forecasts(fitted, other_X[SPLIT:], other_Y[SPLIT:]))
    assert_array_equal(found[: CHANGED + 1], expected[: CHANGED + 1])
    assert np.isfinite(found).all()
    assert not np.allclose(found[CHANGED + 1], expected[CHANGED + 1])


@pytest.mark.parametrize("is_long", [False, True])
def test_a_later_row_changes_no_earlier_score_or_decision_of_a_backtest(is_long):
    width = 3 if is_long else 1
    planner = Prescriber(PROBLEM, **({"time": "date", "keys": "item"} if is_long else {}))
    scores = []
    decisions = []
    for features, outcomes in (X, Y), changed(3):
        if is_long:
            features, outcomes = as_long(outcomes, heat=features.to_numpy())
        split = SPLIT * width
        planner.fit(features[:split], outcomes[:split])
        scores.append(np.asarray(planner.evaluate(features[split:], outcomes[split:]).values))
        decisions.append(leopt.backtest(planner, features, outcomes, start=SPLIT, refit=7).decisions)
    assert_array_equal(scores[0][:CHANGED], scores[1][:CHANGED])
    assert_frame_equal(decisions[0][: CHANGED + 1], decisions[1][: CHANGED + 1])
    assert not np.allclose(decisions[0][CHANGED + 1 :], decisions[1][CHANGED + 1 :])
    errors = Y[SPLIT:].to_numpy() - decisions[0].to_numpy()
    assert_allclose(scores[0][:7], np.maximum(0.8 * errors, -0.2 * errors).sum(axis=1)[:7], rtol=1e-5)


@pytest.mark.parametrize(("step", "gap"), [(1, 0), (1, 2), (3, 0), (3, 1)])
def test_rolling_is_appending_and_forecasting(fitted, step, gap):
    found = list(fitted.rolling(X[SPLIT:], Y[SPLIT:], step, gap=gap))
    assert len(found) == 12 // step
    for start, forecast in zip(range(SPLIT, len(X), step), found, strict=True):
        seen = slice(SPLIT, start - gap)
        later = fitted.append(X[seen], Y[seen]) if start - gap > SPLIT else fitted
        coming = X[start : start + step]
        expected = later.paths(coming) if step > 1 else later.distribution(coming)
        assert_allclose(forecast.values, expected.values, rtol=1e-4)


def test_appending_leaves_the_original_as_it_was(fitted):
    before = stacked(fitted.distributions(X[SPLIT : SPLIT + 3]))
    later = fitted.append(X[SPLIT:-1], 3 * Y[SPLIT:-1].round())
    assert (later.distribution(X[-1:]).values.mean(axis=0) > 1.5 * MEAN[-1]).all()
    assert_array_equal(stacked(fitted.distributions(X[SPLIT : SPLIT + 3])), before)


def test_a_later_lead_is_the_same_whenever_it_is_first_needed():
    early = AutoForecast().fit(X[:SPLIT], Y[:SPLIT])
    untouched = pickle.dumps(early)
    early.paths(X[SPLIT : SPLIT + 3])
    rows = X[SPLIT:-3], 2 * Y[SPLIT:-3]
    expected = early.append(*rows).paths(X[-3:]).values

    late = pickle.loads(untouched)
    stored = pickle.dumps(late.append(*rows))
    assert_array_equal(late.append(*rows).paths(X[-3:]).values, expected)
    assert_array_equal(pickle.loads(stored).paths(X[-3:]).values, expected)
    assert_array_equal(pickle.loads(pickle.dumps(early)).append(*rows).paths(X[-3:]).values, expected)
    # The copy fitted the band that `late` now shares, and its later rows left no trace there.
    assert_array_equal(late.paths(X[SPLIT : SPLIT + 3]).values, early.paths(X[SPLIT : SPLIT + 3]).values)


def test_a_seed_fixes_the_result_and_no_global_state_is_touched(fitted):
    def states():
        return pickle.dumps((np.random.get_state(), random.getstate()))  # noqa: NPY002

    before = states()
    same, other = (AutoForecast(seed=seed).fit(X[:SPLIT], Y[:SPLIT]) for seed in (0, 1))
    coming = X[SPLIT : SPLIT + 1]
    assert_array_equal(same.distribution(coming).values, fitted.distribution(coming).values)
    assert not np.array_equal(other.distribution(coming).values, fitted.distribution(coming).values)
    assert_allclose(other.distribution(coming).mean, fitted.distribution(coming).mean, rtol=0.05)
    assert states() == before


def test_the_number_of_jobs_changes_nothing():
    one, two = (Prescriber(PROBLEM, n_jobs=jobs).fit(X[:SPLIT], Y[:SPLIT]) for jobs in (1, 2))
    assert_frame_equal(one.decide(X[SPLIT : SPLIT + 4]), two.decide(X[SPLIT : SPLIT + 4]))
    assert_array_equal(one.evaluate(X[SPLIT:], Y[SPLIT:]).values, two.evaluate(X[SPLIT:], Y[SPLIT:]).values)


@pytest.mark.parametrize("unit", [1000, 1e-6])
def test_units_scale_the_scenarios(fitted, unit):
    scaled = AutoForecast().fit(1000 * X[:SPLIT] + 273, unit * Y[:SPLIT])
    found = stacked(scaled.rolling(1000 * X[SPLIT:] + 273, unit * Y[SPLIT:], 1)) / unit
    expected = stacked(fitted.rolling(X[SPLIT:], Y[SPLIT:], 1))
    assert_allclose(np.sort(found, axis=1), np.sort(expected, axis=1), rtol=0.02)


def test_it_says_what_it_chose(fitted):
    assert sum(fitted.shares_.values()) == pytest.approx(1)
    assert min(fitted.shares_.values()) >= 0
    for words in max(fitted.shares_, key=fitted.shares_.get), "week", "'heat'":
        assert words in fitted.summary_


@pytest.mark.parametrize("samples", [2, 1000])
def test_samples_is_the_number_of_scenarios(samples):
    found = AutoForecast(samples=samples).fit(X[:30], Y[:30]).paths(X[30:32]).values
    assert found.shape == (samples, 6)


@pytest.mark.parametrize("options", [{"samples": 1}, {"samples": 2.5}, {"seed": -1}])
def test_a_bad_setting_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        AutoForecast(**options).fit(X[:30], Y[:30])


def test_a_row_of_no_weight_is_an_unobserved_one_and_only_ratios_of_weights_count():
    is_seen = np.arange(60) % 5 > 0
    typos = Y[:60].mul(np.where(is_seen, 1, 100), axis=0)
    expected = AutoForecast().fit(History.of(X[:60], Y[:60], observed=is_seen)).distribution(X[60:61])
    for unit in 1, 1000:
        found = AutoForecast().fit(X[:60], typos, sample_weight=unit * is_seen).distribution(X[60:61])
        assert_allclose(np.sort(found.values, axis=0), np.sort(expected.values, axis=0), rtol=1e-3)


def test_an_appended_row_counts_by_its_weight(fitted):
    rows = X[SPLIT : SPLIT + 2], 2 * Y[SPLIT : SPLIT + 2]
    light, usual = (
        fitted.append(*rows, sample_weight=[weight] * 2).distribution(X[SPLIT + 2 : SPLIT + 3]).mean
        for weight in (0.01, 1)
    )
    assert np.sum(light) < np.sum(usual)


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("outcomes", [[10.5, 14.5], [14.5, 10.5, 12.5], [-3.5, 2.5, 0.5]], ids=str)
def test_two_or_three_rows_give_a_wide_forecast_about_them(outcomes, is_dated):
    count = len(outcomes)
    rows = X[: count + 2] if is_dated else X[: count + 2].reset_index(drop=True)
    forecaster = AutoForecast().fit(rows[:count], np.array(outcomes))
    low, middle, high = np.quantile(
        stacked(forecaster.distributions(rows[count:])), [0.05, 0.5, 0.95], axis=1
    )
    assert_allclose(middle, np.mean(outcomes), atol=np.ptp(outcomes))
    assert (high - low > np.ptp(outcomes) / 2).all()
    assert np.isfinite(forecaster.paths(rows[count:]).values).all()


@pytest.mark.parametrize("count", [3, 110])
@pytest.mark.parametrize("values", [[0, 0], [7.25, -3.5], [0, 12]], ids=str)
def test_constants_stay_what_they_are(values, count):
    outcomes = np.tile(values, (count + 1, 1))
    forecaster = AutoForecast().fit(X[:count], outcomes[:count])
    later = forecaster.append(X[count : count + 1], outcomes[count:])
    found = later.paths(X[count + 1 : count + 3]).values
    assert_allclose(found, np.tile(values, (200, 2)), atol=0.01)


def test_without_the_library_of_lightgbm_it_decides_and_says_so(monkeypatch):
    class NoOpenMP:
        @staticmethod
        def find_spec(name, path=None, target=None):
            if name == "lightgbm":
                raise OSError("libgomp.so.1: cannot open shared object file")

    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [NoOpenMP, *sys.meta_path])
    can_boost.cache_clear()
    try:
        planner = Prescriber(PROBLEM).fit(X[:SPLIT], Y[:SPLIT])
        plan = planner.decide(X[SPLIT:])
        judged(stacked(planner.forecaster_.rolling(X[SPLIT:], Y[SPLIT:], 1)), TRUTH).require(1.2, within=0.1)
    finally:
        can_boost.cache_clear()
    assert_allclose(plan, TRUTH.ppf(0.8)[SPLIT:], rtol=0.25)
    assert "OpenMP" in " ".join(plan.attrs["notes"])
    assert not any("boosted" in name for name in planner.forecaster_.shares_)
