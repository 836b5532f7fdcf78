"""The arguments of `leopt example`."""

from pathlib import Path
from typing import Annotated

import typer

from leopt.cli import options


def example(
    name: Annotated[str | None, typer.Argument(metavar="NAME", help="Without it, they are listed.")] = None,
    data: Annotated[
        list[Path] | None,
        typer.Argument(metavar="DATA", help="The files that it needs, or a folder that holds them."),
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="S", min=0, help="By default, 0.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE.svg", help="Save its plot.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """List the examples, or run one."""
