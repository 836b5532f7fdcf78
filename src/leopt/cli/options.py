"""The arguments and options that several commands share: single ones, and groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar, dataclass_transform

import typer

import leopt

if TYPE_CHECKING:
    from leopt.core import Layout
    from leopt.formats.tables import Table

_Group = TypeVar("_Group")

SCENARIOS = "Scenarios"
COLUMNS = "Columns"
FORECAST = "Forecast"
_FILES = "How the tables are written"


@dataclass_transform(frozen_default=True)
def group(options: type[_Group]) -> type[_Group]:
    """Options that travel together, as a frozen dataclass. Each method that it gained would slow `--help`."""
    return dataclass(frozen=True, eq=False, repr=False)(options)


def option(panel: str, metavar: str | None, help: str, *flags: str) -> typer.models.OptionInfo:
    """An option that `--help` lists under a heading."""
    return typer.Option(*flags, metavar=metavar, help=help, rich_help_panel=panel)


def saving(table: str) -> typer.models.OptionInfo:
    """`--out`, for a result whose main table has this name."""
    help = f"Save the result as JSON, or the {table} as .csv, .xlsx or .parquet."
    return typer.Option(metavar="FILE", help=help)


def is_planner(path: Path) -> bool:
    return path.suffix.lower() == ".leopt"


def _separator(text: str | None) -> str | None:
    text = "\t" if text in ("tab", "\\t") else text
    if text is not None and (len(text) != 1 or not text.isascii() or text in '"\r\n'):
        raise typer.BadParameter("give one character, or the word tab.")
    return text


Model = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="An SMPS file or folder, or a Python file that defines `problem`."),
]
ModelOrPlanner = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A Python file that defines `problem`, an SMPS file or folder, or a .leopt file from leopt fit.",
    ),
]
Maximize = Annotated[bool, typer.Option("--maximize", help="Maximize an SMPS model that does not say so.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Known = Annotated[
    Sequence[str],
    typer.Option(
        metavar="NAME=VALUE",
        help="Set a known parameter to a number, a list (1,2.5,3) or JSON. For a multistage model, also a "
        "state's start, or a list with a value for each period. Repeatable.",
    ),
]
KNOWN_HELP = (
    "Set a known parameter: a number, a list (1,2.5,3), JSON, columns of {table}, or FILE:COL of a table "
    "with a row for each series. A FILE alone sets those that its columns are named for."
)
KnownInHistory = Annotated[
    Sequence[str], typer.Option(metavar="NAME=VALUE", help=KNOWN_HELP.format(table="HISTORY"))
]
Report = Annotated[
    Path | None, typer.Option(metavar="FILE.html", help="Save a report: one page that works offline.")
]
Current = Annotated[
    Sequence[str],
    typer.Option(
        metavar="COL",
        help="Score what you decide today too: columns of HISTORY, NAME=COL for each variable or entry, "
        "NAME=VALUE for a decision that never changes, or FILE[:COL] with past decisions by date and key, "
        "or without dates one decision, such as a standing roster.",
    ),
]
Units = Annotated[str | None, typer.Option(metavar="NAME", help="Those of the objective, such as EUR.")]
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
Method = Annotated[
    str,
    typer.Option(metavar="M", help="auto, extensive, lshaped, separable or sd. Multistage: auto or sddp."),
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help="Of the stopping tests of sd: loose, nominal or tight.")
]
AbsoluteTolerance = Annotated[float | None, typer.Option(metavar="AMOUNT", help="In the objective's units.")]
SavedDecision = Annotated[Path | None, saving("decision")]
DecisionLayout = Annotated[
    Literal["wide", "named"],
    typer.Option(
        help="Of a table in --out. wide: each entry under its label, if that is unique. named: under full "
        "names such as order[fish], which never change as the model grows."
    ),
]
ConvergencePlot = Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Draw the convergence.")]
Risk = Annotated[
    str | None,
    typer.Option(
        metavar="MEASURE",
        help="In place of the mean: cvar:LEVEL,WEIGHT, downside:TARGET,WEIGHT, chisquare:RADIUS or "
        "wasserstein:RADIUS,METRIC. The second value is optional. Over many periods it is nested.",
    ),
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop with the best decision so far.")
]
Confidence = Annotated[float, typer.Option(metavar="LEVEL", help="Of the intervals and bounds.")]
DecisionFile = Annotated[
    Path,
    typer.Option(
        metavar="FILE",
        help="What solve or decide saved, a table of one row, or JSON of names and values, by variable or by "
        "entry. evaluate takes only the decision from it, so repeat --known, --risk and --maximize.",
    ),
]
SecondStage = Annotated[
    int | None, typer.Option(metavar="ROW", help="Show the second stage of this scenario, counted from 0.")
]
InfeasibleCost = Annotated[
    float | None, typer.Option(metavar="COST", help="The price of a scenario with no feasible recourse.")
]
Seed = Annotated[int, option(SCENARIOS, "S", "Seed of the random numbers.")]
ForecasterName = Literal[
    "auto", "residuals", "point", "empirical", "coefficients", "local", "given", "series", "pretrained"
]
Forecast = Annotated[
    Sequence[str],
    option(
        FORECAST,
        "COL",
        "given: each target's forecast in the model's order, or a pattern such as {}_forecast. The history "
        "needs these columns too, except with --paths.",
    ),
]
Quantile = Annotated[
    Sequence[str],
    option(
        FORECAST,
        "LEVEL=COL",
        "given: a quantile, such as 0.9=p90, or for several targets 0.9={}_p90 or 0.9=a,b. Two or more. If "
        "the history has these columns, they are checked on it.",
    ),
]
Rows = Annotated[
    int | None,
    option(
        FORECAST, "N", "Learn from the first N rows only, in the order of any --time. With --keys, N dates."
    ),
]
Calendar = Annotated[
    str | None,
    option(
        FORECAST,
        "PARTS",
        "residuals, point, coefficients, local: the features from dates. auto (the default), none, or some "
        "of hour,weekday,month,trend.",
    ),
]


@group
class TableFormat:
    """What the files of a command's tables leave open."""

    encoding: Annotated[
        str, option(_FILES, "NAME", "Of all the command's text tables, such as cp1252 or utf-16.")
    ] = "utf-8"
    separator: Annotated[
        str | None,
        typer.Option(
            metavar="CHAR",
            help="Between columns. Usually detected.",
            callback=_separator,
            rich_help_panel=_FILES,
        ),
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None, option(_FILES, None, "The decimal mark. Usually detected.")
    ] = None

    def open(self, path: Path, labels: "Layout | None" = None) -> "Table":
        """`labels` are names that the header may hold."""
        from leopt.formats.tables import open_table
        from leopt.formats.text import Spelling

        return open_table(path, Spelling(**vars(self)), labels)


@group
class DatedTableFormat(TableFormat):
    """The same, for the commands that read dates."""

    date_format: Annotated[
        str | None, option(_FILES, "FORMAT", "Of the columns of dates, such as %d/%m/%Y.")
    ] = None


@group
class ScenarioTable:
    """A table in place of the model's distribution."""

    scenarios: Annotated[
        Path | None,
        option(SCENARIOS, "TABLE", "A table with a row per scenario. Without weights, it is a sample."),
    ] = None
    weights: Annotated[
        str | None,
        option(
            SCENARIOS,
            "COL",
            "That table's column of probabilities, or none. By default it is one named probability or prob, "
            "or one named p or weight that sums to 1 or 100. Any other with that sum or the name weight is "
            "refused.",
        ),
    ] = None


@group
class ScenarioChoice(ScenarioTable):
    """A table, or a sample of the model's distribution."""

    samples: Annotated[
        int | None,
        option(
            SCENARIOS,
            "N",
            "Draw N scenarios from the model's distribution. By default, evaluate has another seed than "
            "solve.",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.scenarios and self.samples is not None:
            raise leopt.InputError("Give --scenarios or --samples, not both.")
