"""Blocks from tables: each is one small component of the second stage, over all scenarios.

A component feels the decision only through its tenders, the sums `T x` in its rows. Once the second stages
that it may take are listed, its mean cost is a staircase in those few numbers. Pricing all scenarios together
gives a far stronger bound than pricing each alone, and a master that does not grow with their number.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.backends.big_m import optimal_box
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Integers, Problem
from leopt.core.arrays import members
from leopt.core.program import Program, finer, first_stage
from leopt.runtime.threads import in_order
from leopt.solvers.dual.blocks import Blocks, Columns
from leopt.solvers.dual.enumeration import Component, Sides, TooManyPointsError
from leopt.solvers.instance import Instance, NoOptimumError, Responses, Settings
from leopt.solvers.recourse import Components

_MAX_TENDERS = 6  # of a component. Pricing takes time exponential in their number.
_MAX_LINES = 200  # rows and columns of a component, past which listing is not even tried
_MAX_POINTS = 20_000_000  # in all tables, which then take about a gigabyte
_MAX_WORK = 200_000_000  # points that one pricing looks at: a second or two
_MAX_PROBING = 5_000_000  # binaries times coefficients: a few seconds
_HAIR = 1e-9  # by which a tender may fall short of a need, for rounding
_TRIAL = 4  # scenarios, from which the size of the tables is judged
_POINTS_A_UNIT = 100_000  # of work
_ROUGH = 1e-3  # the accuracy of a first stage that is only a guess


class _Table(NamedTuple):
    scenario: Integers
    cost: Floats
    """Times the scenario's weight."""
    need: Floats


class Tenders:
    """The first stage with a variable for each tender, and the components that depend on those.

    Raises:
        TooManyPointsError: The second stage is not of a kind that can be listed.
    """

    def __init__(self, instance: Instance) -> None:
        problem = instance.problem
        parts = Components.find(problem)
        is_large = np.bincount(np.append(parts.of_row, parts.of_column)).max(initial=0) > _MAX_LINES
        if is_large or problem.technology.values.is_uncertain or problem.second.cones:
            raise TooManyPointsError
        first = first_stage(problem, instance.mean)
        sides, sums = _sides(problem)
        self.first = _with_tenders(first, sums)
        self.components: list[Component] = []
        self.own: list[Integers] = []
        """The variables of `first` that are each component's tenders."""
        side_of = parts.of_row[sides.rows]
        for c in range(parts.count):
            own = Sides(*(field[side_of == c] for field in sides))
            tenders = np.unique(own.tenders[own.scales > 0]) if own.scales.any() else np.zeros(1, np.int64)
            if len(tenders) > _MAX_TENDERS:
                raise TooManyPointsError
            own = own._replace(tenders=np.searchsorted(tenders, own.tenders))
            self.components.append(
                Component(problem, np.flatnonzero(parts.of_column == c), own, len(tenders))
            )
            self.own.append(len(first.cost) + tenders)
        self.lower, self.upper = optimal_box(self.first, np.zeros(len(self.first.cost), bool), by_rows=True)

    def switches(self) -> Integers:
        """For each variable, a binary one that holds it at its least when that is zero, or else -1."""
        first = replace(self.first, lower=self.lower, upper=self.upper)
        found = np.full(len(first.cost), -1)
        is_binary = first.integer & (abs(first.lower) < _HAIR) & (abs(first.upper - 1) < _HAIR)
        for j in np.flatnonzero(is_binary)[: _MAX_PROBING // (1 + len(first.value))]:
            off = first.fixing(slice(j, j + 1), np.zeros(1))
            upper = optimal_box(off, np.zeros(len(found), bool), by_rows=True)[1]
            found[(upper <= first.lower + _HAIR / 2) & (first.upper > first.lower + _HAIR)] = j
        return found

    def table(self, c: int, instance: Instance, room: float) -> _Table:
        """Of one component, in at most `room` points."""
        least = self.lower[self.own[c]]
        most = self.upper[self.own[c]]
        batches = []
        for found in self.components[c].points(instance.outcomes, least, most):
            kept = (found.need <= most + _HAIR).all(axis=1)
            need = np.clip(found.need, least, most)
            weights = instance.weights[found.scenario]
            batches.append((found.scenario[kept], (weights * found.cost)[kept], need[kept]))
            room -= kept.sum()
            if room < 0:
                raise TooManyPointsError
        return _Table(*map(np.concatenate, zip(*batches, strict=True)))


def _sides(problem: Problem) -> tuple[Sides, list[tuple[Integers, Floats]]]:
    """The finite sides of the second stage's rows, and the terms of each tender. The first has none."""
    second = problem.second
    technology = problem.technology
    limits = second.row_lower.base, second.row_upper.base
    side, rows = np.nonzero(np.isfinite(limits))
    signs = 1.0 - 2.0 * side
    order = np.lexsort((technology.column, technology.row))
    order = order[technology.values.base[order] != 0]
    entries = members(technology.row[order]) if order.size else []
    scales = np.zeros(len(rows))
    tenders = np.zeros(len(rows), np.int64)
    numbers: dict[tuple[bytes, bytes], int] = {}
    sums = [(np.zeros(0, np.int64), np.zeros(0))]
    for i in np.flatnonzero(np.isin(rows, technology.row[order])):
        own = order[entries[rows[i]]]
        scales[i] = abs(technology.values.base[own]).max()
        terms = technology.column[own], signs[i] * technology.values.base[own] / scales[i]
        tenders[i] = numbers.setdefault((terms[0].tobytes(), terms[1].tobytes()), len(sums))
        if tenders[i] == len(sums):
            sums.append(terms)
    return Sides(rows, signs, scales, tenders), sums


def _with_tenders(first: Program, sums: list[tuple[Integers, Floats]]) -> Program:
    columns, values = zip(*sums, strict=True)
    rows = np.arange(len(sums))
    zeros = np.zeros(len(sums))
    program = first.with_columns(zeros).with_entries(
        np.repeat(rows, [len(own) for own in columns]), np.concatenate(columns), np.concatenate(values), zeros
    )
    program = program.with_slacks(len(first.row_lower) + rows, len(first.cost))
    return replace(program, row_upper=np.append(first.row_upper, zeros))


def can_tabulate(instance: Instance) -> bool:
    """Judged from a few scenarios."""
    sample = instance.subsample(_TRIAL)
    room = _MAX_POINTS * len(sample) / len(instance)
    try:
        tenders = Tenders(sample)
        for c in range(len(tenders.components)):
            room -= len(tenders.table(c, sample, room).cost)
    except TooManyPointsError:
        return False
    return True


class Tables(Blocks):
    is_monotone = True

    def __init__(self, instance: Instance, settings: Settings) -> None:
        from leopt.solvers.dual.staircase import cheapest  # it loads numba, which small solves do without

        self._cheapest = cheapest
        self._instance = instance
        self._settings = settings
        self._tenders = tenders = Tenders(instance)
        self._tables: list[_Table] = []
        self._own: list[Integers] = []
        """The variables of `first` that the columns of each table's needs stand for."""
        switches = tenders.switches()
        room = _MAX_POINTS
        for c in range(len(tenders.components)):
            if settings.is_late:
                raise TimeoutError
            table = tenders.table(c, instance, room)
            if len(np.unique(table.scenario)) < len(instance):
                raise NoOptimumError
            # With the switch as a further need, a mixture must pay for it in full where it uses the tender.
            own = tenders.own[c]
            switched = np.flatnonzero(switches[own] >= 0)
            variables, place = np.unique(switches[own[switched]], return_inverse=True)
            is_used = table.need[:, switched] > tenders.lower[own[switched]] + _HAIR
            is_on = is_used @ np.eye(len(variables), dtype=bool)[place]
            self._tables.append(table._replace(need=np.column_stack([table.need, is_on])))
            self._own.append(np.append(own, variables))
            room -= len(table.cost)
        self.first = tenders.first
        self.shares = np.ones(len(self._tables))
        # The tender without terms is always zero, and so fills up the shorter lists.
        self.links = np.full((len(self._tables), max(map(len, self._own))), len(instance.problem.first.cost))
        self._floors = np.zeros(self.links.shape)
        """The least needs, which stand in for lower bounds that may be infinite."""
        for c, own in enumerate(self._own):
            self.links[c, : len(own)] = own
            self._floors[c, : len(own)] = self._tables[c].need.min(axis=0)
        self.score(np.zeros(len(self.first.cost)), math.inf, 0.0)  # compiles while the caller may forbid that

    def first_prices(self) -> Floats:
        return np.zeros(self.links.shape)

    def price(
        self, prices: Floats, lower: Floats, upper: Floats, known: Floats, accuracy: float
    ) -> tuple[Floats, Columns]:
        count = len(self.links)
        needs = np.maximum(lower[self.links], self._floors)
        uppers = upper[self.links]
        costs = np.empty(count)
        bounds = np.empty(count)

        def search(c: int) -> int:
            if self._settings.is_late:
                raise TimeoutError
            own = c, slice(len(self._own[c]))
            bounds[c], costs[c], needs[own], work = self._cheapest(
                *self._tables[c], prices[own], needs[own], uppers[own], known[c], accuracy / count, _MAX_WORK
            )
            return work

        self.work += sum(in_order(search, range(count), self._settings.n_jobs)) / _POINTS_A_UNIT
        return bounds, Columns(np.arange(count), costs, needs, np.ones(count, bool)).take(costs < np.inf)

    def admitted(self, columns: Columns, lower: Floats, upper: Floats) -> Columns:
        links = self.links[columns.block]
        raised = columns._replace(need=np.maximum(columns.need, lower[links]))
        return raised.take((columns.need <= upper[links]).all(axis=1))

    def decisions(self, z: Floats, used: Columns, weights: Floats) -> Iterator[Floats]:
        """The cheapest that meets the needs of all those columns, and of each block's heaviest."""
        first = self.first
        order = np.argsort(-weights, kind="stable")
        heaviest = order[np.unique(used.block[order], return_index=True)[1]]
        is_whole = not (z[first.integer] % 1).any()
        if is_whole:
            yield z
            first = first.fixing(first.integer, z[first.integer])
        for columns in used, used.take(heaviest):
            lower = first.lower.copy()
            np.maximum.at(lower, self.links[columns.block], columns.need)
            tolerance = finer(self._settings.tolerance) if is_whole else _ROUGH
            answer = solve_program(replace(first, lower=lower), tolerance, self._settings.deadline).finished()
            if answer.z is not None:
                yield answer.z

    def score(self, z: Floats, cutoff: float, accuracy: float) -> tuple[float, Responses | None]:
        reach = z + _HAIR
        total = 0.0
        for table, own in zip(self._tables, self._own, strict=True):
            total += self._cheapest(*table, np.zeros(len(own)), reach[own], reach[own], math.inf, 0.0, 1)[1]

        def responses(_: Settings) -> list[tuple[slice, Floats]]:
            instance = self._instance
            y = np.full((len(instance), len(instance.problem.second.cost)), np.nan)
            for component, own in zip(self._tenders.components, self._tenders.own, strict=True):
                for found in component.points(instance.outcomes, reach[own], reach[own]):
                    fitting = np.flatnonzero((found.need <= reach[own]).all(axis=1))
                    scenarios, best = np.unique(found.scenario[fitting], return_index=True)
                    y[scenarios[:, None], component.columns] = found.y[fitting[best]]
            return [(slice(0, len(y)), y)]

        return total, responses

    def split(self, block: int, link: int, value: float, needs: Floats) -> tuple[float, float]:
        """At the next step above the value, which only the upper branch holds."""
        steps = self._tables[block].need[:, link]
        step = float(steps[steps > value + _HAIR].min(initial=needs.max()))
        is_switch = self.first.integer[self.links[block, link]]
        return step - 1 if is_switch else math.nextafter(step, -math.inf), step
