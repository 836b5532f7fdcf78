"""Where the decisions that `certify` puts to the test come from.

Only decisions pass from batch to batch. Starting each scenario from the basis of its best stored dual would
save fewer pivots than choosing that basis costs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from leopt.assess.certify.replicate import Compromise
from leopt.assess.certify.runs import Run, Runner, Task
from leopt.assess.certify.schedule import power_of_two
from leopt.core import Decision, Floats, UnboundedError
from leopt.core.risk.costs import Costs
from leopt.solvers.method import Method

_REPLICATIONS = 4  # behind a first candidate, which later rounds improve on with their own batches
_SCOUT_RATIO = 16  # a batch's size over that of the sample which gives those their start
_TOLERANCE = 1e-6  # of `solve`, for a method that draws its own sample and has a use for one


class Candidate(NamedTuple):
    decision: Decision
    method: str
    compromise: Compromise | None = None
    fitted_draws: int = 0
    """Where feasibility proved to depend on the sample, how many draws the decision was fitted to."""


def agreed(runner: Runner, runs: Sequence[Run]) -> Candidate:
    """The compromise of the runs. Without cuts, whichever of their decisions and its mean does best."""
    problem = runner.problem
    method = runs[0].solution.method
    draws = sum(run.solution.scenarios for run in runs)
    is_fragile = any(run.score and run.score.infeasible for run in runs)
    compromise = Compromise.of(problem, runs)
    if compromise:
        fitted_draws = draws if is_fragile or compromise.has_feasibility_cuts else 0
        return Candidate(compromise.decision, method, compromise=compromise, fitted_draws=fitted_draws)
    decisions = [run.solution.decision for run in runs if run.solution.decision is not None]
    if not problem.first.integer.any():
        mean = Decision(problem.decisions, np.mean([decision.vector for decision in decisions], axis=0))
        if problem.second.is_linear and not is_fragile:  # by convexity, it beats their average
            return Candidate(mean, method)
        decisions.append(mean)
    batch = runner.batch(power_of_two(2 * runs[0].solution.scenarios))

    def rank(decision: Decision) -> tuple[int, float]:
        result = runner.evaluate(decision, batch)
        return result.infeasible, problem.sign * result.under(runner.risk, problem.maximize, None).objective

    distinct = {decision.vector.tobytes(): decision for decision in decisions}
    return Candidate(min(distinct.values(), key=rank), method, fitted_draws=draws if is_fragile else 0)


def opening(runner: Runner, task: Task, report: Callable[[int, int], None]) -> Candidate:
    """From a few replications. One on a small sample gives them their start, and shows up infeasibility."""
    with suppress(UnboundedError):  # a few scenarios may fail to hold the decision back
        (scout,) = runner.runs(replace(task, size=max(task.size // _SCOUT_RATIO, 1)), 1, lambda *_: None)
        task = replace(task, decision=scout.solution.decision)
    return agreed(runner, list(runner.runs(task, _REPLICATIONS, report)))


def from_own_samples(
    runner: Runner, method: Method, size: int, report: Callable[[int, int], None]
) -> Candidate:
    """From replications that each draw at least as many scenarios as the batches that will judge them."""
    task = Task(method=method, size=size, tolerance=_TOLERANCE)
    return agreed(runner, list(runner.runs(task, _REPLICATIONS, report)))


def threshold(runner: Runner, decision: Decision, size: int) -> Floats | None:
    """The risk measure's best dual variables on a sample of their own. They can only overstate the risk."""
    if runner.risk is None:
        return None
    costs = runner.costs(runner.evaluate(decision, runner.batch(size)))
    finite = np.nan_to_num(costs.values, posinf=0.0)  # the batches will find an infeasible decision out
    return runner.risk.in_units(runner.problem.sign).best_duals(Costs(finite, costs.weights, None))
