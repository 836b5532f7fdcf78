"""Checkpoints that leopt 0.1.0 wrote for the methods with cut models, by `certified` below."""

import shutil
from pathlib import Path

import cvxpy as cp
import pytest

import leopt

STORED = Path(__file__).parent / "stored"
METHODS = {"lshaped": leopt.LShaped(groups=1), "sd": leopt.StochasticDecomposition("loose", 0, 1024)}


def certified(name, checkpoint):
    order = cp.Variable(nonneg=True, name="order")
    demand = cp.Parameter(name="demand")
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(order + 4 * cp.pos(demand - order))), order, demand)
    return leopt.certify(problem, leopt.Uniform(0, 100), method=METHODS[name], seed=0, checkpoint=checkpoint)


@pytest.mark.parametrize("name", METHODS)
def test_a_checkpoint_with_cut_models_resumes_whole(name, tmp_path, monkeypatch):
    stored = STORED / f"{name}.checkpoint"
    assert '"minorant":{"is":"Minorant"' in stored.read_text()
    fresh = certified(name, tmp_path / "new.checkpoint")
    monkeypatch.setattr("leopt.assess.certify.runs.Sampled.run", lambda *given: pytest.fail("Solved again."))
    for path in (shutil.copy(stored, tmp_path), tmp_path / "new.checkpoint"):
        resumed = certified(name, path)
        assert resumed.certified
        assert resumed.compromise.objective == pytest.approx(fresh.compromise.objective, rel=1e-4)
        assert resumed.decision["order"] == pytest.approx(75, abs=0.5)
