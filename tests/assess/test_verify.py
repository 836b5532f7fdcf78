"""`verify` on a newsvendor, whose order x costs x + (100 - x)² / 50 for demand uniform on [0, 100]."""

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np
import pytest
from scipy import stats

import leopt
from leopt import verify

DEMAND = leopt.as_distribution(stats.uniform(0, 100))


def newsvendor(sign=1, must_serve=False):
    x, demand = cp.Variable(name="x", bounds=[0, 100]), cp.Parameter(name="demand")
    cost = x + cp.Parameter(name="penalty", nonneg=True, value=4) * cp.pos(demand - x)
    objective = cp.Minimize(cost) if sign > 0 else cp.Maximize(-cost)
    return leopt.from_cvxpy(cp.Problem(objective, [x >= demand] * must_serve), [x], [demand])


PROBLEM = newsvendor()


def day(decision, rng):
    return decision["x"] + 4 * np.maximum(rng.uniform(0, 100, 50) - decision["x"], 0)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("predicted", "options", "verdict", "within"),
    [
        (87.5, {"seed": 1}, "agrees", True),
        (80, {}, "disagrees", False),
        (95, {}, "disagrees", False),
        (87.5, {"samples": 100}, "inconclusive", True),
        (85, {"tolerance": 0.05}, "agrees", False),
        (85, {"absolute_tolerance": 4}, "agrees", False),
        (87.5, {"absolute_tolerance": 0.2, "seed": 1}, "inconclusive", True),
    ],
)
def test_verdicts(sign, predicted, options, verdict, within):
    result = verify(newsvendor(sign), {"x": 75}, DEMAND, predicted=sign * predicted, **options)
    assert (result.verdict, result.within_interval, bool(result)) == (verdict, within, verdict == "agrees")
    expected = stats.ttest_1samp(sign * predicted - result.simulation.values, 0).confidence_interval()
    low, high = result.difference_interval
    if abs(stats.skew(result.simulation.values)) / np.sqrt(result.samples) < 0.2:
        assert (low, high) == pytest.approx(tuple(expected))
    else:  # it reaches further toward high costs
        assert (high if sign > 0 else low) == pytest.approx(expected.high if sign > 0 else expected.low)
        assert high - low > expected.high - expected.low
    assert (result.samples_needed or 0) > result.samples or verdict != "inconclusive"
    assert verdict in repr(result)


def test_a_prediction_at_the_tolerance_rarely_gets_a_verdict():
    options = {"predicted": 89.5, "absolute_tolerance": 2}
    verdicts = [verify(PROBLEM, 75, DEMAND, 300, seed=seed, **options).verdict for seed in range(150)]
    assert verdicts.count("inconclusive") >= 135


@pytest.mark.parametrize(
    "seed", [lambda: 0, lambda: np.random.SeedSequence(0), lambda: np.random.default_rng(0)]
)
def test_the_solved_sample_is_never_drawn_again(seed):
    sample = DEMAND.sample(200, seed())
    solution = leopt.solve(PROBLEM, sample)
    result = verify(PROBLEM, solution, DEMAND, 200, seed=seed())
    solved = leopt.evaluate(PROBLEM, solution, sample).values
    assert len(np.intersect1d(result.simulation.values, solved)) == 1  # the cost without a shortage
    assert result.simulated == verify(PROBLEM, solution, DEMAND, 200, seed=seed(), n_jobs=2).simulated
    again = verify(PROBLEM, solution, sample, tolerance=0.5)
    assert (again.verdict, again.in_sample) == ("inconclusive", True)


def test_a_small_distribution_is_listed_under_the_solutions_known_data():
    demand = stats.binom(100, 0.5)
    result = verify(PROBLEM, leopt.solve(PROBLEM, demand, known={"penalty": 9}), demand, tolerance=0)
    assert (result.verdict, result.within_interval, result.samples) == ("agrees", True, 101)
    assert result.known == {"penalty": 9}


@pytest.mark.parametrize("sign", [1, -1])
def test_infeasible_draws_disagree_unless_priced(sign):
    def strict(decision, rng):
        return sign * np.where(rng.uniform(0, 100, 50) > 90, math.inf, 90)

    for source in ({"distribution": DEMAND, "samples": 3000}, {"simulator": strict}):
        options = {"predicted": sign * 91, **source}
        result = verify(newsvendor(sign, True), 90, **options)
        assert (result.verdict, result.simulated) == ("disagrees", sign * math.inf)
        assert "infeasible in" in result.notes[0]
        assert verify(newsvendor(sign, True), 90, infeasible_cost=100, **options).passed


def test_values_of_one_run_count_as_one_observation():
    result = verify(
        PROBLEM, 75, predicted=0, simulator=lambda x, rng: np.full(1000, rng.normal()), samples=100
    )
    assert np.diff(result.interval)[0] == pytest.approx(0.4, rel=0.3)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_risk_value_is_compared_with_the_simulated_one(sign):
    problem = newsvendor(sign)
    solution = leopt.solve(problem, np.arange(0.5, 100), risk=leopt.CVaR(0.5))
    x = solution.decision["x"]
    for source in (
        {"distribution": DEMAND},
        {"simulator": lambda x, rng: sign * day(x, rng)[0], "samples": 4000},
    ):
        result = verify(problem, solution, tolerance=0.02, **source)
        assert result.passed
        assert result.simulated == pytest.approx(sign * (x + (100 - x) ** 2 / 25), rel=0.01)
    with pytest.raises(leopt.InputError, match="hide the risk"):
        verify(problem, solution, simulator=day)


def test_rare_draws_are_pointed_out():
    draws = leopt.as_distribution(DEMAND).sample
    assert "extreme" in verify(PROBLEM, 99.5, lambda n, rng: draws(n, rng), 1000, predicted=99.5).notes[0]
    (note,) = verify(PROBLEM, 99.5, DEMAND, 1000, predicted=99.5).notes
    assert "drawn on purpose" in note
    assert "same value" in verify(PROBLEM, 100, DEMAND, 100, predicted=100).notes[0]


def test_iterates_share_their_random_numbers():
    solution = leopt.solve(PROBLEM, DEMAND.sample(500, 0), "lshaped")
    result = verify(PROBLEM, solution, DEMAND, 2000, iterates=True)
    table = result.to_frame()
    assert table.predicted.tolist() == [step.objective for step in solution.iterates]
    for step, simulated in zip(solution.iterates, table.simulated, strict=True):
        assert simulated == verify(PROBLEM, step, DEMAND, 2000).simulated
    assert len(result.plot().axes) == 3


def test_a_simulator_in_other_units():
    solution, orders = leopt.solve(PROBLEM, DEMAND.sample(9, 0)), [0, 20, 40, 60, 75]
    steps = [replace(solution, decision={"x": x}, objective=x + (100 - x) ** 2 / 50) for x in orders]
    result = verify(
        PROBLEM, steps[-1], simulator=lambda x, rng: -day(x, rng) / 7, same_units=False, iterates=steps
    )
    table = result.to_frame()
    assert (result.verdict, result.within_interval, "difference" in table) == ("other units", None, False)
    assert result.correlation == pytest.approx(stats.pearsonr(table.predicted, table.simulated)[0])
    assert (result.correlation, result.rank_correlation) == pytest.approx((-1, -1), abs=1e-3)
    assert result.plot().axes[2].lines[-1].get_xdata().max() == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicted": None}, "predicted="),
        ({"predicted": math.nan}, "predicted must be"),
        ({"solution": None}, "no decision"),
        ({"simulator": None}, "a distribution or simulator="),
        ({"distribution": DEMAND}, "not both"),
        ({"samples": 1}, "samples must be"),
        ({"samples": 10**9}, "samples must be"),
        ({"tolerance": 5}, "tolerance must be"),
        ({"iterates": True}, "no iterates"),
        ({"simulator": lambda decision: 1}, r"\(decision, rng\)"),
        ({"simulator": lambda decision, rng: [rng.random(), math.nan]}, "run 0.*position 1 is missing"),
        ({"simulator": lambda decision, rng: rng.random((5, 2))}, "flat list"),
        ({"simulator": lambda decision, rng: {"cost": rng.random()}}, "not a dict"),
        ({"simulator": lambda decision, rng: np.random.default_rng(0).random()}, "did not draw"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(leopt.InputError, match=message):
        verify(**{"problem": PROBLEM, "solution": 75, "predicted": 87.5, "simulator": day, **change})


@pytest.mark.parametrize(("count", "wanted"), [(1, 5), (5, 5), (6, 5), (300, 2), (300, 8)])
def test_early_iterates_are_looked_at_most_closely(count, wanted):
    solution = leopt.solve(PROBLEM, DEMAND.sample(50, 0), "lshaped")
    steps = tuple(solution.iterates[-1]._replace(iteration=i) for i in range(count))
    chosen = verify(PROBLEM, replace(solution, iterates=steps), DEMAND, 10, iterates=wanted).to_frame().index
    assert (len(set(chosen)), chosen[0], chosen[-1]) == (min(count, wanted), 0, count - 1)
    assert wanted < 8 or chosen[3] < 20


def test_a_tolerance_too_fine_to_confirm_points_to_an_absolute_one():
    options = {"simulator": lambda x, rng: rng.normal(0.001), "predicted": 0.001}
    result = verify(PROBLEM, 75, **options)
    assert (result.verdict, result.samples_needed) == ("inconclusive", None)
    assert "absolute_tolerance" in result.notes[-1]
    coarse = verify(PROBLEM, 75, absolute_tolerance=0.1, **options)
    assert coarse.samples_needed
    assert not coarse.notes


def test_a_large_constant_hides_no_difference():
    options = {"simulator": lambda x, rng: rng.normal(1e9), "absolute_tolerance": 1}
    result = verify(PROBLEM, 75, predicted=1e9 + 50, **options)
    assert (result.verdict, result.within_interval, result.notes) == ("disagrees", False, ())
    assert "1000000050" in repr(result)
