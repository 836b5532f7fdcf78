"""A decision's cost in each scenario, computed from the user's own data and a second-stage point.

Whoever supplies the points is not trusted. A point that misses a constraint by enough to matter is replaced
by one that is solved to the last digit.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import Booleans, Floats, SolverError
from leopt.core.program import (
    FEASIBILITY,
    ORDINARY_COST,
    ORDINARY_QUANTITY,
    ROUNDING,
    leeway,
    recourse_form,
)
from leopt.solvers.chance.sides import MISSED, rows_of
from leopt.solvers.chance.waiving import waiving
from leopt.solvers.evaluate import first_costs, recourse_of
from leopt.solvers.instance import Instance, Responses, Settings
from leopt.solvers.limits.steering import steered
from leopt.solvers.product import Product
from leopt.solvers.recourse import Recourse
from leopt.solvers.small_programs.solver import SmallPrograms

_LENIENT = 10 * FEASIBILITY  # a solver measures that on a sum of rows, and may put it all on one
_ROUGH = 0.02


def best_responses(instance: Instance, x: Floats) -> Responses:
    """Solves every second stage afresh."""
    if instance.limits:
        return lambda settings: [(slice(0, len(instance)), steered(instance, x[None], None, settings).points)]
    return lambda settings: recourse_of(instance, settings).responses(x, settings)


def rough_responses(instance: Instance, x: Floats) -> Responses:
    """The same, but an integer second stage gets only its share of the time, and a loose tolerance."""

    def each(settings: Settings) -> Iterator[tuple[slice, Floats]]:
        programs = SmallPrograms(len(instance), settings.deadline)
        for s in range(len(instance)):
            if settings.is_late:
                raise TimeoutError
            now = time.monotonic()
            deadline = now + (settings.deadline - now) / (len(instance) - s)
            program = recourse_form(instance.problem, instance.outcomes[s : s + 1], x[None])
            answer = programs.solve(program, _ROUGH, deadline)
            z = answer.z if answer.z is not None and answer.status == "limit" else answer.finished().z
            yield slice(s, s + 1), np.full((1, len(program.cost)), np.nan) if z is None else z[None]

    return each if instance.problem.second.integer.any() else best_responses(instance, x)


class Score(NamedTuple):
    """In the instance's units."""

    objective: float
    gross: float = 0.0
    """The mean total size of the objective's terms."""
    ordinary: float = 0.0
    """The same without penalties and far values, so that no terms that cancel can loosen a gap much."""
    failing: int | None = None
    """A scenario that makes the objective infinite, either way."""
    limits: Floats | None = None
    """The value of each entry of the limits, which are all met."""

    @property
    def rounding(self) -> float:
        return ROUNDING * self.gross


class Scorer:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._problem = problem = instance.original
        scaling = instance.scaling
        m, n = problem.first.matrix.shape
        self._row_factors = scaling.rows[m:, None]
        self._units = scaling.columns[n:, None]
        self._matrix = Product(problem.second.matrix)
        self._technology = Product(problem.technology)
        self._groups = [rows_of(problem, group) for group in problem.chance]
        second = instance.problem.second
        self._steepest = instance.steepest_cost
        self._leverage = self._steepest * abs(second.matrix.values.at(instance.outcomes[0])).max(initial=1.0)
        """The most that a unit of a second-stage row is likely to cost."""

    def score(self, x: Floats, responses: Responses, error: float, settings: Settings) -> Score:
        """Of a decision that meets the first stage's constraints. Its objective may be off by `error`."""
        instance = self._instance
        decision = x * instance.scaling.columns[: len(x)]
        costs = first_costs(self._problem, instance.outcomes, decision[None]) / instance.scaling.cost
        first = abs(instance.problem.first.cost.at(instance.mean))
        gross = float(first @ abs(x))
        ordinary = float((first * (first <= ORDINARY_COST)) @ np.minimum(abs(x), ORDINARY_QUANTITY))
        waived = np.zeros((len(instance), len(self._groups)), bool)
        limits = instance.limits
        values = np.empty((len(instance), len(limits or ())))
        sizes = np.zeros(values.shape[1])
        for block, points in _whole(responses(settings), len(instance)):
            outcomes = instance.outcomes[block]
            y = self._within_bounds(outcomes, points)
            doubted, waived[block] = self._doubted(outcomes, x, y, error / max(self._leverage, 1.0))
            for s in np.flatnonzero(doubted):
                again = self._solved(block.start + s, x, waived[block][s], settings)
                if isinstance(again, float):
                    return Score(again, failing=int(block.start + s))
                y[:, s] = self._within_bounds(outcomes[s : s + 1], again[None])[:, 0]
            if (
                doubted.any()
                and not self._groups
                and self._doubted(outcomes, x, y, math.inf, _LENIENT)[0].any()
            ):
                raise SolverError(f"A second stage was solved, but its answer misses a row. {USUAL_CAUSE}")
            prices = self._problem.second.cost.columns(outcomes) / instance.scaling.cost
            weights = instance.weights[block]
            costs[block] += _dot(prices, y)
            if limits:
                scaled = (y / self._units).T
                values[block] = limits.values(outcomes, x[None], scaled)
                sizes += weights @ limits.sizes(outcomes, x[None], scaled)
            np.abs(y, out=y)
            gross += float(_dot(abs(prices), y) @ weights)
            np.minimum(y, ORDINARY_QUANTITY * self._units, out=y)
            ordinary += float(_dot(abs(prices) * (abs(prices) * self._units <= ORDINARY_COST), y) @ weights)
        for group, own in zip(self._problem.chance, waived.T, strict=True):
            if instance.weights @ own > group.budget * (1 + 1e-6):
                return Score(math.inf, failing=int(own.argmax()))
        measured = limits.measured(values, instance.weights) if limits else None
        if limits and measured is not None and limits.broken(measured, sizes).any():
            return Score(math.inf)
        return Score(instance.objective(costs), gross, ordinary, limits=measured)

    def _within_bounds(self, outcomes: Floats, points: Floats) -> Floats:
        """In the user's units, with a column for each outcome."""
        second = self._problem.second
        y = np.multiply(points.T, self._units, order="C")
        if second.integer.any():
            y[second.integer] = y[second.integer].round()
        np.maximum(y, second.lower.columns(outcomes), out=y)
        if np.isfinite(second.upper.base).any():
            np.minimum(y, second.upper.columns(outcomes), out=y)
        return y

    def _doubted(
        self, outcomes: Floats, x: Floats, y: Floats, harmless: float, feasibility: float = FEASIBILITY
    ) -> tuple[Booleans, Booleans]:
        """Which points miss a row by more than is `harmless`, and the chance constraints that each waives."""
        second = self._problem.second
        decision = (x * self._instance.scaling.columns[: len(x)])[:, None]
        activities = self._matrix.of(outcomes, y)
        activities += self._technology.of(outcomes, decision)
        missed = second.row_lower.columns(outcomes) - activities
        activities -= second.row_upper.columns(outcomes)
        np.maximum(missed, activities, out=missed)
        missed *= self._row_factors
        for cone in second.cones:
            missed[cone.rows] = 0.0
        doubted = ~(missed.max(axis=0, initial=0.0) <= min(harmless, feasibility))
        waived = np.zeros((len(outcomes), len(self._groups)), bool)
        if doubted.any():
            own = np.flatnonzero(doubted)
            missed = missed[:, own]
            sizes = self._sizes(outcomes[own], decision, y[:, own])
            rounding = ROUNDING * (1 + sizes)
            if self._problem.has_integers:  # they are exact, so a big-M that one multiplies buys no room
                continuous = decision * ~self._problem.first.integer[:, None]
                sizes = self._sizes(outcomes[own], continuous, y[:, own] * ~second.integer[:, None])
            for g, rows in enumerate(self._groups):
                waived[own, g] = (missed[rows] > MISSED * (1 + sizes[rows]) + rounding[rows]).any(axis=0)
                missed[rows] = 0.0
            room = np.minimum(harmless, feasibility * leeway(sizes)) + rounding
            doubted[own] = ~(missed <= room).all(axis=0)
        doubted |= np.isnan(y.sum(axis=0))
        if second.integer.any():  # bounds that hold no whole number
            doubted |= (y[second.integer] % 1 != 0).any(axis=0)
        if second.cones:
            program = recourse_form(self._instance.problem, outcomes, x[None])
            broken = program.broken((y / self._units).T.ravel())[0].reshape(len(outcomes), -1)
            doubted |= broken[:, program.conic_rows[: len(program.conic_rows) // len(outcomes)]].any(axis=1)
        if (
            second.lower.is_uncertain
            or second.upper.is_uncertain
            or (second.lower.base > second.upper.base).any()
        ):
            doubted |= (y < second.lower.columns(outcomes)).any(axis=0)
        return doubted, waived

    def _sizes(self, outcomes: Floats, decision: Floats, y: Floats) -> Floats:
        """The total size of each row's terms, in scaled units."""
        sizes = self._matrix.sizes(outcomes, y) + self._technology.sizes(outcomes, decision)
        return sizes * self._row_factors

    def _solved(self, s: int, x: Floats, waived: Booleans, settings: Settings) -> Floats | float:
        """The best point of one scenario or, if there is none, its infinite cost."""
        instance = waiving(self._instance, waived)
        recourse = Recourse(instance.problem, instance.outcomes[s : s + 1], "highs")
        ((_, answers),) = recourse.sweep(x[None], replace(settings, n_jobs=1), points=True)
        cost = float(answers.costs()[0])
        return answers.point[0] if math.isfinite(cost) else cost


def _whole(blocks: Iterable[tuple[slice, Floats]], scenarios: int) -> Iterator[tuple[slice, Floats]]:
    """The blocks, which must hold each scenario in turn. One that was left out would seem to cost nothing."""
    done = 0
    for block, points in blocks:
        if range(scenarios)[block] != range(done, done + len(points)):
            break
        done += len(points)
        yield block, points
    if done != scenarios:
        raise SolverError("A method gave no second stage for some scenarios.")


def _dot(prices: Floats, y: Floats) -> Floats:
    """For each column of `y`."""
    return prices[:, 0] @ y if prices.shape[1] == 1 else np.einsum("js,js->s", prices, y)
