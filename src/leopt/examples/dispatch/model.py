"""Set each unit's output for the next ten minutes. Then the wind blows, and six more periods adapt to it.

Those periods keep to the units' ramps and the lines' limits. They may curtail wind, shed load from all buses
in proportion, or dump a unit's least output, so every scenario is feasible. The load is assumed steady, and
no earlier output limits the first period.

The network is the DC approximation, written with shift factors. Lines that no dispatch can overload are left
out: all but 3 of 245 in the Illinois case, and all but 50 of 120 in RTS-GMLC.
"""

from typing import Any

import cvxpy as cp
import numpy as np

import leopt
from leopt.core import Floats, Problem
from leopt.examples.dispatch.grids import BLOCKS, FARMS, MINUTES, Grid

PERIODS = 7
IMBALANCE = 1_000  # $/MWh of load that is shed, or of thermal output that has nowhere to go. It is assumed.


def dispatch_problem(grid: Grid) -> Problem:
    """The cost in $ of all periods. Every matrix has a row per period."""
    units = grid.units
    farms = grid.farms
    load = grid.load.sum()
    factors, limits = binding_lines(grid)

    def between(name: str, low: Any, high: Any, periods: int = PERIODS) -> cp.Variable:
        bounds = [np.tile(side, (periods, 1)) for side in np.broadcast_arrays(low, high)]
        return cp.Variable(bounds[0].shape, name=name, bounds=bounds)

    now = cp.Variable(len(units), name="output", bounds=[units.least.to_numpy(), units.most.to_numpy()])
    wind = cp.Parameter((PERIODS, len(FARMS)), name="wind", bounds=[0, 1])  # as shares of capacity
    capacity = np.equal.outer(list(FARMS), farms.series.to_numpy()) * farms.capacity.to_numpy()

    blocks = [between(name, 0, (units.most - units.least) / len(BLOCKS)) for name in BLOCKS]
    output = np.tile(units.least, (PERIODS, 1)) + sum(blocks)
    dumped = between("dumped", 0, units.least)
    used = between("used", 0, farms.capacity)
    shed = cp.Variable(PERIODS, name="shed", bounds=[0, load])  # from every bus, in proportion to its load
    injection = cp.hstack([output - dumped, used])
    constraints = {
        "set point": output[0] == now,
        "ramping": output[1:] - output[:-1] == between("ramp", -units.ramp, units.ramp, PERIODS - 1),
        "wind": used <= wind @ capacity,
        "balance": cp.sum(injection, axis=1) + shed == load,
    }
    if len(limits):
        constraints["lines"] = injection @ factors.T == between("flow", -limits, limits)
    fuel = units.base.sum() + sum(block @ units[block.name()].to_numpy() for block in blocks)
    cost = MINUTES / 60 * (cp.sum(fuel) + IMBALANCE * (cp.sum(shed) + cp.sum(dumped)))
    model = cp.Problem(cp.Minimize(cost), [one.set_label(name) for name, one in constraints.items()])
    return leopt.from_cvxpy(model, first_stage=[now], uncertain=[wind], labels={"output": units.index})


def binding_lines(grid: Grid) -> tuple[Floats, Floats]:
    """The DC network, without the lines that no dispatch can overload.

    Returns each line's flow per MW that a unit or farm sends to the load, `(lines, units + farms)`, and
    its limit.
    """
    load, lines, units, farms = grid

    def at(buses: Any) -> Floats:
        return np.equal.outer(np.asarray(buses), load.index.to_numpy()).astype(float)

    incidence = at(lines.start) - at(lines.end)
    by_angle = incidence / lines[["reactance"]].to_numpy()
    sent = at([*units.bus, *farms.bus]) - load.to_numpy() / load.sum()
    factors = (by_angle[:, 1:] @ np.linalg.solve((incidence.T @ by_angle)[1:, 1:], sent.T[1:])).round(10)
    most = np.array([*units.most, *farms.capacity])
    can_bind = np.maximum(factors.clip(0) @ most, -factors.clip(None, 0) @ most) > lines.limit.to_numpy()
    return factors[can_bind], lines.limit.to_numpy()[can_bind]
