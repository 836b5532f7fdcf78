"""The master of a branch-and-cut search: one warm program, whose bounds change from node to node."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.backends.highs import TIGHT, Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, maxima
from leopt.core.program import Answer, Program
from leopt.solvers.cuts.model import FEASIBILITY_CUT, CutPool, Cuts

_MAX_IDLE = 10  # solves. Nodes jump about, so a cut comes back into use sooner than in a trust region.
_MIN_STALE = 30  # cuts, and a quarter of all, for dropping them to repay building the program anew
_MIN_RISE = 1e-10  # of its value, by which a new cut must raise the model to be more than rounding
_IN_USE = 1e-7  # a dual above the solvers' tolerance
_FEASIBILITY = 1e-9


class Relaxation:
    """Its points are the first stage followed by the θ variables, which have these `probabilities`."""

    def __init__(self, uncut: Program, probabilities: Floats, cuts: Cuts, tolerance: float) -> None:
        self._uncut = uncut
        self._probabilities = probabilities
        self._width = len(uncut.cost) - len(probabilities)
        self._tolerance = tolerance
        self._pool = CutPool(cuts)
        self.program = cuts.added_to(self._uncut)
        self._near: Floats | None = None
        self._simplex = None if uncut.cones else Highs(self.program.relaxed(), presolve="off", **TIGHT)

    def value(self, z: Floats) -> float:
        return float(self._uncut.cost @ z) + self._uncut.offset

    def below_all_cuts(self, x: Floats) -> Floats:
        return np.append(x, np.full(len(self._probabilities), -np.inf))

    def add(self, cuts: Cuts, z: Floats) -> float:
        """Add the cuts that `z` misses. Returns how far they raise its objective, which may be infinite."""
        values = cuts.at(z[: self._width])
        theta = np.append(z[self._width :], 0.0)
        excess = values - theta[cuts.owner]
        missed = np.flatnonzero(excess > _MIN_RISE * (1 + abs(values)))
        if not len(missed):
            return 0.0
        self.restore(cuts[missed])
        rises = maxima(cuts.owner[missed], excess[missed], len(theta))
        return np.inf if rises[FEASIBILITY_CUT] else float(self._probabilities @ rises[:-1])

    def restore(self, cuts: Cuts) -> None:
        """Add these, whether or not a point misses them."""
        self._pool.add(cuts)
        self.program = cuts.added_to(self.program)
        if self._simplex:
            self._simplex.add_rows(*cuts.as_rows(), cuts.level)

    def prune(self) -> None:
        """Drop the optimality cuts that have long been idle, once they are many."""
        stale = self._pool.idle_for(_MAX_IDLE)
        if stale.sum() > max(len(stale) / 4, _MIN_STALE):
            self._pool.drop(stale)
            self.program = self._pool.cuts.added_to(self._uncut)
            if self._simplex:
                self._simplex.delete_rows(len(self._uncut.row_lower) + np.flatnonzero(stale))

    def solve(self, lower: Floats, upper: Floats, deadline: float) -> Answer:
        """Within these bounds on the first stage, and without its need for whole numbers."""
        free = np.full(len(self._uncut.cost) - self._width, np.inf)
        program = replace(self.program.relaxed(), lower=np.append(lower, -free), upper=np.append(upper, free))
        if self._simplex:
            self._simplex.set_bounds(lower, upper)
            answer = solve_loaded(self._simplex, program, self._tolerance, deadline, _FEASIBILITY).finished()
        else:
            answer = solve_program(program, self._tolerance, deadline, self._near).finished()
            # Where the optimum is not unique, scaling each solve by the last would drift without limit.
            self._near = answer.z if self._near is None else self._near
        if answer.duals is not None:
            self._pool.count_solve(answer.duals[len(self._uncut.row_lower) :] > _IN_USE)
        return answer
