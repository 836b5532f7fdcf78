"""Slices as first-stage variables, against the extensive form written out in CVXPY."""

import cvxpy as cp
import numpy as np
import pytest

import leopt

PATHS = np.random.default_rng(0).uniform(2, 9, (5, 3, 4))
LABELS = [["fish", "lamb", "soup"], ["mon", "tue", "wed", "thu"]]


def stock_model(demand):
    whole = [(0, 0), (1, 2)]
    q = cp.Variable((3, 4), name="q", bounds=[1, demand + 2], integer=tuple(zip(*whole, strict=True)))
    cost = cp.sum(cp.abs(cp.cumsum(q - demand, axis=1))) + 0.1 * cp.sum(q @ np.arange(4))
    return q, cost, [cp.sum(q, axis=0) <= 17]


@pytest.mark.parametrize(
    ("pick", "names"),
    [
        (lambda q: [q[:, 0]], ["q[fish]", "q[lamb]", "q[soup]"]),
        (lambda q: [q[1][::-1][:2]], ["q[wed]", "q[thu]"]),
        (lambda q: [q[2, 0]], ["q[soup,mon]"]),
        (lambda q: [q[:2, :2]], ["q[fish,mon]", "q[fish,tue]", "q[lamb,mon]", "q[lamb,tue]"]),
        (lambda q: [q[[0, 2], [1, 0]], q[1, -1]], ["q[fish,tue]", "q[lamb,thu]", "q[soup,mon]"]),
    ],
)
def test_a_slice_gives_the_optimum_of_the_extensive_form(pick, names):
    copies = [stock_model(cp.Constant(path)) for path in PATHS]
    shared = [a == b for q, _, _ in copies[1:] for a, b in zip(pick(q), pick(copies[0][0]), strict=True)]
    rows = [row for _, _, own in copies for row in own]
    mean = sum(cost for _, cost, _ in copies) / len(PATHS)
    expected = cp.Problem(cp.Minimize(mean), rows + shared).solve(solver="HIGHS", mip_rel_gap=0)

    demand = cp.Parameter((3, 4), name="demand")
    q, cost, constraints = stock_model(demand)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), constraints), pick(q), demand, {"q": LABELS})
    solution = leopt.solve(problem, PATHS)
    assert solution.objective == pytest.approx(expected, rel=1e-5)
    assert list(problem.decisions.names) == names


def test_a_repeated_slice_is_refused_and_slices_that_cover_a_variable_are_that_variable():
    demand = cp.Parameter((3, 4), name="demand")
    q, cost, _ = stock_model(demand)
    model = cp.Problem(cp.Minimize(cost))
    with pytest.raises(leopt.InputError, match=r"lists q\[:, 0\] more than once"):
        leopt.from_cvxpy(model, [q[:, :2], q[:, 0]], demand)
    assert leopt.from_cvxpy(model, [q[0], q[:, 0]], demand).decisions.size == 6
    assert leopt.from_cvxpy(model, [q[:1], q[1:]], demand).decisions.blocks[0].shape == (3, 4)


def test_a_state_may_hold_a_sliced_variable():
    q = cp.Variable(2, nonneg=True, name="q")
    stock, demand = cp.Parameter(name="stock"), cp.Parameter(name="demand")
    left = stock + cp.sum(q) - demand
    model = cp.Problem(cp.Minimize(q @ [1, 3] + 0.1 * left), [left >= 0])
    period = leopt.from_cvxpy(model, q[0], demand, state={stock: left})
    policy = leopt.solve(leopt.Multistage(period, periods=2, known={"stock": 0}), leopt.Scenarios([4.0, 6.0]))
    assert policy.objective == pytest.approx(6 + 5 + 0.1 + 0.1)  # it fills up to 6 in each period


def test_a_backtest_sees_a_sliced_variable_whole():
    q = cp.Variable(2, nonneg=True, name="q")
    stock, demand = cp.Parameter(name="stock", value=0), cp.Parameter(name="demand")
    left = stock + cp.sum(q) - demand
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(q @ [3, 1]), [left >= 0]), q[1], demand)
    planner = leopt.Prescriber(problem, leopt.Empirical())
    result = leopt.backtest(planner, None, np.array([4.0, 4, 4, 9]), start=3, state={stock: q @ [1, 0.5]})
    assert result.final_state["stock"] == pytest.approx(5 + 0.5 * 4)  # it orders 4, and then lacks 5
