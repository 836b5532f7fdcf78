"""One task, and how it travels to another process and back."""

from __future__ import annotations

import os
import pickle
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from leopt.core import LeoptError, SolverError
from leopt.runtime.context import RunContext, stop_when
from leopt.runtime.threads import one_blas_thread

Job = Callable[[Any, RunContext], Iterable[Any]]
"""Yields the results of one task. It holds what all tasks share, and is told its threads and deadline."""

IN_WORKER: ContextVar[bool] = ContextVar("in_worker", default=False)


class TaskResult(NamedTuple):
    """What a task yielded, and any error that then ended it."""

    items: list[Any]
    error: BaseException | None = None


def results(job: Job, task: Any, context: RunContext) -> Iterator[Any]:
    with one_blas_thread():
        found = iter(job(task, context))
        end = object()
    while True:
        with one_blas_thread():
            item = next(found, end)
        if item is end:
            return
        yield item


def gathered(items: Iterable[Any]) -> TaskResult:
    """A failure is returned, so that the first one raised does not depend on the workers' pace."""
    found: list[Any] = []
    try:
        found.extend(items)
    except (Exception, KeyboardInterrupt) as error:
        return TaskResult(found, error)
    return TaskResult(found)


def own_modules() -> list[str]:
    """The imported modules that are not installed, such as those beside a model file."""
    installed = tuple(os.path.join(prefix, "") for prefix in (sys.prefix, sys.base_prefix))
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    return [
        name
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(".py") and not file.startswith(installed)
        if name.partition(".")[0] not in ("leopt", "__main__", "__mp_main__")
    ]


def absent_modules(names: list[str]) -> list[str]:
    from importlib.util import find_spec

    def is_here(name: str) -> bool:
        return name in sys.modules or find_spec(name) is not None

    return [name for name in names if not is_here(name.partition(".")[0])]


def packed(value: Any, absent: Iterable[str] = ()) -> bytes:
    """Functions and classes from the `absent` modules, which workers cannot import, go by value."""
    import cloudpickle

    listed = cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in absent if name in sys.modules and name not in listed]
    modules = list({module.__name__: module for module in modules if module.__name__ in sys.modules}.values())
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def run_packed(job: bytes, task: bytes, seconds: float, is_cancelled: Callable[[], bool]) -> bytes:
    """A worker's side. A task that is cancelled stops at its next step."""
    context = RunContext(deadline=time.monotonic() + seconds)
    token = IN_WORKER.set(True)
    try:
        with stop_when(is_cancelled):
            items, error = gathered(_unpacked_results(job, task, context))
    finally:
        IN_WORKER.reset(token)
    return packed(TaskResult(items, error and portable(error)))


def _unpacked_results(job: bytes, task: bytes, context: RunContext) -> Iterator[Any]:
    try:
        arguments = pickle.loads(job), pickle.loads(task)
    except Exception as error:
        raise SolverError(f"A worker cannot load its task ({error!r}). Give it the same packages.") from None
    yield from results(*arguments, context)


def portable(error: BaseException) -> BaseException:
    """Pickling drops a traceback, so its `frames` go along as text."""
    steps = traceback.walk_tb(error.__traceback__)  # code that came by value has its file only in its globals
    frames = [
        (frame.f_globals.get("__file__", "?"), line, frame.f_code.co_name, None) for frame, line in steps
    ]
    try:
        error = pickle.loads(packed(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    vars(error)["frames"] = frames
    if not isinstance(error, LeoptError):
        error.add_note("In a worker:\n" + "".join(traceback.format_list(frames)))
    return error
