"""The tables of a road network and its speeds."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from leopt.core import InputError, Layout
from leopt.formats.tables import Table, open_table
from leopt.formats.text import Spelling
from leopt.routing import Network, Readings
from leopt.routing.network import COORDINATES
from leopt.routing.readings import moment


class Roads(NamedTuple):
    edges: Path
    nodes: Path | None
    length: str
    unit: str

    def read(self, spelling: Spelling) -> Network:
        table = open_table(self.edges, spelling)
        edges = end_points(table)
        edges["length"] = table.numbers([table.require(self.length, "the lengths (--length)")]).iloc[:, 0]
        if sensor := table.find("sensor"):
            edges["sensor"] = table.cells[sensor]
        nodes = _nodes(open_table(self.nodes, spelling), edges) if self.nodes else None
        return Network(edges, nodes, unit=self.unit)


def end_points(table: Table) -> pd.DataFrame:
    return pd.DataFrame({name: table.cells[table.require(name, "the nodes")] for name in ("from", "to")})


def _nodes(table: Table, edges: pd.DataFrame) -> pd.DataFrame:
    """The names are in the column that holds the most of the edges' nodes."""
    pair = next((pair for pair in COORDINATES if all(map(table.find, pair))), COORDINATES[0])
    columns = [table.require(name, "the coordinates") for name in pair]
    wanted = {*edges["from"], *edges["to"]}
    others = [name for name in table.names if name not in columns]
    if not others:
        raise InputError(f"{table.path} has no column for the nodes' names.")
    names = max(others, key=lambda name: (len(wanted & set(table.cells[name])), not table.is_row_label(name)))
    return table.numbers(columns).set_axis(pair, axis=1).set_axis(table.cells[names])


def clock_times(table: Table, name: str) -> pd.DatetimeIndex:
    """Times with offsets from UTC take the last row's, so that the time of day stays local."""
    times = table.times(name)
    if times.dtype.kind != "M":
        raise InputError(
            f"{table.path}, column {name!r}: expected dates with times, such as 2024-03-05 08:30."
        )
    zone = pd.to_datetime(table.cells[name].loc[times.idxmax()], format=table.date_formats[name]).tz
    index = pd.DatetimeIndex(times)
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


class Speeds(NamedTuple):
    path: Path
    time: str | None
    start: str | None
    every: float | None
    unit: str
    zeros: str | None

    def read(self, network: Network, spelling: Spelling) -> Readings:
        table = open_table(self.path, spelling, Layout.scalars(network.sensors))
        columns = {
            table.require(sensor, "the speed at that node or sensor"): sensor for sensor in network.sensors
        }
        speeds = table.numbers(columns, gaps=True).rename(columns=columns)
        others = [name for name in table.names if name not in columns]
        return Readings(speeds.set_axis(self._times(table, others)), self.unit, self.zeros)

    def _times(self, table: Table, others: list[str]) -> pd.DatetimeIndex:
        if self.start is None and self.every is None:
            dates = (name for name in others if table.kind(name) == "date")
            name = table.require(self.time, "--time") if self.time else next(dates, None)
            if name is None:
                raise InputError(f"{table.path} has no column of times. Give --start TIME --every MINUTES.")
            return clock_times(table, name)
        if self.time or self.start is None or self.every is None or not 0 < self.every <= 1440:
            raise InputError("Give either --time, or --start with --every, a positive number of minutes.")
        # A row of nothing but gaps is not read, yet it takes up a step.
        steps = table.cells.index - table.cells.index[0]
        try:
            return moment(self.start) + steps * pd.Timedelta(minutes=self.every).round("ms")
        except (TypeError, ValueError):
            raise InputError(f"Cannot use --start {self.start!r}. Write it as 2024-03-05 08:30.") from None
