"""The intervals of a trip and of many trips' summary, and the range of a particle filter's forecast."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from claim import Claim, Trial
from scipy import stats
from simulated_histories import NOISE, simulate
from simulated_traffic import DAY, ROAD, simulate_traffic

import leopt
from leopt.examples import rush_hour
from leopt.routing import Drives, drive


def trip(kind, rng):
    """The exact interval is the middle 90% of what the trip could have taken, with the truth known."""
    traffic = simulate_traffic(kind, rng)
    row = traffic.past + rng.integers(DAY)
    low, high = leopt.route(ROAD, traffic.speeds[: row + 1], 0, 3, n_particles=20).interval
    minutes = traffic.fresh_minutes(row, 1000, rng)
    exact = np.ptp(np.quantile(minutes, [0.05, 0.95]))
    return Trial(np.mean((low <= minutes) & (minutes <= high)), high - low, exact)


def trip_in_a_rush_hour(kind, rng):
    """With replanning, after two weeks of queues or, if short, three days."""
    days = 3 if kind == "short" else 14
    roads = rush_hour.generated_roads(suburbs=1)
    speeds = rush_hour.generated_speeds(roads, days + 1, rng)
    trips = rush_hour.commutes(roads, speeds.index[-1:].normalize().repeat(3), rng)
    table = drive(roads, speeds, trips, "dijkstra", n_particles=50).table
    return Trial(table["realized"].between(table["low"], table["high"]).mean())


@cache
def _any_trip():
    return leopt.route(ROAD, simulate_traffic("short", np.random.default_rng(0)).speeds, 0, 3)


def minutes_saved(kind, rng):
    """Three trips a day share that day's saving, on 200 days or, if short, 5."""
    days = simulate(kind, rng, coming=0, past=5 if kind == "short" else 200)
    truth = 100 + 0.15 * (len(days.Y) - 1) / 2 * (kind == "trending")  # the mean over these days
    departures = days.Y.index.repeat(3)
    saved = days.Y.to_numpy().repeat(3) + rng.normal(0, NOISE, len(departures))
    trips = {
        method: [
            replace(_any_trip(), depart=depart, realized=one)
            for depart, one in zip(departures, minutes, strict=True)
        ]
        for method, minutes in (("historical", 500 + saved), ("dijkstra", np.full(len(saved), 500.0)))
    }
    low, high = Drives(trips).summary().loc["dijkstra", ["saved_low", "saved_high"]]
    exact = np.nan
    if kind in ("independent", "short"):
        exact = np.ptp(
            stats.ttest_1samp(pd.Series(saved).groupby(departures).mean(), 0).confidence_interval()
        )
    return Trial(low <= truth <= high, high - low, exact)


def filtered_range(kind, rng):
    """The filter is given the true model. Where that is normal, the Kalman filter is exact."""
    steps = 3 if kind == "short" else 30
    kept = 0.0 if kind == "independent" else 0.9
    drift = 0.3 * (kind == "trending")
    noise = np.exp(rng.normal(0, 0.7, steps) * (kind == "heteroscedastic"))
    is_normal = kind != "heavy-tailed"

    def shocks(count, rng):
        return rng.standard_normal(count) if is_normal else rng.standard_t(3, count)

    level = leopt.ParticleFilter(
        initial=shocks,
        transition=lambda x, step, rng: kept * x + drift * step + shocks(len(x), rng),
        likelihood=lambda x, y, step: -0.5 * ((y - x) / noise[step]) ** 2,
        seed=rng,
    )
    state = mean = variance = 0.0
    for step in range(steps):
        state = kept * state + drift * step + shocks(1, rng)[0]
        reading = state + noise[step] * rng.standard_normal()
        level.update(reading)
        mean = kept * mean + drift * step
        variance = kept**2 * variance + 1
        gain = variance / (variance + noise[step] ** 2)
        mean += gain * (reading - mean)
        variance *= 1 - gain
    ends = np.quantile(level.forecast(1), [0.05, 0.95]) - drift * steps
    if not is_normal:
        return Trial(np.ptp(stats.t.cdf(ends, 3, kept * state)))
    exact = stats.norm(kept * mean, np.sqrt(kept**2 * variance + 1))
    return Trial(np.ptp(exact.cdf(ends)), np.ptp(ends), np.ptp(exact.interval(0.9)))


CLAIMS = [
    Claim("`route`: a trip's minutes", 0.9, trip),
    Claim("`route`: the same in a rush hour", 0.9, trip_in_a_rush_hour, ("autocorrelated", "short")),
    Claim("`drive`: the mean minutes that a route saves", 0.95, minutes_saved),
    Claim("`ParticleFilter`: the range of its forecast", 0.9, filtered_range),
]
