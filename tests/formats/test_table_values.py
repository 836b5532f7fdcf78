"""Amounts, codes, times and totals, as `read_table` finds them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from leopt import InputError, read_table
from leopt.core import Block, Layout
from leopt.formats.tables import open_table


@pytest.fixture
def read(tmp_path):
    def read(table, separator=";", saved_as="utf-8", **options):
        pd.DataFrame(table).to_csv(tmp_path / "t.csv", sep=separator, index=False, encoding=saved_as)
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.mark.parametrize(
    "spelled",
    ["₹{}", "{} ₽", "₩ {}", "R${}", "US$ {}", "CHF {}", "Rs. {}", "{} zł", "{}円", "{}kg", "{} km/h", "{}°C"],
)
@pytest.mark.parametrize("mark", ".,")
def test_an_amount_is_read_without_its_unit(read, spelled, mark):
    values = np.random.default_rng(0).uniform(-5, 90, 30).round(2)
    texts = [spelled.format(f"{value:.2f}".replace(".", mark)) for value in values]
    assert list(read({"price": texts, "sky": "sun"})["price"]) == list(values)
    assert list(read({"price": texts[:1], "sky": "sun"})["price"]) == [values[0]]


def test_whole_amounts_and_percentages(read):
    table = read({"load": [f"{n}kg" for n in range(20, 40)], "off": ["15%", "2.5 %"] * 10, "fee": "-₺30"})
    assert table.iloc[1].tolist() == [21, 0.025, -30]


@pytest.mark.parametrize(
    "cells",
    [["3 kg", "4 kg", "500 g"], ["$3", "$4", "50¢"], ["3", "4", "5 kg"], ["$3", "$4", "$5k"], ["€1.5M"] * 3],
)
def test_mixed_units_and_multipliers_are_refused(read, cells):
    with pytest.raises(InputError, match=f"column 'a': '{cells[-1]}'.*one unit".replace("$", r"\$")):
        read({"a": cells, "sky": "sun"})


@pytest.mark.parametrize(
    "cells",
    [
        ["007", "12", "130"],
        ["4000123412341234", "4000123412341235"],
        ["98765432109876543210", "98765432109876543211"],
        [*map(str, range(10_000, 15_000)), "01234"],
        ["330ml", "500ml"],
        [f"Day {n}" for n in range(30)],
        [f"{n}{seat}" for n in range(1, 20) for seat in "AC"],
    ],
)
def test_codes_stay_as_they_are_written(read, cells):
    assert list(read({"code": cells, "sky": "sun"})["code"]) == cells


def test_zeros_alone_make_no_code(read, tmp_path):
    assert read({"a": ["0", "10"], "b": ["05", "0.5"]}).to_numpy().tolist() == [[0, 5], [10, 0.5]]
    read({"sky": "sun", "sold": ["0042", "0007"]})
    table = open_table(tmp_path / "t.csv")
    assert table.entry_columns(Layout([Block("demand", ())]), table.names) == ["sold"]
    assert list(table.numbers(["sold"])["sold"]) == [42, 7]


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("beside", [["1.3", "2.3", "3.3"], ["8.30", "9.15", "10.45"], ["see", "item", "4.0"]])
def test_days_hours_and_notes_do_not_settle_the_decimal_mark(read, beside, separator):
    assert list(read({"a": beside, "sold": ["2.370", "950", "1.204"]}, separator)["sold"]) == [
        2370,
        950,
        1204,
    ]
    with pytest.raises(InputError, match=r"2\.370 may be.*decimal="):
        read({"a": beside, "sold": ["2.370", "1.950", "1.204"]}, separator)


def test_the_evidence_for_a_decimal_mark_must_agree(read):
    table = {"heat": ["-0.5", "14.0"], "sold": ["2.370", "1.204"]}
    assert list(read(table)["sold"]) == [2.37, 1.204]
    for other in {"rain": ["0,5", "2"]}, {"sold": ["2.370", "950"]}:
        with pytest.raises(InputError, match=r"2\.370 may be"):
            read(table | other)


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Kolkata"])
def test_offsets_keep_the_instant_and_the_clock(read, zone):
    times = pd.Series(pd.date_range("2024-03-01", "2024-11-20", freq="h", tz=zone))
    found = read({"time": times, "sky": "sun"})["time"]
    assert (found.dt.tz_convert("UTC") == times.dt.tz_convert("UTC")).all()
    assert (found.dt.tz_localize(None) == times.dt.tz_localize(None)).all()


def test_offsets_of_no_one_zone_become_iso_text(read):
    found = read({"time": ["21.11.2024 08:00 +0100", "21.11.2024 07:00 +0000"], "sky": "sun"})
    assert list(found["time"]) == ["2024-11-21T08:00:00+01:00", "2024-11-21T07:00:00+00:00"]


@pytest.mark.parametrize("spelled", ["%G-W%V", "%GW%V", "%G-W%V-%u"])
def test_iso_weeks_are_their_mondays(read, spelled):
    mondays = pd.date_range("2020-12-14", periods=60, freq="7D")
    assert list(read({"week": mondays.strftime(spelled), "sky": "sun"})["week"]) == list(mondays)
    with pytest.raises(InputError, match="line 3, column 'week': cannot read '2023-W53'"):
        read({"week": ["2023-W52", "2023-W53"], "sky": "sun"})


def test_quarters_are_their_first_days(read):
    found = read({"quarter": ["2023Q4", "2024-Q1", "Q2 2024"], "sky": "sun"})["quarter"]
    assert list(found.astype(str)) == ["2023-10-01", "2024-01-01", "2024-04-01"]


DAYS = pd.date_range("2024-01-01", periods=3)


@pytest.mark.parametrize(
    "index",
    [
        *(pd.period_range("2024-01-01", periods=3, freq=step) for step in ["W", "M", "Q", "Y", "15min"]),
        pd.Index(DAYS.date),
        pd.MultiIndex.from_arrays([DAYS, list("abc")]),
    ],
)
def test_a_parquet_index_of_dates_is_a_column(tmp_path, index):
    pd.DataFrame({"sold": [4, 9, 2]}, index).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet")
    assert table.shape == (3, index.nlevels + 1)
    assert list(table.iloc[:, 0]) == list(index.start_time if isinstance(index, pd.PeriodIndex) else DAYS)


def test_periods_are_read_by_a_process_that_wrote_none(tmp_path):
    pd.DataFrame({"month": pd.period_range("2024-05", periods=2, freq="M")}).to_parquet(tmp_path / "t.pq")
    code = "import leopt; print(leopt.read_table('t.pq')['month'][1])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path).startswith(b"2024-06-01")


@pytest.mark.parametrize(
    ("word", "encoding"), [("Müller", "cp1252"), ("дождь", "cp1251"), ("Łódź", "cp1250")]
)
def test_a_code_page_does_not_garble_utf8(read, word, encoding):
    for saved_as in encoding, "utf-8":
        assert read({"a": [word], "b": 1}, saved_as=saved_as, encoding=encoding)["a"][0] == word
    assert read({"a": ["女"], "b": 1}, saved_as="gbk", encoding="gbk")["a"][0] == "女"


def sales(rows, labels="dates"):
    rng = np.random.default_rng(rows)
    names = {
        "dates": pd.date_range("2001-01-01", periods=rows).astype(str),
        "numbered": [f"Tag {row}" for row in range(rows)],
        "names": ["".join(rng.choice(list("bcdfgh"), 9)) for _ in range(rows)],
    }
    return pd.DataFrame(
        {"day": names[labels], "heat": rng.normal(9, 5, rows).round(1), "sold": rng.poisson(80, rows)}
    )


def with_totals(table, block, label, on_top=False):
    parts = []
    for start in range(0, len(table), block):
        rows = table[start : start + block]
        total = pd.DataFrame({"day": [label], "heat": rows["heat"].max(), "sold": rows["sold"].sum()})
        parts += [total, rows] if on_top else [rows, total]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("labels", ["dates", "numbered", "names"])
@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize(("rows", "block"), [(9, 9), (30, 7), (40, 2), (3000, 7), (5000, 2500), (5000, 5000)])
def test_totals_are_found_in_any_language_and_place(read, rows, block, on_top, labels):
    table = sales(rows, labels)
    assert len(read(table)) == rows
    wrong = with_totals(table, block, "合計", on_top)
    with pytest.raises(InputError, match="this looks like a row of totals") as error:
        read(wrong)
    line = int(error.value.place.split()[-1])
    assert wrong["day"][line - 2] == "合計"


def test_other_rows_of_totals(read, tmp_path):
    table = sales(28)
    weekly = with_totals(table, 7, "Semaine")
    grand = with_totals(table, 28, "Итого")[-1:]
    mean = pd.DataFrame({"day": ["Mittelwert"], "heat": table["heat"].mean(), "sold": table["sold"].mean()})
    for wrong in (
        pd.concat([grand, weekly]),
        pd.concat([weekly, grand]),
        pd.concat([table, mean.round(1)]),
        pd.concat([table, grand, mean]),
        pd.concat([table, grand]).drop(columns="day"),
        pd.concat([table, grand.assign(sold=grand["sold"] + 1)]),
        with_totals(sales(3), 3, "Summe"),
        {"shop": ["Nord", "Süd", "Ost", "Gesamt"], "sold": [31, 45, 27, 103]},
    ):
        with pytest.raises(InputError, match="a row of totals"):
            read(wrong)
    pd.concat([table, grand]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="row 29: this looks like a row of totals"):
        read_table(tmp_path / "t.parquet")


@pytest.mark.parametrize("peak", [20, 30, 70, 100, 110, 120, 230])
@pytest.mark.parametrize("days", [2, 3, 10])
def test_a_daily_peak_on_a_level_series_is_no_total(read, peak, days):
    hours = pd.date_range("2024-03-01", periods=24 * days, freq="h")
    table = pd.DataFrame({"time": hours, "sold": np.where(hours.hour == 12, peak, 10)})
    assert len(read(table)) == len(table)


def test_true_rows_are_not_taken_for_totals(read):
    rng = np.random.default_rng(0)
    for _ in range(60):
        rows = rng.integers(4, 40)
        counts = rng.poisson(rng.choice([0.3, 1, 5, 50]), (rows, 3)) * rng.choice([1, 10])
        assert len(read(pd.DataFrame(counts, columns=list("abc")).assign(week=range(1, rows + 1)))) == rows
    for table in (
        {"case": ["low", "usual", "high", "peak"], "sold": [10, 20, 30, 60]},
        {"case": ["base", "S1", "S2", "S3"], "sold": [100, 130, 80, 20], "p": [0.5, 0.25, 0.15, 0.1]},
        {"case": ["base", "S1", "S2", "S3", "S4"], "sold": [100, 80, 90, 110, 120]},
        {"case": ["S1", "S2", "S3", "S4", "base"], "sold": [80, 90, 110, 120, 100]},
        {"chance": [0.5, 0.25, 0.125, 0.125], "sold": [1, 1, 2, 4]},
        {"day": ["Day 1", "Day 2", "Day 3", "Day 4", "Festival"], "sold": [90, 95, 105, 110, 900]},
    ):
        assert read(table).to_dict("list") == table
