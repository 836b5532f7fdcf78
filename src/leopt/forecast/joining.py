"""Forecasts as scenarios, and those of consecutive periods as paths."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leopt.core import Distribution, Floats, Integers, Scenarios
from leopt.core.distributions.as_distribution import as_distribution
from leopt.core.distributions.base import fits_in_memory
from leopt.core.distributions.sampling import Stream
from leopt.forecast.normal_sample import SAMPLES

_ROUNDING = 1e-9  # a path this unlikely is an artefact of summing weights


def as_scenarios(forecast: Any) -> Scenarios:
    """What a forecaster returned. Every continuous one is sampled at the same even points."""
    distribution: Distribution = as_distribution(forecast)
    if fits_in_memory(distribution.size, distribution.dimension):
        return distribution.enumerate()
    return Stream(distribution, "auto", seed=0).take(SAMPLES)


def joined_paths(periods: Sequence[Scenarios], are_past_rows: bool) -> Scenarios:
    """Paths through the scenarios of each period, of dimension periods x entries.

    Scenarios that `are_past_rows`, in time order, are joined to those that followed them, which keeps the
    dependence between periods. Any others, or too few to give each period its own, are joined independently.
    """
    if len(periods) == 1:
        return periods[0]
    weights = [period.weights for period in periods]
    if are_past_rows and sum(own.max() for own in weights) <= 1 + _ROUNDING:
        rows, shares = _consecutive(weights)
    else:
        rows, shares = _independent(weights)
    values = np.hstack([period.values[own] for period, own in zip(periods, rows, strict=True)])
    is_even = np.ptp(shares) < _ROUNDING
    return Scenarios(
        values, None if is_even else shares / shares.sum(), exact=all(one.exact for one in periods)
    )


def _consecutive(weights: Sequence[Floats]) -> tuple[Integers, Floats]:
    """Each period's scenario in each path, and the paths' weights, which keep every period's own exactly.

    A period's scenarios lie around a circle, on arcs as long as their weights, and a path is a point on it.
    Each circle is turned from the last by its longest arc, so that no scenario follows itself.
    """
    turns = np.cumsum([0.0, *(own.max() for own in weights[:-1])])
    ends = [own.cumsum() for own in weights]
    cuts = np.sort(
        np.concatenate([[0.0, 1.0], *((end - turn) % 1 for end, turn in zip(ends, turns, strict=True))])
    )
    shares = np.diff(cuts)
    points = (cuts[:-1] + shares / 2)[shares > _ROUNDING]
    rows = [np.searchsorted(end[:-1], (points + turn) % 1) for end, turn in zip(ends, turns, strict=True)]
    return np.array(rows), shares[shares > _ROUNDING]


def _independent(weights: Sequence[Floats]) -> tuple[Integers, Floats]:
    """The same from a Latin hypercube, whose size lets equally likely scenarios stay so."""
    most = max(map(len, weights))
    count = most * -(-SAMPLES // most)
    levels = (np.arange(count) + 0.5) / count
    rng = np.random.default_rng(0)
    draws = [np.searchsorted(own.cumsum()[:-1], rng.permutation(levels)) for own in weights]
    rows, counts = np.unique(draws, axis=1, return_counts=True)
    return rows, counts / count
