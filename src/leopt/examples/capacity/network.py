"""A generated telephone network, and the program that spreads a budget of circuits over its links."""

from itertools import combinations, pairwise
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from scipy import sparse, spatial

import leopt
from leopt.core import Floats, Problem

ROUTES = 3  # for each pair
SPARE = 0.2  # of the budget, over what the mean traffic needs on its shortest routes


class Network(NamedTuple):
    links: list[str]
    routes: list[list[list[int]]]
    """For each pair of nodes, its routes in order of preference. A route is a list of links."""
    traffic: Floats
    """Each pair's mean number of calls in progress if none were blocked, in erlangs."""
    budget: int


def generated_network(nodes: int = 12, seed: int = 0) -> Network:
    """Random towns, linked to their neighbours, with traffic in proportion to the product of their sizes."""
    rng = np.random.default_rng(seed)
    triangles = spatial.Delaunay(rng.random((nodes, 2))).simplices
    links = sorted({link for corners in triangles.tolist() for link in combinations(sorted(corners), 2)})
    graph = sparse.csr_array((np.ones(len(links)), np.array(links, np.int32).T), (nodes, nodes))

    def shortest(source: int, sink: int) -> list[list[int]]:
        _, trees = sparse.csgraph.yen(graph, source, sink, ROUTES, directed=False, return_predecessors=True)
        paths = [[sink] for _ in trees]
        for path, before in zip(paths, trees, strict=True):
            while path[-1] != source:
                path.append(before[path[-1]])
        return [[links.index((min(hop), max(hop))) for hop in pairwise(path)] for path in paths]

    pairs = list(combinations(range(nodes), 2))
    size = rng.uniform(1, 3, nodes)
    routes = [shortest(*pair) for pair in pairs]
    traffic = np.array([size[a] * size[b] for a, b in pairs])
    budget = round((1 + SPARE) * traffic @ [len(own[0]) for own in routes])
    return Network([f"{a}-{b}" for a, b in links], routes, traffic, budget)


def capacity_problem(network: Network) -> Problem:
    """Minimize the calls rejected at one instant, when all are known and can be routed together."""
    routes = [(pair, route) for pair, own in enumerate(network.routes) for route in own]
    serves = np.equal.outer(range(len(network.routes)), [pair for pair, _ in routes])
    uses = np.array([[link in route for _, route in routes] for link in range(len(network.links))])

    circuits = cp.Variable(len(network.links), name="circuits", nonneg=True)
    carried = cp.Variable(len(routes), name="carried", nonneg=True)
    rejected = cp.Variable(len(network.routes), name="rejected", nonneg=True)
    calls = cp.Parameter(len(network.routes), name="calls", nonneg=True)
    model = cp.Problem(
        cp.Minimize(cp.sum(rejected)),
        [
            cp.sum(circuits) == network.budget,
            uses @ carried <= circuits,
            serves @ carried + rejected == calls,
        ],
    )
    return leopt.from_cvxpy(model, [circuits], [calls], labels={"circuits": network.links})
