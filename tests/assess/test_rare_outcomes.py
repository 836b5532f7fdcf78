"""Rare outcomes and heavy tails, in models whose expected cost has a closed form."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leopt
from leopt.assess.certify import schedule
from leopt.core.distributions.sampling import Stream
from leopt.core.distributions.strata import Strata, rare_rows, tails
from leopt.solvers.heavy_tails import extremes, has_heavy_tail

DEMAND = stats.norm(100, 10)
ORDER = DEMAND.ppf(0.75)
PLAIN = 100 + 40 * stats.norm.pdf(stats.norm.ppf(0.75))  # the newsvendor's optimum without any loss


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(schedule, "_FIRST_WORK", 1)


def newsvendor(loss, entries=1):
    order, demand = cp.Variable(nonneg=True, name="order"), cp.Parameter(name="demand")
    event = cp.Parameter(entries, name="event")
    cost = order + 4 * cp.pos(demand - order) + loss(order, demand, event)
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), order, [demand, event])


def each(size):
    return lambda order, demand, event: size * cp.sum(event)


def history_with_one_disaster():
    return leopt.Scenarios(np.append(np.zeros(99_999), 1.0))


LOSSES = {
    "a Bernoulli event": (each(1e9), stats.bernoulli([1e-6]), 1000),
    "a Poisson count": (each(1e9), stats.poisson([1e-6]), 1000),
    "a row of small weight": (each(1e12), leopt.Scenarios([0, 1], [1 - 1e-9, 1e-9]), 1000),
    "one row of many": (each(1e8), history_with_one_disaster(), 1000),
    "more events than strata": (each(1e9), stats.bernoulli([1e-8] * 70), 700),
    "two at once": (lambda x, d, e: 1e10 * cp.pos(cp.sum(e) - 1), stats.bernoulli([1e-3, 1e-4]), 1000),
    "four common ones at once": (
        lambda x, d, e: 1e9 * cp.pos(cp.sum(e) - 3),
        stats.bernoulli([0.03] * 4),
        810,
    ),
    "a normal tail": (
        lambda x, d, e: 1e10 * cp.pos(cp.sum(e) - 5),
        stats.norm([0], 1),
        1e10 * (stats.norm.pdf(5) - 5 * stats.norm.sf(5)),
    ),
}


@pytest.mark.parametrize(("loss", "event", "expected"), LOSSES.values(), ids=LOSSES)
def test_a_declared_rare_loss_has_its_weight(loss, event, expected):
    problem = newsvendor(loss, leopt.as_distribution(event).dimension)
    distribution = {"demand": DEMAND, "event": event}
    truth = PLAIN + expected
    certificate = leopt.certify(problem, distribution, 0.05, seed=0)
    assert certificate.certified
    assert certificate.lower <= truth <= certificate.upper < 1.1 * truth
    low, high = leopt.evaluate(problem, ORDER, distribution, samples=2000, seed=0, confidence=0.999).interval
    assert 0.6 * truth < low <= truth <= high < 1.4 * truth


def test_the_other_estimates_count_it_too():
    problem = newsvendor(each(1e9))
    distribution = {"demand": lambda n, rng: rng.normal(100, 10, n), "event": stats.bernoulli([1e-6])}
    bound = leopt.gap_bound(problem, ORDER, distribution, 5, 200, seed=0)
    value = leopt.value_of_information(problem, distribution, 200)
    compromise = leopt.replicate(problem, distribution, 2, "lshaped", sample_size=256, seed=0)
    assert [bound.objective, value.stochastic, compromise.objective] == pytest.approx(
        [PLAIN + 1000] * 3, abs=3
    )
    assert leopt.verify(problem, ORDER, distribution, 1000, predicted=PLAIN).verdict == "disagrees"


@pytest.mark.parametrize(("chance", "best"), [(1e-6, 500), (1e-8, DEMAND.ppf(1 - 0.9 / 4))])
def test_a_rare_outcome_is_hedged_if_that_pays(chance, best):
    problem = newsvendor(lambda order, demand, event: 1e7 * cp.pos(500 * cp.sum(event) - order))
    distribution = {"demand": DEMAND, "event": stats.bernoulli([chance])}
    solution = leopt.solve(problem, distribution, "sd", seed=0)
    certificate = leopt.certify(problem, distribution, 0.001, seed=0)
    assert certificate.certified
    assert [solution.decision["order"], certificate.decision["order"]] == pytest.approx([best] * 2, abs=0.3)
    assert solution.objective == pytest.approx(certificate.objective, rel=1e-3)


def test_a_rare_gain_counts_against_a_decision_that_forgoes_it():
    tickets, price, win = cp.Variable(bounds=[0, 1], name="tickets"), cp.Parameter(), cp.Parameter()
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(price + tickets - 1e7 * win * tickets)), tickets, [price, win]
    )
    certificate = leopt.certify(problem, [DEMAND, stats.bernoulli(1e-6)], decision=[0], seed=0)
    assert certificate.status == "settled"
    assert certificate.absolute_gap == pytest.approx(9, abs=0.5)


def test_a_rare_infeasible_outcome_is_found():
    stock, demand, rush = cp.Variable(name="stock"), cp.Parameter(), cp.Parameter()
    model = cp.Problem(cp.Minimize(stock + demand), [stock >= 10 * rush])
    problem = leopt.from_cvxpy(model, stock, [demand, rush])
    distribution = [DEMAND, stats.bernoulli(1e-9)]
    assert leopt.evaluate(problem, 5, distribution, samples=100, seed=0).infeasible_share == pytest.approx(
        1e-9
    )
    assert leopt.certify(problem, distribution, seed=0).decision["stock"] == pytest.approx(10)


def test_an_ordinary_sample_stays_plain():
    problem = newsvendor(each(1))
    distribution = leopt.as_distribution({"demand": DEMAND, "event": stats.binom([3], 0.01)})
    drawn = leopt.evaluate(problem, ORDER, distribution, samples=1000, seed=3)
    assert drawn.values == pytest.approx(leopt.evaluate(problem, ORDER, distribution.sample(1000, 3)).values)


def test_a_family_without_quantiles_is_not_searched_far_out():
    problem, _ = pareto_newsvendor(2)
    result = leopt.evaluate(
        problem, 2, stats.zipf(2.5), samples=100, seed=0
    )  # 1 in 10¹² would take 10⁸ terms
    assert len(result.values) == 100


def test_a_tail_that_the_model_rules_out_is_no_error():
    order, demand = cp.Variable(name="order"), cp.Parameter(name="demand", nonneg=True)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(order + 4 * cp.pos(demand - order))), order, demand)
    assert leopt.certify(problem, stats.norm(100, 17), seed=0).certified


@pytest.mark.parametrize("sampling", ["independent", "latin_hypercube", "sobol"])
def test_strata_have_the_probabilities_of_their_outcomes(sampling):
    chances = np.array([[0.9, 0.099, 1e-3], [1e-5, 1 - 2e-5, 1e-5]])
    parts = [
        leopt.Scenarios(pd.DataFrame({name: range(3)}), own) for name, own in zip("ab", chances, strict=True)
    ]
    distribution = leopt.Independent([*parts, leopt.Uniform(pd.Series({"c": 0}), 1)])
    strata = Strata((*rare_rows(distribution, 4096), *tails(distribution, 4096)[0]), 4096)
    sample = Stream(distribution, sampling, 0).take(4096, strata)
    a, b, c = sample.values.T
    joint = np.bincount((3 * a + b).astype(int), sample.weights)
    assert joint == pytest.approx(np.outer(*chances).ravel(), rel=1e-6)
    assert sample.weights @ (c < 1e-9) == pytest.approx(1e-9, rel=0.01)
    assert sample.weights @ c == pytest.approx(0.5, abs=0.02)


def pareto_newsvendor(shape):
    order, demand = cp.Variable(name="order"), cp.Parameter(name="demand")
    model = cp.Problem(cp.Minimize(4 * cp.pos(demand - order) + cp.pos(order - demand)))
    best = 5 ** (1 / shape)
    return leopt.from_cvxpy(model, order, demand), 5 * best ** (1 - shape) / (shape - 1) + best - shape / (
        shape - 1
    )


def test_a_known_heavy_tail_is_bounded_as_far_as_it_can_be_followed():
    problem, optimum = pareto_newsvendor(1.2)
    for tolerance, status in [(0.5, "certified"), (0.01, "withheld")]:
        certificate = leopt.certify(problem, stats.pareto(1.2), tolerance, seed=0)
        assert certificate.status == status
        assert certificate.lower <= optimum <= certificate.upper
    assert "too heavy" in certificate.notes[0]


@pytest.mark.parametrize(
    ("demand", "cause"),
    [
        (stats.pareto(0.9), "no mean"),
        (stats.cauchy(), "no mean"),
        (lambda n, rng: rng.pareto(1.2, n), "no variance"),
    ],
)
def test_a_tail_that_is_too_heavy_gets_no_bound(demand, cause):
    problem, _ = pareto_newsvendor(1.2)
    certificate = leopt.certify(problem, demand, 0.5, seed=0)
    assert (certificate.status, certificate.gap, certificate.upper) == ("withheld", np.inf, np.inf)
    bound = leopt.gap_bound(problem, 3, demand, 4, 1000, seed=0)
    assert bound.upper == np.inf
    for result in (certificate, bound, leopt.evaluate(problem, 3, demand, samples=4000, seed=0)):
        assert cause in " ".join(result.notes)


def test_a_tail_without_a_mean_does_not_matter_where_the_objective_is_capped():
    order, demand = cp.Variable(nonneg=True, name="order"), cp.Parameter(name="demand")
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(2 * cp.minimum(order, demand) - order)), order, demand)
    certificate = leopt.certify(problem, stats.pareto(0.5), seed=0)
    assert certificate.certified
    assert certificate.lower <= 2 <= certificate.upper


@pytest.mark.parametrize(
    ("draw", "share"),
    [
        (lambda rng, n: 1e6 - rng.pareto(1.2, n), 1),
        (lambda rng, n: rng.zipf(2.2, n), 1),
        (lambda rng, n: rng.standard_t(3, n), 0),
        (lambda rng, n: rng.lognormal(0, 1, n), 0),
        (lambda rng, n: np.maximum(rng.exponential(size=n) - 4, 0), 0),
        (lambda rng, n: rng.normal(size=n) + (rng.random(n) < 3e-4) * rng.uniform(300, 700, n), 0),
    ],
    ids=["pareto", "zipf", "student", "lognormal", "shortfall", "rare cluster"],
)
def test_draws_show_whether_there_is_a_variance(draw, share):
    rng = np.random.default_rng(0)
    found = [has_heavy_tail([extremes(draw(rng, 20_000).astype(float))], 20_000) for _ in range(50)]
    assert np.mean(found) == pytest.approx(share, abs=0.15)
