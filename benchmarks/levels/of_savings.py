"""The interval of what the winner of `compare` saves, where being picked flatters it most.

Six candidates are equally good, and each follows a feature of its own, so luck alone picks the winner. The
true saving is the mean over many other histories of the same kind. The exact interval knows how the best
of the six savings varies between those, and how a single one does.
"""

from functools import cache

import numpy as np
import pandas as pd
from claim import Claim, Trial
from of_held_out_rows import HISTORIES, LEVEL, PROBLEM, STRENGTH, cost
from scipy import stats
from simulated_histories import simulate

import leopt

FEATURES = list("abcdef")


def history(kind, rng):
    Y = simulate(kind, rng, coming=0).Y.y0
    X = pd.DataFrame({name: simulate(kind, rng, coming=0).X.x0 for name in FEATURES})
    return X, (Y + STRENGTH * X.sum(axis=1)).rename("demand")


@cache
def population(kind):
    """The current order, and what following a feature saves against it: `(histories, dates, features)`."""
    rng = np.random.default_rng(0)
    tables = [history(kind, rng) for _ in range(HISTORIES)]
    features = np.array([X for X, _ in tables])
    demands = np.array([Y for _, Y in tables])[..., None]
    order = float(np.quantile(demands, 0.8))
    return order, cost(demands - order) - cost(demands - order - STRENGTH * features)


class Following:
    def __init__(self, order, feature):
        self.order = order
        self.feature = feature

    def fit(self, X, Y):
        """It has nothing to learn."""

    def decide(self, X):
        return self.order + STRENGTH * X[self.feature].to_numpy()


def saved(kind, rng):
    order, savings = population(kind)
    candidates = {name: Following(order, name) for name in FEATURES}
    study = leopt.compare(PROBLEM, candidates, *history(kind, rng), cv=0.6, current=order)
    lower, upper = study.savings.loc["current", ["lower", "upper"]]
    rows = len(study.values)
    means = savings[:, -rows:].mean(axis=1)
    price = stats.t.ppf(0.975, rows - 1) / stats.norm.ppf(0.975)
    exact = price * (np.quantile(means.max(axis=1), 0.975) - np.quantile(means, 0.025))
    return Trial(lower <= means.mean() <= upper, upper - lower, np.nan if kind == "trending" else exact)


CLAIMS = [Claim("`compare`, the saving of the best of six equal candidates", LEVEL, saved)]
