"""`solve`: check the input, choose a method, and put its result in the user's terms."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from leopt.backends.highs import USUAL_CAUSE
from leopt.core import (
    Decision,
    Distribution,
    Floats,
    Hint,
    InfeasibleError,
    InputError,
    Iterate,
    Option,
    Problem,
    Progress,
    Reporter,
    Risk,
    Seed,
    Solution,
    Status,
    UnboundedError,
    as_distribution,
    listing,
)
from leopt.core.arguments import number
from leopt.core.distributions.base import generator
from leopt.core.multistage.multistage import Multistage
from leopt.core.risk.base import checked_risk
from leopt.runtime.compiled import fresh_modules
from leopt.runtime.threads import thread_count
from leopt.runtime.workers import Workers
from leopt.solvers import arguments
from leopt.solvers.chance import notes as chance_wording
from leopt.solvers.gate.attempts import Attempts
from leopt.solvers.instance import Instance, Settings, WarmStart
from leopt.solvers.limits.findings import findings
from leopt.solvers.method import Method, check_size, check_support
from leopt.solvers.registry import named_method
from leopt.solvers.scaling.penalties import without_constant
from leopt.solvers.sd.source import Source
from leopt.solvers.start import Start

if TYPE_CHECKING:
    from leopt.runtime.cluster import Cluster
    from leopt.solvers.cuts.model import CutModel
    from leopt.solvers.multistage.policy import Policy

_MIN_CHECK = 0.25  # seconds, for the translation of a model whose time has run out

TOLERANCE = 1e-6  # the relative gap that two stages are solved to, by default


@overload
def solve(problem: Problem, distribution: Any, method: str | Method = ..., **options: Any) -> Solution: ...
@overload
def solve(problem: Multistage, distribution: Any, method: str = ..., **options: Any) -> Policy: ...
def solve(  # type: ignore[misc]
    problem: Problem | Multistage,
    distribution: Any,
    method: str | Method = "auto",
    *,
    risk: Any = None,
    tolerance: float | None = None,
    time_limit: float | None = None,
    seed: Seed = None,
    n_jobs: int | None = 1,
    client: Any = None,
    known: Mapping[str, Any] | None = None,
    start: Any = None,
    progress: Reporter | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Solution | Policy:
    """The best first-stage decision over every scenario of `distribution`, or the best multistage policy.

    Args:
        problem: A two-stage model, or a `Multistage`.
        distribution: Scenarios, or a finite distribution. A method that draws its own sample takes any. For a
            `Multistage`, a process: one distribution, a list with one for each period, a `MarkovChain` or a
            `ScenarioTree`. An item of that list may also be a number that is certain, or None for no outcome,
            and in an endless horizon the list repeats.
        method: `"auto"`, `"extensive"`, `"lshaped"`, `"interior"`, `"dual"`, `"separable"`, `"sd"`, or a
            `Method`. Only `"auto"` goes on to another method if one fails. For a `Multistage`: `"auto"`,
            `"sddp"` or `"extensive"`.
        risk: A measure of the objective to optimize in place of its mean. A `Multistage` also takes a list
            with a measure or None for each period.
        tolerance: The relative gap that the status `"optimal"` proves, from 1e-10 to 1, and 1e-6 by default.
            Where a multistage tree is too large for a proof, training goes on until the estimated gap is this
            small, however long that takes.
        time_limit: Seconds. After them, or Ctrl-C, the best evaluated decision so far is returned. A
            multistage training stops in time to simulate its policy.
        seed: For `"sd"` and multistage training, which draw samples. Other methods give one result for every
            seed.
        n_jobs: Threads, or -1 for one a core. The result is the same for any number.
        client: A Dask client or its scheduler's address. The methods `"lshaped"` and `"interior"` keep the
            scenarios on its workers, and a multistage training sends it periods that take long to solve. The
            result is the same as without.
        known: Values of the problem's known parameters, by name.
        start: A warm start: a decision to begin from, in any form that `evaluate` takes. A solve that is
            stopped early returns none worse, given the time to evaluate it. `"lshaped"` begins its search
            there, and so does `"extensive"` with integers and no risk measure. A start that is infeasible is
            passed over, with a note.
        progress: Called with a `Progress` at each step.
        checkpoint: For a `Multistage`, a file that keeps the training. The same call resumes from it, and may
            change only `time_limit`, `n_jobs` and `client`.

    Returns:
        A `Solution`: the decision with its objective and bound. For a `Multistage`, a `Policy`.

    Raises:
        InputError: The scenarios or known data do not fit the model, or are too many to list.
        InfeasibleError: No decision meets the constraints. It names the fewest scenarios that it can, with
            their values, and the constraints that conflict.
        UnboundedError: The objective improves without limit. It names the variables that run away.
        ModelError: The method does not support this model.
        SolverError: No method gave a decision that passed the checks.

    Examples:
        >>> from leopt.examples import bakery
        >>> days = [[90, 50, 40], [100, 70, 30], [120, 60, 50]]
        >>> solution = leopt.solve(bakery.problem, days)
        >>> solution.status, solution.decision["bake"].round().tolist()
        ('optimal', [120.0, 70.0, 50.0])
    """
    generator(seed)
    if isinstance(problem, Multistage):
        from leopt.solvers.multistage.solve import solve_multistage  # it loads numba

        if start is not None:
            raise InputError("start is a decision for a two-stage problem, and a Multistage takes none.")
        with Workers(n_jobs, client) as workers:
            return solve_multistage(
                problem.given(known),
                distribution,
                method,
                risk=risk,
                tolerance=tolerance,
                time_limit=time_limit,
                seed=seed,
                workers=workers,
                progress=progress,
                checkpoint=checkpoint,
            )
    if checkpoint is not None:
        raise InputError(
            "Only the training of a multistage model keeps a checkpoint.",
            hint=Hint("Begin a two-stage solve from an earlier decision with ", Option("start"), "."),
        )
    solver = Solver(method, TOLERANCE if tolerance is None else tolerance, time_limit, n_jobs, risk=risk)
    problem = arguments.bound_problem(problem, known)
    guess = None if start is None else Start.parse(problem.decisions, start)
    with Workers(n_jobs, client) as workers:
        cluster = workers.cluster
        solution, _ = solver.on_cluster(cluster).solve_with_cuts(
            problem, distribution, progress, seed=seed, guess=guess
        )
    if time_limit is None and solution.status != "interrupted":
        _finish_compiling()
    if cluster and not cluster.has_lodged:
        unused = f"The method {solution.method!r} ran in this process, and did not use the cluster."
        return replace(solution, notes=(*solution.notes, unused))
    return solution


def _finish_compiling() -> None:
    """One wait serves all methods. Otherwise solves under short time limits would always do without them."""
    if any(name.startswith("leopt.solvers.recourse") for name in fresh_modules):
        from leopt.solvers.precompile import precompile  # it calls `solve`

        fresh_modules.clear()
        with suppress(KeyboardInterrupt):  # the solution is not lost for it
            precompile()


class Solver:
    """The checked options of `solve`. `repeats` is how many like programs it will be given.

    `sampling` and `least_observations` are the caller's wishes for a method that draws its own sample.
    """

    def __init__(
        self,
        method: str | Method,
        tolerance: float,
        time_limit: float | None,
        n_jobs: int | None,
        repeats: int = 1,
        risk: Risk | None = None,
        *,
        sampling: str = "auto",
        least_observations: int = 0,
    ) -> None:
        self._risk = checked_risk(risk)
        self._method = named_method(method)
        self.n_jobs = thread_count(n_jobs)
        self._seconds = math.inf if time_limit is None else number("time_limit", time_limit, 0)
        self._settings = Settings(
            tolerance=number("tolerance", tolerance, 1e-10, 1),
            repeats=repeats,
            least_observations=least_observations,
        )
        self._sampling = sampling

    def on_threads(self, n_jobs: int) -> Solver:
        solver = copy.copy(self)
        solver.n_jobs = n_jobs
        return solver

    def on_cluster(self, cluster: Cluster | None) -> Solver:
        solver = copy.copy(self)
        solver._settings = replace(self._settings, cluster=cluster)
        return solver

    def solve(
        self,
        problem: Problem,
        distribution: Distribution,
        progress: Reporter | None = None,
        warm_start: WarmStart | None = None,
        seed: Seed = 0,
    ) -> Solution:
        return self.solve_with_cuts(problem, distribution, progress, warm_start, seed)[0]

    def _instance(self, problem: Problem, distribution: Distribution, seed: Seed) -> Instance:
        method = self._method
        if method.draws_samples:
            problem.refuse_limits(
                f"The method {method.name!r}", "it has no fixed scenarios to measure it on."
            )
            source = Source.of(method, problem, as_distribution(distribution), self._sampling, seed)
            return source.pilot.under(self._risk)
        check = partial(check_size, problem, limit=method.max_size)
        scenarios = arguments.listed_scenarios(distribution, check)
        instance = Instance.prepare(problem, problem.outcomes(scenarios), scenarios.weights, scenarios)
        return without_constant(instance.under(self._risk))

    def solve_with_cuts(
        self,
        problem: Problem,
        distribution: Distribution,
        progress: Reporter | None = None,
        warm_start: WarmStart | None = None,
        seed: Seed = 0,
        guess: Start | None = None,
    ) -> tuple[Solution, CutModel | None]:
        """The solution, and the method's last cut model if it gave one."""
        start = time.monotonic()
        instance = self._instance(problem, distribution, seed)
        check_support(self._method, instance)
        remarks = []
        if guess is not None:
            try:
                warm_start = guess.warm_start(instance)
            except InfeasibleError as error:
                remarks.append(f"The start was not used, since it breaks {listing(error.constraints)}.")

        def in_user_units(value: float) -> float:
            return problem.sign * instance.scaling.cost * (value + instance.constant) + 0.0

        def report(step: Progress) -> None:
            objective = None if step.objective is None else in_user_units(step.objective)
            bound = None if step.bound is None else in_user_units(step.bound)
            if progress:
                progress(step._replace(objective=objective, bound=bound))

        settings = replace(
            self._settings,
            deadline=start + self._seconds,
            n_jobs=self.n_jobs,
            progress=report,
            warm_start=warm_start,
        )
        settings.report(Progress("Solving", 0))
        attempts = Attempts(self._method, instance, settings)
        attempts.seconds["preparing"] = time.monotonic() - start
        try:
            status = attempts.run()
        except (InfeasibleError, UnboundedError):
            _check_translation(problem, instance, np.zeros(len(problem.first.cost)), settings)
            raise
        gate = attempts.gate
        if gate.x is not None and status != "interrupted":
            try:
                _check_translation(problem, instance, gate.x, settings)
            except KeyboardInterrupt:
                status = "interrupted"
        end = 0.0 if status == "interrupted" else max(settings.deadline, time.monotonic() + _MIN_CHECK)
        quiet = replace(settings, deadline=end, progress=None, warm_start=None)
        limits = findings(gate, attempts.result, self._risk, quiet)
        remarks += limits.notes
        solution = Solution(
            status=status,
            decision=None if gate.x is None else _decision(instance, gate.x),
            objective=in_user_units(gate.score.objective),
            bound=in_user_units(gate.bound),
            gap=gate.gap,
            method=attempts.name,
            method_reason=attempts.reason,
            scenarios=_scenarios(attempts),
            iterations=attempts.iterations,
            seconds=time.monotonic() - start,
            known=arguments.plain_known(problem),
            notes=(*problem.notes, *certainty_note(problem), *remarks, *_notes(attempts, status, settings)),
            iterates=tuple(
                Iterate(
                    iteration=step.iteration,
                    scenarios=step.scenarios,
                    decision=_decision(instance, step.x),
                    objective=in_user_units(step.objective),
                    bound=in_user_units(step.bound),
                )
                for step in attempts.incumbents
            ),
            risk=self._risk,
            limits=limits.values,
            steering=limits.steering,
        )
        return solution, attempts.cut_model


def _check_translation(problem: Problem, instance: Instance, x: Floats, settings: Settings) -> None:
    warm_start = settings.warm_start or WarmStart()
    if problem.snapshot and not warm_start.is_translation_checked:
        from leopt.solvers.gate.translation import check_translation  # SMPS models do without it

        decision = _decision(instance, x).vector
        deadline = max(settings.deadline, time.monotonic() + _MIN_CHECK)
        check_translation(problem, decision, instance.outcomes, instance.weights, deadline)
        warm_start.is_translation_checked = True


def _decision(instance: Instance, x: Floats) -> Decision:
    first = instance.problem.first
    within = np.clip(x, first.lower.base, first.upper.base)
    return Decision(instance.problem.decisions, within * instance.scaling.columns[: len(x)])


def _scenarios(attempts: Attempts) -> int:
    instance = attempts.gate.instance
    if not instance.source:
        return len(instance.table or ())
    if attempts.incumbents:
        return attempts.incumbents[-1].scenarios
    return 0 if attempts.gate.x is None else len(instance)


def certainty_note(problem: Problem) -> tuple[str, ...]:
    if any(vector.coefficient.any() for vector in problem.vectors()):
        return ()
    return ("No uncertainty reaches the model, so this is its deterministic optimum.",)


def _notes(attempts: Attempts, status: Status, settings: Settings) -> Iterator[str]:
    gate = attempts.gate
    if gate.instance.problem.chance:
        optimum = gate.x if status == "optimal" else None
        quiet = replace(settings, deadline=math.inf, progress=None, warm_start=None)
        yield from chance_wording.notes(gate.instance, optimum, gate.score.objective, quiet)
    if attempts.rivals.start_fails_in:
        yield f"The start is infeasible in scenario {attempts.rivals.start_fails_in}."
    if attempts.is_stuck:
        yield (
            "The decision is feasible and its objective is checked, but no method could prove it optimal. "
            f"{USUAL_CAUSE}"
        )
    elif gate.x is None:
        spent = ", ".join(f"{seconds:.2g} s {task}" for task, seconds in attempts.seconds.items())
        yield (
            f"The solve stopped before it had a feasible decision, after {spent}. Allow more time, or use "
            "fewer scenarios. If doing nothing is infeasible, a shortfall variable with a price makes it a "
            "first decision."
        )
    elif gate.instance.source and status == "limit" and not settings.is_late and attempts.incumbents:
        yield "The method reached most_observations, or its memory limit, before its tests were met."
