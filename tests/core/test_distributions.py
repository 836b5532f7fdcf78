import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import leopt
from leopt.core import Block, Layout


@pytest.mark.parametrize(
    ("values", "weights", "message"),
    [
        ([[1, np.nan]], None, "row 0, column 1 is missing"),
        (pd.DataFrame({"a": [1, np.inf]}, ["x", "y"]), None, "row y, column 'a' is infinite"),
        (pd.DataFrame({"a": [1, "n/a"]}), None, "row 1, column 'a' is 'n/a'"),
        ([[1, 2], [3]], None, "rectangular"),
        ({}, None, "not a dict"),
        (np.ma.masked_equal([1, 2], 2), None, "row 1 is missing"),
        ([], None, "at least one row"),
        ([1, 2], [1, -1], "negative, but row 1 has -1"),
        ([1, 2], [1, np.nan], "weights must be finite"),
        ([1, 2], [0, 0], "zero"),
        ([1, 2], [1], r"2 scenarios, but the weights have shape \(1,\)"),
        (pd.Series([1, 2], ["a", "b"]), pd.Series([1, 3], ["b", "c"]), "different indexes"),
    ],
)
def test_bad_scenarios(values, weights, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.Scenarios(values, weights)


def test_scenarios_are_a_frozen_copy():
    values = np.array([[1.0], [2.0]])
    scenarios = leopt.Scenarios(values, [1, 3])
    values[:] = 0
    assert pickle.loads(pickle.dumps(scenarios)).mean == pytest.approx([1.75])
    assert (scenarios.exact, scenarios.sample(5, 0).exact, leopt.Scenarios(values).exact) == (
        True,
        False,
        False,
    )
    with pytest.raises(ValueError, match="read-only"):
        scenarios.values[0] = 9
    with pytest.raises(AttributeError):
        scenarios.weights = None


def test_samples_follow_their_distribution():
    coin = leopt.Scenarios([[0, 0], [1, 10], [2, 20]], [3, 0, 1])
    mixed = leopt.Independent([leopt.Normal(5, 2), coin, leopt.Uniform(-1, 3)])
    sample = mixed.sample(20_000, rng=0).values
    assert stats.kstest(sample[:, 0], stats.norm(5, 2).cdf).pvalue > 0.01
    assert stats.kstest(sample[:, 3], stats.uniform(-1, 4).cdf).pvalue > 0.01
    assert np.unique(sample[:, 1:3], axis=0).tolist() == [[0, 0], [2, 20]]
    assert sample.mean(axis=0) == pytest.approx(mixed.mean, abs=0.15)
    assert abs(np.corrcoef(sample[:, [0, 1, 3]].T) - np.eye(3)).max() < 0.03
    assert np.array_equal(sample, mixed.sample(20_000, rng=0).values)


def test_a_product_lists_every_combination():
    parts = [leopt.Scenarios([1, 2], [1, 3]), leopt.Scenarios([[5, 6], [7, 8], [9, 9]], [2, 1, 1])]
    listed = leopt.Independent(parts).enumerate()
    assert listed.values.tolist() == [[a, *b] for a in (1, 2) for b in ([5, 6], [7, 8], [9, 9])]
    assert listed.weights * 16 == pytest.approx([2, 1, 1, 6, 3, 3])
    assert listed.exact


GRID = Layout([Block("demand", (2, 3), (("north", "south"), ("a", "b", "c")))])


def test_matrix_entries_meet_columns_by_name_and_arrays_row_by_row():
    table = np.arange(6.0).reshape(1, 2, 3)
    columns = pd.MultiIndex.from_product([["north", "south"], ["a", "b", "c"]])
    shuffled = pd.DataFrame(table.reshape(1, 6), columns=columns).iloc[:, [4, 0, 5, 2, 1, 3]]
    for given in (table, shuffled):
        assert leopt.Scenarios(given).arranged(GRID).tolist() == [[0, 1, 2, 3, 4, 5]]
    with pytest.raises(leopt.InputError, match=r"shape \(3, 2\)"):
        leopt.Scenarios(table.transpose(0, 2, 1)).arranged(GRID)


def test_shared_labels_are_told_apart_by_their_parameter():
    layout = Layout(Block(name, (2,), (("a", "b"),)) for name in ("price", "demand"))
    assert layout.headers == ("price[a]", "price[b]", "demand[a]", "demand[b]")
    with pytest.raises(leopt.InputError, match="no entry named 'a', 'b'"):
        layout.match(["a", "b", "demand[a]", "demand[b]"], "Y")


def test_days_meet_columns_that_spell_them():
    layout = Layout([Block("demand", (2,), (tuple(pd.date_range("2020-01-01", periods=2)),))])
    assert layout.match(["2020-01-02", "2020-01-01"], "Y").tolist() == [1, 0]
