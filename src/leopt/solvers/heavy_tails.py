"""Whether a sample's tail is too heavy for Student's interval, where nothing but draws can show it.

In a tail of index ξ, the value of rank `i` falls as `i^-ξ`, and its distance to the next as `i^(-1 - ξ)`.
From ξ = 1/2 there is no variance. Both must show it: a constant in the values misleads the first, which is
Hill's estimate, and a cluster of rare outcomes misleads the second.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leopt.core import Floats
from leopt.core.distributions.strata import Strata

_RANKS = 256  # at each end, which give ξ a standard error of about 0.08
_SHARE = 8  # a sample's size over the ranks that count as its tail
_STEP = 4  # ranks in one distance, so that few are zero where the values are whole numbers
_MIN_DISTANCES = 8
_HEAVY = 0.55  # certificates held at their level up to ξ = 2/3, which is 1.5 standard errors further
_HEAVY_BY_HILL = 0.4  # less, since a median of few ratios is noisier
SURE = _RANKS * _SHARE  # draws, from which a light tail is seldom taken for a heavy one

NO_MEAN = "The distribution's tail is so heavy that the objective has no mean. Cap the loss, or cut the tail."
NO_VARIANCE = (
    "The objective's tail is too heavy for a sample to bound its mean: it seems to have no variance. Cap the "
    "loss, or give a distribution with known quantiles, whose tails can be stratified."
)


def extremes(values: Floats, strata: Strata | None = None) -> Floats:
    """The lowest and the highest values, in no order, leaving out what the `strata` account for."""
    if strata and np.isfinite(values).all():
        values = strata.weighed_deviations(values)
    if len(values) <= 2 * _RANKS:
        return values
    parted = np.partition(values, [_RANKS, -_RANKS])
    return np.append(parted[:_RANKS], parted[-_RANKS:])


def has_heavy_tail(batches: Sequence[Floats], draws: int) -> bool:
    """From the `extremes` of batches with so many `draws` in all."""
    ordered = np.sort(np.concatenate([[], *batches]))
    if not (len(ordered) and np.isfinite(ordered).all()):
        return False
    ranks = min(_RANKS, draws // _SHARE)
    ends = ordered, ordered[::-1]
    return any(_is_heavy(abs(end[:ranks:_STEP] - end[len(end) // 2])) for end in ends)


def _is_heavy(values: Floats) -> bool:
    """Of every few values' distances from the bulk, the greatest first. Medians ignore a single leap."""
    distances = -np.diff(values)
    # From the first tie on, distances show only how the values were rounded.
    count = int(np.cumprod((distances > 1e-9 * values[1:]) & (values[1:] > 0)).sum())
    if count < _MIN_DISTANCES:
        return False
    ranks = _STEP * (np.arange(count) + 0.5) + 0.5
    distances = distances[:count]
    by_hill = np.median(ranks / _STEP * np.log1p(distances / values[1 : count + 1]))
    one, other = np.triu_indices(len(ranks), 1)
    slope = np.median(np.log(distances[other] / distances[one]) / np.log(ranks[other] / ranks[one]))
    return bool(-1 - slope > _HEAVY and by_hill > _HEAVY_BY_HILL)
