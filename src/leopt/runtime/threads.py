"""The threads of one solve. Results never depend on how many there are."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from numbers import Integral
from typing import Any, TypeVar

from leopt.core import InputError

Item = TypeVar("Item")
Found = TypeVar("Found")


class _Pools(threading.local):
    """Starting threads for each call would cost more than many calls take.

    Each calling thread keeps its own, so that no solve waits behind another's work.
    """

    def __init__(self) -> None:
        self.of_size = cache(partial(ThreadPoolExecutor, thread_name_prefix="leopt"))


_POOLS = _Pools()
_BLAS_LOCK = threading.Lock()
_BLAS_LIMITS = list[Any]()

if hasattr(os, "register_at_fork"):  # a child has no other thread, to work or to release the lock
    os.register_at_fork(after_in_child=lambda: _POOLS.of_size.cache_clear())
    os.register_at_fork(
        before=_BLAS_LOCK.acquire, after_in_parent=_BLAS_LOCK.release, after_in_child=_BLAS_LOCK.release
    )


def thread_count(n_jobs: Any) -> int:
    """As in joblib: None is one, -1 is every core, and -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a number of threads, or -1 for one per core, not {n_jobs!r}.")
    cores = os.cpu_count() or 1
    return min(int(n_jobs), 4 * cores) if int(n_jobs) > 0 else max(cores + 1 + int(n_jobs), 1)


def in_order(
    function: Callable[[Item], Found], items: Sequence[Item], n_jobs: int
) -> Generator[Found, None, None]:
    """Like `map`. The threads work only a little ahead, and none works on once the reader has stopped."""
    if n_jobs == 1 or len(items) < 2:
        yield from map(function, items)
        return
    pool = _POOLS.of_size(n_jobs)
    pending = deque[Future[Found]]()
    try:
        for submitted, item in enumerate(items, 1):
            pending.append(pool.submit(function, item))
            while len(pending) > (3 * n_jobs if submitted < len(items) else 0):
                yield pending[0].result()  # it stays pending, in case Ctrl-C ends this wait
                pending.popleft()
    finally:
        wait([future for future in pending if not future.cancel()])


def at_once(function: Callable[[Item], Found], items: Sequence[Item], n_jobs: int) -> list[Found]:
    """For many short, equal calls: each thread takes one run of them, and the caller the first."""
    step = max(math.ceil(len(items) / n_jobs), 1)

    def run(start: int) -> list[Found]:
        return [function(item) for item in items[start : start + step]]

    others = [_POOLS.of_size(n_jobs).submit(run, start) for start in range(step, len(items), step)]
    return run(0) + [found for other in others for found in other.result()]


@lru_cache(1)
def _blas(modules: int) -> Any:
    """Finding the libraries is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """More would change the rounding, and with it a solve's path. The last to leave lifts the limit."""
    with _BLAS_LOCK:
        _BLAS_LIMITS.append(_blas(len(sys.modules)).limit(limits=1))
    try:
        yield
    finally:
        with _BLAS_LOCK:
            _BLAS_LIMITS.pop().restore_original_limits()
