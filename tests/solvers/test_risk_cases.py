"""Known answers, refusals and failures under a risk measure."""

import itertools

import cvxpy as cp
import numpy as np
import pytest
from known_cases import with_feasibility_cuts, with_random_costs
from random_programs import METHODS

import leopt
from leopt import ChiSquare, CVaR, Downside, Wasserstein
from leopt.solvers.instance import WarmStart
from leopt.solvers.solve import Solver

RISKS = [CVaR(0.7), CVaR(0.8, 0.4), Downside(60, 3), ChiSquare(0.3), Wasserstein(1.5)]
every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
every_risk = pytest.mark.parametrize("risk", RISKS, ids=repr)


def newsvendors(count, width=2, quadratic=False, **kind):
    x, d = cp.Variable(width, name="x", bounds=[0, 12], **kind), cp.Parameter(width, name="d")
    cost = 3 * cp.sum(x) + 8 * cp.sum(cp.pos(d - x)) + (cp.sum_squares(x - d) / 4 if quadratic else 0)
    demand = np.random.default_rng(0).gamma(4, 2, (count, width))

    def costs(x):
        return (3 * x + 8 * np.maximum(demand - x, 0) + quadratic * (x - demand) ** 2 / 4).sum(axis=1)

    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [x], [d]), leopt.Scenarios(demand), costs


@every_method
@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(("unit", "row"), [(1, 1), (1e6, 1), (1e-6, 1), (1, 1e4)])
def test_cvar_over_the_worst_forty_percent(unit, row, maximize, method):
    problem, scenarios = with_random_costs(unit, row, maximize=maximize)
    solution = leopt.solve(problem, scenarios, method, risk=CVaR(0.6))
    assert (solution.status, solution.risk) == ("optimal", CVaR(0.6))
    assert (solution.objective / unit, solution.bound / unit) == pytest.approx([37.5 * problem.sign] * 2)
    assert solution.decision["x"] == pytest.approx([40, 29.583333])
    evaluation = leopt.evaluate(problem, solution.decision, scenarios, risk=CVaR(0.6))
    assert evaluation.objective == pytest.approx(solution.objective)
    assert evaluation.mean == leopt.evaluate(problem, solution.decision, scenarios).mean


@every_method
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_a_target_is_in_the_users_units_and_sense(unit, method):
    least = leopt.solve(*with_random_costs(), risk=Downside(-100, 20))
    most = leopt.solve(*with_random_costs(unit, maximize=True), method, risk=Downside(100 * unit, 20))
    assert most.objective / unit == pytest.approx(-least.objective)
    assert most.decision["x"] == pytest.approx(least.decision["x"])
    assert most.decision["x"] != pytest.approx(leopt.solve(*with_random_costs()).decision["x"])


@every_method
@every_risk
def test_a_scenario_outside_the_tail_must_still_be_feasible(risk, method):
    x, need, fee = cp.Variable(name="x", nonneg=True), cp.Parameter(name="need"), cp.Parameter(name="fee")
    scenarios = leopt.Scenarios([[9, 0], [1, 50], [2, 50], [99, 0]], [1, 1, 1, 0])
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + fee), [x >= need]), [x], [need, fee])
    assert leopt.solve(problem, scenarios, method, risk=risk).decision["x"] == pytest.approx(9)
    assert leopt.evaluate(problem, {"x": 2}, scenarios, risk=risk).objective == np.inf
    capped = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + fee), [x >= need, x <= 5]), [x], [need, fee])
    with pytest.raises(leopt.InfeasibleError, match=r"scenario 0 \(need = 9\)"):
        leopt.solve(capped, scenarios, method, risk=risk)


@every_method
def test_no_recourse_cost_gives_the_plain_optimum(method):
    x, y, d = cp.Variable(name="x"), cp.Variable(name="y"), cp.Parameter(name="d")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(2 * x), [y >= d, y <= x]), [x], [d])
    assert leopt.solve(
        problem, leopt.Scenarios([1, 3, 2]), method, risk=CVaR(0.5)
    ).objective == pytest.approx(6)


@every_method
@every_risk
@pytest.mark.parametrize("values", [[[4, 8]], [[4, 8]] * 2])
def test_one_scenario_is_the_deterministic_optimum(values, risk, method):
    solution = leopt.solve(with_feasibility_cuts()[0], leopt.Scenarios(values), method, risk=risk)
    assert solution.objective == pytest.approx(17.6)


@every_method
@pytest.mark.parametrize("risk", [CVaR(0.5), Downside(0, 3), ChiSquare(0.3), Wasserstein(1.5)], ids=repr)
@pytest.mark.parametrize("integer", [False, True])
def test_risk_can_bound_what_the_mean_does_not(risk, method, integer):
    x, gain = cp.Variable(name="x", integer=integer and method == "auto"), cp.Parameter(name="gain")
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(gain * x), [x >= 0]), [x], [gain])
    assert leopt.solve(problem, leopt.Scenarios([-1, 2]), method, risk=risk).objective == pytest.approx(
        0, abs=1e-7
    )
    with pytest.raises(leopt.UnboundedError, match="x grows"):
        leopt.solve(problem, leopt.Scenarios([1, 2]), method, risk=risk)


@every_risk
def test_whole_numbers_match_enumeration(risk):
    problem, scenarios, costs = newsvendors(15, integer=True)
    grid = itertools.product(range(13), repeat=2)
    best = min(risk.value(costs(np.array(x)), outcomes=scenarios.values) for x in grid)
    assert leopt.solve(problem, scenarios, risk=risk).objective == pytest.approx(best)


@every_risk
def test_quadratic_costs_match_a_line_search(risk):
    from scipy.optimize import minimize_scalar

    problem, scenarios, costs = newsvendors(15, width=1, quadratic=True)
    best = minimize_scalar(
        lambda x: risk.value(costs(x), outcomes=scenarios.values), bounds=(0, 12), options={"xatol": 1e-9}
    )
    assert leopt.solve(problem, scenarios, risk=risk).objective == pytest.approx(best.fun, rel=2e-6)


@every_risk
def test_decomposition_with_many_cuts_matches_the_extensive_form(risk):
    problem, scenarios, _ = newsvendors(300, width=4)
    expected = leopt.solve(problem, scenarios, "extensive", risk=risk).objective
    one, two = (leopt.solve(problem, scenarios, leopt.LShaped(300), risk=risk, n_jobs=n) for n in (1, 2))
    assert (one.objective, one.bound) == pytest.approx((expected, expected), rel=2e-6)
    assert np.array_equal(one.decision.vector, two.decision.vector)


def test_a_warm_start_and_the_iterates_hold_the_decision_alone():
    problem, scenarios, _ = newsvendors(200)
    solver, warm_start = (
        Solver("lshaped", 1e-6, None, 1, risk=CVaR(0.8)),
        WarmStart(start=np.array([7.0, 9.0])),
    )
    solution, cut_model = solver.solve_with_cuts(problem, scenarios, warm_start=warm_start)
    assert solution.iterates[0].decision["x"] == pytest.approx([7, 9])
    assert solution.iterates[-1].objective == solution.objective
    assert cut_model is None


@pytest.mark.parametrize("method", ["extensive", "lshaped"])
@every_risk
def test_a_time_limit_is_reported(risk, method):
    problem, scenarios, _ = newsvendors(200)
    assert leopt.solve(problem, scenarios, method, risk=risk, time_limit=0).status == "limit"


def test_a_method_that_cannot_honour_a_risk_refuses_or_steps_aside():
    problem, scenarios, _ = newsvendors(400)
    with pytest.raises(leopt.ModelError, match="takes no risk measure"):
        leopt.solve(problem, scenarios, "separable", risk=CVaR(0.9))
    assert leopt.solve(problem, scenarios, risk=CVaR(0.9)).method != "separable"
    assert leopt.solve(problem, scenarios, risk=CVaR(0.9, 0)).method == "separable"
    with pytest.raises(leopt.InputError, match="risk must be"):
        leopt.solve(problem, scenarios, risk="cvar")
