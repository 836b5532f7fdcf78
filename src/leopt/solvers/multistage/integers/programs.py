"""A step's integer programs, by branch and bound on the tableau of their relaxation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Floats, maxima
from leopt.solvers.multistage.programs import SOLVED, STATUS, UNSOLVED, Answers, Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau import TableauPrograms
from leopt.solvers.multistage.tableau.branching import branch
from leopt.solvers.multistage.tableau.packing import Folding, Packed
from leopt.solvers.scaling.units import Scaling

_MAX_SEARCH = 100_000.0  # microseconds of work, after which HiGHS's cuts and presolve are worth their price
_MAX_ATTEMPT = 10_000.0
_PIVOTS_A_NODE = 3  # what pricing and checking a node cost


class IntegerPrograms(TableauPrograms):
    """A batch for cuts gets the relaxation. In others, a value is the search's bound, and has no slope."""

    is_hasty = False

    def __init__(self, step: Step, discount: float, packed: Packed, folding: Folding) -> None:
        super().__init__(step, discount, packed, folding)
        self._program = packed
        self._grains = _grains(step)
        is_integer = step.problem.second.integer[folding.kept]
        self._integer = folding.places[is_integer].astype(np.int64)
        self._spacings = np.ones(self._size)
        self._spacings[folding.places] = self._grains[folding.kept]
        self._per_node = self._per_solve + _PIVOTS_A_NODE * self._per_pivot

    @staticmethod
    def _as_packed(step: Step) -> Step:
        units = 1 / _grains(step)
        rows = np.ones(len(step.problem.second.row_lower))
        finer = step.scaled(Scaling(rows, np.append(np.ones(step.incoming), units), 1.0))
        return replace(finer, units=step.units * units)

    def _points(self, values: Floats) -> Floats:
        return super()._points(values) / self._grains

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
            self._spacings,
            int((_MAX_ATTEMPT if self.is_hasty else _MAX_SEARCH) / (2 * self._per_node)),
            table,
            values,
        )
        work = 20 + nodes * self._per_node + pivots * self._per_pivot + scans * batch.cuts.scan.size / 20_000
        points = self._points(values) if batch.wants_points else values[:0]
        left = np.flatnonzero(table[:, STATUS] == UNSOLVED)
        if len(left) and not self.is_hasty:
            work += self._on_backend(batch, left, table, points, deadline)
        is_solved = bool((table[:, STATUS] == SOLVED).all())
        return Answers(table, self.step.incoming, points, batch.basis, work, is_solved)


class HastyPrograms(IntegerPrograms):
    """It leaves a program unsolved that takes a long search."""

    is_hasty = True


def _grains(step: Step) -> Floats:
    """What the tableau multiplies each variable by. For an integer, that takes the place of its big-M,
    which would otherwise magnify the tolerances."""
    stage = step.problem.second
    sizes = maxima(stage.matrix.column, abs(stage.matrix.values.base), len(stage.cost), 1.0)
    return np.where(stage.integer, 2.0 ** np.floor(np.log2(sizes)), 1.0)
