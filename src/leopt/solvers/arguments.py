"""Checks of the arguments that `solve` and `evaluate` share."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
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
    """A result, or a row of a plan, brings the known data that it was made for. `known` replaces them."""
    problem = checked_problem(problem)
    if isinstance(known, Mapping | None):
        known = dict(known or {})
        known = _known_of(solution, problem.parameters.by_name.keys() - known.keys()) | known
    return problem.given(known)


def brings_known(solution: Any) -> bool:
    """Whether it is a result or a plan, and no plain decision."""
    is_plan = "known_per_row" in getattr(solution, "attrs", {})
    return is_plan or isinstance(getattr(solution, "known", None), Mapping)


def _known_of(solution: Any, names: Collection[str]) -> dict[str, Any]:
    if not brings_known(solution):
        return {}
    attrs = getattr(solution, "attrs", {})
    own = dict(attrs["known"] if "known_per_row" in attrs else solution.known)
    for name in filter(names.__contains__, attrs.get("known_per_row", ())):
        if len(own.get(name, ())) != 1:
            raise InputError(
                f"The plan has a value of {name} for each row, and this row came without its own.",
                hint=f"Pass it as a table of one row, such as plan.iloc[[0]], or give {name} in known=.",
            )
        own[name] = own[name][0]
    return {name: value for name, value in own.items() if name in names}


def listed_scenarios(distribution: Any, check: Callable[[int], None] | None = None) -> Scenarios:
    """`check` may refuse the number of scenarios before they take any memory."""
    source = as_distribution(distribution)
    if check and not isinstance(source, Scenarios) and fits_in_memory(source.size, source.dimension):
        check(int(source.size))
    return source.enumerate()


def plain_known(problem: Problem) -> dict[str, Any]:
    """The known data for a result to echo."""
    return {name: value.copy() if value.ndim else float(value) for name, value in problem.known.items()}
