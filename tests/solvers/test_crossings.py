"""Risk, chance constraints, integers and cones together, against a grid of decisions."""

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt import Chance
from leopt.backends import conic

RISKS = [leopt.CVaR(0.6, 0.4), leopt.Downside(12, 2), leopt.ChiSquare(0.2), leopt.Wasserstein(1.0)]


@pytest.mark.parametrize("risk", RISKS, ids=repr)
@pytest.mark.parametrize("seed", range(3))
def test_risk_under_a_chance_constraint_on_the_second_stage(risk, seed):
    demand = np.random.default_rng(seed).uniform(1, 9, 6)
    x, y = cp.Variable(name="x", integer=True, bounds=[0, 10]), cp.Variable(name="y", bounds=[0, 10])
    d = cp.Parameter(name="d")
    model = cp.Problem(cp.Minimize(2 * x + 1.5 * y), [x + y >= d])
    solution = leopt.solve(leopt.from_cvxpy(model, x, d, chance=Chance(y <= 3, 0.8)), demand, risk=risk)
    short = np.maximum(demand - np.arange(11)[:, None], 0)
    best = min(
        risk.value(2 * order + 1.5 * own, outcomes=demand[:, None])
        for order, own in enumerate(short)
        if (own > 3).sum() <= 1
    )
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(best, rel=1e-5))


def curved_shop(most, integer):
    x, d = cp.Variable(name="x", bounds=[0, most], integer=integer), cp.Parameter(name="d")
    model = cp.Problem(cp.Maximize(4 * cp.minimum(x, d) - x - 0.01 * cp.square(x)))
    return leopt.from_cvxpy(model, x, d, chance=Chance(x >= d, 0.9, approximation="cvar"))


@pytest.mark.parametrize("seed", range(6))
def test_a_barely_infeasible_conic_program_is_never_optimal(seed):
    demand, risk = np.random.default_rng(seed).normal(40, 6, 30), leopt.Wasserstein(1.0)
    least = np.sort(demand)[-3:].mean()
    with pytest.raises(leopt.InfeasibleError):
        leopt.solve(curved_shop(np.floor(least), False), demand, risk=risk)
    assert leopt.solve(curved_shop(100, True), demand, risk=risk).decision["x"] == np.ceil(least)


@pytest.mark.parametrize("seed", [1, 59, 79, 85])  # on these, Clarabel diverges on an early master
def test_a_conic_master_recovers_from_a_runaway_scale(seed):
    x, y = cp.Variable(2, name="x", bounds=[0, 8]), cp.Variable(2, name="y", bounds=[0, 9])
    d, a = cp.Parameter(2, name="d"), cp.Parameter(name="a")
    cost = (4 * a - 3.6) * x[0] + 2.56 * x[1] + 3.3 * cp.sum(y) + a * y[1] + 0.3 * d[0] - 7
    cost += 1.36 * cp.pos(x[0] - d[1]) + 0.3 * cp.abs(x[0] - x[1]) + 0.2 * cp.sum_squares(x)
    model = cp.Problem(cp.Minimize(1e-4 * cost), [x + y >= d, y[0] <= 2.2, cp.sum(x) <= 11])
    problem, rng = leopt.from_cvxpy(model, x, [d, a]), np.random.default_rng(seed)
    table = leopt.Scenarios(rng.uniform([1, 1, 0.6], [6, 6, 1.5], (13, 3)), rng.uniform(0.2, 1, 13))
    split, whole = (leopt.solve(problem, table, m, risk=leopt.CVaR(0.7)) for m in ("lshaped", "extensive"))
    assert split.objective == pytest.approx(whole.objective, rel=1e-5)


@pytest.mark.parametrize("seed", [46, 66])
def test_nodes_keep_their_scale_where_a_measures_duals_are_not_unique(seed, monkeypatch):
    solve, answers = conic.solve_conic, []
    monkeypatch.setattr(conic, "solve_conic", lambda *given: answers.append(solve(*given)) or answers[-1])
    x, y = cp.Variable(2, name="x", integer=True, bounds=[0, 8]), cp.Variable(2, name="y", bounds=[0, 9])
    d, demand = cp.Parameter(2, name="d"), np.random.default_rng(seed).uniform(1, 6, (3, 2))
    cost, risk = x @ [1, 2.5] + 4 * cp.sum(y) + 0.2 * cp.sum_squares(x), leopt.ChiSquare(2)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), [x + y >= d, y[0] <= 2.2]), x, d)
    grid = [v for v in np.indices((9, 9)).reshape(2, -1).T if demand[:, 0].max() - v[0] <= 2.2]
    best = min(risk.value(v @ [1, 2.5] + 0.2 * v @ v + 4 * (demand - v).clip(0).sum(1)) for v in grid)
    assert leopt.solve(problem, demand, "lshaped", risk=risk).objective == pytest.approx(best, rel=1e-5)
    assert max(abs(answer.z).max() for answer in answers if answer.z is not None) < 1e8
