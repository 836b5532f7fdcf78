"""A small two-product problem with generated history, for the tests of workers, checkpoints and saving."""

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy import stats

import leopt
from leopt.core.export import to_json

DEMAND = stats.norm([100, 60], 20)


def shop(price=5.0, labels=("rye", "wheat")):
    order, demand = cp.Variable(2, nonneg=True, name="order"), cp.Parameter(2, name="demand")
    oven = cp.Parameter(nonneg=True, name="oven", value=170)
    profit = price * cp.sum(cp.minimum(order, demand)) - cp.sum(order)
    model = cp.Problem(cp.Maximize(profit), [cp.sum(order) <= oven])
    return leopt.from_cvxpy(model, order, demand, labels={"order": labels, "demand": labels})


def history(rows=40):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"heat": rng.normal(size=rows)}, pd.date_range("2024-01-01", periods=rows, name="day"))
    Y = np.array([100, 60]) + 10 * X.to_numpy() + rng.normal(0, 5, (rows, 2))
    return X, pd.DataFrame(Y, X.index, ["rye", "wheat"])


def findings(result):
    """All that a result's file holds, but the times."""
    record = result.to_dict() | {"seconds": None}
    if "rounds" in record:
        record["rounds"] = [look | {"seconds": None} for look in record["rounds"]]
    return to_json(record)


class Rule:
    """Orders the mean demand, times the number in a file."""

    def fit(self, X, Y):
        self.mean = Y.mean()
        return self

    def decide(self, X):
        with open("factor.txt") as file:
            return pd.DataFrame([self.mean * float(file.read())] * len(X), X.index)
