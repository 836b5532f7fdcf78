"""Histories drawn from known distributions, against which a forecast's quantiles are judged exactly."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd

import leopt

LEVELS = np.array([0.1, 0.5, 0.9])
GRID = (np.arange(400) + 0.5) / 400


class Verdict(NamedTuple):
    cost: float
    """The expected pinball loss at `LEVELS`, over that of the true quantiles."""
    low: float
    """The true chance of an outcome up to the forecast's 10% quantile."""
    high: float
    """The same for its 90% quantile."""

    def require(self, cost, within=0.07):
        assert self.cost < cost, self
        assert abs(self.low - 0.1) < within, self
        assert abs(self.high - 0.9) < within, self


def drawn(truth, index=None, seed=0):
    """A table of outcomes from a SciPy distribution whose parameters have shape `(n, k)`."""
    values = truth.rvs(random_state=np.random.default_rng(seed), size=truth.mean().shape)
    return pd.DataFrame(values, index, dtype=float).add_prefix("y")


def judged(scenarios, truth, cells=None):
    """`scenarios` `(n, samples, k)` are of the truth's last rows. `cells` picks some of those `(n, k)`."""
    count = len(scenarios)
    cells = slice(None) if cells is None else cells
    outcomes = truth.ppf(GRID[:, None, None])[:, -count:][:, cells]
    found = np.quantile(scenarios, LEVELS, axis=1)[:, cells]
    best = np.quantile(outcomes, LEVELS, axis=0)
    return Verdict(
        cost=_loss(found, outcomes) / _loss(best, outcomes),
        low=(outcomes <= found[0]).mean(),
        high=(outcomes <= found[2]).mean(),
    )


def _loss(quantiles, outcomes):
    return sum(
        np.maximum(level * (outcomes - own), (level - 1) * (outcomes - own)).mean()
        for level, own in zip(LEVELS, quantiles, strict=True)
    )


def stacked(forecasts):
    return np.array([one.values for one in forecasts])


def day_by_day(X, Y, count, **options):
    """The default's scenarios for each of the last `count` rows, given the outcomes before it."""
    fitted = leopt.AutoForecast().fit(X[:-count], Y[:-count], **options)
    return stacked(fitted.rolling(X[-count:], Y[-count:], 1))


def periods(count, freq="D", start="2021-03-01", tz=None, **columns):
    return pd.DataFrame(columns, pd.date_range(start, periods=count, freq=freq, tz=tz, name="date"))


def as_long(Y, **features):
    """A row for each date and item. Each feature broadcasts to the shape of `Y`."""
    X = pd.DataFrame({"date": Y.index.repeat(Y.shape[1]), "item": np.tile(Y.columns, len(Y))})
    for name, values in features.items():
        X[name] = np.broadcast_to(values, Y.shape).ravel()
    return X, pd.Series(Y.to_numpy().ravel(), name="demand")


def newsvendor(items, level=0.8):
    """The best order of each item is its quantile at `level`."""
    order = cp.Variable(len(items), name="order")
    demand = cp.Parameter(len(items), name="demand")
    cost = cp.sum((1 - level) * cp.pos(order - demand) + level * cp.pos(demand - order))
    labels = {"order": list(items), "demand": list(items)}
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [order], [demand], labels=labels)
