"""The master problem: the first stage under a piecewise-linear model of the expected recourse cost."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.optimality import Iterate
from leopt.backends.program import Answer, Program
from leopt.core import Floats, SolverError, sums
from leopt.solvers.cuts.model import NO_OWNER, Cuts
from leopt.solvers.instance import NoOptimumError
from leopt.solvers.lshaped import local_master as local
from leopt.solvers.lshaped.trust_region import Box

_TIGHT = {"presolve": "off", "primal_feasibility_tolerance": 1e-9}
_MAX_IDLE = 3


class Master:
    def __init__(self, first: Program, probabilities: Floats, n_jobs: int = 1) -> None:
        self._first = first
        self._probabilities = probabilities
        self._n_jobs = n_jobs
        self.cuts = Cuts.none(len(first.cost))
        self._idle = np.zeros(0, np.int64)
        self._multipliers = np.zeros(0)
        self._walled = first
        self._polytope = Highs(first, **_TIGHT)
        self._simplex: Highs | None = None
        self._least = -math.inf

    def _estimates(self, x: Floats) -> Floats:
        """The model's θ at `x`, and after them a zero for the feasibility cuts."""
        estimates = np.full(len(self._probabilities) + 1, -np.inf)
        np.maximum.at(estimates, self.cuts.owner, self.cuts.at(x))
        estimates[NO_OWNER] = 0.0
        return estimates

    def value(self, x: Floats) -> float:
        """The model's objective, which never exceeds the true one."""
        return float(
            self._first.cost @ x + self._first.offset + self._probabilities @ self._estimates(x)[:-1]
        )

    def add(self, cuts: Cuts, x: Floats) -> None:
        """Add the cuts that raise the model at `x`."""
        values = cuts.at(x)
        new = cuts[np.flatnonzero(values - 1e-12 * (1 + abs(values)) > self._estimates(x)[cuts.owner])]
        self.cuts += new
        self._idle = np.append(self._idle, np.zeros(len(new), np.int64))
        self._multipliers = np.append(self._multipliers, np.zeros(len(new)))
        if (new.owner == NO_OWNER).any():
            self.confine(new.walls())
        if self._simplex:
            self._simplex.add_rows(*new.as_rows(), new.level)

    def confine(self, walls: Cuts) -> None:
        """Let `bound` look only inside these walls."""
        self._walled = walls.added_to(self._walled)
        self._polytope.add_rows(*walls.as_rows(), walls.level)

    def prune(self, centre: Floats) -> None:
        """Drop optimality cuts that have long been idle, but none that holds the model up at `centre`."""
        cuts = self.cuts
        if len(cuts) <= 10 * (len(centre) + 10):  # so few cost nothing, and forgetting them slows convergence
            return
        stale = (
            (self._idle > _MAX_IDLE)
            & (cuts.owner != NO_OWNER)
            & (cuts.at(centre) < self._estimates(centre)[cuts.owner])
        )
        if stale.any():
            kept = np.flatnonzero(~stale)
            self.cuts = cuts[kept]
            self._idle = self._idle[kept]
            self._multipliers = self._multipliers[kept]
            if self._simplex:
                self._simplex.delete_rows(len(self._first.row_lower) + np.flatnonzero(stale))

    def _by_simplex(self, lower: Floats, upper: Floats, deadline: float) -> tuple[Floats, Floats] | None:
        first = self._first
        free = np.full(len(self._probabilities), np.inf)
        if self._simplex is None:
            with_estimates = first.with_columns(self._probabilities)
            self._simplex = Highs(with_estimates, **_TIGHT, dual_feasibility_tolerance=1e-9)
            self._simplex.add_rows(*self.cuts.as_rows(), self.cuts.level)
        # An estimate with no cut yet would fall without limit.
        free[np.isneginf(self._estimates(lower)[:-1])] = 0.0
        self._simplex.set_bounds(np.append(lower, -free), np.append(upper, free))

        def accept(answer: Answer) -> Answer | None:
            is_wrong = answer.z is not None and not first.admits(answer.z[: len(lower)])
            return None if is_wrong or answer.status == "unbounded" else answer

        answer = self._simplex.run(deadline, accept).finished()
        if answer.z is None or answer.duals is None:
            return None
        x = answer.z[: len(lower)]
        reduced = self._simplex.reduced_costs()[: len(lower)]
        is_held = np.where(reduced > 0, lower > first.lower, upper < first.upper) & (abs(reduced) > 1e-10)
        if free.all() and not is_held.any():  # the box plays no part in this minimum
            model = self.cuts.added_to(first.with_columns(self._probabilities))
            self._least = min(Iterate.of(model, answer.z, answer.duals).bound(), self.value(x))
        return x, np.maximum(answer.duals[len(first.row_lower) :], 0.0)

    def minimize(self, box: Box, accuracy: local.Accuracy | None, deadline: float) -> Floats | None:
        """The model's minimum within the box. None if the box holds no feasible point.

        With an `accuracy`, the interior-point method is tried first. Without, the simplex method is exact.
        """
        lower, upper = box.within(self._first.lower, self._first.upper)
        self._least = -math.inf
        found = self._minimum(box.centre, lower, upper, accuracy, deadline)
        if found is None:
            return None
        x, self._multipliers = found
        in_use = self._multipliers > 1e-2 * self._probabilities[self.cuts.owner]
        self._idle = np.where(in_use, 0, self._idle + 1)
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
        if self._least > -math.inf:
            return self._least
        cuts = self.cuts
        owned = np.where(cuts.owner == NO_OWNER, 0.0, self._multipliers + 1e-300)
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
        merged = replace(self._walled, cost=cost)
        bound = Iterate.of(merged, claim.z, claim.duals).bound()
        if bound == -math.inf:
            with suppress(SolverError):  # a slope that is only rounding can leave no bound this time
                bound = solve_loaded(self._polytope, merged, 1e-9, math.inf).finished().bound
        return bound + float(share @ cuts.level)
