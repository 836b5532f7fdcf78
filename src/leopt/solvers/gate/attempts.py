"""One solve: a decision first, then methods in turn until the gate has a proof.

A method runs on forms of the instance: with huge penalties capped, with big-M switches cut down, with tighter
tolerances, and in other units. Each form's bound holds for the true instance.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import (
    Floats,
    InfeasibleError,
    Progress,
    Reporter,
    SolverError,
    Status,
    Stopped,
    UnboundedError,
)
from leopt.core.program import ORDINARY_COST, recourse_size, stop_status
from leopt.solvers.chance.method import responses_under_chance
from leopt.solvers.gate.gate import Gate
from leopt.solvers.gate.no_optimum import proof_of_no_optimum
from leopt.solvers.gate.rivals import Rivals
from leopt.solvers.instance import Instance, NoOptimumError, Responses, Settings
from leopt.solvers.method import Incumbent, Method, Result, StalledError, refusal, until_stopped
from leopt.solvers.scaling.penalties import with_capped_penalties
from leopt.solvers.scaling.switches import with_tight_switches
from leopt.solvers.scaling.units import Scaling

if TYPE_CHECKING:
    from leopt.solvers.cuts.model import CutModel

_GRACE = 1.0  # seconds past a stop for scoring a decision, or a tenth of the time limit if that is more
# A pass over the scenarios takes at most about this long for each unit of size, and longer in proportion to a
# second stage above the other. Fitted to the classic problems and to storage models.
_SECONDS_A_SIZE = 2e-8
_LARGE_RECOURSE = 5_000
_SLOWER_THAN_LINEAR = 100  # round figures for second stages with integers or cones, solved one at a time
_SECONDS_A_PROGRAM = 0.003
_SMALL = 2_000  # a size at which rivals take a few milliseconds
_MODEST = 50_000  # and a tenth of a second
_FAR = 1e-2  # a gap that no tighter tolerance will close
_STEEP = 64  # times an ordinary cost, or a cap, from which a cost counts as a penalty
_RESOLUTION = 1e-8  # of a bound, in the units in which it was found
_TRIES = 3  # of one method on one form, each with a tighter tolerance
_NAMED = "It is the method that was asked for."


class Attempts:
    """After `run`, the gate holds the decision and its bound."""

    def __init__(self, method: Method, instance: Instance, settings: Settings) -> None:
        self._method = method
        self._settings = settings
        self._start = time.monotonic()
        self.instance = instance
        # A pilot sample only stands in for a distribution that is too large to list.
        scored_on = instance.source.instance(len(instance)) if instance.source else instance
        self.gate = Gate(scored_on, settings.tolerance)
        self.name = method.name
        self.reason = _NAMED
        """Why the method of that `name` was the last to run."""
        self.cut_model: CutModel | None = None
        self.result: Result | None = None
        """That which gave the gate its decision."""
        self.iterations = 0
        self.incumbents: tuple[Incumbent, ...] = ()
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """Where the time went."""
        self.is_stuck = False
        """Whether every attempt ended without a proof, although there was time."""
        self.rivals = Rivals(self.gate, settings.warm_start)
        self._has_diagnosed = False
        self._failure = SolverError(f"No method found a decision that passed leopt's checks. {USUAL_CAUSE}")

    def run(self) -> Status:
        starts_with_decision = self._needs_early_decision()
        try:
            if starts_with_decision:
                self._find_first_decision(self._settings.deadline)
            status = self._prove()
        except (TimeoutError, KeyboardInterrupt) as stop:
            status = stop_status(stop)
        if status in ("limit", "interrupted") and not self.instance.source:
            with suppress(KeyboardInterrupt):
                self.rivals.try_start(replace(self._quiet, deadline=self._end_of_grace(status)))
        if self.gate.x is None and (status == "interrupted" or not starts_with_decision):
            with suppress(TimeoutError, KeyboardInterrupt):
                self._find_first_decision(self._end_of_grace(status))
        return "optimal" if status == "limit" and self.gate.is_proved else status

    @property
    def _quiet(self) -> Settings:
        return replace(self._settings, progress=None, warm_start=None)

    @contextmanager
    def _timed(self, task: str) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        finally:
            self.seconds[task] += time.monotonic() - start

    def _end_of_grace(self, status: Status) -> float:
        """Until when a decision may still be scored."""
        deadline = self._settings.deadline
        if status == "interrupted" or (status == "limit" and deadline == math.inf):
            return time.monotonic() + _GRACE
        seconds = max(deadline - self._start, 0.0)
        return deadline + max(min(_GRACE, 10 * seconds), seconds / 10)

    def _needs_early_decision(self) -> bool:
        """Whether there is a time limit, after which a first decision might take too long."""
        instance = self.instance
        problem = instance.problem
        if self._settings.deadline == math.inf:
            return False
        seconds = _SECONDS_A_SIZE * instance.size * (1 + recourse_size(problem) / _LARGE_RECOURSE)
        if not problem.second.is_linear:
            seconds = _SLOWER_THAN_LINEAR * seconds + _SECONDS_A_PROGRAM * len(instance)
        is_linear = problem.first.is_linear and problem.second.is_linear
        if problem.second.integer.any() or (not is_linear and instance.size > _MODEST):
            seconds = max(seconds, _GRACE)  # for the mean scenario's own optimum
        is_slow = 10 * seconds > self._end_of_grace("limit") - self._settings.deadline
        return bool(is_slow) and not self._method.decides_early(instance, self._settings)

    def _find_first_decision(self, deadline: float) -> None:
        with self._timed("looking for a first decision"):
            self.rivals.find_any(replace(self._quiet, deadline=deadline))
        if self.gate.x is not None:
            self._settings.report(Progress("Solving", 0, objective=self.gate.score.objective))

    def _prove(self) -> Status:
        for form, is_exact in self._forms():
            for method, reason in self._methods(form):
                status = self._attempt(method, reason, form, is_exact)
                if status is not None:
                    return status
                if self._settings.is_late:
                    return "limit"
                if not is_exact and _FAR < self.gate.gap < math.inf:  # a penalty is paid, so its size matters
                    break
        self._diagnose(self.instance)
        with suppress(SolverError):
            self.rivals.find_any(self._quiet)
        if self.gate.x is None:
            raise self._failure
        self.is_stuck = True
        return "limit"

    def _forms(self) -> Iterator[tuple[Instance, bool]]:
        """Versions of the instance whose bounds hold for it, and whether each has the same objective."""
        instance = self.instance
        # A cap must outweigh the cost of covering the one worst scenario.
        cap = 4 * ORDINARY_COST * max(len(instance) / 64, 1.0)
        if instance.steepest_cost > _STEEP * cap and not instance.source:
            # In units that suit the best objective so far, whatever is still above the cap is never paid.
            factors = [1.0]
            while len(factors) <= _TRIES:
                coarser = instance.rescaled(
                    replace(instance.scaling, cost=factors[-1] * instance.scaling.cost)
                )
                yield with_capped_penalties(with_tight_switches(coarser), cap), False
                size = 0.0 if self.gate.x is None else self.gate.magnitude(self.gate.score) / cap
                factors.append(2.0 ** math.ceil(math.log2(max(size, 1.0))))
                if factors[-1] in factors[:-1]:
                    break
        yield with_tight_switches(instance), True
        if not instance.source:
            yield instance.rescaled(Scaling.fit(instance.original, instance.outcomes, thorough=True)), True

    def _methods(self, form: Instance) -> Iterator[tuple[Method, str]]:
        """Each with the reason to run it. The fallbacks are looked for only once they are needed."""
        yield self._method, _NAMED
        tried = self.name
        for method in self._method.fallbacks(form):
            if method.name != tried and not refusal(method, form):
                yield method, f"It took over from {tried!r}, whose result did not pass leopt's checks."

    def _attempt(self, method: Method, reason: str, form: Instance, is_exact: bool) -> Status | None:
        """The final status, or None if another attempt is called for."""
        settings = replace(
            self._settings,
            progress=self._reporter(form, is_exact),
            mean_value_decision=self.rivals.mean_value_decision if form is self.instance else None,
        )
        for _ in range(_TRIES):
            try:
                result = self._run(method, reason, form, settings)
            except NoOptimumError as error:
                self._diagnose(error.sample or self.instance)
                return None
            except (InfeasibleError, UnboundedError):
                self._diagnose(self.instance)
                return None
            except StalledError as error:
                self._failure = error.failure
                self._take(error.result, form, is_exact)
                return None
            except SolverError as error:
                self._failure = error
                return None
            is_as_claimed = self._take(result, form, is_exact)
            if result.status != "optimal":
                return result.status if is_as_claimed or result.status != "converged" else None
            if self.gate.is_proved and self._wants_rivals():
                self._try_rivals()
            if self.gate.is_proved:
                return "optimal"
            # The method may have measured its gap against a larger magnitude than the gate does.
            is_near = self.gate.gap < _FAR or (is_as_claimed and self.gate.gap < math.inf)
            if not (is_near and 0 < result.gap < math.inf):
                return None
            settings = replace(settings, tolerance=result.gap * self._settings.tolerance / self.gate.gap / 2)
        return None

    def _run(self, method: Method, reason: str, form: Instance, settings: Settings) -> Result:
        start = time.monotonic()
        try:
            result = until_stopped(method.run, form, settings)
            self._credit(result, method, reason)
        except StalledError as error:
            self._credit(error.result, method, reason)
            raise
        finally:
            self.seconds[f"in the method {self.name!r}"] += time.monotonic() - start
        return result

    def _credit(self, result: Result, method: Method, reason: str) -> None:
        """Note which method did the work, and why."""
        self.name = result.method or method.name
        self.reason = result.method_reason or reason
        self.cut_model = result.cut_model or self.cut_model

    def _in_own_units(self, form: Instance, value: float) -> float:
        """Of an objective or a bound of `form`."""
        factor = form.scaling.cost / self.instance.scaling.cost
        return factor * value + (factor * form.constant - self.instance.constant)

    def _reporter(self, form: Instance, is_exact: bool = True) -> Reporter:
        def report(step: Progress) -> None:
            objective = step.objective if is_exact else None
            self._settings.report(
                step._replace(
                    objective=None if objective is None else self._in_own_units(form, objective),
                    bound=None if step.bound is None else self._in_own_units(form, step.bound),
                )
            )

        return report

    def _take(self, result: Result, form: Instance, is_exact: bool) -> bool:
        """Put a result through the gate. True if its decision is as good as it claims."""
        if result.sample:
            self.gate = Gate(result.sample, self._settings.tolerance)
        gate = self.gate
        self.iterations += result.iterations
        is_coarser = form.scaling.cost > self.instance.scaling.cost
        gate.claim(self._in_own_units(form, result.bound - _RESOLUTION * is_coarser))
        if result.x is None:
            return False
        width = len(self.instance.problem.first.cost)
        stretch = form.scaling.columns / self.instance.scaling.columns
        claimed = self._in_own_units(form, result.objective)
        x = result.x[:width] * stretch[:width]
        responses = result.responses
        if responses is None and form.problem.chance:
            responses = responses_under_chance(form, result.x[:width])
        responses = responses and _stretched(responses, stretch[width:])
        settings = replace(self._quiet, deadline=self._end_of_grace(result.status))
        try:
            with self._timed("scoring a decision"):
                x, score = gate.scored(x, settings, responses, claimed)
        except SolverError as error:
            self._failure = error
            return False
        except (TimeoutError, KeyboardInterrupt):
            if is_exact and (result.status != "optimal" or gate.x is None):
                gate.keep_unscored(x, claimed)
            if result.status == "interrupted":  # only the grace ran out, and no time limit
                raise Stopped from None
            raise
        gate.keep(x, score)
        if gate.x is x:
            self.result = result
            path = [
                incumbent._replace(
                    x=incumbent.x[:width] * stretch[:width],
                    objective=self._in_own_units(form, incumbent.objective),
                    bound=self._in_own_units(form, incumbent.bound),
                )
                for incumbent in result.incumbents
            ]
            # Under capped penalties, an earlier decision may have cost more than it seemed to.
            last = [incumbent._replace(objective=score.objective) for incumbent in path[-1:]]
            self.incumbents = (*(path[:-1] if is_exact else []), *last)
        return score.objective - claimed <= self._settings.tolerance / 2 * gate.magnitude(score) < math.inf

    def _wants_rivals(self) -> bool:
        """Rivals check a bound wherever they cost little, and wherever numbers are far apart."""
        instance = self.instance
        if instance.problem.chance or instance.limits:
            return False
        if instance.steepest_cost > _STEEP * ORDINARY_COST:
            return instance.size <= _MODEST or instance.problem.has_integers
        if self._settings.repeats > 1 or self._settings.is_warm:  # one of many
            return False
        is_long = time.monotonic() - self._start > 2 * _GRACE
        return instance.size <= _SMALL or (instance.problem.has_integers and is_long)

    def _try_rivals(self) -> None:
        now = time.monotonic()
        deadline = min(now + max((now - self._start) / 10, _GRACE / 4), self._settings.deadline)
        with suppress(TimeoutError, SolverError):
            self.rivals.challenge(replace(self._quiet, deadline=deadline))

    def _diagnose(self, instance: Instance) -> None:
        """Raise the error of an infeasible or unbounded model, if there is a certificate for that."""
        if not self._has_diagnosed:
            self._has_diagnosed = True
            with suppress(SolverError), self._timed("checking whether there is an optimum"):
                error = proof_of_no_optimum(instance, replace(self._quiet, deadline=math.inf))
                if error:
                    raise error from None


def _stretched(responses: Responses, stretch: Floats) -> Responses:
    if (stretch == 1).all():
        return responses
    return lambda settings: ((block, points * stretch) for block, points in responses(settings))
