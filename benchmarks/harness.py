"""Run each contender in a process of its own, on one thread, and print the results as a Markdown table."""

import multiprocessing
import os
import platform
import resource
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from typing import Any


def _with_memory(task: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    result = task(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result | {"MB": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def isolated(task: Callable[..., dict[str, Any]], *arguments: Any) -> dict[str, Any]:
    """The task's figures, and the peak memory of its process."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, task, *arguments).result()


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    versions = ", ".join(
        f"{name} {version(name)}" for name in ("leopt", "highspy", "cvxpy", "numba", "numpy")
    )
    print(f"Python {platform.python_version()} on {platform.machine()}, one thread; {versions}\n")
    print("|", " | ".join(header), "|\n|" + "---|" * len(header))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
