"""A trip's 90% interval, against what the trip could truly have taken."""

import numpy as np
import pandas as pd
import pytest
from simulated_histories import KINDS
from simulated_traffic import DAY, ROAD, simulate_traffic

import leopt
from leopt.routing import drive


def chances_and_widths(traffic, speeds, rng):
    """Of 12 trips over a day."""
    rows = traffic.past + np.arange(0, DAY, 24)
    trips = pd.DataFrame({"from": 0, "to": 3, "depart": speeds.index[rows]})
    for row, trip in zip(
        rows, drive(ROAD, speeds, trips, "dijkstra", n_particles=20).trips["dijkstra"], strict=True
    ):
        low, high = trip.interval
        minutes = traffic.fresh_minutes(row, 300, rng)
        yield (
            np.mean((low <= minutes) & (minutes <= high)),
            high - low,
            np.ptp(np.quantile(minutes, [0.05, 0.95])),
        )


@pytest.mark.parametrize("kind", KINDS)
def test_it_holds_and_is_about_as_narrow_as_the_truths(kind):
    rng = np.random.default_rng(1)
    histories = [simulate_traffic(kind, rng) for _ in range(5 if kind == "short" else 2)]
    found = [trial for traffic in histories for trial in chances_and_widths(traffic, traffic.speeds, rng)]
    held, width, exact = np.mean(found, axis=0)
    assert held > 0.87
    assert width < (1.5 if kind == "short" else 1.3) * exact  # a day is little to learn from


def test_it_holds_in_a_jam_that_comes_early_or_late_and_stays_narrow_at_noon():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-04", periods=26 * DAY, freq="5min")
    hours = times.hour + times.minute / 60 - rng.normal(0, 0.2, 26).repeat(DAY)
    jam = np.exp(-(((hours - 17) / 0.8) ** 4)) * (times.day_of_week < 5)
    speeds = pd.DataFrame({"a": 90.0, "b": 90 - 70 * jam, "c": 90.0}, times)
    speeds *= rng.lognormal(0, 0.03, speeds.shape)
    clock = pd.to_timedelta([12, *np.arange(15.75, 18.1, 0.25)], "h")
    departures = [day + time for day in pd.bdate_range("2024-03-18", periods=10) for time in clock]
    trips = pd.DataFrame({"from": 0, "to": 3, "depart": departures})
    table = drive(ROAD, speeds, trips, "dijkstra", n_particles=20).table
    at_noon = table["depart"].dt.hour == 12
    assert table["realized"].between(table["low"], table["high"])[~at_noon].mean() > 0.85
    assert (table["high"] - table["low"])[at_noon].mean() < 1.0  # the noise alone makes it 0.8


def test_it_widens_as_the_latest_readings_age():
    speeds = simulate_traffic("autocorrelated", np.random.default_rng(0)).speeds
    fresh, old, none = (
        np.divide(*leopt.route(ROAD, speeds, 0, 3, speeds.index[-1] + pd.Timedelta(age)).interval[::-1])
        for age in ("0min", "20min", "30D")
    )
    assert 1.05 * fresh < old < 1.05 * none
    # With no readings, a log time has a standard deviation of 0.15 × √(2/3), less a little for averaging.
    assert np.log(none) == pytest.approx(2 * 1.645 * 0.115, rel=0.15)


def test_empty_rows_at_the_end_are_the_same_as_none():
    speeds = simulate_traffic("short", np.random.default_rng(0)).speeds
    depart = speeds.index[-1]
    cut, blank = (
        leopt.route(ROAD, table, 0, 3, depart) for table in (speeds[:-4], speeds[:-4].reindex(speeds.index))
    )
    assert cut.interval == pytest.approx(blank.interval)


def test_a_long_outage_in_the_history_does_not_narrow_it():
    rng = np.random.default_rng(0)
    traffic = simulate_traffic("independent", rng)
    speeds = traffic.speeds.copy()
    speeds.iloc[DAY : 5 * DAY] = np.nan
    assert np.mean(list(chances_and_widths(traffic, speeds, rng)), axis=0)[0] > 0.87


def test_a_delay_unlike_any_before_may_fade_or_last():
    speeds = simulate_traffic("independent", np.random.default_rng(0)).speeds
    speeds.iloc[-3:, 0] = 6  # where the history says that no delay outlasts a step
    trip = leopt.route(ROAD, speeds, 0, 3)
    assert 22 < trip.interval[0] < trip.predicted < 94 < trip.interval[1] < 120  # as usual, and if it lasts


@pytest.mark.parametrize(("step", "count"), [("15s", 3000), ("3h", 300)])
def test_any_step_gives_the_spread_of_independent_speeds(step, count):
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-03-04", periods=count, freq=step)
    speeds = pd.DataFrame({"a": 60 * rng.lognormal(0, 0.1, count)}, times)
    trip = leopt.route(ROAD[:1], speeds, 0, 1)
    readings = max(8 / (pd.Timedelta(step).total_seconds() / 60), 1)  # under the car
    assert np.ptp(np.log(trip.interval)) == pytest.approx(2 * 1.645 * 0.1 / np.sqrt(readings), rel=0.25)
    assert trip.legs["minute"].iloc[-1] == pytest.approx(trip.predicted)
