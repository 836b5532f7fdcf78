"""Seeded small trees, against extensive forms that are built apart from leopt."""

import pytest
from multistage_reference import random_case
from multistage_stock import random_stock

import leopt

FAILURES = {"infeasible": leopt.InfeasibleError, "unbounded": leopt.UnboundedError}


def check(case, method):
    optimum = case.optimum()
    if optimum in FAILURES:
        with pytest.raises(FAILURES[optimum]):
            leopt.solve(case.model(), case.process, method, risk=case.risk)
        return
    policy = leopt.solve(case.model(), case.process, method, risk=case.risk)
    close = pytest.approx(optimum, rel=1e-5, abs=1e-5 * case.unit)
    assert policy.status == "optimal"
    assert policy.bound == close
    assert policy.objective == close
    reached, violation = case.played(policy)
    assert reached == close
    assert violation < 1e-5


# The later seeds have rays, a ray but no feasible policy, steep cuts, and nodes with unlike limits.
@pytest.mark.parametrize("seed", [*range(24), 31, 44, 100, 373, 471, 927, 1116, 2160, 2430])
def test_linear_trees_by_cuts(seed):
    check(random_case(seed), "sddp")


@pytest.mark.parametrize("seed", range(12))
def test_linear_trees_as_one_program(seed):
    check(random_case(seed), "extensive")


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", ["squares", "integers"])
def test_trees_with_cones_or_integers(kind, seed):
    check(random_case(seed, most_periods=3, most_branches=2, **{kind: True}), "auto")


# Endless ones whose floor needs the whole period, and a long one with a rare state in period 0.
@pytest.mark.parametrize("seed", [8, 54, 61])
def test_long_stock_models_against_dynamic_programming(seed):
    model, process, optimum, _ = random_stock(seed)
    policy = leopt.solve(model, process)
    assert model.maximize
    assert optimum * (1 - 1e-9) <= policy.bound <= optimum * 1.001
    assert policy.objective == pytest.approx(optimum, rel=0.01)


def test_noise_in_a_cone_s_duals_offers_no_way_out_of_infeasibility():
    case = random_case(75, squares=True)
    assert case.optimum() == "infeasible"
    check(case, "sddp")
