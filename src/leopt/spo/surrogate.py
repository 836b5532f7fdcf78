"""The SPO+ loss of a history, and its subgradients."""

import numpy as np

from leopt.core import Floats, Integers
from leopt.spo.oracle import LinearOracle


class Surrogate:
    """`outcomes` `(n, k)` are the true ξ of the oracle's first rows, and `best` their optimal points."""

    def __init__(self, oracle: LinearOracle, outcomes: Floats, best: Floats | None = None) -> None:
        self.oracle = oracle
        self.outcomes = outcomes
        rows = np.arange(len(outcomes))
        self.best = oracle.minimize(rows, oracle.costs(rows, outcomes)) if best is None else best
        self.exposures = oracle.exposures(rows, self.best)

    def at(self, rows: Integers, predicted: Floats, solved: int | None = None) -> tuple[Floats, Floats]:
        """These rows' losses `(n,)`, and subgradients `(n, k)` in `predicted`.

        With integers, rows past the first `solved` take the best cached point, so their losses may be low.
        """
        oracle = self.oracle
        best = self.best[rows]
        costs = oracle.costs(rows, 2 * predicted - self.outcomes[rows])
        if oracle.cache is None or solved is None:
            rivals = oracle.minimize(rows, costs)
        else:
            found = oracle.minimize(rows[:solved], costs[:solved])
            rivals = np.vstack([found, oracle.cache.best(oracle.group[rows[solved:]], costs[solved:])])
        losses = (costs * (best - rivals)).sum(axis=1)
        is_beaten = losses > 0
        steps = np.where(is_beaten[:, None], best - rivals, 0.0)
        return np.where(is_beaten, losses, 0.0), 2 * oracle.exposures(rows, steps)
