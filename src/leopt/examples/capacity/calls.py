"""A discrete-event simulation of calls that arrive one by one, and are lost if no route is free."""

from heapq import heappop, heappush

import numpy as np

from leopt.core import Floats
from leopt.examples.capacity.network import Network

WARM_UP = 5  # mean call lengths, for the empty network to fill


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
