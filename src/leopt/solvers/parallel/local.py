"""Worker processes on this machine."""

from __future__ import annotations

import os
import signal
import tempfile
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from leopt.core import SolverError
from leopt.solvers.parallel.tasks import absent_modules, own_modules, run_packed

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_DIED = "A worker process died, perhaps for lack of memory. Use fewer jobs."


class Processes:
    """A job's tasks are wanted for as long as an empty file of its own exists, and their parent lives."""

    def __init__(self, count: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.slots = count
        # Ctrl-C reaches every process of a terminal, but is the parent's to handle.
        ignoring = {"initializer": signal.signal, "initargs": (signal.SIGINT, signal.SIG_IGN)}
        self._pool = ProcessPoolExecutor(count, timeout=20, env=_ONE_THREAD, **ignoring)
        self.absent: list[str] = self._pool.submit(absent_modules, own_modules()).result()

    def share(self, job: bytes) -> tuple[bytes, str]:
        handle, flag = tempfile.mkstemp(prefix="leopt-")
        os.close(handle)
        return job, flag

    def submit(self, shared: tuple[bytes, str], task: bytes, seconds: float) -> Any:
        try:
            return self._pool.submit(_run, *shared, task, seconds, os.getpid())
        except BrokenExecutor:
            raise SolverError(_DIED) from None

    def result(self, future: Any) -> bytes:
        try:
            return future.result()
        except BrokenExecutor:
            raise SolverError(_DIED) from None

    def watch(self) -> None:
        """The pool fails its tasks itself when a process dies."""

    def release(self, shared: tuple[bytes, str], running: Collection[Any]) -> None:
        Path(shared[1]).unlink(missing_ok=True)

    def close(self) -> None:
        self._pool.shutdown(kill_workers=True)


def _run(job: bytes, flag: str, task: bytes, seconds: float, parent: int) -> bytes:
    def is_cancelled() -> bool:
        return not os.path.exists(flag) or (os.name == "posix" and os.getppid() != parent)

    return b"" if is_cancelled() else run_packed(job, task, seconds, is_cancelled)
