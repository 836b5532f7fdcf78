"""Storage over many hours: singleton rows become bounds, and solves are hypersparse."""

import time

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.core.program import FEASIBILITY
from leopt.solvers.lshaped.quasi_newton import QuasiNewton
from leopt.solvers.recourse import Oracle

KERNEL = leopt.LShaped(recourse="kernel")


def storage(hours, years, *, has_prices=False, may_shed=True):
    rng = np.random.default_rng(hours)
    size = cp.Variable(4, nonneg=True, name="size")
    wind, load, price = (cp.Parameter(hours, nonneg=True) for _ in range(3))
    used, gas, charge, discharge, level, shed = (cp.Variable(hours, nonneg=True) for _ in range(6))
    constraints = [
        used <= wind * size[0],
        gas <= size[1],
        gas >= 0.05 * load,
        2 * charge <= size[2],
        -discharge >= -size[2],
        level <= size[3],
        level == cp.hstack([level[-1:], level[:-1]]) + 0.9 * charge - discharge,
        used + gas + discharge - charge + may_shed * shed == load,
    ]
    fuel = price @ gas if has_prices else 60 * cp.sum(gas)
    cost = hours * np.array([14, 9, 1, 0.6]) @ size + fuel + 900 * cp.sum(shed)
    model = cp.Problem(cp.Minimize(cost), constraints)
    values = rng.uniform([[0], [50], [20]], [[1], [100], [100]], (years, 3, hours))
    given = 2 + has_prices
    problem = leopt.from_cvxpy(model, [size], [wind, load, price][:given])
    return problem, leopt.Scenarios(values[:, :given].reshape(years, -1))


@pytest.mark.parametrize("options", [{}, {"has_prices": True}, {"may_shed": False}], ids=str)
def test_cuts_reach_the_extensive_optimum_unaided(options, monkeypatch):
    problem, scenarios = storage(300, 3, **options)
    expected = leopt.solve(problem, scenarios, "extensive").objective
    oracles, solve = set(), Oracle.solve
    monkeypatch.setattr(Oracle, "solve", lambda self, *given: oracles.add(self) or solve(self, *given))
    solution = leopt.solve(problem, scenarios, KERNEL)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected, rel=2e-6)
    assert solution.bound <= expected * (1 + 1e-8)
    assert sum(oracle.doubted for oracle in oracles) == 0


@pytest.mark.parametrize("may_shed", [True, False])
def test_quasi_newton_steps_reach_the_optimum(may_shed, monkeypatch):
    problem, scenarios = storage(600, 2, may_shed=may_shed)
    steps, judge = [], QuasiNewton.judge
    monkeypatch.setattr(QuasiNewton, "judge", lambda self, share: steps.append(share) or judge(self, share))
    solution = leopt.solve(problem, scenarios, KERNEL)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(
        leopt.solve(problem, scenarios, "extensive").objective, rel=2e-6
    )
    assert max(steps) > 0.5


def test_a_few_long_scenarios_decompose_under_risk():
    problem, scenarios = storage(1200, 4)
    assert leopt.solve(problem, scenarios, risk=leopt.CVaR(0.5, 0.5), tolerance=1e-3).method == "lshaped"


def test_threads_and_their_kept_memory_change_nothing():
    problem, scenarios = storage(300, 6)
    one, two = (leopt.solve(problem, scenarios, KERNEL, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert (one.objective, one.bound, one.iterations) == (two.objective, two.bound, two.iterations)


def test_a_deadline_stops_the_kernel_within_a_solve():
    problem, scenarios = storage(4000, 40)
    oracle = Oracle(problem, "kernel", FEASIBILITY, presolve=True)
    given = scenarios.values, np.full((1, 4), 80.0), np.zeros((0, 0), np.int8)
    with pytest.raises(TimeoutError):
        oracle.solve(*given, time.monotonic())
    assert not oracle.solve(given[0][:1], *given[1:], np.inf).status.any()
