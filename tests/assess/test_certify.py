"""Certificates and compromise decisions, against problems whose optimum is known."""

import cvxpy as cp
import known_optima
import numpy as np
import pytest
from known_optima import newsvendor, rare_rush, sampled_only, seller
from scipy import optimize, stats

import leopt
from leopt.assess.certify import schedule
from leopt.assess.certify.schedule import BATCHES, FUTILITY_BATCHES, Schedule
from leopt.assess.tolerance import Tolerance
from leopt.report import convergence_plot
from leopt.runtime import workers

LOOSE = leopt.StochasticDecomposition("loose")


@pytest.fixture
def small_batches(monkeypatch):
    """They make rounds cheap and many, which is the hard case for coverage."""
    monkeypatch.setattr(schedule, "_FIRST_WORK", 1)


def test_coverage_with_sequential_stopping(small_batches):
    case = seller()
    found = [leopt.certify(*case[:2], 0.001, sampling="independent", seed=seed) for seed in range(40)]
    assert all(one.certified and one.gap <= 0.001 for one in found)
    assert np.mean([len(one.rounds) for one in found]) > 1.5
    assert sum(map(case.holds, found)) >= 39  # which a true 85% passes once in 80


def test_a_rare_costly_event_of_a_sampling_function():
    case = rare_rush()
    found = [
        leopt.certify(case.problem, sampled_only(case.distribution), 0.3, seed=seed) for seed in range(3)
    ]
    assert all(one.certified and not one.exact and case.holds(one) for one in found)


def test_pgp2_when_sampled(data):
    case = known_optima.listed(*leopt.read_smps(data / "smps" / "pgp2"))
    certificate = leopt.certify(*case[:2], sampling="independent", seed=0)
    assert certificate.certified
    assert not certificate.exact
    assert case.holds(certificate)


def test_all_looks_together_spend_no_more_than_the_allowed_error():
    plan = Schedule(newsvendor().problem, Tolerance(0.01, 0), 0.95, np.inf)
    spent = sum(
        2 * (1 - plan.confidence_of(n, size)) for n in range(1, 60) for size in (FUTILITY_BATCHES, BATCHES)
    )
    assert spent == pytest.approx(0.05)


@pytest.mark.parametrize("method", ["auto", "lshaped", "extensive", LOOSE], ids=str)
def test_every_method_certifies(small_batches, method):
    case = seller()
    certificate = leopt.certify(*case[:2], method=method, seed=1)
    assert certificate.certified
    assert case.holds(certificate)
    assert certificate.lower <= certificate.objective <= certificate.upper
    assert (certificate.compromise is not None) == (certificate.method in ("lshaped", "sd"))
    assert "this distribution, with 95% confidence" in repr(certificate)
    assert f"at most {certificate.absolute_gap:.4g}," in repr(certificate)


def test_a_small_distribution_is_solved_whole():
    case = rare_rush()
    certificate = leopt.certify(*case[:2], seed=0)
    assert certificate.certified
    assert certificate.exact
    assert [certificate.lower, certificate.upper] == pytest.approx([case.optimum] * 2)
    poor = leopt.certify(*case[:2], decision={"order": 15})
    assert poor.status == "settled"
    assert poor.absolute_gap == pytest.approx(case.value({"order": 15}) - case.optimum)


@pytest.mark.parametrize(("order", "status"), [(113, "certified"), (95, "settled")])
def test_the_users_own_decision(order, status):
    case = seller()
    certificate = leopt.certify(*case[:2], decision={"order": order}, seed=0)
    assert (certificate.status, certificate.decision["order"]) == (status, order)
    assert case.holds(certificate)
    assert certificate.absolute_gap < case.optimum - case.value({"order": order}) + 0.2


def test_an_optimum_of_zero_needs_an_absolute_tolerance(small_batches):
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.abs(x - xi) - 0.25)), x, xi)
    relative = leopt.certify(problem, leopt.Uniform(0, 1), seed=0)
    assert (relative.status, relative.gap) == ("withheld", np.inf)
    assert "absolute_tolerance" in relative.notes[0]
    absolute = leopt.certify(problem, leopt.Uniform(0, 1), absolute_tolerance=1e-3, seed=0)
    assert absolute.certified
    assert (absolute.decision["x"] - 0.5) ** 2 <= absolute.absolute_gap <= 1e-3


def test_draws_that_never_vary_certify_nothing(small_batches):
    problem = known_optima.newsvendor_problem(1e9)
    certificate = leopt.certify(problem, lambda n, rng: np.where(rng.random(n) < 1e-8, 1e3, 10.0), seed=0)
    assert (certificate.status, certificate.gap, certificate.lower) == ("withheld", np.inf, -np.inf)


@pytest.mark.parametrize("method", ["auto", "lshaped", LOOSE], ids=str)
def test_a_decision_that_only_covers_its_sample_is_not_certified(small_batches, method):
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + xi), [x >= xi]), x, xi)
    for seed in range(3):
        certificate = leopt.certify(problem, stats.expon(1), 0.5, method=method, seed=seed)
        assert (certificate.status, certificate.gap) == ("withheld", np.inf)
        assert "infeasible" in certificate.notes[0]
    covered = leopt.certify(problem, sampled_only(leopt.Scenarios([1, 2, 3])), 0.1, method=method, seed=0)
    assert covered.certified
    assert covered.decision["x"] == pytest.approx(3)


def test_cvar_is_certified_for_its_own_value(small_batches):
    case, risk, quantiles = (
        seller(),
        leopt.CVaR(0.8),
        stats.norm.ppf((np.arange(40_000) + 0.5) / 200_000, 100, 20),
    )

    def value(decision):
        return np.mean(4 * np.minimum(decision["order"], quantiles) - decision["order"])

    optimum = -optimize.minimize_scalar(lambda order: -value({"order": order}), (60, 90)).fun
    found = [leopt.certify(*case[:2], risk=risk, seed=seed) for seed in range(5)]
    assert all(one.certified and case._replace(optimum=optimum, value=value).holds(one) for one in found)
    with pytest.raises(leopt.ModelError, match="list of scenarios"):
        leopt.certify(*case[:2], risk=leopt.ChiSquare(0.1))


def test_whole_orders(small_batches):
    order, demand = cp.Variable(integer=True, name="order"), cp.Parameter(name="demand")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(order + 4 * cp.pos(demand - order))), order, demand)
    certificate = leopt.certify(problem, stats.poisson(3), seed=0)
    assert certificate.certified
    assert certificate.decision["order"] == stats.poisson.ppf(0.75, 3)


def test_processes_give_the_same_certificate(small_batches, monkeypatch):
    case = newsvendor()
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", -1.0)
    one, two = (leopt.certify(*case[:2], 0.005, method="lshaped", seed=4, n_jobs=jobs) for jobs in (1, 2))
    assert one.decision == two.decision
    assert [look[1:] for look in one.rounds] == [look[1:] for look in two.rounds]


def test_a_stop_keeps_the_best_bound_so_far(small_batches):
    case, steps = newsvendor(), []

    def interrupt(step):
        steps.append(step)
        if step.task.startswith("Round 3"):
            raise KeyboardInterrupt

    stopped = leopt.certify(*case[:2], 1e-6, sampling="independent", seed=0, progress=interrupt)
    assert (stopped.status, stopped.certified, len(stopped.rounds)) == ("interrupted", False, 2)
    assert stopped.absolute_gap == min(look.absolute_gap for look in stopped.rounds)
    assert case.holds(stopped)
    assert steps[-1].gap == stopped.rounds[-1].gap
    assert steps[-1].samples == stopped.samples
    late = leopt.certify(*case[:2], time_limit=0)
    assert (late.status, late.decision, late.gap) == ("limit", None, np.inf)
    left, right = stopped.plot().axes
    assert right.lines[0].get_ydata() == pytest.approx(100 * stopped.to_frame()["gap"])
    assert len(left.collections[0].get_segments()) == 2
    with pytest.raises(leopt.InputError, match="round"):
        convergence_plot(late)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tolerance": 0}, "above zero"),
        ({"tolerance": 5}, "tolerance"),
        ({"confidence": 95}, "confidence"),
        ({"sampling": "halton"}, "'sobol'"),
        ({"method": "magic"}, "no method"),
        ({"decision": {"amount": 1}}, "'order'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.certify(*seller()[:2], **options)


def two_products(most=200.0):
    order, demand = cp.Variable(2, name="order", bounds=[0, most]), cp.Parameter(2, name="demand")
    cost = cp.sum(order) + 3 * cp.sum(cp.pos(demand - order)) + cp.pos(cp.sum(demand - order))
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), order, demand), leopt.Normal([50, 80], 15)


@pytest.mark.parametrize("method", ["lshaped", LOOSE], ids=str)
def test_the_compromise_solves_its_problem_and_varies_less(method):
    options = {"sample_size": 64, "sampling": "independent"}
    found = [leopt.replicate(*two_products(), 8, method, seed=seed, **options) for seed in range(4)]
    singles = [solution.decision.vector for one in found for solution in one.solutions]
    assert np.var([one.decision.vector for one in found], axis=0).sum() < np.var(singles, axis=0).sum() / 3
    one = found[0]
    assert one.mean_decision.vector == pytest.approx(np.mean(singles[:8], axis=0))
    model = one._model

    def goal(x):
        return model.value(x) + model.weight / 2 * np.sum((x - model.centre) ** 2)

    least = optimize.minimize(goal, model.centre, method="Nelder-Mead", options={"fatol": 1e-12}).fun
    assert goal(one.decision.vector / model.units) - least <= 0.02 * (goal(model.centre) - least) + 1e-9
    step = one.decision.vector - one.mean_decision.vector
    assert one.distance == pytest.approx(np.linalg.norm(step) / np.linalg.norm(one.mean_decision.vector))


def test_theorem_two_as_it_comes_out():
    found = leopt.replicate(*two_products(), 3, "lshaped", sample_size=256, seed=0)
    assert "Theorem" not in repr(found)
    assert "probability" not in found.to_dict()
    assert "_reach" not in vars(found)  # which takes two linear programs for each variable
    reach = found._model.lipschitz() * np.hypot(200, 200)
    assert 1 < found._model.lipschitz() <= np.hypot(1, 1) + np.hypot(4, 4) + 1e-9
    for tolerance in (0.01, 10, 20):
        room = tolerance * found.objective - found.delta
        exponent = -3 * 256 * room**2 / (32 * reach**2) + 2 * np.log(8 * reach / room)
        assert found.probability(tolerance) == pytest.approx(max(1 - np.exp(exponent), 0))
    assert found.probability() == 0 < found.probability(10)
    assert 1e6 < found.scenarios_needed() < np.inf
    unbounded = leopt.replicate(*two_products(np.inf), 2, "lshaped", sample_size=64, seed=0)
    assert (unbounded.probability(10), unbounded.scenarios_needed()) == (0, np.inf)
    with pytest.raises(leopt.InputError, match="needs cuts"):
        leopt.replicate(*two_products(), method="extensive")


@pytest.mark.parametrize(
    ("name", "tolerance", "low", "high"),
    [
        ("lands3", 1e-3, 225.6294, 225.6294),
        ("gbd", 1e-3, 1655.6278, 1655.6278),
        ("20term", 1e-3, 254298.57, 254311.55),
        ("storm", 1e-3, 15498657.8, 15498739.41),
        ("ssn", 0.5, 9.84, 9.913),
    ],
)
def test_published_values(data, name, tolerance, low, high):
    certificate = leopt.certify(*leopt.read_smps(data / "smps" / name), tolerance, seed=0)
    assert certificate.certified
    assert certificate.lower <= low <= high <= certificate.upper


def offset_seller(offset, products=1):
    order, demand = cp.Variable(products, nonneg=True, name="order"), cp.Parameter(products, name="demand")
    profit = 3 * cp.sum(cp.minimum(order, demand)) - cp.sum(order) + offset
    return leopt.from_cvxpy(cp.Problem(cp.Maximize(profit)), order, demand)


def test_the_text_shows_an_absolute_gap_beside_a_large_constant(small_batches):
    certificate = leopt.certify(offset_seller(1e9), stats.norm([100], 20), absolute_tolerance=5, seed=0)
    assert f"within {certificate.absolute_gap:.4g} (absolute" in certificate.verdict
    (line,) = [line.split() for line in repr(certificate).splitlines() if line.startswith("Optimum")]
    assert [float(line[1]), float(line[3])] == pytest.approx([certificate.lower, certificate.upper], abs=0.1)


def test_a_listed_distribution_meets_an_absolute_tolerance_beside_a_large_constant():
    table = leopt.Normal([100] * 5, 20).sample(3000, 0)
    certificate = leopt.certify(offset_seller(1e8, 5), table, method="lshaped", absolute_tolerance=0.2)
    assert certificate.certified
    assert certificate.absolute_gap <= 0.2


def test_a_model_that_no_uncertainty_reaches_is_solved_exactly():
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + 0 * xi), [x >= 2]), x, xi)
    certificate = leopt.certify(problem, stats.norm())
    assert (certificate.certified, certificate.exact, certificate.objective) == (True, True, 2)
    assert "No uncertainty" in certificate.notes[0]


def test_an_unbounded_batch_is_not_an_unbounded_model(small_batches):
    order, sales = cp.Variable(nonneg=True, name="order"), cp.Variable(nonneg=True, name="sales")
    demand, salvage = cp.Parameter(name="demand"), cp.Parameter(name="salvage")
    profit = 3 * sales + salvage * (order - sales) - order
    model = cp.Problem(cp.Maximize(profit), [sales <= order, sales <= demand])
    problem, demands = leopt.from_cvxpy(model, order, [demand, salvage]), stats.uniform(0, 10)
    for seed in range(4):
        found = leopt.certify(
            problem, [demands, stats.uniform(0, 1.9)], 0.1, sampling="independent", seed=seed
        )
        assert found.lower <= 2**2 / 2.05 * 5 <= found.upper
    with pytest.raises(leopt.UnboundedError):
        leopt.certify(problem, [demands, stats.uniform(0, 2.5)], seed=0)


def stop_at(task, done):
    def interrupt(step):
        if step.task.startswith(task) and step.done == done:
            raise KeyboardInterrupt

    return interrupt


@pytest.mark.parametrize("method", ["auto", LOOSE], ids=str)
def test_an_early_stop_keeps_a_decision(small_batches, method):
    case = seller()
    stopped = leopt.certify(*case[:2], method=method, seed=0, progress=stop_at("Finding", 1))
    assert (stopped.status, stopped.gap) == ("interrupted", np.inf)
    assert case.value(stopped.decision) == pytest.approx(case.optimum, rel=0.01)
    assert "untested" in stopped.notes[0]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_stop_within_a_round_keeps_its_glance(small_batches, monkeypatch, recwarn, n_jobs):
    monkeypatch.setattr(workers, "_WORTH_PROCESSES", -1.0)
    case = seller()
    stopped = leopt.certify(
        *case[:2], seed=0, n_jobs=n_jobs, progress=stop_at("Round 1", FUTILITY_BATCHES + 1)
    )
    assert (stopped.status, [look.batches for look in stopped.rounds]) == ("interrupted", [FUTILITY_BATCHES])
    assert stopped.gap < 0.1
    assert case.holds(stopped)
    assert not recwarn.list


def test_a_bound_whose_feasibility_check_was_cut_short_says_so(small_batches):
    x, xi = cp.Variable(name="x"), cp.Parameter(name="xi")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(x + xi), [x >= xi]), x, xi)
    draws = sampled_only(leopt.Scenarios([1, 2, 3]))
    stopped = leopt.certify(problem, draws, 0.1, method="lshaped", seed=0, progress=stop_at("Checking", 1))
    assert "always feasible" in stopped.notes[-1]


def test_a_large_constant_does_not_hide_an_absolute_tolerance(small_batches):
    demand = stats.norm([100] * 3, 20)
    plain, shifted = (
        leopt.certify(offset_seller(constant, 3), demand, method="lshaped", absolute_tolerance=0.2, seed=0)
        for constant in (0, 1e12)
    )
    assert shifted.certified
    assert shifted.absolute_gap <= 0.2
    assert shifted.decision.vector == pytest.approx(plain.decision.vector, rel=0.02)


def test_products_not_worth_stocking_come_out_as_plain_zeros():
    order, demand = cp.Variable(12, nonneg=True, name="order"), cp.Parameter(12, name="demand")
    profit = np.linspace(1.1, 5, 12) @ cp.minimum(order, demand) - cp.sum(order)
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), [cp.sum(order) <= 50]), order, demand)
    found = leopt.replicate(problem, stats.norm([10] * 12, 1), 3, LOOSE, seed=0)
    entries = np.array([one.decision.vector for one in (found, *found.solutions)])
    assert set(entries[entries < 1e-14]) == {0}
