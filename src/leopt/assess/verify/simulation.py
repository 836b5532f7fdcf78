"""Independent simulations of decisions. Every decision meets the same random numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from leopt.core import (
    Decision,
    Distribution,
    Evaluation,
    InputError,
    Problem,
    Progress,
    Reporter,
    Risk,
    Scenarios,
    finite_numbers,
)
from leopt.core.arguments import check_call
from leopt.core.distributions.sampler import position
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.solvers.sampling_error import SamplingError

Simulator = Callable[[Decision, np.random.Generator], Any]

_BLOCKS = 100  # of runs, as tasks: enough to share among workers, and few enough to cost little to send


def whole(distribution: Distribution, most: float) -> Scenarios | None:
    """Every scenario, if there are at most `most`. Rows that are a sample stay one, and are all kept."""
    if isinstance(distribution, Scenarios) and not distribution.exact:
        return distribution  # drawing from them would only hide their own error
    if distribution.size > most:
        return None
    table = distribution.enumerate()
    if table.exact:
        return table
    # The rows of a product of tables are not independent draws, so they count as the distribution.
    return Scenarios(table.values, table.weights, columns=table.columns)


class Runs:
    """The user's simulator, called `count` times for each decision.

    Values from one call may depend on each other, as a queue's days do, so their mean is one observation.
    """

    def __init__(
        self,
        problem: Problem,
        simulator: Simulator,
        count: int,
        entropy: list[int],
        confidence: float,
        infeasible_cost: float | None,
        progress: Reporter | None,
        risk: Risk | None,
        n_jobs: int | None,
        client: Any,
    ) -> None:
        if not callable(simulator):
            raise InputError(f"simulator must be a function of (decision, rng), not {simulator!r}.")
        check_call(simulator, "The simulator", "decision", "rng")
        self._count = count
        self._places = (n_jobs, client)
        self._confidence = confidence
        self._progress = progress
        worst = problem.sign * math.inf
        self._risk = risk
        self._maximize = problem.maximize
        failure = worst if infeasible_cost is None else problem.sign * infeasible_cost
        self._job = partial(_runs, simulator, entropy, partial(_observation, worst, failure, risk))

    def __call__(self, decision: Decision) -> Evaluation:
        values = np.empty(self._count)
        feasible = np.empty(self._count, bool)
        drew = False
        runs = range(self._count)
        size = -(-self._count // _BLOCKS)
        blocks = [runs[start : start + size] for start in runs[::size]]
        with Workers(*self._places) as workers:
            found = workers.map(partial(self._job, decision), blocks, len(blocks))
            for run, (value, is_feasible, has_drawn) in enumerate(found):
                values[run] = value
                feasible[run] = is_feasible
                drew = drew or has_drawn
                if self._progress:
                    self._progress(Progress("Simulating", run + 1, self._count))
        if not drew:
            raise InputError(
                "The simulator did not draw from the rng that it was given, so its runs may repeat each "
                "other and no seed controls them. Draw from rng, or seed it with int(rng.integers(2**32))."
            )
        result = Evaluation(
            dependence=SamplingError(),
            values=values,
            weights=np.full(self._count, 1 / self._count),
            feasible=feasible,
            exact=False,
            confidence=self._confidence,
        )
        return result.under(self._risk, self._maximize)


def _runs(
    simulator: Simulator,
    entropy: list[int],
    observe: Any,
    decision: Decision,
    block: range,
    context: RunContext,
) -> Iterator[tuple[float, bool, bool]]:
    """Each run's value, whether it was feasible, and whether any so far drew from its generator."""
    drew = False
    for run in block:
        context.report(Progress("Simulating", run))
        rng = np.random.default_rng([*entropy, run])
        before = None if drew else position(rng)
        value, feasible = observe(simulator(decision, rng), run)
        drew = drew or position(rng) != before
        yield value, feasible, drew


def _observation(
    worst: float, failure: float, risk: Risk | None, result: Any, run: int
) -> tuple[float, bool]:
    what = f"The simulator's values in run {run}"
    if result is None or not np.size(result) or np.squeeze(result).ndim > 1:
        raise InputError(f"{what} must be a number or a flat list of numbers, not {result!r}.")
    if risk and np.size(result) > 1:
        raise InputError(f"{what} must be one outcome, because their mean would hide the risk.")
    failed = np.ravel(result) == worst
    values = finite_numbers(np.where(failed, 0, np.ravel(result)) if failed.any() else result, what).ravel()
    return float(np.where(failed, failure, values).mean()), not failed.any()
