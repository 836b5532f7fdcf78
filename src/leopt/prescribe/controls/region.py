"""The values of the controls that the first stage and the hull allow."""

from dataclasses import replace

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Booleans, Floats, Integers
from leopt.core.program import Program
from leopt.prescribe.controls.hull import Rows

APART = 1e-4  # of a control's range: values that are closer count as a continuum
MAX_VALUES = 200  # of one control, which take a solve each to find


class Region:
    """The points of `program`, seen in its columns `variables`."""

    def __init__(self, program: Program, variables: Integers) -> None:
        self._program = program.without_cost()
        self._variables = variables
        self._nearest: dict[bytes, Floats | None] = {}

    @classmethod
    def of(cls, program: Program, other: Program, variables: Integers, is_known: Booleans) -> "Region":
        """From the first stage at two values of the controls that are known parameters.

        Those get columns of their own. What they change in the first stage is left to each rung's solve.
        """
        if not is_known.any():
            return cls(program, variables)
        parts = ("value", "row_lower", "row_upper")
        is_same = all(np.array_equal(getattr(program, name), getattr(other, name)) for name in parts)
        if is_known.all() or not is_same:
            none = np.zeros(0)
            program = replace(program, row=program.row[:0], column=program.column[:0], value=none)
            program = replace(program, row_lower=none, row_upper=none, cones=())
        kept = slice(0 if is_known.all() else None)
        program = replace(
            program,
            cost=program.cost[kept],
            lower=np.where(program.lower == other.lower, program.lower, -np.inf)[kept],
            upper=np.where(program.upper == other.upper, program.upper, np.inf)[kept],
            integer=program.integer[kept],
        )
        columns = np.where(is_known, len(program.cost) + np.cumsum(is_known) - 1, variables)
        return cls(program.with_columns(np.zeros(is_known.sum())), columns)

    @property
    def has_integers(self) -> bool:
        return bool(self._program.integer.any())

    def within(self, rows: Rows) -> "Region":
        return Region(_with_rows(self._program, self._variables, rows), self._variables)

    def box(self, is_relaxed: bool = False) -> tuple[Floats, Floats] | None:
        """The least and the greatest value of each control. None if there is no point."""
        program = self._program.relaxed() if is_relaxed else self._program
        ends = [[_least(program, variable, side) for variable in self._variables] for side in (1, -1)]
        lower, upper = np.array(ends) * [[1], [-1]]
        return None if (lower == np.inf).any() else (lower, upper)

    def is_whole(self, control: int) -> bool:
        return bool(self._program.integer[self._variables[control]])

    def values(self, control: int, least: float, most: float) -> Floats | None:
        """All that a control can be, if the integer variables leave it only a few values."""
        program = self._program
        variable = self._variables[control]
        step = APART * (most - least)
        values = [least]
        while values[-1] + step < most:
            if not program.integer.any() or len(values) == MAX_VALUES:
                return None
            lower = program.lower.copy()
            lower[variable] = values[-1] + step
            values.append(min(_least(replace(program, lower=lower), variable, 1), most))
            if values[-1] < lower[variable] + step / 2:
                return None
        return np.array(values)

    def nearest(self, point: Floats, weights: Floats, held: Booleans) -> Floats | None:
        """The closest point by weighted absolute distance that has the `held` values, if there is one."""
        is_all = len(self._program.cost) == len(point) and not self.has_integers
        if is_all and self._program.admits(point[self._variables.argsort()], 1e-12):
            return point
        key = b"".join(part.tobytes() for part in (point, weights, held))
        if key not in self._nearest:
            count = len(point)
            identity = np.eye(count)
            rows = Rows(np.hstack([identity, identity, -identity]), point, point)
            program = _with_rows(self._program, self._variables, rows)
            cost = np.r_[self._program.cost, weights, weights]
            upper = np.r_[self._program.upper, np.tile(np.where(held, 0, np.inf), 2)]
            z = solve_program(replace(program, cost=cost, upper=upper)).finished().z
            if z is not None:
                moved = z[-2 * count : -count] + z[-count:] > 1e-12 * abs(point)
                z = np.where(moved & ~held, _tidy(z[self._variables]), point)
                z = np.where(program.integer[self._variables], z.round(), z)
            self._nearest[key] = z
        return self._nearest[key]


def _least(program: Program, variable: int, side: int) -> float:
    """Of the variable times `side`."""
    cost = np.zeros(len(program.cost))
    cost[variable] = side
    answer = solve_program(replace(program, cost=cost)).finished()
    if answer.status == "unbounded":
        return -np.inf
    if answer.z is None:
        return np.inf
    value = answer.z[variable]
    return side * float(value.round() if program.integer[variable] else _tidy([value])[0])


def _tidy(values: Floats | list[float]) -> Floats:
    """Without a solver's rounding, so that a price of 2.49 is that."""
    return np.array([float(f"{value:.13g}") for value in values])


def _with_rows(program: Program, variables: Integers, rows: Rows) -> Program:
    added = rows.matrix.shape[1] - len(variables)
    columns = np.r_[variables, len(program.cost) + np.arange(added)]
    row, place = np.nonzero(rows.matrix)
    longer = program.with_columns(np.zeros(added), np.zeros(added))
    longer = longer.with_entries(row, columns[place], rows.matrix[row, place], rows.lower)
    return replace(longer, row_upper=np.r_[program.row_upper, rows.upper])
