"""A policy that was saved, or whose training was stopped and resumed, against the one that never was."""

import json
import subprocess
import sys
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import leopt
from leopt.solvers.multistage import checkpoint, storing

FIXTURE = Path(__file__).with_name("policy-format-1.json")
GOODS = [pd.Timestamp("2030-01-01"), ("rye", 2)]
TABLE = leopt.Scenarios(pd.DataFrame([[1, 4], [5, 2], [3, 3]], list("abc"), GOODS), [1, 2, 3])


def shop(periods=4, discount=1.0):
    """Orders come before the demand. Unmet demand is lost, and the rest is carried on."""
    order = cp.Variable(2, nonneg=True, name="order")
    sold = cp.Variable(2, nonneg=True, name="sold")
    stock = cp.Parameter(2, nonneg=True, name="stock")
    demand = cp.Parameter(2, name="demand")
    cost = cp.Parameter(name="cost")
    left = stock + order - sold
    profit = cp.sum(4 * sold - cost * order - 0.25 * left)
    model = cp.Problem(cp.Maximize(profit), [sold <= demand, left >= 0, cp.sum(order) <= 6])
    period = leopt.from_cvxpy(model, [order], [demand], state={stock: left}, labels={"demand": GOODS})
    costs = pd.Series([1, 2.5] * (periods or 2))[:periods]
    return leopt.Multistage(period, periods, discount, known={"stock": 1, "cost": costs})


def behaviour(policy, node=None, on_own_paths=True):
    place = {"period": 2, "known": {"stock": [2, 0.5], "cost": 1}, "node": node}
    simulation = policy.simulate(30, seed=3) if on_own_paths else policy.simulate(np.full((2, 3, 2), 2.5))
    return [
        policy.to_dict() | {"notes": None},
        policy.decide().to_dict(),
        policy.decide(outcome=[2, 4], **place).to_dict(),
        policy.marginal_values(**place).vector.tolist(),
        simulation.to_frame().to_csv(),
    ]


def sampler(n, rng):
    return rng.uniform(1, 5, (n, 2))


CASES = {
    "labelled table": (shop, TABLE, {}),
    "risk": (shop, [TABLE, [[2, 2]], TABLE, TABLE], {"risk": leopt.CVaR(0.5, 0.5)}),
    "endless": (lambda: shop(None, 0.5), TABLE, {}),
    "scipy": (lambda: shop(3), [TABLE, TABLE, {"demand": stats.gamma([2, 3], scale=1.5)}], {}),
    "families": (
        lambda: shop(3),
        [
            leopt.Uniform([1, 2], 5),
            leopt.Independent([leopt.Normal(9, 1), leopt.Scenarios([1, 2])]),
            stats.multivariate_normal([9, 9], [[1, 0.5], [0.5, 1]]),
        ],
        {},
    ),
    "chain": (shop, leopt.MarkovChain({0: TABLE, 1: [6, 1], 2: sampler}, [[0.5, 0.5, 0]] * 3, 0), {}),
    "tree": (shop, leopt.ScenarioTree(np.random.default_rng(0).integers(1, 3, (9, 4, 2))), {}),
}


def train(name, **options):
    model, process, own = CASES[name]
    return leopt.solve(model(), process, **{"tolerance": 0.02, **own, **options})


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_policy_is_the_same(tmp_path, name):
    policy = train(name)
    leopt.save(policy, tmp_path / "policy.json.gz")
    loaded = leopt.load(tmp_path / "policy.json.gz")
    node = 1 if name in ("chain", "tree") else None
    np.testing.assert_equal(behaviour(loaded, node), behaviour(policy, node))
    assert loaded.notes == policy.notes
    assert json.loads(loaded.to_json()).keys() == json.loads(policy.to_json()).keys()
    with pytest.raises(leopt.InputError, match="other values of cost"):
        loaded.decide(known={"cost": 2})


def test_it_needs_neither_the_model_nor_its_library(tmp_path):
    policy = train("labelled table")
    leopt.save(policy, tmp_path / "policy.json")
    code = (
        "import sys, leopt; policy = leopt.load('policy.json'); "
        "print(policy.simulate(9, seed=1).values.tolist(), 'cvxpy' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=tmp_path)
    assert run.stdout == f"{policy.simulate(9, seed=1).values.tolist()} False\n", run.stderr


def test_a_sampling_function_gives_way_to_the_training_sample(tmp_path):
    policy = leopt.solve(shop(3), [TABLE, TABLE, sampler], tolerance=0.02)
    with pytest.warns(UserWarning, match="outcomes that it was trained on"):
        leopt.save(policy, tmp_path / "policy.json")
    loaded = leopt.load(tmp_path / "policy.json")
    np.testing.assert_equal(behaviour(loaded, on_own_paths=False), behaviour(policy, on_own_paths=False))
    assert "trained on" in loaded.notes[-1]
    assert loaded.simulate(2000, seed=0).mean == pytest.approx(policy.objective, rel=0.02)


def test_a_risk_measure_of_ones_own_costs_only_the_marginal_values(tmp_path):
    class Own(leopt.CVaR):
        pass

    policy = train("labelled table", risk=Own(0.5))
    with pytest.warns(UserWarning, match="no marginal values"):
        leopt.save(policy, tmp_path / "policy.json")
    loaded = leopt.load(tmp_path / "policy.json")
    assert loaded.decide() == policy.decide()
    with pytest.raises(leopt.InputError, match="could not be saved"):
        loaded.marginal_values()


def test_a_damaged_file_is_refused(tmp_path):
    (tmp_path / "policy.json").write_text(FIXTURE.read_text().replace('"discount", 1.0', '"discount", 0.9'))
    with pytest.raises(leopt.InputError, match="not as leopt saved it: it fails its checksum"):
        leopt.load(tmp_path / "policy.json")


def test_format_1_still_opens():
    """The file is `train("chain", tolerance=1e-8)`, whose optimum is proved."""
    loaded = leopt.load(FIXTURE)
    policy = train("chain", tolerance=1e-8)
    assert (loaded.status, loaded.objective) == ("optimal", pytest.approx(policy.objective))
    assert loaded.decide().vector == pytest.approx(policy.decision.vector)
    assert loaded.simulate(5000, seed=0).mean == pytest.approx(policy.objective, rel=0.01)


def stop_after(count):
    def watch(step):
        if step.done >= count:
            raise SystemExit  # as a kill, it leaves no time to write

    return watch


@pytest.mark.parametrize("name", ["labelled table", "risk", "endless", "chain"])
def test_a_killed_training_goes_on_as_if_never_stopped(tmp_path, monkeypatch, name):
    monkeypatch.setattr(checkpoint, "_SHARE_AT_RISK", 0)
    monkeypatch.setattr(checkpoint, "_WRITING_SHARE", np.inf)
    whole = train(name)
    path = tmp_path / "training"
    kills = sorted({1, min(whole.iterations // 2, 12)})
    for count in kills:
        with pytest.raises(SystemExit):
            train(name, checkpoint=path, progress=stop_after(count))
    monkeypatch.undo()
    for expected in (range(kills[-1] + 1, whole.iterations + 1), []):
        steps = []
        resumed = train(name, checkpoint=path, progress=steps.append, n_jobs=2)
        assert [step.done for step in steps if step.task == "Training"] == list(expected)
        node = 1 if name == "chain" else None
        found, wanted = behaviour(resumed, node), behaviour(whole, node)
        found[0]["seconds"] = wanted[0]["seconds"]
        np.testing.assert_equal(found, wanted)
        assert resumed.iterates == whole.iterates


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"tolerance": 0.1}, "tolerance was 0.02"),
        ({"risk": leopt.CVaR(0.5)}, "risk differs"),
        ({"known": {"cost": 1}}, "the model differs"),
        ({"known": {"stock": 2}}, "the start differs"),
        ({"distribution": leopt.Scenarios(TABLE.values)}, "the process differs"),
    ],
)
def test_a_checkpoint_refuses_other_inputs(tmp_path, change, message):
    call = {"problem": shop(), "distribution": TABLE, "tolerance": 0.02, "checkpoint": tmp_path / "training"}
    leopt.solve(**call)
    kept = (tmp_path / "training").read_bytes()
    with pytest.raises(leopt.InputError, match=message):
        leopt.solve(**call | change)
    assert (tmp_path / "training").read_bytes() == kept


def test_another_release_starts_again_and_reads_the_cuts(tmp_path, monkeypatch):
    first = train("labelled table", checkpoint=tmp_path / "training")
    leopt.save(first, tmp_path / "policy.json")
    for module in checkpoint, storing:
        monkeypatch.setattr(module, "solver_digest", lambda: "another")
    steps = []
    with pytest.warns(UserWarning, match="starts again"):
        train("labelled table", checkpoint=tmp_path / "training", progress=steps.append)
    assert steps[0].done == 1
    assert leopt.load(tmp_path / "policy.json").decide().vector == pytest.approx(first.decision.vector)


def test_a_learned_process_is_saved_with_its_memory(tmp_path):
    rng = np.random.default_rng(0)
    demand = 20 + signal.lfilter([1], [1, -0.8], rng.normal(size=(80, 2)), axis=0)
    days = pd.DataFrame({"day": pd.date_range("2030-01-01", periods=80)})
    policy = leopt.Prescriber(shop(3), time="day", tolerance=0.02).fit(days, demand).policy()
    assert policy.graph.process.memory.size
    leopt.save(policy, tmp_path / "policy.json")
    loaded = leopt.load(tmp_path / "policy.json")
    assert loaded.simulate(30, seed=0).to_frame().equals(policy.simulate(30, seed=0).to_frame())
    assert loaded.marginal_values() == policy.marginal_values()
