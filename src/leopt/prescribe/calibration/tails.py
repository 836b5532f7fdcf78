"""How high the uncertain limits of a chance constraint reach on fresh data.

An exact solve fits each of a group's `k` limits to the sample's own extremes, and so fails more often than
it allows. Here each limit has only a centre and a spread, and a scenario's score is its worst limit in those
units. The scores are cross-fitted, so one of their quantiles holds for a fresh outcome as in conformal
prediction, whatever `k` and the dependence are.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from leopt.core import Floats
from leopt.prescribe.calibration.grid import ROUNDING, Grid

# Round figures, checked on simulated normal, gamma, Student and Poisson limits.
FOLDS = 10
TAIL_SCENARIOS = 30  # from which a spread is measured,
WIDEST_TAIL = 0.35  # unless they would be a larger share than this
TRIMMED = 0.1  # the outermost share of that tail, which is left out so that an outlier sets no spread
BODY = 4  # the centre is measured from the tail down to this many times its share
ENDS = 5  # the highest values of a limit, which show how its tail goes on
UNLIKE = 6  # times a limit's highest score, which is more than sampling makes the joint one


def effective_size(weights: Floats) -> float:
    """How many equally likely scenarios would say as much."""
    return float(1 / (weights @ weights))


def allowed_on_model(allowed: float, ways: int, degrees: float) -> float:
    """The rate to allow on a model's scenarios, whose spread has so many degrees of freedom.

    The truth is to the model as Student's distribution is to the normal, in each of the `ways` to fail.
    """
    if np.isinf(degrees) or allowed / ways >= 0.5:
        return allowed
    return float(ways * ndtr(max(stdtrit(degrees, allowed / ways), 2 * ndtri(allowed / ways))))


def fresh_quantile(values: Floats, weights: Floats, allowed: float) -> float:
    """What a fresh value exceeds with the chance `allowed`.

    The i-th largest of n is exceeded with the chance i / (n + 1). An exponential tail goes on from the first.
    """
    size = effective_size(weights)
    order = np.argsort(-values)
    values = values[order]
    weights = weights[order]
    shares = weights.cumsum() - weights / 2
    shown = max(allowed, 1 / (size + 1))
    quantile = np.interp((shown * (size + 1) - 0.5) / size, shares, values)
    top = min(max(int(np.sqrt(len(values))), 4), len(values) - 1)
    excess = np.average(values[:top] - values[top], weights=weights[:top])
    return float(quantile + excess * np.log(shown / allowed))


class Tails:
    """Of `limits` `(n, k)`, each of which varies, and which may together be exceeded so often.

    They `are_drawn` if a model gave them, and not the history.
    """

    def __init__(self, limits: Floats, weights: Floats, allowed: float, are_drawn: bool) -> None:
        self._weights = weights
        self._allowed = allowed
        self.grid = Grid.of(limits)
        # Counts are spread evenly around their values, or else their ties would hide the levels between.
        limits = limits + self.grid.step * np.random.default_rng(0).uniform(-0.5, 0.5, limits.shape)
        limits = _with_open_ends(limits) if are_drawn and len(limits) > 2 * ENDS else limits
        self._order = np.argsort(-limits, axis=0)
        self._falling = np.take_along_axis(limits, self._order, axis=0)
        self._centre, self._spread = self._measured(weights)
        self._scores = (limits - self._centre) / self._spread
        # The quantile of a single limit depends on no centre or spread, and two values show no spread.
        if limits.shape[1] > 1 and len(limits) > 3:
            fold = np.arange(len(limits)) % FOLDS
            for own in (fold == one for one in np.unique(fold)):
                centre, spread = self._measured(np.where(own, 0.0, weights))
                self._scores[own] = (limits[own] - centre) / spread

    def _measured(self, weights: Floats) -> tuple[Floats, Floats]:
        """The mean of each limit just below its upper tail, and how far above that the tail's mean lies."""
        reached = np.vstack(
            [np.zeros(len(self.grid.step)), weights[self._order].cumsum(axis=0) / weights.sum()]
        )

        def mean_between(first: float, last: float) -> Floats:
            shares = np.diff(reached.clip(first, last), axis=0)
            return np.asarray((shares * self._falling).sum(axis=0) / (last - first))

        tail = min(max(self._allowed, TAIL_SCENARIOS / len(weights)), WIDEST_TAIL)
        centre = mean_between(tail, min(BODY * tail, 0.95))
        least_spread = 1e-3 * (self._falling[0] - self._falling[-1])
        return centre, np.maximum(mean_between(TRIMMED * tail, tail) - centre, least_spread)

    def _quantile(self, scores: Floats) -> float:
        return fresh_quantile(scores, self._weights, self._allowed)

    @cached_property
    def joint(self) -> float:
        """The score up to which every limit must be covered, if all are covered alike."""
        return self._quantile(self._scores.max(axis=1))

    @cached_property
    def single(self) -> float:
        """The score up to which a limit must be covered, if no other is ever exceeded."""
        return float(np.mean([self._quantile(scores) for scores in self._scores.T]))

    @property
    def are_alike(self) -> bool:
        """Whether one score suits all limits. One with rare leaps would ask far too much of the others."""
        highest = self._scores.max(axis=0)
        return bool(min(self.joint, highest.max()) <= UNLIKE * max(highest.min(), 1))

    def covers(self, scores: Floats) -> Floats:
        """The least values `(m, k)` that cover each limit up to each of these `m` scores."""
        values = self._centre + self._spread * scores[:, None]
        return self.grid.rounded(values - self.grid.step / 2, np.ceil)

    def scores(self, covers: Floats) -> Floats:
        """Up to which these values cover the limits."""
        reach = self.grid.rounded(covers + ROUNDING * self.grid.step, np.floor) + self.grid.step / 2
        return np.asarray((reach - self._centre) / self._spread)

    def lack(self, covers: Floats, allowed: float) -> float:
        """The score by which these `(k,)` values must all rise to fail so often. It is negative if ample."""
        excess = (self._scores - self.scores(covers)).max(axis=1)
        return fresh_quantile(excess, self._weights, allowed)


def _with_open_ends(limits: Floats) -> Floats:
    """With the highest values of each limit spread over the exponential tail that they stand for.

    A model's scenarios often lie at even levels. None is then above the highest level, where one of many
    limits often falls.
    """
    count = limits.shape[1]
    rows = np.argsort(-limits, axis=0)[: ENDS + 1]
    highest = np.take_along_axis(limits, rows, axis=0)
    scale = highest[:-1].mean(axis=0) - highest[-1]
    ranks = np.arange(ENDS)[:, None]
    places = np.random.default_rng(0).permuted(np.tile(np.arange(count) + 0.5, (ENDS, 1)), axis=1) / count
    opened = limits.copy()
    moves = scale * np.log((ranks + 0.5) / (ranks + places))
    np.put_along_axis(opened, rows[:-1], highest[:-1] + moves, axis=0)
    return opened
