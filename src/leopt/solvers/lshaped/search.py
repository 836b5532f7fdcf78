"""The L-shaped iteration: try a decision on every scenario, add its cuts, ask the master for the next."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from leopt.backends.program import STRICT_FEASIBILITY, finer, magnitude, stop_status
from leopt.core import CVaR, Floats, Integers, Progress, SolverError, Status
from leopt.solvers.cuts.model import Minorant
from leopt.solvers.gate.diagnosis import rays
from leopt.solvers.initial_point import any_decision, best_decision_for
from leopt.solvers.instance import Instance, NoOptimumError, Result, Settings, StalledError, Step, WarmStart
from leopt.solvers.lshaped.conic_master import ConicMaster
from leopt.solvers.lshaped.cut_generator import Separator, Trial
from leopt.solvers.lshaped.local_master import Accuracy
from leopt.solvers.lshaped.master import Master
from leopt.solvers.lshaped.pace import MIN_PROGRESS
from leopt.solvers.lshaped.risk import RiskSeparator
from leopt.solvers.lshaped.trust_region import Box
from leopt.solvers.recourse import Engine, Recourse

_SMALL = 100_000  # an instance's size below which a pass costs next to nothing
_TINY = 5_000  # and below which even a curved objective, which has no vertex to land on, is polished
_EXACT = 1e-11
_EXTRA_PASSES = 12
_THINNING = 10  # scenarios for each one in the opening subsample
_HEAVY = 500  # a scenario's size for each linked decision, from which a very small subsample pays
_WALL = 100.0  # times the promised gain, from which a loss comes from a penalty and not from curvature
_PATIENCE = 3  # passes for each decision. Wide models with no trouble take one or two.
_MIN_TAIL = 10
_FAR = 1e3  # times the opening radius, beyond which the problem may be unbounded
MAX_WIDENINGS = 24
NO_BOUND = "The L-shaped master could not prove a bound. Try method='extensive'."
_MAX_CONIC = 64  # groups under a master on Clarabel, which starts afresh each time
_DENSE = 8_000  # coefficients in a pass's risk cuts, from which the simplex method is the slower master
_CROWDED = 20_000  # and in all cuts
_WIDEST = 1500  # first-stage variables under the interior-point method, whose system is dense


def _group_counts(instance: Instance, width: Integers, wanted: int | None, most: int) -> Integers:
    """As many groups as leave the master cheaper than a pass. A narrow component needs only a few.

    `width` is how many variables each component's cuts hold.
    """
    if wanted is not None:
        return np.full(len(width), min(wanted, len(instance)))
    affordable = 8 * instance.size // (1 + int(width @ (width + 300)))
    wide = max(int(np.count_nonzero(2 * width > width.max())), 1)
    count = max(min(affordable, most // wide), min(most, 128) // wide, 4)
    return np.clip(width**2, 1, min(count, len(instance)))


class Search:
    def __init__(
        self, instance: Instance, settings: Settings, engine: Engine, groups: int | None, most: int = 2000
    ) -> None:
        """Without `groups`, there are up to about `most`."""
        is_conic = bool(instance.problem.first.cones)
        self._most = most = min(most, _MAX_CONIC) if is_conic else most
        self._instance = instance
        self._settings = settings
        self._engine = engine
        self._groups = groups
        self._warm_start = settings.warm_start or WarmStart()
        recourse = self.recourse = Recourse(
            instance.problem,
            instance.outcomes,
            engine,
            self._warm_start,
            STRICT_FEASIBILITY,
            settings.deadline,
        )
        widths = np.diff(recourse.components.link_start)
        counts = _group_counts(instance, widths, groups, most)
        plain = Separator(instance, recourse, counts)
        self._first = plain.first
        self._width = len(plain.first.cost)
        self.separator: Separator | RiskSeparator = plain
        is_dense = False
        self._least_sample = 3 if instance.size > _HEAVY * len(instance) * instance.linked.sum() else 10
        # A pass gives a cut for each scenario, and a wide component needs many.
        self._least_sample = max(self._least_sample, int(widths.max()) // 8)
        if instance.risk:
            width = self._width + len(instance.risk.duals(None))
            own = _group_counts(instance, np.array([width]), groups, most)
            self.separator = RiskSeparator(instance, instance.risk, plain, recourse.components, int(own[0]))
            counts = np.append(counts, own) if instance.risk.mean_share else own
            least = max(10, recourse.components.count // 2)  # or its optimum fits its noise
            self._least_sample = max(self._least_sample, least)
            is_dense = own[0] * width > _DENSE
        self._has_many_cuts = bool(is_dense or (counts - 1).sum() > 100)
        model = self.separator.first, self.separator.probabilities
        self.master = (
            ConicMaster(*model, finer(settings.tolerance)) if is_conic else Master(*model, settings.n_jobs)
        )
        # A square's own variable would dwarf the others, and the master knows all there is to it.
        self._held = instance.linked if is_conic else np.ones(self._width, bool)
        if is_conic:  # each pass has a slow master, however few its scenarios
            self._least_sample = max(self._least_sample, 5 * int(self._held.sum()))
        self._best: Trial | None = None
        self.bound = -math.inf
        self.passes = 0
        self._steps: list[Step] = []
        self._next_check = _PATIENCE * (100 + self._width)
        self._checked_gap = math.inf

    def run(self) -> Result:
        try:
            risk = self._instance.risk
            is_small = self._instance.size <= (_TINY if risk and risk.is_curved else _SMALL)
            self._iterate(polish=is_small and not self._first.cones)
            self._leave_hedge()
        except (TimeoutError, KeyboardInterrupt) as stop:
            self.bound = max(self.bound, self.master.bound())
            return self._result(stop_status(stop))
        except SolverError as error:
            if self._gap > self._settings.tolerance:
                raise StalledError(self._result("limit"), str(error)) from None
        return self._result("optimal")

    def _result(self, status: Status) -> Result:
        instance = self._instance
        best = self._best
        if best is None:
            return Result(status, bound=self.bound, iterations=self.passes)
        first = replace(self.separator.first, offset=self.separator.first.offset + instance.constant)
        minorant = Minorant(best.x, first, self.master.cuts, self.separator.probabilities, instance.scaling)
        self._warm_start.minorant = None if instance.risk or self._first.cones else minorant
        x = best.x[: self._width]
        return Result(
            status=status,
            x=x,
            objective=best.objective,
            bound=self.bound,
            gap=self._gap,
            iterations=self.passes,
            steps=(*self._steps[:-1], self._steps[-1]._replace(bound=min(self.bound, best.objective))),
            responses=partial(self.recourse.responses, x),
        )

    def relax(self) -> Trial:
        """For a search that goes on from this one's cuts: the best trial. A stop is raised."""
        self._iterate(polish=False)
        assert self._best
        return self._best

    @property
    def _gap(self) -> float:
        return (
            max(self._best.objective - self.bound, 0.0) / self._magnitude(self._best)
            if self._best
            else math.inf
        )

    def _magnitude(self, trial: Trial) -> float:
        return magnitude(self._instance.net(trial.objective), trial.gross)

    def _iterate(self, polish: bool) -> Box:
        """Returns the last region. With `polish`, a few passes more usually land on the exact vertex."""
        settings = self._settings
        master = self.master
        box = self._opening()
        duals = 0, len(self.separator.first.cost) - self._width
        box = Box(np.pad(box.centre, duals), box.radius, np.pad(self._held, duals, constant_values=True))
        spare = _EXTRA_PASSES if polish else 0
        x = box.centre
        promised = 0.0
        far = _FAR * box.radius
        while True:
            trial = self.separator.trial(x, settings)
            self.passes += 1
            master.add(trial.cuts, trial.x)
            if trial.probe:
                master.add(trial.probe, x)
            if trial.fences:
                master.confine(trial.fences)
            box = self._judge(trial, x, box, promised)
            if box.radius > far:
                self._rule_out_unbounded()
                far = math.inf
            polish &= master.cuts.slope.nnz <= _CROWDED
            proposal, widened = self._propose(box, _EXACT if polish else settings.tolerance)
            # A box far smaller than the steps that it must give would shrink without end.
            box = replace(box, radius=max(box.radius, widened.radius / 16))
            if self._best:
                if proposal is not None:  # otherwise the proof has just taken this bound
                    self.bound = max(self.bound, master.bound())
                settings.report(Progress("Solving", self.passes, None, self._best.objective, self.bound))
            self._check_pace()
            spare -= self._gap <= settings.tolerance
            if proposal is None or spare < 0:
                return replace(box, centre=box.centre[: self._width])
            if np.array_equal(proposal, x):
                raise SolverError("The L-shaped method stalled on rounding errors. Try method='extensive'.")
            x = proposal
            promised = self._best.objective - master.value(proposal) if self._best else 0.0

    def _check_pace(self) -> None:
        """Leave it to another method once doubling the passes has closed less than a quarter of the gap."""
        if self._settings.has_fallback and self.passes >= self._next_check:
            if not self._gap < MIN_PROGRESS * self._checked_gap:
                raise SolverError("The L-shaped method stalled. Try method='extensive'.")
            self._next_check *= 2
            self._checked_gap = self._gap

    def _judge(self, trial: Trial, proposal: Floats, box: Box, promised: float) -> Box:
        """Keep the trial if it is the best so far, and move the region to suit."""
        best = self._best
        if trial.objective < (best.objective if best else math.inf):
            x = trial.x[: self._width]
            self._steps.append(Step(self.passes, len(self._instance), x, trial.objective, self.bound))
            self._best = trial
            self.master.prune(trial.x)
        if best is None:
            return replace(box, centre=trial.x)
        # A penalty is as good as a constraint: its cut keeps the next step away, and the region can stay.
        if trial.objective - best.objective > _WALL * max(promised, 0.0):
            return box
        box = box.after(proposal, (best.objective - trial.objective) / promised)
        return replace(box, centre=trial.x) if trial is self._best else box

    def _propose(self, box: Box, tolerance: float) -> tuple[Floats | None, Box]:
        """The next decision to try, or None once the best is proved, and the box that had to give it."""
        best = self._best
        master = self.master
        allowed = tolerance * self._magnitude(best) if best else math.inf
        is_large = (self._has_many_cuts or master.cuts.slope.nnz > _CROWDED) and self._width <= _WIDEST
        for attempt in range(MAX_WIDENINGS):
            is_rough = is_large and best and attempt < 6 and tolerance > _EXACT
            x = master.minimize(
                box, Accuracy(0.1 * allowed, 0.5) if is_rough else None, self._settings.deadline
            )
            if x is not None:
                if best is None or best.objective - master.value(x) > 0.7 * allowed:
                    return x, box
                self.bound = max(self.bound, master.bound())
                if self._gap <= tolerance:
                    return None, box
            box = box.widened(4)
        raise SolverError(NO_BOUND)

    def _part(self, instance: Instance, tolerance: float) -> Search:
        settings = replace(
            self._settings, tolerance=tolerance, progress=None, warm_start=None, mean_value_decision=None
        )
        return Search(instance, settings, self._engine, self._groups, self._most)

    @cached_property
    def _mean_value_decision(self) -> Floats | None:
        if self._settings.mean_value_decision is not None:
            return self._settings.mean_value_decision
        return best_decision_for(self._instance.problem, self._instance.mean, self._settings.deadline)

    def _around(self, x: Floats, share: float) -> Box:
        return Box.around(x, share, self._held)

    def _opening(self) -> Box:
        """Start from the best guess at hand: by the last solve, a subsample, or the mean scenario."""
        instance = self._instance
        first = self._first
        hedge = self._warm_start.hedge
        if (start := self._warm_start.start) is not None and len(start) == len(first.cost):
            return self._around(start / instance.scaling.columns[: len(start)], self._warm_start.miss)
        if hedge is not None and len(hedge) == len(first.cost) and self._mean_value_decision is not None:
            hedge = hedge / instance.scaling.columns[: len(hedge)]
            x = np.clip(self._mean_value_decision + hedge, first.lower, first.upper)
            if first.admits(x):
                return self._around(x, min(max(self._warm_start.miss, 1e-4), 0.03))
        if len(instance) >= self._least_sample * _THINNING and instance.size > _SMALL:
            sample = instance.subsample(len(instance) // _THINNING)
            if isinstance(risk := sample.risk, CVaR):  # a tail of a scenario or two would mislead
                level = min(risk.level, max(1 - _MIN_TAIL / len(sample), 0.5))
                sample = replace(sample, risk=replace(risk, level=level))
            with suppress(NoOptimumError, SolverError):  # a subsample can be unbounded where the whole is not
                part = self._part(sample, max(self._settings.tolerance, 1e-4))
                last = part._iterate(polish=False)
                self.recourse.follow(part.recourse)
                unit = self._around(last.centre, 1.0)
                return unit.widened(min(max(last.radius / unit.radius, 0.003), 0.03))
        start = self._mean_value_decision
        return self._around(any_decision(first) if start is None else start, 0.1)

    def _leave_hedge(self) -> None:
        """Programs with different forecasts tend to keep much the same margin over them."""
        warm_start = self._settings.warm_start
        best = self._best
        if warm_start and warm_start.start is None and best and self._mean_value_decision is not None:
            x = best.x[: self._width]
            units = self._instance.scaling.columns[: self._width]
            hedge = (x - self._mean_value_decision) * units
            if warm_start.hedge is not None and len(warm_start.hedge) == len(hedge):
                warm_start.miss = (
                    abs((hedge - warm_start.hedge) / units).max(initial=0) / self._around(x, 1.0).radius
                )
            warm_start.hedge = hedge

    def _rule_out_unbounded(self) -> None:
        search = self._part(rays(self._instance), 1e-6)
        search._iterate(polish=False)
        if search._best and search._best.objective < -1e-7:
            raise NoOptimumError
