"""Reads a Problem's arrays as its docstring defines them, with none of leopt's solvers."""

import cvxpy as cp
import numpy as np
import pytest


def dense(matrix, xi):
    assert len(set(zip(matrix.row, matrix.column, strict=True))) == len(matrix.row)
    values = np.zeros(matrix.shape)
    values[matrix.row, matrix.column] = matrix.values.at(xi)
    return values


def within(value, lower, upper):
    equal = lower == upper
    below, above = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal
    limits = value[equal] == lower[equal], value[below] >= lower[below], value[above] <= upper[above]
    return [limit for limit in limits if limit.size]


def stage_parts(stage, xi, linked=0):
    """A stage's variables, cost and constraints. One spare variable keeps an empty stage well formed."""
    size = stage.variables.size
    marks = (np.flatnonzero(stage.integer),) if stage.integer.any() else False
    z = cp.Variable(size + 1, integer=marks)
    constraints = within(z, np.append(stage.lower.at(xi), 0), np.append(stage.upper.at(xi), 0))
    if stage.constraints.size:
        activity = np.pad(dense(stage.matrix, xi), ((0, 0), (0, 1))) @ z + linked
        lower, upper = stage.row_lower.at(xi), stage.row_upper.at(xi)
        for cone in stage.cones:
            assert np.isinf(upper[cone.rows]).all()
            s = activity[cone.rows] - lower[cone.rows]
            lower[cone.rows] = -np.inf
            if cone.kind == "second_order":
                constraints.append(cp.SOC(s[0], s[1:]))
            elif cone.kind == "rotated":
                constraints.append(cp.SOC(s[0] + s[1], cp.hstack([s[0] - s[1], 2 * s[2:]])))
            elif cone.kind == "exponential":
                constraints.append(cp.ExpCone(s[0], s[1], s[2]))
            else:
                constraints.append(cp.PowCone3D(s[0], s[1], s[2], cone.exponent))
        constraints += within(activity, lower, upper)
    return z, np.append(stage.cost.at(xi), 0) @ z, constraints


def solved(model):
    model.solve(solver=cp.HIGHS if model.is_mixed_integer() else cp.CLARABEL, canon_backend="SCIPY")
    assert model.status in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE)
    return model.value


def check_invariants(problem):
    first = problem.first
    certain = first.lower, first.upper, first.row_lower, first.row_upper, first.matrix.values
    assert not any(vector.is_uncertain for vector in certain)
    decided = problem.decisions.size
    assert problem.first.variables.blocks[: len(problem.decisions.blocks)] == problem.decisions.blocks
    assert (first.cost.slot < decided).all()
    assert (problem.technology.column < decided).all()
    for stage in (first, problem.second):
        assert len(set(stage.variables.names)) == stage.variables.size == stage.matrix.shape[1]
        assert len(set(stage.constraints.names)) == stage.constraints.size == stage.matrix.shape[0]
        for vector in (stage.lower, stage.upper, stage.row_lower, stage.row_upper):
            assert np.isfinite(vector.base[vector.slot]).all()


def optimum(problem, scenarios):
    """The optimal mean over equally likely rows of ξ, in the user's sense."""
    check_invariants(problem)
    scenarios = np.array(scenarios, dtype=float).reshape(len(scenarios), -1)
    x, cost, constraints = stage_parts(problem.first, scenarios.mean(axis=0))
    for xi in scenarios:
        linked = (
            np.pad(dense(problem.technology, xi), ((0, 0), (0, 1))) @ x
            if problem.second.constraints.size
            else 0
        )
        _, recourse, own = stage_parts(problem.second, xi, linked)
        cost, constraints = cost + (recourse + problem.offset.at(xi)[0]) / len(scenarios), constraints + own
    return problem.sign * solved(cp.Problem(cp.Minimize(cost), constraints))


def extensive(build, scenarios):
    """What CVXPY finds when `build(xi)` gives each scenario's model, with numbers for the parameters."""
    models = [build(cp.Constant(xi)) for xi in scenarios]
    mean = sum(model.objective.expr for model in models) / len(models)
    return solved(
        cp.Problem(type(models[0].objective)(mean), [c for model in models for c in model.constraints])
    )


def close(value):
    return pytest.approx(value, rel=2e-5, abs=2e-5)
