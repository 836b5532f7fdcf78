"""Periods with integers, against extensive forms built apart from leopt, and against dynamic programming."""

import cvxpy as cp
import numpy as np
import pytest
from multistage_reference import random_case

import leopt

FAILURES = {"infeasible": leopt.InfeasibleError, "unbounded": leopt.UnboundedError}
METHODS = "auto", "sddp"


@pytest.mark.parametrize("seed", range(20, 32))
def test_cuts_bound_a_random_tree_and_the_policy_reaches_its_objective(seed):
    case = random_case(seed, integers=True, most_periods=3)
    optimum = case.optimum()
    if optimum in FAILURES:
        with pytest.raises(FAILURES[optimum]):
            leopt.solve(case.model(), case.process, "sddp", risk=case.risk)
        return
    policy = leopt.solve(case.model(), case.process, "sddp", risk=case.risk)
    low, high = sorted([policy.bound, policy.objective])
    slack = 1e-5 * (1 + abs(optimum))
    assert low - slack <= optimum <= high + slack
    assert (policy.status == "optimal") == (policy.gap <= 1e-6)
    reached, violation = case.played(policy)
    assert reached == pytest.approx(policy.objective, abs=slack)
    assert violation < 1e-5


@pytest.mark.parametrize("method", METHODS)
def test_air_conditioning_in_whole_units(method):
    stock = cp.Parameter(name="stock", value=0)
    demand = cp.Parameter(name="demand")
    made, overtime, stored = units = cp.Variable(3, integer=True, name="units")
    rows = [units >= 0, made <= 200, stored <= 100, stored == stock + made + overtime - demand]
    month = cp.Problem(cp.Minimize(100 * made + 300 * overtime + 50 * stored), rows)
    model = leopt.Multistage(leopt.from_cvxpy(month, [], [demand], state={stock: stored}), 3)
    policy = leopt.solve(model, [100, *[leopt.Scenarios([100, 300])] * 2], method)
    assert policy.status == "optimal"
    assert policy.objective == pytest.approx(62_500)
    assert policy.decide()["units"].tolist() == [200, 0, 100]


def test_lagrangian_cuts_prove_binary_states():
    """Two machines share a crew. The relaxation runs a fraction of each, and its optimum is far lower."""
    running = cp.Parameter(2, name="running", value=[0, 0])
    demand = cp.Parameter(name="demand")
    on = cp.Variable(2, boolean=True, name="on")
    cost = 7 * cp.sum(cp.pos(on - running)) + on @ [3, 5] + 4 * cp.abs(on @ [3, 5] - demand)
    period = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [], [demand], state={running: on})
    demands = [0, 2, 4, 7]
    policy = leopt.solve(leopt.Multistage(period, 20), leopt.Scenarios(demands), "sddp")

    states = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    starts = 7 * (states > states[:, None]).sum(axis=2)
    sizes = states @ [3, 5]
    values = np.zeros(4)
    for _ in range(20):
        values = np.mean([(starts + sizes + 4 * abs(sizes - own) + values).min(axis=1) for own in demands], 0)
    assert policy.status == "optimal"
    assert policy.objective == pytest.approx(values[0])


DEMANDS = np.random.default_rng(0).gamma(6, 5, 20).round().astype(int)


def lot_sizing(has_backlog, most=400, periods=12):
    stock = cp.Parameter(name="stock", value=0)
    demand = cp.Parameter(name="demand")
    order = cp.Variable(nonneg=True, name="order")
    orders = cp.Variable(boolean=True, name="orders")
    lost = cp.Variable(nonneg=True, name="lost")
    left = stock + order - demand + (0 if has_backlog else lost)
    rows = [order <= most * orders, *([] if has_backlog else [left >= 0, lost <= demand])]
    cost = 100 * orders + cp.pos(left) + 9 * (cp.neg(left) + lost)
    week = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost), rows), [order, orders], [demand], state={stock: left}
    )
    return leopt.Multistage(week, periods), leopt.Scenarios(DEMANDS, exact=True)


def best_lot_sizing(has_backlog):
    """That of the best (s, S) policy."""
    levels = np.arange(-800 * has_backlog, 400)
    values = np.zeros(len(levels))
    for _ in range(12):
        left = levels - DEMANDS[:, None]
        held = (np.maximum(left, -9 * left) + values[np.maximum(left - levels[0], 0)]).mean(axis=0)
        values = np.minimum(held, 100 + np.minimum.accumulate(held[::-1])[::-1])
    return values[-levels[0]]


@pytest.mark.parametrize(("has_backlog", "most"), [(False, 400), (False, 1e9), (True, 400)])
def test_a_fixed_ordering_cost_against_dynamic_programming(has_backlog, most):
    """A policy from the relaxation's cuts costs a quarter more."""
    policy = leopt.solve(*lot_sizing(has_backlog, most))
    optimum = best_lot_sizing(has_backlog)
    assert policy.status == "converged"
    assert any("convex envelope" in note for note in policy.notes)
    assert (0.3 if has_backlog else 0.85) * optimum <= policy.bound <= optimum
    assert 0.99 * optimum <= policy.objective <= 1.05 * optimum


def test_threads_and_saving_leave_an_integer_policy_as_it_is(tmp_path):
    model, process = lot_sizing(has_backlog=True, periods=5)
    policy = leopt.solve(model, process, n_jobs=1)
    leopt.save(leopt.solve(model, process, n_jobs=2), tmp_path / "policy.json")
    other = leopt.load(tmp_path / "policy.json")
    assert (other.bound, other.objective) == (policy.bound, policy.objective)
    assert other.simulate(50, seed=1).values == pytest.approx(policy.simulate(50, seed=1).values)


def pairs(prices, allowed):
    """Period 0 picks a whole number. Period 1 needs it to be twice another, and that to be `allowed`."""
    held = cp.Parameter(name="held")
    picked = cp.Variable(integer=True, bounds=allowed, name="picked")
    half = cp.Variable(integer=True, name="half")
    first = leopt.from_cvxpy(cp.Problem(cp.Minimize(prices(picked))), [picked], [], state={held: picked})
    return leopt.Multistage([first, leopt.from_cvxpy(cp.Problem(cp.Minimize(0), [2 * half == held]), [], [])])


@pytest.mark.parametrize("method", METHODS)
def test_a_state_that_only_fractions_could_serve_is_avoided(method):
    policy = leopt.solve(pairs(lambda picked: picked, [1, 5]), [None, None], method)
    assert (policy.status, policy.decision["picked"]) == ("optimal", 2)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_that_only_fractions_could_serve_is_infeasible(method):
    with pytest.raises(leopt.InfeasibleError, match="whole" if method == "auto" else None):
        leopt.solve(pairs(lambda picked: picked, [3, 3]), [None, None], method)


def test_no_cut_removes_a_state_between_two_feasible_ones():
    model = pairs(lambda picked: cp.abs(picked - 3), [1, 5])
    assert leopt.solve(model, [None, None]).objective == pytest.approx(1)
    policy = leopt.solve(model, [None, None], "sddp")
    assert (policy.status, policy.objective) == ("converged", np.inf)
    assert policy.bound <= 1
    assert any("infeasible on some paths" in note for note in policy.notes)


def test_a_state_is_known_to_be_binary_across_a_decision_before_the_outcome():
    """Alone, the change and the state could add up to -1 or 2, where cuts would then have to hold too."""
    running = cp.Parameter(name="running", value=0)
    demand = cp.Parameter(name="demand")
    change = cp.Variable(integer=True, name="change")
    on = running + change
    cost = 3 * cp.abs(change) + 4 * cp.abs(2 * on + running - demand)
    day = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost), [on >= 0, on <= 1]), [change], [demand], state={running: on}
    )
    policy = leopt.solve(leopt.Multistage(day, None, 0.7), leopt.Scenarios([1, 1.5, 2]))

    before, after = np.indices((2, 2))
    costs = 3 * abs(after - before) + 4 * np.mean([abs(2 * after + before - own) for own in (1, 1.5, 2)], 0)
    values = np.zeros(2)
    for _ in range(100):
        values = (costs + 0.7 * values).min(axis=1)
    assert policy.bound == pytest.approx(values[0], rel=1e-3)
