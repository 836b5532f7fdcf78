"""Cases for growth.py: forecasters, matrix completion and the particle filter."""

from functools import partial

import numpy as np
import pandas as pd
from growth import Case
from scipy.signal import lfilter
from sklearn.base import clone

import leopt


def history(rows=1000, features=10, targets=5):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("feature ")
    signal = X.to_numpy() @ rng.normal(size=(features, targets)) / features**0.5
    return X, pd.DataFrame(50 + signal + rng.normal(size=signal.shape)).add_prefix("target ")


def fitting(forecaster):
    return lambda **sizes: partial(forecaster.fit, *history(**sizes))


def one_row(forecaster):
    def prepare(**sizes):
        X, Y = history(**sizes)
        return partial(clone(forecaster).fit(X, Y).distribution, X[:1])

    return prepare


def many_rows(forecaster):
    def prepare(decisions):
        fitted = forecaster.fit(*history())
        X = history(decisions)[0]
        return lambda: sum(map(len, fitted.distributions(X)))

    return prepare


def given_forecast(rows, targets):
    Y = history(rows, 1, targets)[1]
    return lambda: leopt.GivenForecast().fit(Y.round(), Y).distribution(Y[:1])


def categorical(rows, categories):
    X, Y = history(rows, 5, 2)
    X["store"] = np.random.default_rng(0).integers(categories, size=rows).astype(str)
    return partial(leopt.Residuals(leopt.default_pipeline()).fit, X, Y)


def series(periods, targets=1):
    shocks = np.random.default_rng(0).normal(size=(periods, targets))
    return pd.DataFrame(lfilter([1], [1, -0.7], shocks, axis=0), pd.date_range("2000", periods=periods))


def series_fit(**sizes):
    return partial(leopt.TimeSeries().fit, None, series(**sizes))


def series_paths(periods, paths):
    return leopt.TimeSeries(horizon=periods, order=(1, 0, 0), paths=paths).fit(None, series(200)).distribution


def completion(users, items):
    """Each user rates 20 items, by tastes of rank 3."""
    rng = np.random.default_rng(0)
    ratings = rng.normal(size=(users, 3)) @ rng.normal(size=(3, items)) + rng.normal(0, 0.5, (users, items))
    ratings[rng.random(ratings.shape) > 20 / items] = np.nan
    return partial(leopt.SoftImpute().fit_transform, ratings)


def filtering(steps, particles):
    walk = np.random.default_rng(0).normal(size=steps).cumsum()
    model = (
        lambda n, rng: rng.normal(size=n),
        lambda states, step, rng: rng.normal(states),
        lambda states, observation, step: -((states - observation) ** 2) / 2,
    )
    return lambda: leopt.ParticleFilter(*model, particles).filter(walk)


TABLE = {"rows": 1000, "features": 10, "targets": 5}
FORECASTERS = {
    "PointForecast()": leopt.PointForecast(),
    "Residuals()": leopt.Residuals(),
    "Residuals(kind='jackknife+')": leopt.Residuals(kind="jackknife+"),
    "Residuals(scale=True)": leopt.Residuals(scale=True),
    "Residuals(default_pipeline())": leopt.Residuals(leopt.default_pipeline()),
    "RandomCoefficients()": leopt.RandomCoefficients(),
    "LocalWeights()": leopt.LocalWeights(),
    "LocalWeights('kernel')": leopt.LocalWeights("kernel"),
    "LocalWeights('tree')": leopt.LocalWeights("tree"),
}
CASES = [
    Case("`Empirical().fit`", fitting(leopt.Empirical()), TABLE),
    *(Case(f"`{name}.fit`", fitting(one), TABLE) for name, one in FORECASTERS.items()),
    *(Case(f"`{name}.distribution`", one_row(one), {"features": 10}) for name, one in FORECASTERS.items()),
    *(
        Case(f"`{name}.distributions`", many_rows(one), {"decisions": 100})
        for name, one in FORECASTERS.items()
    ),
    Case("`LocalWeights('forest').fit`", fitting(leopt.LocalWeights("forest")), {"rows": 200}),
    Case("`GivenForecast`", given_forecast, {"rows": 1000, "targets": 20}),
    Case("`default_pipeline`, categories", categorical, {"rows": 5000, "categories": 100}),
    Case("`TimeSeries.fit`", series_fit, {"periods": 200, "targets": 1}),
    Case("`TimeSeries.distribution`", series_paths, {"periods": 48, "paths": 1000}),
    Case("`SoftImpute`", completion, {"users": 300, "items": 100}),
    Case("`ParticleFilter`", filtering, {"steps": 100, "particles": 1000}),
]
