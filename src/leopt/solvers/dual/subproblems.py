"""Blocks from integer programs: each is one scenario, with its own copy of the whole first stage."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np

from leopt.core import Floats, SolverError
from leopt.core.program import Answer, Program, extensive_form, finer, first_stage, recourse_form
from leopt.runtime.threads import in_order
from leopt.solvers.dual.blocks import Blocks, Columns
from leopt.solvers.instance import Instance, NoOptimumError, Responses, Settings, listed
from leopt.solvers.small_programs.solver import SmallPrograms

_EDGE = 0.1  # of the range of the copies, that each branch must cut off for the boxes to shrink
_HAIR = 1e-9  # by which a solver's point may lie outside its bounds
_ROUNDS = 50  # of pricing, in a short search
_WORK = 10.0  # of one integer program


class Subproblems(Blocks):
    is_monotone = False

    def __init__(self, instance: Instance, settings: Settings) -> None:
        self._instance = instance
        self._settings = settings
        self.first = first_stage(instance.problem, instance.mean)
        self.links = np.tile(np.arange(len(self.first.cost)), (len(instance), 1))
        self.shares = instance.weights
        self._programs = SmallPrograms(_ROUNDS * len(instance), settings.deadline)
        self._scale = 0.0
        """The usual size of a subproblem's objective, which turns an accuracy into a relative gap."""

    def first_prices(self) -> Floats:
        """Under these, the bound is that of perfect information."""
        return self.shares[:, None] * self.first.cost

    def _solved(self, program: Program, accuracy: float) -> Answer:
        if self._settings.is_late:
            raise TimeoutError
        tolerance = self._settings.tolerance
        gap = (
            min(max(accuracy / self._scale, finer(tolerance)), tolerance) if self._scale else finer(tolerance)
        )
        return self._programs.solve(program, gap, self._settings.deadline).finished()

    def price(
        self, prices: Floats, lower: Floats, upper: Floats, known: Floats, accuracy: float
    ) -> tuple[Floats, Columns]:
        instance = self._instance
        width = len(lower)

        def solve(s: int) -> tuple[float, list[tuple[Floats, float, bool]]]:
            weight = instance.weights[s]
            program = extensive_form(instance.problem, instance.outcomes[s : s + 1], np.ones(1))
            costs = program.cost[width:]
            program = replace(
                program,
                cost=np.append(prices[s] / weight, costs),
                lower=np.append(lower, program.lower[width:]),
                upper=np.append(upper, program.upper[width:]),
                offset=0.0,
            )
            answer = self._solved(program, accuracy)
            if answer.status == "infeasible":
                return math.inf, []
            found = [(answer.z, True)]
            if answer.status == "unbounded":
                found = [(answer.ray, False), (self._solved(program.without_cost(), accuracy).z, True)]
            columns = [(z[:width], weight * costs @ z[width:], kind) for z, kind in found if z is not None]
            if len(columns) < len(found):
                raise SolverError("A subproblem is unbounded, but the solver gave no direction.")
            return weight * answer.bound, columns

        bounds, found = zip(*in_order(solve, range(len(instance)), self._settings.n_jobs), strict=True)
        self.work += _WORK * len(instance)
        self._scale = float(sum(abs(bound) for bound in bounds if math.isfinite(bound)))
        flat = [column for own in found for column in own]
        return np.array(bounds), Columns(
            block=np.repeat(np.arange(len(found)), [len(own) for own in found]),
            cost=np.array([column[1] for column in flat]),
            need=np.array([column[0] for column in flat]).reshape(len(flat), width),
            is_point=np.array([column[2] for column in flat], bool),
        )

    def admitted(self, columns: Columns, lower: Floats, upper: Floats) -> Columns:
        is_point = columns.is_point[:, None]
        least = np.where(is_point | np.isinf(lower), lower, 0.0)
        most = np.where(is_point | np.isinf(upper), upper, 0.0)
        return columns.take(((least - _HAIR <= columns.need) & (columns.need <= most + _HAIR)).all(axis=1))

    def decisions(self, z: Floats, used: Columns, weights: Floats) -> Iterator[Floats]:
        """The master's, the nearest of the copies, and the largest of each of their entries."""
        first = self.first
        copies = used.need[used.is_point]
        for x in z, copies[np.argmin(abs(copies - z).sum(axis=1))], copies.max(axis=0):
            yield np.where(first.integer, x.round() + 0.0, x)

    def score(self, z: Floats, cutoff: float, accuracy: float) -> tuple[float, Responses | None]:
        instance = self._instance

        def solve(s: int) -> Answer:
            return self._solved(
                recourse_form(instance.problem, instance.outcomes[s : s + 1], z[None]), accuracy
            )

        total = 0.0
        points = []
        with closing(in_order(solve, range(len(instance)), self._settings.n_jobs)) as answers:
            for weight, answer in zip(instance.weights, answers, strict=True):
                self.work += _WORK
                if answer.status == "unbounded":
                    raise NoOptimumError
                if answer.z is None:
                    return math.inf, None
                total += weight * answer.objective
                points.append(answer.z)
        return total, listed(np.array(points))

    def split(self, block: int, link: int, value: float, needs: Floats) -> tuple[float, float]:
        """Near the value, but well within the range of the copies."""
        least = min(float(needs.min()), value)
        most = max(float(needs.max()), value)
        middle = min(max(value, least + _EDGE * (most - least)), most - _EDGE * (most - least))
        if self.first.integer[link]:
            below = math.floor(middle + _HAIR)
            return below, below + 1
        return middle, middle
