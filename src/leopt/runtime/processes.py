"""Worker processes on this machine."""

from __future__ import annotations

import os
import signal
import tempfile
import threading
import time
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Any

from leopt.core import SolverError
from leopt.runtime.tasks import absent_modules, own_modules, run_packed

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_FLAG = "leopt-job-{}-"
_DIED = "A worker process died, perhaps for lack of memory. Use fewer jobs."


class Processes:
    """A job's tasks are wanted for as long as an empty file of its own exists."""

    def __init__(self, count: int) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.slots = count
        starting = {"initializer": _start, "initargs": (os.getpid(),), "env": _ONE_THREAD}
        self._pool = ProcessPoolExecutor(count, **starting)
        self.absent: list[str] = self._pool.submit(absent_modules, own_modules()).result()

    def share(self, job: bytes) -> tuple[bytes, str]:
        handle, flag = tempfile.mkstemp(prefix=_FLAG.format(os.getpid()))
        os.close(handle)
        return job, flag

    def submit(self, shared: tuple[bytes, str], task: bytes, seconds: float) -> Any:
        try:
            return self._pool.submit(_run, *shared, task, seconds)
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


def _start(parent: int) -> None:
    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        for flag in Path(tempfile.gettempdir()).glob(_FLAG.format(parent) + "*"):  # which a kill left
            flag.unlink(missing_ok=True)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    if os.name == "posix":
        threading.Thread(target=end_with_parent, daemon=True).start()


def _run(job: bytes, flag: str, task: bytes, seconds: float) -> bytes:
    return run_packed(job, task, seconds, lambda: not os.path.exists(flag))
