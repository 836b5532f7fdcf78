"""Each way of saving a table gives the clean file's decision, or names what is ambiguous."""

import gzip
import os
import runpy
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import leopt as library
from leopt.formats import text
from leopt.formats.tables import grid

ITEMS = ["fish", "[red]"]
GERMAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "index": False}


@pytest.fixture
def days(leopt):
    """Demand depends on the weekday, so a misread date changes the decision."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=43),
            "sky": rng.choice(["fog", "éclairs"], 43),
            "flow": rng.normal(5, 1, 43).round(2),
            "visits": rng.integers(1000, 3000, 43),
        }
    )
    mean = 3 * table["flow"] + table["visits"] / 100 + 5 * table["date"].dt.day_of_week
    table[ITEMS] = rng.poisson(mean.to_numpy()[:, None], (43, 2)) + 0.5
    table[:40].to_csv("history.csv", index=False)
    table[40:].drop(columns=ITEMS).to_csv("next.csv", index=False)
    return table


def decided(leopt, history="history.csv", upcoming="next.csv", options=""):
    result = leopt.json(f"decide shop.py {history} --for {upcoming} --forecaster residuals {options}")
    assert result["calendar"]
    return pd.DataFrame(result["decisions"]).to_numpy()


def workbook(table, name):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame({"Notes": ["From the till"]}).to_excel(book, sheet_name="About", index=False)
        table.to_excel(book, sheet_name="Days", startrow=2, startcol=1, index=False)
        book.sheets["Days"].write(0, 0, "Sales, by day")


def zipped(table, name):
    table.to_csv(name, index=False, compression={"method": "zip", "archive_name": "days.csv"})


def thousands(table, name):
    table.assign(visits=table["visits"].map("{:,}".format).str.replace(",", ".")).to_csv(name, **GERMAN)


def titled(table, name):
    body = (
        table.rename(columns=lambda own: f" {own.upper()} ").to_csv(index=False).replace("\n", ",,\r\n\r\n")
    )
    Path(name).write_bytes(f"\ufeffExport, March\r\n\r\n{body}".encode())


SAVES = {
    "german.csv": thousands,
    "titled.csv": titled,
    "unicode.txt": lambda table, name: table.to_csv(
        name, sep="\t", encoding="utf-16", date_format="%m/%d/%y"
    ),
    "spaces.txt": lambda table, name: table.to_csv(name, sep=" ", index=False),
    "names.csv.gz": lambda table, name: table.to_csv(name, index=False, date_format="%d %B %Y"),
    "offsets.csv": lambda table, name: table.set_index("date").tz_localize("Europe/Berlin").to_csv(name),
    "serial.csv": lambda table, name: table.assign(date=45292 + table.index).to_csv(name, index=False),
    "pandas.csv": lambda table, name: table.to_csv(name, index_label="Unnamed: 0"),
    "rows.csv": lambda table, name: table.set_axis(table.index + 1).to_csv(name, index_label="Row"),
    "days.zip": zipped,
    "book.xlsx": workbook,
    "days.parquet": lambda table, name: table.astype({"sky": "category"}).set_index("date").to_parquet(name),
}


def test_every_save_gives_the_clean_decision(leopt, days):
    clean = decided(leopt)
    for name, save in SAVES.items():
        save(days[:40], name)
        save(days[40:].drop(columns=ITEMS), f"next-{name}")
        assert decided(leopt, name) == pytest.approx(clean), name
        assert decided(leopt, name, f"next-{name}") == pytest.approx(clean), name


def test_every_save_gives_the_clean_solution_and_the_same_frame(leopt, days):
    clean = leopt.json("solve shop.py --scenarios history.csv")
    for name, save in SAVES.items():
        save(days[:40], name)
        assert leopt.json(f"solve shop.py --scenarios {name}")["decision"] == clean["decision"], name
        frame = library.read_table(name).rename(columns=str.lower)[days.columns]
        frame["date"] = frame["date"].dt.tz_localize(None)
        pd.testing.assert_frame_equal(frame, days[:40], check_dtype=False, obj=name)


def test_a_windows_encoding_is_named(leopt, days):
    days[:40].to_csv("old.csv", encoding="cp1252", index=False)
    days[40:].to_csv("new.csv", encoding="utf-8-sig", index=False)
    assert "--encoding cp1252" in leopt.error("decide shop.py old.csv --for new.csv")
    assert decided(leopt, "old.csv", "new.csv", "--encoding cp1252") == pytest.approx(decided(leopt))
    assert decided(leopt, "old.csv", "next.csv", "--encoding cp1252") == pytest.approx(decided(leopt))
    with pytest.raises(library.InputError, match="encoding='cp1252'"):
        library.read_table("old.csv")


def test_a_saved_decision_reads_back_under_another_encoding(leopt):
    leopt.write("shop.py", leopt.read("shop.py").replace('"fish"', '"Früh"'))
    (leopt.folder / "days.csv").write_bytes("Früh;[red]\n1,5;2\n".encode("cp1252"))
    days = "--scenarios days.csv --encoding cp1252"
    leopt(f"solve shop.py {days} --out best.csv")
    assert leopt.json(f"evaluate shop.py {days} --decision best.csv")["mean"] == pytest.approx(7)


def test_a_file_in_the_wrong_place_is_named(leopt, days):
    assert "the model comes first" in leopt.error("decide history.csv shop.py")
    leopt("certify shop.py --scenarios history.csv --tolerance 0.5 --checkpoint run")
    assert "is a checkpoint" in leopt.error("evaluate shop.py --scenarios history.csv --decision run")


def test_decisions_are_shown_by_date_and_not_by_row_number(leopt):
    leopt.write("old.csv", ",day,fish,[red]\n0,2025-01-01,1,2\n1,2025-01-02,2,3\n")
    leopt.write("new.csv", ",day\n2,2025-01-03\n")
    assert "2025-01-03" in leopt("decide shop.py old.csv --for new.csv --forecaster empirical").stdout


@pytest.mark.parametrize("spelled", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y"])
def test_dates_with_two_readings_are_refused_even_in_the_same_order(leopt, days, spelled):
    days[40:].to_csv("short.csv", date_format=spelled)
    message = leopt.error("decide shop.py history.csv --for short.csv")
    assert "line 2, column 'date'" in message
    assert "the day or the month first" in message
    given = decided(leopt, upcoming="short.csv", options=f"--date-format {spelled}")
    assert given == pytest.approx(decided(leopt))
    days[:12].to_csv("short.csv", date_format=spelled)
    assert "the day or the month first" in leopt.error("decide shop.py short.csv --for next.csv")


def test_a_short_year_first_is_not_taken_for_the_day(leopt, days):
    days[:28].to_csv("short.csv", date_format="%y/%m/%d")
    assert "the day or the year first" in leopt.error("decide shop.py short.csv --for next.csv")


def test_sheets_are_named_after_the_file(leopt, days):
    with pd.ExcelWriter("all.xlsx") as book:
        days[40:].drop(columns=ITEMS).to_excel(book, sheet_name="Next", index=False)
        days[:40].to_excel(book, sheet_name="Past", index=False)
    assert "'Next', 'Past'" in leopt.error("decide shop.py all.xlsx --for all.xlsx")
    assert "no sheet 'Soon'" in leopt.error("decide shop.py all.xlsx --for all.xlsx#Soon")
    assert decided(leopt, "all.xlsx", "all.xlsx#next") == pytest.approx(decided(leopt))
    assert "is an input" in leopt.error("decide shop.py all.xlsx#Past --for next.csv --out all.xlsx")
    assert len(library.read_table("all.xlsx", sheet="Next")) == 3


def test_targets_may_come_in_another_kind_of_file(leopt, days):
    days[:40].drop(columns=ITEMS).to_excel("features.xlsx")
    days[:40][["date", *ITEMS]].to_csv("targets.csv", **GERMAN)
    assert decided(leopt, "features.xlsx", options="--targets targets.csv") == pytest.approx(decided(leopt))
    days[1:41][["date", *ITEMS]].to_csv("targets.csv", **GERMAN)
    assert "targets.csv has no row with date" in leopt.error(
        "decide shop.py features.xlsx --for next.csv --targets targets.csv"
    )


def with_word(table, column):
    return table.assign(**{column: table[column].astype(object).mask(table.index == 35, "closed")})


@pytest.mark.parametrize(
    ("name", "place"), [("titled.csv", "titled.csv, line 75"), ("book.xlsx", "book.xlsx#Days, row 39")]
)
def test_a_stray_word_names_the_row_that_the_user_sees(leopt, days, name, place):
    SAVES[name](with_word(days[:40], "visits"), name)
    assert place in leopt.error(f"decide shop.py {name} --for next.csv")
    with pytest.raises(library.InputError, match=f"{place}.*'closed'"):
        library.read_table(name)


@pytest.mark.parametrize("column", ["flow", "visits"])
def test_a_stray_word_in_a_frame_makes_no_categories(days, column):
    problem, X = runpy.run_path("shop.py")["problem"], with_word(days.round({"visits": -3}), column)
    X = X.drop(columns=ITEMS).astype({column: str})
    for fit in (
        library.LocalWeights().fit,
        library.Prescriber(problem, library.Residuals(), time="date").fit,
        lambda X, Y: library.compare(problem, None, X, Y, time="date"),
    ):
        with pytest.raises(library.InputError, match=f"'closed' in column '{column}', row 35"):
            fit(X, days[ITEMS])
    library.LocalWeights().fit(X.astype({column: "category"}), days[ITEMS])


@pytest.mark.parametrize("name", ["Unnamed: 0", "", "id", "Row"])
def test_row_numbers_in_a_frame_are_no_feature(days, name):
    X, forecaster = days[["flow", "visits"]], library.Residuals(LinearRegression())
    numbered, Y = X.assign(**{name: X.index + 1}), days[ITEMS]
    planner = library.Prescriber(runpy.run_path("shop.py")["problem"], forecaster)
    plan = planner.fit(numbered, Y).decide(X[:2])
    assert f"Row labels are not used as features: {name}." in plan.attrs["notes"]
    assert plan.equals(planner.fit(X, Y).decide(X[:2]))
    values = forecaster.fit(numbered, Y).distribution(numbered[:1]).values
    assert values == pytest.approx(forecaster.fit(X, Y).distribution(X[:1]).values)


def test_a_price_index_is_a_feature(leopt, days):
    days.rename(columns={"flow": "index"}).to_csv("index.csv", index=False)
    assert leopt.json("decide shop.py index.csv --for index.csv")["roles"]["index"] == "number"


@pytest.mark.parametrize("name", ["names.csv.gz", "days.zip", "book.xlsx", "days.parquet"])
def test_packed_files_are_refused_past_the_limits_or_if_cut_short(leopt, days, name, monkeypatch):
    SAVES[name](pd.concat([days] * 30), name)
    command, whole = f"solve shop.py --scenarios {name}", Path(name).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(text, "MAX_BYTES", len(whole) + 1)
        assert "once it is unpacked" in leopt.error(command)
    monkeypatch.setattr(grid, "MAX_CELLS", 1000)
    assert "limit of 1,000 cells" in leopt.error(command)
    Path(name).write_bytes(whole[: len(whole) // 2])
    assert f"Cannot read {name}" in leopt.error(command)


def test_a_zip_of_several_files_is_not_guessed_at(leopt, days):
    with zipfile.ZipFile("two.zip", "w") as archive:
        archive.write("history.csv")
        archive.write("next.csv")
    assert "exactly one" in leopt.error("solve shop.py --scenarios two.zip")


@pytest.mark.parametrize("out", ["plan.csv", "plan.tsv", "plan.csv.gz", "plan.xlsx", "plan.parquet"])
def test_what_is_written_reads_back_and_is_no_formula(leopt, days, out):
    leopt.write("shop.py", leopt.read("shop.py").replace('"fish"', '"=1+1"').replace("[red]", "-a;@b"))
    days[ITEMS].set_axis(["=1+1", "-a;@b"], axis=1).div(7).to_csv("s.csv", index=False)
    solved = leopt.json(f"solve shop.py --scenarios s.csv --out {out}")
    assert library.read_table(out).to_numpy().tolist() == [solved["decision"]["order"]]
    scored = leopt.json(f"evaluate shop.py --scenarios s.csv --decision {out}")
    assert scored["mean"] == pytest.approx(solved["objective"])
    if out == "plan.xlsx":
        types = [[cell.data_type for cell in row] for row in openpyxl.load_workbook(out).active]
        assert types == [["s", "s"], ["n", "n"]]
    if out == "plan.csv.gz":
        assert gzip.decompress(Path(out).read_bytes()).startswith(b'"\'=1+1","\'-a;@b"\n')


def test_decide_writes_a_workbook_and_parquet(leopt, days):
    for out in "plan.xlsx", "plan.parquet":
        plan = decided(leopt, options=f"--out {out}")
        table = pd.read_excel(out, engine="openpyxl") if out == "plan.xlsx" else pd.read_parquet(out)
        assert list(pd.to_datetime(table["date"])) == list(days["date"][40:])
        assert table[ITEMS].to_numpy().tolist() == plan.tolist()


@pytest.mark.parametrize("out", ["soft.csv", "hard.csv", "sub/../next.csv", "shop.py", "prices.csv"])
def test_no_spelling_of_an_input_is_overwritten(leopt, days, out):
    leopt.write("prices.csv", "price\n3\n")
    leopt.write("shop.py", leopt.read("shop.py") + "import pandas\npandas.read_csv('prices.csv')\n")
    os.symlink("history.csv", "soft.csv")
    os.link("history.csv", "hard.csv")
    os.mkdir("sub")
    before = Path(out).read_bytes()
    assert "is an input" in leopt.error(f"decide shop.py history.csv --for next.csv --out {out}")
    assert Path(out).read_bytes() == before


def test_meals_and_route_read_workbooks_and_parquet(leopt):
    speeds = pd.DataFrame(60, pd.date_range("2024-03-04", periods=600, freq="5min"), ["1", "2"])
    tables = {
        "edges": pd.DataFrame({"from": [1], "to": [2], "length": [4.125]}),
        "speeds": speeds.reset_index(names="time"),
        "recipes": pd.DataFrame({"name": list("abc"), "ingredients": list("xyz"), "rating": [4.125, 2, 3]}),
    }
    found = []
    for ending, save in ("csv", "to_csv"), ("xlsx", "to_excel"), ("parquet", "to_parquet"):
        for name, table in tables.items():
            getattr(table, save)(f"{name}.{ending}", index=False)
        trip = leopt.json(f"route edges.{ending} speeds.{ending} --from 1 --to 2 --out legs.{ending}")
        plan = leopt.json(f"meals recipes.{ending} --days 2 --out meals.{ending}")
        written = [len(library.read_table(f"{name}.{ending}")) for name in ("legs", "meals")]
        found.append((trip["predicted"], trip["depart"], plan["objective"], written))
    assert found[0] == found[1] == found[2]
