"""Second stages that stay on a cluster's workers, with their bases.

The blocks and their starts are those of a `Recourse` in this process, so the answers are too. A pass sends
the decision, and the mean scenario's basis where that has changed. Each scenario's cut comes back.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leopt.core import Floats, Problem
from leopt.runtime.residents import RemoteResidents
from leopt.solvers.instance import Settings, WarmStart
from leopt.solvers.recourse.components import UNSET, Answers
from leopt.solvers.recourse.oracle import Engine, Oracle, Recourse, can_keep_bases

if TYPE_CHECKING:
    from leopt.runtime.cluster import Cluster

_MAX_ANSWERS = 2**23  # numbers that one call brings back from all workers


@dataclass(frozen=True, kw_only=True)
class _Request:
    decision: Floats
    blocks: range
    points: bool
    seconds: float
    opening: np.ndarray | None
    """If it has changed."""
    restarts: bool
    """Whether every scenario starts from the opening."""


class _Reply(NamedTuple):
    answers: dict[int, Answers]
    differences: int
    """Of the probed bases from the opening."""
    lacks_first_basis: bool


class _Shard:
    """Some blocks by their numbers, each with the row at which it starts."""

    def __init__(
        self, oracle: Callable[[], Oracle], blocks: dict[int, tuple[int, Floats]], probe_step: int | None
    ) -> None:
        """Without a `probe_step` it keeps no bases."""
        self._oracle = oracle()
        self._outcomes = {number: outcomes for number, (_, outcomes) in blocks.items()}
        width = len(self._oracle.kernel.opening) if self._oracle.kernel else 0
        self._bases = {}
        self._probes: list[np.ndarray] = []
        for number, (start, outcomes) in blocks.items():
            self._bases[number] = np.full((len(outcomes) if probe_step else 0, width), UNSET, np.int8)
            if probe_step:
                self._probes.extend(self._bases[number][-start % probe_step :: probe_step])

    def answer(self, request: _Request) -> _Reply:
        deadline = time.monotonic() + request.seconds
        kernel = self._oracle.kernel
        if kernel and request.opening is not None:
            kernel.opening[:] = request.opening
        if kernel and request.restarts:
            for bases in self._bases.values():
                bases[:] = kernel.opening
        answers = {}
        for number, outcomes in self._outcomes.items():
            if time.monotonic() >= deadline:
                raise TimeoutError
            if number in request.blocks:
                bases = self._bases[number]
                answers[number] = self._oracle.solve(
                    outcomes, request.decision, bases, deadline, request.points
                )
        differences = sum(int((basis != kernel.opening).sum()) for basis in self._probes) if kernel else 0
        return _Reply(answers, differences, 0 in self._bases and UNSET in self._bases[0][:1, :1])


class RemoteRecourse(Recourse):
    """It takes one decision for all scenarios. Each thread of the cluster has a shard of them."""

    def __init__(
        self,
        problem: Problem,
        outcomes: Floats,
        engine: Engine,
        feasibility: float,
        deadline: float,
        cluster: Cluster,
    ) -> None:
        super().__init__(problem, outcomes, engine, None, feasibility, deadline)
        self._sent = self.kernel.opening.copy() if self.kernel else np.zeros(0, np.int8)
        """The opening that the workers have."""
        self._keeps_bases = can_keep_bases(len(outcomes), len(self._sent))
        self._restarts = False
        self._replies: list[_Reply] = []
        self._columns = len(problem.second.cost)
        self._all_blocks = super()._blocks(points=False)
        bare = replace(problem, template=None)
        oracle = partial(Oracle, bare, "kernel" if self.kernel else "highs", feasibility, presolve=True)
        numbered = [(k, (rows.start, self._outcomes[rows])) for k, rows in enumerate(self._all_blocks)]
        self._count = count = min(cluster.slots, len(numbered))
        probe_step = self._probe_step if self._keeps_bases else None
        shards = [partial(_Shard, oracle, dict(numbered[k::count]), probe_step) for k in range(count)]
        self._shards = RemoteResidents(shards, cluster)

    def _blocks(self, points: bool) -> list[slice]:
        return self._all_blocks

    def _has_bases(self) -> bool:
        return bool(self._replies) and not self._replies[0].lacks_first_basis

    def _spread(self, opening: np.ndarray) -> float:
        probes = len(self._outcomes[:: self._probe_step])
        return sum(reply.differences for reply in self._replies) / (probes * len(opening))

    def _restart(self, opening: np.ndarray) -> None:
        self._restarts = True

    def _solve_blocks(
        self, blocks: list[slice], decisions: Floats, settings: Settings, points: bool
    ) -> Iterator[tuple[slice, Answers]]:
        assert len(decisions) == 1
        numbers = 2 * self.components.count + len(self.components.link_variable) + points * self._columns
        step = self._count * max(_MAX_ANSWERS // (self._count * blocks[0].stop * numbers), 1)
        for start in range(0, len(blocks), step):
            opening = self.kernel.opening.copy() if self.kernel else self._sent
            request = _Request(
                decision=decisions,
                blocks=range(start, min(start + step, len(blocks))),
                points=points,
                seconds=settings.time_left,
                opening=None if np.array_equal(opening, self._sent) else opening,
                restarts=self._restarts,
            )
            self._replies = self._shards.each(partial(_Shard.answer, request=request), settings.deadline)
            self._sent = opening
            self._restarts = False
            for number in request.blocks:
                yield blocks[number], self._replies[number % self._count].answers.pop(number)


def lasting_recourse(
    problem: Problem, outcomes: Floats, engine: Engine, feasibility: float, settings: Settings
) -> Recourse:
    """For many passes, on the cluster if there is one. Each scenario keeps its basis between them."""
    if settings.cluster:
        return RemoteRecourse(problem, outcomes, engine, feasibility, settings.deadline, settings.cluster)
    warm_start = settings.warm_start if settings.is_warm else WarmStart()
    return Recourse(problem, outcomes, engine, warm_start, feasibility, settings.deadline)
