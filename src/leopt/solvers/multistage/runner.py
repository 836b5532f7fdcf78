"""Runs batches of programs: here, on threads or on a cluster. How they are cut up depends on neither."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from leopt.runtime.context import RunContext, raise_if_stopped
from leopt.runtime.threads import at_once, one_blas_thread
from leopt.runtime.workers import Workers
from leopt.solvers.multistage.graph import Node
from leopt.solvers.multistage.programs import Answers, Batch, Programs

# In microseconds of work: about ten times what it costs to hand a task to a thread, and to a Dask worker.
_WORTH_A_THREAD = 400.0
_WORTH_A_WORKER = 50_000.0
_OVERHEAD = 35.0  # of the Python around one batch
_MAX_PIECES = 16
_LEAST_PIECE = 16  # solves, since each piece of a pass begins from a basis that is further off
_LONGEST_PIECE = 100_000.0  # so that a deadline and Ctrl-C are noticed

Task = tuple[Programs, Batch]


class Runner:
    """`work` counts all that it has done, in about microseconds."""

    def __init__(self, workers: Workers | None = None, deadline: float = math.inf) -> None:
        self.work = 0.0
        self.overhead = 0.0
        self.has_used_cluster = False
        self.context = RunContext(deadline=deadline, n_jobs=workers.context.n_jobs if workers else 1)
        self._workers = workers

    def solve(self, node: Node, batch: Batch) -> Answers:
        if node.position.work * batch.size < 2 * _WORTH_A_THREAD:
            return self._counted(node, _solve((node.position.programs, batch), self.context))
        return self.solve_all([node], [batch])[0]

    def solve_all(self, nodes: Sequence[Node], batches: Sequence[Batch]) -> list[Answers]:
        """Past the deadline it raises TimeoutError."""
        expected = [node.position.work * batch.size for node, batch in zip(nodes, batches, strict=True)]
        pieces = [_pieces(batch, work) for batch, work in zip(batches, expected, strict=True)]
        tasks = [
            (node.position.programs, one) for node, own in zip(nodes, pieces, strict=True) for one in own
        ]
        found = iter(self._run(tasks, sum(expected)))
        return [
            self._counted(node, Answers.joined([next(found) for _ in own]))
            for node, own in zip(nodes, pieces, strict=True)
        ]

    def charge(self, work: float) -> None:
        """Count the work of a call, which would be the same for any number of states."""
        self.work += work
        self.overhead += work

    def _counted(self, node: Node, answers: Answers) -> Answers:
        self.work += answers.work
        self.charge(_OVERHEAD)
        if len(answers.table) > 1 or answers.work > _WORTH_A_THREAD:
            node.position.work = answers.work / len(answers.table)
        return answers

    def _run(self, tasks: list[Task], work: float) -> list[Answers]:
        if self._workers and self._workers.cluster and len(tasks) > 1 and work > 2 * _WORTH_A_WORKER:
            self.has_used_cluster = True
            step = math.ceil(len(tasks) / min(work / _WORTH_A_WORKER, _MAX_PIECES))
            shares = [tasks[start : start + step] for start in range(0, len(tasks), step)]
            return list(self._workers.map(partial(_solve_share, self.context.time_left), shares, len(shares)))
        threads = min(self.context.n_jobs, max(int(work / _WORTH_A_THREAD), 1))
        return at_once(lambda task: _solve(task, self.context), tasks, threads)


def _pieces(batch: Batch, work: float) -> list[Batch]:
    count = min(int(work / _WORTH_A_THREAD), batch.size // _LEAST_PIECE, _MAX_PIECES)
    count = 1 << (count.bit_length() - 1) if count else 1  # which the usual numbers of cores divide
    count = min(max(count, int(work / _LONGEST_PIECE)), batch.size)
    if count == 1:
        return [batch]
    if len(batch.states) >= count:
        ends = np.linspace(0, len(batch.states), count + 1).astype(int)
        return [batch.of_states(slice(*span)) for span in pairwise(ends)]
    return [batch.part(rows) for rows in np.array_split(np.arange(batch.size), count)]


def _solve(task: Task, context: RunContext) -> Answers:
    raise_if_stopped()
    if context.is_late:
        raise TimeoutError
    return task[0].solve(task[1], context.deadline)


def _solve_share(seconds: float, tasks: list[Task], context: RunContext) -> Iterator[Answers]:
    context = RunContext(deadline=time.monotonic() + seconds)  # a worker has a clock of its own
    with one_blas_thread():
        found = [_solve(task, context) for task in tasks]
    yield from found
