"""Small samples that stand in well for a normal distribution."""

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from leopt.core import Floats

SAMPLES = 1024  # a power of two, at which Sobol points are most even


def standard_normal(samples: int, dimension: int, seed: int) -> Floats:
    """A scrambled Sobol sample of shape `(samples, dimension)` with mean zero and unit variances.

    With at least two points per dimension, the columns are exactly uncorrelated too.
    """
    rng = np.random.default_rng(seed)
    if dimension <= samples / 2:
        engine = qmc.Sobol(dimension, seed=rng)
        uniform = engine.random_base2(int(samples - 1).bit_length())[:samples]
    else:  # so few Sobol points have columns that nearly repeat each other
        uniform = qmc.LatinHypercube(dimension, seed=rng).random(samples)
    points = ndtri(np.maximum(uniform, 2.0**-31))
    points -= points.mean(axis=0)
    if dimension > samples / 2:
        return points / points.std(axis=0)
    left, _, right = np.linalg.svd(points, full_matrices=False)
    return np.sqrt(samples) * left @ right  # the nearest sample with that covariance


def covariance_root(errors: Floats, freedom: float) -> Floats:
    """`R` with `R' R = errors' errors / freedom`, also where that is singular. Shape `(min(n, k), k)`."""
    root = np.linalg.qr(errors, mode="r") / np.sqrt(freedom)
    return root * np.where(np.diag(root) < 0, -1, 1)[:, None]


def normal_like(errors: Floats, samples: int, seed: int, weights: Floats | None = None) -> Floats:
    """A normal sample of shape `(samples, k)` with the mean and covariance of the `(n, k)` errors."""
    mean = np.average(errors, axis=0, weights=weights)
    if weights is None:
        root = covariance_root(errors - mean, max(len(errors) - 1, 1))
    else:  # unbiased whatever their unit
        shares = weights / weights.sum()
        root = covariance_root((errors - mean) * np.sqrt(shares)[:, None], 1 - shares @ shares or 1)
    return mean + standard_normal(samples, len(root), seed) @ root
