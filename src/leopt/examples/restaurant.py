"""A restaurant prepares seven dishes each morning. A portion short costs 9, and a portion over costs 1."""

from pathlib import Path
from typing import Any

import cvxpy as cp
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder

import leopt
from leopt.examples.findings import Findings

DISHES = ["calamari", "fish", "shrimp", "chicken", "koefte", "lamb", "steak"]

order = cp.Variable(len(DISHES), name="order", nonneg=True)
demand = cp.Parameter(len(DISHES), name="demand", nonneg=True)

model = cp.Problem(cp.Minimize(cp.sum(9 * cp.pos(demand - order) + cp.pos(order - demand))))
problem = leopt.from_cvxpy(
    model, first_stage=[order], uncertain=[demand], labels={"order": DISHES, "demand": DISHES}
)

TRAINING_ROWS = 574


def history(features: str | Path, targets: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The features and the demand in yaz_data.csv and yaz_target.csv, from the ddop package."""
    return pd.read_csv(features).drop(columns="date"), pd.read_csv(targets)


def encoded(regressor: Any) -> Pipeline:
    """The regressor behind a one-hot encoding of the calendar."""
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((one_hot, ["weekday", "month"]), remainder="passthrough")
    return make_pipeline(encoder, regressor)


def study(features: str | Path, targets: str | Path) -> "leopt.Study":
    """Five forecasters, trained on the first days and validated on the rest."""
    X, Y = history(features, targets)
    ols = encoded(LinearRegression())
    forest = encoded(RandomForestRegressor())
    candidates = {
        "history": leopt.Empirical(),
        "point": leopt.PointForecast(ols),
        "residuals": leopt.Residuals(ols),
        "forest": leopt.Residuals(forest),
        "forest, in sample": leopt.Residuals(forest, kind="empirical"),
    }
    days = [(range(TRAINING_ROWS), range(TRAINING_ROWS, len(X)))]
    return leopt.compare(problem, candidates, X.assign(day=range(len(X))), Y, time="day", cv=days)


def run(features: Path, targets: Path) -> Findings:
    found = study(features, targets)
    costs = found.table[["status", "predicted", "validated", "lower", "upper"]].round(2)
    return Findings(found.verdict, {"Daily cost, with 95% intervals": costs})
