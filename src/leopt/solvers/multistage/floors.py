"""Lower bounds on a step's own cost in any state, from which the cost-to-go gets its first bound."""

from __future__ import annotations

import math

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Affine, Floats, Integers
from leopt.core.program import Program, extensive_form
from leopt.solvers.multistage.steps import Step


def least_cost(step: Step, outcomes: Floats) -> float:
    """From the bounds of the variables alone. It is often minus infinity."""
    problem = step.problem
    least = float(_ends(problem.offset, outcomes).min())
    for stage in problem.first, problem.second:
        costs = _ends(stage.cost, outcomes)
        ends = np.where(costs > 0, stage.lower.base, np.where(costs < 0, stage.upper.base, 0.0))
        least += float((costs * ends).min(axis=0).sum())
    return least


def least_cost_by_intervals(step: Step, outcomes: Floats) -> float:
    """From one program, in which each uncertain coefficient is as favourable as any outcome makes it."""
    problem = step.problem
    second = problem.second
    lower = np.r_[problem.first.lower.base, _ends(second.lower, outcomes)[0]]
    upper = np.r_[problem.first.upper.base, _ends(second.upper, outcomes)[1]]

    def favourable(ends: Floats, columns: Integers | slice) -> Floats:
        """The coefficients that make their terms least. NaN where that depends on the variable's sign."""
        is_low = (lower[columns] >= 0) | (ends[0] == ends[1])
        return np.where(is_low, ends[0], np.where(upper[columns] <= 0, ends[1], np.nan))

    cost = favourable(_ends(Affine.join([problem.first.cost, second.cost]), outcomes), slice(None))
    if np.isnan(cost).any():
        return -math.inf
    count = len(second.row_lower)
    row = np.r_[problem.technology.row, second.matrix.row]
    column = np.r_[problem.technology.column, step.incoming + second.matrix.column]
    values = _ends(Affine.join([problem.technology.values, second.matrix.values]), outcomes)
    # Each row becomes two upper limits. One that cannot be relaxed is left out, as cones are.
    value = np.r_[favourable(values, column), favourable(-values[::-1], column)]
    limits = np.r_[_ends(second.row_upper, outcomes)[1], -_ends(second.row_lower, outcomes)[0]]
    row = np.r_[row, count + row]
    limits[row[np.isnan(value)]] = math.inf
    for cone in second.cones:
        limits[count + cone.rows] = math.inf
    program = Program(
        cost=cost,
        lower=lower,
        upper=upper,
        integer=np.zeros(len(cost), bool),
        row=row,
        column=np.tile(column, 2),
        value=np.nan_to_num(value),
        row_lower=np.full(2 * count, -math.inf),
        row_upper=limits,
        offset=float(_ends(problem.offset, outcomes).min()),
    )
    answer = solve_program(program).finished()
    return answer.objective if answer.status == "optimal" else -math.inf


def least_cost_by_program(step: Step, outcomes: Floats) -> float:
    """With the state free within its range, and the rows in force."""
    least = math.inf
    for outcome in np.unique(outcomes, axis=0):
        answer = solve_program(extensive_form(step.problem, outcome[None], np.ones(1)).relaxed()).finished()
        if answer.status == "unbounded":
            return -math.inf
        least = min(least, answer.objective)
    return least if least < math.inf else 0.0  # no state is feasible, which training then explains


def _ends(vector: Affine, outcomes: Floats) -> Floats:
    """A row of the least values, and one of the greatest."""
    values = vector.at(outcomes) if vector.is_uncertain else vector.base[None]
    return np.array([values.min(axis=0), values.max(axis=0)])
