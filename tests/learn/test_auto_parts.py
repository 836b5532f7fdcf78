"""The inner parts of `AutoForecast` that have an independent answer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from leopt.forecast.auto.holidays import anniversaries
from leopt.forecast.auto.regression import Regression, Sample
from leopt.forecast.auto.smoothing import Smoothed
from leopt.forecast.auto.timeline import Timeline, Times

VALUES = np.random.default_rng(0).normal(size=(40, 3))
VALUES[np.random.default_rng(1).random((40, 3)) < 0.3] = np.nan


def ewm(values, life):
    return pd.DataFrame(values).ewm(halflife=life, ignore_na=True).mean().to_numpy()


def test_smoothing_is_that_of_pandas_in_one_step_or_two():
    empty = Smoothed.empty((3,), (0, 2.5, np.inf))
    table = pd.DataFrame(VALUES)
    expected = np.stack([table.ffill(), ewm(VALUES, 2.5), table.expanding().mean()], axis=2)
    assert_allclose(empty.extended(VALUES).means, expected, atol=1e-6)
    first = empty.extended(VALUES[:17])
    first.extended(VALUES[17:] + 5)  # which must leave it as it was
    assert_allclose(first.extended(VALUES[17:]).means, expected, atol=1e-6)


def test_each_phase_is_smoothed_apart():
    phase = np.arange(40) % 4
    found = Smoothed.empty((3,), (2,), phases=4).extended(VALUES, phase=phase).means[:, :, 0]
    for own in range(4):
        assert_allclose(found[phase == own], ewm(VALUES[phase == own], 2), atol=1e-6)


def test_weights_and_a_prior_give_the_weighted_mean_with_a_first_zero():
    weights = np.random.default_rng(2).uniform(0, 3, VALUES.shape) * ~np.isnan(VALUES)
    found = Smoothed.empty((3,), (np.inf,), prior=2).extended(VALUES, weights).means[:, :, 0]
    assert_allclose(found, np.nancumsum(weights * VALUES, axis=0) / (2 + weights.cumsum(axis=0)), atol=1e-6)


def regression(X, y, weights=1.0, *, in_order=True):
    sample = Sample(
        X=X.astype(np.float32),
        y=y,
        weights=weights * np.ones(y.shape),
        spread=np.ones(y.shape),
        freedom=np.ones(X.shape[2]),
        is_special=np.zeros(y.shape, bool),
    )
    return Regression(sample, np.arange(X.shape[2]), in_order=in_order)


def effects(fit, entries):
    return fit.predict(np.eye(4, dtype=np.float32)[:, None].repeat(entries, axis=1)).T


DESIGN = np.random.default_rng(0).normal(size=(400, 5, 4))
NOISE = np.random.default_rng(1).normal(0, 0.3, (400, 5))
EFFECTS = np.array([2, -1, 0.5, 0])


@pytest.mark.parametrize("in_order", [True, False])
def test_a_regression_finds_shared_effects_despite_outliers_and_unobserved_cells(in_order):
    y = DESIGN @ EFFECTS + NOISE
    y[5::40] += 100
    is_seen = np.random.default_rng(2).random(y.shape) < 0.8
    fit = regression(DESIGN, np.where(is_seen, y, 1e3), is_seen, in_order=in_order)
    assert_allclose(effects(fit, 5), np.tile(EFFECTS, (5, 1)), atol=0.08)


def test_an_entry_deviates_where_it_truly_does():
    own = EFFECTS + np.outer([-1, -0.5, 0, 0.5, 1], [0, 1, 0, 0])
    fit = regression(DESIGN, (DESIGN * own).sum(axis=2) + NOISE)
    assert_allclose(effects(fit, 5), own, atol=0.08)


def test_a_forward_forecast_owes_nothing_to_its_own_or_a_later_outcome():
    y = DESIGN @ EFFECTS + NOISE
    other = y.copy()
    other[237:] *= -3
    assert_array_equal(regression(DESIGN, other).held_out[:238], regression(DESIGN, y).held_out[:238])


def timeline(dates):
    return Timeline(Times.of(dates), np.zeros((len(dates), 1)), is_dated=True)


def office_hours():
    hours = pd.date_range("2024-01-01", "2024-03-01", freq="h")
    return hours[(hours.day_of_week < 5) & (hours.hour >= 9) & (hours.hour < 17)]


CALENDARS = {
    "working days": pd.bdate_range(end="2024-03-29", periods=90),
    "six days": pd.bdate_range(end="2024-03-29", periods=90, freq="C", weekmask="Tue Wed Thu Fri Sat Sun"),
    "weeks": pd.date_range(end="2024-03-31", periods=90, freq="W"),
    "days into summer": pd.date_range(end="2024-04-10", periods=90, tz="Europe/Paris"),
    "days into winter": pd.date_range(end="2024-11-10", periods=90, tz="America/New_York"),
    "office hours": office_hours(),
    "month starts": pd.date_range(end="2024-12-01", periods=90, freq="MS"),
    "month ends": pd.date_range(end="2025-01-31", periods=90, freq="ME"),
    "quarter ends": pd.date_range(end="2024-12-31", periods=90, freq="QE"),
    "hours into summer": pd.date_range(end="2024-03-31 12:00", periods=600, freq="h", tz="Europe/Paris"),
    "hours into winter": pd.date_range(end="2024-10-27 12:00", periods=600, freq="h", tz="Europe/Paris"),
}


@pytest.mark.parametrize("name", CALENDARS)
def test_leads_count_the_periods_that_occur(name):
    dates = CALENDARS[name]
    found = timeline(dates[:-24]).leads(Times.of(dates[-25:-24]), Times.of(dates[-24:]))
    assert_array_equal(found, np.arange(1, 25))


@pytest.mark.parametrize("name", [name for name in CALENDARS if not name.startswith("hours")])
def test_the_coming_periods_are_those_of_the_calendar(name):
    dates = CALENDARS[name]
    found = timeline(dates[:-24]).after(Times.of(dates[-25:-24]), 24)
    if name.endswith("ends"):  # any day stands for its month
        assert_array_equal(found.dates.astype("datetime64[M]"), dates[-24:].to_numpy("datetime64[M]"))
    else:
        assert_allclose(found.clock, Times.of(dates[-24:]).clock, rtol=0, atol=1e-6)


def written(dates, rows):
    return [None if row < 0 else f"{dates[row]:%F}" for row in rows]


@pytest.mark.parametrize(
    ("freq", "date", "expected"),
    [
        ("D", "2024-06-12", ["2023-06-14", "2022-06-15", "2021-06-09"]),  # Wednesdays
        ("ME", "2024-02-29", ["2023-02-28", "2022-02-28", "2021-02-28"]),
        ("QS", "2024-10-01", ["2023-10-01", "2022-10-01", "2021-10-01", None]),
    ],
)
def test_the_same_time_in_earlier_years(freq, date, expected):
    dates = pd.date_range("2021-01-01", date, freq=freq)
    found = timeline(dates[:-1]).years_back(Times.of(dates[:-1]), Times.of(dates[-1:]))
    assert written(dates, found[:, 0]) == expected


@pytest.mark.parametrize(
    ("freq", "date", "expected"),
    [
        ("D", "2024-12-25", ["2023-12-25", "2022-12-25", "2021-12-25"]),
        ("B", "2024-12-24", [None, None, "2021-12-24"]),  # twice on a weekend
        ("D", "2024-03-29", ["2023-04-07", "2022-04-15", "2021-04-02"]),  # Good Friday
        ("D", "2024-05-20", ["2023-05-29", "2022-06-06", "2021-05-24"]),  # Whit Monday
        ("D", "2024-05-27", ["2023-05-29", "2022-05-30", "2021-05-31"]),  # Memorial Day
        ("D", "2024-11-28", ["2023-11-23", "2022-11-24", "2021-11-25"]),  # Thanksgiving
    ],
)
def test_a_rule_finds_each_holiday_and_none_strays_into_another_month(freq, date, expected):
    dates = pd.date_range("2021-01-01", date, freq=freq)
    found = anniversaries(timeline(dates), Times.of(dates), Times.of(dates[-25:]))
    assert expected in [written(dates, rule[:, -1]) for rule in found]
    by_weekday = found[0]
    assert ((dates.month.to_numpy()[by_weekday] == dates.month[-25:].to_numpy()) | (by_weekday < 0)).all()


def test_an_hour_looks_back_on_the_local_clock():
    hours = pd.date_range("2023-03-01", "2024-03-28 09:00", freq="h", tz="Europe/Paris")
    found = timeline(hours[:-1]).years_back(Times.of(hours[:-1]), Times.of(hours[-1:]))
    assert hours[found.item()] == pd.Timestamp("2023-03-30 09:00", tz="Europe/Paris")  # in summer time
