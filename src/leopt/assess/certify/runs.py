"""Solves on independent samples, wherever they run. Each depends on its seed alone."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before it can be limited)

from leopt.core import (
    Decision,
    Distribution,
    Evaluation,
    Floats,
    Problem,
    Risk,
    Scenarios,
    Seed,
    Solution,
    Stopped,
)
from leopt.core.distributions.sampling import Stream
from leopt.core.distributions.strata import Strata
from leopt.core.risk.costs import Costs
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.solvers.cuts.model import CutModel
from leopt.solvers.evaluate import evaluate_each, objective_of
from leopt.solvers.heavy_tails import extremes
from leopt.solvers.instance import WarmStart
from leopt.solvers.method import Method
from leopt.solvers.rare_outcomes import Rare, affordable_rows, rare_outcomes
from leopt.solvers.registry import named_method
from leopt.solvers.sd.source import Source
from leopt.solvers.solve import Solver

_LATER_TASKS = 6  # more rounds tend to follow this one, and share the workers' start-up
_REPEATS = 10  # a round's batches, which share the kernel's start-up


class Score(NamedTuple):
    """What a decision achieves on one batch: its mean, its range, and the number of infeasible draws.

    In a stratified batch, the range is that within the strata, in proportion to the draws' weights.
    """

    mean: float
    least: float
    most: float
    infeasible: int
    extremes: Floats | None = None
    """The lowest and the highest values, where only a sample can show the distribution's tails."""


class Run(NamedTuple):
    solution: Solution
    cut_model: CutModel | None
    score: Score | None


@dataclass(frozen=True)
class Task:
    """Solve a batch of `size` scenarios, having first scored `decision` on it.

    A method that draws its own sample is asked for at least `size` instead.
    """

    method: str | Method
    size: int
    tolerance: float
    decision: Decision | None = None
    threshold: Floats | None = None
    """The risk measure's dual variables, fixed so that the decision's score is a plain mean."""
    rare: Rare = field(default=Rare(), compare=False)
    """What the batch is stratified by."""
    levels: tuple[tuple[float, bool], ...] = field(default=(), compare=False)
    """For each chance constraint: how often it may fail in this solve, and whether to approximate it."""
    sampling: str | None = field(default=None, compare=False)
    """In place of the usual one."""

    def posed(self, problem: Problem) -> Problem:
        if not self.levels:
            return problem
        groups = tuple(
            replace(group, probability=1 - level, approximation="cvar" if is_cvar else None)
            for group, (level, is_cvar) in zip(problem.chance, self.levels, strict=True)
        )
        return replace(problem, chance=groups).with_snapshot(problem.snapshot)


@dataclass(frozen=True)
class Sampled:
    """What every task shares. With it, a task needs only the number of its sample."""

    problem: Problem
    distribution: Distribution
    sampling: str
    risk: Risk | None
    entropy: list[int]

    def _seed(self, number: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self.entropy, spawn_key=(number,))

    def batch(
        self, number: int, size: int, strata: Strata | None = None, sampling: str | None = None
    ) -> Scenarios:
        return Stream(self.distribution, sampling or self.sampling, self._seed(number)).take(size, strata)

    def drawn(self, task: Task, number: int, solution: Solution) -> Floats:
        """The scenarios behind a run's solution, drawn once more."""
        method = named_method(task.method)
        if method.draws_samples:
            source = Source.of(method, self.problem, self.distribution, self.sampling, self._seed(number))
            return source.first(solution.scenarios)
        return self.batch(number, task.size).values

    def evaluate(
        self, decision: Decision, batch: Scenarios, context: RunContext, warm_start: WarmStart | None = None
    ) -> Evaluation:
        return evaluate_each(
            self.problem,
            decision.vector[None],
            self.problem.outcomes(batch),
            table=batch,
            n_jobs=context.n_jobs,
            progress=context.progress,
            warm_start=warm_start,
            deadline=context.deadline,
        )

    def costs(self, evaluation: Evaluation) -> Costs:
        return Costs(self.problem.sign * evaluation.values, evaluation.weights, None)

    def solve(
        self,
        task: Task,
        distribution: Distribution,
        context: RunContext,
        seed: Seed = 0,
        warm_start: WarmStart | None = None,
    ) -> tuple[Solution, CutModel | None]:
        solver = Solver(
            method=task.method,
            tolerance=task.tolerance,
            time_limit=max(context.deadline - time.monotonic(), 0.0),
            n_jobs=context.n_jobs,
            repeats=_REPEATS,
            risk=self.risk,
            sampling=self.sampling,
            least_observations=task.size,
        )
        return solver.solve_with_cuts(
            task.posed(self.problem), distribution, context.progress, warm_start, seed
        )

    def _score(
        self, task: Task, batch: Scenarios, strata: Strata | None, context: RunContext, warm_start: WarmStart
    ) -> Score | None:
        if task.decision is None:
            return None
        result = self.evaluate(task.decision, batch, context, warm_start)
        values = result.values
        sign = self.problem.sign
        if self.risk and task.threshold is not None and not result.infeasible:
            values = sign * self.risk.in_units(sign).terms(self.costs(result), task.threshold)
        mean = float(batch.weights @ values)
        if strata and not result.infeasible:
            values = strata.weighed_deviations(values)
        return Score(
            mean=mean,
            least=float(values.min()),
            most=float(values.max()),
            infeasible=result.infeasible,
            extremes=None if self.distribution.has_known_tails else extremes(values),
        )

    def run(self, numbered: tuple[Task, int], context: RunContext) -> Iterator[Run]:
        task, number = numbered
        warm_start = WarmStart()
        score = None
        if named_method(task.method).draws_samples:
            solution, cut_model = self.solve(task, self.distribution, context, self._seed(number), warm_start)
        else:
            strata = task.rare.strata(task.size)
            batch = self.batch(number, task.size, strata, task.sampling)
            score = self._score(task, batch, strata, context, warm_start)
            solution, cut_model = self.solve(task, batch, context, warm_start=warm_start)
        yield Run(solution=solution, cut_model=cut_model, score=score)
        _raise_if_stopped(solution, context)  # so that no checkpoint takes it for finished

    def infeasible(self, task: tuple[Decision, int, int], context: RunContext) -> Iterator[int]:
        decision, size, number = task
        yield self.evaluate(decision, self.batch(number, size), context).infeasible


def _raise_if_stopped(solution: Solution, context: RunContext) -> None:
    if solution.status == "interrupted":
        raise Stopped
    if solution.decision is None or (solution.status == "limit" and context.is_late):
        raise TimeoutError


class Runner:
    """Runs tasks on fresh samples. Past the workers' deadline it raises TimeoutError."""

    def __init__(self, sampled: Sampled, workers: Workers) -> None:
        self.problem = sampled.problem
        self.distribution = sampled.distribution
        self.risk = sampled.risk
        self._sampled = sampled
        self._workers = workers
        self.costs = sampled.costs
        self._used = 0
        self.drawn = 0
        self.rare = Rare()
        """The rare outcomes that have mattered so far. Every later batch is stratified by them."""
        self.furthest: Solution | None = None
        """Of the runs that found a decision, finished or not, the one that saw most scenarios."""

    def reserve(self) -> int:
        """The number of a fresh sample."""
        self._used += 1
        return self._used - 1

    def batch_of(self, number: int, size: int, sampling: str | None = None) -> Scenarios:
        return self._sampled.batch(number, size, self.rare.strata(size), sampling)

    def batch(self, size: int, sampling: str | None = None) -> Scenarios:
        self.drawn += size
        return self.batch_of(self.reserve(), size, sampling)

    def list_rare_rows(self, size: int) -> None:
        """Those of the distribution's tables, which takes no decision."""
        self.rare = Rare(affordable_rows(self.distribution, size))

    def find_rare_outcomes(self, decision: Decision, size: int, draws: int) -> None:
        """Add those that matter to `decision` among so many `draws`, in batches of at least `size`."""
        objective = objective_of(self.problem, decision.vector, deadline=self._workers.context.deadline)
        rng = np.random.default_rng([*self._sampled.entropy, self._used])
        found = rare_outcomes(
            self.problem, self.distribution, objective, size, rng, draws=draws, optimizing=True
        )
        self.rare = found.joined(Rare(self.rare.events))

    def evaluate(self, decision: Decision, batch: Scenarios, *, however_late: bool = False) -> Evaluation:
        context = self._workers.context
        return self._sampled.evaluate(
            decision, batch, replace(context, deadline=math.inf) if however_late else context
        )

    def check_time(self) -> None:
        if self._workers.context.is_late:
            raise TimeoutError

    def solve(self, task: Task, table: Scenarios) -> Solution:
        return self._sampled.solve(task, table, self._workers.context)[0]

    def _each(self, job: Any, task: tuple[Any, ...], count: int) -> Generator[Any]:
        """A sample counts as used once its result is asked for. One that only ran ahead was never seen."""
        tasks = [(*task, self._used + i) for i in range(count)]
        with closing(self._workers.map(job, tasks, count + _LATER_TASKS)) as results:
            for _ in tasks:
                self._used += 1
                yield next(results)

    def runs(self, task: Task, count: int, report: Callable[[int, int], None]) -> Generator[Run]:
        """`report` hears how many are done, and of how many. Closing the result cancels the rest."""
        with closing(self._each(self._sampled.run, (replace(task, rare=self.rare),), count)) as runs:
            for done, run in enumerate(runs, 1):
                self._take(run.solution)
                report(done, count)
                yield run

    def run(self, task: Task, number: int) -> Solution:
        """On the sample of that number, which may serve several times. If time runs out, what it then had."""
        numbered = replace(task, rare=self.rare), number
        with closing(self._workers.map(self._sampled.run, [numbered], 1)) as runs:
            solution: Solution = next(runs).solution
        with suppress(TimeoutError):
            self._take(solution)
        return solution

    def _take(self, solution: Solution) -> None:
        self.drawn += solution.scenarios
        most = self.furthest.scenarios if self.furthest else 0
        if solution.decision is not None and solution.scenarios > most:
            self.furthest = solution
        _raise_if_stopped(solution, self._workers.context)

    def is_feasible(
        self, decision: Decision, size: int, count: int, report: Callable[[int, int], None]
    ) -> bool:
        """On `count` fresh batches."""
        with closing(self._each(self._sampled.infeasible, (decision, size), count)) as counts:
            for done, infeasible in enumerate(counts, 1):
                self.drawn += size
                if infeasible:
                    return False
                report(done, count)
        return True
