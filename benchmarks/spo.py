"""SPORegressor beside PyEPO's SPO+, on PyEPO's generated shortest path and knapsack data.

python benchmarks/spo.py DATA/spo PEER_PYTHON [--seeds 10]

PEER_PYTHON has pyepo, ortools and torch. OR-Tools can clash with highspy, so it needs its own environment.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd
from harness import isolated, print_table
from sklearn.linear_model import LinearRegression

import leopt

NAMES = {"sp": "Shortest path", "ks": "Knapsack"}


def load(folder, name):
    """The problem, the history, and the test rows."""
    X, costs, *test = (pd.read_csv(folder / f"{name}_{a}_{b}.csv") for b in ("train", "test") for a in "xc")
    cost = cp.Parameter(costs.shape[1])
    x = cp.Variable(costs.shape[1], boolean=name == "ks")
    if name == "ks":
        model = cp.Problem(
            cp.Maximize(cost @ x), [pd.read_csv(folder / "ks_weights.csv").to_numpy() @ x <= 20]
        )
    else:
        node = np.eye(25)
        (tails, heads) = np.array([arc.split("-") for arc in costs.columns], int).T
        flow = (node[tails] - node[heads]).T @ x == node[0] - node[24]
        model = cp.Problem(cp.Minimize(cost @ x), [flow, x >= 0, x <= 1])
    return leopt.from_cvxpy(model, [x], [cost]), (X, costs), test


def ours(folder, name, seeds, peer):
    problem, history, (X, costs) = load(folder, name)
    target = np.mean([leopt.regret(problem, run["predicted"], costs) for run in peer])
    squares = leopt.regret(problem, LinearRegression().fit(*history).predict(X), costs)

    def trained(**options):
        runs = []
        for seed in range(seeds):
            start = time.process_time()
            model = leopt.SPORegressor(problem, seed=seed, **options).fit(*history)
            runs.append((time.process_time() - start, -model.score(X, costs)))
        return np.array(runs).T

    rows = {"leopt, defaults": trained()}
    for epochs in range(1, 11):
        if (runs := trained(epochs=epochs))[1].mean() <= target:
            rows[f"leopt, epochs={epochs}: the first to reach PyEPO"] = runs
            break
    if problem.has_integers:
        rows["leopt, relax=True"] = trained(relax=True)
    return {"rows": rows, "squares": squares, "target": target}


def lines(folder, python, seeds):
    for name, title in NAMES.items():
        command = [python, Path(__file__).with_name("spo_peer.py"), folder, name, str(seeds)]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peer = [json.loads(line) for line in output.splitlines()]
        found = isolated(ours, folder, name, seeds, peer)
        theirs = np.array([[run["seconds"], run["regret"]] for run in peer]).T
        if abs(found["target"] - theirs[1].mean()) > 1e-4:
            raise SystemExit(
                f"leopt and PyEPO disagree on PyEPO's regret: {found['target']}, {theirs[1].mean()}"
            )
        yield title, "Least squares", "", "", f"{found['squares']:.4f}"
        for who, (seconds, regrets) in {"PyEPO, ten epochs": theirs, **found["rows"]}.items():
            spread = f"{regrets.mean():.4f} ({regrets.min():.4f} to {regrets.max():.4f})"
            yield "", who, f"{seconds.mean():.3g} s", f"{theirs[0].mean() / seconds.mean():.1f}x", spread


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("python")
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    header = ["Problem", "Training", "CPU time", "Speed-up", "Test regret: mean (range)"]
    print_table(header, lines(given.folder, given.python, given.seeds))
