"""The standard error of values that need not be independent, for `evaluate`, `compare` and `backtest`."""

import math
from typing import NamedTuple

import numpy as np

from leopt.assess.statistics.long_run_variance import long_run_variance
from leopt.core import Booleans, Estimate, Floats, Integers, sums


class Dependence(NamedTuple):
    """What `n` held-out values have in common. Each array has shape `(n,)`."""

    unit: Integers
    """The row or date behind each value. Values with the same one count as one observation."""
    fold: Integers | None = None
    """The fit behind each value, if there are several."""
    group: Integers | None = None
    ordered: bool = False
    """Whether units with neighbouring numbers may resemble each other. The values show how much they do."""
    crossed: bool = False
    """Whether the folds learn from each other's held-out rows."""

    @classmethod
    def in_order(cls, count: int) -> "Dependence":
        """Of a series with one value for each period."""
        return cls(np.arange(count), ordered=True)

    def take(self, rows: Booleans) -> "Dependence":
        fold = None if self.fold is None else self.fold[rows]
        group = None if self.group is None else self.group[rows]
        return self._replace(unit=self.unit[rows], fold=fold, group=group)

    def estimate(self, value: float, influence: Floats, like: Floats | None = None) -> Estimate:
        """`value` with its error, given each row's `influence` on it: for a mean, the row less the mean.

        The influences are taken to depend on each other at least as much as the values `like`. That is for
        a measure of the tail, whose few rows can hide what all of them show.
        """
        found = self._shown(value, influence)
        if like is None or not np.ptp(like) or found.error == math.inf:
            return found
        borrowed = self._shown(0, like).error * float(influence.std() / like.std())
        return found._replace(error=max(found.error, borrowed))

    def _shown(self, value: float, influence: Floats) -> Estimate:
        if not (len(influence) and np.isfinite(influence).all()):
            return Estimate(value, math.inf, 1)
        terms = (influence - influence.mean()) / len(influence)
        found = [_of_sum(value, terms, self.unit, self.ordered)]
        if self.group is not None:
            found.append(_of_sum(value, terms, self.group, ordered=False))
        widest = max(found, key=lambda one: one.margin(0.975))
        if not self.crossed or self.fold is None or not np.ptp(self.fold):
            return widest
        # Such folds' errors are correlated as far as the fits are unstable, which shows between the folds.
        return widest._replace(error=max(widest.error, _of_sum(value, terms, self.fold, ordered=False).error))

    def effective_count(self, values: Floats, weights: Floats) -> float:
        """How many independent rows would tell the weighted mean as well (Korn and Graubard)."""
        totals = np.bincount(self.unit, weights)
        most = float(1 / (totals @ totals))
        centred = values - weights @ values if np.isfinite(values).all() else np.zeros(len(values))
        found = self.estimate(0, len(values) * weights * centred)
        if not (np.ptp(centred) and 0 < found.error < math.inf):
            return most
        independent = Estimate(0, math.sqrt(weights @ centred**2), max(most - 1, 1))
        return min(1 + (independent.margin(0.975) / found.margin(0.975)) ** 2, most)


def _of_sum(value: float, terms: Floats, cluster: Integers, ordered: bool) -> Estimate:
    """The error of a sum of centred `terms`, whose clusters are independent unless they are `ordered`."""
    _, codes, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    count = len(sizes)
    if count < 2:
        return Estimate(value, math.inf, 1)
    # The jackknife, and the count of clusters as if each were one value, allow for unequal sizes.
    share = sizes / len(terms)
    totals = sums(codes, terms, count) / (1 - share) * (count - 1) / count
    freedom = float(np.sum(share**2) ** 2 / np.sum(share**4)) - 1
    spread = float(np.linalg.norm(totals)) / math.sqrt(count - 1)
    if not spread:
        return Estimate(value, 0.0, max(freedom, 1))
    standardized = totals / spread
    inflation = 1.0
    if ordered:
        inflation, of_series = long_run_variance(standardized)
        freedom = min(freedom, of_series)
    skew = np.mean(standardized**3) * math.sqrt(inflation / count)
    # Large values that come in runs skew a mean more. Up to twice as much, by simulations of newsvendors.
    skew *= 2 - 1 / max(inflation, 1)
    return Estimate(
        value=value,
        error=spread * math.sqrt(count * inflation),
        freedom=max(freedom, 1),
        skew=float(np.clip(skew, -1, 1)),
    )
