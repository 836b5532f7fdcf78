"""One history, however it is written, gives one decision."""

from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import leopt

WEEK = np.array([30, 32, 34, 40, 60, 90, 10])
STORES = {"001": 0, "002": 100, "010": 20}
PAST = 56
# The clocks change within the history, or only in the week to decide. Santiago's skip midnight.
PLACES = [
    (None, "2024-02-05"),
    ("Asia/Tokyo", "2024-02-05"),
    ("Europe/Berlin", "2024-02-26"),
    ("Europe/London", "2024-02-12"),
    ("America/New_York", "2024-01-15"),
    ("America/Santiago", "2024-08-05"),
]
SPELLINGS = {
    "datetimes": lambda days: days,
    "seconds": lambda days: days.as_unit("s"),
    "nanoseconds": lambda days: days.as_unit("ns"),
    "Arrow timestamps": lambda days: pd.arrays.ArrowExtensionArray(pa.array(days)),
    "Arrow dates": lambda days: pd.array(days.date, "date32[pyarrow]"),
    "date objects": lambda days: days.date,
    "categorical dates": lambda days: pd.Categorical(days.date),
    "ISO text": lambda days: [day.isoformat() for day in days],
    "ISO dates": lambda days: days.strftime("%Y-%m-%d"),
    "ISO week dates": lambda days: days.strftime("%G-W%V-%u"),
    "periods": lambda days: days.tz_localize(None).to_period("D"),
}
CONTAINERS = {
    "NumPy": lambda table: table,
    "objects": lambda table: table.astype(object),
    "nullable": lambda table: table.astype({"store": "string", "price": "Float64"}),
    "pyarrow": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda table: table.astype({name: "category" for name in table if name != "price"}),
    "polars": pl.from_pandas,
    "Arrow": lambda table: pa.Table.from_pandas(table, preserve_index=False),
    "time as the index": lambda table: table.set_index("day"),
}
LAYOUTS = ("wide", "long", "series")


@cache
def problem(layout):
    size = {"wide": (), "long": len(STORES), "series": 7}[layout]
    order = cp.Variable(size, name="order")
    demand = cp.Parameter(size, name="demand")
    cost = cp.sum(2.1 * cp.pos(demand - order) + cp.pos(order - demand))
    labels = {"order": list(STORES), "demand": list(STORES)} if layout == "long" else None
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), order, demand, labels=labels)


def history(layout, zone, start):
    """Nine weeks from a Monday, and the mean demand of each row."""
    rng = np.random.default_rng(0)
    clock = pd.date_range(start, periods=PAST + 7).repeat(len(STORES) if layout == "long" else 1)
    stores = np.resize(list(STORES), len(clock))
    price = rng.uniform(1, 3, len(clock))
    table = pd.DataFrame(
        {"day": clock.tz_localize(zone, nonexistent="shift_forward"), "store": stores, "price": price}
    )
    mean = WEEK[clock.day_of_week] + table["store"].map(STORES).to_numpy() - 4 * price
    return table, mean, mean + rng.normal(0, 0.5, len(clock))


def decision(layout, place=PLACES[0], spelling="datetimes", container="NumPy", seed=None):
    table, _, demand = history(layout, *place)
    past = len(table) * PAST // (PAST + 7)
    rows = np.arange(past) if seed is None else np.random.default_rng(seed).permutation(past)

    def written(part):
        part = part.assign(day=SPELLINGS[spelling](pd.DatetimeIndex(part["day"])))
        return CONTAINERS[container](part.reset_index(drop=True))

    forecaster = leopt.Residuals(leopt.default_pipeline())
    if layout == "series":
        forecaster = leopt.TimeSeries(order=(0, 0, 0), seasonal_order=(0, 1, 0), paths=50)
    time = None if container == "time as the index" else "day"
    planner = leopt.Prescriber(
        problem(layout), forecaster, time=time, keys="store" if layout == "long" else None
    )
    planner.fit(written(table.iloc[rows]), demand[rows])
    return np.ravel(planner.decide(written(table.iloc[past:, ::-1])))


reference = cache(decision)


def cases():
    """Each pair of a spelling and a container, with layouts and places at random."""
    rng = np.random.default_rng(0)
    for spelling in SPELLINGS:
        for container in CONTAINERS:
            if spelling != "periods" or container not in ("polars", "Arrow"):  # they have no such type
                yield LAYOUTS[rng.integers(3)], PLACES[rng.integers(len(PLACES))], spelling, container


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_plainest_form_finds_the_demand(layout):
    mean = history(layout, *PLACES[0])[1]
    assert_allclose(reference(layout), mean[-len(reference(layout)) :], atol=2)


@pytest.mark.parametrize(("layout", "place", "spelling", "container"), list(cases()), ids=str)
def test_every_form_gives_that_decision(layout, place, spelling, container):
    assert_allclose(decision(layout, place, spelling, container, seed=1), reference(layout), atol=1e-4)
