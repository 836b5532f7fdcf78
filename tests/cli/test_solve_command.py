"""`leopt solve`, `leopt evaluate`, and what all the commands share."""

import json
import re
import subprocess
import sys
import time

import pytest
from formats.smps_samples import CORE, write

from leopt import Progress, __version__, read_smps, solve
from leopt.cli import progress

# The best orders are 20 fish and 4 of the other, for a profit of 25 + 6.5.
SCENARIOS = "P,[red],Fish\n0.5,4,10\n0.25,2,20\n0.25,6,30\n"
TABLE = "--scenarios s.csv --weights p"


@pytest.fixture
def shop(leopt):
    leopt.write("s.csv", SCENARIOS)
    (leopt.folder / "smps").mkdir()
    write(leopt.folder / "smps", "INDEP DISCRETE\n B DEMAND 2 0.5\n B DEMAND 4 0.5\n")
    return leopt


def loaded_modules(*arguments):
    run = subprocess.run([sys.executable, "-X", "importtime", "-m", "leopt", *arguments], capture_output=True)
    assert run.returncode == 0
    return {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}


def test_commands_load_only_what_they_need(shop):
    heavy = {"pandas", "cvxpy", "numba", "sklearn"}
    assert not loaded_modules("--help") & {"numpy", "scipy", *heavy}
    assert not loaded_modules("solve", "smps") & heavy


def test_version(leopt):
    assert leopt("--version").stdout == f"leopt {__version__}\n"


def test_demo(leopt):
    demo = leopt.json("demo")
    gain = demo["results"]["auto"]["mean"] - demo["results"]["point forecast"]["mean"]
    assert demo["gain"]["mean"] == pytest.approx(gain)
    assert f"gains {gain:.2f} a day" in " ".join(leopt("demo").stdout.split())
    assert [path.name for path in leopt.folder.glob("*.html")] == ["leopt-demo.html"]  # the same page twice
    assert demo["report"] == str(leopt.folder / "leopt-demo.html")
    assert f"was {round(demo['results']['auto']['mean'], -1):.0f} (95%" in leopt.read("leopt-demo.html")


def test_demo_leaves_a_file_of_the_user_alone(leopt):
    leopt.write("leopt-demo.html", "mine")
    assert leopt("demo").stdout.endswith("The report is in leopt-demo-2.html\n")
    assert leopt.read("leopt-demo.html") == "mine"
    assert "decides best" in leopt.read("leopt-demo-2.html")
    assert "not a page" in leopt.error("demo --report shop.py")


def test_solve_smps(shop):
    result = shop.json("solve smps/shop.tim --method extensive")
    assert (result["format"], result["status"], result["scenarios"]) == (1, "optimal", 2)
    assert result["objective"] == pytest.approx(-3.5)
    assert result["decision"] == pytest.approx({"X1": 3, "X2": 0})
    assert shop.json("solve smps --maximize")["objective"] == pytest.approx(23)


def test_samples_are_those_of_the_api(shop):
    problem, distribution = read_smps("smps")
    expected = solve(problem, distribution.sample(25, rng=7)).objective
    assert shop.json("solve smps --samples 25 --seed 7 --out d.json")["objective"] == expected
    again = shop.json("evaluate smps --decision d.json --samples 25 --seed 7")
    assert again["mean"] == pytest.approx(expected)
    assert again["interval"][0] < expected < again["interval"][1]
    assert "flatters" in again["notes"][0]


def test_weighted_scenarios_and_labels_that_look_like_markup(shop):
    shown = shop(f"solve shop.py {TABLE}").stdout
    assert re.search(r"Objective +31\.5 \(maximized\)", shown)
    assert re.search(r"order\[fish\] +20\norder\[\[red\]\] +4\n", shown)
    assert shop.json("solve shop.py --scenarios s.csv")["objective"] == pytest.approx(31.5)
    assert "not used: P." in shop.json("solve shop.py --scenarios s.csv --weights none")["notes"][0]


def test_known_data(shop):
    result = shop.json(f"solve shop.py {TABLE} --known shelf=12")
    assert (result["decision"], result["known"]) == ({"order": pytest.approx([10, 2])}, {"shelf": 12})


def test_columns_taken_in_order_get_a_note(shop):
    shop.write("t.csv", "a\n4\n")
    assert shop.json("solve smps --scenarios t.csv")["objective"] == pytest.approx(-1)
    shop.write("d.csv", "a,b\n3,0\n")
    assert "a is X1, b is X2" in shop.json("evaluate smps --decision d.csv")["notes"][0]


@pytest.mark.parametrize("name", ["d.json", "d.csv", "d.tsv.gz"])
def test_evaluate_reads_what_solve_saved(shop, name):
    shop(f"solve shop.py {TABLE} --out {name}")
    result = shop.json(f"evaluate shop.py {TABLE} --decision {name}")
    assert result["values"] == pytest.approx([18, 42, 48])
    assert (result["mean"], result["exact"], result["infeasible"]) == (pytest.approx(31.5), True, 0)


@pytest.mark.parametrize("decision", [{"order": [20, 4]}, {"[red]": 4, "fish": 20}])
def test_evaluate_reads_plain_json(shop, decision):
    shop.write("d.json", json.dumps(decision))
    assert re.search(r"Mean +31\.5 \(exact\)", shop(f"evaluate shop.py {TABLE} --decision d.json").stdout)


def test_infeasible_scenarios_are_counted_and_null(shop):
    shop.write("d.json", '{"X1": 3, "X2": 0}')
    shop.write("t.csv", "RHS:DEMAND\n4\n50\n")
    result = shop.json("evaluate smps --decision d.json --scenarios t.csv")
    assert (result["values"], result["mean"], result["infeasible"]) == ([pytest.approx(-1), None], None, 1)
    assert "1, with probability 0.5" in shop("evaluate smps --decision d.json --scenarios t.csv").stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"X1": 3,\n', "line 2: this is not JSON"),
        ('{"X1": 3, "X9": 0}', "the first-stage variables are 'X1', 'X2'"),
        ('{"X1": 3, "X2": null}', "'X2' must be finite"),
        ('{"format": 2, "decision": {}}', "has format 2"),
        ('{"format": 1, "decision": null}', "holds 0 decisions"),
        ('{"format": 1, "decision": {"X1": 3, "X2": 0}, "maximize": true}', "Add --maximize"),
        ("X1,X2\n1,2\n3,4\n", "must be one row"),
    ],
)
def test_bad_decision_files(shop, text, message):
    shop.write("decision", text)
    assert message in shop.error("evaluate smps --decision decision")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("solve nowhere", "no file or folder nowhere"),
        ("solve nowhere.py", "Cannot read nowhere.py"),
        ("solve shop.py", "defines no `distribution`"),
        ("solve smps --samples 0", "at least 1"),
        ("solve smps --samples 5 --scenarios s.csv", "not both"),
        ("solve smps --method magic", "magic"),
        ("solve smps --out smps/shop.sto", "is an input"),
        ("solve smps --out d.xls", "not saved as .xls"),
        (f"solve shop.py {TABLE} --out s.csv", "is an input"),
        (f"solve shop.py {TABLE} --known shelf", "joined by ="),
        (f"solve shop.py {TABLE} --known shelf=wide", "needs a number"),
        (f"solve shop.py {TABLE} --known self=3", "'self' is not a known parameter"),
        ("solve shop.py --scenarios s.csv --weights w", "no column 'w' for --weights"),
    ],
)
def test_bad_input(shop, command, message):
    assert message in shop.error(command)


def test_negative_weights_name_their_row(shop):
    shop.write("s.csv", SCENARIOS.replace("0.5", "-0.5"))
    assert "s.csv: Scenario weights cannot be negative, but row 2" in shop.error(f"solve shop.py {TABLE}")


def test_a_time_limit_stops_a_solve(shop):
    command = "solve smps --samples 5000 --time-limit 0"
    result = shop.json(command, status=4)
    assert (result["status"], result["decision"], result["bound"]) == ("limit", None, None)
    assert "limit, before any decision" in shop(command, status=4).stdout


def test_an_infeasible_model(shop):
    shop.write("smps/shop.cor", CORE.replace("CAP 10", "CAP 1"))
    result = shop.json("solve smps", status=3)
    assert result["error"] == "InfeasibleError"
    assert "CAP" in result["message"]


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("def f():\n    return 1 / 0\nf()", 2, "m.py, line 2:\n    return 1 / 0\nZeroDivisionError"),
        ("x = 1\nx = (", 2, "m.py, line 2:\n    x = (\nSyntaxError"),
        ("import leopt\nleopt.Scenarios([])", 2, "line 2:\n    leopt.Scenarios([])\nScenario values need"),
        ("raise SystemExit", 2, "m.py, line 1"),
        ("raise KeyboardInterrupt", 4, "Interrupted"),
        ("x = 1", 2, "does not define `problem`"),
        ("problem = 1", 2, "`problem` the type int"),
        ("from shop import problem\ndistribution = 1", 2, "`distribution` the type int"),
    ],
)
def test_failures_in_a_model_file(shop, source, status, message):
    shop.write("m.py", source)
    assert message in shop.error("solve m.py", status=status)


def test_a_model_cannot_print_into_the_json(shop):
    shop.write(
        "m.py",
        "import os, leopt\nprint('one')\nos.write(1, b'two')\n"
        "problem, distribution = leopt.read_smps('smps')\n"
        "if __name__ == '__main__':\n    raise SystemExit(9)\n",
    )
    run = subprocess.run([sys.executable, "-m", "leopt", "solve", "m.py", "--json"], capture_output=True)
    assert json.loads(run.stdout)["objective"] == pytest.approx(-3.5)
    assert run.stderr.split() == [b"one", b"two"]


def test_a_long_decision_stays_readable(shop):
    columns = "".join(f" Z{i} COST 1\n" for i in range(150))
    bounds = "".join(f" LO BND Z{i} {i}\n" for i in range(100))
    core = CORE.replace(" Y1 COST", columns + " Y1 COST").replace("ENDATA", bounds + "ENDATA")
    shop.write("smps/shop.cor", core)
    shown = shop("solve smps").stdout
    assert all(re.search(rf"Z{i} +{i}\b", shown) for i in range(1, 100))
    assert "not shown: 52 at 0" in shown
    assert len(shown.splitlines()) < 40


def test_long_work_is_logged_on_standard_error(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.001)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    logged = ""
    with progress.showing_progress() as report:
        report(Progress("solving [red]", 3, None, 1.5, float("-inf")))
        for _ in range(3000):
            if "step 3" in (logged := logged + capsys.readouterr().err):
                break
            time.sleep(0.01)
    assert "Solving [red], step 3, objective 1.5, " in logged


@pytest.mark.parametrize("options", ["--samples many", "--bogus", "extra"])
def test_a_usage_error_is_json_too(shop, options):
    assert options.split()[0] in shop.json(f"solve smps {options}", status=2)["message"]


def test_a_model_file_keeps_its_encoding_and_cannot_move_the_other_paths(shop):
    source = f"# coding: cp1252\n{shop.read('shop.py').replace('fish', 'bœuf')}import os\nos.chdir('smps')\n"
    (shop.folder / "m.py").write_text(source, "cp1252")
    shop.write("s.csv", SCENARIOS.replace("Fish", "bœuf"))
    assert shop.json(f"solve m.py {TABLE}")["objective"] == pytest.approx(31.5)


def test_out_does_not_replace_the_file_that_is_printed_to(shop):
    shop.write("log", "earlier\n")
    with open("log", "a") as log:
        run = subprocess.run([sys.executable, "-m", "leopt", "solve", "smps", "--out", "log"], stderr=log)
    assert run.returncode == 2
    assert shop.read("log").startswith("earlier\nError: Cannot write log")


def test_evaluate_saves_a_table(shop):
    saved = shop(f"solve shop.py {TABLE} --json").stdout
    (shop.folder / "d.json").write_text(saved, "utf-16")  # as PowerShell redirects it
    assert shop.json(f"evaluate shop.py {TABLE} --decision d.json --out v.csv")["notes"] == []
    assert shop.read("v.csv").split() == ["value,weight", "18.0,0.5", "42.0,0.25", "48.0,0.25"]


@pytest.mark.parametrize(
    "making", ["solve p.py --scenarios d.csv", "decide p.py d.csv --forecaster empirical"]
)
def test_a_saved_decision_brings_its_known_data(leopt, making):
    model = leopt.read("shop.py").replace(
        "profit = 3", 'profit = cp.Parameter(nonneg=True, name="price", value=3)'
    )
    leopt.write(
        "p.py", model.replace("value=1000", "value=np.inf").replace("import l", "import numpy as np, l")
    )
    leopt.write("d.csv", "fish,[red]\n4,6\n4,6\n")
    leopt.write("dear.csv", "fish,[red],price\n4,6,9\n")
    leopt(f"{making} --known price=5 --out s.json")
    scoring = "p.py --decision s.json --scenarios"
    assert leopt.json(f"evaluate {scoring} d.csv")["mean"] == pytest.approx(40)
    assert leopt.json(f"evaluate {scoring} d.csv --known price=2")["mean"] == pytest.approx(10)
    assert leopt.json(f"evaluate {scoring} dear.csv")["mean"] == pytest.approx(80)
    assert leopt.json(f"certify {scoring} d.csv")["objective"] == pytest.approx(40)


def test_compile_readies_the_kernel(leopt):
    from leopt.solvers.recourse.kernel.sweep import sweep
    from leopt.solvers.sd import argmax

    assert "ready" in leopt("compile").stdout
    entries = [sweep, *(one for one in vars(argmax).values() if hasattr(one, "signatures"))]
    assert len(entries) > 2
    assert all(one.signatures for one in entries if one.targetoptions.get("nogil"))


def test_a_solve_starts_from_a_saved_decision(shop):
    first = shop.json(f"solve shop.py {TABLE} --out best.json")
    assert shop.json(f"solve shop.py {TABLE} --start best.json")["objective"] == first["objective"]
    shop.write("large.json", '{"order": [900, 900]}')
    assert "start was not used" in shop.json(f"solve shop.py {TABLE} --start large.json")["notes"][0]
    shop.write("other.json", '{"stock": 3}')
    assert "other.json" in shop.error(f"solve shop.py {TABLE} --start other.json")
