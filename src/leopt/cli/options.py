"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

SCENARIOS = "Scenarios"
COLUMNS = "Columns"
FORECAST = "Forecast"
_FILES = "How the tables are written"


def _separator(text: str | None) -> str | None:
    text = "\t" if text in ("tab", "\\t") else text
    if text is not None and (len(text) != 1 or not text.isascii() or text in '"\r\n'):
        raise typer.BadParameter("give one character, or the word tab.")
    return text


Model = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="An SMPS file or folder, or a Python file that defines `problem`."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Known = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=VALUE", help="Set a known parameter to a number or a list. Repeatable."),
]
Maximize = Annotated[bool, typer.Option("--maximize", help="Maximize an SMPS model that does not say so.")]
Jobs = Annotated[int, typer.Option(metavar="N", help="Cores to use.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on the Dask cluster of this scheduler.")
]
Checkpoint = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Keep finished work here, and resume from it.")
]
MaxScenarios = Annotated[
    int | None, typer.Option(metavar="N", help="Solve each row on N scenarios, and evaluate it on all.")
]
Forecast = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="given: each target's forecast, or a pattern such as {}_forecast.",
        rich_help_panel=FORECAST,
    ),
]
Calendar = Annotated[
    str | None,
    typer.Option(
        metavar="PARTS",
        help="Features from dates: auto (the default), none, or some of hour,weekday,month,trend.",
        rich_help_panel=FORECAST,
    ),
]
Method = Annotated[str, typer.Option(metavar="M", help="auto, extensive, lshaped, separable or sd.")]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the stopping tests of sd: loose, nominal or tight.")
]
AbsoluteTolerance = Annotated[float | None, typer.Option(metavar="AMOUNT", help="In the objective's units.")]
SavedDecision = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Save the result as JSON, or the decision as .csv, .xlsx or .parquet."),
]
ConvergencePlot = Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw the convergence.")]
Risk = Annotated[
    str | None,
    typer.Option(
        metavar="MEASURE",
        help="In place of the mean: cvar:LEVEL,WEIGHT, downside:TARGET,WEIGHT, chisquare:RADIUS or "
        "wasserstein:RADIUS,METRIC. The second value is optional.",
    ),
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop with the best decision so far.")
]
Confidence = Annotated[float, typer.Option(metavar="LEVEL", help="Of the intervals and bounds.")]
DecisionFile = Annotated[
    Path, typer.Option(metavar="FILE", help="What solve or decide saved, or JSON of names and values.")
]
SecondStage = Annotated[
    int | None, typer.Option(metavar="ROW", help="Show the second stage of this scenario, counted from 0.")
]
InfeasibleCost = Annotated[
    float | None, typer.Option(metavar="COST", help="The price of a scenario with no feasible recourse.")
]

ScenarioTable = Annotated[
    Path | None,
    typer.Option(
        "--scenarios", metavar="TABLE", help="A table with a row per scenario.", rich_help_panel=SCENARIOS
    ),
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="COL", help="That table's column of probabilities.", rich_help_panel=SCENARIOS),
]
Samples = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Draw N scenarios from the model's distribution.", rich_help_panel=SCENARIOS
    ),
]
Seed = Annotated[
    int, typer.Option(metavar="S", help="Seed of the random numbers.", rich_help_panel=SCENARIOS)
]

Encoding = Annotated[
    str, typer.Option(metavar="NAME", help="Such as cp1252 or utf-16.", rich_help_panel=_FILES)
]
Separator = Annotated[
    str | None,
    typer.Option(
        metavar="CHAR", help="Between columns. Usually detected.", callback=_separator, rich_help_panel=_FILES
    ),
]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark. Usually detected.", rich_help_panel=_FILES)
]
DateFormat = Annotated[
    str | None,
    typer.Option(metavar="FORMAT", help="Of the columns of dates, such as %d/%m/%Y.", rich_help_panel=_FILES),
]
