"""Which rows of history are near a new point, and how much each counts.

Each rule has one `size`, which says how far its neighbourhoods reach, and can score many sizes on a fold.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from leopt.core import Floats, Integers
from leopt.data.features import as_y

Neighbours = tuple[Integers, Floats]
"""Rows of history, and their positive weights."""
ValidationSet = tuple[Floats, Floats, Floats, Floats]
"""One fold: the training points and targets, then the held-out points and targets."""

TIE = 1e-9  # distances that differ by less, relatively, differ by rounding alone
MIN_ROWS = 5  # in a kernel's reach or a tuned leaf: a decision on one or two scenarios is far too bold
BLOCK_VALUES = 2_000_000  # 16 MB of floats at a time
BANDWIDTHS = 20  # a round figure: a finer grid costs time in proportion
TUNING_TREES = 20  # a round figure: ranking leaf sizes takes fewer trees than forecasting

KERNELS: dict[str, tuple[float, Callable[[Floats], Floats]]] = {
    # How many bandwidths it reaches, and the weight at a share of that reach.
    "epanechnikov": (1, lambda u: 1 - u**2),
    "tricubic": (1, lambda u: (1 - u**3) ** 3),
    "naive": (1 + TIE, np.ones_like),
    "gaussian": (4, lambda u: np.exp(-8 * u**2)),
}


class Rule(ABC):
    @abstractmethod
    def sizes(self, points: Floats) -> np.ndarray:
        """The sizes worth trying on this history, in rising order."""

    @abstractmethod
    def errors(self, sizes: np.ndarray, folds: list[ValidationSet]) -> Floats:
        """For each size, the squared error of the weighted mean, summed over the held-out rows."""

    def fit(self, size: Any, points: Floats, targets: Floats) -> None:
        self._size = size
        self._points = points

    def appended(self, points: Floats) -> Self:
        """A copy in which these rows are neighbours too."""
        later = copy(self)
        later._points = np.vstack([self._points, points])
        return later

    @abstractmethod
    def around(self, points: Floats) -> Iterator[Neighbours]:
        """The neighbours of each point in turn."""


class Nearest(Rule):
    """The `size` nearest rows. Rows that tie for the last places share them, so row order never matters."""

    def sizes(self, points: Floats) -> Integers:
        least = int(np.ceil(len(points) ** 0.1 - TIE))
        return np.arange(least, max(least, int(len(points) ** 0.9 + TIE)) + 1)

    def errors(self, sizes: Integers, folds: list[ValidationSet]) -> Floats:
        errors = np.zeros(len(sizes))
        for points, targets, new_points, outcomes in folds:
            counts = np.minimum(sizes, len(points))
            for distances, outcome in zip(_distances(new_points, points), outcomes, strict=True):
                rows = np.flatnonzero(distances <= _kth(distances, counts[-1]) * (1 + TIE))
                rows = rows[np.argsort(distances[rows])]
                misses = _averaged_over_ties(targets[rows] - outcome, distances[rows])
                errors += (np.cumsum(misses, axis=0)[counts - 1] ** 2).sum(axis=1) / counts**2
        return errors

    def around(self, points: Floats) -> Iterator[Neighbours]:
        for distances in _distances(points, self._points):
            last = _kth(distances, self._size)
            rows = np.flatnonzero(distances <= last * (1 + TIE))
            tied = distances[rows] >= last * (1 - TIE)
            yield rows, np.where(tied, (self._size - (~tied).sum()) / tied.sum(), 1.0)


class Kernel(Rule):
    """Weights that fall with distance, over the bandwidth `size`. It widens where it holds too few rows."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel

    def sizes(self, points: Floats) -> Floats:
        probes = _distances(points[:: len(points) // 100 + 1], points)
        spans = [(float(row[row > 0].min()), float(row.max())) for row in probes if row.any()]
        nearest, farthest = np.median(spans or [(1, 1)], axis=0)
        return np.geomspace(nearest / KERNELS[self._kernel][0], 2 * farthest, BANDWIDTHS)

    def errors(self, sizes: Floats, folds: list[ValidationSet]) -> Floats:
        errors = np.zeros(len(sizes))
        for points, targets, new_points, outcomes in folds:
            for distances, outcome in zip(_distances(new_points, points), outcomes, strict=True):
                rows = np.argsort(distances)
                misses = targets[rows] - outcome
                for i, weights in enumerate(self._weights(distances[rows], sizes)):
                    errors[i] += np.square(weights @ misses[: len(weights)] / weights.sum()).sum()
        return errors

    def around(self, points: Floats) -> Iterator[Neighbours]:
        for distances in _distances(points, self._points):
            rows = np.argsort(distances)
            (weights,) = self._weights(distances[rows], np.array([self._size]))
            yield rows[: len(weights)][weights > 0], weights[weights > 0]

    def _weights(self, rising: Floats, bandwidths: Floats) -> Iterator[Floats]:
        """For each bandwidth, the weights of the first few of these sorted distances."""
        reach, profile = KERNELS[self._kernel]
        needed = rising[:MIN_ROWS][-1] * (1 + TIE)
        beyond = np.searchsorted(rising, needed, side="right")
        widened = rising[beyond] * (1 - TIE / 2) if beyond < len(rising) else np.inf
        radii = np.where(reach * bandwidths > needed, reach * bandwidths, widened)
        for radius, count in zip(radii, np.searchsorted(rising, radii), strict=True):
            yield profile(rising[:count] / radius)


class Leaves(Rule):
    """The rows that share a leaf with the point, averaged over trees. `size` is the least rows in a leaf."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def sizes(self, points: Floats) -> Integers:
        return MIN_ROWS * 2 ** np.arange(max(1, int(np.log2(len(points) / MIN_ROWS))))

    def errors(self, sizes: Integers, folds: list[ValidationSet]) -> Floats:
        model = clone(self.estimator)
        if hasattr(model, "n_estimators"):
            model.set_params(n_estimators=min(model.n_estimators, TUNING_TREES), oob_score=False)
        errors = np.full(len(sizes), np.inf)
        for i in reversed(range(len(sizes))):  # from the cheap end, until it has clearly got worse
            errors[i] = 0
            for points, targets, new_points, outcomes in folds:
                forecasts = _grown(model, sizes[i], points, targets).predict(new_points)
                errors[i] += np.square(forecasts.reshape(outcomes.shape) - outcomes).sum()
            if errors[i : i + 2].min() > 1.02 * errors.min():
                break
        return errors

    def fit(self, size: Any, points: Floats, targets: Floats) -> None:
        self.estimator = _grown(self.estimator, size, points, targets)
        trees = getattr(self.estimator, "estimators_", [self.estimator])
        self._first_node = np.cumsum([0, *(tree.tree_.node_count for tree in trees)])
        self._members = _shares(self._leaves(points).T.tocsr())

    def appended(self, points: Floats) -> Self:
        later = copy(self)
        later._members = _shares(sparse.hstack([self._members, self._leaves(points).T.tocsr()], format="csr"))
        return later

    def around(self, points: Floats) -> Iterator[Neighbours]:
        for block in _blocks(points, self._members.shape[1]):
            weights = self._leaves(block) @ self._members
            for start, end in pairwise(weights.indptr):
                yield weights.indices[start:end], weights.data[start:end]

    def _leaves(self, points: Floats) -> sparse.csr_array:
        """A row per point and a column per node of every tree, with a one at each leaf that it falls in."""
        nodes = self.estimator.apply(points).reshape(len(points), -1) + self._first_node[:-1]
        starts = np.arange(len(points) + 1) * nodes.shape[1]
        return sparse.csr_array(
            (np.ones(nodes.size), nodes.ravel(), starts), shape=(len(points), self._first_node[-1])
        )


class GivenNeighbours:
    """The neighbours and weights by which a user's `KNeighborsRegressor` predicts."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def fit(self, size: Any, points: Floats, targets: Floats) -> None:
        self.estimator.set_params(n_neighbors=size).fit(points, targets)
        self._points = points

    def appended(self, points: Floats) -> Self:
        later = type(self)(clone(self.estimator))
        points = np.vstack([self._points, points])
        later.fit(self.estimator.n_neighbors, points, np.zeros(len(points)))  # which only indexes them
        return later

    def around(self, points: Floats) -> Iterator[Neighbours]:
        rule = self.estimator.weights
        for block in _blocks(points, self.estimator.n_neighbors):
            distances, rows = self.estimator.kneighbors(block)
            weights = rule(distances) if callable(rule) else np.ones_like(distances)
            if rule == "distance":
                weights = np.divide(distances[:, :1], distances, out=weights, where=distances > 0)
            yield from ((near[own > 0], own[own > 0]) for near, own in zip(rows, weights, strict=True))


def _shares(members: sparse.csr_array) -> sparse.csr_array:
    """The members of each leaf, changed to have equal weights that sum to one."""
    counts = np.diff(members.indptr)
    members.data = 1 / np.repeat(counts, counts)
    return members


def _blocks(points: Floats, values_per_point: int) -> Iterator[Floats]:
    step = max(1, BLOCK_VALUES // values_per_point)
    return (points[start : start + step] for start in range(0, len(points), step))


def _distances(points: Floats, history: Floats) -> Iterator[Floats]:
    # By differences: the faster formula by inner products rounds too coarsely to recognize ties.
    for block in _blocks(points, len(history)):
        yield from cdist(block, history)


def _kth(distances: Floats, k: int) -> float:
    return float(np.partition(distances, k - 1)[k - 1])


def _averaged_over_ties(values: Floats, rising: Floats) -> Floats:
    starts = np.flatnonzero(np.r_[True, rising[1:] > rising[:-1] * (1 + TIE)])
    if len(starts) == len(values):
        return values
    counts = np.diff(starts, append=len(values))
    return np.repeat(np.add.reduceat(values, starts) / counts[:, None], counts, axis=0)


def _grown(model: Any, leaf_size: Any, points: Floats, targets: Floats) -> Any:
    return model.set_params(min_samples_leaf=leaf_size).fit(points, as_y(targets))
