"""The master of a branch-and-cut search: one warm program, whose bounds change from node to node."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.backends.highs import TIGHT, Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.program import Answer, Program
from leopt.backends.solve_program import solve_program
from leopt.core import Floats
from leopt.solvers.cuts.model import NO_OWNER, Cuts

_MAX_IDLE = 10


class Relaxation:
    """Its points are the first stage followed by the estimates."""

    def __init__(self, first: Program, probabilities: Floats, cuts: Cuts, tolerance: float) -> None:
        self._uncut = first.with_columns(probabilities)
        self._width = len(first.cost)
        self._tolerance = tolerance
        self._cuts = cuts
        self._idle = np.zeros(len(cuts), np.int64)
        self.program = cuts.added_to(self._uncut)
        self._near: Floats | None = None
        self._simplex = None if first.cones else Highs(self.program.relaxed(), presolve="off", **TIGHT)

    def value(self, z: Floats) -> float:
        return float(self._uncut.cost @ z) + self._uncut.offset

    def add(self, cuts: Cuts, z: Floats) -> float:
        """Add the cuts that `z` misses. Returns how far they raise its objective: infinitely, past a wall."""
        values = cuts.at(z[: self._width])
        estimates = np.append(z[self._width :], 0.0)
        excess = values - estimates[cuts.owner]
        missed = np.flatnonzero(excess > 1e-10 * (1 + abs(values)))
        if not len(missed):
            return 0.0
        new = cuts[missed]
        self._cuts += new
        self._idle = np.append(self._idle, np.zeros(len(new), np.int64))
        self.program = new.added_to(self.program)
        if self._simplex:
            self._simplex.add_rows(*new.as_rows(), new.level)
        rises = np.zeros(len(estimates))
        np.maximum.at(rises, new.owner, excess[missed])
        return np.inf if rises[NO_OWNER] else float(self._uncut.cost[self._width :] @ rises[:-1])

    def prune(self) -> None:
        """Drop the optimality cuts that have long been idle, once they are many."""
        stale = (self._idle > _MAX_IDLE) & (self._cuts.owner != NO_OWNER)
        if stale.sum() > max(len(stale) / 4, 30):
            self._cuts = self._cuts[np.flatnonzero(~stale)]
            self._idle = self._idle[~stale]
            self.program = self._cuts.added_to(self._uncut)
            if self._simplex:
                self._simplex.delete_rows(len(self._uncut.row_lower) + np.flatnonzero(stale))

    def solve(self, lower: Floats, upper: Floats, deadline: float) -> Answer:
        """Within these bounds on the first stage, and without its need for whole numbers."""
        free = np.full(len(self._uncut.cost) - self._width, np.inf)
        program = replace(self.program.relaxed(), lower=np.append(lower, -free), upper=np.append(upper, free))
        if self._simplex:
            self._simplex.set_bounds(lower, upper)
            answer = solve_loaded(self._simplex, program, self._tolerance, deadline, 1e-9).finished()
        else:
            answer = solve_program(program, self._tolerance, deadline, self._near).finished()
            # Where the optimum is not unique, scaling each solve by the last would drift without limit.
            self._near = answer.z if self._near is None else self._near
        if answer.duals is not None:
            in_use = answer.duals[len(self._uncut.row_lower) :] > 1e-7
            self._idle = np.where(in_use, 0, self._idle + 1)
        return answer
