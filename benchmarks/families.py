"""Write five generated two-stage linear programs as SMPS folders: problems that nothing was tuned to.

    python benchmarks/families.py FOLDER [--seed 0] [--scale 1]
    python benchmarks/solve.py FOLDER/network:1000 FOLDER/assembly:1000

All data are generated. Each has independent discrete right-hand sides, and a penalty that makes its recourse
complete. The sizes are meant for about 1,000 samples.
"""

import argparse
from pathlib import Path

import cvxpy as cp
import numpy as np

import leopt

Model = tuple[cp.Problem, list[cp.Variable], list[tuple[cp.Parameter, np.ndarray, float]]]
"""With its first stage, and each uncertain vector's means and relative spread."""


def _amounts(name: str, *shape: int) -> cp.Variable:
    return cp.Variable(shape, name=name, nonneg=True)


def _graph(rng: np.random.Generator, nodes: int, neighbours: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in a square, joined to their nearest and in a tree: `(nodes, edges)` incidences, and lengths."""
    points = rng.random((nodes, 2))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    pairs = [(i, j) for i in range(nodes) for j in distances[i].argsort()[1 : neighbours + 1]]
    pairs += [(i, distances[i, :i].argmin()) for i in range(1, nodes)]
    tail, head = np.unique(np.sort(pairs), axis=0).T
    return np.eye(nodes)[:, head] - np.eye(nodes)[:, tail], distances[tail, head]


def network(rng: np.random.Generator, scale: float) -> Model:
    """Multi-commodity network design: buy arc capacity, then route each origin-destination demand."""
    nodes = round(12 * scale)
    commodities = round(10 * scale)
    edges, lengths = _graph(rng, nodes, 3)
    incidence = np.c_[edges, -edges]
    lengths = np.tile(lengths, 2)
    ends = np.array([rng.choice(nodes, 2, replace=False) for _ in range(commodities)])
    delivery = np.eye(nodes)[:, ends[:, 1]] - np.eye(nodes)[:, ends[:, 0]]
    capacity = _amounts("capacity", len(lengths))
    flow = _amounts("flow", len(lengths), commodities)
    served = _amounts("served", commodities)
    lost = _amounts("lost", commodities)
    demand = cp.Parameter(commodities, name="demand")
    cost = (lengths * rng.uniform(8, 12, len(lengths))) @ capacity + cp.sum(2 * lengths @ flow)
    rows = [
        cp.sum(capacity) <= 100 * commodities,
        incidence @ flow == cp.multiply(delivery, served[None]),
        cp.sum(flow, axis=1) <= capacity,
        served + lost == demand,
    ]
    model = cp.Problem(cp.Minimize(cost + rng.uniform(30, 50, commodities) @ lost), rows)
    return model, [capacity], [(demand, rng.uniform(5, 25, commodities), 0.7)]


def assembly(rng: np.random.Generator, scale: float) -> Model:
    """Assemble to order: stock components, then build products from them, or from costly rush orders."""
    components = round(30 * scale)
    products = round(60 * scale)
    bill = np.zeros((components, products))
    for product in range(products):
        bill[rng.choice(components, 5, replace=False), product] = rng.integers(1, 5, 5)
    price = rng.uniform(1, 10, components)
    means = rng.uniform(10, 60, products)
    stock = _amounts("stock", components)
    rush = _amounts("rush", components)
    built = _amounts("built", products)
    lost = _amounts("lost", products)
    demand = cp.Parameter(products, name="demand")
    margin = price @ bill * rng.uniform(1.1, 2, products)
    rows = [
        price @ stock <= price @ bill @ means,
        bill @ built <= stock + rush,
        built + lost == demand,
    ]
    model = cp.Problem(cp.Minimize(price @ (stock + 4 * rush) + margin @ lost), rows)
    return model, [stock], [(demand, means, 0.9)]


def production(rng: np.random.Generator, scale: float) -> Model:
    """Production over many periods: book machine hours, then make, store and backlog each product."""
    products = round(8 * scale)
    machines = round(3 * scale)
    periods = 12
    hours = rng.uniform(0.2, 1.5, (machines, products))
    season = 1 + 0.5 * np.sin(2 * np.pi * (np.arange(periods) / periods + 0.3 * rng.random((products, 1))))
    means = rng.uniform(20, 80, (products, 1)) * season
    booked = _amounts("booked", machines, periods)
    overtime = _amounts("overtime", machines, periods)
    made, stored, late = (_amounts(name, products, periods) for name in ("made", "stored", "late"))
    demand = cp.Parameter((products, periods), name="demand")
    change = np.eye(periods) - np.eye(periods, k=1)
    wage = rng.uniform(3, 6, machines)
    cost = (
        cp.sum(wage @ (booked + 2.5 * overtime))
        + cp.sum(rng.uniform(0.5, 2, products) @ stored)
        + cp.sum(rng.uniform(4, 10, products) @ late)
        + 60 * cp.sum(late[:, -1])
    )
    rows = [
        cp.abs(booked @ change[:, 1:]) <= 0.15 * (hours @ means).mean(),
        hours @ made <= booked + overtime,
        made - (stored - late) @ change == demand,
    ]
    return cp.Problem(cp.Minimize(cost), rows), [booked], [(demand, means, 0.5)]


def relief(rng: np.random.Generator, scale: float) -> Model:
    """Transshipment: place stock in depots, then move it through congested hubs to the towns in need."""
    depots = round(20 * scale)
    hubs = round(8 * scale)
    towns = round(50 * scale)
    at_depot, at_hub, at_town = (rng.random((count, 2)) for count in (depots, hubs, towns))
    means = rng.lognormal(3, 0.5, towns)
    stock = _amounts("stock", depots)
    inbound = _amounts("inbound", depots, hubs)
    outbound = _amounts("outbound", hubs, towns)
    unmet = _amounts("unmet", towns)
    need = cp.Parameter(towns, name="need")
    throughput = cp.Parameter(hubs, name="throughput")
    cost = rng.uniform(4, 6, depots) @ stock + rng.uniform(20, 40, towns) @ unmet
    for flow, start, end in ((inbound, at_depot, at_hub), (outbound, at_hub, at_town)):
        cost += cp.sum(cp.multiply(10 * np.linalg.norm(start[:, None] - end, axis=2), flow))
    rows = [
        cp.sum(stock) <= 1.2 * means.sum(),
        cp.sum(inbound, axis=1) <= stock,
        cp.sum(inbound, axis=0) == cp.sum(outbound, axis=1),
        cp.sum(inbound, axis=0) <= throughput,
        cp.sum(outbound, axis=0) + unmet >= need,
    ]
    uncertain = [(need, means, 0.9), (throughput, np.full(hubs, 1.3 * means.sum() / hubs), 0.8)]
    return cp.Problem(cp.Minimize(cost), rows), [stock], uncertain


def grid(rng: np.random.Generator, scale: float) -> Model:
    """Power capacity expansion: build plants and upgrade lines, then meet the net load by DC flow."""
    buses = round(40 * scale)
    plants = round(16 * scale)
    incidence, lengths = _graph(rng, buses, 2)
    sites = np.eye(buses)[:, rng.choice(buses, plants, replace=False)]
    fuel = rng.uniform(10, 70, plants)
    loads = rng.uniform(20, 100, buses)
    built = _amounts("built", plants)
    upgrade = _amounts("upgrade", len(lengths))
    output = _amounts("output", plants)
    shed = _amounts("shed", buses)
    spilled = _amounts("spilled", buses)
    angle = cp.Variable(buses, name="angle")
    flow = cp.Variable(len(lengths), name="flow")
    net_load = cp.Parameter(buses, name="net_load")
    cost = (50 - 0.6 * fuel) @ built + 30 * lengths @ upgrade + fuel @ output + 500 * cp.sum(shed)
    rows = [
        cp.sum(built) <= 1.5 * loads.sum(),
        output <= built,
        angle[0] == 0,
        flow == cp.multiply(1 / (0.02 + lengths), incidence.T @ angle),
        flow <= 20 + upgrade,
        -flow <= 20 + upgrade,
        sites @ output + incidence @ flow + shed - spilled == net_load,
    ]
    model = cp.Problem(cp.Minimize(cost + 5 * cp.sum(spilled)), rows)
    return model, [built, upgrade], [(net_load, loads, 0.8)]


FAMILIES = (network, assembly, production, relief, grid)


def _marginal(rng: np.random.Generator, mean: float, spread: float) -> leopt.Scenarios:
    values = mean * (1 + spread * (np.linspace(-0.9, 0.9, 7) + rng.uniform(-0.1, 0.1, 7)))
    return leopt.Scenarios(values.round(2), rng.dirichlet([3, 5, 7, 8, 7, 5, 3]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the nodes, products and so on")
    options = parser.parse_args()
    if options.scale < 0.5:
        parser.error("--scale must be at least 0.5.")
    for family, rng in zip(FAMILIES, np.random.default_rng(options.seed).spawn(len(FAMILIES)), strict=True):
        model, first_stage, uncertain = family(rng, options.scale)
        problem = leopt.from_cvxpy(model, first_stage, [parameter for parameter, _, _ in uncertain])
        marginals = [_marginal(rng, mean, spread) for _, means, spread in uncertain for mean in means.flat]
        folder = options.folder / family.__name__
        folder.mkdir(parents=True, exist_ok=True)
        leopt.write_smps(problem, leopt.Independent(marginals), folder / f"{family.__name__}.cor")
        print(f"{folder}: generated, {problem}")
