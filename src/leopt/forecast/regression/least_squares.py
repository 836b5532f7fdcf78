"""One decomposition of a design matrix, from which leverages and coefficient errors follow."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leopt.core import Floats
from leopt.core.arrays import dense

BLOCK_ROWS = 4096  # a tall or sparse matrix is never copied whole


class Decomposition:
    """The thin SVD `U S V'` of an `(n, p)` matrix, centred if there is an intercept. `U` is not stored.

    Singular values below `cutoff` times the largest count as zero; by default, those that are rounding.
    With `weights`, the mean is weighted, and the columns of `U` are orthonormal under them.
    """

    def __init__(
        self, X: Any, intercept: bool = True, cutoff: float | None = None, weights: Floats | None = None
    ) -> None:
        n, p = X.shape
        self._weights = weights
        self._origin = np.zeros(p)
        self._mean = np.zeros(p)
        if intercept:
            # First the exact part of the shift, which keeps collinear columns exactly so.
            self._origin = next(self._blocks(X[:1]))[1][0]
            sums = [self._weighted(block, rows).sum(axis=0) for rows, block in self._blocks(X)]
            self._mean = np.sum(sums, axis=0) / (n if weights is None else weights.sum())
        triangle: Any = np.zeros((0, p))
        for rows, block in self._blocks(X):
            triangle = np.linalg.qr(np.vstack([triangle, self._weighted(block, rows, 0.5)]), mode="r")
        _, singular, directions = np.linalg.svd(triangle, full_matrices=False)
        kept = singular > (cutoff or np.finfo(np.float64).eps * max(n, p)) * singular.max(initial=0)
        self.singular: Floats = singular[kept]
        self.to_coefficients: Floats = directions[kept].T / self.singular
        """`V / S`, of shape `(p, rank)`."""

    @property
    def centre(self) -> Floats:
        return self._origin + self._mean

    def coordinates(self, X: Any) -> Iterator[tuple[slice, Floats]]:
        """Blocks of rows and their `(rows, rank)` coordinates, which are `U` for the decomposed matrix."""
        return ((rows, block @ self.to_coefficients) for rows, block in self._blocks(X))

    def project(self, X: Any, Y: Floats) -> Floats:
        """`U' Y`, of shape `(rank, k)`, given the decomposed matrix again."""
        return np.sum(
            [basis.T @ self._weighted(Y[rows], rows) for rows, basis in self.coordinates(X)], axis=0
        )

    def _weighted(self, block: Floats, rows: slice, power: float = 1) -> Floats:
        return block if self._weights is None else block * self._weights[rows, None] ** power

    def _blocks(self, X: Any) -> Iterator[tuple[slice, Floats]]:
        for start in range(0, X.shape[0], BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            yield rows, dense(X[rows]).astype(np.float64, copy=False) - self._origin - self._mean


def least_squares_with_doubt(design: Floats, values: Floats) -> tuple[Floats, Floats]:
    """The coefficients, and a root of their covariance under errors of variance one, `(p, rank)`."""
    left, lengths, right = np.linalg.svd(design, full_matrices=False)
    is_used = lengths > 1e-10 * lengths.max(initial=0)
    root = right[is_used].T / lengths[is_used]
    return root @ (values @ left[:, is_used]), root


def tuned_ridge(X: Floats, Y: Floats, penalties: Floats, weights: Floats | None = None) -> Floats:
    """The slopes `(p, k)` beside a free intercept, with each target's penalty of least leave-one-out error.

    scikit-learn's `RidgeCV` gives the same, but takes ten times as long on the many small fits of a long
    table.
    """
    weights = np.ones(len(X)) if weights is None else weights
    root = np.sqrt(weights)[:, None]
    Y = root * (Y - np.average(Y, axis=0, weights=weights))
    X = root * (X - np.average(X, axis=0, weights=weights))
    basis, singular, directions = np.linalg.svd(X, full_matrices=False)
    effects = basis.T @ Y
    shrinkage = singular**2 / (singular**2 + penalties[:, None])
    leverage = weights / weights.sum() + shrinkage @ basis.T**2
    errors = (Y - basis @ (shrinkage[:, :, None] * effects)) / (1 - leverage)[:, :, None]
    best = penalties[np.square(errors).sum(axis=1).argmin(axis=0)]
    return np.asarray(directions.T @ (effects * singular[:, None] / (singular[:, None] ** 2 + best)))
