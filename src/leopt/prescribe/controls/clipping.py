"""The best decision where affine scenarios `a + B u` are clipped to their declared range.

Clipping bends each scenario at a plane in the controls, so the problem is not convex. Branch and bound
cuts the controls' region along those planes. In a part, a scenario that stays on one side is a line, and
any other lies in a band around its chord, which gives a bound.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from leopt.core import (
    Booleans,
    Floats,
    InfeasibleError,
    Integers,
    LeoptError,
    Scenarios,
    SolverError,
    UnboundedError,
)
from leopt.prescribe.controls.hull import Rows, extent
from leopt.prescribe.controls.ladder import Rungs
from leopt.prescribe.controls.region import Region
from leopt.prescribe.controls.response import Response
from leopt.prescribe.search import Search, Solved, Trial, concluded, relative_gap

MAX_BRANCHINGS = 100  # a round figure; one or two controls take about as many as halve the scenarios to one
HAIR = 1e-10  # of an entry's size: a scenario that leaves the range by less does so by rounding


class Part(NamedTuple):
    """Some values of the controls, and the range of each responding entry over them, `(scenarios, r)`."""

    cuts: Rows
    least: Floats
    most: Floats


class _Waiting(NamedTuple):
    """A part that is still to be cut. The least comes first."""

    bound: float
    cost: float
    """Of its program, which ranks the parts that have no bound."""
    order: int
    part: Part
    point: Floats | None


class Clipping:
    """One row's response, and the `(r,)` limits of its responding entries."""

    def __init__(self, response: Response, lower: Floats, upper: Floats) -> None:
        self._response = response
        self._intercepts = response.intercepts
        self._slopes = response.slopes
        self._limits = np.array([lower, upper])[:, None]
        self._weights = response.scenarios.weights[:, None]
        self._size = abs(self._intercepts).max(axis=0, initial=0) + np.finfo(float).tiny

    def over(self, least: Floats, most: Floats) -> Part:
        """All the controls' values, over which the terms `B u` have this range."""
        none = Rows(np.zeros((0, self._slopes.shape[2])), np.zeros(0), np.zeros(0))
        return Part(cuts=none, least=self._intercepts + least, most=self._intercepts + most)

    def bends(self, part: Part) -> Booleans:
        """Shape `(2, scenarios, r)`: whether each crosses its lower and its upper limit within the part."""
        hair = HAIR * self._size
        crosses = (part.least < self._limits - hair) & (self._limits + hair < part.most)
        return np.asarray(crosses & (self._weights > 0))

    def band(self, part: Part) -> tuple[Floats, Floats, Floats]:
        """Each clipped value lies between `slope t + offset` and `width` more, where `t = a + B u`."""
        lower, upper = self._limits
        kinks = np.clip(self._limits, part.least, part.most)
        points = np.array([part.least, part.most, *kinks])
        is_finite = np.isfinite(points)
        points = np.where(is_finite, points, np.where(is_finite, points, -np.inf).max(axis=0))
        points[np.isinf(points)] = 0  # an entry with no limit, over an endless range
        clipped = np.clip(points, lower, upper)
        bends = self.bends(part).any(axis=0)
        middle = (points[0] + points[1]) / 2
        slope = ((lower <= middle) & (middle <= upper)).astype(float)
        is_chord = bends & is_finite[:2].all(axis=0)
        np.divide(clipped[1] - clipped[0], points[1] - points[0], slope, where=is_chord)
        # Towards an endless side the band runs along the clipped value.
        slope[np.isinf(part.least) | np.isinf(part.most)] = 0
        slope[(np.isinf(part.least) & np.isinf(lower)) | (np.isinf(part.most) & np.isinf(upper))] = 1
        offsets = clipped - slope * points
        edge = np.clip(middle, lower, upper) * (1 - slope)
        offset = np.where(bends, offsets.min(axis=0), edge)
        return slope, offset, np.where(bends, np.ptp(offsets, axis=0), 0)

    def _is_bounded_by_band(self, part: Part) -> bool:
        """No band holds a scenario that bends once and is endless both ways."""
        is_endless = np.isinf(part.least) & np.isinf(part.most)
        return not (is_endless & (self.bends(part).sum(axis=0) == 1)).any()

    def scenarios(self, part: Part) -> tuple[Scenarios, Booleans]:
        """The table of a folded problem over the part, and which responding entries have a band in it."""
        slope, offset, width = self.band(part)
        has_band = np.asarray(width.any(axis=0))
        lines = self._response.with_lines(slope * self._intercepts + offset, slope[..., None] * self._slopes)
        table = self._response.scenarios
        values = np.hstack([lines, width[:, has_band]])
        return Scenarios(values, table.weights, exact=table.exact), has_band

    def projected(self, part: Part) -> float:
        """The share of all scenario values that are clipped, in a part where none bends."""
        return float((self._weights * (self.band(part)[0] == 0)).sum()) / len(self._response.responds)

    def halves(self, part: Part, point: Floats | None, region: Region) -> list[Part]:
        """The part cut where a scenario bends: that whose band is farthest from it at `point`."""
        bends = self.bends(part)
        slope, offset, width = self.band(part)
        miss = width
        if point is not None:
            values = self._intercepts + self._slopes @ point
            miss = width / 2 + abs(slope * values + offset + width / 2 - np.clip(values, *self._limits))
        is_endless = np.isinf(part.least) & np.isinf(part.most)
        urgency = np.where(bends, self._weights * miss / self._size + is_endless, -1)
        side, scenario, entry = np.unravel_index(urgency.argmax(), urgency.shape)
        normal = self._slopes[scenario, entry]
        intercept = self._intercepts[scenario, entry]
        level = self._limits[side, 0, entry] - intercept
        # Each slope is a multiple of the cut's normal, whose range the cut sets, and a small rest.
        along = self._slopes @ normal / (normal @ normal)
        rest = self._slopes - along[..., None] * normal
        rest[abs(rest) <= HAIR * abs(self._slopes)] = 0
        halves = []
        for low, high in ((-np.inf, level), (level, np.inf)):
            scale = abs(normal).max()
            cuts = part.cuts.above(
                Rows(normal[None] / scale, np.array([low / scale]), np.array([high / scale]))
            )
            if (box := region.within(cuts).box(is_relaxed=True)) is None:
                continue
            low = max(low, part.least[scenario, entry] - intercept)
            high = min(high, part.most[scenario, entry] - intercept)
            split = np.add(extent(along[..., None], np.array([low]), np.array([high])), extent(rest, *box))
            ranges = self._intercepts + np.array([split, extent(self._slopes, *box)])
            least = np.maximum(part.least, ranges[:, 0].max(axis=0))
            most = np.minimum(part.most, ranges[:, 1].min(axis=0))
            halves.append(Part(cuts=cuts, least=least, most=np.maximum(least, most)))
        return halves

    def search(
        self,
        whole: Part,
        region: Region,
        folded: Callable[[Part], Trial],
        rungs: Rungs,
        variables: Integers,
        tolerance: float,
    ) -> Search:
        """Best bound first. A part in which nothing bends is solved exactly, and so is a rung."""
        exact: list[Solved] = []
        tried: list[Solved] = []
        waiting: list[_Waiting] = []
        order = count(step=-1)  # of equal bounds the newest, which reaches an exact part soonest
        conflicts: list[InfeasibleError] = []
        parts = [whole]
        parent = -math.inf
        is_late = False
        for branching in range(MAX_BRANCHINGS + 1):
            outcomes = yield [folded(part) for part in parts]
            for part, outcome in zip(parts, outcomes, strict=True):
                bends = self.bends(part).any()
                is_bound = self._is_bounded_by_band(part)
                if isinstance(outcome, InfeasibleError) and is_bound:
                    conflicts.append(outcome)
                    continue
                if isinstance(outcome, LeoptError) and not (
                    bends and isinstance(outcome, InfeasibleError | UnboundedError)
                ):
                    raise outcome
                is_late |= outcome is None
                if not isinstance(outcome, Solved):
                    heapq.heappush(waiting, _Waiting(parent, -math.inf, next(order), part, None))
                elif bends:
                    bound = max(outcome.bound, parent) if is_bound else parent
                    decision = outcome.solution.decision
                    point = None if decision is None else decision.vector[variables]
                    heapq.heappush(waiting, _Waiting(bound, outcome.cost, next(order), part, point))
                    tried.append(outcome)
                else:
                    exact.append(outcome)
            best = min(exact, key=lambda one: one.cost, default=None)
            if is_late or not waiting or (best and relative_gap(best.cost, waiting[0].bound) <= tolerance):
                break
            if branching and (point := waiting[0].point) is not None:
                (outcome,) = yield rungs(point[None])
                exact += [outcome] if isinstance(outcome, Solved) else []
            if branching < MAX_BRANCHINGS:
                first = heapq.heappop(waiting)
                parent = first.bound
                parts = self.halves(first.part, first.point, region)
        return self._result(exact, tried, waiting[0].bound if waiting else math.inf, conflicts, tolerance)

    def _result(
        self,
        exact: list[Solved],
        tried: list[Solved],
        bound: float,
        conflicts: list[InfeasibleError],
        tolerance: float,
    ) -> Solved:
        if not exact and bound == math.inf:
            raise conflicts[0] if conflicts else InfeasibleError("No value of the controls is feasible.")
        if not (exact or tried):
            raise SolverError("The search among the controls stopped before it had a feasible decision.")
        if not exact:  # a decision that was made within a band may not be feasible
            none = replace(tried[0].solution, status="limit", decision=None, objective=math.nan, gap=math.inf)
            return tried[0]._replace(solution=none)
        best = min(exact, key=lambda one: one.cost)
        if relative_gap(best.cost, bound) <= tolerance:
            return concluded(best, exact, bound, "optimal")
        note = (
            "The forecast leaves its declared range at some values of the controls, and the search among "
            "those stopped early. The gap says how much a better decision could gain."
        )
        return concluded(best, exact, bound, "limit", note)
