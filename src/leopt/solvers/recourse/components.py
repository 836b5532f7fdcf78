"""Split a second stage into parts that share no row. Each is solved, and cut, on its own."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leopt.core import Floats, Integers, Problem
from leopt.core.arrays import connected

OPTIMAL = 0
INFEASIBLE = 1
UNBOUNDED = 2
DOUBTFUL = 3
UNSET = 3  # in the first place of a basis, marks it as missing


class Answers(NamedTuple):
    """Second-stage results, with one row per scenario."""

    status: NDArray[np.int8]
    """One column per component."""
    value: Floats
    """One column per component: its cost or, where it is infeasible, the amount of infeasibility."""
    slope: Floats
    """One column per link: the derivative of `value` in the link's first-stage variable."""
    point: Floats
    """One column per second-stage variable, or none unless asked for. Only an optimal component's count."""

    def costs(self) -> Floats:
        """Of each scenario's whole second stage. They may be infinite."""
        total: Floats = self.value.sum(axis=1)
        if self.status.any():
            total[(self.status == UNBOUNDED).any(axis=1)] = -np.inf
            total[(self.status == INFEASIBLE).any(axis=1)] = np.inf
        return total


@dataclass(frozen=True)
class Components:
    """A link is a component with a first-stage variable that reaches it. Links are sorted by component."""

    count: int
    of_row: Integers
    of_column: Integers
    link_component: Integers
    link_variable: Integers
    link_of_coefficient: Integers
    """For each coefficient of the technology matrix."""

    @staticmethod
    def find(problem: Problem) -> Components:
        matrix = problem.second.matrix
        technology = problem.technology
        (rows, columns) = matrix.shape
        variables = max(technology.shape[1], 1)
        label = connected(rows + columns, matrix.row, rows + matrix.column)
        if problem.second.cones:  # only the total of a conic program's cost is accurate
            label[:] = 0
        # Parts that no decision reaches need no cuts of their own.
        reached = np.zeros(rows + columns, bool)
        reached[label[technology.row]] = True
        distinct, label = np.unique(np.where(reached[label], label, -1), return_inverse=True)
        links, link_of = np.unique(label[technology.row] * variables + technology.column, return_inverse=True)
        return Components(
            max(len(distinct), 1), label[:rows], label[rows:], *np.divmod(links, variables), link_of
        )

    @property
    def link_start(self) -> Integers:
        return np.searchsorted(self.link_component, np.arange(self.count + 1))

    def blank(self, scenarios: int, points: bool = False) -> Answers:
        widths = self.count, len(self.link_variable), len(self.of_column) * points
        status = np.zeros((scenarios, self.count), np.int8)
        return Answers(status, *(np.zeros((scenarios, width)) for width in widths))
