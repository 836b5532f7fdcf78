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
    """Plan a trip that leaves at `depart`, by default the time of the last reading.

    As far as the readings go on, the trip is also driven, and replanned at the first node after each one.

    Args:
        network: A `Network`, or its table of edges, in km.
        speeds: `Readings`, or their table, in km/h.
        origin: The node to start at.
        destination: The node to reach.
        depart: A date and time.
        method: "dijkstra", "mcts", "current", "historical" or "hindsight".
        learn_until: The speed model learns from the readings up to this time, by default the departure.
        n_particles: How many paths of speeds are tracked and forecast.
        iterations: Of the tree search, for "mcts".
        seed: Of the particles.

    Returns:
        The path, with its predicted and realized minutes.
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
