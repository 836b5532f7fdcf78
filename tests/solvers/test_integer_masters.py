"""Many integer decisions: cuts on the second stage's pieces, and masters that HiGHS solves."""

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.backends.solve_program import solve_program
from leopt.core.program import extensive_form, first_stage
from leopt.solvers import auto
from leopt.solvers.instance import Instance, Settings
from leopt.solvers.lshaped import integer_masters, split
from leopt.solvers.lshaped.root import Root
from leopt.solvers.method import StalledError
from leopt.solvers.recourse import Components

UNITS, HOURS = 6, 8


@pytest.fixture(autouse=True)
def small_is_wide(monkeypatch):
    monkeypatch.setattr(integer_masters, "_MANY_COUNTS", 0)
    monkeypatch.setattr(auto, "_MIN_PIECES", 0)


def commitment(seed, ramp, diesel=False, count=6):
    """Units are switched on ahead, and follow the load. Also the optimum, by CVXPY on all scenarios."""
    rng = np.random.default_rng(seed)
    size, fuel, idle = rng.uniform(20, 60, UNITS), rng.uniform(1, 4, UNITS), rng.uniform(10, 40, UNITS)
    loads = size.sum() * (0.5 + 0.2 * np.sin(np.arange(HOURS))) * rng.uniform(0.85, 1.15, (count, HOURS))
    on = cp.Variable((UNITS, HOURS), boolean=True, name="on")
    started = cp.Variable((UNITS, HOURS - 1), nonneg=True, name="started")
    ahead = cp.sum(idle @ on) + 30 * cp.sum(started)

    def dispatch(load):
        power = cp.Variable((UNITS, HOURS), nonneg=True, name="power")
        bought = cp.Variable(HOURS, nonneg=True, integer=diesel, name="bought")
        rows = [
            power <= np.diag(size) @ on,
            cp.sum(power, axis=0) + 15 * bought >= load,
            power[:, 1:] - power[:, :-1] <= ramp,
        ]
        return cp.sum(fuel @ power) + 110 * cp.sum(bought), rows

    own = [started >= on[:, 1:] - on[:, :-1]]
    costs, rows = zip(*map(dispatch, loads), strict=True)
    whole = cp.Problem(cp.Minimize(ahead + sum(costs) / count), sum(rows, own))
    load = cp.Parameter(HOURS, name="load")
    cost, rows = dispatch(load)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(ahead + cost), own + rows), [on, started], [load])
    return problem, loads, lambda: whole.solve(solver="HIGHS", mip_rel_gap=1e-7)


def prepared(problem, outcomes):
    return Instance.prepare(problem, outcomes, np.full(len(outcomes), 1 / len(outcomes)), None).relaxed()


def test_hours_fall_apart_where_ramps_are_loose():
    problem, loads, _ = commitment(0, ramp=100)
    pieces = split.in_pieces(prepared(problem, loads), np.inf)
    assert Components.find(problem).count == 1
    assert np.diff(Components.find(pieces.problem).link_start).tolist() == [UNITS] * HOURS


@pytest.mark.parametrize("ramp", [100, 30])
@pytest.mark.parametrize("seed", range(2))
def test_rows_that_the_pieces_leave_out_still_count(seed, ramp):
    problem, loads, optimum = commitment(seed, ramp)
    solution = leopt.solve(problem, loads, "lshaped", tolerance=1e-5)
    best = optimum()
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(best, rel=2e-5))
    assert solution.bound <= best * (1 + 1e-7)


def test_auto_takes_the_pieces_on_few_scenarios():
    problem, loads, optimum = commitment(2, ramp=100)
    solution = leopt.solve(problem, loads)
    assert (solution.method, solution.objective) == ("lshaped", pytest.approx(optimum()))


def test_the_extensive_form_takes_over_where_second_stage_integers_cost_much():
    problem, loads, optimum = commitment(3, ramp=100, diesel=True, count=3)
    solution = leopt.solve(problem, loads)
    assert solution.method_reason == "It took over from 'lshaped', which stalled."
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(optimum()))


def test_masters_that_run_out_of_nodes_still_end_in_a_proof(monkeypatch):
    monkeypatch.setattr(integer_masters, "_FIRST_NODES", 1)
    monkeypatch.setattr(integer_masters, "_WIDE_GAP", 0.0)
    problem, demands = lot_sizes()
    solution = leopt.solve(problem, demands, "lshaped")
    expected = leopt.solve(problem, demands, "extensive").objective
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(expected))


def lot_sizes():
    rng = np.random.default_rng(0)
    setup = cp.Variable((2, 4), boolean=True, name="setup")
    made = cp.Variable((2, 4), nonneg=True, name="made")
    demand = cp.Parameter((2, 4), name="demand")
    stock = cp.cumsum(made - demand, axis=1)
    cost = 90 * cp.sum(setup) + cp.sum(cp.maximum(stock, -6 * stock))
    rows = [made <= 200 * setup, cp.sum(made, axis=0) <= 170]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rows), [setup, made], [demand])
    return problem, rng.uniform(20, 70, (12, 8))


def test_the_mean_scenario_bounds_a_master_as_jensen_says():
    instance = prepared(*lot_sizes())
    root = Root(instance, Settings(), "highs", None)
    first = first_stage(instance.problem, instance.mean)
    master = first.with_columns(root.search.plain.probabilities)
    # A large master, whose rows say nothing.
    master = master.with_rows(np.zeros((500, 1), int), np.ones((500, 1)), np.full(500, -np.inf))
    expected = solve_program(extensive_form(instance.problem, instance.mean[None], np.ones(1))).objective
    assert solve_program(root.with_mean_scenario(master)).objective == pytest.approx(expected)


@pytest.mark.parametrize("leader", ["lshaped", "extensive"])
def test_the_better_bound_of_two_trials_goes_on(leader, monkeypatch):
    problem, loads, _ = commitment(2, ramp=100)
    expected = leopt.solve(problem, loads, "extensive").objective
    calls = []

    def stalling_in_trials(method):
        def run(self, instance, settings, solve=method.run):
            calls.append(self.name)
            if not settings.is_trial:
                return solve(self, instance, settings)
            result = self.Result("limit", bound=float(self.name == leader), iterations=1)
            raise StalledError(result, leopt.SolverError("It stalled."))

        monkeypatch.setattr(method, "run", run)

    stalling_in_trials(leopt.LShaped)
    stalling_in_trials(leopt.Extensive)
    solution = leopt.solve(problem, loads)
    assert calls == ["lshaped", "extensive", leader]
    assert solution.method_reason == "It proved the better bound in a short trial."
    assert (solution.status, solution.objective) == ("optimal", pytest.approx(expected))
