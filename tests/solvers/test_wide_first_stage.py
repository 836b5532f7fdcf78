"""Hundreds of decisions that all reach one component of the second stage."""

import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.solvers.lshaped import interior_point as interior


def ring(sites, scenarios):
    """Each site buys capacity, which serves its own demand or, at a price, a neighbour's."""
    rng = np.random.default_rng(sites)
    buy, demand = cp.Variable(sites, nonneg=True), cp.Parameter(sites)
    flow, lost = cp.Variable((3, sites), nonneg=True), cp.Variable(sites, nonneg=True)
    served = sum(flow[k, np.roll(np.arange(sites), k - 1)] for k in range(3))
    prices = rng.uniform(0.1, 0.5, (3, sites)) * [[1], [0], [1]]
    cost = rng.uniform(1, 2, sites) @ buy + cp.sum(cp.multiply(prices, flow)) + 4 * cp.sum(lost)
    model = cp.Problem(cp.Minimize(cost), [cp.sum(flow, axis=0) <= buy, served + lost >= demand])
    return leopt.from_cvxpy(model, [buy], [demand]), leopt.Normal(np.full(sites, 20), 5).sample(scenarios, 0)


def found(problem, scenarios, n_jobs):
    solution = leopt.solve(problem, scenarios, leopt.LShaped(recourse="kernel"), n_jobs=n_jobs)
    return solution.status, solution.objective, solution.bound, solution.iterations, solution.decision


def test_a_master_on_threads_gives_the_same_result(monkeypatch):
    shares, at_once = [], interior.at_once

    def watched(function, items, n_jobs):
        shares.append(min(len(items), n_jobs))
        return at_once(function, items, n_jobs)

    monkeypatch.setattr(interior, "at_once", watched)
    one, two = map(partial(found, *ring(60, 1500)), (1, 2))
    assert max(shares) == 2
    assert one[0] == "optimal"
    assert one == two


def test_solves_in_the_users_threads_give_the_same_result():
    solve = partial(found, *ring(10, 2000))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(solve, (2, 2, 3))) == [solve(1)] * 3


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gives_the_same_result():
    program = ring(10, 2000)
    in_parent = found(*program, 2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(found, (*program, 2)).get(60) == in_parent


@pytest.mark.parametrize(
    ("sites", "scenarios", "method"), [(300, 10, "extensive"), (300, 400, "interior"), (30, 400, "lshaped")]
)
def test_auto_weighs_the_decisions_against_the_scenarios(sites, scenarios, method):
    assert leopt.solve(*ring(sites, scenarios)).method == method


def test_a_small_wide_problem_takes_few_passes():
    problem, scenarios = ring(150, 40)
    solution, expected = (leopt.solve(problem, scenarios, method) for method in ("lshaped", "extensive"))
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(expected.objective, rel=1e-6)
    assert solution.iterations < 44  # polishing under a crowded master would take 50
