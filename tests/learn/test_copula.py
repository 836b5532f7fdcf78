"""The Schaake shuffle keeps each entry's values, and gives the entries the dependence of their history."""

import numpy as np
import pytest
from scipy.special import ndtri

from leopt.forecast.copula import shuffled_levels

COUNT = 200
NORMAL = ndtri((np.arange(COUNT) + 0.5) / COUNT)


def correlated(rng, dates, entries, correlation):
    common = rng.normal(size=(dates, 1))
    return np.sqrt(correlation) * common + np.sqrt(1 - correlation) * rng.normal(size=(dates, entries))


@pytest.mark.parametrize("dates", [0, 1, 7, 200, 450])
def test_each_entry_takes_each_of_its_values_once(dates):
    rng = np.random.default_rng(0)
    errors = rng.poisson(0.5, (dates, 6)).astype(float)
    errors[rng.random(errors.shape) < 0.3] = np.nan
    errors[:, 0] = np.nan
    errors[:, 1] = 2
    levels = shuffled_levels(errors, COUNT)
    assert (np.sort(levels, axis=0) == np.arange(COUNT)[:, None]).all()
    assert np.array_equal(levels, shuffled_levels(errors, COUNT))
    assert not np.array_equal(levels, shuffled_levels(errors, COUNT, seed=1))


def test_a_long_history_gives_the_ranks_of_its_latest_dates():
    errors = np.random.default_rng(0).normal(size=(300, 4))
    assert np.array_equal(shuffled_levels(errors, COUNT), errors[-COUNT:].argsort(axis=0).argsort(axis=0))


@pytest.mark.parametrize(
    ("dates", "correlation"), [(0, 0), (20, 0), (60, 0), (300, 0), (20, 0.4), (60, 0.4), (300, 0.4)]
)
def test_a_total_has_its_true_variance(dates, correlation):
    rng = np.random.default_rng(1)
    histories = (correlated(rng, dates, 100, correlation) for _ in range(40))
    variances = [NORMAL[shuffled_levels(errors, COUNT)].sum(axis=1).var() for errors in histories]
    assert np.mean(variances) == pytest.approx(100 * (1 + 99 * correlation), rel=0.15)


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_an_entry_without_errors_moves_as_a_typical_one(correlation):
    rng = np.random.default_rng(2)
    errors = correlated(rng, 200, 60, correlation)
    errors[rng.random(errors.shape) < 0.4] = np.nan
    errors[:, 40:] = np.nan
    found = np.corrcoef(NORMAL[shuffled_levels(errors, COUNT)].T)
    np.fill_diagonal(found, np.nan)
    for block in (found[:40, :40], found[:40, 40:], found[40:, 40:]):
        assert np.nanmean(block) == pytest.approx(correlation, abs=0.07)


def test_ties_do_not_make_entries_move_together():
    errors = (np.random.default_rng(3).random((200, 100)) < 0.05).astype(float)
    assert NORMAL[shuffled_levels(errors, COUNT)].sum(axis=1).var() == pytest.approx(100, rel=0.3)
