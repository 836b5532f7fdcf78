"""The methods that can be given by name."""

from __future__ import annotations

from typing import Any

from leopt.core import InputError
from leopt.solvers.auto import Auto
from leopt.solvers.extensive.method import Extensive
from leopt.solvers.lshaped.method import LShaped
from leopt.solvers.method import Method, Result
from leopt.solvers.sd.method import StochasticDecomposition
from leopt.solvers.separable.method import Separable

METHODS: dict[str, Method] = {
    method.name: method for method in (Auto(), Extensive(), LShaped(), Separable(), StochasticDecomposition())
}


class _Undeclared(Method):
    """An object that has only `name` and `run`."""

    def __init__(self, method: Any) -> None:
        self.name = method.name
        self._method = method

    def run(self, instance: Any, settings: Any) -> Result:
        result: Result = self._method.run(instance, settings)
        return result


def named_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    if hasattr(method, "name") and hasattr(method, "run") and not isinstance(method, type):
        return _Undeclared(method)
    raise InputError(f"There is no method {method!r}.", hint=f"Choose from {', '.join(map(repr, METHODS))}.")
