"""A compiled simplex method for many linear programs that differ little.

It is a bounded dual simplex method with steepest-edge pricing, followed by primal steps where costs have
changed. It accepts an optimum only after checking primal residuals and reduced costs against the original
matrix, and infeasibility only with a Farkas certificate. Anything else goes to HiGHS.

What makes it fast:

- A row with one variable is a bound on it. That takes four rows in five out of a capacity model.
- In a long program whose pivots meet few nonzeros, no step passes over all rows: solves follow the `graph`,
  and a tournament keeps the best candidate. The edges that solves follow decide, at each factorization.
- The triangular parts of a basis are ordered but never copied, and one sweep over them gives both the duals
  and the pivot row. The rest takes Markowitz pivots until it is dense enough to invert outright.
- A loop runs over a list where few entries are set, and otherwise over all of them, in vector steps.
- Ties in the ratio test go to short columns. On ssn that halves the pivots.

Where bases fill in, as under power flow with ramping, a cold solve takes about as long as on HiGHS.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np

from leopt.core import Floats, Integers, Problem
from leopt.solvers.recourse.components import UNSET, Answers, Components
from leopt.solvers.recourse.kernel.packing import LOWER, UPPER, pack
from leopt.solvers.recourse.kernel.state import IS_HALTED, Sides
from leopt.solvers.recourse.kernel.sweep import sweep
from leopt.solvers.recourse.kernel.workspace import Workspace

_SLOW = 2_000  # rows, from which one solve may take a good part of a second


def _read_only(array: Floats) -> Floats:
    """One array type for every call, so that the kernel is compiled once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@contextmanager
def _halting(work: Workspace, deadline: float) -> Iterator[None]:
    """Compiled code reads no clock, so a timer tells it of the deadline."""
    marks = work.factors.marks
    seconds = min(deadline - time.monotonic(), threading.TIMEOUT_MAX)
    timer = threading.Timer(seconds, marks.put, (IS_HALTED, 1))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
    if marks[IS_HALTED]:
        raise TimeoutError


class Kernel:
    def __init__(self, problem: Problem, components: Components, feasibility: float, presolve: bool) -> None:
        self._packed = pack(problem, components, feasibility, presolve)
        self._components = components
        self._idle: list[Workspace] = []
        self.opening = np.full(len(self._packed.variable), UNSET, np.int8)
        """The basis from which each call starts, so that none depends on another."""

    def signature(self) -> Integers:
        """A basis means something only among the same components and the same absent bounds."""
        packed = self._packed
        absent = np.isinf(packed.data[packed.section[LOWER] : packed.section[UPPER + 1]])
        layout = packed.first_row, packed.first_column, packed.variable, packed.first_tie, packed.tie_column
        return np.concatenate([*layout, packed.tie_side, absent], dtype=np.int64)

    def load(self) -> None:
        """Fetch the compiled code, or compile it, by a call that solves nothing."""
        no_bases = np.zeros((0, len(self.opening)), np.int8)
        self.solve(np.zeros((0, 2)), np.zeros((0, 2)), no_bases, False, math.inf)

    def open_at(self, outcome: Floats, decision: Floats, deadline: float = math.inf) -> None:
        """Make `opening` the optimal basis of this one scenario."""
        no_bases = np.zeros((0, len(self.opening)), np.int8)
        answers = self._components.blank(1)
        self._sweep(outcome, decision, self.opening, no_bases, answers, deadline)

    def solve(
        self, outcomes: Floats, decisions: Floats, bases: Sides, points: bool, deadline: float
    ) -> Answers:
        """`bases` has a row for each scenario, which the kernel keeps up to date, or none."""
        answers = self._components.blank(len(outcomes), points)
        self._sweep(outcomes, decisions, self.opening.copy(), bases, answers, deadline)
        return answers

    def _sweep(
        self,
        outcomes: Floats,
        decisions: Floats,
        side: Sides,
        bases: Sides,
        answers: Answers,
        deadline: float,
    ) -> None:
        try:
            work = self._idle.pop()  # one step, so no two threads get the same
        except IndexError:
            work = Workspace.of(self._packed)
        is_slow = len(work.factors.row) > _SLOW and deadline < math.inf
        with _halting(work, deadline) if is_slow else nullcontext():
            sweep(self._packed, work, _read_only(outcomes), _read_only(decisions), side, bases, answers)
        self._idle.append(work)
