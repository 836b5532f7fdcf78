"""The forecast for one band of leads: 1, 2 to 4, 5 to 16, and so on."""

from copy import copy
from typing import NamedTuple, Self

import numpy as np

from leopt.core import Floats, Integers
from leopt.forecast.auto.blend import Blend, Centre
from leopt.forecast.auto.features import Targets
from leopt.forecast.auto.memory import Memory
from leopt.forecast.auto.peers import Peers
from leopt.forecast.auto.rows import Rows
from leopt.forecast.auto.shape import Shape
from leopt.forecast.auto.spread import RecentErrors, Spread, reference
from leopt.forecast.copula import shuffled_levels

RATIO = 4  # of one band's longest lead to the last one's; it trades fits against sharpness
JUDGED = 0.5  # the latest share of a history whose forward errors are kept; tuned
MAX_VALUES = 1e8  # cells times columns that are learned from, which bounds the memory
MIN_ROWS = 60  # that are learned from however many entries there are
MIN_SEASONAL = 5  # rows after the first cycle, which can then stand alone; a round figure


class Settings(NamedTuple):
    samples: int
    seed: int
    with_trees: bool


def band_of(leads: Integers, periods: int) -> Integers:
    """The longest lead of each one's band. A history can show leads of up to a third of its `periods`."""
    shown = max(periods // 3, 1)
    bands = RATIO ** np.ceil(np.log(np.minimum(leads, shown)) / np.log(RATIO) - 1e-9)
    return np.asarray(np.minimum(bands, shown), np.int64)


class Band:
    """Learns the `rows`, which the `memory` has seen, at leads up to `longest`.

    The first band makes the `recent` errors, which the others are given.
    """

    def __init__(
        self,
        memory: Memory,
        peers: Peers,
        rows: Rows,
        settings: Settings,
        longest: int = 1,
        recent: RecentErrors | None = None,
    ) -> None:
        self.longest = longest
        self._peers = peers
        self._settings = settings
        self.learned = self._learned(memory, rows)
        """The positions of the rows that it learned from."""
        targets = self._targets(memory, rows)
        weights = targets.rows.seen_weights * targets.is_known
        if not weights.any():  # no entry was seen twice
            weights = targets.rows.seen_weights
        # The errors of the first cycle, whose season was unknown, will not come again.
        has_seasons = targets.has_seasons(memory.tracks[-1].cycles)
        if np.count_nonzero(weights[has_seasons].any(axis=1)) >= MIN_SEASONAL:
            weights = weights * has_seasons[:, None]
        first = self._first_judged(weights) if memory.timeline.is_series else 0
        self.blend = Blend(targets, weights, first, with_trees=settings.with_trees, seed=settings.seed)
        centre = self.blend.held_out
        del self.blend.held_out
        weights *= centre.continuity + 1e-3
        weights[:first] = 0
        errors = targets.rows.outcomes - centre.values
        self.recent = recent or self._recent(rows, targets, centre.values, weights)
        self._spread = Spread(
            targets, centre, self.recent, weights, with_trees=settings.with_trees, seed=settings.seed
        )
        self.centre = centre.values
        self.spread = self._spread.predict(targets, centre, self.recent)
        """With `centre`, the forecast of each row that it learned from, by fits that did not see it."""
        self.judged = len(weights) - first
        self._kept = np.zeros((3, 0, errors.shape[1]))
        self._calibrate(targets, self.centre, self.spread, weights)

    def _learned(self, memory: Memory, rows: Rows) -> Integers:
        columns = 50 + 3 * rows.covariates.shape[2] + 9 * len(memory.encoding.curved)
        most = max(int(MAX_VALUES / columns / rows.outcomes.shape[1]), MIN_ROWS)
        if not memory.timeline.is_series:
            return np.random.default_rng(self._settings.seed).permutation(len(rows))[:most]
        return np.flatnonzero(rows.period > self._shorter)[-most:]

    @property
    def _shorter(self) -> int:
        """The longest lead of the band before."""
        return int(RATIO ** np.ceil(np.log(self.longest) / np.log(RATIO) - 1 - 1e-9))

    def _targets(self, memory: Memory, rows: Rows) -> Targets:
        """Each period is learned at one lead of the band, drawn evenly on the logarithmic scale."""
        period = rows.period[self.learned]
        low = np.log(self._shorter + 0.5)
        high = np.log(self.longest + 0.5)
        draws = np.exp(np.random.default_rng(self._settings.seed).uniform(low, high, len(memory)))
        leads = np.clip(np.round(draws).astype(np.int64)[period], 1, np.maximum(period, 1))
        return self.targets(memory, rows.take(self.learned), np.maximum(period - leads, 0), leads)

    def targets(self, memory: Memory, rows: Rows, origins: Integers, leads: Integers) -> Targets:
        # A trend is followed up to twice as far as it was learned.
        leads = np.minimum(leads, 2 * self.longest)
        return Targets(
            memory=memory,
            peers=self._peers,
            rows=rows,
            origins=origins,
            leads=leads,
            is_later_lead=self.longest > 1,
        )

    @staticmethod
    def _first_judged(weights: Floats) -> int:
        """The row from which the latest share of the observed cells begins."""
        reached = np.count_nonzero(weights, axis=1).cumsum()
        share = max(JUDGED, min(20 / reached[-1], 1))  # a very short history needs all its errors
        return int(np.searchsorted(reached, (1 - share) * reached[-1], "right"))

    def _recent(self, rows: Rows, targets: Targets, centre: Floats, weights: Floats) -> RecentErrors:
        errors = np.abs(targets.rows.outcomes - centre) / reference(targets, centre)
        recent = RecentErrors(targets.memory, errors[weights > 0].mean() + 1e-12)
        return recent.skipping(int(rows.period[self.learned].min())).extended(targets, centre)

    def _calibrate(self, targets: Targets, centre: Floats, spread: Floats, weights: Floats) -> None:
        errors = np.where(weights > 0, (targets.rows.outcomes - centre) / spread, np.nan)
        parts = [errors, (centre - targets.memory.sizes.floor) / spread, weights * spread]
        self._kept = np.concatenate([self._kept, np.array(parts)[:, weights.any(axis=1)]], axis=1)
        self._shape = Shape(self._kept[0], self._kept[1], self._kept[2], self._settings.samples)
        self.levels = shuffled_levels(self._kept[0], self._settings.samples, self._settings.seed)
        """The rank of each entry in each scenario."""

    def recalibrated(self, targets: Targets, centre: Centre, recent: RecentErrors) -> Self:
        """A copy whose shape and dependence also hold the errors of these rows."""
        later = copy(self)
        spread = self._spread.predict(targets, centre, recent)
        later._calibrate(targets, centre.values, spread, targets.rows.seen_weights * targets.is_known)
        return later

    def predict(self, targets: Targets, recent: RecentErrors) -> tuple[Floats, Floats]:
        """The centre and the spread, `(n, k)` each."""
        centre = self.blend.predict(targets)
        return centre.values, self._spread.predict(targets, centre, recent)

    def quantiles(
        self, centre: Floats, spread: Floats, floor: Floats, entries: Integers | slice = slice(None)
    ) -> Floats:
        """For one row, `(samples, k)` rising values that may still be out of range."""
        shape = self._shape.at(((centre - floor) / spread)[entries], entries)
        return np.asarray(centre[entries] + spread[entries] * shape)
