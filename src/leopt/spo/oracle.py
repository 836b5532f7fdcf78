"""The linear oracle: for each of many rows, the best point of its feasible set at a vector of costs."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import (
    Floats,
    Integers,
    LeoptError,
    Problem,
    Scenarios,
    SolverError,
    UnboundedError,
    listing,
    sums,
)
from leopt.core.arrays import members
from leopt.core.program import Program, copies, whole_bounds
from leopt.solvers.gate.diagnosis import directions
from leopt.solvers.recourse import INFEASIBLE, OPTIMAL, UNBOUNDED
from leopt.solvers.scaling.units import Scaling
from leopt.solvers.solve import solve
from leopt.solvers.wait_and_see import postponed
from leopt.spo.cache import SolutionCache
from leopt.spo.family import PARTS, Family
from leopt.spo.structure import check_costs_only

_COST_SIZE = 1024.0  # of each row's largest cost, so that no tolerance depends on a prediction's scale
_MAX_TOGETHER = 256  # rows whose ties are settled at once, which limits the memory
_NUDGE = 1e-6  # toward the worst decision: enough to break ties, and too little to undo a real preference
_PENALTY = 1e4  # a certain cost this many times the uncertain ones would turn tolerances into ties


class LinearOracle:
    """Row `i` has the problem `problems[group[i]]`. The problems differ in their known data alone.

    Everything here minimizes. A point holds the scaled variables of both stages, and `rows` says which
    rows the lines of the other arguments belong to. Each row keeps its last basis.
    """

    def __init__(
        self, problems: Sequence[Problem], group: Integers, names: Sequence[Hashable], relax: bool
    ) -> None:
        self._problems = problems
        self.group = group
        self._names = names
        for problem in problems:
            check_costs_only(problem)
        merged = [postponed(problem) for problem in problems]
        self.entries = problems[0].uncertain.size
        self._scaling = replace(Scaling.fit(merged[0], np.zeros((1, self.entries))), cost=1.0)
        stages = [self._scaling.apply(problem).second for problem in merged]
        self.terms = stages[0].cost
        """Where ξ reaches the costs. Each problem has its own `coefficients` for those terms."""
        self._base = np.array([stage.cost.base for stage in stages])
        self.coefficients = np.array([stage.cost.coefficient for stage in stages])
        programs = [_with_whole_bounds(copies(stage, np.zeros((1, self.entries)))) for stage in stages]
        self.programs = [program.relaxed() for program in programs] if relax else programs
        integer = self.programs[0].integer
        self.cache = SolutionCache(len(integer)) if integer.any() else None

        tables = {part: np.array([getattr(program, part) for program in programs]) for part in PARTS}
        varies = {part: (table != table[0]).any(axis=0) for part, table in tables.items()}
        varies["cost"][:] = True
        self._varying = {part: np.flatnonzero(varies[part]) for part in PARTS}
        self._data = {part: tables[part][:, varies[part]] for part in PARTS[1:]}
        self._family = Family(self.programs[0], self._varying)
        self._bases: np.ndarray | None = None

    @property
    def every_row(self) -> Integers:
        return np.arange(len(self.group))

    def costs(self, rows: Integers, xi: Floats) -> Floats:
        """The cost vector of each row of `xi` `(n, k)`."""
        group = self.group[rows]
        terms = self.coefficients[group] * xi[:, self.terms.entry]
        return self._base[group] + sums(self.terms.slot, terms, len(self.terms))

    def exposures(self, rows: Integers, points: Floats) -> Floats:
        """The derivative `(n, k)` of each point's cost in ξ."""
        terms = self.coefficients[self.group[rows]] * points[:, self.terms.slot]
        return sums(self.terms.entry, terms, self.entries)

    def objectives(self, xi: Floats, points: Floats) -> Floats:
        """Of every row, with the terms that no decision changes."""
        values = (self.costs(self.every_row, xi) * points).sum(axis=1)
        for rows in members(self.group):
            values[rows] += self._problems[self.group[rows[0]]].offset.at(xi[rows])[:, 0]
        return values

    def decisions(self, points: Floats) -> Floats:
        """Every row's first-stage variables, in the user's units."""
        lower, upper = (
            np.array([getattr(program, side) for program in self.programs])[self.group]
            for side in ("lower", "upper")
        )
        values = points.clip(lower, upper) * self._scaling.columns
        return values[:, : self._problems[0].decisions.size] + 0.0  # without negative zeros

    def minimize(self, rows: Integers, costs: Floats) -> Floats:
        """An optimal point for each row."""
        if not len(rows):
            return np.empty(costs.shape)
        data = self._members(rows, costs)
        if self._bases is None:
            self._bases = np.tile(self._family.opening(data), (len(self.group), 1))
        bases = self._bases[rows]
        found = self._family.solve(data, bases)
        for failed in np.flatnonzero(found.status[:, 0] != OPTIMAL):
            raise self._failure(rows[failed], costs[failed], found.status[failed, 0])
        self._bases[rows] = bases
        if self.cache is not None:
            self.cache.add(self.group[rows], found.point)
        return found.point

    def worst_costs(self, predicted: Floats, costs: Floats) -> Floats:
        """For every row, the highest of `costs` among the points that are optimal at `predicted`."""
        rows = self.every_row
        if self.programs[0].cones:  # an interior-point method cannot keep to a face without an interior
            nudged = _normalized(predicted) - _NUDGE * _normalized(costs)
            return (costs * self.minimize(rows, nudged)).sum(axis=1)
        points = self.minimize(rows, predicted)
        assert self._bases is not None
        uncertain = np.maximum(abs(predicted), abs(costs))[:, self.terms.slot].max(axis=1, keepdims=True)
        penalties = np.where(abs(costs) > _PENALTY * uncertain, costs, 0.0)
        worst = (penalties * points).sum(axis=1)
        costs = costs - penalties
        caps = np.stack([_normalized(predicted - penalties), _normalized(penalties)], axis=1)
        optima = (caps * points[:, None]).sum(axis=2)
        caps = caps.reshape(len(rows), -1)
        for own in np.split(rows, range(_MAX_TOGETHER, len(rows), _MAX_TOGETHER)):
            data = self._members(own, -costs[own], row_upper=optima[own], value=caps[own])
            bases = np.pad(self._bases[own], ((0, 0), (0, 2)))  # the new rows' logical variables are basic
            found = self._faces.solve(data, bases)
            if (found.status == INFEASIBLE).any():
                raise SolverError("The decisions that tie for a prediction could not be searched.")
            is_endless = found.status[:, 0] == UNBOUNDED
            worst[own] += np.where(is_endless, np.inf, (costs[own] * found.point).sum(axis=1))
        return worst

    @cached_property
    def _faces(self) -> Family:
        """The programs with two more rows, which cap the predicted cost and the penalties at their optima."""
        program = self.programs[0]
        varying = dict(self._varying)
        columns = varying["cost"]
        for _ in range(2):
            varying["row_upper"] = np.append(varying["row_upper"], len(program.row_upper))
            varying["value"] = np.append(varying["value"], len(program.value) + columns)
            program = program.with_entries(0 * columns, columns, np.ones(len(columns)), np.array([-np.inf]))
        return Family(program, varying)

    def _members(self, rows: Integers, costs: Floats, **further: Floats) -> Floats:
        group = self.group[rows]
        blocks = [_normalized(costs)]
        for part, table in self._data.items():
            if table.size:
                blocks.append(table[group])
            if part in further:
                blocks.append(further[part])
        return np.hstack(blocks)

    def _failure(self, row: int, costs: Floats, status: int) -> LeoptError:
        problem = self._problems[self.group[row]]
        place = f"Row {self._names[row]}: "
        if status == INFEASIBLE:
            xi = np.zeros(self.entries).clip(*problem.support or (0, 0))
            try:
                solve(problem, Scenarios([xi]))
            except LeoptError as error:
                if len(self._problems) > 1:
                    error.place = f"Row {self._names[row]}"
                return error
            return SolverError(f"{place}the solvers disagree on whether the model is feasible.")
        stage = postponed(directions(problem)).second
        rays = replace(copies(stage, np.zeros((1, self.entries))), cost=costs / self._scaling.columns)
        ray = solve_program(replace(rays, cost=_normalized(rays.cost[None])[0])).z
        moving = [] if ray is None else np.flatnonzero(abs(ray) > 1e-6).tolist()
        return UnboundedError(
            f"{place}the objective improves without limit in "
            f"{listing(stage.variables.names[j] for j in moving) or 'some direction'}. SPO solves at costs "
            "of either sign, so every variable with an uncertain cost must be bounded, as by flow <= 1."
        )


def _normalized(costs: Floats) -> Floats:
    """Each row times a power of two, which keeps its ties exact."""
    return np.ldexp(costs, -np.frexp(abs(costs).max(axis=1, keepdims=True) / _COST_SIZE)[1])


def _with_whole_bounds(program: Program) -> Program:
    lower, upper = whole_bounds(program.lower, program.upper, program.integer)
    return replace(program, lower=lower, upper=upper)
