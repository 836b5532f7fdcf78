"""Travel times when speeds change on the way, and Dijkstra's algorithm on them.

`paces` has shape `(steps, sensors, paths)`, in minutes per km. Step `k` holds from minute `k * step` to the
next, and the last holds for ever. A car changes speed with the step, even inside an edge, so leaving later
never arrives earlier. That is what makes Dijkstra's algorithm exact.
"""

import heapq

import numpy as np

from leopt.core import Floats, Integers
from leopt.routing.network import Graph
from leopt.runtime.jit import entry, inner


@inner
def _exit(paces: Floats, step: float, one: int, other: int, path: int, left: float, time: float) -> float:
    """When a car that enters at `time` has covered `left` km between two sensors."""
    last = len(paces) - 1
    slot = min(int(time / step), last)
    while True:
        pace = 0.5 * (paces[slot, one, path] + paces[slot, other, path])
        end = (slot + 1) * step
        if slot == last or time + left * pace <= end:
            return time + left * pace
        left -= (end - time) / pace
        time = end
        slot += 1


@inner
def advance(graph: Graph, paces: Floats, step: float, edge: int, times: Floats) -> None:
    """Move a car on each path over `edge`. `times` `(paths,)` changes in place."""
    one = graph.sensors[edge, 0]
    other = graph.sensors[edge, 1]
    length = graph.length[edge]
    for path in range(len(times)):
        times[path] = _exit(paces, step, one, other, path, length, times[path])


@entry
def arrivals(graph: Graph, paces: Floats, step: float, edges: Integers, start: float) -> Floats:
    """The minute at each node along `edges`, of shape `(edges + 1, paths)`."""
    times = np.full((len(edges) + 1, paces.shape[2]), start)
    for position, edge in enumerate(edges):
        for path in range(paces.shape[2]):
            times[position + 1, path] = times[position, path]
        advance(graph, paces, step, edge, times[position + 1])
    return times


@entry
def trip_minutes(graph: Graph, paces: Floats, step: float, edges: Integers, starts: Floats) -> Floats:
    """How long `edges` take on the first path, from each of the `starts`."""
    times = starts.copy()
    for edge in edges:
        one = graph.sensors[edge, 0]
        other = graph.sensors[edge, 1]
        for car in range(len(times)):
            times[car] = _exit(paces, step, one, other, 0, graph.length[edge], times[car])
    return times - starts


@entry
def dijkstra(
    graph: Graph, paces: Floats, step: float, origin: int, destination: int, start: float
) -> Integers:
    """The edges that arrive earliest on the first path. SciPy's search takes only fixed costs."""
    earliest = np.full(len(graph.starts) - 1, np.inf)
    came_by = np.full(len(earliest), -1)
    earliest[origin] = start
    heap = [(start, origin)]
    while heap:
        time, node = heapq.heappop(heap)
        if node == destination:
            break
        if time > earliest[node]:
            continue
        for edge in range(graph.starts[node], graph.starts[node + 1]):
            one = graph.sensors[edge, 0]
            other = graph.sensors[edge, 1]
            head = graph.head[edge]
            arrival = _exit(paces, step, one, other, 0, graph.length[edge], time)
            if arrival < earliest[head]:
                earliest[head] = arrival
                came_by[head] = edge
                heapq.heappush(heap, (arrival, head))
    edges = []
    node = destination
    while came_by[node] >= 0:
        edges.append(came_by[node])
        node = graph.tail[came_by[node]]
    return np.array(edges[::-1], np.int64)
