"""The scenarios of a large evaluation, in blocks that depend on the input alone."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Distribution, Independent, InputError, Problem, Scenarios, Seed, as_distribution
from leopt.core.arguments import whole_number
from leopt.core.distributions.base import MAX_SCENARIOS, fits_in_memory, fresh_entropy, generator
from leopt.core.distributions.strata import Strata
from leopt.core.program import recourse_size
from leopt.solvers.rare_outcomes import Objective, rare_outcomes
from leopt.solvers.sampling_error import SamplingError

_WORK = 2**24  # rows, columns and coefficients in a block: a second or so
_MIN_ROWS = 64  # that share a block's set-up
# These two bound a block's memory.
_MAX_ROWS = 2**16
_MAX_VALUES = 2**20


class Draw(NamedTuple):
    """A block that is drawn where it is needed."""

    rows: range
    rng: np.random.Generator
    strata: Strata | None

    def of(self, source: Distribution) -> Scenarios:
        count = len(self.rows)
        if self.strata:
            uniform = self.strata.place(self.rng.random((count, source.draws)), self.rows.start)
            drawn = source.as_sample(source.steered(uniform, self.rng))
        else:
            drawn = source.sample(count, self.rng)
        return drawn.part(slice(None), self.rows)


class Blocks:
    """Every scenario of `distribution`, or `samples` draws from it.

    For a whole-number `seed`, the first block is `distribution.sample(n, seed)`. Each has its own stream.
    But where rare outcomes matter to the `objective`, the draws are stratified by them, and somewhat more.
    """

    def __init__(
        self,
        problem: Problem,
        distribution: Any,
        samples: int | None = None,
        seed: Seed = None,
        objective: Objective | None = None,
    ) -> None:
        self.error_model = SamplingError()
        self.source = None if samples is None else as_distribution(distribution)
        """What the draws come from."""
        if samples is None and seed is not None:
            raise InputError("seed is for drawing scenarios, so give samples too.")
        if samples is None:
            self._list(as_distribution(distribution))
        else:
            self.count = whole_number("samples", samples, 1, MAX_SCENARIOS)
            self.weights = np.broadcast_to(1 / self.count, self.count)
            rng = generator(seed)
            self._first = deepcopy(rng)
            self._entropy = fresh_entropy(rng, b"blocks")
            if rng is seed:  # the caller's generator goes on, and must not repeat these draws
                self._first = np.random.default_rng(self._entropy)
            if objective:
                self._stratify(problem, objective)
        work = recourse_size(problem) * (1 if problem.second.is_linear else 64)
        most = min(_WORK // work, _MAX_VALUES // max(problem.uncertain.size, 1), _MAX_ROWS)
        self._size = max(most, _MIN_ROWS)

    def _stratify(self, problem: Problem, objective: Objective) -> None:
        assert self.source is not None
        rng = np.random.default_rng([*self._entropy, 1])  # no block starts there
        rare = rare_outcomes(problem, self.source, objective, self.count, rng)
        self.error_model = rare.error_model(self.count)
        if self.error_model.strata:
            self.weights = self.error_model.strata.weights
            self.count = len(self.weights)

    def _list(self, whole: Distribution) -> None:
        """Of a product of tables, only the weights are listed at once."""
        self._whole = whole
        self._factors = list[Scenarios]()
        if isinstance(whole, Independent) and whole.size > _MAX_ROWS and fits_in_memory(whole.size, 1):
            self._factors = [part.enumerate() for part in whole.parts]
            weights = reduce(np.outer, (one.weights for one in self._factors)).ravel()
            exact = all(one.exact for one in self._factors)
            self._table = Scenarios(np.empty((len(weights), 0)), weights, exact=exact)
        else:
            self._table = whole.enumerate()
        self.count = len(self._table)
        self.weights = self._table.weights

    def _listed(self, rows: range) -> Scenarios:
        part = self._table.part(slice(rows.start, rows.stop), rows)
        if self._factors:
            picks = np.unravel_index(np.arange(rows.start, rows.stop), [len(one) for one in self._factors])
            values = np.hstack([one.values[own] for one, own in zip(self._factors, picks, strict=True)])
            vars(part).update(values=values, entry_shape=values.shape[1:], columns=self._whole.columns)
        return part

    def __len__(self) -> int:
        return -(-self.count // self._size)

    def __iter__(self) -> Iterator[Scenarios | Draw]:
        for start in range(0, self.count, self._size):
            rows = range(start, min(start + self._size, self.count))
            if self.source is None:
                yield self._listed(rows)
            else:
                rng = np.random.default_rng([*self._entropy, start]) if start else deepcopy(self._first)
                yield Draw(rows, rng, self.error_model.strata)

    def listed(self) -> Scenarios:
        """All of them at once."""
        if self.source is None:
            return self._whole.enumerate()
        parts = [block.of(self.source).values for block in self if isinstance(block, Draw)]
        return self.source.as_sample(np.concatenate(parts), self.weights if self.error_model.strata else None)
