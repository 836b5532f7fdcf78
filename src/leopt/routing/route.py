"""`route`: one trip, planned and then driven as far as the readings go."""

import math
from collections.abc import Hashable
from typing import Any

import pandas as pd

from leopt.core import InputError
from leopt.core.arguments import check_choice
from leopt.routing.drive_trips import EVERY_METHOD, drive
from leopt.routing.network import Network
from leopt.routing.readings import Readings
from leopt.routing.trip import Trip


def route(
    network: Network | pd.DataFrame,
    speeds: Readings | pd.DataFrame,
    origin: Hashable,
    destination: Hashable,
    depart: Any = None,
    *,
    method: str = "dijkstra",
    learn_until: Any = None,
    n_particles: int = 200,
    iterations: int = 500,
    seed: int = 0,
) -> Trip:
    """Find the fastest route on forecast speeds, and replan as readings arrive.

    As far as the readings go on past the departure, the trip is replayed on them. The car finishes the edge
    that it is on, and replans at the first node after each new reading. No method but `"hindsight"` sees a
    reading before its time.

    Args:
        network: A `Network`, or its table of edges, in km.
        speeds: `Readings`, or their table, in km/h.
        origin: The node to start at.
        destination: The node to reach. If it is the origin, the trip takes 0 minutes.
        depart: A date and time, with the year first. The default is the time of the last reading. Over two
            hours after that, the plan rests on the usual speeds, with a note.
        method: What the route is chosen on.

            - `"dijkstra"`: the particles' mean forecast, by time-dependent Dijkstra.
            - `"mcts"`: all the particles' forecasts, by Monte Carlo tree search. It sees that an early delay
              can lead into a later jam, but does not value the chance to replan.
            - `"current"`: the latest readings, held fixed. After an hour without one, the historical mean.
            - `"historical"`: mean travel times by time of day, on weekdays or at weekends. It never replans.
            - `"hindsight"`: the speeds that came true. No route is faster.
        learn_until: The speed model learns from the readings up to this time, by default the departure.
        n_particles: How many paths of speeds are tracked and forecast.
        iterations: Of the tree search. It is exact if they exhaust the tree, and otherwise returns the best
            route that it drove.
        seed: Of the particles.

    Returns:
        The path, with its predicted and realized minutes.

    Raises:
        InputError: For an unknown node, a faulty table, or a time such as `08:30` or `07/03/2024`.
        InfeasibleError: If no route joins the two nodes.

    Examples:
        >>> import pandas as pd
        >>> edges = pd.DataFrame({"from": ["home"], "to": ["work"], "length": [30]})
        >>> times = pd.date_range("2024-03-04", periods=72, freq="h")
        >>> trip = leopt.route(edges, pd.DataFrame(60, times, ["home", "work"]), "home", "work")
        >>> trip.path, round(trip.predicted)
        (['home', 'work'], 30)
    """
    check_choice("method", method, EVERY_METHOD)
    trips = pd.DataFrame([[origin, destination, depart]], columns=["from", "to", "depart"], dtype=object)
    drives = drive(
        network,
        speeds,
        trips,
        [method],
        learn_until=learn_until,
        n_particles=n_particles,
        iterations=iterations,
        seed=seed,
    )
    (trip,) = drives.trips[method]
    if math.isnan(trip.predicted):
        raise InputError(f"Hindsight needs speeds until a trip at {trip.depart} has arrived.")
    return trip
