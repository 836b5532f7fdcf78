"""The scenarios of a large evaluation, in blocks that depend on the input alone."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Distribution, InputError, Problem, Scenarios, Seed, as_distribution
from leopt.core.distribution import MOST_SCENARIOS, generator
from leopt.solvers import arguments
from leopt.solvers.program import recourse_size

_WORK = 2**24  # rows, columns and coefficients in a block: a second or so
_LEAST_ROWS, _MOST_ROWS, _MOST_VALUES = 64, 2**16, 2**20


class Draw(NamedTuple):
    """A block that is drawn where it is needed."""

    rows: range
    rng: np.random.Generator

    def of(self, source: Distribution) -> Scenarios:
        return source.sample(len(self.rows), self.rng).part(slice(None), self.rows)


class Blocks:
    """Every scenario of `distribution`, or `samples` draws from it.

    For a whole-number `seed`, the first block is `distribution.sample(n, seed)`. Each has its own stream.
    """

    def __init__(
        self, problem: Problem, distribution: Any, samples: int | None = None, seed: Seed = None
    ) -> None:
        self.source = None if samples is None else as_distribution(distribution)
        """What the draws come from."""
        self.table = arguments.listed_scenarios(distribution) if samples is None else None
        if self.table is None:
            self.count = arguments.whole_number("samples", samples, 1, MOST_SCENARIOS)
            rng = generator(seed)
            self._first, self._entropy = deepcopy(rng), rng.integers(2**63, size=2).tolist()
            if rng is seed:  # the caller's generator goes on, and must not repeat these draws
                self._first = np.random.default_rng(self._entropy)
        elif seed is not None:
            raise InputError("seed is for drawing scenarios, so give samples too.")
        else:
            self.count = len(self.table)
        work = recourse_size(problem) * (1 if problem.second.is_linear else 64)
        most = min(_WORK // work, _MOST_VALUES // max(problem.uncertain.size, 1), _MOST_ROWS)
        self._size = max(most, _LEAST_ROWS)

    def __len__(self) -> int:
        return -(-self.count // self._size)

    def __iter__(self) -> Iterator[Scenarios | Draw]:
        for start in range(0, self.count, self._size):
            rows = range(start, min(start + self._size, self.count))
            if self.table:
                yield self.table.part(slice(rows.start, rows.stop), rows)
            else:
                yield Draw(
                    rows, np.random.default_rng([*self._entropy, start]) if start else deepcopy(self._first)
                )

    def listed(self) -> Scenarios:
        """All of them at once."""
        if self.source is None:
            assert self.table is not None
            return self.table
        parts = [block.of(self.source).values for block in self if isinstance(block, Draw)]
        return self.source.as_sample(np.concatenate(parts))
