"""`leopt route`."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd
from rich.console import RenderableType

from leopt.cli import terminal
from leopt.cli.arguments import Arguments
from leopt.cli.outputs import check_outputs, write_out
from leopt.cli.roads import read_network, read_speeds, read_trips
from leopt.cli.running import Result
from leopt.core import InputError, Progress, Reporter, counted
from leopt.formats.output import write_plot
from leopt.formats.records import attributes
from leopt.routing import Drives, Trip, drive
from leopt.routing.route import EVERY_METHOD


def run(given: Arguments, progress: Reporter) -> Result:
    check_outputs(given)
    if given.plot and (given.trips or not given.nodes):
        raise InputError("--plot draws one trip, and takes the nodes' coordinates from --nodes.")
    progress(Progress("Reading", 0))
    wanted = read_trips(given)
    network = read_network(given)
    methods = EVERY_METHOD if "all" in given.method else given.method or ["dijkstra"]
    settings = given.keywords("learn_until", "particles", "iterations", "seed")
    drives = drive(network, read_speeds(given, network), wanted, methods, progress=progress, **settings)
    trips = [trips[0] for trips in drives.trips.values()]
    if given.trips:
        table = drives.table
        summary = drives.summary() if drives.finished else pd.DataFrame()
        table["depart"] = table["depart"].astype(str)
        record = {
            "summary": summary.to_dict("index"),
            "table": table.to_dict("records"),
            "notes": drives.notes,
        }
        display = _many(drives, summary)
    else:
        table = pd.concat(trip.legs.assign(method=trip.method) for trip in trips)
        record = {**_record(trips[0]), "others": list(map(_record, trips[1:]))}
        display = _one(trips, given.speed_unit)
    record |= given.keywords("length_unit", "speed_unit")
    write_out(given.out, record, lambda: table)
    if given.plot:
        write_plot(given.plot, trips[0].plot(*trips[1:]))
    return Result(record, display)


def _record(trip: Trip) -> dict[str, Any]:
    return attributes(trip) | {"depart": str(trip.depart), "legs": trip.legs.to_dict("records")}


def _minutes(value: float, digits: int = 1) -> str:
    return f"{round(value, digits) + 0.0:.{digits}f}" if math.isfinite(value) else "-"


def _range(low: float, high: float, digits: int = 1) -> str:
    return f"{_minutes(low, digits)} to {_minutes(high, digits)}" if math.isfinite(low) else "-"


def _one(trips: Sequence[Trip], speed_unit: str) -> Iterator[RenderableType]:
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
    if any(math.isnan(trip.realized) for trip in trips):
        notes.append("The speeds end before the trip does, so it has a plan but no realized minutes.")
    elif (share := max(trip.interpolated for trip in trips)) > 0.1:
        notes.append(f"Up to {share:.0%} of the readings behind the realized minutes are interpolated gaps.")
    yield from terminal.notes(notes)


def _many(drives: Drives, summary: pd.DataFrame) -> Iterator[RenderableType]:
    if summary.empty:
        yield terminal.text("The trips are planned. --out and --json give their predicted minutes.")
    else:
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
