"""Which method solves an instance."""

from __future__ import annotations

from leopt.core import InputError
from leopt.solvers.extensive import Extensive
from leopt.solvers.instance import Instance, Method, Settings
from leopt.solvers.lshaped import LShaped


def named_method(method: str | Method) -> Method | None:
    """None for "auto"."""
    by_name: dict[str, Method | None] = {"auto": None, "extensive": Extensive(), "lshaped": LShaped()}
    if isinstance(method, Method) and not isinstance(method, type):
        return method
    if isinstance(method, str) and method in by_name:
        return by_name[method]
    raise InputError(f"There is no method {method!r}. Choose from {', '.join(map(repr, by_name))}.")


def choose(instance: Instance, settings: Settings) -> Method:
    return Extensive()
