"""`solve` for a `Multistage`: train a policy, and find out how good it is."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from leopt.core import InfeasibleError, Progress, Reporter, Risk, Seed, Status
from leopt.core.arguments import check_choice, number
from leopt.core.distributions.base import fresh_entropy
from leopt.core.multistage.as_process import as_process
from leopt.core.multistage.multistage import Multistage
from leopt.core.program import relative_gap, stop_status
from leopt.runtime.context import RunContext
from leopt.runtime.threads import one_blas_thread
from leopt.runtime.workers import Workers
from leopt.solvers.gate.translation import check_periods
from leopt.solvers.multistage.arguments import Situation
from leopt.solvers.multistage.checkpoint import TrainingCheckpoint
from leopt.solvers.multistage.extensive.method import ExtensiveForm
from leopt.solvers.multistage.feasibility import unbounded_only_if_feasible
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.integers.lagrangian import LagrangianBackward
from leopt.solvers.multistage.integers.training import IntegerTraining
from leopt.solvers.multistage.kernels import load_kernels
from leopt.solvers.multistage.no_optimum import SHORTFALL
from leopt.solvers.multistage.outcomes import SAMPLE
from leopt.solvers.multistage.policy import Policy, decided
from leopt.solvers.multistage.risks import checked_risks, nested
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.scoring import SCORING_SHARE, Score
from leopt.solvers.multistage.total_risk import is_about_total, with_total
from leopt.solvers.multistage.training import Training

METHODS = ("auto", "sddp", "extensive")
_MOST_ITERATES = 1_000
_GRACE = 1.0  # seconds, for the simulations after Ctrl-C or past the time limit


def solve_multistage(
    problem: Multistage,
    process: Any,
    method: Any,
    *,
    risk: Any,
    tolerance: float | None,
    time_limit: float | None,
    seed: Seed,
    workers: Workers,
    progress: Reporter | None,
    checkpoint: Any = None,
) -> Policy:
    check_choice("The method for a Multistage", method, METHODS)
    risk = checked_risks(risk, problem.periods)
    tolerance = None if tolerance is None else number("tolerance", tolerance, 1e-10, 1)
    seconds = math.inf if time_limit is None else number("time_limit", time_limit, 0)
    seed = 0 if seed is None else seed
    entropy = fresh_entropy(seed, b"train")
    sampling, forward, scoring = np.random.SeedSequence(entropy).spawn(3)
    # No part of the time limit, since nothing else could use the time as well.
    load_kernels(any(problem.period(t).problem.has_integers for t in range(problem.cycle)))
    start = time.monotonic()
    check_periods(problem, start + seconds)
    if isinstance(risk, Risk) and is_about_total(risk):
        problem = with_total(problem, risk)
    graph = Graph(problem, as_process(process), np.random.default_rng(sampling))
    runner = Runner(workers, start + (1 - SCORING_SHARE) * seconds)
    backward = LagrangianBackward(graph, runner, nested(risk, graph.unit))
    extensive = ExtensiveForm(graph, backward.risk, tolerance, method)
    kind = IntegerTraining if graph.has_integers else Training
    training = kind(graph, backward, graph.root, graph.start, tolerance, np.random.default_rng(forward))
    iterates: list[Progress] = []
    kept = None
    if checkpoint is not None:
        settings = {
            "risk": risk,
            "tolerance": tolerance,
            "seed": seed if isinstance(seed, int | np.integer) else entropy,
        }
        kept = TrainingCheckpoint(checkpoint, graph, [training, backward, runner], iterates, settings)

    def report() -> None:
        bound = graph.unit * training.bound + 0.0 if math.isfinite(training.bound) else None
        gap = training.estimated_gap
        iterates.append(
            Progress("Training", training.iterations, bound=bound, gap=gap if gap < math.inf else None)
        )
        if kept:
            kept.keep(is_last=training.status is not None)
        RunContext(progress=progress).report(iterates[-1])

    with one_blas_thread():
        try:
            with unbounded_only_if_feasible(graph, runner):
                status = extensive.run(training, lambda: training.run(report), runner.context.deadline)
        except (TimeoutError, KeyboardInterrupt) as stop:
            status = stop_status(stop)
        deadline = time.monotonic() + _GRACE
        deadline = deadline if status == "interrupted" else max(deadline, start + seconds)
        score = Score.exact(training)
        if score is None:
            score = Score.simulated(graph, Runner(workers, deadline), runner.work, scoring)
        decision = None
        with suppress(InfeasibleError):  # training has stopped too early to know
            decision = decided(graph, Situation(0, 0, graph.start), None)
    is_comparable = score.paths == 0 or backward.risk is None
    return Policy(
        status=status,
        decision=decision,
        objective=graph.unit * score.value + 0.0,
        interval=(min(graph.unit * end for end in score.ends), max(graph.unit * end for end in score.ends)),
        bound=graph.unit * training.bound + 0.0,
        gap=relative_gap(score.value, training.bound, score.gross) if is_comparable else math.nan,
        method="extensive" if graph.plan else "sddp",
        method_reason=extensive.reason,
        iterations=training.iterations,
        seconds=time.monotonic() - start,
        known=problem.known,
        notes=(*problem.notes, *_notes(graph, status, score, is_comparable, workers, runner)),
        risk=risk,
        iterates=tuple(iterates[:: -math.ceil(len(iterates) / _MOST_ITERATES) or 1][::-1]),
        graph=graph,
    )


def _notes(
    graph: Graph, status: Status, score: Score, is_comparable: bool, workers: Workers, runner: Runner
) -> Iterator[str]:
    if graph.is_sampled:
        yield (
            f"The bound holds for the {SAMPLE} outcomes a period that stood for the distribution in "
            "training. The objective comes from the distribution itself."
        )
    if score.paths < 0:
        yield "No time was left to simulate the policy. Call simulate for its value."
    if score.infeasible:
        yield (
            f"The policy is infeasible on {score.infeasible:,} of {score.paths:,} simulated paths. "
            f"{SHORTFALL}"
        )
    if graph.has_integers and not graph.plan and status == "converged":
        yield (
            "With integers, cuts reach at most the convex envelope of the cost-to-go, so the policy may be "
            "far nearer the optimum than the gap shows. Limits on the state, as on a backlog, narrow the gap."
        )
    if graph.plan and status == "converged":
        yield 'The search stopped after a fixed number of nodes. The method "extensive" goes on to a proof.'
    if score.value == math.inf and not score.paths:
        yield (
            "The policy is infeasible on some paths, where only fractions would meet the constraints. "
            'The method "extensive" finds a feasible one if there is any.'
        )
    if not is_comparable:
        yield "The bound is on the nested risk, and the objective is the simulated mean, so there is no gap."
    if workers.cluster and not runner.has_used_cluster:
        yield "The periods were solved in this process, since they take less time than sending them would."
