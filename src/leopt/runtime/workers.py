"""Where tasks run. They depend on the input alone, so the place changes no result."""

from __future__ import annotations

import math
import pickle
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, Self

from leopt.core import InputError, Reporter
from leopt.runtime.context import RunContext
from leopt.runtime.tasks import IN_WORKER, Job, TaskResult, gathered, packed, results
from leopt.runtime.threads import thread_count

if TYPE_CHECKING:
    from leopt.runtime.checkpoint import Checkpoint
    from leopt.runtime.cluster import Cluster
    from leopt.runtime.processes import Processes

# All in seconds. They are round figures, and change only where a task runs, never its result.
_WORTH_PROCESSES = 2.0  # what they must save, since they take about as long to start
_LOADING = 1.0  # of a first task, for imports and the kernel
_SHORT = 0.5  # a task that is over so soon has the next one waiting behind it
_GRACE = 1.0  # for a task to hand in what it had at the deadline

_AHEAD = 8  # finished tasks, for each worker, that may wait for an earlier one


@dataclass
class _Ticket:
    task: Any
    result: TaskResult | None = None
    sent: float = 0.0


class Workers:
    """Runs tasks on `client`, a Dask client or an address, or else on `n_jobs` cores. Use it in `with`.

    Past the `deadline`, on the clock of `time.monotonic`, it raises TimeoutError. Tasks that the `checkpoint`
    holds are not run, and the others are added to it.
    """

    def __init__(
        self,
        n_jobs: int | None = 1,
        client: Any = None,
        deadline: float = math.inf,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        is_nested = IN_WORKER.get()  # work within a task stays in its worker
        threads = thread_count(n_jobs)
        self.context = RunContext(deadline=deadline, n_jobs=1 if is_nested else threads)
        """For work in this process."""
        self._client = None if is_nested else client
        self._checkpoint = checkpoint
        self._pool: Processes | Cluster | None = None
        self.cluster: Cluster | None = None
        self._exits = ExitStack()
        self._loading = _LOADING
        self._may_move = self.context.n_jobs > 1
        self._idle: float | None = None

    def __enter__(self) -> Self:
        if self._client is not None:
            from leopt.runtime.cluster import Cluster, connected

            with ExitStack() as exits:
                self._pool = self.cluster = Cluster(exits.enter_context(connected(self._client)))
                exits.callback(self.cluster.close)
                self._exits = exits.pop_all()
        return self

    def __exit__(self, *details: Any) -> None:
        self._exits.__exit__(*details)

    def map(
        self, job: Job, tasks: Iterable[Any], count: int, progress: Reporter | None = None
    ) -> Generator[Any]:
        """What the generator `job(task, context)` yields for each task, in order. Errors come in turn.

        A worker is sent `job` once. `count` is how many tasks to expect, and `progress` hears those that run
        in this process. Closing the result cancels what is outstanding.
        """
        found = self._map(job, iter(tasks), count, progress)
        self._exits.callback(found.close)
        return found

    def _map(self, job: Job, tasks: Iterator[Any], count: int, progress: Reporter | None) -> Generator[Any]:
        """Threads share one solve's scenarios at no cost. Processes do better, but take seconds to start."""
        context = RunContext(deadline=self.context.deadline, n_jobs=self.context.n_jobs, progress=progress)
        for done, task in enumerate(tasks):
            if saved := self._saved(task):
                yield from saved.items
                continue
            is_for_pool = self._pool is not None or self._is_worth_processes(count - done)
            sent = self._packed(job) if is_for_pool else None
            if sent:
                yield from self._elsewhere(sent, chain([task], tasks))
            elif self._checkpoint:
                yield from _delivered(self._save(task, gathered(self._timed(job, task, context))))
            else:
                yield from self._timed(job, task, context)

    def _timed(self, job: Job, task: Any, context: RunContext) -> Iterator[Any]:
        start = time.monotonic()
        used = time.process_time()
        yield from results(job, task, context)
        idle = time.monotonic() - start - (time.process_time() - used) / context.n_jobs
        self._idle = max(idle - self._loading, 0.0)
        self._loading = 0.0

    def _is_worth_processes(self, count: int) -> bool:
        """Whether to start processes, which could use the cores for the time that the last task left idle."""
        if not self._may_move or self._idle is None or count < 2:
            return False
        return min(self._idle * count, self.context.deadline - time.monotonic()) > _WORTH_PROCESSES

    def _packed(self, job: Job) -> bytes | None:
        """None if it cannot be sent, but may stay here."""
        if self._pool is None:
            from leopt.runtime.processes import Processes

            self._pool = Processes(self.context.n_jobs)
            self._exits.callback(self._pool.close)
        try:
            return packed(job, self._pool.absent)
        except Exception as error:
            if self._client is not None:
                raise InputError(f"The work cannot be sent to the cluster: {error}") from None
            self._pool = None
            self._may_move = False
            return None

    def _elsewhere(self, job: bytes, tasks: Iterator[Any]) -> Iterator[Any]:
        assert self._pool is not None
        pool = self._pool
        deadline = self.context.deadline
        shared = self._pool.share(job)
        waiting = deque[_Ticket]()
        running = dict[Any, _Ticket]()
        finished = SimpleQueue[Any]()
        tickets = self._tickets(tasks)
        depth = 1  # tasks sent to each slot at once
        try:
            while True:
                while len(running) < depth * pool.slots and len(waiting) < _AHEAD * pool.slots:
                    ticket = next(tickets, None)
                    if ticket is None:
                        break
                    waiting.append(ticket)
                    if ticket.result is None:
                        ticket.sent = time.monotonic()
                        future = pool.submit(shared, packed(ticket.task, pool.absent), deadline - ticket.sent)
                        running[future] = ticket
                        future.add_done_callback(finished.put)
                if not waiting:
                    return
                next_in_order = waiting[0].result
                if next_in_order and finished.empty():
                    waiting.popleft()
                    yield from _delivered(next_in_order)
                    continue
                future = _next_done(finished, deadline + _GRACE, pool.watch)
                ticket = running.pop(future)
                ticket.result = self._save(ticket.task, pickle.loads(pool.result(future)))
                depth = 2 if time.monotonic() - ticket.sent < _SHORT else 1
        finally:
            pool.release(shared, running)

    def _tickets(self, tasks: Iterator[Any]) -> Iterator[_Ticket]:
        try:
            for task in tasks:
                yield _Ticket(task, self._saved(task))
        except Exception as error:  # a task that cannot be built also fails in its turn
            yield _Ticket(None, TaskResult([], error))

    def _saved(self, task: Any) -> TaskResult | None:
        items = self._checkpoint.find(task) if self._checkpoint else None
        return None if items is None else TaskResult(items)

    def _save(self, task: Any, result: TaskResult) -> TaskResult:
        has_failed = any(isinstance(one, BaseException) for one in (*result.items, result.error))
        if self._checkpoint and not has_failed:
            self._checkpoint.add(task, result.items)
        return result


def _next_done(finished: SimpleQueue[Any], deadline: float, watch: Callable[[], None]) -> Any:
    while True:
        try:
            return finished.get(timeout=max(min(deadline - time.monotonic(), 1.0), 0.0))
        except Empty:
            if time.monotonic() >= deadline:
                raise TimeoutError from None
            watch()


def _delivered(result: TaskResult) -> Iterator[Any]:
    yield from result.items
    if result.error is not None:
        raise result.error
