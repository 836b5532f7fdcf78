"""The first trust region of a search, around the best guess at hand."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from leopt.core import Booleans, Floats, SolverError
from leopt.core.program import Program
from leopt.solvers.initial_point import any_decision, best_decision_for, has_long_recourse
from leopt.solvers.instance import Instance, NoOptimumError, Settings, WarmStart
from leopt.solvers.lshaped.trust_region import Box
from leopt.solvers.recourse import Components

SMALL = 100_000  # an instance's size below which a pass costs next to nothing

# Round figures, which change only where the search starts
_THINNING = 10  # scenarios for each one in the opening subsample
_HEAVY = 500  # a scenario's size for each linked decision, from which a very small subsample pays
OPENING_TOLERANCE = 1e-4  # of a solve that only gives another its start

# The first region's radius, relative to the decision: the better the guess, the smaller
_COLD_RADIUS = 0.1
_MAX_WARM_RADIUS = 0.03
_MIN_SUBSAMPLE_RADIUS = 0.003
_MIN_MARGIN_RADIUS = 1e-4
_BLIND_RADIUS = 2.0**8  # with no guess at all, a scaled model's usual quantity


class Opening:
    """`held` marks the variables that a region limits."""

    def __init__(self, instance: Instance, settings: Settings, first: Program, held: Booleans) -> None:
        self._instance = instance
        self._settings = settings
        self._warm_start = settings.warm_start or WarmStart()
        self._first = first
        self._held = held
        self._width = len(first.cost)

    def region(self, components: Components, solve_sample: Callable[[Instance], Box]) -> Box:
        """`solve_sample` gives the last region of a search on a subsample."""
        return (
            self._from_caller()
            or self._from_margin()
            or self._from_subsample(components, solve_sample)
            or self._from_mean()
        )

    def _from_caller(self) -> Box | None:
        start = self._instance.start(self._settings)
        return None if start is None else self._around(start, self._warm_start.radius)

    def _from_margin(self) -> Box | None:
        """Programs with different forecasts tend to keep much the same margin over them."""
        margin = self._warm_start.margin
        if margin is None or len(margin) != self._width or self._mean_value_decision is None:
            return None
        x = np.clip(self._mean_value_decision + margin / self._units, self._first.lower, self._first.upper)
        if not self._first.admits(x):
            return None
        return self._around(x, min(max(self._warm_start.radius, _MIN_MARGIN_RADIUS), _MAX_WARM_RADIUS))

    def _from_subsample(self, components: Components, solve_sample: Callable[[Instance], Box]) -> Box | None:
        instance = self._instance
        count = len(instance) // _THINNING
        if instance.size <= SMALL or count < _min_subsample(instance, components):
            return None
        sample = instance.subsample(count)
        sample = replace(sample, risk=sample.risk and sample.risk.for_subsample(len(sample)))
        with suppress(NoOptimumError, SolverError):  # a subsample can be unbounded where the whole is not
            last = solve_sample(sample)
            unit = self._around(last.centre, 1.0)
            return unit.widened(min(max(last.radius / unit.radius, _MIN_SUBSAMPLE_RADIUS), _MAX_WARM_RADIUS))
        return None

    def _from_mean(self) -> Box:
        x = self._mean_value_decision
        region = self._around(any_decision(self._first) if x is None else x, _COLD_RADIUS)
        is_blind = x is None and has_long_recourse(self._instance)
        return replace(region, radius=max(region.radius, _BLIND_RADIUS)) if is_blind else region

    def leave_margin(self, x: Floats) -> None:
        """Tell the next like solve how far this optimum lay from that of the mean scenario."""
        warm_start = self._settings.warm_start
        if not (warm_start and warm_start.start is None) or self._mean_value_decision is None:
            return
        margin = (x - self._mean_value_decision) * self._units
        if warm_start.margin is not None and len(warm_start.margin) == len(margin):
            change = abs((margin - warm_start.margin) / self._units).max(initial=0)
            warm_start.radius = change / self._around(x, 1.0).radius
        warm_start.margin = margin

    @cached_property
    def _mean_value_decision(self) -> Floats | None:
        if self._settings.mean_value_decision is not None:
            return self._settings.mean_value_decision
        if has_long_recourse(self._instance):  # its one program would take longer than all the passes
            return None
        return best_decision_for(self._instance.problem, self._instance.mean, self._settings.deadline)

    @property
    def _units(self) -> Floats:
        return self._instance.scaling.columns[: self._width]

    def _around(self, x: Floats, share: float) -> Box:
        return Box.around(x, share, self._held)


def _min_subsample(instance: Instance, components: Components) -> int:
    """The fewest scenarios whose optimum is worth finding, as a start."""
    linked = int(instance.linked.sum())
    least = 3 if instance.size > _HEAVY * len(instance) * linked else 10
    # A pass gives a cut for each scenario, and a wide component needs many.
    least = max(least, int(np.diff(components.link_start).max()) // 8)
    if instance.risk:  # or its optimum fits its noise
        least = max(least, 10, components.count // 2)
    if instance.problem.first.cones:  # each pass has a slow master, however few its scenarios
        least = max(least, 5 * linked)
    return least
