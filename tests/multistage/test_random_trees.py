"""Seeded small trees, against extensive forms that are built apart from leopt."""

import pytest
from multistage_reference import random_case

import leopt

FAILURES = {"infeasible": leopt.InfeasibleError, "unbounded": leopt.UnboundedError}


def check(case, method="auto"):
    optimum = case.optimum()
    if optimum in FAILURES:
        with pytest.raises(FAILURES[optimum]):
            leopt.solve(case.model(), case.process, method, risk=case.risk)
        return
    policy = leopt.solve(case.model(), case.process, method, risk=case.risk, tolerance=1e-7)
    close = pytest.approx(optimum, rel=1e-5, abs=1e-5 * case.unit)
    assert policy.status == "optimal"
    assert policy.bound == close
    assert policy.objective == close
    reached, violation = case.played(policy)
    assert reached == close
    assert violation < 1e-5


# The later seeds have rays, a ray but no feasible policy, steep cuts, and nodes with unlike limits.
@pytest.mark.parametrize("seed", [*range(30), 31, 44, 100, 373, 471, 927, 1116, 2160, 2430])
def test_linear_trees(seed):
    check(random_case(seed))
