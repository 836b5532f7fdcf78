"""Results save and load. The files in stored/ have format 1, and every release must read them."""

import json
from pathlib import Path

import numpy as np
import pytest
from parallel.parallel_cases import DEMAND, history, shop
from typer.testing import CliRunner

import leopt
from leopt.cli.app import app

PROBLEM, (X, Y) = shop(), history()
TABLE, STORED = leopt.Scenarios(Y), Path(__file__).parent / "stored"


def results():
    solution = leopt.solve(PROBLEM, TABLE, risk=leopt.CVaR(0.8), known={"oven": 150})
    planner = leopt.Prescriber(PROBLEM, leopt.Residuals()).fit(X, Y)
    return {
        "Decision": solution.decision,
        "Solution": solution,
        "Certificate": leopt.certify(PROBLEM, DEMAND, seed=0),
        "Evaluation": leopt.evaluate(PROBLEM, solution, leopt.Scenarios(Y[:3])),
        "Plan": planner.decide(X[:1], known={"oven": [140]}),
        "Study": leopt.compare(PROBLEM, {"history": leopt.Empirical()}, X[:12], Y[:12], cv=0.25),
        "Backtest": leopt.backtest(planner, X, Y, start=38),
    }


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("saved"), results()
    for kind, result in found.items():
        leopt.save(result, folder / f"{kind.lower()}.json")
    return folder, found


def test_what_is_no_single_decision_is_named(tmp_path):
    plan = leopt.Prescriber(PROBLEM, leopt.Residuals()).fit(X, Y).decide(X[:2])
    leopt.save(plan, path := tmp_path / "plan.json")
    for given, message in (path, "pass leopt.load"), (leopt.load(path), "one row, but it has 2"):
        with pytest.raises(leopt.InputError, match=message):
            leopt.evaluate(PROBLEM, given, TABLE)
    with pytest.raises(leopt.InputError, match="after the result, takes a path"):
        leopt.save(path, plan)


def test_results_come_back_exactly(saved):
    folder, found = saved
    back = {kind: leopt.load(folder / f"{kind.lower()}.json") for kind in found}
    assert [one.kind for one in back.values()] == list(found)
    for name in ("decision", "objective", "risk", "known", "status"):
        assert getattr(back["Solution"], name) == getattr(found["Solution"], name)
        assert getattr(back["Certificate"], name) == getattr(found["Certificate"], name)
    assert np.array_equal(back["Evaluation"].values, found["Evaluation"].values)
    assert back["Plan"].decisions.loc["2024-01-01"].equals(found["Plan"].iloc[0])
    assert (back["Study"].best, back["Backtest"].mean) == ("history", found["Backtest"].mean)
    assert leopt.evaluate(PROBLEM, back["Plan"], TABLE).known == {"oven": 140}
    assert leopt.verify(PROBLEM, back["Solution"], TABLE).within_interval


def assert_same_keys(old, new):
    """At every depth. A later release may add some."""
    if isinstance(old, dict):
        assert old.keys() <= new.keys()
        for name in old.keys() - {"versions"}:
            assert_same_keys(old[name], new[name])
    elif isinstance(old, list):
        assert isinstance(new, list)
        for pair in zip(old, new, strict=False):
            assert_same_keys(*pair)


def test_format_1_opens_whole_and_is_still_what_is_written(saved):
    folder, found = saved
    for name in (f"{kind.lower()}.json" for kind in found):
        old = json.loads((STORED / name).read_text())
        assert old.keys() <= vars(leopt.load(STORED / name)).keys()
        assert_same_keys(old, json.loads((folder / name).read_text()))


def test_stored_files_of_format_1_still_open(saved):
    for kind, result in saved[1].items():
        assert leopt.load(STORED / f"{kind.lower()}.json").kind == kind
        if kind in ("Decision", "Solution", "Certificate", "Plan"):
            old = leopt.evaluate(PROBLEM, leopt.load(STORED / f"{kind.lower()}.json"), TABLE)
            assert old.mean == pytest.approx(leopt.evaluate(PROBLEM, result, TABLE).mean, rel=0.01)
    with pytest.raises(leopt.InputError, match="seed was 0 and is now 1"):
        leopt.certify(PROBLEM, DEMAND, seed=1, checkpoint=STORED / "certify.checkpoint")


@pytest.mark.parametrize("kind", ["Decision", "Solution", "Certificate", "Plan"])
def test_the_command_line_reads_them_by_label(saved, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(
        "from parallel.parallel_cases import shop\nproblem = shop(5, ['wheat', 'rye'])"
    )
    Y.to_csv("days.csv", index=False)
    words = ["evaluate", "model.py", "--scenarios", "days.csv", "--out", "result.json", "--decision"]
    assert CliRunner().invoke(app, [*words, str(saved[0] / f"{kind.lower()}.json")]).exit_code == 0
    assert leopt.load("result.json").values == pytest.approx(
        leopt.evaluate(PROBLEM, saved[1][kind], TABLE).values
    )


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"format": 2}, "format 2.*newer leopt"),
        ({"format": True}, "format True"),
        ([1], "no format number"),
        ({"format": 1, "kind": "Solution", "decision": [1]}, "not as leopt saved it"),
    ],
)
def test_other_files_are_refused(tmp_path, record, message):
    (path := tmp_path / "other.json").write_text(json.dumps(record))
    with pytest.raises(leopt.InputError, match=message):
        leopt.load(path)


def test_other_objects_are_refused(tmp_path):
    with pytest.raises(leopt.InputError, match="not a DataFrame"):
        leopt.save(X, tmp_path / "table.json")
