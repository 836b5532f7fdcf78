"""Seeded stock models whose data are whole numbers, so that dynamic programming on a grid is exact."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

import leopt

_GRID = 60  # more stock than is ever worth holding


class Stock(NamedTuple):
    model: leopt.Multistage
    process: Any
    optimum: float
    unit: float


def random_stock(seed):
    """Long or endless, with seasons, a Markov chain, and each limit written in one of several ways."""
    rng = np.random.default_rng(seed)
    periods = None if rng.random() < 0.35 else int(rng.integers(5, 25))
    discount = rng.choice([0.7, 0.9] if periods is None else [1.0, 0.95])
    costs = rng.uniform(2, 4, periods or rng.integers(1, 4))
    price = rng.uniform(4, 12)
    holding = rng.uniform(0.4, 1)
    room = rng.choice([np.inf, 4, 9])
    most = rng.choice([np.inf, 3, 6])
    start = int(rng.integers(0, 4))
    count = rng.integers(1, 4)
    demands = [rng.choice(9, rng.integers(2, 7), replace=False) for _ in range(count)]
    chances = [rng.dirichlet(np.ones(len(own))) for own in demands]
    transition = rng.dirichlet(np.ones(count), count)
    size, money = 10.0 ** rng.integers(-3, 7, 2) if rng.random() < 0.4 else (1.0, 1.0)

    limits = rng.choice(["rows", "bounds", "declared"])
    stock = cp.Parameter(name="stock", bounds=[0, room * size] if limits == "declared" else None)
    demand = cp.Parameter(name="demand", nonneg=True)
    cost = cp.Parameter(name="cost")
    order = cp.Variable(name="order", bounds=[0, most * size] if limits == "bounds" else None)
    sales = cp.Variable(name="sales", bounds=[0, demand] if limits == "bounds" else None)
    rows = [] if limits == "bounds" else [order >= 0, order <= most * size, sales >= 0, sales <= demand]
    left = stock + order - sales
    if rng.random() < 0.5:
        balance = left
        left = cp.Variable(name="left")
        rows.append(left == balance)
    if limits != "declared":
        rows += [left >= 0, left <= room * size]
    profit = money * (price * sales - cost * order - holding * left)
    is_profit = rng.random() < 0.5
    objective = cp.Maximize(profit) if is_profit else cp.Minimize(money * price * demand - profit)
    period = leopt.from_cvxpy(cp.Problem(objective, rows), [order], [demand], state={stock: left})
    model = leopt.Multistage(period, periods, discount, known={"stock": start * size, "cost": costs})
    nodes = [leopt.Scenarios(own * size, weights) for own, weights in zip(demands, chances, strict=True)]
    process = nodes[0] if count == 1 else leopt.MarkovChain(nodes, transition, start=transition[0])

    levels = np.arange(_GRID)
    ordered = levels - levels[:, None]  # from each stock to each level
    values = np.zeros((count, _GRID))  # by the node before and the stock
    for t in reversed(range(periods or 300 * len(costs))):
        of_nodes = np.zeros((count, _GRID))
        for node in range(count):
            for amount, chance in zip(demands[node], chances[node], strict=True):
                lost = price * ((0 if is_profit else amount) + ordered)  # from each level to each stock left
                totals = lost + holding * levels + discount * values[node]
                is_allowed = (ordered <= 0) & (-ordered <= amount) & (levels <= room)
                of_nodes[node] += chance * np.where(is_allowed, totals, np.inf).min(axis=1)
        buying = np.where((ordered >= 0) & (ordered <= most), costs[t % len(costs)] * ordered, np.inf)
        values = (buying + (transition @ of_nodes)[:, None]).min(axis=2)
    return Stock(model, process, values[0, start] * size * money * (-1 if is_profit else 1), size * money)
