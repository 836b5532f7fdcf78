"""Cases for growth.py: forecasters, tables, matrix completion and the particle filter."""

from functools import partial

import cvxpy as cp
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


def sales(dates=200, series=20, step="D"):
    """A long table, with a weekly season and promotions."""
    rng = np.random.default_rng(0)
    cells = pd.MultiIndex.from_product([pd.date_range("2015", periods=dates, freq=step), range(series)])
    X = cells.to_frame(index=False, name=["date", "sku"]).assign(promotion=rng.binomial(1, 0.1, len(cells)))
    return X, rng.poisson(5 + X.sku % 7 + X.date.dt.day_of_week + 6 * X.promotion)


def long_history(X, y, **roles):
    return leopt.History.of(X, y, time="date", keys="sku", **roles)


def long_fit(forecaster, **roles):
    """It includes reading the table. With `missing`, a third of the rows are absent."""

    def prepare(**sizes):
        X, y = sales(**sizes)
        X = X.assign(sold_out=y > 18) if "censored" in roles else X
        kept = np.random.default_rng(0).random(len(X)) > ("missing" in roles) / 3
        return lambda: forecaster.fit(long_history(X[kept], y[kept], **roles))

    return prepare


def day_by_day(forecaster):
    """One date is appended, and the next one forecast."""

    def prepare(dates, series):
        X, y = sales(dates + 2, series)
        X = X.assign(p10=3, p90=15 + X.promotion)
        past, latest, coming = slice(-2 * series), slice(-2 * series, -series), slice(-series, None)
        fitted = clone(forecaster).fit(long_history(X[past], y[past]))
        return lambda: fitted.append(X[latest], y[latest]).distribution(X[coming])

    return prepare


def later_dates(periods):
    X, y = sales(200 + periods)
    fitted = leopt.AutoForecast().fit(long_history(X[:4000], y[:4000]))
    return lambda: sum(map(len, fitted.rolling(X[4000:], y[4000:], 1)))


def auto_paths(periods, series):
    X, y = sales(200 + periods, series)
    past = 200 * series
    return lambda: leopt.AutoForecast().fit(long_history(X[:past], y[:past])).paths(X[past:])


def sample_paths(series, periods, samples):
    X, y = sales(10 + periods, series)
    past = 10 * series
    fitted = leopt.GivenForecast("value", paths="sample").fit(long_history(X[:past], y[:past]))
    coming = X[past:].merge(pd.DataFrame({"sample": range(samples)}), how="cross")
    return partial(fitted.paths, coming.assign(value=np.random.default_rng(0).random(len(coming))))


def text_times(rows):
    times = pd.date_range("2015", periods=rows, freq="h", tz="Europe/Berlin").astype(str)
    return partial(leopt.History.of, pd.DataFrame({"time": times}), np.ones(rows), time="time")


def storage(prices, periods, forecaster=None):
    """The planner of a store that trades at so many prices."""
    buy = cp.Variable(prices, bounds=[-1, 1], name="buy")
    charge = cp.Parameter(name="charge")
    price = cp.Parameter(prices, name="price")
    after = charge + cp.sum(buy)
    model = cp.Problem(cp.Minimize(price @ buy), [after >= 0, after <= 2])
    period = leopt.from_cvxpy(model, [], [price], state={charge: after})
    return leopt.Prescriber(leopt.Multistage(period, periods=periods), forecaster)


def process_fit(dates, prices):
    return partial(storage(prices, 12).fit, None, series(dates, prices))


def process_periods(forecaster=None):
    return lambda periods, prices: storage(prices, periods, forecaster).fit(None, series(500, prices)).process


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
LONG = {"dates": 200, "series": 20}
DAILY = {
    "AutoForecast()": leopt.AutoForecast(),
    "Empirical()": leopt.Empirical(),
    "Residuals()": leopt.Residuals(),
    "GivenForecast('p90')": leopt.GivenForecast("p90"),
    "GivenForecast(quantiles=)": leopt.GivenForecast(quantiles={0.1: "p10", 0.9: "p90"}),
}
CASES = [
    Case("`AutoForecast().fit`", fitting(leopt.AutoForecast()), TABLE),
    *(Case(f"`{name}.fit`, long", long_fit(DAILY[name]), LONG) for name in list(DAILY)[:3]),
    Case("`AutoForecast().fit`, censored", long_fit(leopt.AutoForecast(), censored="sold_out"), LONG),
    Case("`Empirical().fit`, absent zeros", long_fit(leopt.Empirical(), missing="zero"), LONG),
    *(Case(f"`{name}.append`", day_by_day(one), LONG) for name, one in DAILY.items()),
    Case("`AutoForecast().rolling`", later_dates, {"periods": 30}),
    Case("`AutoForecast().paths`, with the fit", auto_paths, {"periods": 7, "series": 20}),
    Case("`GivenForecast(paths=)`", sample_paths, {"series": 100, "periods": 7, "samples": 100}),
    Case("`History.of`, times as text", text_times, {"rows": 10_000}),
    Case("Learned process, `fit`", process_fit, {"dates": 500, "prices": 2}),
    Case("Learned process, `process`", process_periods(), {"periods": 24, "prices": 2}),
    Case("`Fan`, `process`", process_periods(leopt.Fan()), {"periods": 24, "prices": 2}),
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
