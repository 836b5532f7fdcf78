"""A compiled simplex method for many small linear programs that differ little."""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Problem
from leopt.solvers.recourse.components import Answers, Components
from leopt.solvers.recourse.kernel.compiler import announcing_compilation
from leopt.solvers.recourse.kernel.packing import pack
from leopt.solvers.recourse.kernel.state import Sides
from leopt.solvers.recourse.kernel.sweep import UNSET, sweep


def _read_only(array: Floats) -> Floats:
    """One array type for every call, so that the kernel is compiled once."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


class Kernel:
    def __init__(
        self, problem: Problem, components: Components, outcomes: Floats, bases: Sides, feasibility: float
    ) -> None:
        """`bases` has a row for each scenario, which the kernel keeps up to date, or none."""
        self._packed, self._components = pack(problem, components, feasibility), components
        self._outcomes, self._bases = _read_only(outcomes), bases
        self._opening = np.full(bases.shape[1], UNSET, np.int8)

    def begin_sweep(self, decision: Floats) -> None:
        """Find the basis from which blocks start, so that none depends on another.

        It is the mean scenario's, which lies nearer to each scenario than they do to each other.
        """
        if self._bases.size and self._bases[0, 0] != UNSET:
            return
        mean = _read_only(self._outcomes[:: 1 + len(self._outcomes) // 1000].mean(axis=0)[None])
        with announcing_compilation():
            sweep(
                self._packed,
                mean,
                _read_only(decision),
                self._opening,
                self._bases[:0],
                self._components.blank(1),
            )
        self._bases[:] = self._opening

    def solve(self, block: slice, decisions: Floats) -> Answers:
        outcomes, side = self._outcomes[block], self._opening.copy()
        answers = self._components.blank(len(outcomes))
        sweep(self._packed, outcomes, _read_only(decisions), side, self._bases[block], answers)
        return answers
