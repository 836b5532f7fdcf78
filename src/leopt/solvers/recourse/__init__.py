"""Second-stage solves, which every method and `evaluate` share."""

from leopt.solvers.recourse.components import INFEASIBLE, OPTIMAL, UNBOUNDED, Answers, Components
from leopt.solvers.recourse.oracle import Engine, Oracle, Recourse, kernel_pays
from leopt.solvers.recourse.remote import lasting_recourse

__all__ = [
    "INFEASIBLE",
    "OPTIMAL",
    "UNBOUNDED",
    "Answers",
    "Components",
    "Engine",
    "Oracle",
    "Recourse",
    "kernel_pays",
    "lasting_recourse",
]
