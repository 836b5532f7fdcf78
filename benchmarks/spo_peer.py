"""PyEPO's side of benchmarks/spo.py, which runs it in an environment without leopt.

As in PyEPO's tutorial: a linear model, Adam at 0.01, batches of 32. Prints a line of JSON for each seed.
"""

import contextlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import pyepo
import torch
from pyepo.model import ort


def main(folder: Path, name: str, seeds: int) -> None:
    def table(part):
        return np.loadtxt(folder / f"{name}_{part}.csv", delimiter=",", skiprows=1)

    torch.set_num_threads(1)
    model = ort.shortestPathModel((5, 5)) if name == "sp" else ort.knapsackModel(table("weights"), [20, 20])
    X = table("x_train")
    costs = table("c_train")
    test = pyepo.data.dataset.optDataset(model, table("x_test"), table("c_test"))
    start = time.process_time()
    history = pyepo.data.dataset.optDataset(model, X, costs)
    labelling = time.process_time() - start
    for seed in range(seeds):
        torch.manual_seed(seed)
        linear = torch.nn.Linear(X.shape[1], costs.shape[1])
        loss = pyepo.func.SPOPlus(model, processes=1)
        optimizer = torch.optim.Adam(linear.parameters(), lr=0.01)
        start = time.process_time()
        for _ in range(10):
            for x, *truth in torch.utils.data.DataLoader(history, batch_size=32, shuffle=True):
                optimizer.zero_grad()
                loss(linear(x), *truth).backward()
                optimizer.step()
        seconds = labelling + time.process_time() - start
        regret = float(pyepo.metric.regret(linear, model, torch.utils.data.DataLoader(test, batch_size=100)))
        found = {"seconds": seconds, "regret": regret, "predicted": linear(test.feats).tolist()}
        print(json.dumps(found), file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
