"""Cuts, and the piecewise-linear models that decomposition methods build from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from leopt.backends.program import Program
from leopt.core import Floats, Integers
from leopt.solvers.instance import NoOptimumError
from leopt.solvers.scaling.units import Scaling

NO_OWNER = -1


@dataclass(frozen=True)
class Cuts:
    """Each says `θ[owner] >= level + slope x`. A feasibility cut has no owner, and zero in place of θ."""

    owner: Integers
    level: Floats
    slope: sparse.csr_array

    @staticmethod
    def none(variables: int) -> Cuts:
        return Cuts(np.zeros(0, np.int64), np.zeros(0), sparse.csr_array((0, variables)))

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, rows: Integers) -> Cuts:
        return Cuts(self.owner[rows], self.level[rows], self.slope[rows])

    def __add__(self, other: Cuts) -> Cuts:
        slope = sparse.vstack([self.slope, other.slope], "csr")
        return Cuts(np.append(self.owner, other.owner), np.append(self.level, other.level), slope)

    def walls(self) -> Cuts:
        """The feasibility cuts among them."""
        return self[np.flatnonzero(self.owner == NO_OWNER)]

    def at(self, x: Floats) -> Floats:
        return self.level + self.slope @ x

    def as_rows(self) -> tuple[Integers, Integers, Floats]:
        """The CSR arrays of their left sides `θ[owner] - slope x`, where θ's columns follow those of `x`."""
        slope = self.slope
        is_owned = self.owner != NO_OWNER
        ends = slope.indptr[1:][is_owned]
        columns = np.insert(slope.indices, ends, slope.shape[1] + self.owner[is_owned])
        return slope.indptr + np.append(0, np.cumsum(is_owned)), columns, np.insert(-slope.data, ends, 1.0)

    def added_to(self, master: Program) -> Program:
        start, columns, values = self.as_rows()
        rows = np.repeat(np.arange(len(self)), np.diff(start))
        return master.with_entries(rows, columns, values, self.level)


def deepest(walls: Cuts, x: Floats) -> Cuts:
    """The feasibility cuts that `x` misses by most, one for each direction."""
    length = np.sqrt(walls.slope.power(2).sum(axis=1))
    if (length <= 1e-12 * walls.at(x)).any():  # no decision would help
        raise NoOptimumError
    order = np.argsort(-walls.at(x) / length, kind="stable")
    direction = (walls.slope @ np.sin(np.arange(1.0, len(x) + 1)) / length)[order].round(10)
    kept = order[np.sort(np.unique(direction, return_index=True)[1])[: 50 + 2 * len(x)]]
    # A short cut is lengthened, but none is shortened: the master must still notice that `x` misses it.
    walls = walls[kept]
    factor = 1 / np.minimum(length[kept], 1.0)
    return Cuts(walls.owner, walls.level * factor, sparse.csr_array(walls.slope * factor[:, None]))


@dataclass(frozen=True)
class Minorant:
    """A method's last model of its sampled objective, which the model never exceeds.

    It is the cost of `first` plus `probabilities θ`, in the units of `scaling`, and least near `x`.
    """

    x: Floats
    first: Program
    cuts: Cuts
    probabilities: Floats
    scaling: Scaling
    proximal_weight: float | None = None
