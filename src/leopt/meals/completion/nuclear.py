"""Minimize `|P(M - offsets - X)|² / 2 + penalty |X|_*`, where P keeps the stored entries of a sparse M.

This is soft-impute with momentum. The filled matrix is sparse plus low-rank, so it is only ever multiplied,
and one step of subspace iteration from the last basis stands in for its singular value decomposition.
An iteration costs about `entries × rank + (users + items) × rank²`. Once the rank nears the matrix's
short side, the factors are as large as the matrix itself, and the step is taken exactly on its dense form.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from leopt.core import Floats
from leopt.meals.completion.offsets import Offsets

_SPARE = 10  # directions beyond the rank, from which it can grow
_CHECK_EVERY = 5  # iterations: a check of the gap costs a sparse product, and a later one overshoots
_NOISE = 1e-7  # of the largest singular value: they come from squares, so smaller ones are rounding
_CACHED = 1 << 15  # numbers that a gather may hold
_GATHER_COST = 8  # measured: gathering one entry takes as long as this many of a dense product


class LowRank(NamedTuple):
    """`left @ diag(values) @ right.T`, with orthonormal columns on both sides."""

    left: Floats
    values: Floats
    right: Floats

    @classmethod
    def zero(cls, rows: int, columns: int) -> LowRank:
        return cls(np.zeros((rows, 0)), np.zeros(0), np.zeros((columns, 0)))

    def transposed(self) -> LowRank:
        return LowRank(self.right, self.values, self.left)

    def times(self, block: Floats, weight: float) -> Floats:
        return self.left @ (weight * self.values[:, None] * (self.right.T @ block))

    def at(self, rows: Any, columns: Any) -> Floats:
        left = self.left * self.values
        if len(left) * len(self.right) <= _GATHER_COST * len(rows):
            return (left @ self.right.T)[rows, columns]
        found = np.empty(len(rows))
        step = _CACHED // max(len(self.values), 1) + 1
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            np.vecdot(left.take(rows[part], 0), self.right.take(columns[part], 0), out=found[part])
        return found


class Minimum(NamedTuple):
    matrix: LowRank
    objective: float
    gap: float
    """The duality gap, relative to the objective."""
    iterations: int


def spectral_norm(matrix: Any, rng: np.random.Generator, tolerance: float = 1e-9) -> float:
    wide = matrix if matrix.shape[0] <= matrix.shape[1] else matrix.T
    side = wide.shape[0]
    tall = wide.T
    if side <= 4 * _SPARE:
        return math.sqrt(linalg.eigvalsh((wide @ tall).toarray())[-1])
    if not wide.data.any():
        return 0.0
    gram = LinearOperator((side, side), lambda vector: wide @ (tall @ vector), dtype=float)
    start = rng.standard_normal(side)
    return math.sqrt(eigsh(gram, 1, v0=start, ncv=4 * _SPARE, tol=tolerance, return_eigenvectors=False)[0])


class NuclearNormProblem:
    """The problem for one matrix, in coordinates without repeats. Each solve starts from the last one."""

    def __init__(self, observed: Any, offsets: bool, max_rank: int | None, rng: np.random.Generator) -> None:
        # Factorizations happen on the short side, which is made the columns.
        self._is_flipped = observed.shape[0] < observed.shape[1]
        self._observed = sparse.csr_array(observed.T if self._is_flipped else observed)
        self._rows = self._observed.tocoo(copy=False).row
        columns = self._observed.indices
        coordinates = (columns, self._rows) if self._is_flipped else (self._rows, columns)
        self.offsets = Offsets(self._observed.data, coordinates, observed.shape, offsets)
        self._max_rank = max_rank or min(observed.shape)
        self._rng = rng
        self._estimate = LowRank.zero(*self._observed.shape)
        self._basis = self._estimate.right

    def largest_penalty(self) -> float:
        """From this one up, the solution is zero. To be asked before any solve."""
        return spectral_norm(self._sparse(self._residual(self._estimate)), self._rng)

    def start_from(self, matrix: LowRank) -> None:
        self._estimate = matrix.transposed() if self._is_flipped else matrix
        self._basis = self._estimate.right

    def solve(self, penalty: float, tolerance: float, max_iter: int, prove: bool = True) -> Minimum:
        """Stops at a relative duality gap of `tolerance`, which is only estimated without `prove`."""
        previous = self._estimate
        before = residual = self._residual(previous)
        objective = math.inf
        streak = 0
        gap = math.inf
        for iteration in range(1, max_iter + 1):
            momentum = streak / (streak + 3)  # Nesterov's, restarted when the objective rises
            current = self._estimate
            self._step(previous, momentum, residual + momentum * (residual - before), penalty)
            previous = current
            before = residual
            residual = self._residual(self._estimate)
            cost = penalty * self._estimate.values.sum() + self.offsets.cost()
            last = objective
            objective = float(residual @ residual / 2 + cost)
            streak = streak + 1 if objective <= last else 0
            # A rank that is held down leaves a gap that never closes.
            is_held = len(self._estimate.values) == self._max_rank < min(self._observed.shape)
            is_last = iteration == max_iter or (is_held and abs(last - objective) <= tolerance**2 * objective)
            if iteration % _CHECK_EVERY and not is_last:
                continue
            errors = self._sparse(residual)
            image = errors @ self._basis
            gap = self._gap(residual, penalty, objective, math.sqrt(linalg.eigvalsh(image.T @ image)[-1]))
            if prove and (gap <= tolerance or is_last):
                norm = spectral_norm(errors, self._rng, tolerance / 10)
                gap = self._gap(residual, penalty, objective, norm)
            if gap <= tolerance or is_last:
                break
        matrix = self._estimate.transposed() if self._is_flipped else self._estimate
        return Minimum(matrix=matrix, objective=float(objective), gap=gap, iterations=iteration)

    def _residual(self, estimate: LowRank) -> Floats:
        return self.offsets.absorb(self._observed.data - estimate.at(self._rows, self._observed.indices))

    def _sparse(self, values: Floats) -> Any:
        return sparse.csr_array((values, self._observed.indices, self._observed.indptr), self._observed.shape)

    def _step(self, previous: LowRank, momentum: float, residual: Floats, penalty: float) -> None:
        """Fill the unobserved entries from the extrapolated estimate, and shrink the singular values."""
        errors = self._sparse(residual)
        parts = (self._estimate, 1 + momentum), (previous, -momentum)

        def filled(block: Floats, transposed: bool = False) -> Floats:
            product = (errors.T if transposed else errors) @ block
            for part, weight in parts:
                product += (part.transposed() if transposed else part).times(block, weight)
            return product

        side = len(self._basis)
        rank = len(self._estimate.values)
        width = min(rank + max(_SPARE, rank // 5), side)
        if 2 * width >= side:
            basis = np.eye(side)
            image = errors.toarray()
            for part, weight in parts:
                image += part.left @ (weight * part.values * part.right).T
        else:
            start = self._basis[:, :width]
            start = np.hstack([start, self._rng.standard_normal((side, width - start.shape[1]))])
            basis = linalg.qr(filled(filled(start), transposed=True), mode="economic", check_finite=False)[0]
            image = filled(basis)
        squares, turn = np.linalg.eigh(image.T @ image)
        values = np.sqrt(np.maximum(squares[::-1], 0.0))
        turn = turn[:, ::-1]
        rank = min(int((values > max(penalty, _NOISE * values[0])).sum()), self._max_rank)
        self._basis = basis @ turn
        left = image @ (turn[:, :rank] / values[:rank])
        self._estimate = LowRank(left, values[:rank] - penalty, self._basis[:, :rank].copy())

    def _gap(self, residual: Floats, penalty: float, objective: float, norm: float) -> float:
        """The residual, scaled to a spectral norm within the penalty, is a point of the dual."""
        scale = penalty / norm if norm > penalty else 1.0
        linear = residual @ (self._observed.data - self.offsets.mean)
        dual = scale * linear - scale**2 * (residual @ residual / 2 + self.offsets.dual_cost(residual))
        return max(float(1 - dual / objective), 0.0) if objective else 0.0
