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
    """What `route` returns: the path of one trip, with its predicted and realized minutes."""

    method: str
    depart: pd.Timestamp
    path: list[Hashable]
    """The nodes driven, and from where the readings end, the nodes planned."""
    planned: list[Hashable]
    """The route as it was planned at departure."""
    predicted: float
    """Its expected minutes, as of then."""
    interval: tuple[float, float] | None
    """A 90% interval for the minutes that it will take, from the methods "dijkstra" and "mcts"."""
    realized: float
    """The minutes that the trip took, or NaN if the readings end before it does."""
    changes: int
    """How often a new reading changed the route."""
    interpolated: float
    """The share of the readings under the car that were gaps, and so estimated in `realized`."""
    notes: tuple[str, ...]
    network: Network = field(repr=False)
    _edges: Integers = field(repr=False)
    _minutes: Floats = field(repr=False)
    _driven: int = field(repr=False)

    @property
    def distance(self) -> float:
        """In the network's unit."""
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
        """A map of this trip, and of any others."""
        from leopt.report.routes import route_map

        return route_map([self, *others])

    def __repr__(self) -> str:
        spread = " (90%: {:.1f} to {:.1f})".format(*self.interval) if self.interval else ""
        realized = "" if math.isnan(self.realized) else f", realized {self.realized:.1f}"
        head = f"Trip by {self.method} at {self.depart}: predicted {self.predicted:.1f} minutes"
        return "\n".join([head + spread + realized, f"Path: {listing(self.path, 50)}", *self.notes])
