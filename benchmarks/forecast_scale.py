"""How the default forecast's time and memory grow with the history, on generated tables of five shapes.

Run as: python benchmarks/forecast_scale.py [SHAPE ...] [--rows 10000 100000 1000000]

Each case has a process of its own, whose peak memory includes the libraries and the table. Times are CPU
seconds, after a small fit has loaded the libraries. The growth is the fit's time per row, over that of the
size before: 1 is linear.
"""

import argparse
import time
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
from harness import isolated, print_table

import leopt


class Shape(NamedTuple):
    """A table grows in whichever of `periods` and `series` is not given."""

    step: str | None
    periods: int | None = None
    series: int | None = None


SHAPES = {
    "days": Shape(step="D", periods=1000),
    "weeks": Shape(step="7D", periods=50),
    "hours": Shape(step="h", series=4),
    "minutes": Shape(step="min", series=1),
    "undated": Shape(step=None, series=1),
}


def generated(step, periods, series):
    """Overdispersed counts with a wandering level, three seasons and four features, in time order."""
    rng = np.random.default_rng(0)
    size = periods, series
    price = rng.lognormal(0, 0.15, size)
    promotion = rng.random(size) < 0.1
    heat = rng.normal(15, 8, (periods, 1)).repeat(series, axis=1)
    sky = rng.integers(3, size=(periods, 1)).repeat(series, axis=1)
    logs = rng.normal(3, 1, series) - 1.5 * np.log(price) + 0.4 * promotion + 0.01 * heat - 0.1 * sky
    columns = {}
    if step:
        times = pd.date_range("1995-01-02", periods=periods, freq=step)
        days = ((times - times[0]) / pd.Timedelta(days=1)).to_numpy()[:, None]
        logs += sum(0.2 * np.sin(2 * np.pi * days / cycle) for cycle in (1, 7, 365.25))
        logs += rng.normal(0, 0.3 / np.sqrt(periods), size).cumsum(axis=0)
        columns["time"] = times.repeat(series)
        columns["series"] = np.tile([f"item {number:05}" for number in range(series)], periods)
    columns["price"] = price.ravel()
    columns["promotion"] = promotion.ravel()
    columns["heat"] = heat.ravel()
    columns["sky"] = np.array(["sun", "cloud", "rain"])[sky.ravel()]
    demand = rng.poisson(np.exp(logs) * rng.gamma(20, 1 / 20, size))
    return pd.DataFrame(columns), pd.Series(demand.ravel(), name="demand")


def newsvendor(series):
    order = cp.Variable(series, nonneg=True, name="order")
    demand = cp.Parameter(series, nonneg=True, name="demand")
    cost = cp.sum(cp.pos(order - demand) + 3 * cp.pos(demand - order))
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [order], [demand])


def seconds(step, periods, series):
    """Of a fit to `periods`, and of deciding and then appending the next."""
    X, y = generated(step, periods + 1, series)
    layout = {"time": "time", "keys": "series"} if step else {}
    planner = leopt.Prescriber(newsvendor(series), **layout)
    calls = {
        "fit": lambda: planner.fit(X[:-series], y[:-series]),
        "decide": lambda: planner.decide(X[-series:]),
        "append": lambda: planner.append(X[-series:], y[-series:]),
    }
    spent = {}
    for name, call in calls.items():
        start = time.process_time()
        call()
        spent[name] = time.process_time() - start
    return spent


def measure(step, periods, series):
    seconds("D", 120, 2)
    return seconds(step, periods, series)


def results(names, sizes):
    for name in names:
        shape = SHAPES[name]
        per_row = None
        for rows in sizes:
            periods = shape.periods or rows // shape.series
            series = max(rows // periods, 1)
            found = isolated(measure, shape.step, periods, series)
            growth = f"{found['fit'] / rows / per_row:.2f}" if per_row else ""
            per_row = found["fit"] / rows
            yield [
                name,
                f"{series * periods:,}",
                f"{series:,} × {periods:,}",
                f"{found['fit']:.1f}",
                growth,
                f"{found['decide']:.3f}",
                f"{found['append']:.3f}",
                f"{found['MB']:,.0f}",
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", help=f"of {', '.join(SHAPES)}; by default all")
    parser.add_argument("--rows", nargs="+", type=int, default=[10**4, 10**5, 10**6])
    options = parser.parse_args()
    header = ["Shape", "Rows", "Series × periods", "Fit, s", "Growth", "Decide, s", "Append, s", "Peak MB"]
    print_table(header, results(options.shapes or SHAPES, options.rows))
