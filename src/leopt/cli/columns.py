"""The options that give the columns of HISTORY their roles."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from leopt.cli.options import COLUMNS, FORECAST


def option(help: str, metavar: str = "COL") -> typer.models.OptionInfo:
    return typer.Option(metavar=metavar, help=help, rich_help_panel=COLUMNS)


History = Annotated[Path, typer.Argument(metavar="HISTORY", help="A table of past features and outcomes.")]
Target = Annotated[
    list[str] | None, option("A column to forecast, if the model's labels do not name it. Repeatable.")
]
Targets = Annotated[Path | None, option("A second table that holds the targets, row by row.", "TABLE")]
Drop = Annotated[list[str] | None, option("A column to leave out. Repeatable.")]
Category = Annotated[list[str] | None, option("A column whose numbers are codes. Repeatable.")]
Time = Annotated[str | None, option("The column that puts the history in order.")]
Keys = Annotated[
    list[str] | None,
    option("A column that tells a date's rows apart: one for each axis of the uncertain parameter."),
]
Observed = Annotated[list[str] | None, option("A column that is 0 where the targets show no true outcome.")]
Unobserved = Annotated[list[str] | None, option("The reverse: a column that is 1 there.")]
Control = Annotated[
    list[str] | None, option("A feature that is a first-stage variable. Repeatable.", "COL=VAR")
]
Hull = Annotated[bool, typer.Option(help="Keep controls among their past values.", rich_help_panel=COLUMNS)]
Pooling = Annotated[
    Literal["pooled", "shared", "per_series"],
    typer.Option(
        metavar="P",
        help="With --keys: pooled (one regression, from which each series may deviate), shared (it may not) "
        "or per_series.",
        rich_help_panel=FORECAST,
    ),
]
