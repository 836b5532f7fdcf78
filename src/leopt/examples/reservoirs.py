"""Brazil's four reservoirs, run month by month on a policy that is learned from their inflows.

Each month sees its inflow, and then meets demand from water, from thermal plants, or not at all. Water is
free, but what is used now is missing in a drought. Energy is in MW-months.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.signal import lfilter

import leopt
from leopt.core import Floats
from leopt.examples.findings import Findings

# The gap that ends training. On a generated system, 3% took three times as long and saved 1% of the cost.
TOLERANCE = 0.1


class System(NamedTuple):
    """Arrays run over the regions. Those of the exchange have one more row and column, for a hub."""

    regions: Sequence[str]
    storage_max: Floats
    storage_initial: Floats
    hydro_max: Floats
    demand: Floats
    """A row for each month from January."""
    thermal_cost: Sequence[Floats]
    """For each region, that of each of its plants. So are `thermal_min` and `thermal_max`."""
    thermal_min: Sequence[Floats]
    thermal_max: Sequence[Floats]
    deficit_cost: Floats
    """Of each tier of unmet demand, which may reach the share `deficit_depth` of it."""
    deficit_depth: Floats
    exchange_max: Floats
    exchange_cost: Floats
    spill_cost: float
    discount: float


def model(system: System) -> leopt.Multistage:
    """The twelve months, in an endless cycle."""
    count = len(system.regions)
    stored = cp.Parameter(count, name="stored", nonneg=True)  # as the month begins
    demand = cp.Parameter(count, name="demand", nonneg=True)
    inflow = cp.Parameter(count, name="inflow", nonneg=True)

    in_region = block_diag(*(np.ones(len(plants)) for plants in system.thermal_cost))
    limits = [np.concatenate(system.thermal_min), np.concatenate(system.thermal_max)]
    kept = cp.Variable(count, name="kept", bounds=[0, system.storage_max])
    hydro = cp.Variable(count, name="hydro", bounds=[0, system.hydro_max])
    spill = cp.Variable(count, name="spill", nonneg=True)
    thermal = cp.Variable(in_region.shape[1], name="thermal", bounds=limits)
    deficit = cp.Variable((count, len(system.deficit_cost)), name="deficit", nonneg=True)
    sent = cp.Variable((count + 1, count + 1), name="sent", bounds=[0, system.exchange_max])

    imports = cp.sum(sent, axis=0) - cp.sum(sent, axis=1)
    constraints = [
        kept == stored + inflow - hydro - spill,
        hydro + in_region @ thermal + cp.sum(deficit, axis=1) + imports[:count] == demand,
        imports[count] == 0,  # the hub only passes power on
        deficit <= cp.outer(demand, system.deficit_depth),
    ]
    cost = (
        np.concatenate(system.thermal_cost) @ thermal
        + cp.sum(deficit @ system.deficit_cost)
        + cp.sum(cp.multiply(system.exchange_cost, sent))
        + system.spill_cost * cp.sum(spill)
    )
    month = leopt.from_cvxpy(
        cp.Problem(cp.Minimize(cost), constraints),
        first_stage=[],
        uncertain=[inflow],
        state={stored: kept},
        labels=dict.fromkeys(["stored", "demand", "inflow", "kept", "hydro", "spill"], system.regions),
    )
    known = {"stored": system.storage_initial, "demand": system.demand}
    return leopt.Multistage(month, periods=None, discount=system.discount, known=known)


def read(path: Path) -> tuple[System, pd.DataFrame]:
    """Brazil's system, and its inflows with a row for each month from 1931 to 2013, without 1983.

    The file is one JSON object with the fields of `System` after `regions`, for the Southeast, South,
    Northeast and North. It also has `years`, and `inflow_month_year_region`, of shape `(12, years, 4)`.
    """
    data = json.loads(Path(path).read_text())
    regions = ["Southeast", "South", "Northeast", "North"]
    fields = {name: data[name] for name in System._fields[1:]}
    arrays: dict[str, Any] = {
        name: np.array(own) for name, own in fields.items() if not name.startswith(("thermal", "discount"))
    }
    system = System(regions, **fields | arrays)
    months = pd.PeriodIndex([f"{year}-{month}" for year in data["years"] for month in range(1, 13)], freq="M")
    inflows = np.swapaxes(data["inflow_month_year_region"], 0, 1).reshape(len(months), len(regions))
    return system, pd.DataFrame(inflows, months.rename("month"), regions)


def generated(seed: int = 0, years: int = 60) -> tuple[System, pd.DataFrame]:
    """Two regions with opposite seasons. A month keeps 80% of the last one's departure from the usual."""
    rng = np.random.default_rng(seed)
    months = pd.period_range(end="2019-12", periods=12 * years, freq="M", name="month")
    shocks = 0.2 * rng.normal(size=(len(months), 1)) + 0.1 * rng.normal(size=(len(months), 2))
    wetness = lfilter([1], [1, -0.8], shocks, axis=0)
    season = 1 + np.outer(np.cos(2 * np.pi * np.arange(len(months)) / 12), [0.5, -0.3])
    system = System(
        regions=["Hills", "Coast"],
        storage_max=np.array([250.0, 80]),
        storage_initial=np.array([125.0, 40]),
        hydro_max=np.array([90.0, 45]),
        demand=np.outer(1 + 0.05 * np.sin(2 * np.pi * np.arange(12) / 12), [70, 45]),
        thermal_cost=[np.array([20.0, 80]), np.array([40.0, 160])],
        thermal_min=[np.zeros(2), np.zeros(2)],
        thermal_max=[np.full(2, 12.0), np.full(2, 12.0)],
        deficit_cost=np.array([600.0, 2000]),
        deficit_depth=np.array([0.1, 0.9]),
        exchange_max=20 * (1 - np.eye(3)),
        exchange_cost=np.full((3, 3), 0.01),
        spill_cost=0.001,
        discount=0.99,
    )
    return system, pd.DataFrame([60, 30] * season * np.exp(wetness), months, system.regions)


def compare(system: System, inflows: pd.DataFrame, years: int, tolerance: float = TOLERANCE) -> leopt.Study:
    """Four ways to plan, each fitted to the earlier years and then played through the last ones.

    The learned and the independent policy have an endless horizon, and train to estimated gaps of `tolerance`
    and 1%. The other two plan 24 months ahead in each month, the fan to a gap of 1%.
    """
    problem = model(system)
    candidates = {
        "learned": leopt.Prescriber(problem, tolerance=tolerance),
        "independent": leopt.Empirical(),
        "two-stage": leopt.Fan(paths=20),
        "point": leopt.Prescriber(problem, leopt.PointForecast()),
    }
    return leopt.compare(problem, candidates, None, inflows, cv=12 * years / len(inflows), tolerance=0.01)


def run(path: Path | None = None) -> Findings:
    system, inflows = read(path) if path else generated()
    planner = leopt.Prescriber(model(system), tolerance=TOLERANCE).fit(None, inflows)
    policy = planner.policy()
    low, high = policy.interval
    summary = (
        f"A policy from {len(inflows) // 12} years of {'recorded' if path else 'generated'} inflows. Its "
        f"discounted cost is {policy.objective:,.0f} (95% interval {low:,.0f} to {high:,.0f}), and none can "
        f"cost less than {policy.bound:,.0f} on the learned process.\n\n{planner.forecaster_.summary_}"
    )
    water = pd.DataFrame(
        {"stored": system.storage_initial, "worth of a unit": policy.marginal_values()["stored"]},
        pd.Index(system.regions, name="region"),
    )
    return Findings(summary, {"The water at the start": water.round(1)}, policy.plot)
