"""The same trips by several methods, and what they show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.core import Exportable, Floats, InputError, Integers
from leopt.core.arguments import check_choice, checked_confidence
from leopt.routing.trip import Trip

_FEW_DAYS = 10  # with fewer, a note warns of the intervals. A round figure.


@dataclass(frozen=True)
class Drives(Exportable):
    """What `drive` returns: the same trips, driven by each method.

    Attributes:
        trips: From each method to its trips, in the order of the table of trips.
    """

    trips: Mapping[str, Sequence[Trip]]

    def __add__(self, other: "Drives") -> "Drives":
        """Both sets of trips, as when the model is learned anew for each day."""
        if not isinstance(other, Drives):
            return NotImplemented
        if set(self.trips) != set(other.trips):
            raise InputError("Only trips by the same methods can be joined.")
        return Drives({method: [*trips, *other.trips[method]] for method, trips in self.trips.items()})

    @property
    def table(self) -> pd.DataFrame:
        """A row per trip and method. `low` and `high` are the ends of the trip's 90% interval."""
        rows = [
            {
                "trip": position,
                "method": method,
                "from": trip.path[0],
                "to": trip.path[-1],
                "depart": trip.depart,
                "predicted": trip.predicted,
                "low": trip.interval[0] if trip.interval else math.nan,
                "high": trip.interval[1] if trip.interval else math.nan,
                "realized": trip.realized,
                "distance": trip.distance,
                "changes": trip.changes,
                "interpolated": trip.interpolated,
            }
            for method, trips in self.trips.items()
            for position, trip in enumerate(trips)
        ]
        return pd.DataFrame(rows)

    @property
    def finished(self) -> int:
        """How many trips every method ended within the readings."""
        return len(self._finished()[1])

    def _finished(self) -> tuple[dict[str, list[Trip]], Integers]:
        """Those trips, and their days."""
        rows = [row for row in zip(*self.trips.values(), strict=True) if all(t.realized >= 0 for t in row)]
        days = np.array([row[0].depart.toordinal() for row in rows], np.int64)
        return {method: [row[at] for row in rows] for at, method in enumerate(self.trips)}, days

    def summary(self, baseline: str | None = None, confidence: float = 0.95) -> pd.DataFrame:
        """Each method's mean minutes, over the trips that every method ended within the readings.

        Trips on one day share its traffic, so the intervals are Student's t on a jackknife over days, and one
        day gives none. They widen as far as each day resembles the one before, which takes many days to see.

        Args:
            baseline: The method that savings are against, paired by trip. The default is the first.
            confidence: The level of the intervals.

        Returns:
            A row for each method, with `predicted`, `realized`, their difference `late`, and `saved`. Each
            has an interval, in `_low` and `_high`. `error` is the mean absolute error of the prediction, and
            `covered` is the share of trips inside their 90% intervals.

        Raises:
            InputError: If no trip ends before the readings do.
        """
        baseline = next(iter(self.trips)) if baseline is None else baseline
        check_choice("baseline", baseline, self.trips)
        confidence = checked_confidence(confidence)
        finished, days = self._finished()
        if not len(days):
            raise InputError("No trip ends before the speeds do, so there are no realized minutes.")
        dependence = Dependence(unit=days, ordered=True)

        def estimate(name: str, values: Floats) -> dict[str, float]:
            mean = float(values.mean())
            low, high = dependence.estimate(mean, values - mean).interval(confidence)
            return {name: mean, f"{name}_low": low, f"{name}_high": high}

        usual = np.array([trip.realized for trip in finished[baseline]])
        rows = {}
        for method, trips in finished.items():
            predicted, realized = np.array([(trip.predicted, trip.realized) for trip in trips]).T
            ranges = [(trip.realized, *trip.interval) for trip in trips if trip.interval]
            inside = [low - 1e-9 <= minutes <= high + 1e-9 for minutes, low, high in ranges]
            late = (realized - predicted).round(9)
            rows[method] = (
                estimate("predicted", predicted)
                | estimate("realized", realized)
                | estimate("late", late)
                | estimate("saved", (usual - realized).round(9))
                | {"error": np.abs(late).mean(), "covered": np.mean(inside) if inside else math.nan}
            )
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("method")

    @property
    def notes(self) -> tuple[str, ...]:
        """The trips' notes, and what limits the `summary`."""
        trips = next(iter(self.trips.values()))
        days = self._finished()[1]
        notes = list(dict.fromkeys(note for trip in trips for note in trip.notes))
        if left := len(trips) - len(days):
            notes.append(f"{left:,} of {len(trips):,} trips outlast the speeds, and are in no mean.")
        count = len(set(days))
        if count == 1:
            notes.append("Trips on one day share its traffic, so intervals take trips on two days or more.")
        elif 1 < count < _FEW_DAYS:
            notes.append(f"Trips on one day share its traffic, so the intervals rest on only {count} days.")
        return tuple(notes)

    def to_frame(self) -> pd.DataFrame:
        """The same as `table`."""
        return self.table

    def _exported(self) -> dict[str, Any]:
        return {
            "summary": self.summary().to_dict("index") if self.finished else {},
            "table": self.table.astype({"depart": str}).to_dict("records"),
            "finished": self.finished,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        count = len(next(iter(self.trips.values())))
        means = self.table.groupby("method", sort=False)[["predicted", "realized"]].mean()
        if self.finished:
            means = self.summary()[["predicted", "realized", "saved", "saved_low", "saved_high"]]
        return "\n".join([f"Mean minutes of {count:,} trips", means.round(2).to_string(), *self.notes])
