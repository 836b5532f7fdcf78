"""The interior-point method against extensive forms that are built apart from leopt."""

import cvxpy as cp
import numpy as np
import pytest
from random_programs import close, optimum_by, random_program

import leopt
from leopt.core import Stopped
from leopt.solvers.instance import Instance


@pytest.mark.parametrize("seed", range(80))
def test_it_agrees_on_random_programs(seed):
    program = random_program(seed) if seed % 4 else random_program(seed, most_rows=14, most_scenarios=60)
    expected = program.optimum()
    unit = program.rescale(np.random.default_rng(seed), orders=4) if seed % 3 == 0 else 1
    assert optimum_by("interior", program) / unit == close(expected)


def storage(demand, size, contract, wear):
    """A store that is sized now, and evens out demand above a contract. Squares price both stages."""
    hours = demand.shape[-1]
    flow, level = cp.Variable(hours), cp.Variable(hours + 1, nonneg=True)
    rules = [level[0] == 0, level[1:] == level[:-1] + flow, level <= size]
    return 5 * cp.sum(cp.pos(demand + flow - contract)) + wear * cp.sum_squares(flow - 0.01 * demand), rules


def storage_model(demands, wear):
    size, contract = cp.Variable(nonneg=True, name="size"), cp.Variable(demands[0].shape[-1], name="contract")
    stages = [storage(demand, size, contract, wear) for demand in demands]
    total = 0.5 * size + cp.sum(contract) + wear * cp.sum_squares(cp.diff(contract)) + 7
    total += sum(cost for cost, _ in stages) / len(stages)
    return cp.Problem(cp.Minimize(total), [rule for _, rules in stages for rule in rules]), [size, contract]


def storage_problem(hours, wear):
    demand = cp.Parameter(hours, name="demand")
    return leopt.from_cvxpy(*storage_model([demand], wear), [demand])


def demands(count, hours):
    return np.random.default_rng(0).gamma(4, 10, (count, hours))


@pytest.mark.parametrize(("hours", "count"), [(6, 1), (12, 7), (70, 5)])
def test_squares_in_both_stages_match_clarabel(hours, count):
    table = demands(count, hours)
    expected = storage_model(table, 0.1)[0].solve(solver="CLARABEL")
    solution = leopt.solve(storage_problem(hours, 0.1), table, "interior")
    assert solution.status == "optimal"
    assert solution.objective == close(expected)
    assert solution.bound <= expected * (1 + 1e-8)


def depots(count, products, scenarios):
    """Products share only each depot's room, which an elimination in the wrong order would make dense."""
    rng = np.random.default_rng(0)
    stock = cp.Variable((count, products), nonneg=True, name="stock")
    demand = cp.Parameter((count, products), name="demand")
    moved = cp.Variable((count, products), nonneg=True)
    left = stock - moved + np.roll(np.eye(count), 1, axis=0) @ moved
    cost = cp.sum(cp.multiply(rng.uniform(1, 7, stock.shape), stock) + moved + 5 * cp.pos(demand - left))
    model = cp.Problem(cp.Minimize(cost), [cp.sum(stock, axis=1) <= 8 * products, left >= 0])
    return leopt.from_cvxpy(model, [stock], [demand]), rng.gamma(4, 3, (scenarios, stock.size))


@pytest.mark.parametrize("size", [(80, 1, 6), (10, 6, 9)], ids=["a dense complement", "blocks"])
def test_wide_first_stages_match_the_simplex_method_and_rest_on_their_bounds(size):
    problem, table = depots(*size)
    solution = leopt.solve(problem, table, "interior")
    assert solution.objective == close(leopt.solve(problem, table, "extensive").objective)
    stock = solution.decision["stock"]
    assert (stock == 0).any()
    assert not ((stock > 0) & (stock < 1e-6)).any()


def test_free_variables_get_a_bound_at_a_loose_tolerance():
    """Power flows either way between two towns, and in sunny hours its price is almost zero."""
    rng = np.random.default_rng(0)
    panels, line = cp.Variable(2, nonneg=True), cp.Variable(nonneg=True)
    sun = cp.Parameter((40, 2), nonneg=True)
    flow = cp.Variable((40, 1))
    short = cp.pos(100 - sun @ cp.diag(panels) - flow @ np.array([[1, -1]]))
    model = cp.Problem(
        cp.Minimize(9 * cp.sum(panels) + line + 50 * cp.sum(short)), [flow <= line, flow >= -line]
    )
    problem = leopt.from_cvxpy(model, [panels, line], [sun])
    table = rng.beta(2, 2, (12, 80))
    solution = leopt.solve(problem, table, "interior", tolerance=1e-2)
    assert solution.status == "optimal"
    assert solution.bound <= leopt.solve(problem, table, "extensive").objective <= solution.objective


def test_limits_that_meet_in_dark_hours_leave_a_bound():
    """With no sun, a panel's output lies between zero and zero, so the program has no interior."""
    rng = np.random.default_rng(0)
    panels, line = cp.Variable(2, nonneg=True), cp.Variable(nonneg=True)
    sun = cp.Parameter((60, 2), nonneg=True)
    used, flow = cp.Variable((60, 2), nonneg=True), cp.Variable((60, 1))
    short = cp.pos(100 - used - flow @ np.array([[1, -1]]))
    rules = [used <= sun @ cp.diag(panels), flow <= line, flow >= -line]
    model = cp.Problem(cp.Minimize(90 * cp.sum(panels) + line + 50 * cp.sum(short)), rules)
    problem = leopt.from_cvxpy(model, [panels, line], [sun])
    table = np.maximum(rng.normal(0.2, 0.4, (12, 120)), 0)
    solution = leopt.solve(problem, table, "interior", tolerance=1e-4)
    assert solution.status == "optimal"
    assert solution.objective == pytest.approx(leopt.solve(problem, table, "extensive").objective, rel=1e-4)


def test_the_balances_of_a_network_may_follow_from_each_other():
    rng = np.random.default_rng(0)
    tails = np.arange(30).repeat(3)
    incidence = np.eye(30)[:, (tails + np.tile([1, 7, -4], 30)) % 30] - np.eye(30)[:, tails]
    capacity = cp.Variable(90, nonneg=True)
    demand = cp.Parameter(4, nonneg=True)
    flow, lost = cp.Variable((90, 4), nonneg=True), cp.Variable(4, nonneg=True)
    ends = np.eye(30)[:, [3, 9, 14, 22]] - np.eye(30)[:, [17, 25, 2, 6]]
    rules = [incidence @ flow == ends @ cp.diag(demand - lost), cp.sum(flow, axis=1) <= capacity]
    model = cp.Problem(cp.Minimize(rng.uniform(1, 2, 90) @ capacity + 20 * cp.sum(lost)), rules)
    problem = leopt.from_cvxpy(model, [capacity], [demand])
    solution = leopt.solve(problem, demands(12, 4), "interior")
    assert solution.status == "optimal"
    assert solution.objective == close(leopt.solve(problem, demands(12, 4), "extensive").objective)


def test_products_that_share_a_few_rows_keep_a_sparse_factor():
    problem, table = depots(60, 20, 2)
    form = Instance.prepare(problem, table, np.full(2, 0.5), None).interior_form
    assert form.first.entries < 1200**2 / 10


def test_threads_change_nothing():
    problem, table = depots(10, 3, 41)
    one, two = (leopt.solve(problem, table, "interior", n_jobs=jobs) for jobs in (1, 2))
    assert (one.objective, one.bound) == (two.objective, two.bound)
    assert (one.decision["stock"] == two.decision["stock"]).all()


def test_auto_takes_it_for_large_quadratic_recourse_and_wide_first_stages():
    for problem, table in (storage_problem(48, 0.1), demands(120, 48)), depots(30, 10, 40):
        solution = leopt.solve(problem, table)
        assert (solution.method, solution.status) == ("interior", "optimal")


def test_auto_goes_on_when_it_stalls(monkeypatch):
    monkeypatch.setattr("leopt.solvers.interior.method._MAX_CHECKS", 0)
    solution = leopt.solve(storage_problem(48, 0.1), demands(120, 48))
    assert (solution.method, solution.status) == ("extensive", "optimal")
    assert "'interior', which stalled" in solution.method_reason


def test_a_stop_gives_the_latest_feasible_decision():
    problem, table = depots(10, 3, 20)

    def stop(step):
        if step.done == 8:
            raise Stopped

    solution = leopt.solve(problem, table, "interior", progress=stop)
    optimum = leopt.solve(problem, table).objective
    assert solution.status == "interrupted"
    assert solution.bound <= optimum <= solution.objective <= 1.02 * optimum


@pytest.mark.parametrize("term", [cp.norm2, cp.log_sum_exp, lambda short: cp.max(cp.square(short))])
def test_other_cones_are_refused(term):
    order, demand = cp.Variable(2), cp.Parameter(2)
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cp.sum(order) + 3 * term(demand - order))), [order], [demand]
    )
    with pytest.raises(leopt.ModelError, match="no cones other than squares"):
        leopt.solve(problem, demands(5, 2), "interior")


@pytest.mark.parametrize("seed", range(0, 80, 4))
def test_it_agrees_with_every_front_and_tail_left_to_blas(seed, monkeypatch):
    for name in "_LEAST_REACH", "_A_CALL", "_GATHERING", "_SCATTERING", "_BLAS_SHARE":
        monkeypatch.setattr(f"leopt.solvers.interior.complement.{name}", name == "_LEAST_REACH")
    monkeypatch.setattr("leopt.solvers.interior.complement._MAX_DENSE", 40)
    monkeypatch.setattr("leopt.solvers.interior.tail._LEAST_SIZE", 2)
    program = random_program(seed, most_rows=14, most_scenarios=60)
    assert optimum_by("interior", program) == close(program.optimum())


def test_a_wide_network_has_fronts_and_a_dense_tail():
    problem, table = depots(210, 1, 40)
    form = Instance.prepare(problem, table, np.full(40, 1 / 40), None).interior_form
    assert form.second.complement.spared > 0
    assert form.first.tail >= 210
    assert leopt.solve(problem, table, "interior").objective == close(
        leopt.solve(problem, table, "extensive").objective
    )


def test_first_stage_equations_may_follow_from_each_other():
    rng = np.random.default_rng(0)
    plan = cp.Variable(210, name="plan")
    demand = cp.Parameter(12)
    supply = (rng.uniform(0, 1, (12, 210)) * (np.arange(210) < np.linspace(40, 210, 12)[:, None])) @ plan
    shares = rng.uniform(0, 1, (3, 210))
    rules = [plan >= 0, shares @ plan == 30, shares.sum(axis=0) @ plan == 90, cp.sum(plan) <= 70]
    cost = rng.uniform(1, 3, 210) @ plan + cp.sum(cp.pos(cp.cumsum(demand - supply)))
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [plan], [demand])
    table = rng.gamma(4, 10, (42, 12))
    solution = leopt.solve(problem, table, "interior")
    assert solution.status == "optimal"
    assert solution.objective == close(leopt.solve(problem, table, "extensive").objective)


def test_free_angles_of_a_power_flow_do_not_spoil_the_proof():
    rng = np.random.default_rng(0)
    buses = 60
    ends = [(bus, (bus + step) % buses) for bus in range(buses) for step in (1, 7)]
    incidence = np.array([np.eye(buses)[one] - np.eye(buses)[other] for one, other in ends]).T
    built, upgrade = cp.Variable(buses, nonneg=True), cp.Variable(len(ends), nonneg=True)
    output, shed = cp.Variable(buses, nonneg=True), cp.Variable(buses, nonneg=True)
    angle, flow, load = cp.Variable(buses), cp.Variable(len(ends)), cp.Parameter(buses)
    fuel = rng.uniform(10, 70, buses)
    rows = [
        output <= built,
        angle[0] == 0,
        flow == cp.multiply(rng.uniform(3, 50, len(ends)), incidence.T @ angle),
        flow <= 20 + upgrade,
        -flow <= 20 + upgrade,
        output + incidence @ flow + shed == load,
    ]
    cost = (50 - 0.6 * fuel) @ built + 4 * cp.sum(upgrade) + fuel @ output + 500 * cp.sum(shed)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rows), [built, upgrade], [load])
    loads = rng.uniform(10, 120, (12, buses))
    solution = leopt.solve(problem, loads, "interior")
    expected = leopt.solve(problem, loads, "extensive").objective
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(expected, rel=2e-6))
    assert solution.iterations < 60
