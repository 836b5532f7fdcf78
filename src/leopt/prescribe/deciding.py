"""The steps of a `Prescriber`'s decisions, which `compare` and `backtest` also take one by one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import (
    Booleans,
    Floats,
    InfeasibleError,
    InputError,
    LeoptError,
    ModelError,
    Problem,
    Reporter,
    Scenarios,
    Solution,
    SolverError,
    located,
)
from leopt.core.arguments import check_choice, number
from leopt.data.columns import positions_by
from leopt.data.known import KnownData
from leopt.forecast.fitted import as_forecaster
from leopt.forecast.regression.pooling import POOLINGS
from leopt.prescribe.plan import Plan
from leopt.prescribe.reduce_scenarios import Reduction, solve_reduced
from leopt.solvers.batch import solve_each
from leopt.solvers.evaluate import evaluate_each

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber


def check_planner(planner: Prescriber) -> None:
    if not isinstance(planner.problem, Problem):
        raise InputError(
            f"problem must come from leopt.from_cvxpy or leopt.read_smps, but it is a "
            f"{type(planner.problem).__module__}.{type(planner.problem).__name__}."
        )
    if isinstance(planner.forecaster, type) or not hasattr(planner.forecaster, "distribution"):
        raise InputError(
            "forecaster must be one such as Empirical(), PointForecast(regressor) or "
            f"Residuals(regressor), not {planner.forecaster!r}."
        )
    if planner.controls is not None and not isinstance(planner.controls, Mapping):
        raise InputError(f"controls must map columns to first-stage variables, not {planner.controls!r}.")
    if planner.controls and (reason := as_forecaster(planner.forecaster).tags.why_no_controls):
        raise ModelError(
            f"{type(planner.forecaster).__name__} cannot be used with controls: {reason}. Use Residuals or "
            "RandomCoefficients, with a regression that is linear in the controls."
        )
    check_choice("pooling", planner.pooling, POOLINGS)
    if planner.max_scenarios is not None:
        Reduction(planner.max_scenarios)
        planner.problem.refuse_chance("max_scenarios", "fewer scenarios would misplace its tail.")
    _solve(planner, (), 0)


@contextmanager
def error_context(place: str) -> Iterator[None]:
    """Say where any error arose, also one from the user's own code."""
    try:
        with located(place):
            yield
    except LeoptError:
        raise
    except Exception as error:
        error.add_note(f"{place} raised this.")
        raise


def solve_rows(planner: Prescriber, plan: Plan, progress: Reporter | None = None) -> Floats:
    """A decision for every row of the plan, to be scored."""
    plan.gather(solutions(planner, plan), progress)
    if (undecided := np.isnan(plan.decisions).any(axis=1)).any():
        row = plan.to_frame().index[undecided.argmax()]
        raise SolverError(f"Row {row} has no decision to score: time_limit ran out before one was found.")
    return plan.decisions


def realized_costs(
    known: KnownData, decisions: Floats, outcomes: Floats, price: float | None, n_jobs: int | None = 1
) -> tuple[Floats, Booleans, Booleans]:
    """Each row's decision in its `(n, draws, k)` outcomes: the costs, feasibility and violations, flat.

    `price` is the cost of an infeasible one. Violations have a column for each chance constraint.
    """
    problem = known.problem(known.group[0])
    _, draws, size = outcomes.shape
    price = None if price is None else number("infeasible_cost", price, -math.inf)
    costs = np.full(outcomes.shape[:2], math.inf if price is None else price, float)
    feasible = np.zeros(costs.shape, bool)
    violated = np.ones((*costs.shape, len(problem.chance)), bool)
    waiting = positions_by(known.group)
    while waiting:
        group, rows = waiting.pop()
        pairs = decisions[rows].repeat(draws, axis=0), outcomes[rows].reshape(len(rows) * draws, size)
        try:
            found = evaluate_each(known.problem(group), *pairs, infeasible_cost=price, n_jobs=n_jobs)
        except InfeasibleError:  # a decision breaks the first stage: find which
            waiting += [(group, half) for half in np.array_split(rows, 2) if len(rows) > 1]
        else:
            costs[rows] = problem.sign * found.values.reshape(-1, draws)
            feasible[rows] = found.feasible.reshape(-1, draws)
            violated[rows] = np.asarray(found.violated).reshape(violated[rows].shape)
    return costs.ravel(), feasible.ravel(), np.concatenate(violated)


def solutions(planner: Prescriber, plan: Plan) -> Iterator[Solution]:
    programs = plan.programs
    if planner.max_scenarios is None:
        return _solve(planner, programs, len(programs))
    plan.reduced = np.full(len(programs), np.nan)
    return solve_reduced(
        programs, len(programs), planner.max_scenarios, partial(_solve, planner), plan.reduced
    )


def _solve(
    planner: Prescriber, programs: Iterable[tuple[Problem, Scenarios]], count: int
) -> Iterator[Solution]:
    options: dict[str, Any] = {
        name: getattr(planner, name)
        for name in ("method", "risk", "tolerance", "time_limit", "n_jobs", "client")
    }
    return solve_each(programs, count, **options)
