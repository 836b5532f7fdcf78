"""How often `compare` separates equal candidates and finds a better one, on generated data, and its speed.

python benchmarks/compare.py level [--studies 200]
python benchmarks/compare.py speed yaz_data.csv yaz_target.csv
"""

import argparse
import time
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
import pandas as pd
from harness import print_table
from scipy import signal
from sklearn.model_selection import RepeatedKFold

import leopt
from leopt.examples import restaurant

ROWS = 240
SHOPS = 20
QUANTILE = 0.75
SETTINGS: dict[str, dict[str, Any]] = {
    "Hold-out of 25%": {"cv": 0.25},
    "5 folds": {"cv": 5},
    "5 folds, 15 features each": {"cv": 5, "features": 15},
    "5 folds, each fit adds a random bias": {"cv": 5, "bias": 0.5},
    "5 folds, repeated 3 times": {"cv": RepeatedKFold(n_repeats=3, random_state=0)},
    "5 folds, CVaR(0.8)": {"cv": 5, "risk": leopt.CVaR(0.8)},
    "5 folds of 20 groups": {"cv": 5, "groups": np.arange(ROWS) % SHOPS},
    "Hold-out in time, correlation 0.7": {"cv": 0.25, "correlation": 0.7},
    "5 folds in time, correlation 0.7": {"cv": 5, "correlation": 0.7},
}


class Quantile:
    """The decision of `Residuals(kind="empirical")` on some columns, in closed form for speed."""

    def __init__(self, columns: slice, bias: float, seed: int) -> None:
        self.columns = columns
        self.bias = bias
        self.seed = seed

    def _design(self, X: pd.DataFrame) -> np.ndarray:
        return np.column_stack([np.ones(len(X)), X.to_numpy()[:, self.columns]])

    def fit(self, X: pd.DataFrame, Y: pd.Series) -> None:
        self.slopes = np.linalg.lstsq(self._design(X), Y)[0]
        self.slopes[0] += np.quantile(Y - self._design(X) @ self.slopes, QUANTILE)
        self.slopes[0] += np.random.default_rng([self.seed, int(1e6 * abs(Y.sum()))]).normal(0, self.bias)

    def decide(self, X: pd.DataFrame) -> np.ndarray:
        return self._design(X) @ self.slopes


def one_study(
    problem: leopt.Problem,
    rng: np.random.Generator,
    strengths: list[float],
    features: int = 1,
    bias: float = 0.0,
    correlation: float = 0.0,
    **options: Any,
) -> leopt.Study:
    """Each candidate sees its own features, of which the first moves the demand by its strength."""
    noise = rng.normal(size=(ROWS + 50, 1 + len(strengths) * features))
    noise = signal.lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=0)[50:]
    if "groups" in options:
        noise = (noise + rng.normal(size=(SHOPS, noise.shape[1]))[options["groups"]]) / np.sqrt(2)
    X = pd.DataFrame(noise[:, 1:], pd.date_range("2024-01-01", periods=ROWS) if correlation else None)
    Y = pd.Series(noise[:, 1::features] @ strengths + noise[:, 0], X.index, name="demand")
    candidates = {
        i: Quantile(slice(i * features, (i + 1) * features), bias, i) for i in range(len(strengths))
    }
    return leopt.compare(problem, candidates, X, Y, **options)


def level(studies: int) -> Iterator[list[str]]:
    order = cp.Variable(name="order")
    demand = cp.Parameter(name="demand")
    model = cp.Problem(cp.Minimize(3 * cp.pos(demand - order) + cp.pos(order - demand)))
    problem = leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand])
    for name, setting in SETTINGS.items():
        rng = np.random.default_rng(0)
        equal = [one_study(problem, rng, [1, 1, 1], **setting) for _ in range(studies)]
        unequal = [one_study(problem, rng, [1, 2.5, 1], **setting) for _ in range(studies // 4)]
        shares = (
            [study.pairs["separated"].any() for study in equal],
            [study.best == 1 for study in unequal],
            [study.best == 1 and not study.tied for study in unequal],
        )
        yield [name, *(f"{np.mean(share):.1%}" for share in shares)]


def speed(features: str, targets: str) -> Iterator[list[str]]:
    X = pd.read_csv(features)
    Y = pd.read_csv(targets)
    for name, options in {"forward in time": {"time": "date"}, "contiguous": {}}.items():
        table = X if options else X.drop(columns="date")
        start = time.process_time()
        study = leopt.compare(restaurant.problem, None, table, Y, **options)
        yield [name, f"{study.values.size:,}", f"{time.process_time() - start:.1f}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["level", "speed"])
    parser.add_argument("files", nargs="*")
    parser.add_argument("--studies", type=int, default=200)
    given = parser.parse_args()
    if given.what == "level":
        print_table(["Split", "Equal ones separated", "Better one first", "and alone"], level(given.studies))
    else:
        print_table(["Five folds", "Decisions", "CPU seconds, regressors included"], speed(*given.files))
