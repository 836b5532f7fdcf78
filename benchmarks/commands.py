"""Time whole commands, the kernel's compilation, and reading SMPS files beside solving them.

    python benchmarks/commands.py DATA/smps/pgp2 DATA/smps/saphir-50 DATA/smps/gbd:10000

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
from functools import partial
from pathlib import Path
from typing import Any

from harness import isolated, print_table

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
            command, environment = [sys.executable, *arguments], os.environ | {"NUMBA_CACHE_DIR": cache}
            run = partial(subprocess.run, command, env=environment, capture_output=True, check=True)
            yield [name, f"{least(run, repeats, time.perf_counter):.2f} s"]


def read_and_solve(folder: str) -> dict[str, Any]:
    """In CPU seconds, with the kernel loaded."""
    import leopt

    instance = leopt.read_smps(folder)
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
    print_table(["Command", "Wall time"], command_rows(given.small))
    print()
    print_table(["Instance", "MB", "Read", "Solve", "Read / solve"], file_rows(given.instances))
