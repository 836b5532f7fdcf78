"""What `AutoForecast` does with coming rows that are unlike the history."""

import numpy as np
import pandas as pd
import pytest
from known_truths import as_long, drawn, newsvendor, periods
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from leopt import AutoForecast, InputError, Prescriber

RNG = np.random.default_rng(1)
TABLE = periods(301, price=np.r_[2, 4, RNG.uniform(2, 4, 299)], sky=RNG.choice(["sun", "rain", "fog"], 301))
X = TABLE[:300]
NEXT = TABLE[300:].assign(price=3.0, sky="fog")
MEAN = 300 - 30 * X["price"] + X["sky"].map({"sun": 15, "rain": -15, "fog": 0})
Y = drawn(stats.norm(MEAN.to_numpy()[:, None], 3), X.index)
PROBLEM = newsvendor(Y.columns, 0.5)


@pytest.fixture(scope="module")
def planner():
    return Prescriber(PROBLEM).fit(X, Y)


def decided(planner, row):
    """The median, and the notes that this row adds."""
    plan = planner.decide(row)
    usual = planner.decide(NEXT).attrs["notes"]
    return plan.iloc[0, 0], " ".join(note for note in plan.attrs["notes"] if note not in usual)


def test_a_missing_feature_is_covered_by_its_past_values(planner):
    row = NEXT.assign(price=np.nan)
    expected = np.quantile(RNG.uniform(180, 240, 10_000) + RNG.normal(0, 3, 10_000), [0.1, 0.5, 0.9])
    assert_allclose(np.quantile(planner.program(row)[1].values, [0.1, 0.5, 0.9]), expected, atol=7)
    assert "'price'" in decided(planner, row)[1]


def test_a_missing_feature_is_covered_by_the_values_of_its_own_series():
    price = np.random.default_rng(2).uniform(0, 1, (151, 2)) + np.array([1, 5])
    table, y = as_long(drawn(stats.norm(300 - 30 * price, 2), TABLE.index[:151]), price=price)
    planner = Prescriber(newsvendor(["y0", "y1"]), time="date", keys="item").fit(table[:-2], y[:-2])
    found = planner.program(table[-2:].assign(price=[1.5, np.nan]))[1].values
    assert_allclose(np.quantile(found, [0.1, 0.9], axis=0), [[252.4, 122.8], [257.6, 147.2]], atol=5)


def test_a_feature_that_is_often_missing_tells_by_that():
    is_missing = np.arange(300) % 9 == 4
    planner = Prescriber(PROBLEM).fit(
        X.assign(price=X["price"].mask(is_missing)), Y.mask(is_missing[:, None], 90)
    )
    median, notes = decided(planner, NEXT.assign(price=np.nan))
    assert median == pytest.approx(90, abs=15)
    assert not notes


@pytest.mark.parametrize(("price", "is_noted"), [(4.8, False), (1.2, False), (5.2, True), (0.8, True)])
def test_a_feature_outside_its_range_is_followed_and_from_half_a_width_named(planner, price, is_noted):
    median, notes = decided(planner, NEXT.assign(price=price))
    assert median == pytest.approx(300 - 30 * price, abs=0.3 * 30 * abs(price - 3))
    assert ("'price'" in notes) == is_noted


@pytest.mark.parametrize(("edge", "beyond"), [(6, 40), (0, -30)])
def test_beyond_a_whole_width_it_is_no_longer_followed(planner, edge, beyond):
    median, notes = decided(planner, NEXT.assign(price=beyond))
    assert median == pytest.approx(decided(planner, NEXT.assign(price=edge))[0], rel=1e-4)
    assert "'price'" in notes


@pytest.mark.parametrize("price", [300, -45])
def test_a_feature_in_other_units_is_refused(planner, price):
    with pytest.raises(InputError, match=rf"{price}.*'price'.*from 2 to 4"):
        planner.decide(NEXT.assign(price=price))


def test_a_new_category_counts_as_none_of_the_known_ones(planner):
    median, notes = decided(planner, NEXT.assign(sky="snow"))
    assert median == pytest.approx(210, abs=7)
    assert "snow" in notes


def test_a_feature_that_reproduces_the_target_is_named(planner):
    notes = Prescriber(PROBLEM).fit(X.assign(takings=2.5 * Y["y0"]), Y).forecaster_.notes()
    assert any("'takings'" in note for note in notes)
    assert planner.forecaster_.notes() == []


def test_one_row_without_a_date_is_the_next_period_and_several_need_theirs(planner):
    undated = NEXT.reset_index(drop=True)
    assert_array_equal(planner.decide(undated), planner.decide(NEXT))
    with pytest.raises(InputError, match="each of several rows needs its own"):
        planner.decide(pd.concat([undated, undated], ignore_index=True))


@pytest.mark.parametrize("freq", ["B", "ME", "QS", "h"])
def test_rows_without_dates_continue_the_calendar(freq):
    table = periods(63, freq, heat=RNG.normal(size=63))
    fitted = AutoForecast().fit(table[:60], Y[:60].to_numpy())
    found = fitted.paths(table[60:].reset_index(drop=True)).values
    assert_allclose(found, fitted.paths(table[60:]).values, rtol=0.01)
