"""A problem in which everything is decided once the scenario is known."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Affine, AffineMatrix, Layout, Problem, Stage
from leopt.core.problem import joint_matrix

_NONE = Affine.constant([])
EMPTY_STAGE = Stage(
    variables=Layout(),
    cost=_NONE,
    lower=_NONE,
    upper=_NONE,
    integer=np.zeros(0, bool),
    constraints=Layout(),
    matrix=AffineMatrix((0, 0)),
    row_lower=_NONE,
    row_upper=_NONE,
)


def joint_stage(problem: Problem) -> Stage:
    """The variables and rows of the first stage, and then those of the second."""
    first = problem.first
    second = problem.second
    rows = len(first.row_lower)
    return Stage(
        variables=Layout([*first.variables.blocks, *second.variables.blocks]),
        cost=Affine.join([first.cost, second.cost]),
        lower=Affine.join([first.lower, second.lower]),
        upper=Affine.join([first.upper, second.upper]),
        integer=np.concatenate([first.integer, second.integer]),
        constraints=Layout([*first.constraints.blocks, *second.constraints.blocks]),
        matrix=joint_matrix(problem),
        row_lower=Affine.join([first.row_lower, second.row_lower]),
        row_upper=Affine.join([first.row_upper, second.row_upper]),
        cones=first.cones + tuple(cone._replace(rows=cone.rows + rows) for cone in second.cones),
    )


def postponed(problem: Problem) -> Problem:
    """The problem with every decision in its second stage, so that scenarios are solved in batches."""
    problem.refuse_chance("Perfect foresight", "it solves each scenario alone, which leaves none to waive.")
    problem.refuse_limits("Perfect foresight", "it solves each scenario alone, and a limit spans them all.")
    both = joint_stage(problem)
    unlinked = AffineMatrix((both.matrix.shape[0], 0))
    return replace(problem, first=EMPTY_STAGE, second=both, technology=unlinked, template=None)
