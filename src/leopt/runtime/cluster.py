"""The workers of a Dask cluster."""

from __future__ import annotations

import asyncio
import ctypes
import os
import platform
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any
from uuid import uuid4
from weakref import WeakSet

from leopt.core import InputError, SolverError, listing
from leopt.runtime.tasks import absent_modules, own_modules, run_packed

# Seconds of patience, by judgement: a wrong address should fail soon, but a restart should not end a run.
_CONNECTING = 5.0
_FIRST_WORKER = 5.0
_NEXT_WORKER = 60.0
_GREETING = 1.0
_LOOK = 0.5  # between two looks at whether a silent worker is still there


class ClusterError(Exception):
    """It becomes a SolverError only where the connection ends, so that no other method takes over."""


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """None and a Dask client pass through. An address is connected to for the length of the block."""
    try:
        yield from _connection(client)
    except ClusterError as error:
        raise SolverError(str(error)) from None


def _connection(client: Any) -> Iterator[Any]:
    if client is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask: pip install 'leopt[dask]'.") from None
    if isinstance(client, Client):
        if client.asynchronous or client.status != "running":
            raise InputError("client must be a Dask Client that is open and not asynchronous.")
        yield client
        return
    if not isinstance(client, str) or not client.strip():
        raise InputError(f"client must be a Dask Client or its scheduler's address, not {client!r}.")
    try:
        own = Client(client, timeout=_CONNECTING, set_as_default=False)
    except Exception as error:  # its kind depends on what is wrong with the address
        raise InputError(f"Cannot reach a Dask scheduler at {client}: {error}") from None
    with own:
        yield own


class Cluster:
    """Dask runs a task again if its worker dies. The scheduler sees only bytes, so it needs no leopt."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._placed = dict[Any, str]()
        self._threads: dict[str, int] = {}
        self._lodgings = WeakSet[Lodging]()
        self._is_direct: bool | None = client.direct_to_workers
        self.has_lodged = False
        self._seen = time.monotonic()
        while not self._look():
            if time.monotonic() - self._seen > _FIRST_WORKER:
                raise InputError(
                    f"The cluster at {client.scheduler.address} has no workers. Start some with "
                    "`dask worker`, or wait for them with client.wait_for_workers(1)."
                )
            time.sleep(0.1)
        self._check_versions()
        with _explained():
            found = client.run(absent_modules, own_modules()).values()
        self.absent: list[str] = sorted({name for some in found for name in some})

    def _look(self) -> bool:
        with _explained():
            self._threads = self._client.nthreads()
        self._seen = time.monotonic() if self._threads else self._seen
        return bool(self._threads)

    def _check_versions(self) -> None:
        def described(python: str, leopt: str | None) -> str:
            return f"{f'leopt {leopt}' if leopt else 'no leopt'} on Python {'.'.join(python.split('.')[:2])}"

        with _explained():
            workers = self._client.get_versions(packages=["leopt"])["workers"]
        ours = described(sys.version, version("leopt"))
        theirs = {
            address: described(found["host"]["python"], found["packages"].get("leopt"))
            for address, found in workers.items()
        }
        if wrong := [f"{address} has {what}" for address, what in theirs.items() if what != ours]:
            raise InputError(f"Every worker needs {ours}, as here, but {listing(wrong, 3)}.")

    @property
    def slots(self) -> int:
        return max(sum(self._threads.values()), 1)

    def share(self, job: bytes) -> Any:
        """The result of a task, unlike scattered data, outlives the workers that hold it."""
        with _explained():
            return self._client.submit(bytes, job, key=_key("job"))

    def submit(self, shared: Any, task: bytes, seconds: float) -> Any:
        expected = version("leopt")

        def leopt_task(job: bytes, task: bytes) -> bytes:  # local, so that it is sent by value
            from leopt.runtime.cluster import run_here

            return run_here(job, task, seconds, expected)

        # Left to itself, Dask would queue the tasks on the one worker that holds the job.
        self._placed = {future: place for future, place in self._placed.items() if not future.done()}
        load = Counter(self._placed.values())
        place = min(self._threads, key=lambda one: load[one] / self._threads[one], default="")
        wish: Any = {"workers": [place], "allow_other_workers": True} if place else {}
        with _explained():
            future = self._client.submit(leopt_task, shared, task, key=_key("task"), **wish)
        self._placed[future] = place
        return future

    def result(self, future: Any) -> bytes:
        with _explained():
            return future.result()

    def watch(self) -> None:
        if not self._look() and time.monotonic() - self._seen > _NEXT_WORKER:
            raise ClusterError(f"The cluster has had no workers for {_NEXT_WORKER:g} seconds.")

    def release(self, shared: Any, running: Collection[Any]) -> None:
        self._placed = {}
        with suppress(Exception):  # a lost scheduler must not hide why the work ended
            self._client.cancel([*running, shared])

    def workers(self, deadline: float) -> dict[str, int]:
        """The threads of each, by address. If there is none, it waits for one."""
        self._seen = time.monotonic()
        self.watch()
        while not self._threads:
            if time.monotonic() >= deadline:
                raise TimeoutError
            time.sleep(_LOOK)
            self.watch()
        return dict(self._threads)

    def has(self, address: str) -> bool:
        return self._look() and address in self._threads

    def lodging(self, address: str, deadline: float) -> Lodging:
        lodging = Lodging(self, self._client, address)
        self._lodgings.add(lodging)
        self.has_lodged = True
        lodging.open(deadline)
        return lodging

    def send(self, address: str, message: dict[str, Any]) -> Future[Any]:
        """To a worker: directly, which halves the wait, or through the scheduler if only that is in reach."""
        client = self._client

        async def directly(op: str, **arguments: Any) -> Any:
            return await getattr(client.rpc(address), op)(**arguments)

        async def through_scheduler() -> Any:
            return await client.scheduler.proxy(worker=address, msg=message)

        loop = client.loop.asyncio_loop
        if self._is_direct is None:
            greeting = asyncio.run_coroutine_threadsafe(directly("identity"), loop)
            self._is_direct = bool(wait([greeting], _GREETING).done) and not greeting.exception()
            greeting.cancel()
        return asyncio.run_coroutine_threadsafe(
            directly(**message) if self._is_direct else through_scheduler(), loop
        )

    def close(self) -> None:
        """The cluster is the user's, so only what was lodged there ends."""
        for lodging in list(self._lodgings):
            with suppress(Exception):  # a lost scheduler must not hide why the work ended
                lodging.actor.cancel()


class Lodging:
    """A `Host` on one worker, as a Dask actor. A call gets there in a tenth of a task's time.

    It sends the messages of `distributed.Actor`, which speaks only through the default client.
    """

    def __init__(self, cluster: Cluster, client: Any, address: str) -> None:
        expected = version("leopt")

        def leopt_host() -> Any:  # local, so that it is sent by value
            from leopt.runtime.cluster import check_version
            from leopt.runtime.residents import Host

            check_version(expected)
            return Host()

        self.address = address
        self._cluster = cluster
        self._is_open = False
        with _explained():
            self.actor = client.submit(leopt_host, key=_key("host"), workers=[address], actor=True)

    def open(self, deadline: float) -> None:
        def start(timeout: float) -> bool:
            if error := self.actor.exception(timeout):
                raise error
            return True

        self._is_open = bool(self._awaited(start, deadline))

    def ask(self, calls: list[bytes], makers: bytes | None = None) -> Future[Any] | None:
        """Returns at once, with a question for `reply`."""
        from distributed.protocol import to_serialize

        if not self._is_open:
            return None
        arguments = [to_serialize(calls), to_serialize(makers)] if makers else [calls, None]
        message = {"op": "actor_execute", "actor": self.actor.key, "function": "run", "args": arguments}
        with _explained():
            return self._cluster.send(self.address, message)

    def reply(self, question: Future[Any] | None, deadline: float) -> bytes | None:
        """None if the worker has died."""
        reply = question and self._awaited(question.result, deadline)
        if reply and reply["status"] != "OK":
            raise ClusterError(f"The worker at {self.address} failed: {reply['exception']!r}")
        return reply["result"] if reply else None

    def _awaited(self, result: Callable[[float], Any], deadline: float) -> Any:
        while True:
            try:
                return result(min(_LOOK, max(deadline - time.monotonic(), 0.01)))
            except TimeoutError:
                if time.monotonic() >= deadline:
                    raise
            except (OSError, CancelledError):
                return None
            except Exception as error:
                if self._cluster.has(self.address):
                    raise ClusterError(f"The worker at {self.address} failed: {error}") from None
            if not self._cluster.has(self.address):
                return None


def _key(kind: str) -> str:
    return f"leopt_{kind}-{uuid4().hex}"


@contextmanager
def _explained() -> Iterator[None]:
    """A task returns its own errors, so what is raised here comes from the cluster."""
    try:
        yield
    except (Exception, CancelledError) as error:
        raise ClusterError(f"The cluster failed: {type(error).__name__}: {error}") from None


@contextmanager
def memory_reused() -> Iterator[None]:
    """Dask has glibc hand each freed array back to the system, which costs a solve a tenth of its time."""
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdigit() or "MALLOC_MMAP_THRESHOLD_" in os.environ or platform.libc_ver()[0] != "glibc":
        yield
        return

    def set_thresholds(trim: int, mmap: int) -> None:
        for option, size in ((-1, trim), (-3, mmap)):  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(option, size)

    set_thresholds(2**26, 2**25)  # the most that glibc would choose by itself
    try:
        yield
    finally:
        set_thresholds(int(trim), 2**17)


def check_version(expected: str) -> None:
    if version("leopt") != expected:
        raise InputError(f"A worker that joined has leopt {version('leopt')}, not {expected}.")


def run_here(job: bytes, task: bytes, seconds: float, expected: str) -> bytes:
    from distributed import Reschedule, get_worker

    check_version(expected)
    worker = get_worker()
    was_cancelled = False
    state = worker.state.tasks[worker.get_current_task()]

    def is_cancelled() -> bool:
        nonlocal was_cancelled
        was_cancelled = was_cancelled or state.state == "cancelled"
        return was_cancelled

    with memory_reused():
        outcome = run_packed(job, task, seconds, is_cancelled)
    if was_cancelled:  # should the scheduler want it after all, it must run in full
        raise Reschedule
    return outcome
