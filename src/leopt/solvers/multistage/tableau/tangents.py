"""Quadratic costs on the tableau: each square becomes the highest of many tangents, which it passes quickly.

Tangents lie below the square, so cuts stay valid. A decision is feasible, and is charged its true cost.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Stage
from leopt.core.program import recourse_form
from leopt.solvers.multistage.programs import COST, SOLVED, Answers, Batch
from leopt.solvers.multistage.steps import Step
from leopt.solvers.multistage.tableau import TableauPrograms, packed_if_small
from leopt.solvers.multistage.tableau.packing import Folding, Packed
from leopt.solvers.squares import Squares

# Points 2% apart miss a square by at most 0.01%, over all the sizes that scaling leaves.
_POINTS = np.append(0.0, np.exp(np.arange(np.log(2.0**-8), np.log(2.0**18), 0.02)))
_LENGTHS = np.diff(np.r_[0.0, (_POINTS[:-1] + _POINTS[1:]) / 2, np.inf])
_MAX_SQUARES = 200  # each takes 60 kB in every distinct period


class TangentPrograms(TableauPrograms):
    def __init__(
        self, step: Step, discount: float, packed: Packed, folding: Folding, squares: Squares
    ) -> None:
        super().__init__(step, discount, packed, folding.of_leading(len(step.units)))
        self._squares = squares
        self._per_solve += len(squares.rows)

    @classmethod
    def of(cls, step: Step, discount: float) -> TangentPrograms | None:
        """None for a step that is too large, or has integers or any other cone."""
        problem = step.problem
        squares = Squares.find(problem.second, problem.technology.row, np.arange(step.outgoing))
        if squares is None or len(squares.rows) > _MAX_SQUARES or step.has_integers:
            return None
        found = packed_if_small(
            replace(step, problem=replace(problem, second=_with_tangents(squares))), discount
        )
        return None if found is None else cls(step, discount, *found, squares)

    def solve(self, batch: Batch, deadline: float) -> Answers:
        if batch.is_for_cuts:
            return super().solve(batch, deadline)
        answers = super().solve(batch._replace(wants_points=True), deadline)
        rows = np.flatnonzero(answers.status == SOLVED)
        if len(rows):
            problem = self.step.problem
            states, outcomes, *_ = batch.part(rows)
            programs = recourse_form(problem, outcomes, states)
            points = answers.points[rows]
            points[:, self._squares.owners] = 0.0
            departures = programs.activities(points.ravel()) - programs.row_lower
            points += self._squares.totals(departures.reshape(len(rows), -1))
            given = (problem.first.cost.at(outcomes) * states).sum(axis=1) + problem.offset.at(outcomes)[:, 0]
            answers.table[rows, COST] = given + (programs.cost.reshape(points.shape) * points).sum(axis=1)
            answers.points[rows] = points
        return answers._replace(work=answers.work + 100 + answers.points.size / 20)


def _with_tangents(squares: Squares) -> Stage:
    """Each squared row is met by columns up and down, one for each tangent."""
    stage = squares.stage
    matrix = stage.matrix
    height, width = matrix.shape
    row = squares.rows.repeat(2 * len(_POINTS))
    count = len(row)
    signs = np.resize(np.repeat([-1.0, 1.0], len(_POINTS)), count)
    is_other = ~np.isin(np.arange(height), squares.rows)
    lower = stage.row_lower
    upper = stage.row_upper
    is_moved = ~is_other[lower.slot]
    return replace(
        stage,
        cost=Affine.join([stage.cost, Affine(squares.curvature[row] * np.resize(_POINTS, count))]),
        lower=Affine.join([stage.lower, Affine(np.zeros(count))]),
        upper=Affine.join([stage.upper, Affine(np.resize(_LENGTHS, count))]),
        integer=np.zeros(width + count, bool),
        matrix=AffineMatrix(
            (height, width + count),
            np.append(matrix.row, row),
            np.append(matrix.column, width + np.arange(count)),
            Affine.join([matrix.values, Affine(signs)]),
        ),
        row_upper=Affine(
            base=np.where(is_other, upper.base, lower.base),
            slot=np.append(upper.slot, lower.slot[is_moved]),
            entry=np.append(upper.entry, lower.entry[is_moved]),
            coefficient=np.append(upper.coefficient, lower.coefficient[is_moved]),
        ),
    )
