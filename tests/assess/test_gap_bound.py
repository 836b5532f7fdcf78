import math
import pickle
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leopt
from leopt.assess.gap_bound.gap_bound import Batches, gap_bound, gap_bounds

DEMAND = leopt.Uniform(0, 100)
BEST = 75


def newsvendor(maximize=False, offset=0):
    order, demand = cp.Variable(name="order", nonneg=True), cp.Parameter(name="demand")
    short = cp.Parameter(name="short", nonneg=True, value=3)
    cost = short * cp.pos(demand - order) + cp.pos(order - demand) + offset
    model = cp.Problem(cp.Maximize(-cost) if maximize else cp.Minimize(cost))
    return leopt.from_cvxpy(model, first_stage=[order], uncertain=[demand])


def true_cost(order):
    return (3 * (100 - order) ** 2 + order**2) / 200


def costs(order, demand):
    return np.mean(3 * np.maximum(demand - order, 0) + np.maximum(order - demand, 0))


class Recorded:
    """A sampler that is no leopt.Distribution."""

    def __init__(self):
        self.batches = []

    def sample(self, n, rng):
        self.batches.append(rng.uniform(0, 100, n))
        return self.batches[-1]


PROBLEM = newsvendor()


def test_the_bound_equals_brute_force_on_the_batches_that_were_drawn():
    sampler = Recorded()
    bound = gap_bound(PROBLEM, {"order": 60}, sampler, 6, 40, confidence=0.9, seed=0)
    values = np.array([costs(60, batch) for batch in sampler.batches])
    optima = np.array([min(costs(order, batch) for order in batch) for batch in sampler.batches])
    absolute = stats.ttest_1samp(values - optima, 0, alternative="less").confidence_interval(0.9).high
    lower = stats.ttest_1samp(optima, 0).confidence_interval(0.9).low
    upper = stats.ttest_1samp(values, 0).confidence_interval(0.9).high

    assert len({batch[0] for batch in sampler.batches}) == 6
    found = bound.absolute, bound.lower, bound.upper, bound.gap, bound.objective, bound.estimate
    expected = absolute, lower, upper, absolute / lower, values.mean(), (values - optima).mean()
    assert found == pytest.approx(expected, rel=1e-4)
    assert (bound.exact, bound.zero_variance, bound.infeasible, bound.notes) == (False, False, 0, ())
    assert replace(bound, confidence=0.99).absolute > bound.absolute
    assert repr(pickle.loads(pickle.dumps(bound))) == repr(bound)


@pytest.mark.parametrize("sampling", ["independent", "latin_hypercube"])
def test_coverage_with_a_known_optimum(sampling):
    orders, seeds = [40, 65], 100
    held = np.zeros((len(orders), 3))
    for seed in range(seeds):
        bounds = gap_bounds(PROBLEM, orders, DEMAND, 4, 50, confidence=0.9, sampling=sampling, seed=seed)
        for count, order, bound in zip(held, orders, bounds, strict=True):
            best, own = true_cost(BEST), true_cost(order)
            count += (
                bound.absolute >= own - best,
                bound.gap >= own / best - 1,
                bound.lower <= best <= own <= bound.upper,
            )
    assert held.min() >= stats.binom.ppf(0.005, seeds, 0.9)
    assert held[0, 0] < seeds  # a bound that always holds is too loose


class HalfProved(leopt.Method):
    name = "half proved"

    def run(self, instance, settings):
        result = leopt.Extensive().run(instance, settings)
        return replace(result, bound=result.objective / 2)


def test_a_loose_solve_counts_by_its_proven_bound():
    tight, loose = (gap_bound(PROBLEM, 60, DEMAND, 3, 30, seed=1, method=m) for m in ("auto", HalfProved()))
    assert loose.estimate == pytest.approx(tight.estimate + tight.batch_objectives.mean() / 2)
    assert loose.lower == pytest.approx(tight.lower / 2)


def test_latin_hypercube_batches_are_stratified_named_and_tighter():
    table = leopt.Scenarios(pd.DataFrame({"b": range(10), "a": range(10, 20)}))
    for batch in Batches(table, 2, 20, "latin_hypercube", 0):
        assert batch.columns == ("b", "a")
        assert sorted(batch.values[:, 0]) == sorted(2 * list(range(10)))
    plain, latin = (
        gap_bound(PROBLEM, 70, DEMAND, 8, 200, sampling=sampling, seed=0)
        for sampling in ("independent", "latin_hypercube")
    )
    assert latin.absolute == pytest.approx(true_cost(70) - true_cost(BEST), rel=0.15)
    assert (latin.batch_values - latin.batch_bounds).std() < (
        plain.batch_values - plain.batch_bounds
    ).std() / 1.5


def test_maximizing_mirrors_minimizing():
    cost, profit = (gap_bound(problem, 60, DEMAND, 4, 30, seed=2) for problem in (PROBLEM, newsvendor(True)))
    assert (profit.gap, profit.absolute, -profit.objective, -profit.upper, -profit.lower) == pytest.approx(
        (cost.gap, cost.absolute, cost.objective, cost.lower, cost.upper)
    )


def test_decisions_share_batches_and_get_the_bounds_they_would_get_alone():
    sampler, steps = Recorded(), []
    table = pd.DataFrame({"order": [50, 80]})
    together = gap_bounds(PROBLEM, table, sampler, 3, 30, seed=3, progress=steps.append)
    alone = [gap_bound(PROBLEM, order, Recorded(), 3, 30, seed=3) for order in (50, 80)]
    assert len(sampler.batches) == 3
    assert [(step.done, step.total) for step in steps] == [(1, 3), (2, 3), (3, 3)]
    assert [bound.gap for bound in together] == [bound.gap for bound in alone]


@pytest.mark.parametrize("sampling", ["independent", "latin_hypercube"])
def test_a_seed_gives_one_result_for_any_n_jobs(sampling):
    seed = np.random.SeedSequence(4)
    one, two = (
        gap_bound(PROBLEM, 60, DEMAND, 5, 500, sampling=sampling, seed=seed, n_jobs=jobs) for jobs in (1, 2)
    )
    assert (one.absolute, one.lower, one.upper) == (two.absolute, two.lower, two.upper)


def test_known_data_reach_both_the_decision_and_the_optimum():
    bound = gap_bound(PROBLEM, 75, DEMAND, 3, 200, sampling="latin_hypercube", seed=0, known={"short": 1})
    assert bound.known == {"short": 1}
    assert bound.absolute == pytest.approx(31.25 - 25, rel=0.01)


def test_an_optimum_that_may_be_zero_has_no_relative_gap():
    bound = gap_bound(newsvendor(offset=-true_cost(BEST)), 60, DEMAND, 5, 50, seed=0)
    assert bound.lower < 0 < bound.upper
    assert bound.gap == math.inf
    assert math.isfinite(bound.absolute)
    assert "absolute" in bound.notes[0]


def test_a_rare_scenario_is_listed_where_it_can_be_and_its_absence_flagged_where_not():
    rare, known = leopt.Scenarios([10, 20], [1 - 1e-6, 1e-6]), {"short": 2e6}
    listed = gap_bound(PROBLEM, 10, rare, known=known)
    assert listed.exact
    assert not listed.zero_variance
    assert (listed.absolute, listed.lower, listed.upper) == pytest.approx((10, 10, 20), rel=1e-4)

    stratified = gap_bound(PROBLEM, 10, rare, 3, 20, sampling="independent", seed=0, known=known)
    assert (stratified.exact, stratified.notes) == (False, ())
    assert (stratified.absolute, stratified.lower, stratified.upper) == pytest.approx((10, 10, 20), rel=1e-4)

    sampled = gap_bound(PROBLEM, 10, lambda n, rng: rare.sample(n, rng), 3, 20, seed=0, known=known)
    assert sampled.absolute == pytest.approx(0, abs=1e-6)
    assert sampled.zero_variance
    assert "same gap" in repr(sampled)


def test_a_data_frame_is_a_table_of_scenarios():
    bound = gap_bound(PROBLEM, 2, pd.DataFrame({"demand": [1, 2, 3, 4]}))
    assert bound.absolute == pytest.approx(2.5 - 1.5)


@pytest.mark.parametrize("maximize", [False, True])
def test_no_bound_after_an_infeasible_draw(maximize):
    stock, need = cp.Variable(name="stock"), cp.Parameter(name="need")
    model = cp.Problem(cp.Maximize(-stock) if maximize else cp.Minimize(stock), [stock >= need])
    problem, sampler = leopt.from_cvxpy(model, first_stage=[stock], uncertain=[need]), Recorded()
    risky, safe = gap_bounds(problem, [95, 100], sampler, 4, 30, seed=0)
    assert risky.infeasible == (np.array(sampler.batches) > 95).sum() > 0
    assert risky.gap == risky.absolute == math.inf
    assert "infeasible" in risky.notes[0]
    assert not risky.zero_variance
    assert safe.infeasible == 0
    assert 0 < safe.gap < 0.2


def test_an_unbounded_batch_is_explained():
    x, price = cp.Variable(name="x", nonneg=True), cp.Parameter(name="price")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(price * x)), first_stage=[x], uncertain=[price])
    with pytest.raises(leopt.UnboundedError, match="batch of 2; a larger"):
        gap_bound(problem, 0, leopt.Normal(0.1, 1), 20, 2, seed=0)


class Short:
    def sample(self, n, rng):
        return rng.random(n - 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batches": 1}, "batches must be a whole number of at least 2"),
        ({"batch_size": 2.5}, "batch_size must be"),
        ({"batch_size": 10**9, "sampling": "latin_hypercube"}, "too large"),
        ({"confidence": 95}, "confidence must be"),
        ({"sampling": "lhs"}, "sampling must be one of"),
        ({"seed": -1}, "seed must be"),
        ({"decision": None}, "no decision"),
        ({"decision": {"stock": 1}}, "first-stage variables are 'order'"),
        ({"distribution": "normal"}, r"sample\(n, rng\)"),
        ({"distribution": Short()}, "1000 rows, not 999"),
        ({"distribution": Recorded(), "sampling": "latin_hypercube"}, "from_uniform"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(leopt.InputError, match=message):
        gap_bound(**{"problem": PROBLEM, "decision": 60, "distribution": DEMAND, **change})


def test_one_decision_is_not_a_list_and_must_be_feasible():
    with pytest.raises(leopt.InputError, match="use gap_bound"):
        gap_bounds(PROBLEM, {"order": 60}, DEMAND)
    with pytest.raises(leopt.InfeasibleError, match="bounds of order"):
        gap_bound(PROBLEM, -1, DEMAND)


def test_a_solution_is_judged_under_the_known_data_that_it_was_made_for():
    days = leopt.Scenarios([10, 20, 30], exact=True)
    cheap, dear = (leopt.solve(PROBLEM, days, known={"short": short}) for short in (0.1, 9))
    assert gap_bound(PROBLEM, cheap, days).absolute == pytest.approx(0, abs=1e-6)
    assert leopt.certify(PROBLEM, days, decision=cheap).certified
    with pytest.raises(leopt.InputError, match="different values of short"):
        gap_bounds(PROBLEM, [cheap, dear], days)
    bounds = gap_bounds(PROBLEM, [cheap, dear], days, known={"short": 9})
    assert [bound.absolute for bound in bounds] == pytest.approx([80, 0], abs=1e-6)
