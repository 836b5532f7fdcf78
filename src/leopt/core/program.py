"""A deterministic program as plain arrays, and the ways to build one from a two-stage problem."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from leopt.core import Booleans, Cone, Floats, Integers, Problem, Stage, Stopped, sums

FEASIBILITY = 1e-7
"""How far a constraint may be missed, relative to the `leeway` of its terms, after scaling."""
STRICT_FEASIBILITY = FEASIBILITY / 20
"""For the decisions that a method accepts, which `evaluate` must never reject."""
ROUNDING = 4e-15
"""The share of a sum's terms that may be lost in computing them: about twenty units in the last place."""
ORDINARY_COST = 2.0**14
"""Scaling puts a middling cost at 16. One that is a thousand times that is a penalty."""
ORDINARY_QUANTITY = 2.0**16
"""And quantities near 2**8. A variable far beyond may have drifted along a direction that costs nothing."""
GAP_SHARE = 0.9
"""Of the tolerance, for a search's cutoff. A bound at the cutoff then proves it despite rounding."""
_LARGE = 2.0**14  # well above the quantities of a scaled model
_NEARLY_WHOLE = 1e-9  # a bound that misses a whole number by so little does so by rounding


def leeway(sizes: Floats) -> Floats:
    """What a tolerance is relative to, in a sum with terms of this size.

    Terms far beyond the model's quantities, such as times counted from 1970, count for a thousandth.
    """
    return 1 + np.minimum(sizes, _LARGE + sizes / 1_000)


@dataclass(frozen=True)
class Program:
    """Minimize `cost z + offset` within bounds on `z` and on the rows of a sparse matrix."""

    cost: Floats
    lower: Floats
    upper: Floats
    integer: Booleans
    row: Integers
    column: Integers
    value: Floats
    row_lower: Floats
    row_upper: Floats
    cones: tuple[Cone, ...] = ()
    offset: float = 0.0

    def activities(self, z: Floats) -> Floats:
        return sums(self.row, self.value * z[self.column], len(self.row_lower))

    def row_sizes(self, z: Floats) -> Floats:
        """The total size of each row's terms."""
        return sums(self.row, abs(self.value * z[self.column]), len(self.row_lower))

    def objective(self, z: Floats) -> float:
        return float(self.cost @ z) + self.offset

    def gross(self, z: Floats) -> float:
        """The total size of the objective's terms."""
        return float(abs(self.cost) @ abs(z))

    def broken(self, z: Floats, tolerance: float = FEASIBILITY) -> tuple[Booleans, Booleans]:
        """The rows and the bounds that `z` misses by more than `tolerance`, in the measure of FEASIBILITY."""
        sizes = self.row_sizes(z)
        room = tolerance * leeway(sizes)
        if self.integer.any():  # whole numbers are exact, so a big-M that one multiplies buys no room
            room = tolerance * leeway(self.row_sizes(z * ~self.integer)) + ROUNDING * sizes
        activities = self.activities(z)
        rows = ~(np.maximum(self.row_lower - activities, activities - self.row_upper) <= room)
        points = activities - self.row_lower if self.cones else activities
        for cone in self.cones:
            rows[cone.rows] = not _is_near(cone, points[cone.rows], room[cone.rows])
        return rows, ~(np.maximum(self.lower - z, z - self.upper) <= tolerance * leeway(abs(z)))

    def admits(self, z: Floats, tolerance: float = FEASIBILITY) -> bool:
        rows, bounds = self.broken(z, tolerance)
        return not (rows.any() or bounds.any())

    @property
    def conic_rows(self) -> Integers:
        return np.concatenate([np.zeros(0, np.int64), *(cone.rows for cone in self.cones)])

    def dense_matrix(self) -> Floats:
        matrix = np.zeros((len(self.row_lower), len(self.cost)))
        matrix[self.row, self.column] = self.value
        return matrix

    def without_cost(self) -> Program:
        return replace(self, cost=np.zeros_like(self.cost), offset=0.0)

    def relaxed(self) -> Program:
        return replace(self, integer=np.zeros_like(self.integer))

    def fixing(self, columns: Booleans | slice, values: Floats) -> Program:
        lower = self.lower.copy()
        upper = self.upper.copy()
        integer = self.integer.copy()
        lower[columns] = upper[columns] = values
        integer[columns] = False
        return replace(self, lower=lower, upper=upper, integer=integer)

    def substituted(self) -> Program:
        """With fixed variables' terms moved into the rows' limits, where no tolerance can shift them."""
        is_fixed = self.lower == self.upper
        used = self.activities(np.where(is_fixed, self.lower, 0.0))
        kept = ~is_fixed[self.column]
        return replace(
            self,
            row=self.row[kept],
            column=self.column[kept],
            value=self.value[kept],
            row_lower=self.row_lower - used,
            row_upper=self.row_upper - used,
        )

    def recession(self) -> Program:
        """The directions in which a point can move without end, each cut off at length one."""
        return replace(
            self.relaxed(),
            lower=np.where(np.isfinite(self.lower), 0.0, -1.0),
            upper=np.where(np.isfinite(self.upper), 0.0, 1.0),
            row_lower=np.where(np.isfinite(self.row_lower), 0.0, -np.inf),
            row_upper=np.where(np.isfinite(self.row_upper), 0.0, np.inf),
            offset=0.0,
        )

    def elastic(self) -> Program:
        """Phase one: the least total by which the rows must give way. Each gains two columns, up and down."""
        rows = np.arange(len(self.row_lower)).repeat(2)
        widened = self.relaxed().without_cost().with_columns(np.ones(len(rows)), np.zeros(len(rows)))
        return widened.with_slacks(rows, len(self.cost), np.resize([1.0, -1.0], len(rows)))

    def with_slacks(self, rows: Integers, first: int, signs: Floats | float = -1.0) -> Program:
        """The columns from `first` on, each entered in one of these rows."""
        return replace(
            self,
            row=np.append(self.row, rows),
            column=np.append(self.column, first + np.arange(len(rows))),
            value=np.append(self.value, np.broadcast_to(signs, len(rows))),
        )

    def with_columns(self, cost: Floats, lower: Floats | None = None) -> Program:
        """More continuous variables, with no upper bound."""
        free = np.full(len(cost), np.inf)
        return replace(
            self,
            cost=np.append(self.cost, cost),
            lower=np.append(self.lower, -free if lower is None else lower),
            upper=np.append(self.upper, free),
            integer=np.append(self.integer, np.zeros(len(cost), bool)),
        )

    def with_rows(self, columns: Integers, values: Floats, lower: Floats) -> Program:
        """More rows, with no upper side. Row `i` has `values[i]` in the distinct `columns[i]`."""
        row, place = np.nonzero(values)
        return self.with_entries(row, columns[row, place], values[row, place], lower)

    def with_entries(self, row: Integers, column: Integers, value: Floats, lower: Floats) -> Program:
        """The same from their coefficients, with the new rows counted from zero."""
        return replace(
            self,
            row=np.append(self.row, len(self.row_lower) + row),
            column=np.append(self.column, column),
            value=np.append(self.value, value),
            row_lower=np.append(self.row_lower, lower),
            row_upper=np.append(self.row_upper, np.full(len(lower), np.inf)),
        )


def whole_bounds(lower: Floats, upper: Floats, integer: Booleans) -> tuple[Floats, Floats]:
    """Those of integer variables, rounded inward."""
    lower = np.where(integer, np.ceil(lower - _NEARLY_WHOLE), lower)
    upper = np.where(integer, np.floor(upper + _NEARLY_WHOLE), upper)
    return lower, upper


def _is_near(cone: Cone, s: Floats, room: Floats) -> bool:
    """Whether `s` enters the cone when each entry moves by at most its `room`."""
    raised = s + room
    shrunk = np.maximum(abs(s) - room, 0.0)
    if cone.kind == "second_order":
        return bool(shrunk[1:] @ shrunk[1:] <= raised[0] * abs(raised[0]))
    if cone.kind != "exponential":
        share = cone.exponent if cone.kind == "power" else 0.5
        if not (raised[0] >= 0 and raised[1] >= 0):
            return False
        return bool(math.sqrt(shrunk[2:] @ shrunk[2:]) <= raised[0] ** share * raised[1] ** (1 - share))
    if not (raised[1] > 0 and raised[2] > 0):
        return False
    middle = min(max(raised[2] / math.e, s[1] - room[1]), raised[1])  # where the right side below peaks
    return bool(s[0] - room[0] <= middle * math.log(raised[2] / middle))


@dataclass(frozen=True)
class Answer:
    """What a backend found. `z` is feasible wherever it is given."""

    status: Literal["optimal", "infeasible", "unbounded", "limit", "interrupted"]
    z: Floats | None = None
    objective: float = math.inf
    bound: float = -math.inf
    duals: Floats | None = None
    iterations: int = 0
    ray: Floats | None = None
    """Of an unbounded program: a direction in which the objective falls without end."""
    earlier: tuple[Floats, ...] = ()
    """Of a search with integers: the points that were best before `z`, latest first. They are unchecked."""

    def finished(self) -> Answer:
        """For a solve inside a longer job: a stop becomes an exception that the job handles."""
        if self.status == "interrupted":
            raise Stopped
        if self.status == "limit":
            raise TimeoutError
        return self


def stop_status(stop: BaseException) -> Literal["limit", "interrupted"]:
    """The status behind what `Answer.finished` raised."""
    return "limit" if isinstance(stop, TimeoutError) else "interrupted"


def magnitude(objective: float, gross: float) -> float:
    """What a gap is relative to: the objective, or a thousandth of its `gross` terms where those cancel."""
    return max(abs(objective), 1e-3 * gross, 1e-2)  # the floor, in scaled units, is for an optimum of zero


def relative_gap(objective: float, bound: float, gross: float) -> float:
    if not (math.isfinite(objective) and math.isfinite(bound)):
        return math.inf
    return max(objective - bound, 0.0) / magnitude(objective, gross)


def finer(tolerance: float) -> float:
    """For the solves inside a method that must prove `tolerance`: within what HiGHS can resolve."""
    return max(min(tolerance / 10, 1e-7), 1e-9)


def copies(stage: Stage, outcomes: Floats) -> Program:
    """One independent copy of the stage for each row of `outcomes`."""
    rows, columns = stage.matrix.shape
    copy = np.arange(len(outcomes))[:, None]
    starts = rows * copy.ravel() if stage.cones else ()
    return Program(
        cost=stage.cost.at(outcomes).ravel(),
        lower=stage.lower.at(outcomes).ravel(),
        upper=stage.upper.at(outcomes).ravel(),
        integer=np.tile(stage.integer, len(outcomes)),
        row=(stage.matrix.row + rows * copy).ravel(),
        column=(stage.matrix.column + columns * copy).ravel(),
        value=stage.matrix.values.at(outcomes).ravel(),
        row_lower=stage.row_lower.at(outcomes).ravel(),
        row_upper=stage.row_upper.at(outcomes).ravel(),
        cones=tuple(cone._replace(rows=cone.rows + start) for start in starts for cone in stage.cones),
    )


def recourse_form(problem: Problem, outcomes: Floats, decisions: Floats) -> Program:
    """The second stages of these outcomes side by side. `decisions` has a row for each, or one for all."""
    program = copies(problem.second, outcomes)
    technology = problem.technology
    terms = technology.values.at(outcomes) * decisions[:, technology.column]
    used = sums(technology.row, terms, technology.shape[0]).ravel()
    return replace(program, row_lower=program.row_lower - used, row_upper=program.row_upper - used)


def extensive_form(problem: Problem, outcomes: Floats, weights: Floats) -> Program:
    """The first stage, followed by one second stage for each outcome. With none, the first stage alone."""
    first = copies(problem.first, (weights @ outcomes)[None])
    second = copies(problem.second, outcomes)
    rows, columns = problem.first.matrix.shape
    technology = problem.technology
    copy = np.arange(len(outcomes))[:, None]
    linked_rows = (technology.row + technology.shape[0] * copy).ravel()
    linked_columns = np.tile(technology.column, len(outcomes))
    return Program(
        cost=np.concatenate([first.cost, second.cost * np.repeat(weights, len(problem.second.cost))]),
        lower=np.concatenate([first.lower, second.lower]),
        upper=np.concatenate([first.upper, second.upper]),
        integer=np.concatenate([first.integer, second.integer]),
        row=np.concatenate([first.row, rows + linked_rows, rows + second.row]),
        column=np.concatenate([first.column, linked_columns, columns + second.column]),
        value=np.concatenate([first.value, technology.values.at(outcomes).ravel(), second.value]),
        row_lower=np.concatenate([first.row_lower, second.row_lower]),
        row_upper=np.concatenate([first.row_upper, second.row_upper]),
        cones=first.cones + tuple(cone._replace(rows=cone.rows + rows) for cone in second.cones),
        offset=float(problem.offset.at(weights @ outcomes)[0]),
    )


def boost(scenarios: int) -> float:
    """Weights shrink an extensive form's costs toward the solvers' absolute tolerances. This undoes it."""
    return float(min(scenarios, 1024))  # more would make the first stage's costs pass for penalties


def recourse_size(problem: Problem) -> int:
    """The rows, columns and coefficients that each scenario adds."""
    return 1 + sum(problem.second.matrix.shape) + len(problem.second.matrix.row) + len(problem.technology.row)


def first_stage(problem: Problem, xi: Floats) -> Program:
    """The first stage alone, with its costs at `xi`."""
    return replace(copies(problem.first, xi[None]), offset=float(problem.offset.at(xi)[0]))
