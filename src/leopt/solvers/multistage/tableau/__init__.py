"""A compiled simplex method for the small linear programs of SDDP, which differ little and keep gaining cuts.

It accepts an optimum, or a certificate of infeasibility, only after checking it against the program's own
data. Anything else goes to the backends. What makes it fast:

- Columns that meet one row only, such as a region's power plants, become one piecewise linear cost.
- Only the cuts that bind take any room in the tableau. The others are scanned in vector steps.
- The tableau of a small program stays in the fastest cache, and a pivot is a few hundred vector operations.
"""

from __future__ import annotations

import numpy as np

from leopt.core import Floats, Integers
from leopt.solvers.multistage.backends import BackendPrograms
from leopt.solvers.multistage.programs import INFEASIBLE, SOLVED, STATUS, UNSOLVED, Answers, Batch, Programs
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau.packing import MATRIX, POINT, Folding, Packed, pack
from leopt.solvers.multistage.tableau.sweep import sweep

# Entries of the tableau times states, which make it dense. HiGHS drew level at about this on factory models.
_MAX_SIZE = 30_000_000
_LEAST_STATES = 30
_NO_POINTS = np.zeros((0, 0))


def packed_if_small(step: Step, discount: float) -> tuple[Packed, Folding] | None:
    found = pack(step, discount)
    entries = 0 if found is None else found[0].section[MATRIX] * len(found[0].first)
    return None if entries * max(step.outgoing, _LEAST_STATES) > _MAX_SIZE else found


class TableauPrograms(Programs):
    def __init__(self, step: Step, discount: float, packed: Packed, folding: Folding) -> None:
        super().__init__(step, discount)
        self._packed = tuple(packed)
        self._folding = folding
        self._backend = BackendPrograms(step, discount)
        width = packed.section[MATRIX]
        first = packed.first[:-2]
        self._size = len(first)
        self._opening = np.r_[np.arange(width), first, first + np.isinf(packed.curves[POINT, first])]
        # Microseconds, fitted on the hydrothermal, factory and SMPS models.
        self._per_solve = 0.05 + (len(packed.data) + self._size) / 400
        self._per_pivot = 0.15 + self._size * min(width, 10 + step.outgoing) / 10_000

    @classmethod
    def of(cls, step: Step, discount: float) -> TableauPrograms | None:
        """None for a step that is too large, or has cones."""
        found = None if step.problem.second.cones else packed_if_small(cls._as_packed(step), discount)
        return None if found is None else cls(step, discount, *found)

    @staticmethod
    def _as_packed(step: Step) -> Step:
        return step

    def _points(self, values: Floats) -> Floats:
        return self._folding.unfolded(values)

    def solve(self, batch: Batch, deadline: float) -> Answers:
        count = batch.size
        table = Answers.blank(self.step, count)
        values = np.empty((count, self._size)) if batch.wants_points else _NO_POINTS
        opening = self._opening if batch.basis is None else batch.basis
        basis, pivots, scans, failures = sweep(
            self._packed,
            tuple(batch.cuts),
            opening,
            batch.states,
            batch.outcomes,
            batch.is_for_cuts,
            table,
            values,
        )
        work = count * self._per_solve + pivots * self._per_pivot + scans * batch.cuts.scan.size / 15_000
        points = self._points(values) if batch.wants_points else values
        if failures:
            left = np.flatnonzero(table[:, STATUS] == UNSOLVED)
            if len(left) and not (batch.is_for_cuts and (table[:, STATUS] == INFEASIBLE).any()):
                work += self._on_backend(batch, left, table, points, deadline)
            failures = (table[:, STATUS] != SOLVED).any()
        return Answers(table, self.step.incoming, points, basis, work, not failures)

    def _on_backend(
        self, batch: Batch, rows: Integers, table: Floats, points: Floats, deadline: float
    ) -> float:
        """Fill in these rows, which the tableau left unsolved. Returns the work."""
        rest = self._backend.solve(batch.part(rows)._replace(basis=None), deadline)
        table[rows] = rest.table
        if batch.wants_points:
            points[rows] = rest.points
        return rest.work
