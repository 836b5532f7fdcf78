"""Each day, fill a knapsack with half hours whose values follow Irish energy prices."""

from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

import leopt
from leopt.examples.findings import Findings

SLOTS = 48
CAPACITIES = (60, 120, 180)


def knapsack(weights: np.ndarray) -> leopt.Problem:
    chosen = cp.Variable(SLOTS, boolean=True, name="chosen")
    value = cp.Parameter(SLOTS, name="value")
    capacity = cp.Parameter(name="capacity")
    model = cp.Problem(cp.Maximize(value @ chosen), [weights @ chosen <= capacity])
    return leopt.from_cvxpy(model, first_stage=[chosen], uncertain=[value], labels={"value": range(SLOTS)})


def long_table(features: np.ndarray) -> pd.DataFrame:
    """A row for each half hour. The file's first column is the day, and each day's rows are in order."""
    table = pd.DataFrame(features[:, 1:]).add_prefix("feature ")
    return table.assign(day=features[:, 0], slot=np.arange(len(features)) % SLOTS)


def run(path: Path, seed: int = 0) -> Findings:
    with np.load(path) as file:
        problem = knapsack(file["weights"])
        values = file["y_train"]
        later_values = file["y_test"]
        history = long_table(file["X_1gtrain"])
        later = long_table(file["X_1gtest"])
    truth = later_values.reshape(-1, SLOTS)

    # The same model as SPORegressor's: shared weights, and an intercept for each half hour.
    past, coming = (pd.get_dummies(table.drop(columns="day"), columns=["slot"]) for table in (history, later))
    squares = LinearRegression().fit(past, values).predict(coming).reshape(-1, SLOTS)

    rows = {}
    for capacity in CAPACITIES:
        own = problem.given({"capacity": capacity})
        exact, relaxed = (
            leopt.SPORegressor(own, time="day", keys="slot", relax=relax, seed=seed)
            .fit(history, values)
            .predict(later)
            for relax in (False, True)
        )
        predictions = {"least squares": squares, "SPO+": exact, "SPO+, relaxed": relaxed}
        rows[capacity] = {name: 100 * leopt.regret(own, one, truth) for name, one in predictions.items()}
    table = pd.DataFrame(rows).T.rename_axis("capacity").round(2)
    summary = f"Trained on {len(history) // SLOTS} days, and scored on the next {len(truth)}."
    return Findings(summary, {"Regret, in percent of the best value": table})
