"""The rounds of `certify`: better candidates on larger batches, until a bound meets the tolerance."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.assess.certify import candidates
from leopt.assess.certify.candidates import Candidate
from leopt.assess.certify.certificate import Certificate, Outcome, Round
from leopt.assess.certify.runs import Run, Runner, Task
from leopt.assess.certify.schedule import BATCHES, GLANCE, TOO_FINE, Schedule
from leopt.assess.gap_bound.result import GapBound
from leopt.core import Progress, Reporter, Scenarios, Stopped, UnboundedError
from leopt.solvers import arguments
from leopt.solvers.instance import Method
from leopt.solvers.sd.method import StochasticDecomposition
from leopt.solvers.solve import certainty_note

_STRESS = 100  # fresh draws for each one that a decision's feasibility was fitted to


class _Look(NamedTuple):
    candidate: Candidate
    bound: GapBound
    size: int


class Certification:
    def __init__(
        self,
        runner: Runner,
        schedule: Schedule,
        method: Method | None,
        given: Candidate | None,
        progress: Reporter | None,
    ) -> None:
        self._runner = runner
        self._schedule = schedule
        self._given = given
        self._progress = progress
        self._sd = method if isinstance(method, StochasticDecomposition) else None
        self._method: str | Method = "auto" if self._sd or method is None else method
        self._candidate = given
        self._start = time.monotonic()
        self._looks: list[_Look] = []
        self._rounds: list[Round] = []

    def run(self) -> Certificate:
        try:
            status, reason = self._search()
        except TimeoutError:
            status = "limit"
            reason = "The time limit came before the tolerance was met."
        except KeyboardInterrupt:
            status = "interrupted"
            reason = "Interrupted before the tolerance was met."
        return self._certificate(status, reason)

    def _search(self) -> tuple[Outcome, str]:
        schedule = self._schedule
        runner = self._runner
        size = self._schedule.first_size
        runs: list[Run] = []
        for number in itertools.count(1):
            if schedule.can_list(size) or (runner.risk and runner.risk.is_ambiguity):
                return self._solve_whole()
            try:
                candidate = self._candidate = self._given or self._next_candidate(runs, size)
                runs, bound = self._test(candidate, size, number)
            except UnboundedError:
                # A batch can be unbounded where the distribution is not.
                if size >= schedule.decisive_size:
                    raise
                runs = []
                size = min(8 * size, schedule.decisive_size)
                continue
            if bound.infeasible or (schedule.is_met(bound) and not self._withstands_stress(candidate)):
                self._looks = []
                return "withheld", (
                    "The decision is infeasible for some outcomes, and a sample cannot find the worst one. "
                    "Give the model a costly way out, such as a shortfall variable."
                )
            if schedule.is_met(bound):
                return "certified", ""
            bounds = [look.bound for look in self._looks]
            if self._given and schedule.has_settled(bounds):
                return "settled", "Larger batches no longer lower the bound enough to meet the tolerance."
            if reason := schedule.obstacle(bounds, size):
                return "withheld", reason
            size = schedule.next_size(bound, size)
        raise AssertionError

    def _task(self, size: int) -> Task:
        objective = self._looks[-1].bound.objective if self._looks else None
        return Task(self._method, size, self._schedule.solver_tolerance(objective))

    def _next_candidate(self, runs: Sequence[Run], size: int) -> Candidate:
        """The batches that judged one candidate are the replications behind the next."""
        report = self._reporter("Finding a decision")
        last = self._candidate
        if self._sd:
            seen = last.compromise.sample_size if last and last.compromise else 0
            is_close = self._looks and self._schedule.is_close(self._looks[-1].bound)
            if last and (is_close or seen >= min(size, self._sd.most_observations)):
                return last
            return candidates.by_decomposition(self._runner, self._sd, size, report)
        if not (runs and last):
            return candidates.opening(self._runner, self._task(size), report)
        candidate = candidates.agreed(self._runner, runs)
        return candidate._replace(
            fitted_draws=candidate.fitted_draws or bool(last.fitted_draws) * size * len(runs)
        )

    def _test(self, candidate: Candidate, size: int, number: int) -> tuple[list[Run], GapBound]:
        """Bound the candidate's gap on fresh batches. A glance at the first few ends a hopeless round."""
        runner = self._runner
        schedule = self._schedule
        threshold = candidates.threshold(runner, candidate.decision, 2 * size)
        task = replace(self._task(size), decision=candidate.decision, threshold=threshold)
        report = self._reporter(f"Round {number}, batches of {size:,}")
        # Idle workers go on past the glance, and are stopped if it ends the round.
        with closing(runner.runs(task, BATCHES, report)) as coming:
            runs = list(itertools.islice(coming, GLANCE))
            bound = self._bound(runs, size, number)
            if not schedule.is_hopeless(bound):
                try:
                    runs += coming
                except (TimeoutError, KeyboardInterrupt):
                    self._record(candidate, bound, size)  # the glance has its own share of the error
                    raise
                bound = self._bound(runs, size, number)
        self._record(candidate, bound, size)
        return runs, bound

    def _bound(self, runs: Sequence[Run], size: int, number: int) -> GapBound:
        mean, least, most, infeasible = np.array([run.score for run in runs]).T
        objectives, bounds = np.array([(run.solution.objective, run.solution.bound) for run in runs]).T
        confidence = self._schedule.confidence_of(number, len(runs))
        count = int(infeasible.sum())
        one_draw = 0.0 if count else float(most.max() - least.min()) / (size * len(runs))
        maximize = self._runner.problem.maximize
        return GapBound(mean, objectives, bounds, maximize, confidence, infeasible=count, one_draw=one_draw)

    def _withstands_stress(self, candidate: Candidate) -> bool:
        """A decision that just covers its own sample passes a few more batches too often by luck."""
        size = self._rounds[-1].batch_size
        report = self._reporter("Checking feasibility")
        count = math.ceil(min(_STRESS * candidate.fitted_draws, self._schedule.most_stress) / size)
        return self._runner.is_feasible(candidate.decision, size, count, report)

    def _solve_whole(self) -> tuple[Outcome, str]:
        runner = self._runner
        table = self._runner.distribution.enumerate()
        runner.drawn += len(table)
        self._reporter(f"Solving all {len(table):,} scenarios")(0, 1)
        task = self._task(len(table))
        solution = runner.solve(replace(task, tolerance=min(task.tolerance, 1e-6)), table)
        # Only now can an absolute tolerance be turned into the solver's relative one.
        tighter = self._schedule.solver_tolerance(solution.objective)
        if solution.status == "optimal" and solution.gap > tighter:
            closer = runner.solve(replace(task, tolerance=tighter), table)
            solution = closer if closer.gap < solution.gap else replace(solution, status=closer.status)
        if solution.decision is None:
            raise Stopped if solution.status == "interrupted" else TimeoutError
        candidate = Candidate(solution.decision, solution.method)
        value = solution.objective
        if self._given:
            result = runner.evaluate(self._given.decision, table)
            if broken := [one for one in replace(result, exact=True).violations if one.broken]:
                return "withheld", f"The decision breaks `{broken[0].name}` in {broken[0]}."
            outcomes = runner.problem.outcomes(table)
            candidate = self._given
            value = result.under(runner.risk, runner.problem.maximize, outcomes).objective
        values = np.array([[value], [solution.objective], [solution.bound]])
        bound = GapBound(values[0], values[1], values[2], runner.problem.maximize, 1.0, exact=True)
        self._looks = []
        if not math.isfinite(value):
            return "withheld", "The decision is infeasible in some of the scenarios."
        self._record(candidate, bound, len(table))
        if self._schedule.is_met(bound) or (
            solution.status == "optimal" and not self._given and bound.gap == math.inf
        ):
            return "certified", ""
        if solution.status != "optimal":
            raise Stopped if solution.status == "interrupted" else TimeoutError
        if not self._given:
            return "withheld", TOO_FINE
        return "settled", "This is the decision's true gap, which is above the tolerance."

    def _record(self, candidate: Candidate, bound: GapBound, size: int) -> None:
        self._looks.append(_Look(candidate, bound, size))
        counts = self._runner.drawn, len(bound.batch_values), size
        self._rounds.append(Round(time.monotonic() - self._start, *counts, *self._figures(bound)))

    def _figures(self, bound: GapBound | None) -> tuple[float, float, float, float, float]:
        if bound is None or not self._schedule.has_evidence(bound):
            return bound.objective if bound else math.nan, -math.inf, math.inf, math.inf, math.inf
        return bound.objective, bound.lower, bound.upper, bound.gap, bound.absolute

    def _reporter(self, task: str) -> Callable[[int, int], None]:
        def report(done: int, total: int) -> None:
            if self._progress:
                objective, lower, upper, gap, _ = self._figures(
                    self._looks[-1].bound if self._looks else None
                )
                bound = upper if self._runner.problem.maximize else lower
                self._progress(Progress(task, done, total, objective, bound, self._runner.drawn, gap))

        report(0, 0)
        return report

    def _certificate(self, status: Outcome, reason: str) -> Certificate:
        runner = self._runner
        schedule = self._schedule
        candidate = self._candidate
        bound = None
        if self._looks:
            tightest = min(self._looks, key=lambda look: self._figures(look.bound)[-1])
            candidate, bound, size = self._looks[-1] if status == "certified" else tightest
        if candidate is None and (run := runner.furthest) and run.decision is not None:
            candidate = Candidate(run.decision, run.method)
            reason += f" The decision is that of one run on {run.scenarios:,} scenarios, and is untested."
        notes = [*runner.problem.notes, *certainty_note(runner.problem), reason]
        if bound and not bound.exact and schedule.has_evidence(bound):
            rarest = len(bound.batch_values) * size // 3
            notes.append(f"Outcomes rarer than about 1 in {rarest:,} may have gone unseen.")
            if candidate and candidate.fitted_draws and status != "certified":
                notes.append("The bound assumes that the decision is always feasible, which is unchecked.")
            if runner.distribution.has_uniform_map and not runner.distribution.has_mean:
                notes.append("The distribution has no known mean. The bound needs the objective to have one.")
        if isinstance(runner.distribution, Scenarios) and not runner.distribution.exact:
            notes.append("The scenarios are a sample. The certificate is about them, not about their source.")
        return Certificate(
            status,
            candidate.decision if candidate else None,
            *self._figures(bound),
            schedule.confidence,
            *schedule.target,
            bool(bound and bound.exact),
            candidate.method if candidate else "auto",
            runner.drawn,
            time.monotonic() - self._start,
            tuple(self._rounds),
            known=arguments.plain_known(runner.problem),
            notes=tuple(filter(None, notes)),
            compromise=candidate.compromise if candidate else None,
        )
