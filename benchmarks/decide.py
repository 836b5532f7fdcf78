"""Time `Prescriber.decide` per row beside re-solving a parametrized extensive form with CVXPY and HiGHS.

    python benchmarks/decide.py DATA

DATA holds demand/yaz_*.csv and er-saa/resource_20_30.json. leopt's time includes the forecasts. Fitting,
loading the kernel and CVXPY's one-off compilation are left out.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cvxpy as cp
import numpy as np
from harness import isolated, print_table
from sklearn.linear_model import LinearRegression

import leopt
from leopt.examples import allocation, restaurant

# A fitted planner, new rows, and the extensive form as a function of its matrix of scenarios.
Case = tuple[leopt.Prescriber, Any, Callable[[cp.Parameter], cp.Problem]]


def restaurant_case(data: Path, oven: float | None = None) -> Case:
    def limits(order: cp.Variable) -> list[cp.Constraint]:
        return [] if oven is None else [cp.sum(order) <= oven]

    def extensive(demand: cp.Parameter) -> cp.Problem:
        order = cp.Variable((1, demand.shape[1]), nonneg=True)
        cost = cp.sum(9 * cp.pos(demand - order) + cp.pos(order - demand)) / demand.shape[0]
        return cp.Problem(cp.Minimize(cost), limits(order))

    model = cp.Problem(restaurant.model.objective, limits(restaurant.order))
    problem = leopt.from_cvxpy(
        model, [restaurant.order], [restaurant.demand], labels={"demand": restaurant.DISHES}
    )
    X, Y = restaurant.history(data / "demand" / "yaz_data.csv", data / "demand" / "yaz_target.csv")
    planner = leopt.Prescriber(problem, leopt.Residuals(restaurant.encoded(LinearRegression())))
    n = restaurant.TRAINING_ROWS
    return planner.fit(X[:n], Y[:n]), X[n:], extensive


def oven_case(data: Path) -> Case:
    return restaurant_case(data, oven=150)


def allocation_case(data: Path) -> Case:
    instance = allocation.read_instance(data / "er-saa" / "resource_20_30.json")

    def extensive(demand: cp.Parameter) -> cp.Problem:
        resource, customer = np.nonzero(instance.service)
        buy = cp.Variable(len(instance.cost), nonneg=True)
        assign = cp.Variable((demand.shape[0], len(resource)), nonneg=True)
        serves = np.eye(demand.shape[1])[customer] * instance.service[resource, customer, None]
        penalty = cp.sum(cp.pos(demand - assign @ serves) @ instance.penalty) / demand.shape[0]
        capacity = assign @ np.eye(buy.size)[resource] <= cp.multiply(instance.usable, buy)[None, :]
        return cp.Problem(cp.Minimize(instance.cost @ buy + penalty), [capacity])

    demand = allocation.Demand()
    planner = leopt.Prescriber(allocation.allocation_problem(instance), leopt.Residuals())
    return planner.fit(*demand.history(1000, 0)), demand.features(64, 1), extensive


def time_leopt(case: Callable[[Path], Case], data: Path) -> dict[str, Any]:
    planner, rows, _ = case(data)
    planner.decide(rows[:2])
    start = time.perf_counter()
    objectives = planner.decide(rows).attrs["objective"]
    return {"seconds": (time.perf_counter() - start) / len(rows), "objectives": list(objectives)}


def time_cvxpy(case: Callable[[Path], Case], data: Path, budget: float) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    planner, rows, extensive = case(data)
    demand = cp.Parameter(planner.program(rows[:1])[1].values.shape)
    model = extensive(demand)
    seconds = 0.0
    objectives = []
    demand.value = np.zeros(demand.shape)
    model.solve(solver="HIGHS")
    while seconds < budget and len(objectives) < len(rows):
        demand.value = planner.program(rows[len(objectives) :][:1])[1].values
        start = time.perf_counter()
        objectives.append(model.solve(solver="HIGHS"))
        seconds += time.perf_counter() - start
    return {"seconds": seconds / len(objectives), "objectives": objectives}


def race(name: str, case: Callable[[Path], Case], data: Path, budget: float) -> list[str]:
    ours = isolated(time_leopt, case, data)
    peer = isolated(time_cvxpy, case, data, budget)
    error = max(abs(a / b - 1) for a, b in zip(ours["objectives"], peer["objectives"], strict=False))
    figures = (f"{1e3 * side['seconds']:,.1f} ms, {side['MB']:.0f} MB" for side in (ours, peer))
    return [name, *figures, f"{peer['seconds'] / ours['seconds']:.0f}x", f"{error:.0e}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--budget", type=float, default=10, help="seconds after which CVXPY takes no further row"
    )
    options = parser.parse_args()
    cases = {
        "Restaurant, 574 residuals": restaurant_case,
        "The same with a shared oven": oven_case,
        "Allocation 20 x 30, 1,000 residuals": allocation_case,
    }
    print_table(
        ["Model", "leopt, a row", "CVXPY and HiGHS, a row", "Speed-up", "Optima differ by"],
        (race(name, case, options.data, options.budget) for name, case in cases.items()),
    )
