"""The L-shaped method on quadratic and conic recourse, against CVXPY on the whole program."""

import cvxpy as cp
import numpy as np
import pytest

import leopt


def squares(x, y, d):
    return cp.sum_squares(y) + 9 * cp.sum(cp.pos(d - y)), [y <= x]


def tracking(x, y, d):
    return 4 * cp.norm(y - d) + cp.sum(y), [y <= x]


def utility(x, y, d):
    return -3 * d @ cp.log(1 + y), [y <= x]


def reach(x, y, d):
    """Infeasible unless the decision lies within 3 of each outcome, which is a curved domain."""
    return cp.sum(y), [cp.norm(x + y - d) <= 3, y <= 0.5]


def rating(x, y, d):
    return cp.sum(y), [cp.norm(y) <= x[0], y >= d - x[1]]


def solve_both(recourse, integer=False, risk=None):
    values = np.random.default_rng(1).uniform(2, 6, (5, 2))
    x = cp.Variable(2, integer=integer, name="x")
    first = [x >= 0, x <= 20]
    price = np.array([1.0, 1.7]) @ x
    stages = [recourse(x, cp.Variable(2, nonneg=True), row) for row in values]
    d = cp.Parameter(2, nonneg=True)
    cost, constraints = recourse(x, cp.Variable(2, nonneg=True), d)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(price + cost), first + constraints), [x], [d])
    if integer or risk:
        expected = leopt.solve(problem, values, "extensive", risk=risk).objective
    else:
        mean = sum(cost for cost, _ in stages) / len(values)
        whole = cp.Problem(cp.Minimize(price + mean), first + [one for _, own in stages for one in own])
        expected = whole.solve("CLARABEL")
    return leopt.solve(problem, values, "lshaped", risk=risk, tolerance=1e-5), expected


@pytest.mark.parametrize(
    ("recourse", "options"),
    [
        *((recourse, {}) for recourse in (squares, tracking, utility, reach, rating)),
        (squares, {"integer": True}),
        (squares, {"risk": leopt.CVaR(0.6, 0.5)}),
    ],
)
def test_cuts_prove_the_optimum(recourse, options):
    solution, expected = solve_both(recourse, **options)
    assert (solution.method, solution.status) == ("lshaped", "optimal")
    assert solution.objective == pytest.approx(expected, rel=2e-5)
    assert solution.bound <= expected + 1e-7 * abs(expected)


def test_recourse_that_no_decision_allows_is_reported():
    x, y, d = cp.Variable(bounds=[0, 1]), cp.Variable(2), cp.Parameter()
    model = cp.Problem(cp.Minimize(x + cp.sum(y)), [cp.norm(y) <= x, y >= d])
    with pytest.raises(leopt.InfeasibleError):
        leopt.solve(leopt.from_cvxpy(model, [x], [d]), [0.1, 2.0], "lshaped")


def test_integers_beside_cones_are_refused():
    x, y, d = cp.Variable(boolean=True), cp.Variable(integer=True), cp.Parameter()
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + cp.square(y - d)), [y <= 3 * x]), [x], [d])
    with pytest.raises(leopt.ModelError, match="not both"):
        leopt.solve(problem, [1, 2], "lshaped")
