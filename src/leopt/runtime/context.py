"""What a piece of work is told about how to run: its threads, its deadline, and when to stop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from leopt.core import Progress, Reporter, Stopped

_SHOULD_STOP: ContextVar[Callable[[], bool] | None] = ContextVar("should_stop", default=None)


@dataclass(frozen=True, kw_only=True)
class RunContext:
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    n_jobs: int = 1
    progress: Reporter | None = None

    def report(self, step: Progress) -> None:
        """Long work calls this after each step, which makes it the place to stop, too."""
        raise_if_stopped()
        if self.progress:
            self.progress(step)

    @property
    def time_left(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_late(self) -> bool:
        return time.monotonic() >= self.deadline


@contextmanager
def stop_when(should_stop: Callable[[], bool]) -> Iterator[None]:
    """All work within it raises `Stopped` at its next step, once `should_stop` says so."""
    token = _SHOULD_STOP.set(should_stop)
    try:
        yield
    finally:
        _SHOULD_STOP.reset(token)


def raise_if_stopped() -> None:
    should_stop = _SHOULD_STOP.get()
    if should_stop and should_stop():
        raise Stopped
