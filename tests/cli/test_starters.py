"""`leopt new` and `leopt explain`, and the starters' models against direct calculations."""

import html
from itertools import product

import numpy as np
import pandas as pd
import pytest

import leopt
from leopt.examples.starters import battery, replenishment, staffing
from leopt.examples.starters.catalog import STARTERS


@pytest.fixture
def run(request):
    return request.getfixturevalue("leopt")


@pytest.mark.parametrize("name", STARTERS)
def test_the_printed_commands_run(run, name):
    printed = [line.strip() for line in run(f"new {name}").stdout.splitlines() if line.startswith("  leopt")]
    assert printed == list(STARTERS[name].commands)
    assert len(run.read(f"{name}.py").splitlines()) < 40
    decide, explain = (command.removeprefix("leopt ") for command in printed[:2])
    run(decide)
    assert run.read(decide.split()[-1]).splitlines()[0].endswith(",variable,quantity")
    assert name == "battery" or run.read(decide.split()[-1]).splitlines()[1].split(",")[-1].isdigit()
    assert "Limits that bind" in run(explain).stdout
    shown = run(printed[2].removeprefix("leopt "), "--start", -3, "--report", "page.html").stdout
    assert "3 feasible" in shown
    assert " ".join(shown.split()).split(" (")[0].split(":")[0] in html.unescape(run.read("page.html"))
    assert ("These are estimates" in " ".join(shown.split())) == (name == "pricing")


@pytest.mark.parametrize(
    ("dated", "column", "chosen"), [(False, "people", ""), (True, "staff", ""), (True, "people", ":people")]
)
def test_a_roster_lists_only_its_shifts(run, dated, column, chosen):
    run("new staffing")
    calls = pd.read_csv("calls.csv")
    roster = pd.DataFrame({"Start": [8, 8, 12], "length": [8, 4, 8], column: [6, 3, 5]})
    if dated:
        roster = calls[["date"]].drop_duplicates().merge(roster, how="cross")
    roster.assign(**{"agency": 1} if chosen else {}).to_csv("roster.csv", index=False)
    command = "backtest staffing.py calls.csv --time date --keys hour --start -3 --forecaster empirical"
    shown = run(command, "--current", f"roster.csv{chosen}", "--out", "days.csv").stdout
    people = np.repeat([9, 11, 5], 4)
    missed = (calls["calls"].to_numpy().reshape(-1, 12)[-3:] - 12 * people).clip(0).sum(axis=1)
    assert pd.read_csv("days.csv")["current_value"].to_numpy() == pytest.approx(
        11 * 200 + 3 * 115 + 8 * missed
    )
    assert "counts as 0: staff[9,8]" in " ".join(shown.split())


def test_stock_under_another_name_is_not_taken_for_none(run):
    run("new replenishment")
    run.write("mine.csv", run.read("stock.csv").replace("stock", "OnHand"))
    pd.read_csv("sales.csv").merge(pd.read_csv("items.csv")).to_csv("packed.csv", index=False)
    options = "--time week --keys store product --forecaster residuals --known"
    command = f"decide replenishment.py packed.csv {options} mine.csv"
    assert "sets arriving but not stock" in " ".join(run.error(command).split())
    found = run.json(command, "stock=mine.csv:OnHand")  # `pack` never changes, so it needs no --for
    assert found["known"]["stock"] == pd.read_csv("stock.csv")["stock"].tolist()
    assert not any("sets no known" in note for note in found["notes"])
    assert not any(run.json(command, "stock=0")["known"]["stock"])


@pytest.mark.parametrize("keys", ["", "--keys store"])
def test_a_header_of_serial_dates_is_named(run, keys):
    run("new replenishment")
    run.write("wide.csv", "store,45292,45299,45306\nnorth,1,2,3\nsouth,4,5,6\n")
    message = run.error(f"decide replenishment.py wide.csv {keys}")
    assert "45292 would be 2024-01-01" in " ".join(message.split())


def test_nothing_is_overwritten(run):
    run.write("stock.csv", "mine")
    assert "would replace stock.csv" in run.error("new replenishment")
    assert sorted(path.name for path in run.folder.iterdir()) == ["shop.py", "stock.csv"]
    assert run.json("new replenishment", "a b/c")["commands"][0] == "cd 'a b/c'"
    assert "Cannot make the folder" in run.error("new battery stock.csv")
    assert "Choose from replenishment" in run.error("new bakery")
    assert list(run.json("new")["starters"]) == list(STARTERS)


def test_explain_narrows_and_prices_an_override(run):
    run.write("days.csv", "fish,[red]\n" + "".join(f"{day},{2 * day}\n" for day in range(1, 11)))
    command = "explain shop.py days.csv --forecaster empirical"
    found = run.json(command, "--only", "Label=fish", "--override", "fish=8")
    assert found["decisions"] == [
        {"row": 0, "label": "fish", "variable": "order", "quantity": 7, "short": pytest.approx(0.3)}
    ]
    assert found["override"]["cost"] == pytest.approx(1 - 3 * 0.3)
    message = run.error(command, "--known", "shelf=21", "--override", "fish=8", status=3)
    assert "--replan" in " ".join(message.split())


@pytest.mark.parametrize("name", ["plan.csv", "plan.parquet", "plan.json"])
def test_a_long_plan_serves_as_a_decision(run, name):
    run.write("days.csv", "fish,[red]\n" + "3,8\n" * 4)
    run(f"decide shop.py days.csv --forecaster empirical --layout long --out {name}")
    assert run.json(f"evaluate shop.py --scenarios days.csv --decision {name}")["mean"] == pytest.approx(22)


@pytest.mark.parametrize("lead_time", [1, 3])
def test_replenishment_costs_and_moves_as_a_shelf_does(monkeypatch, lead_time):
    monkeypatch.setattr(replenishment, "LEAD_TIME", lead_time)
    rng = np.random.default_rng(lead_time)
    problem = replenishment.problem(pd.DataFrame({"pack": [1, 6]}, ["a", "b"]))
    demand = rng.poisson(6, (30, lead_time + 1, 2))
    known = {"stock": np.array([2.0, 9]), "arriving": rng.integers(8, size=(lead_time, 2))}
    stock = known["stock"]
    lost = 0
    for period, delivery in enumerate([*known["arriving"], [5, 6]]):
        net = stock + delivery - demand[:, period]
        stock = net.clip(0)
        lost += (-net).clip(0)
    found = leopt.evaluate(problem, {"packs": [5, 1]}, demand, known=known)
    np.testing.assert_allclose(found.values, (lost + 0.4 * stock).sum(axis=1))


def test_staffing_finds_the_best_roster(monkeypatch):
    monkeypatch.setattr(staffing, "SHIFTS", {3: 75.0, 2: 55.0})
    calls = np.random.default_rng(0).poisson([30, 45, 20], (20, 3))
    costs = [
        75 * long
        + 55 * (early + late)
        + 8 * (calls - 12 * (long + np.array([early, early + late, late]))).clip(0).sum() / 20
        for long, early, late in product(range(5), repeat=3)
    ]
    assert leopt.solve(staffing.problem(pd.DataFrame(index=[8, 9, 10])), calls).objective == pytest.approx(
        min(costs)
    )


def test_the_battery_buys_low_and_sells_what_is_left_of_it():
    solution = leopt.solve(battery.problem(pd.DataFrame(index=[0, 1])), [[10, 90], [30, 110]])
    assert solution.objective == pytest.approx(0.94**2 * (100 - 8) - 20)
