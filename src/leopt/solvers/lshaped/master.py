"""The master problem: the first stage under a piecewise-linear model of the expected recourse cost.

A small master runs on HiGHS. One with many θ or dense cuts runs on an interior-point method that eliminates
them, because the simplex method pivots once for each θ whose cut changes. The bound never rests on how well
the master was solved, so a rough one can slow the method but cannot spoil its proof.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.optimality import PrimalDual
from leopt.core import Floats, SolverError, maxima, sums
from leopt.core.program import Answer, Program
from leopt.solvers.cuts.model import FEASIBILITY_CUT, CutPool, Cuts
from leopt.solvers.instance import NoOptimumError
from leopt.solvers.lshaped import local_master as local
from leopt.solvers.lshaped.trust_region import Box

_TOLERANCE = 1e-9  # of HiGHS, whose default would hide the last cuts' gains
_TIGHT = {"presolve": "off", "primal_feasibility_tolerance": _TOLERANCE}
_MIN_RISE = 1e-12  # of its value, by which a new cut must raise the model to be more than rounding
_MIN_PRICE = 1e-10  # a reduced cost from which the box holds a variable back
_IN_USE = 1e-2  # of its θ's probability. An interior point leaves every cut some multiplier.
_MAX_IDLE = 3  # solves. The region moves on, and a cut that is needed again costs only a pass.


class Master:
    def __init__(self, first: Program, probabilities: Floats, n_jobs: int = 1) -> None:
        self._first = first
        self._probabilities = probabilities
        self._n_jobs = n_jobs
        self._pool = CutPool(Cuts.none(len(first.cost)))
        self._multipliers = np.zeros(0)
        self._confined = first
        self._polytope = Highs(first, **_TIGHT)
        self._simplex: Highs | None = None
        self._exact_bound = -math.inf

    @property
    def cuts(self) -> Cuts:
        return self._pool.cuts

    def _theta(self, x: Floats) -> Floats:
        """The model's θ at `x`, and after them a zero for the feasibility cuts."""
        theta = maxima(self.cuts.owner, self.cuts.at(x), len(self._probabilities) + 1, -np.inf)
        theta[FEASIBILITY_CUT] = 0.0
        return theta

    def value(self, x: Floats) -> float:
        """The model's objective, which never exceeds the true one."""
        return float(self._first.cost @ x + self._first.offset + self._probabilities @ self._theta(x)[:-1])

    def add(self, cuts: Cuts, x: Floats) -> None:
        """Add the cuts that raise the model at `x`."""
        values = cuts.at(x)
        rises = values - _MIN_RISE * (1 + abs(values)) > self._theta(x)[cuts.owner]
        new = cuts if rises.all() else cuts[np.flatnonzero(rises)]
        self._pool.add(new)
        self._multipliers = np.append(self._multipliers, np.zeros(len(new)))
        if not new.is_optimality.all():
            self.confine(new.feasibility_cuts())
        if self._simplex:
            self._simplex.add_rows(*new.as_rows(), new.level)

    def confine(self, cuts: Cuts) -> None:
        """Let `bound` look only where these feasibility or bounding cuts hold."""
        self._confined = cuts.added_to(self._confined)
        self._polytope.add_rows(*cuts.as_rows(), cuts.level)

    def prune(self, centre: Floats) -> None:
        """Drop optimality cuts that have long been idle, but none that holds the model up at `centre`."""
        cuts = self.cuts
        if len(cuts) <= 10 * (len(centre) + 10):  # so few cost nothing, and forgetting them slows convergence
            return
        stale = self._pool.idle_for(_MAX_IDLE) & (cuts.at(centre) < self._theta(centre)[cuts.owner])
        if stale.any():
            self._pool.drop(stale)
            self._multipliers = self._multipliers[~stale]
            if self._simplex:
                self._simplex.delete_rows(len(self._first.row_lower) + np.flatnonzero(stale))

    def _by_simplex(self, lower: Floats, upper: Floats, deadline: float) -> tuple[Floats, Floats] | None:
        first = self._first
        if self._simplex is None:
            with_theta = first.with_columns(self._probabilities)
            self._simplex = Highs(with_theta, **_TIGHT, dual_feasibility_tolerance=_TOLERANCE)
            self._simplex.add_rows(*self.cuts.as_rows(), self.cuts.level)
        # A θ with no cut yet would fall without limit.
        free = np.zeros(len(self._probabilities))
        free[self.cuts.owner[self.cuts.is_optimality]] = np.inf
        self._simplex.set_bounds(np.append(lower, -free), np.append(upper, free))

        def accept(answer: Answer) -> Answer | None:
            is_wrong = answer.z is not None and not first.admits(answer.z[: len(lower)])
            return None if is_wrong or answer.status == "unbounded" else answer

        answer = self._simplex.run(deadline, accept).finished()
        if answer.z is None or answer.duals is None:
            return None
        x = answer.z[: len(lower)]
        reduced = self._simplex.reduced_costs()[: len(lower)]
        is_held = np.where(reduced > 0, lower > first.lower, upper < first.upper) & (
            abs(reduced) > _MIN_PRICE
        )
        if free.all() and not is_held.any():  # the box plays no part in this minimum
            model = self.cuts.added_to(first.with_columns(self._probabilities))
            self._exact_bound = min(PrimalDual.of(model, answer.z, answer.duals).bound(), self.value(x))
        return x, np.maximum(answer.duals[len(first.row_lower) :], 0.0)

    def minimize(self, box: Box, accuracy: local.Accuracy | None, deadline: float) -> Floats | None:
        """The model's minimum within the box. None if the box holds no feasible point.

        With an `accuracy`, the interior-point method is tried first. Without, the simplex method is exact.
        """
        lower, upper = box.within(self._first.lower, self._first.upper)
        self._exact_bound = -math.inf
        found = self._minimum(box.centre, lower, upper, accuracy, deadline)
        if found is None:
            return None
        x, self._multipliers = found
        self._pool.count_solve(self._multipliers > _IN_USE * self._probabilities[self.cuts.owner])
        return np.clip(x, lower, upper)

    def _minimum(
        self, centre: Floats, lower: Floats, upper: Floats, accuracy: local.Accuracy | None, deadline: float
    ) -> tuple[Floats, Floats] | None:
        """With the cuts' multipliers."""
        found = None
        if accuracy:
            found = local.minimize(
                self._first, self._probabilities, self.cuts, centre, lower, upper, accuracy, self._n_jobs
            )
            self._simplex = None if found else self._simplex
        found = found or self._by_simplex(lower, upper, deadline)
        if found is None:
            self._polytope.set_cost(np.zeros_like(lower))
            if self._polytope.run(deadline).finished().status == "infeasible":
                raise NoOptimumError
        return found

    def bound(self) -> float:
        """A lower bound over all decisions, inside the box or not.

        An exact minimum that the box did not hold back is one. Otherwise the last multipliers merge all cuts
        into one, whose minimum is a bound however rough they were, since an average of cuts is a cut.
        """
        if self._exact_bound > -math.inf:
            return self._exact_bound
        cuts = self.cuts
        owned = np.where(cuts.is_optimality, self._multipliers + 1e-300, 0.0)  # so that each θ has some cut
        totals = sums(np.maximum(cuts.owner, 0), owned, len(self._probabilities))
        if not totals.all():
            return -math.inf
        share = owned / totals[cuts.owner] * self._probabilities[cuts.owner]
        cost = self._first.cost + share @ cuts.slope
        if not len(cost):
            return self._first.offset + float(share @ cuts.level)
        self._polytope.set_cost(cost)
        claim = self._polytope.attempt(math.inf)
        if claim is None or claim.z is None or claim.duals is None:
            return -math.inf
        merged = replace(self._confined, cost=cost)
        bound = PrimalDual.of(merged, claim.z, claim.duals).bound()
        if bound == -math.inf:
            with suppress(SolverError):  # a slope that is only rounding can leave no bound this time
                bound = solve_loaded(self._polytope, merged, _TOLERANCE, math.inf).finished().bound
        return bound + float(share @ cuts.level)
