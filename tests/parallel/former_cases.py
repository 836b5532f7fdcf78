"""Models whose translation was revised after leopt 0.1.0, which wrote their checkpoints in `stored`."""

import sys

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import stats

import leopt

COSTS = {
    "powers": lambda x, k, S: cp.sqrt(k) * x[0] + k**3 * x[1] / 64 + cp.square(k**2 * cp.pos(x[0] - 9)),
    "quadratic": lambda x, k, S: (cp.quad_form(x, np.array([[4, 2], [2, 2]])) + cp.quad_form(x, S)) / 64,
    "exp": lambda x, k, S: cp.exp(k - 4) * x[0],
    "small_term": lambda x, k, S: cp.quad_form(x, np.diag([1, 2.0**-40])),
    "odd_power": lambda x, k, S: cp.square(k**3 / 64 + cp.pos(x[0] - 9)),
}


def model(name, known=4.0):
    order = cp.Variable(2, nonneg=True, name="order")
    demand = cp.Parameter(2, name="demand")
    k = cp.Parameter(name="k", value=known)
    S = cp.Parameter((2, 2), name="S", PSD=True, value=np.diag([4.0, 1.0]))
    cost = 5 * cp.sum(cp.pos(demand - order)) + COSTS[name](order, k, S)
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), order, demand)


def certified(problem, **options):
    return leopt.certify(problem, stats.norm([10, 6], 1), 0.2, seed=0, **options)


def compared(problem, **options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.normal(size=12)})
    Y = np.array([10, 6]) + X.to_numpy() + rng.normal(size=(12, 2))
    return leopt.compare(problem, {"residuals": leopt.Residuals()}, X, Y, cv=3, **options)


def compared_by_default(problem, observed=None, **options):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.normal(size=16)})
    Y = np.array([10, 6]) + X.to_numpy() + rng.normal(size=(16, 2))
    return leopt.compare(problem, None, X, Y, cv=0.25, observed=observed, **options)


def compared_in_part(problem, **options):
    """One cell is unobserved in each fold."""
    return compared(problem, observed=np.arange(24).reshape(12, 2) % 8 != 1, **options)


if __name__ == "__main__":
    name, path = sys.argv[1:]
    (compared if "compare" in path else certified)(model(name), checkpoint=path)
