"""The proximal bundle method's parts: a few cuts, and a master that adds a square to keep the step short."""

from __future__ import annotations

from typing import NamedTuple

import daqp
import numpy as np

from leopt.core import Floats
from leopt.core.program import Program
from leopt.solvers.cuts.model import Cuts

# DAQP is fastest with a definite Hessian, so it is given θ + θ²/100 for θ. In the units below θ lies in
# [-1, 0], where that raises the weight by 2% at most, and not at all as the step vanishes.
_CURVATURE = 0.02
_FLAT = 1e-9  # the least slope and step that are used as units
_INFINITY = 1e30  # to DAQP
_TOLERANCE = 1e-10  # of DAQP's rows, in the step's units
_LOOSE_TOLERANCE = 1e-8  # for a last try
_ROUNDING = 1e-14
_DUST = 1e-14  # of the largest entry: what rounding leaves of a zero
_ABOUT_TO_BIND = 1e-9  # a new cut's multiplier, which puts it in DAQP's first active set
_MIN_STEEPNESS = 1e-3  # so that a flat objective still has a weight
_FIRST_STEP = 0.3  # of the decision's size. The weight adapts from there.


class Tangent(NamedTuple):
    """The cut `level + slope x`, made at `point`."""

    level: float
    slope: Floats
    point: Floats


class Bundle:
    """Cut `j` was made at `points[j]`. The first is the incumbent's."""

    def __init__(self, variables: int) -> None:
        self.levels = np.zeros(1)
        self.multipliers = np.ones(1)
        self.slopes = np.zeros((1, variables))
        self.points = np.zeros((1, variables))
        self._most = variables + 3  # Higle and Sen's: n + 1 that bind, the incumbent's and a new one

    def __len__(self) -> int:
        return len(self.levels)

    def at(self, x: Floats) -> Floats:
        return self.levels + self.slopes @ x

    def set(self, j: int, tangent: Tangent) -> None:
        self.levels[j], self.slopes[j], self.points[j] = tangent

    def age(self, share: float, tangent: Tangent) -> None:
        """Give this share of each cut to a lower bound on the new observations' cost: their `tangent`.

        The textbook's constant bound would sink every cut at once where costs lie far above it.
        """
        self.levels += share * (tangent.level - self.levels)
        self.slopes += share * (tangent.slope - self.slopes)

    def add(self, tangent: Tangent, is_incumbent: bool) -> None:
        """In a full bundle, the new cut takes the place of the oldest of those that bind least."""
        kept = np.arange(len(self))
        if len(self) >= self._most:
            kept = np.delete(kept, 1 + self.multipliers[1:].argmin())
        order = np.append(kept, 0)
        self.levels, self.multipliers, self.slopes, self.points = (
            array[order] for array in (self.levels, self.multipliers, self.slopes, self.points)
        )
        place = 0 if is_incumbent else -1
        self.set(place, tangent)
        self.multipliers[place] = _ABOUT_TO_BIND


def usual_weight(x: Floats, *slopes: Floats) -> float:
    """The weight at which the steepest of these slopes moves `x` by about a third of its size."""
    size, *steepness = (float(np.linalg.norm(vector)) for vector in (x, *slopes))
    return max(*steepness, _MIN_STEEPNESS) / (_FIRST_STEP * max(size, 1.0))


class Proposal(NamedTuple):
    x: Floats
    multipliers: Floats
    """Of the cuts. They sum to one."""


class ProximalMaster:
    """Minimizes over a first stage and its feasibility cuts."""

    def __init__(self, first: Program) -> None:
        self._first = first
        matrix = first.dense_matrix()
        matters = matrix.any(axis=1)
        self._rows = matrix[matters]
        self._lower = np.append(first.lower, first.row_lower[matters])
        self._upper = np.append(first.upper, first.row_upper[matters])
        self._prices = np.zeros(len(self._lower))
        self._hessian = np.diag(np.append(_CURVATURE, np.ones(len(first.cost))))
        self._gradient = np.append(1.0, np.zeros(len(first.cost)))

    def add_feasibility_cuts(self, cuts: Cuts) -> None:
        self._rows = np.vstack([self._rows, cuts.slope.toarray()])
        self._lower = np.append(self._lower, np.full(len(cuts), -np.inf))
        self._upper = np.append(self._upper, -cuts.level)
        self._prices = np.append(self._prices, np.zeros(len(cuts)))

    def minimize(
        self,
        values: Floats,
        slopes: Floats,
        centre: Floats,
        weight: float,
        guess: Floats | None = None,
        metric: Floats | None = None,
    ) -> Proposal | None:
        """Of `max(values + slopes (x - centre)) + weight |x - centre|² / 2`. None if DAQP finds no answer.

        `guess` is positive for the cuts that are likely to bind. A definite `metric` replaces the identity
        in the square.
        """
        hessian = self._hessian
        if metric is not None:
            hessian = hessian.copy()
            hessian[1:, 1:] = metric
        steepness = max(float(np.linalg.norm(slopes[values.argmax()])), _FLAT)
        reach = max(steepness / weight, _FLAT)
        fixed = len(self._lower)
        # The variables are θ, in units of steepness times reach, and the step, in units of reach.
        matrix = np.zeros((len(self._rows) + len(values), 1 + len(centre)))
        matrix[: len(self._rows), 1:] = self._rows
        matrix[len(self._rows) :, 0] = -1.0
        matrix[len(self._rows) :, 1:] = slopes / steepness
        at_centre = np.append(centre, self._rows @ centre)
        room = (values.max() - values) / steepness
        upper = np.concatenate([[np.inf], self._upper - at_centre, room]) / reach
        lower = np.concatenate([[-np.inf], self._lower - at_centre, np.full(len(values), -np.inf)]) / reach
        warm = np.concatenate([[0.0], self._prices, np.zeros(len(values)) if guess is None else guess])
        for start, tolerance in ((warm, _TOLERANCE), (None, _TOLERANCE), (None, _LOOSE_TOLERANCE)):
            z, _, status, details = daqp.solve(
                hessian,
                self._gradient,
                matrix,
                upper.clip(max=_INFINITY),
                lower.clip(min=-_INFINITY),
                dual_start=start,
                primal_tol=max(tolerance / max(reach, 1.0), _ROUNDING),
            )
            x = centre + reach * z[1:]
            x[abs(x) < _DUST * abs(x).max(initial=0.0)] = 0.0
            x = np.clip(x, self._first.lower, self._first.upper)
            multipliers = np.maximum(details["lam"][1 + fixed :], 0.0)
            if status == 1 and multipliers.any() and self._first.admits(x):
                self._prices = details["lam"][1 : 1 + fixed]
                return Proposal(x, multipliers / multipliers.sum())
        return None

    def projection(self, x: Floats) -> Floats | None:
        """The nearest feasible point."""
        size = max(float(np.linalg.norm(x)), 1.0)
        proposal = self.minimize(np.zeros(1), np.zeros((1, len(x))), x, _FLAT / size)
        return proposal.x if proposal else None
