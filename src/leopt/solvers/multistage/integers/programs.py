"""A step's integer programs, by branch and bound on the tableau of their relaxation."""

from __future__ import annotations

import numpy as np

from leopt.core import maxima
from leopt.solvers.multistage.programs import SOLVED, STATUS, UNSOLVED, Answers, Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau import TableauPrograms
from leopt.solvers.multistage.tableau.branching import branch
from leopt.solvers.multistage.tableau.packing import Folding, Packed

_MAX_SEARCH = 100_000.0  # microseconds of work, after which HiGHS's cuts and presolve are worth their price
_PIVOTS_A_NODE = 3  # what pricing and checking a node cost


class IntegerPrograms(TableauPrograms):
    """A batch for cuts gets the relaxation. In others, a value is the search's bound, and has no slope."""

    def __init__(self, step: Step, discount: float, packed: Packed, folding: Folding) -> None:
        super().__init__(step, discount, packed, folding)
        self._program = packed
        stage = step.problem.second
        sizes = maxima(stage.matrix.column, abs(stage.matrix.values.base), len(stage.cost), 1.0)
        self._integer = folding.places[stage.integer[folding.kept]].astype(np.int64)
        self._sizes = np.ones(self._size)
        self._sizes[folding.places] = np.maximum(sizes, 1.0)[folding.kept]
        self._per_node = self._per_solve + _PIVOTS_A_NODE * self._per_pivot

    def solve(self, batch: Batch, deadline: float) -> Answers:
        if batch.is_for_cuts:
            return super().solve(batch, deadline)
        table = Answers.blank(self.step, batch.size)
        values = np.zeros((batch.size, self._size))
        nodes, pivots, scans = branch(
            tuple(self._program._replace(curves=self._program.curves.copy())),
            tuple(batch.cuts),
            self._opening if batch.basis is None else batch.basis,
            batch.states,
            batch.outcomes,
            self._integer,
            self._sizes,
            int(_MAX_SEARCH / (2 * self._per_node)),
            table,
            values,
        )
        work = 20 + nodes * self._per_node + pivots * self._per_pivot + scans * batch.cuts.scan.size / 20_000
        points = self._folding.unfolded(values) if batch.wants_points else values[:0]
        left = np.flatnonzero(table[:, STATUS] == UNSOLVED)
        if len(left):
            rest = self._backend.solve(batch.part(left)._replace(basis=None), deadline)
            table[left] = rest.table
            work += rest.work
            if batch.wants_points:
                points[left] = rest.points
        is_solved = bool((table[:, STATUS] == SOLVED).all())
        return Answers(table, self.step.incoming, points, batch.basis, work, is_solved)
