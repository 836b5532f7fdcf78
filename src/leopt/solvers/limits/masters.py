"""The two small programs between which the optimum under limits lies.

A part is one component of the second stage in one group of scenarios. Its decision, cost and use of the
limits form a convex set, of which each pass gives a point and a supporting plane. `Blend` is Dantzig and
Wolfe's master over the points, and `Cuts` is Benders' master over the planes.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.backends.highs import TIGHT, Highs
from leopt.backends.linear import solve_loaded
from leopt.backends.solve_program import solve_program
from leopt.core import Booleans, Floats, Integers, sums
from leopt.core.program import Answer, Program, finer, first_stage
from leopt.solvers.instance import Settings
from leopt.solvers.limits.priced import Means, Priced, Request

_Entries = tuple[Integers, Integers, Floats]


def _flattened(*parts: tuple[Integers | int, Integers | int, Floats | float]) -> _Entries:
    """Rows, columns and values that broadcast against each other, without the zeros."""
    whole = [[one.ravel() for one in np.broadcast_arrays(*part)] for part in parts]
    row, column, value = (np.concatenate(ones) for ones in zip(*whole, strict=True))
    kept = value != 0
    return row[kept], column[kept], value[kept]


def _table(groups: int, count: int) -> Integers:
    return np.arange(groups * count).reshape(groups, count)


class _Master:
    """The first stage, followed by a row for each entry of the limits."""

    def __init__(self, priced: Priced) -> None:
        self._priced = priced
        first = first_stage(priced.instance.problem, priced.instance.mean)
        self._width = len(first.cost)
        self._limits = len(first.row_lower) + np.arange(len(priced.rows))
        technology = priced.rows.technology
        values, room = priced.rows.at_mean(priced.instance.mean)
        self._program = first.with_entries(technology.row, technology.column, -values, -room)
        self._highs: Highs | None = None

    def _enter(self, entries: _Entries) -> None:
        old = self._program
        row, column, value = entries
        self._program = replace(
            old,
            row=np.append(old.row, row),
            column=np.append(old.column, column),
            value=np.append(old.value, value),
        )

    def _within(self, lower: Floats, upper: Floats) -> Program:
        program = self._program
        return replace(
            program,
            lower=np.append(lower, program.lower[self._width :]),
            upper=np.append(upper, program.upper[self._width :]),
        )

    def _solved(self, program: Program, settings: Settings, is_proof: bool = False) -> Answer:
        """From the last basis. An optimum that only guides the search is spared the checks and refinement."""
        tolerance = finer(settings.tolerance)
        if program.cones:
            return solve_program(program, tolerance, settings.deadline).finished()
        self._highs = self._highs or Highs(program, **TIGHT)
        self._highs.set_cost(program.cost[: self._width + 2 * len(self._limits)])
        height = self._limits[-1] + 1
        self._highs.set_row_limits(program.row_lower[:height], program.row_upper[:height])
        self._highs.set_bounds(program.lower[: self._width], program.upper[: self._width])
        claim = None if is_proof else self._highs.attempt(settings.deadline)
        if claim and claim.status == "optimal":
            return claim
        return solve_loaded(self._highs, program, tolerance, settings.deadline).finished()

    def prices(self, answer: Answer) -> Floats:
        assert answer.duals is not None
        return np.maximum(answer.duals[self._limits], 0.0)


class Cuts(_Master):
    """After the decision come each part's cost, and then its use of each limit. It bounds the optimum."""

    def __init__(self, priced: Priced) -> None:
        super().__init__(priced)
        weights = priced.group_weights
        count = priced.parts.count
        pairs = len(priced.pair_entry)
        cost = priced.instance.problem.second.cost
        has_cost = sums(priced.parts.of_column, (cost.base != 0) | cost.varies, count) > 0
        self.has_cost = bool(has_cost.any())
        self._costs = self._width + _table(len(weights), count)
        self._uses = self._width + self._costs.size + _table(len(weights), pairs)
        floor = np.tile(np.where(has_cost, -np.inf, 0.0), len(weights))
        self._program = self._program.with_columns(weights.repeat(count), floor)
        self._program = self._program.with_columns(np.zeros(self._uses.size))
        self._enter(_flattened((self._limits[priced.pair_entry], self._uses, -weights[:, None])))

    def add(self, request: Request, found: Means, wanted: Booleans) -> None:
        """A plane for each part of the `wanted` components, and one against each infeasibility."""
        priced = self._priced
        parts = priced.parts
        (x,) = request.x
        linked = x[parts.link_variable]
        rows = _table(len(priced.group_weights), parts.count)
        misses = rows.size + np.arange(parts.count)
        row, column, value = _flattened(
            (rows, self._costs, request.weight),
            (rows[:, priced.pair_component], self._uses, request.prices),
            (rows[:, parts.link_component], parts.link_variable, -found.slope),
            (misses[parts.link_component], parts.link_variable, -found.miss_slope),
        )
        lower = np.append(
            found.value - sums(parts.link_component, found.slope * linked, parts.count),
            found.miss - sums(parts.link_component, found.miss_slope * linked, parts.count),
        )
        is_sound = wanted & ~found.is_unbounded & (found.miss == 0)
        is_kept = np.append(np.tile(is_sound, len(rows)), found.miss > 0)
        terms = np.flatnonzero(is_kept[row])
        terms = terms[np.argsort(row[terms], kind="stable")]
        row = (is_kept.cumsum() - 1)[row[terms]]
        self._program = self._program.with_entries(row, column[terms], value[terms], lower[is_kept])
        if self._highs:
            start = np.searchsorted(row, np.arange(is_kept.sum() + 1))
            self._highs.add_rows(start, column[terms], value[terms], lower[is_kept])

    def solve(self, lower: Floats, upper: Floats, settings: Settings, margin: Floats | None = None) -> Answer:
        """The relaxation within these bounds on the decision, with each level less its `margin`."""
        program = self._within(lower, upper).relaxed()
        if margin is not None:
            program = replace(program, row_lower=program.row_lower.copy())
            program.row_lower[self._limits] += margin
        return self._solved(program, settings)

    def proved_bound(self, lower: Floats, upper: Floats, settings: Settings) -> float:
        return self._solved(self._within(lower, upper).relaxed(), settings, is_proof=True).bound

    def solve_whole(self, start: Floats | None, tolerance: float, settings: Settings) -> Answer:
        return solve_program(self._program, tolerance, settings.deadline, start=start)


class Blended(NamedTuple):
    """A decision, with second stages that are a convex combination of those of earlier passes."""

    x: Floats
    objective: float
    gross: float
    excess: Floats
    """Over each entry's level."""
    room: Floats
    """Below it, where the least price is positive."""
    prices: Floats
    shares: Floats
    """Shape `(passes, groups, components)`."""


class Blend(_Master):
    """After the decision come each entry's excess and room, and then the share of each pass in each part.

    Those two columns bound the entry's price. Unless it `is_grouped`, all scenarios are blended alike.
    """

    def __init__(self, priced: Priced, is_grouped: bool = False) -> None:
        super().__init__(priced)
        groups = len(priced.group_weights) if is_grouped else 1
        self.requests: list[Request] = []
        parts = priced.parts
        count = len(priced.rows)
        links = len(parts.link_variable)
        self._slacks = self._width + np.arange(2 * count).reshape(2, count)
        height = len(self._program.row_lower)
        self._wholes = height + _table(groups, parts.count)
        self._links = height + self._wholes.size + _table(groups, links)
        totals = np.append(np.ones(self._wholes.size), np.zeros(self._links.size))
        program = self._program.relaxed().with_columns(np.zeros(2 * count), np.zeros(2 * count))
        self._program = replace(
            program,
            row_lower=np.append(program.row_lower, totals),
            row_upper=np.append(program.row_upper, totals),
        )
        signs = np.array([[1.0], [-1.0]])
        self._enter(_flattened((self._limits, self._slacks, signs), (self._links, parts.link_variable, -1.0)))

    def bound_prices(self, least: Floats, most: Floats) -> None:
        self._program.cost[self._slacks] = most, -least

    def add(self, request: Request, found: Means) -> None:
        """Of a pass in which every second stage had an optimum."""
        priced = self._priced
        parts = priced.parts
        shares = _table(*self._wholes.shape)
        cost, use = (priced.group_weights[:, None] * means for means in (found.cost, found.use))
        if len(shares) == 1:
            cost = cost.sum(axis=0)
            use = use.sum(axis=0)
        row, column, value = _flattened(
            (self._wholes, shares, 1.0),
            (self._links, shares[:, parts.link_component], request.x[0, parts.link_variable]),
            (self._limits[priced.pair_entry], shares[:, priced.pair_component], -use),
        )
        cost = cost.ravel()
        self._enter((row, len(self._program.cost) + column, value))
        self._program = self._program.with_columns(cost, np.zeros(len(cost)))
        self.requests.append(request)
        if self._highs:
            order = np.argsort(column, kind="stable")
            self._highs.add_columns(cost, row[order], column[order], value[order])

    def solve(self, lower: Floats, upper: Floats, settings: Settings) -> Blended | None:
        """None if no blend has its decision within these bounds."""
        if not self.requests:
            return None
        program = self._within(lower, upper)
        answer = self._solved(program, settings)
        if answer.z is None:
            return None
        z = answer.z.copy()
        excess, room = z[self._slacks]
        z[self._slacks] = 0.0
        shares = z[self._width + self._slacks.size :].clip(0).reshape(-1, *self._wholes.shape)
        return Blended(
            x=z[: self._width],
            objective=program.objective(z),
            gross=program.gross(z),
            excess=excess,
            room=room,
            prices=self.prices(answer),
            shares=shares / shares.sum(axis=0),
        )
