"""Scenarios of the next seven periods' wind, learned from the last three at all four farms of RTS-GMLC.

The regression is fitted on January to August. A scenario is one past moment's 28 errors, of which there are
35,130. The dispatch is for the later moment at which the farms are nearest half their capacity.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import leopt
from leopt.core import Problem
from leopt.examples.dispatch.grids import FARMS, MINUTES
from leopt.examples.dispatch.model import PERIODS

LAGS = 3
TRAINING_SHARE = 2 / 3


def history(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Shares of capacity from REAL_TIME_wind.csv, with a row for each moment: its past, and its future.

    A row of the future is a `(PERIODS, farms)` matrix, flattened.
    """
    table = pd.read_csv(path)
    days = pd.to_datetime(table[["Year", "Month", "Day"]])
    times = days + pd.to_timedelta(5 * (table["Period"] - 1), "min")
    shares = (table[list(FARMS)] / pd.Series(FARMS)).set_axis(times).resample(f"{MINUTES}min").mean()
    past = shares.shift(range(1, LAGS + 1))
    future = shares.shift(range(0, -PERIODS, -1))
    whole = past.notna().all(axis=1) & future.notna().all(axis=1)
    return past[whole], future[whole].to_numpy()


def planner(problem: Problem) -> leopt.Prescriber:
    """A scenario is one moment's errors at every farm and period, so they stay correlated."""
    # Errors are largest at middling output, where a turbine's power curve is steepest.
    scale = make_pipeline(PolynomialFeatures(2), Ridge())
    return leopt.Prescriber(problem, leopt.Residuals(scale=scale))


def learned_wind(problem: Problem, path: Path) -> tuple[pd.Timestamp, leopt.Scenarios]:
    """The moment after the training rows at which every farm is nearest half its capacity, and its future."""
    X, Y = history(path)
    split = int(TRAINING_SHARE * len(X))
    moment = (X[split:] - 0.5).abs().max(axis=1).idxmin()
    learned = planner(problem).fit(X[:split], Y[:split]).program(X.loc[[moment]])[1].enumerate()
    return moment, leopt.Scenarios(learned.values, exact=True)  # the truth that solvers and checks draw from
