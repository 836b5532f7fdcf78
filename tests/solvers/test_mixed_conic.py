"""Integers with cones by outer approximation, against a list of all choices."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from random_programs import close

import leopt
from leopt.backends import mixed_conic

TERMS = {
    "squares": (cp.sum_squares, lambda r: (r**2).sum(axis=-1)),
    "norm": (cp.norm2, lambda r: np.sqrt((r**2).sum(axis=-1))),
    "exponential": (lambda r: cp.sum(cp.exp(r / 2)), lambda r: np.exp(r / 2).sum(axis=-1)),
}


@pytest.fixture
def tangents_alone(monkeypatch):
    """The tree gives up at once, as it may in the short look for a rival decision."""

    def out_of_time(*_):
        raise TimeoutError

    monkeypatch.setattr(mixed_conic, "_SMALL", 0)
    monkeypatch.setattr(mixed_conic, "branch_and_bound", out_of_time)


@pytest.mark.usefixtures("tangents_alone")
@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize("seed", range(2))
def test_tangents_find_the_best_choice(seed, term):
    rng = np.random.default_rng(seed)
    supply, rent, demands = rng.uniform(0, 3, (3, 6)), rng.uniform(0.5, 2, 6), rng.uniform(2, 8, (3, 3))
    x, d = cp.Variable(6, boolean=True, name="open"), cp.Parameter(3, name="d")
    symbolic, numeric = TERMS[term]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(rent @ x + symbolic(d - supply @ x))), [x], [d])
    choices = np.array(list(product([0.0, 1.0], repeat=6)))
    best = (choices @ rent + numeric(demands - (choices @ supply.T)[:, None]).mean(axis=1)).min()
    solution = leopt.solve(problem, demands, "extensive")
    assert (solution.status, solution.objective, solution.bound) == ("optimal", close(best), close(best))


def test_a_quadratic_cost_with_hundreds_of_second_stage_integers():
    """Buying or selling, but never both, takes over from the square at a distance of one."""
    demands = np.random.default_rng(0).uniform(0, 9, 200)
    x, d = cp.Variable(integer=True, bounds=[0, 9], name="x"), cp.Parameter(name="d")
    buy, sell = cp.Variable(nonneg=True, name="buy"), cp.Variable(nonneg=True, name="sell")
    buying = cp.Variable(boolean=True, name="buying")
    cost = x + 2 * buy + 2 * sell + cp.square(d - x - buy + sell)
    model = cp.Problem(cp.Minimize(cost), [buy <= 9 * buying, sell <= 9 * (1 - buying)])
    missed = abs(demands - np.arange(10)[:, None])
    best = (np.arange(10) + np.where(missed < 1, missed**2, 2 * missed - 1).mean(axis=1)).min()
    solution = leopt.solve(leopt.from_cvxpy(model, [x], [d]), demands)
    assert (solution.status, solution.objective) == ("optimal", close(best))


@pytest.mark.usefixtures("tangents_alone")
def test_a_ball_that_holds_no_whole_point_is_infeasible():
    x, d = cp.Variable(2, integer=True, bounds=[0, 3], name="x"), cp.Parameter(name="d")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(x)), [cp.norm2(x - 1.5) <= d]), [x], [d])
    with pytest.raises(leopt.InfeasibleError):
        leopt.solve(problem, [0.6, 0.65], "extensive")
