"""The whole tree as one program, and the policy that comes of it. Random trees are tested beside SDDP's."""

import cvxpy as cp
import numpy as np
import pytest

import leopt

PATHS = np.random.default_rng(0).gamma(6, 5, (8, 4))


def shop(periods=4, discount=1.0, is_strict=False):
    stock = cp.Parameter(name="stock", value=0)
    demand = cp.Parameter(name="demand")
    order = cp.Variable(bounds=[0, 45], name="order")
    left = stock + order - demand
    week = cp.Problem(cp.Minimize(2 * order + cp.pos(left) + 9 * cp.neg(left)), [left >= 0] * is_strict)
    return leopt.Multistage(leopt.from_cvxpy(week, [order], [demand], state={stock: left}), periods, discount)


def test_auto_takes_it_where_paths_share_no_nodes():
    policy = leopt.solve(shop(), leopt.ScenarioTree(PATHS))
    assert (policy.method, policy.status) == ("extensive", "optimal")
    assert "share few nodes" in policy.method_reason
    assert policy.simulate(PATHS[:, :, None]).mean == pytest.approx(policy.objective)
    assert leopt.solve(shop(), leopt.Scenarios(PATHS[:, 0])).method == "sddp"
    assert not leopt.solve(shop(), leopt.ScenarioTree(PATHS), "extensive").method_reason


@pytest.mark.parametrize("risk", [None, leopt.CVaR(0.5)])
def test_off_the_tree_it_decides_as_a_solve_from_there_would(risk):
    demand = leopt.Scenarios([20, 33, 60], [3, 2, 2])
    policy = leopt.solve(shop(), demand, "extensive", risk=risk)

    def from_period_1(stock):
        return leopt.solve(shop().following(1, known={"stock": stock}), demand, "sddp", risk=risk)

    rest = from_period_1(31.3)
    assert policy.decide(1, {"stock": 31.3})["order"] == pytest.approx(rest.decision["order"])
    worth = (rest.objective - from_period_1(31.4).objective) / 0.1
    assert policy.marginal_values(1, {"stock": 31.3})["stock"] == pytest.approx(worth, rel=1e-3)


def test_a_plan_for_one_path_is_made_again_after_each_surprise():
    policy = leopt.solve(shop(), leopt.ScenarioTree([[30, 30, 30, 30]]))
    played = policy.simulate(np.array([[20, 40, 30, 30], [35, 30, 10, 30]])[:, :, None])
    assert played.variables["order"] == pytest.approx(np.array([[30, 20, 40, 30], [30, 35, 30, 10]]))


def test_a_period_still_decides_when_a_later_one_must_fail():
    policy = leopt.solve(shop(is_strict=True), leopt.ScenarioTree([[10, 10, 60, 60]]))
    assert policy.decide(2, {"stock": 20})["order"] == pytest.approx(40)
    with pytest.raises(leopt.InfeasibleError):
        policy.decide(2, {"stock": 0})


def test_outside_the_tail_its_decisions_are_still_the_best():
    """The worst path alone sets the value. Each other one knows its future, and orders just that."""
    paths = [[5, 10, 20, 30], [6, 20, 10, 15], [40, 40, 40, 40]]
    policy = leopt.solve(shop(), leopt.ScenarioTree(paths), risk=leopt.CVaR(0.9))
    assert policy.objective == pytest.approx(320)
    assert policy.simulate(np.array(paths)[:, :, None]).states["stock"][:, -1] == pytest.approx(0)


@pytest.mark.parametrize(
    ("model", "process", "risk", "cause"),
    [
        (shop(40), leopt.Scenarios([1, 2, 3]), None, "more than 5,000,000"),
        (shop(None, 0.9), leopt.Scenarios([1, 2]), None, "endless"),
        (shop(), leopt.Normal(30, 5), None, "too many outcomes"),
        (shop(), leopt.Scenarios([1, 2]), leopt.ChiSquare(0.1), "not one CVaR"),
    ],
)
def test_what_it_cannot_solve_is_refused(model, process, risk, cause):
    with pytest.raises(leopt.InputError, match=cause):
        leopt.solve(model, process, "extensive", risk=risk)
