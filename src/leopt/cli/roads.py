"""The tables of a road network, its speeds and the trips on it."""

import pandas as pd

from leopt.cli.arguments import Arguments
from leopt.core import InputError, Layout
from leopt.formats.tables import Table, open_table
from leopt.routing import Network, Readings
from leopt.routing.network import COORDINATES
from leopt.routing.readings import moment


def read_network(given: Arguments) -> Network:
    table = open_table(given.edges, given.spelling)
    edges = _end_points(table)
    edges["length"] = table.numbers([table.require(given.length, "the lengths (--length)")]).iloc[:, 0]
    if sensor := table.find("sensor"):
        edges["sensor"] = table.cells[sensor]
    nodes = _nodes(open_table(given.nodes, given.spelling), edges) if given.nodes else None
    return Network(edges, nodes, unit=given.length_unit)


def read_trips(given: Arguments) -> pd.DataFrame:
    trip = given.origin, given.destination, given.depart
    if given.trips and trip == (None, None, None):
        table = open_table(given.trips, given.spelling)
        return _end_points(table).assign(depart=_clock_times(table, table.require("depart", "the times")))
    if given.trips or None in trip[:2]:
        raise InputError("Give either --from and --to, with any --depart, or --trips.")
    return pd.DataFrame([trip], columns=["from", "to", "depart"], dtype=object)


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
    names = max(others, key=lambda name: (len(wanted & set(table.cells[name])), not table.is_row_label(name)))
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


def read_speeds(given: Arguments, network: Network) -> Readings:
    table = open_table(given.speeds, given.spelling, Layout.scalars(network.sensors))
    columns = {
        table.require(sensor, "the speed at that node or sensor"): sensor for sensor in network.sensors
    }
    speeds = table.numbers(columns, gaps=True).rename(columns=columns)
    others = [name for name in table.names if name not in columns]
    return Readings(speeds.set_axis(_times(given, table, others)), given.speed_unit, given.zeros)


def _times(given: Arguments, table: Table, others: list[str]) -> pd.DatetimeIndex:
    if given.start is None and given.every is None:
        dates = (name for name in others if table.kind(name) == "date")
        name = table.require(given.time, "--time") if given.time else next(dates, None)
        if name is None:
            raise InputError(f"{table.path} has no column of times. Give --start TIME --every MINUTES.")
        return _clock_times(table, name)
    if given.time or given.start is None or given.every is None or not 0 < given.every <= 1440:
        raise InputError("Give either --time, or --start with --every, a positive number of minutes.")
    # A row of nothing but gaps is not read, yet it takes up a step.
    steps = table.cells.index - table.cells.index[0]
    try:
        return moment(given.start) + steps * pd.Timedelta(minutes=given.every).round("ms")
    except (TypeError, ValueError):
        raise InputError(f"Cannot use --start {given.start!r}. Write it as 2024-03-05 08:30.") from None
