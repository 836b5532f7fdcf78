"""The hat matrix of OLS or ridge. Row `i` has its weight times `H(x, x_i)` in the forecast at `x`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from leopt.core import Floats, Integers
from leopt.core.arrays import dense
from leopt.forecast.regression.least_squares import Decomposition

# Of a decomposition: round figures for seconds of work and 200 MB, beyond which folds are used.
MAX_FLOPS = 2e11
MAX_DENSE_VALUES = 25_000_000
MANY_GROUPS = 100  # below which the whole matrix is decomposed in about the time of a fit


class Hat(ABC):
    """Of one regression. Arrays have a column for each target, or one for all."""

    errors: Floats
    """Of the fit on all rows."""
    diagonal: Floats
    """`H(x_i, x_i)`."""
    coefficients: Floats
    """Of least norm, without the intercept."""

    @abstractmethod
    def pulls(self, rows: Integers) -> Floats:
        """For OLS, the direction in which each of these rows moves the `coefficients`, as `(rows, p)`."""

    @abstractmethod
    def influences(self, X: Any) -> Iterator[Floats]:
        """For each new row `x`, every `H(x, x_i)`."""


def hat_of(
    X: Any, targets: Floats, weights: Floats | None, intercept: bool, penalty: Floats, keep: bool
) -> Hat | None:
    """None if it would take too long. `penalty` has an entry for each target. `influences` needs `keep`."""
    n, p = X.shape
    is_mostly_zeros = sparse.issparse(X) or np.count_nonzero(X) <= n * p / 2
    if p > MANY_GROUPS and is_mostly_zeros and (penalty == penalty[0]).all():
        matrix = sparse.csr_array(X, dtype=np.float64)
        own_weights = np.ones(n) if weights is None else weights
        groups = _exclusive_columns(matrix, own_weights)
        others = p - len(groups)
        if others < len(groups) and n * others <= MAX_DENSE_VALUES:
            return _ByGroups(matrix, targets, own_weights, intercept, penalty[0], groups)
    if n * p * min(n, p) > MAX_FLOPS or p * min(n, p) > MAX_DENSE_VALUES:
        return None
    return _Decomposed(X, targets, weights, intercept, penalty, keep)


class _Decomposed(Hat):
    def __init__(
        self, X: Any, targets: Floats, weights: Floats | None, intercept: bool, penalty: Floats, keep: bool
    ) -> None:
        self._X = X
        self._svd = Decomposition(X, intercept, weights=weights)
        squares = self._svd.singular[:, None] ** 2
        self._shrinkage = squares / (squares + penalty)
        self._constant = intercept / (len(targets) if weights is None else weights.sum())
        self._basis = np.empty((len(targets) * keep, len(squares)))
        self.errors = targets - intercept * np.average(targets, axis=0, weights=weights)
        effects = self._shrinkage * self._svd.project(X, self.errors)
        self.coefficients = self._svd.to_coefficients @ effects
        self.diagonal = np.empty(targets.shape)
        for rows, basis in self._svd.coordinates(X):
            self.errors[rows] -= basis @ effects
            self.diagonal[rows] = self._constant + basis**2 @ self._shrinkage
            if keep:
                self._basis[rows] = basis

    def pulls(self, rows: Integers) -> Floats:
        basis = np.vstack([block for _, block in self._svd.coordinates(self._X[rows])])
        return basis @ self._svd.to_coefficients.T

    def influences(self, X: Any) -> Iterator[Floats]:
        for _, block in self._svd.coordinates(X):
            for point in block:
                yield self._constant + self._basis @ (point[:, None] * self._shrinkage)


def _exclusive_columns(X: Any, weights: Floats) -> Integers:
    """The longest run of columns of which no row uses two, such as the one-hot code of a category."""
    entries = X.sorted_indices().tocoo()
    is_pair = entries.row[1:] == entries.row[:-1]
    columns = np.arange(X.shape[1])
    start = np.where(X.power(2).T @ weights > 0, 0, columns + 1)
    np.maximum.at(start, entries.col[1:][is_pair], entries.col[:-1][is_pair] + 1)
    start = np.maximum.accumulate(start)
    last = int((columns - start).argmax())
    return columns[start[last] : last + 1]


class _ByGroups(Hat):
    """The `groups` are orthogonal columns, so they can be taken out of the others one by one.

    Only the others, with the intercept as their last, are then decomposed.
    """

    def __init__(
        self, X: Any, targets: Floats, weights: Floats, intercept: bool, penalty: float, groups: Integers
    ) -> None:
        n, p = X.shape
        self._X = X
        self._intercept = intercept
        self._groups = groups
        self._others = np.setdiff1d(np.arange(p), groups)
        self._centre = intercept * (X.T @ weights) / weights.sum()
        self._members = X[:, groups]
        self._sizes = self._members.power(2).T @ weights + penalty
        # First the exact part of the shift, which keeps collinear columns exactly so.
        rest = dense(X[:, self._others])
        self._origin = intercept * rest[0]
        rest = np.hstack([rest - self._origin, np.ones((n, int(intercept)))])
        self._means = self._members.T @ (weights[:, None] * rest) / self._sizes[:, None]
        rounding = np.finfo(np.float64).eps * max(n, p) * np.sqrt(weights @ rest**2).max(initial=0)
        rest -= self._members @ self._means

        # Ridge is least squares with a row more for each coefficient.
        shrunk = np.sqrt(penalty) * np.vstack([self._means, np.eye(len(self._others), rest.shape[1])])
        triangle = np.linalg.qr(np.vstack([np.sqrt(weights)[:, None] * rest, shrunk]), mode="r")
        _, singular, directions = np.linalg.svd(triangle)
        kept = singular > rounding
        self._to_coefficients = directions[kept].T / singular[kept]
        self._basis = rest @ self._to_coefficients
        idle = directions[~kept].T
        self._idle = np.linalg.qr(self._joined(np.zeros((len(groups), idle.shape[1])), idle))[0]
        """The directions in which the coefficients change no fitted value."""

        self.errors = targets - intercept * np.average(targets, axis=0, weights=weights)
        by_group = self._members.T @ (weights[:, None] * self.errors) / self._sizes[:, None]
        effects = self._basis.T @ (weights[:, None] * self.errors)
        self.errors -= self._members @ by_group + self._basis @ effects
        self.coefficients = self._least(self._joined(by_group, self._to_coefficients @ effects))
        self.diagonal = (self._members.power(2) @ (1 / self._sizes) + (self._basis**2).sum(axis=1))[:, None]

    def _joined(self, by_group: Floats, of_rest: Floats) -> Floats:
        """Coefficients of the original columns, from those of the groups and of what they leave."""
        coefficients = np.empty((len(self._centre), of_rest.shape[1]))
        coefficients[self._groups] = by_group - self._means @ of_rest
        coefficients[self._others] = of_rest[: len(self._others)]
        return coefficients

    def _least(self, columns: Floats) -> Floats:
        return columns - self._idle @ (self._idle.T @ columns)

    def _solved(self, columns: Floats, constant: float) -> tuple[Floats, Floats]:
        """The normal equations for these right-hand sides: by group, and in the coordinates of the rest."""
        own = columns[self._groups]
        rest = columns[self._others] - constant * self._origin[:, None]
        rest = np.vstack([rest, np.full((int(self._intercept), columns.shape[1]), constant)])
        return own / self._sizes[:, None], self._to_coefficients.T @ (rest - self._means.T @ own)

    def pulls(self, rows: Integers) -> Floats:
        by_group, effects = self._solved((dense(self._X[rows]) - self._centre).T, 0.0)
        return self._least(self._joined(by_group, self._to_coefficients @ effects)).T

    def influences(self, X: Any) -> Iterator[Floats]:
        centre = self._centre[:, None]
        for row in range(X.shape[0]):
            # A fit of least norm is blind to what no row of history has, such as a new category.
            seen = centre + self._least(dense(X[row : row + 1]).T - centre)
            by_group, effects = self._solved(seen, 1.0)
            yield self._members @ by_group + self._basis @ effects
