import itertools

import numpy as np
import pytest
from scipy import signal, stats

from leopt.assess.statistics.intervals import shortest_interval
from leopt.assess.statistics.resampling import block_length, resample


@pytest.mark.parametrize("seed", range(10))
def test_the_shortest_interval_agrees_with_trying_every_pair(seed):
    rng = np.random.default_rng(seed)
    values = rng.exponential(size=25)
    pairs = itertools.product(values, values)
    holding = [(a, b) for a, b in pairs if np.sum((a <= values) & (values <= b)) >= 20]
    low, high = shortest_interval(values, 0.8, corrected=False)
    assert (low, high) == min(holding, key=lambda pair: pair[1] - pair[0])
    assert shortest_interval(-values, 0.8, corrected=False) == (-high, -low)


@pytest.mark.parametrize("law", [stats.norm(), stats.expon(), stats.uniform()])
def test_the_correction_restores_coverage(law):
    samples = law.rvs((400, 100), random_state=0)
    plain, corrected = (
        np.diff(law.cdf([shortest_interval(row, corrected=flag) for row in samples])).mean()
        for flag in (False, True)
    )
    assert plain < 0.935
    assert corrected > 0.945


@pytest.mark.parametrize("law", [stats.norm(), stats.expon()])
def test_the_interval_reaches_beyond_values_that_are_too_few_but_not_past_zero(law):
    ends = np.array([shortest_interval(row) for row in law.rvs((400, 12), random_state=0)])
    assert np.diff(law.cdf(ends)).mean() == pytest.approx(0.95, abs=0.02)
    assert ends.min() >= law.support()[0]


def test_infinite_values_open_one_end_only_when_they_are_too_many():
    values = np.r_[np.arange(90.0), np.full(10, np.inf)]
    assert shortest_interval(values, 0.9, corrected=False) == (0, 89)
    assert shortest_interval(values, 0.95, corrected=False) == (5, np.inf)
    assert shortest_interval(-values, 0.95, corrected=False) == (-np.inf, -5)
    assert shortest_interval(np.array([3.0])) == (3, 3)


def test_runs_keep_the_variance_of_a_dependent_mean():
    rng = np.random.default_rng(0)
    series = signal.lfilter([1], [1, -0.6], rng.normal(size=4000))
    means = [series[resample(4000, rng, block_length(series))].mean() for _ in range(500)]
    assert 4000 * np.var(means) == pytest.approx(1 / 0.4**2, rel=0.3)
    assert block_length(np.ones(3)) == 1
