"""Which method solves an instance."""

from __future__ import annotations

from leopt.core import InputError, SolverError
from leopt.solvers.extensive import MOST_SIZE, Extensive
from leopt.solvers.instance import Instance, Method, Result, Settings
from leopt.solvers.lshaped import LShaped
from leopt.solvers.recourse import kernel_pays

_FEW_SCENARIOS = 12
_TINY = 4_000  # a size at which the extensive form beats even a loaded kernel


def named_method(method: str | Method) -> Method | None:
    """None for "auto"."""
    by_name: dict[str, Method | None] = {"auto": None, "extensive": Extensive(), "lshaped": LShaped()}
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    if isinstance(method, str) and method in by_name:
        return by_name[method]
    raise InputError(f"There is no method {method!r}. Choose from {', '.join(map(repr, by_name))}.")


def _candidates(instance: Instance, settings: Settings) -> list[Method]:
    problem = instance.problem
    decomposes = problem.first.is_linear and problem.second.is_linear and len(instance) > _FEW_SCENARIOS
    if decomposes and instance.size > _TINY and kernel_pays(instance.size, settings.repeats):
        return [LShaped(), Extensive()] if instance.size <= MOST_SIZE else [LShaped()]
    return [Extensive()]


def run(method: Method | None, instance: Instance, settings: Settings) -> tuple[str, Result]:
    """The name and result of `method` or, for None, of the fastest that suits. If that fails, the next is tried."""
    first, *others = [method] if method else _candidates(instance, settings)
    try:
        return first.name, first.run(instance, settings)
    except KeyboardInterrupt:
        return first.name, Result("interrupted")
    except SolverError:
        if not others:
            raise
        return run(others[0], instance, settings)
