import numpy as np
import pytest
from scipy import signal, stats
from statsmodels.stats.multitest import multipletests

from leopt import CVaR
from leopt.assess.statistics import misfit, validation
from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.selection import Evidence, paired_tests, ranking


def evidence(count, risk=None, **shared):
    return Evidence(Dependence(np.arange(count), np.zeros(count, int), **shared), risk)


def test_independent_rows_give_the_paired_t_test_with_holms_correction():
    rng = np.random.default_rng(0)
    costs = rng.normal(size=(4, 60)) + rng.normal(size=60) + [[0], [0.5], [0.1], [0.9]]
    pairs = paired_tests(costs, evidence(60), 0.05, 0)
    plain = [pair.difference.p for pair in pairs]
    student = [stats.ttest_rel(costs[pair.second], costs[pair.first]) for pair in pairs]
    assert [pair.difference.value / pair.difference.error for pair in pairs] == pytest.approx(
        [one.statistic for one in student]
    )
    assert plain == pytest.approx([one.pvalue for one in student], abs=0.02)
    rejected, adjusted = multipletests(plain, method="holm")[:2]
    assert [pair.p for pair in pairs] == pytest.approx(adjusted)
    assert [pair.separated for pair in pairs] == list(rejected)
    assert any(rejected)
    assert not any(pair.separated for pair in paired_tests(costs, evidence(60), 0.05, margin=2))


def independent(rng):
    return rng.exponential(size=(4, 200)), evidence(200)


def in_time(rng):
    return signal.lfilter([1], [1, -0.7], rng.normal(size=(4, 300))), evidence(300, ordered=True)


def in_groups(rng):
    group = np.repeat(np.arange(12), [5, 30, 15] * 4)
    return rng.normal(size=(4, 12))[:, group] + rng.normal(size=(4, 200)), evidence(200, group=group)


def held_out_twice(rng):
    unit = np.tile(np.arange(100), 2)
    return rng.normal(size=(4, 100))[:, unit], Evidence(Dependence(unit, np.arange(200) // 100))


def in_the_tail(rng):
    return rng.exponential(size=(4, 200)), evidence(200, CVaR(0.8))


@pytest.mark.parametrize("draw", [independent, in_time, in_groups, held_out_twice, in_the_tail])
def test_equal_candidates_are_seldom_separated_and_a_worse_one_is(draw):
    rng = np.random.default_rng(1)
    samples = [draw(rng) for _ in range(400)]
    wrong = sum(any(pair.separated for pair in paired_tests(*sample, 0.05, 0)) for sample in samples)
    assert stats.binomtest(wrong, 400, 0.05, "greater").pvalue > 0.05
    costs, own = samples[0]
    costs[2] += 3
    assert any(pair.separated and pair.second == 2 for pair in paired_tests(costs, own, 0.05, 0))


def test_folds_that_learn_from_each_other_allow_for_unstable_fits():
    rng = np.random.default_rng(0)
    fold = np.arange(200) % 5
    runs = rng.normal(size=(400, 200)) + 0.15 * rng.normal(size=(400, 5))[:, fold]
    crossed = Evidence(Dependence(np.arange(200), fold, ordered=True, crossed=True))
    assert np.mean(stats.ttest_1samp(runs, 0, axis=1).pvalue < 0.05) > 0.12
    assert np.mean([crossed.level(run).p < 0.05 for run in runs]) < 0.1


def test_infeasible_rows_rank_first_but_one_of_them_proves_nothing():
    costs = np.random.default_rng(0).normal(size=(3, 100)) + np.array([[0], [-5], [-5]])
    costs[1, :1], costs[2, :30] = np.inf, np.inf
    assert ranking(costs, evidence(100)) == [0, 1, 2]
    assert {pair.second for pair in paired_tests(costs, evidence(100), 0.05, 0) if pair.separated} == {2}


def test_rounding_is_no_difference():
    costs = np.random.default_rng(0).normal(size=50) + 100
    assert evidence(50).difference(costs + 1e-11, costs).p == 1
    assert evidence(50).difference(costs + 1e-3, costs).p < 1e-6


def test_chi_square_is_equation_23_for_equal_sizes():
    rng = np.random.default_rng(0)
    one, other = rng.normal(size=100), rng.normal(0.4, size=100)
    edges = np.quantile(np.r_[one, other], np.linspace(0, 1, 11))
    first, second = np.histogram(one, edges)[0], np.histogram(other, edges)[0]
    statistic = np.sum((first - second) ** 2 / (first + second))
    assert validation.same_distribution(one, other) == pytest.approx((statistic, stats.chi2(9).sf(statistic)))


@pytest.mark.parametrize("test", ["same_distribution", "same_mean", "same_variance", "same_ranks"])
def test_the_tutorials_tests_hold_their_level_on_normal_samples_of_unequal_size(test):
    rng, test = np.random.default_rng(0), getattr(validation, test)
    rejected = sum(test(rng.normal(size=150), rng.normal(size=60)).p < 0.05 for _ in range(300))
    assert stats.binomtest(rejected, 300, 0.05).pvalue > 0.01
    assert test(rng.normal(size=150), rng.normal(2, 2, size=60)).p < 0.001
    assert test(np.ones(20), np.ones(20) + 1e-15).p == 1


@pytest.mark.parametrize("draw", [independent, in_time, in_groups, held_out_twice])
@pytest.mark.parametrize("check", [misfit.of_mean, misfit.of_spread, misfit.of_distribution])
def test_a_misfit_is_seldom_found_where_there_is_none(check, draw):
    rng = np.random.default_rng(2)
    samples = [draw(rng) for _ in range(200)]
    wrong = sum(check(*costs[:2], own.dependence).p < 0.05 for costs, own in samples)
    assert stats.binomtest(wrong, 200, 0.05, "greater").pvalue > 0.01


def test_a_misfit_has_a_size_that_many_rows_do_not_inflate():
    one, other = np.random.default_rng(0).normal(size=(2, 100_000))
    rows = evidence(len(one)).dependence
    assert misfit.of_mean(one + 0.05, other, rows) == pytest.approx((0.05, 0), abs=0.01)
    assert misfit.of_spread(0.5 * one, other, rows) == pytest.approx((0.5, 0), abs=0.01)
    gap = 2 * stats.norm.cdf(0.5) - 1
    assert misfit.of_distribution(one + 1, other, rows) == pytest.approx((gap, 0), abs=0.01)


@pytest.mark.parametrize(("count", "level"), [(30, 0.99), (30, 0.9), (100, 0.95)])
def test_the_interval_of_a_thin_tail_covers_the_true_cvar(count, level):
    rng, own = np.random.default_rng(0), evidence(count, CVaR(level))
    ends = np.array([own.level(rng.exponential(size=count)).interval(0.95) for _ in range(400)])
    truth = 1 - np.log(1 - level)
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) >= 0.9
