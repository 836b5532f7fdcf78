"""What `decide` does when no forecaster is named, against demand whose law is known."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from leopt import Prescriber

ITEMS = ["fish", "[red]"]
DECIDE = "decide shop.py history.csv --for next.csv"


def orders(result):
    return pd.DataFrame(result["decisions"]).to_numpy()


@pytest.fixture
def days(leopt):
    """Demand that grows from 100 by 2 a day, for 60 days that are saved out of order, and 2 to come."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"day": pd.date_range("2025-01-01", periods=62), "heat": rng.normal(size=62).round(2)}
    )
    table[ITEMS] = (100 + 2 * np.arange(62)[:, None] + rng.normal(0, 3, (62, 2))).round()
    table[:60].sample(frac=1, random_state=0).to_csv("history.csv", index=False)
    table[60:].drop(columns=ITEMS).to_csv("next.csv", index=False)
    return table


def test_the_default_is_that_of_the_library_and_follows_the_only_dates(leopt, days):
    X = days[["day", "heat"]]
    planner = Prescriber(runpy.run_path("shop.py")["problem"], time="day").fit(X[:60], days[ITEMS][:60])
    result = leopt.json(DECIDE)
    assert_allclose(orders(result), planner.decide(X[60:]))
    assert_allclose(orders(result), [[221, 221], [223, 223]], atol=8)
    assert (result["forecaster"], result["roles"]["day"]) == ("auto", "time")
    shown = " ".join(leopt(DECIDE).stdout.split())
    assert shown.count(result["summary"]) == 1
    assert result["summary"] not in result["notes"]
    assert shown.index("2025-03-03") < shown.index("AutoForecast blends")


@pytest.mark.parametrize("options", ["--drop heat", "--for one.csv"])
def test_one_decision_without_a_date_is_for_the_next_period(leopt, days, options):
    leopt.write("one.csv", "heat\n0\n")
    result = leopt.json(f"decide shop.py history.csv {options}")
    assert_allclose(orders(result), [[221, 221]], atol=8)
    assert "The decision is for 2025-03-02, the period after the history." in result["notes"]


def test_a_long_table_with_numbered_periods_needs_no_coming_rows(leopt, days):
    long = days[:60].assign(week=range(5, 65)).melt("week", ITEMS, "item", "demand")
    long.to_csv("history.csv", index=False)
    result = leopt.json("decide shop.py history.csv --time week --keys item")
    assert_allclose(orders(result), [[221, 221]], atol=8)
    assert any("is for 65," in note for note in result["notes"])


@pytest.mark.parametrize("options", ["", "--time day"])
def test_several_rows_without_dates_are_not_taken_for_the_next_ones(leopt, days, options):
    leopt.write("next.csv", "heat\n0\n0\n")
    result = leopt.json(f"{DECIDE} {options}")
    assert_allclose(orders(result), days[ITEMS][:60].quantile([2 / 3] * 2), atol=12)
    assert "since --for gives no 'day'" in result["notes"][0]


def test_of_two_columns_of_dates_neither_is_taken_for_the_time(leopt, days):
    days["paid"] = days["day"] + pd.Timedelta(days=30)
    days[:60].to_csv("history.csv", index=False)
    result = leopt.json(DECIDE)
    assert (result["roles"]["day"], result["roles"]["paid"]) == ("date", "date")
    assert any("as the time" in note or "--time" in note for note in result["notes"])


@pytest.mark.parametrize(
    "options",
    [
        "--regressor ridge",
        "--calendar auto",
        "--residuals empirical",
        "--scale",
        "--normal",
        "--outliers",
        "--pooling pooled",
    ],
)
def test_an_option_of_a_regression_chooses_residuals(leopt, days, options):
    result = leopt.json(f"{DECIDE} {options}")
    assert result == leopt.json(f"{DECIDE} {options} --forecaster residuals")
    assert result["roles"]["day"] == "date"


def test_other_options_choose_their_forecaster(leopt, days):
    assert leopt.json(f"{DECIDE} --local kernel")["forecaster"].startswith("kernel weights")
    assert "No one forecaster takes all of --scale, --log" in leopt.error(f"{DECIDE} --log --scale")
    assert "--scale does not apply to --forecaster auto" in leopt.error(f"{DECIDE} --forecaster auto --scale")


def test_compare_follows_the_only_dates_if_auto_is_a_candidate(leopt, days):
    result = leopt.json("compare shop.py history.csv --cv 0.1 --candidate auto history")
    assert (result["best"], result["roles"]["day"]) == ("auto", "time")
    assert result["table"][0]["validated"] == pytest.approx(
        2 * days[ITEMS][54:60].sum(axis=1).mean(), rel=0.03
    )


def test_one_decision_with_many_entries_runs_down_several_columns(leopt):
    names = [f"item{number}" for number in range(60)]
    leopt.write(
        "shop.py", leopt.read("shop.py").replace('["fish", "[red]"]', repr(names)).replace("(2,", "(60,")
    )
    pd.DataFrame([range(1, 61)] * 3, columns=names).div(10).to_csv("history.csv", index=False)
    lines = leopt("decide shop.py history.csv --forecaster empirical").stdout.splitlines()
    assert ["item0", "0.1", "item20", "2.1", "item40", "4.1"] in [line.split() for line in lines]
