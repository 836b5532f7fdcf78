import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import leopt
from leopt.examples.allocation import (
    Demand,
    allocation_problem,
    experiment,
    generated_instance,
    read_instance,
)
from leopt.examples.allocation.__main__ import main
from leopt.examples.allocation.experiment import SCORE, Size

SMALL = generated_instance(3, 4, seed=1)
RECORD = {"c_z": SMALL.cost, "rho": SMALL.usable, "mu": SMALL.service, "q_w": SMALL.penalty}


def written(folder, record=RECORD):
    path = folder / "instance.json"
    path.write_text(json.dumps(record, default=np.ndarray.tolist))
    return path


@pytest.fixture
def few_settings(monkeypatch):
    monkeypatch.setattr(experiment, "TRAINING_ROWS", {3: (10, 200), 5: (12,)})


def test_the_model_is_the_papers_linear_program(tmp_path):
    demand = np.random.default_rng(0).normal(60, 15, (5, 4))
    each = np.eye(5)
    assigned = np.kron(each, np.kron(np.eye(3), np.ones(4)))
    served = np.kron(each, np.hstack([np.diag(row) for row in SMALL.service]))
    rows = [
        [-np.tile(np.diag(SMALL.usable), (5, 1)), assigned, np.zeros((15, 20))],
        [np.zeros((20, 3)), -served, -np.eye(20)],
    ]
    cost = np.r_[SMALL.cost, np.zeros(60), np.tile(SMALL.penalty, 5) / 5]
    expected = linprog(cost, np.block(rows), np.r_[np.zeros(15), -demand.ravel()]).fun
    problem = allocation_problem(read_instance(written(tmp_path)))
    assert leopt.solve(problem, demand).objective == pytest.approx(expected)


def test_the_generated_instance_resembles_the_authors(data):
    authors, generated = read_instance(data / "er-saa" / "resource_20_30.json"), generated_instance()
    for name, values in vars(authors).items():
        assert getattr(generated, name).shape == values.shape
        assert getattr(generated, name).mean() == pytest.approx(values.mean(), rel=0.15)


@pytest.mark.parametrize("power", [0.5, 1, 2])
def test_the_history_follows_the_true_distribution(power):
    demand = Demand(power, 10)
    X, Y = demand.history(20_000, 1)
    assert X.min() >= 0
    assert (X**2).mean(axis=0) == pytest.approx(np.ones(10), abs=0.05)
    fit = np.linalg.lstsq(np.c_[np.ones(len(X)), X**power], Y)[0]
    assert fit == pytest.approx(np.vstack([demand.intercept, demand.slopes, np.zeros((7, 30))]), abs=0.9)
    errors = Y[:500] - [demand.given(x).mean for x in X[:500]]
    assert (errors.mean(), errors.std()) == pytest.approx((0, 5), abs=0.15)
    assert demand.given(X[0]).sample(500, 0).values.std(axis=0).mean() == pytest.approx(5, abs=0.15)


def test_fewer_features_are_the_first_of_more():
    assert Demand(features=10).features(5, 0) == pytest.approx(Demand(features=100).features(5, 0)[:, :10])


@pytest.mark.usefixtures("few_settings")
def test_residuals_beat_neighbours_and_the_point_forecast_on_linear_demand():
    problem, size = allocation_problem(SMALL), Size(5, 3, 150)
    scores = pd.concat(experiment.replicate(problem, 1, size, 0, number) for number in range(5))
    medians = experiment.medians(scores).loc[3, 1]
    assert medians.loc[200, ["ER-SAA", "J-SAA"]].max() < medians.loc[200, ["kNN-SAA", "point"]].min()
    assert medians.loc[200, "ER-SAA"] < medians.loc[10, "ER-SAA"]
    assert (scores[SCORE] >= 100 * (scores["cost"] / scores["optimum"] - 1)).all()


@pytest.mark.usefixtures("few_settings")
def test_the_command_prints_the_medians_of_the_scores_that_it_saves(tmp_path, capsys):
    size = ["--replications", "2", "--batches", "2", "--batch-size", "10"]
    assert main([str(written(tmp_path)), *size, "--out", str(tmp_path / "out")]) == 0
    scores, printed = pd.read_csv(tmp_path / "out" / "scores.csv"), capsys.readouterr()
    assert len(scores) == 2 * 3 * 3 * 4
    assert scores["optimum"].nunique() == 2 * 3
    last = scores.query("features == 5 and p == 2 and method == 'point'")[SCORE].median()
    assert f"{last:.2f}\n\nSaved" in printed.out
    assert "Replication 2 of 2" in printed.err
    assert (tmp_path / "out" / "scores.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("few_settings")
def test_ctrl_c_keeps_the_finished_replications(tmp_path, monkeypatch, capsys):
    replicate = experiment.replicate

    def interrupted(*arguments):
        if arguments[-1] == 1:
            raise KeyboardInterrupt
        return replicate(*arguments)

    monkeypatch.setattr(experiment, "replicate", interrupted)
    assert main([str(written(tmp_path)), "--batch-size", "5", "--out", str(tmp_path)]) == 4
    assert "over 1 replication" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "scores.incomplete.csv")["replication"]) == {0}
    assert not (tmp_path / "scores.csv").exists()


@pytest.mark.parametrize(
    ("record", "options", "message"),
    [
        ([], [], "keys c_z"),
        ({**RECORD, "rho": [1]}, [], "shapes"),
        ({**RECORD, "q_w": [1, 2, 3, "many"]}, [], "q_w must be finite"),
        (None, [], "Cannot read"),
        (RECORD, ["--batches", "1"], "2 batches"),
        (RECORD, ["--seed", "-1"], "seed must be"),
    ],
)
def test_bad_input_exits_with_its_cause(tmp_path, capsys, record, options, message):
    path = tmp_path / "absent.json" if record is None else written(tmp_path, record)
    with pytest.raises(SystemExit, match="2"):
        main([str(path), *options, "--out", str(tmp_path)])
    assert message in capsys.readouterr().err
