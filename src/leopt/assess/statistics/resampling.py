"""Resampling of rows, in runs where neighbours in time resemble each other."""

import math

import numpy as np

from leopt.core import Floats, Integers


def block_length(series: Floats) -> int:
    """How long a run must be to keep the dependence in `series`, `(n,)` or `(n, k)` in time order.

    This is the length that is best for a mean under first-order autoregression, at the largest lag-one
    correlation of any column. It is at least `∛n`, which also keeps weak or weekly dependence.
    """
    count = len(series)
    centred = (series - series.mean(axis=0)).reshape(count, -1)
    spread = np.sum(centred**2, axis=0)
    lagged = np.sum(centred[1:] * centred[:-1], axis=0)[spread > 0] / spread[spread > 0]
    rho = min(lagged.max(initial=0.0), 0.99)
    length = max(1.5 * (2 * rho / (1 - rho**2)) ** 2, 1) ** (1 / 3) * count ** (1 / 3)
    return max(min(math.ceil(length), count // 4), 1)


def resample(count: int, rng: np.random.Generator, length: int = 1) -> Integers:
    """`count` positions drawn with replacement, in runs of `length` that wrap around the end."""
    starts = rng.integers(count, size=-(-count // length))
    return (starts[:, None] + np.arange(length)).ravel()[:count] % count


def half_sample(count: int, rng: np.random.Generator, length: int = 1) -> Integers:
    """Half of `count` positions in rising order, each at most once, in runs of about `length` that wrap."""
    runs = max(count // (2 * length), 1) * 2
    run = (np.arange(count) + rng.integers(count)) % count * runs // count
    return np.flatnonzero(rng.permutation(runs)[run] < runs // 2)
