"""What the rounds of `certify` have found so far, as progress and in the end as a certificate."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from leopt.assess.certify.candidates import Candidate
from leopt.assess.certify.certificate import Certificate, CertificateStatus, Round
from leopt.assess.certify.runs import Runner
from leopt.assess.certify.schedule import Schedule
from leopt.core import Progress, Reporter, Scenarios
from leopt.core.chance import Violations
from leopt.solvers import arguments
from leopt.solvers.solve import certainty_note


class Verdict(NamedTuple):
    status: CertificateStatus
    reason: str = ""


class Figures(NamedTuple):
    """The fields that `Round` and `Certificate` take from a bound. By default, there is none."""

    objective: float = math.nan
    lower: float = -math.inf
    upper: float = math.inf
    gap: float = math.inf
    absolute_gap: float = math.inf


class Analysis(NamedTuple):
    """An interim analysis: one candidate's figures, from `batches` of `size` scenarios."""

    candidate: Candidate
    figures: Figures
    batches: int
    size: int
    draws: int
    """On which the candidate was scored."""
    exact: bool = False
    violations: Violations = Violations()


class Findings:
    def __init__(self, runner: Runner, schedule: Schedule, method: str, progress: Reporter | None) -> None:
        self._runner = runner
        self._schedule = schedule
        self._method = method
        self._progress = progress
        self._start = time.monotonic()
        self._rounds: list[Round] = []
        self.standing: list[Analysis] = []
        self.candidate: Candidate | None = None
        """The latest, whether or not it has been tested."""

    def record(self, analysis: Analysis) -> None:
        self.standing.append(analysis)
        self._rounds.append(
            Round(
                seconds=time.monotonic() - self._start,
                samples=self._runner.drawn,
                batches=analysis.batches,
                batch_size=analysis.size,
                **analysis.figures._asdict(),
            )
        )

    def withhold(self, reason: str) -> Verdict:
        """For a reason that voids the earlier bounds too."""
        self.standing.clear()
        return Verdict("withheld", reason)

    def reporter(self, task: str) -> Callable[[int, int], None]:
        def report(done: int, total: int) -> None:
            if not self._progress:
                return
            figures = self.standing[-1].figures if self.standing else Figures()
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

    def certificate(self, rounds: Callable[[], Verdict]) -> Certificate:
        """Of these `rounds`, however they end."""
        try:
            status, reason = rounds()
        except TimeoutError:
            status, reason = Verdict("limit", "The time limit came before the tolerance was met.")
        except KeyboardInterrupt:
            status, reason = Verdict("interrupted", "Interrupted before the tolerance was met.")
        runner = self._runner
        schedule = self._schedule
        shown = None
        if self.standing:
            tightest = min(self.standing, key=lambda analysis: analysis.figures.absolute_gap)
            shown = self.standing[-1] if status == "certified" else tightest
        candidate = shown.candidate if shown else self.candidate
        run = runner.furthest
        if candidate is None and run and run.decision is not None:
            candidate = Candidate(run.decision, run.method)
            reason += f" The decision is that of one run on {run.scenarios:,} scenarios, and is untested."
        notes = *runner.problem.notes, *certainty_note(runner.problem), reason, *self._caveats(shown, status)
        return Certificate(
            status=status,
            decision=candidate.decision if candidate else None,
            **(shown.figures if shown else Figures())._asdict(),
            confidence=schedule.confidence,
            tolerance=schedule.target.relative,
            absolute_tolerance=schedule.target.absolute,
            exact=bool(shown and shown.exact),
            method=candidate.method if candidate else self._method,
            samples=runner.drawn,
            seconds=time.monotonic() - self._start,
            rounds=tuple(self._rounds),
            violations=shown.violations if shown else Violations(),
            known=arguments.plain_known(runner.problem),
            notes=tuple(filter(None, notes)),
            compromise=candidate.compromise if candidate else None,
        )

    def _caveats(self, shown: Analysis | None, status: CertificateStatus) -> Iterator[str]:
        runner = self._runner
        distribution = runner.distribution
        if shown and not shown.exact and shown.figures.absolute_gap < math.inf:
            if runner.rare.events:
                yield "The distribution's rare outcomes were drawn on purpose, and given their true weight."
            unseen = f"rarer than about 1 in {shown.draws // 3:,} may have gone unseen."  # the rule of three
            if not distribution.has_known_tails:
                yield f"Outcomes {unseen}"
            elif distribution.dimension > 1:
                yield f"Coincidences of several entries {unseen}"
            if shown.candidate.fitted_draws and status != "certified":
                yield "The bound assumes that the decision is always feasible, which is unchecked."
        if runner.problem.chance and not (shown and shown.violations) and (self.candidate or runner.furthest):
            yield "The decision has not been shown to meet its chance constraints."
        if isinstance(distribution, Scenarios) and not distribution.exact:
            yield "The scenarios are a sample. The certificate is about them, not about their source."
