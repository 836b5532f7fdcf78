"""The share of a solve that goes to checking its result.

    python benchmarks/gate.py DATA/smps/storm:1000 ...

The rest is the method's own time and the scaling of the problem.
"""

import argparse
import time

import numpy as np
from contenders import load, parts
from harness import Figures, isolated, print_table

import leopt
from leopt.solvers.gate import attempts

RUNS = 7


def shares(instance: str) -> Figures:
    problem, scenarios = load(instance, seed=0)
    spent = {"method": 0.0, "all": 0.0}

    def timed(name: str, counter: str) -> None:
        function = getattr(attempts.Attempts, name)

        def wrapper(*arguments: object) -> object:
            start = time.perf_counter()
            result = function(*arguments)
            spent[counter] += time.perf_counter() - start
            return result

        setattr(attempts.Attempts, name, wrapper)

    timed("__init__", "all")
    timed("run", "all")
    timed("_run", "method")
    runs = []
    for _ in range(RUNS):
        spent.update(method=0.0, all=0.0)
        seconds = leopt.solve(problem, scenarios).seconds
        runs.append((seconds, (spent["all"] - spent["method"]) / seconds))
    seconds, share = np.median(runs, axis=0)
    return {"seconds": seconds, "share": share}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("instances", nargs="+", metavar="FOLDER[:SAMPLES]")
    rows = []
    for instance in parser.parse_args().instances:
        found = isolated(shares, instance)
        rows.append([parts(instance)[0].name, f"{found['seconds']:.2g} s", f"{found['share']:.1%}"])
    print_table(["Instance", "Solve", "Of which the check"], rows)


if __name__ == "__main__":
    main()
