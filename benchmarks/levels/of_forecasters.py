"""The 90% ranges of the forecasters that a user can choose, on the histories that they are meant for."""

from functools import partial

import numpy as np
from claim import Claim, Trial
from scipy import stats
from simulated_histories import CORRELATION, EFFECTS, KINDS, NOISE, simulate

import leopt

LEVEL = 0.9
TAILS = np.array([1 - LEVEL, 1 + LEVEL]) / 2
COMING = 10  # rows that each fit is judged on
LEAD = 7
STEADY = [kind for kind in KINDS if kind != "trending"]  # the others assume that the future is like the past


def ranges(forecasts):
    """Shape `(2, n)`. As in a solve, a quantile is one of the scenarios."""
    ends = [
        np.quantile(one.values[:, 0], TAILS, weights=one.weights, method="inverted_cdf") for one in forecasts
    ]
    return np.transpose(ends)


def exact_width(history):
    """The mean width of least squares' prediction interval, where the errors are independent and normal."""
    freedom = history.past - len(EFFECTS) - 1
    return 2 * NOISE * stats.t.ppf(TAILS[1], freedom) * np.sqrt((history.past + 1) / freedom)


def judged(kind, history, low, high, truth):
    exact = exact_width(history) if kind in ("independent", "short") else np.nan
    return Trial(np.mean(truth.cdf(high) - truth.cdf(low)), np.mean(high - low), exact)


def of_rows(forecaster, kind, rng):
    X, Y, past, *_ = history = simulate(kind, rng, coming=COMING)
    X = X.reset_index(drop=True)  # without a calendar, as the exact interval is
    fitted = forecaster.fit(X[:past], Y[:past].to_numpy())
    return judged(
        kind, history, *ranges(fitted.distributions(X[past:]))[..., None], history.truth(slice(past, None))
    )


def of_given_quantiles(share, kind, rng):
    """They have the right centre, and claim this share of the true spread."""
    X, Y, past, *_ = history = simulate(kind, rng, coming=COMING)
    columns = {0.1: "p10", 0.5: "p50", 0.9: "p90"}
    quantiles = history.centre + share * (history.truth(slice(None)).ppf(list(columns)) - history.centre)
    X = X[[]].assign(**dict(zip(columns.values(), quantiles.T, strict=True)))
    fitted = leopt.GivenForecast(quantiles=columns).fit(X[:past], Y[:past])
    low, high = ranges(fitted.distributions(X[past:]))[..., None]
    return judged(kind, history, low, high, history.truth(slice(past, None)))


def of_paths(kind, rng):
    """That of the next period, and that of the last."""
    X, Y, past, *_ = history = simulate(kind, rng, coming=LEAD)
    paths = leopt.TimeSeries().fit(X[:past], Y[:past]).distribution(X[past:])
    first, last = np.quantile(paths.values[:, [0, -1]], TAILS, axis=0).T
    truth = history.truth(-1)
    if kind == "autocorrelated":  # given the history alone
        means = 100 + X.to_numpy() @ EFFECTS
        carried = CORRELATION**LEAD
        truth = stats.norm(
            means[-1] + carried * (Y.iloc[past - 1, 0] - means[past - 1]), NOISE * np.sqrt(1 - carried**2)
        )
    return judged(kind, history, *first, history.truth(past)), judged(kind, history, *last, truth)


FORECASTERS = {
    "`Residuals`": leopt.Residuals(),
    "`Residuals(scale=True)`": leopt.Residuals(scale=True),
    "`Residuals(normal=True)`": leopt.Residuals(normal=True),
    "`RandomCoefficients(additive=True)`": leopt.RandomCoefficients(additive=True),
    "`LocalWeights`": leopt.LocalWeights(),
}
CLAIMS = [
    Claim("`TimeSeries`, the next period", LEVEL, lambda kind, rng: of_paths(kind, rng)[0]),
    Claim(f"`TimeSeries`, {LEAD} periods ahead", LEVEL, lambda kind, rng: of_paths(kind, rng)[1]),
    *(Claim(f"{name}, its range", LEVEL, partial(of_rows, one), STEADY) for name, one in FORECASTERS.items()),
    Claim("`GivenForecast`, from true quantiles", LEVEL, partial(of_given_quantiles, 1.0)),
    Claim("`GivenForecast`, from quantiles half as wide", LEVEL, partial(of_given_quantiles, 0.5)),
]
