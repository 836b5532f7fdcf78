"""Dual decomposition, against an extensive form built apart from leopt, and against closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from integer_programs import mixed_program, tabular_program
from random_programs import close, optimum_by

import leopt
from leopt.solvers.dual import search, tables

TABLES = leopt.DualDecomposition("tables")
PROGRAMS = leopt.DualDecomposition("programs")


@pytest.mark.parametrize("seed", range(12))
def test_tables_agree_in_any_units(seed):
    program = tabular_program(seed, 4)
    expected = program.optimum()
    unit = program.rescale(np.random.default_rng(seed), orders=2 * (seed % 2))
    assert optimum_by(TABLES, program) / unit == close(expected)


@pytest.mark.parametrize("seed", range(6))
def test_programs_agree(seed):
    program = mixed_program(seed)
    assert optimum_by(PROGRAMS, program) == close(program.optimum())


def trucks(count):
    """Stock is cheap, and whole trucks bring the rest. The best stock leaves some truck exactly full."""
    demands = np.random.default_rng(0).uniform(0, 30, (count, 3))
    stock = cp.Variable(3, nonneg=True, name="stock")
    hired = cp.Variable(3, integer=True, nonneg=True, name="hired")
    d = cp.Parameter(3, name="d")
    model = cp.Problem(cp.Minimize(cp.sum(stock) + 9 * cp.sum(hired)), [stock + 4 * hired >= d])
    best = 0.0
    for own in demands.T:
        corners = np.maximum(own[:, None] - 4 * np.arange(9), 0).reshape(-1, 1)
        best += (corners + 9 * np.ceil(np.maximum(own - corners, 0) / 4 - 1e-9)).mean(axis=1).min()
    return leopt.from_cvxpy(model, [stock], [d]), demands, best


def test_auto_takes_tables_whatever_the_threads():
    problem, demands, best = trucks(200)
    one, two = (leopt.solve(problem, demands, n_jobs=jobs) for jobs in (1, 2))
    assert (one.method, one.status, one.objective, one.bound) == ("dual", "optimal", close(best), close(best))
    assert (one.objective, one.bound, one.iterations) == (two.objective, two.bound, two.iterations)


@pytest.mark.parametrize("method", [TABLES, PROGRAMS], ids=repr)
def test_a_stop_keeps_a_decision_and_a_true_bound(method):
    problem, demands, best = trucks(2)

    def stop_early(step):
        if step.objective is not None:
            raise KeyboardInterrupt

    solution = leopt.solve(problem, demands, method, progress=stop_early)
    assert solution.status == "interrupted"
    assert solution.bound - 1e-9 <= best <= solution.objective + 1e-9


def test_pricing_that_runs_out_of_work_still_gives_a_true_bound(monkeypatch):
    monkeypatch.setattr(tables, "_MAX_WORK", 1)
    problem, demands, best = trucks(6)
    solution = leopt.solve(problem, demands, "dual")
    assert solution.bound - 1e-9 <= best <= solution.objective + 1e-9


def test_auto_leaves_a_stalled_search(monkeypatch):
    monkeypatch.setattr(search.StallTest, "has_stalled", lambda self, work, gap: True)
    problem, _, _ = trucks(1)
    solution = leopt.solve(problem, np.full((200, 3), 5.0))
    assert (solution.status, solution.objective) == ("optimal", close(15))
    assert solution.method_reason == "It took over from 'dual', which stalled."


def test_refusals_name_their_cause():
    x = cp.Variable(nonneg=True, name="x")
    y = cp.Variable(integer=True, nonneg=True, name="y")
    d = cp.Parameter(name="d")
    uncertain_yield = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + 3 * y), [d * x + y >= 2]), [x], [d])
    with pytest.raises(leopt.ModelError, match="certain sums of decisions"):
        leopt.solve(uncertain_yield, [0.5, 1.0], TABLES)
    assert leopt.solve(uncertain_yield, [0.5, 1.0], "dual").objective == close(3.5)
    with pytest.raises(leopt.ModelError, match="takes no risk measure"):
        leopt.solve(uncertain_yield, [0.5, 1.0], "dual", risk=leopt.CVaR(0.5))
    with pytest.raises(leopt.InputError, match="pricing"):
        leopt.DualDecomposition("fast")
