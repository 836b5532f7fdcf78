import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def history(leopt):
    rng = np.random.default_rng(0)
    sun = rng.normal(size=90)
    table = pd.DataFrame(
        {
            "date": pd.date_range("2024-01-01", periods=90),
            "sun": sun,
            "room": 70 + 10 * (np.arange(90) % 3),
            "fish": 30 + 6 * sun + rng.normal(size=90),
            "[red]": 20 + 4 * sun + rng.normal(size=90),
        }
    )
    table.sample(frac=1, random_state=0).to_csv(leopt.folder / "history.csv", index=False)
    return table


def test_history_alone_is_scored_on_the_last_dates(leopt, history):
    record = leopt.json(
        "compare shop.py history.csv --time date --cv 0.3 --known shelf=room --out table.csv",
        *["--candidate", "history", "mine=residuals:ridge,empirical"],
    )
    demand = history[["fish", "[red]"]]
    order = np.array(list(record["decisions"][1].values())[1:])
    profit = 3 * np.minimum(demand[63:], order).sum(axis=1) - order.sum()
    assert order == pytest.approx(demand[:63].quantile(2 / 3), abs=0.5)
    assert record["trials"]["history"]["rows"]["validated"] == pytest.approx(list(profit))
    assert (record["format"], record["best"], record["tied"]) == (1, "mine", [])
    assert record["known"]["shelf"] == list(history["room"][63:])
    assert list(pd.read_csv(leopt.folder / "table.csv")["candidate"]) == ["mine", "history"]


def test_the_calendar_is_printed_and_can_be_chosen(leopt, history):
    history["fish"] += 20 * (history["date"].dt.day_of_week == 5)
    history.to_csv("history.csv", index=False)
    command = "compare shop.py history.csv --time date --cv 0.2"
    assert "weekday of date" in leopt(f"{command} --candidate point --out auto.json").stdout
    weekly = json.loads(leopt.read("auto.json"))["table"][0]["validated"]
    for candidates in ("--candidate point", ""):
        record = leopt.json(f"{command} {candidates} --calendar none")
        assert record["calendar"] == []
        assert np.mean(record["trials"]["point"]["rows"]["validated"]) < weekly - 2
    assert "none of these" in leopt.error(f"{command} --candidate history --calendar trend")


def test_the_default_set_prints_its_verdict_first(leopt, history):
    text = leopt("compare shop.py history.csv --cv 0.5 --test 0.2 --out study.json").stdout
    record = json.loads(leopt.read("study.json"))
    assert " ".join(text.split()).startswith(record["verdict"])
    assert len(record["table"]) == 6
    assert all(part in " ".join(text.split()) for part in ("[red]", "Time order date", "final test"))


def test_the_report_and_the_terminal_keep_names_as_text(leopt, history):
    names = ["<script>", "$x_{", "[/bold]"]
    specs = [f"{name}=point" for name in names]
    text = leopt("compare shop.py history.csv --cv 0.5 --report page.html --candidate", *specs).stdout
    assert all(f"\n{name} " in text for name in names)
    assert text.endswith("The report is in page.html\n")
    page = leopt.read("page.html")
    assert "<script" not in page
    assert all(part in page for part in ("&lt;script&gt;", "[red]", "give --time date"))


def test_groups_risk_and_series(leopt, history):
    record = leopt.json("compare shop.py history.csv --groups room --cv 3 --candidate point --risk cvar:0.8")
    assert (record["roles"]["room"], record["split"]) == ("group", "3 folds of whole groups")
    profits = sorted(record["trials"]["point"]["rows"]["validated"])
    assert record["table"][0]["validated"] == pytest.approx(np.mean(profits[:18]))
    command = "compare shop.py history.csv --time date --cv 0.2 --candidate history series:smoothing,season=1"
    assert leopt.json(command)["best"] == "series:smoothing,season=1"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--candidate oracle", "must be one of"),
        ("--candidate point:scale", "point takes ols, ridge, forest, not 'scale'"),
        ("--candidate point point", "twice"),
        ("--forecast sun", "needs --candidate given"),
        ("--cv 1", "at least 2"),
        ("--known shelf=space", "space"),
        ("--out history.csv", "history.csv"),
        ("--report history.csv", "is an input"),
        ("--report shop.py", "is an input"),
        ("--report nowhere/page.html", "no folder"),
        ("--report page.html --out ./page.html", "both name"),
    ],
)
def test_bad_options_are_named(leopt, history, options, message):
    assert message in leopt.error(f"compare shop.py history.csv {options}")
