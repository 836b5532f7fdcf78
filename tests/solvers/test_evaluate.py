import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from random_programs import random_program

import leopt


@pytest.fixture(scope="module")
def stall():
    """At most 3 units of each demand may go unmet."""
    order, demand = cp.Variable(2, nonneg=True, name="order"), cp.Parameter(2, name="demand")
    profit = 5 * cp.sum(cp.minimum(order, demand)) - cp.sum(order) - cp.abs(order[0] - order[1])
    model = cp.Problem(cp.Maximize(profit), [demand - order <= 3, cp.norm1(order) <= 50])
    return leopt.from_cvxpy(model, [order], [demand], labels={"order": ["fish", "lamb"]})


@pytest.mark.parametrize(
    "decision",
    [
        [4, 6],
        {"order": [4, 6]},
        {"order": {"lamb": 6, "fish": 4}},
        {"lamb": 6, "fish": 4},
        {"order[lamb]": 6, "order[fish]": 4},
        pd.Series({"lamb": 6, "fish": 4}),
        pd.DataFrame({"Lamb ": [6], "fish": [4]}),
    ],
)
def test_a_decision_in_any_form(stall, decision):
    assert leopt.evaluate(stall, decision, leopt.Scenarios([[1, 9], [5, 2]])).values == pytest.approx(
        [23, 18]
    )


@pytest.mark.parametrize(
    ("decision", "error", "message"),
    [
        ({"orders": [4, 6]}, leopt.InputError, "first-stage variables are 'order'"),
        ({"fish": 4}, leopt.InputError, "no column for 'lamb'"),
        ({"order": [4, 6, 1]}, leopt.InputError, r"shape \(3,\)"),
        ([4, np.nan], leopt.InputError, "decision's values must be finite"),
        (None, leopt.InputError, "no decision"),
        ([-1, 6], leopt.InfeasibleError, r"bounds of order\[fish\]"),
        ([40, 40], leopt.InfeasibleError, "<= 50"),
    ],
)
def test_a_bad_decision(stall, decision, error, message):
    with pytest.raises(error, match=message):
        leopt.evaluate(stall, decision, leopt.Scenarios([[1, 9]]))


def test_infeasible_scenarios_are_counted_or_priced(stall):
    scenarios = leopt.Scenarios([[1, 9], [20, 2], [5, 2], [30, 30]], [1, 1, 2, 0])
    counted, priced = (leopt.evaluate(stall, [4, 6], scenarios, infeasible_cost=cost) for cost in (None, 100))
    assert (counted.infeasible, counted.infeasible_share, counted.mean) == (1, 0.25, -np.inf)
    assert counted.feasible_mean == pytest.approx((23 + 2 * 18) / 3)
    assert (priced.infeasible, priced.mean) == (1, pytest.approx((23 - 100 + 2 * 18) / 4))
    assert priced.interval == (priced.mean, priced.mean)


@pytest.mark.parametrize("seed", range(25))
def test_each_value_matches_its_own_linear_program(seed):
    program = random_program(seed)
    program.weights[:] = np.eye(len(program.weights))[0]  # so that the others may be infeasible or unbounded
    if not np.isfinite(program.optimum()):
        with pytest.raises((leopt.InfeasibleError, leopt.UnboundedError)):
            leopt.solve(program.problem, program.scenarios)
        return
    decision = leopt.solve(program.problem, program.scenarios).decision
    expected = [program.optimum(decision.vector, s) for s in range(len(program.weights))]
    assert leopt.evaluate(program.problem, decision, program.scenarios).values == pytest.approx(
        expected, abs=1e-6
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_interval_covers_at_its_level(is_weighted):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        weights = rng.uniform(0.2, 1, 25) if is_weighted else np.ones(25)
        low, high = leopt.Evaluation(
            rng.normal(7, 2, 25), weights / weights.sum(), np.ones(25, bool), False
        ).interval
        covered += low <= 7 <= high
    assert 0.935 <= covered / 2000 <= 0.965
