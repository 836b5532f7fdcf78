"""A few equally likely rows that stand for many."""

import numpy as np

from leopt.core import Floats

OUTCOMES = 100  # of one period. SDDP's work grows with them, and they resolve a 99% service level.
_TRIALS = 20  # a round figure: the best of these has about half the error in its correlations


def condensed(rows: Floats, count: int = OUTCOMES) -> Floats:
    """At most `count` rows with the same means and variances, and nearly the same quantiles and correlations.

    Each column holds the means of its own equal slices. They are paired as in a sample of the rows.
    """
    if len(rows) <= count:
        return rows
    mean = rows.mean(axis=0)
    spread = rows.std(axis=0)
    totals = np.vstack([np.zeros_like(mean), np.sort(rows - mean, axis=0).cumsum(axis=0)])
    edges = np.linspace(0, len(rows), count + 1)
    slices = np.diff([np.interp(edges, np.arange(len(totals)), total) for total in totals.T]).T
    slices /= np.maximum(slices.std(axis=0), 1e-300)
    if rows.shape[1] > 1:
        slices = _paired(slices, (rows - mean) / np.maximum(spread, 1e-300))
    return np.asarray(np.clip(mean + spread * slices, rows.min(axis=0), rows.max(axis=0)))


def _paired(slices: Floats, standard: Floats) -> Floats:
    wanted = standard.T @ standard / len(standard)
    rng = np.random.default_rng(0)
    samples = np.empty((_TRIALS, *slices.shape))
    for sample in samples:
        sample[:] = standard[rng.choice(len(standard), len(slices), replace=False)]
        sample += 1e-9 * rng.random(sample.shape)  # breaks ties
    trials = np.take_along_axis(slices[None], samples.argsort(axis=1).argsort(axis=1), axis=1)
    misses = np.square(trials.mT @ trials / len(slices) - wanted).sum(axis=(1, 2))
    return np.asarray(trials[misses.argmin()])
