"""The master of a first stage with cones, on Clarabel."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Floats, SolverError
from leopt.core.program import Program
from leopt.solvers.cuts.model import Cuts
from leopt.solvers.instance import NoOptimumError
from leopt.solvers.lshaped.local_master import Accuracy
from leopt.solvers.lshaped.master import Master

_STEP_TOLERANCE = 1e-2  # a minimum within the box gives only a step, and no bound


class ConicMaster(Master):
    """Its bound is the model's minimum with no box, which is also the next decision if the box holds it."""

    def __init__(self, first: Program, probabilities: Floats, tolerance: float) -> None:
        super().__init__(first, probabilities)
        self._tolerance = tolerance
        self._confining = Cuts.none(len(first.cost))

    def confine(self, cuts: Cuts) -> None:
        self._confining += cuts

    def _minimum(
        self, centre: Floats, lower: Floats, upper: Floats, accuracy: Accuracy | None, deadline: float
    ) -> tuple[Floats, Floats] | None:
        # A θ with no cut yet would fall without limit.
        theta = self._theta(centre)[:-1]
        has_cut = np.isfinite(theta)
        near = np.append(centre, np.where(has_cut, theta, 0.0))
        free = np.where(has_cut, np.inf, 0.0)
        width = len(centre)
        rows = len(self._first.row_lower)
        model = self.cuts.added_to(self._first.with_columns(self._probabilities))
        if has_cut.all():
            with suppress(SolverError):  # a model of few cuts can have its minimum absurdly far away
                answer = solve_program(
                    self._confining.added_to(model), self._tolerance, deadline, near
                ).finished()
                if answer.z is not None and answer.duals is not None:
                    x = answer.z[:width]
                    self._exact_bound = answer.bound
                    if ((lower <= x) & (x <= upper)).all():
                        return x, answer.duals[rows : rows + len(self.cuts)]
        boxed = replace(model, lower=np.append(lower, -free), upper=np.append(upper, free))
        answer = solve_program(boxed, _STEP_TOLERANCE, deadline, near).finished()
        if answer.z is not None and answer.duals is not None:
            return answer.z[:width], answer.duals[rows:]
        # The box leaves free only what no scenario sees, so a way down within it is the model's own.
        if answer.status == "unbounded" or solve_program(model.without_cost()).finished().z is None:
            raise NoOptimumError
        return None

    def bound(self) -> float:
        return self._exact_bound
