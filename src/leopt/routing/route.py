"""`route` for one trip, and `drive` for many trips by several methods."""

import math
from collections.abc import Hashable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import pandas as pd

from leopt.core import InputError, Reporter
from leopt.core.arguments import check_choice
from leopt.core.errors import located
from leopt.routing.drives import Drives
from leopt.routing.network import Network, check_table
from leopt.routing.readings import Readings
from leopt.routing.router import METHODS
from leopt.routing.simulation import HINDSIGHT, Journey, Simulation
from leopt.routing.trip import Trip

EVERY_METHOD = (*METHODS, HINDSIGHT)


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


def drive(
    network: Network | pd.DataFrame,
    speeds: Readings | pd.DataFrame,
    trips: pd.DataFrame,
    methods: str | Iterable[str] = EVERY_METHOD,
    *,
    learn_until: Any = None,
    n_particles: int = 200,
    iterations: int = 500,
    seed: int = 0,
    progress: Reporter | None = None,
) -> Drives:
    """Drive each trip by each method, as `route` would. The arguments not listed here are those of `route`.

    Args:
        trips: A table with the columns `from`, `to` and `depart`.
        methods: One or several, by default all.
        learn_until: The speed model learns once, up to this time: by default, the first departure.
        progress: Called after each arrival.

    Returns:
        The trips by method, which `summary` compares.
    """
    network = network if isinstance(network, Network) else Network(network)
    readings = speeds if isinstance(speeds, Readings) else Readings(speeds)
    methods = [methods] if isinstance(methods, str) else list(methods)
    for method in methods or [""]:  # no method at all gets the same message
        check_choice("method", method, EVERY_METHOD)
    methods = list(dict.fromkeys(methods))
    wanted = _ends_and_departures(network, readings, trips)
    first = min(depart for *_, depart in wanted)
    until = first if learn_until is None else readings.time(learn_until, "the end of the history")
    if until > first:
        raise InputError(f"The model cannot learn until {until}, since a trip departs before, at {first}.")
    simulation = Simulation(network, readings, until, n_particles, iterations, seed)
    done = simulation.run([Journey(method, *trip) for trip in wanted for method in methods], progress)
    return Drives({method: done[position :: len(methods)] for position, method in enumerate(methods)})


def _ends_and_departures(
    network: Network, readings: Readings, trips: pd.DataFrame
) -> Sequence[tuple[int, int, pd.Timestamp]]:
    check_table(trips, "trips", ["from", "to", "depart"])
    wanted = []
    for row, origin, destination, depart in trips[["from", "to", "depart"]].itertuples():
        with located(f"Row {row} of the trips") if len(trips) > 1 else nullcontext():
            time = readings.end if depart is None else readings.time(depart, "the departure")
            wanted.append((*network.ends(origin, destination), time))
    return wanted
