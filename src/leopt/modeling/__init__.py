"""From a modeling language to a `Problem`."""

from typing import TYPE_CHECKING, Any

from leopt.modeling.pyo.reader import from_pyomo

if TYPE_CHECKING:
    from leopt.modeling.cvx.reader import from_cvxpy

__all__ = ["from_cvxpy", "from_pyomo"]


def __getattr__(name: str) -> Any:
    """A worker that unpickles a `Problem` imports this package, and should not wait for CVXPY."""
    if name != "from_cvxpy":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from leopt.modeling.cvx.reader import from_cvxpy

    return from_cvxpy
