"""Lower bounds on a step's own cost in any state, from which the cost-to-go gets its first bound."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leopt.backends.solve_program import solve_program
from leopt.core import Affine, Floats, Integers, SolverError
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
    try:
        answer = solve_program(program).finished()
    except SolverError:  # training can do without a floor
        return -math.inf
    return answer.objective if answer.status == "optimal" else -math.inf


def least_cost_of_period(steps: Sequence[Step], earlier: Sequence[Step], outcomes: Floats) -> float:
    """With the rows in force and each outcome foreseen, from any state that an `earlier` step can leave.

    Its steps go together, since one may gain without limit what the other then pays.
    """
    size = steps[0].incoming
    lower = np.min([step.problem.second.lower.base[:size] * step.units[:size] for step in earlier], axis=0)
    upper = np.max([step.problem.second.upper.base[:size] * step.units[:size] for step in earlier], axis=0)
    least = math.inf
    for outcome in np.unique(outcomes, axis=0):
        program, *later = (extensive_form(step.problem, outcome[None], np.ones(1)) for step in steps)
        program = replace(
            program, lower=np.r_[lower, program.lower[size:]], upper=np.r_[upper, program.upper[size:]]
        )
        for after in later:
            program = _joined(program, steps[0], after)
        answer = solve_program(program.relaxed()).finished()
        if answer.status == "unbounded":
            return -math.inf
        least = min(least, answer.objective)
    return least if least < math.inf else 0.0  # no state is feasible, which training then explains


def _joined(before: Program, step: Step, after: Program) -> Program:
    """`after`, with the columns that `step` hands on in place of its state."""
    size = step.outgoing
    height = len(before.row_lower)
    own = np.arange(len(after.cost) - size)
    place = np.r_[step.incoming + np.arange(size), len(before.cost) + own]
    unit = np.r_[step.units[:size], np.ones(len(own))]
    cost = np.r_[before.cost, np.zeros(len(own))]
    cost[place] += after.cost * unit
    return Program(
        cost=cost,
        lower=np.r_[before.lower, after.lower[size:]],
        upper=np.r_[before.upper, after.upper[size:]],
        integer=np.zeros(len(cost), bool),
        row=np.r_[before.row, height + after.row],
        column=np.r_[before.column, place[after.column]],
        value=np.r_[before.value, after.value * unit[after.column]],
        row_lower=np.r_[before.row_lower, after.row_lower],
        row_upper=np.r_[before.row_upper, after.row_upper],
        cones=(*before.cones, *(cone._replace(rows=height + cone.rows) for cone in after.cones)),
        offset=before.offset + after.offset,
    )


def _ends(vector: Affine, outcomes: Floats) -> Floats:
    """A row of the least values, and one of the greatest."""
    values = vector.at(outcomes) if vector.is_uncertain else vector.base[None]
    return np.array([values.min(axis=0), values.max(axis=0)])
