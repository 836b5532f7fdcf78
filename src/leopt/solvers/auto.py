"""Which method solves an instance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leopt.backends.program import stop_status
from leopt.core import InputError, Problem, SolverError
from leopt.solvers.extensive.method import MAX_SIZE, Extensive, has_too_many_integers
from leopt.solvers.instance import Instance, Method, Result, Settings, StalledError
from leopt.solvers.lshaped.method import LShaped, obstacle
from leopt.solvers.recourse import Components, kernel_pays
from leopt.solvers.sd.method import StochasticDecomposition
from leopt.solvers.separable.method import NotSeparableError, Separable

_FEW_SCENARIOS = 12
_TINY = 2_000  # a size at which nothing beats the extensive form
_CONIC_WIDTH = 4_000
_FEW_DIRECTIONS = 80
_EFFORT_A_DIRECTION = 2_000


def named_method(method: str | Method) -> Method | None:
    """None for "auto"."""
    by_name: dict[str, Method | None] = {"auto": None} | {
        one.name: one for one in (Extensive(), LShaped(), Separable(), StochasticDecomposition())
    }
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    if isinstance(method, str) and method in by_name:
        return by_name[method]
    raise InputError(f"There is no method {method!r}. Choose from {', '.join(map(repr, by_name))}.")


def _dimension(problem: Problem, parts: Components) -> int:
    """In how many directions the decision moves the component that it moves in most."""
    rows = np.bincount(parts.of_row[np.unique(problem.technology.row)], minlength=parts.count)
    return int(np.minimum(rows, np.diff(parts.link_start)).max())


def _cuts_pay(instance: Instance, settings: Settings) -> bool:
    problem = instance.problem
    if problem.second.integer.any() or (problem.first.cones and problem.has_integers):
        return True
    # A master on Clarabel takes as long as a fair extensive form, and longer the more variables cuts hold.
    if problem.first.cones and instance.effort < _CONIC_WIDTH * instance.linked.sum():
        return False
    if not kernel_pays(instance.effort, settings.repeats):
        return False
    parts = Components.find(problem)
    # With many directions and few scenarios, cuts take hundreds of passes under an ever larger master.
    if instance.effort < _EFFORT_A_DIRECTION * (_dimension(problem, parts) - _FEW_DIRECTIONS):
        return False
    # A risk measure ties the components together, and cuts then need several scenarios for each.
    return not (instance.risk and parts.count > len(instance) / 2)


def _candidates(instance: Instance, settings: Settings) -> Iterator[tuple[Method, Settings]]:
    """The methods to try, fastest first."""
    is_split_worthwhile = len(instance) > _FEW_SCENARIOS and instance.size > _TINY
    if is_split_worthwhile:
        yield Separable(), settings
    has_fallback = instance.size <= MAX_SIZE and not has_too_many_integers(instance)
    if (not has_fallback or (is_split_worthwhile and _cuts_pay(instance, settings))) and not obstacle(
        instance
    ):
        # With cones, the extensive form would be the same tree with larger nodes.
        yield LShaped(), replace(settings, has_fallback=has_fallback and not instance.problem.first.cones)
        if not has_fallback:
            return
    yield Extensive(), settings


def alternatives(instance: Instance, tried: str) -> Iterator[Method]:
    """The general methods that can take over where the result of `tried` did not stand."""
    if tried != Extensive.name and instance.size <= MAX_SIZE and not has_too_many_integers(instance):
        yield Extensive()
    if tried != LShaped.name and not obstacle(instance) and not instance.problem.chance:
        yield LShaped()


def _with_earlier(result: Result, earlier: Result) -> Result:
    """A run that was stopped keeps the decision and the bound of the one before, where those are better."""
    if result.status == "optimal":
        return result
    best = min(result, earlier, key=lambda one: one.objective)
    return replace(best, status=result.status, bound=max(result.bound, earlier.bound))


def run(method: Method | None, instance: Instance, settings: Settings) -> tuple[str, Result]:
    """The name and result of `method` or, for None, of the first that suits and does not fail."""
    earlier = Result("limit")
    for candidate, own in [(method, settings)] if method else _candidates(instance, settings):
        try:
            result = candidate.run(instance, own)
        except (TimeoutError, KeyboardInterrupt) as stop:
            result = Result(stop_status(stop))
        except (SolverError, NotSeparableError) as error:
            failure = error
            earlier = error.result if isinstance(error, StalledError) else earlier
            continue
        return candidate.name, _with_earlier(result, earlier) if earlier.iterations else result
    raise StalledError(earlier, str(failure)) if earlier.iterations else failure
