"""The two tests that end a replication: the duals have settled, and resampling leaves little to gain."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable

import numpy as np

from leopt.core import Floats, sums
from leopt.solvers.cuts.proximal import Bundle, ProximalMaster
from leopt.solvers.sd.store import Argmax, DualStore

_RESAMPLES = 40  # each costs a master, and these leave two beyond the quantile
_PASSING = 0.95
_MAX_CUTS = 32  # in a resampled master
_IDLE_SHARE = 1e-9  # of a merged cut, below which a cut is left out of it
_MIN_MULTIPLIER = 1e-12  # so that a group of idle cuts still has a mean


class Stability:
    """What new duals have lately added to the incumbent's estimate, on observations older than they are."""

    def __init__(self, tolerance: float, window: int) -> None:
        self._gains: deque[float] = deque(maxlen=window)
        self._allowed = 0.3 * math.sqrt(tolerance)  # 3%, 1% and 0.1% of the objective

    def record(self, gain: float) -> None:
        self._gains.append(gain)

    def holds(self, magnitude: float) -> bool:
        return len(self._gains) == self._gains.maxlen and sum(self._gains) <= self._allowed * magnitude


def _resampled_cuts(store: DualStore, bundle: Bundle, weights: Floats, x: Floats) -> tuple[Floats, Floats]:
    """The cuts' values at `x` and their slopes, for each row of `weights`. Each cut is made anew.

    A large bundle is merged by its multipliers, which bounds the memory and can only overstate a gap.
    """
    group = np.arange(len(bundle)) % _MAX_CUTS
    shares = bundle.multipliers + _MIN_MULTIPLIER
    shares /= sums(group, shares, 0)[group]
    values = np.zeros((len(weights), group.max() + 1))
    slopes = np.zeros((*values.shape, len(x)))
    for j, point in enumerate(bundle.points):
        argmax = store.argmax(point)
        bundle.set(j, store.tangent(argmax))
        if shares[j] > _IDLE_SHARE:
            own = store.slopes(argmax.choice, weights)
            values[:, group[j]] += shares[j] * (weights @ argmax.best.sum(axis=0) + own @ (x - point))
            slopes[:, group[j]] += shares[j] * own
    return values, slopes


def bootstrapped_gap(
    store: DualStore,
    bundle: Bundle,
    incumbent: Argmax,
    first_costs: Callable[[Floats], Floats],
    master: ProximalMaster,
    weight: float,
) -> float:
    """A high quantile of what the master could still gain, on resamples of the observations.

    `first_costs` gives the first stage's cost vector for each row of the observations' weights.
    """
    count = store.observations
    x = incumbent.x
    times = np.random.default_rng(count).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    weights = times * store.weights / (times @ store.weights)[:, None]
    values, slopes = _resampled_cuts(store, bundle, weights, x)
    values -= (weights @ incumbent.best.sum(axis=0))[:, None]
    slopes += first_costs(weights)[:, None]
    gaps = []
    for own_values, own_slopes in zip(values, slopes, strict=True):
        proposal = master.minimize(own_values, own_slopes, x, weight)
        if proposal is None:
            return math.inf
        step = proposal.x - x
        gaps.append(-(own_values + own_slopes @ step).max() - weight / 2 * step @ step)
    return float(np.quantile(gaps, _PASSING))
