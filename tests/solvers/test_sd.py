"""Stochastic Decomposition, against closed forms, the extensive form and exact second stages."""

import cvxpy as cp
import known_optima
import numpy as np
import pytest
from random_programs import random_program
from scipy import stats

import leopt
from leopt.solvers.instance import Instance
from leopt.solvers.sd import store as store_module
from leopt.solvers.sd.source import Source
from leopt.solvers.sd.store import DualStore
from leopt.solvers.sd.subproblems import Subproblems
from leopt.solvers.solve import Solver

LOOSE = leopt.StochasticDecomposition("loose")


def with_fixed_recourse(seed):
    program = random_program(seed)
    program.second["matrix"][..., 1:] = 0
    return program


@pytest.mark.parametrize("case", [known_optima.newsvendor(), known_optima.seller()], ids=["min", "max"])
def test_continuous_newsvendors(case):
    solution = leopt.solve(case.problem, case.distribution, "sd", seed=0)
    assert (solution.status, solution.method, solution.gap) == ("converged", "sd", np.inf)
    assert solution.bound == -case.problem.sign * np.inf
    assert case.value(solution.decision) == pytest.approx(case.optimum, rel=1e-3)
    assert solution.objective == pytest.approx(case.optimum, rel=0.01)
    assert solution.iterates[-1].decision == solution.decision
    assert solution.iterates[-1].scenarios == solution.scenarios >= 2048


def test_a_stricter_preset_draws_more():
    case = known_optima.seller()
    loose, nominal = (leopt.solve(*case[:2], method, seed=0) for method in (LOOSE, "sd"))
    assert 512 <= loose.scenarios < nominal.scenarios
    tight = leopt.solve(*case[:2], leopt.StochasticDecomposition("tight"), seed=0)
    assert tight.scenarios > 2 * nominal.scenarios
    assert case.value(tight.decision) == pytest.approx(case.optimum, rel=1e-5)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_in_random_units(seed):
    """They have uncertain costs, bounds and technology, negative costs, and often incomplete recourse."""
    program = with_fixed_recourse(seed)
    optimum = program.optimum()
    unit = program.rescale(np.random.default_rng(seed), 3 * (seed % 2))
    if np.isinf(optimum):
        with pytest.raises(leopt.InfeasibleError if optimum > 0 else leopt.UnboundedError):
            leopt.solve(program.problem, program.scenarios, LOOSE, seed=seed)
        return
    solution = leopt.solve(program.problem, program.scenarios, LOOSE, seed=seed)
    assert solution.status == "converged"
    assert -1e-6 < (solution.objective / unit - optimum) / (1 + abs(optimum)) < 0.01
    true = leopt.evaluate(program.problem, solution.decision, program.scenarios).mean
    assert solution.objective / unit == pytest.approx(true / unit, abs=1e-6)


def test_stored_duals_are_exact_where_found_and_lower_bounds_elsewhere():
    assert sum(map(checked_store, range(80))) > 300


def checked_store(seed):
    """Returns the number of outcomes that it could check."""
    program, rng = with_fixed_recourse(seed), np.random.default_rng(seed)
    outcomes = rng.normal(size=(12, program.outcomes.shape[1])) / 2
    problem = Instance.prepare(program.problem, outcomes, np.ones(12), None).problem
    parts = Subproblems(problem, outcomes)
    here, there = rng.normal(size=(2, len(problem.first.cost))) * 10
    is_solved = [~parts.solve(outcomes, x, np.inf).answers.status.any(axis=1) for x in (here, there)]
    outcomes = outcomes[is_solved[0] & is_solved[1]]
    if not len(outcomes):
        return 0
    store, solved = DualStore(parts), parts.solve(outcomes, here, np.inf)
    store.observe(outcomes, np.ones(len(outcomes)))
    store.add(solved)
    elsewhere = parts.solve(outcomes, there, np.inf).answers.value
    slack = 1e-5 * (1 + abs(elsewhere).max() + abs(solved.answers.value).max())
    assert pytest.approx(solved.answers.value, abs=slack) == store.argmax(here).best.T
    assert (elsewhere + slack >= store.argmax(there).best.T).all()
    level, slope, _ = store.tangent(store.argmax(here))
    assert level + slope @ there <= store.argmax(there).value + slack
    return len(outcomes)


def test_aged_cuts_stay_below_a_negative_recourse_cost():
    case = known_optima.seller()
    solution, model = Solver(LOOSE, 1e-6, None, 1).solve_with_cuts(case.problem, case.distribution, seed=3)
    sample = Source(case.problem, case.distribution, "auto", 3).first(solution.scenarios)
    for order in np.linspace(0, 200, 21):
        x = np.array([order]) / model.scaling.columns[0]
        modelled = model.scaling.cost * (model.first.cost @ x + model.first.offset + model.cuts.at(x).max())
        assert modelled <= -leopt.evaluate(case.problem, [order], sample).mean + 1e-4


def uncertain_prices(products, unit=1.0):
    order, sales = (cp.Variable(products, nonneg=True, name=name) for name in ("order", "sales"))
    price, demand, kept = (cp.Parameter(products, name=name) for name in ("price", "demand", "kept"))
    rows = [sales <= unit * demand, sales <= cp.multiply(kept, order), cp.sum(sales) <= 9 * products * unit]
    model = cp.Problem(cp.Maximize(price @ sales - cp.sum(order)), rows)
    draws = leopt.Uniform(np.repeat([2, 5, 0.6], products), np.repeat([6, 15, 1], products))
    return leopt.from_cvxpy(model, [order], [price, demand, kept]), draws


@pytest.mark.parametrize("unit", [1, 1e6, 1e-6])
def test_continuous_costs_demands_and_yields_together(unit):
    problem, distribution = uncertain_prices(4, unit)
    test = distribution.sample(4000, 1)
    decision = leopt.solve(problem, distribution, LOOSE, seed=0).decision
    optimum = leopt.solve(problem, test, leopt.LShaped(recourse="kernel"), tolerance=1e-4).objective
    assert leopt.evaluate(problem, decision, test).mean == pytest.approx(optimum, rel=2e-3)


@pytest.mark.parametrize(("has_uncertain_costs", "status"), [(False, "converged"), (True, "limit")])
def test_a_full_store_is_thinned_or_stops_the_run(monkeypatch, has_uncertain_costs, status):
    sizes, thin = [], DualStore.thin

    def watched(store, incumbent):
        was_thinned = thin(store, incumbent)
        sizes.append((store.duals * store.observations * 4, was_thinned))
        return was_thinned

    monkeypatch.setattr(store_module, "MAX_BYTES", 300_000)
    monkeypatch.setattr(DualStore, "thin", watched)
    problem, distribution = uncertain_prices(8)
    if not has_uncertain_costs:
        lower, upper = distribution.support
        distribution = leopt.Uniform(np.append(upper[:8], lower[8:]), upper)
    solution = leopt.solve(problem, distribution, LOOSE, seed=0)
    assert solution.status == status
    assert max(size for size, _ in sizes) <= 300_000
    assert has_uncertain_costs or any(was_thinned for _, was_thinned in sizes)
    test = distribution.sample(1000, 1)
    optimum = leopt.solve(problem, test, leopt.LShaped(recourse="kernel"), tolerance=1e-4).objective
    assert leopt.evaluate(problem, solution.decision, test).mean > 0.98 * optimum


def test_a_rare_scenario_that_was_not_drawn_still_constrains_the_decision():
    x, xi = cp.Variable(nonneg=True, name="x"), cp.Parameter(name="xi")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x), [x >= xi]), x, xi)
    solution = leopt.solve(problem, leopt.Scenarios([1, 7], [1, 1e-9]), LOOSE, seed=0)
    assert solution.decision["x"] == pytest.approx(7)


def test_seed_decides_and_cores_do_not():
    problem, distribution = uncertain_prices(3)
    one, same, other = (
        leopt.solve(problem, distribution, LOOSE, seed=seed, n_jobs=jobs)
        for seed, jobs in ((1, 1), (1, 2), (2, 1))
    )
    assert one.decision == same.decision != other.decision


def test_limits_and_interruption_keep_the_incumbent():
    case = known_optima.newsvendor()
    few = leopt.solve(
        case.problem, case.distribution, leopt.StochasticDecomposition(most_observations=100), seed=0
    )
    assert (few.status, few.scenarios) == ("limit", 100)
    assert leopt.solve(case.problem, case.distribution, "sd", time_limit=0).decision is None

    def interrupt(step):
        if step.done == 50:
            raise KeyboardInterrupt

    stopped = leopt.solve(case.problem, stats.expon(scale=100), "sd", seed=0, progress=interrupt)
    assert (stopped.status, stopped.scenarios) == ("interrupted", 400)
    assert case.value(stopped.decision) < 1.05 * case.optimum


def test_problems_outside_its_assumptions_are_refused():
    x, y, xi = cp.Variable(nonneg=True, name="x"), cp.Variable(nonneg=True, name="y"), cp.Parameter(name="xi")
    whole, distribution = cp.Variable(integer=True, name="whole"), leopt.Uniform(1, 2)
    for cost, row, reason in (
        (x + whole, x + whole >= xi, "whole is an integer"),
        (x + y**2, x + y >= xi, "quadratic"),
        (x + y, (x + xi * y >= 1).set_label("need"), "coefficient of y in need is uncertain"),
    ):
        problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), [row]), x, xi)
        with pytest.raises(leopt.ModelError, match=reason):
            leopt.solve(problem, distribution, "sd")
    with pytest.raises(leopt.ModelError, match="risk"):
        leopt.solve(known_optima.newsvendor_problem(), distribution, "sd", risk=leopt.CVaR(0.9))
    with pytest.raises(leopt.InputError, match="'loose'"):
        leopt.StochasticDecomposition("quick")


@pytest.mark.parametrize(("name", "optimum"), [("lands3", 225.6294), ("gbd", 1655.6278), ("dim1", 0.676667)])
def test_published_optima(data, name, optimum):
    problem, distribution = leopt.read_smps(data / "smps" / name)
    decision = leopt.solve(problem, distribution, "sd", seed=0).decision
    assert leopt.evaluate(problem, decision, distribution).mean == pytest.approx(optimum, rel=1e-3)


@pytest.mark.parametrize("offset", [1e9, -178.2], ids=["large", "breaking even"])
def test_a_constant_does_not_change_the_answer(offset):
    order, demand = cp.Variable(nonneg=True, name="order"), cp.Parameter(name="demand")
    model = cp.Problem(cp.Maximize(3 * cp.minimum(order, demand) - order + offset))
    solution = leopt.solve(leopt.from_cvxpy(model, order, demand), stats.norm(100, 20), "sd", seed=0)
    assert solution.status == "converged"
    assert solution.decision["order"] == pytest.approx(stats.norm.ppf(2 / 3, 100, 20), abs=0.2)


def test_duals_too_large_to_store_are_refused():
    with pytest.raises(leopt.ModelError, match="400 of them costs"):
        leopt.solve(*uncertain_prices(400), "sd")


def test_working_in_pieces_changes_nothing(monkeypatch):
    whole = leopt.solve(*uncertain_prices(3), LOOSE, seed=0)
    monkeypatch.setattr("leopt.solvers.sd.subproblems._MAX_REDUCED_COSTS", 1)
    assert leopt.solve(*uncertain_prices(3), LOOSE, seed=0).objective == pytest.approx(whole.objective)


def test_observations_stop_at_their_memory_limit(monkeypatch):
    monkeypatch.setattr(store_module, "_MAX_VALUES", 2000)
    solution = leopt.solve(*uncertain_prices(3), LOOSE, seed=0)
    assert solution.status == "limit"
    assert 0 < solution.scenarios * 9 <= 2000
    assert "memory limit" in solution.notes[0]
