"""A share of the differential run of benchmarks/verdicts.py, and models of the kinds that it has caught."""

import itertools

import badly_scaled
import cvxpy as cp
import numpy as np
import pytest
from random_programs import METHODS

import leopt

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
DEMAND = np.random.default_rng(3).gamma(9, 7, 12).round(2)

HARD_SEEDS = [
    10_079,  # a quadratic second stage whose penalized variable is bounded by a row
    11_842,  # SD's test for unboundedness stalls, with a result that is of another program
    12_764,  # terms that no decision changes dwarf the rest, so an interior point must go past the tolerance
    13_044,  # SD fails, and the easy decision that is returned must be scored on every scenario
    14_475,  # the optimum lies at a bound just past 1e20
]


@pytest.mark.parametrize("seed", [*range(120), *HARD_SEEDS])
def test_no_method_gives_a_false_verdict(seed):
    case = badly_scaled.draw(seed)
    verdicts = {name: badly_scaled.judge(case, method) for name, method in badly_scaled.METHODS.items()}
    assert verdicts["auto"][0] == "right", verdicts["auto"]
    assert not [found for verdict, found in verdicts.values() if verdict == "false"]


def test_a_search_that_cycles_on_rounding_errors_ends(monkeypatch):
    monkeypatch.setattr("leopt.solvers.lshaped.pace._IDLE_PASSES", 5)  # the usual patience takes a minute
    monkeypatch.setattr("leopt.solvers.lshaped.pace._IDLE_PASSES_A_VARIABLE", 1)
    verdict, _ = badly_scaled.judge(badly_scaled.draw(14_602), badly_scaled.METHODS["kernel"])
    assert verdict in ("right", "unproved")


@pytest.mark.parametrize("seed", range(5, 300, 10))
def test_the_exact_reference_agrees_with_scipy_on_tame_programs(seed):
    program = badly_scaled._small_program(np.random.default_rng(seed), integers=seed % 20 > 10)
    assert badly_scaled.ExactCase(program).optimum == pytest.approx(program.optimum())


def is_proved(solution, optimum):
    sign = 1 if solution.bound <= solution.objective else -1
    is_bound = sign * (solution.bound - optimum) <= 1e-7 * abs(optimum)
    return (
        solution.status == "optimal" and is_bound and solution.objective == pytest.approx(optimum, rel=2e-6)
    )


def newsvendor_optimum(price, demand=DEMAND):
    return min(order + price * np.maximum(demand - order, 0).mean() for order in demand)


@every_method
@pytest.mark.parametrize("big_m", [1e6, 1e12])
@pytest.mark.parametrize(
    "whole", [{"boolean": True}, {"integer": True, "nonneg": True}], ids=["binary", "count"]
)
def test_a_fixed_cost_under_a_big_m(whole, big_m, method):
    plant, order, demand = cp.Variable(**whole), cp.Variable(nonneg=True), cp.Parameter()
    model = cp.Problem(cp.Minimize(60 * plant + order + 4 * cp.pos(demand - order)), [order <= big_m * plant])
    solution = leopt.solve(leopt.from_cvxpy(model, [plant, order], demand), DEMAND, method)
    assert is_proved(solution, 60 + newsvendor_optimum(4))


@every_method
@pytest.mark.parametrize("big_m", [1e6, 1e10])
def test_a_row_that_a_big_m_switches_on_is_met_exactly(big_m, method):
    """The contract pays, but then all demand must be served."""
    contract, served, demand = (
        cp.Variable(boolean=True, name="contract"),
        cp.Variable(nonneg=True),
        cp.Parameter(),
    )
    model = cp.Problem(cp.Minimize(served - 100 * contract), [served >= demand - big_m * (1 - contract)])
    problem, demands = leopt.from_cvxpy(model, contract, demand), np.tile(DEMAND, 3000)
    assert is_proved(leopt.solve(problem, DEMAND, method), DEMAND.mean() - 100)
    assert leopt.evaluate(problem, [1], demands).mean == pytest.approx(DEMAND.mean() - 100)


@every_method
@pytest.mark.parametrize("constant", [1e9, -1e9])
@pytest.mark.parametrize("written_as", ["a number", "a fixed variable", "uncertain"])
def test_a_constant_does_not_loosen_the_gap(written_as, constant, method):
    rng = np.random.default_rng(1)
    rent, size = rng.integers(20, 60, 6), rng.integers(10, 35, 6)
    sites, demand, fixed = cp.Variable(6, boolean=True), cp.Parameter(), cp.Variable(bounds=[1, 1])
    factor = {"a number": 1, "a fixed variable": fixed, "uncertain": demand / DEMAND.mean()}[written_as]
    cost = constant * factor + rent @ sites + 5 * cp.pos(demand - size @ sites)
    solution = leopt.solve(leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), sites, demand), DEMAND, method)
    choices = np.array(list(itertools.product([0, 1], repeat=6)))
    best = (choices @ rent + 5 * np.maximum(DEMAND - (choices @ size)[:, None], 0).mean(axis=1)).min()
    assert solution.status == "optimal"
    assert [solution.objective - constant, solution.bound - constant] == pytest.approx([best, best], rel=2e-6)


@every_method
@pytest.mark.parametrize("risk", [None, leopt.CVaR(0.75), leopt.ChiSquare(0.5)], ids=repr)
@pytest.mark.parametrize("written_as", ["pos", "lost sales"])
def test_a_huge_penalty_acts_as_a_constraint(written_as, risk, method):
    vans, order, demand = cp.Variable(integer=True, nonneg=True), cp.Variable(nonneg=True), cp.Parameter()
    short = cp.pos(demand - order) if written_as == "pos" else demand - cp.minimum(order, demand)
    model = cp.Problem(cp.Minimize(30 * vans + order + 1e9 * short), [order <= 25 * vans])
    solution = leopt.solve(leopt.from_cvxpy(model, [vans, order], demand), DEMAND, method, risk=risk)
    assert is_proved(solution, 30 * np.ceil(DEMAND.max() / 25) + DEMAND.max())


@every_method
@pytest.mark.parametrize(("factor", "steps"), [(100, 6), (1e-3, 5), (8, 14)])
def test_a_chain_of_conversions(factor, steps, method):
    order, amount, demand = cp.Variable(nonneg=True), cp.Variable(steps + 1, nonneg=True), cp.Parameter()
    cost = order / factor**steps + 4 * cp.pos(demand - amount[0])
    model = cp.Problem(cp.Minimize(cost), [amount[1:] == factor * amount[:-1], amount[steps] <= order])
    assert is_proved(
        leopt.solve(leopt.from_cvxpy(model, order, demand), DEMAND, method), newsvendor_optimum(4)
    )


@pytest.mark.parametrize("most", [1e3, 1e9, 1e14])
@pytest.mark.parametrize("weight", [1e-2, 1e4])
def test_loose_bounds_do_not_set_the_scale_of_a_square(weight, most):
    stake, rate = cp.Variable(bounds=[0, most]), cp.Parameter()
    model = cp.Problem(cp.Maximize(rate * stake - weight * cp.square(stake)))
    assert is_proved(leopt.solve(leopt.from_cvxpy(model, stake, rate), [0.5, 2.5]), 1.5**2 / (4 * weight))


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("risk", [None, leopt.CVaR(0.75), leopt.ChiSquare(0.1)], ids=repr)
def test_a_square_beside_a_penalty(risk, unit):
    capacity, output, shed = (cp.Variable(nonneg=True) for _ in range(3))
    load = cp.Parameter()
    cost = 3 * capacity + output + 0.02 / unit * cp.square(output) + 1e9 * shed
    model = cp.Problem(cp.Minimize(cost), [output <= capacity, output + shed == load])
    solution = leopt.solve(leopt.from_cvxpy(model, capacity, load), unit * DEMAND, risk=risk)
    costs = unit * (3 * DEMAND.max() + DEMAND + 0.02 * DEMAND**2)
    assert is_proved(solution, risk.value(costs) if risk else costs.mean())


def test_a_tail_measure_under_a_logarithmic_constraint():
    returns = np.random.default_rng(0).normal(0, [0.01, 0.02, 0.05], (200, 3))
    holding, gain, edge = cp.Variable(3, nonneg=True), cp.Parameter(3), cp.Variable()
    budget = [np.array([0.5, 0.3, 0.2]) @ cp.log(holding) >= 0]
    tail = edge + cp.sum(cp.pos(-returns @ holding - edge)) / 20
    expected = cp.Problem(cp.Minimize(tail), budget).solve(solver="CLARABEL")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(-gain @ holding), budget), holding, gain)
    assert leopt.solve(problem, returns, risk=leopt.CVaR(0.9)).objective == pytest.approx(expected, rel=1e-5)


@every_method
def test_a_far_limit_that_binds_is_not_dropped(method):
    hoard, order, demand = cp.Variable(bounds=[0, 1e18]), cp.Variable(nonneg=True), cp.Parameter()
    model = cp.Problem(cp.Minimize(order + 4 * cp.pos(demand - order) - 1e-17 * hoard))
    solution = leopt.solve(leopt.from_cvxpy(model, [hoard, order], demand), DEMAND, method)
    assert is_proved(solution, newsvendor_optimum(4) - 10)


@pytest.mark.parametrize("gain", [cp.log, cp.sqrt, lambda v: v**0.3], ids=["log", "sqrt", "power"])
def test_a_curve_without_end_is_unbounded_and_a_slight_cost_ends_it(gain):
    stock, price = cp.Variable(nonneg=True, name="stock"), cp.Parameter()
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(gain(stock) - price * stock)), stock, price)
    with pytest.raises(leopt.UnboundedError, match="along a curve, as stock grows"):
        leopt.solve(problem, [-1.0, 1.0])
    grid = np.geomspace(1, 1e13, 200_000)
    assert is_proved(leopt.solve(problem, [0.0, 2e-6]), (gain(cp.Constant(grid)).value - 1e-6 * grid).max())


def test_another_solvers_rounding_is_accepted_but_no_more():
    order, demand = cp.Variable(2, nonneg=True, name="order"), cp.Parameter(2)
    plant = cp.Variable(boolean=True, name="plant")
    model = cp.Problem(
        cp.Maximize(cp.sum(cp.minimum(order, demand))), [cp.sum(order) <= 0.5, order <= 1e9 * plant]
    )
    problem, demands = leopt.from_cvxpy(model, [order, plant], demand), np.array([[0.25, 0.5], [0.75, 0.25]])
    assert leopt.evaluate(problem, [0.5 + 9e-7, -5e-7, 1 - 3e-6], demands).mean == pytest.approx(
        0.375, rel=1e-5
    )
    for decision, message in (([0.4, -1e-4, 1], "the bounds of order"), ([0.4, 0, 1e-7], "plant")):
        with pytest.raises(leopt.InfeasibleError, match=message):
            leopt.evaluate(problem, decision, demands)
    model = cp.Problem(cp.Maximize(cp.sum(cp.minimum(order, demand))))
    with pytest.raises(leopt.InfeasibleError, match="the bounds of order"):  # here that is a real quantity
        leopt.evaluate(leopt.from_cvxpy(model, order, demand), [0, -5e-7], 1e-6 * demands)


@pytest.mark.parametrize("big_m", [1e8, 1e12])
def test_a_big_m_in_an_uncertain_limit_does_not_set_the_scale(big_m):
    stock, contract, demand = cp.Variable(nonneg=True), cp.Variable(boolean=True), cp.Parameter()
    covered, demands = stock >= demand - big_m * (1 - contract), [10.0, 20.0, 30.0, 40.0]

    def problem(cost, constraints, **chance):
        return leopt.from_cvxpy(
            cp.Problem(cp.Minimize(cost), constraints), [stock, contract], demand, **chance
        )

    assert is_proved(
        leopt.solve(problem(cp.square(stock) / 100 + 100 * (1 - contract), [covered]), demands), 16
    )
    with pytest.raises(leopt.InfeasibleError):
        leopt.solve(problem(stock, [covered, stock <= 39.9, contract == 1]), demands)
    mostly = problem(stock, [], chance=leopt.Chance(covered, 0.7))
    assert leopt.evaluate(mostly, [25, 1], demands).violations[0].rate == 0.5


@pytest.mark.parametrize("risk", [None, leopt.ChiSquare(0.1)], ids=repr)
def test_times_counted_from_1970(risk):
    start, arrival, now = cp.Variable(), cp.Parameter(), 1.8e9
    model = cp.Problem(cp.Minimize(start - now), [start >= arrival])
    assert is_proved(
        leopt.solve(leopt.from_cvxpy(model, start, arrival), now + np.arange(5.0, 45, 5), risk=risk), 40
    )
    model = cp.Problem(model.objective, [start >= arrival, start <= now + 35])
    with pytest.raises(leopt.InfeasibleError):
        leopt.solve(leopt.from_cvxpy(model, start, arrival), now + np.arange(5.0, 45, 5), risk=risk)


def test_a_penalty_does_not_shrink_the_trust_region():
    rng = np.random.default_rng(5)
    stock, rush, short = (cp.Variable(12, nonneg=True) for _ in range(3))
    demand, mix = cp.Parameter(12), np.eye(12) + 0.2 * rng.random((12, 12))
    cost = rng.uniform(1, 2, 12) @ stock + 4 * cp.sum(rush) + 1e9 * cp.sum(short)
    model = cp.Problem(cp.Minimize(cost), [mix @ stock + rush + short >= demand, rush <= 20])
    given = leopt.from_cvxpy(model, stock, demand), rng.gamma(8, 5, (600, 12))
    found, expected = (
        leopt.solve(*given, one, risk=leopt.CVaR(0.9, 0.5)) for one in ("lshaped", "extensive")
    )
    assert is_proved(found, expected.objective)
    assert found.iterations < 300
