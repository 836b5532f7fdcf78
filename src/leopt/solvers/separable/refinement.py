"""The first stage under a few pieces of each curve, with more added near each answer until it is exact."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Integers
from leopt.core.program import Answer, Program
from leopt.solvers.instance import Settings
from leopt.solvers.separable.curves import Curves
from leopt.solvers.separable.structure import Structure

_OPENING = np.linspace(0, 1, 9)  # where along each curve its first pieces lie
_AROUND = np.array([-1, -0.5, -0.2, 0, 0.2, 0.5, 1])  # and later ones, about an answer, in units of reach
_FEASIBILITY = 1e-9
_MIN_RISE = 1e-12  # of its cost, by which a curve must lie above the model to be more than rounding


class Refinement:
    """Its columns are the decision, the curves' tenders, and their costs."""

    def __init__(self, first: Program, curves: Curves, structure: Structure) -> None:
        curve, variable, coefficient = structure.tenders
        count = len(curves)
        self._curves = curves
        self._each = np.arange(count)
        self._n = len(first.cost)
        free = np.full(count, np.inf)
        rows = len(first.row_lower)
        # Limits that cross by rounding alone still leave one point.
        crossing = curves.lower - curves.upper
        lower = np.where(
            (crossing > 0) & (crossing < _FEASIBILITY * (1 + abs(curves.lower))), curves.upper, curves.lower
        )
        self._program = Program(
            cost=np.concatenate([first.cost, np.zeros(count), np.ones(count)]),
            lower=np.concatenate([first.lower, lower, -free]),
            upper=np.concatenate([first.upper, curves.upper, free]),
            integer=np.append(first.integer, np.zeros(2 * count, bool)),
            row=np.concatenate([first.row, rows + curve, rows + self._each]),
            column=np.concatenate([first.column, variable, self._n + self._each]),
            value=np.concatenate([first.value, coefficient, -np.ones(count)]),
            row_lower=np.append(first.row_lower, np.zeros(count)),
            row_upper=np.append(first.row_upper, np.zeros(count)),
            cones=first.cones,
            offset=first.offset,
        )
        self._relaxation: Highs | None = None
        self._used = np.zeros(curves.slope.shape, bool)
        # With the outermost pieces from the start, the model is unbounded only if the problem is.
        self._ends = curves.piece(-free)[:, None], np.count_nonzero(curves.kinks < np.inf, axis=1)[:, None]
        span = self._ends[1] - self._ends[0]
        self._reach = span[:, 0] / (len(_OPENING) - 1)
        self._add(self._each, self._ends[0] + span * _OPENING)

    def _add(self, curves: Integers, pieces: Floats) -> bool:
        """Add those of a row of `pieces` for each of `curves` that are new. False if none is."""
        within = np.clip(pieces.round().astype(np.int64), self._ends[0][curves], self._ends[1][curves])
        cells = np.unique(curves[:, None] * self._used.shape[1] + within)
        cells = cells[~self._used.take(cells)]
        self._used.put(cells, True)
        count = len(cells)
        tender = self._n + cells // self._used.shape[1]
        columns = np.column_stack([tender, tender + len(self._each)]).ravel()
        values = np.column_stack([-self._curves.slope.take(cells), np.ones(count)]).ravel()
        intercept = self._curves.intercept.take(cells)
        self._program = self._program.with_entries(np.arange(2 * count) // 2, columns, values, intercept)
        if self._relaxation:
            self._relaxation.add_rows(np.arange(0, 2 * count + 1, 2), columns, values, intercept)
        return count > 0

    def refine(self, z: Floats) -> bool:
        """Tighten each curve that the model underrates at `z`. False if none is."""
        tender, theta = z[self._n :].reshape(2, -1)
        cost = self._curves.cost(tender)
        low = np.flatnonzero(cost - theta > _MIN_RISE * (1 + abs(cost)))
        pieces = self._curves.piece(tender)[low, None] + self._reach[low, None] * _AROUND
        self._reach[low] = np.maximum(self._reach[low] / 4, 4.0)
        return self._add(low, pieces)

    def solve(self, settings: Settings, *, relaxed: bool) -> Answer:
        """`relaxed` drops integers and cones, and starts from the last basis."""
        if not relaxed:
            return solve_program(self._program, settings.tolerance / 2, settings.deadline)
        linear = replace(self._program.relaxed(), cones=())
        self._relaxation = self._relaxation or Highs(
            linear, presolve="off", primal_feasibility_tolerance=_FEASIBILITY
        )
        return solve_loaded(self._relaxation, linear, settings.tolerance / 2, settings.deadline)
