"""The compiled branch and bound, against SciPy and against a list of all points."""

import math
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from integer_programs import mixed_program
from random_programs import close
from scipy.optimize import Bounds, LinearConstraint, milp

import leopt
from leopt.core.program import Program
from leopt.solvers.small_programs import solver


@pytest.fixture(scope="module")
def programs():
    return solver.SmallPrograms(math.inf, math.inf)


def program_of(cost, upper, integer, matrix, row_lower, row_upper, lower=0.0):
    row, column = np.nonzero(matrix)
    lower = lower + np.zeros(len(cost))
    return Program(cost, lower, upper, integer, row, column, matrix[row, column], row_lower, row_upper)


def small_program(seed):
    """Rows of every sense, often with slacks, and with data that are whole, in tenths, or anything."""
    rng = np.random.default_rng(seed)
    m, n = rng.integers(1, 7), rng.integers(1, 13)
    grain = rng.choice([1.0, 0.1, 1e-9])

    def numbers(size, *shape):
        return (rng.uniform(-size, size, shape) / grain).round() * grain

    matrix = numbers(9, m, n) * (rng.random((m, n)) < 0.6)
    integer = rng.random(n) < rng.choice([0.6, 1.0])
    cost = numbers(9, n)
    upper = np.where((cost > 0) & (rng.random(n) < 0.3), np.inf, rng.integers(0, 4, n))
    inside = matrix @ rng.integers(0, 2, n) + numbers(2, m) * (rng.random() < 0.3)
    kind = rng.choice(4, m)  # lower, upper, both, equal
    room = abs(numbers(4, m)) * (kind != 3)
    slacks = np.eye(m)[:, rng.random(m) < rng.choice([0.0, 0.8])] * rng.choice([-2.0, 1.0, 3.0])
    more = np.ones(slacks.shape[1])
    return program_of(
        np.append(cost, more * rng.choice([1.0, 7.0, 1000.0])),
        np.append(upper, more * np.inf),
        np.append(integer, more == 0),
        np.hstack([matrix, slacks]),
        np.where(kind == 1, -np.inf, inside - room),
        np.where(kind == 0, np.inf, inside + room),
        lower=-float(rng.integers(2)),
    )


def optimum(program):
    found = milp(
        program.cost,
        constraints=LinearConstraint(program.dense_matrix(), program.row_lower, program.row_upper),
        integrality=program.integer,
        bounds=Bounds(program.lower, program.upper),
        options={"mip_rel_gap": 1e-9, "presolve": False, "node_limit": 10_000},
    )
    return found.fun if found.status == 0 else np.inf if found.status == 2 else np.nan


@pytest.mark.parametrize("tolerance", [1e-7, 0.1])
def test_answers_enclose_the_optimum(programs, tolerance):
    answered = 0
    for program in map(small_program, range(60)):
        answer = programs.searched(program, tolerance)
        if answer:
            answered += 1
            expected = optimum(program)
            assert answer.bound - 1e-3 <= expected <= answer.objective + 1e-3
            assert answer.z is None or (
                program.admits(answer.z) and not (answer.z[program.integer] % 1).any()
            )
    assert answered >= 50


def packing():
    """The best choice of items fills the bin as nearly as it can."""
    sizes = np.random.default_rng(0).integers(1_000, 9_000, 12).astype(float)
    totals = np.array(list(product([0, 1], repeat=12))) @ sizes
    limits = np.array([-np.inf]), np.array([20_000.5])
    return program_of(-sizes, np.ones(12), np.ones(12, bool), sizes[None], *limits), -totals[
        totals < 20_001
    ].max()


def test_a_whole_objective_gives_an_exact_bound(programs):
    program, best = packing()
    answer = programs.searched(program, 1e-7)
    assert (answer.objective, answer.bound) == (best, pytest.approx(best, abs=1e-6))


def test_a_huge_objective_does_not_blur_the_bound(programs):
    """Its size may cancel against a constant that the program does not hold."""
    cost, matrix = np.array([4.5, -65_536.1]), np.array([[12.0, -1.0]])
    program = program_of(cost, np.array([20, 87.875]), cost > 0, matrix, np.zeros(1), np.full(1, np.inf))
    assert programs.searched(program, 1e-7).bound == pytest.approx(cost @ [8, 87.875], abs=1e-6)


def test_what_it_cannot_prove_goes_to_highs(programs, monkeypatch):
    program, best = packing()
    endless = replace(program, lower=np.full(12, -np.inf), upper=np.full(12, np.inf), cost=np.ones(12))
    assert programs.searched(endless, 1e-7) is None
    monkeypatch.setattr(solver, "_MAX_WORK", 1)
    assert programs.searched(program, 1e-7) is None
    assert programs.solve(program, 1e-7, math.inf).objective == close(best)


@pytest.mark.parametrize("seed", range(6))
def test_evaluate_gives_the_same_values_with_it(seed, monkeypatch):
    program = mixed_program(seed)
    if np.isfinite(expected := program.optimum()):
        decision = leopt.solve(program.problem, program.scenarios).decision
        monkeypatch.setattr(solver, "_MIN_PROGRAMS", 1)
        assert leopt.evaluate(program.problem, decision, program.scenarios).mean == close(expected)


def test_bounds_that_are_written_as_rows_need_no_other_solver(programs):
    rng = np.random.default_rng(0)
    points = np.array(list(product(range(3), repeat=5)))
    for _ in range(30):
        cost = rng.normal(0, 500, 5)
        weights = rng.integers(1, 6, 5) / 2
        matrix = np.vstack([-0.1 * np.eye(5), weights])
        limits = np.append(np.full(5, -0.2), -np.inf), np.append(np.zeros(5), 4.2)
        program = program_of(cost, np.full(5, np.inf), np.ones(5, bool), matrix, *limits, lower=-np.inf)
        best = (points[points @ weights <= 4.2] @ cost).min()
        assert programs.searched(program, 1e-10).objective == pytest.approx(best)


def test_a_capacity_between_two_loads_is_rounded_down(programs):
    """Without that, every relaxation stays half a unit ahead, and the search gives up."""
    weights = np.resize([2.0, 4.0, 6.0], 90)
    limits = np.array([-np.inf]), np.array([101.0])
    cost = -weights - np.random.default_rng(0).uniform(0, 1e-4, 90)
    program = program_of(cost, np.ones(90), np.ones(90, bool), weights[None], *limits)
    assert programs.searched(program, 1e-9).z @ weights == 100
