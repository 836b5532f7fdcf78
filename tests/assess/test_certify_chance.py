"""Certificates under chance constraints, against optima and rates that have a closed form."""

import cvxpy as cp
import numpy as np
import pytest
from known_optima import service_level
from scipy import stats

import leopt
from leopt.assess.certify import schedule
from leopt.assess.certify.runs import Sampled


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(schedule, "_FIRST_WORK", 1)


def assert_holds(case, certificate):
    assert certificate.certified
    assert not certificate.exact
    assert case.holds(certificate)
    assert certificate.violations[0].interval[1] <= 0.05


def test_coverage_and_tightness():
    case = service_level(1, shortage=2)
    found = [leopt.certify(*case[:2], 0.1, seed=seed) for seed in range(40)]
    assert all(one.certified for one in found)
    assert sum(map(case.holds, found)) >= 39
    assert 0.03 < np.mean([stats.norm.sf(one.decision["stock"], 100, 20) for one in found]) < 0.05


@pytest.mark.parametrize("options", [{}, {"approximation": "cvar"}, {"maximize": True}], ids=str)
def test_a_joint_group(options):
    case = service_level(3, **options)
    certificate = leopt.certify(*case[:2], 0.05, seed=0)
    assert_holds(case, certificate)
    assert "meets its chance constraints" in certificate.verdict
    assert certificate.to_dict()["violations"][0]["name"] == "service"


def test_whole_numbers_and_separate_groups():
    stock, demand = cp.Variable(2, integer=True, name="stock"), cp.Parameter(2, name="demand")
    groups = [leopt.Chance(stock[0] >= demand[0], 0.95), leopt.Chance(stock[1] >= demand[1], 0.8)]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(stock))), stock, demand, chance=groups)
    certificate = leopt.certify(problem, stats.poisson([3, 3]), seed=0)
    assert certificate.certified
    assert certificate.decision["stock"] == pytest.approx(stats.poisson.ppf([0.95, 0.8], 3))


def test_uncertain_coefficients():
    mix, grade = cp.Variable(2, bounds=[0, 10], name="mix"), cp.Parameter(2, name="grade")
    group = leopt.Chance(grade @ mix >= 1, 0.8)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(mix))), mix, grade, chance=group)
    certificate = leopt.certify(problem, leopt.Normal([1, 1], 0.1), 0.1, seed=0)
    chosen = certificate.decision["mix"]
    assert certificate.certified
    assert stats.norm.cdf(1, chosen.sum(), 0.1 * np.linalg.norm(chosen)) <= 0.2
    assert certificate.lower <= 1 / (1 - 0.1 * stats.norm.ppf(0.8) / np.sqrt(2)) <= certificate.upper


def test_the_users_own_decision():
    case = service_level(1)
    assert_holds(case, leopt.certify(*case[:2], 0.05, decision=[135], seed=0))
    wasteful = leopt.certify(*case[:2], decision=[180], seed=0)
    assert (wasteful.status, case.holds(wasteful)) == ("settled", True)
    cheat = leopt.certify(*case[:2], decision=[128], seed=0)
    assert (cheat.status, cheat.gap) == ("withheld", np.inf)
    assert "breaks `service`" in cheat.notes[0]


@pytest.mark.parametrize(("probability", "reason"), [(1, "infeasible"), (1 - 1e-8, "cannot confirm")])
def test_what_no_sample_can_confirm_is_withheld(probability, reason):
    certificate = leopt.certify(*service_level(1, probability=probability)[:2], seed=0)
    assert certificate.status == "withheld"
    assert reason in certificate.notes[0]


def test_a_group_that_cannot_be_met_is_an_error():
    stock, demand = cp.Variable(bounds=[0, 110], name="stock"), cp.Parameter(name="demand")
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(stock)), stock, demand, chance=leopt.Chance(stock >= demand, 0.95)
    )
    with pytest.raises(leopt.InfeasibleError, match="bounds of stock"):
        leopt.certify(problem, leopt.Normal(100, 20), seed=0)


def test_a_stop_says_whether_the_decision_was_checked():
    case = service_level(1)

    def stopped_at(task):
        def interrupt(step):
            if step.task.startswith(task):
                raise KeyboardInterrupt

        return leopt.certify(*case[:2], seed=0, progress=interrupt)

    assert "not been shown" in stopped_at("Checking").notes[-1]
    checked = stopped_at("Bounding")
    assert (checked.status, checked.gap) == ("interrupted", np.inf)
    assert checked.violations["service"].interval[1] <= 0.05


def test_a_checkpoint_keeps_the_solves(tmp_path, monkeypatch):
    case = service_level(2)
    first = leopt.certify(*case[:2], 0.1, checkpoint=tmp_path / "run")
    monkeypatch.delattr(Sampled, "solve")
    again = leopt.certify(*case[:2], 0.1, checkpoint=tmp_path / "run")
    assert (again.decision, again.lower) == (first.decision, first.lower)
