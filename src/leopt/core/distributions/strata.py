"""Stratified samples, in which a distribution's rare outcomes are sure to appear, at their true weight.

A distribution is a map from uniform numbers, so an outcome of one of its tables, or a stretch of one of its
tails, is a range of one such number: an `Event`. A stratum is a combination of events.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from leopt.core.arrays import Floats, Integers
from leopt.core.distributions.base import Distribution
from leopt.core.distributions.scenarios import Scenarios

DEPTH = 12  # tails are followed to one in 10¹², since a uniform number near 1 has only 16 digits
_LEAST_PROBABILITY = 1e-15  # for the same reason
_ENOUGH = 16  # appearances in a sample, from which Student's interval does an outcome justice
_MAX_RARE = 0.005  # the probability above which an outcome turns up unaided in any sample worth drawing
_UNUSUAL = 0.1  # of a typical row's probability
_OUTLYING = 5  # standard deviations
_EXTRA = 4  # a sample's size over the draws that its rare strata share
_STRATA = 64, 1_024  # the least and the most that a sample affords


class Event(NamedTuple):
    """Uniform number `draw` lies from `low` to below `high`."""

    draw: int
    low: float
    high: float

    @property
    def probability(self) -> float:
        return self.high - self.low

    def impose(self, uniform: Floats) -> None:
        """Change these `(n, draws)` numbers into those of scenarios in which it happens."""
        within = self.low + self.probability * uniform[:, self.draw]
        uniform[:, self.draw] = np.minimum(within, np.nextafter(self.high, 0))


Events = tuple[Event, ...]


def affordable_strata(size: int) -> int:
    return int(np.clip(size // _EXTRA, *_STRATA))


def rare_rows(distribution: Distribution, size: int) -> Events:
    """The rows of the distribution's tables that a sample of `size` would miss, or see too seldom."""
    if distribution.is_opaque:
        return ()
    tables = {draw: table for draw, table in enumerate(distribution.tables) if table is not None}
    rarity = min(_ENOUGH / size, _MAX_RARE)
    # Outcomes that are common alone can be rare together, such as the failure of every spare.
    is_few = math.prod(map(len, tables.values())) <= affordable_strata(size)
    lists_all = is_few and math.prod(one.weights[one.weights > 0].min() for one in tables.values()) < rarity
    events = []
    for draw, table in tables.items():
        is_rare = np.arange(len(table)) != table.weights.argmax() if lists_all else _is_rare(table, rarity)
        edges = np.append(0, table.cumulative)
        rows = np.flatnonzero(is_rare & (np.diff(edges) >= _LEAST_PROBABILITY))
        events += [Event(draw, float(edges[row]), float(edges[row + 1])) for row in rows]
    return tuple(events)


def _is_rare(table: Scenarios, rarity: float) -> np.ndarray:
    """Every row of a long table is unlikely. Those count that are far less likely than most, or far out."""
    weights = table.weights
    is_unlikely = weights < rarity
    if not is_unlikely.any():
        return is_unlikely
    squares = (table.values - table.mean) ** 2
    is_outlying = (squares > _OUTLYING**2 * (weights @ squares)).any(axis=1)
    return is_unlikely & (is_outlying | (weights < _UNUSUAL * (weights @ weights)))


def tails(distribution: Distribution, size: int) -> list[Events]:
    """Both ends of each uniform number that picks from no table. Each event is a tenth of the one before."""
    if distribution.is_opaque:
        return []
    first = 1 if size < 100 * _ENOUGH else 2
    edges = [*(10.0**-power for power in range(first, DEPTH + 1)), 0.0]
    found = []
    for draw, (table, is_known) in enumerate(zip(distribution.tables, distribution.known_tails, strict=True)):
        if table is None and is_known:
            found.append(tuple(Event(draw, far, near) for near, far in pairwise(edges)))
            found.append(tuple(Event(draw, 1 - near, 1 - far) for near, far in pairwise(edges)))
    return found


class Stratum(NamedTuple):
    """These `events` happen, and no other does in the first `settled` of the draws that have events."""

    probability: float
    events: Events
    settled: int


class Strata:
    """A division of all scenarios by which of the `events` happen, for a sample of about `size`.

    Each event has a stratum, and so have the likeliest combinations. The others lie within those.

    Attributes:
        strata: The largest first.
        counts: How many scenarios each gets: at least its share of `size`, and a power of two if that is one.
        labels: Each scenario's stratum.
        weights: Each scenario's weight.
    """

    def __init__(self, events: Iterable[Event], size: int) -> None:
        by_draw = defaultdict[int, list[Event]](list)
        for event in sorted(events):
            by_draw[event.draw].append(event)
        self._events = sorted(by_draw.values(), key=_total)
        self.strata = sorted(self._divided(affordable_strata(size)), reverse=True)
        probabilities = np.array([stratum.probability for stratum in self.strata])
        wanted = np.maximum(probabilities * size, size / _EXTRA / len(probabilities))
        # Two scenarios are the fewest that show a spread.
        self.counts: Integers = np.minimum(2 ** np.ceil(np.log2(wanted)), size).clip(2).astype(int)
        self.labels: Integers = np.arange(len(self.counts)).repeat(self.counts)
        self.weights: Floats = (probabilities / probabilities.sum() / self.counts)[self.labels]

    def _divided(self, most: int) -> list[Stratum]:
        """Split, again and again, the stratum in which further events are likeliest."""
        usual = np.array([max(1 - _total(events), 0.0) for events in self._events])
        none_from = np.append(usual[::-1].cumprod()[::-1], 1.0)
        count_from = np.append(np.cumsum([len(events) for events in self._events[::-1]])[::-1], 0)
        whole: list[Stratum] = []
        waiting = [(-1.0, Stratum(1.0, (), 0))]
        while waiting:
            hidden, stratum = heapq.heappop(waiting)
            fits = len(whole) + len(waiting) + count_from[stratum.settled] < most
            if stratum.events and (-hidden < _LEAST_PROBABILITY or not fits):
                whole.append(stratum)
                continue
            left = stratum.probability
            for place in range(stratum.settled, len(usual)):
                for event in self._events[place]:
                    part = Stratum(left * event.probability, (*stratum.events, event), place + 1)
                    heapq.heappush(waiting, (part.probability * (none_from[place + 1] - 1), part))
                left *= usual[place]
            whole.append(Stratum(left, stratum.events, len(usual)))
        return [stratum for stratum in whole if stratum.probability >= _LEAST_PROBABILITY]

    def __len__(self) -> int:
        return len(self.labels)

    def place(self, uniform: Floats, start: int = 0) -> Floats:
        """Move `(n, draws)` uniform numbers into the strata of the scenarios from `start` on."""
        labels = self.labels[start : start + len(uniform)]
        settled = np.array([stratum.settled for stratum in self.strata])[labels]
        placed = uniform.copy()
        for place, events in enumerate(self._events):
            rows = settled > place
            placed[rows, events[0].draw] = _avoiding(events, uniform[rows, events[0].draw])
        present, starts = np.unique(labels, return_index=True)
        for label, (first, stop) in zip(present, pairwise([*starts, len(labels)]), strict=True):
            for event in self.strata[label].events:
                placed[first:stop, event.draw] = uniform[first:stop, event.draw]
                event.impose(placed[first:stop])
        return placed

    def within(self, values: Floats) -> Floats:
        """Each scenario's value less the mean of its stratum. Only this is left to chance."""
        return np.asarray(values - (np.bincount(self.labels, values) / self.counts)[self.labels])

    def weighed_deviations(self, values: Floats) -> Floats:
        """Those, scaled by the scenarios' weights, of which the greatest counts as 1."""
        return np.asarray(self.within(values) * self.weights / self.weights.max())

    def interleaved(self) -> Integers:
        """An order of the scenarios in which each stratum's are evenly spaced."""
        ranks = np.arange(len(self)) - (self.counts.cumsum() - self.counts)[self.labels]
        return np.argsort((ranks + 0.5) / self.counts[self.labels], kind="stable")


def _total(events: Sequence[Event]) -> float:
    return sum(event.probability for event in events)


def _avoiding(events: Sequence[Event], uniform: Floats) -> Floats:
    """Spread uniform numbers over the gaps between sorted events."""
    lows = np.array([0.0, *(event.high for event in events)])
    highs = np.array([*(event.low for event in events), 1.0])
    ends = np.cumsum(highs - lows)
    points = uniform * ends[-1]
    gap = np.searchsorted(ends, points, side="right").clip(max=len(ends) - 1)
    return np.clip(highs[gap] - (ends[gap] - points), lows[gap], np.nextafter(highs[gap], 0))
