"""The conditions that prove a linear program optimal, infeasible or unbounded.

Each residual is held against the size of its own terms, so no choice of units can hide one.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leopt.core import Floats, sums
from leopt.core.program import ORDINARY_COST, ROUNDING, Answer, Program, leeway, magnitude

_ZERO = 1e-13  # in scaled units. HiGHS drops values below a tenth of this.
_NEARLY_ZERO = 1e-11  # the share of its terms below which a reduced cost that refinement left counts as zero
_SURELY_ZERO = _NEARLY_ZERO / 100  # the same, for a proof that can still be refined
_FINEST_GAP = 1e-9  # that is asked of a point which cannot
_USUAL_GAP = 1e-6  # the default tolerance of `solve`


@dataclass(frozen=True)
class PrimalDual:
    """A point within the bounds of `program`, and row duals of the signs that its limits allow."""

    program: Program
    z: Floats
    duals: Floats

    @staticmethod
    def of(program: Program, z: Floats, duals: Floats) -> PrimalDual:
        priced_limit = np.where(duals > 0, program.row_lower, program.row_upper)
        within = np.minimum(np.maximum(z, program.lower), program.upper)
        return PrimalDual(program, within, np.where(np.isfinite(priced_limit), duals, 0.0))

    @cached_property
    def row_sizes(self) -> Floats:
        return self.program.row_sizes(self.z)

    @cached_property
    def row_room(self) -> tuple[Floats, Floats]:
        """From each row's activity to its lower and its upper limit. Within rounding, that is zero."""
        activities = self.program.activities(self.z)
        noise = ROUNDING * self.row_sizes + _ZERO
        down = self.program.row_lower - activities
        up = self.program.row_upper - activities
        return np.where(abs(down) <= noise, 0.0, down), np.where(abs(up) <= noise, 0.0, up)

    @cached_property
    def violations(self) -> Floats:
        down, up = self.row_room
        return np.maximum(np.maximum(down, -up), 0.0)

    @cached_property
    def _pricing(self) -> tuple[Floats, Floats]:
        program = self.program
        terms = program.value * self.duals[program.row]
        reduced = program.cost - sums(program.column, terms, len(self.z))
        return reduced, abs(program.cost) + sums(program.column, abs(terms), len(self.z))

    @property
    def column_sizes(self) -> Floats:
        """The total size of the terms of each reduced cost."""
        return self._pricing[1]

    def reduced_costs(self, rounding: float = ROUNDING) -> Floats:
        """With zero for those within this share of their terms."""
        reduced, sizes = self._pricing
        return np.where(abs(reduced) <= rounding * sizes + _ZERO, 0.0, reduced)

    def slackness(self, rounding: float = ROUNDING) -> tuple[Floats, Floats]:
        """What each variable and each row adds to the duality gap: its price, times its room to move."""
        program = self.program
        reduced = self.reduced_costs(rounding)
        target = np.where(reduced > 0, program.lower, np.where(reduced < 0, program.upper, self.z))
        down, up = self.row_room
        room = np.where(self.duals > 0, down, np.where(self.duals < 0, up, 0.0))
        return reduced * (self.z - target), -self.duals * room

    def gap(self, rounding: float = ROUNDING) -> float:
        """The objective, less the Lagrangian bound of the duals."""
        of_columns, of_rows = self.slackness(rounding)
        return float(of_columns.sum() + of_rows.sum())

    def allowed_gap(self, tolerance: float) -> float:
        """Penalties count at an ordinary size, since their terms often cancel against a constant."""
        program = self.program
        ordinary = float(np.minimum(abs(program.cost), ORDINARY_COST) @ abs(self.z))
        scale = magnitude(program.objective(self.z), program.gross(self.z))
        return tolerance * min(scale, magnitude(ordinary, 0.0))

    def is_exact(self, tolerance: float) -> bool:
        """Whether it proves the tolerance, and is so nearly feasible that not even a penalty would notice."""
        allowed = self.allowed_gap(tolerance)
        if self.violations.any():
            program = self.program
            leverage = abs(program.cost).max() * abs(program.value).max(initial=1.0)
            is_slight = (self.violations <= _NEARLY_ZERO * (1 + self.row_sizes)).all()
            if not (is_slight and leverage * self.violations.sum() <= allowed / 10):
                return False
        return self.gap(_SURELY_ZERO) <= allowed

    def is_acceptable(self, tolerance: float, feasibility: float) -> bool:
        """The same within `feasibility`, for a point that cannot be refined further."""
        program = self.program
        allowed = max(tolerance, _FINEST_GAP) * magnitude(program.objective(self.z), program.gross(self.z))
        return program.admits(self.z, feasibility) and abs(self.gap(_NEARLY_ZERO)) <= allowed

    def bound(self) -> float:
        """No feasible point costs less."""
        gap = self.gap(_SURELY_ZERO)
        if not gap <= self.allowed_gap(_USUAL_GAP):
            gap = self.gap(_NEARLY_ZERO)
        return self.program.objective(self.z) - max(gap, 0.0)

    def lagrangian(self) -> float:
        """The same bound from a point that may miss its rows, and so may cost less."""
        return self.program.objective(self.z) - self.gap(_NEARLY_ZERO)

    def answer(self, iterations: int) -> Answer:
        objective = self.program.objective(self.z)
        return Answer("optimal", self.z, objective, self.bound(), duals=self.duals, iterations=iterations)


def proves_infeasible(program: Program, ray: Floats, feasibility: float) -> bool:
    """Farkas's test: weighted by `ray`, the rows ask clearly more than any point within the bounds gives."""
    if not ray.any():
        return False
    origin = np.zeros(len(program.cost))
    iterate = PrimalDual.of(program.without_cost(), origin, ray / abs(ray).max())
    reduced = iterate.reduced_costs(_SURELY_ZERO)
    rows = np.flatnonzero(iterate.duals)
    columns = np.flatnonzero(reduced)
    prices = np.append(iterate.duals[rows], reduced[columns])
    lower = np.append(program.row_lower[rows], program.lower[columns])
    upper = np.append(program.row_upper[rows], program.upper[columns])
    terms = prices * np.where(prices > 0, lower, upper)
    return bool(terms.sum() > max(feasibility * leeway(abs(terms).sum()), 10 * ROUNDING * abs(terms).sum()))


def is_improving_ray(program: Program, ray: Floats) -> bool:
    """Whether `ray` keeps to every limit, and lowers the cost by more than the rounding of its terms."""
    if not ray.any():
        return False
    recession = program.recession()
    iterate = PrimalDual.of(recession, ray / abs(ray).max(), np.zeros(len(program.row_lower)))
    keeps_limits = (iterate.violations <= _NEARLY_ZERO * iterate.row_sizes).all()
    improves = recession.objective(iterate.z) < -_NEARLY_ZERO * recession.gross(iterate.z) - _ZERO
    return bool(keeps_limits and improves)
