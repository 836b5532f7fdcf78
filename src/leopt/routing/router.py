"""The ways to choose a route from where a car stands."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.routing.network import Network
from leopt.routing.traffic import Traffic
from leopt.routing.travel import arrivals, dijkstra
from leopt.routing.tree_search import tree_search

View = Callable[[Traffic, int], Floats]

_FIRST_HORIZON = 30  # minutes: a short forecast is cheap, and is doubled as needed
_LAST_HORIZON = 1440  # a day
_MAX_PACES = 40_000_000  # in one forecast: 320 MB
_ARRIVED = 0.9  # the share of the paths that must end within the forecast: the slowest may take very long


class RoutingMethod(NamedTuple):
    """Each view is a method of `Traffic`."""

    searched: View
    """The paces that the route is chosen on. Several paths take a tree search."""
    timed: View
    """The paces that its time is predicted on."""
    replans: bool = True


METHODS = {
    "historical": RoutingMethod(Traffic.usual, Traffic.usual, replans=False),
    "current": RoutingMethod(Traffic.current, Traffic.current),
    "dijkstra": RoutingMethod(Traffic.expected, Traffic.sampled),
    "mcts": RoutingMethod(Traffic.sampled, Traffic.sampled),
}


class TimedRoute(NamedTuple):
    edges: Integers
    times: Floats
    """The minute at each node on each path, counted from the latest reading: `(edges + 1, paths)`."""

    @property
    def minutes(self) -> Floats:
        """From end to end, on each path."""
        return self.times[-1] - self.times[0]

    @property
    def is_sampled(self) -> bool:
        return self.times.shape[1] > 1

    def taking(self, minutes: float) -> "TimedRoute":
        """Stretched evenly to this mean time."""
        start = self.times[0]
        return TimedRoute(self.edges, start + (self.times - start) * minutes / (self.minutes.mean() or 1))


class Router(NamedTuple):
    network: Network
    step: float
    """Minutes between readings."""
    iterations: int

    def plan(
        self, method: RoutingMethod, traffic: Traffic, origin: int, destination: int, start: float
    ) -> TimedRoute:
        """The forecast grows until it outlasts the trip on most paths."""
        graph = self.network.graph
        step = self.step
        steps = math.ceil(_FIRST_HORIZON / self.step) + 1
        while True:
            paces = method.searched(traffic, steps)
            if method.searched is Traffic.sampled:
                edges = tree_search(self.network, paces, step, origin, destination, start, self.iterations)
            else:
                edges = dijkstra(graph, paces, step, origin, destination, start)
            paces = method.timed(traffic, steps)
            times = arrivals(graph, paces, step, edges, start)
            horizon = steps * step
            is_full = len(paces) < steps or horizon >= _LAST_HORIZON or 2 * paces.size > _MAX_PACES
            if is_full or np.mean(times[-1] <= horizon) >= _ARRIVED:
                return TimedRoute(edges, times)
            steps *= 2
