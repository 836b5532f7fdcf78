"""Every kind of result exports, saves and loads in the same way."""

import json
import math
from dataclasses import is_dataclass, replace

import numpy as np
import pandas as pd
import pytest
from parallel.parallel_cases import DEMAND, history, shop

import leopt
from leopt.core import Exportable
from leopt.routing import drive

PROBLEM = shop()
X, Y = history()
TABLE = leopt.Scenarios(Y)
EDGES = pd.DataFrame({"from": [1, 2], "to": [2, 3], "length": [10.0, 20.0], "sensor": ["a", "b"]})
SPEEDS = pd.DataFrame({"a": 60.0, "b": 40.0}, pd.date_range("2024-03-04", "2024-03-07", freq="30min"))
TRIPS = pd.DataFrame({"from": 1, "to": 3, "depart": pd.to_datetime(["2024-03-05", "2024-03-06"])})
RECIPES = pd.DataFrame({"name": [f"Dish {i}" for i in range(9)], "ingredients": "4 eggs", "servings": 2})


def solution():
    return leopt.solve(PROBLEM, TABLE, known={"oven": 150})


MAKERS = {
    "Decision": lambda: solution().decision,
    "Solution": solution,
    "Policy": lambda: leopt.solve(leopt.Multistage(PROBLEM, periods=2), TABLE),
    "Evaluation": lambda: leopt.evaluate(PROBLEM, solution(), TABLE),
    "SecondStage": lambda: leopt.second_stage(PROBLEM, solution(), TABLE, row=0),
    "ShadowPrices": lambda: leopt.shadow_prices(PROBLEM, solution(), TABLE),
    "Certificate": lambda: leopt.certify(PROBLEM, DEMAND, seed=0),
    "Compromise": lambda: leopt.replicate(PROBLEM, DEMAND, 3, seed=0),
    "GapBound": lambda: leopt.gap_bound(PROBLEM, solution(), DEMAND, 3, 20, seed=0),
    "Verification": lambda: leopt.verify(
        PROBLEM, leopt.solve(PROBLEM, TABLE, "lshaped"), DEMAND, samples=50, iterates=True
    ),
    "ValueOfInformation": lambda: leopt.value_of_information(PROBLEM, TABLE),
    "Frontier": lambda: leopt.frontier(PROBLEM, TABLE, points=3),
    "Explanation": lambda: leopt.Prescriber(PROBLEM, leopt.Empirical()).fit(X, Y).explain(X[:1]),
    "Study": lambda: leopt.compare(PROBLEM, {"history": leopt.Empirical()}, X[:12], Y[:12], cv=0.25),
    "Backtest": lambda: leopt.backtest(leopt.Prescriber(PROBLEM, leopt.Empirical()), X, Y, start=38),
    "MealPlan": lambda: leopt.plan_meals(RECIPES),
    "Trip": lambda: leopt.route(EDGES, SPEEDS, 1, 3, "2024-03-06 08:00"),
    "Drives": lambda: drive(EDGES, SPEEDS, TRIPS, ["historical"]),
}


def leaves(data):
    if type(data) is dict:
        assert all(type(key) is str for key in data)
        data = list(data.values())
    return [leaf for item in data for leaf in leaves(item)] if type(data) is list else [data]


@pytest.mark.parametrize("kind", MAKERS)
def test_a_result_exports_saves_and_loads(kind, tmp_path):
    result = MAKERS[kind]()
    data = result.to_dict()
    assert {type(leaf) for leaf in leaves(data)} <= {str, int, float, bool, type(None)}

    text = result.to_json(tmp_path / "own.json")
    leopt.save(result, tmp_path / "saved.json")
    assert text == result.to_json() == (tmp_path / "own.json").read_text()
    assert text == (tmp_path / "saved.json").read_text()
    written = json.loads(text, parse_constant=pytest.fail)
    assert (written["format"], written["kind"]) == (1, kind)
    with_nulls = json.loads(json.dumps(data), parse_constant=lambda _: None)
    assert with_nulls.items() <= (written["decision"] if kind == "Decision" else written).items()

    loaded = leopt.load(tmp_path / "saved.json")
    assert loaded.kind == kind
    for name in data:
        own = getattr(result, name, None)
        if isinstance(own, str | int | leopt.Decision) or (isinstance(own, float) and math.isfinite(own)):
            assert getattr(loaded, name) == own

    frame = result.to_frame()
    assert len(frame) > 0
    frame.index = ["changed"] * len(frame)
    assert "changed" not in list(result.to_frame().index)


def test_no_public_result_is_left_out():
    classes = [one for one in map(leopt.__getattr__, leopt.__all__) if isinstance(one, type)]
    assert {one.__name__ for one in classes if is_dataclass(one) and issubclass(one, Exportable)} <= {*MAKERS}


def test_the_tables_hold_the_result_s_own_figures():
    best = solution()
    assert best.to_frame().loc[0, "rye"] == best.decision["rye"]
    assert leopt.evaluate(PROBLEM, best.to_frame(), TABLE).mean == pytest.approx(best.objective)
    assert replace(best, decision=None).to_frame().empty
    scored = MAKERS["Evaluation"]().to_frame()
    assert scored.value @ scored.weight == pytest.approx(best.objective)
    bound = MAKERS["GapBound"]()
    assert bound.to_frame().gap.mean() == pytest.approx(bound.estimate)
    assert list(MAKERS["SecondStage"]().to_frame().loc["scenario", "value"]) == list(Y.iloc[0])
    prices = MAKERS["ShadowPrices"]()
    assert list(prices.to_frame().loc["first", "price"]) == list(prices.first.vector)
    assert MAKERS["Trip"]().to_dict()["legs"][1]["minute"] == pytest.approx(10 + 30)


def test_what_is_not_finite_is_null_but_an_absent_limit(tmp_path):
    odd = replace(solution(), bound=math.inf, gap=math.nan, known={"oven": np.array([1, -math.inf])})
    assert odd.to_dict()["bound"] == math.inf
    odd.to_json(tmp_path / "odd.json.gz")
    loaded = leopt.load(tmp_path / "odd.json.gz")
    assert (loaded.bound, loaded.gap, loaded.known) == (None, None, {"oven": [1, -math.inf]})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("days.CSV", "a,b"),
        ("days.csv.gz", ""),
        ("model.py", "x"),
        ("run.json", '{"format": 1, "checkpoint":'),
    ],
)
def test_a_result_replaces_no_table_model_or_checkpoint(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(leopt.InputError, match=r"not saved as|is a checkpoint"):
        solution().to_json(tmp_path / name)
    assert (tmp_path / name).read_text() == text
