"""Network capacity planning, verified by simulating its calls (Deng, Liu and Sen, Example 6).

The program spreads a budget of circuits over the links of a generated telephone network. In the simulation,
calls arrive one by one, and are lost if no route is free.
"""

from heapq import heappop, heappush
from itertools import combinations, pairwise
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse, spatial, stats

import leopt
from leopt.core import Floats, Problem
from leopt.examples.findings import Findings

ROUTES = 3  # for each pair
SPARE = 0.2  # of the budget, over what the mean traffic needs on its shortest routes
WARM_UP = 5  # mean call lengths, for the empty network to fill
RUNS = 30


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


def whole_circuits(plan: Floats) -> list[int]:
    """Round by largest remainders, which keeps the total."""
    whole = np.floor(plan).astype(int)
    whole[np.argsort(whole - plan, kind="stable")[: round(plan.sum()) - whole.sum()]] += 1
    return whole.tolist()


def percent_blocked(network: Network, plan: Floats, rng: np.random.Generator, duration: float = 20) -> float:
    """Calls are Poisson processes, and hold their first free route for an exponential time of mean 1."""
    rate = network.traffic.sum()
    free = whole_circuits(plan)
    count = rng.poisson(rate * (WARM_UP + duration))
    arrivals = np.sort(rng.uniform(-WARM_UP, duration, count))
    ends = arrivals + rng.exponential(size=count)
    pairs = rng.choice(len(network.traffic), count, p=network.traffic / rate)

    in_progress: list[tuple[float, list[int]]] = []
    blocked = 0
    for now, end, pair in zip(arrivals.tolist(), ends.tolist(), pairs.tolist(), strict=True):
        while in_progress and in_progress[0][0] <= now:
            for link in heappop(in_progress)[1]:
                free[link] += 1
        for route in network.routes[pair]:
            if all(map(free.__getitem__, route)):
                for link in route:
                    free[link] -= 1
                heappush(in_progress, (end, route))
                break
        else:
            blocked += now >= 0
    return 100 * blocked / (rate * duration)  # dividing by the count that came would bias a short run


def run(seed: int = 0) -> Findings:
    network = generated_network(seed=seed)
    problem = capacity_problem(network)
    calls = stats.poisson(network.traffic)  # in progress at an instant, were none blocked
    solution = leopt.solve(problem, calls, method="sd", seed=seed)
    check = leopt.verify(
        problem,
        solution,
        samples=RUNS,
        simulator=lambda decision, rng: percent_blocked(network, decision.vector, rng),
        same_units=False,
        seed=seed,
    )
    summary = (
        f"A generated network of {len(network.links)} links and {len(network.routes)} pairs, with "
        f"{network.budget} circuits to place. After {solution.scenarios:,} scenarios, SD predicts "
        f"{check.predicted:.3g} rejected calls of {network.traffic.sum():.0f}. The simulation blocks "
        f"{check.simulated:.3g}% of calls. Over the iterates, the two have a correlation of "
        f"{check.correlation:.3f}, and their ranks of {check.rank_correlation:.3f}."
    )
    names = {"predicted": "predicted rejects", "simulated": "blocked %"}
    table = check.to_frame().drop(columns="infeasible").rename(columns=names).round(3)
    return Findings(summary, {"Iterates, with 95% intervals of the simulation": table}, lambda: _plot(check))


def _plot(check: leopt.Verification) -> Figure:
    figure = check.plot()
    figure.axes[0].set(xscale="log", ylabel="Rejected calls")
    figure.axes[1].set(ylabel="Percent of calls blocked")
    return figure
