"""The steps of a `Prescriber`'s decisions, which `compare` and `backtest` also take one by one."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from leopt.core import (
    Floats,
    InputError,
    LeoptError,
    ModelError,
    Problem,
    Reporter,
    Solution,
    SolverError,
    located,
)
from leopt.core.arguments import check_choice
from leopt.core.multistage.multistage import Multistage
from leopt.forecast.fitted import as_forecaster, or_default
from leopt.forecast.regression.pooling import POOLINGS
from leopt.prescribe.multistage.settings import check_multistage
from leopt.prescribe.plan import Plan
from leopt.prescribe.reduce_scenarios import Reduction
from leopt.prescribe.solving import Solving
from leopt.solvers.registry import named_method

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber


def check_planner(planner: Prescriber) -> None:
    if not isinstance(planner.problem, Problem | Multistage):
        raise InputError(
            f"problem must come from leopt.from_cvxpy or leopt.read_smps, but it is a "
            f"{type(planner.problem).__module__}.{type(planner.problem).__name__}."
        )
    if isinstance(planner.forecaster, type) or not hasattr(or_default(planner.forecaster), "distribution"):
        raise InputError(
            "forecaster must be one such as Empirical(), PointForecast(regressor) or "
            f"Residuals(regressor), not {planner.forecaster!r}."
        )
    if isinstance(planner.problem, Multistage):
        check_multistage(planner)
        return
    if planner.controls is not None and not isinstance(planner.controls, Mapping):
        raise InputError(
            f"controls must map columns to variables or known parameters, not {planner.controls!r}."
        )
    if planner.controls and (tags := as_forecaster(planner.forecaster).tags).is_path:
        raise ModelError(
            f"{type(planner.forecaster).__name__} cannot be used with controls: "
            f"{tags.why_no_controls or 'it forecasts a path'}. Use one of single rows, like Residuals."
        )
    check_choice("pooling", planner.pooling, POOLINGS)
    if planner.max_scenarios is not None:
        Reduction(planner.max_scenarios)
        planner.problem.refuse_chance("max_scenarios", "fewer scenarios would misplace its tail.")
        planner.problem.refuse_limits("max_scenarios", "it would be met on the kept scenarios alone.")
    replace(Solving.of(planner), max_scenarios=None).each((), 0, np.zeros(0))  # refuses a bad option
    if named_method(planner.method).draws_samples:
        planner.problem.refuse_chance("A method that draws its own sample", "it has no fixed scenarios.")
        planner.problem.refuse_limits("A method that draws its own sample", "it has no fixed scenarios.")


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


def solve_unsteered(planner: Prescriber, plan: Plan, progress: Reporter | None = None) -> Floats:
    """For `outlook`, which plays the cheapest second stage in every outcome."""
    decisions = solve_rows(planner, plan, progress)
    if any(plan.steerings):
        planner.problem.refuse_limits(
            "outlook", "the second stage gives up cost for it, at prices that each forecast sets anew."
        )
    return decisions


def solutions(planner: Prescriber, plan: Plan) -> Iterator[Solution]:
    reduced = np.full(len(plan.programs), np.nan)
    if planner.max_scenarios is not None:
        plan.reduced = reduced
    return plan.programs.solutions(Solving.of(planner, planner.adapter_.evidence), reduced)
