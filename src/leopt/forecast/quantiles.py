"""From a few quantiles of each entry to joint scenarios, shaped by how past outcomes fell among them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from leopt.core import Booleans, Floats, Integers, listing
from leopt.data.columns import positions_by
from leopt.forecast.copula import shuffled_levels

# All are round figures, and none was tuned.
SCENARIOS = 400
PRIOR_OUTCOMES = 30  # the normal shape counts as much as this many past outcomes
FALSE_ALARM = 0.01  # the chance that calibrated quantiles are corrected
HARMLESS = 0.05  # a miss of this times sqrt(level (1 - level)) is let be: 1.5 points at 90%
FLAT = 0.1  # a forecast this much narrower than its entry's usual miss says nothing of the size of a miss
BANDS = 4  # of forecasts from narrow to wide, which each get a shape
BAND_OUTCOMES = 300  # what it takes to add a band
_NORMAL = ndtri((np.arange(2000) + 0.5) / 2000)


class Record(NamedTuple):
    """Past forecasts and what came of them, in time order."""

    quantiles: Floats
    """Shape `(dates, entries, levels)`, with NaN where there was no forecast."""
    outcomes: Floats
    """Shape `(dates, entries)`, with NaN where unobserved."""
    weights: Floats
    """Shape `(dates, entries)`."""


class Support(NamedTuple):
    """What each entry's outcomes have been like."""

    is_signed: Booleans
    stops_at_zero: Booleans
    """It has been zero, but never less."""
    is_count: Booleans

    @classmethod
    def of(cls, outcomes: Floats) -> "Support":
        """From `(dates, entries)` outcomes, with NaN where unobserved."""
        is_signed = np.asarray((outcomes < 0).any(axis=0))
        return cls(
            is_signed=is_signed,
            stops_at_zero=(outcomes == 0).any(axis=0) & ~is_signed,
            is_count=np.asarray(~(outcomes % 1 > 0).any(axis=0) & ~np.isnan(outcomes).all(axis=0)),
        )


class _Curves(NamedTuple):
    """Quantile functions of the normal score, which are straight between the quantiles and beyond them."""

    knots: Floats
    """The normal score of each level."""
    quantiles: Floats
    """Shape `(cells, levels)`."""
    lower_slope: Floats
    upper_slope: Floats

    def values(self, scores: Floats) -> Floats:
        """At `(count, cells)` scores."""
        knots = self.knots
        cell = np.arange(len(self.quantiles))
        inner = np.clip(scores, knots[0], knots[-1])
        left = np.minimum(np.searchsorted(knots, inner, side="right"), len(knots) - 1) - 1
        share = (inner - knots[left]) / np.diff(knots)[left]
        start = self.quantiles[cell, left]
        between = start + share * (self.quantiles[cell, left + 1] - start)
        return between + (scores - inner) * np.where(scores < inner, self.lower_slope, self.upper_slope)

    def scores(self, values: Floats) -> Floats:
        """The inverse, at one value a cell. Where several quantiles equal it, it is the middle of them."""
        knots = self.knots
        cell = np.arange(len(values))
        under = (self.quantiles < values[:, None]).sum(axis=1)
        up_to = (self.quantiles <= values[:, None]).sum(axis=1)
        left = np.maximum(under - 1, 0)
        slopes = [self.lower_slope, np.diff(self.quantiles) / np.diff(knots), self.upper_slope]
        slope = np.column_stack(slopes)[cell, under]
        scores = knots[left] + (values - self.quantiles[cell, left]) / np.where(slope > 0, slope, np.inf)
        middle = (knots[np.minimum(under, len(knots) - 1)] + knots[up_to - 1]) / 2
        return np.where(up_to > under, middle, scores)


class _Coverage(NamedTuple):
    """How often outcomes lay under each quantile. Each field has the levels as its last axis."""

    below: Floats
    at_most: Floats
    error: Floats
    """The standard error of these shares."""
    runs: Floats
    """How many runs of dates they rest on."""

    def nearest(self, levels: Floats) -> Floats:
        """An outcome that equals a quantile may count on either side of it."""
        return np.clip(levels, self.below, self.at_most)

    def departs(self, levels: Floats, looks: int = 1) -> Booleans:
        """Whether the shares plainly differ from `levels`, where there are this many such tests."""
        limit = stdtrit(np.maximum(self.runs - 1, 1), 1 - FALSE_ALARM / (2 * looks * self.below.size))
        allowed = np.maximum(limit * self.error, HARMLESS * np.sqrt(levels * (1 - levels)))
        return np.asarray((np.abs(self.nearest(levels) - levels) > allowed).any(axis=-1))


class _Cells(NamedTuple):
    """The cells of a record that have a forecast, an outcome and a weight."""

    run: Integers
    """The run of dates. Misses come together on a date and on the next, but runs are nearly independent."""
    weights: Floats
    is_below: Booleans
    """Shape `(cells, levels)`: whether the outcome lay under the quantile."""
    is_at_most: Booleans
    scores: Floats

    def take(self, cells: Integers) -> "_Cells":
        return _Cells._make(field[cells] for field in self)

    def coverage(self, levels: Floats, group: Integers, groups: int) -> _Coverage:
        """That of each group of cells, `(groups, levels)`."""
        runs = int(self.run.max(initial=0)) + 1

        def by_run(values: np.ndarray) -> Floats:
            sums = [
                np.bincount(group * runs + self.run, self.weights * one, groups * runs) for one in values.T
            ]
            return np.stack(sums, axis=-1, dtype=float).reshape(groups, runs, -1)

        weight = by_run(np.ones((len(group), 1)))
        total = np.maximum(weight.sum(axis=1), np.finfo(float).tiny)
        below = by_run(self.is_below)
        at_most = by_run(self.is_at_most)
        hits = np.where((below.sum(axis=1) / total > levels)[:, None], below, at_most)
        departures = (hits - weight * (hits.sum(axis=1) / total)[:, None]) / total[:, None]
        filled = np.maximum((weight > 0).sum(axis=1), 1)
        clustered = np.square(departures).sum(axis=1) * filled / np.maximum(filled - 1, 1)
        binomial = levels * (1 - levels) * by_run(self.weights[:, None]).sum(axis=1) / total / total
        return _Coverage(
            below=below.sum(axis=1) / total,
            at_most=np.where(weight.any(axis=1), at_most.sum(axis=1) / total, 1),
            error=np.sqrt(np.maximum(clustered, binomial)),
            runs=filled,
        )

    def pooled_coverage(self, levels: Floats) -> _Coverage:
        return _Coverage(*(one[0] for one in self.coverage(levels, np.zeros(len(self.run), np.int64), 1)))

    def misjudge_spread(self, levels: Floats, looks: int) -> bool:
        """Whether plainly too many or too few lay outside the outer quantiles. Both tails show it sooner."""
        outside = self._replace(
            is_below=self.is_below[:, :1] | ~self.is_at_most[:, -1:],
            is_at_most=self.is_at_most[:, :1] | ~self.is_below[:, -1:],
        )
        share = 1 - np.ptp(levels, keepdims=True)
        return bool(outside.pooled_coverage(share).departs(share, looks))


class _Shapes(NamedTuple):
    """The score of each scenario, for forecasts of one kind. A narrow one is often missed by more widths."""

    edges: Floats
    """The widest forecast of each band but the last."""
    scores: Floats
    """Shape `(SCENARIOS, bands)`."""


class _Correction(NamedTuple):
    entries: Integers
    cells: int
    level: float
    """The one that was furthest off."""
    share: float


class QuantileFunction:
    """Whole marginal distributions through given quantiles, learned from a record of such forecasts.

    Past outcomes are placed on their own forecasts' curves. Their scores there, with a normal prior, are the
    shape between and beyond the quantiles. The quantiles themselves move only if they plainly missed.

    Args:
        levels: At least two, rising, between 0 and 1.
        record: It may have no dates. Quantiles that cross are sorted.
        families: A number for each entry. Those with the same one share a shape, unless an entry's own
            record plainly differs.
        support: The values that each entry can take.

    Attributes:
        scores: The normal score of each past outcome, `(dates, entries)`, or NaN.
    """

    def __init__(self, levels: Floats, record: Record, families: Integers, support: Support) -> None:
        self._levels = levels
        self._knots = ndtri(levels)
        self._grid = _even_levels(SCENARIOS, levels)
        is_usable = (
            ~np.isnan(record.outcomes) & ~np.isnan(record.quantiles).any(axis=2) & (record.weights > 0)
        )
        date, entry = np.nonzero(is_usable)
        outcomes = record.outcomes[is_usable]
        self._support = support
        quantiles = self._tidied(record.quantiles[is_usable], entry)
        self._usual_miss = _usual_miss(quantiles, outcomes, entry, len(families))

        curves, kind = self._curves(quantiles, entry)
        dates = np.unique(date, return_inverse=True)[1]
        cells = _Cells(
            run=dates // max(round(int(dates.max(initial=0)) ** (1 / 3)), 1),  # the usual rate for blocks
            weights=record.weights[is_usable] / record.weights.max(initial=0),
            is_below=outcomes[:, None] < quantiles,
            is_at_most=outcomes[:, None] <= quantiles,
            scores=curves.scores(outcomes),
        )
        self.scores = np.full(is_usable.shape, np.nan)
        self.scores[is_usable] = cells.scores
        self._pools = self._pooled(cells, entry, families)
        self._shapes: dict[int, _Shapes] = {}
        self._corrections: list[_Correction] = []
        groups = positions_by(self._group(kind, entry))
        widths = self._widths(quantiles, entry)
        for group, own in groups:
            edges = _band_edges(widths[own])
            bands = [own[band] for _, band in positions_by(np.searchsorted(edges, widths[own]))]
            scores = [self._shape(cells.take(band), entry[band], len(groups) * len(bands)) for band in bands]
            self._shapes[group] = _Shapes(edges=edges, scores=np.column_stack(scores))

    def values(self, quantiles: Floats, entry: Integers) -> Floats:
        """The rising values `(SCENARIOS, cells)` of `(cells, levels)` quantiles, each of this entry."""
        quantiles = self._tidied(quantiles, entry)
        curves, kind = self._curves(quantiles, entry)
        widths = self._widths(quantiles, entry)
        scores = np.tile(ndtri(self._grid)[:, None], len(entry))
        for group, own in positions_by(self._group(kind, entry)):
            if shapes := self._shapes.get(group):
                scores[:, own] = shapes.scores[:, np.searchsorted(shapes.edges, widths[own])]
        values = curves.values(scores)
        values = np.where(
            (quantiles[:, 0] >= 0) & ~self._support.is_signed[entry], np.maximum(values, 0), values
        )
        return np.where(
            self._support.is_count[entry] & (quantiles % 1 == 0).all(axis=1), values.round(), values
        )

    def notes(self, names: Sequence[str]) -> list[str]:
        """On the quantiles that were corrected, given each entry's name."""
        if not self._corrections:
            return []
        entries = np.unique(np.concatenate([one.entries for one in self._corrections]))
        largest = max(self._corrections, key=lambda one: one.cells)
        side = "below" if largest.share > largest.level else "at or below"
        return [
            f"The quantiles of {listing(dict.fromkeys(names[entry] for entry in entries))} were corrected, "
            f"since they missed their levels: of {largest.cells:,} past outcomes, {largest.share:.0%} were "
            f"{side} the {100 * largest.level:g}% quantile."
        ]

    def _tidied(self, quantiles: Floats, entry: Integers) -> Floats:
        quantiles = np.sort(quantiles, axis=1)
        return np.where(self._support.stops_at_zero[entry, None], np.maximum(quantiles, 0), quantiles)

    def _curves(self, quantiles: Floats, entry: Integers) -> tuple[_Curves, Integers]:
        """Each cell's curve, and its kind. Outcomes fall otherwise about a forecast of mostly zeros."""
        slopes = np.diff(quantiles) / np.diff(self._knots)
        overall = (quantiles[:, -1] - quantiles[:, 0]) / np.ptp(self._knots)
        is_flat = overall <= FLAT * self._usual_miss[entry]
        least = np.where(is_flat, self._usual_miss[entry], overall / 2)  # outer quantiles may nearly meet
        curves = _Curves(
            knots=self._knots,
            quantiles=quantiles,
            lower_slope=np.maximum(slopes[:, 0], least),
            upper_slope=np.maximum(slopes[:, -1], least),
        )
        lowest_ties = (quantiles == quantiles[:, :1]).sum(axis=1)
        return curves, 8 * (lowest_ties - 1) + 4 * (quantiles[:, 0] == 0) + 2 * (slopes[:, -1] == 0) + is_flat

    def _widths(self, quantiles: Floats, entry: Integers) -> Floats:
        """Each forecast's range, as a share of that and its entry's usual miss."""
        ranges = quantiles[:, -1] - quantiles[:, 0]
        return np.asarray(ranges / np.maximum(ranges + self._usual_miss[entry], np.finfo(float).tiny))

    def _group(self, kind: Integers, entry: Integers) -> Integers:
        return np.asarray(self._pools[entry] * 8 * len(self._levels) + kind)

    def _pooled(self, cells: _Cells, entry: Integers, families: Integers) -> Integers:
        """Each entry's family, or a number of its own if it plainly differs from that."""
        count = int(families.max()) + 1
        shared = cells.coverage(self._levels, families[entry], count).nearest(self._levels)
        differs = cells.coverage(self._levels, entry, len(families)).departs(shared[families])
        return np.where(differs, count + np.arange(len(families)), families)

    def _shape(self, cells: _Cells, entry: Integers, looks: int) -> Floats:
        """The score of each scenario, for forecasts like these."""
        levels = self._levels
        coverage = cells.pooled_coverage(levels)
        shares = coverage.nearest(levels)
        weights = cells.weights / cells.weights.sum()
        trust = 1 / (1 + PRIOR_OUTCOMES * np.square(weights).sum())
        if coverage.departs(levels, 2 * looks) or cells.misjudge_spread(levels, 2 * looks):
            worst = int(np.argmax(np.abs(shares - levels) / coverage.error))
            self._corrections.append(
                _Correction(
                    entries=np.unique(entry),
                    cells=len(entry),
                    level=levels[worst],
                    share=shares[worst],
                )
            )
            found = _weighted_quantiles(cells.scores, weights, levels)
            slopes = np.diff(found) / np.diff(self._knots)
            prior = _Curves(self._knots, found[None], slopes[:1], slopes[-1:]).values(_NORMAL[:, None])
            return _mixed_quantiles(cells.scores, weights, prior.ravel(), trust, self._grid)

        # Each stretch between two quantiles keeps its probability, and takes only its shape from the past.
        reached = np.interp(self._grid, [0, *levels, 1], [0, *(trust * shares + (1 - trust) * levels), 1])
        scores = _mixed_quantiles(cells.scores, weights, _NORMAL, trust, reached)
        ends = np.array([-np.inf, *self._knots, np.inf])
        lowest = ends[np.searchsorted(levels, self._grid, side="right")]
        return np.clip(scores, lowest, ends[np.searchsorted(levels, self._grid) + 1])


def joint_levels(scores: Floats, weights: Floats, count: int) -> Integers:
    """As `shuffled_levels`, where each date of `scores` is followed as often as its weight says."""
    has_scores = ~np.isnan(scores).all(axis=1)
    scores = scores[has_scores]
    weights = weights[has_scores]
    if len(weights) and not np.allclose(weights / weights.max(), 1):
        dates = _weighted_quantiles(np.arange(len(weights)), weights, (np.arange(count) + 0.5) / count)
        scores = scores[dates]
    return shuffled_levels(scores, count)


def windows(values: Floats, periods: int) -> Floats:
    """Each run of this many consecutive rows of `(dates, entries)`, as one row."""
    starts = np.arange(max(len(values) - periods + 1, 0))
    return values[starts[:, None] + np.arange(periods)].reshape(len(starts), periods * values.shape[1])


def _even_levels(count: int, given: Floats) -> Floats:
    """The level of each scenario. Those beside a given one are moved onto it, so that it is met exactly."""
    even = (np.arange(count) + 0.5) / count
    nearest = given[np.abs(even[:, None] - given).argmin(axis=1)]
    return np.where(np.abs(even - nearest) * count < 0.5 + 1e-9, nearest, even)


def _band_edges(widths: Floats) -> Floats:
    """They divide the forecasts into bands of about one size, and leave none empty."""
    bands = int(np.clip(len(widths) // BAND_OUTCOMES, 1, BANDS))
    edges = np.unique(np.quantile(widths, np.arange(1, bands) / bands, method="lower"))
    sizes = np.bincount(np.searchsorted(edges, widths), minlength=len(edges) + 1)
    return np.asarray(edges[sizes[1:] >= BAND_OUTCOMES / 2])  # equal widths can leave a band with few


def _usual_miss(quantiles: Floats, outcomes: Floats, entry: Integers, count: int) -> Floats:
    """How far each entry's outcomes lay outside its quantiles when they did, or 0 if they never did."""
    miss = np.abs(outcomes - np.clip(outcomes, quantiles[:, 0], quantiles[:, -1]))
    # Weighted by size, or the rounding errors of forecasts of zero would hide the real misses.
    total = np.bincount(entry, miss, count)
    return np.asarray(np.bincount(entry, np.square(miss), count) / np.where(total > 0, 2 * total, 1))


def _weighted_quantiles(values: np.ndarray, weights: Floats, levels: Floats) -> np.ndarray:
    order = values.argsort()
    reached = weights[order].cumsum()
    return np.asarray(
        values[order[np.minimum(np.searchsorted(reached, levels * reached[-1]), len(order) - 1)]]
    )


def _mixed_quantiles(scores: Floats, weights: Floats, prior: Floats, trust: float, levels: Floats) -> Floats:
    """Of the mixture in which `scores` have the share `trust`. Unlike a mean of quantiles, it keeps ties."""
    shares = np.concatenate([trust * weights, np.full(len(prior), (1 - trust) / len(prior))])
    return _weighted_quantiles(np.concatenate([scores, prior]), shares, levels)
