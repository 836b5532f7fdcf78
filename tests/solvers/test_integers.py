"""Decomposition with integers, against an extensive form built apart from leopt, and against brute force."""

from itertools import product

import cvxpy as cp
import numpy as np
import pytest
from random_programs import METHODS, close, optimum_by, random_program

import leopt
from leopt.solvers import auto as choice
from leopt.solvers.instance import Instance, WarmStart
from leopt.solvers.lshaped import integer_masters, pace
from leopt.solvers.solve import Solver

RISKS = [None, leopt.CVaR(0.7, 0.5), leopt.Downside(40, 2), leopt.ChiSquare(0.3), leopt.Wasserstein(0.5)]


@pytest.mark.parametrize("integer_recourse", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_branch_and_cut_agrees_in_any_units(seed, integer_recourse):
    program = random_program(seed, 5, 5, integers=True, integer_recourse=integer_recourse)
    expected = program.optimum()
    assert optimum_by("lshaped", program) == close(expected)
    unit = program.rescale(np.random.default_rng(seed), orders=3)
    assert optimum_by(METHODS["one-cut"], program) / unit == close(expected)


@pytest.mark.parametrize("integer_recourse", [False, True])
@pytest.mark.parametrize("seed", range(50, 60))
def test_integer_masters_agree(seed, integer_recourse, monkeypatch):
    monkeypatch.setattr(integer_masters, "_NODES", -np.inf)
    program = random_program(seed, 5, 5, integers=True, integer_recourse=integer_recourse)
    assert optimum_by("lshaped", program) == close(program.optimum())


def depots(whole_trucks, count=9, ridge=0.0):
    """Depots supply three towns, and hired trucks bring the rest. Also every decision's costs."""
    rng = np.random.default_rng(1)
    supply, rent = rng.uniform(0, 9, (3, 6)), rng.uniform(5, 12, 6)
    demands = rng.uniform(5, 25, (count, 3))
    x, d = cp.Variable(6, boolean=True, name="open"), cp.Parameter(3, name="d")
    trucks = cp.Variable(3, integer=whole_trucks, nonneg=True, name="trucks")
    cost = rent @ x + 7 * cp.sum(trucks) + (ridge * cp.square(cp.sum(x) - 1) if ridge else 0)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), [supply @ x + 5 * trucks >= d]), [x], [d])
    decisions = np.array(list(product([0.0, 1.0], repeat=6)))
    needed = np.maximum(demands - (decisions @ supply.T)[:, None], 0) / 5
    fixed = decisions @ rent + ridge * (decisions.sum(axis=1) - 1) ** 2
    return problem, demands, fixed[:, None] + 7 * (np.ceil(needed) if whole_trucks else needed).sum(axis=2)


@pytest.mark.parametrize("risk", RISKS, ids=repr)
@pytest.mark.parametrize("ridge", [0, 0.7])
@pytest.mark.parametrize("whole_trucks", [False, True])
def test_depots_match_brute_force(whole_trucks, ridge, risk):
    problem, demands, costs = depots(whole_trucks, 5, ridge)
    best = min(risk.value(row, outcomes=demands) if risk else row.mean() for row in costs)
    solution = leopt.solve(problem, demands, "lshaped", risk=risk)
    assert (solution.status, solution.objective, solution.bound) == ("optimal", close(best), close(best))
    assert leopt.evaluate(problem, solution.decision, demands, risk=risk).objective == close(best)


def test_integer_recourse_needs_binary_decisions():
    x, y = cp.Variable(bounds=[0, 1], name="stock"), cp.Variable(integer=True, nonneg=True, name="trucks")
    d = cp.Parameter(name="d")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(2 * x + 3 * y), [x + y >= d]), [x], [d])
    with pytest.raises(leopt.ModelError, match=r"such as trucks, .* binary, and stock is not"):
        leopt.solve(problem, [0.5], "lshaped")
    solution = leopt.solve(problem, np.ones(600))
    assert (solution.method, solution.objective) == ("dual", close(2))


def test_threads_and_a_start_change_no_optimum():
    problem, demands, costs = depots(True)
    one, two = (leopt.solve(problem, demands, "lshaped", n_jobs=jobs) for jobs in (1, 2))
    assert (one.objective, one.bound, one.iterations) == (two.objective, two.bound, two.iterations)
    warm_start = WarmStart(start=np.zeros(6))
    started, cut_model = Solver("lshaped", 1e-6, None, 1).solve_with_cuts(
        problem, leopt.Scenarios(demands), warm_start=warm_start
    )
    assert not started.iterates[0].decision.vector.any()
    assert (started.objective, cut_model) == (close(costs.mean(axis=1).min()), None)


@pytest.mark.parametrize("whole_trucks", [False, True])
@pytest.mark.parametrize(("stop", "status"), [(KeyboardInterrupt, "interrupted"), (TimeoutError, "limit")])
def test_a_stop_keeps_a_whole_decision_and_a_true_bound(stop, status, whole_trucks):
    problem, demands, costs = depots(whole_trucks)

    def stop_early(step):
        if step.objective is not None:
            raise stop

    solution = leopt.solve(problem, demands, "lshaped", progress=stop_early)
    assert solution.status == status
    assert solution.bound <= costs.mean(axis=1).min() <= solution.objective + 1e-9
    assert leopt.evaluate(problem, solution.decision, demands).mean <= solution.objective + 1e-9
    assert leopt.solve(problem, demands, "lshaped", time_limit=0).decision is None


def test_auto_leaves_a_stalled_search_for_the_extensive_form(monkeypatch):
    problem, demands, costs = depots(True)
    monkeypatch.setattr(choice, "_FEW_SCENARIOS", 0)
    monkeypatch.setattr(choice, "_TINY", 0)
    monkeypatch.setattr(Instance, "is_tabular", False)
    monkeypatch.setattr(pace.Pace, "has_stalled", lambda self, gap: True)
    solution = leopt.solve(problem, demands)
    assert (solution.method, solution.status) == ("extensive", "optimal")
    assert solution.method_reason == "It took over from 'lshaped', which stalled."
    assert solution.bound <= costs.mean(axis=1).min() <= solution.objective + 1e-9

    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(leopt.Extensive, "run", interrupted)
    stopped = leopt.solve(problem, demands)
    assert stopped.status == "interrupted"
    assert -np.inf < stopped.bound <= costs.mean(axis=1).min() <= stopped.objective + 1e-9 < np.inf


def test_a_search_stalls_when_twice_the_work_leaves_most_of_the_gap():
    def stalls(gap_after):
        watch = pace.Pace(1000)
        return any(watch.count_node(0) or watch.has_stalled(gap_after(n)) for n in range(1, 10_000))

    assert stalls(lambda n: 0.3 + 1 / n)
    assert stalls(lambda n: np.inf)
    assert not stalls(lambda n: 1 / n)


def test_whole_numbers_are_named_where_they_make_a_model_infeasible():
    x, d = cp.Variable(integer=True, name="x"), cp.Parameter(name="d")
    for cost in (x, cp.square(x)):
        problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), [cp.abs(x - d) <= 0.2]), [x], [d])
        with pytest.raises(leopt.InfeasibleError, match="whole numbers"):
            leopt.solve(problem, [0.5], "lshaped")
