"""The threads of one solve. Results never depend on how many there are."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Found = TypeVar("Found")


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """Starting threads for each call would cost more than many calls take."""
    return ThreadPoolExecutor(threads, "leopt")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_order(function: Callable[[Item], Found], items: Sequence[Item], n_jobs: int) -> Iterator[Found]:
    """Like `map`. The threads work only a little ahead, so a reader that stops early loses little."""
    if n_jobs == 1 or len(items) < 2:
        yield from map(function, items)
        return
    pending: deque[Future[Found]] = deque()
    try:
        for item in items:
            pending.append(_pool(n_jobs).submit(function, item))
            if len(pending) > 3 * n_jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        wait([future for future in pending if not future.cancel()])


def at_once(function: Callable[[Item], Found], items: Sequence[Item], n_jobs: int) -> list[Found]:
    """For many short, equal calls: each thread takes one run of them, and the caller the first."""
    step = max(math.ceil(len(items) / n_jobs), 1)

    def run(start: int) -> list[Found]:
        return [function(item) for item in items[start : start + step]]

    others = [_pool(n_jobs).submit(run, start) for start in range(step, len(items), step)]
    return run(0) + [found for other in others for found in other.result()]


@lru_cache(1)
def _blas(modules: int) -> Any:
    """Finding the libraries is slow, and only an import can add one."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_BLAS_LOCK, _BLAS_LIMITS = threading.Lock(), list[Any]()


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
