"""The arguments of `leopt route`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from leopt.cli import options

_TRIP = "Trip"
_DATA = "Network and speeds"
_SEARCH = "Planning"


def _option(panel: str, metavar: str | None, help: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel)


def route(
    edges: Annotated[
        Path, typer.Argument(metavar="EDGES", help="One-way edges: from, to, length, and optionally sensor.")
    ],
    speeds: Annotated[
        Path, typer.Argument(metavar="SPEEDS", help="A row per time, and a column per node or sensor.")
    ],
    origin: Annotated[str | None, _option(_TRIP, "NODE", "The origin.", "--from")] = None,
    destination: Annotated[str | None, _option(_TRIP, "NODE", "The destination.", "--to")] = None,
    depart: Annotated[
        str | None, _option(_TRIP, "TIME", "Such as '2024-03-05 08:30'. By default, the last reading's.")
    ] = None,
    trips: Annotated[Path | None, _option(_TRIP, "TABLE", "Many trips: from, to and depart.")] = None,
    nodes: Annotated[
        Path | None, _option(_DATA, "TABLE", "For --plot: names with longitude and latitude, or x and y.")
    ] = None,
    length: Annotated[str, _option(_DATA, "COL", "The edges' column of lengths.")] = "length",
    length_unit: Annotated[Literal["km", "m", "mi"], _option(_DATA, None, "Of the lengths.")] = "km",
    speed_unit: Annotated[Literal["km/h", "mph", "m/s"], _option(_DATA, None, "Of the speeds.")] = "km/h",
    time: Annotated[
        str | None, _option(_DATA, "COL", "The speeds' column of times. Usually detected.")
    ] = None,
    start: Annotated[
        str | None, _option(_DATA, "TIME", "Without such a column, the first row's time.")
    ] = None,
    every: Annotated[float | None, _option(_DATA, "MINUTES", "With --start, the step between rows.")] = None,
    zeros: Annotated[
        Literal["missing", "stopped"] | None, _option(_DATA, None, "What a speed of 0 means.")
    ] = None,
    method: Annotated[
        list[str] | None,
        _option(
            _SEARCH, "M", "dijkstra (the default), mcts, historical, current, hindsight or all. Repeatable."
        ),
    ] = None,
    learn_until: Annotated[
        str | None, _option(_SEARCH, "TIME", "The end of the history. By default, the first departure.")
    ] = None,
    particles: Annotated[int, _option(_SEARCH, "N", "For each sensor.")] = 200,
    iterations: Annotated[int, _option(_SEARCH, "N", "Of each tree search.")] = 500,
    seed: Annotated[int, _option(_SEARCH, "S", "Seed of the random numbers.")] = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Save the legs, or with --trips, a row per trip.")
    ] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw the trip on a map.")] = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
) -> None:
    """Find the fastest route on forecast speeds, and replan as readings arrive."""
