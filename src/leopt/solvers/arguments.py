"""Checks of the arguments that `solve` and `evaluate` share."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from leopt.core import InputError, Problem, Scenarios, as_distribution
from leopt.core.distribution import fits_in_memory


def checked_problem(problem: Any) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(
            f"Expected a leopt.Problem, but got a {type(problem).__module__}.{type(problem).__name__}. "
            "Build one with leopt.from_cvxpy or leopt.read_smps."
        )
    return problem


def bound_problem(problem: Any, known: Any, solution: Any = None) -> Problem:
    """If `solution` is a result, the known data that it was made for hold unless `known` replaces them."""
    problem, own = checked_problem(problem), getattr(solution, "known", None)
    if isinstance(own, Mapping) and isinstance(known, Mapping | None):
        settable = {block.name for block in problem.parameters.blocks}
        known = {name: value for name, value in own.items() if name in settable} | dict(known or {})
    return problem.given(known)


def listed_scenarios(distribution: Any, check: Callable[[int], None] | None = None) -> Scenarios:
    """`check` may refuse the number of scenarios before they take any memory."""
    source = as_distribution(distribution)
    if check and not isinstance(source, Scenarios) and fits_in_memory(source.size, source.dimension):
        check(int(source.size))
    return source.enumerate()


def threads(n_jobs: Any) -> int:
    """As in joblib: None is one, -1 is every core, and -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of threads, or -1 for one per core, not {n_jobs!r}.")
    cores = os.cpu_count() or 1
    return min(int(n_jobs), 4 * cores) if int(n_jobs) > 0 else max(cores + 1 + int(n_jobs), 1)


def plain_known(problem: Problem) -> dict[str, Any]:
    """The known data for a result to echo."""
    return {name: value.copy() if value.ndim else float(value) for name, value in problem.known.items()}
