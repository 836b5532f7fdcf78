"""A solve that is stopped has a decision, wherever an easy one is feasible."""

import math
import os
import subprocess
import sys
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.backends.highs import Highs
from leopt.core.program import extensive_form
from leopt.solvers.gate import attempts
from leopt.solvers.method import Result

DEMAND = np.random.default_rng(0).gamma(9, 7, (30, 2))


@dataclass(frozen=True)
class Endless(leopt.Method):
    """It uses up all the time that it gets, or is interrupted."""

    status: str = "limit"
    name = "endless"
    takes_risk = True
    takes_chance = True

    def run(self, instance, settings):
        return Result(self.status)


def shop(kind):
    order = cp.Variable(2, nonneg=True, integer=kind == "whole orders", name="order")
    rush = cp.Variable(2, nonneg=True, integer=kind == "whole recourse")
    demand = cp.Parameter(2)
    cost = cp.sum(order + 3 * rush) + (cp.sum_squares(rush) if kind == "squares" else 0)
    covered = order + rush >= demand
    constraints = [covered, rush <= 5] if kind == "incomplete recourse" else [covered]
    chance = leopt.Chance(order >= demand, 0.9) if kind == "chance" else None
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), constraints), order, demand, chance=chance)


KINDS = ["linear", "whole orders", "whole recourse", "squares", "incomplete recourse", "chance"]


@pytest.mark.parametrize("status", ["limit", "interrupted"])
@pytest.mark.parametrize("risk", [None, leopt.CVaR(0.8)], ids=repr)
@pytest.mark.parametrize("kind", KINDS)
def test_a_stop_before_any_result_still_has_a_decision(kind, risk, status, monkeypatch):
    monkeypatch.setattr(attempts, "_GRACE", 600.0)  # so that no load on the machine matters
    problem = shop(kind)
    solution = leopt.solve(problem, DEMAND, Endless(status), risk=risk, time_limit=600)
    assert (solution.status, solution.bound) == (status, -math.inf)
    evaluation = leopt.evaluate(problem, solution.decision, DEMAND, risk=risk)
    assert evaluation.objective == pytest.approx(solution.objective, rel=0.02 if "whole" in kind else 1e-6)
    assert all(violation.rate <= 0.1 for violation in evaluation.violations)
    assert solution.decision["order"].min() > 50  # the mean-value decision or more, and not nothing


def test_a_stop_without_a_decision_says_where_the_time_went():
    solution = leopt.solve(shop("linear"), DEMAND, "extensive", time_limit=0)
    assert solution.decision is None
    for part in (
        "s preparing",
        "s in the method 'extensive'",
        "s looking for a first decision",
        "Allow more",
    ):
        assert part in solution.notes[0]


def test_a_time_limit_changes_no_finished_result():
    problem, demands = shop("linear"), np.tile(DEMAND, (400, 1)) + np.arange(12_000)[:, None] / 1e3
    free, limited = (leopt.solve(problem, demands, "lshaped", time_limit=limit) for limit in (None, 1e4))
    assert (free.decision, free.objective, free.bound) == (limited.decision, limited.objective, limited.bound)


@pytest.mark.parametrize(("kind", "adds_up"), [("linear", True), ("whole orders", False)])
def test_highs_gets_only_the_time_that_is_left(kind, adds_up, monkeypatch):
    """Its limit covers all the runs of a linear program, but each run of an integer one."""
    monkeypatch.setattr("leopt.backends.highs.time.monotonic", lambda: 0.0)
    solver = Highs(extensive_form(shop(kind), DEMAND, np.full(30, 1 / 30)))
    solver.attempt(50.0)
    spent = solver._highs.getRunTime()
    solver.attempt(50.0)
    assert spent > 0
    assert solver._highs.getOptionValue("time_limit")[1] == 50.0 + spent * adds_up


COLD = """
import numpy as np, leopt
from solvers.test_first_decision import shop
demands = np.random.default_rng(0).gamma(9, 7, (300, 2))
for method in (leopt.LShaped(recourse="kernel"), "sd"):
    solution = leopt.solve(shop("linear"), demands, method, time_limit=90, seed=0)
    print(solution.status, solution.decision is not None)
"""


def test_a_time_limit_leaves_the_kernel_uncompiled(tmp_path, request):
    paths = os.pathsep.join([str(request.config.rootpath / "tests"), *sys.path])
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "PYTHONPATH": paths}
    done = subprocess.run([sys.executable, "-c", COLD], env=environment, capture_output=True, text=True)
    assert done.stdout == "optimal True\nlimit True\n", done.stderr
    assert done.stderr.count("run `leopt compile`") == 1
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_stopped_chance_model_keeps_a_decision_that_waives_scenarios(monkeypatch):
    run = leopt.Extensive.run
    monkeypatch.setattr(
        leopt.Extensive, "run", lambda *given: replace(run(*given), status="limit", responses=None)
    )
    solution = leopt.solve(shop("chance"), DEMAND, "extensive")
    assert leopt.evaluate(shop("chance"), solution.decision, DEMAND).violations[0].rate == pytest.approx(0.1)


@pytest.mark.parametrize("status", ["limit", "interrupted"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_stop_gives_no_worse_a_decision_than_the_start(kind, status, monkeypatch):
    monkeypatch.setattr(attempts, "_GRACE", 600.0)
    problem = shop(kind)
    best = leopt.solve(problem, DEMAND[:10])
    solution = leopt.solve(problem, DEMAND[:10], Endless(status), time_limit=600, start=best)
    assert solution.status == status
    assert solution.objective == pytest.approx(best.objective, rel=1e-6)


@pytest.mark.parametrize("method", ["auto", "lshaped", "extensive", "interior"])
@pytest.mark.parametrize("start", [{"order": [9000, 0]}, np.array([70.0, 60.0]), [-1, 5]], ids=str)
def test_any_start_ends_at_the_critical_quantile(start, method):
    solution = leopt.solve(shop("linear"), DEMAND[:29], method, start=start)
    assert solution.status == "optimal"
    assert solution.decision["order"] == pytest.approx(np.sort(DEMAND[:29], axis=0)[19], rel=1e-4)


def test_cuts_begin_at_the_start():
    solution = leopt.solve(shop("linear"), DEMAND, "lshaped", start=[50, 40])
    assert solution.iterates[0].decision["order"] == pytest.approx([50, 40])


def test_an_infeasible_start_is_passed_over(monkeypatch):
    monkeypatch.setattr(attempts, "_GRACE", 600.0)
    fractional = leopt.solve(shop("whole orders"), DEMAND, start=[1.5, 2])
    assert fractional.status == "optimal"
    assert "The start was not used, since it breaks the integrality of order[0]." in fractional.notes
    problem = shop("incomplete recourse")
    short = leopt.solve(problem, DEMAND, "lshaped", start=[1, 2])
    assert short.decision["order"] == pytest.approx(DEMAND.max(axis=0) - 5)
    stopped = leopt.solve(problem, DEMAND, Endless(), start=[1, 2])
    assert stopped.decision is not None
    assert "The start is infeasible in scenario 0." in stopped.notes


@pytest.mark.parametrize("start", [{"orders": [1, 2]}, [1, 2, 3], [1, math.nan], "plan.json"], ids=str)
def test_a_start_that_does_not_fit_is_refused(start):
    with pytest.raises(leopt.InputError, match="The start"):
        leopt.solve(shop("linear"), DEMAND, start=start)


def test_ctrl_c_stays_the_status_where_scoring_outlasts_the_grace(monkeypatch):
    monkeypatch.setattr(attempts, "_GRACE", 0.0)

    def stop(step):
        if step.done == 2:
            raise KeyboardInterrupt

    solution = leopt.solve(shop("linear"), DEMAND, "lshaped", progress=stop)
    assert (solution.status, solution.decision is None) == ("interrupted", False)
