"""Limits by cross decomposition: Benders' cuts in the decision, and Dantzig and Wolfe's prices on the limits.

At any prices the scenarios are independent again, so one pass solves them apart. The master of `Cuts` then
gives a bound and the next decision. That of `Blend` gives the next prices, and second stages that meet the
limits. Where a limit is missed, a further pass minimizes the limits alone. Its cuts are those of a convex
constraint on the decision, which is all that a limit is when the second stage cannot trade it for cost.
"""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, Progress, SolverError, maxima, sums
from leopt.core.program import FEASIBILITY, GAP_SHARE, first_stage, recourse_size, relative_gap, stop_status
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.limits.extensive import limited_form, prices_in
from leopt.solvers.limits.masters import Blend, Blended, Cuts
from leopt.solvers.limits.priced import Means, Priced, Request
from leopt.solvers.limits.steering import plainly
from leopt.solvers.method import TRY_EXTENSIVE, Result, StalledError
from leopt.solvers.recourse import Components, Engine, kernel_pays

# Round figures, from the models of `benchmarks/limits.py`.
_OPENING_SIZE = 8_000  # of the extensive form of a subsample, which gives the first decision and prices
_MASTER_ROWS = 400  # that groups of scenarios may bring the blend to
_MOST_GROUPS = 32
_NARROW = 3  # decisions in a component, up to which the cuts' own optimum is the best one to try next
_STEP = 0.3  # with more, how far the next decision lies from the blend's toward that optimum
_ROUGH = 1e-4  # the gap to which the relaxation of a model with integers is solved
_PATIENCE = 60  # rounds within which the gap must fall to this share:
_PROGRESS = 0.9

_PENALTY = 2.0**24  # on the excess over a level: a million times a middling cost
_FIRST_CAP = 64.0  # on a price. It rises only while a higher one would change a second stage.
_FIRST_RADIUS = 256.0  # a middling quantity, for the box around a master that is still unbounded
_LAST_RADIUS = 2.0**36


def groups_for(instance: Instance) -> int:
    parts = Components.find(instance.problem)
    most = _MASTER_ROWS // (parts.count + len(parts.link_variable))
    return int(np.clip(most, 1, min(_MOST_GROUPS, len(instance))))


def prices_pay(instance: Instance, settings: Settings) -> bool:
    """Whether this is likely to beat the extensive form."""
    return kernel_pays(instance.size, settings.repeats) and not instance.problem.second.cones


def solve_by_prices(engine: Engine, groups: int | None, instance: Instance, settings: Settings) -> Result:
    """Of an instance whose limits are means."""
    groups = min(groups or groups_for(instance), len(instance))
    return _Search(Priced(instance, engine, groups), engine, settings).run()


class _Search:
    def __init__(self, priced: Priced, engine: Engine, settings: Settings) -> None:
        self._priced = priced
        self._engine = engine
        self._settings = settings
        self._instance = instance = priced.instance
        self._first = first_stage(instance.problem, instance.mean)
        count = len(priced.rows)
        self._cuts = Cuts(priced)
        self._blend = Blend(priced, np.zeros(count), np.full(count, _PENALTY))
        self._prices = np.zeros(count)
        self._caps = np.full(priced.parts.count, _FIRST_CAP)
        self._is_narrow = np.diff(priced.parts.link_start).max() <= _NARROW
        self._radius = _FIRST_RADIUS
        self._rounds = 0
        self._bound = -math.inf
        self._best: Blended | None = None
        self._shadow_prices: Floats | None = None

    def run(self) -> Result:
        try:
            self._search()
        except (TimeoutError, KeyboardInterrupt) as stop:
            return replace(self._result(), status=stop_status(stop))
        except SolverError as failure:
            raise StalledError(replace(self._result(), status="limit"), failure) from None
        return self._result()

    def _search(self) -> None:
        first = self._first
        settings = self._settings
        is_whole = first.integer
        x = self._opening()
        if not self._converge(x, first.lower, first.upper, _ROUGH if is_whole.any() else 0.0):
            raise NoOptimumError
        tried = set()
        while is_whole.any() and self._gap(self._best, self._bound) > settings.tolerance:
            answer = self._cuts.solve_whole(self._best.x if self._best else None, settings)
            self._bound = max(self._bound, answer.bound)
            if answer.finished().z is None:
                raise NoOptimumError
            assert answer.z is not None
            if self._gap(self._best, self._bound) <= settings.tolerance:
                break
            x = np.where(is_whole, answer.z[: len(x)].round(), answer.z[: len(x)])
            if x[is_whole].tobytes() in tried:
                raise _stalled()
            tried.add(x[is_whole].tobytes())
            held = first.fixing(is_whole, x[is_whole])
            self._converge(x, held.lower, held.upper, 0.0)

    def _opening(self) -> Floats:
        """The optimum of a subsample, which also sets the first prices. If it has none, any decision."""
        instance = self._instance
        deadline = self._settings.deadline
        sample = instance.subsample(max(_OPENING_SIZE // recourse_size(instance.problem), 1))
        with suppress(SolverError):
            answer = solve_program(limited_form(sample).relaxed(), _ROUGH, deadline).finished()
            if answer.z is not None and answer.duals is not None:
                self._prices = prices_in(sample, answer.duals)
                return answer.z[: len(self._first.cost)]
        x = solve_program(self._first.without_cost().relaxed(), deadline=deadline).finished().z
        if x is None:
            raise NoOptimumError
        return x

    def _gap(self, blended: Blended | None, bound: float) -> float:
        return math.inf if blended is None else relative_gap(blended.objective, bound, blended.gross)

    def _converge(self, x: Floats, lower: Floats, upper: Floats, rough: float) -> bool:
        """Solve the relaxation within these bounds on the decision. False if it is infeasible."""
        settings = self._settings
        first = self._first
        tolerance = max(rough, GAP_SHARE * settings.tolerance / (2 if first.integer.any() else 1))
        is_everywhere = lower is first.lower
        last = np.full(2, math.inf)
        idle = 0
        while idle < _PATIENCE:
            self._explore(x)
            blended = self._blend.solve(lower, upper, settings)
            met = blended if blended and blended.excess.max() <= FEASIBILITY else None
            centre = x if blended is None else blended.x
            self._prices = self._prices if blended is None else blended.prices
            answer = self._cuts.solve(lower, upper, settings)
            if answer.status == "infeasible":
                return False
            bound = answer.bound
            if is_everywhere:
                self._bound = max(self._bound, bound)
            if met and not rough:
                self._keep(met, None if answer.z is None else self._cuts.prices(answer))
            self._report()
            if min(self._gap(met, bound), self._gap(self._best, bound)) <= tolerance:
                return True
            # Progress is in the gap or, until there is one, in the excess over the levels.
            standing = np.array([self._gap(met, bound), blended.excess.sum() if blended else math.inf])
            is_fast = bool((standing < last / 2).any())
            idle = 0 if (standing < _PROGRESS * last).any() else idle + 1
            last = last if idle else np.minimum(standing, last)
            target = self._in_box(centre, lower, upper) if answer.z is None else answer.z[: len(x)]
            is_bold = (self._is_narrow and is_fast) or blended is None or idle % 3 == 2
            step = 1.0 if is_bold else _STEP
            x = np.clip(centre + step * (target - centre), lower, upper)
        raise _stalled()

    def _in_box(self, centre: Floats, lower: Floats, upper: Floats) -> Floats:
        """The next decision while the cuts give no bound."""
        self._radius *= 2
        if self._radius > _LAST_RADIUS:
            raise NoOptimumError
        lower = np.maximum(lower, centre - self._radius)
        upper = np.minimum(upper, centre + self._radius)
        z = self._cuts.solve(lower, upper, self._settings).z
        return centre if z is None else z[: len(centre)]

    def _explore(self, x: Floats) -> None:
        """The passes at one decision."""
        priced = self._priced
        count = priced.parts.count
        self._rounds += 1
        prices = self._prices[priced.pair_entry]
        highest = maxima(priced.pair_component, prices, count)
        of_pair = highest[priced.pair_component]
        direction = np.divide(prices, of_pair, out=np.ones(len(prices)), where=of_pair > 0)
        if not self._cuts.has_cost:
            self._pass(Request(x[None], np.zeros(count), direction))
            return
        capped = direction * np.minimum(highest, self._caps)[priced.pair_component]
        found = self._pass(Request(x[None], np.ones(count), capped))
        if found.miss.any():
            return
        # The second pass asks what the first calls for: less of a limit that is missed, or else less cost.
        is_capped = highest > self._caps
        is_missed = (priced.excess(x, found) > FEASIBILITY)[priced.pair_entry]
        is_short = sums(priced.pair_component, is_missed, count) > 0
        prices = direction * is_short[priced.pair_component]
        other = self._pass(Request(x[None], 1.0 - is_short, prices))
        gain = sums(priced.pair_component, priced.group_weights @ (found.use - other.use) * direction, count)
        self._caps[is_capped & is_short & (gain > FEASIBILITY)] *= 4

    def _pass(self, request: Request) -> Means:
        priced = self._priced
        found = priced.means(request, self._settings)
        is_priced = maxima(priced.pair_component, request.prices, priced.parts.count) > 0
        self._cuts.add(request, found, is_priced | (request.weight > 0))
        if found.is_unbounded.any():  # a far point stands in for the ray
            request = priced.within_reach(request)
            found = priced.means(request, self._settings)
        if not found.miss.any():
            self._blend.add(request, found)
        return found

    def _keep(self, blended: Blended, prices: Floats | None) -> None:
        best = self._best
        if best is None or blended.objective <= best.objective:
            self._best = blended
            self._shadow_prices = prices
        elif np.array_equal(blended.x[self._first.integer], best.x[self._first.integer]):
            self._shadow_prices = prices

    def _report(self) -> None:
        objective = self._best.objective if self._best else None
        self._settings.report(Progress("Solving", self._rounds, objective=objective, bound=self._bound))

    def _result(self) -> Result:
        best = self._best
        if best is None:
            return Result("limit", bound=self._bound, iterations=self._rounds)
        return Result(
            status="optimal",
            x=best.x,
            objective=best.objective,
            bound=min(self._bound, best.objective),
            gap=self._gap(best, self._bound),
            iterations=self._rounds,
            responses=partial(self._responses, best),
            prices=self._shadow_prices,
        )

    def _responses(self, best: Blended, settings: Settings) -> list[tuple[slice, Floats]]:
        """The cheapest second stages if they meet the limits, and otherwise the passes again, blended."""
        priced = self._priced
        played = plainly(self._instance, best.x[None], self._engine, settings)
        points = played.points
        if not played.meets(self._instance, best.x):
            points = np.zeros(points.shape)
            for request, shares in zip(self._blend.requests, best.shares, strict=False):
                if shares.any():
                    own = shares[:, priced.parts.of_column][priced.group]
                    points += own * priced.points(request, settings)[0]
        return [(slice(0, len(points)), points)]


def _stalled() -> SolverError:
    return SolverError(f"The decomposition of the limits stalled. {USUAL_CAUSE}", hint=TRY_EXTENSIVE)
