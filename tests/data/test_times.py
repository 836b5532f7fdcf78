from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from leopt import InputError
from leopt.data.times import are_dates, as_times, times


def iso(index):
    return [one.isoformat() for one in index]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2023-W01", "2023-01-02"),
        ("2020-W53", "2020-12-28"),
        ("2025W01", "2024-12-30"),
        ("2023-W01-3", "2023-01-04"),
        ("2023-W01-3T08:30", "2023-01-04 08:30"),
        ("2023-03", "2023-03-01"),
        ("2023M03", "2023-03-01"),
        ("03/2023", "2023-03-01"),
        ("Mar 2023", "2023-03-01"),
        ("March-2023", "2023-03-01"),
        ("2023Q3", "2023-07-01"),
        ("2023-Q4", "2023-10-01"),
        ("Q2 2023", "2023-04-01"),
        (" 20230105 ", "2023-01-05"),
    ],
)
def test_spellings(text, expected):
    assert as_times([text])[0] == pd.Timestamp(expected)


@pytest.mark.parametrize("text", ["2023-W53", "01/02/2023", "today", "2023Q5", "", None])
def test_other_text_is_refused_with_its_cell(text):
    table = pd.DataFrame({"day": ["2023-01-01T00:00+01:00", text]}, ["a", "b"])
    with pytest.raises(InputError, match="The time in column 'day', row b"):
        times(table, "day")


@pytest.mark.parametrize(
    "zone", ["Europe/Berlin", "Europe/London", "America/New_York", "America/Santiago", "Australia/Lord_Howe"]
)
@pytest.mark.parametrize("spell", [iso, lambda index: list(map(datetime.fromisoformat, iso(index)))])
def test_changing_offsets_keep_both_the_instant_and_the_clock(zone, spell):
    hours = pd.date_range("2024-01-01", "2024-12-31", freq="h", tz=zone)
    order = np.random.default_rng(0).permutation(len(hours))
    assert iso(as_times(spell(hours[order]))) == iso(hours[order])


@pytest.mark.parametrize("end", ["2024-03-09", "2024-06-01"], ids=["one offset", "two offsets"])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Tokyo", "America/New_York", "Europe/Berlin"])
def test_later_rows_come_in_the_zone_of_the_history(zone, end):
    history = pd.date_range("2024-01-01", end, tz="Europe/Berlin")
    later = history[-3:] + pd.Timedelta(days=5, hours=8)
    for given in (later.tz_convert(zone), iso(later.tz_convert(zone)), later.tz_localize(None)):
        assert iso(as_times(given, like=as_times(iso(history)))) == iso(later)


def test_summer_time_may_begin_after_the_history():
    days = iso(pd.date_range("2024-01-01", "2024-04-10", tz="Europe/Berlin"))
    for later in (days[80:], days[95:]):
        assert iso(as_times(later, like=as_times(days[:80]))) == later
    all_year = as_times(iso(pd.date_range("2023-01-01", "2024-03-01", tz="Africa/Lagos")))
    assert iso(as_times(days[-1:], like=all_year)) == ["2024-04-09T23:00:00+01:00"]


def test_offsets_of_no_one_zone():
    texts = ["2024-01-05T08:00+01:00", "2024-01-05T07:00Z", "2024-01-05T02:00-05:00"]
    assert list(as_times(texts[:2]).hour) == [8, 8]
    assert list(as_times(texts).hour) == [8, 7, 2]
    assert list(as_times(texts, like=as_times(texts[:1])).hour) == [8, 8, 8]


DAYS = pd.date_range("2024-01-01", periods=4)


@pytest.mark.parametrize(
    "values",
    [
        pd.Index(DAYS.date),
        pd.Index(DAYS.date, dtype="date32[pyarrow]"),
        pd.Index(DAYS, dtype="timestamp[ms][pyarrow]"),
        pd.Index(pd.arrays.ArrowExtensionArray(pa.array(DAYS).dictionary_encode())),
        pd.CategoricalIndex(DAYS, DAYS[::-1]),
        pd.CategoricalIndex(DAYS.astype(str)),
        pd.Index(DAYS.astype(str), dtype=pd.ArrowDtype(pa.string())),
        DAYS.as_unit("s"),
    ],
    ids=lambda values: str(values.dtype),
)
def test_any_type_of_dates_is_the_time_as_an_index_or_a_column(values):
    assert list(times(pd.DataFrame(index=values))) == list(DAYS)
    assert list(times(pd.DataFrame({"day": values}), "day")) == list(DAYS)


@pytest.mark.parametrize("dtype", ["Int64", "int32[pyarrow]", "category", object])
def test_any_type_of_whole_numbers(dtype):
    found = as_times(pd.Series([3, 1, 2], dtype=dtype))
    assert isinstance(found.dtype, np.dtype)
    assert (found.dtype.kind, list(found)) == ("i", [3, 1, 2])


@pytest.mark.parametrize(
    "labels", [["2001", "2002"], ["1001-01", "1001-02"], ["2023-12", "2023-13"], ["a", "b"], [2001, 2002], []]
)
def test_codes_are_not_taken_for_dates(labels):
    assert not are_dates(pd.Index(labels))
