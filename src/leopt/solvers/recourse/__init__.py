"""Second-stage solves, which every method and `evaluate` share."""

from leopt.solvers.recourse.components import INFEASIBLE, OPTIMAL, UNBOUNDED, Answers, Components
from leopt.solvers.recourse.oracle import KERNEL_PAYS, Engine, Recourse

__all__ = ["INFEASIBLE", "KERNEL_PAYS", "OPTIMAL", "UNBOUNDED", "Answers", "Components", "Engine", "Recourse"]
