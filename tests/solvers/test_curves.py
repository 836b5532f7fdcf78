"""The separable method on products that each see only their own order, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from random_programs import close, optimum_by, random_program

import leopt
from leopt.solvers.separable import narrowing

FEATURES = ["packs", "units", "least", "supplier", "loose", "rows", "trucks", "shelf", "service", "yield"]


def replenishment(features, products, scenarios, seed):
    """The problem, its scenarios, and the same as one CVXPY model."""
    rng = np.random.default_rng(seed)
    rate = rng.uniform(1, 6, products)
    cases = cp.Variable(products, nonneg=True, integer="packs" in features, name="cases")
    order = cp.multiply(rng.choice([1, 1.5, 2], products), cases)
    first = [cases]
    rules = []
    cost = 0.1 * cp.sum(order)

    def decision(*shape, **kind):
        first.append(cp.Variable(shape, name=f"x{len(first)}", **kind))
        return first[-1]

    if "units" in features:
        rules.append(decision(products) == order)
        order = first[-1]
    if "least" in features:
        on = decision(products, boolean=True)
        rules += [cases >= 2 * on, cases <= 50 * on]
        cost += rng.uniform(0, 1, products) @ on
    if "supplier" in features:
        chosen = decision(2, boolean=True)
        rules += [cp.sum(cases[k::2]) <= 500 * chosen[k] for k in range(2)]
        cost += rng.uniform(0, products, 2) @ chosen
    room = 0.8 * rate.sum()
    if "trucks" in features:
        room = room / 3 * decision(integer=True)
        cost += first[-1]
    rules.append(rng.uniform(0.5, 1.5, (3 if "rows" in features else 1, products)) @ order <= room)
    if "loose" in features:
        order = order + decision(products, integer=True, nonneg=True)
        cost += 0.6 * cp.sum(first[-1])

    def second_stage(xi):
        left, lost = (cp.Variable((2, products), nonneg=True) for _ in range(2))
        arrived = (
            cp.multiply(0.5 + xi[2] / 8, order) if "yield" in features and "loose" not in features else order
        )
        own = [left[0] - lost[0] == arrived - xi[0], left[1] - lost[1] == left[0] + 1 - xi[1]]
        own += [left[0] <= rate] * ("shelf" in features)
        own += [lost[0] <= 1.3 * rate] * ("service" in features)
        return 0.2 * cp.sum(left) + 1.5 * cp.sum(lost), own

    outcomes = rng.uniform(0, 2, (scenarios, 3, products)) * rate
    xi = cp.Parameter((3, products), name="xi")
    later, own = second_stage(xi)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost + later), rules + own), first, [xi])
    stages = [second_stage(outcome) for outcome in outcomes]
    mean = sum(later for later, _ in stages) / scenarios
    whole = cp.Problem(cp.Minimize(cost + mean), rules + [rule for _, own in stages for rule in own])
    return problem, leopt.Scenarios(outcomes), whole


def check(problem, scenarios, whole):
    whole.solve(solver="HIGHS", mip_rel_gap=1e-9)
    if whole.status == "infeasible":
        with pytest.raises(leopt.InfeasibleError):
            leopt.solve(problem, scenarios, "separable")
        return
    solution = leopt.solve(problem, scenarios, "separable")
    assert (solution.status, solution.method) == ("optimal", "separable")
    assert (solution.objective, solution.bound) == pytest.approx((whole.value, whole.value), rel=2e-6)


@pytest.mark.parametrize("seed", range(16))
def test_products_with_any_mix_of_terms(seed, monkeypatch):
    monkeypatch.setattr(narrowing, "_FEW_BLOCKS", 0 if seed % 2 else 30)
    rng = np.random.default_rng(seed)
    features = {name for name in FEATURES if rng.random() < (0.7 if name in ("packs", "least") else 0.3)}
    check(*replenishment(features, 9, 2, seed))


@pytest.mark.parametrize("feature", ["units", "trucks"])
def test_narrowing_keeps_the_optimum_of_many_products(feature):
    check(*replenishment({"packs", "least", feature}, 35, 2, 1))


@pytest.mark.parametrize("integers", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_any_second_stage_that_sees_one_decision(seed, integers):
    program = random_program(seed, integers=integers)
    program.technology[:, 1:] = 0.0
    program.technology[0, 0, 0] += 1.5
    assert optimum_by("separable", program) == close(program.optimum())


def test_two_orders_in_different_periods_are_no_curve():
    x, left, demand = cp.Variable(2, nonneg=True), cp.Variable(2, nonneg=True), cp.Parameter(2)
    rules = [left[0] >= x[0] - demand[0], left[1] >= left[0] + x[1] - demand[1]]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(left)), rules), [x], [demand])
    with pytest.raises(leopt.ModelError, match="one weighted sum of decisions"):
        leopt.solve(problem, leopt.Scenarios([[1, 2], [3, 1]]), "separable")


def test_auto_traces_many_curves():
    problem, _, _ = replenishment({"packs", "least"}, 40, 1, 0)
    scenarios = leopt.Scenarios(np.random.default_rng(0).uniform(0, 8, (40, 3, 40)))
    solution = leopt.solve(problem, scenarios)
    assert (solution.status, solution.method) == ("optimal", "separable")
    assert leopt.evaluate(problem, solution, scenarios).mean == pytest.approx(solution.objective)
