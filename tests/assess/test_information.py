"""VSS and EVPI against published values, closed forms and a solve per scenario."""

import math

import cvxpy as cp
import numpy as np
import pytest
from random_programs import random_program
from scipy import stats

import leopt
from leopt import value_of_information
from leopt.assess.foresight import foresight_values
from leopt.solvers.instance import Settings


def one_number(build, **attributes):
    x, xi = cp.Variable(name="x", **attributes), cp.Parameter(name="xi")
    cost, *rows = build(x, xi)
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rows), [x], [xi])


NEWSVENDOR = one_number(lambda x, d: [x + 4 * cp.pos(d - x)], nonneg=True)
# For demand uniform on [0, 100], an order x costs x + (100 - x)² / 50.
TRUTH = {"mean_value_result": 100, "stochastic": 87.5, "wait_and_see": 50, "vss": 12.5, "evpi": 37.5}


def test_network_hedging_of_the_tutorial():
    x, demand, up = (
        cp.Variable(3, nonneg=True, name="x"),
        cp.Parameter(3, name="demand"),
        cp.Parameter(2, name="up"),
    )
    direct, around, rejects = (cp.Variable(3, nonneg=True) for _ in range(3))
    load = direct + cp.sum(around) - around
    rows = [rejects + direct + around == demand, load[:2] <= cp.multiply(up, x[:2]), load[2] <= x[2]]
    model = cp.Problem(cp.Minimize(cp.sum(rejects)), [*rows, x @ [1, 1, 4] <= 10])
    high = stats.rv_discrete(values=(range(5), [0.05, 0.2, 0.5, 0.2, 0.05]))
    low = stats.rv_discrete(values=(range(4), [0.1, 0.4, 0.4, 0.1]))
    distribution = {"up": stats.bernoulli([0.7, 0.7]), "demand": [high, high, low]}
    value = value_of_information(leopt.from_cvxpy(model, [x], [demand, up]), distribution)
    assert (value.scenarios, value.exact, value.intervals) == (400, True, {})
    assert value.mean_value_decision["x"] == pytest.approx([5, 5, 0])
    assert value.decision["x"] == pytest.approx([3, 3, 1])
    found = value.mean_value_result, value.stochastic, value.wait_and_see
    assert found == pytest.approx((2.010325, 1.695525, 1.077345), abs=1e-6)


@pytest.mark.parametrize("sign", [1, -1])
def test_random_costs_and_bounds(sign):
    q, d = cp.Parameter(2, name="q"), cp.Parameter(2, name="d", nonneg=True)
    x, y = cp.Variable(2, name="x"), cp.Variable(2, bounds=[0, d])
    cost = x @ [100, 150] - q @ y
    rows = [x >= [40, 20], cp.sum(x) <= 120, y @ [6, 10] <= 60 * x[0], y @ [8, 5] <= 80 * x[1]]
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost) if sign > 0 else cp.Maximize(-cost), rows), [x], [q, d]
    )
    table = leopt.Scenarios([[24, 28, 500, 100], [0, 0, 0, 0], [28, 32, 300, 300]], [0.4, 0, 0.6])
    values = value_of_information(problem, table).to_frame()["value"]
    assert values[["stochastic", "vss", "evpi"]].tolist() == pytest.approx(
        [-855.833 * sign, 286.917, 662.917], abs=1e-3
    )


@pytest.mark.parametrize("seed", range(40))
def test_foresight_equals_a_solve_per_scenario(seed):
    program = random_program(seed, integers=seed % 4 == 0)
    problem, outcomes = program.problem, program.outcomes

    def alone(row):
        try:
            return leopt.solve(problem, leopt.Scenarios([row])).objective
        except (leopt.InfeasibleError, leopt.UnboundedError) as error:
            return math.inf if isinstance(error, leopt.InfeasibleError) else -math.inf

    expected = [alone(row) for row in outcomes]
    assert foresight_values(problem, outcomes, Settings()) == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_a_quadratic_cost_makes_evpi_the_variance():
    value = value_of_information(one_number(lambda x, xi: [cp.square(x - xi)]), stats.binom(8, 0.5))
    assert (value.vss, value.evpi) == pytest.approx((0, 2), abs=1e-4)


def test_plans_and_scenarios_without_an_optimum():
    table = leopt.Scenarios([-1, 1], [1, 3])
    short = value_of_information(one_number(lambda x, xi: [x, x >= xi]), table)
    assert (short.vss, short.evpi) == (math.inf, pytest.approx(0.5))
    assert "probability 0.75" in short.notes[0]

    whole = cp.Variable(integer=True)
    odd = value_of_information(one_number(lambda x, xi: [x, whole == xi], nonneg=True), table)
    assert (odd.mean_value, odd.mean_value_decision, odd.evpi) == (math.inf, None, 0)
    assert math.isnan(odd.vss)
    assert "mean scenario is infeasible" in repr(odd)

    bet = value_of_information(one_number(lambda x, xi: [xi * x], nonneg=True), table)
    assert (bet.stochastic, bet.wait_and_see, bet.evpi) == (0, -math.inf, math.inf)


def test_a_sample_on_which_plans_fail():
    value = value_of_information(one_number(lambda x, xi: [x, x >= xi]), np.arange(10.0))
    assert (value.stochastic, value.vss, value.intervals["stochastic"][1]) == pytest.approx(
        (9, math.inf, math.inf)
    )
    assert "failed on rows it did not see" in value.notes[-1]


def test_intervals_hold_the_true_values():
    results = [value_of_information(NEWSVENDOR, stats.uniform(0, 100), 60, seed=seed) for seed in range(60)]
    for name, truth in TRUTH.items():
        assert sum(one.intervals[name][0] <= truth <= one.intervals[name][1] for one in results) >= 53
    held = [
        one.intervals[name][0] <= TRUTH[name] <= one.intervals[name][1] for one in results for name in TRUTH
    ]
    assert np.mean(held) >= 0.94
    assert np.mean([one.vss - one.held_out["vss"] for one in results]) > 0


def test_the_mean_of_a_function_is_estimated_and_a_missing_one_refused():
    value = value_of_information(NEWSVENDOR, lambda n, rng: rng.uniform(0, 100, n), 50)
    assert value.mean_value == pytest.approx(50, abs=0.5)
    assert "estimated" in value.notes[-1]
    with pytest.raises(leopt.InputError, match="no finite mean"):
        value_of_information(NEWSVENDOR, stats.pareto(0.9), 50)
    with pytest.raises(leopt.InputError, match="samples must be a whole number"):
        value_of_information(NEWSVENDOR, stats.uniform(), 0.5)


def test_the_table_shows_differences_beside_a_large_constant():
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(x - xi) + 1e9)), x, xi)
    assert "1000000005" in repr(leopt.value_of_information(problem, leopt.Scenarios([0, 10], [1, 1])))
