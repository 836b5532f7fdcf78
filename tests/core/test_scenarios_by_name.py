"""`Scenarios` from a dict by parameter name."""

import numpy as np
import pandas as pd
import pytest

import leopt
from leopt.core import Block, Layout

LAYOUT = Layout([Block("price"), Block("demand", (2,), (("fish", "lamb"),)), Block("wind", (2, 2))])
DEMAND = pd.DataFrame({"lamb": [3, 4], "fish": [1, 2]}, index=["dry", "wet"])
WIND = np.arange(8.0).reshape(2, 2, 2)


def test_rows_columns_and_weights_meet_by_label():
    price = pd.Series({"wet": 20, "dry": 10})
    table = leopt.Scenarios({"wind": WIND, "demand": DEMAND, "price": price}, pd.Series({"wet": 3, "dry": 1}))
    assert table.arranged(LAYOUT).tolist() == [[10, 1, 3, 0, 1, 2, 3], [20, 2, 4, 4, 5, 6, 7]]
    assert table.weights.tolist() == [0.25, 0.75]
    assert table.name(1) == "wet"


def test_a_number_holds_in_every_scenario_and_dicts_nest():
    table = leopt.Scenarios({"price": 7, "demand": {"lamb": [3, 4], "fish": [1, 2]}, "wind": WIND})
    assert table.sample(20, rng=0).arranged(LAYOUT)[:, :3].max(axis=0).tolist() == [7, 2, 4]


@pytest.mark.parametrize(
    ("price", "message"),
    [
        ([1, 2, 3], "'demand' has 2, 'wind' has 2, 'price' has 3"),
        (pd.Series({"dry": 1, "hot": 2}), "'demand' and 'price' have different indexes: only one has wet"),
        ([1, np.nan], "values of 'price' must be finite numbers, but row 1"),
        (np.ones((2, 3)), r"price has shape \(\), not \(3,\)"),
        (leopt.Normal([0.0], [1.0]), "not a distribution"),
    ],
)
def test_a_part_that_does_not_fit_is_named(price, message):
    with pytest.raises(leopt.InputError, match=message):
        leopt.Scenarios({"demand": DEMAND, "wind": WIND, "price": price}).arranged(LAYOUT)
