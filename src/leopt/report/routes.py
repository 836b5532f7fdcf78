"""Trips on a map of their network."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from leopt.core import InputError
from leopt.report.style import COLOURS, new_figure, plain, shortened

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from leopt.routing import Trip

_ROUTES = [COLOURS[position] for position in (0, 1, 4, 3, 5, 2)]


def route_map(trips: Sequence[Trip]) -> Figure:
    """Trips on a map of their network.

    Each is drawn thinner than the one before, so shared roads show them all.

    Args:
        trips: One to six results of `leopt.route`, on a network with coordinates.

    Returns:
        The figure.

    Raises:
        InputError: There are too many trips, or the nodes have no coordinates.

    Examples:
        >>> import pandas as pd
        >>> from leopt.report import route_map
        >>> from leopt.routing import Network
        >>> edges = pd.DataFrame({"from": ["home"], "to": ["work"], "length": [30]})
        >>> nodes = pd.DataFrame({"x": [0, 24], "y": [0, 18]}, ["home", "work"])
        >>> speeds = pd.DataFrame(60, pd.date_range("2024-03-04", periods=72, freq="h"), nodes.index)
        >>> route_map([leopt.route(Network(edges, nodes), speeds, "home", "work")]).axes[0].get_xlabel()
        'X'
    """
    from matplotlib.collections import LineCollection

    if not 1 <= len(trips) <= len(_ROUTES):
        raise InputError(f"A map shows 1 to {len(_ROUTES)} trips, not {len(trips):,}.")
    network = trips[0].network
    positions = network.positions
    if positions is None:
        raise InputError("A map needs the nodes' coordinates: Network(edges, nodes).")
    points = positions.to_numpy()
    across, up = positions.columns
    # Away from the equator, a degree of longitude is shorter than one of latitude.
    aspect = 1 if across == "x" else 1 / max(math.cos(math.radians(points[:, 1].mean())), 0.05)
    width, height = np.ptp(points, axis=0) * [1, aspect] + 1e-12
    figure = new_figure(7.5, 1.4 + 0.2 * len(trips) + np.clip(6.6 * height / width, 2, 7))
    axes = figure.subplots()
    roads = np.stack([points[network.graph.tail], points[network.graph.head]], axis=1)
    axes.add_collection(LineCollection(list(roads), colors="0.82", linewidths=0.8, zorder=0))
    axes.plot(*points.T, ".", color="0.65", markersize=3, zorder=1)

    def points_of(nodes: Sequence[object]) -> np.ndarray:
        return points[[network.find(node, "node") for node in nodes]]

    for position, (trip, colour) in enumerate(zip(trips, _ROUTES, strict=False)):
        minutes = {"predicted": trip.predicted, "realized": trip.realized}
        known = [f"{name} {value:.1f} min" for name, value in minutes.items() if not math.isnan(value)]
        thickness = 2 * (len(trips) - position) + (len(trips) == 1)
        label = f"{trip.method}: {', '.join(known)}"
        axes.plot(
            *points_of(trip.path).T, color=colour, linewidth=thickness, label=label, solid_capstyle="round"
        )
    if len(trips) == 1 and trips[0].planned != trips[0].path:
        axes.plot(*points_of(trips[0].planned).T, "--", color=_ROUTES[1], label="planned at departure")
    ends = {
        (trip.path[at], word, mark): 0
        for trip in trips
        for at, word, mark in ((0, "From", "o"), (-1, "To", "s"))
    }
    for node, word, marker in ends:
        point = points_of([node])[0]
        axes.plot(*point, marker, color="black", markerfacecolor="white", markersize=9, markeredgewidth=2)
        side = 1 if point[0] < (points[:, 0].min() + points[:, 0].max()) / 2 else -1
        axes.annotate(
            plain(f"{word} {shortened(node, 24)}"),
            point,
            (9 * side, 9),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            bbox={"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1},
        )
    axes.set(xlabel=across.capitalize(), ylabel=up.capitalize())
    if len({trip.depart for trip in trips}) == 1:
        axes.set_title(f"Leaving {trips[0].depart:%a %Y-%m-%d %H:%M}")
    axes.set_aspect(aspect, adjustable="datalim")
    axes.margins(0.06)
    axes.ticklabel_format(useOffset=False)
    figure.legend(loc="outside lower center", frameon=False)
    return figure
