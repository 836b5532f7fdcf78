"""The arguments of `leopt compare`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from leopt.cli import columns, options
from leopt.cli.options import FORECAST


def _validation(help: str, metavar: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Validation")


def _forecast(help: str, metavar: str) -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=FORECAST)


def compare(
    model: options.Model,
    history: columns.History,
    out: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="Save the comparison as CSV, or everything as .json.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Save a report: one page that works offline.")
    ] = None,
    known: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE",
            help="Set a known parameter: a number, a list, or columns of HISTORY. Repeatable.",
        ),
    ] = None,
    target: columns.Target = None,
    targets: columns.Targets = None,
    drop: columns.Drop = None,
    category: columns.Category = None,
    time: columns.Time = None,
    groups: Annotated[str | None, columns.option("A column whose groups each fold keeps whole.")] = None,
    keys: columns.Keys = None,
    observed: columns.Observed = None,
    unobserved: columns.Unobserved = None,
    control: columns.Control = None,
    hull: columns.Hull = True,
    candidate: Annotated[
        list[str] | None,
        _forecast(
            "A forecaster of leopt decide with its options, as in point, residuals:forest,scale or "
            "NAME=local:kernel. Repeatable. Without it, a default set is tried.",
            "SPEC",
        ),
    ] = None,
    forecast: options.Forecast = None,
    calendar: options.Calendar = None,
    pooling: columns.Pooling = "pooled",
    cv: Annotated[float, _validation("A number of folds, or a share of the last rows to hold out.", "N")] = 5,
    gap: Annotated[int, _validation("Dates to leave between training and validation.", "N")] = 0,
    test: Annotated[
        float | None, _validation("Keep this share of the last rows for a final test of the winner.", "SHARE")
    ] = None,
    selection: Annotated[
        Literal["paired", "resampling"], _validation("paired (a test on held-out rows) or resampling.", "HOW")
    ] = "paired",
    margin: Annotated[float, _validation("A difference too small to rule a candidate out.", "VALUE")] = 0.0,
    seed: Annotated[int, _validation("Seed of forests and samples.", "S")] = 0,
    confidence: options.Confidence = 0.95,
    risk: options.Risk = None,
    infeasible_cost: options.InfeasibleCost = None,
    max_scenarios: options.MaxScenarios = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    checkpoint: options.Checkpoint = None,
    maximize: options.Maximize = False,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    date_format: options.DateFormat = None,
) -> None:
    """Find which forecaster decides best on held-out rows of the history."""
