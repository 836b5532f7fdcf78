"""Standard errors for held-out values that are not independent."""

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import dct

from leopt.assess.statistics.resampling import block_length
from leopt.core import Booleans, Estimate, Floats, Integers, sums


class Dependence(NamedTuple):
    """What `n` held-out values have in common. Each array has shape `(n,)`."""

    unit: Integers
    """The row or date behind each value. Repeated splits hold one out several times."""
    fold: Integers
    group: Integers | None = None
    ordered: bool = False
    """Whether the units are numbered in time order, so that neighbours resemble each other."""
    shared: float = 0.0
    """Held-out rows over one fold's training rows, where several folds share their training data."""

    def take(self, rows: Booleans) -> "Dependence":
        group = None if self.group is None else self.group[rows]
        return self._replace(unit=self.unit[rows], fold=self.fold[rows], group=group)

    def estimate(self, value: float, influence: Floats) -> Estimate:
        """`value` with its error, given each row's `influence` on it: for a mean, the row less the mean."""
        if not (len(influence) and np.isfinite(influence).all()):
            return Estimate(value, math.inf, 1)
        terms = (influence - influence.mean()) / len(influence)
        found = [_in_time(terms, self.unit) if self.ordered else _clustered(terms, self.unit)]
        if self.group is not None:
            found.append(_clustered(terms, self.group))
        variance, freedom = max(
            found, key=lambda pair: Estimate(0, math.sqrt(pair[0]), pair[1]).margin(0.975)
        )
        if self.shared:
            # Nadeau and Bengio's term for the training data, which here at most doubles the variance.
            variance *= 1 + min(self.shared, 1)
            between = _clustered(terms, self.fold)[0]  # where an unstable fit shows
            variance = max(variance, between) if math.isfinite(between) else variance
        return Estimate(value, math.sqrt(variance), freedom)


def _clustered(terms: Floats, cluster: Integers) -> tuple[float, float]:
    """The variance of a sum whose clusters are independent, and its degrees of freedom."""
    _, codes, sizes = np.unique(cluster, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return math.inf, 1
    # The jackknife, and the count of clusters as if each were one value, allow for unequal sizes.
    count = len(sizes)
    share = sizes / len(terms)
    variance = np.sum((sums(codes, terms, count) / (1 - share)) ** 2) * (count - 1) / count
    return float(variance), max(float(np.sum(share**2) ** 2 / np.sum(share**4)) - 1, 1)


def _in_time(terms: Floats, time: Integers) -> tuple[float, float]:
    """The same for a series, from its slowest cosine waves: each spans several blocks of dependent rows."""
    times, codes = np.unique(time, return_inverse=True)
    if len(times) < 3:
        return _clustered(terms, time)
    totals = sums(codes, terms, len(times))
    waves = max(len(times) // (2 * block_length(totals)), 2)
    return float(len(times) * np.mean(dct(totals, norm="ortho")[1 : waves + 1] ** 2)), waves
