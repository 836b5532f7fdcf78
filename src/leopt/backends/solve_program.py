"""Hands a program to the free solver that suits it."""

import math
from typing import Any

from leopt.backends.linear import solve_linear
from leopt.backends.mixed_integer import solve_mixed_integer
from leopt.core import Floats, SolverError
from leopt.core.program import FEASIBILITY, Answer, Program


def solve_program(
    program: Program,
    tolerance: float = 1e-7,
    deadline: float = math.inf,
    near: Floats | None = None,
    feasibility: float = FEASIBILITY,
    start: Floats | None = None,
    **highs: Any,
) -> Answer:
    """A checked answer. "unbounded" means that the program is feasible too.

    `near` is a point of about the optimum's size, which saves Clarabel a search for the right scale.
    A program that is infeasible by less than `feasibility` counts as feasible.
    `start` holds the leading variables of a good point, for a linear search with integers to begin from.
    """
    if program.cones and len(program.cost):
        from leopt.backends.conic import solve_conic  # they load SciPy
        from leopt.backends.mixed_conic import solve_mixed_conic

        solve = solve_mixed_conic if program.integer.any() else solve_conic
        answer = solve(program, tolerance, deadline, near)
    elif program.integer.any():
        answer = solve_mixed_integer(program, tolerance, deadline, feasibility, start, **highs)
    else:
        answer = solve_linear(program, tolerance, deadline, feasibility, **highs)
    if answer.status != "unbounded" or not program.cost.any():
        return answer
    any_point = solve_program(program.without_cost(), tolerance, deadline, feasibility=feasibility)
    return answer if any_point.status == "optimal" else Answer(any_point.status)


def solve_with_duals(program: Program) -> Answer:
    """An optimum comes with `duals`: its slope in each row's limit, with the integers held where they are."""
    answer = solve_program(program).finished()
    if answer.z is None or answer.duals is not None:
        return answer
    held = solve_program(program.fixing(program.integer, answer.z[program.integer])).finished()
    if held.z is None:
        raise SolverError("The solver found no optimum with the integer variables held at their values.")
    return held
