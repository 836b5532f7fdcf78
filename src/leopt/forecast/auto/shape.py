"""The shape of the errors, in units of their spread: skew, tails, and the pile at zero of a slow seller."""

import math

import numpy as np
from scipy.special import stdtrit

from leopt.core import Floats, Integers

HEIGHTS = np.array([0, 0.5, 1, 2, 4])
"""A shape is kept for each of these heights of the centre above zero, in spreads."""
# Round figures, chosen by judgement.
PRIOR_ERRORS = 15  # Student's shape counts as much as this many errors,
POOLED_ERRORS = 50  # that of all heights as this many of one height,
SHARED_ERRORS = 400  # and that of all entries as this many of one entry
TAIL = 0.1
MAX_ERRORS = 100_000
RUNS = 6  # of rows, whose medians show whether the errors lie to one side for good


class Shape:
    """Quantiles of `errors`, `(n, k)` in spreads, at the levels `(i + 0.5) / count`."""

    def __init__(self, errors: Floats, heights: Floats, weights: Floats, count: int) -> None:
        self.levels = (np.arange(count) + 0.5) / count
        latest = slice(-max(MAX_ERRORS // errors.shape[1], 4 * RUNS), None)
        cells = weights[latest] > 0
        row, entry = np.nonzero(cells)
        order = errors[latest][cells].argsort()
        values = errors[latest][cells][order]
        weights = weights[latest][cells][order]
        shares = _shares(heights[latest][cells][order])
        total = len(values)
        shapes = np.array(
            [self._quantiles(values, weights * (own + POOLED_ERRORS / total)) for own in shares.T]
        )
        median = self._quantiles(values, weights, 0.5)
        runs = row[order] * RUNS // len(cells)
        medians = [self._quantiles(values[runs == run], weights[runs == run], 0.5) for run in np.unique(runs)]
        # A bias that comes and goes says nothing of the next period.
        doubt = np.var(medians) / max(len(medians) - 1, 1) if len(medians) > 2 else np.inf
        shift = median * min(1, 2 * doubt / (median**2 + 1e-300))
        student = 1.15 * stdtrit(min(total + 1, 10), self.levels) * np.sqrt(1 + 2 / total)
        trust = total / (total + PRIOR_ERRORS)
        # The spread was fitted to these errors, so it flatters them. The figures are from simulated coverage.
        optimism = 1 + 5 / (total + 30)
        self._shapes = optimism * (trust * (shapes - shift) + (1 - trust) * student)
        self._own = self._departures(values, weights, shares, entry[order], cells.shape[1], shapes)

    def _quantiles(self, values: Floats, weights: Floats, levels: Floats | float | None = None) -> Floats:
        """Of sorted values. Each stands for a step of 1 / (n + 1), as it does among new ones."""
        reached = (weights.cumsum() - weights / 2 + weights.mean() / 2) / (weights.sum() + weights.mean())
        levels = self.levels if levels is None else levels
        # Beyond the farthest errors, each tail falls exponentially, at the rate of its outer tenth.
        low, lower, upper, high = np.interp(
            [TAIL / math.e, TAIL, 1 - TAIL, 1 - TAIL / math.e], reached, values
        )
        below = (lower - low) * np.log(np.minimum(levels / reached[0], 1))
        above = (high - upper) * np.log(np.maximum((1 - reached[-1]) / (1 - levels), 1))
        return np.asarray(np.interp(levels, reached, values) + below + above)

    def _departures(
        self, values: Floats, weights: Floats, shares: Floats, entry: np.ndarray, entries: int, shapes: Floats
    ) -> Floats:
        """How the shape of each entry with many errors differs from the rest's, `(k, count)`."""
        own = np.zeros((entries, len(self.levels)))
        counts = np.bincount(entry, minlength=entries)
        by_entry = np.split(entry.argsort(kind="stable"), counts.cumsum()[:-1])
        for one in np.flatnonzero(counts > SHARED_ERRORS / 4) if entries > 1 else ():
            cells = by_entry[one]
            difference = self._quantiles(values[cells], weights[cells]) - shares[cells].mean(axis=0) @ shapes
            own[one] = (difference - np.median(difference)) * counts[one] / (counts[one] + SHARED_ERRORS)
        return own

    def at(self, heights: Floats, entries: Integers | slice) -> Floats:
        """For these entries at these heights, the rising quantiles `(count, entries)`."""
        return np.sort(_shares(heights) @ self._shapes + self._own[entries], axis=1).T


def _shares(heights: Floats) -> Floats:
    """How much of each kept shape these heights take."""
    return np.column_stack([np.interp(heights, HEIGHTS, one) for one in np.eye(len(HEIGHTS))])
