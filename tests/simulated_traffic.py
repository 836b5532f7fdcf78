"""Traffic on one road, in the six kinds of `simulated_histories`, whose true trip times are known."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

SENSORS = ["a", "b", "c"]
ROAD = pd.DataFrame({"from": [0, 1, 2], "to": [1, 2, 3], "length": [8, 7, 7], "sensor": SENSORS})
STEP = 5  # minutes
DAY = 1440 // STEP
SPREAD = 0.15  # of a log pace
AHEAD = 24  # steps, which no trip outlasts


class Traffic(NamedTuple):
    """The log pace of each sensor is `mean` plus an autoregression, whose shocks are half shared."""

    speeds: pd.DataFrame
    past: int
    """The rows to learn from. A day to drive on follows."""
    mean: np.ndarray
    deviations: np.ndarray
    correlation: float
    scale: np.ndarray
    """Of each step's shocks."""
    degrees: float

    def fresh_minutes(self, row, count, rng):
        """What a trip could take that leaves at this row, given all rows up to it."""
        coming = slice(row + 1, row + 1 + AHEAD)
        shocks = self.scale[coming, None, None] * _shocks(rng, (AHEAD, count), self.degrees)
        shocks[0] += self.correlation * self.deviations[row]
        paces = np.exp(self.mean[coming, None, None] + signal.lfilter([1], [1, -self.correlation], shocks, 0))
        cars = np.arange(count)
        clock = np.zeros(count)  # in steps
        for sensor, length in enumerate(ROAD["length"]):
            km = STEP / paces[:, :, sensor]
            reach = np.vstack([np.zeros(count), km.cumsum(axis=0)])
            step = np.minimum(clock.astype(int), AHEAD - 1)
            goal = reach[step, cars] + (clock - step) * km[step, cars] + length
            step = (reach[1:-1] < goal).sum(axis=0)
            clock = step + (goal - reach[step, cars]) / km[step, cars]
        return STEP * clock


def _shocks(rng, shape, degrees):
    own = rng.standard_normal((*shape, len(SENSORS)))
    shocks = np.sqrt(0.5) * (own + rng.standard_normal((*shape, 1)))
    if np.isinf(degrees):
        return shocks
    return shocks * np.sqrt((degrees - 2) / rng.chisquare(degrees, (*shape, 1)))


def simulate_traffic(kind, rng):
    """About 60 km/h. The history is a week long, or a day if short."""
    past = DAY * (1 if kind == "short" else 7)
    rows = np.arange(past + DAY + AHEAD)
    correlation = 0.0 if kind == "independent" else 0.9
    degrees = 3.0 if kind == "heavy-tailed" else np.inf
    mean = 0.03 * rows / DAY * (kind == "trending")
    scale = np.full(len(rows), SPREAD * np.sqrt(1 - correlation**2))
    if kind == "heteroscedastic":  # calm at night, and three times as restless at noon
        scale *= 1 - 0.5 * np.cos(2 * np.pi * rows / DAY)
    shocks = scale[:, None] * _shocks(rng, rows.shape, degrees)
    deviations = signal.lfilter([1], [1, -correlation], shocks, axis=0)
    times = pd.date_range("2024-03-05", periods=len(rows), freq=f"{STEP}min")
    speeds = pd.DataFrame(60 / np.exp(mean[:, None] + deviations), times, SENSORS)
    return Traffic(speeds, past, mean, deviations, correlation, scale, degrees)
