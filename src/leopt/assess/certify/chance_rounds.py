"""The rounds of `certify` under chance constraints, where a sample's optimum is no bound on the true one.

Fresh draws show that the candidate meets each group, and what it costs. The true optimum breaks a group in a
binomial share of a batch, so a batch that may waive that many scenarios has it among its feasible decisions,
and gives a bound (Luedtke and Ahmed). The noise in the two decisions' costs on that batch is estimated with
the batch's own optimum in the true one's place (Bayraksan and Morton).
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from leopt.assess.certify.calibration import Calibration
from leopt.assess.certify.candidates import Candidate
from leopt.assess.certify.findings import Analysis, Figures, Findings, Verdict
from leopt.assess.certify.runs import Runner, Task
from leopt.assess.certify.schedule import (
    AT_MOST_SIZE,
    INFEASIBLE,
    MAX_GROWTH,
    OPTIMUM_OF_ZERO,
    SETTLED,
    Schedule,
    power_of_two,
)
from leopt.assess.gap_bound.result import relative_gap
from leopt.core import Decision, Evaluation, InfeasibleError, ModelError, Scenarios, Solution, UnboundedError
from leopt.solvers.auto import Auto
from leopt.solvers.chance.sides import Sides
from leopt.solvers.heavy_tails import NO_MEAN, NO_VARIANCE, extremes, has_heavy_tail
from leopt.solvers.lshaped.method import LShaped
from leopt.solvers.method import Method

# Shares of a round's error. The batch's is the dearest to make small.
_OF_RATES = 0.25
_OF_BATCH = 0.45
_OF_NOISE = 0.15
_OF_OBJECTIVE = 0.15

# Round figures, which trade one round's work against the chance of needing another
_LEAST_WAIVED = 12  # scenarios of a first batch
_WAIVED_IN_STEPS = 50  # the most, where only limits are uncertain and the integer program is tight
_FRESH = 32  # draws that score a decision for each that is solved, since scoring takes far less work
_SPARE = 2  # standard errors, by which a candidate aims below what would just pass
_MAX_INTEGER_GROWTH = 4  # the work grows faster than the batch
_SOLVER_RATIO = 4  # times the usual solver tolerance, since the last of an integer gap is the dearest
_STALLED = 0.75  # of the gap two rounds ago, which should have fallen to a quarter
_STALLED_AT_ONCE = 0.9  # of the last round's


class ChanceRounds:
    def __init__(
        self, runner: Runner, schedule: Schedule, findings: Findings, method: Method, given: Candidate | None
    ) -> None:
        self._runner = runner
        self._schedule = schedule
        self._findings = findings
        self._given = given
        problem = runner.problem
        self._allowed = np.array([group.allowed for group in problem.chance])
        self._sides = [Sides.of(problem, group) for group in problem.chance]
        self._has_binaries = not all(sides.is_right_hand and len(sides) <= 1 for sides in self._sides)
        self._is_tight = all(sides.is_right_hand for sides in self._sides)
        has_plain_recourse = len(problem.second.cost) and problem.second.is_linear and not problem.first.cones
        # Batches are so large that cuts beat the extensive form, which `solve` would choose for the binaries.
        cuts_pay = self._has_binaries and self._is_tight and has_plain_recourse
        self._method = LShaped() if cuts_pay and method == Auto() else method
        self._known: list[Candidate] = []
        """The last candidate and the last batch's optimum. The next candidate may lie between them."""

    def run(self) -> Verdict | None:
        """None once it is no more work to solve the whole distribution."""
        schedule = self._schedule
        size = self._first_size()
        number = 0
        while not self._can_list(size):
            number += 1
            try:
                verdict = self._round(size, schedule.error_of(number))
            except UnboundedError:  # a batch can be unbounded where the distribution is not
                if size >= schedule.decisive_size:
                    raise
                verdict = None
            if verdict:
                return verdict
            self._runner.check_time()
            if size >= schedule.most_size:
                return Verdict("withheld", AT_MOST_SIZE.format(size))
            size = self._next_size(size)
        return None

    def _first_size(self) -> int:
        schedule = self._schedule
        size: float = schedule.first_size
        if self._has_binaries:
            size = min(size, (_WAIVED_IN_STEPS if self._is_tight else _LEAST_WAIVED) / self._allowed.max())
        size = max(size, _LEAST_WAIVED / self._allowed.min())
        return min(power_of_two(size), schedule.most_size)

    def _can_list(self, size: int) -> bool:
        if any(group.approximation for group in self._runner.problem.chance):  # its optimum would be no bound
            return False
        return self._schedule.can_list(size // MAX_GROWTH if self._has_binaries else size)

    def _next_size(self, size: int) -> int:
        """Gaps fall as one over the root of the batch size."""
        standing = self._findings.standing
        factor = math.inf
        if standing:
            figures = standing[-1].figures
            excess = figures.absolute_gap / self._schedule.allowed_gap(figures.objective)
            factor = min(excess, MAX_GROWTH) ** 2
        most = _MAX_INTEGER_GROWTH if self._has_binaries else MAX_GROWTH
        return min(size * 2 ** math.ceil(math.log2(np.clip(factor, 2, most))), self._schedule.most_size)

    def _task(self, size: int) -> Task:
        standing = self._findings.standing
        tolerance = self._schedule.solver_tolerance(standing[-1].figures.objective if standing else None)
        return Task(method=self._method, size=size, tolerance=_SOLVER_RATIO * tolerance)

    def _round(self, size: int, error: float) -> Verdict | None:
        from scipy.special import ndtri

        runner = self._runner
        findings = self._findings
        draws = min(_FRESH * size, self._schedule.most_size)
        rate_error = _OF_RATES * error / len(self._allowed)
        spread = np.sqrt(self._allowed * (1 - self._allowed) / draws)
        targets = self._allowed - (_SPARE - ndtri(rate_error)) * spread
        if (targets <= 0).any():
            name = runner.problem.chance[int(targets.argmin())].name
            return Verdict("withheld", f"`{name}` may fail so seldom that {draws:,} draws cannot confirm it.")
        candidate = self._given or self._calibrated(size, draws, targets)
        if candidate is None:
            self._relaxed_optimum(size, error)  # it raises if no decision can meet the groups
            return None
        findings.candidate = candidate
        runner.find_rare_outcomes(candidate.decision, self._schedule.first_size, draws)
        if runner.rare.beyond_reach == math.inf:
            return findings.withhold(NO_MEAN)
        findings.reporter(f"Checking the decision on {draws:,} draws")
        fresh = self._scored(candidate.decision, runner.batch(draws, "independent"), draws)
        violations = replace(fresh, confidence=1 - 2 * rate_error).violations
        if fresh.infeasible:
            return findings.withhold(INFEASIBLE)
        if self._seems_heavy(fresh, draws):
            return findings.withhold(NO_VARIANCE)
        for one in violations:
            if one.broken and self._given:
                return findings.withhold(f"The decision breaks `{one.name}` in {one}.")
        if any(one.interval[1] > one.allowed for one in violations):
            return None
        self._known = [candidate]
        checked = Analysis(candidate, Figures(fresh.objective), 1, size, draws, violations=violations)
        findings.standing.append(checked)  # so that it is returned, should the bound not come
        try:
            absolute = self._gap(candidate, size, error)
        except ModelError as refusal:
            return Verdict(
                "withheld", f"The decision meets its chance constraints, but has no bound. {refusal}"
            )
        findings.standing.pop()
        if absolute == math.inf:
            return findings.withhold(INFEASIBLE)
        low, high = replace(fresh, confidence=1 - _OF_OBJECTIVE * error).interval
        lower, upper = (low, high + absolute) if runner.problem.maximize else (low - absolute, high)
        figures = Figures(fresh.objective, lower, upper, relative_gap(absolute, lower, upper), absolute)
        findings.record(checked._replace(figures=figures))
        return self._judge()

    def _seems_heavy(self, fresh: Evaluation, draws: int) -> bool:
        if self._runner.distribution.has_known_tails:
            return False
        return has_heavy_tail([extremes(fresh.values, self._runner.rare.strata(draws))], draws)

    def _calibrated(self, size: int, draws: int, targets: np.ndarray) -> Candidate | None:
        report = self._findings.reporter("Finding a decision")
        calibration = Calibration(self._runner, self._runner.batch(draws), targets)
        return calibration.best(self._task(size // 2 if self._has_binaries else size), self._known, report)

    def _scored(
        self, decision: Decision, batch: Scenarios, size: int, however_late: bool = False
    ) -> Evaluation:
        runner = self._runner
        result = runner.evaluate(decision, batch, however_late=however_late)
        result = result.under(runner.risk, runner.problem.maximize)
        return replace(result, dependence=runner.rare.error_model(size))

    def _relaxed_optimum(self, size: int, error: float) -> tuple[Solution, Scenarios]:
        """Of a batch that may waive as many scenarios as the true optimum could break in it."""
        from scipy.stats import binom  # slow to load

        runner = self._runner
        report = self._findings.reporter(f"Bounding the optimum on {size:,} scenarios")
        number = runner.reserve()
        batch = runner.batch_of(number, size, "independent")
        rows = math.floor(1 / batch.weights.max() + 1e-6)
        waived = binom.isf(_OF_BATCH * error / len(self._allowed), rows, self._allowed)
        levels = np.minimum(waived + 0.5, rows - 0.5) / rows
        groups = tuple((level, False) for level in levels.tolist())
        try:
            solution = runner.run(replace(self._task(size), levels=groups, sampling="independent"), number)
        except InfeasibleError as refusal:
            refusal.advise(f"This was on {size:,} draws, with probabilities lowered to allow for their luck.")
            raise
        report(1, 1)
        return solution, batch

    def _gap(self, candidate: Candidate, size: int, error: float) -> float:
        """A solve that the time limit cut short still has a bound, though perhaps no decision."""
        solution, batch = self._relaxed_optimum(size, error)
        if math.isinf(solution.bound):
            raise TimeoutError
        own = self._scored(candidate.decision, batch, size, however_late=True)
        if own.infeasible:
            return math.inf
        sign = self._runner.problem.sign
        differences = sign * own.appraisal.influence
        if solution.decision is not None:
            self._known.append(Candidate(solution.decision, solution.method))
            optimum = self._scored(solution.decision, batch, size, however_late=True)
            differences -= sign * np.nan_to_num(optimum.appraisal.influence)
        noise = replace(own, values=differences, risk=None, confidence=1 - 2 * _OF_NOISE * error).interval[1]
        return max(sign * (own.objective - solution.bound), 0.0) + max(noise, 0.0)

    def _judge(self) -> Verdict | None:
        """None if another round is called for."""
        every = [analysis.figures for analysis in self._findings.standing]
        if self._schedule.target.allows(every[-1].gap, every[-1].absolute_gap):
            return Verdict("certified")
        self._runner.check_time()
        if self._schedule.may_be_zero([figures.gap for figures in every]):
            return Verdict("withheld", OPTIMUM_OF_ZERO)
        *earlier, last = (figures.absolute_gap for figures in every)
        # A given decision's gap cannot shrink, so one round without progress tells more.
        has_stalled = len(earlier) >= 2 and last > _STALLED * earlier[-2]
        has_stalled |= bool(self._given and earlier) and last > _STALLED_AT_ONCE * earlier[-1]
        if has_stalled and last > 2 * self._schedule.allowed_gap(every[-1].objective):
            return Verdict("settled" if self._given else "withheld", SETTLED)
        return None
