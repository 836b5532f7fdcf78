"""Generated demand whose true distribution is known, so that any decision can be scored against it."""

import numpy as np

from leopt.core import Floats, InputError, Normal, Seed

NOISE = 5.0


class Demand:
    """`Y_j = α_j + Σ β_jl X_l^power + N(0, 5²)`, summed over the first three of the `features`.

    The other features matter only through their correlation with those three. One seed gives the same
    α and β for every `power` and number of `features`.
    """

    def __init__(self, power: float = 1, features: int = 10, customers: int = 30, seed: Seed = 0) -> None:
        if features < 3:
            raise InputError(f"Demand depends on three features, so there cannot be only {features}.")
        rng = np.random.default_rng(seed)
        self.power = power
        self.intercept = rng.normal(50, 5, customers)
        self.slopes = np.array([[10], [5], [2]]) + rng.uniform(-4, 4, (3, customers))
        self.factor = _correlation_factor(features, rng)

    def features(self, n: int, rng: Seed = None) -> Floats:
        """`(n, features)` magnitudes of correlated standard normals."""
        return np.abs(np.random.default_rng(rng).standard_normal((n, len(self.factor))) @ self.factor.T)

    def history(self, n: int, rng: Seed = None) -> tuple[Floats, Floats]:
        """`(n, features)` features, and the `(n, customers)` demand that came with them."""
        rng = np.random.default_rng(rng)
        X = self.features(n, rng)
        return X, rng.normal(self._mean(X), NOISE)

    def given(self, x: Floats) -> Normal:
        """The true distribution of demand at one row of features."""
        return Normal(self._mean(np.ravel(x)), NOISE)

    def _mean(self, X: Floats) -> Floats:
        return self.intercept + X[..., :3] ** self.power @ self.slopes


def _correlation_factor(size: int, rng: np.random.Generator) -> Floats:
    """The Cholesky factor of a random correlation matrix, from random partial correlations (a C-vine)."""
    factor = np.zeros((size, size))
    for row in range(size):  # row by row, so that more features extend the matrix of fewer
        partial = np.append(2 * rng.beta(2, 2, row) - 1, 1)
        unexplained = np.cumprod(np.append(1, 1 - partial[:-1] ** 2))
        factor[row, : row + 1] = partial * np.sqrt(unexplained)
    return factor
