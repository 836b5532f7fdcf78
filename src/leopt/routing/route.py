"""`route` for one trip, and `drive` for many trips by several methods."""

import math
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import pandas as pd

from leopt.core import InputError, LeoptError, Reporter
from leopt.core.arguments import check_choice
from leopt.routing.drives import Drives
from leopt.routing.network import Network, check_table
from leopt.routing.planners import METHODS
from leopt.routing.readings import Readings
from leopt.routing.simulation import HINDSIGHT, Request, Simulation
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
    The speed model learns from the readings up to `learn_until`, by default the departure. Plain tables
    are taken as `Network(network)` and `Readings(speeds)`, in km and km/h.
    """
    trips = pd.DataFrame([[origin, destination, depart]], columns=["from", "to", "depart"], dtype=object)
    settings = {
        "learn_until": learn_until,
        "n_particles": n_particles,
        "iterations": iterations,
        "seed": seed,
    }
    (trip,) = drive(network, speeds, trips, [method], **settings).trips[method]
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
    """Drive each of `trips`, a table with `from`, `to` and `depart`, by each method, as `route` would.

    The speed model learns once, from the readings up to `learn_until`: by default, the first departure.
    """
    network = network if isinstance(network, Network) else Network(network)
    readings = speeds if isinstance(speeds, Readings) else Readings(speeds)
    methods = [methods] if isinstance(methods, str) else list(methods)
    for method in methods or [""]:  # no method at all gets the same message
        check_choice("method", method, EVERY_METHOD)
    methods = list(dict.fromkeys(methods))
    journeys = _journeys(network, readings, trips)
    first = min(depart for *_, depart in journeys)
    until = first if learn_until is None else readings.time(learn_until, "the end of the history")
    if until > first:
        raise InputError(f"The model cannot learn until {until}, since a trip departs before, at {first}.")
    simulation = Simulation(network, readings, until, n_particles, iterations, seed)
    done = simulation.run([Request(method, *journey) for journey in journeys for method in methods], progress)
    return Drives({method: done[position :: len(methods)] for position, method in enumerate(methods)})


def _journeys(
    network: Network, readings: Readings, trips: pd.DataFrame
) -> Sequence[tuple[int, int, pd.Timestamp]]:
    check_table(trips, "trips", ["from", "to", "depart"])
    journeys = []
    for row, origin, destination, depart in trips[["from", "to", "depart"]].itertuples():
        try:
            time = readings.end if depart is None else readings.time(depart, "the departure")
            journeys.append((*network.ends(origin, destination), time))
        except LeoptError as error:
            if len(trips) == 1:
                raise
            raise type(error)(f"Row {row} of the trips: {error}") from None
    return journeys
