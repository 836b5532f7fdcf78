import pickle
import signal
import threading

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from random_programs import METHODS

import leopt
from leopt.runtime import workers
from leopt.solvers.batch import solve_each

every_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def network(size=6, integer=False):
    """Buy capacity, then serve demand from it. The recourse is not simple."""
    rng = np.random.default_rng(size)
    buy, flow = (
        cp.Variable(size, nonneg=True, name="buy"),
        cp.Variable((size, size), nonneg=True, integer=integer),
    )
    demand = cp.Parameter(size, name="demand")
    served = cp.sum(cp.multiply(rng.uniform(0.5, 1.5, (size, size)), flow), axis=0)
    cost = rng.uniform(1, 2, size) @ buy + 4 * cp.sum(cp.pos(demand - served))
    model = cp.Problem(cp.Minimize(cost), [cp.sum(flow, axis=1) <= buy])
    return leopt.from_cvxpy(model, [buy], [demand]), leopt.Normal(np.full(size, 20), 5)


def shop(*rows, sense=cp.Minimize):
    order, demand = cp.Variable(2, nonneg=True, name="order"), cp.Parameter(2, nonneg=True, name="demand")
    model = cp.Problem(sense(cp.sum(order)), [row(order, demand) for row in rows])
    return leopt.from_cvxpy(
        model, [order], [demand], labels={"order": ["fish", "lamb"], "demand": ["fish", "lamb"]}
    )


DAYS = pd.DataFrame({"lamb": [3, 30, 4], "fish": [1, 2, 9]}, ["mon", "tue", "wed"])


@every_method
def test_infeasible_scenario_is_named_with_its_values_and_constraints(method):
    problem = shop(lambda x, d: x >= d, lambda x, d: cp.sum(x) <= 20, lambda x, d: x[0] <= 1000)
    with pytest.raises(leopt.InfeasibleError, match=r"scenario tue \(demand\[lamb\] = 30\)") as caught:
        leopt.solve(problem, leopt.Scenarios(DAYS), method=method)
    assert "sum(order) <= 20" in str(caught.value)
    assert not any("1000" in name for name in caught.value.constraints)
    assert pickle.loads(pickle.dumps(caught.value)).constraints == caught.value.constraints


@every_method
def test_scenarios_that_conflict_only_together(method):
    problem = shop(lambda x, d: x >= d, lambda x, d: cp.sum(x) <= 35)
    with pytest.raises(
        leopt.InfeasibleError, match=r"all of scenario tue .*, scenario wed \(demand\[fish\] = 9\)"
    ):
        leopt.solve(problem, leopt.Scenarios(DAYS), method=method)


@every_method
def test_infeasible_first_stage_blames_no_scenario(method):
    problem = shop(lambda x, d: x >= d, lambda x, d: cp.sum(x) <= -1)
    with pytest.raises(
        leopt.InfeasibleError, match=r"first-stage .*sum\(order\) <= -1; the bounds of order\[fish\]"
    ):
        leopt.solve(problem, leopt.Scenarios(DAYS), method=method)


def test_integer_infeasibility_is_explained():
    x, d = cp.Variable(integer=True, name="crates"), cp.Parameter(name="d")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x), [x >= d, 2 * x <= 3, x >= -7]), [x], [d])
    with pytest.raises(leopt.InfeasibleError, match="whole numbers") as caught:
        leopt.solve(problem, leopt.Scenarios([0.5, 1.2]))
    assert len(caught.value.constraints) == 2


@every_method
def test_unbounded_decision_is_named(method):
    problem = shop(lambda x, d: x >= d, lambda x, d: x[0] <= 50, sense=cp.Maximize)
    with pytest.raises(leopt.UnboundedError, match=r"as order\[lamb\] grows"):
        leopt.solve(problem, leopt.Scenarios(DAYS), method=method)


@every_method
def test_unbounded_recourse_is_named(method):
    x, dump, fee = cp.Variable(bounds=[0, 1]), cp.Variable(nonneg=True, name="dump"), cp.Parameter(name="fee")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + fee * dump), [dump >= x]), [x], [fee])
    for run in (lambda s: leopt.solve(problem, s, method=method), lambda s: leopt.evaluate(problem, [0], s)):
        with pytest.raises(leopt.UnboundedError, match=r"scenario 1 \(fee = -2\).*dump grows"):
            run(leopt.Scenarios([5, -2, 3]))


@pytest.mark.parametrize(
    ("scenarios", "options", "message"),
    [
        (DAYS.drop(columns="lamb"), {}, "no column for 'lamb'"),
        (np.ones((4, 3)), {}, r"expected 2 values, for demand\[fish\], demand\[lamb\], but got 3"),
        (DAYS - 2, {}, r"demand\[fish\] = -1 in row mon lies outside"),
        (DAYS.replace(30, np.nan), {}, "row tue, column 'lamb' is missing"),
        (leopt.Normal([1, 1], 1), {}, "infinitely many.*sample.*certify"),
        (leopt.Independent([leopt.Scenarios(np.arange(1e4))] * 2), {}, r"about 10\^8"),
        (DAYS, {"method": "simplex"}, "no method 'simplex'"),
        (DAYS, {"tolerance": np.nan}, "tolerance"),
        (DAYS, {"time_limit": -1}, "time_limit"),
        (DAYS, {"n_jobs": 0}, "n_jobs"),
        (DAYS, {"seed": -1}, "seed"),
        (DAYS, {"known": {"oven": 3}}, "'oven' is not a known parameter"),
    ],
)
def test_bad_input(scenarios, options, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.solve(shop(lambda x, d: x >= d), scenarios, **options)


def test_an_extensive_form_past_the_limit_is_refused():
    problem, demand = network()
    with pytest.raises(leopt.InputError, match=r"past the limit.*lshaped"):
        leopt.solve(problem, demand.sample(400_000, 0), method="extensive")


def test_threads_give_the_same_result():
    problem, demand = network()
    scenarios = demand.sample(20_000, 0)
    one, two = (leopt.solve(problem, scenarios, n_jobs=jobs) for jobs in (1, 2))
    assert (one.method, one.status) == ("lshaped", "optimal")
    assert (one.objective, one.bound, one.decision) == (two.objective, two.bound, two.decision)
    values = [leopt.evaluate(problem, one.decision, scenarios, n_jobs=jobs).values for jobs in (1, 2)]
    assert np.array_equal(*values)
    assert values[0].mean() == pytest.approx(one.objective, rel=1e-9)


@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt, "interrupted"), (TimeoutError, "limit")])
def test_a_stop_returns_the_best_decision_so_far(stop, status):
    problem, demand = network()
    scenarios = demand.sample(300, 0)

    def stop_early(step):
        if step.done == 3:
            raise stop

    solution = leopt.solve(problem, scenarios, method=METHODS["kernel"], progress=stop_early)
    assert (solution.status, solution.iterations) == (status, 3)
    assert solution.objective == pytest.approx(leopt.evaluate(problem, solution.decision, scenarios).mean)
    assert solution.bound <= leopt.solve(problem, scenarios).objective < solution.objective
    assert solution.gap > 1e-6


@pytest.mark.parametrize("method", ["extensive", "lshaped"])
def test_no_time_gives_no_decision(method):
    problem, demand = network()
    solution = leopt.solve(problem, demand.sample(300, 0), method=method, time_limit=0)
    assert (solution.status, solution.decision, solution.gap) == ("limit", None, np.inf)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_highs():
    problem, demand = network(12, integer=True)
    ctrl_c = threading.Timer(1.0, signal.pthread_kill, (threading.main_thread().ident, signal.SIGINT))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        scenarios = demand.sample(40, 0)
        solution = leopt.solve(
            problem, scenarios, time_limit=60, progress=lambda step: step.done or ctrl_c.start()
        )
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, usual)
    assert solution.status == "interrupted"
    assert solution.bound < solution.objective


def shifted_programs(count):
    problem, demand = network()
    errors, rng = demand.sample(200, 0).values, np.random.default_rng(1)
    return [(problem, leopt.Scenarios(errors + rng.uniform(0, 30, 6))) for _ in range(count)]


def test_warm_starts_between_programs_keep_each_optimal():
    programs = shifted_programs(20)
    for solution, program in zip(solve_each(programs, 1000), programs, strict=True):
        assert (solution.method, solution.status) == ("lshaped", "optimal")
        assert solution.objective == pytest.approx(
            leopt.solve(*program, method="extensive").objective, rel=1e-6
        )


def test_processes_give_the_same_solutions_and_errors_in_turn(monkeypatch):
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", -1.0)
    programs = shifted_programs(50)
    programs[40] = programs[0][0], leopt.Scenarios(np.ones((3, 2)))
    found = {1: [], 2: []}
    for jobs, decisions in found.items():
        with pytest.raises(leopt.InputError, match="expected 6 values"):
            decisions.extend(
                solution.decision
                for solution in solve_each(programs, 50, method=METHODS["kernel"], n_jobs=jobs)
            )
    assert len(found[1]) == 40
    assert found[1] == found[2]


def test_many_products_over_many_periods_agree_with_the_extensive_form():
    shape = 30, 4
    order, demand = cp.Variable(shape, nonneg=True), cp.Parameter(shape)
    stock, lost = cp.Variable((30, 5), nonneg=True), cp.Variable(shape, nonneg=True)
    rows = [
        stock[:, 0] == 0,
        stock[:, 1:] == stock[:, :-1] + order - demand + lost,
        cp.sum(order, axis=0) <= 1400,
    ]
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cp.sum(stock) + 3 * cp.sum(lost)), rows), [order], [demand]
    )
    scenarios = leopt.Normal(np.full(120, 50), 10).sample(150, 0)
    found, expected = (
        leopt.solve(problem, scenarios, method) for method in ("lshaped", leopt.Extensive("ipm"))
    )
    assert found.objective == pytest.approx(expected.objective, rel=1e-6)
    assert found.bound <= expected.objective * (1 + 1e-9)


def test_conic_failures_are_explained():
    with pytest.raises(leopt.InfeasibleError, match="scenario tue"):
        leopt.solve(shop(lambda x, d: x >= d, lambda x, d: cp.sum_squares(x) <= 400), DAYS)
    with pytest.raises(leopt.UnboundedError, match=r"order\[lamb\] grows"):
        leopt.solve(shop(lambda x, d: x >= d, lambda x, d: cp.square(x[0]) <= 400, sense=cp.Maximize), DAYS)
