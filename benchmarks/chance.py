"""Chance constraints: true violation rates, and times against the textbook program. All data are generated.

python benchmarks/chance.py rates
python benchmarks/chance.py times
"""

import sys
import time
from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np
from harness import print_table
from scipy import stats

import leopt


def stocking(products: int, probability: float, approximation: Any = None) -> leopt.Problem:
    stock = cp.Variable(products, name="stock")
    demand = cp.Parameter(products, name="demand")
    chance = leopt.Chance(stock >= demand, probability, approximation=approximation)
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cp.sum(stock))), stock, demand, chance=chance)


def rates() -> Iterator[list[str]]:
    """Independent normal demands, so that a decision's true rate has a closed form."""
    for products, count in ((1, 100), (1, 1000), (5, 100), (5, 1000), (20, 100), (20, 1000)):
        row = [str(products), f"{count:,}"]
        for approximation in (None, "cvar"):
            problem = stocking(products, 0.95, approximation)
            found = []
            for seed in range(40):
                sample = leopt.Scenarios(np.random.default_rng(seed).normal(100, 20, (count, products)))
                stock = leopt.solve(problem, sample).decision.vector
                found.append(1 - stats.norm.cdf(stock, 100, 20).prod())
            row += [f"{np.mean(found):.1%}", f"{np.mean(np.array(found) > 0.05):.0%}"]
        yield row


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
    if sys.argv[1:] == ["rates"]:
        print_table(["Products", "Scenarios", "Exact", "Above 5%", "CVaR", "Above 5%"], rates())
    else:
        print_table(["Model", "Scenarios", "Form", "CPU s", "Faster", "Objective", "Textbook's"], times())
