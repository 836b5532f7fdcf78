"""How far simulated values are from the real ones of the same rows, and whether chance explains that.

The tests in `validation` take rows as independent, and F takes them as normal. They also reject any model
once there are enough rows. So a rejection counts only if the measure here is both clear and large.
"""

import math
from typing import NamedTuple

import numpy as np

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.validation import MAX_BINS, rounded
from leopt.core import Floats

TOLERANCE = 0.1  # a smaller misfit fails no test. A round figure, chosen by judgement.


class Misfit(NamedTuple):
    size: float = math.nan
    p: float = math.nan
    """From a test that is paired by row, and allows for the rows' dependence and for long tails."""


def of_mean(one: Floats, other: Floats, dependence: Dependence) -> Misfit:
    """The difference of the means, in the larger standard deviation."""
    one, other, dependence = _paired(one, other, dependence)
    return _misfit(one - other, max(one.std(), other.std()), dependence) if len(one) else Misfit()


def of_spread(one: Floats, other: Floats, dependence: Dependence) -> Misfit:
    """The difference of the mean distances from the median, over the larger (Brown and Forsythe)."""
    one, other, dependence = _paired(one, other, dependence)
    if not len(one):
        return Misfit()
    one = np.abs(one - np.median(one))
    other = np.abs(other - np.median(other))
    return _misfit(one - other, max(one.mean(), other.mean()), dependence)


def of_distribution(one: Floats, other: Floats, dependence: Dependence) -> Misfit:
    """The widest gap between the distribution functions, at the deciles of any column of `(n, k)` tables."""
    one, other, dependence = _paired(one.reshape(len(one), -1), other.reshape(len(one), -1), dependence)
    if not len(one):
        return Misfit()
    edges = np.quantile(np.r_[one, other], np.arange(1, MAX_BINS) / MAX_BINS, axis=0)
    gaps = np.array([(one <= edge).mean(axis=0) - (other <= edge).mean(axis=0) for edge in edges])
    at = np.unravel_index(np.abs(gaps).argmax(), gaps.shape)
    size, p = _misfit(1.0 * (one[:, at[1]] <= edges[at]) - (other[:, at[1]] <= edges[at]), 1, dependence)
    return Misfit(size, min(p * gaps.size, 1))


def _paired(one: Floats, other: Floats, dependence: Dependence) -> tuple[Floats, Floats, Dependence]:
    rows = np.asarray(np.isfinite(np.c_[one, other]).all(axis=1))
    one, other = rounded(one[rows], other[rows])
    return one, other, dependence.take(rows)


def _misfit(differences: Floats, unit: float, dependence: Dependence) -> Misfit:
    value = float(differences.mean())
    p = dependence.estimate(value, differences).p
    if not unit:
        return Misfit(size=math.inf if value else 0.0, p=p)
    return Misfit(size=float(abs(value) / unit), p=p)
