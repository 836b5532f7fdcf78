"""Vectors and sparse matrices whose entries are affine in the uncertain vector ξ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from leopt.core.arrays import Booleans, Floats, Integers, sums


def _no_indices() -> Integers:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Affine:
    """The vector `base`, plus `coefficient[t] * ξ[entry[t]]` at position `slot[t]` for each term `t`.

    Terms come in any order and may repeat. An infinite `base` (an absent bound) has none.
    """

    base: Floats
    slot: Integers = field(default_factory=_no_indices)
    entry: Integers = field(default_factory=_no_indices)
    coefficient: Floats = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def constant(values: ArrayLike) -> Affine:
        return Affine(np.array(values, dtype=np.float64, ndmin=1))

    @staticmethod
    def join(parts: Sequence[Affine]) -> Affine:
        """The parts end to end."""
        starts = np.cumsum([0, *map(len, parts)])
        return Affine(
            np.concatenate([part.base for part in parts]),
            np.concatenate([part.slot + start for part, start in zip(parts, starts, strict=False)]),
            np.concatenate([part.entry for part in parts]),
            np.concatenate([part.coefficient for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.base)

    @property
    def is_uncertain(self) -> bool:
        return len(self.slot) > 0

    @property
    def varies(self) -> Booleans:
        """Which entries are uncertain."""
        return np.bincount(self.slot, minlength=len(self)) > 0

    def at(self, xi: Floats) -> Floats:
        """The values at one ξ of shape `(k,)`, or a row of them for each row of an `(n, k)` array."""
        if xi.ndim == 1 and not self.is_uncertain:
            return self.base + 0.0
        if xi.ndim == 2 and self._has_distinct_slots:
            values = np.tile(self.base, (len(xi), 1))
            values[:, self.slot] += self.coefficient * xi[:, self.entry]
            return values
        values = sums(self.slot, self.coefficient * xi[..., self.entry], len(self))
        values += self.base
        return values

    def columns(self, outcomes: Floats) -> Floats:
        """A column of values for each row of `outcomes` or, if nothing is uncertain, one for all."""
        if not self.is_uncertain:
            return self.base[:, None]
        if not self._has_distinct_slots:
            return self.at(outcomes).T
        values = np.empty((len(self), len(outcomes)))
        values[:] = self.base[:, None]
        terms = outcomes.T[self.entry]
        terms *= self.coefficient[:, None]
        terms += self.base[self.slot, None]
        values[self.slot] = terms
        return values

    @property
    def _has_distinct_slots(self) -> bool:
        return len(self.slot) < 2 or bool(np.bincount(self.slot).max() == 1)

    def times(self, factor: Floats | float) -> Affine:
        """The elementwise product."""
        per_term = factor[self.slot] if isinstance(factor, np.ndarray) else factor
        return Affine(self.base * factor, self.slot, self.entry, self.coefficient * per_term)

    def take(self, slots: Integers) -> Affine:
        """The vector at these distinct positions, in their order."""
        moved = np.full(len(self), -1)
        moved[slots] = np.arange(len(slots))
        kept = moved[self.slot] >= 0
        return Affine(self.base[slots], moved[self.slot[kept]], self.entry[kept], self.coefficient[kept])

    def fix(self, fixed: Booleans, xi: Floats) -> Affine:
        """The same vector with the `fixed` entries of ξ set to their values in `xi`."""
        kept = ~fixed[self.entry]
        if kept.all():
            return self
        base = self.at(np.where(fixed, xi, 0.0))
        return Affine(base, self.slot[kept], self.entry[kept], self.coefficient[kept])


@dataclass(frozen=True, eq=False)
class AffineMatrix:
    """A sparse matrix with `values[t]` at `(row[t], column[t])`. Positions are distinct, in any order."""

    shape: tuple[int, int]
    row: Integers = field(default_factory=_no_indices)
    column: Integers = field(default_factory=_no_indices)
    values: Affine = field(default_factory=lambda: Affine.constant([]))

    @staticmethod
    def constant(dense: ArrayLike) -> AffineMatrix:
        matrix = np.asarray(dense, dtype=np.float64)
        row, column = np.nonzero(matrix)
        return AffineMatrix((matrix.shape[0], matrix.shape[1]), row, column, Affine(matrix[row, column]))

    def with_values(self, values: Affine) -> AffineMatrix:
        return replace(self, values=values)

    def take_rows(self, rows: Integers) -> AffineMatrix:
        """These distinct rows, in their order."""
        moved = np.full(self.shape[0], -1)
        moved[rows] = np.arange(len(rows))
        kept = np.flatnonzero(moved[self.row] >= 0)
        row = moved[self.row[kept]]
        return AffineMatrix((len(rows), self.shape[1]), row, self.column[kept], self.values.take(kept))

    def above(self, bottom: AffineMatrix) -> AffineMatrix:
        return AffineMatrix(
            (self.shape[0] + bottom.shape[0], self.shape[1]),
            np.r_[self.row, self.shape[0] + bottom.row],
            np.r_[self.column, bottom.column],
            Affine.join([self.values, bottom.values]),
        )
