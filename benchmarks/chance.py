"""Chance constraints: what they deliver, and how long they take.

python benchmarks/chance.py rates                      solve and Prescriber, on generated demands
python benchmarks/chance.py times                      solve against the textbook program
python benchmarks/chance.py service FILE [--earlier]   a joint service level on a real history

The history, its window and its fits are those of decisions.py.
"""

import argparse
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from decisions import Panel, planners
from harness import print_table
from scipy import stats

import leopt


def stocking(
    products: int, probability: float, approximation: Any = None, labels: Any = None
) -> leopt.Problem:
    stock = cp.Variable(products, name="stock")
    demand = cp.Parameter(products, name="demand")
    chance = leopt.Chance(stock >= demand, probability, approximation=approximation)
    return leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cp.sum(stock))), stock, demand, chance=chance, labels=labels
    )


def exact(sample: np.ndarray, approximation: Any = None) -> np.ndarray:
    return leopt.solve(stocking(sample.shape[1], 0.95, approximation), sample).decision.vector


def calibrated(sample: np.ndarray) -> np.ndarray:
    planner = leopt.Prescriber(stocking(sample.shape[1], 0.95), leopt.Empirical()).fit(None, sample)
    return planner.decide().to_numpy()[0]


def rates() -> Iterator[list[str]]:
    """Independent normal demands, so that a decision's true level and the best stock have closed forms."""
    truth = stats.norm(100, 20)
    for products, count in ((1, 100), (5, 100), (20, 100), (5, 1000)):
        row = [str(products), f"{count:,}"]
        best = truth.ppf(0.95 ** (1 / products)) - truth.mean()
        samples = [truth.rvs((count, products), random_state=seed) for seed in range(20)]
        for decide in (exact, partial(exact, approximation="cvar"), calibrated):
            start = time.process_time()
            stocks = np.array([decide(sample) for sample in samples])
            seconds = (time.process_time() - start) / len(samples)
            level = truth.cdf(stocks).prod(axis=1).mean()
            row.append(f"{level:.1%}, {(stocks.mean() - truth.mean()) / best:.2f}, {1000 * seconds:,.0f} ms")
        yield row


def service(panel: Panel) -> Iterator[list[str]]:
    """The share of periods in which no series ran short, with the default forecaster."""
    problem = stocking(len(panel.series), 0.95, labels={"demand": panel.series})
    stocks = []
    for period, planner in planners(panel, problem):
        stocks.append(planner.decide(panel.coming([period])).to_numpy()[0])
    is_short = panel.y[panel.window] > np.array(stocks) + 1e-6
    yield [str(len(panel.series)), str(len(stocks)), f"{1 - is_short.any(axis=1).mean():.1%}"]


def times() -> Iterator[list[str]]:
    for kind, count, approximation in (
        ("stock", 500, None),
        ("portfolio", 150, None),
        ("portfolio", 5_000, "cvar"),
        ("stock", 5_000, "cvar"),
    ):
        x = cp.Variable(10, nonneg=True, name="x")
        xi = cp.Parameter(10)
        rng = np.random.default_rng(0)
        if kind == "stock":
            values = rng.normal(100, 20, (count, 10))
            cost = cp.sum(x)
            hard = []
            row = x >= xi
            missed = values - x[None]
            most = values.max()
        else:
            means = np.linspace(0.01, 0.1, 10)
            values = rng.normal(means, 1.5 * means, (count, 10))
            cost = -means @ x
            hard = [cp.sum(x) == 1]
            row = xi @ x >= 0
            missed = -(values @ x)[:, None]
            most = -values.min()
        chance = leopt.Chance(row, 0.95, approximation=approximation)
        problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), hard), x, xi, chance=chance)
        start = time.process_time()
        own = leopt.solve(problem, leopt.Scenarios(values)).objective
        middle = time.process_time()
        if approximation:
            excess = cp.Variable((count, 1), nonneg=True)
            level = cp.Variable()
            rows = [missed <= excess + level, level + cp.mean(excess) / 0.05 <= 0]
        else:
            waived = cp.Variable((count, 1), boolean=True)
            rows = [missed <= most * waived, cp.sum(waived) <= 0.05 * count]
        textbook = cp.Problem(cp.Minimize(cost), hard + rows)
        other = textbook.solve(cp.HIGHS, mip_rel_gap=1e-6, time_limit=30.0)
        ratio = (time.process_time() - middle) / (middle - start)
        faster = f"{'over ' * (textbook.status != 'optimal')}{ratio:.1f}x"
        yield [
            kind,
            f"{count:,}",
            approximation or "exact",
            f"{middle - start:.2f}",
            faster,
            f"{own:.6g}",
            f"{other:.6g}",
        ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=["rates", "times", "service"])
    parser.add_argument("file", type=Path, nargs="?", help="a history as Parquet, with time, series and y")
    parser.add_argument("--earlier", action="store_true", help="score the window before the last")
    options = parser.parse_args()
    if options.table == "rates":
        print("A cell has the true level, the safety stock over the best possible, and the CPU time.")
        print_table(["Products", "Rows", "solve", "solve, CVaR", "Prescriber"], rates())
    elif options.table == "service":
        if options.file is None:
            parser.error("service needs the file of a history")
        print_table(["Series", "Periods", "All served"], service(Panel.read(options.file, options.earlier)))
    else:
        print_table(["Model", "Scenarios", "Form", "CPU s", "Faster", "Objective", "Textbook's"], times())
