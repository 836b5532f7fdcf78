"""Run each contender in a process of its own, on one thread, and print the results as a Markdown table."""

import math
import multiprocessing
import os
import platform
import resource
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Figures = dict[str, Any]
MIN_SET_UP = 60.0  # seconds, enough to compile the kernel
_parent: Connection | None = None


def _with_memory(task: Callable[..., Figures], *arguments: Any) -> Figures:
    result = task(*arguments)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result | {"MB": peak / (2**20 if sys.platform == "darwin" else 2**10)}


def _one_thread() -> multiprocessing.context.SpawnContext:
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    return multiprocessing.get_context("spawn")


def isolated(task: Callable[..., Figures], *arguments: Any) -> Figures:
    """The task's figures, and the peak memory of its process."""
    with ProcessPoolExecutor(1, _one_thread()) as pool:
        return pool.submit(_with_memory, task, *arguments).result()


def note(**figures: Any) -> None:
    """From a task under `limited`: figures to keep even if it is stopped."""
    if _parent:
        _parent.send(figures)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    """The result and its seconds. Under `limited`, the time limit counts from here."""
    import psutil

    note(start_MB=psutil.Process().memory_info().rss / 2**20)
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def _serve(parent: Connection, task: Callable[..., Figures], *arguments: Any) -> None:
    global _parent
    _parent = parent
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # peers print banners, and the table goes there
    try:
        note(**{"status": "done"} | _with_memory(task, *arguments))
    except ModuleNotFoundError as error:
        note(status="not installed", error=str(error))
    except Exception as error:
        note(status="failed", error=f"{type(error).__name__}: {error}"[:200])


def limited(task: Callable[..., Figures], *arguments: Any, seconds: float, GB: float = math.inf) -> Figures:
    """As `isolated`, but stopped at a limit, with a `status` that is "done" or says what happened.

    Each `timed` part gets `seconds`, and the set-up before the first as much or `MIN_SET_UP`.
    "added MB" is how far memory rose after the set-up, from looks 20 ms apart.
    """
    import psutil

    context = _one_thread()
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(theirs, task, *arguments))
    child.start()
    theirs.close()
    process = psutil.Process(child.pid)
    figures = {"MB": 0.0}
    MB = 0.0
    set_up_MB = None
    deadline = time.monotonic() + max(seconds, MIN_SET_UP)
    try:
        while "status" not in figures:
            with suppress(psutil.NoSuchProcess):
                MB = process.memory_info().rss / 2**20
            figures["MB"] = max(figures["MB"], MB)
            if set_up_MB is not None:
                figures["added MB"] = max(figures.get("added MB", 0.0), MB - set_up_MB)
            if ours.poll(0.02):
                figures |= ours.recv()
                if start_MB := figures.pop("start_MB", None):
                    deadline = time.monotonic() + seconds
                    set_up_MB = set_up_MB or start_MB
            elif MB > 1024 * GB:
                figures["status"] = "memory limit"
            elif time.monotonic() > deadline:
                figures["status"] = "set-up limit" if set_up_MB is None else "time limit"
        if figures["status"] == "done":
            child.join(1)  # to tidy up
    except EOFError:
        child.join()
        figures |= {"status": "failed", "error": f"The process ended with code {child.exitcode}."}
    finally:
        child.kill()
        child.join()
    return figures


def versions(*packages: str) -> str:
    """Of those that are installed."""
    found = []
    for name in packages:
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return ", ".join(found)


def hardware() -> str:
    import psutil

    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        name = Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t :")
    return (
        f"{name}, {os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GB, {platform.system()}"
    )


def table_lines(header: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |\n|" + "---|" * len(header)
    for row in rows:
        yield f"| {' | '.join(row)} |"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    packages = versions("leopt", "highspy", "cvxpy", "numba", "numpy")
    print(f"Python {platform.python_version()} on {platform.machine()}, one thread; {packages}\n")
    for line in table_lines(header, rows):
        print(line, flush=True)
