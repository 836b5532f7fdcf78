"""Which entries are like each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from leopt.core import Floats, Integers
from leopt.forecast.auto.memory import USUAL, Memory
from leopt.forecast.auto.smoothing import zeroed

# Round figures, chosen by judgement.
FEW_PEERS = 4
MANY_PEERS = 16
FACTORS = 4
MAX_DIFFERING = 8  # covariates that are also read among peers
MAX_PERIODS = 400  # that likeness is judged on
NEIGHBOURHOOD = 1500  # entries among which peers are sought, which keeps the time linear


@dataclass(frozen=True, kw_only=True)
class Peers:
    keys: Integers
    """For each entry, the number of its level of each key: `(k, keys)`."""
    by_outcome: Integers
    """For each entry, those whose surprises are most like its own: `(k, count)`."""
    factors: np.ndarray
    """The main patterns of the surprises, `(k, factors)`. Each entry can respond to them in its own way."""
    differing: Integers
    """The covariates that differ between the entries of a date."""
    by_covariate: list[Integers]
    """For each of those, the entries in which it changes most alike."""

    @property
    def count(self) -> int:
        return int(self.by_outcome.shape[1])

    @classmethod
    def of(cls, memory: Memory, keys: Integers, stop: int) -> Self:
        """From the periods before `stop`, so that errors after it are out of sample."""
        entries = len(keys)
        periods = np.arange(max(stop - MAX_PERIODS, 1), stop)
        if entries < 3 or len(periods) < 10:
            none = np.zeros((entries, 0), np.int64)
            return cls(
                keys=keys, by_outcome=none, factors=none, differing=np.zeros(0, np.int64), by_covariate=[]
            )
        track = memory.tracks[0]
        surprises = zeroed(track.adjusted[periods] - track.levels.means[periods - 1, :, USUAL])
        weights = np.sqrt(memory.sizes.unit / memory.sizes.unit.mean())
        patterns = np.linalg.svd(surprises * weights, full_matrices=False)[2][:FACTORS]
        recent = zeroed(memory.covariates.means[periods])
        is_differing = (np.ptp(recent[..., 0], axis=1) > 1e-4).mean(axis=0) > 0.5
        differing = np.flatnonzero(is_differing)[:MAX_DIFFERING]
        changes = recent[..., 0] - recent[..., 1]
        return cls(
            keys=keys,
            by_outcome=_most_alike(surprises, int(np.clip(entries // 30, FEW_PEERS, MANY_PEERS))),
            factors=(patterns * weights).T.astype(np.float32),
            differing=differing,
            by_covariate=[_most_alike(changes[:, :, column], FEW_PEERS) for column in differing],
        )


def _most_alike(values: Floats, count: int) -> Integers:
    """For each column, the others with which it is most correlated."""
    centred = values - values.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-30
    entries = values.shape[1]
    count = min(count, entries - 1)
    found = []
    for own in np.array_split(np.arange(entries), -(-entries // NEIGHBOURHOOD)):
        correlation = centred[:, own].T @ centred[:, own]
        np.fill_diagonal(correlation, -np.inf)
        found.append(own[np.argpartition(-correlation, count - 1, axis=1)[:, :count]])
    return np.concatenate(found)
