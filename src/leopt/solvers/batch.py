"""Solve many similar programs, as `Prescriber.decide` does for its rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from leopt.core import Problem, Risk, Scenarios, Solution, Stopped
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.solvers.instance import WarmStart
from leopt.solvers.method import Method
from leopt.solvers.solve import Solver

_Program = tuple[Problem, Scenarios]

_BLOCK = 16  # programs that pass warm starts along. It is fixed, so that no result depends on the workers.


def solve_each(
    programs: Iterable[_Program],
    count: int,
    *,
    method: str | Method = "auto",
    risk: Risk | None = None,
    tolerance: float = 1e-6,
    time_limit: float | None = None,
    n_jobs: int | None = 1,
    client: Any = None,
) -> Iterator[Solution]:
    """Solve `count` programs, and yield their solutions in order. `time_limit` is for each.

    A bad option is refused at once. A program's error is raised in its turn, and Ctrl-C stops them all.
    """
    solver = Solver(method, tolerance, time_limit, n_jobs, count, risk)
    return _in_blocks(solver, iter(programs), count, Workers(n_jobs, client))


def _in_blocks(
    solver: Solver, programs: Iterator[_Program], count: int, workers: Workers
) -> Iterator[Solution]:
    blocks = iter(lambda: list(islice(programs, _BLOCK)), [])
    with workers:
        yield from workers.map(partial(_in_turn, solver), blocks, -(-count // _BLOCK))


def _in_turn(solver: Solver, block: list[_Program], context: RunContext) -> Iterator[Solution]:
    warm_start = WarmStart()
    solver = solver.on_threads(context.n_jobs)
    for problem, scenarios in block:
        solution = solver.solve(problem.given(), scenarios, context.progress, warm_start)
        if solution.status == "interrupted":
            raise Stopped
        yield solution
