"""A problem in which everything is decided once the scenario is known."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Layout, Problem, Stage

_NONE = Affine.constant([])
EMPTY_STAGE = Stage(
    Layout(), _NONE, _NONE, _NONE, np.zeros(0, bool), Layout(), AffineMatrix((0, 0)), _NONE, _NONE
)


def postponed(problem: Problem) -> Problem:
    """The problem with every decision in its second stage, so that scenarios are solved in batches."""
    problem.refuse_chance("Perfect foresight", "it solves each scenario alone, which leaves none to waive.")
    first = problem.first
    second = problem.second
    technology = problem.technology
    rows, columns = first.matrix.shape
    shape = rows + second.matrix.shape[0], columns + second.matrix.shape[1]
    both = Stage(
        Layout([*first.variables.blocks, *second.variables.blocks]),
        Affine.join([first.cost, second.cost]),
        Affine.join([first.lower, second.lower]),
        Affine.join([first.upper, second.upper]),
        np.concatenate([first.integer, second.integer]),
        Layout([*first.constraints.blocks, *second.constraints.blocks]),
        AffineMatrix(
            shape,
            np.concatenate([first.matrix.row, rows + technology.row, rows + second.matrix.row]),
            np.concatenate([first.matrix.column, technology.column, columns + second.matrix.column]),
            Affine.join([first.matrix.values, technology.values, second.matrix.values]),
        ),
        Affine.join([first.row_lower, second.row_lower]),
        Affine.join([first.row_upper, second.row_upper]),
        first.cones + tuple(cone._replace(rows=cone.rows + rows) for cone in second.cones),
    )
    unlinked = AffineMatrix((shape[0], 0))
    return replace(problem, first=EMPTY_STAGE, second=both, technology=unlinked, template=None)
