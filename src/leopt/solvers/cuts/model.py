"""Cuts, and the piecewise-linear models that decomposition methods build from them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from leopt.core import Booleans, Floats, Integers
from leopt.core.program import Program
from leopt.solvers.instance import NoOptimumError
from leopt.solvers.scaling.units import Scaling

FEASIBILITY_CUT = -1
"""Its `owner`. As an index it picks the last entry, where arrays of θ keep a zero for it."""

_NO_SLOPE = 1e-12  # of its violation, below which a feasibility cut's slope is rounding
_DIRECTION_DIGITS = 10  # to which two cuts' directions agree if they are the same
_SPARE_CUTS = 50  # kept from one pass, beyond two for each variable. More would only slow the master.


@dataclass(frozen=True)
class Cuts:
    """Each says `θ[owner] >= level + slope x`. A feasibility cut has zero in place of θ."""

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

    @property
    def is_optimality(self) -> Booleans:
        """Which are optimality cuts. The others are feasibility cuts."""
        return np.not_equal(self.owner, FEASIBILITY_CUT)

    def feasibility_cuts(self) -> Cuts:
        return self[np.flatnonzero(~self.is_optimality)]

    def at(self, x: Floats) -> Floats:
        return self.level + self.slope @ x

    def as_rows(self) -> tuple[Integers, Integers, Floats]:
        """The CSR arrays of their left sides `θ[owner] - slope x`, where θ's columns follow those of `x`."""
        slope = self.slope
        is_owned = self.is_optimality
        ends = slope.indptr[1:][is_owned]
        columns = np.insert(slope.indices, ends, slope.shape[1] + self.owner[is_owned])
        return slope.indptr + np.append(0, np.cumsum(is_owned)), columns, np.insert(-slope.data, ends, 1.0)

    def added_to(self, master: Program) -> Program:
        start, columns, values = self.as_rows()
        rows = np.repeat(np.arange(len(self)), np.diff(start))
        return master.with_entries(rows, columns, values, self.level)


class CutPool:
    """A master's cuts, each with the number of solves since it last bore on the answer."""

    def __init__(self, cuts: Cuts) -> None:
        self.cuts = cuts
        self._idle = np.zeros(len(cuts), np.int64)

    def add(self, cuts: Cuts) -> None:
        self.cuts += cuts
        self._idle = np.append(self._idle, np.zeros(len(cuts), np.int64))

    def count_solve(self, in_use: Booleans) -> None:
        self._idle = np.where(in_use, 0, self._idle + 1)

    def idle_for(self, solves: int) -> Booleans:
        """The optimality cuts that have been idle for longer. A feasibility cut is never given up."""
        return (self._idle > solves) & self.cuts.is_optimality

    def drop(self, stale: Booleans) -> None:
        self.cuts = self.cuts[np.flatnonzero(~stale)]
        self._idle = self._idle[~stale]


def deepest(cuts: Cuts, x: Floats) -> Cuts:
    """The feasibility cuts that `x` misses by most, one for each direction."""
    length = np.sqrt(cuts.slope.power(2).sum(axis=1))
    if (length <= _NO_SLOPE * cuts.at(x)).any():  # no decision would help
        raise NoOptimumError
    order = np.argsort(-cuts.at(x) / length, kind="stable")
    direction = (cuts.slope @ np.sin(np.arange(1.0, len(x) + 1)) / length)[order].round(_DIRECTION_DIGITS)
    kept = order[np.sort(np.unique(direction, return_index=True)[1])[: _SPARE_CUTS + 2 * len(x)]]
    # A short cut is lengthened, but none is shortened: the master must still notice that `x` misses it.
    cuts = cuts[kept]
    factor = 1 / np.minimum(length[kept], 1.0)
    return Cuts(cuts.owner, cuts.level * factor, sparse.csr_array(cuts.slope * factor[:, None]))


@dataclass(frozen=True)
class CutModel:
    """A method's last model of its sampled objective: a minorant, which never exceeds that objective.

    It is the cost of `first` plus `probabilities θ`, in the units of `scaling`, and least near `x`.
    """

    x: Floats
    first: Program
    cuts: Cuts
    probabilities: Floats
    scaling: Scaling
    proximal_weight: float | None = None
