"""`solve`: check the input, choose a method, and put its result in the user's terms."""

from __future__ import annotations

import copy
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from leopt.core import (
    Decision,
    Distribution,
    Floats,
    Iterate,
    LeoptError,
    Problem,
    Progress,
    Reporter,
    Risk,
    Seed,
    Solution,
    SolverError,
    UnboundedError,
    as_distribution,
)
from leopt.core.arguments import number
from leopt.core.distribution import generator
from leopt.core.measure import checked_risk
from leopt.solvers import arguments, diagnosis
from leopt.solvers.chance import method as chance_method
from leopt.solvers.chance import wording as chance_wording
from leopt.solvers.choice import named_method, run
from leopt.solvers.evaluation import scenario_costs
from leopt.solvers.extensive import Extensive, check_scenarios
from leopt.solvers.highs import USUAL_CAUSE
from leopt.solvers.instance import Carry, Instance, Method, NoOptimumError, Settings
from leopt.solvers.sd import Source, StochasticDecomposition


def solve(
    problem: Problem,
    distribution: Distribution,
    method: str | Method = "auto",
    *,
    risk: Risk | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
    seed: Seed = None,
    n_jobs: int | None = 1,
    known: Mapping[str, Any] | None = None,
    progress: Reporter | None = None,
) -> Solution:
    """The best first-stage decision over every scenario of `distribution`.

    Best is by the mean of the objective or, with `risk`, by that measure of it.
    `tolerance` is the relative gap that `"optimal"` proves. After `time_limit` seconds, or Ctrl-C, the
    best evaluated decision so far is returned. `seed` is for methods that sample: `"extensive"` and
    `"lshaped"` give the same result for every seed and every `n_jobs`.
    """
    generator(seed)
    solver = Solver(method, tolerance, time_limit, n_jobs, risk=risk)
    return solver.solve(arguments.bound_problem(problem, known), distribution, progress, seed=seed)


class Solver:
    """The checked options of `solve`. `repeats` is how many like programs it will be given."""

    def __init__(
        self,
        method: str | Method,
        tolerance: float,
        time_limit: float | None,
        n_jobs: int | None,
        repeats: int = 1,
        risk: Risk | None = None,
    ) -> None:
        self._risk = checked_risk(risk)
        self._method, self.n_jobs = named_method(method), arguments.threads(n_jobs)
        self._seconds = math.inf if time_limit is None else number("time_limit", time_limit, 0)
        self._settings = Settings(number("tolerance", tolerance, 1e-10, 1), repeats=repeats)

    def on_threads(self, n_jobs: int) -> Solver:
        solver = copy.copy(self)
        solver.n_jobs = n_jobs
        return solver

    def solve(
        self,
        problem: Problem,
        distribution: Distribution,
        progress: Reporter | None = None,
        carry: Carry | None = None,
        seed: Seed = 0,
    ) -> Solution:
        start = time.monotonic()
        if isinstance(self._method, StochasticDecomposition):
            self._method.check(problem, self._risk)
            instance = Source(problem, as_distribution(distribution), self._method.sampling, seed).pilot
        else:
            check = partial(check_scenarios, problem) if isinstance(self._method, Extensive) else None
            scenarios = arguments.listed_scenarios(distribution, check)
            instance = Instance.prepare(problem, problem.outcomes(scenarios), scenarios.weights, scenarios)
        instance = instance.under(self._risk)
        unit = problem.sign * instance.scaling.cost

        def in_user_units(step: Progress) -> None:
            objective, bound = (
                None if value is None else unit * value for value in (step.objective, step.bound)
            )
            if progress:
                progress(step._replace(objective=objective, bound=bound))

        settings = replace(
            self._settings,
            deadline=start + self._seconds,
            n_jobs=self.n_jobs,
            progress=in_user_units,
            carry=carry,
        )
        quiet = replace(settings, deadline=math.inf, progress=None, carry=None)
        settings.report(Progress("Solving", 0))
        try:
            method, result = (chance_method.run if problem.chance else run)(self._method, instance, settings)
        except NoOptimumError as error:
            raise _explanation(error.sample or instance, quiet) from None
        notes = tuple(chance_wording.notes(instance, result, quiet)) if problem.chance else ()
        if instance.source and result.status == "limit" and not settings.is_late:
            notes += ("SD reached most_observations, or its memory limit, before its tests were met.",)
        return Solution(
            result.status,
            None if result.x is None else _decision(instance, result.x),
            unit * result.objective + 0.0,
            unit * result.bound + 0.0,
            result.gap,
            method,
            result.steps[-1].scenarios if instance.source and result.steps else len(instance.table or ()),
            result.iterations,
            time.monotonic() - start,
            arguments.plain_known(problem),
            problem.notes + certainty_note(problem) + notes,
            tuple(
                Iterate(
                    step.iteration, step.scenarios, _decision(instance, step.x), *(unit * v for v in step[3:])
                )
                for step in result.steps
            ),
            self._risk,
        )


def _decision(instance: Instance, x: Floats) -> Decision:
    first = instance.problem.first
    within = np.clip(x, first.lower.base, first.upper.base)
    return Decision(instance.problem.decisions, within * instance.scaling.columns[: len(x)])


def certainty_note(problem: Problem) -> tuple[str, ...]:
    if any(vector.coefficient.any() for vector in problem.vectors()):
        return ()
    return ("No uncertainty reaches the model, so this is its deterministic optimum.",)


def _explanation(instance: Instance, settings: Settings) -> LeoptError:
    costs, has_chance = partial(scenario_costs, settings=settings), bool(instance.problem.chance)
    infeasible = (
        chance_wording.infeasibility(instance, settings)
        if has_chance
        else diagnosis.infeasibility(instance, costs)
    )
    if infeasible:
        return infeasible
    rays = diagnosis.rays(instance)
    at_rest = scenario_costs(rays, np.zeros((1, len(rays.problem.first.cost))), settings)
    if at_rest.min() < -1e-7:
        return diagnosis.unbounded_recourse(instance, int(np.argmax(at_rest < -1e-7)))
    _, ray = run(None, rays, settings)
    if ray.x is not None and ray.objective < -1e-9:
        return diagnosis.unbounded_decision(instance.problem, ray.x)
    if instance.problem.first.cones or instance.problem.second.cones:
        return UnboundedError("The model is unbounded: the objective improves without limit along a curve.")
    if has_chance:  # the directions above took them as hard
        return UnboundedError("The model is unbounded: its chance constraints do not limit the objective.")
    return SolverError(
        f"The solver found no optimum, yet the model is neither infeasible nor unbounded. {USUAL_CAUSE}"
    )
