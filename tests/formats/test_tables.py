import gzip
import os

import numpy as np
import pandas as pd
import pytest

from leopt import InputError
from leopt.core import Block, Layout
from leopt.formats.output import check_output
from leopt.formats.tables import open_table, write_table
from leopt.formats.tables.cells import TEXT, column_readings, readings
from leopt.formats.text import Spelling

CLEAN = "day,sky,rain,sales\n2024-01-30,sun,-0.5,1200.25\n2024-02-13,fog,2,980\n2024-01-02,sun,1.125,1010\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text, labels=None, **spelling):
        path = tmp_path / "t.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return open_table(path, Spelling(**spelling), labels)

    return read


def dated(*dates):
    return (
        CLEAN.replace("2024-01-30", dates[0]).replace("2024-02-13", dates[1]).replace("2024-01-02", dates[2])
    )


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "decimal commas": SEMICOLONS,
    "thousands": SEMICOLONS.replace("1200,25", "1.200,25").replace("1010", "1.010"),
    "money": CLEAN.replace("1200.25", '"$1,200.25"').replace("1010", '"$1,010"'),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "header": CLEAN.replace("day,sky,rain,sales", ' Day, "SKY",Rain\xa0,Sales '),
    "title": "Sales, by day\n\n" + CLEAN,
    "padded title": "sep=;\nSales, by day;;;\n;;;\n" + SEMICOLONS,
    "wide title": "Sales,,,Draft\nExported,2024-03-01,,\n\n" + CLEAN,
    "spaces": CLEAN.replace(",", "  "),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "category case": CLEAN.replace("sun", " Sun", 1),
    "day first": dated("30/01/2024", "13/02/2024", "02/01/2024"),
    "month first": dated("1/30/24", "2/13/24", "1/2/24"),
    "dots": dated("30.01.2024", "13.02.2024", "02.01.2024"),
    "month names": dated("30 Jan 2024", "13 Feb 2024", "2 Jan 2024"),
    "compact": dated("20240130", "20240213", "20240102"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(read, variant):
    table = read(VARIANTS[variant])
    day, sky, rain, sales = map(table.find, ["day", "sky", "rain", "sales"])
    assert [table.kind(name) for name in table.names] == ["date", "category", "number", "number"]
    assert table.numbers([rain, sales]).to_numpy().tolist() == [[-0.5, 1200.25], [2, 980], [1.125, 1010]]
    assert list(table.categories(sky)) == ["sun", "fog", "sun"]
    assert list(table.times(day).argsort()) == [2, 0, 1]


@pytest.mark.parametrize(
    "text", ["a\n1,5\n2\n", 'a\n"1,5"\n2\n', "a\n1.5\n2", "a b\n1.5 3\n 2  4", "a;b\n1,5;3,5\n2;4,5\n"]
)
def test_narrow_tables(read, text):
    assert list(read(text).numbers("a")["a"]) == [1.5, 2]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("lots", "'lots' is not a finite number"),
        ("15%", "'15%' is not a finite number"),
        ("1e999", "'1e999' is not a finite number"),
        ('"2,5"', "'2,5' is not a finite number with '.' as the decimal mark"),
        ("", "the value is missing"),
        ("NaN", "the value is missing"),
    ],
)
def test_a_stray_cell_is_an_error_and_makes_no_category(read, cell, message):
    table = read("Title\n\n" + CLEAN.replace("980", cell))
    assert table.kind("sales") == "number"
    assert list(table.numbers(["rain"]).index) == [4, 5, 6]
    with pytest.raises(InputError, match=f"t.csv, line 5, column 'sales': {message}"):
        table.numbers(["sales"])


def test_an_ambiguous_number_asks_for_the_decimal_mark(read):
    text = "a;b\n1,250;3\n2;4\n"
    with pytest.raises(InputError, match=r"line 2, column 'a': 1,250 may be 1250 or 1\.25.*decimal=','"):
        read(text).numbers("a")
    assert [read(text, decimal=mark).numbers("a").iloc[0, 0] for mark in ".,"] == [1250, 1.25]
    assert read(text.replace(";4", ";4,5")).take([0]).numbers("a").iloc[0, 0] == 1.25


def test_an_ambiguous_order_of_dates_asks_for_the_format(read):
    text = dated("01/02/2024", "02/01/2024", "03/03/2024")
    with pytest.raises(InputError, match=r"line 2, column 'day': 01/02/2024 may .*date_format="):
        read(text).times("day")
    assert list(read(text, date_format="%d/%m/%Y").times("day").argsort()) == [1, 0, 2]
    with pytest.raises(InputError, match=r"line 3, column 'day': cannot read 'soon'"):
        read(dated("2024-01-30", "soon", "2024-01-02")).times("day")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        ("a,b\n", "no rows"),
        ("3,4\n5,6\n", "line 1: expected column names"),
        ("a,a\n5,6\n", "more than one column is named 'a'"),
        ("a,b\n1,2\n1,2,5\n3,4\n", "line 3: '5' stands in a column that has no name"),
        ("a,b\nx,1,2\ny,1,2\n", "line 2: '2' stands in a column that has no name"),
        ('a,b\n1,"2\n3,4\n', "quote"),
        (CLEAN + "Total,,2.625,3190.25\n", "line 5: this looks like a row of totals"),
        ("a\n\n1\ncafé\n".encode("cp1252"), "line 4: this is not utf-8 text.*encoding='cp1252'"),
        (CLEAN.encode("utf-16-le"), "encoding='utf-16-le'"),
        (CLEAN + ",Total,,3190.25\n", "line 5: this looks like a row of totals"),
        (CLEAN + "Average,,0.875,1063\n", "line 5: this looks like a row of totals"),
        (CLEAN + ",,2.625,3190.25\n", "line 5: this looks like a row of totals"),
        (SEMICOLONS + ";;;3.190,25\n", "line 5: this looks like a row of totals"),
        ('a,b,note\n1,2,"big\n3,4,ok\n5,6,12" pan\n7,8,x\n', "line 2: a quote is left open"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize(
    "rows",
    [
        "1,2,a;b\n3,4,c;d\n5,6,e;f\n7,8,g;h",
        "1,2,a|b\n3,4,c|d\n5,6,e|f\n7,8,g|h",
        '1,2,"late,\nby 5"\n3,4,b\n5,6,c\n7,8,d',
        "1,2,good\n3,4,poor\n5,6,good\n7,8,average",
        "1,2,a\n3,4,b\n5,6,c\n7,8,",
        "1,2,a\n3,4,b\n5,6,c\n9,8,",
    ],
)
def test_a_column_of_text_does_not_disturb_the_numbers(read, rows):
    assert list(read(f"a,b,note\n{rows}\n").numbers("b")["b"]) == [2, 4, 6, 8]


def test_encodings_and_gzip(read, tmp_path):
    assert read("café,b\n1,2\n".encode("utf-16"), encoding="utf-16").names == ["café", "b"]
    with pytest.raises(InputError, match="not the name of a text encoding"):
        read(CLEAN, encoding="klingon")
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert len(open_table(tmp_path / "t.csv.gz")) == 3


def test_row_labels(read):
    table = read(",week,id,year\n9,1,7,2001\n4,2,3,2002\n6,3,8,2003\n5,4,1,2004\n")
    assert [table.is_row_label(name) for name in table.names] == [True, False, True, False]


@pytest.mark.parametrize(("later", "is_label"), [("week\n5\n", False), ("week\n1\n", True), ("b\n5\n", True)])
def test_a_count_is_a_trend_if_later_rows_carry_it_on(read, later, is_label):
    table = read("week,sales\n1,9\n2,4\n3,6\n4,5\n")
    assert table.is_row_label("week", read(later)) == is_label
    assert table.entry_columns(Layout([Block("demand", ())]), table.names) == ["sales"]


def test_columns_meet_entries_by_name_or_else_in_order(read):
    stores = Layout([Block("demand", (2,), ((101, 102),))])
    table = read("102,101\n1,2\n", stores)
    assert table.entry_columns(stores, table.names) == ["101", "102"]
    table = read(CLEAN)
    assert table.entry_columns(Layout([Block("demand", (2,))]), table.names) == ["rain", "sales"]
    with pytest.raises(InputError, match="no column for '101', '102'"):
        table.entry_columns(stores, table.names)


def test_written_text_cannot_become_a_formula(tmp_path):
    path = tmp_path / "out.csv"
    write_table(path, pd.DataFrame({"name": ["=1+1", "@a", " +b"], "-x": [-1.5, 0.1 + 0.2, 2.0]}))
    assert path.read_text() == "name,'-x\n'=1+1,-1.5\n'@a,0.30000000000000004\n' +b,2.0\n"
    assert list(open_table(path).numbers(["-x"])["-x"]) == [-1.5, 0.1 + 0.2, 2]
    write_table(path, pd.DataFrame({"name": ["a;=1+1"]}))
    assert path.read_text() == '"name"\n"a;=1+1"\n'


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "out.csv"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="No space left"):
        write_table(path, pd.DataFrame({"a": [1]}))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_output_is_never_an_input(tmp_path):
    (tmp_path / "in.csv").write_text(CLEAN)
    os.link(tmp_path / "in.csv", tmp_path / "alias.csv")
    for name, message in [("alias.csv", "is an input"), (".", "is a folder"), ("no/out.csv", "no folder")]:
        with pytest.raises(InputError, match=message):
            check_output(tmp_path / name, [None, tmp_path / "in.csv"])


@pytest.mark.parametrize("ending", ["csv", "tsv", "xlsx", "parquet"])
def test_any_written_table_reads_back_unchanged(tmp_path, ending):
    rng, path = np.random.default_rng(0), tmp_path / f"t.{ending}"
    words = ["=a", "-b", "'+c", "@d", "e;f", "g,h", 'i"j', "k|l", "m\tn", "o\np", "q r", "é", "'s", "{=t}"]
    for _ in range(40):
        rows, names = rng.integers(1, 4), rng.permutation([w for w in words if w == " ".join(w.split())])
        frame = pd.DataFrame(
            {name: rng.normal(0, 50, rows).round(rng.choice([3, 17])) for name in names[: rng.integers(1, 4)]}
        )
        numeric = list(frame.columns)
        if rng.random() < 0.7:
            frame["label"] = rng.choice(words, rows)
        write_table(path, frame)
        table = open_table(path)
        assert table.names == list(frame.columns)
        assert table.numbers(numeric).to_numpy().tolist() == frame[numeric].to_numpy().tolist()
        assert list(table.cells.get("label", [])) == list(frame.get("label", []))


def test_a_number_in_a_workbook_does_not_settle_the_text_beside_it(tmp_path):
    pd.DataFrame({"a": [1.125, "1,250"], "b": [1.125, 2.5]}).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="row 3, column 'a': 1,250 may be"):
        open_table(tmp_path / "t.xlsx").numbers("a")
    table = open_table(tmp_path / "t.xlsx", Spelling(decimal=","))
    assert table.numbers("ab").to_numpy().tolist() == [[1.125, 1.125], [1.25, 2.5]]


def test_a_column_is_read_as_its_cells_are():
    rng, pieces = np.random.default_rng(0), [*"1230.,-+ 'e−٣", "000", "250", "e999"]
    texts = ["".join(rng.choice(pieces, rng.integers(1, 7))).strip() for _ in range(5000)]
    for mark, numbers in column_readings(pd.Series(texts, dtype=TEXT), beside_numbers=True).items():
        assert np.isfinite(numbers).sum() > 500
        np.testing.assert_array_equal(numbers, [readings(text).get(mark, np.nan) for text in texts])
