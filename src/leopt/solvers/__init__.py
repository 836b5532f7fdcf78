"""Methods that solve and evaluate two-stage programs. They know nothing of learning."""

from leopt.solvers.evaluation import evaluate, evaluate_each
from leopt.solvers.extensive import Extensive
from leopt.solvers.lshaped import LShaped
from leopt.solvers.many import solve_each
from leopt.solvers.separable import Separable
from leopt.solvers.solving import solve

__all__ = ["Extensive", "LShaped", "Separable", "evaluate", "evaluate_each", "solve", "solve_each"]
