"""Checks of the arguments that `solve` and `evaluate` share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from leopt.core import InputError, Problem, Scenarios, as_distribution
from leopt.core.distributions.base import fits_in_memory
from leopt.core.multistage.multistage import Multistage


def checked_problem(problem: Any) -> Problem:
    if isinstance(problem, Multistage):
        raise InputError(
            "This takes a two-stage problem, but it got a Multistage. Use leopt.solve for a policy, and "
            "policy.simulate to score it. For one period alone, pass its problem(t)."
        )
    if not isinstance(problem, Problem):
        raise InputError(
            f"Expected a leopt.Problem, but got a {type(problem).__module__}.{type(problem).__name__}. "
            "Build one with leopt.from_cvxpy or leopt.read_smps."
        )
    return problem


def bound_problem(problem: Any, known: Any, solution: Any = None) -> Problem:
    """If `solution` is a result, the known data that it was made for hold unless `known` replaces them."""
    problem = checked_problem(problem)
    own = getattr(solution, "known", None)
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


def plain_known(problem: Problem) -> dict[str, Any]:
    """The known data for a result to echo."""
    return {name: value.copy() if value.ndim else float(value) for name, value in problem.known.items()}
