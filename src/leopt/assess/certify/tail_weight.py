"""Whether a sample's tail is too heavy for Student's interval, where nothing but draws can show it.

In a tail of index ξ, the distance from the value of rank `i` to the next falls as `i^(-1 - ξ)` (Beirlant,
Dierckx, Goegebeur and Matthys). From ξ = 1/2 there is no variance. Unlike Hill's estimate, that slope is the
same whatever is added to the values.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from leopt.core import Floats

_RANKS = 256  # at each end, which give ξ a standard error of about 0.08
_SHARE = 8  # a sample's size over the ranks that count as its tail
_STEP = 4  # ranks in one distance, so that few are zero where the values are whole numbers
_MIN_DISTANCES = 8
_HEAVY = 0.55  # certificates held at their level up to ξ = 2/3, which is 1.5 standard errors further


def extremes(values: Floats) -> Floats:
    """As many of a batch's lowest and highest values as the tails of all its round's batches may hold."""
    kept = _RANKS // 2
    ordered = np.sort(values)
    return ordered if len(ordered) <= 2 * kept else np.append(ordered[:kept], ordered[-kept:])


def has_heavy_tail(batches: Sequence[Floats], draws: int) -> bool:
    """From the `extremes` of batches with so many `draws` in all."""
    if not batches:
        return False
    ordered = np.sort(np.concatenate(batches))
    ranks = min(_RANKS, draws // _SHARE)
    return any(_tail_index(end[:ranks]) > _HEAVY for end in (ordered, ordered[::-1]))


def _tail_index(values: Floats) -> float:
    """Of sorted values, the most extreme first. Theil and Sen's slope ignores the leap to a rare outcome."""
    from scipy.stats import theilslopes  # slow to load

    distances = abs(np.diff(values[::_STEP]))
    ranks = _STEP * (np.arange(len(distances)) + 0.5) + 0.5
    differ = distances > 1e-9 * abs(values[::_STEP][1:])
    if differ.sum() < max(_MIN_DISTANCES, len(distances) / 2):
        return 0.0
    return -1 - float(theilslopes(np.log(distances[differ]), np.log(ranks[differ])).slope)
