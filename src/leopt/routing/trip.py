"""One trip: the route, and its predicted and realized minutes."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.core import Exportable, Floats, Integers, listing
from leopt.routing.network import KILOMETRES, Network

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Trip(Exportable):
    """What `route` returns: the path of one trip, with its predicted and realized minutes.

    Attributes:
        method: The method of `route` that chose it.
        depart: When it left.
        path: The nodes driven, and from where the readings end, the nodes planned.
        planned: The nodes as they were planned at departure.
        predicted: The mean minutes of the planned route, as of the departure.
        interval: From `"dijkstra"` and `"mcts"`, a 90% interval for the planned route's minutes. Replanning
            can make the trip shorter. It comes from cars that are sent along that route through the history,
            and widens when sensors fall silent. With under a day and a half of history, it allows both for
            that day's pattern to recur and for it not to. With under 60 past cars, or a delay of over twice
            the history's largest, it is the particles' middle 90%, stretched to allow for the present speeds
            to last. Its level cannot be checked then.
        realized: The minutes on the recorded speeds, or NaN if the readings end before the trip does.
        changes: How often a new reading changed the route.
        interpolated: The share of the readings under the car that were gaps, and so estimated in `realized`.
        notes: What limits the plan, such as a short history.
        network: The `Network` that it is on.
    """

    method: str
    depart: pd.Timestamp
    path: list[Hashable]
    planned: list[Hashable]
    predicted: float
    interval: tuple[float, float] | None
    realized: float
    changes: int
    interpolated: float
    notes: tuple[str, ...]
    network: Network = field(repr=False)
    _edges: Integers = field(repr=False)
    _minutes: Floats = field(repr=False)
    _driven: int = field(repr=False)

    @property
    def distance(self) -> float:
        """The length of `path`, in the network's unit."""
        return float(self._lengths.sum())

    @property
    def _lengths(self) -> Floats:
        return self.network.graph.length[self._edges] / KILOMETRES[self.network.unit]

    @property
    def legs(self) -> pd.DataFrame:
        """A row per edge, under its label in the table of edges. `minute` is when the car leaves it."""
        return pd.DataFrame(
            {
                "from": self.path[:-1],
                "to": self.path[1:],
                "length": self._lengths,
                "minute": self._minutes,
                "driven": np.arange(len(self._edges)) < self._driven,
            },
            self.network.rows[self._edges],
        )

    def to_frame(self) -> pd.DataFrame:
        """The same as `legs`."""
        return self.legs

    def _exported(self) -> dict[str, Any]:
        return super()._exported() | {"depart": str(self.depart), "legs": self.legs.to_dict("records")}

    def plot(self, *others: Trip) -> Figure:
        """Draw this trip on a map.

        Args:
            *others: Up to five other trips, to draw beside it.

        Returns:
            A matplotlib figure.

        Raises:
            InputError: If the `Network` was given no `nodes`.
        """
        from leopt.report.routes import route_map

        return route_map([self, *others])

    def __repr__(self) -> str:
        spread = " (90%: {:.1f} to {:.1f})".format(*self.interval) if self.interval else ""
        realized = "" if math.isnan(self.realized) else f", realized {self.realized:.1f}"
        head = f"Trip by {self.method} at {self.depart}: predicted {self.predicted:.1f} minutes"
        return "\n".join([head + spread + realized, f"Path: {listing(self.path, 50)}", *self.notes])
