"""Features that give away the target are named, and features that merely forecast it are not."""

import numpy as np
import pandas as pd
import pytest

from leopt import Empirical, History, LocalWeights, PointForecast, RandomCoefficients, Residuals
from leopt.forecast.leaks import leak_notes


def table(rows, noise_columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(10, 2, (rows, noise_columns))).add_prefix("x")
    return X.assign(
        web=rng.poisson(30, rows),
        shop=rng.poisson(90, rows),
        price=rng.uniform(2, 5, rows).round(2),
        units=rng.poisson(2, rows),
    )


def named(X, y, **roles):
    said = " ".join(leak_notes(History.of(X, y, **roles).for_model(None)))
    return {name for name in X if repr(name) in said}


@pytest.mark.parametrize(("rows", "others"), [(40, 3), (300, 3), (150, 800), (100_000, 3)])
def test_copies_sums_and_products_are_named_and_nothing_else(rows, others):
    X = table(rows, others)
    assert named(X, X.web.to_numpy()) == {"web"}
    assert named(X, (X.web / 12).round(3).to_numpy()) == {"web"}
    assert named(X, X.web + X.shop) == {"web", "shop"}
    assert named(X, X.shop - X.web) == {"web", "shop"}
    if rows > 40:
        assert named(X, (X.price * X.units).round(2)) == {"price", "units"}


def test_a_few_corrected_rows_masks_and_other_targets_hide_no_leak():
    X = table(300)
    total = X.web + X.shop + 9 * (X.index % 100 == 7)
    Y = pd.DataFrame({"other": np.random.default_rng(1).normal(size=300), "total": total})
    assert named(X, Y) == {"web", "shop"}
    seen = np.random.default_rng(2).random(Y.shape) > 0.3
    assert named(X, Y.where(seen), observed=seen) == {"web", "shop"}


def test_good_fits_and_as_many_features_as_rows_are_no_leak():
    rng = np.random.default_rng(3)
    for rows in (5, 12, 25, 60):
        assert not named(table(rows, rows), rng.normal(size=rows))
    X = table(500)
    assert not named(X, X.web + X.shop + rng.normal(0, 0.3, 500))  # an R² of 0.999
    walk = np.cumsum(rng.normal(5, 1, 5001))
    assert not named(pd.DataFrame({"yesterday": walk[:-1]}), walk[1:])


def test_on_a_long_table_a_series_size_is_no_leak_but_its_units_are():
    dates = pd.date_range("2024-01-01", periods=100).repeat(3)
    X = table(300).assign(date=dates, item=list("abc") * 100, size=[1, 1e3, 1e6] * 100)
    roles = {"time": "date", "keys": "item"}
    assert not named(X, X["size"] + np.random.default_rng(4).normal(size=300), **roles)
    assert named(X, X["size"] * X.shop, **roles) == {"shop"}


@pytest.mark.parametrize("kind", [Residuals, PointForecast, RandomCoefficients, LocalWeights, Empirical])
def test_each_forecaster_that_reads_features_says_so(kind):
    X = table(60)
    said = " ".join(kind().fit(X, (X.web + X.shop).rename("sold")).notes())
    assert ("'web', 'shop' reproduce 'sold'" in said) == (kind is not Empirical)
