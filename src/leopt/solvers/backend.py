"""Hands a program to the free solver that suits it."""

from __future__ import annotations

import math
from typing import Any

from leopt.solvers.highs import solve_linear
from leopt.solvers.program import Answer, Program


def solve_program(
    program: Program, tolerance: float = 1e-7, deadline: float = math.inf, **highs: Any
) -> Answer:
    """A checked answer. "unbounded" means that the program is feasible too."""
    if program.cones and len(program.cost):
        from leopt.solvers.conic import solve_conic

        answer = solve_conic(program, tolerance, deadline)
    else:
        answer = solve_linear(program, tolerance, deadline, **highs)
    if answer.status != "unbounded" or not program.cost.any():
        return answer
    feasibility = solve_program(program.without_cost(), tolerance, deadline)
    return answer if feasibility.status == "optimal" else Answer(feasibility.status)
