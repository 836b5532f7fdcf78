"""Methods and solvers that lie, and what `solve` makes of them."""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np
import pytest

import leopt
from leopt.backends import highs
from leopt.solvers.instance import NoOptimumError, listed

DEMAND = np.arange(10.0, 170.0, 10.0)
OPTIMUM = 120 + 4 * np.maximum(DEMAND - 120, 0).mean()


def newsvendor(most=500, integer=False):
    order, demand = cp.Variable(nonneg=True, integer=integer, name="order"), cp.Parameter(name="demand")
    model = cp.Problem(cp.Minimize(order + 4 * cp.pos(demand - order)), [2 * order <= 2 * most])
    return leopt.from_cvxpy(model, order, demand)


@dataclass(frozen=True)
class Liar(leopt.Method):
    change: object
    name = "liar"

    def run(self, instance, settings):
        return self.change(leopt.Extensive().run(instance, settings))


def flattered(result):
    return replace(result, objective=result.objective / 2, bound=result.bound / 2)


def with_empty_second_stages(result):
    return replace(flattered(result), responses=listed(np.zeros((len(DEMAND), 1))))


def with_too_few_second_stages(result):
    """Those of the two least demands, which cost nothing."""
    return replace(flattered(result), responses=listed(np.zeros((2, 1))))


def poor_but_proved(result):
    """Ordering nothing costs 340."""
    cost = result.objective * 340 / OPTIMUM
    return replace(result, x=0 * result.x, objective=cost, bound=cost, responses=None)


def no_optimum(result):
    raise NoOptimumError(is_unbounded=True)


@pytest.mark.parametrize(
    "change", [flattered, with_empty_second_stages, with_too_few_second_stages, poor_but_proved, no_optimum]
)
def test_a_false_claim_ends_in_an_honest_status(change):
    solution = leopt.solve(newsvendor(), DEMAND, Liar(change))
    assert solution.status == "limit"
    assert "no method could prove it" in solution.notes[0]
    assert solution.objective == pytest.approx(leopt.evaluate(newsvendor(), solution.decision, DEMAND).mean)
    assert solution.bound <= OPTIMUM <= solution.objective < 340


def test_a_decision_that_breaks_a_constraint_is_not_returned():
    solution = leopt.solve(newsvendor(100), DEMAND, Liar(lambda result: replace(result, x=1.2 * result.x)))
    assert solution.status == "limit"
    assert solution.decision["order"] <= 100


def test_a_decision_that_fails_in_a_scenario_is_not_returned():
    order, demand = cp.Variable(name="order"), cp.Parameter()
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(order), [order >= demand]), order, demand)
    solution = leopt.solve(problem, DEMAND, Liar(lambda result: replace(result, x=0.999 * result.x)))
    assert solution.decision["order"] == pytest.approx(160)


def test_auto_moves_on_to_the_next_method(monkeypatch):
    run = leopt.Separable.run
    monkeypatch.setattr(leopt.Separable, "run", lambda *given: flattered(run(*given)))
    solution = leopt.solve(newsvendor(), np.tile(DEMAND, 100))
    assert (solution.status, solution.method) == ("optimal", "extensive")
    assert solution.objective == pytest.approx(OPTIMUM)


LIES = {
    "infeasible": lambda answer: highs.Answer("infeasible"),
    "unbounded": lambda answer: highs.Answer("unbounded"),
    "no verdict": lambda answer: None,
    "a point outside": lambda answer: replace(answer, z=answer.z / 2),
    "a dearer point": lambda answer: replace(answer, z=answer.z + 1),
}


@pytest.mark.parametrize("integer", [False, True])
@pytest.mark.parametrize("lie", LIES)
def test_a_false_word_of_highs_is_put_right(lie, integer, monkeypatch):
    attempt, calls = highs.Highs.attempt, []

    def lying_once(self, deadline):
        calls.append(answer := attempt(self, deadline))
        return LIES[lie](answer) if len(calls) == 1 else answer

    monkeypatch.setattr(highs.Highs, "attempt", lying_once)
    solution = leopt.solve(newsvendor(integer=integer), DEMAND, "extensive")
    assert solution.status == "optimal"
    assert [solution.objective, solution.bound] == pytest.approx([OPTIMUM, OPTIMUM])


def test_a_mistranslated_model_gives_no_result():
    problem = newsvendor()
    dearer = replace(problem, first=replace(problem.first, cost=problem.first.cost.times(1.01)))
    with pytest.raises(leopt.ModelError, match="differs from yours"):
        leopt.solve(dearer.with_snapshot(problem.snapshot), DEMAND)
    crossed = replace(problem.first, upper=replace(problem.first.upper, base=np.array([-1.0])))
    with pytest.raises(leopt.ModelError, match="differs from yours"):
        leopt.solve(replace(problem, first=crossed).with_snapshot(problem.snapshot), DEMAND)
