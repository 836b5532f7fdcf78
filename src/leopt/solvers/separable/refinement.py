"""The first stage under a few pieces of each curve, with more added near each answer until it is exact.

Where a binary switches a tender off, each line rises to the curve's cost at rest as the binary falls to 0.
These perspective cuts leave a relaxation no gain from a big-M, a least order or a
fixed charge.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leopt.backends.highs import Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Integers
from leopt.core.program import Answer, Program
from leopt.solvers.instance import Settings
from leopt.solvers.separable.curves import Curves, Lines
from leopt.solvers.separable.narrowing import solve_by_blocks
from leopt.solvers.separable.orders import Orders

_FEASIBILITY = 1e-9
_MANY = 8  # more than the variables, or the rows, of one product
_OFF = 1e-7  # a switch that is no more than this is off, to a solver


class Refinement:
    """Its columns are the decision, the curves' tenders, and their costs."""

    def __init__(self, first: Program, curves: Curves, orders: Orders) -> None:
        curve, variable, coefficient = curves.tenders
        count = len(curves)
        self._first = first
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
        self._switch = np.full(count, -1)
        self._rest = self._resting_cost = np.zeros(count)
        is_switched = (orders.switch >= 0) & (curves.lower <= orders.rest) & (orders.rest <= curves.upper)
        if is_switched.any():
            self._switch[is_switched] = orders.switch[is_switched]
            self._rest = np.clip(orders.rest, curves.lower, curves.upper)
            self._resting_cost = curves.cost(self._rest)
        self._latest = self._rest
        """Where each curve was last in use."""
        self._add(curves.opening())

    def _add(self, lines: Lines) -> None:
        curve, intercept, slope = lines
        count = len(curve)
        switch = self._switch[curve]
        lift = self._resting_cost[curve] - intercept - slope * self._rest[curve]
        lift = np.where((switch >= 0) & (lift > _FEASIBILITY), lift, 0.0)
        tender = self._n + curve
        columns = np.column_stack([tender, tender + len(self._each), switch])
        values = np.column_stack([-slope, np.ones(count), lift])
        row, place = np.nonzero(values)
        entries = columns[row, place], values[row, place], intercept + lift
        self._program = self._program.with_entries(row, *entries)
        if self._relaxation:
            self._relaxation.add_rows(np.searchsorted(row, np.arange(count + 1)), *entries)

    def refine(self, z: Floats) -> bool:
        """Tighten each curve that the model underrates at `z`. False if none is."""
        tender = self._curves.tender(z)
        theta = z[self._n + len(tender) :]
        # A switch that is partly on mixes the curve's cost at rest with its cost further out.
        on = np.where(self._switch >= 0, z[self._switch], 1.0)
        is_on = on > _OFF
        further = 1 / np.clip(on, _OFF, 1.0) - 1
        self._latest = np.where(is_on, tender + further * (tender - self._rest), self._latest)
        self._latest = np.clip(self._latest, self._curves.lower, self._curves.upper)
        modelled = np.where(is_on, theta + further * (theta - self._resting_cost), np.inf)
        lines = self._curves.lines(self._latest, modelled)
        self._add(lines)
        return len(lines.curve) > 0

    def widen(self) -> None:
        """Add lines beside the last answer. A search that ends where the model is inexact must run again."""
        self._add(self._curves.around(self._latest))

    def solve(self, settings: Settings, keep: Callable[[Answer], None]) -> Answer:
        """`keep` is shown any answers on the way."""
        program = self._program
        relaxed = None if program.cones or not program.integer.any() else self.solve_relaxed(settings)
        if relaxed is None or relaxed.status != "optimal":
            return solve_program(program, settings.tolerance / 2, settings.deadline)
        shared = np.isin(np.arange(len(program.row_lower)), _shared_rows(self._first))
        return solve_by_blocks(program, relaxed, shared, settings.tolerance / 2, settings.deadline, keep)

    def solve_relaxed(self, settings: Settings) -> Answer:
        """Without integers and cones, and from the last basis."""
        linear = replace(self._program.relaxed(), cones=())
        self._relaxation = self._relaxation or Highs(
            linear, presolve="off", primal_feasibility_tolerance=_FEASIBILITY
        )
        return solve_loaded(self._relaxation, linear, settings.tolerance / 2, settings.deadline)


def _shared_rows(first: Program) -> Integers:
    """The long rows, such as a truck's, and those of a variable that is in many, such as a supplier's."""
    is_long = np.bincount(first.row)[first.row] > _MANY
    is_common = np.bincount(first.column[~is_long], minlength=len(first.cost))[first.column] > _MANY
    return np.unique(first.row[is_long | is_common])
