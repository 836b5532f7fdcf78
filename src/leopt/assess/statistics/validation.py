"""Deng, Liu and Sen's tests of whether two samples are alike. All but the last skip infinite values."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from leopt.core import Floats

ROUNDING = 1e-9  # relative to the values' size
MAX_BINS = 10  # deciles
MIN_PER_BIN = 5  # the usual least expected count for a chi-square test


class Statistic(NamedTuple):
    statistic: float = math.nan
    p: float = math.nan
    """NaN where there are too few values to test."""


_ALIKE = Statistic(0.0, 1.0)


def _finite(*samples: Floats) -> list[Floats]:
    return rounded(*(sample[np.isfinite(sample)] for sample in samples))


def rounded(*samples: Floats) -> list[Floats]:
    """Values that differ by a solver's rounding alone become ties. Each column has its own scale."""
    pooled = np.abs(np.concatenate(samples))
    step = 2.0 ** np.frexp(ROUNDING * pooled.max(axis=0, initial=0.0, where=np.isfinite(pooled)))[1]
    return [np.round(sample / step) * step for sample in samples]


def same_distribution(one: Floats, other: Floats) -> Statistic:
    """Chi-square on bins that hold equal shares of the pooled values. The sizes may differ."""
    samples = _finite(one, other)
    bins = min(min(map(len, samples)) // MIN_PER_BIN, MAX_BINS)
    if bins < 2:
        return Statistic()
    pooled = np.concatenate(samples)
    # By mid-ranks, a value that many rows share stays in one bin.
    bin_of = ((stats.rankdata(pooled) - 0.5) * bins / len(pooled)).astype(int)
    counts = stats.contingency.crosstab(np.arange(len(pooled)) < len(samples[0]), bin_of).count
    result = stats.chi2_contingency(counts, correction=False)
    return Statistic(float(result.statistic), float(result.pvalue))


def same_errors(one: Floats, other: Floats) -> Statistic:
    """Chi-square on each column of two `(n, k)` tables: the worst of them, with Bonferroni's correction."""
    worst = min(map(same_distribution, one.T, other.T), key=lambda found: found.p)
    return Statistic(worst.statistic, float(np.minimum(worst.p * one.shape[1], 1)))


def same_mean(one: Floats, other: Floats) -> Statistic:
    """Welch's t, as a magnitude."""
    samples = _finite(one, other)
    if min(map(len, samples)) < 2:
        return Statistic()
    if not any(map(np.ptp, samples)):
        return _ALIKE if samples[0][0] == samples[1][0] else Statistic(math.inf, 0.0)
    moments = [number for sample in samples for number in (sample.mean(), sample.std(ddof=1), len(sample))]
    result = stats.ttest_ind_from_stats(*moments, equal_var=False)
    return Statistic(abs(float(result.statistic)), float(result.pvalue))


def same_variance(one: Floats, other: Floats) -> Statistic:
    """The two-sided F test on the variance of `one` over that of `other`."""
    one, other = _finite(one, other)
    if min(len(one), len(other)) < 2:
        return Statistic()
    if not np.ptp(other):
        return Statistic(math.inf, 0.0) if np.ptp(one) else Statistic(1.0, 1.0)
    ratio = float(one.var(ddof=1) / other.var(ddof=1))
    law = stats.f(len(one) - 1, len(other) - 1)
    return Statistic(ratio, float(2 * min(law.cdf(ratio), law.sf(ratio))))


def same_ranks(one: Floats, other: Floats) -> Statistic:
    """Kruskal and Wallis's test, which ignores that the values come in pairs."""
    samples = rounded(one, other)
    if len(np.unique(np.concatenate(samples))) < 2:
        return _ALIKE
    result = stats.kruskal(*samples)
    return Statistic(float(result.statistic), float(result.pvalue))
