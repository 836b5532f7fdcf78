"""Second stages that pay a price for what the limits measure."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.core import Affine, Booleans, Floats, maxima, sums
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.limits.rows import column_sums, plus
from leopt.solvers.recourse import INFEASIBLE, UNBOUNDED, Answers, Components, Engine, Recourse

REACH = 2.0**20  # of a variable that prices would drive without end. Scaled quantities are near 2**8.


class Request(NamedTuple):
    """One pass over the scenarios. The same request always gives the same second stages, ties included."""

    x: Floats
    """A row for each scenario, or one for all."""
    weight: Floats
    """Of each component's own cost."""
    prices: Floats
    """For each pair of a component and an entry of the limits."""
    reach: Floats | None = None
    """For each variable, what stands in for an absent bound."""


class Means(NamedTuple):
    """What a pass found, with a row for each group of scenarios."""

    cost: Floats
    """Of each component, without the prices."""
    use: Floats
    """What each pair adds to its entry."""
    value: Floats
    """Of each component, at the request's weights and prices."""
    slope: Floats
    """Of `value`, in each link."""
    is_unbounded: Booleans
    """For each component, in any scenario."""
    miss: Floats
    """For each component, the largest infeasibility in any scenario, or zero."""
    miss_slope: Floats


class Priced:
    """`tie_break` is a small cost that every pass adds."""

    def __init__(
        self, instance: Instance, engine: Engine, groups: int = 1, tie_break: Affine | None = None
    ) -> None:
        assert instance.limits is not None
        self.instance = instance
        self.rows = rows = instance.limits
        self.parts = parts = Components.find(instance.problem)
        keys = parts.of_column[rows.matrix.column] * len(rows) + rows.matrix.row
        pairs, self._pair_of_term = np.unique(keys, return_inverse=True)
        self.pair_component, self.pair_entry = np.divmod(pairs, len(rows))
        self.group = np.arange(len(instance)) * groups // len(instance)
        self.group_weights = sums(self.group, instance.weights, groups)
        self._engine = engine
        self._tie_break = tie_break

    def at_prices(self, x: Floats, prices: Floats) -> Request:
        """With one price for each entry."""
        return Request(x, np.ones(self.parts.count), prices[self.pair_entry])

    def _sweep(self, request: Request, settings: Settings) -> Iterator[tuple[slice, Answers]]:
        problem = self.instance.problem
        second = problem.second
        parts = self.parts
        charges = column_sums(self.rows.matrix, request.prices[self._pair_of_term], len(second.cost))
        cost = plus(second.cost.times(request.weight[parts.of_column]), charges)
        cost = cost if self._tie_break is None else plus(cost, self._tie_break)
        # Where a component has only small costs, they are magnified past the solvers' tolerances.
        largest = maxima(parts.of_column, abs(cost.at(self.instance.mean)), parts.count)
        unit = np.where((largest > 0) & (largest < 1) & (not cost.is_uncertain), largest, 1.0)
        second = replace(second, cost=cost.times(1 / unit[parts.of_column]))
        if request.reach is not None:
            lower, upper = (
                replace(bound, base=np.where(np.isinf(bound.base), far, bound.base))
                for bound, far in ((second.lower, -request.reach), (second.upper, request.reach))
            )
            second = replace(second, lower=lower, upper=upper)
        outcomes = self.instance.outcomes
        recourse = Recourse(
            replace(problem, second=second), outcomes, self._engine, deadline=settings.deadline
        )
        for block, answers in recourse.sweep(request.x, settings, points=True):
            if (unit < 1).any():
                np.multiply(answers.value, unit, out=answers.value)
                np.multiply(answers.slope, unit[parts.link_component], out=answers.slope)
            yield block, answers

    def points(self, request: Request, settings: Settings) -> tuple[Floats, Floats]:
        """Each scenario's second stage, and zero, or the infinite cost of one that has no optimum."""
        points = np.empty((len(self.instance), len(self.parts.of_column)))
        endless = np.zeros(len(self.instance))
        for block, answers in self._sweep(request, settings):
            costs = answers.costs()
            endless[block] = np.where(np.isinf(costs), costs, 0.0)
            points[block] = answers.point
        points[endless != 0] = math.nan
        return points, endless

    def means(self, request: Request, settings: Settings) -> Means:
        instance = self.instance
        parts = self.parts
        cost = instance.problem.second.cost
        matrix = self.rows.matrix
        groups = len(self.group_weights)
        columns = np.arange(len(cost))
        spent, used, value, slope = (
            np.zeros((groups, width))
            for width in (len(cost), len(matrix.row), parts.count, len(parts.link_variable))
        )
        is_unbounded = np.zeros(parts.count, bool)
        miss = np.zeros(parts.count)
        miss_slope = np.zeros(len(parts.link_variable))
        for block, answers in self._sweep(request, settings):
            group = self.group[block]
            own = slice(group[0], group[-1] + 1)
            shares = np.equal.outer(np.arange(groups)[own], group) * instance.weights[block]
            shares /= self.group_weights[own, None]
            if answers.status.any():
                is_unbounded |= (answers.status == UNBOUNDED).any(axis=0)
                missed = np.where(answers.status == INFEASIBLE, np.maximum(answers.value, 1e-300), 0.0)
                worst = missed.argmax(axis=0)
                links = np.flatnonzero((missed.max(axis=0) > miss)[parts.link_component])
                miss_slope[links] = answers.slope[worst[parts.link_component[links]], links]
                miss = np.maximum(miss, missed.max(axis=0))
                answers.point[answers.status[:, parts.of_column] != 0] = 0.0
            outcomes = instance.outcomes[block]
            mean_point = shares @ answers.point
            for total, values, column in ((spent, cost, columns), (used, matrix.values, matrix.column)):
                total[own] += mean_point[:, column] * values.base
                if values.is_uncertain:
                    terms = shares @ (outcomes[:, values.entry] * answers.point[:, column[values.slot]])
                    total[own] += sums(values.slot, terms * values.coefficient, len(values))
            value[own] += shares @ answers.value
            slope[own] += shares @ answers.slope
        return Means(
            cost=sums(parts.of_column, spent, parts.count),
            use=sums(self._pair_of_term, used, len(self.pair_entry)),
            value=value,
            slope=slope,
            is_unbounded=is_unbounded,
            miss=miss,
            miss_slope=miss_slope,
        )

    def excess(self, x: Floats, found: Means) -> Floats:
        """Of each entry over its level, in this pass alone."""
        rows = self.rows
        values, room = rows.at_mean(self.instance.mean)
        used = sums(rows.technology.row, values * x[rows.technology.column], len(rows))
        return used + sums(self.pair_entry, self.group_weights @ found.use, len(rows)) - room

    def within_reach(self, request: Request) -> Request:
        return request._replace(reach=np.full(len(self.parts.of_column), REACH))
