"""The exact method for simple recourse."""

from leopt.solvers.separable.method import Separable

__all__ = ["Separable"]
