"""`leopt decide` on a multistage model."""

import pandas as pd
import pytest
from stores import battery, dated, persistent, shop

import leopt

HISTORY = dated({"price": 50 + persistent(120, [0.7], 5), "load": 90 + persistent(120, [0.7], 8, seed=1)})


@pytest.fixture
def shell(leopt):
    shell = leopt
    shell.write("store.py", "from stores import shop\nproblem = shop(2)\n")
    shell.write("battery.py", "from stores import battery\nproblem = battery(2)\n")
    shell.write("market.csv", HISTORY.to_csv(index_label="month"))
    shell.write("sales.csv", HISTORY["load"].rename("demand").to_csv(index_label="month"))
    return shell


@pytest.mark.parametrize(
    ("name", "forecaster"),
    [("auto", None), ("empirical", leopt.Empirical()), ("point", leopt.PointForecast())],
)
def test_it_decides_as_the_library_does(shell, name, forecaster):
    shell.write("next.csv", "month,cost\n1960-02-01,1\n1960-03-01,1.2\n")
    record = shell.json(f"decide store.py sales.csv --for next.csv --known stock=40 --forecaster {name}")
    coming = pd.DataFrame({"cost": [1, 1.2]}, pd.date_range("1960-02", periods=2, freq="MS"))
    plan = leopt.Prescriber(shop(2), forecaster).fit(None, HISTORY["load"]).decide(coming, {"stock": 40})
    assert record["decisions"][0]["order"] == pytest.approx(plan["order"].item())
    assert record["labels"] == {"month": ["1960-02-01"]}


def test_a_tolerance_reaches_the_training(shell):
    record = shell.json("decide store.py sales.csv --known stock=40 --tolerance 0.5")
    plan = leopt.Prescriber(shop(2), tolerance=0.5).fit(None, HISTORY["load"]).decide(known={"stock": 40})
    assert record["decisions"][0]["order"] == pytest.approx(plan["order"].item())
    assert "tolerance" in shell.error("decide store.py sales.csv --tolerance -1")


def test_the_outcome_just_seen(shell):
    assert "--outcome" in shell.error("decide battery.py market.csv")
    shown = shell("decide battery.py market.csv --outcome price=30 --outcome load=80 --out plan.csv").stdout
    plan = leopt.Prescriber(battery(2)).fit(None, HISTORY).decide(outcome=[30, 80])
    assert "as a Markov chain" in shown
    assert pd.read_csv(shell.folder / "plan.csv")["buy"].item() == pytest.approx(plan["buy"].item())


def test_options_that_do_not_apply(shell):
    assert "--outlook does not apply" in shell.error("decide store.py sales.csv --outlook")
    shell.write("shop.csv", "fish,[red]\n1,2\n3,4\n")
    assert "has two stages" in shell.error("decide shop.py shop.csv --outcome demand=3")


def test_a_saved_planner_appends_and_is_played(shell):
    shell.write("old.csv", HISTORY["load"][:-3].rename("demand").to_csv(index_label="month"))
    shell("fit store.py old.csv --out p.leopt")
    record = shell.json("decide p.leopt sales.csv --known stock=40 --layout long")
    planner = leopt.Prescriber(shop(2)).fit(None, HISTORY["load"][:-3]).append(None, HISTORY["load"][-3:])
    assert record["decisions"][0]["quantity"] == pytest.approx(planner.decide(known={"stock": 40}).iloc[0, 0])
    played = leopt.backtest(leopt.Prescriber(shop(2)), None, HISTORY["load"], start=-2, known={"stock": 40})
    record = shell.json("backtest p.leopt sales.csv --start -2 --known stock=40 --out played.csv")
    assert record["total"] == pytest.approx(played.total)
