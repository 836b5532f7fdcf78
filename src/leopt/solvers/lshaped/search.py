"""The L-shaped iteration: try a decision on every scenario, add its cuts, ask the master for the next.

There is one θ for each component of each group of scenarios, and a box around the best decision keeps the
steps short, as in Linderoth and Wright's trust-region method.

The constants are round figures that trade passes against the master's time. None of them bears on the proof.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from leopt.core import Floats, Integers, Progress, SolverError, Status
from leopt.core.program import STRICT_FEASIBILITY, finer, magnitude, stop_status
from leopt.solvers.cuts.model import CutModel
from leopt.solvers.gate.diagnosis import RAY_TOLERANCE, rays
from leopt.solvers.initial_point import is_nearly_smooth
from leopt.solvers.instance import Instance, NoOptimumError, Settings
from leopt.solvers.lshaped.conic_master import ConicMaster
from leopt.solvers.lshaped.cut_generator import CutGenerator, TrialPoint
from leopt.solvers.lshaped.groups import MAX_CONIC_GROUPS, MAX_GROUPS, group_counts
from leopt.solvers.lshaped.local_master import Accuracy
from leopt.solvers.lshaped.master import Master
from leopt.solvers.lshaped.opening import OPENING_TOLERANCE, SMALL, Opening
from leopt.solvers.lshaped.pace import StallTest, Standstill
from leopt.solvers.lshaped.quasi_newton import QuasiNewton
from leopt.solvers.lshaped.risk import RiskCutGenerator
from leopt.solvers.lshaped.trust_region import MAX_WIDENINGS, WIDENING, Box
from leopt.solvers.method import TRY_EXTENSIVE, Incumbent, Result, StalledError
from leopt.solvers.recourse import Engine, lasting_recourse

# Polishing: a few passes more usually land on the exact vertex
_TINY = 5_000  # the size up to which even a curved objective, which has no vertex to land on, is polished
_EXACT = 1e-11
_EXTRA_PASSES = 12

# The interior-point master is the faster one past any of these
_MANY_GROUPS = 100
_DENSE = 8_000  # coefficients in a pass's risk cuts
_CROWDED = 20_000  # and in all cuts
_WIDEST = 1_500  # but not past this many first-stage variables, since its system is dense
_VARIABLES_A_ROW = 4  # that a first-stage row counts for: it is dense there, and sparse to the simplex method
_ROUGH_TRIES = 6  # boxes in which it may fail to give a step or a proof, before the simplex method takes over
_ROUGH_GAP = 0.1  # of the allowed gap, within which it solves
_ROUGH_DESCENT = 0.5  # or of the descent that it finds

_MIN_DESCENT = 0.7  # of the allowed gap. A step that promises less is a sign that the proof is near.
_MIN_NEWTON_DESCENT = 0.1  # the same for a quasi-Newton step
_PENALTY = 100.0  # times the predicted descent, from which a loss comes from a penalty and not from curvature
_MAX_STEP_RATIO = 16  # a box far smaller than the steps that it must give would shrink without end
_PATIENCE = 3  # passes for each decision, and for 100 more. Wide models with no trouble take one or two.
_FAR = 1e3  # times the opening radius, beyond which the problem may be unbounded
_RAY_GAP = 1e-6


def no_bound_error() -> SolverError:
    return SolverError("The L-shaped master could not prove a bound.", hint=TRY_EXTENSIVE)


class Search:
    """Without `groups`, there are up to about `max_groups`."""

    def __init__(
        self,
        instance: Instance,
        settings: Settings,
        engine: Engine,
        groups: int | None,
        max_groups: int = MAX_GROUPS,
    ) -> None:
        is_conic = bool(instance.problem.first.cones)
        self._instance = instance
        self._settings = settings
        self._engine = engine
        self._groups = groups
        self._max_groups = min(max_groups, MAX_CONIC_GROUPS) if is_conic else max_groups
        self._width = len(instance.problem.first.cost)
        # A square's own variable would dwarf the others, and the master knows all there is to it.
        self._held = instance.linked if is_conic else np.ones(self._width, bool)
        self.recourse = lasting_recourse(
            instance.problem, instance.outcomes, engine, STRICT_FEASIBILITY, settings
        )
        counts = self._counts(np.diff(self.recourse.components.link_start))
        self.plain = CutGenerator(instance, self.recourse, counts)
        """Of the mean cost, whatever the risk measure."""
        self._first = self.plain.first
        self._opening = Opening(instance, settings, self._first, self._held)
        self.generator, self._has_many_cuts = self._under_risk(self.plain, counts)
        model = self.generator.first, self.generator.probabilities
        self.master = (
            ConicMaster(*model, finer(settings.tolerance)) if is_conic else Master(*model, settings.n_jobs)
        )
        self._stall_test = StallTest(_PATIENCE * (100 + self._width), math.inf)
        self._newton = QuasiNewton(*model) if is_nearly_smooth(instance) else None
        self._best: TrialPoint | None = None
        self._incumbents: list[Incumbent] = []
        self.bound = -math.inf
        self.passes = 0

    def _counts(self, widths: Integers) -> Integers:
        return group_counts(self._instance, widths, self._groups, self._max_groups)

    def _under_risk(
        self, plain: CutGenerator, counts: Integers
    ) -> tuple[CutGenerator | RiskCutGenerator, bool]:
        """The generator of the objective's cuts, and whether they call for the interior-point master."""
        risk = self._instance.risk
        if risk is None:
            return plain, bool((counts - 1).sum() > _MANY_GROUPS)
        width = self._width + len(risk.duals(None))
        own = self._counts(np.array([width]))
        generator = RiskCutGenerator(self._instance, risk, plain, self.recourse.components, int(own[0]))
        counts = np.append(counts, own) if risk.mean_share else own
        return generator, bool(own[0] * width > _DENSE or (counts - 1).sum() > _MANY_GROUPS)

    def run(self) -> Result:
        risk = self._instance.risk
        is_small = self._instance.size <= (_TINY if risk and risk.is_curved else SMALL)
        try:
            self._iterate(polish=is_small and not (self._first.cones or self._instance.problem.second.cones))
            if self._best:
                self._opening.leave_margin(self._best.x[: self._width])
        except (TimeoutError, KeyboardInterrupt) as stop:
            self._raise_bound()
            return self._result(stop_status(stop))
        except SolverError as error:
            if self._gap > self._settings.tolerance:
                raise StalledError(self._result("limit"), error) from None
        return self._result("optimal")

    def relax(self) -> TrialPoint:
        """For a search that goes on from this one's cuts: the best trial point. A stop is raised."""
        self._iterate(polish=False)
        assert self._best
        return self._best

    def _iterate(self, polish: bool) -> Box:
        """Runs until the best decision is proved, and returns the last trust region."""
        tolerance = self._settings.tolerance
        region = self._with_risk_duals(self._opening.region(self.recourse.components, self._solve_sample))
        x = region.centre
        predicted = 0.0
        far = _FAR * region.radius
        extra_passes = _EXTRA_PASSES if polish else 0
        standstill = Standstill(self._width)
        newton = self._newton
        is_newton = False
        while True:
            trial = self._solve_subproblems(x)
            self._add_cuts(trial, x)
            if newton:
                newton.learn(trial)
            if newton and is_newton:
                region = self._after_newton(newton, trial, region, predicted)
            else:
                region = self._accept_or_reject(trial, x, region, predicted)
            if region.radius > far:
                self._rule_out_unbounded()
                far = math.inf

            polish = polish and not self._is_crowded
            proposal, region = self._solve_master(region, _EXACT if polish else tolerance)
            self._report()
            self._check_pace()
            if self._gap <= tolerance:
                extra_passes -= 1
            if proposal is None or extra_passes < 0:
                return replace(region, centre=region.centre[: self._width])

            is_cycling = self._best is not None and standstill.lasts(self._best.objective, self.bound)
            if is_cycling or np.array_equal(proposal, x):
                raise SolverError("The L-shaped method stalled on rounding errors.", hint=TRY_EXTENSIVE)
            step = self._newton_step(newton) if newton else None
            is_newton = step is not None
            x = proposal if step is None else step
            predicted = self._predicted_descent(x)

    def _solve_subproblems(self, x: Floats) -> TrialPoint:
        trial = self.generator.trial(x, self._settings)
        self.passes += 1
        if trial.objective < math.inf or not self._instance.problem.second.cones or self._instance.risk:
            return trial
        # Cuts close in on a curved domain from outside, and would never give a feasible decision.
        inside = np.clip(trial.mirrored(), self._first.lower, self._first.upper)
        if not self._first.admits(inside):
            return trial
        self.passes += 1
        return replace(self.generator.trial(inside, self._settings), proposal_cuts=trial.cuts)

    def _add_cuts(self, trial: TrialPoint, proposal: Floats) -> None:
        self.master.add(trial.cuts, trial.x)
        if trial.proposal_cuts:
            self.master.add(trial.proposal_cuts, proposal)
        if trial.bounding_cuts:
            self.master.confine(trial.bounding_cuts)

    def _accept_or_reject(self, trial: TrialPoint, proposal: Floats, region: Box, predicted: float) -> Box:
        """Keep the trial point if it is the best so far, and move the region to suit."""
        best = self._best
        if trial.objective < (best.objective if best else math.inf):
            self._accept(trial)
        if best is None:
            return replace(region, centre=trial.x)
        # A penalty is as good as a constraint: its cut keeps the next step away, and the region can stay.
        if trial.objective - best.objective > _PENALTY * max(predicted, 0.0):
            return region
        region = region.after(proposal, (best.objective - trial.objective) / predicted)
        return replace(region, centre=trial.x) if trial is self._best else region

    def _newton_step(self, newton: QuasiNewton) -> Floats | None:
        """None once it promises too little, so that the box's steps can finish the proof."""
        x = newton.step()
        if x is None or self._best is None or self._gap <= self._settings.tolerance:
            return None
        least = _MIN_NEWTON_DESCENT * self._settings.tolerance * self._magnitude(self._best)
        return x if self._predicted_descent(x) > least else None

    def _after_newton(self, newton: QuasiNewton, trial: TrialPoint, region: Box, predicted: float) -> Box:
        """The region follows the length of the steps."""
        best = self._best
        assert best
        newton.judge((best.objective - trial.objective) / predicted)
        region = replace(region, radius=max(abs(trial.x - best.x).max(), region.radius / 2))
        if trial.objective >= best.objective:
            return region
        self._accept(trial)
        return replace(region, centre=trial.x)

    def _accept(self, trial: TrialPoint) -> None:
        self._best = trial
        self._incumbents.append(
            Incumbent(
                iteration=self.passes,
                scenarios=len(self._instance),
                x=trial.x[: self._width],
                objective=trial.objective,
                bound=self.bound,
            )
        )
        self.master.prune(trial.x)

    def _solve_master(self, region: Box, tolerance: float) -> tuple[Floats | None, Box]:
        """The next decision to try, or None once the best is proved, and the region to go on with."""
        best = self._best
        allowed = tolerance * self._magnitude(best) if best else math.inf
        is_narrow = self._width + _VARIABLES_A_ROW * len(self._first.row_lower) <= _WIDEST
        is_large = (self._has_many_cuts or self._is_crowded) and is_narrow
        rough_tries = _ROUGH_TRIES if is_large and best and tolerance > _EXACT else 0
        rough = Accuracy(absolute=_ROUGH_GAP * allowed, share=_ROUGH_DESCENT)
        box = region
        for attempt in range(MAX_WIDENINGS):
            x = self.master.minimize(box, rough if attempt < rough_tries else None, self._settings.deadline)
            if x is not None:
                if best:
                    self._raise_bound()
                is_step = best is None or self._predicted_descent(x) > _MIN_DESCENT * allowed
                if is_step or self._gap <= tolerance:
                    region = replace(region, radius=max(region.radius, box.radius / _MAX_STEP_RATIO))
                    return (x if is_step else None), region
            box = box.widened(WIDENING)
        raise no_bound_error()

    def _raise_bound(self) -> None:
        self.bound = max(self.bound, self.master.bound())

    def _predicted_descent(self, x: Floats) -> float:
        return self._best.objective - self.master.value(x) if self._best else 0.0

    def _report(self) -> None:
        if self._best:
            self._settings.report(
                Progress("Solving", self.passes, objective=self._best.objective, bound=self.bound)
            )

    def _check_pace(self) -> None:
        if self._settings.has_fallback and self._stall_test.has_stalled(self.passes, self._gap):
            raise SolverError("The L-shaped method stalled.", hint=TRY_EXTENSIVE)

    def _rule_out_unbounded(self) -> None:
        steepest = self._related(rays(self._instance), _RAY_GAP).relax()
        if steepest.objective < -RAY_TOLERANCE:
            raise NoOptimumError

    @property
    def _is_crowded(self) -> bool:
        return bool(self.master.cuts.slope.nnz > _CROWDED)

    @property
    def _gap(self) -> float:
        if self._best is None:
            return math.inf
        return max(self._best.objective - self.bound, 0.0) / self._magnitude(self._best)

    def _magnitude(self, trial: TrialPoint) -> float:
        return magnitude(self._instance.net(trial.objective), trial.gross)

    def _result(self, status: Status) -> Result:
        best = self._best
        if best is None:
            return Result(status, bound=self.bound, iterations=self.passes)
        x = best.x[: self._width]
        *earlier, last = self._incumbents
        return Result(
            status=status,
            x=x,
            objective=best.objective,
            bound=self.bound,
            gap=self._gap,
            iterations=self.passes,
            incumbents=(*earlier, last._replace(bound=min(self.bound, best.objective))),
            responses=partial(self.recourse.responses, x),
            cut_model=self._cut_model(x),
        )

    def _cut_model(self, x: Floats) -> CutModel | None:
        instance = self._instance
        if instance.risk or self._first.cones:
            return None
        return CutModel(
            x=x,
            first=replace(self._first, offset=self._first.offset + instance.constant),
            cuts=self.master.cuts,
            probabilities=self.generator.probabilities,
            scaling=instance.scaling,
        )

    def _related(self, instance: Instance, tolerance: float) -> Search:
        """A quiet search of the same kind on another instance."""
        settings = replace(
            self._settings,
            tolerance=tolerance,
            progress=None,
            warm_start=None,
            mean_value_decision=None,
            in_hand=None,
        )
        return Search(instance, settings, self._engine, self._groups, self._max_groups)

    def _solve_sample(self, sample: Instance) -> Box:
        search = self._related(sample, max(self._settings.tolerance, OPENING_TOLERANCE))
        last = search._iterate(polish=False)
        self.recourse.follow(search.recourse)
        return last

    def _with_risk_duals(self, region: Box) -> Box:
        """The master's points are the decision, followed by the risk measure's dual variables."""
        duals = 0, len(self.generator.first.cost) - self._width
        return Box(
            centre=np.pad(region.centre, duals),
            radius=region.radius,
            held=np.pad(self._held, duals, constant_values=True),
        )
