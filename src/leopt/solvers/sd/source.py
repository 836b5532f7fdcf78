"""Where a method that samples gets its observations."""

from __future__ import annotations

import math
from copy import copy
from dataclasses import replace

import numpy as np

from leopt.core import Distribution, Floats, Problem, Seed
from leopt.core.distributions.sampling import Stream
from leopt.solvers.instance import Instance
from leopt.solvers.method import Method
from leopt.solvers.rare_outcomes import Objective, Rare, rare_outcomes

_PILOT = 256  # observations that set the scaling: enough to show each entry's size, and quickly drawn
_FIRST_PIECE = 512  # observations, which even the loosest stopping tests take
_USUAL = 2_048  # observations in a run
_LISTED = 10  # scenarios for each observation, up to which the exact objective is worth its longer pass


class Source:
    """A sample without end. `pilot` is the scaled problem on its first observations."""

    def __init__(self, problem: Problem, distribution: Distribution, sampling: str, seed: Seed) -> None:
        self._problem = problem
        self._distribution = distribution
        self._stream = Stream(distribution, sampling, seed)
        self._outcomes = problem.outcomes(self._stream.take(_PILOT))
        self._weights = np.ones(_PILOT)
        self._rare = Rare()
        self._ends = [_PILOT]
        """Of the pieces that were drawn."""
        # An entry that is constant in the pilot may yet have a rare other value.
        constant = np.zeros(problem.uncertain.size, bool)
        if distribution.has_uniform_map:
            varies = distribution.as_sample(np.not_equal(*distribution.support)[None].astype(float))
            constant = varies.arranged(problem.uncertain)[0] == 0
        weights = np.full(_PILOT, 1 / _PILOT)
        self.pilot = replace(Instance.prepare(problem, self._outcomes, weights, None, constant), source=self)

    @staticmethod
    def of(method: Method, problem: Problem, distribution: Distribution, sampling: str, seed: Seed) -> Source:
        """The method's own `sampling` goes before the caller's."""
        return Source(problem, distribution, sampling if method.sampling == "auto" else method.sampling, seed)

    def stratified(self, objective: Objective) -> Source:
        """A source for a method that heeds `weights`, in which the rare outcomes that matter turn up early.

        `objective` is that of any fair decision.
        """
        rng = np.random.default_rng(0)
        rare = rare_outcomes(self._problem, self._distribution, objective, _USUAL, rng, optimizing=True)
        if not rare.events:
            return self
        source = copy(self)
        source._rare = rare
        source._outcomes = self._outcomes[:0]
        source._weights = self._weights[:0]
        source._ends = [0]
        return source

    @property
    def first_piece(self) -> int:
        """The fewest observations among which every stratum has its weight."""
        self.first(1)
        return self._ends[1] if self._rare.events else 0

    def _extend(self) -> None:
        size = 2 ** int(math.log2(len(self._outcomes) or _FIRST_PIECE))
        strata = self._rare.strata(size)
        piece = self._stream.take(size, strata)
        order = slice(None) if strata is None else strata.interleaved()
        self._outcomes = np.vstack([self._outcomes, self._problem.outcomes(piece)[order]])
        self._weights = np.append(self._weights, size * piece.weights[order])
        self._ends.append(len(self._outcomes))

    def first(self, count: int) -> Floats:
        """The first `count` observations, of shape `(count, k)`."""
        while len(self._outcomes) < count:
            self._extend()
        return self._outcomes[:count]

    def weights(self, count: int) -> Floats:
        """Theirs, which are all 1 unless the source is `stratified`."""
        self.first(count)
        return self._weights[:count]

    def instance(self, count: int) -> Instance:
        """Of the first `count` observations, or of the whole distribution if that is not much larger."""
        if self._distribution.size > _LISTED * count:
            weights = self.weights(count)
            if self._rare.events:  # only whole pieces give each stratum exactly its probability
                count = next(end for end in self._ends if end >= count)
                weights = self.weights(count)
            outcomes = self.first(count)
            return replace(
                self.pilot, outcomes=outcomes, weights=weights / weights.sum(), rows=np.arange(count)
            )
        table = self._distribution.enumerate()
        rows = np.flatnonzero(table.weights)
        outcomes = self._problem.outcomes(table)[rows]
        return replace(self.pilot, outcomes=outcomes, weights=table.weights[rows], rows=rows, table=table)
