"""The default paths and rolling forecasts of any forecaster."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leopt
from leopt.forecast.base import origins
from leopt.forecast.joining import joined_paths


def test_consecutive_periods_get_consecutive_rows_of_history():
    paths = leopt.Empirical().fit(None, np.arange(5.0)).paths(pd.DataFrame(index=range(3)))
    assert paths.values.tolist() == [[0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 0], [4, 0, 1]]


@pytest.mark.parametrize("are_past_rows", [True, False])
def test_each_period_keeps_its_own_weights_and_count(are_past_rows):
    rng = np.random.default_rng(0)
    periods = [leopt.Scenarios(np.arange(n, dtype=float), rng.dirichlet([5] * n)) for n in (20, 31, 20)]
    paths = joined_paths(periods, are_past_rows)
    for period, values in zip(periods, paths.values.T, strict=True):
        shares = np.bincount(values.astype(int), paths.weights)
        assert shares == pytest.approx(period.weights, abs=1e-9 if are_past_rows else 2e-3)


@pytest.mark.parametrize("forecast", [stats.norm(), stats.norm.ppf(np.linspace(0.001, 0.999, 500))[:, None]])
def test_even_points_and_sorted_values_are_joined_independently(forecast):
    class Fixed(leopt.Forecaster):
        def fit(self, X, Y):
            return self

        def distribution(self, x):
            return forecast

    paths = Fixed().paths(np.zeros((4, 1)))
    assert paths.values.sum(axis=1).std() == pytest.approx(2, rel=0.1)


def test_a_gap_holds_back_the_latest_periods():
    found = [(past.tolist(), coming.tolist()) for past, coming in origins(np.array([0, 0, 1, 2, 3]), 1, 1)]
    assert found == [([], [0, 1]), ([], [2]), ([0, 1], [3]), ([2], [4])]
