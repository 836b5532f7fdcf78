"""Exponentially weighted means that skip gaps, and carry on from where they stopped."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from leopt.core import Floats, Integers
from leopt.runtime.jit import entry


@dataclass(frozen=True, kw_only=True)
class Smoothed:
    """The means after each period so far, at several half-lives. A half-life of zero keeps the last value."""

    means: np.ndarray
    """Shape `(periods, *shape, half-lives)`. Without a `prior`, it is NaN before the first value."""
    decays: Floats
    prior: float
    """The weight of a first value of zero, which never decays."""
    mean: Floats
    weight: Floats

    @classmethod
    def empty(
        cls, shape: tuple[int, ...], half_lives: Sequence[float], *, phases: int = 1, prior: float = 0.0
    ) -> Self:
        """Each of the `phases` of a cycle has means of its own, and counts half-lives in cycles."""
        state = np.zeros((phases, int(np.prod(shape)), len(half_lives)))
        return cls(
            means=np.zeros((0, *shape, len(half_lives)), np.float32),
            decays=np.array([0.5 ** (1 / life) if life else 0.0 for life in half_lives]),
            prior=prior,
            mean=state,
            weight=state,
        )

    def extended(
        self, values: np.ndarray, weights: Floats | None = None, phase: Integers | None = None
    ) -> Self:
        """A copy that has seen these periods, `(periods, *shape)` with NaN where unobserved."""
        count = len(values)
        size = self.mean.shape[1]
        means = np.empty((len(self.means) + count, *self.means.shape[1:]), np.float32)
        means[: len(self.means)] = self.means
        given = np.empty((2, *values.shape))
        given[0] = values
        given[1] = 1.0 if weights is None else weights
        mean = self.mean.copy()
        weight = self.weight.copy()
        _smooth(
            given.reshape(2, count, size),
            np.zeros(count, np.int64) if phase is None else np.array(phase, np.int64),
            self.decays.copy(),  # one that a worker got read-only would be compiled for again
            self.prior,
            mean,
            weight,
            means[len(self.means) :].reshape(count, size, len(self.decays)),
        )
        return replace(self, means=means, mean=mean, weight=weight)


@entry
def _smooth(
    given: Floats,
    phase: Integers,
    decays: Floats,
    prior: float,
    mean: Floats,
    weight: Floats,
    out: np.ndarray,
) -> None:
    for period in range(len(phase)):
        own = phase[period]
        for column in range(given.shape[2]):
            value = given[0, period, column]
            counts = given[1, period, column]
            for life in range(len(decays)):
                total = weight[own, column, life]
                if counts > 0 and not np.isnan(value):
                    total = total * decays[life] + counts
                    weight[own, column, life] = total
                    mean[own, column, life] += (value - mean[own, column, life]) * counts / total
                out[period, column, life] = mean[own, column, life] * total / (total + prior)


def precompile() -> None:
    Smoothed.empty((1,), (1,)).extended(np.zeros((1, 1)))


def pooled(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean over axis 1, which it keeps, without the NaNs. It is NaN where all are."""
    is_seen = ~np.isnan(values)
    total = (np.where(is_seen, values, 0) * weights).sum(axis=1, keepdims=True)
    weight = (is_seen * weights).sum(axis=1, keepdims=True)
    return np.asarray(total / np.where(weight > 0, weight, np.nan))


def zeroed(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)
