"""How time and memory grow with the scenarios, and what a second core gains.

    python benchmarks/scaling.py DATA [--parts growth memory evaluate cores] [--shrink 10]

Each figure comes from a fresh process, with the kernel loaded. Times are wall times, so use an idle machine.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

from contenders import load, load_kernel, run_leopt
from harness import Figures, limited, print_table, timed

import leopt

Measure = Callable[..., Figures]
"""Runs a task on a named instance with about so many samples."""
Rows = Iterator[list[str]]


def time_evaluate(instance: str, seed: int) -> Figures:
    problem, scenarios = load(instance, seed)
    load_kernel(problem, scenarios)
    decision = leopt.solve(problem, scenarios.sample(200, seed)).decision
    _, seconds = timed(lambda: leopt.evaluate(problem, decision, scenarios))
    return {"seconds": seconds, "table MB": scenarios.values.nbytes / 2**20}


def _cells(one: Figures) -> list[str]:
    return [f"{one['scenarios']:,}", f"{one['seconds']:.3g} s"]


def growth(measure: Measure) -> Rows:
    yield ["Instance", "Scenarios", "Time", "Scenarios", "Time", "Ratio"]
    for name, samples in {
        "lands3": 10_000,
        "gbd": 10_000,
        "20term": 1000,
        "ssn": 1000,
        "storm": 1000,
    }.items():
        small, large = (measure(run_leopt, name, factor * samples) for factor in (1, 10))
        yield [name, *_cells(small), *_cells(large), f"{large['seconds'] / small['seconds']:.1f}x"]


def memory(measure: Measure) -> Rows:
    yield ["Instance", "Scenarios", "Time", "Peak memory"]
    for name, samples in {"ssn": 20_000, "storm": 10_000}.items():
        one = measure(run_leopt, name, samples)
        yield [name, *_cells(one), f"{one['MB']:,.0f} MB"]


def evaluate(measure: Measure) -> Rows:
    yield ["`evaluate` on", "Scenarios", "Time", "Their table", "The result", "Added by the call", "Peak"]
    for name in ("lands3", "sgsc"):
        for samples in (100_000, 1_000_000):
            one = measure(time_evaluate, name, samples)
            sizes = one["table MB"], 8 * one["scenarios"] / 2**20, one["added MB"], one["MB"]
            yield [name, *_cells(one), *(f"{size:.1f} MB" for size in sizes)]


def cores(measure: Measure) -> Rows:
    yield ["Instance", "Scenarios", "One core", "Two cores", "Speed-up", "Optimum and decision"]
    for name, samples in {"20term": 10_000, "ssn": 10_000, "storm": 10_000, "ssn_rc4": 5000}.items():
        one, two = (measure(run_leopt, name, samples, n_jobs) for n_jobs in (1, 2))
        is_same = all(one[key] == two[key] for key in ("objective", "decision"))
        gain = f"{one['seconds'] / two['seconds']:.2f}x"
        yield [name, *_cells(one), _cells(two)[1], gain, "identical" if is_same else "**differ**"]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (growth, memory, evaluate, cores)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--shrink", type=int, default=1, help="divides the sample sizes, for a quick look")
    parser.add_argument("--time-limit", type=float, default=300, help="seconds for each run")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    def measure(task: Callable[..., Figures], name: str, samples: int, *more: int) -> Figures:
        instance = f"{options.data / 'smps' / name}:{max(samples // options.shrink, 1)}"
        one = limited(task, instance, options.seed, *more, seconds=options.time_limit)
        if one["status"] != "done":
            raise SystemExit(f"{instance}: {one.get('error', one['status'])}")
        return one

    for part in options.parts:
        rows = tables[part](measure)
        print_table(next(rows), rows)
        print()
