"""`drive`: cars move on the recorded speeds, and the router gets each reading only at its time."""

import heapq
import math
from collections.abc import Generator, Hashable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Progress, Reporter, listing
from leopt.core.arguments import check_choice, check_seed, whole_number
from leopt.core.distributions.base import MAX_VALUES
from leopt.core.errors import located
from leopt.routing.drives import Drives
from leopt.routing.network import Network, checked_table
from leopt.routing.past_trips import PastTrips, TripTime
from leopt.routing.readings import MINUTE, Readings
from leopt.routing.router import METHODS, Router, TimedRoute
from leopt.routing.speeds import SpeedModel
from leopt.routing.traffic import Traffic
from leopt.routing.travel import arrivals, dijkstra
from leopt.routing.trip import Trip

HINDSIGHT = "hindsight"
EVERY_METHOD = (*METHODS, HINDSIGHT)
_WARM_UP = 120  # minutes of readings that a new filter takes first, so that it forgets its start
_MIN_HISTORY = 48  # hours: a day's usual speeds are measured on the other days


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
    """Drive each of many trips by each method, as `route` would, learning the speed model only once.

    Args:
        network: A `Network`, or its table of edges, in km.
        speeds: `Readings`, or their table, in km/h.
        trips: A table with the columns `from`, `to` and `depart`.
        methods: One or several of those of `route`, by default all.
        learn_until: The end of the history, by default the first departure.
        n_particles: As for `route`, and so are `iterations` and `seed`.
        progress: Called after each arrival.

    Returns:
        The trips by method, which `summary` compares. To learn anew for each day, join results with `+`.

    Raises:
        InputError: As for `route`, or if a trip departs before `learn_until`.
        InfeasibleError: If a trip has no route.

    Examples:
        >>> import pandas as pd
        >>> from leopt.routing import drive
        >>> edges = pd.DataFrame({"from": ["home"], "to": ["work"], "length": [30]})
        >>> times = pd.date_range("2024-03-04", periods=72, freq="h")
        >>> trips = pd.DataFrame({"from": "home", "to": "work", "depart": times[[56, 60]]})
        >>> drives = drive(edges, pd.DataFrame(60, times, ["home", "work"]), trips, "current")
        >>> drives.table["realized"].tolist()
        [30.0, 30.0]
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
    trips = checked_table(trips, "trips", ["from", "to", "depart"])
    wanted = []
    for row, origin, destination, depart in trips[["from", "to", "depart"]].itertuples():
        with located(f"Row {row} of the trips") if len(trips) > 1 else nullcontext():
            time = readings.end if depart is None else readings.time(depart, "the departure")
            wanted.append((*network.ends(origin, destination), time))
    return wanted


class Journey(NamedTuple):
    method: str
    origin: int
    destination: int
    depart: pd.Timestamp


class Simulation:
    """The only holder of future readings. The router gets a `Traffic`, which `_catch_up` feeds."""

    def __init__(
        self,
        network: Network,
        readings: Readings,
        learn_until: pd.Timestamp,
        n_particles: int,
        iterations: int,
        seed: int,
    ) -> None:
        check_seed(seed)
        # Memory sets the limits: each particle has a number for every forecast step and tree vertex.
        most = min(MAX_VALUES // 50 // len(network.sensors), 10_000)
        self._particles = whole_number("n_particles", n_particles, 20, max(most, 200))
        self._seed = seed
        iterations = whole_number("iterations", iterations, 1, MAX_VALUES // 8 // self._particles)
        self._network = network
        self._readings = readings
        self._router = Router(network, readings.minutes, iterations)
        paces = readings.paces(network.sensors)
        history = paces[: readings.slot(learn_until) + 1]
        self._model = SpeedModel(network.graph, readings.times(0, len(history)), history, readings.minutes)
        self._notes = _history_notes(network, history, readings.minutes)
        self._paces = _until_last_reading(paces)
        self._truth = self._bridged(self._paces)
        self._past_trips = PastTrips(network.graph, readings, self._bridged(_until_last_reading(history)))
        self._learned: dict[tuple[bytes, int, float], TripTime | None] = {}
        self._slot = -math.inf

    def _bridged(self, paces: Floats) -> Floats:
        """The road's own speeds, as one path. A gap is filled from both sides, which needs later readings."""
        filled = pd.DataFrame(paces).interpolate(limit_direction="both").to_numpy()
        usual = self._model.mean_pace.at(self._readings.times(0, len(paces)))
        return np.ascontiguousarray(np.where(np.isnan(filled), usual, filled)[:, :, None])

    def run(self, journeys: Sequence[Journey], progress: Reporter | None) -> list[Trip]:
        """All cars move on one clock, so each reading is filtered and forecast once."""
        cars = [self._drive(journey) for journey in journeys]
        waiting = [(next(car), number) for number, car in enumerate(cars)]
        heapq.heapify(waiting)
        trips: dict[int, Trip] = {}
        while waiting:
            slot, number = heapq.heappop(waiting)
            self._catch_up(slot)
            try:
                heapq.heappush(waiting, (next(cars[number]), number))
            except StopIteration as arrival:
                trips[number] = arrival.value
                if progress:
                    progress(Progress("Driving", len(trips), len(cars)))
        return [trips[number] for number in range(len(cars))]

    def _catch_up(self, slot: int) -> None:
        readings = self._readings
        first = slot - math.ceil(_WARM_UP / readings.minutes)
        if self._slot < first - 1:
            start = readings.start + first * readings.step
            self._traffic = Traffic(self._model, start, readings.step, self._particles, self._seed)
            self._slot = first - 1
        gap = np.full(self._paces.shape[1], np.nan)
        for row in range(int(self._slot) + 1, slot + 1):
            self._traffic.observe(self._paces[row] if 0 <= row < len(self._paces) else gap)
        self._slot = slot

    def _drive(self, journey: Journey) -> Generator[int, None, Trip]:
        """Yields the slot that it needs before each plan. Times are minutes from the latest reading."""
        name, origin, destination, depart = journey
        graph = self._network.graph
        step = self._readings.minutes
        slot = self._readings.slot(depart)
        now = (depart - self._readings.start) % self._readings.step / MINUTE
        clock = -now  # minutes from the departure to the last reading
        yield slot
        first = self._plan(name, origin, destination, slot, now)
        predicted = self._predict(first, slot, now)
        plan = first.taking(predicted.mean)
        edges: list[int] = []
        minutes: list[float] = []
        changes = 0
        gaps = 0.0
        while len(plan.edges):
            arrival = self._arrival(plan.edges[:1], slot, now)
            if arrival is None:
                break
            edge = plan.edges[0]
            plan = TimedRoute(plan.edges[1:], plan.times[1:])
            gaps += np.isnan(self._paces[slot + 1, graph.sensors[edge]]).mean()
            edges.append(edge)
            minutes.append(clock + arrival)
            passed, now = divmod(arrival, step)
            slot += int(passed)
            clock += passed * step
            if passed and len(plan.edges) and name in METHODS and METHODS[name].replans:
                yield slot
                old = plan
                plan = self._plan(name, graph.head[edge], destination, slot, now)
                changes += not np.array_equal(old.edges, plan.edges)
        ahead = clock + now + (plan.times[1:] - plan.times[0]).mean(axis=1)
        route = np.array([*edges, *plan.edges], np.int64)
        return Trip(
            method=name,
            depart=depart,
            path=self._nodes(origin, route),
            planned=self._nodes(origin, first.edges),
            predicted=predicted.mean,
            interval=(predicted.low, predicted.high) if first.is_sampled else None,
            realized=math.nan if len(plan.edges) else clock + now,
            changes=changes,
            interpolated=float(gaps / max(len(edges), 1)),
            notes=self._notes + self._staleness(depart),
            network=self._network,
            _edges=route,
            _minutes=np.array([*minutes, *ahead]),
            _driven=len(edges),
        )

    def _predict(self, plan: TimedRoute, slot: int, now: float) -> TripTime:
        planned = TripTime.of(plan.minutes)
        if not (plan.is_sampled and len(plan.edges)):
            return planned
        trip = plan.edges.tobytes(), slot, now  # two methods often choose the same
        if trip not in self._learned:
            known = _until_last_reading(self._paces[: slot + 1])
            self._learned[trip] = self._past_trips.predict(plan.edges, known, slot, now)
        if learned := self._learned[trip]:
            return learned
        # With no past trips to go by, nothing says that the present speeds will fade as the particles' do.
        lasting = arrivals(
            self._network.graph, self._traffic.current(1), self._readings.minutes, plan.edges, 0.0
        )
        ratio = float(lasting[-1, 0]) / planned.mean
        return planned._replace(low=planned.low * min(ratio, 1), high=planned.high * max(ratio, 1))

    def _staleness(self, depart: pd.Timestamp) -> tuple[str, ...]:
        last = self._readings.times(len(self._paces) - 1, 1)[0]
        if (depart - last) / MINUTE <= max(_WARM_UP, 2 * self._readings.minutes):
            return ()
        return (f"The speeds end at {last}, long before the departure, so the plan rests on the usual ones.",)

    def _plan(self, method: str, origin: int, destination: int, slot: int, now: float) -> TimedRoute:
        if method != HINDSIGHT:
            return self._router.plan(METHODS[method], self._traffic, origin, destination, now)
        graph = self._network.graph
        step = self._readings.minutes
        truth = self._truth[min(slot + 1, len(self._truth) - 1) :]
        edges = dijkstra(graph, truth, step, origin, destination, now)
        times = arrivals(graph, truth, step, edges, now)
        if self._arrival(edges, slot, now) is None:
            times[1:] = np.nan  # there is no hindsight beyond the readings
        return TimedRoute(edges, times)

    def _arrival(self, edges: Integers, slot: int, now: float) -> float | None:
        """On the recorded speeds, unless they end first."""
        truth = self._truth[slot + 1 :]
        step = self._readings.minutes
        if not len(truth):
            return None
        arrival = float(arrivals(self._network.graph, truth, step, edges, now)[-1, 0])
        return arrival if arrival <= len(truth) * step else None

    def _nodes(self, origin: int, edges: Integers) -> list[Hashable]:
        return [self._network.nodes[node] for node in (origin, *self._network.graph.head[edges])]


def _until_last_reading(paces: Floats) -> Floats:
    end = len(paces)
    while end > 1 and np.isnan(paces[end - 1]).all():
        end -= 1
    return paces[:end]


def _history_notes(network: Network, history: np.ndarray, minutes: float) -> tuple[str, ...]:
    notes = []
    seen = np.isfinite(history)
    hours = seen.any(axis=1).sum() * minutes / 60
    if hours < _MIN_HISTORY:
        notes.append(f"The model learned from {hours:.3g} hours of speeds, too few to know a usual day.")
    if silent := [network.sensors[column] for column in np.flatnonzero(~seen.any(axis=0))]:
        notes.append(f"There is no history for {listing(silent)}. Their usual speed is the others' mean.")
    return tuple(notes)
