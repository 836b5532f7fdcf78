"""Power systems, from the tables of RTS-GMLC or from a MATPOWER case. Power is in MW.

RTS-GMLC gives the network, the peak loads, the units that run at that peak with their limits, ramps and heat
rates, and four farms' wind. Its solar power, storage and DC link are left out, and its hydro is free.

A MATPOWER case gives the network, the loads, and the units in service with their limits and costs. Three
chords stand for each quadratic cost, without its constant. Ramps are assumed to be 1% of capacity a minute.
Units that cost nothing are assumed to be farms, which follow RTS-GMLC's four series in turn: in the Illinois
case there are six, of 536 MW in all.
"""

import re
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import InputError

MINUTES = 10  # in a period
BLOCKS = ["block 1", "block 2", "block 3"]
FARMS = {"309_WIND_1": 148.3, "317_WIND_1": 799.1, "303_WIND_1": 847.0, "122_WIND_1": 713.5}  # of RTS-GMLC
ASSUMED_RAMP = 0.01  # of a unit's capacity each minute, where the data give none


class Grid(NamedTuple):
    load: pd.Series
    """By bus."""
    lines: pd.DataFrame
    """`start` and `end` buses, `reactance` and `limit`."""
    units: pd.DataFrame
    """Those that run: `bus`, `least` and `most` output, `ramp` a period, `base` cost in $/h at the least
    output, and the $/MWh of three equal `BLOCKS` above it."""
    farms: pd.DataFrame
    """`bus`, `capacity`, and which wind `series` each follows."""


def read_rts(bus: Path, branch: Path, gen: Path) -> Grid:
    """The system at its published peak, with the units that run there. Its DC link is left out."""
    names = {"From Bus": "start", "To Bus": "end", "X": "reactance", "Cont Rating": "limit"}
    lines = pd.read_csv(branch).rename(columns=names)
    lines["reactance"] *= lines["Tr Ratio"].replace(0, 1)
    names = {"Bus ID": "bus", "PMin MW": "least", "PMax MW": "most"}
    table = pd.read_csv(gen, index_col="GEN UID").rename(columns=names)
    fuel = table["Fuel Price $/MMBTU"] / 1000  # heat rates are in BTU/kWh
    table["ramp"] = MINUTES * table["Ramp Rate MW/Min"]
    table["base"] = (fuel * table["HR_avg_0"] + table["VOM"]) * table["least"]
    for number, block in enumerate(BLOCKS, 1):
        table[block] = fuel * table[f"HR_incr_{number}"] + table["VOM"]
    farms = table[table["Category"] == "Wind"]
    return Grid(
        load=pd.read_csv(bus, index_col="Bus ID")["MW Load"],
        lines=lines,
        units=table[table["MW Inj"] > 0],
        farms=pd.DataFrame({"bus": farms["bus"], "capacity": farms["most"], "series": farms.index}),
    )


def read_matpower(path: Path) -> Grid:
    """A case with quadratic costs. Units that cost nothing become farms, and take the series in turn."""
    text = re.sub(r"%.*", "", Path(path).read_text("utf-8"))

    def matrix(name: str) -> np.ndarray:
        found = re.search(rf"mpc\.{name}\s*=\s*\[(.*?)\]", text, re.DOTALL)
        if not found:
            raise InputError(f"{path} is not a MATPOWER case: it has no mpc.{name}.")
        return np.loadtxt(StringIO(found[1].replace(";", "\n")), ndmin=2)

    bus, branch, gen, cost = map(matrix, ["bus", "branch", "gen", "gencost"])
    if len(cost) != len(gen) or (cost[:, [0, 3]] != [2, 3]).any() or branch[:, 9].any():
        raise InputError(f"{path} must have one quadratic cost for each unit, and no phase shifter.")
    lines = pd.DataFrame(branch[:, [0, 1, 3, 5]], columns=["start", "end", "reactance", "limit"])
    lines["reactance"] *= np.where(branch[:, 8], branch[:, 8], 1)  # a transformer's ratio
    lines["limit"] = lines["limit"].replace(0, np.inf)

    names = [f"unit {number}" for number in range(1, len(gen) + 1)]
    units = pd.DataFrame(gen[:, [0, 8, 9]], names, ["bus", "most", "least"])
    # The constant is paid whatever the dispatch.
    square = cost[:, [4]]
    linear = cost[:, [5]]
    ends = np.linspace(units["least"], units["most"], len(BLOCKS) + 1, axis=1)
    units["ramp"] = MINUTES * ASSUMED_RAMP * units["most"]
    units["base"] = (square * ends**2 + linear * ends)[:, 0]
    units[BLOCKS] = linear + square * (ends[:, :-1] + ends[:, 1:])  # the slopes of the chords
    runs = gen[:, 7] > 0
    is_free = ~cost[:, 4:].any(axis=1)
    farms = units[runs & is_free].rename(columns={"most": "capacity"})
    farms = farms[["bus", "capacity"]].assign(series=np.resize(list(FARMS), len(farms)))
    return Grid(pd.Series(bus[:, 2], bus[:, 0]), lines[branch[:, 10] > 0], units[runs & ~is_free], farms)
