"""Second stages that nearly fall apart, as the hours of a day do where ramping limits seldom bind.

Without the rows that join them, the pieces are a relaxation, and each has narrow cuts of its own. Those
combine in all ways, so a few passes teach what takes cuts on the whole second stage thousands. The whole's
cuts are kept beside them and make up the difference, so the choice of rows bears only on speed.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.core import AffineMatrix, Booleans, Integers, Layout, Problem, maxima
from leopt.core.arrays import connected
from leopt.solvers.instance import Instance
from leopt.solvers.recourse import Components

# Scenarios. A row that binds in most of them stays: one that binds now and then would join pieces.
_SAMPLE = 3
_BINDING = 1e-9  # a dual above rounding
_MIN_WIDTH = 40  # decisions in a component's cuts, below which they are soon learnt as they are
_MIN_NARROWING = 3  # how many times narrower the pieces' cuts must be, to be worth a second pass


def in_pieces(instance: Instance, deadline: float) -> Instance | None:
    """A relaxation of this linear instance with far narrower components, if there is one."""
    problem = instance.problem
    width = _usual_width(problem)
    if instance.risk or problem.first.cones or width < _MIN_WIDTH:
        return None
    sample = instance.subsample(_SAMPLE)
    answer = Highs(sample.extensive_form()).attempt(deadline)
    if answer is None or answer.finished().duals is None:
        return None
    assert answer.duals is not None
    duals = answer.duals[problem.first.matrix.shape[0] :].reshape(len(sample), -1)
    matrix = problem.second.matrix
    piece = _pieces(matrix, (abs(duals) > _BINDING).mean(axis=0) > 0.5)
    relaxation = _with_rows(problem, np.flatnonzero(~_spanning(matrix, piece)))
    if _usual_width(relaxation) * _MIN_NARROWING > width:
        return None
    return replace(instance, problem=relaxation)


def _usual_width(problem: Problem) -> float:
    """How many decisions a cut holds, on average over the links."""
    widths = np.diff(Components.find(problem).link_start)
    return float(widths @ widths / max(widths.sum(), 1))


def _pieces(matrix: AffineMatrix, binds: Booleans) -> Integers:
    """Each column's piece. Rows that bind hold one together, and so do others while it stays as small."""
    rows, columns = matrix.shape
    entries = binds[matrix.row]
    piece = connected(columns + rows, columns + matrix.row[entries], matrix.column[entries])[:columns]
    sizes = np.bincount(piece, minlength=columns)
    usual = np.median(sizes[piece])
    order = np.argsort(matrix.row, kind="stable")
    members = np.split(matrix.column[order], np.searchsorted(matrix.row[order], np.arange(1, rows)))
    # A balance has no dual in an hour of surplus. Such rows are long, so they go first.
    for row in sorted(np.flatnonzero(_spanning(matrix, piece)), key=lambda row: -len(members[row])):
        joined = np.unique(piece[members[row]])
        if len(joined) > 1 and (size := sizes[joined].sum()) <= usual:
            piece[np.isin(piece, joined)] = joined[0]
            sizes[joined[0]] = size
    return piece


def _spanning(matrix: AffineMatrix, piece: Integers) -> Booleans:
    """Which rows have columns in several pieces."""
    labels = piece[matrix.column].astype(float)
    rows = matrix.shape[0]
    return maxima(matrix.row, labels, rows, -np.inf) > -maxima(matrix.row, -labels, rows, -np.inf)


def _with_rows(problem: Problem, rows: Integers) -> Problem:
    second = problem.second
    second = replace(
        second,
        constraints=Layout.scalars(map(str, rows)),
        matrix=second.matrix.take_rows(rows),
        row_lower=second.row_lower.take(rows),
        row_upper=second.row_upper.take(rows),
    )
    return replace(problem, second=second, technology=problem.technology.take_rows(rows))
