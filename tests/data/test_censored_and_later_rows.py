"""The mask `censored`, and a history with later rows at its end."""

import numpy as np
import pandas as pd
import pytest

from leopt import History, InputError

DAYS = pd.date_range("2024-01-01", periods=4)


def sales():
    table = pd.MultiIndex.from_product([DAYS, ["a", "b"]], names=["date", "sku"]).to_frame(index=False)
    return table.assign(price=np.arange(8.0), out=[1, 0, 0, 0, 0, 1, 1, 1], y=10.0 + np.arange(8))


def long_history(table, **roles):
    return History.of(table.drop(columns="y"), table.y, time="date", keys="sku", **roles).for_model(None)


def test_a_censored_column_follows_its_rows_onto_the_grid_and_is_no_feature():
    history = long_history(sales().drop(index=2)[::-1], censored="out")
    assert history.at_least_outcomes.tolist() == [[1, 0], [0, 0], [0, 1], [1, 1]]
    assert history.periods(2, 4).at_least_outcomes.tolist() == [[0, 1], [1, 1]]
    assert list(history.features) == ["sku", "price"]


def test_a_censored_table_is_joined_by_date_and_key():
    table = sales()
    mask = table[["date", "sku", "out"]][::-1].reset_index(drop=True)
    history = long_history(table.drop(columns="out"), censored=mask)
    assert history.at_least.ravel().tolist() == table.out.tolist()


def test_an_unobserved_cell_is_not_censored_and_needs_no_mask():
    X = pd.DataFrame({"open": [True, False, False], "out": [True, True, None]})
    history = History.of(X, [1.0, 2.0, np.nan], observed="open", censored="out")
    assert history.at_least_outcomes.ravel().tolist() == [True, False, False]
    with pytest.raises(InputError, match="censored must be true or false, but row 2"):
        History.of(X, [1.0, 2.0, 3.0], censored="out")
    with pytest.raises(InputError, match="another role"):
        History.of(X, [1.0, 2.0, 3.0], observed="open", censored="open")


def test_later_rows_join_a_long_history_as_if_it_had_had_them():
    table = sales().drop(index=6)
    whole = long_history(table, censored="out")
    early = long_history(table[:4], censored="out")
    later = [early.later(part.drop(columns="y"), part.y, censored="out") for part in (table[4:6], table[6:])]
    joined = early.followed_by(*later)
    for name in "outcomes", "seen_outcomes", "at_least_outcomes", "labels", "positions":
        np.testing.assert_array_equal(getattr(joined, name), getattr(whole, name))
    assert joined.features[:6].equals(whole.features[:6])
    with pytest.raises(InputError, match="must come after"):
        joined.followed_by(later[1])


def test_later_rows_meet_a_wide_history_by_name():
    X = pd.DataFrame({"sky": pd.Categorical(["sun", "sun", "sun"])}, DAYS[:3])
    Y = pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}, DAYS[:3])
    history = History.of(X, Y, weights=[1, 2, 6])
    later = history.later(pd.DataFrame({"sky": "fog"}, DAYS[3:]), pd.DataFrame({"b": 8, "a": 7}, DAYS[3:]))
    joined = history.followed_by(later)
    assert joined.outcomes[-1].tolist() == [7, 8]
    assert joined.weights.tolist() == [1, 2, 6, 2]
    assert joined.X.sky.cat.categories.tolist() == ["sun", "fog"]
