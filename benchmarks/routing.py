"""The Los Angeles experiment in full, and the time that one trip takes on generated grids.

python benchmarks/routing.py FOLDER [--shortcuts] [--seed 0]
python benchmarks/routing.py --sizes
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import isolated, print_table
from scipy.signal import lfilter

import leopt
from leopt.examples import traffic
from leopt.examples.catalog import EXAMPLES


def los_angeles(folder, seed, shortcuts):
    start = time.process_time()
    drives = traffic.experiment(*EXAMPLES["traffic"].locate([folder]), seed, shortcuts=shortcuts)
    seconds = time.process_time() - start
    table = drives.table
    usual = drives.summary()
    current = drives.summary("current")

    def cell(summary, method, name):
        return "{:.2f} ({:.2f} to {:.2f})".format(*summary.loc[method, [name, f"{name}_low", f"{name}_high"]])

    columns = [(usual, "predicted"), (usual, "realized"), (usual, "saved"), (current, "saved")]
    print_table(
        [
            "Method",
            "Predicted",
            "Realized",
            "Saved against historical",
            "Saved against current",
            "Mean error",
        ],
        (
            [one, *(cell(part, one, name) for part, name in columns), f"{usual.error[one]:.2f}"]
            for one in usual.index
        ),
    )
    realized = table.pivot(index="trip", columns="method", values="realized")
    saved = realized.rsub(realized["historical"], axis=0)
    days = table.groupby("trip")["depart"].first().dt.date
    print(f"\n{drives.finished} trips of {table.distance.mean():.0f} km in {seconds:.0f} s of CPU.")
    print(f"Interpolated readings: {table.interpolated.mean():.1%}. Inside the 90% intervals:")
    print(usual.covered.dropna().round(3).to_string())
    print(f"They are {(table.high - table.low).mean():.1f} minutes wide on average.\nSaved, by day:")
    print(saved.groupby(days).mean().round(2).to_string())
    print(
        pd.DataFrame({"faster": (saved > 1e-6).sum(), "slower": (saved < -1e-6).sum(), "most": saved.max()})
    )
    print("mcts and dijkstra differ on", (realized["mcts"] != realized["dijkstra"]).sum(), "trips.")


def grid(side, days):
    """The edges and generated speeds of a grid that is 15 km wide, with a sensor at each node."""
    nodes = np.arange(side**2).reshape(side, side)
    pairs = np.vstack([np.column_stack([way[:-1].ravel(), way[1:].ravel()]) for way in (nodes, nodes.T)])
    edges = pd.DataFrame(np.vstack([pairs, pairs[:, ::-1]]), columns=["from", "to"]).assign(length=15 / side)
    times = pd.date_range("2024-01-01", periods=288 * days, freq="5min")
    shocks = np.random.default_rng(0).normal(0, 0.1, (len(times), side**2))
    return edges, pd.DataFrame(50 * np.exp(lfilter([1], [1, -0.9], shocks, axis=0)), times)


def one_trip(side, days, method):
    """Between opposite corners."""
    edges, speeds = grid(side, days)
    leopt.route(edges[:1], speeds[:50], 0, side, method=method)  # loads the compiled code
    start = time.process_time()
    trip = leopt.route(edges, speeds, 0, side**2 - 1, speeds.index[-30], method=method)
    return {"seconds": time.process_time() - start, "minutes": trip.realized}


def sizes():
    def row(side, days):
        found = [isolated(one_trip, side, days, method) for method in ("dijkstra", "mcts")]
        cells = [f"{one['seconds']:.1f} s, {one['MB']:.0f} MB, {one['minutes']:.1f} min" for one in found]
        return [f"{side**2:,}", str(days), *cells]

    cases = [(5, 7), (15, 7), (15, 90), (50, 7)]
    print_table(["Sensors", "Days", "dijkstra", "mcts"], (row(*case) for case in cases))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--shortcuts", action="store_true", help="keep the edges that jump over sensors")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", action="store_true")
    options = parser.parse_args()
    if options.sizes == bool(options.folder):
        parser.error("give either FOLDER or --sizes")
    sizes() if options.sizes else los_angeles(options.folder, options.seed, options.shortcuts)
