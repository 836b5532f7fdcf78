"""A chain bakes three products for 35 stores in one oven, in whole pieces, before it knows the day's demand.

The stores and products are those of bakery_data.csv and bakery_target.csv, from the ddop package. The
prices, costs and oven limit are made up.
"""

import time
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd

import leopt
from leopt.examples.findings import Findings

STORES = [*range(2, 6), 17, *range(19, 23), *range(24, 32), *range(33, 39), 40, 41, *range(43, 51), 70, 71]
PRODUCTS = [101, 109, 110]
PRICE = np.array([0.5, 1.5, 1.0])
COST = np.array([0.15, 0.45, 0.3])

order = cp.Variable((len(STORES), len(PRODUCTS)), name="order", integer=True)
demand = cp.Parameter(order.shape, name="demand", nonneg=True)
oven = cp.Parameter(name="oven", nonneg=True, value=12_000)

profit = cp.sum(cp.minimum(order, demand) @ PRICE - order @ COST)
model = cp.Problem(cp.Maximize(profit), [order >= 0, cp.sum(order) <= oven])
labels = {"order": [STORES, PRODUCTS], "demand": [STORES, PRODUCTS]}
problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand], labels=labels)


def planners() -> dict[str, leopt.Prescriber]:
    """History alone, and OLS with its residuals under each kind of pooling."""
    choices = {"history alone": (leopt.Empirical(), "pooled")}
    choices |= {pooling: (leopt.Residuals(), pooling) for pooling in ("pooled", "shared", "per_series")}
    return {
        name: leopt.Prescriber(problem, forecaster, time="date", keys=["store", "product"], pooling=pooling)
        for name, (forecaster, pooling) in choices.items()
    }


def split(features: Path, targets: Path, share: float = 1.0) -> tuple[pd.DataFrame, ...]:
    """`X` and `Y` to train on and then to test on: 80% and 20% of the last `share` of the dates."""
    X = pd.read_csv(features)
    Y = pd.read_csv(targets)
    age = X["date"].rank(method="dense", ascending=False) / X["date"].nunique()
    train = (age <= share) & (age > share / 5)
    test = age <= share / 5
    return X[train], Y[train], X[test], Y[test]


def run(features: Path, targets: Path) -> Findings:
    X, Y, X_later, Y_later = split(features, targets)
    rows = {}
    for name, planner in planners().items():
        start = time.perf_counter()
        planner.fit(X, Y)
        fitted = time.perf_counter()
        rows[name] = [planner.evaluate(X_later, Y_later).mean, fitted - start, time.perf_counter() - fitted]
    table = pd.DataFrame(rows, ["daily profit", "seconds to fit", "seconds to score"]).T.round(1)
    summary = f"{len(X):,} rows to train on, and {len(X_later):,} to test on. The prices are made up."
    return Findings(summary, {"Held out": table.rename_axis("forecast")})
