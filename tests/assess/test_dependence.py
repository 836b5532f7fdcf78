"""The standard error under dependence, against simulated coverage and the known variance of a mean."""

import numpy as np
import pytest
from scipy import signal, stats

from leopt import Chance, Evaluation
from leopt.assess.statistics.dependence import Dependence

RUNS = 400


def autoregression(rng, count, correlation):
    shocks = rng.normal(size=(RUNS, count + 60))
    return signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], shocks)[:, 60:]


SERIES = {
    "independent": lambda rng: autoregression(rng, 200, 0),
    "short": lambda rng: autoregression(rng, 20, 0),
    "0.7": lambda rng: autoregression(rng, 200, 0.7),
    "0.9": lambda rng: autoregression(rng, 200, 0.9),
    "alternating": lambda rng: autoregression(rng, 200, -0.5),
    "weekly": lambda rng: autoregression(rng, 210, 0) + 2 * np.sin(np.arange(210) * 2 * np.pi / 7),
    "overlapping": lambda rng: signal.lfilter(np.ones(3), 1, autoregression(rng, 203, 0))[:, 3:],
    "skewed": lambda rng: np.exp(autoregression(rng, 150, 0.3)) - np.exp(0.5),
    "heavy-tailed": lambda rng: rng.standard_t(3, (RUNS, 100)),
}


@pytest.mark.parametrize("kind", SERIES)
def test_the_interval_holds_the_mean_and_is_little_wider_than_with_a_known_variance(kind):
    runs = SERIES[kind](np.random.default_rng(0))
    series = Dependence.in_order(runs.shape[1])
    low, high = np.transpose([series.estimate(run.mean(), run).interval(0.95) for run in runs])
    assert np.mean((low < 0) & (high > 0)) >= 0.92
    assert np.mean(high - low) < 1.35 * 2 * 1.96 * runs.mean(axis=1).std()


def test_independent_rows_keep_the_power_of_students_test():
    runs = autoregression(np.random.default_rng(0), 200, 0) + 0.2
    ours = np.mean([Dependence.in_order(200).estimate(run.mean(), run).p < 0.05 for run in runs])
    assert ours > 0.93 * np.mean(stats.ttest_1samp(runs, 0, axis=1).pvalue < 0.05)


def test_the_test_and_the_interval_agree_on_both_sides_of_a_skewed_mean():
    values = np.random.default_rng(0).lognormal(size=50)
    found = Dependence.in_order(50).estimate(values.mean(), values)
    low, high = found.interval(0.9)
    assert high - found.value > found.value - low
    assert [found._replace(value=found.value - end).p for end in (low, high)] == pytest.approx([0.1, 0.1])
    assert found.times(-2).interval(0.9) == pytest.approx((-2 * high, -2 * low))


@pytest.mark.parametrize("scale", [1e-100, 1, 1e100])
def test_rows_that_share_a_date_count_once_in_any_order_and_units(scale):
    rng = np.random.default_rng(0)
    values = rng.normal(size=60).cumsum()
    dates = rng.permutation(np.arange(60).repeat(5))
    once = Dependence.in_order(60).estimate(0, values).times(scale)
    np.testing.assert_allclose(Dependence(dates, ordered=True).estimate(0, scale * values[dates]), once)


def test_one_value_has_no_interval_and_equal_ones_have_no_error():
    assert Dependence.in_order(1).estimate(3, np.zeros(1)).interval(0.95) == (-np.inf, np.inf)
    assert Dependence.in_order(9).estimate(3, np.zeros(9)).interval(0.95) == (3, 3)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_a_violation_rate_is_covered_where_failures_come_in_runs(correlation):
    def interval(run):
        failed = run[:, None] > stats.norm.isf(0.1)
        rows = Evaluation(
            values=run,
            weights=np.full(200, 1 / 200),
            feasible=np.ones(200, bool),
            exact=False,
            chance=(Chance("service", 0.9),),
            violated=failed,
            dependence=Dependence.in_order(200),
        )
        return rows.violations[0].interval

    low, high = np.transpose(
        [interval(run) for run in autoregression(np.random.default_rng(0), 200, correlation)]
    )
    assert np.mean((low < 0.1) & (high > 0.1)) >= 0.92
    if not correlation:
        assert np.mean(high - low) < 1.15 * np.ptp(stats.binomtest(20, 200).proportion_ci())
