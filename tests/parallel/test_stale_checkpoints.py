"""What the user's code reads may change between runs. A resumed run then gives what a fresh one does."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from parallel.parallel_cases import DEMAND, Rule, findings, history, shop
from parallel.test_checkpoints import counting
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import leopt
from leopt.assess.certify.runs import Sampled, Task
from leopt.selection.compare.scoring import Judge
from leopt.solvers.instance import Settings

PROBLEM = shop()
X, Y = (table[:18] for table in history())
STORED = Path(__file__).parent / "stored"
FORMER_FOLDS = leopt.DateSplit(3, start=0)
REDONE = "does not come out the same today"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("factor.txt").write_text("1")


def compared(candidate, cv=3, **options):
    return leopt.compare(PROBLEM, {"rule": candidate, "residuals": leopt.Residuals()}, X, Y, cv=cv, **options)


def corrected(table):
    return table + pd.read_parquet("corrections.parquet").loc[table.index].to_numpy()


@pytest.mark.parametrize("row", [0, 9, 17])
def test_a_change_to_one_row_of_a_file_redoes_that_candidate_alone(row, monkeypatch):
    candidate = leopt.PointForecast(make_pipeline(FunctionTransformer(corrected), Ridge()))
    corrections = 0 * X
    corrections.to_parquet("corrections.parquet")
    before = findings(compared(candidate, checkpoint="run"))
    corrections.iloc[row] = 0.01
    corrections.to_parquet("corrections.parquet")
    fresh = findings(compared(candidate))
    calls = counting(monkeypatch, Judge, "attempt")
    with pytest.warns(UserWarning, match=REDONE):
        assert findings(compared(candidate, checkpoint="run")) == fresh != before
    assert len(calls) == 3
    assert findings(compared(candidate, checkpoint="run")) == fresh
    assert len(calls) == 3


def test_what_a_frozen_model_has_learned_counts():
    def candidate(factor):
        return leopt.PointForecast(FrozenEstimator(Ridge().fit(X, factor * Y)))

    compared(candidate(1.0), checkpoint="run")
    with pytest.warns(UserWarning, match=REDONE):
        resumed = compared(candidate(0.5), checkpoint="run")
    assert findings(resumed) == findings(compared(candidate(0.5)))


def test_certify_notices_a_change_in_any_draw_that_it_used(monkeypatch):
    def demand(n, rng):
        drawn = rng.normal([100, 60], 20, (n, 2))
        # The sample in the file's header has no spawn key, so only the tasks' own draws show the change.
        return (
            drawn * float(Path("factor.txt").read_text()) if rng.bit_generator.seed_seq.spawn_key else drawn
        )

    def certified(**options):
        return findings(leopt.certify(PROBLEM, demand, 0.05, seed=0, **options))

    before = certified(checkpoint="run")
    calls = counting(monkeypatch, Sampled, "run")
    assert certified(checkpoint="run") == before
    assert not calls
    Path("factor.txt").write_text("0.8")
    with pytest.warns(UserWarning, match=REDONE):
        assert certified(checkpoint="run") == certified() != before


def test_the_scenarios_that_are_drawn_again_are_those_that_sd_used():
    batches = []

    def demand(n, rng):
        batches.append(rng.normal([100, 60], 20, (n, 2)))
        return batches[-1]

    distribution = leopt.as_distribution(demand)
    assert distribution.dimension == 2
    sampled = Sampled(PROBLEM.given(), distribution, "independent", None, [1])
    task = Task(leopt.StochasticDecomposition("loose"), 0, 1e-3)
    batches.clear()
    (run,) = sampled.run((task, 5), Settings())
    used = np.vstack(batches)[: run.solution.scenarios]
    assert np.array_equal(sampled.drawn(task, 5, run.solution), used)


def test_checkpoints_of_the_first_release_resume_whole_and_stay_as_they_are(monkeypatch):
    for name in "certify", "compare":
        shutil.copy(STORED / f"{name}.checkpoint", name)
    fresh = compared(Rule(), FORMER_FOLDS)
    runs = counting(monkeypatch, Sampled, "run")
    attempts = counting(monkeypatch, Judge, "attempt")
    with warnings.catch_warnings(action="error"):
        assert leopt.certify(PROBLEM, DEMAND, seed=0, checkpoint="certify").certified
        resumed = compared(Rule(), checkpoint="compare")
    assert resumed.table.validated.to_dict() == pytest.approx(fresh.table.validated.to_dict(), rel=1e-4)
    assert not runs
    assert len(attempts) == 2  # one of each candidate's three folds, as a check
    for name in "certify", "compare":
        assert Path(name).read_bytes() == (STORED / f"{name}.checkpoint").read_bytes()


def test_a_stale_checkpoint_of_the_first_release_is_noticed_even_after_a_stop():
    def interrupt(step):
        if step.done == 5:
            raise KeyboardInterrupt

    shutil.copy(STORED / "compare.checkpoint", "run")
    Path("factor.txt").write_text("0.5")
    with pytest.warns(UserWarning, match=REDONE), pytest.raises(KeyboardInterrupt):
        compared(Rule(), checkpoint="run", progress=interrupt)
    with warnings.catch_warnings(action="ignore"):
        resumed = compared(Rule(), checkpoint="run")
    assert resumed.table.validated["rule"] == pytest.approx(
        compared(Rule(), FORMER_FOLDS).table.validated["rule"]
    )
