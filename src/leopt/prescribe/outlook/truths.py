"""Distributions that the outcome could truly have: the forecast's scenarios, moved and stretched."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Problem, Scenarios

LEVELS = (np.arange(50) + 0.5) / 50


class Moments(NamedTuple):
    """The mean of each entry, and its mean absolute deviation."""

    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, scenarios: Scenarios) -> "Moments":
        # A view rounds otherwise than the copy that a worker gets.
        weights = np.ascontiguousarray(scenarios.weights)
        values = np.ascontiguousarray(scenarios.values)
        centre = weights @ values
        spread = weights @ np.abs(values - centre)
        return cls(centre, np.where(spread > 1e-12 * np.abs(centre), spread, 0.0))

    @classmethod
    def stacked(cls, parts: Sequence["Moments"]) -> "Moments":
        return cls(np.array([one.centre for one in parts]), np.array([one.spread for one in parts]))


class Departures(NamedTuple):
    """How each truth differs from the forecast. The first axis is of truths, and the last of entries."""

    shift: Floats
    """Of the centre."""
    factor: Floats
    """On the spread."""
    doubt: Floats
    """The share of each entry's variance that is the forecast's own error, which a truth has as a shift."""


class Corrections(NamedTuple):
    """Of the forecast's form. The last axis is of entries, and sizes are in spreads."""

    shift: Floats
    """With a first axis of truths, as have the next two."""
    factor: Floats
    trust: Floats
    """The share of the centre that stays the forecaster's, and so has its error."""
    shape: Floats
    """The change of the quantile at each of the `LEVELS`, which are its first axis."""

    @classmethod
    def none(cls, count: int, axes: tuple[int, ...]) -> "Corrections":
        each = count, *axes
        return cls(
            shift=np.zeros(each),
            factor=np.ones(each),
            trust=np.ones(each),
            shape=np.zeros((len(LEVELS), *axes)),
        )


class Truths:
    """Versions of `scenarios` that stay what the outcome can be.

    They keep to the declared range, and to what all the scenarios have in common: no negative values, whole
    numbers, or an exact linear relation between entries. If their shape was learned from so many `rows`, each
    version has the weights of a Bayesian bootstrap.
    """

    def __init__(self, problem: Problem, scenarios: Scenarios, rows: int | None = None) -> None:
        is_used = scenarios.weights > 0
        self._values = scenarios.values[is_used]
        self._weights = scenarios.weights[is_used]
        self._moments = Moments.of(Scenarios(self._values, self._weights))
        self._rows = min(rows or 0, 1 / float(self._weights @ self._weights))
        lowest = self._values.min(axis=0)
        highest = self._values.max(axis=0)
        self._is_whole = (self._values == self._values.round()).all(axis=0)
        lower, upper = problem.support or (-np.inf, np.inf)
        self._lower = np.maximum(lower, np.where(lowest >= 0, 0.0, -np.inf))
        self._upper = np.minimum(upper, np.where((lowest >= 0) & (highest == 1), 1.0, np.inf))
        self._relations = self._exact_relations()

    def _exact_relations(self) -> Floats:
        """Orthonormal rows, in spreads, that are zero at every scenario's distance from the centre."""
        count, size = self._values.shape
        varies = self._moments.spread > 0
        if (
            size == 1 or len(np.unique(self._values, axis=0)) < 2 * size + 10
        ):  # few points always lie in a plane
            return np.zeros((0, size))
        distances = (self._values - self._moments.centre)[:, varies] / self._moments.spread[varies]
        variances, directions = np.linalg.eigh(distances.T @ distances / count)
        relations = np.zeros((np.count_nonzero(variances < 1e-12), size))
        relations[:, varies] = directions[:, variances < 1e-12].T
        return relations

    def drawn(
        self, departures: Departures, corrections: Corrections, rng: np.random.Generator
    ) -> Iterator[Scenarios]:
        """A truth for each departure."""
        centre, spread = self._moments
        values = self._reshaped(corrections.shape)
        centres = centre + np.sqrt(corrections.trust) * departures.shift + spread * corrections.shift
        spreads = (
            spread
            * departures.factor
            * corrections.factor
            * np.sqrt(1 - corrections.trust * departures.doubt)
        )
        for own_centre, own_spread in zip(centres, spreads, strict=True):
            weights = rng.dirichlet(self._rows * self._weights) if self._rows else self._weights
            distances = values - weights @ values
            sizes = weights @ np.abs(distances)
            moved = own_centre + distances * own_spread / np.where(sizes > 0, sizes, np.inf)
            yield Scenarios(self.possible(moved, weights, rng), weights)

    def _reshaped(self, changes: Floats) -> Floats:
        values = self._values.copy()
        for entry, own in enumerate(values.T):
            order = own.argsort(kind="stable")
            levels = self._weights[order].cumsum() - self._weights[order] / 2
            own[order] += self._moments.spread[entry] * np.interp(levels, LEVELS, changes[:, entry])
        return values

    def possible(self, values: Floats, weights: Floats, rng: np.random.Generator) -> Floats:
        """The nearest `(n, k)` values that the outcome can take, with the same mean if that is possible."""
        centre, spread = self._moments
        if len(self._relations):
            distances = (values - centre) / np.where(spread > 0, spread, np.inf)
            values = values - spread * (distances @ self._relations.T @ self._relations)
            # Clipping would break them, so a scenario that is out of range moves toward the centre.
            beyond = np.abs(values - values.clip(self._lower, self._upper))
            excess = (beyond / np.maximum(np.abs(values - centre), 1e-300)).max(axis=1, keepdims=True)
            return np.asarray((values - excess * (values - centre)).clip(self._lower, self._upper))
        kept = values.clip(self._lower, self._upper)
        floor = np.where(np.isfinite(self._lower), self._lower, 0.0)
        is_raised = (values < self._lower).any(axis=0) & (weights @ kept > floor)
        if is_raised.any():
            share = (weights @ values - floor) / np.where(is_raised, weights @ kept - floor, 1.0)
            kept = np.where(is_raised, floor + share.clip(0, 1) * (kept - floor), kept)
        if self._is_whole.any():
            rounded = np.floor(kept + rng.random(kept.shape)).clip(self._lower, self._upper)
            kept = np.where(self._is_whole, rounded, kept)
        return np.asarray(kept)
