"""Buy resources now. Once demand is known, assign them to customers and pay for what is left unmet."""

import json
from dataclasses import dataclass
from pathlib import Path

import cvxpy as cp
import numpy as np

import leopt
from leopt.core import Floats, InputError, Problem, Seed, finite_numbers
from leopt.core.distributions.base import generator


@dataclass(frozen=True, eq=False)
class Instance:
    """The model's numbers. The paper calls them c, ρ, μ and q."""

    cost: Floats
    """`(resources,)`: the price of a unit."""
    usable: Floats
    """`(resources,)`: the share of a purchase that can be assigned."""
    service: Floats
    """`(resources, customers)`: the demand that an assigned unit meets, or 0."""
    penalty: Floats
    """`(customers,)`: the price of a unit of unmet demand."""


def allocation_problem(instance: Instance | None = None) -> Problem:
    """The two-stage program, by default on `generated_instance()`."""
    instance = instance or generated_instance()
    resources, customers = instance.service.shape

    buy = cp.Variable(resources, name="buy", nonneg=True)  # decided now
    demand = cp.Parameter(customers, name="demand")  # learned from history
    assign = cp.Variable((resources, customers), name="assign", nonneg=True)  # decided once demand is known

    served = cp.sum(cp.multiply(instance.service, assign), axis=0)
    model = cp.Problem(
        cp.Minimize(instance.cost @ buy + instance.penalty @ cp.pos(demand - served)),
        [cp.sum(assign, axis=1) <= cp.multiply(instance.usable, buy)],
    )
    return leopt.from_cvxpy(model, first_stage=[buy], uncertain=[demand])


def generated_instance(resources: int = 20, customers: int = 30, seed: Seed = 0) -> Instance:
    """Made-up numbers that resemble the authors'. A dearer resource serves more."""
    rng = generator(seed)
    cost, ease = (np.abs(rng.normal(1, 0.2, count)) for count in (resources, customers))
    return Instance(
        cost=cost,
        usable=rng.uniform(0.9, 1, resources),
        service=np.add.outer(cost, ease) * (rng.random((resources, customers)) >= 0.4),
        penalty=cost.max() * rng.lognormal(0.5, 0.05, customers),
    )


def read_instance(path: str | Path) -> Instance:
    """An instance from a JSON object with the authors' names: `c_z`, `rho`, `mu` and `q_w`."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the instance {path}: {error}") from None
    names = "c_z", "rho", "mu", "q_w"
    if not isinstance(record, dict) or not record.keys() >= set(names):
        raise InputError(f"{path} must hold a JSON object with the keys {', '.join(names)}.")
    cost, usable, service, penalty = (finite_numbers(record[name], f"{path}: {name}") for name in names)
    if service.ndim != 2 or usable.shape != cost.shape or service.shape != cost.shape + penalty.shape:
        raise InputError(
            f"{path}: mu must have a row per entry of c_z and rho, and a column per entry of q_w. Their "
            f"shapes are {service.shape}, {cost.shape}, {usable.shape} and {penalty.shape}."
        )
    return Instance(cost, usable, service, penalty)
