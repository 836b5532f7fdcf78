"""No output replaces an input, however the model reads it, and no incomplete result replaces a file."""

import json
import os
import sqlite3
import warnings
from contextlib import closing, nullcontext

import numpy as np
import pandas as pd
import pytest

from leopt import Decision, InputError, save
from leopt.cli.inputs import watching
from leopt.cli.saving import write_out
from leopt.core import Layout

DAYS = "fish,[red],heat\n" + "".join(f"{10 + day % 7},{20 + day % 5},{day % 9}\n" for day in range(30))
SOLVE = "solve shop.py --scenarios days.csv"
DECIDE = "decide shop.py days.csv --for days.csv --forecaster residuals"
READERS = {
    "pyarrow": ("data.parquet", "import pyarrow.parquet; pyarrow.parquet.read_table('data.parquet')"),
    "a mapping": ("data.parquet", "import pyarrow; pyarrow.memory_map('data.parquet').close()"),
    "a link": ("data.parquet", "import pandas; pandas.read_parquet('link.parquet')"),
    "a hard link": ("data.parquet", "import pandas; pandas.read_parquet('twin.parquet')"),
    "sqlite": ("data.db", "import sqlite3; sqlite3.connect('data.db').execute('select * from t').fetchall()"),
    "numpy": ("data.npy", "import numpy; numpy.load('data.npy', mmap_mode='r')"),
    "calamine": ("data.xlsx", "import python_calamine; python_calamine.load_workbook('data.xlsx')"),
    "a program": ("data.db", "import subprocess; subprocess.run(['cksum', 'data.db'], check=True)"),
}


@pytest.fixture
def shop(leopt):
    leopt.write("days.csv", DAYS)
    leopt.write("order.json", '{"order": [10, 20]}')
    return leopt


def reading(shop, code):
    shop.write("shop.py", f"{shop.read('shop.py')}\n{code}\n")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def assert_refused(shop, command):
    before = contents(shop.folder)
    assert "is an input" in shop.error(command)
    assert contents(shop.folder) == before


@pytest.mark.parametrize("reader", READERS)
def test_however_the_model_reads_a_file(shop, reader):
    table = pd.DataFrame({"price": [3.0, 4.0]})
    table.to_parquet("data.parquet")
    table.to_excel("data.xlsx")
    np.save("data.npy", table)
    with closing(sqlite3.connect("data.db")) as database:
        table.to_sql("t", database)
    os.symlink("data.parquet", "link.parquet")
    os.link("data.parquet", "twin.parquet")
    name, code = READERS[reader]
    reading(shop, code)
    assert_refused(shop, f"{SOLVE} --out {name}")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (f"{SOLVE} --plot a.svg", "a.svg"),
        ("certify shop.py --scenarios days.csv --out a.json", "a.json"),
        ("certify shop.py --scenarios days.csv --checkpoint a.log", "a.log"),
        ("evaluate shop.py --scenarios days.csv --decision order.json --out a.csv", "a.csv"),
        (f"{DECIDE} --out a.csv", "a.csv"),
        ("compare shop.py days.csv --out a.csv", "a.csv"),
        ("compare shop.py days.csv --report a.html", "a.html"),
        ("export shop.py a.mps --scenarios days.csv", "a.mps"),
        ("export shop.py a.cor --scenarios days.csv", "a.sto"),
        ("export shop.py a.smps --scenarios days.csv", "a.smps"),
    ],
)
def test_whichever_output_names_it(shop, command, name):
    shop.write(name, "the user's data")
    reading(shop, f"import pyarrow; pyarrow.OSFile({name!r}).read()")
    assert_refused(shop, command)


def test_a_sampling_function_may_read_it_later(shop):
    pd.read_csv("days.csv").iloc[:, :2].to_parquet("days.parquet")
    reading(
        shop,
        "import pandas\ndistribution = lambda n, rng: rng.choice(pandas.read_parquet('days.parquet'), n)",
    )
    assert_refused(shop, "solve shop.py --samples 10 --out days.parquet")


def test_an_earlier_output_that_the_model_only_looks_for_is_replaced(shop):
    shop.write("best.json", "old")
    reading(shop, "import os; os.stat('best.json'); os.listdir()")
    shop(f"{SOLVE} --out best.json")
    assert json.loads(shop.read("best.json"))["status"] == "optimal"


def test_access_times_show_a_read_where_there_is_no_inotify(tmp_path):
    path = tmp_path / "data"
    path.write_text("1")
    path.read_text()
    before = path.stat()
    if os.statvfs(tmp_path).f_flag & getattr(os, "ST_NOATIME", 0):
        pytest.skip("this file system records no reads")
    with watching._by_access_time(path) as was_opened:
        assert not was_opened()
        path.read_text()
        assert was_opened()
    assert (path.stat().st_atime_ns, path.stat().st_mtime_ns) == (before.st_atime_ns, before.st_mtime_ns)


@pytest.fixture
def interrupt(monkeypatch):
    """Ctrl-C at the first report of progress that says some work of this task is done."""

    def at(task):
        def report(step):
            if step.task.startswith(task) and step.done:
                raise KeyboardInterrupt

        monkeypatch.setattr("leopt.cli.running.showing_progress", lambda: nullcontext(report))

    return at


@pytest.mark.parametrize("name", ["plan.csv", "plan.json", "plan.csv.gz", "plan.xlsx"])
def test_ctrl_c_saves_the_rows_so_far_beside_the_earlier_plan(shop, interrupt, name):
    shop(f"{DECIDE} --out {name}")
    before = contents(shop.folder)
    interrupt("Deciding")
    for mark in "incomplete", "incomplete-2":
        beside = name.replace(".", f".{mark}.", 1)
        assert beside in shop(f"{DECIDE} --out {name}", status=4).stderr
        assert (shop.folder / beside).stat().st_size
    assert before.items() < contents(shop.folder).items()


def test_ctrl_c_takes_the_name_if_it_is_free(shop, interrupt):
    interrupt("Deciding")
    shop(f"{DECIDE} --out plan.csv", status=4)
    assert 0 < len(pd.read_csv("plan.csv", skip_blank_lines=False).dropna()) < 30


@pytest.mark.parametrize("name", ["best.json", "best.csv"])
def test_a_certificate_that_was_cut_short_replaces_nothing(shop, interrupt, name):
    reading(shop, "distribution = leopt.Normal([50, 80], 5)")
    command = f"certify shop.py --out {name} --plot gap.svg"
    shop(command)
    before = contents(shop.folder)
    shop(f"{command} --time-limit 0", status=4)
    interrupt("Round")
    shop(command, status=4)
    assert before.items() <= contents(shop.folder).items()


@pytest.mark.parametrize(("gap", "is_replaced"), [(float("inf"), False), (None, False), (0.1, True)])
def test_a_time_limit_replaces_a_file_only_if_every_row_has_a_gap(tmp_path, gap, is_replaced):
    path = tmp_path / "plan.json"
    path.write_text("old")
    with warnings.catch_warnings(action="ignore"):
        write_out(path, {"status": ["optimal", "limit"], "gap": [0.0, gap]}, pd.DataFrame)
    assert (path.read_text() != "old") == is_replaced


def test_no_result_replaces_a_checkpoint(shop):
    header = '{"format": 1, "checkpoint": "certify", "notes": null, "inputs": {}}\n'
    shop.write("run.json", header)
    assert "is a checkpoint" in shop.error(f"{SOLVE} --out run.json")
    with pytest.raises(InputError, match="is a checkpoint"):
        save(Decision(Layout(), np.zeros(0)), "run.json")
    assert shop.read("run.json") == header
