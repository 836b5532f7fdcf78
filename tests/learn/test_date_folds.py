"""No fold lacks what the forecast knows, and a short series is not taken as certain."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Lasso

from leopt import History, Residuals, default_pipeline
from leopt.forecast.date_folds import folds_by_date

MONTHS = np.array([40, 42, 50, 60, 80, 110, 140, 130, 90, 60, 45, 100])


def long_history(wide, features=None):
    table = wide.rename_axis("date").reset_index().melt("date", var_name="item").dropna()
    y = table.pop("value")
    table = table if features is None else table.join(features, on="date")
    return History.of(table, y, time="date", keys="item")


def cases():
    days = pd.date_range("2023-03-01", periods=400)
    yield "months", days, None, MONTHS[days.month - 1]
    weeks = pd.date_range("2023-03-06", periods=60, freq="7D")
    yield "months of weeks", weeks, None, MONTHS[weeks.month - 1]
    hours = pd.date_range("2024-01-01", periods=200, freq="h")
    yield "weekdays of hours", hours, None, MONTHS[hours.day_of_week] + 5 * hours.hour.to_numpy()
    campaign = (np.arange(120) // 10 == 4) * 1
    names = pd.DataFrame({"campaign": np.array(["none", "spring"])[campaign]}, days[:120])
    yield "one stretch", days[:120], names, 50 + 80 * campaign


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case[0])
@pytest.mark.parametrize("is_long", [True, False])
def test_errors_hold_no_effect_that_the_forecast_has(case, is_long):
    _, dates, features, level = case
    noise = np.random.default_rng(0).normal(size=(len(dates), 2))
    wide = pd.DataFrame(level[:, None] + noise, dates, ["a", "b"])
    history = long_history(wide, features) if is_long else History.of(features, wide)
    fitted = Residuals(default_pipeline(), kind="cross_validated").fit(history)
    assert 0.85 < fitted.residuals_.std() < 1.35


def test_a_forest_meets_every_part_of_a_season_that_is_a_number():
    days = pd.date_range("2023-01-01", periods=300)
    level = 50 * np.sin(np.arange(300) / 50)
    wide = pd.DataFrame(level[:, None] + np.random.default_rng(0).normal(0, 5, (300, 2)), days, ["a", "b"])
    history = long_history(wide, pd.DataFrame({"day": days.day_of_year}, days))
    assert Residuals(RandomForestRegressor(10, min_samples_leaf=3)).fit(history).residuals_.std() < 7


@pytest.mark.parametrize("own", [3, 12])
@pytest.mark.parametrize("is_long", [True, False])
def test_a_new_series_level_is_not_in_its_errors(own, is_long):
    rng = np.random.default_rng(own)
    days = pd.date_range("2024-01-01", periods=200)
    features = pd.DataFrame({"heat": rng.normal(size=200)}, days)
    wide = pd.DataFrame(rng.normal([20, 50, 100], 3, (200, 3)), days, ["a", "b", "new"])
    wide.iloc[:-own, 2] = np.nan
    history = long_history(wide, features) if is_long else History.of(features, wide, observed=wide.notna())
    regressor = default_pipeline(None if is_long else Lasso(10), calendar=[])
    found = (
        Residuals(regressor, cv=3)
        .fit(history)
        .distribution(history.X[history.times == days[-1]])
        .values[:, 2]
    )
    assert abs(found.mean() - 100) < 3 * 3 / own**0.5
    assert 1.8 < found.std() < 7


def test_folds_are_single_runs_where_nothing_is_crowded():
    days = pd.date_range("2024-01-01", periods=100)
    X = pd.DataFrame({"heat": np.random.default_rng(0).normal(size=100)}, days)
    folds = folds_by_date(5, History.of(X, X["heat"] ** 2))()
    assert_allclose([test for _, test in folds], np.arange(100).reshape(5, 20))


@pytest.mark.parametrize("scale", [None, True])
def test_a_series_of_three_days_gets_the_spread_of_others_at_its_level(scale):
    rng = np.random.default_rng(0)
    levels = np.array([10, 30, 1000, 3000, 200])
    wide = pd.DataFrame(rng.normal(levels, 0.2 * levels, (80, 5)), pd.date_range("2024-01-01", periods=80))
    wide.iloc[:, 4] = [np.nan] * 77 + [170, 200, 230]
    history = long_history(wide.add_prefix("item"))
    fitted = Residuals(default_pipeline(calendar=[]), scale=scale, cv=3).fit(history)
    found = fitted.distribution(history.X[history.times == history.times.max()]).values[:, 4]
    assert len(np.unique(found)) == 80
    assert 35 < found.std() < 65  # it is 40, and the level is in doubt too
    assert "[item4], so other series lend theirs" in " ".join(fitted.notes())
