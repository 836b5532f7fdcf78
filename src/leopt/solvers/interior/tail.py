"""The last columns of the first stage's factor, which LAPACK takes if they are many and nearly full."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from leopt.core import Booleans, Floats
from leopt.solvers.interior.elimination import Columns

_LEAST_SIZE = 200  # below it, the compiled loops are as fast
_FILLED = 0.5
# Of the diagonal, added in turn until rounding leaves every pivot positive.
_SHIFTS = (1e-14, 1e-12, 1e-10, 1e-8, 1e-4)


def tail_size(pattern: Any) -> int:
    """How many columns, of this factor without a border."""
    sizes = np.arange(pattern.shape[1], 0, -1)
    is_dense = (np.diff(pattern.indptr) >= _FILLED * (sizes - 1)) & (sizes >= _LEAST_SIZE)
    is_dense &= pattern.nnz - pattern.indptr[:-1] >= _FILLED * sizes**2 / 2
    return int(sizes[is_dense].max(initial=0))


class Tail:
    """Cholesky's method on its variables, and then on what they leave of its rows.

    `pattern` is its lower triangle, counted from its first node.
    """

    def __init__(self, pattern: Columns, is_row: Booleans) -> None:
        is_row = np.append(is_row, [False, True])  # two idle nodes, since LAPACK refuses empty matrices
        self._order = np.argsort(is_row, kind="stable")
        self._variables = int((~is_row).sum())
        place = np.argsort(self._order)
        ends = (
            np.append(place[pattern.row], place[-2:]),
            np.repeat(place, np.append(np.diff(pattern.start), [1, 1])),
        )
        self._cells = np.minimum(*ends) * len(place) + np.maximum(*ends)

    def factorize(self, entries: Floats) -> None:
        size = len(self._order)
        split = self._variables
        flat = np.zeros(size**2)
        flat[self._cells] = np.append(entries, [-1.0, 1.0])
        lower = flat.reshape(size, size).T
        self._of_variables = _cholesky(-lower[:split, :split])
        self._coupling = solve_triangular(
            self._of_variables, lower[split:, :split].T, lower=True, check_finite=False
        )
        self._of_rows = _cholesky(lower[split:, split:] + self._coupling.T @ self._coupling)

    def solve(self, right: Floats) -> Floats:
        of_variables, of_rows = np.split(np.pad(right, (0, 2))[self._order], [self._variables])
        half = solve_triangular(self._of_variables, of_variables, lower=True, check_finite=False)
        duals = cho_solve((self._of_rows, True), of_rows + half @ self._coupling, check_finite=False)
        values = solve_triangular(
            self._of_variables, self._coupling @ duals - half, trans="T", lower=True, check_finite=False
        )
        found = np.empty(len(self._order))
        found[self._order] = np.append(values, duals)
        return found[:-2]


def _cholesky(matrix: Floats) -> Floats:
    """From the lower triangle, which is changed. NaN if there is none, which stalls the method."""
    diagonal = abs(matrix.diagonal())
    for shift in _SHIFTS:
        np.fill_diagonal(matrix, diagonal * (1 + shift))
        factor, failure = lapack.dpotrf(matrix, lower=True, clean=False)
        if not failure:
            return np.asarray(factor)
    return np.full_like(matrix, np.nan)
