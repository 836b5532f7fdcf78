"""The ranges of `AutoForecast` for the next period."""

from functools import partial

import numpy as np
from claim import Claim, Trial
from scipy import stats
from simulated_histories import simulate

import leopt

COMING = 5  # periods that each fit is judged on, each after the outcomes before it


def next_period(kind, rng, level):
    X, Y, past, *_ = history = simulate(kind, rng, coming=COMING)
    fitted = leopt.AutoForecast().fit(X[:past], Y[:past])
    scenarios = np.array([one.values for one in fitted.rolling(X[past:], Y[past:], 1)])
    low, high = np.quantile(scenarios, [(1 - level) / 2, (1 + level) / 2], axis=1, method="hazen")
    truth = history.truth(slice(past, None))
    return Trial(
        held=np.mean(truth.cdf(high) - truth.cdf(low)),
        ours=np.mean(high - low),
        exact=np.mean(np.diff(truth.interval(level), axis=0)) * _price_of_estimating(history, level),
    )


def _price_of_estimating(history, level):
    """How much wider the exact prediction interval of least squares is, on average, than the truth's."""
    terms = history.X.shape[1] + 1
    tail = (1 - level) / 2
    return stats.t.isf(tail, history.past - terms) / stats.norm.isf(tail) * np.sqrt(1 + terms / history.past)


CLAIMS = [
    Claim(f"`AutoForecast`, its {level:.0%} range", level, partial(next_period, level=level))
    for level in (0.8, 0.95)
]
