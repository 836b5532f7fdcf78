"""`solve` for a `Multistage`: train a policy, and find out how good it is."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from leopt.core import Floats, InfeasibleError, Progress, Reporter, Risk, Seed, Status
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
from leopt.solvers.multistage.extensive.method import Extensive
from leopt.solvers.multistage.feasibility import unbounded_only_if_feasible
from leopt.solvers.multistage.graph import Graph
from leopt.solvers.multistage.integers.lagrangian import LagrangianBackward
from leopt.solvers.multistage.integers.training import IntegerTraining
from leopt.solvers.multistage.kernels import load_kernels
from leopt.solvers.multistage.outcomes import SAMPLE
from leopt.solvers.multistage.policy import Policy, decided
from leopt.solvers.multistage.risks import checked_risks, nested
from leopt.solvers.multistage.runner import Runner
from leopt.solvers.multistage.simulation import Paths, Simulation, horizon, mean_interval
from leopt.solvers.multistage.total_risk import is_about_total, with_total
from leopt.solvers.multistage.training import Training

METHODS = ("auto", "sddp", "extensive")
_SCORING_SHARE = 0.15  # of the time limit, or of the training's work, for the simulations
_LEAST_SCORING = 1e5  # microseconds of work
_FIRST_PATHS = 32
_LEAST_PATHS = 2_000  # from which the interval holds its level on costs as skewed as a hydro system's
_MOST_PATHS = 100_000
_PATHS_AT_ONCE = 20_000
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
    runner = Runner(workers, start + (1 - _SCORING_SHARE) * seconds)
    backward = LagrangianBackward(graph, runner, nested(risk, graph.unit))
    extensive = Extensive(graph, backward.risk, tolerance, method)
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
        score = _Score.exact(training)
        if score is None:
            score = _Score.simulated(graph, Runner(workers, deadline), runner.work, scoring)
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


@dataclass(frozen=True)
class _Score:
    """The policy's value in the graph's unit, from this many simulated `paths`, or exactly."""

    value: float
    ends: tuple[float, float]
    gross: float
    paths: int = 0
    infeasible: int = 0

    @staticmethod
    def exact(training: Training) -> _Score | None:
        value = training.value
        return None if value is None else _Score(value, (value, value), training.gross)

    @staticmethod
    def simulated(graph: Graph, runner: Runner, trained: float, seed: np.random.SeedSequence) -> _Score:
        """The number of paths depends on the work that they take, and never on their values."""
        values: list[Floats] = [np.zeros(0)]
        gross = 0.0
        done = 0
        wanted = _FIRST_PATHS
        budget = max(_SCORING_SHARE * trained, _LEAST_SCORING)
        with suppress(TimeoutError, KeyboardInterrupt):
            while done < wanted:
                count = min(
                    wanted - done, max(7 * done, _FIRST_PATHS), _PATHS_AT_ONCE * 120 // horizon(graph, 0) + 1
                )
                paths = Paths(0, 0, graph.start, count, seed=seed.spawn(1)[0].generate_state(4).tolist())
                before = runner.work
                simulation = Simulation(graph, paths, runner)
                values.append(simulation.values / graph.unit)
                gross = float(np.nansum(abs(simulation.costs / graph.unit))) / count
                done += count
                affordable = int(count * budget / (runner.work - before))
                wanted = min(max(affordable, min(_LEAST_PATHS, 20 * affordable)), _MOST_PATHS)
        found = np.concatenate(values)
        if not done:
            return _Score(math.nan, (-math.inf, math.inf), 0.0, paths=-1)
        gross = 0.0 if graph.is_endless else gross
        return _Score(float(found.mean()), mean_interval(found), gross, done, int(np.isinf(found).sum()))


def _notes(
    graph: Graph, status: Status, score: _Score, is_comparable: bool, workers: Workers, runner: Runner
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
            f"The policy is infeasible on {score.infeasible:,} of {score.paths:,} simulated paths. A "
            "shortfall variable with a price gives every state and outcome a decision."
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
