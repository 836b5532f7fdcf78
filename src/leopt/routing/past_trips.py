"""How long a route will take, from how long it took at each time in the history.

The particles move a step at a time, so they miss errors that last, such as that of a rush hour which is
early today, and their range is too narrow. So a car is sent along the route every five minutes of the latest
four weeks, or from up to 8,064 readings if they are further apart.

1. Each past car's time is regressed on what was known when it left: the usual time, the present delays on
   each third of the route, and recent delays. Its readings are made as old as this trip's.
2. The size of its error is predicted from the time of day, the congestion, and how restless the speeds were.
3. The out-of-sample errors of the cars that were about as uncertain as this one give the interval, which is
   wider if they are few.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.signal import lfilter

from leopt.core import Booleans, Floats, Integers
from leopt.routing.network import Graph
from leopt.routing.profile import Profile
from leopt.routing.readings import Readings
from leopt.routing.travel import trip_minutes

LEVEL = 0.9

# These are round figures, which gave good interval scores on generated traffic and in Los Angeles.
_SPACING = 5  # least minutes between past departures: closer ones would say the same
_MOST_TRIPS = 8064  # the latest four weeks, at that spacing
_FEWEST_TRIPS = 60
_ONE_PATTERN = 36 * 60  # minutes: in a shorter history, few times of day come twice
_OLDEST = 120  # minutes: an older reading says nothing of now
_PARTS = 3  # of a route, since a delay near the start matters more than one that has time to clear
_DELAY_MEMORIES = (15, 120, 1440)  # minutes over which recent delays are averaged
_CHANGE_MEMORIES = (20, 120)  # the same for the size of their changes
_UNFAMILIAR = 2  # times the largest deviation of the past, beyond which its trips are no guide
_SMOOTHING = 8  # minutes: a whole route's time is less noisy than one sensor's speed
_FOLDS = 16
_BANDWIDTH = 0.35  # of the weights, in log spread
_NEIGHBOURS = 50  # the bandwidth grows to hold so many trips
_LEAST_TAIL = 0.02  # with less, a few unlike trips would set the interval's ends
_LEAST_SPREAD = 1e-3  # of a log time, which keeps the regression well posed on constant speeds


class TripTime(NamedTuple):
    """In minutes: the mean, and the ends of the 90% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, minutes: Floats, weights: Floats | None = None, tail: float = (1 - LEVEL) / 2) -> "TripTime":
        low, high = np.quantile(minutes, [tail, 1 - tail], weights=weights, method="inverted_cdf").tolist()
        return cls(float(np.average(minutes, weights=weights)), low, high)


class PastTrips:
    """`road` `(times, sensors, 1)` holds the paces of the history from its start, with the gaps bridged."""

    def __init__(self, graph: Graph, readings: Readings, road: Floats) -> None:
        self._graph = graph
        self._readings = readings
        self._road = road
        self._stride = math.ceil(_SPACING / readings.minutes)
        self._first = max(len(road) - _MOST_TRIPS * self._stride, 0)
        self._fastest = road.min(axis=0, keepdims=True)

    def predict(self, edges: Integers, known: Floats, slot: int, start: float) -> TripTime | None:
        """The time of a trip that leaves `start` minutes after `slot`, given the paces `known` until then.

        It is None if the history is too short, or has nothing like the present traffic.
        """
        step = self._readings.minutes
        # Each row is a departure. The last is this trip's.
        rows = np.arange(self._first, min(slot, len(known)), self._stride)
        rows = np.append(rows, slot)
        sensors, lengths = _lengths_by_part(self._graph, edges)
        paces = known[:, sensors]
        minutes = self._minutes(edges, rows, start)
        past = np.isfinite(minutes)
        # A trip through a long gap took a smooth, made-up time, which is too easy to predict.
        measured = np.isfinite(paces[rows[past] + 1]) @ lengths.sum(axis=1)
        past[past] = measured > 0.5 * measured.max(initial=0)
        if past.sum() < _FEWEST_TRIPS:
            return None

        logs = np.where(past, np.log(minutes), np.nan)
        current = _current(paces, lengths, rows, _OLDEST / step)
        times = self._readings.times_of(rows)
        departures = _Departures(times, int(np.sum(rows < len(self._road))), step * self._stride)
        found = _trip_time(logs, current, departures)
        if found and past.sum() * departures.minutes < _ONE_PATTERN:
            # One day cannot show whether its pattern will recur, so the interval allows for either.
            plain = _trip_time(logs, current, departures._replace(by_time_of_day=False)) or found
            found = TripTime(found.mean, min(found.low, plain.low), max(found.high, plain.high))
        fastest = trip_minutes(self._graph, self._fastest, step, edges, np.zeros(1))
        return TripTime(*np.maximum(found, fastest).tolist()) if found else None

    def _minutes(self, edges: Integers, rows: Integers, start: float) -> Floats:
        """What each trip took, or NaN if the history ends first."""
        step = self._readings.minutes
        starts = (rows + 1) * step + start
        minutes = trip_minutes(self._graph, self._road, step, edges, starts)
        return np.where(starts + minutes <= len(self._road) * step, minutes, np.nan)


class _Departures(NamedTuple):
    """Their times, `minutes` apart. The first `learned` are in the history, and the last is this trip's."""

    times: pd.DatetimeIndex
    learned: int
    minutes: float
    by_time_of_day: bool = True

    def usual(self, values: Floats) -> Floats:
        """For each departure, the mean of `values` at its time of day on the other days."""
        history = values[: self.learned]
        if not self.by_time_of_day:
            return np.broadcast_to(np.nanmean(history, axis=0), values.shape)
        profile = Profile(self.times[: self.learned], history, self.minutes, _SMOOTHING)
        return np.vstack([profile.left_out(), profile.at(self.times[self.learned :])])

    def recent(self, values: Floats, memory: float) -> Floats:
        kept = math.exp(-self.minutes / memory)
        return lfilter([1 - kept], [1, -kept], values)


def _trip_time(logs: Floats, current: Floats, departures: _Departures) -> TripTime | None:
    """Of the last departure. `logs` are the log minutes that the past ones took, and NaN for the others."""
    past = np.isfinite(logs)
    profiles = departures.usual(np.column_stack([logs, current]))
    typical = profiles[:, 0]
    deviations = current - profiles[:, 1:]
    if (abs(deviations[-1]) > _UNFAMILIAR * abs(deviations[past]).max(axis=0) + _LEAST_SPREAD).any():
        return None
    delay = deviations[:, 0]
    features = np.column_stack(
        [
            np.ones(len(logs)),
            typical - typical[past].mean(),
            profiles[:, 1] - typical,
            deviations[:, 1:],
            *(departures.recent(delay, memory) for memory in _DELAY_MEMORIES),
        ]
    )
    excess = logs - typical
    overall = np.full(len(logs), max(excess[past].std(), _LEAST_SPREAD))
    fitted, errors = _regression(features, excess, overall**-2, past)

    changes = abs(np.diff(delay, prepend=delay[0]))
    signs_of_error = np.column_stack(
        [
            np.ones(len(logs)),
            departures.usual(abs(errors)[:, None]),
            np.maximum(typical + fitted - np.quantile(logs[past], 0.1), 0),  # congestion
            *(departures.recent(changes, memory) for memory in _CHANGE_MEMORIES),
        ]
    )
    spread = _spread(signs_of_error, errors, past)
    weights = _likeness(spread, past)
    fitted, errors = _regression(features, excess, weights / spread**2, past)
    outcomes = np.exp(typical[-1] + fitted[-1] + spread[-1] * (errors / spread)[past])
    # Trips that overlap, or follow on, share their luck.
    spells = np.flatnonzero(past) * departures.minutes // (2 * np.median(outcomes))
    return TripTime.of(outcomes, weights[past], _tail(weights[past], spells))


def _lengths_by_part(graph: Graph, edges: Integers) -> tuple[Integers, Floats]:
    """The route's sensors, and the km that each measures in each part of it: `(sensors, parts)`."""
    length = graph.length[edges]
    parts = (_PARTS * (length.cumsum() - length / 2) / length.sum()).astype(np.int64).clip(max=_PARTS - 1)
    sensors, positions = np.unique(graph.sensors[edges], return_inverse=True)
    lengths = np.zeros((len(sensors), _PARTS))
    np.add.at(lengths, (positions.reshape(-1, 2), parts[:, None]), length[:, None] / 2)
    return sensors, lengths


def _current(paces: Floats, lengths: Floats, rows: Integers, oldest: float) -> Floats:
    """Log minutes at the latest readings, of the whole route and then of each part: `(rows, 1 + parts)`.

    Each sensor's reading is as old for every departure as for the last, so past trips knew no more than it.
    """
    seen = np.isfinite(paces)
    latest = np.maximum.accumulate(np.where(seen, np.arange(len(paces))[:, None], seen.argmax(axis=0)))
    ages = rows[-1] - latest[-1]
    fresh = np.flatnonzero(seen.any(axis=0) & (ages <= oldest))
    read = latest[np.maximum(rows[:, None] - ages[fresh], 0), fresh]
    parts = paces[read, fresh] @ lengths[fresh]
    minutes = np.column_stack([parts.sum(axis=1), parts])
    return np.log(np.where(minutes > 0, minutes, 1))


def _regression(features: Floats, targets: Floats, weights: Floats, past: Booleans) -> tuple[Floats, Floats]:
    """Ridge regression on the `past` rows. Returns the fit, and errors from fits without each row's fold.

    The weights are inverse variances, so the penalty of 1 says that coefficients are about 1 in size.
    """
    folds = np.array_split(np.flatnonzero(past), _FOLDS)
    weighted = features * weights[:, None]
    grams = np.array([weighted[fold].T @ features[fold] for fold in folds])
    moments = np.array([weighted[fold].T @ targets[fold, None] for fold in folds])
    gram = grams.sum(axis=0) + np.eye(features.shape[1])
    moment = moments.sum(axis=0)
    errors = np.full(len(targets), np.nan)
    for fold, slopes in zip(folds, np.linalg.solve(gram - grams, moment - moments), strict=True):
        errors[fold] = targets[fold] - features[fold] @ slopes[:, 0]
    return features @ np.linalg.solve(gram, moment)[:, 0], errors


def _spread(signs: Floats, errors: Floats, past: Booleans) -> Floats:
    """Each departure's expected absolute error, as a sum of positive multiples of its `signs`."""
    sizes = abs(errors[past])
    least = max(0.1 * sizes.mean(), _LEAST_SPREAD)
    spread = np.ones(len(signs))
    for _ in range(2):  # the second fit weighs by the first, so that large errors do not decide it alone
        slopes = nnls(signs[past] / spread[past, None], sizes / spread[past])[0]
        spread = np.maximum(signs @ slopes, least)
    return np.minimum(spread, spread[past].max())


def _likeness(spread: Floats, past: Booleans) -> Floats:
    """Weights for the departures whose spread is near the last's. A jam's errors have their own shape."""
    distance = abs(np.log(spread / spread[-1]))
    nearest = np.sort(distance[past])[:_NEIGHBOURS]
    return np.exp(-0.5 * (distance / max(_BANDWIDTH, nearest[-1])) ** 2)


def _tail(weights: Floats, spells: Floats) -> float:
    """The share of past errors to leave out at each end. Few independent spells understate the range.

    A new value exceeds the empirical quantile at 1 - p of n others with a chance of about p + 1 / (2n).
    """
    totals = np.bincount(np.unique(spells, return_inverse=True)[1], weights)
    count = totals.sum() ** 2 / (totals**2).sum()
    return max((1 - LEVEL) / 2 - 0.5 / (count + 1), _LEAST_TAIL)
