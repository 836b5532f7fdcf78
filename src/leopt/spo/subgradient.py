"""Stochastic subgradient training: dual averaging with AdaGrad's step sizes, from a ridge regression.

The steps are scaled to that regression's errors. Under a ridge penalty, the features are whitened first.
"""

import math
from collections.abc import Iterator

import numpy as np

from leopt.core import Floats, Integers
from leopt.spo.linear import Model, Standardized, by_output

# Round figures. Rows in a step trade its noise against its solves. A short history gets more epochs.
_BATCH = 64
_EPOCHS = 10
_MIN_STEPS = 150
_REACH = 3.0  # of the first step, in typical errors of the regression


class _Averager:
    """One block of coefficients, with a step size for each column. Later iterates weigh more in `mean`."""

    def __init__(self, start: Floats, reach: Floats, ridge: Floats | float = 0.0, lasso: float = 0.0) -> None:
        self._start = start
        self._reach = reach
        self._ridge = ridge
        self._lasso = lasso
        self._total = np.zeros(start.shape)
        self._squares = np.zeros(len(reach))
        self._count = 0
        self.value = self.mean = start

    def step(self, gradient: Floats) -> None:
        self._count += 1
        self._total += gradient
        self._squares += (gradient * gradient).sum(axis=0) / max(len(gradient), 1)
        # A cost that has seldom mattered must not take a huge step when it does.
        size = self._reach / np.sqrt(self._squares + 0.1 * self._squares.mean() + 1e-12)
        value = self._start - size * self._total
        if self._lasso:
            value = np.sign(value) * np.maximum(abs(value) - size * self._count * self._lasso, 0.0)
        self.value = value / (1 + size * self._count * self._ridge)
        self.mean = self.mean + (self.value - self.mean) * (2 / (self._count + 1))


def _batches(count: int, epochs: int | None, rng: np.random.Generator) -> Iterator[Integers]:
    each = math.ceil(count / _BATCH)
    for _ in range(max(_EPOCHS, math.ceil(_MIN_STEPS / each)) if epochs is None else epochs):
        yield from np.array_split(rng.permutation(count), each)


def train(
    data: Standardized, is_lasso: bool, alpha: float, epochs: int | None, solve_share: float, seed: int
) -> Model:
    """The model in standardized units."""
    reach = _REACH * data.errors / math.sqrt(len(data.variances) + 1)
    if is_lasso:  # whitening would mix the weights that it is to set to zero
        features = data.features
        weights = _Averager(data.whitening @ data.start, reach, lasso=alpha)
    else:
        features = data.features @ data.whitening
        weights = _Averager(data.start, reach, ridge=alpha / data.variances[:, None])
    intercept = _Averager(np.zeros((1, len(data.mean))), reach.repeat(data.series))

    for rows in _batches(len(features), epochs, np.random.default_rng(seed)):
        own = features[rows]
        predicted = data.mean + data.scale * Model(weights.value, intercept.value).predict(own)
        slopes = data.surrogate.at(rows, predicted, math.ceil(solve_share * len(rows)))[1]
        slopes *= data.scale / (data.loss_unit * len(rows))
        weights.step(own.reshape(len(rows) * data.series, -1).T @ by_output(slopes, data.series))
        intercept.step(slopes.sum(axis=0, keepdims=True))

    found = np.where(weights.value == 0, 0.0, weights.mean) if is_lasso else data.whitening @ weights.mean
    return Model(found, intercept.mean[0])
