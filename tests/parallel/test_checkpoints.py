"""A run that is stopped resumes to the same result, and a checkpoint from other inputs is left alone."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from parallel import parallel_cases
from parallel.parallel_cases import DEMAND, findings, history, shop
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import leopt
from leopt.assess.certify.runs import Sampled
from leopt.runtime.fingerprint import fingerprint
from leopt.selection.compare.scoring import Judge

PROBLEM, (X, Y) = shop(), history()


def candidates(alpha=1.0, power=2):
    squares = FunctionTransformer(lambda table: table**power)
    return {"history": leopt.Empirical(), "ridge": leopt.Residuals(make_pipeline(squares, Ridge(alpha)))}


def counting(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(1) or method(*arguments))
    return calls


def stop_at(task, done):
    def interrupt(step):
        if step.task.startswith(task) and step.done == done:
            raise KeyboardInterrupt

    return interrupt


@pytest.mark.parametrize(
    "options",
    [{"method": "lshaped", "risk": leopt.CVaR(0.8)}, {"method": leopt.StochasticDecomposition("loose")}],
    ids=str,
)
def test_certify_resumes_from_a_file_cut_anywhere_even_without_a_seed(tmp_path, monkeypatch, options):
    path, calls = tmp_path / "run.checkpoint", counting(monkeypatch, Sampled, "run")
    whole = findings(leopt.certify(PROBLEM, DEMAND, 0.02, checkpoint=path, **options))
    data, total = path.read_bytes(), len(calls)
    for end in [*np.random.default_rng(0).integers(data.index(b"\n") + 1, len(data), 2), len(data) - 2]:
        path.write_bytes(data[:end])
        for missing in (total - data[: end + 1].count(b"]\n"), 0):
            calls.clear()
            assert findings(leopt.certify(PROBLEM, DEMAND, 0.02, checkpoint=path, **options)) == whole
            assert len(calls) == missing


def test_a_run_that_was_stopped_is_not_kept_as_finished(tmp_path):
    options = {"seed": 0, "checkpoint": tmp_path / "run.checkpoint"}
    assert leopt.certify(PROBLEM, DEMAND, time_limit=0, **options).status == "limit"
    assert leopt.certify(PROBLEM, DEMAND, progress=stop_at("Round", 5), **options).status == "interrupted"
    resumed = leopt.certify(PROBLEM, DEMAND, n_jobs=2, **options)
    assert findings(resumed) == findings(leopt.certify(PROBLEM, DEMAND, seed=0))
    for line in filter(None, options["checkpoint"].read_text().splitlines()):
        assert json.loads(line, parse_constant=pytest.fail)


def test_compare_resumes_after_its_process_is_killed(tmp_path, monkeypatch):
    script = """import os, signal, leopt
from parallel.test_checkpoints import PROBLEM, X, Y, candidates
kill = lambda step: step.done == 3 and os.kill(os.getpid(), signal.SIGKILL)
leopt.compare(PROBLEM, candidates(), X, Y, cv=3, checkpoint="run.checkpoint", progress=kill)
"""
    monkeypatch.chdir(tmp_path)
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1]), "PYTHONHASHSEED": "7"}
    assert subprocess.run([sys.executable, "-c", script], env=env).returncode == -signal.SIGKILL
    calls = counting(monkeypatch, Judge, "attempt")
    resumed = leopt.compare(PROBLEM, candidates(), X, Y, cv=3, checkpoint="run.checkpoint", n_jobs=2)
    assert len(calls) == 3
    assert findings(resumed) == findings(leopt.compare(PROBLEM, candidates(), X, Y, cv=3))


def assert_refused(path, call, changes):
    before = path.read_bytes()
    for message, change in changes.items():
        with pytest.raises(leopt.InputError, match=message):
            call(**change)
    assert path.read_bytes() == before


def test_certify_refuses_other_inputs(tmp_path):
    def call(**change):
        given = {"problem": shop(), "distribution": stats.norm([100, 60], 20), "seed": 0}
        return leopt.certify(**given | change, checkpoint=tmp_path / "run", time_limit=0)

    assert call().status == call().status == "limit"
    changes = {
        ": the problem, with its known data, differs. ": {"problem": shop(price=5.01)},
        "the problem": {"known": {"oven": 171}},
        ": the distribution differs. ": {"distribution": stats.norm([100, 60], 20.001)},
        ": seed was 0 and is now 1. ": {"seed": 1},
        "seed was 0 and is now None": {"seed": None},
        "tolerance was 0.01 and is now 0.02": {"tolerance": 0.02},
        "method differs": {"method": "sd"},
        "risk differs": {"risk": leopt.CVaR(0.9)},
        "decision differs": {"decision": [1, 1]},
    }
    assert_refused(tmp_path / "run", call, changes)


def test_compare_refuses_other_inputs(tmp_path):
    def call(**change):
        given = {"candidates": candidates(), "X": X, "Y": Y, "cv": 2}
        return leopt.compare(PROBLEM, **given | change, checkpoint=tmp_path / "run")

    assert findings(call()) == findings(call())
    changes = {
        ": the candidate 'ridge' differs. ": {"candidates": candidates(alpha=2)},
        "'ridge' differs": {"candidates": candidates(power=3)},
        "'ridge' is missing": {"candidates": {"history": leopt.Empirical()}},
        ": X differs. ": {"X": X.mask(X.max() == X, 0.0)},
        ": Y differs. ": {"Y": Y + 1e-9},
        "the split": {"cv": 3},
        "known differs": {"known": {"oven": 100}},
    }
    assert_refused(tmp_path / "run", call, changes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a checkpoint"),
        (b"day,sales\n1,2\n", "not a checkpoint"),
        (b"\x80\x04\xff", "not a checkpoint"),
        (b'{"format": 1, "checkpoint": "compare", "inputs": {}}', "not a checkpoint of certify"),
        (b'{"format": 2, "checkpoint": "certify"}', "A newer leopt"),
    ],
)
def test_other_files_are_left_alone(tmp_path, content, message):
    (path := tmp_path / "file").write_bytes(content)
    assert_refused(path, lambda: leopt.certify(PROBLEM, DEMAND, checkpoint=path), {message: {}})


def test_fingerprints_tell_values_apart_but_ignore_caches():
    values = [
        None,
        0,
        0.0,
        "0",
        [0],
        [[0]],
        [0, 0],
        {0: 1},
        np.zeros(1),
        np.zeros((1, 1)),
        X,
        X.T,
        abs,
        np.log,
    ]
    values += [np.exp, lambda x: x + 1, lambda x: x + 2, X.index, X.index.tz_localize("UTC"), X.astype(str)]
    assert len(set(map(fingerprint, values))) == len(values)
    leopt.solve(PROBLEM, leopt.Scenarios(Y))
    assert fingerprint(PROBLEM) == fingerprint(shop())


FACTORS, SETTINGS = [1.0], {"shift": 0.0}


@pytest.mark.parametrize("change", ["list", "dict", "object", "class", "module"])
def test_compare_refuses_a_change_in_what_the_users_code_reads(tmp_path, monkeypatch, change):
    class Options:
        _sizes = [1.0]  # noqa: RUF012

    def moved(table):
        return (
            table * FACTORS[0] * options._sizes[0] * options.scale + SETTINGS["shift"] + parallel_cases.SHIFT
        )

    def call():
        regressor = make_pipeline(FunctionTransformer(moved), Ridge())
        return leopt.compare(
            PROBLEM, [leopt.PointForecast(regressor)], X, Y, cv=2, checkpoint=tmp_path / "run"
        )

    options = Options()
    options.scale = 1.0
    monkeypatch.setattr(parallel_cases, "SHIFT", 0.0, raising=False)
    assert findings(call()) == findings(call())
    {
        "list": lambda: monkeypatch.setitem(globals(), "FACTORS", [2.0]),
        "dict": lambda: monkeypatch.setitem(SETTINGS, "shift", 1.0),
        "object": lambda: setattr(options, "scale", 2.0),
        "class": lambda: Options._sizes.insert(0, 2.0),
        "module": lambda: setattr(parallel_cases, "SHIFT", 1.0),
    }[change]()
    assert_refused(tmp_path / "run", call, {"'PointForecast' differs": {}})
