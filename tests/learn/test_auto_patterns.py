"""What the manual says that `AutoForecast` handles, against truths whose quantiles are known.

A cost of 1 is that of the true quantiles, which no forecast reaches. The limits leave room for tuning, and
for the luck of one history.
"""

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from known_truths import as_long, day_by_day, drawn, judged, periods, stacked
from numpy.testing import assert_allclose
from scipy import stats
from simulated_histories import KINDS, simulate

from leopt import AutoForecast, History


def column(values):
    return np.asarray(values, float)[:, None]


def around(mean, share=0.1):
    """Gamma outcomes whose standard deviation is this share of their mean."""
    return stats.gamma(share**-2, scale=mean * share**2)


def long_day_by_day(Y, count, **features):
    X, y = as_long(Y.set_axis(range(Y.shape[1]), axis=1), **features)  # keys that sort as the columns do
    rows = count * Y.shape[1]
    fitted = AutoForecast().fit(History.of(X[:-rows], y[:-rows], time="date", keys="item"))
    return stacked(fitted.rolling(X[-rows:], y[-rows:], 1))


@pytest.mark.parametrize(
    ("freq", "count", "growth"), [("W", 150, 0.008), ("W", 150, -0.008), ("B", 400, -0.003), ("QE", 60, 0.02)]
)
def test_a_trend_is_followed_up_and_down(freq, count, growth):
    X = periods(count, freq)
    truth = around(np.exp(growth * column(range(count))) * [300, 40], 0.06)
    judged(day_by_day(X, drawn(truth, X.index), 16), truth).require(1.35, within=0.13)


@pytest.mark.parametrize("slope", [0.5, -0.5])
def test_without_appending_a_trend_is_carried_to_each_lead(slope):
    X = periods(200)
    truth = stats.norm(200 + slope * column(range(200)) + [0, 50], 2)
    fitted = AutoForecast().fit(X[:-14], drawn(truth, X.index)[:-14])
    judged(stacked(fitted.distributions(X[-14:])), truth).require(1.4, within=0.12)


def test_the_last_outcome_is_read():
    X = periods(400, "6h")
    shocks = np.random.default_rng(0).normal(size=(400, 2))
    Y = np.zeros((400, 2))
    for row in range(1, 400):
        Y[row] = 0.85 * Y[row - 1] + shocks[row]
    truth = stats.norm(Y - shocks, 1)
    judged(day_by_day(X, pd.DataFrame(Y, X.index), 30), truth).require(1.15)


def test_hours_have_the_seasons_of_the_day_and_the_week_across_a_change_of_clocks():
    X = periods(24 * 33, "h", "2024-02-29", "Europe/Paris")
    mean = np.where((X.index.hour >= 8) & (X.index.hour < 18), 90, 30) * np.where(
        X.index.day_of_week < 5, 1, 0.6
    )
    truth = around(column(mean))
    judged(day_by_day(X, drawn(truth, X.index), 48), truth).require(1.35, within=0.1)


@pytest.mark.parametrize(("freq", "count", "cost"), [("B", 120, 1.25), ("D", 17, 1.6)])
def test_the_week_is_read_once_the_history_has_two(freq, count, cost):
    X = periods(count + 7, freq)
    truth = around(column(np.array([50, 20, 35, 80, 120, 60, 15])[X.index.day_of_week]) * [1, 3])
    judged(day_by_day(X, drawn(truth, X.index), 7), truth).require(cost, within=0.15)


@pytest.mark.parametrize(("freq", "count"), [("ME", 84), ("W-WED", 190), ("QS", 44)])
def test_the_year_is_read(freq, count):
    X = periods(count, freq, "2012-01-01")
    mean = 100 + 30 * np.sin(2 * np.pi * X.index.day_of_year / 365) + 70 * (X.index.quarter == 3)
    truth = around(column(mean) * [1, 2, 5], 0.08)
    judged(day_by_day(X, drawn(truth, X.index), count // 6), truth).require(1.5, within=0.1)


def test_months_count_their_working_days():
    X = periods(120, "MS", "2010-01-01")
    first = X.index.to_numpy("datetime64[M]")
    working = np.busday_count(first.astype("datetime64[D]"), (first + 1).astype("datetime64[D]"))
    truth = stats.norm(column(working) * [50, 20], [10, 4])
    judged(day_by_day(X, drawn(truth, X.index), 18), truth).require(1.3, within=0.15)


@pytest.mark.parametrize("factor", [0.4, 2.0])
def test_a_flagged_holiday_is_learned(factor):
    X = periods(400, holiday=np.arange(400) % 23 == 22)
    truth = around(column(np.where(X["holiday"], 80 * factor, 80)) * [1, 2, 3, 4])
    found = day_by_day(X, drawn(truth, X.index), 60)
    judged(found, truth, X["holiday"].to_numpy()[-60:]).require(1.5, within=0.15)


HOLIDAYS = {
    "a date": lambda year: f"{year}-07-04",
    "Easter Monday": lambda year: easter(year) + pd.Timedelta(days=1),
    "the last Monday of May": lambda year: pd.Timestamp(year, 6, 1) - pd.offsets.Week(weekday=0),
    "the first Monday of September": lambda year: pd.Timestamp(year, 8, 31) + pd.offsets.Week(weekday=0),
}


@pytest.mark.parametrize(("holiday", "freq"), [*((name, "D") for name in HOLIDAYS), ("a date", "6h")])
def test_an_unflagged_holiday_is_found_in_earlier_years(holiday, freq):
    days = pd.to_datetime([HOLIDAYS[holiday](year) for year in range(2019, 2023)])
    X = pd.DataFrame(index=pd.date_range("2019-01-01", days[-1], freq=freq, name="date"))
    mean = np.where(X.index.normalize().isin(days), 40, 100)
    found = np.median(day_by_day(X, drawn(around(column(mean), 0.05), X.index), 9), axis=1)
    assert_allclose(found[:, 0], mean[-9:], atol=12)


@pytest.mark.parametrize("season", [5, 13])
def test_numbered_periods_find_their_season(season):
    X = pd.DataFrame({"week": np.arange(220)})
    truth = around(column(np.random.default_rng(1).uniform(30, 90, season)[X["week"] % season]))
    Y = drawn(truth)
    fitted = AutoForecast().fit(History.of(X[:-20], Y[:-20], time="week"))
    assert f"{season} periods" in fitted.summary_
    judged(stacked(fitted.rolling(X[-20:], Y[-20:], 1)), truth).require(1.3, within=0.1)


def test_numbered_noise_has_no_season():
    X = pd.DataFrame({"week": np.arange(150)})
    fitted = AutoForecast().fit(History.of(X, drawn(around(np.full((150, 1), 50))), time="week"))
    assert "season" not in fitted.summary_


def test_rows_without_a_time_are_interchangeable():
    X = pd.DataFrame({"heat": np.random.default_rng(1).normal(size=400)})
    truth = stats.norm(10 - 4 * X.to_numpy(), 1)
    Y = drawn(truth)
    by_size = Y["y0"][:-50].sort_values().index  # an order that would look like a steep trend
    fitted = AutoForecast().fit(X.loc[by_size].reset_index(drop=True), Y.loc[by_size].reset_index(drop=True))
    judged(stacked(fitted.distributions(X[-50:])), truth).require(1.1)


@pytest.mark.parametrize("is_dated", [True, False])
@pytest.mark.parametrize("effect", ["curved", "adds", "multiplies"])
def test_numbers_flags_and_categories_take_effect(effect, is_dated):
    rng = np.random.default_rng(1)
    heat = rng.uniform(-1, 1, 500)
    X = periods(500, heat=heat, offer=rng.random(500) < 0.3, sky=rng.choice(["sun", "rain", "fog"], 500))
    sky = X["sky"].map({"sun": 1, "rain": -1, "fog": 0})
    truth = {
        "curved": stats.norm(column(60 + 40 * heat**2 + 10 * sky), 4),
        "adds": stats.norm(column(20 * heat - 25 * X["offer"] + 10 * sky), 4),
        "multiplies": around(column(60 * np.exp(-0.6 * heat + 0.7 * X["offer"] + 0.3 * sky))),
    }[effect]
    X = X if is_dated else X.reset_index(drop=True)
    fitted = AutoForecast().fit(X[:-40], drawn(truth, X.index)[:-40])
    judged(stacked(fitted.distributions(X[-40:])), truth).require(1.3, within=0.15)


@pytest.mark.parametrize("layout", ["wide", "long"])
def test_an_effect_may_differ_by_series(layout):
    X = periods(250, heat=np.random.default_rng(1).normal(size=250))
    truth = stats.norm(100 + X.to_numpy() * [12, -12, 0, 5], 4)
    Y = drawn(truth, X.index)
    found = day_by_day(X, Y, 15) if layout == "wide" else long_day_by_day(Y, 15, heat=X.to_numpy())
    judged(found, truth).require(1.2)


def test_many_short_series_learn_an_effect_that_none_could_alone():
    rng = np.random.default_rng(1)
    offer = rng.random((20, 60)) < 0.08
    truth = around(rng.uniform(20, 200, 60) * np.where(offer, 1.8, 1))
    found = long_day_by_day(drawn(truth, periods(20, "W").index), 4, offer=offer)
    judged(found, truth).require(1.25)
    judged(found, truth, offer[-4:]).require(1.4, within=0.12)


@pytest.mark.parametrize("outcomes", [0, 3])
def test_a_new_series_borrows_from_the_others(outcomes):
    area = np.r_[np.linspace(1, 6, 11), 4.2]
    truth = around(np.tile(25 * area, (61, 1)), 0.2)
    X, y = as_long(drawn(truth, periods(61, "W").index), area=area)
    X["listed"] = (X["item"] != "y11") | (X.index >= 12 * (60 - outcomes))
    X["item"] = X["item"].str[1:].astype(int)  # so that the new one sorts last
    history = History.of(X[:-12], y[:-12], time="date", keys="item", observed="listed")
    found = AutoForecast().fit(history).distribution(X[-12:]).values[:, -1]
    low, middle, high = np.quantile(found, [0.1, 0.5, 0.9])
    assert middle == pytest.approx(105, rel=0.25)
    assert 0.7 < (high - low) / (2 * 1.28 * 0.2 * middle) < 1.8


def test_a_series_without_history_takes_its_level_from_its_keys():
    dates = periods(41, "W").index
    grid = pd.MultiIndex.from_product([dates, list("abcde"), list("vwxyz")], names=["date", "shop", "item"])
    X = grid.to_frame(index=False)
    mean = np.tile(np.outer([1, 2, 3, 5, 8], [10, 40, 25, 15, 60]).ravel(), 41)
    y = drawn(around(column(mean)))["y0"]
    X["listed"] = (X["shop"] != "d") | (X["item"] != "z")
    history = History.of(X[:-25], y[:-25], time="date", keys=["shop", "item"], observed="listed")
    found = AutoForecast().fit(history).distribution(X[-25:]).values[:, 19]
    assert np.median(found) == pytest.approx(300, rel=0.2)


@pytest.mark.parametrize("cause", ["level", "offer"])
def test_the_size_of_the_errors_is_learned_for_each_row(cause):
    X = periods(500, offer=np.random.default_rng(1).random(500) < 0.35)
    offer = X.to_numpy().repeat(2, axis=1)
    by_level = around(np.where(offer, 200, 40), 0.15)
    truth = by_level if cause == "level" else stats.norm(100, np.where(offer, 12, 3))
    found = day_by_day(X, drawn(truth, X.index), 30)
    judged(found, truth, offer[-30:]).require(1.15, within=0.09)
    judged(found, truth, ~offer[-30:]).require(1.2, within=0.09)


def test_counts_are_whole_and_have_their_share_of_zeros():
    rates = np.array([0.1, 0.3, 0.7, 1.5, 4, 12])
    truth = stats.poisson(np.tile(rates, (260, 1)))
    found = long_day_by_day(drawn(truth, periods(260, "W").index), 12)
    assert (found == found.round()).all()
    assert found.min() == 0
    assert_allclose((found == 0).mean(axis=(0, 1)), np.exp(-rates), atol=0.12)
    assert judged(found, truth).cost < 1.12


@pytest.mark.parametrize("cause", ["night", "weekday", "flag"])
def test_periods_that_were_always_zero_stay_zero_until_one_is_not(cause):
    X = periods(200, "2h" if cause == "night" else "D", shut=np.random.default_rng(1).random(200) < 0.2)
    is_shut = {"night": X.index.hour < 6, "weekday": X.index.day_of_week == 1, "flag": X["shut"].to_numpy()}[
        cause
    ]
    truth = around(np.full((200, 2), 50))
    Y = drawn(truth, X.index) * ~is_shut[:, None]
    fitted = AutoForecast().fit(X[:-30], Y[:-30])
    found = stacked(fitted.rolling(X[-30:], Y[-30:], 1))
    assert not found[is_shut[-30:]].any()
    judged(found, truth, ~is_shut[-30:]).require(1.15, within=0.09)

    following = np.flatnonzero(is_shut)[-1]
    opened = following - 12 if cause == "night" else np.flatnonzero(is_shut)[-2]  # the same hour
    Y.iloc[opened] = 50
    later = fitted.append(X[-30:following], Y[-30:following])
    assert later.distribution(X[following : following + 1]).values.max(axis=0).min() > 0


@pytest.mark.parametrize("factor", [0.3, 2.5])
@pytest.mark.parametrize("since", ["the fit", "the history"])
def test_the_old_level_is_let_go_three_periods_after_a_jump(factor, since):
    X = periods(160, "W")
    truth = around(column(np.where(np.arange(160) < 150, 100, 100 * factor)), 0.05)
    found = day_by_day(X, drawn(truth, X.index), 12 if since == "the fit" else 7)[-7:]
    assert_allclose(np.median(found, axis=1), 100 * factor, atol=0.15 * abs(100 * factor - 100))


@pytest.mark.parametrize("factor", [0.3, 2.5])
def test_a_jump_that_a_feature_explains_ends_with_it(factor):
    X = periods(200, fair=np.arange(200) % 50 // 5 == 8)
    truth = around(column(np.where(X["fair"], 100 * factor, 100)), 0.05)
    found = day_by_day(X, drawn(truth, X.index), 5)
    assert_allclose(np.median(found, axis=1), 100, rtol=0.15)


def test_one_spike_is_no_jump():
    X = periods(150)
    truth = around(np.full((150, 1), 100), 0.05)
    Y = drawn(truth, X.index)
    Y.iloc[-5] = 400
    found = np.median(day_by_day(X, Y, 6)[-4:], axis=1)
    assert_allclose(found, 100, rtol=0.25)


@pytest.mark.parametrize("is_dated", [True, False])
def test_weights_choose_between_two_kinds_of_rows(is_dated):
    X = periods(400) if is_dated else pd.DataFrame(index=range(400))
    is_trusted = np.random.default_rng(1).random(400) < 0.5
    truth = stats.norm(np.full((400, 1), 50), 3)
    Y = drawn(truth, X.index).where(column(is_trusted) > 0, drawn(stats.norm(truth.mean() + 30, 12), X.index))
    fitted = AutoForecast().fit(X[:-1], Y[:-1], sample_weight=np.where(is_trusted, 1, 0.001)[:-1])
    judged(stacked(fitted.distributions(X[-1:])), truth).require(1.3, within=0.13)


def test_scenarios_stay_above_zero_and_under_a_capacity():
    X = periods(300, wind=np.random.default_rng(1).uniform(-1, 1, 300))
    Y = drawn(stats.norm(40 + 60 * X.to_numpy(), 15), X.index).clip(0, 80.5)
    found = day_by_day(X, Y, 30)
    assert found.min() == 0
    assert found.max() == 80.5
    is_strong = X["wind"].to_numpy()[-30:] > 0.7
    expected = stats.norm(40 + 60 * X["wind"][-30:][is_strong], 15).sf(80.5).mean()
    assert (found[is_strong] > 75).mean() > expected / 2


def test_ranges_hold_their_level_over_many_histories():
    rng = np.random.default_rng(0)
    held = []
    for kind in KINDS * 4:
        X, Y, past, *_ = history = simulate(kind, rng, coming=4)
        low, high = np.quantile(day_by_day(X, Y, 4), [0.025, 0.975], axis=1, method="hazen")
        truth = history.truth(slice(past, None))
        held.append(truth.cdf(high) - truth.cdf(low))
    assert 0.91 < np.mean(held) < 0.98


@pytest.mark.parametrize(("freq", "count"), [("D", 368), ("D", 370), ("D", 375), ("W", 55), ("MS", 14)])
def test_a_history_that_has_just_passed_a_year_reads_little_into_it(freq, count):
    X = periods(count + 8, freq)
    truth = around(np.full((count + 8, 1), 100), 0.1)
    fitted = AutoForecast().fit(X[:count], drawn(truth, X.index)[:count])
    assert_allclose(np.median(stacked(fitted.distributions(X[count:])), axis=1), 100, atol=25)
