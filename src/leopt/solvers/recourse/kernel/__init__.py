"""A compiled simplex method for many small linear programs that differ little.

It is a bounded dual simplex method with steepest-edge pricing (Devex for many rows), followed by primal steps
where costs have changed. It accepts an optimum only after checking primal residuals and reduced costs against
the original matrix, and infeasibility only with a Farkas certificate. Anything else goes to HiGHS.

What makes it fast:

- The triangular parts of a basis are ordered but never copied, and one sweep over them gives both the duals
  and the pivot row. The rest takes Markowitz pivots until it is dense enough to invert outright.
- A loop runs over a list where few entries are set, and otherwise over all of them, in vector steps.
- Ties in the ratio test go to short columns. On ssn that halves the pivots.
"""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Problem
from leopt.solvers.recourse.components import UNSET, Answers, Components
from leopt.solvers.recourse.kernel.packing import pack
from leopt.solvers.recourse.kernel.state import Sides
from leopt.solvers.recourse.kernel.sweep import sweep


def _read_only(array: Floats) -> Floats:
    """One array type for every call, so that the kernel is compiled once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class Kernel:
    def __init__(self, problem: Problem, components: Components, feasibility: float) -> None:
        self._packed = pack(problem, components, feasibility)
        self._components = components
        self.opening = np.full(sum(problem.second.matrix.shape), UNSET, np.int8)
        """The basis from which each call starts, so that none depends on another."""

    def load(self) -> None:
        """Fetch the compiled code, or compile it, by a call that solves nothing."""
        no_bases = np.zeros((0, len(self.opening)), np.int8)
        self.solve(np.zeros((0, 2)), np.zeros((0, 2)), no_bases, points=False)

    def open_at(self, outcome: Floats, decision: Floats) -> None:
        """Make `opening` the optimal basis of this one scenario."""
        no_bases = np.zeros((0, len(self.opening)), np.int8)
        answers = self._components.blank(1)
        sweep(self._packed, _read_only(outcome), _read_only(decision), self.opening, no_bases, answers)

    def solve(self, outcomes: Floats, decisions: Floats, bases: Sides, points: bool) -> Answers:
        """`bases` has a row for each scenario, which the kernel keeps up to date, or none."""
        answers = self._components.blank(len(outcomes), points)
        sweep(self._packed, _read_only(outcomes), _read_only(decisions), self.opening.copy(), bases, answers)
        return answers
