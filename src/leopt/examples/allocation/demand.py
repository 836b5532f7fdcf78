"""Generated demand whose true distribution is known, so that any decision can be scored against it."""

import numpy as np

from leopt.core import Floats, InputError, Normal, Seed
from leopt.core.distributions.base import generator

NOISE = 5.0
POOL = 100  # fewer features are the first of this many, so settings that differ in them share their demand


class Demand:
    """`Y_j = α_j + Σ β_jl X_l^power + N(0, 5²)`, summed over the first three of the `features`.

    The other features matter only through their correlation with those three. One seed gives the same
    α, β and correlations for every `power` and for up to 100 `features`.
    """

    def __init__(self, power: float = 1, features: int = 10, customers: int = 30, seed: Seed = 0) -> None:
        if features < 3:
            raise InputError(f"Demand depends on three features, so there cannot be only {features}.")
        rng = generator(seed)
        self.power = power
        self.intercept = rng.normal(50, 5, customers)
        self.slopes = np.array([[10], [5], [2]]) + rng.uniform(-4, 4, (3, customers))
        self.factor = _correlation_factor(max(features, POOL), rng)[:features]

    def features(self, n: int, rng: Seed = None) -> Floats:
        """`(n, features)` magnitudes of correlated standard normals."""
        return np.abs(generator(rng).standard_normal((n, self.factor.shape[1])) @ self.factor.T)

    def history(self, n: int, rng: Seed = None) -> tuple[Floats, Floats]:
        """`(n, features)` features, and the `(n, customers)` demand that came with them."""
        rng = generator(rng)
        X = self.features(n, rng)
        return X, rng.normal(self._mean(X), NOISE)

    def given(self, x: Floats) -> Normal:
        """The true distribution of demand at one row of features."""
        return Normal(self._mean(np.ravel(x)), NOISE)

    def _mean(self, X: Floats) -> Floats:
        return self.intercept + X[..., :3] ** self.power @ self.slopes


def _correlation_factor(size: int, rng: np.random.Generator) -> Floats:
    """`F` such that `F Fᵀ` is a random correlation matrix, built from partial correlations (a vine)."""
    factor = np.zeros((size, size))
    for row in range(size):
        partial = np.append(2 * rng.beta(2, 2, row) - 1, 1)
        unexplained = np.cumprod(np.append(1, 1 - partial[:-1] ** 2))
        factor[row, : row + 1] = partial * np.sqrt(unexplained)
    return rng.permutation(factor)  # a vine's first variables are unlike its last
