"""Time the defaults of `leopt.solve` beside HiGHS on the extensive form, on models as planners write them.

    python benchmarks/realistic.py [NAME ...] [--seed 0] [--scale 1] [--limit 20]

All data are generated. Times are CPU seconds, without building the
model or loading the kernel. HiGHS runs its branch and cut on a model with integers. Otherwise the fastest of
its interior-point methods and its simplex method counts. `--limit` holds for each run.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec

import cvxpy as cp
import highspy
import numpy as np
from contenders import load_kernel
from harness import Figures, isolated, print_table

import leopt

Case = tuple[leopt.Problem, leopt.Scenarios]
Size = Callable[[int], int]
LINEAR_TOLERANCE = 1e-6
INTEGER_TOLERANCE = 1e-3
MOST = 10  # times as long as leopt took, after which HiGHS is stopped


def demands(rng: np.random.Generator, count: int, mean: np.ndarray) -> np.ndarray:
    """Each scenario has a shock that all entries share, and one for each entry."""
    shared = rng.lognormal(0, 0.15, (count,) + (1,) * mean.ndim)
    return mean * shared * rng.lognormal(0, 0.3, (count, *mean.shape))


def assemble_to_order(rng: np.random.Generator, size: Size) -> Case:
    """Stock parts under a budget, then build the products that are ordered."""
    parts, products = size(80), size(120)
    uses = rng.integers(1, 4, (parts, products)) * (rng.random((parts, products)) < 5 / parts)
    cost, mean = rng.uniform(1, 10, parts), rng.uniform(5, 50, products)
    stock = cp.Variable(parts, nonneg=True, name="stock")
    built = cp.Variable(products, nonneg=True, name="built")
    demand = cp.Parameter(products, name="demand")
    price = cost @ uses * rng.uniform(1.3, 2.2, products)
    profit = price @ built + 0.3 * cost @ (stock - uses @ built) - cost @ stock
    rules = [uses @ built <= stock, built <= demand, cost @ stock <= 0.95 * cost @ uses @ mean]
    problem = leopt.from_cvxpy(cp.Problem(cp.Maximize(profit), rules), [stock], [demand])
    return problem, leopt.Scenarios(demands(rng, size(500), mean))


def production_plan(rng: np.random.Generator, size: Size) -> Case:
    """Fix each month's regular output, then add overtime, carry stock and lose sales."""
    products, months, lines = size(25), 12, 4
    season = 1 + 0.4 * np.sin(2 * np.pi * np.arange(months) / months + rng.uniform(0, 2, (products, 1)))
    mean = rng.uniform(20, 100, (products, 1)) * season
    hours = rng.uniform(0.5, 2, (lines, products))
    capacity = (hours @ mean).mean(axis=1, keepdims=True)
    regular, overtime, stock, lost = (
        cp.Variable((products, months), nonneg=True, name=name)
        for name in ("regular", "overtime", "stock", "lost")
    )
    demand = cp.Parameter((products, months), name="demand")
    carried = cp.hstack([0.5 * mean[:, :1], stock[:, :-1]])
    rules = [
        stock == carried + regular + overtime - demand + lost,
        hours @ regular <= capacity,
        hours @ overtime <= 0.15 * capacity,
    ]
    cost = cp.sum(rng.uniform(5, 15, products) @ (regular + 1.5 * overtime + 0.04 * stock + 3 * lost))
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [regular], [demand])
    return problem, leopt.Scenarios(demands(rng, size(150), mean))


def facility_location(rng: np.random.Generator, size: Size) -> Case:
    """Open plants of a given capacity, then ship to customers."""
    plants, customers = size(20), size(40)
    distance = np.linalg.norm(rng.random((plants, 1, 2)) - rng.random((customers, 2)), axis=2)
    mean = rng.uniform(5, 35, customers)
    capacity = rng.uniform(1.5, 4.5, plants) * mean.sum() / plants
    opened = cp.Variable(plants, boolean=True, name="opened")
    shipped = cp.Variable((plants, customers), nonneg=True, name="shipped")
    demand = cp.Parameter(customers, name="demand")
    unmet = cp.pos(demand - cp.sum(shipped, axis=0))
    fixed = rng.uniform(25, 35, plants) * np.sqrt(capacity)
    cost = fixed @ opened + 10 * cp.sum(cp.multiply(distance, shipped)) + 25 * cp.sum(unmet)
    rules = [cp.sum(shipped, axis=1) <= cp.multiply(capacity, opened)]
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [opened], [demand])
    return problem, leopt.Scenarios(demands(rng, size(60), mean))


def shift_staffing(rng: np.random.Generator, size: Size) -> Case:
    """Roster whole shifts for a call centre. Work that is not done waits an hour, or goes to an agency."""
    hours = 24 * size(4)
    since = (np.arange(hours)[:, None] - np.arange(0, hours, 2)) % hours
    covers = np.hstack([(since < 8) & (since != 4), since < 4]).astype(float)  # a long shift has a break
    wage = covers.sum(axis=0) * np.repeat([20, 23], hours // 2)
    mean = 8 + 30 * np.sin(np.pi * np.arange(hours) / 24) ** 4 * rng.uniform(0.8, 1.2, hours)
    shifts = cp.Variable(hours, nonneg=True, integer=True, name="shifts")
    waiting = cp.Variable(hours, nonneg=True, name="waiting")
    agency = cp.Variable(hours, nonneg=True, name="agency")
    work = cp.Parameter(hours, name="work")
    rules = [
        waiting >= cp.hstack([0, waiting[:-1]]) + work - covers @ shifts - agency,
        cp.sum(shifts[hours // 2 :]) <= 0.3 * cp.sum(shifts),
    ]
    cost = wage @ shifts + 12 * cp.sum(waiting) + 55 * cp.sum(agency)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [shifts], [work])
    return problem, leopt.Scenarios(demands(rng, size(200), mean))


def network_design(rng: np.random.Generator, size: Size) -> Case:
    """Buy capacity on the links of a ring with chords, then route each hub's traffic as links degrade."""
    nodes, hubs = size(30), size(5)
    tail = np.tile(np.arange(nodes), 2)
    head = (tail + np.append(np.ones(nodes, int), rng.integers(2, nodes - 1, nodes))) % nodes
    incidence = np.eye(nodes)[:, head] - np.eye(nodes)[:, tail]
    places = rng.random((nodes, 2))
    length = 0.1 + np.linalg.norm(places[head] - places[tail], axis=1)
    capacity = cp.Variable(len(tail), nonneg=True, name="capacity")
    forth, back = (cp.Variable((len(tail), hubs), nonneg=True, name=name) for name in ("forth", "back"))
    lost = cp.Variable((nodes, hubs), nonneg=True, name="lost")
    traffic = cp.Parameter((nodes, hubs), name="traffic")
    usable = cp.Parameter(len(tail), name="usable")
    is_customer = ~np.eye(nodes, dtype=bool)[:, rng.choice(nodes, hubs, replace=False)]
    load = cp.sum(forth + back, axis=1)
    rules = [
        (incidence @ (forth - back) + lost - traffic)[is_customer] == 0,
        lost <= traffic,
        load <= cp.multiply(usable, capacity),
    ]
    cost = length @ (capacity + 0.1 * load) + 8 * cp.sum(lost)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [capacity], [traffic, usable])
    count = size(150)
    volumes = demands(rng, count, rng.uniform(1, 10, (nodes, hubs))).reshape(count, -1)
    shares = rng.choice([1, 0.3], (count, len(tail)), p=[0.95, 0.05])
    return problem, leopt.Scenarios(np.hstack([volumes, shares]))


def lot_sizing(rng: np.random.Generator, size: Size) -> Case:
    """Fix the setups and lots of one machine, then carry stock or a backlog."""
    items, weeks = size(5), 8
    mean = rng.uniform(20, 100, (items, weeks))
    capacity = 1.6 * mean.sum() / weeks
    setup = cp.Variable((items, weeks), boolean=True, name="setup")
    lot = cp.Variable((items, weeks), nonneg=True, name="lot")
    demand = cp.Parameter((items, weeks), name="demand")
    stock = mean[:, :1] + cp.cumsum(lot - demand, axis=1)
    rules = [lot <= capacity * setup, cp.sum(lot + 10 * setup, axis=0) <= capacity]
    cost = cp.sum(rng.uniform(100, 300, items) @ setup) + cp.sum(cp.pos(stock) + 6 * cp.neg(stock))
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rules), [setup, lot], [demand])
    return problem, leopt.Scenarios(demands(rng, size(100), mean))


MODELS = {
    model.__name__: model
    for model in (
        assemble_to_order,
        production_plan,
        facility_location,
        shift_staffing,
        network_design,
        lot_sizing,
    )
}


def time_highs(case: Case, tolerance: float, limit: float) -> tuple[float, float]:
    """The least seconds to the optimum, and the optimum. Infinity and NaN if every run is stopped."""
    interior = ["hipo", "ipx"] if find_spec("highspy_extras") else ["ipx"]
    best = math.inf, math.nan
    with tempfile.TemporaryDirectory() as folder:
        leopt.write_mps(*case, f"{folder}/all.mps")
        for algorithm in ["choose"] if case[0].has_integers else [*interior, "simplex"]:
            highs = highspy.Highs()
            highs.silent()
            highs.readModel(f"{folder}/all.mps")
            # leopt proves no more than this gap, and returns no basis.
            options = {"mip_rel_gap": tolerance, "ipm_optimality_tolerance": tolerance}
            options |= {"solver": algorithm, "run_crossover": "off", "time_limit": float(min(limit, best[0]))}
            for name, value in options.items():
                if highs.setOptionValue(name, value) != highspy.HighsStatus.kOk:
                    raise SystemExit(f"HiGHS refuses {name}={value}.")
            start = time.process_time()
            highs.run()
            if highs.getModelStatus() == highspy.HighsModelStatus.kOptimal:
                best = min(best, (time.process_time() - start, highs.getObjectiveValue()))
            elif highs.getModelStatus() != highspy.HighsModelStatus.kTimeLimit:
                print(f"HiGHS's {algorithm} ended as {highs.getModelStatus().name}.", file=sys.stderr)
    return best


def race(name: str, seed: int, scale: float, limit: float) -> Figures:
    case = MODELS[name](
        np.random.default_rng(seed), lambda full: max(round(scale * full), min(full, 2 + full // 10))
    )
    tolerance = INTEGER_TOLERANCE if case[0].has_integers else LINEAR_TOLERANCE
    small = assemble_to_order(np.random.default_rng(0), lambda _: 8)
    load_kernel(*small)
    leopt.solve(*small, "interior")
    start = time.process_time()
    solution = leopt.solve(*case, tolerance=tolerance, time_limit=limit)
    ours = time.process_time() - start
    is_solved = solution.status == "optimal"
    allowed = min(max(MOST * ours, 1.0), limit)
    theirs, optimum = time_highs(case, tolerance, allowed)
    if is_solved and abs(solution.objective - optimum) > 3 * tolerance * abs(optimum):
        raise SystemExit(f"{name}: leopt finds {solution.objective}, and HiGHS {optimum}.")
    over = "over " if theirs == math.inf else ""
    theirs = min(theirs, allowed)
    return {
        "Model": name,
        "Method": solution.method,
        "leopt": f"{ours:.2f} s" if is_solved else f"gap {solution.gap:.1e} after {ours:.0f} s",
        "HiGHS": f"{over}{theirs:.2f} s",
        "Speed-up": f"{over}{theirs / ours:.1f}x" if is_solved else "",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1.0, help="of the models' sizes and scenarios")
    parser.add_argument("--limit", type=float, default=20.0, help="seconds")
    given = parser.parse_args()
    if unknown := set(given.names) - set(MODELS):
        parser.error(f"There is no model {min(unknown)}. Choose from {', '.join(MODELS)}.")
    races = (isolated(race, name, given.seed, given.scale, given.limit) for name in given.names or MODELS)
    columns = ["Model", "Method", "leopt", "HiGHS", "Speed-up"]
    print_table(columns, ([figures[column] for column in columns] for figures in races))


if __name__ == "__main__":
    main()
