"""The Dantzig-Wolfe master: the first stage, and for each block a mixture of its columns."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.linear import solve_loaded
from leopt.core import Floats, SolverError
from leopt.solvers.dual.blocks import Blocks, Columns


class Mixture(NamedTuple):
    """The master's optimum."""

    z: Floats
    weights: Floats
    """Of the columns."""
    value: float
    prices: Floats
    worths: Floats
    """For each block, the priced cost that a new column must beat."""
    first_bound: float
    """On the least cost of the first stage, if it is paid these prices."""
    is_strained: bool
    """Whether a link gives way."""


class Master:
    """Its links give way at a penalty, so it is feasible if the first stage is and each block has a point."""

    def __init__(
        self, blocks: Blocks, lower: Floats, upper: Floats, penalty: float, columns: Columns
    ) -> None:
        self._blocks = blocks
        first = replace(blocks.first.relaxed(), lower=lower, upper=upper)
        links = blocks.links
        self._link_rows = len(first.row_lower) + np.arange(links.size).reshape(links.shape)
        self._mixture_rows = len(first.row_lower) + links.size + np.arange(len(links))
        most = np.full(links.size, np.inf if blocks.is_monotone else 0.0)
        program = replace(
            first,
            row=np.append(first.row, self._link_rows),
            column=np.append(first.column, links),
            value=np.append(first.value, np.ones(links.size)),
            row_lower=np.concatenate([first.row_lower, np.zeros(links.size), np.ones(len(links))]),
            row_upper=np.concatenate([first.row_upper, most, np.ones(len(links))]),
        )
        penalties = np.repeat(penalty * blocks.shares, links.shape[1])
        for sign in (1.0,) if blocks.is_monotone else (1.0, -1.0):
            widened = program.with_columns(penalties, np.zeros(links.size))
            program = widened.with_slacks(self._link_rows.ravel(), len(program.cost), sign)
        self._start = len(program.cost)
        self._program = program
        self._highs = Highs(program, presolve="off")
        self.columns = columns.take(np.zeros(0, np.int64))
        self.pivots = 0
        self.add(columns)

    def add(self, columns: Columns) -> None:
        rows = np.column_stack([self._link_rows[columns.block], self._mixture_rows[columns.block]])
        values = np.column_stack([-columns.need, columns.is_point])
        column, place = np.nonzero(values)
        row = rows[column, place]
        value = values[column, place]
        self._highs.add_columns(columns.cost, row, column, value)
        program = self._program
        self._program = replace(
            program.with_columns(columns.cost, np.zeros(len(columns.cost))),
            row=np.append(program.row, row),
            column=np.append(program.column, len(program.cost) + column),
            value=np.append(program.value, value),
        )
        self.columns = self.columns.joined(columns)

    def solve(self, tolerance: float, deadline: float) -> Mixture | None:
        """None if it is unbounded, which a higher penalty may mend."""
        answer = solve_loaded(self._highs, self._program, tolerance, deadline).finished()
        if answer.status == "unbounded":
            return None
        if answer.z is None or answer.duals is None:
            raise SolverError("The master of the dual decomposition has lost its feasible points.")
        self.pivots += answer.iterations
        width = len(self._blocks.first.cost)
        prices = answer.duals[self._link_rows]
        worths = answer.duals[self._mixture_rows]
        return Mixture(
            z=answer.z[:width],
            weights=answer.z[self._start :],
            value=answer.objective,
            prices=np.maximum(prices, 0.0) if self._blocks.is_monotone else prices,
            worths=worths,
            first_bound=answer.bound - float(worths.sum()),
            is_strained=bool((answer.z[width : self._start] > 0).any()),
        )
