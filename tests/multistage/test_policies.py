"""Training and using a policy, against dynamic programming over whole units of stock."""

import pickle
from functools import cache

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leopt
from leopt.solvers.multistage import runner, tableau

DEMANDS = np.array([0, 2, 3, 5, 9])
CHANCES = np.array([0.1, 0.3, 0.3, 0.25, 0.05])
DEMAND = leopt.Scenarios(DEMANDS, CHANCES)
MOST = 4  # of an order
LEVELS = np.arange(-250, 61)


def shop(periods, stock=0, discount=1.0):
    """Backlog costs 6, stock 0.5 and an order 1. With whole data, some optimal policy orders whole units."""
    order = cp.Variable(bounds=[0, MOST], name="order")
    start, demand = cp.Parameter(name="stock"), cp.Parameter(name="demand")
    left = start + order - demand
    model = cp.Problem(cp.Minimize(order + 0.5 * cp.pos(left) + 6 * cp.neg(left)))
    period = leopt.from_cvxpy(model, [order], [demand], state={start: left})
    return leopt.Multistage(period, periods=periods, discount=discount, known={"stock": stock})


def bellman(later, discount=1.0):
    """The cost of each level of stock and each order."""
    left = LEVELS[:, None, None] + np.arange(MOST + 1)[:, None] - DEMANDS
    costs = 0.5 * left.clip(0) - 6 * left.clip(None, 0) + discount * np.interp(left, LEVELS, later)
    return np.arange(MOST + 1) + costs @ CHANCES


@cache
def optimum(periods, discount=1.0):
    return bellman(optimum(periods - 1, discount), discount).min(axis=1) if periods else 0.0 * LEVELS


def at(values, stock):
    return values[stock - LEVELS[0]]


def test_paths_that_meet_let_a_tree_of_millions_be_proved():
    policy = leopt.solve(shop(12), DEMAND)
    assert policy.status == "optimal"
    assert policy.objective == pytest.approx(at(optimum(12), 0))
    assert policy.interval == (policy.objective, policy.objective)


def test_it_decides_best_from_states_that_training_never_met():
    policy = leopt.solve(shop(5), DEMAND)
    before = policy.simulate(50, seed=0).values
    for period, stock in [(0, 7), (1, -30), (1, 5), (2, 25), (3, 3), (4, -1)]:
        costs = at(bellman(optimum(4 - period)), stock)
        order = policy.decide(period, {"stock": stock})["order"]
        assert np.interp(order, np.arange(MOST + 1), costs) == pytest.approx(costs.min())
        values = optimum(5 - period)
        worth = policy.marginal_values(period, {"stock": stock + 0.5})["stock"]
        assert worth == pytest.approx(at(values, stock) - at(values, stock + 1), abs=1e-4)
    assert policy.simulate(50, seed=0).values.tolist() == before.tolist()


def test_an_endless_horizon_has_the_value_of_the_fixed_point():
    policy = leopt.solve(shop(None, discount=0.8), DEMAND)
    exact = at(optimum(90, 0.8), 0)
    assert policy.status == "converged"
    assert exact * (1 - 1e-3) <= policy.bound <= exact + 1e-6
    assert policy.objective == pytest.approx(exact, rel=0.05)
    assert policy.decide(1000, {"stock": -3})["order"] == pytest.approx(MOST)


def test_a_loose_tolerance_holds_in_an_endless_cycle():
    order, left, sold = (cp.Variable(nonneg=True, name=name) for name in ("order", "left", "sold"))
    stock, demand = (cp.Parameter(nonneg=True, name=name) for name in ("stock", "demand"))
    rules = [sold <= demand, left == stock + order - sold, order <= 300, left <= 60]
    model = cp.Problem(cp.Maximize(5 * sold - 2 * order - 0.2 * left), rules)
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
    week = [leopt.Scenarios(np.array([6, 8, 10, 12, 15]) + 20 * (day == 5)) for day in range(7)]
    policy = leopt.solve(leopt.Multistage(period, None, 0.9, {"stock": 0}), week, tolerance=0.05)
    assert policy.gap < 0.075


def test_the_interval_of_a_simulation_holds_its_level():
    policy = leopt.solve(shop(6), DEMAND)
    intervals = [policy.simulate(300, seed=seed).interval for seed in range(200)]
    assert 183 <= sum(low <= policy.objective <= high for low, high in intervals) < 200


def test_a_continuous_distribution_is_sampled_and_the_policy_scored_on_the_true_one():
    """With free returns, each period is a newsvendor's."""
    order = cp.Variable(name="order")
    stock, demand = cp.Parameter(name="stock"), cp.Parameter(name="demand")
    left = stock + order - demand
    period = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cp.pos(left) + 4 * cp.neg(left))), [order], [demand], state={stock: left}
    )
    policy = leopt.solve(leopt.Multistage(period, periods=4, known={"stock": 3}), stats.norm(50, 10))
    exact = 4 * 5 * 10 * stats.norm.pdf(stats.norm.ppf(0.8))
    assert policy.status == "converged"
    assert exact * 0.999 <= policy.bound <= exact
    assert policy.objective == pytest.approx(exact, rel=0.03)
    assert policy.decision["order"] == pytest.approx(stats.norm.ppf(0.8, 47, 10), abs=0.3)
    assert len(np.unique(policy.simulate(500, seed=0).outcomes["demand"])) == 2000


def test_a_simulation_follows_the_given_paths():
    policy = leopt.solve(shop(3, stock=1, discount=0.5), DEMAND)
    paths = np.array([[2.0, 9.0, 1.5], [0.0, 0.0, 4.0]])
    simulation = policy.simulate(paths)
    orders = simulation.variables["order"]
    stocks = simulation.states["stock"]
    assert stocks[:, 1:] == pytest.approx(1 + (orders - paths).cumsum(axis=1))
    costs = orders + 0.5 * stocks[:, 1:].clip(0) - 6 * stocks[:, 1:].clip(None, 0)
    assert simulation.values == pytest.approx(costs @ [1, 0.5, 0.25])
    table = simulation.to_frame()
    assert table.loc[(1, 2), "demand"] == 4
    assert policy.simulate(table[["demand"]].iloc[::-1]).values == pytest.approx(simulation.values)
    assert policy.simulate(pd.Series(paths[0], name="demand")).values == pytest.approx(simulation.values[:1])
    for own in simulation.outcomes, table, table.reset_index():
        assert policy.simulate(own).values == pytest.approx(simulation.values)
    assert policy.simulate({"demand": paths[1]}).values == pytest.approx(simulation.values[1:])
    with pytest.raises(leopt.InputError, match="dates are out of order"):
        policy.simulate(pd.Series(paths[0], pd.date_range("2030", periods=3)[::-1]))


def test_decide_takes_the_known_data_by_period_that_it_was_trained_on():
    order = cp.Variable(bounds=[0, MOST], name="order")
    stock, demand, price = (cp.Parameter(name=name) for name in ("stock", "demand", "price"))
    left = stock + order - demand
    model = cp.Problem(cp.Minimize(price * order + 3 * cp.abs(left)))
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left})
    policy = leopt.solve(leopt.Multistage(period, 2, known={"stock": 0, "price": [1, 9]}), DEMAND)
    assert policy.decide(1, policy.known)["order"] == pytest.approx(0)
    with pytest.raises(leopt.InputError, match="trained on other values of price"):
        policy.decide(1, {"stock": 0, "price": [9, 1]})


def many_products(count=12):
    rng = np.random.default_rng(0)
    make = cp.Variable(count, nonneg=True, name="make")
    stock, demand = cp.Parameter(count, name="stock"), cp.Parameter(count, name="demand")
    left = stock + make - demand
    cost = cp.sum(0.3 * cp.pos(left) + 4 * cp.neg(left))
    model = cp.Problem(cp.Minimize(cost), [rng.uniform(0.5, 1.5, count) @ make <= 10.5 * count])
    period = leopt.from_cvxpy(model, [make], [demand], state={stock: left})
    problem = leopt.Multistage(period, periods=6, known={"stock": 0})
    return problem, leopt.Scenarios(rng.gamma(10, 1, (200, count)))


def bounds_until(iterations, *arguments, **options):
    steps = []

    def watch(step):
        steps.append(step.bound)
        if len(steps) == iterations:
            raise KeyboardInterrupt

    return leopt.solve(*arguments, progress=watch, **options), steps


def test_threads_change_nothing_and_ctrl_c_keeps_the_policy():
    one, bounds = bounds_until(30, *many_products(), seed=3)
    assert bounds == bounds_until(30, *many_products(), seed=3, n_jobs=3)[1]
    assert bounds != bounds_until(30, *many_products(), seed=4)[1]
    assert bounds == sorted(bounds)
    assert one.status == "interrupted"
    assert one.bound == bounds[-1] < one.simulate(200, seed=0).mean


def test_a_cluster_changes_nothing(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(runner, "_WORTH_A_THREAD", 50.0)
    monkeypatch.setattr(runner, "_WORTH_A_WORKER", 50.0)
    with distributed.Client(
        n_workers=2,
        processes=False,
        host="127.0.0.1",
        protocol="tcp",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as client:
        policy, bounds = bounds_until(2, *many_products(), client=client)
    assert bounds == bounds_until(2, *many_products())[1]
    assert not any("in this process" in note for note in policy.notes)


def test_highs_alone_reaches_the_same_optimum(monkeypatch):
    monkeypatch.setattr(tableau, "_MAX_SIZE", 0)
    policy = leopt.solve(shop(3), DEMAND)
    assert policy.status == "optimal"
    assert policy.objective == pytest.approx(at(optimum(3), 0))


def test_without_any_time_it_claims_nothing():
    policy = leopt.solve(*many_products(), time_limit=0)
    assert policy.status == "limit"
    assert policy.bound == -np.inf


def test_a_long_horizon_can_be_pickled():
    policy, _ = bounds_until(2, shop(600), DEMAND)
    copy = pickle.loads(pickle.dumps(policy))
    assert copy.simulate(2, seed=0).values.tolist() == policy.simulate(2, seed=0).values.tolist()


@pytest.mark.parametrize("target", [8.0, 16.0])
def test_a_target_is_about_the_total(target):
    """Two periods of two outcomes, written out."""
    first, second = cp.Variable(bounds=[0, MOST]), cp.Variable(2, bounds=[0, MOST])
    totals = []
    for one, order in zip([1, 6], second, strict=True):
        for other in 1, 6:
            lefts = first - one, first - one + order - other
            costs = [0.5 * cp.pos(left) + 6 * cp.neg(left) for left in lefts]
            totals.append(first + costs[0] + 0.9 * (order + costs[1]))
    exact = cp.Problem(cp.Minimize(sum(total + 3 * cp.pos(total - target) for total in totals) / 4)).solve()
    policy = leopt.solve(shop(2, discount=0.9), leopt.Scenarios([1, 6]), risk=leopt.Downside(target, 3))
    assert policy.objective == pytest.approx(exact)


def test_quadratic_costs_on_a_large_tree_have_the_value_of_riccati():
    push = cp.Variable(name="push")
    level, noise = cp.Parameter(name="level"), cp.Parameter(name="noise")
    left = level + push + noise
    model = cp.Problem(cp.Minimize(cp.square(left) + 3 * cp.square(push)))
    period = leopt.from_cvxpy(model, [push], [noise], state={level: left})
    noises = np.linspace(-5, 5, 11)
    policy = leopt.solve(
        leopt.Multistage(period, periods=8, known={"level": 20}), leopt.Scenarios(noises), tolerance=1e-3
    )
    curvature = constant = 0.0
    for _ in range(8):
        constant += (1 + curvature) * noises.var()
        gain = (1 + curvature) / (4 + curvature)
        curvature = 3 * gain
    exact = curvature * 20**2 + constant
    assert exact * 0.998 <= policy.bound <= exact
    assert policy.decision["push"] == pytest.approx(-20 * gain, rel=0.03)
    played = policy.simulate(20, seed=0)
    costs = played.states["level"][:, 1:] ** 2 + 3 * played.variables["push"] ** 2
    assert played.costs == pytest.approx(costs)


def lake(periods, start, most=10, unit=1.0):
    thermal = cp.Variable(nonneg=True, name="thermal")
    left = cp.Variable(nonneg=True, name="left")
    water, need = cp.Parameter(nonneg=True, name="water"), cp.Parameter(name="need")
    model = cp.Problem(cp.Minimize(thermal), [left == water + thermal - need, thermal <= most * unit])
    period = leopt.from_cvxpy(model, [], [need], state={water: left})
    return leopt.Multistage(period, periods=periods, known={"water": start * unit})


def test_an_infeasible_model_names_the_period_its_state_and_its_outcome():
    with pytest.raises(leopt.InfeasibleError) as caught:
        leopt.solve(lake(9, start=8), leopt.Scenarios([9, 12]))
    assert "Period 4 has no decision from the state water = 0, with the outcome need = 12" in str(
        caught.value
    )
    assert "thermal <= 10" in caught.value.constraints


def test_a_path_that_fails_is_counted_and_played_as_far_as_it_goes():
    policy = leopt.solve(lake(3, start=6), leopt.Scenarios([9, 12]))
    simulation = policy.simulate([[12, 12, 12], [14, 12, 12]])
    assert simulation.feasible.tolist() == [True, False]
    assert simulation.mean == np.inf
    assert np.isnan(simulation.costs[1]).tolist() == [False, False, True]
    with pytest.raises(leopt.InfeasibleError, match="water = 1, with the outcome need = 30"):
        policy.decide(2, {"water": 1}, outcome=30)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e9])
def test_neither_units_nor_a_period_of_next_to_nothing_change_the_value(unit):
    needs = [leopt.Scenarios(unit * np.array(own)) for own in ([0, 3e-10], [20, 28], [1e-10, 2e-10], [5, 9])]
    policy = leopt.solve(lake(4, start=10, unit=unit), needs)
    # Period 0 stores 8, for a need of 28 in the next, which leaves nothing to buy until the last.
    assert policy.objective == pytest.approx((8 + (2 + 10) / 2 + 7) * unit)


def test_a_start_of_next_to_nothing_has_the_units_and_the_value_of_an_empty_one():
    buy, sell = (cp.Variable(bounds=[0, 1], name=name) for name in ("buy", "sell"))
    charge, price = cp.Parameter(nonneg=True, name="charge"), cp.Parameter(name="price")
    left = charge + 0.9 * buy - sell
    model = cp.Problem(cp.Maximize(price * (sell - buy)), [left >= 0, left <= 2])
    battery = leopt.Multistage(leopt.from_cvxpy(model, [], [price], state={charge: left}), 4)
    prices = leopt.Scenarios([160, 250, 400])
    empty, nearly = (leopt.solve(battery, prices, known={"charge": start}) for start in (0, 1.5e-9))
    assert nearly.graph.unit == empty.graph.unit
    assert nearly.objective == pytest.approx(empty.objective)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"period": 3, "known": {"stock": 0}}, "from 0 to 2"),
        ({"period": 1}, "stock has no value"),
        ({"node": "wet"}, "period 0 has none"),
        ({"known": {"stok": 1}}, "the state is: 'stock'"),
        ({"known": {"stock": np.nan}}, "stock"),
        ({"outcome": [1, 2]}, "expected 1 values"),
    ],
)
def test_careless_calls_are_refused_with_their_cause(arguments, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.solve(shop(3), DEMAND).decide(**arguments)


@pytest.mark.parametrize("risk", [leopt.CVaR(0.7), leopt.CVaR(0.95, weight=0.3)])
def test_a_table_of_costs_is_appraised_as_its_rows_are(risk):
    rng = np.random.default_rng(0)
    costs = rng.normal(size=(20, 9))
    weights = rng.dirichlet(np.ones(9))
    together = risk.appraise_rows(costs, weights, costs.T)
    for found, expected in zip(
        together, leopt.Risk.appraise_rows(risk, costs, weights, costs.T), strict=True
    ):
        assert found == pytest.approx(expected)
