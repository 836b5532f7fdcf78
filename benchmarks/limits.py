"""Times limits by decomposition, beside HiGHS on the extensive form. All data are generated.

python benchmarks/limits.py [MODEL ...]
"""

import argparse
import time

import cvxpy as cp
import numpy as np

import leopt


def fill_rates(size, count, rng, integer=False):
    """A fill rate for each product, in one storeroom."""
    order = cp.Variable(size, nonneg=True, integer=integer, name="order")
    sold = cp.Variable(size, nonneg=True, name="sold")
    demand = cp.Parameter(size, name="demand")
    usual = rng.uniform(5, 200, size)
    cost = rng.uniform(1, 2, size) @ order - rng.uniform(0, 3, size) @ sold
    rows = [sold <= order, sold <= demand, cp.sum(order) <= 1.4 * usual.sum()]
    limit = leopt.Limit(sold - 0.95 * demand, at_least=0)
    problem = leopt.from_cvxpy(cp.Problem(cp.Minimize(cost), rows), order, demand, limits=limit)
    return problem, usual * rng.gamma(6, 1 / 6, (count, size))


def whole_orders(size, count, rng):
    return fill_rates(size, count, rng, integer=True)


def emissions(size, count, rng):
    """Plants to build and to run in six periods, under a cap on their mean emissions."""
    built = cp.Variable(size, nonneg=True, name="built")
    run = cp.Variable((size, 6), nonneg=True, name="run")
    load = cp.Parameter(6, name="load")
    cost = rng.uniform(3, 9, size) @ built + cp.sum(np.linspace(1, 9, size) @ run)
    cost += 50 * cp.sum(cp.pos(load - cp.sum(run, axis=0)))
    limit = leopt.Limit(cp.sum(np.linspace(1, 0, size) ** 2 @ run), at_most=200)
    problem = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost), [run <= built[:, None]]), built, load, limits=limit
    )
    return problem, np.linspace(60, 140, 6) * rng.gamma(20, 1 / 20, (count, 6))


def portfolio(size, count, rng):
    """The best mean return under a limit on the CVaR of the loss."""
    held = cp.Variable(size, nonneg=True, name="held")
    returns = cp.Parameter(size, name="returns")
    limit = leopt.Limit(-returns @ held, at_most=0.04, risk=leopt.CVaR(0.95))
    model = cp.Problem(cp.Maximize(returns @ held), [cp.sum(held) == 1])
    spread = np.linspace(0.01, 0.1, size)
    market = rng.standard_normal((count, 1)) / 2
    outcomes = spread * (0.2 + market + rng.standard_normal((count, size)))
    return leopt.from_cvxpy(model, held, returns, limits=limit), outcomes


def shared_stock(size, count, rng):
    """A fill rate for each site, whose stock can move to the others."""
    stock = cp.Variable(size, nonneg=True, name="stock")
    flow = cp.Variable((size, size), nonneg=True, name="flow")
    demand = cp.Parameter(size, name="demand")
    sold = cp.sum(flow, axis=0)
    distance = abs(np.subtract.outer(*[rng.uniform(0, 3, size)] * 2))
    cost = rng.uniform(1, 1.2, size) @ stock + cp.sum(cp.multiply(distance, flow))
    model = cp.Problem(cp.Minimize(cost), [cp.sum(flow, axis=1) <= stock, sold <= demand])
    limit = leopt.Limit(sold - 0.95 * demand, at_least=0)
    return leopt.from_cvxpy(model, stock, demand, limits=limit), rng.gamma(4, 25, (count, size))


CASES = [
    *((fill_rates, 10, count) for count in (200, 2_000, 20_000)),
    *((fill_rates, 300, count) for count in (200, 2_000)),
    (whole_orders, 300, 200),
    *((model, size, count) for model, size in ((emissions, 8), (portfolio, 50), (shared_stock, 8))
      for count in (200, 2_000, 20_000)),
]  # fmt: skip


def timed(problem, outcomes, method, seconds):
    start = time.process_time()
    solution = leopt.solve(problem, outcomes, method, time_limit=seconds)
    spent = f"{time.process_time() - start:.2f} s"
    return solution, spent if solution.status == "optimal" else f"no proof in {spent}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--seconds", type=float, default=60, help="the time limit of each solve")
    options = parser.parse_args()
    leopt.solve(*fill_rates(10, 2_000, np.random.default_rng(0)))  # loads the compiled code
    print("| Model | Size | Scenarios | auto | Its method | Extensive form | Difference |", flush=True)
    for model, size, count in CASES:
        if model.__name__ in (options.models or [model.__name__]):
            problem, outcomes = model(size, count, np.random.default_rng(0))
            own, own_time = timed(problem, outcomes, "auto", options.seconds)
            whole, whole_time = timed(problem, outcomes, "extensive", options.seconds)
            apart = f"{abs(own.objective / whole.objective - 1):.0e}" if whole.status == "optimal" else ""
            cells = model.__name__, size, f"{count:,}", own_time, own.method, whole_time, apart
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
