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


def molina(circuits, traffic):
    """The percent blocked on one group of circuits, where blocked calls keep trying."""
    return 100 * stats.poisson(traffic).expect(lambda calls: np.maximum(calls - circuits, 0)) / traffic


def simulated(network, plan, duration):
    rng = np.random.default_rng(0)
    runs = [percent_blocked(network, np.array(plan, float), rng, duration) for _ in range(100)]
    assert stats.sem(runs) < 0.025 * np.mean(runs)
    return pytest.approx(np.mean(runs), abs=3.5 * stats.sem(runs))


@pytest.mark.parametrize(
    ("links", "traffic", "plan", "expected"),
    [
        ([(0, 1)], [8], [10], molina(10, 8)),
        ([(0, 1), (1, 2)], [1, 3], [3, 99], molina(3, 4)),  # two towns share a link
        ([(0, 1), (1, 2)], [0, 5], [9, 6], molina(6, 5)),  # in series, the smaller link decides
        ([(0, 1), (0, 2), (1, 2)], [5, 0], [2, 4, 7], molina(6, 5)),  # a detour adds its circuits
    ],
)
def test_the_simulation_follows_molinas_formula(links, traffic, plan, expected):
    assert simulated(Network(links, np.array(traffic, float), 0), plan, 200) == expected


def test_the_program_and_the_simulation_describe_one_system():
    network = generated_network(7, seed=3)
    plan = np.random.default_rng(0).multinomial(
        2 * network.budget, [1 / len(network.links)] * len(network.links)
    )
    problem = capacity_problem(network._replace(budget=plan.sum()))
    program = leopt.evaluate(problem, plan, stats.poisson(network.traffic), samples=20_000, seed=0)
    assert program.mean == simulated(network, plan, 60)


def test_rounding_keeps_the_budget():
    for plan in 40 * np.random.default_rng(0).dirichlet(np.ones(7), 50):
        assert sum(whole_circuits(plan)) == 40
        assert abs(whole_circuits(plan) - plan).max() < 1
    assert whole_circuits(np.array([-1e-12, 3 - 1e-12, 2])) == [0, 3, 2]


def test_the_program_blocks_what_no_route_can_carry():
    problem = capacity_problem(Network([(0, 1), (1, 2)], np.array([5.0, 5.0]), 10))
    assert leopt.solve(problem, [[4, 6]]).objective == pytest.approx(30)  # 4 on one link, and 3 on both


def test_the_prediction_is_verified_and_better_iterates_block_fewer_calls(monkeypatch):
    monkeypatch.setattr(capacity, "generated_network", lambda seed: generated_network(6, seed))
    monkeypatch.setattr(capacity, "RUNS", 30)
    found = capacity.run()
    (table,) = found.tables.values()
    first, last = table.iloc[0], table.iloc[-1]
    assert last.low < last.predicted < last.high
    assert last.simulated < first.simulated
    assert found.plot().axes[1].get_xscale() == "log"
