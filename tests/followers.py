"""Small forecasters that follow outcomes, whose decisions can be worked out by hand."""

from copy import copy

import cvxpy as cp
import numpy as np
import pandas as pd

import leopt
from leopt.forecast.base import Tags


class LastValue(leopt.Forecaster):
    """Each entry's latest observed value, or else zero, give or take one."""

    tags = Tags(
        takes_history=True,
        follows_outcomes=True,
        uses_censoring=True,
        forecasts_new_series=True,
        uses_weights=True,
    )

    def fit(self, X, Y=None):
        self.history_ = X
        return self

    def append(self, X, Y=None):
        later = copy(self)
        later.history_ = self.history_.followed_by(X)
        return later

    def distribution(self, x):
        values = pd.DataFrame(self.history_.outcomes).where(self.history_.seen_outcomes)
        return values.ffill().fillna(0).to_numpy()[-1] + np.array([[-1.0], [0.0], [1.0]])

    def distributions(self, X):
        return (self.distribution(None) for _ in range(len(X) // self.history_.width))


def tracking(shapes, labels=None, known=None):
    """The best decision is the median of each uncertain entry, plus any known parameter `shift`."""
    demands = [cp.Parameter(shape, name=name) for name, shape in shapes.items()]
    orders = [cp.Variable(one.shape, name=f"q_{one.name()}") for one in demands]
    shift = 0 if known is None else cp.Parameter(known, name="shift")
    cost = sum(cp.sum(cp.abs(order - demand - shift)) for order, demand in zip(orders, demands, strict=True))
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), orders, demands, labels=labels)


def long_table(days, **keys):
    dates = pd.date_range("2024-01-01", periods=days)
    return pd.MultiIndex.from_product([dates, *keys.values()], names=["date", *keys]).to_frame(index=False)
