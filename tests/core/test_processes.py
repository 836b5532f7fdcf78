"""Processes, against the probabilities of their paths."""

import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

import leopt
from leopt import MarkovChain, ScenarioTree
from leopt.core.layout import Layout
from leopt.core.multistage.as_process import as_process

STAY = [[0.75, 0.25], [0.4, 0.6]]


def paths(process, periods):
    """Each path of outcomes with its probability."""
    process.check_horizon(periods)
    reached = {((), 0): 1.0}
    for period in range(periods):
        layer = process.layer(period)
        assert (layer.probability > 0).all()
        assert (np.diff(layer.parent) >= 0).all()
        assert np.bincount(layer.parent, layer.probability) == pytest.approx(1)
        assert set(layer.child) == set(range(len(layer.nodes)))
        following = defaultdict(float)
        for (path, node), chance in reached.items():
            for arc in np.flatnonzero(layer.parent == node):
                table = layer.nodes[layer.child[arc]].enumerate()
                for row, weight in zip(table.values.tolist(), table.weights, strict=True):
                    following[(*path, *row), layer.child[arc]] += chance * layer.probability[arc] * weight
        reached = following
    totals = defaultdict(float)
    for (path, _), chance in reached.items():
        totals[path] += chance
    return dict(totals)


def test_a_list_is_by_period():
    demand = [100, 300]
    process = as_process([100, demand, None, demand])
    assert paths(process, 4) == {(100, a, b): 0.25 for a in demand for b in demand}
    assert process.layer(1).nodes[0] is process.layer(3).nodes[0] is process.layer(5).nodes[0]
    assert process.repetition() == (0, 4)


def test_one_distribution_serves_any_horizon():
    assert paths(as_process(np.array([1, 2])), 2) == dict.fromkeys(itertools.product([1, 2], repeat=2), 0.25)


@pytest.mark.parametrize("seed", range(10))
def test_a_chain_gives_each_path_the_product_of_its_steps(seed):
    rng = np.random.default_rng(seed)
    sizes = [1, *rng.integers(1, 4, 4)]
    steps = [rng.random(shape) * (rng.random(shape) < 0.5) for shape in itertools.pairwise(sizes)]
    for step in steps:
        step[np.arange(len(step)), rng.integers(step.shape[1], size=len(step))] += 0.1
        step /= step.sum(axis=1, keepdims=True)
    chain = MarkovChain([range(size) for size in sizes[1:]], steps[1:], steps[0][0], by_period=True)
    expected = {
        path: np.prod([step[arc] for step, arc in zip(steps, itertools.pairwise((0, *path)), strict=True)])
        for path in itertools.product(*map(range, sizes[1:]))
    }
    assert paths(chain, 4) == pytest.approx({path: chance for path, chance in expected.items() if chance})


@pytest.mark.parametrize(
    "transition",
    [
        STAY,
        [STAY],
        pd.DataFrame(STAY),
        pd.DataFrame([[0.4, 0.6], [0.75, 0.25]], index=["dry", "wet"], columns=["wet", "dry"]),
        {"dry": {"dry": 0.6, "wet": 0.4}, "wet": {"dry": 0.25, "wet": 0.75}},
    ],
)
@pytest.mark.parametrize("states", [{"wet": 9, "dry": 2}, pd.DataFrame({"rain": [9, 2]}, ["wet", "dry"])])
def test_a_chain_meets_its_matrix_by_name(states, transition):
    chain = MarkovChain(states, transition, start="dry")
    assert paths(chain, 2) == {(2, 9): 0.4, (2, 2): 0.6}
    assert (chain.node(0, "dry"), chain.node(1, "dry")) == (0, 1)


def test_an_endless_chain_repeats_once_its_states_do():
    chain = MarkovChain([5, 6, 7], [[0, 1, 0], [0, 0, 1], [0, 1, 0]], start=0)
    chain.check_horizon(None)
    assert chain.repetition() == (2, 2)
    assert [chain.names(period) for period in range(4)] == [[0], [1], [2], [1]]


def test_a_chain_locates_the_nearest_state_and_then_the_likeliest():
    rain = {"wet": leopt.Scenarios([0, 50, 100], [1, 2, 3]), "dry": leopt.Scenarios([-20, 0, 50], [1, 3, 2])}
    chain = MarkovChain(rain, STAY, start=[0.5, 0.5])
    outcomes = np.array([[90.0], [-30], [50], [50], [0]])
    found = chain.locate(1, np.array([1, 0, 0, 1, -1]), outcomes, Layout.scalars(["rain"]))
    assert found.tolist() == [0, 1, 0, 1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_keeps_its_paths_and_finds_them_again(seed):
    rng = np.random.default_rng(seed)
    given = rng.integers(2, size=(30, 3, 2))
    weights = rng.integers(3, size=30)
    expected = defaultdict(float)
    for path in np.flatnonzero(weights):
        expected[tuple(given[path].ravel())] += weights[path] / weights.sum()
    tree = ScenarioTree(given, weights)
    assert paths(tree, 3) == pytest.approx(expected)
    kept = np.flatnonzero(weights)
    nodes = np.zeros(len(kept), int)
    for period in range(3):
        assert len(tree.layer(period).nodes) == len({path[: 2 * period + 2] for path in expected})
        nodes = tree.locate(period, nodes, given[kept, period] + 0.1, Layout.scalars("ab"))
        assert nodes.tolist() == [tree.node(period, path) for path in kept]


def test_a_trees_periods_may_differ_in_width():
    assert paths(ScenarioTree([[None, 1, [2, 3]], [None, 1, [4, 5]]]), 3) == {(1, 2, 3): 0.5, (1, 4, 5): 0.5}


def test_a_long_table_is_read_by_path_and_period():
    index = pd.MultiIndex.from_tuples([("b", 1), ("a", 0), ("b", 0), ("a", 1)])
    table = pd.DataFrame({"rain": [5, 1, 1, 3], "sun": [6, 2, 2, 4]}, index)
    tree = ScenarioTree(table, pd.Series({"b": 3, "a": 1}))
    assert paths(tree, 2) == {(1, 2, 3, 4): 0.25, (1, 2, 5, 6): 0.75}
    assert tree.layer(0).nodes[0].columns == ("rain", "sun")


def test_listed_weights_follow_the_order_of_named_paths():
    table = pd.DataFrame({"path": ["low", "low", "high", "high"], "period": [0, 1] * 2, "rain": [1, 2, 1, 9]})
    expected = {(1, 2): 0.25, (1, 9): 0.75}
    assert paths(ScenarioTree(table, [1, 3]), 2) == expected
    assert paths(ScenarioTree(table.set_index(["path", "period"])["rain"], [1, 3]), 2) == expected
    wide = table.pivot(index="path", columns="period", values="rain")
    assert paths(ScenarioTree(wide, pd.Series({"low": 1, "high": 3})), 2) == expected


def test_periods_that_are_text_are_not_put_in_the_order_of_the_alphabet():
    table = pd.DataFrame({"path": 0, "period": ["jan", "feb", "mar"], "rain": [1, 2, 3]})
    with pytest.raises(leopt.InputError, match="order is in doubt: 'jan', 'feb', 'mar'"):
        ScenarioTree(table)
    table["period"] = pd.Categorical(table["period"], ["jan", "feb", "mar", "apr"], ordered=True)
    assert paths(ScenarioTree(table[::-1]), 3) == {(1, 2, 3): 1}


def test_a_tree_from_parents_drops_what_cannot_happen():
    outcomes = [[1, 2, 3], [4, 5, 6, 7]]
    tree = ScenarioTree.from_parents(outcomes, [[0, 0, 0], [2, 1, 0, 2]], [[0.5, 0, 0.5], [0.2, 1, 1, 0.8]])
    assert paths(tree, 2) == {(1, 6): 0.5, (3, 4): 0.1, (3, 7): 0.4}
    assert tree.names(1) == [2, 0, 3]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: as_process([0, 50, 100]), "ambiguous"),
        (lambda: as_process([1, "x"]), "period 1: Expected a table"),
        (lambda: as_process([1, [1, 2]]).check_horizon(3), "2 distributions, but the model has 3"),
        (lambda: MarkovChain([5, 6], [[0.5, 0.4], [0, 1]], 0), "from state 0 sum to 0.9"),
        (lambda: MarkovChain([5, 6], [[1.5, -0.5], [0, 1]], 0), "negative"),
        (lambda: MarkovChain([5, 6], STAY), "Give start="),
        (lambda: MarkovChain([1, 2], STAY, 1), "outcome of state 0"),
        (lambda: MarkovChain([1.0, 2.0], STAY, 1.0), "outcome of state 0"),
        (lambda: ScenarioTree(pd.DataFrame({"now": [1, 1], "probability": [0.3, 0.7]})), "as weights="),
        (lambda: MarkovChain({"a": 1, "b": 2}, STAY, "c"), "no state 'c'"),
        (lambda: MarkovChain([[1, 2], [3, 4], [5, 6]], STAY, 0), "by_period=True"),
        (lambda: MarkovChain([5, 6], [STAY] * 3, 0).check_horizon(3), "each of the 2 steps"),
        (lambda: MarkovChain([[5, 6]] * 2, STAY, 0, by_period=True).check_horizon(3), "for 2 periods"),
        (lambda: MarkovChain([[5], [5, 6]], [[0.5, 0.5]], by_period=True).check_horizon(None), "endless"),
        (lambda: MarkovChain([5, 6], STAY, 0).node(0, 1), "not at 1"),
        (lambda: ScenarioTree([1, 2]), "must have shape"),
        (lambda: ScenarioTree([[1, 2], [1]]), "Path 1 has 1 period"),
        (lambda: ScenarioTree([[1, 2], [1, np.nan]]), "period 1 .* path 1 is missing"),
        (lambda: ScenarioTree([[1, 2]]).check_horizon(None), "endless"),
        (lambda: ScenarioTree.from_parents([[1, 2], [3]], [[0, 0], [0]], [[0.5, 0.5], [1]]), "ends early"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(leopt.InputError, match=message):
        build()
