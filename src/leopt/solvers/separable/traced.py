"""Curves with no closed form, traced by their tangents. One pass over the scenarios gives one to every curve.

Where a tender comes in whole steps, only those are visited, and the lines are chords from one to the next.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from leopt.core import Booleans, Floats, Integers, SolverError, sums
from leopt.core.arrays import maxima
from leopt.core.program import ORDINARY_QUANTITY, STRICT_FEASIBILITY
from leopt.solvers.instance import Instance, NoOptimumError, Responses, Settings, WarmStart
from leopt.solvers.method import TRY_EXTENSIVE
from leopt.solvers.recourse import INFEASIBLE, UNBOUNDED, Engine, Recourse, kernel_pays
from leopt.solvers.separable.curves import Curves, Lines, is_above
from leopt.solvers.separable.orders import Orders
from leopt.solvers.separable.tenders import Tenders

_ROUNDING = 1e-9  # that is forgiven in a whole number of steps
_MAX_RETREATS = 100  # toward tenders that every scenario can take. It only ends a cycle on rounding errors.
_GRACE = 0.25  # seconds past the deadline, for the cost of the decision at which a search was stopped
_NEAR = np.array([0, 1, -1, 2, -2, 3])  # steps from an answer, in the order in which spare visits go to them


class Traced(Curves):
    def __init__(self, instance: Instance, tenders: Tenders, orders: Orders, settings: Settings) -> None:
        problem = replace(instance.problem, technology=tenders.technology)
        engine: Engine = "kernel" if kernel_pays(instance.effort, settings.repeats) else "highs"
        self._recourse = Recourse(
            problem, instance.outcomes, engine, WarmStart(), STRICT_FEASIBILITY, settings.deadline
        )
        parts = self._recourse.components
        self._curve = np.zeros(parts.count, np.int64)
        self._curve[parts.of_row] = tenders.of_row
        self._curve[parts.of_column] = tenders.of_column
        self._weights = instance.weights
        self._settings = settings
        self._is_whole = orders.step > 0
        self._step = np.where(self._is_whole, orders.step, 1.0)
        self.tenders = tenders.matrix
        self.lower, self.upper = np.full((2, len(tenders)), [[-np.inf], [np.inf]])
        # A row for each pass.
        self._points, self._values, self._slopes = np.zeros((3, 0, len(tenders)))
        self._given: set[tuple[int, float, float]] = set()

        technology = tenders.technology
        rate = maxima(technology.column, abs(technology.values.at(instance.mean)), len(tenders))
        far = ORDINARY_QUANTITY / np.where(rate > 0, rate, 1.0)
        self._range = orders.lower, orders.upper
        self._visit(np.minimum(orders.upper, np.maximum(orders.lower, 0.0) + far))
        self._visit(np.maximum(orders.lower, np.minimum(orders.upper, 0.0) - far))

    def _allowed(self, tender: Floats) -> Floats:
        """The nearest whole step, within the limits that are known."""
        tender = np.clip(tender, *self._range)
        whole = np.where(self._is_whole, (tender / self._step).round() * self._step, tender)
        return np.clip(whole, self.lower, self.upper)

    def _visit(self, tender: Floats, grace: float = 0.0) -> None:
        """Take tangents there or, where a scenario cannot take that tender, at the nearest that all can."""
        parts = self._recourse.components
        settings = replace(self._settings, deadline=self._settings.deadline + grace)
        for _ in range(_MAX_RETREATS):
            tender = self._allowed(tender)
            value = np.zeros(parts.count)
            slope = np.zeros(len(parts.link_variable))
            is_feasible = True
            for block, answers in self._recourse.sweep(tender[None], settings):
                value += self._weights[block] @ answers.value
                slope += self._weights[block] @ answers.slope
                if answers.status.any():
                    if (answers.status == UNBOUNDED).any():
                        raise NoOptimumError
                    is_feasible = False
                    row, component = np.nonzero(answers.status == INFEASIBLE)
                    rates = sums(parts.link_component, answers.slope, parts.count)[row, component]
                    self._limit(tender, self._curve[component], answers.value[row, component], rates)
            if is_feasible:
                self._points = np.vstack([self._points, tender])
                self._values = np.vstack([self._values, sums(self._curve, value, len(self))])
                self._slopes = np.vstack([self._slopes, sums(parts.link_variable, slope, len(self))])
                return
        raise SolverError(
            "The separable method found no tender that suits every scenario.", hint=TRY_EXTENSIVE
        )

    def _limit(self, tender: Floats, curve: Integers, infeasibility: Floats, rates: Floats) -> None:
        """The infeasibility is convex, so it lasts at least until its tangent reaches zero."""
        if not rates.all():
            raise NoOptimumError
        edge = tender[curve] - infeasibility / rates
        step = np.sign(rates) * self._step[curve]
        edge = np.where(self._is_whole[curve], np.floor(edge / step + _ROUNDING) * step, edge)
        np.minimum.at(self.upper, curve[rates > 0], edge[rates > 0])
        np.maximum.at(self.lower, curve[rates < 0], edge[rates < 0])
        if (self.lower - self.upper > _ROUNDING * (1 + abs(self.upper))).any():
            raise NoOptimumError

    def _is_known(self, tender: Floats) -> Booleans:
        return np.asarray((self._points == self._allowed(tender)).any(axis=0))

    def _visit_first_unknown(self, tenders: Floats) -> None:
        unknown = np.array([~self._is_known(tender) for tender in tenders])
        if unknown.any():
            self._visit(tenders[unknown.argmax(axis=0), np.arange(len(self))])

    def _tangents(self, tender: Floats) -> tuple[Floats, Floats]:
        """The value and the slope of each curve's highest tangent there."""
        values = self._values + self._slopes * (tender - self._points)
        highest = values.argmax(axis=0), np.arange(len(self))
        return values[highest], self._slopes[highest]

    def _line(self, tender: Floats) -> tuple[Floats, Floats]:
        """The intercept and the slope of the best line there that the tangents give."""
        left = np.where(self._is_whole, np.floor(tender / self._step + _ROUNDING) * self._step, tender)
        value, slope = self._tangents(left)
        next_value, next_slope = self._tangents(left + self._step * self._is_whole)
        # A chord's slope lies between theirs. Far out, the difference of two values has too few digits.
        slope = np.clip((next_value - value) / self._step, slope, next_slope)
        return value - slope * left, slope

    def _new(self, wanted: Booleans, tenders: list[Floats]) -> Lines:
        """The lines of the `wanted` curves at these tenders, without any that has been given before."""
        curves = np.flatnonzero(wanted)
        found: set[tuple[int, float, float]] = set()
        for tender in tenders:
            intercept, slope = self._line(tender)
            found.update(
                zip(curves.tolist(), intercept[curves].tolist(), slope[curves].tolist(), strict=True)
            )
        table = np.array(sorted(found - self._given)).reshape(-1, 3)
        self._given |= found
        return Lines(table[:, 0].astype(np.int64), table[:, 1], table[:, 2])

    def cost(self, tender: Floats) -> Floats:
        if not self._is_known(tender).all():
            self._visit(tender, _GRACE)
        return self._tangents(tender)[0]

    def opening(self) -> Lines:
        return self._new(np.ones(len(self), bool), list(self._points))

    def lines(self, tender: Floats, modelled: Floats) -> Lines:
        step = self._step * self._is_whole
        nearest = self._allowed(tender)
        toward = np.where(tender < nearest - _ROUNDING * step, -step, step)
        # Between two steps, the line needs both.
        beyond = np.where(abs(tender - nearest) > _ROUNDING * step, nearest + toward, nearest)
        while True:
            is_exact = (self._is_known(nearest) & self._is_known(beyond)).all()
            if not is_exact:
                self._visit_first_unknown(nearest + _NEAR[:, None] * toward)
            intercept, slope = self._line(tender)
            low = is_above(intercept + slope * tender, modelled)
            lines = self._new(low, [tender, nearest, nearest - step])
            if is_exact or len(lines.curve):
                return lines

    def around(self, tender: Floats) -> Lines:
        near = self._allowed(tender) + _NEAR[:, None] * self._step * self._is_whole
        for _ in _NEAR:
            self._visit_first_unknown(near)
        return self._new(
            np.ones(len(self), bool), [*self._points, *(self._points - self._step * self._is_whole)]
        )

    def responses(self, tender: Floats) -> Responses:
        return partial(self._recourse.responses, tender)
