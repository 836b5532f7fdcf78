"""Time `leopt.certify`, and see how compromise decisions vary.

    python benchmarks/certify.py times DATA/smps/storm:0.001 DATA/smps/ssn:0.02 [--jobs 2]
    python benchmarks/certify.py spread DATA/smps/ssn [--seeds 5] [--method lshaped]

An instance is an SMPS folder, with `:TOLERANCE` for `times`. Reading files and loading the kernel are left
out of the times.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from harness import isolated, print_table

import leopt
from leopt.core.distributions.sampling import Stream

TEST_SIZE = 2**15


def time_one(folder: str, tolerance: float, method: str, jobs: int) -> dict[str, Any]:
    problem, distribution = leopt.read_smps(folder)
    leopt.solve(problem, distribution, leopt.StochasticDecomposition(most_observations=16), seed=0)
    start = time.perf_counter()
    certificate = leopt.certify(problem, distribution, tolerance, method=method, seed=0, n_jobs=jobs)
    seconds = time.perf_counter() - start
    return {"seconds": seconds, "figures": vars(certificate) | {"compromise": None}}


def times(options: argparse.Namespace) -> Iterator[list[str]]:
    for folder, _, tolerance in (instance.rpartition(":") for instance in options.instances):
        for method in ("lshaped", "sd"):
            run = isolated(time_one, folder, float(tolerance), method, options.jobs)
            found = argparse.Namespace(**run["figures"])
            yield [
                Path(folder).name,
                f"{100 * float(tolerance):g}%",
                method,
                f"{100 * found.gap:.2g}%" + f" ({found.status})" * (found.status != "certified"),
                " to ".join(f"{limit:,.{2 * (limit < 1e4)}f}" for limit in (found.lower, found.upper)),
                f"{found.samples:,}",
                f"{run['seconds']:.2g} s",
            ]


def spread(options: argparse.Namespace) -> Iterator[list[str]]:
    """Each seed gives ten replications. Costs are on one large Sobol sample, shared by all decisions."""
    for folder in options.instances:
        problem, distribution = leopt.read_smps(folder)
        test = Stream(distribution, "sobol", 12345).take(TEST_SIZE)
        method = "sd" if options.method == "auto" else options.method
        found = [
            leopt.replicate(problem, distribution, 10, method, seed=seed, n_jobs=options.jobs)
            for seed in range(options.seeds)
        ]
        singles = [solution.decision for one in found for solution in one.solutions[:2]]
        for kind, decisions in (("single", singles), ("compromise of ten", [one.decision for one in found])):
            vectors = np.array([decision.vector for decision in decisions])
            costs = [
                leopt.evaluate(problem, decision, test, n_jobs=options.jobs).mean for decision in decisions
            ]
            deviation = np.sqrt(vectors.var(axis=0, ddof=1).sum()) / np.linalg.norm(vectors.mean(axis=0))
            cells = (
                f"{100 * deviation:.2g}%",
                f"{np.mean(costs):.5g}",
                f"{np.std(costs, ddof=1):.2g}",
                f"{max(costs):.5g}",
            )
            yield [Path(folder).name, f"{method}, {kind}", str(len(decisions)), *cells]


TABLES = {
    times: ["Instance", "Tolerance", "Method", "Gap", "Optimum", "Scenarios", "Time"],
    spread: ["Instance", "Decision", "Count", "Its deviation", "Mean cost", "Cost's deviation", "Worst cost"],
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", choices=[table.__name__ for table in TABLES])
    parser.add_argument("instances", nargs="*")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    chosen = parser.parse_args()
    table = next(table for table in TABLES if table.__name__ == chosen.table)
    print_table(TABLES[table], table(chosen))
