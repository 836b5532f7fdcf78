"""How often `verify` gives each verdict, and the speed of wait-and-see.

Run as: python benchmarks/information.py [SMPS ...]. Each SMPS model adds a row to the last table.
"""

import sys
import time
from pathlib import Path

import cvxpy as cp
import numpy as np
from harness import print_table
from scipy import stats

import leopt
from leopt.assess.foresight import foresight_values
from leopt.solvers.instance import Settings

SEEDS = range(400)
# Five newsvendors who buy at 1 and pay 4 for each unit short. Each demand is uniform on [0, 100].
OPTIMUM = 437.5
DEMAND = leopt.as_distribution(stats.uniform(np.zeros(5), 100))


def newsvendors():
    order = cp.Variable(5, nonneg=True, name="order")
    demand = cp.Parameter(5, name="demand")
    cost = cp.sum(order + 4 * cp.pos(demand - order))
    return leopt.from_cvxpy(cp.Problem(cp.Minimize(cost)), [order], [demand])


def verdicts(problem):
    for error in (0, 0.005, 0.0101, 0.02):
        predicted = OPTIMUM / (1 + error)
        results = [
            leopt.verify(problem, np.full(5, 75), DEMAND, predicted=predicted, seed=seed) for seed in SEEDS
        ]
        shares = [np.mean([one.verdict == word for one in results]) for word in ("agrees", "disagrees")]
        shares.append(np.mean([one.within_interval for one in results]))
        yield [f"{error:.2%}", *(f"{share:.1%}" for share in shares)]


def speed(path):
    problem, distribution = leopt.read_smps(path)
    outcomes = problem.outcomes(distribution.sample(5000, 0))
    foresight_values(problem, outcomes, Settings())  # loads the kernel
    start = time.process_time()
    foresight_values(problem, outcomes, Settings())
    middle = time.process_time()
    for row in outcomes[:100]:
        leopt.solve(problem, [row])
    ratio = 50 * (time.process_time() - middle) / (middle - start)
    return [Path(path).stem, f"{middle - start:.2f}", f"{ratio:.0f}"]


if __name__ == "__main__":
    print_table(["Error", "Agrees", "Disagrees", "Passes the interval test"], verdicts(newsvendors()))
    print_table(
        ["Model", "CPU seconds for 5,000", "Times faster than a solve each"], map(speed, sys.argv[1:])
    )
