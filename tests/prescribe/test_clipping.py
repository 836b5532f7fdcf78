"""Affine forecasts that leave their declared range, against the profit computed by hand on a fine grid."""

from itertools import product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import leopt
from leopt import Prescriber, Scenarios
from leopt.prescribe.controls import clipping


class Lines:
    """Scenarios `a + B u`, with `a` of shape `(scenarios, k)` and `B` of `(scenarios, k, m)`."""

    def __init__(self, a, B):
        self.a = a
        self.B = B

    def fit(self, X, Y):
        return self

    def distribution(self, x):
        return Scenarios(self.a + self.B @ np.asarray(x, float)[0])


def corners(count):
    return pd.DataFrame(product([-1.0, 1.0], repeat=count), columns=[f"u{j}" for j in range(count)])


def generated(seed, count, limits, reach=1.0, **options):
    """A planner and its true profit. One entry is wanted up to a point, and the other is a nuisance."""
    rng = np.random.default_rng(seed)
    a = rng.normal(1, 2, (8, 2))
    B = rng.normal(0, 3, (2, count)) + rng.normal(0, seed % 2, (8, 2, count))
    costs = rng.normal(0, 1, count)
    u = cp.Variable(count, name="u")
    flow = cp.Parameter(2, name="flow", bounds=limits)
    profit = 2 * cp.minimum(flow[0], 3) - cp.abs(flow[1] - 1) + 0.2 * flow[1] - costs @ u
    rules = [cp.abs(u) <= reach] if reach else []
    profit -= 0 if reach else 4 * cp.sum(cp.pos(cp.abs(u) - 1))
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), rules), [u], [flow])
    X = corners(count)
    controls = {name: f"u[{j}]" for j, name in enumerate(X)}
    planner = Prescriber(problem, Lines(a, B), controls, **options).fit(X, np.ones((len(X), 2)))

    def by_hand(points):
        flows = np.clip(a + np.einsum("skm,nm->nsk", B, points), *limits)
        gains = 2 * np.minimum(flows[..., 0], 3) - abs(flows[..., 1] - 1) + 0.2 * flows[..., 1]
        return gains.mean(axis=1) - points @ costs - 4 * (abs(points) - 1).clip(0).sum(axis=1) * (not reach)

    return planner, by_hand


@pytest.mark.parametrize(
    ("seed", "count", "limits", "reach"),
    [
        (0, 1, [0, np.inf], 1),
        (1, 1, [0, 4], 1),
        (2, 1, [-np.inf, 2], None),
        (3, 1, [0, np.inf], None),
        (4, 2, [0, np.inf], 1),
        (5, 2, [0, 4], 1),
    ],
)
def test_the_decision_is_the_best_on_the_clipped_scenarios(seed, count, limits, reach):
    planner, by_hand = generated(seed, count, limits, reach, hull=bool(reach))
    plan = planner.decide()
    grid = np.array(list(product(np.linspace(-1, 1, 101) * (reach or 3), repeat=count)))
    (objective,) = plan.attrs["objective"]
    assert plan.attrs["status"] == ["optimal"]
    assert objective == pytest.approx(by_hand(plan.to_numpy())[0], abs=1e-6)
    assert objective >= by_hand(grid).max() - 1e-6


def test_a_search_that_is_cut_short_has_a_true_gap(monkeypatch):
    monkeypatch.setattr(clipping, "MAX_BRANCHINGS", 2)
    planner, by_hand = generated(5, 2, [0, 4])
    with pytest.warns(UserWarning, match="not proved optimal"):
        plan = planner.decide()
    (objective,) = plan.attrs["objective"]
    assert plan.attrs["status"] == ["limit"]
    assert objective == pytest.approx(by_hand(plan.to_numpy())[0], abs=1e-6)
    best = by_hand(np.array(list(product(np.linspace(-1, 1, 101), repeat=2)))).max()
    assert best <= objective + plan.attrs["gap"][0] * abs(objective)


def test_a_negative_scenario_does_not_forbid_a_price_that_binaries_pick():
    prices = np.array([2.0, 3.0, 4.0])
    pick = cp.Variable(3, boolean=True)
    price = cp.Variable(name="price")
    sold = cp.Variable(3, nonneg=True)
    demand = cp.Parameter(nonneg=True)
    rules = [cp.sum(pick) == 1, price == prices @ pick, sold <= 500 * pick, cp.sum(sold) <= demand]
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize((prices - 1.5) @ sold), rules), [pick, price], [demand])
    forecaster = Lines(np.array([[45.0], [130], [140], [150]]), np.full((4, 1, 1), -20.0))
    planner = Prescriber(problem, forecaster, {"price": "price"}).fit(
        pd.DataFrame({"price": prices}), prices + 1
    )
    plan = planner.decide()
    assert plan["price"].item() == pytest.approx(4)
    assert plan.attrs["objective"] == pytest.approx([2.5 * (0 + 50 + 60 + 70) / 4])
    assert plan.attrs["projected"] == pytest.approx(1 / 4)
    assert leopt.solve(*planner.program()).objective == pytest.approx(plan.attrs["objective"][0])


def test_the_reference_keeps_outcomes_in_their_range():
    cut = cp.Variable(name="cut", bounds=[0, 4])
    waste = cp.Parameter(name="waste", nonneg=True)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(5 * waste + cut)), [cut], [waste])
    X = pd.DataFrame({"cut": [0.0, 1, 2, 3, 4]})
    planner = Prescriber(problem, leopt.PointForecast(), {"cut": "cut"}).fit(X, 9 - 2 * X["cut"])
    # The plan cuts 4, which takes 8 off each outcome: the first would be -5.
    assert planner.evaluate(X.iloc[[0, 0]], [3.0, 10.0]).values == pytest.approx([4, 5 * 2 + 4])


def test_an_entry_that_ignores_a_control_has_exactly_no_slope_in_it():
    spend = cp.Variable(3, name="spend", nonneg=True)
    sales = cp.Parameter(3, name="sales")
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Maximize(cp.sum(cp.minimum(sales, 5) - spend))), [spend], [sales]
    )
    X = pd.DataFrame(np.random.default_rng(0).uniform(0, 3, (9, 3)), columns=list("abc"))
    forecaster = Lines(np.full((1, 3), 0.7), np.diag([1.1, 2.3, 0.9])[None])
    planner = Prescriber(problem, forecaster, {name: f"spend[{j}]" for j, name in enumerate(X)})
    assert np.count_nonzero(planner.fit(X, X.to_numpy() + 1).program()[1].values[0, 3:]) == 3
