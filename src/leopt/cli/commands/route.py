"""`leopt route`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import leopt
from leopt.cli import options
from leopt.cli.job import Display, Job, Output
from leopt.cli.options import option

if TYPE_CHECKING:
    import pandas as pd

    from leopt.routing import Drives, Network, Readings

_TRIP = "Trip"
_DATA = "Network and speeds"
_SEARCH = "Planning"


@options.group
class Journeys:
    """One trip, or a table of them."""

    origin: Annotated[str | None, option(_TRIP, "NODE", "The origin.", "--from")] = None
    destination: Annotated[str | None, option(_TRIP, "NODE", "The destination.", "--to")] = None
    depart: Annotated[
        str | None, option(_TRIP, "TIME", "Such as '2024-03-05 08:30'. By default, the last reading's.")
    ] = None
    trips: Annotated[Path | None, option(_TRIP, "TABLE", "Many trips: from, to and depart.")] = None

    def read(self, tables: options.TableFormat) -> "pd.DataFrame":
        import pandas as pd

        from leopt.cli.inputs.roads import read_trips

        trip = (self.origin, self.destination, self.depart)
        if self.trips and trip == (None, None, None):
            return read_trips(tables.open(self.trips))
        if self.trips or self.origin is None or self.destination is None:
            raise leopt.InputError("Give either --from and --to, with any --depart, or --trips.")
        return pd.DataFrame([trip], columns=["from", "to", "depart"], dtype=object)


@options.group
class Roads:
    """The network, and the speeds on it."""

    edges: Annotated[
        Path, typer.Argument(metavar="EDGES", help="One-way edges: from, to, length, and optionally sensor.")
    ]
    speeds: Annotated[
        Path, typer.Argument(metavar="SPEEDS", help="A row per time, and a column per node or sensor.")
    ]
    nodes: Annotated[
        Path | None, option(_DATA, "TABLE", "For --plot: names with longitude and latitude, or x and y.")
    ] = None
    length: Annotated[str, option(_DATA, "COL", "The edges' column of lengths.")] = "length"
    length_unit: Annotated[Literal["km", "m", "mi"], option(_DATA, None, "Of the lengths.")] = "km"
    speed_unit: Annotated[Literal["km/h", "mph", "m/s"], option(_DATA, None, "Of the speeds.")] = "km/h"
    time: Annotated[str | None, option(_DATA, "COL", "The speeds' column of times. Usually detected.")] = None
    start: Annotated[str | None, option(_DATA, "TIME", "Without such a column, the first row's time.")] = None
    every: Annotated[float | None, option(_DATA, "MINUTES", "With --start, the step between rows.")] = None
    zeros: Annotated[
        Literal["missing", "stopped"] | None, option(_DATA, None, "What a speed of 0 means.")
    ] = None

    def read(self, tables: options.TableFormat) -> "tuple[Network, Readings]":
        from leopt.cli.inputs.roads import read_network, read_speeds
        from leopt.core import Layout
        from leopt.routing import Readings

        edges = tables.open(self.edges)
        nodes = tables.open(self.nodes) if self.nodes else None
        network = read_network(edges, nodes, self.length, self.length_unit)
        table = tables.open(self.speeds, Layout.scalars(network.sensors))
        speeds = read_speeds(table, network, self.time, self.start, self.every)
        return network, Readings(speeds, self.speed_unit, self.zeros)


def route(
    job: Job,
    journeys: Journeys,
    roads: Roads,
    *,
    method: Annotated[
        Sequence[str],
        option(
            _SEARCH, "M", "dijkstra (the default), mcts, historical, current, hindsight or all. Repeatable."
        ),
    ] = (),
    learn_until: Annotated[
        str | None, option(_SEARCH, "TIME", "The end of the history. By default, the first departure.")
    ] = None,
    particles: Annotated[int, option(_SEARCH, "N", "For each sensor.")] = 200,
    iterations: Annotated[int, option(_SEARCH, "N", "Of each tree search.")] = 500,
    seed: Annotated[int, option(_SEARCH, "S", "Seed of the random numbers.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Save the legs, or with --trips, a row per trip.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw the trip on a map.")] = None,
    tables: options.DatedTableFormat,
) -> Output:
    """Find the fastest route on forecast speeds, and replan as readings arrive."""
    import pandas as pd

    from leopt.cli.saving import check_outputs, write_out
    from leopt.formats.output import write_plot
    from leopt.routing import drive
    from leopt.routing.drive_trips import EVERY_METHOD

    check_outputs(job)
    if plot and (journeys.trips or not roads.nodes):
        raise leopt.InputError("--plot draws one trip, and takes the nodes' coordinates from --nodes.")
    job.begin("Reading")
    wanted = journeys.read(tables)
    network, readings = roads.read(tables)
    drives = drive(
        network,
        readings,
        wanted,
        EVERY_METHOD if "all" in method else method or ["dijkstra"],
        learn_until=learn_until,
        n_particles=particles,
        iterations=iterations,
        seed=seed,
        progress=job.progress,
    )

    trips = [trips[0] for trips in drives.trips.values()]
    if journeys.trips:
        table = drives.table.astype({"depart": str})
        record = drives.to_dict()
        display = _many(drives)
    else:
        table = pd.concat(trip.legs.assign(method=trip.method) for trip in trips)
        record = trips[0].to_dict() | {"others": trips[1:]}
        display = _one(trips, roads.speed_unit)
    record |= {"length_unit": roads.length_unit, "speed_unit": roads.speed_unit}
    write_out(out, record, lambda: table)
    if plot:
        write_plot(plot, trips[0].plot(*trips[1:]))
    return Output(record, display)


def _minutes(value: float, digits: int = 1) -> str:
    return f"{round(value, digits) + 0.0:.{digits}f}" if math.isfinite(value) else "-"


def _range(low: float, high: float, digits: int = 1) -> str:
    return f"{_minutes(low, digits)} to {_minutes(high, digits)}" if math.isfinite(low) else "-"


def _one(trips: Sequence["leopt.Trip"], speed_unit: str) -> Display:
    from leopt.cli import terminal

    unit = trips[0].network.unit
    yield terminal.text(
        f"Leaving at {trips[0].depart}. Lengths are read in {unit}, speeds in {speed_unit}.\n"
    )
    yield terminal.grid(
        ["Method", "Predicted minutes", "90% interval", "Realized", unit, "Changes"],
        [
            [
                trip.method,
                _minutes(trip.predicted),
                _range(*trip.interval) if trip.interval else "-",
                _minutes(trip.realized),
                terminal.number(trip.distance, 5),
                str(trip.changes),
            ]
            for trip in trips
        ],
    )
    yield ""
    methods: dict[str, list[str]] = {}
    for trip in trips:
        methods.setdefault(" > ".join(map(str, trip.path)), []).append(trip.method)
    for path, names in methods.items():
        yield terminal.labelled(", ".join(names), path, "bold")
    notes = list(trips[0].notes)
    share = max(trip.interpolated for trip in trips)
    if any(math.isnan(trip.realized) for trip in trips):
        notes.append("The speeds end before the trip does, so it has a plan but no realized minutes.")
    elif share > 0.1:
        notes.append(f"Up to {share:.0%} of the readings behind the realized minutes are interpolated gaps.")
    yield from terminal.notes(notes)


def _many(drives: "Drives") -> Display:
    from leopt.cli import terminal
    from leopt.core import counted

    if not drives.finished:
        yield terminal.text("The trips are planned. --out and --json give their predicted minutes.")
    else:
        summary = drives.summary()
        yield terminal.text(
            f"Mean minutes of {counted(drives.finished, 'trip')}, with 95% intervals. "
            f"Saved is against {summary.index[0]}.\n"
        )
        rows = [
            [
                str(method),
                *(
                    f"{_minutes(row[name], 2)}\n{_range(row[f'{name}_low'], row[f'{name}_high'], 2)}"
                    for name in ("predicted", "realized", "saved")
                ),
                _minutes(row["error"], 2),
            ]
            for method, row in summary.iterrows()
        ]
        yield terminal.grid(["Method", "Predicted", "Realized", "Saved", "Mean error"], rows)
    yield from terminal.notes(drives.notes)
