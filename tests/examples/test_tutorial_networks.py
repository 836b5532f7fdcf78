import numpy as np
import pytest
from scipy import stats
from sklearn.svm import SVC

import leopt
from leopt.examples import capacity, svm
from leopt.examples.capacity import (
    Network,
    capacity_problem,
    generated_network,
    percent_blocked,
    whole_circuits,
)


@pytest.mark.parametrize(("seed", "C"), [(0, 0.1), (1, 1), (2, 5)])
def test_the_svm_finds_the_hyperplane_of_scikit_learn(seed, C):
    rng = np.random.default_rng(seed)
    labels = rng.choice([-1.0, 1.0], 150)
    points = rng.normal(1, 1, (150, 3)) + 0.7 * labels[:, None]
    solution = leopt.solve(svm.svm_problem(3), svm.scenarios(points, labels), known={"gamma": 150 * C})
    svc = SVC(kernel="linear", C=C, tol=1e-9).fit(points, labels)
    dual = abs(svc.dual_coef_).sum() - (svc.coef_**2).sum() / 2
    assert solution.objective == pytest.approx(dual, rel=1e-5)
    assert solution.decision["slope"] == pytest.approx(svc.coef_[0], abs=1e-3)


def erlang(circuits, traffic):
    return 100 * stats.poisson.pmf(circuits, traffic) / stats.poisson.cdf(circuits, traffic)


@pytest.mark.parametrize(
    ("routes", "traffic", "plan", "expected"),
    [
        ([[[0]]], [8], [10], erlang(10, 8)),
        ([[[0]], [[0]]], [1, 3], [3], erlang(3, 4)),  # two pairs share a link
        ([[[0, 1]]], [5], [9, 6], erlang(6, 5)),  # in series, the smaller link decides
        ([[[0], [1]]], [5], [2, 4], erlang(6, 5)),  # an overflow route adds its circuits
    ],
)
def test_the_simulation_follows_erlangs_formula(routes, traffic, plan, expected):
    network, rng = Network([], routes, np.array(traffic, float), 0), np.random.default_rng(0)
    runs = [percent_blocked(network, np.array(plan, float), rng, duration=100) for _ in range(200)]
    assert stats.sem(runs) < 0.03 * expected
    assert np.mean(runs) == pytest.approx(expected, abs=3.5 * stats.sem(runs))


def test_rounding_keeps_the_budget():
    for plan in 40 * np.random.default_rng(0).dirichlet(np.ones(7), 50):
        assert sum(whole_circuits(plan)) == 40
        assert abs(whole_circuits(plan) - plan).max() < 1
    assert whole_circuits(np.array([-1e-12, 3 - 1e-12, 2])) == [0, 3, 2]


def test_each_generated_route_joins_its_pair():
    network = generated_network(7, seed=3)
    ends = np.array([link.split("-") for link in network.links], int)
    for pair, routes in zip(zip(*np.triu_indices(7, 1), strict=True), network.routes, strict=True):
        assert len({tuple(route) for route in routes}) == 3
        assert sorted(routes, key=len) == routes
        for route in routes:
            assert tuple(np.flatnonzero(np.bincount(ends[route].ravel()) == 1)) == pair


def test_the_program_rejects_what_no_route_can_carry():
    problem = capacity_problem(Network(["a", "b"], [[[0, 1]], [[1]]], np.ones(2), 10))
    assert leopt.solve(problem, [[6, 4]]).objective == pytest.approx(3)  # 4 on b alone, and 3 on both


def test_better_iterates_block_fewer_calls(monkeypatch):
    monkeypatch.setattr(capacity, "generated_network", lambda seed: generated_network(5, seed))
    found = capacity.run()
    (table,) = found.tables.values()
    assert table["predicted rejects"].iloc[-1] < table["predicted rejects"].iloc[0]
    assert table["blocked %"].iloc[-1] < table["blocked %"].iloc[0]
    assert found.plot().axes[1].get_xscale() == "log"
