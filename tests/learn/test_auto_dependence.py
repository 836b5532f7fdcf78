"""The scenarios of `AutoForecast` are joint, and as wide as their lead deserves."""

import numpy as np
import pandas as pd
import pytest
from known_truths import as_long, periods, stacked
from numpy.testing import assert_allclose

from leopt import AutoForecast, History

X = periods(416, "W")
SHOCKS = np.random.default_rng(0).normal(size=(400, 3))


@pytest.fixture(scope="module")
def walk():
    return AutoForecast().fit(X[:400], 500 + SHOCKS.cumsum(axis=0))


@pytest.fixture(scope="module")
def noise():
    return AutoForecast().fit(X[:400], 500 + SHOCKS)


def test_the_spread_of_a_random_walk_grows_as_the_root_of_the_lead(walk):
    leads = np.array([1, 2, 4, 9, 16])
    spread = stacked(walk.distributions(X[400:])).std(axis=1).mean(axis=1)[leads - 1]
    assert_allclose(spread, np.sqrt(leads), rtol=0.35)


def test_the_spread_of_noise_does_not_grow(noise):
    spread = stacked(noise.distributions(X[400:])).std(axis=1).mean(axis=1)
    assert_allclose(spread, 1, rtol=0.25)


def test_the_total_over_leads_varies_as_it_truly_does(walk, noise):
    for forecaster, variance in (walk, 16 + 9 + 4 + 1), (noise, 4):
        paths = forecaster.paths(X[400:404]).values.reshape(-1, 4, 3)
        assert paths.sum(axis=1).std(axis=0).mean() == pytest.approx(np.sqrt(variance), rel=0.22)


def test_each_period_of_a_path_keeps_its_own_forecast(walk):
    paths = walk.paths(X[400:404]).values.reshape(-1, 4, 3).swapaxes(0, 1)
    assert_allclose(np.sort(paths, axis=1), np.sort(stacked(walk.distributions(X[400:404])), axis=1))


@pytest.mark.parametrize("layout", ["wide", "long", "undated"])
@pytest.mark.parametrize("correlation", [0.8, 0.0, -0.25])
def test_the_total_over_series_varies_as_it_truly_does(correlation, layout):
    covariance = 25 * (correlation + (1 - correlation) * np.eye(4))
    values = np.random.default_rng(0).multivariate_normal([100] * 4, covariance, 301)
    Y = pd.DataFrame(values, X.index[:301]).add_prefix("y")
    if layout == "long":
        table, y = as_long(Y)
        history = History.of(table[:-4], y[:-4], time="date", keys="item")
        forecast = AutoForecast().fit(history).distribution(table[-4:])
    elif layout == "wide":
        forecast = AutoForecast().fit(X[:300], Y[:300]).distribution(X[300:301])
    else:
        forecast = AutoForecast().fit(None, Y.reset_index(drop=True)).distribution()
    assert forecast.values.sum(axis=1).std() == pytest.approx(np.sqrt(covariance.sum()), rel=0.25)
