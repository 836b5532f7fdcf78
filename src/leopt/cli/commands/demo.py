"""The arguments of `leopt demo`."""

from pathlib import Path
from typing import Annotated

import typer

from leopt.cli import options


def demo(
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Save the report here, and not as leopt-demo.html."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Plan a bakery's day from its history, compare with a point forecast, and write a report."""
