"""The outcomes that a node is trained on, in an order in which each is near the one before."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from leopt.core import Distribution, Floats, Integers, Problem, Scenarios
from leopt.core.arrays import cumulative
from leopt.core.distributions.sampling import Stream
from leopt.runtime.jit import entry

MAX_LISTED = 10_000  # outcomes of one node. A distribution with more is sampled.
SAMPLE = 128  # a power of two, which suits Sobol points, and near the hundred that hydro planners use
_MAX_CELLED = 2  # dimensions, beyond which the means of so few cells would lose too much of the spread
_POINTS_A_CELL = 128
_MAX_TOUR = 1_000  # it takes the square of this


class Outcomes(NamedTuple):
    values: Floats
    weights: Floats
    cumulative: Floats
    """The uniform number up to which each is picked."""
    is_sample: bool

    @staticmethod
    def of(distribution: Distribution, problem: Problem, rng: np.random.Generator) -> Outcomes:
        is_sample = distribution.size > MAX_LISTED
        table = _sample(distribution, rng) if is_sample else distribution.enumerate()
        values = np.array(problem.outcomes(table, "The outcomes")[table.weights > 0], order="C")
        weights = table.weights[table.weights > 0]
        if len(values) > 2:
            order = _tour(values) if len(values) <= _MAX_TOUR else np.argsort(values.sum(axis=1))
            values = values[order]
            weights = weights[order]
        return Outcomes.listed(values, weights, is_sample)

    @staticmethod
    def listed(values: Floats, weights: Floats, is_sample: bool) -> Outcomes:
        return Outcomes(values, weights, cumulative(weights), is_sample)


def _sample(distribution: Distribution, rng: np.random.Generator) -> Scenarios:
    """With few entries, the means of equally likely cells. They have almost no sampling error.

    Where the cost is convex in the outcome, Jensen's inequality makes their bound one for the whole.
    """
    stream = Stream(distribution, "auto", rng)
    if distribution.dimension > _MAX_CELLED:
        return stream.take(SAMPLE)
    count = SAMPLE * _POINTS_A_CELL
    if distribution.has_uniform_map and distribution.draws == 1:  # midpoints never overrate a tail
        cells = distribution.from_uniform((np.arange(count)[:, None] + 0.5) / count)[None]
    else:
        cells = stream.take(count).values[None]
    for level in range(SAMPLE.bit_length() - 1):
        order = cells[:, :, level % distribution.dimension].argsort(axis=1)
        cells = np.take_along_axis(cells, order[:, :, None], axis=1).reshape(
            2 * len(cells), -1, cells.shape[2]
        )
    return distribution.as_sample(cells.mean(axis=1).clip(cells.min(axis=1), cells.max(axis=1)))


@entry
def _tour(points: Floats) -> Integers:
    """From the first point on, each is followed by the nearest one left."""
    order = np.arange(len(points))
    for i in range(1, len(points)):
        nearest = i
        least = np.inf
        for k in range(i, len(points)):
            distance = 0.0
            for j in range(points.shape[1]):
                distance += abs(points[order[k], j] - points[order[i - 1], j])
            if distance < least:
                nearest = k
                least = distance
        order[i], order[nearest] = order[nearest], order[i]
    return order
