import numpy as np
import pandas as pd
import pytest

from leopt import InputError
from leopt.data.periods import Periods, in_time_order


def bare(index):
    """Without the `freq` that pandas keeps."""
    return pd.Index(list(index))


def days(start, count, zone=None):
    clock = pd.date_range(start, periods=count)
    return clock.tz_localize(zone, ambiguous=np.ones(count, bool), nonexistent="shift_forward")


DAYS = days("2024-01-01", 120)
HOURS = pd.date_range("2024-03-04", periods=24 * 35, freq="h", tz="Europe/Paris")
IS_OPEN = (HOURS.hour >= 9) & (HOURS.hour < 17)
YEARS = days("2021-01-01", 1095)
WEEKDAYS = YEARS[YEARS.day_of_week < 5]
MAY = pd.bdate_range("2024-03-04", "2024-05-13", freq="C", holidays=["2024-04-01", "2024-05-09"])
CALENDARS = {
    "hours": (HOURS, 24),
    "hours as text": (pd.Index([hour.isoformat() for hour in HOURS]), 24),
    "shifts by the clock": (HOURS[HOURS.hour % 8 == 6], 3),
    "days in UTC, seen locally": (days("2024-03-01", 60, "UTC").tz_convert("Europe/Paris"), 7),
    "a skipped midnight ahead": (days("2024-08-01", 42, "America/Santiago"), 7),
    "a skipped midnight last": (days("2024-08-01", 45, "America/Santiago"), 7),
    "a skipped midnight first": (days("2024-09-08", 45, "America/Santiago"), 7),
    "a repeated midnight": (days("2024-10-01", 37, "America/Havana"), 7),
    "Monday to Friday": (DAYS[DAYS.day_of_week < 5], 5),
    "Monday to Saturday": (DAYS[DAYS.day_of_week < 6], 6),
    "Sunday to Thursday": (DAYS[~DAYS.day_of_week.isin([4, 5])], 5),
    "twice a week": (DAYS[DAYS.day_of_week.isin([1, 4])], 2),
    "periods of open days": (DAYS[DAYS.day_of_week < 6].to_period("D"), 6),
    "a holiday each year": (WEEKDAYS[WEEKDAYS.strftime("%m-%d") != "12-27"], 5),
    "holidays that pandas knows": (MAY, 5),
    "opening hours": (HOURS[IS_OPEN], 8),
    "three days of opening hours": (HOURS[IS_OPEN][:30], 8),
    "opening hours on weekdays": (HOURS[IS_OPEN & (HOURS.day_of_week < 5)], 8),
    "short Saturdays": (HOURS[IS_OPEN & (HOURS.day_of_week < 5 + (HOURS.hour < 13))], 44),
    "business hours": (pd.date_range("2024-01-01 09:00", periods=100, freq="bh"), 8),
    "quarter hours": (pd.period_range("2024-01-01", periods=200, freq="15min"), 96),
    "fortnights": (pd.period_range("2024-01-01", periods=40, freq="2W"), 26),
    "fiscal quarters": (pd.period_range("2020Q1", periods=20, freq="Q-MAR"), 4),
    "ISO weeks": (pd.date_range("2020-06-01", periods=60, freq="7D").strftime("%G-W%V"), 52),
    "twice a month": (pd.date_range("2023-01-01", periods=40, freq="SMS"), 24),
    "mid-month and its end": (bare(pd.date_range("2023-01-01", periods=40, freq="SME")), 24),
    "ten-day periods": (YEARS[YEARS.day.isin([1, 11, 21])], 36),
    "the 30th": (YEARS[YEARS.day == np.minimum(30, YEARS.days_in_month)], 12),
    "last working days": (bare(pd.date_range("2023-01-01", periods=16, freq="BME")), 12),
    "years": (pd.date_range("2000", periods=20, freq="YS"), 1),
}


@pytest.mark.parametrize(("index", "season"), CALENDARS.values(), ids=CALENDARS)
def test_a_history_shows_its_season_and_the_coming_periods(index, season):
    periods = Periods.of(in_time_order(index[:-6])[0])
    coming = in_time_order(index)[0][-6:]
    assert periods.season == season
    assert list(periods.next(6)) == list(coming)
    placed, order, skipped = periods.place(index[-6:][::-1])
    assert (list(placed), list(order), skipped) == (list(coming), [5, 4, 3, 2, 1, 0], 0)
    assert periods.place(index[-5:])[2] == 1
    assert list(periods.through(placed[:1], 0).next(5)) == list(coming[1:])


def test_days_as_text_go_on_into_summer_time():
    texts = pd.Index([day.isoformat() for day in days("2024-03-01", 40, "Europe/Berlin")])
    periods = Periods.of(in_time_order(texts[:28])[0])
    placed, _, skipped = periods.place(texts[33:36])
    assert skipped == 5
    assert [day.isoformat() for day in periods.through(placed, skipped).next(4)] == list(texts[36:])


def test_an_index_of_several_levels_is_refused():
    with pytest.raises(InputError, match="needs an index of dates"):
        in_time_order(pd.MultiIndex.from_product([DAYS, ["north"]]))


def test_a_holiday_keeps_its_place_in_the_week():
    weekdays = DAYS[DAYS.day_of_week < 5]
    history = weekdays[:60].delete([7, 23, 24])
    periods = Periods.of(history)
    filled = periods.filled(history, 10.0 * history.day_of_week.to_numpy()[:, None])
    assert filled[:, 0] == pytest.approx(10 * weekdays[:60].day_of_week)
    assert list(periods.steps(weekdays[[60, 61, 63]])) == [0, 1, 3]
    with pytest.raises(InputError, match="expected 2024-04-01, but found 2024-03-30"):
        periods.place(pd.DatetimeIndex(["2024-03-29", "2024-03-30"]))


@pytest.mark.parametrize(
    "index",
    [
        DAYS.delete(9),
        HOURS.delete(9),
        DAYS[::7].delete(3),
        DAYS[np.random.default_rng(0).random(120) < 0.6],
        DAYS[(DAYS.day_of_week < 5) | (DAYS == "2024-02-03")],
        pd.date_range("2020", periods=30, freq="MS").delete(4),
        pd.Index([*range(9), 10]),
    ],
)
def test_missing_and_irregular_periods_are_refused(index):
    with pytest.raises(InputError, match="not evenly spaced"):
        Periods.of(index)
