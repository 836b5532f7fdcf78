"""Cars drive on the recorded speeds, while their planners get each reading only once its time has come."""

import heapq
import math
from collections.abc import Generator, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Integers, Progress, Reporter, listing
from leopt.core.arguments import check_seed, whole_number
from leopt.core.distributions.base import MAX_VALUES
from leopt.routing.network import Network
from leopt.routing.planners import METHODS, Plan, Planner
from leopt.routing.readings import MINUTE, Readings
from leopt.routing.speeds import SpeedModel
from leopt.routing.traffic import Traffic
from leopt.routing.travel import arrivals, dijkstra
from leopt.routing.trip import Trip

HINDSIGHT = "hindsight"
_WARM_UP = 120  # minutes of readings that a new filter takes first


class Request(NamedTuple):
    method: str
    origin: int
    destination: int
    depart: pd.Timestamp


class Simulation:
    """The only holder of future readings. Planners get a `Traffic`, which `_catch_up` feeds."""

    def __init__(
        self,
        network: Network,
        readings: Readings,
        learn_until: pd.Timestamp,
        n_particles: Any,
        iterations: Any,
        seed: Any,
    ) -> None:
        check_seed(seed)
        most = min(MAX_VALUES // 50 // len(network.sensors), 10_000)
        self._particles = whole_number("n_particles", n_particles, 20, max(most, 200))
        self._seed = seed
        iterations = whole_number("iterations", iterations, 1, MAX_VALUES // 8 // self._particles)
        self._network = network
        self._readings = readings
        self._planner = Planner(network, readings.minutes, iterations)
        paces = readings.paces(network.sensors)
        history = paces[: readings.slot(learn_until) + 1]
        self._model = SpeedModel(network.graph, readings.times(0, len(history)), history, readings.minutes)
        self._notes = _history_notes(network, history, readings.minutes)
        self._paces = paces[: np.flatnonzero(np.isfinite(paces).any(axis=1))[-1] + 1]
        # The road's own speeds. A gap is bridged from both sides, which no planner may do.
        truth = pd.DataFrame(self._paces).interpolate(limit_direction="both").to_numpy()
        usual = self._model.mean_pace.at(readings.times(0, len(truth)))
        self._truth = np.ascontiguousarray(np.where(np.isnan(truth), usual, truth)[:, :, None])
        self._slot = -math.inf

    def run(self, requests: Sequence[Request], progress: Reporter | None) -> list[Trip]:
        """All cars move on one clock, so each reading is filtered and forecast once."""
        cars = [self._drive(request) for request in requests]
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

    def _drive(self, request: Request) -> Generator[int, None, Trip]:
        """Yields the slot that it needs before each plan. Times are minutes from the latest reading."""
        name, origin, destination, depart = request
        graph = self._network.graph
        step = self._readings.minutes
        slot = self._readings.slot(depart)
        now = (depart - self._readings.start) % self._readings.step / MINUTE
        clock = -now  # minutes from the departure to the last reading
        yield slot
        first = plan = self._plan(name, origin, destination, slot, now)
        edges: list[int] = []
        minutes: list[float] = []
        changes = 0
        gaps = 0.0
        while len(plan.edges) and (arrival := self._arrival(plan.edges[:1], slot, now)) is not None:
            edge = plan.edges[0]
            plan = Plan(plan.edges[1:], plan.times[1:])
            gaps += np.isnan(self._paces[slot + 1, graph.sensors[edge]]).mean()
            edges.append(edge)
            minutes.append(clock + arrival)
            passed, now = divmod(arrival, step)
            slot = slot + int(passed)
            clock = clock + passed * step
            if passed and len(plan.edges) and name in METHODS and METHODS[name].replans:
                yield slot
                old = plan
                plan = self._plan(name, graph.head[edge], destination, slot, now)
                changes += not np.array_equal(old.edges, plan.edges)
        ahead = clock + now + (plan.times[1:] - plan.times[0]).mean(axis=1)
        route = np.array([*edges, *plan.edges], np.int64)
        predicted = first.times[-1] - first.times[0]
        low, high = np.quantile(predicted, [0.05, 0.95]).tolist()
        return Trip(
            name,
            depart,
            self._nodes(origin, route),
            self._nodes(origin, first.edges),
            float(predicted.mean()),
            (low, high) if len(predicted) > 1 else None,
            math.nan if len(plan.edges) else clock + now,
            changes,
            float(gaps / max(len(edges), 1)),
            self._notes + self._staleness(depart),
            self._network,
            route,
            np.array([*minutes, *ahead]),
            len(edges),
        )

    def _staleness(self, depart: pd.Timestamp) -> tuple[str, ...]:
        last = self._readings.times(len(self._paces) - 1, 1)[0]
        note = f"The speeds end at {last}, long before the departure, so the plan rests on the usual ones."
        return (note,) * ((depart - last) / MINUTE > max(_WARM_UP, 2 * self._readings.minutes))

    def _plan(self, method: str, origin: int, destination: int, slot: int, now: float) -> Plan:
        if method != HINDSIGHT:
            return self._planner.plan(METHODS[method], self._traffic, origin, destination, now)
        graph = self._network.graph
        step = self._readings.minutes
        truth = self._truth[min(slot + 1, len(self._truth) - 1) :]
        edges = dijkstra(graph, truth, step, origin, destination, now)
        times = arrivals(graph, truth, step, edges, now)
        if self._arrival(edges, slot, now) is None:
            times[1:] = np.nan  # there is no hindsight beyond the readings
        return Plan(edges, times)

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


def _history_notes(network: Network, history: np.ndarray, minutes: float) -> tuple[str, ...]:
    notes = []
    seen = np.isfinite(history)
    if (hours := seen.any(axis=1).sum() * minutes / 60) < 48:
        notes.append(f"The model learned from {hours:.3g} hours of speeds, too few to know a usual day.")
    if silent := [network.sensors[column] for column in np.flatnonzero(~seen.any(axis=0))]:
        notes.append(f"There is no history for {listing(silent)}. Their usual speed is the others' mean.")
    return tuple(notes)
