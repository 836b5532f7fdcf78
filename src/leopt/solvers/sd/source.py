"""Where a method that samples gets its observations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from leopt.core import Distribution, Floats, Problem, Seed
from leopt.core.distributions.sampling import Stream
from leopt.solvers.instance import Instance
from leopt.solvers.method import Method

_PILOT = 256  # observations that set the scaling: enough to show each entry's size, and quickly drawn
_LISTED = 10  # scenarios for each observation, up to which the exact objective is worth its longer pass


class Source:
    """A sample without end. `pilot` is the scaled problem on its first observations."""

    def __init__(self, problem: Problem, distribution: Distribution, sampling: str, seed: Seed) -> None:
        self._problem = problem
        self._distribution = distribution
        self._stream = Stream(distribution, sampling, seed)
        self._outcomes = problem.outcomes(self._stream.take(_PILOT))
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

    def first(self, count: int) -> Floats:
        """The first `count` observations, of shape `(count, k)`."""
        while len(self._outcomes) < count:
            more = self._problem.outcomes(self._stream.take(len(self._outcomes)))
            self._outcomes = np.vstack([self._outcomes, more])
        return self._outcomes[:count]

    def instance(self, count: int) -> Instance:
        """Of the first `count` observations, or of the whole distribution if that is not much larger."""
        if self._distribution.size > _LISTED * count:
            outcomes = self.first(count)
            weights = np.full(count, 1 / count)
            return replace(self.pilot, outcomes=outcomes, weights=weights, rows=np.arange(count))
        table = self._distribution.enumerate()
        rows = np.flatnonzero(table.weights)
        outcomes = self._problem.outcomes(table)[rows]
        return replace(self.pilot, outcomes=outcomes, weights=table.weights[rows], rows=rows, table=table)
