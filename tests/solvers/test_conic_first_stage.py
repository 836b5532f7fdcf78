"""First stages with cones, with and without integers, against CVXPY, scikit-learn and brute force."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from sklearn.svm import SVC

import leopt
from leopt.solvers.solve import Solver

TERMS = {
    "ridge": lambda x: (cp.sum_squares(x) / 9, []),
    "squares": lambda x: (cp.sum(cp.square(x - 3)), []),
    "norm": lambda x: (2 * cp.norm(x - 1), []),
    "ball": lambda x: (0, [cp.norm(x) <= 9]),
    "exp": lambda x: (cp.sum(cp.exp(x / 4)), []),
    "root": lambda x: (-3 * cp.sum(cp.sqrt(x + 1)), [cp.sum_squares(x) <= 200]),
}


def plan(seed, term, unit=1.0, price=1.0, integer=False):
    """A problem, its demands, and its optimum by CVXPY. Even seeds must meet a part of every demand."""
    rng = np.random.default_rng(seed)
    use, cost, demands = rng.uniform(0.2, 1, (3, 4)), rng.uniform(0.5, 2, 3), rng.uniform(0, 8, (9, 4))

    def recourse(x, d):
        y = cp.Variable(4, nonneg=True)
        return -4 * cp.sum(y), [use @ y <= x, y <= d, y >= 0.2 * d * (1 - seed % 2)]

    x, d = cp.Variable(3, nonneg=True, integer=integer, name="x"), cp.Parameter(4)
    (first, rows), (second, more) = TERMS[term](x / unit), recourse(x / unit, d)
    model = cp.Problem(cp.Minimize(price * (first + cost @ x / unit + second)), rows + more)

    x = cp.Variable(3, nonneg=True)
    (first, rows), stages = TERMS[term](x), [recourse(x, day) for day in demands]
    objective = first + cost @ x + sum(second for second, _ in stages) / len(stages)
    whole = cp.Problem(cp.Minimize(objective), rows + [row for _, more in stages for row in more])
    decision = next(v for v in model.variables() if v.name() == "x")
    return leopt.from_cvxpy(model, [decision], [d]), demands, whole.solve(cp.CLARABEL)


@pytest.mark.parametrize("term", TERMS)
@pytest.mark.parametrize(("seed", "unit", "price"), [(0, 1, 1), (1, 1, 1), (2, 1e3, 1e-6), (3, 1e-2, 1e6)])
def test_decomposition_agrees_with_cvxpy(seed, unit, price, term):
    problem, demands, optimum = plan(seed, term, unit, price)
    solution, cut_model = Solver("lshaped", 1e-6, None, 1).solve_with_cuts(problem, leopt.Scenarios(demands))
    assert (solution.status, cut_model) == ("optimal", None)
    value = leopt.evaluate(problem, solution.decision, demands).mean
    found = np.array([solution.objective, solution.bound, value]) / price
    assert found == pytest.approx([optimum] * 3, rel=3e-6)


@pytest.mark.parametrize("risk", [leopt.CVaR(0.7), leopt.ChiSquare(0.5)], ids=repr)
@pytest.mark.parametrize("term", ["ridge", "ball"])
def test_risk_agrees_with_the_extensive_form(term, risk):
    problem, demands, _ = plan(0, term)
    one, other = (leopt.solve(problem, demands, method, risk=risk) for method in ("lshaped", "extensive"))
    assert one.objective == pytest.approx(other.objective, rel=3e-6)


def test_a_support_vector_machine_matches_scikit_learn():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(400, 3))
    labels = np.sign(points @ [1, -2, 0.5] + 1 + rng.normal(size=400))
    w, b, signed, label = cp.Variable(3), cp.Variable(), cp.Parameter(3), cp.Parameter()
    model = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + 400 * cp.pos(1 - signed @ w - label * b)))
    scenarios = np.column_stack([labels[:, None] * points, labels])
    solution = leopt.solve(leopt.from_cvxpy(model, [w, b], [signed, label]), scenarios, "lshaped")
    svc = SVC(kernel="linear", tol=1e-8).fit(points, labels)
    hinges = np.maximum(1 - labels * svc.decision_function(points), 0)
    assert solution.objective == pytest.approx((svc.coef_**2).sum() / 2 + hinges.sum(), rel=1e-5)


@pytest.mark.parametrize("method", ["extensive", "lshaped", "separable"])
@pytest.mark.parametrize("seed", range(3))
def test_whole_orders_in_a_ball_match_brute_force(seed, method):
    rng = np.random.default_rng(seed)
    demands, price, radius = rng.uniform(0, 9, (15, 3)), rng.uniform(2, 5, 3), rng.uniform(4, 9)
    x, d = cp.Variable(3, integer=True), cp.Parameter(3)
    model = cp.Problem(cp.Maximize(price @ cp.minimum(x, d) - cp.sum_squares(x) / 7), [cp.norm(x) <= radius])
    orders = np.array([order for order in product(range(10), repeat=3) if np.linalg.norm(order) <= radius])
    best = (np.minimum(orders[:, None], demands).mean(axis=1) @ price - (orders**2).sum(axis=1) / 7).max()
    solution = leopt.solve(leopt.from_cvxpy(model, [x], [d]), demands, method)
    assert (solution.objective, solution.bound) == pytest.approx((best, best), rel=2e-6)


def test_cones_in_the_second_stage_stay_on_the_extensive_form():
    x, d = cp.Variable(integer=True, name="x"), cp.Parameter()
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.square(x - d))), [x], [d])
    solution = leopt.solve(problem, [1, 2, 5])
    assert (solution.method, solution.decision["x"]) == ("extensive", 3)


def test_many_second_stage_integers_with_cones_are_solved():
    x, y, d = cp.Variable(), cp.Variable(integer=True), cp.Parameter()
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.square(x) + y), [x + y >= d]), [x], [d])
    assert leopt.solve(problem, [0.25]).objective == pytest.approx(0.25**2, abs=1e-6)
    assert leopt.solve(problem, np.arange(200.0)).objective == pytest.approx(99.5)


def test_no_optimum_is_explained():
    x, d = cp.Variable(2, name="x"), cp.Parameter(name="d")
    small = cp.Problem(cp.Minimize(x[0]), [cp.norm(x) <= 1, x[1] >= d])
    with pytest.raises(leopt.InfeasibleError, match="d = 2"):
        leopt.solve(leopt.from_cvxpy(small, [x], [d]), [0, 2], "lshaped")
    endless = cp.Problem(cp.Minimize(cp.square(x[0]) + cp.pos(d - x[1]) - x[1]))
    with pytest.raises(leopt.UnboundedError, match=r"x\[1\] grows"):
        leopt.solve(leopt.from_cvxpy(endless, [x], [d]), [0, 2], "lshaped")
