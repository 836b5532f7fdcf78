"""Decisions that take several solves each, with the solves of many rows in one batch."""

from __future__ import annotations

import math
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leopt.core import Floats, LeoptError, Problem, Scenarios, Solution, Status

if TYPE_CHECKING:
    from leopt.prescribe.solving import Solving

# Round figures: rows are searched in step until they are so many, or their first trials so large.
ROWS_TOGETHER = 32
VALUES_TOGETHER = 4_000_000


class Trial(NamedTuple):
    """One ordinary program that a search wants solved."""

    problem: Problem
    scenarios: Scenarios
    projected: float = 0.0
    """The share of its scenario values that were moved into the support."""
    values: Floats | None = None
    """Of the controls, if it holds them fixed."""


class Solved(NamedTuple):
    trial: Trial
    solution: Solution
    reduced: float
    """Its optimum on the scenarios that were kept, or NaN if none was dropped."""

    @property
    def cost(self) -> float:
        """The objective as one to minimize, which is infinite without a decision."""
        if self.solution.decision is None:
            return math.inf
        return self.trial.problem.sign * self.solution.objective

    @property
    def bound(self) -> float:
        """The same for the bound. With fewer scenarios, it lies as far from `cost` as from their optimum."""
        shift = 0.0 if math.isnan(self.reduced) else self.solution.objective - self.reduced
        bound = self.trial.problem.sign * (self.solution.bound + shift)
        return -math.inf if math.isnan(bound) else bound


Outcome = Solved | LeoptError | None
"""Of a trial. None means that the row's time ran out before its turn."""
Search = Generator[list[Trial], list[Outcome], Solved]
"""Yields trials, is sent their outcomes, and returns the best, with the status of the whole search."""


def concluded(best: Solved, rivals: Sequence[Solved], bound: float, status: Status, *notes: str) -> Solved:
    """`best` as the result of a search, which also solved `rivals`, and left nothing else below `bound`.

    `status` is what the search has shown if each of those solves was proved.
    """
    statuses = {status, *(one.solution.status for one in rivals)}
    weakest_first: tuple[Status, ...] = ("limit", "converged", "optimal")
    status = next(one for one in weakest_first if one in statuses)
    # A rival's own gap is measured against its gross terms, which matters for an objective near zero.
    gaps = [one.solution.gap for one in (best, *rivals) if one is best or one.bound < best.cost]
    solution = replace(
        best.solution,
        status=status,
        bound=best.trial.problem.sign * min(bound, best.bound, *(one.bound for one in rivals)),
        gap=max(relative_gap(best.cost, bound), *gaps),
        notes=(*best.solution.notes, *notes),
    )
    return best._replace(solution=solution)


def relative_gap(cost: float, bound: float) -> float:
    if bound >= cost:
        return 0.0
    return (cost - bound) / abs(cost) if cost and math.isfinite(cost) else math.inf


def run(searches: Iterable[Search], solving: Solving, is_sequential: bool) -> Iterator[Solved]:
    """The result of each search in order. Its error is raised in its turn."""
    searches = iter(searches)
    most = 1 if is_sequential or solving.time_limit is not None else ROWS_TOGETHER
    while True:
        together = []
        size = 0
        for search in searches:
            together.append(_Running(search))
            size += sum(trial.scenarios.values.size for trial in together[-1].wanted)
            if len(together) == most or size > VALUES_TOGETHER:
                break
        if not together:
            return
        yield from _in_step(together, solving)


class _Running:
    """A search, with the trials that it waits for or else its result."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self.result: Solved | LeoptError | None = None
        self.send(None)

    def send(self, outcomes: list[Outcome] | None) -> None:
        self.wanted: list[Trial] = []
        try:
            self.wanted = next(self._search) if outcomes is None else self._search.send(outcomes)
        except StopIteration as stop:
            self.result = stop.value
        except LeoptError as error:
            self.result = error


def _in_step(searches: list[_Running], solving: Solving) -> Iterator[Solved]:
    deadline = time.monotonic() + (solving.time_limit or 0)
    is_first = True
    for search in searches:
        while search.result is None:
            running = [one for one in searches if one.result is None]
            trials = [trial for one in running for trial in one.wanted]
            if solving.time_limit is None:
                outcomes = _outcomes(trials, solving)
            else:
                outcomes = _outcomes_before(deadline, trials, solving, is_first)
            is_first = False
            for one in running:
                one.send(list(islice(outcomes, len(one.wanted))))
        if isinstance(search.result, LeoptError):
            raise search.result
        yield search.result


def _outcomes(trials: list[Trial], solving: Solving) -> Iterator[Outcome]:
    """An error ends a batch, so the trials after it make another."""
    outcomes: list[Outcome] = []
    while rest := trials[len(outcomes) :]:
        reduced = np.full(len(rest), np.nan)
        programs = ((trial.problem, trial.scenarios) for trial in rest)
        try:
            for number, solution in enumerate(solving.each(programs, len(rest), reduced)):
                outcomes.append(Solved(trial=rest[number], solution=solution, reduced=reduced[number]))
        except LeoptError as error:
            outcomes.append(error)
    return iter(outcomes)


def _outcomes_before(
    deadline: float, trials: list[Trial], solving: Solving, is_first: bool
) -> Iterator[Outcome]:
    """One at a time, in what is left of the row's time. Its first trial is always begun."""
    for trial in trials:
        left = max(deadline - time.monotonic(), 0.0)
        if is_first or left:
            yield from _outcomes([trial], replace(solving, time_limit=left))
        else:
            yield None
        is_first = False
