"""Six kinds of daily history whose truth is known, on which stated levels are measured."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal, stats

KINDS = ("independent", "autocorrelated", "trending", "heteroscedastic", "heavy-tailed", "short")
EFFECTS = np.array([9.0, -6.0, 4.0])
NOISE = 10.0
CORRELATION = 0.7  # of one day with the next, in the autocorrelated kind
SHARED = 0.3  # the correlation between the errors of two series


class Simulated(NamedTuple):
    """`X` and `Y` hold `past` rows of history, and then the coming rows."""

    X: pd.DataFrame
    Y: pd.DataFrame
    past: int
    centre: np.ndarray
    """The mean of each outcome, given its features and all earlier outcomes."""
    spread: np.ndarray
    """Its standard deviation, given the same."""
    degrees: float
    """Of freedom of its Student distribution. It is normal if they are infinite."""

    def truth(self, rows):
        """The distribution of each outcome of these rows, given all rows before it."""
        if np.isinf(self.degrees):
            return stats.norm(self.centre[rows], self.spread[rows])
        scale = self.spread[rows] * np.sqrt(1 - 2 / self.degrees)
        return stats.t(self.degrees, self.centre[rows], scale)

    def fresh(self, row, count, rng):
        """Joint draws `(count, series)` of what this row could have been, given all rows before it."""
        return self.centre[row] + self.spread[row] * _shocks(rng, count, self.Y.shape[1], self.degrees)


def _shocks(rng, count, series, degrees):
    own = np.sqrt(1 - SHARED) * rng.standard_normal((count, series))
    shocks = own + np.sqrt(SHARED) * rng.standard_normal((count, 1))
    if np.isinf(degrees):
        return shocks
    return shocks * np.sqrt((degrees - 2) / rng.chisquare(degrees, (count, 1)))


def _recursion(shocks, correlation):
    """A stationary autoregression of variance 1."""
    innovations = np.sqrt(1 - correlation**2) * shocks
    innovations[0] = shocks[0]
    return signal.lfilter([1], [1, -correlation], innovations, axis=0)


def simulate(kind, rng, coming=1, series=1, past=None):
    """Demand of about 100, which is linear in three features. A history has 200 rows, or 40 if short."""
    if kind not in KINDS:
        raise ValueError(kind)
    past = past or (40 if kind == "short" else 200)
    count = past + coming
    correlation = CORRELATION if kind == "autocorrelated" else 0.0
    degrees = 3.0 if kind == "heavy-tailed" else np.inf
    features = _recursion(rng.standard_normal((count, len(EFFECTS))), correlation)
    mean = 100 + features @ EFFECTS[:, None] + np.zeros(series)
    spread = np.full((count, series), NOISE)
    if kind == "trending":
        mean += 0.15 * np.arange(count)[:, None]
    if kind == "heteroscedastic":
        spread *= np.exp(0.4 * features[:, :1] - 0.16)
    errors = _recursion(_shocks(rng, count, series, degrees), correlation)
    carried = correlation * np.vstack([np.zeros(series), errors[:-1]])
    dates = pd.date_range("2024-01-01", periods=count, name="date")
    return Simulated(
        X=pd.DataFrame(features, dates).add_prefix("x"),
        Y=pd.DataFrame(mean + spread * errors, dates).add_prefix("y"),
        past=past,
        centre=mean + spread * carried,
        spread=spread * np.sqrt(1 - correlation**2),
        degrees=degrees,
    )
