"""A checkpoint of leopt 0.1.0 resumes if, and only if, that release translated the same model rightly."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from parallel import former_cases
from parallel.former_cases import certified, compared, model
from parallel.test_checkpoints import counting

import leopt
from leopt.assess.certify.runs import Sampled
from leopt.selection.compare.scoring import Judge

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored(tmp_path):
    """Copies a file, which must still be the same at the end: a task that was done again would add a line."""
    yield lambda name: shutil.copy(STORED / f"{name}.checkpoint", tmp_path)
    for copy in tmp_path.iterdir():
        assert copy.read_bytes() == (STORED / copy.name).read_bytes()


@pytest.mark.parametrize("name", ["powers", "quadratic"])
def test_certify_resumes_whole(name, stored, monkeypatch):
    fresh = certified(model(name))
    runs = counting(monkeypatch, Sampled, "run")
    resumed = certified(model(name), checkpoint=stored(f"certify_{name}"))
    assert not runs
    assert resumed.certified
    assert resumed.decision.vector == pytest.approx(fresh.decision.vector, abs=0.05)


def test_compare_resumes_whole(stored, monkeypatch):
    fresh = compared(model("powers"))
    attempts = counting(monkeypatch, Judge, "attempt")
    resumed = compared(model("powers"), checkpoint=stored("compare_powers"))
    assert len(attempts) == 1  # one of three folds, as a check
    assert resumed.table.validated.to_dict() == pytest.approx(fresh.table.validated.to_dict(), rel=1e-3)


def test_a_script_with_another_function_of_known_data_resumes(stored):
    # That release's digest holds CVXPY's serial numbers, which only a new process repeats.
    subprocess.run([sys.executable, former_cases.__file__, "exp", stored("certify_exp")], check=True)


@pytest.mark.parametrize(
    ("file", "name", "known"),
    [
        ("small_term", "small_term", 4.0),
        ("odd_power", "odd_power", 4.0),
        ("powers", "powers", 9.0),
        ("powers", "quadratic", 4.0),
    ],
)
def test_a_mistranslated_or_another_model_is_refused(file, name, known, stored):
    with pytest.raises(leopt.InputError, match="the problem, with its known data, differs"):
        certified(model(name, known), checkpoint=stored(f"certify_{file}"))


def test_a_default_comparison_resumes_and_gains_the_automatic_forecaster(tmp_path):
    path = shutil.copy(STORED / "compare_defaults.checkpoint", tmp_path)
    resumed = former_cases.compared_by_default(model("powers"), checkpoint=path)
    assert "auto" in resumed.table.index
    added = Path(path).read_text().removeprefix((STORED / "compare_defaults.checkpoint").read_text())
    assert added.count("Attempt") == 1


def test_a_comparison_that_left_out_rows_observed_in_part_is_done_again(tmp_path):
    path = shutil.copy(STORED / "compare_in_part.checkpoint", tmp_path)
    with pytest.warns(UserWarning, match="done again"):
        resumed = former_cases.compared_in_part(model("powers"), checkpoint=path)
    assert resumed.values.equals(former_cases.compared_in_part(model("powers")).values)
    assert len(resumed.values) == 12
