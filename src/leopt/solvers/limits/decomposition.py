"""Limits by cross decomposition: Benders' cuts in the decision, and Dantzig and Wolfe's prices on the limits.

At any prices the scenarios are independent again, so one pass solves them apart. The master of `Cuts` then
gives a bound and the next decision. That of `Blend` gives the next prices, and second stages that meet the
limits. Where a limit is missed, a further pass minimizes the limits alone. Its cuts are those of a convex
constraint on the decision, which is all that a limit is when the second stage cannot trade it for cost.
"""

from __future__ import annotations

import math
import time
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
from leopt.solvers.limits.means import as_means
from leopt.solvers.limits.priced import Means, Priced, Request
from leopt.solvers.limits.steering import plainly
from leopt.solvers.method import TRY_EXTENSIVE, Result, StalledError
from leopt.solvers.recourse import Engine, kernel_pays

# Round figures, from the models of `benchmarks/limits.py`.
_OPENING_SIZE = 8_000  # of the extensive form of a subsample, which gives the first decision and prices
_MASTER_ROWS = 400  # that groups of scenarios may bring the blend to
_MOST_GROUPS = 16
_MOST_SHARING_GROUPS = 3  # where entries share a component, and each cut holds them all
_SMOOTHING = 0.7  # of their prices, which would otherwise swing from none to the penalty
_MIN_EFFORT = 80_000  # of an extensive form that is worth decomposing
_SCENARIOS_A_DECISION = 10
_NARROW = 3  # decisions in a component, up to which the cuts' own optimum is the best one to try next
_STEP = 0.3  # with more, how far the next decision lies from the blend's toward that optimum
_ROUGH = 1e-4  # the gap to which the relaxation of a model with integers is solved
_FIRST_GAP = 2e-3  # and the first of its integer masters
_PROOF_ROUNDS = 5  # between the checked bounds of a solve that may be stopped
_NEIGHBOURS = (-1, 0, 1)  # of its rounded optimum, at which the cuts are made exact
_PATIENCE = 60  # rounds within which the gap must fall to this share:
_PROGRESS = 0.9

_LEAST_PENALTY = 1.0  # on the excess over a level. A middling cost is 16, and huge ones upset HiGHS.
_DECAY = 0.7  # of a penalty in each round
_OVERSHOOT = 4.0  # times its excess, by which a level is tightened in search of a first decision
_STEEP = 256  # times the penalties, for a blend that meets the limits if any does
_RAISES = 2  # of the penalties in one round
_FIRST_RADIUS = 256.0  # a middling quantity, for the box around a master that is still unbounded
_FAR = 2.0**13  # beyond most quantities
_LAST_RADIUS = 2.0**36


def _shape(priced: Priced) -> tuple[int, int]:
    """The most decisions, and the most entries of the limits, that any one component has."""
    entries = np.bincount(priced.pair_component, minlength=1).max()
    return int(np.diff(priced.parts.link_start).max()), int(entries)


def prices_pay(instance: Instance, settings: Settings) -> bool:
    """Whether this is likely to beat the extensive form."""
    means = as_means(instance)
    decisions, entries = _shape(Priced(means, "highs"))
    # With cones, each scenario would start afresh in each pass.
    if instance.problem.second.cones or len(instance) < _SCENARIOS_A_DECISION * max(decisions, entries):
        return False
    return means.effort >= _MIN_EFFORT * min(max(entries, 1), 2) and kernel_pays(
        means.effort, settings.repeats
    )


def solve_by_prices(instance: Instance, settings: Settings, engine: Engine, groups: int | None) -> Result:
    """Of an instance whose limits are means."""
    ungrouped = Priced(instance, engine)
    parts = ungrouped.parts
    decisions, entries = _shape(ungrouped)
    most = min(max(decisions, 1), _MOST_GROUPS if entries <= 1 else _MOST_SHARING_GROUPS)
    groups = groups or int(np.clip(_MASTER_ROWS // (parts.count + len(parts.link_variable)), 1, most))
    return _Search(Priced(instance, engine, min(groups, len(instance))), engine, settings).run()


class _Search:
    def __init__(self, priced: Priced, engine: Engine, settings: Settings) -> None:
        self._priced = priced
        self._engine = engine
        self._settings = settings
        self._instance = instance = priced.instance
        self._first = first_stage(instance.problem, instance.mean)
        count = len(priced.rows)
        self._cuts = Cuts(priced)
        decisions, entries = _shape(priced)
        self._is_narrow = decisions <= _NARROW
        self._smoothing = _SMOOTHING if entries > 1 else 0.0
        self._blend = Blend(priced, is_grouped=self._is_narrow or entries > 1)
        self._prices = np.zeros(count)
        self._penalty = np.zeros(count)
        room = priced.rows.at_mean(instance.mean)[1]
        self._hair = FEASIBILITY * (1 + np.where(np.isfinite(room), abs(room), 0.0) / 10)
        self._radius = _FIRST_RADIUS
        self._overshoot = _OVERSHOOT
        self._is_hurried = settings.deadline < math.inf
        self._rounds = 0
        self._bound = -math.inf
        self._last = np.zeros(len(self._first.cost))
        """The optimum of the last relaxation."""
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
        # Where many components share a limit, each round would count on another to meet it all by itself.
        is_shared = self._is_narrow and np.bincount(self._priced.pair_entry, minlength=1).max() > _NARROW
        for side in (1, -1) if is_shared else ():
            self._explore_apart(x + side * (_FAR + 4 * abs(x)))
        if not self._converge(x, first.lower, first.upper, _ROUGH if is_whole.any() else 0.0):
            raise NoOptimumError
        for step in _NEIGHBOURS if is_shared and is_whole.any() else ():
            self._explore_apart(np.where(is_whole, self._last.round() + step, self._last))
        if is_whole.any():  # a first decision, long before an integer master has one
            for x in np.where(is_whole, [np.ceil(self._last - FEASIBILITY), self._last.round()], self._last):
                if self._best is None and first.admits(x):
                    self._converge_at(x)
        spare = (settings.deadline - time.monotonic()) / 10 if self._is_hurried else 0.0
        tried = set()
        accuracy = _FIRST_GAP
        while is_whole.any() and self._gap(self._best, self._bound) > settings.tolerance:
            # Far from a proof, a rough search finds a decision much sooner.
            fine = settings.tolerance / 2
            accuracy = max(min(accuracy, self._gap(self._best, self._bound) / 4), fine)
            # It leaves time to evaluate what it has found by then.
            own = replace(settings, deadline=settings.deadline - spare)
            answer = self._cuts.solve_whole(self._best.x if self._best else None, accuracy, own)
            self._bound = max(self._bound, answer.bound)
            if answer.status == "limit" and answer.z is not None:
                x = np.where(is_whole, answer.z[: len(x)].round(), answer.z[: len(x)])
                self._converge_at(x)
            if answer.finished().z is None:
                raise NoOptimumError
            assert answer.z is not None
            if self._gap(self._best, self._bound) <= settings.tolerance:
                break
            x = np.where(is_whole, answer.z[: len(x)].round(), answer.z[: len(x)])
            if x[is_whole].tobytes() in tried:
                if accuracy == fine:
                    raise _stalled()
                accuracy = fine
                continue
            tried.add(x[is_whole].tobytes())
            self._converge_at(x)

    def _converge_at(self, x: Floats) -> None:
        """With the whole numbers held at those of `x`."""
        held = self._first.fixing(self._first.integer, x[self._first.integer])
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
                self._penalty = 2 * self._prices
                return answer.z[: len(self._first.cost)]
        x = solve_program(self._first.without_cost().relaxed(), deadline=deadline).finished().z
        if x is None:
            raise NoOptimumError
        return x

    def _explore_apart(self, x: Floats) -> None:
        """Cuts for the cost alone and for the limits alone, at the nearest point within the bounds."""
        x = np.clip(x, self._first.lower, self._first.upper)[None]
        count = self._priced.parts.count
        prices = np.ones(len(self._priced.pair_entry))
        self._pass(Request(x, np.zeros(count), prices))
        self._pass(Request(x, np.ones(count), 0 * prices))

    def _gap(self, blended: Blended | None, bound: float) -> float:
        return math.inf if blended is None else relative_gap(blended.objective, bound, blended.gross)

    def _converge(self, x: Floats, lower: Floats, upper: Floats, rough: float) -> bool:
        """Solve the relaxation within these bounds on the decision. False if it is infeasible."""
        settings = self._settings
        first = self._first
        tolerance = max(rough, GAP_SHARE * settings.tolerance / (2 if first.integer.any() else 1))
        last = np.full(2, math.inf)
        idle = 0
        while idle < _PATIENCE:
            self._explore(x)
            answer = self._cuts.solve(lower, upper, settings)
            if answer.status == "infeasible":
                return False
            duals = None if answer.z is None else self._cuts.prices(answer)
            blended = self._blended(lower, upper, duals, answer.bound)
            met = blended if blended and (blended.excess <= self._hair).all() else None
            if met and not rough:
                self._keep(met, duals)
            elif blended and not (rough or self._best) and self._is_hurried:
                self._keep_any(lower, upper)
            gap = min(self._gap(met, answer.bound), self._gap(self._best, answer.bound))
            is_wanted = (gap <= tolerance and not rough) or (
                self._is_hurried and self._rounds % _PROOF_ROUNDS == 0
            )
            if lower is first.lower and is_wanted:
                self._bound = max(self._bound, self._cuts.proved_bound(lower, upper, settings))
            self._report()
            if gap <= tolerance:
                self._last = met.x if met else x
                return True
            # Progress is in the gap or, until there is one, in the excess over the levels.
            standing = np.array([gap, blended.excess.sum() if blended and not met else math.inf])
            is_fast = bool((standing < last / 2).any())
            idle = 0 if (standing < _PROGRESS * last).any() else idle + 1
            last = last if idle else np.minimum(standing, last)
            if duals is not None and idle % 2:  # the blend's prices can creep up on the best from one side
                self._prices = (self._prices + duals) / 2
            centre = x if blended is None else blended.x
            target = self._in_box(centre, lower, upper) if answer.z is None else answer.z[: len(x)]
            if (
                blended
                and answer.z is not None
                and gap == math.inf
                and (self._is_hurried or not self._is_narrow)
            ):
                # Cuts near a level from outside, so a first decision within it takes aiming past it.
                inner = self._cuts.solve(lower, upper, settings, margin=self._overshoot * blended.excess).z
                self._overshoot /= 4 if inner is None else 1
                target = target if inner is None else inner[: len(x)]
            is_bold = (self._is_narrow and is_fast) or blended is None or idle % 3 == 2
            x = np.clip(centre + (1.0 if is_bold else _STEP) * (target - centre), lower, upper)
        raise _stalled()

    def _blended(self, lower: Floats, upper: Floats, duals: Floats | None, bound: float) -> Blended | None:
        """An excess over a level costs it a penalty, which follows the cuts' own price from above."""
        self._penalty = np.maximum(
            _DECAY * self._penalty, _LEAST_PENALTY + 2 * (0 if duals is None else duals)
        )
        for _ in range(_RAISES):
            self._blend.bound_prices(0 * self._penalty, self._penalty)
            blended = self._blend.solve(lower, upper, self._settings)
            if blended is None:
                return None
            is_over = blended.excess > self._hair
            # If it is no worse than the bound even so, the penalty is too low to tell what is missing.
            penalized = blended._replace(objective=blended.objective + float(self._penalty @ blended.excess))
            if not is_over.any() or self._gap(penalized, bound) > self._settings.tolerance:
                break
            self._penalty[is_over] *= 8
        assert blended is not None
        self._prices = blended.prices + self._smoothing * (self._prices - blended.prices)
        return blended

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
        found = self._pass(Request(x[None], np.ones(count), prices))
        if not found.miss.any():
            # The second pass seeks less of a limit that the first has missed, and otherwise less cost.
            is_missed = (priced.excess(x, found) > self._hair)[priced.pair_entry]
            is_short = sums(priced.pair_component, is_missed, count) > 0
            self._pass(
                Request(x[None], (~is_short).astype(float), direction * is_short[priced.pair_component])
            )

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

    def _keep_any(self, lower: Floats, upper: Floats) -> None:
        """For a solve that may be stopped."""
        self._blend.bound_prices(0 * self._penalty, _STEEP * self._penalty)
        blended = self._blend.solve(lower, upper, self._settings)
        if blended and (blended.excess <= self._hair).all():
            self._keep(blended, None)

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
                    own = shares[:, priced.parts.of_column][priced.group % len(shares)]
                    points += own * priced.points(request, settings)[0]
        return [(slice(0, len(points)), points)]


def _stalled() -> SolverError:
    return SolverError(f"The decomposition of the limits stalled. {USUAL_CAUSE}", hint=TRY_EXTENSIVE)
