"""The dual store: every dual found so far, scored on every observation.

A dual's score on an observation splits into a part that no decision changes, which is kept in a table, and a
short sum that does.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leopt.core import Booleans, Floats, Integers, ModelError, SolverError, sums
from leopt.solvers.cuts.proximal import Tangent
from leopt.solvers.method import SAMPLE_WITH_AUTO
from leopt.solvers.sd.argmax import raise_best, tally
from leopt.solvers.sd.subproblems import NO_BASIS, Duals, Solved, Subproblems

MAX_BYTES = 2**28  # of the scores, in each replication that runs at once
_MAX_VALUES = 2**25  # of the observations, their products and their best scores
_MAX_DUALS = 4096  # more slow each argmax for little, unless the incumbent needs them
_MEMORY = 0.9  # the share of a dual's usage that outlasts a cut
_KEPT = 0.75  # of the room, after thinning. With more, the store would soon be thinned again.


class StoreFullError(Exception):
    """The duals that the observations need no longer fit."""


@dataclass
class Argmax:
    """At the decision `x`, the best of the first `duals` duals for each component and observation."""

    x: Floats
    best: Floats
    choice: Integers
    weights: Floats
    """The observations', which sum to 1."""
    duals: int = 0

    @cached_property
    def value(self) -> float:
        """A lower bound on the mean recourse cost."""
        return self.mean(slice(None))

    def mean(self, observations: slice) -> float:
        """That bound for some of the observations."""
        weights = self.weights[observations]
        return float((self.best[:, observations] @ weights).sum() / weights.sum())


def _grown(array: np.ndarray, *lengths: int) -> np.ndarray:
    """The array with room for these lengths on its leading axes."""
    if all(needed <= length for needed, length in zip(lengths, array.shape, strict=False)):
        return array
    shape = [
        n if needed <= n else needed + needed // 2 for needed, n in zip(lengths, array.shape, strict=False)
    ]
    larger = np.empty((*shape, *array.shape[len(shape) :]), array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


class DualStore:
    """`table[v, s]` is what observation `s` adds to the bound of dual `v` whatever the decision is.

    Single precision serves, since the large constant part of each bound is kept apart.
    """

    def __init__(self, subproblems: Subproblems) -> None:
        self._subproblems = subproblems
        self.duals = 0
        self.observations = 0
        self.weights = np.zeros(0)
        costs = len(subproblems.cost_features)
        width = 1 + len(subproblems.centre)
        self._component = np.zeros(0, np.int64)
        self._usage = np.zeros(0)
        self._level = np.zeros((0, costs, width))
        self._slope = np.zeros((0, costs, len(subproblems.term_variable)))
        self._condition = np.zeros((0, costs))
        self._owner = np.zeros(0, np.int64)
        self._keys: dict[tuple[int, float], None] = {}
        self._table = np.zeros((0, 0), np.float32)
        self._points = np.zeros((0, width))
        self._features = np.zeros((costs * len(subproblems.technology_features), 0))
        self.most_observations = _MAX_VALUES // (width + len(self._features) + subproblems.components)
        self._dual_bytes = 8 * costs * (width + len(subproblems.term_variable))
        least = max(3 * subproblems.components, 100) * self._dual_bytes
        if least > MAX_BYTES:
            raise ModelError(
                f"The method 'sd' would need over {least >> 20:,} MB to store duals for {width - 1:,} "
                f"uncertain entries, {costs - 1:,} of them costs.",
                hint=SAMPLE_WITH_AUTO,
            )

    def _scores(self, level: Floats, condition: Floats, owner: Integers, points: Floats) -> Floats:
        costs = points[:, self._subproblems.cost_features]
        scores = level[:, 0, 1:] @ points[:, 1:].T
        for f in range(1, costs.shape[1]):
            scores += (level[:, f] @ points.T) * costs[:, f]
        if len(owner):
            starts = np.flatnonzero(np.diff(owner, prepend=-1))
            fails = np.logical_or.reduceat(condition @ costs.T < 0, starts)
            scores[owner[starts]] -= np.where(fails, np.inf, 0.0)
        return scores

    def observe(self, outcomes: Floats, weights: Floats) -> None:
        parts = self._subproblems
        self.weights = np.append(self.weights, weights)
        new = slice(self.observations, self.observations + len(outcomes))
        points = parts.points(outcomes)
        self._points = _grown(self._points, new.stop)
        self._table = _grown(self._table, 0, new.stop)
        self._features = _grown(self._features, 0, new.stop)
        self._points[new] = points
        self.observations = new.stop
        products = points.T[parts.cost_features, None] * points.T[parts.technology_features]
        self._features[:, new] = products.reshape(-1, len(outcomes))
        scores = self._scores(self._level[: self.duals], self._condition, self._owner, points)
        self._table[: self.duals, new] = scores

    def add(self, solved: Solved) -> None:
        """Store the duals that are new."""
        keys = self._subproblems.keys(solved)
        found = []
        for place, number in enumerate(keys.ravel().tolist()):
            key = (place % keys.shape[1], number)
            if key not in self._keys:
                self._keys[key] = None
                found.append(place)
        if (self.duals + len(found)) * self._dual_bytes > 2 * MAX_BYTES:
            raise StoreFullError
        step = self._subproblems.duals_at_once
        for start in range(0, len(found), step):
            places = np.divmod(found[start : start + step], keys.shape[1])
            self._append(self._subproblems.duals(solved, *places))

    def _append(self, duals: Duals) -> None:
        new = slice(self.duals, self.duals + len(duals.component))
        self._component, self._usage, self._level, self._slope, self._table = (
            _grown(array, new.stop)
            for array in (self._component, self._usage, self._level, self._slope, self._table)
        )
        self._component[new] = duals.component
        self._usage[new] = 1 / self.observations
        self._level[new] = duals.level
        self._slope[new] = duals.slope
        self.duals = new.stop
        self._condition = np.vstack([self._condition, duals.condition])
        self._owner = np.append(self._owner, new.start + duals.owner)
        points = self._points[: self.observations]
        self._table[new, : len(points)] = self._scores(duals.level, duals.condition, duals.owner, points)

    def argmax(self, x: Floats) -> Argmax:
        nothing = np.zeros((self._subproblems.components, 0))
        return self.updated(Argmax(x, nothing, nothing.astype(np.int64), np.zeros(0)))

    def updated(self, old: Argmax) -> Argmax:
        """With the duals and observations that have come since, which alone need scoring."""
        parts = self._subproblems
        count = self.duals
        seen = old.best.shape[1]
        terms = np.zeros((len(parts.term_variable), len(parts.technology_features)))
        terms[np.arange(len(terms)), parts.term_feature] = old.x[parts.term_variable]
        coefficients = (
            self._slope[:count].reshape(count * self._slope.shape[1], len(terms)) @ terms
        ).reshape(count, -1)
        coefficients[:, 0] += self._level[:count, 0, 0]
        shape = parts.components, self.observations
        best = np.full(shape, -np.inf)
        choice = np.zeros(shape, np.int64)
        best[:, :seen] = old.best
        choice[:, :seen] = old.choice
        for duals, observations in (((old.duals, count), (0, seen)), ((0, count), (seen, self.observations))):
            raise_best(
                self._table, self._component, coefficients, self._features, duals, observations, best, choice
            )
        return Argmax(old.x, best, choice, self.weights / self.weights.sum(), count)

    def slopes(self, choice: Integers, weights: Floats, start: int = 0) -> Floats:
        """The chosen duals' slopes, summed by each row of `weights` over the observations from `start`."""
        parts = self._subproblems
        features = self._features[:, start : self.observations]
        if len(weights) > 1 and 8 * self.duals * len(features) * len(weights) > MAX_BYTES:
            return np.vstack([self.slopes(choice, half, start) for half in np.array_split(weights, 2)])
        used = np.flatnonzero(np.bincount(choice.ravel(), minlength=self.duals))
        totals = np.zeros((self.duals, len(features), len(weights)))
        tally(choice, np.ascontiguousarray(features.T), np.ascontiguousarray(weights.T), totals)
        stored = self._slope[used].reshape(len(used) * self._slope.shape[1], self._slope.shape[2])
        products = stored.T @ totals[used].reshape(len(stored), -1)
        products = products.reshape(len(products), len(parts.technology_features), len(weights))
        return sums(
            parts.term_variable, products[np.arange(len(products)), parts.term_feature].T, parts.variables
        )

    def tangent(self, argmax: Argmax, start: int = 0) -> Tangent:
        """Of the mean cost of the observations from `start` on."""
        weights = argmax.weights[start:]
        value = argmax.mean(slice(start, None))
        if not math.isfinite(value):
            raise SolverError(NO_BASIS)
        choice = np.ascontiguousarray(argmax.choice[:, start:])
        slope = self.slopes(choice, weights[None] / weights.sum(), start)[0]
        return Tangent(value - slope @ argmax.x, slope, argmax.x)

    def count_usage(self, argmax: Argmax) -> None:
        usage = self._usage[: self.duals]
        usage *= _MEMORY
        usage += np.bincount(argmax.choice.ravel(), minlength=self.duals) / self.observations

    def thin(self, incumbent: Argmax) -> bool:
        """If there are too many duals, drop those least used. That outdates every `Argmax`."""
        self.count_usage(incumbent)
        each = 4 * self.observations + self._dual_bytes + self._condition.nbytes / self.duals
        room = int(MAX_BYTES / each)
        if self.duals <= min(_MAX_DUALS, room):
            return False
        # With uncertain costs, an observation may have just one dual that holds for it.
        needed = incumbent.choice if self._subproblems.has_uncertain_costs else incumbent.choice[:, -1]
        kept = np.zeros(self.duals, bool)
        kept[needed] = True
        if kept.sum() > _KEPT * room:
            raise StoreFullError
        if kept.sum() > _KEPT * self.duals and self.duals <= room:
            return False
        rank = np.where(kept, np.inf, self._usage[: self.duals])
        kept[np.argsort(-rank, kind="stable")[: int(_KEPT * min(_MAX_DUALS, room))]] = True
        self._keep(kept)
        return True

    def _keep(self, kept: Booleans) -> None:
        rows = np.flatnonzero(kept)
        for array in (self._component, self._usage, self._level, self._slope):
            array[: len(rows)] = array[rows]
        self._table = self._table[rows]
        own = kept[self._owner]
        self._condition = self._condition[own]
        self._owner = (np.cumsum(kept) - 1)[self._owner[own]]
        self._keys = {key: None for key, is_kept in zip(self._keys, kept, strict=True) if is_kept}
        self.duals = len(rows)
