"""Solves an instance's integer subproblems: by the compiled search where it can, and else by the backends."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from leopt.backends.big_m import LARGEST_ENTRY
from leopt.backends.solve_program import solve_program
from leopt.core import Floats
from leopt.core.program import (
    GAP_SHARE,
    ORDINARY_COST,
    ORDINARY_QUANTITY,
    Answer,
    Program,
    relative_gap,
    whole_bounds,
)

_MIN_PROGRAMS = 100  # from which a search over them repays the half second of loading
_MAX_CELLS = 200_000  # of a tableau, which then still fits a processor's cache
_MAX_WORK = 200_000_000  # cells: about as long as HiGHS takes on a program that is this hard
_AMPLE_SECONDS = 20.0  # four times what it takes to compile
# On small programs this heuristic takes half of HiGHS's time.
_QUICK: dict[str, Any] = {"mip_heuristic_run_feasibility_jump": False}


class SmallPrograms:
    """For about `count` programs of one kind. The search is left out if there is no time to compile it."""

    def __init__(self, count: float, deadline: float) -> None:
        self._search: Callable[..., Any] | None = None
        if count >= _MIN_PROGRAMS:
            from leopt.runtime import jit  # it loads numba, which small solves do without
            from leopt.solvers.small_programs.search import search

            with suppress(jit.NoTimeToCompileError), jit.until(deadline, _AMPLE_SECONDS):
                none = np.zeros(0)
                places = np.zeros(0, np.int64)
                search(np.zeros(1, np.int64), places, none, none, none, none, np.zeros(0, bool), 0.0, 0.0, 0)
                self._search = search

    def solve(self, program: Program, tolerance: float, deadline: float) -> Answer:
        """As `solve_program`. Only HiGHS's pivots count as `iterations`."""
        return self.searched(program, tolerance) or solve_program(program, tolerance, deadline, **_QUICK)

    def searched(self, program: Program, tolerance: float) -> Answer | None:
        """The compiled search's answer, if it has one."""
        is_large = len(program.cost) * len(program.row_lower) > _MAX_CELLS
        if not self._search or is_large or program.cones or abs(program.value).max(initial=0) > LARGEST_ENTRY:
            return None
        # A penalty's terms may cancel against a constant that is not here.
        own = tolerance * ORDINARY_COST / abs(program.cost).max(initial=ORDINARY_COST)
        lower, upper = whole_bounds(*_finite_bounds(program), program.integer)
        order = np.argsort(program.row, kind="stable")
        order = order[program.value[order] != 0]
        is_solved, z, bound = self._search(
            np.searchsorted(program.row[order], np.arange(len(program.row_lower) + 1)),
            program.column[order].astype(np.int64),
            program.value[order],
            program.cost.copy(),
            np.append(lower, program.row_lower),
            np.append(upper, program.row_upper),
            program.integer.copy(),
            float(program.offset),
            GAP_SHARE * own,
            _MAX_WORK,
        )
        if not is_solved:
            return None
        if bound == np.inf:
            return Answer("infeasible")
        objective = program.objective(z)
        if not program.admits(z) or relative_gap(objective, bound, program.gross(z)) > tolerance:
            return None
        return Answer("optimal", z, objective, min(bound, objective))


def _finite_bounds(program: Program) -> tuple[Floats, Floats]:
    """Where a bound is written as a row, as `y >= 0` is in CVXPY, the variable gets it too.

    The tableau would start such a variable far away, and lose the digits that its proof needs. The bound is
    rounded outward, so the row and its tolerance still decide.
    """
    alone = np.flatnonzero((np.bincount(program.row)[program.row] == 1) & (program.value != 0))
    if not len(alone):
        return program.lower, program.upper
    row = program.row[alone]
    ends = np.sort(np.array([program.row_lower[row], program.row_upper[row]]) / program.value[alone], axis=0)
    ends = np.where(abs(ends) <= ORDINARY_QUANTITY, ends, [[-np.inf], [np.inf]])
    lower = program.lower.copy()
    upper = program.upper.copy()
    np.maximum.at(lower, program.column[alone], np.floor(ends[0]))
    np.minimum.at(upper, program.column[alone], np.ceil(ends[1]))
    return lower, upper
