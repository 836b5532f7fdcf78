"""Time whole commands, the kernel's compilation, and reading SMPS files beside solving them.

    python benchmarks/commands.py DATA/smps/pgp2 DATA/smps/saphir-50 DATA/smps/gbd:10000

Each command runs in a new process, on a generated input of the usual size and on one ten times as large.
The first instance is the small one for `leopt solve`. Each of the others is read and solved.
With `:N`, N of its scenarios are drawn and written as BLOCKS and as SCENARIOS, and those files are timed.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

from harness import isolated, print_table

_SHOP = """
import cvxpy as cp, leopt
names = ["baguette", "croissant", "muffin"]
bake, demand = cp.Variable(3, name="bake", nonneg=True), cp.Parameter(3, name="demand")
model = cp.Problem(cp.Maximize(cp.sum(3 * cp.minimum(bake, demand) - bake)), [cp.sum(bake) <= 300])
problem = leopt.from_cvxpy(model, bake, demand, labels={"bake": names, "demand": names})
distribution = leopt.Normal([100, 90, 70], 20)
"""
_COMPILE = """
import sys, leopt
problem, distribution = leopt.read_smps(sys.argv[1])
leopt.solve(problem, distribution.sample(20, rng=0), leopt.LShaped(recourse="kernel"))
"""


def least(work: Callable[[], Any], repeats: int, clock: Callable[[], float]) -> float:
    """The shortest of several runs, or of fewer once they have taken five seconds."""
    seconds: list[float] = []
    while len(seconds) < repeats and sum(seconds) < 5:
        start = clock()
        work()
        seconds.append(clock() - start)
    return min(seconds)


def command_rows(small: str) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as cache:
        for name, arguments, repeats in (
            ("`leopt --help`", ["-m", "leopt", "--help"], 7),
            (f"`leopt solve {Path(small).name}`", ["-m", "leopt", "solve", small], 7),
            ("A process that compiles the kernel", ["-c", _COMPILE, small], 1),
            ("The next one, which loads it", ["-c", _COMPILE, small], 3),
        ):
            command = [sys.executable, *arguments]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            run = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
            yield [name, f"{least(run, repeats, time.perf_counter):.2f} s"]


def shop(scale: int) -> list[str]:
    """Writes generated inputs of this many times the usual size. Returns the command lines to time."""
    from growth_workflows import chain, cookbook
    from routing import grid

    from leopt.examples.bakery import generated_history

    days = 400 * scale
    draws = 1000 * scale
    (edges, speeds) = grid(6, 3 * scale)
    X, Y = generated_history(days + 7 * scale)
    X.join(Y)[:days].to_csv("history.csv")
    X[days:].to_csv("next.csv")
    edges.to_csv("edges.csv", index=False)
    speeds.round(1).to_csv("speeds.csv", index_label="time")
    cookbook(2000 * scale).to_csv("recipes.csv", index=False)
    Path("shop.py").write_text(_SHOP)
    chain(Path(), series=30 * scale, weeks=104)
    return [
        f"solve shop.py --samples {draws} --out best.json",
        f"evaluate shop.py --decision best.json --samples {10 * draws}",
        f"verify shop.py --decision best.json --samples {10 * draws} --tolerance 0.05",
        f"certify shop.py --tolerance {0.01 / scale}",
        f"value-of-information shop.py --samples {draws}",
        f"export shop.py shop.mps --samples {draws}",
        "decide shop.py history.csv --for next.csv --out plan.xlsx",
        "fit chain.py old.csv --observed in_stock.csv --out chain.leopt",
        "decide chain.leopt sales.csv --known stock.csv --out orders.csv",
        "explain chain.leopt sales.csv --known stock.csv --only item=1",
        "backtest chain.leopt sales.csv --start -10 --refit never --report backtest.html",
        "compare shop.py history.csv --cv 0.1 --candidate history point residuals --report report.html",
        f"route edges.csv speeds.csv --from 0 --to {speeds.columns[-1]}",
        "meals recipes.csv --exclude nuts",
    ]


def _name(line: str) -> str:
    command, model, *_ = line.split()
    return f"{command} PLANNER" if model.endswith(".leopt") else command


def _seconds(*arguments: str) -> float:
    """Of CPU time, which on an idle machine is the time that a user waits."""
    run = partial(subprocess.run, [sys.executable, *arguments], capture_output=True, check=True)
    return least(run, 1, lambda: os.times().children_user + os.times().children_system)


def size_rows() -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        _seconds("-m", "leopt", *shop(10)[3].split())  # compiles the kernel if need be
        usual, larger = (
            {_name(line): _seconds("-m", "leopt", *line.split()) for line in shop(scale)} for scale in (1, 10)
        )
        for name, seconds in usual.items():
            yield [f"`leopt {name}`", f"{seconds:.1f} s", f"{larger[name]:.1f} s"]
        for line in ("demo", "example hedging"):
            yield [f"`leopt {line}`", f"{_seconds('-m', 'leopt', *line.split()):.1f} s", ""]
        for libraries in ("cvxpy", "cvxpy, pandas, sklearn.linear_model"):
            yield [f"`import {libraries}` alone", f"{_seconds('-c', f'import {libraries}'):.1f} s", ""]


def read_and_solve(folder: str) -> dict[str, Any]:
    """In CPU seconds, with the kernel loaded."""
    from contenders import load

    import leopt

    instance = load(folder, 0)
    solve = partial(leopt.solve, *instance, time_limit=10)
    status = solve().status
    return {
        "read": least(partial(leopt.read_smps, folder), 7, time.process_time),
        "solve": least(solve, 7 if status == "optimal" else 1, time.process_time),
        "status": status,
        "bytes": sum(file.stat().st_size for file in instance[0].sources),
    }


def written(instance: str, scratch: str) -> Iterator[tuple[str, str]]:
    """The name and folder of each form of the instance."""
    import leopt

    folder, _, count = instance.partition(":")
    if not count:
        yield Path(folder).name, folder
        return
    problem, distribution = leopt.read_smps(folder)
    stoch = leopt.write_smps(problem, distribution.sample(int(count), rng=0), Path(scratch, "a.cor")).files[
        -1
    ]
    yield f"{Path(folder).name}, {int(count):,} as SCENARIOS", scratch
    text = stoch.read_text("utf-8").replace("\nSCENARIOS", "\nBLOCKS")
    stoch.write_text(re.sub(r"\n SC \S+ +ROOT +(\S+) +(\S+)", r"\n BL SAMPLE  \2  \1", text), "utf-8")
    yield f"{Path(folder).name}, {int(count):,} as BLOCKS", scratch


def file_rows(instances: list[str]) -> Iterator[list[str]]:
    for instance in instances:
        with tempfile.TemporaryDirectory() as scratch:
            for name, folder in written(instance, scratch):
                found = isolated(read_and_solve, folder)
                yield [
                    name,
                    f"{found['bytes'] / 1e6:.1f}",
                    f"{found['read']:.3f} s",
                    f"{found['solve']:.3f} s" + ", stopped" * (found["status"] != "optimal"),
                    f"{found['read'] / found['solve']:.2f}",
                ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("small")
    parser.add_argument("instances", nargs="*")
    given = parser.parse_args()
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    print_table(["Command", "Wall time"], command_rows(given.small))
    print()
    print_table(["Command", "Usual size", "Ten times"], size_rows())
    print()
    print_table(["Instance", "MB", "Read", "Solve", "Read / solve"], file_rows(given.instances))
