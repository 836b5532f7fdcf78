"""The proximal master: the highest of a few cuts, plus a square that keeps the step short."""

from __future__ import annotations

from typing import NamedTuple

import daqp
import numpy as np

from leopt.backends.program import Program
from leopt.core import Floats
from leopt.solvers.cuts.model import Cuts

# DAQP is fastest with a definite Hessian, so it is given θ + θ²/100 for θ. In the units below θ lies in
# [-1, 0], where that raises the weight by 2% at most, and not at all as the step vanishes.
_CURVATURE = 0.02
_FLAT = 1e-9
_DUST = 1e-14  # of the largest entry: what rounding leaves of a zero


def usual_weight(x: Floats, *slopes: Floats) -> float:
    """The weight at which the steepest of these slopes moves `x` by about a third of its size."""
    size, *steepness = (float(np.linalg.norm(vector)) for vector in (x, *slopes))
    return max(*steepness, 1e-3) / (0.3 * max(size, 1.0))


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

    def add_walls(self, walls: Cuts) -> None:
        self._rows = np.vstack([self._rows, walls.slope.toarray()])
        self._lower = np.append(self._lower, np.full(len(walls), -np.inf))
        self._upper = np.append(self._upper, -walls.level)
        self._prices = np.append(self._prices, np.zeros(len(walls)))

    def minimize(
        self, values: Floats, slopes: Floats, centre: Floats, weight: float, guess: Floats | None = None
    ) -> Proposal | None:
        """Of `max(values + slopes (x - centre)) + weight |x - centre|² / 2`. None if DAQP finds no answer.

        `guess` is positive for the cuts that are likely to bind.
        """
        steepness = max(float(np.linalg.norm(slopes[values.argmax()])), _FLAT)
        reach = max(steepness / weight, 1e-9)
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
        for start, tolerance in ((warm, 1e-10), (None, 1e-10), (None, 1e-8)):
            z, _, status, details = daqp.solve(
                *(self._hessian, self._gradient, matrix, upper.clip(max=1e30), lower.clip(min=-1e30)),
                dual_start=start,
                primal_tol=max(tolerance / max(reach, 1.0), 1e-14),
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
