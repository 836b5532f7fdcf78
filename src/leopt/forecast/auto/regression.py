"""One robust ridge regression for all entries, from which each entry may deviate.

The penalties are learned, as the variances of a normal prior (MacKay's evidence updates). So a feature that
matters is fitted freely, one that does not is dropped, and an entry deviates as far as entries do. The rows
are taken in block by block, and each block is forecast before it is learned.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from leopt.core import Booleans, Floats, Integers

BLOCKS = 8
# Tuned. The variances are shares of that of the target, for a standardized column.
SHARED_VARIANCE = 0.003
OWN_VARIANCE = 0.0003
OWN_NOISE = 1.5  # an entry's rows count for less than they seem to, since its errors are not independent
HUBER = 3.0  # typical errors, beyond which a row counts less
MEMORY = 2.0  # the half-life of a row's weight, in lengths of the history
LARGEST_EFFECT = 0.5  # the widest standard deviation of a prior, for a column in the target's units
MAX_WORK = 1e8  # entries times columns cubed, for the deviations: about a tenth of a second a block


@dataclass(frozen=True, kw_only=True)
class Sample:
    """`n` rows of `k` entries to learn from."""

    X: np.ndarray
    """Shape `(n, k, p)`, without NaNs. The columns that entries may deviate in come first."""
    y: Floats
    weights: Floats
    """Zero where unobserved."""
    spread: Floats
    """Roughly in proportion to the size of each cell's error."""
    freedom: Floats
    """For each column, a factor on the variance of its prior."""
    is_special: Booleans
    """The cells whose large errors are to be learned from, and are no outliers."""


class Regression:
    """Fits `sample`. Columns with the same number in `topics` share a prior.

    Attributes:
        held_out: The forecast of each cell by a fit without its block: to the rows before it if they are
            `in_order`, and otherwise to all the others.
    """

    def __init__(self, sample: Sample, topics: Integers, *, in_order: bool) -> None:
        count, entries, columns = sample.X.shape
        self._topics = topics
        self._prior = SHARED_VARIANCE * sample.freedom
        self._size = np.sqrt(
            np.einsum("nkp,nkp->p", sample.X, sample.X, dtype=np.float64) / (count * entries)
        )
        # A column can be tiny so far, as last year's is in a history that has just passed one.
        typical = np.sqrt(np.mean(sample.y[sample.weights > 0] ** 2) * self._prior)
        self._size = np.maximum(self._size, typical / LARGEST_EFFECT)
        self._size[self._size == 0] = 1
        own = min(columns, max(count // 4, int((MAX_WORK / entries) ** (1 / 3)))) if entries > 1 else 0
        self._shared = np.zeros(columns)
        self._own = np.zeros((entries, own))
        self._variances: tuple[Floats, Floats] | None = None
        self.held_out = np.zeros(sample.y.shape)
        edges = np.unique(np.linspace(0, count, BLOCKS + 1).astype(np.int64))
        blocks = [slice(*ends) for ends in pairwise(edges)]
        weights = np.zeros(sample.y.shape)
        total = None
        noise = _Noise(entries)
        for block in blocks:
            self.held_out[block] = self.predict(sample.X[block])
            errors = sample.y[block] - self.held_out[block]
            weights[block] = _robust_weights(sample, block, errors)
            if not weights[block].any():
                continue
            noise.add(errors, weights[block])
            sums = self._sums(sample, block, weights[block])
            total = sums if total is None else total.plus(sums, 0.5 ** (in_order / BLOCKS / MEMORY))
            self._solve(total, noise, learns=True)
        if total is not None and not in_order:
            for block in blocks:
                self._solve(total.plus(self._sums(sample, block, -weights[block]), 1), noise, learns=False)
                self.held_out[block] = self.predict(sample.X[block])
            self._solve(total, noise, learns=False)

    def predict(self, X: np.ndarray) -> Floats:
        count = self._own.shape[1]
        shared = X @ (self._shared / self._size).astype(np.float32)
        if not count:  # over an empty axis, einsum can return what was in memory before
            return np.asarray(shared, np.float64)
        own = np.einsum("nkp,kp->nk", X[:, :, :count], (self._own / self._size[:count]).astype(np.float32))
        return np.asarray(shared + own, np.float64)

    def _sums(self, sample: Sample, block: slice, weights: Floats) -> "_Sums":
        X = sample.X[block] / self._size
        y = sample.y[block]
        count = self._own.shape[1]
        weighted = X * weights[:, :, None]
        by_row = weighted.sum(axis=1)
        row_weights = weights.sum(axis=1)
        means = by_row / np.where(row_weights == 0, 1, row_weights)[:, None]
        own = weighted[:, :, :count].transpose(1, 2, 0) @ X.transpose(1, 0, 2)
        is_whole = count == X.shape[2]
        return _Sums(
            gram=own.sum(axis=0) if is_whole else np.tensordot(weighted, X, ((0, 1), (0, 1))),
            moments=np.einsum("nkp,nk->kp", weighted, y),
            row_gram=means.T @ by_row,
            row_moment=means.T @ (weights * y).sum(axis=1),
            own_grams=own,
        )

    def _solve(self, sums: "_Sums", noise: "_Noise", *, learns: bool) -> None:
        count = self._own.shape[1]
        shared, own = self._variances or (
            self._prior * noise.variance,
            np.full(count, OWN_VARIANCE * noise.variance),
        )
        # The entries of a row share part of their error, so what tells only rows apart counts once a row.
        discount = 1 - 1 / noise.design_effect
        gram = (sums.gram - discount * sums.row_gram) / noise.shared
        moment = (sums.moments.sum(axis=0) - discount * sums.row_moment) / noise.shared
        for _ in range(4 if learns else 1):
            covariance = _posterior(gram, shared)
            self._shared = covariance @ moment
            if learns:
                known = 1 - np.diag(covariance) / shared
                shared = self._updated(self._shared**2, known, self._prior * noise.variance)
        if count:
            precision = 1 / (OWN_NOISE * noise.own)
            covariance = _posterior(sums.own_grams[:, :, :count] * precision[:, None, None], own)
            moments = (sums.moments[:, :count] - sums.own_grams @ self._shared) * precision[:, None]
            self._own = (covariance @ moments[:, :, None])[:, :, 0]
            if learns:
                known = (1 - np.einsum("kpp->kp", covariance) / own).sum(axis=0)
                own = self._updated((self._own**2).sum(axis=0), known, OWN_VARIANCE * noise.variance)
        self._variances = shared, own

    def _updated(self, squares: Floats, known: Floats, prior: Floats | float) -> Floats:
        """Each column's variance: its squared effects over how well they are known, shrunk to its topic's."""
        topics = self._topics[: len(squares)]
        known = np.maximum(known, 0)
        of_topic = (np.bincount(topics, squares)[topics] + 0.3 * prior) / (
            np.bincount(topics, known)[topics] + 0.3
        )
        return np.asarray((squares + 2 * of_topic) / (known + 2))


def _posterior(gram: Floats, variances: Floats) -> Floats:
    """The covariance of the effects. The small ridge keeps an exact fit of collinear columns stable."""
    least = 1e-9 * np.einsum("...pp->...p", gram).max(axis=-1, keepdims=True)
    diagonal = np.maximum(1 / variances, least)
    return np.asarray(np.linalg.inv(gram + diagonal[..., None] * np.eye(len(variances))))


@dataclass(frozen=True, kw_only=True)
class _Sums:
    """Weighted sums of products: over all cells, between the rows' means, and for each entry."""

    gram: Floats
    moments: Floats
    row_gram: Floats
    row_moment: Floats
    own_grams: Floats

    def plus(self, other: "_Sums", decay: float) -> "_Sums":
        return _Sums(**{name: decay * own + vars(other)[name] for name, own in vars(self).items()})


class _Noise:
    """The size of the forward errors, per unit of weight. Each block halves the say of those before."""

    def __init__(self, entries: int) -> None:
        self._squares = np.zeros(entries)
        self._weights = np.zeros(entries)
        self._row_squares = 0.0

    def add(self, errors: Floats, weights: Floats) -> None:
        weighted = weights * errors
        self._squares = self._squares / 2 + (weighted**2).sum(axis=0) + 1e-20
        self._weights = self._weights / 2 + weights.sum(axis=0)
        self._row_squares = self._row_squares / 2 + (weighted.sum(axis=1) ** 2).sum()
        self.variance = float((weighted * errors).sum() / weights.sum()) + 1e-20
        self.shared = self._squares.sum() / self._weights.sum()
        few = 3 * self._weights.mean() / len(errors)  # a few rows of a typical entry steady each one's
        self.own = (self._squares + few * self.shared) / (self._weights + few)
        self.design_effect = max(1.0, self._row_squares / self._squares.sum())


def _robust_weights(sample: Sample, block: slice, errors: Floats) -> Floats:
    weights = sample.weights[block]
    sizes = np.abs(errors) / sample.spread[block]
    if not (weights > 0).any():
        return weights
    # The mean steadies the median, which is zero where most outcomes are.
    limit = HUBER * max(np.median(sizes[weights > 0]), sizes[weights > 0].mean() / 2) + 1e-12
    return np.where(sample.is_special[block], weights, weights * limit / np.maximum(sizes, limit))
