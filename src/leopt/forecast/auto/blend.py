"""The centre of the forecast: the members, weighed by their errors out of sample."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from leopt.core import Floats
from leopt.forecast.auto.features import Targets
from leopt.forecast.auto.members import Boosted, Corrections, Linear, Median, View, folds
from leopt.forecast.auto.trees import MIN_CELLS, can_boost

EVENNESS = 2.5  # how firmly few errors leave the weights even; tuned, and flat from 0.3 to 6


class Centre(NamedTuple):
    """Of `(n, k)` cells."""

    values: Floats
    base: Floats
    """The level and seasons alone."""
    disagreement: Floats
    """The standard deviation among the members."""
    continuity: Floats


class Blend:
    """Fits the `targets` with these `weights`, and judges the members on the rows from `first` on.

    Attributes:
        shares: Each member's, by name.
        held_out: The centre of each target, from fits that did not see it.
    """

    def __init__(self, targets: Targets, weights: Floats, first: int, *, with_trees: bool, seed: int) -> None:
        in_order = targets.memory.timeline.is_series
        outcomes = targets.rows.outcomes
        views = [View(targets, track) for track in range(len(targets.memory.tracks))]
        # The few rows after a break would have all the say, and are like no others.
        weights = weights * (views[0].dynamics.continuity + 1e-3)
        self._linear = [Linear(view, weights, in_order=in_order) for view in views]
        members = [view.unscaled(one.held_out) for view, one in zip(views, self._linear, strict=True)]
        judged = weights > 0
        judged[:first] = False
        losses = [np.abs(member - outcomes)[judged] @ weights[judged] for member in members]
        self._best = int(np.argmin(losses))
        view = views[self._best]
        self._boosted: list[Boosted] = []
        if with_trees and can_boost() and np.count_nonzero(weights) >= MIN_CELLS:
            splits = folds(len(weights), first, in_order=in_order)
            linear = self._linear[self._best].held_out
            self._boosted = [kind(view, linear, weights, splits, seed) for kind in (Corrections, Median)]
        members += [one.held_out for one in self._boosted]
        self._weights = _weights(np.array(members), outcomes, weights * judged)
        self.held_out = self._centre(members, view)
        fitted: list[Linear | Boosted] = [*self._linear, *self._boosted]
        self.shares = dict(zip((one.name for one in fitted), self._weights.tolist(), strict=True))
        for one in fitted:
            del one.held_out  # as large as the history, and every saved or shipped copy would carry it

    def predict(self, targets: Targets) -> Centre:
        views = [View(targets, track) for track in range(len(self._linear))]
        scaled = [one.predict(view) for view, one in zip(views, self._linear, strict=True)]
        members = [view.unscaled(values) for view, values in zip(views, scaled, strict=True)]
        members += [one.predict(views[self._best], scaled[self._best]) for one in self._boosted]
        return self._centre(members, views[self._best])

    def _centre(self, members: list[Floats], view: View) -> Centre:
        values = np.array(members)
        usual = view.dynamics.continuity
        # Trees cannot follow a level that they have not seen, nor learn from the few rows of a holiday.
        blended = usual * ~view.dynamics.is_holiday
        centre = blended * np.tensordot(self._weights, values, 1) + (1 - blended) * values[self._best]
        return Centre(
            values=centre, base=view.base, disagreement=usual * values.std(axis=0), continuity=usual
        )


def _weights(members: Floats, outcomes: Floats, weights: Floats) -> Floats:
    """The shares with the least absolute error, by reweighted least squares, drawn toward even ones."""
    count = len(members)
    shares = np.full(count, 1 / count)
    cells = weights > 0
    errors = (members - outcomes)[:, cells]
    if not errors.any():
        return shares
    entry = np.nonzero(cells)[1]
    usual = np.bincount(entry, np.abs(shares @ errors))[entry] / np.bincount(entry)[entry]
    for _ in range(6):
        sizes = np.abs(shares @ errors) + 0.3 * usual + 1e-12 * np.abs(errors).max()
        gram = (errors * weights[cells] / sizes) @ errors.T
        gram /= max(np.diag(gram).min(), 1e-9 * np.diag(gram).max())
        gram += np.eye(count) * EVENNESS / np.sqrt(len(entry))
        # Minimizing over a cone with one more equation, and then normalizing, minimizes over the simplex.
        shares = nnls(np.vstack([np.linalg.cholesky(gram).T, np.ones(count)]), np.eye(count + 1)[-1])[0]
        shares /= shares.sum()
    return shares
