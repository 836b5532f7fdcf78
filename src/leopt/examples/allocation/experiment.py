"""Which way of turning history into scenarios decides best, as measured against the true distribution."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import leopt
from leopt.core import Problem
from leopt.examples.allocation.demand import Demand
from leopt.examples.allocation.model import allocation_problem
from leopt.examples.findings import Findings
from leopt.report import box_plots
from leopt.runtime.workers import Workers

POWERS = (0.5, 1, 2)
TRAINING_ROWS = {10: (55, 220, 1100), 100: (131, 152, 202)}  # by number of features
FORECASTERS = {  # the regressor is OLS, even where demand is not linear
    "kNN-SAA": leopt.LocalWeights(),
    "ER-SAA": leopt.Residuals(kind="empirical"),
    "J-SAA": leopt.Residuals(kind="jackknife"),
    "point": leopt.PointForecast(),
}
SCORE = "99% gap bound (%)"


class Size(NamedTuple):
    replications: int
    batches: int
    batch_size: int


SIZES = {
    "quick": Size(replications=10, batches=5, batch_size=200),
    "full": Size(replications=100, batches=30, batch_size=1000),
}


def replicate(problem: Problem, power: float, size: Size, seed: int, replication: int) -> pd.DataFrame:
    """Draw a history and a new `x`, decide in every setting, and bound each decision's gap."""
    demand = Demand(power, max(TRAINING_ROWS), problem.uncertain.size, seed)
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[replication]))
    X, Y = demand.history(max(map(max, TRAINING_ROWS.values())), rng)
    x = demand.features(1, rng)

    settings: list[dict[str, Any]] = []
    decisions = []
    for features, lengths in TRAINING_ROWS.items():
        for n, (method, forecaster) in product(lengths, FORECASTERS.items()):
            planner = leopt.Prescriber(problem, forecaster).fit(X[:n, :features], Y[:n])
            decisions.append(planner.decide(x[:, :features]))
            settings.append(
                {"replication": replication, "p": power, "features": features, "n": n, "method": method}
            )

    # Every setting faces the same true demand, so one set of batches and batch optima scores them all.
    truth = demand.given(x)
    bounds = leopt.gap_bounds(
        problem, decisions, truth, size.batches, size.batch_size, confidence=0.99, seed=rng
    )
    return pd.DataFrame(settings).assign(
        **{SCORE: [100 * bound.gap for bound in bounds]},
        cost=[bound.objective for bound in bounds],
        optimum=bounds[0].batch_bounds.mean(),
    )


def run(problem: Problem, size: Size, seed: int = 0, n_jobs: int = 1) -> Iterator[pd.DataFrame]:
    """The scores of each replication in turn, with a row per power, setting and method."""
    tasks = list(product(range(size.replications), POWERS))
    with Workers(n_jobs) as workers:
        parts = workers.map(
            lambda task, _: [replicate(problem, task[1], size, seed, task[0])], tasks, len(tasks)
        )
        for powers in zip(*[parts] * len(POWERS), strict=True):
            yield pd.concat(powers, ignore_index=True)


def medians(scores: pd.DataFrame) -> pd.DataFrame:
    """The median score over the replications, with a row per setting and a column per method."""
    return scores.pivot_table(SCORE, ["features", "p", "n"], "method", "median")[list(FORECASTERS)]


def plot(scores: pd.DataFrame) -> Figure:
    return box_plots(scores, SCORE, x="n", colour="method", row="features", column="p", log=True)


def quick_run(seed: int = 0) -> Findings:
    size = SIZES["quick"]
    scores = pd.concat(run(allocation_problem(), size, seed))
    summary = f"{size.replications} replications, with generated demand on a generated instance."
    return Findings(summary, {f"Median {SCORE}": medians(scores).round(2)}, lambda: plot(scores))
