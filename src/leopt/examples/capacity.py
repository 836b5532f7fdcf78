"""Network capacity planning, verified by simulating its calls (Deng, Liu and Sen, Example 6).

Towns send their long-distance calls to an exchange, over a generated network whose links share a budget of
circuits. The switches move calls to other routes to make room. A call that still finds none is blocked: it
keeps trying for as long as it would have lasted, and the time until it gets through is lost.

The program looks at one instant, and the simulation follows each call. Both give the percent of calls that
are blocked, on average over time. The program routes a Poisson number of calls from each town together, on
fractional circuits. The simulation rounds the circuits, keeping the budget, and searches for room whenever a
call begins or ends. It makes 100 runs of 50 call lengths, each after a warm-up.
"""

from itertools import combinations
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from matplotlib.figure import Figure
from scipy import sparse, spatial, stats

import leopt
from leopt.core import Booleans, Floats, Integers, Problem
from leopt.examples.findings import Findings
from leopt.runtime.jit import entry

EXCHANGE = 0  # the other nodes are the towns
SPARE = 0.05  # of the budget, over what the mean traffic needs on its shortest routes
WARM_UP = 8  # mean call lengths, for the empty network to fill
RUNS = 100
TOLERANCE = 0.1  # of the prediction


class Network(NamedTuple):
    links: list[tuple[int, int]]
    """The two nodes of each. A circuit carries one call, either way."""
    traffic: Floats
    """Each town's mean number of calls in progress, in erlangs."""
    budget: int


def generated_network(nodes: int = 20, seed: int = 0) -> Network:
    """Random towns of random sizes, linked to their neighbours."""
    rng = np.random.default_rng(seed)
    triangles = spatial.Delaunay(rng.random((nodes, 2))).simplices
    links = sorted({link for corners in triangles.tolist() for link in combinations(sorted(corners), 2)})
    graph = sparse.csr_array((np.ones(len(links)), np.array(links, np.int32).T), (nodes, nodes))
    hops = sparse.csgraph.dijkstra(graph, directed=False, indices=EXCHANGE)[1:]
    traffic = rng.uniform(4, 16, nodes - 1)
    return Network(links, traffic, round((1 + SPARE) * traffic @ hops))


def capacity_problem(network: Network) -> Problem:
    """Minimize the percent of calls that are blocked at an instant."""
    towns = np.arange(1, len(network.traffic) + 1)[:, None]
    first, second = np.array(network.links).T
    leaves = 1.0 * (towns == first) - (towns == second)

    circuits = cp.Variable(len(network.links), name="circuits", nonneg=True)
    carried = cp.Variable(len(network.links), name="carried")  # from a link's first node to its second
    blocked = cp.Variable(len(towns), name="blocked", nonneg=True)
    calls = cp.Parameter(len(towns), name="calls", nonneg=True)
    model = cp.Problem(
        cp.Minimize(100 * cp.sum(blocked) / network.traffic.sum()),
        [
            cp.sum(circuits) == network.budget,
            carried <= circuits,
            -carried <= circuits,
            leaves @ carried + blocked == calls,
        ],
    )
    names = [f"{one}-{other}" for one, other in network.links]
    return leopt.from_cvxpy(model, [circuits], [calls], labels={"circuits": names})


def whole_circuits(plan: Floats) -> list[int]:
    """Round by largest remainders, which keeps the total."""
    whole = np.floor(plan).astype(int)
    whole[np.argsort(whole - plan, kind="stable")[: round(plan.sum()) - whole.sum()]] += 1
    return whole.tolist()


def percent_blocked(network: Network, plan: Floats, rng: np.random.Generator, duration: float = 50) -> float:
    """One run of the simulation. Calls begin as Poisson processes, and last an exponential time of mean 1."""
    rate = network.traffic.sum()
    count = rng.poisson(rate * (WARM_UP + duration))
    begins = rng.uniform(-WARM_UP, duration, count)
    times = np.concatenate([begins, begins + rng.exponential(size=count)])
    towns = np.tile(1 + rng.choice(len(network.traffic), count, p=network.traffic / rate), 2)
    changes = np.repeat([1, -1], count)
    order = np.argsort(times)

    room = np.zeros((len(network.traffic) + 1,) * 2, np.int64)
    room[tuple(np.array(network.links).T)] = whole_circuits(plan)
    blocked = _switch(room + room.T, towns[order], changes[order])
    waits = np.diff(times[order].clip(0, duration), append=duration)
    return float(100 * blocked @ waits / (rate * duration))


@entry
def _switch(room: Integers, towns: Integers, changes: Integers) -> Integers:
    """How many calls are blocked after each one begins (a change of 1) or ends (-1).

    `room[a, b]` more calls can go from a to b: on free circuits, or by rerouting those that go from b to a.
    """
    waiting = np.zeros(len(room), np.int64)
    is_exchange = np.arange(len(room)) == EXCHANGE
    blocked = np.zeros(len(towns), np.int64)
    for event, town in enumerate(towns):
        if changes[event] > 0 or waiting[town]:
            waiting[town] += changes[event]
        else:
            _send(room, is_exchange, town)  # which frees the circuits of one call
        connected = _send(room, waiting > 0, EXCHANGE) if waiting.any() else -1
        if connected >= 0:
            waiting[connected] -= 1
        blocked[event] = waiting.sum()
    return blocked


@entry
def _send(room: Integers, sources: Booleans, goal: int) -> int:
    """Take one unit of room from the nearest source to the goal. Returns that source, or -1 if none can."""
    onward = np.full(len(room), -1)
    onward[goal] = goal
    reached = [goal]
    for node in reached:  # the list grows, as in any breadth-first search
        if sources[node]:
            at = node
            while at != goal:
                room[at, onward[at]] -= 1
                room[onward[at], at] += 1
                at = onward[at]
            return node
        for other in range(len(room)):
            if room[other, node] and onward[other] < 0:
                onward[other] = node
                reached.append(other)
    return -1


def run(seed: int = 0) -> Findings:
    network = generated_network(seed=seed)
    problem = capacity_problem(network)
    calls = stats.poisson(network.traffic)  # in progress at an instant, whether blocked or not
    solution = leopt.solve(problem, calls, method="sd", seed=seed)
    check = leopt.verify(
        problem,
        solution,
        samples=RUNS,
        simulator=lambda decision, rng: percent_blocked(network, decision.vector, rng),
        tolerance=TOLERANCE,
        iterates=True,
        seed=seed,
    )
    low, high = check.interval
    summary = (
        f"A generated network of {len(network.traffic)} towns and {len(network.links)} links, with "
        f"{network.budget} circuits to place. After {solution.scenarios:,} scenarios, SD predicts that "
        f"{check.predicted:.2f}% of calls are blocked. A simulation of single calls blocks "
        f"{check.simulated:.2f}% ({low:.2f} to {high:.2f}). The verdict, at a tolerance of "
        f"{TOLERANCE:.0%}: {check.verdict}. Over the iterates, the two have a correlation of "
        f"{check.correlation:.3f}, and their ranks of {check.rank_correlation:.3f}."
    )
    table = check.to_frame().drop(columns="infeasible").round(2)
    title = "Percent of calls blocked, with 95% intervals of the simulation"
    return Findings(summary, {title: table}, lambda: _plot(check))


def _plot(check: leopt.Verification) -> Figure:
    figure = check.plot()
    figure.axes[0].set(xscale="log", ylabel="Percent of calls blocked")
    figure.axes[1].set(ylabel="Percent of calls blocked")
    return figure
