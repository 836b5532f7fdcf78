import os
import subprocess
import sys

import numpy as np
import pytest
from random_programs import random_program

from leopt.core.program import FEASIBILITY, first_stage, recourse_form
from leopt.solvers.instance import Instance, Settings, WarmStart
from leopt.solvers.recourse import INFEASIBLE, OPTIMAL, UNBOUNDED, Answers, Oracle, Recourse
from leopt.solvers.recourse.kernel import packing


def swept(recourse, x):
    blocks = [answers for _, answers in recourse.sweep(x[None], Settings())]
    return Answers(*map(np.concatenate, zip(*blocks, strict=True)))


def wandering(seed, most_rows):
    """A scaled program, and three decisions within its bounds."""
    program = random_program(seed, most_rows, most_scenarios=12)
    instance = Instance.prepare(program.problem, program.outcomes, program.scenarios.weights, None)
    first = first_stage(instance.problem, instance.outcomes[0])
    steps = np.random.default_rng(seed).normal(0, 8, (3, len(first.cost)))
    return instance, np.clip(steps.cumsum(axis=0), first.lower, first.upper)


@pytest.mark.parametrize(("most_rows", "is_sparse"), [(5, False), (40, False), (40, True)])
@pytest.mark.parametrize("seed", range(30))
def test_kernel_matches_highs_and_its_cuts_are_valid(seed, most_rows, is_sparse, monkeypatch):
    if is_sparse:
        monkeypatch.setattr(packing, "MIN_SPARSE", -(10**6))
    instance, decisions = wandering(seed, most_rows)
    kernel = Recourse(instance.problem, instance.outcomes, "kernel", WarmStart())
    highs = Recourse(instance.problem, instance.outcomes, "highs")
    parts, found = kernel.components, [swept(kernel, x) for x in decisions]
    for x, answers in zip(decisions, found, strict=True):
        expected = swept(highs, x)
        solved = (expected.status == OPTIMAL).all(axis=1)
        assert ((answers.status == INFEASIBLE) == (expected.status == INFEASIBLE)).all()
        assert (answers.status[solved] == OPTIMAL).all()
        assert answers.value[solved] == pytest.approx(expected.value[solved], rel=1e-7, abs=1e-6)
        for other, there in zip(decisions, found, strict=True):
            rises = answers.slope * (other - x)[parts.link_variable]
            cut = answers.value + rises @ (parts.link_component[:, None] == np.arange(parts.count))
            ceiling = np.where(answers.status == OPTIMAL, there.value, 0.0)
            applies = (there.status == OPTIMAL) & (answers.status != UNBOUNDED)
            assert (cut <= ceiling + 1e-6 * (1 + abs(answers.value)))[applies].all()


def test_kernel_hands_only_unbounded_and_crossed_cases_to_highs():
    solves = doubted = 0
    for seed in range(60):
        instance, decisions = wandering(seed, 30)
        second, outcomes = instance.problem.second, instance.outcomes
        pairs = (second.lower, second.upper), (second.row_lower, second.row_upper)
        kernel = Recourse(instance.problem, outcomes, "kernel", WarmStart())
        statuses = [swept(kernel, x).status for x in decisions]
        if np.max(statuses) < UNBOUNDED and all(
            (low.at(outcomes) <= high.at(outcomes)).all() for low, high in pairs
        ):
            solves, doubted = solves + 3 * len(instance), doubted + kernel.doubted
    assert solves > 400
    assert doubted <= solves / 100


@pytest.mark.parametrize("engine", ["kernel", "highs"])
def test_points_are_feasible_and_cost_their_values(engine):
    checked = 0
    for seed in range(30):
        instance, decisions = wandering(seed, 20)
        oracle, x = Oracle(instance.problem, engine, FEASIBILITY), decisions[:1]
        answers = oracle.solve(instance.outcomes, x, np.zeros((0, 0), np.int8), np.inf, points=True)
        for s in np.flatnonzero((answers.status == OPTIMAL).all(axis=1)):
            program = recourse_form(instance.problem, instance.outcomes[s : s + 1], x)
            assert program.admits(answers.point[s])
            assert program.cost @ answers.point[s] == pytest.approx(answers.value[s].sum(), abs=1e-6)
            checked += 1
    assert checked > 50


SMALL_JOB = """
import sys, cvxpy as cp, numpy as np, leopt
x, y, d = cp.Variable(2, nonneg=True), cp.Variable(2, nonneg=True), cp.Parameter(2)
model = cp.Problem(cp.Maximize(3 * cp.sum(y) - cp.sum(x)), [y <= d, cp.sum(y) <= x[0], y[0] <= x[1]])
problem, scenarios = leopt.from_cvxpy(model, [x], [d]), leopt.Uniform([1, 1], [5, 9]).sample(300, 0)
for method in ("auto", "extensive", "lshaped"):
    leopt.evaluate(problem, leopt.solve(problem, scenarios, method).decision, scenarios)
assert "numba" not in sys.modules
"""


def test_small_problems_never_load_the_compiler(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", SMALL_JOB], env=environment, check=False).returncode == 0
