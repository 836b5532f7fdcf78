"""Monte Carlo tree search for the route with the least mean time over sampled paths of speeds.

A vertex of the tree is the start of a route, and holds the time at which each sampled path gets there. All
paths share its next turn, so no turn is chosen with knowledge of which path comes true.

Each iteration selects a vertex by UCB1, expands every next turn, simulates the rest of the route on all
paths, and backs up the best value. Simulations follow the shortest path on the next step's mean speeds.
"""

import numpy as np

from leopt.core import Floats, Integers
from leopt.routing.network import Graph, Network
from leopt.routing.travel import advance
from leopt.runtime.jit import entry, inner

_EXPLORATION = 0.1  # of the trip's time: a round figure. More tries worse routes, and less goes deeper.
_VERTEX = np.dtype(
    [(name, np.int64) for name in ("parent", "edge", "node", "first", "last", "visits")]
    + [("best", np.float64), ("closed", np.bool_)],
    align=True,
)


def tree_search(
    network: Network, paces: Floats, step: float, origin: int, destination: int, start: float, iterations: int
) -> Integers:
    """The edges of the best route that any simulation drove."""
    graph = network.graph
    policy = _rollout_policy(network, paces[min(int(start / step), len(paces) - 1)].mean(axis=1), destination)
    # Room for the usual number of children. A search through many hubs stops when it is full.
    tree = np.zeros(1 + 8 * iterations + int(np.diff(graph.starts).max()), _VERTEX)
    vertex = _search(graph, paces, step, policy, tree, origin, destination, start, iterations)
    edges: list[int] = []
    node = tree["node"][vertex]
    while vertex:
        edges.insert(0, tree["edge"][vertex])
        vertex = tree["parent"][vertex]
    while node != destination:
        edges.append(policy[node])
        node = graph.head[policy[node]]
    return np.array(edges, np.int64)


def _rollout_policy(network: Network, pace: Floats, destination: int) -> Integers:
    """Each node's next edge if `pace` `(sensors,)` held throughout, or -1 where no road leads on."""
    graph = network.graph
    costs = graph.length * pace[graph.sensors].mean(axis=1)
    costs = np.maximum(costs, 1e-12 * costs.sum())  # a cost lost in rounding could close a loop
    totals = costs + network.costs_to(destination, costs)[graph.head]
    order = np.lexsort((totals, graph.tail))
    best = order[np.flatnonzero(np.diff(graph.tail, prepend=-1))]
    policy = np.full(len(network.nodes), -1)
    policy[graph.tail[best]] = np.where(np.isfinite(totals[best]), best, -1)
    return policy


@entry
def _search(
    graph: Graph,
    paces: Floats,
    step: float,
    policy: Integers,
    tree: np.ndarray,
    origin: int,
    destination: int,
    start: float,
    iterations: int,
) -> int:
    """Returns the vertex whose simulation was best."""
    times = np.empty((len(tree), paces.shape[2]))
    scratch = np.empty(paces.shape[2])
    times[0] = start
    tree[0].node = origin
    tree[0].closed = origin == destination
    tree[0].best = least = _simulate(graph, paces, step, policy, origin, destination, times[0], scratch)
    winner = 0
    size = 1
    for _ in range(iterations):
        if tree[0].closed:
            break
        leaf = _select(tree, _EXPLORATION * (least - start))
        node = tree[leaf].node
        value = tree[leaf].best
        if size + graph.starts[node + 1] - graph.starts[node] > len(tree):
            break
        tree[leaf].first = size
        for edge in range(graph.starts[node], graph.starts[node + 1]):  # expansion
            head = graph.head[edge]
            if (policy[head] < 0 and head != destination) or _has_passed(tree, leaf, head):
                continue
            child = tree[size]
            child.parent = leaf
            child.edge = edge
            child.node = head
            child.visits = 1
            child.closed = head == destination
            for path in range(len(scratch)):
                times[size, path] = times[leaf, path]
            advance(graph, paces, step, edge, times[size])
            child.best = value  # the leaf's own simulation went this way, unless the edge is another
            if edge != policy[node]:
                child.best = _simulate(graph, paces, step, policy, head, destination, times[size], scratch)
            if child.best < least:
                winner = size
                least = child.best
            size += 1
        tree[leaf].last = size
        _back_up(tree, leaf)
    return winner


@inner
def _select(tree: np.ndarray, exploration: float) -> int:
    """Descend to a leaf by the lowest confidence bound (UCB1)."""
    vertex = 0
    while tree[vertex].first:
        parent = tree[vertex]
        lowest = np.inf
        for child in range(parent.first, parent.last):
            bound = tree[child].best - exploration * np.sqrt(np.log(parent.visits) / tree[child].visits)
            if not tree[child].closed and bound < lowest:
                vertex = child
                lowest = bound
    return vertex


@inner
def _has_passed(tree: np.ndarray, vertex: int, node: int) -> bool:
    while vertex and tree[vertex].node != node:
        vertex = tree[vertex].parent
    return tree[vertex].node == node


@inner
def _simulate(
    graph: Graph,
    paces: Floats,
    step: float,
    policy: Integers,
    node: int,
    destination: int,
    starts: Floats,
    times: Floats,
) -> float:
    """The mean arrival by the rollout policy. Every simulation meets the same paths, so they compare well."""
    for path in range(len(times)):
        times[path] = starts[path]
    while node != destination:
        advance(graph, paces, step, policy[node], times)
        node = graph.head[policy[node]]
    total = 0.0
    for time in times:
        total += time
    return total / len(times)


@inner
def _back_up(tree: np.ndarray, vertex: int) -> None:
    """A vertex is worth its best child, not their mean: the driver picks the turn."""
    while True:
        own = tree[vertex]
        own.visits += 1
        own.closed = True
        own.best = np.inf
        for child in range(own.first, own.last):
            own.closed &= tree[child].closed
            own.best = min(own.best, tree[child].best)
        if not vertex:
            return
        vertex = own.parent
