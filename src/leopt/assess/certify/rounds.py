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
from leopt.assess.certify.certificate import Certificate, CertificateStatus, Round
from leopt.assess.certify.runs import Run, Runner, Task
from leopt.assess.certify.schedule import (
    BATCHES,
    FUTILITY_BATCHES,
    INFEASIBLE,
    MAX_GROWTH,
    TOO_FINE,
    USUAL_TOLERANCE,
    Schedule,
)
from leopt.assess.gap_bound.result import GapBound
from leopt.core import Progress, Reporter, Scenarios, Solution, Stopped, UnboundedError
from leopt.solvers import arguments
from leopt.solvers.auto import Auto
from leopt.solvers.heavy_tails import NO_MEAN, NO_VARIANCE, has_heavy_tail
from leopt.solvers.method import Method
from leopt.solvers.solve import certainty_note

_FEASIBILITY_RATIO = 100  # fresh draws for each that a decision was fitted to. Luck passes about once in 100.


class _Verdict(NamedTuple):
    status: CertificateStatus
    reason: str = ""


class _Analysis(NamedTuple):
    """An interim analysis: one candidate's bound, from batches of `size` scenarios."""

    candidate: Candidate
    bound: GapBound
    size: int


class _Figures(NamedTuple):
    """The fields that `Round` and `Certificate` take from a bound. By default, there is none."""

    objective: float = math.nan
    lower: float = -math.inf
    upper: float = math.inf
    gap: float = math.inf
    absolute_gap: float = math.inf


class Certification:
    """Each round is the multiple replications procedure of Mak, Morton and Wood, on fresh batches."""

    def __init__(
        self,
        runner: Runner,
        schedule: Schedule,
        method: Method,
        given: Candidate | None,
        progress: Reporter | None,
    ) -> None:
        self._runner = runner
        self._schedule = schedule
        self._method = method
        self._batch_method = Auto() if method.draws_samples else method
        self._given = given
        self._progress = progress
        self._candidate = given
        self._start = time.monotonic()
        self._analyses: list[_Analysis] = []
        """Those that still stand."""
        self._rounds: list[Round] = []
        self._heavy_rounds = 0
        """The latest ones in a row whose draws seemed to have no variance."""

    def run(self) -> Certificate:
        try:
            verdict = self._run_rounds()
        except TimeoutError:
            verdict = _Verdict("limit", "The time limit came before the tolerance was met.")
        except KeyboardInterrupt:
            verdict = _Verdict("interrupted", "Interrupted before the tolerance was met.")
        return self._certificate(verdict)

    def _run_rounds(self) -> _Verdict:
        schedule = self._schedule
        risk = self._runner.risk
        size = schedule.first_size
        runs: list[Run] = []
        number = 0
        while not (schedule.can_list(size) or (risk and risk.is_ambiguity)):
            number += 1
            if number == 1:
                self._runner.find_rare_outcomes(None, size, size)
            try:
                self._candidate = self._given or self._next_candidate(runs, size)
                self._runner.find_rare_outcomes(self._candidate.decision, schedule.first_size, BATCHES * size)
                if self._runner.rare.beyond_reach == math.inf:
                    return self._without_bound(NO_MEAN)
                runs, bound = self._test(self._candidate, size, number)
            except UnboundedError:
                # A batch can be unbounded where the distribution is not.
                if size >= schedule.decisive_size:
                    raise
                runs = []
                size = min(MAX_GROWTH * size, schedule.decisive_size)
                continue
            if self._heavy_rounds:  # so does a rare outcome look, until a larger sample has many of it
                if self._heavy_rounds > 1 or size == schedule.most_size:
                    return self._without_bound(NO_VARIANCE)
                size = min(MAX_GROWTH * size, schedule.most_size)
                continue
            verdict = self._judge(self._candidate, bound, size)
            if verdict:
                return verdict
            size = schedule.next_size(bound, size)
        return self._solve_whole()

    def _next_candidate(self, runs: Sequence[Run], size: int) -> Candidate:
        """The batches that judged one candidate are the replications behind the next."""
        report = self._reporter("Finding a decision")
        last = self._candidate
        if self._method.draws_samples:
            if last and not self._would_gain_from_drawing(last, size):
                return last
            return candidates.from_own_samples(self._runner, self._method, size, report)
        if not (runs and last):
            return candidates.opening(self._runner, self._task(size), report)
        candidate = candidates.agreed(self._runner, runs)
        if last.fitted_draws and not candidate.fitted_draws:  # feasibility still depends on the sample
            return candidate._replace(fitted_draws=size * len(runs))
        return candidate

    def _would_gain_from_drawing(self, last: Candidate, size: int) -> bool:
        if self._analyses and self._schedule.is_close(self._analyses[-1].bound):
            return False
        seen = last.compromise.sample_size if last.compromise else 0
        return seen < min(size, self._method.most_observations)

    def _task(self, size: int) -> Task:
        objective = self._analyses[-1].bound.objective if self._analyses else None
        return Task(
            method=self._batch_method, size=size, tolerance=self._schedule.solver_tolerance(objective)
        )

    def _test(self, candidate: Candidate, size: int, number: int) -> tuple[list[Run], GapBound]:
        """Bound the candidate's gap on fresh batches. A futility check after a few ends a hopeless round."""
        runner = self._runner
        threshold = candidates.threshold(runner, candidate.decision, 2 * size)
        task = replace(self._task(size), decision=candidate.decision, threshold=threshold)
        report = self._reporter(f"Round {number}, batches of {size:,}")
        # Idle workers go on past the check, and are stopped if it ends the round.
        with closing(runner.runs(task, BATCHES, report)) as coming:
            runs = list(itertools.islice(coming, FUTILITY_BATCHES))
            bound = self._bound(runs, size, number)
            if not self._schedule.is_futile(bound):
                try:
                    runs += coming
                except (TimeoutError, KeyboardInterrupt):
                    self._record(candidate, bound, size, runs)  # the check has its own share of the error
                    raise
                bound = self._bound(runs, size, number)
        self._record(candidate, bound, size, runs)
        return runs, bound

    def _bound(self, runs: Sequence[Run], size: int, number: int) -> GapBound:
        mean, least, most, infeasible = np.array([run.score[:4] for run in runs if run.score]).T
        count = int(infeasible.sum())
        rare = self._runner.rare
        one_draw = 0.0 if count else float(most.max() - least.min()) / (size * len(runs))
        return GapBound(
            batch_values=mean,
            batch_objectives=np.array([run.solution.objective for run in runs]),
            batch_bounds=np.array([run.solution.bound for run in runs]),
            maximize=self._runner.problem.maximize,
            confidence=self._schedule.confidence_of(number, len(runs)),
            infeasible=count,
            one_draw=max(one_draw, rare.beyond_reach),
            stratified=bool(rare.events) and self._runner.distribution.has_uniform_map,
        )

    def _judge(self, candidate: Candidate, bound: GapBound, size: int) -> _Verdict | None:
        """None if another round is called for."""
        schedule = self._schedule
        is_met = not bound.infeasible and schedule.is_met(bound)
        if bound.infeasible or (is_met and not self._passes_feasibility_sample(candidate, size)):
            return self._without_bound(INFEASIBLE)
        if is_met:
            return _Verdict("certified")
        bounds = [analysis.bound for analysis in self._analyses]
        if self._given and schedule.has_settled(bounds):
            return _Verdict(
                "settled", "Larger batches no longer lower the bound enough to meet the tolerance."
            )
        reason = schedule.reason_to_give_up(bounds, size, self._runner.rare.beyond_reach)
        return _Verdict("withheld", reason) if reason else None

    def _without_bound(self, reason: str) -> _Verdict:
        """For a reason that voids the earlier bounds too."""
        self._analyses = []
        return _Verdict("withheld", reason)

    def _passes_feasibility_sample(self, candidate: Candidate, size: int) -> bool:
        """A decision that just covers its own sample passes a few more batches too often by luck."""
        report = self._reporter("Checking feasibility")
        draws = min(_FEASIBILITY_RATIO * candidate.fitted_draws, self._schedule.max_feasibility_sample)
        return self._runner.is_feasible(candidate.decision, size, math.ceil(draws / size), report)

    def _solve_whole(self) -> _Verdict:
        runner = self._runner
        problem = runner.problem
        table = runner.distribution.enumerate()
        solution = self._optimum_of(table)
        if solution.decision is None:
            raise _stop(solution)
        candidate = self._given or Candidate(solution.decision, solution.method)
        value = solution.objective
        if self._given:
            result = runner.evaluate(candidate.decision, table)
            broken = [one for one in replace(result, exact=True).violations if one.broken]
            if broken:
                return _Verdict("withheld", f"The decision breaks `{broken[0].name}` in {broken[0]}.")
            value = result.under(runner.risk, problem.maximize, problem.outcomes(table)).objective
        self._analyses = []
        if not math.isfinite(value):
            return _Verdict("withheld", "The decision is infeasible in some of the scenarios.")
        bound = GapBound(
            batch_values=np.array([value]),
            batch_objectives=np.array([solution.objective]),
            batch_bounds=np.array([solution.bound]),
            maximize=problem.maximize,
            confidence=1.0,
            exact=True,
        )
        self._record(candidate, bound, len(table))
        is_optimum_of_zero = solution.status == "optimal" and not self._given and bound.gap == math.inf
        if self._schedule.is_met(bound) or is_optimum_of_zero:
            return _Verdict("certified")
        if solution.status != "optimal":
            raise _stop(solution)
        if self._given:
            return _Verdict("settled", "This is the decision's true gap, which is above the tolerance.")
        return _Verdict("withheld", TOO_FINE)

    def _optimum_of(self, table: Scenarios) -> Solution:
        runner = self._runner
        runner.drawn += len(table)
        self._reporter(f"Solving all {len(table):,} scenarios")(0, 1)
        task = self._task(len(table))
        solution = runner.solve(replace(task, tolerance=min(task.tolerance, USUAL_TOLERANCE)), table)
        # Only now can an absolute tolerance be turned into the solver's relative one.
        tighter = self._schedule.solver_tolerance(solution.objective)
        if solution.status == "optimal" and solution.gap > tighter:
            closer = runner.solve(replace(task, tolerance=tighter), table)
            return closer if closer.gap < solution.gap else replace(solution, status=closer.status)
        return solution

    def _record(self, candidate: Candidate, bound: GapBound, size: int, runs: Sequence[Run] = ()) -> None:
        seen = [run.score.extremes for run in runs if run.score and run.score.extremes is not None]
        is_heavy = not bound.infeasible and has_heavy_tail(seen, size * len(runs))
        self._heavy_rounds = self._heavy_rounds + 1 if is_heavy else 0
        self._analyses = [] if is_heavy else [*self._analyses, _Analysis(candidate, bound, size)]
        self._rounds.append(
            Round(
                seconds=time.monotonic() - self._start,
                samples=self._runner.drawn,
                batches=len(bound.batch_values),
                batch_size=size,
                **self._figures(None if is_heavy else bound)._asdict(),
            )
        )

    def _figures(self, bound: GapBound | None) -> _Figures:
        if bound is None:
            return _Figures()
        if not self._schedule.has_evidence(bound):
            return _Figures(objective=bound.objective)
        return _Figures(
            objective=bound.objective,
            lower=bound.lower,
            upper=bound.upper,
            gap=bound.gap,
            absolute_gap=bound.absolute,
        )

    def _reporter(self, task: str) -> Callable[[int, int], None]:
        def report(done: int, total: int) -> None:
            if not self._progress:
                return
            figures = self._figures(self._analyses[-1].bound if self._analyses else None)
            self._progress(
                Progress(
                    task=task,
                    done=done,
                    total=total,
                    objective=figures.objective,
                    bound=figures.upper if self._runner.problem.maximize else figures.lower,
                    samples=self._runner.drawn,
                    gap=figures.gap,
                )
            )

        report(0, 0)
        return report

    def _note_on_rare_outcomes(self, draws: int) -> str:
        rarest = f"rarer than about 1 in {draws // 3:,} may have gone unseen."  # the rule of three
        if not self._runner.distribution.has_uniform_map:
            return f"Outcomes of the sampling function that are {rarest}"
        listed = (
            "The distribution's rare outcomes were given their weight. " if self._runner.rare.events else ""
        )
        return f"{listed}Coincidences of several entries that are {rarest}"

    def _certificate(self, verdict: _Verdict) -> Certificate:
        runner = self._runner
        schedule = self._schedule
        status, reason = verdict
        candidate = self._candidate
        bound = None
        if self._analyses:
            tightest = min(self._analyses, key=lambda analysis: self._figures(analysis.bound).absolute_gap)
            candidate, bound, size = self._analyses[-1] if status == "certified" else tightest
        run = runner.furthest
        if candidate is None and run and run.decision is not None:
            candidate = Candidate(run.decision, run.method)
            reason += f" The decision is that of one run on {run.scenarios:,} scenarios, and is untested."
        notes = [*runner.problem.notes, *certainty_note(runner.problem), reason]
        if bound and not bound.exact and schedule.has_evidence(bound):
            notes.append(self._note_on_rare_outcomes(len(bound.batch_values) * size))
            if candidate and candidate.fitted_draws and status != "certified":
                notes.append("The bound assumes that the decision is always feasible, which is unchecked.")
        if isinstance(runner.distribution, Scenarios) and not runner.distribution.exact:
            notes.append("The scenarios are a sample. The certificate is about them, not about their source.")
        return Certificate(
            status=status,
            decision=candidate.decision if candidate else None,
            **self._figures(bound)._asdict(),
            confidence=schedule.confidence,
            tolerance=schedule.target.relative,
            absolute_tolerance=schedule.target.absolute,
            exact=bool(bound and bound.exact),
            method=candidate.method if candidate else self._method.name,
            samples=runner.drawn,
            seconds=time.monotonic() - self._start,
            rounds=tuple(self._rounds),
            known=arguments.plain_known(runner.problem),
            notes=tuple(filter(None, notes)),
            compromise=candidate.compromise if candidate else None,
        )


def _stop(solution: Solution) -> BaseException:
    """What ended a solve early."""
    return Stopped() if solution.status == "interrupted" else TimeoutError()
