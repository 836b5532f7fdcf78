"""From a modeling language to a `Problem`."""

from leopt.modeling.cvx.reader import from_cvxpy

__all__ = ["from_cvxpy"]
