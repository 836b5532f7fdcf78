"""The tables of a road network, its speeds and the trips on it."""

import pandas as pd

from leopt.core import InputError
from leopt.formats.tables import Table
from leopt.routing import Network
from leopt.routing.network import COORDINATES
from leopt.routing.readings import moment


def read_network(table: Table, nodes: Table | None, length: str, unit: str) -> Network:
    edges = _end_points(table)
    edges["length"] = table.numbers([table.require(length, "the lengths (--length)")]).iloc[:, 0]
    sensor = table.find("sensor")
    if sensor:
        edges["sensor"] = table.cells[sensor]
    return Network(edges, None if nodes is None else _nodes(nodes, edges), unit=unit)


def read_trips(table: Table) -> pd.DataFrame:
    return _end_points(table).assign(depart=_clock_times(table, table.require("depart", "the times")))


def _end_points(table: Table) -> pd.DataFrame:
    return pd.DataFrame({name: table.cells[table.require(name, "the nodes")] for name in ("from", "to")})


def _nodes(table: Table, edges: pd.DataFrame) -> pd.DataFrame:
    """The names are in the column that holds the most of the edges' nodes."""
    pair = next((pair for pair in COORDINATES if all(map(table.find, pair))), COORDINATES[0])
    columns = [table.require(name, "the coordinates") for name in pair]
    wanted = {*edges["from"], *edges["to"]}
    others = [name for name in table.names if name not in columns]
    if not others:
        raise InputError(f"{table.path} has no column for the nodes' names.")
    names = max(
        others, key=lambda name: (len(wanted & set(table.cells[name])), not table.is_row_label(name, table))
    )
    return table.numbers(columns).set_axis(pair, axis=1).set_axis(table.cells[names])


def _clock_times(table: Table, name: str) -> pd.DatetimeIndex:
    """Times with offsets from UTC take the last row's, so that the time of day stays local."""
    times = table.times(name)
    if times.dtype.kind != "M":
        raise InputError(
            f"{table.path}, column {name!r}: expected dates with times, such as 2024-03-05 08:30."
        )
    zone = pd.to_datetime(table.cells[name].loc[times.idxmax()], format=table.date_formats[name]).tz
    index = pd.DatetimeIndex(times)
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


def read_speeds(
    table: Table, network: Network, time: str | None, start: str | None, every: float | None
) -> pd.DataFrame:
    """A column per sensor. The times are a column, or else run from `start`, `every` so many minutes."""
    columns = {
        table.require(sensor, "the speed at that node or sensor"): sensor for sensor in network.sensors
    }
    speeds = table.numbers(columns, gaps=True).rename(columns=columns)
    others = [name for name in table.names if name not in columns]
    return speeds.set_axis(_times(table, others, time, start, every))


def _times(
    table: Table, others: list[str], time: str | None, start: str | None, every: float | None
) -> pd.DatetimeIndex:
    if start is None and every is None:
        dates = (name for name in others if table.kind(name) == "date")
        name = table.require(time, "--time") if time else next(dates, None)
        if name is None:
            raise InputError(f"{table.path} has no column of times. Give --start TIME --every MINUTES.")
        return _clock_times(table, name)
    if time or start is None or every is None or not 0 < every <= 1440:
        raise InputError("Give either --time, or --start with --every, a positive number of minutes.")
    # A row of nothing but gaps is not read, yet it takes up a step.
    steps = table.cells.index - table.cells.index[0]
    try:
        return moment(start) + steps * pd.Timedelta(minutes=every).round("ms")
    except (TypeError, ValueError):
        raise InputError(f"Cannot use --start {start!r}. Write it as 2024-03-05 08:30.") from None
