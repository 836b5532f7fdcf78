"""How time and memory grow when one dimension of a generated input becomes ten times its usual size.

    python benchmarks/growth.py [TEXT ...] [--memory]

With TEXT, only the cases whose names contain it. To add cases, list a module of them in `MODULES`.
"""

import argparse
import importlib
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

from harness import print_table
from threadpoolctl import threadpool_limits

MODULES = [f"growth_{part}" for part in ("core", "solving", "learning", "decisions", "workflows", "plots")]
"""Each has a list `CASES`."""


class Case(NamedTuple):
    """`prepare(**{dimension: size})` builds an input, and returns the work to time as a function.

    `usual` maps each dimension to its usual size. A row of the table grows one, and keeps the others.
    """

    name: str
    prepare: Callable[..., Callable[[], Any]]
    usual: dict[str, int]


def cpu_seconds(work: Callable[[], Any]) -> float:
    """The least of up to five runs, or of fewer once they have taken a tenth of a second."""
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 0.1:
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return min(seconds)


def peak_megabytes(work: Callable[[], Any]) -> float:
    """Of Python's and NumPy's allocations. Tracing slows the work, so this is a run of its own."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def rows(case: Case, memory: bool):
    work = case.prepare(**case.usual)
    work()  # pays for imports and for loading compiled code
    usual = cpu_seconds(work)
    for dimension, size in case.usual.items():
        larger = case.prepare(**case.usual | {dimension: 10 * size})
        grown = cpu_seconds(larger)
        cells = [f"{size:,} {dimension}", f"{1000 * usual:,.1f}", f"{10 * size:,}", f"{1000 * grown:,.1f}"]
        peaks = [f"{peak_megabytes(one):,.1f}" for one in (work, larger) if memory]
        yield [case.name, *cells, f"{grown / usual:.1f}", *peaks]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", metavar="TEXT")
    parser.add_argument("--memory", action="store_true", help="add peak memory, at four times the run time")
    options = parser.parse_args()
    cases = [case for module in MODULES for case in importlib.import_module(module).CASES]
    cases = [case for case in cases if any(text in case.name for text in options.texts or [""])]
    header = ["Name", "Usual size", "CPU ms", "10x size", "CPU ms", "Ratio"]
    with threadpool_limits(1):
        print_table(
            header + ["Usual MB", "10x MB"] * options.memory,
            (row for case in cases for row in rows(case, options.memory)),
        )


if __name__ == "__main__":
    main()
