from leopt.solvers.separable.method import Separable

__all__ = ["Separable"]
