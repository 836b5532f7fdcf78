"""Exact training by the linear programming reformulation, which is solved in its dual form.

That has one point `z_i` of the feasible set for each row. It minimizes their mean cost at `2 mean - ξ_i`,
while their subgradient stays one that the penalty balances. The model is the multipliers of those rows.
HiGHS solves it for lasso or no penalty. A ridge penalty makes it quadratic, and then Clarabel does.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from leopt.backends.conic import run_clarabel
from leopt.backends.solve_program import solve_program
from leopt.core import Floats, InputError, Integers, SolverError
from leopt.core.program import Program
from leopt.spo.linear import Model, Standardized
from leopt.spo.oracle import LinearOracle

MAX_COEFFICIENTS = 2_000_000  # a round figure, beyond which subgradient steps are the practical way
_TOLERANCE = 1e-5  # relative, between the trained model's own loss and the program's bound
_ADVICE = "Use method='subgradient'."


def check_size(oracle: LinearOracle, width: int) -> None:
    size = len(oracle.group) * (len(oracle.programs[0].value) + len(oracle.terms.slot) * (width + 1))
    if size > MAX_COEFFICIENTS:
        raise InputError(
            f"The exact program would have {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
            + _ADVICE
        )


def _side_by_side(programs: list[Program], cost: Floats) -> Program:
    one = programs[0]
    copy = np.arange(len(programs))[:, None]
    rows = len(one.row_lower)
    columns = len(one.cost)
    joined: dict[str, Any] = {
        part: np.concatenate([getattr(program, part) for program in programs])
        for part in ("lower", "upper", "integer", "value", "row_lower", "row_upper")
    }
    cones = tuple(
        cone._replace(rows=cone.rows + rows * i) for i in range(len(programs)) for cone in one.cones
    )
    row = (one.row + rows * copy).ravel()
    column = (one.column + columns * copy).ravel()
    return Program(cost.ravel(), row=row, column=column, cones=cones, **joined)


def _balance(data: Standardized) -> sparse.coo_array:
    """The map from all the points to their cost's derivative in each weight, and then in each intercept."""
    oracle = data.surrogate.oracle
    (count, series, width) = data.features.shape
    slot = oracle.terms.slot
    entry = oracle.terms.entry
    columns = len(oracle.terms)
    outputs = oracle.entries // series
    factors = np.concatenate([data.features[:, entry % series], np.ones((count, len(entry), 1))], axis=2)
    value = factors * (oracle.coefficients[oracle.group] * 2 * data.scale[entry] / data.loss_unit)[..., None]
    row = np.column_stack([np.arange(width) * outputs + (entry // series)[:, None], width * outputs + entry])
    column = (columns * np.arange(count)[:, None] + slot)[..., None]
    places = tuple(np.broadcast_to(index, value.shape).ravel() for index in (row, column))
    matrix = sparse.coo_array((value.ravel(), places), (width * outputs + oracle.entries, count * columns))
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def train(data: Standardized, is_lasso: bool, alpha: float) -> Model:
    """The model in standardized units."""
    surrogate = data.surrogate
    (count, _, width) = data.features.shape
    oracle = surrogate.oracle
    balance = _balance(data)
    cost = oracle.costs(oracle.every_row, 2 * data.mean - surrogate.outcomes) / data.loss_unit
    program = _side_by_side([oracle.programs[group] for group in oracle.group], cost)
    target = balance @ surrogate.best.ravel()
    weights = balance.shape[0] - oracle.entries
    slack = np.where(np.arange(len(target)) < weights, count * alpha * is_lasso, 0.0)
    first = len(program.row_lower)
    program = program.with_entries(balance.row, balance.col, balance.data, target - slack)
    program.row_upper[first:] = target + slack
    ridge = count * alpha * (not is_lasso)
    least, duals = _solved(program, first + np.arange(weights if ridge else 0), ridge)
    multipliers = 0.0 - duals[first:]
    model = Model(multipliers[:weights].reshape(width, -1), multipliers[weights:])

    losses = surrogate.at(oracle.every_row, data.mean + data.scale * model.predict(data.features))[0]
    penalty = abs(model.weights).sum() if is_lasso else (model.weights**2).sum() / 2
    objective = losses.mean() / data.loss_unit + alpha * penalty
    bound = (float(program.cost @ surrogate.best.ravel()) - least) / count
    if not abs(objective - bound) <= _TOLERANCE * (objective + abs(least) / count + 1):
        raise SolverError(
            f"The exact program's solution misses its bound: {objective:g} and {bound:g}. {_ADVICE}"
        )
    return model


def _solved(program: Program, elastic: Integers, ridge: float) -> tuple[float, Floats]:
    """The optimum and duals. Each `elastic` row may give way by `ridge u`, at the price `ridge u² / 2`."""
    if not len(elastic):
        answer = solve_program(program, _TOLERANCE / 10, solver="ipm").finished()
        if answer.duals is None:
            raise SolverError(f"The exact program was found {answer.status}. {_ADVICE}")
        return answer.objective, answer.duals
    columns = len(program.cost)
    prices = np.full(len(elastic), ridge)
    program = replace(
        program.with_columns(0 * prices),
        row=np.append(program.row, elastic),
        column=np.append(program.column, columns + np.arange(len(elastic))),
        value=np.append(program.value, prices),
    )
    found, duals = run_clarabel(program, 1e-8, math.inf, np.append(np.zeros(columns), prices))
    return found.obj_val, duals
