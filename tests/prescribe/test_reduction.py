import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import leopt
from leopt import Empirical, InputError, Prescriber, Residuals, Scenarios
from leopt.examples import bakery
from leopt.prescribe.reduce_scenarios import reduce_scenarios


@pytest.mark.parametrize("seed", range(6))
def test_spread_tails_and_correlation_survive(seed):
    rng = np.random.default_rng(seed)
    values = np.exp(0.4 * (rng.normal(size=(5000, 4)) + rng.normal(size=(5000, 1)))) * [1, 10, 1e6, 1e-6]
    whole = Scenarios(values, rng.random(5000) if seed % 2 else None)
    kept = reduce_scenarios(whole, 60)
    assert len(kept) <= 60
    assert not kept.exact
    assert np.isin(kept.values, values).all()
    assert_allclose(kept.support, whole.support)
    assert_allclose(kept.mean, whole.mean, rtol=0.03)
    found, true = (np.cov(one.values.T, aweights=one.weights, bias=True) for one in (kept, whole))
    assert_allclose(np.diag(found) ** 0.5, np.diag(true) ** 0.5, rtol=0.1)
    assert_allclose(found, true, rtol=0.35)
    assert_allclose(
        kept.weights @ (kept.values > np.quantile(values, 0.9, axis=0)), 0.1, atol=3 / 60
    )  # three scenarios


def test_small_and_degenerate_tables():
    few = Scenarios([1, 2, 3])
    assert reduce_scenarios(few, 3) is few
    assert_allclose(reduce_scenarios(np.ones((50, 2)), 5).mean, 1)
    assert reduce_scenarios(np.ones((50, 2, 3)), 1).entry_shape == (2, 3)
    assert reduce_scenarios(Scenarios(np.arange(50.0), np.arange(50) < 40), 8).values.max() == 39
    with pytest.raises(InputError, match="count must be a whole number"):
        reduce_scenarios(few, 0)


def test_the_reported_objective_is_that_on_all_scenarios():
    X, Y = bakery.generated_history(403)
    planner = Prescriber(bakery.problem, Residuals(), max_scenarios=30).fit(X[:400], Y[:400])
    plan = planner.decide(X[400:])
    for row in range(3):
        problem, whole = planner.program(X.iloc[400 + row])
        best, value = (
            leopt.solve(problem, whole).objective,
            leopt.evaluate(problem, plan.iloc[row], whole).mean,
        )
        assert plan.attrs["objective"][row] == pytest.approx(value)
        assert 0.995 * best < value <= best + 1e-6
        reduced = leopt.solve(problem, reduce_scenarios(whole, 30)).objective
        assert plan.attrs["reduced_objective"][row] == pytest.approx(reduced)
    assert "on all of them" in plan.attrs["notes"][0]


def test_a_dropped_scenario_cannot_be_left_infeasible():
    rng = np.random.default_rng(0)
    Y, mix = rng.normal(size=(300, 6)), rng.normal(size=(5, 6))
    stock, need = cp.Variable(5, name="stock"), cp.Parameter(6, name="need")
    model = cp.Problem(cp.Minimize(cp.sum(stock)), [stock >= mix @ need])
    problem = leopt.from_cvxpy(model, first_stage=[stock], uncertain=[need])
    plan = Prescriber(problem, Empirical(), max_scenarios=8).fit(None, Y).decide()
    assert_allclose(plan.iloc[0], (Y @ mix.T).max(axis=0), atol=1e-6)
    assert "were put back" in plan.attrs["notes"][0]
