"""The methods that can be given by name."""

from __future__ import annotations

from leopt.core import InputError
from leopt.solvers.auto import Auto
from leopt.solvers.dual.method import DualDecomposition
from leopt.solvers.extensive.method import Extensive
from leopt.solvers.interior.method import InteriorPoint
from leopt.solvers.lshaped.method import LShaped
from leopt.solvers.method import Method
from leopt.solvers.sd.method import StochasticDecomposition
from leopt.solvers.separable.method import Separable

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        Auto(),
        Extensive(),
        LShaped(),
        InteriorPoint(),
        DualDecomposition(),
        Separable(),
        StochasticDecomposition(),
    )
}


def named_method(method: str | Method) -> Method:
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method in METHODS:
        return METHODS[method]
    raise InputError(f"There is no method {method!r}.", hint=f"Choose from {', '.join(map(repr, METHODS))}.")
