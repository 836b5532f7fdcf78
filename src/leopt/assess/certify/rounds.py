"""The rounds of `certify`: better candidates on larger batches, until a bound meets the tolerance."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from leopt.assess.certify import candidates
from leopt.assess.certify.candidates import Candidate
from leopt.assess.certify.certificate import Certificate
from leopt.assess.certify.chance_rounds import ChanceRounds
from leopt.assess.certify.findings import Analysis, Figures, Findings, Verdict
from leopt.assess.certify.runs import Run, Runner, Task
from leopt.assess.certify.schedule import (
    BATCHES,
    FUTILITY_BATCHES,
    INFEASIBLE,
    MAX_GROWTH,
    SETTLED,
    TOO_FINE,
    USUAL_TOLERANCE,
    Schedule,
)
from leopt.assess.gap_bound.result import GapBound
from leopt.core import Reporter, Scenarios, Solution, Stopped, UnboundedError
from leopt.core.chance import Violations
from leopt.solvers.auto import Auto
from leopt.solvers.heavy_tails import NO_MEAN, NO_VARIANCE, has_heavy_tail
from leopt.solvers.method import Method

_FEASIBILITY_RATIO = 100  # fresh draws for each that a decision was fitted to. Luck passes about once in 100.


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
        self._findings = Findings(runner, schedule, method.name, progress)
        self._findings.candidate = given
        self._bounds: list[GapBound] = []
        """Those that still stand."""
        self._heavy_rounds = 0
        """The latest ones in a row whose draws seemed to have no variance."""

    def run(self) -> Certificate:
        return self._findings.certificate(self._verdict)

    def _verdict(self) -> Verdict:
        runner = self._runner
        schedule = self._schedule
        if runner.risk and runner.risk.is_ambiguity:
            return self._solve_whole()
        if runner.problem.chance:
            rounds = ChanceRounds(runner, schedule, self._findings, self._batch_method, self._given).run
        else:
            rounds = self._run_rounds
        runner.list_rare_rows(schedule.first_size)
        return rounds() or self._solve_whole()

    def _run_rounds(self) -> Verdict | None:
        """None once it is no more work to solve the whole distribution."""
        schedule = self._schedule
        findings = self._findings
        size = schedule.first_size
        runs: list[Run] = []
        number = 0
        while not schedule.can_list(size):
            number += 1
            try:
                findings.candidate = candidate = self._given or self._next_candidate(runs, size)
                self._runner.find_rare_outcomes(candidate.decision, schedule.first_size, BATCHES * size)
                if self._runner.rare.beyond_reach == math.inf:
                    return findings.withhold(NO_MEAN)
                runs, bound = self._test(candidate, size, number)
            except UnboundedError:
                # A batch can be unbounded where the distribution is not.
                if size >= schedule.decisive_size:
                    raise
                runs = []
                size = min(MAX_GROWTH * size, schedule.decisive_size)
                continue
            if self._heavy_rounds:  # a rare outcome can look the same, until a larger sample has many of it
                if self._heavy_rounds > 1 or size == schedule.most_size:
                    return findings.withhold(NO_VARIANCE)
                size = min(MAX_GROWTH * size, schedule.most_size)
                continue
            verdict = self._judge(candidate, bound, size)
            if verdict:
                return verdict
            size = schedule.next_size(bound, size)
        return None

    def _next_candidate(self, runs: Sequence[Run], size: int) -> Candidate:
        """The batches that judged one candidate are the replications behind the next."""
        report = self._findings.reporter("Finding a decision")
        last = self._findings.candidate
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
        if self._bounds and self._schedule.is_close(self._bounds[-1]):
            return False
        seen = last.compromise.sample_size if last.compromise else 0
        return seen < min(size, self._method.most_observations)

    def _task(self, size: int) -> Task:
        objective = self._bounds[-1].objective if self._bounds else None
        return Task(
            method=self._batch_method, size=size, tolerance=self._schedule.solver_tolerance(objective)
        )

    def _test(self, candidate: Candidate, size: int, number: int) -> tuple[list[Run], GapBound]:
        """Bound the candidate's gap on fresh batches. A futility check after a few ends a hopeless round."""
        runner = self._runner
        threshold = candidates.threshold(runner, candidate.decision, 2 * size)
        task = replace(self._task(size), decision=candidate.decision, threshold=threshold)
        report = self._findings.reporter(f"Round {number}, batches of {size:,}")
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
            stratified=bool(rare.events) and self._runner.distribution.has_known_tails,
        )

    def _judge(self, candidate: Candidate, bound: GapBound, size: int) -> Verdict | None:
        """None if another round is called for."""
        schedule = self._schedule
        is_met = not bound.infeasible and schedule.is_met(bound)
        if bound.infeasible or (is_met and not self._passes_feasibility_sample(candidate, size)):
            return self._findings.withhold(INFEASIBLE)
        if is_met:
            return Verdict("certified")
        bounds = self._bounds
        if self._given and schedule.has_settled(bounds):
            return Verdict("settled", SETTLED)
        reason = schedule.reason_to_give_up(bounds, size, self._runner.rare.beyond_reach)
        return Verdict("withheld", reason) if reason else None

    def _passes_feasibility_sample(self, candidate: Candidate, size: int) -> bool:
        """A decision that just covers its own sample passes a few more batches too often by luck."""
        report = self._findings.reporter("Checking feasibility")
        draws = min(_FEASIBILITY_RATIO * candidate.fitted_draws, self._schedule.max_feasibility_sample)
        return self._runner.is_feasible(candidate.decision, size, math.ceil(draws / size), report)

    def _solve_whole(self) -> Verdict:
        runner = self._runner
        problem = runner.problem
        table = runner.distribution.enumerate()
        solution = self._optimum_of(table)
        if solution.decision is None:
            raise _stop(solution)
        candidate = self._given or Candidate(solution.decision, solution.method)
        value = solution.objective
        violations = Violations()
        if self._given or problem.chance:
            result = replace(runner.evaluate(candidate.decision, table), exact=True)
            violations = result.violations
        if self._given:
            broken = [one for one in violations if one.broken]
            if broken:
                return Verdict("withheld", f"The decision breaks `{broken[0].name}` in {broken[0]}.")
            value = result.under(runner.risk, problem.maximize, problem.outcomes(table)).objective
        self._findings.standing.clear()
        if not math.isfinite(value):
            return Verdict("withheld", "The decision is infeasible in some of the scenarios.")
        bound = GapBound(
            batch_values=np.array([value]),
            batch_objectives=np.array([solution.objective]),
            batch_bounds=np.array([solution.bound]),
            maximize=problem.maximize,
            confidence=1.0,
            exact=True,
        )
        analysis = Analysis(
            candidate, _figures(bound), 1, len(table), len(table), exact=True, violations=violations
        )
        self._findings.record(analysis)
        is_optimum_of_zero = solution.status == "optimal" and not self._given and bound.gap == math.inf
        if self._schedule.is_met(bound) or is_optimum_of_zero:
            return Verdict("certified")
        if solution.status != "optimal":
            raise _stop(solution)
        if self._given:
            return Verdict("settled", "This is the decision's true gap, which is above the tolerance.")
        return Verdict("withheld", TOO_FINE)

    def _optimum_of(self, table: Scenarios) -> Solution:
        runner = self._runner
        runner.drawn += len(table)
        self._findings.reporter(f"Solving all {len(table):,} scenarios")(0, 1)
        task = self._task(len(table))
        solution = runner.solve(replace(task, tolerance=min(task.tolerance, USUAL_TOLERANCE)), table)
        # Only now can an absolute tolerance be turned into the solver's relative one.
        tighter = self._schedule.solver_tolerance(solution.objective)
        if solution.status == "optimal" and solution.gap > tighter:
            closer = runner.solve(replace(task, tolerance=tighter), table)
            return closer if closer.gap < solution.gap else replace(solution, status=closer.status)
        return solution

    def _record(self, candidate: Candidate, bound: GapBound, size: int, runs: Sequence[Run]) -> None:
        seen = [run.score.extremes for run in runs if run.score and run.score.extremes is not None]
        is_heavy = has_heavy_tail(seen, size * len(runs))
        self._heavy_rounds = self._heavy_rounds + 1 if is_heavy else 0
        self._bounds.append(bound)
        if is_heavy:
            self._bounds.clear()
            self._findings.standing.clear()
        has_bound = self._schedule.has_evidence(bound) and not is_heavy
        figures = _figures(bound) if has_bound else Figures(bound.objective)
        self._findings.record(Analysis(candidate, figures, len(runs), size, len(runs) * size))


def _figures(bound: GapBound) -> Figures:
    return Figures(
        objective=bound.objective,
        lower=bound.lower,
        upper=bound.upper,
        gap=bound.gap,
        absolute_gap=bound.absolute,
    )


def _stop(solution: Solution) -> BaseException:
    """What ended a solve early."""
    return Stopped() if solution.status == "interrupted" else TimeoutError()
