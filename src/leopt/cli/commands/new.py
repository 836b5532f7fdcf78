"""`leopt new`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

import leopt
from leopt.cli.job import Display, Job, Output


def new(
    job: Job,
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME", help="replenishment, staffing, battery or pricing. Without it, a list."
        ),
    ] = None,
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="Where to write. By default, the present folder.")
    ] = Path(),
) -> Output:
    """Write a starter model to edit, with generated tables to try it on. It overwrites nothing."""
    from leopt.cli import terminal
    from leopt.core import listing
    from leopt.examples.starters.catalog import STARTERS, files_of
    from leopt.formats.output import write_texts

    if name is None:
        about = {name: starter.about for name, starter in STARTERS.items()}
        hint = terminal.text("\nWrite one with: leopt new NAME [FOLDER]", "dim")
        return Output({"starters": about}, [terminal.facts(about), hint])
    if name not in STARTERS:
        raise leopt.InputError(f"There is no starter {name!r}. Choose from {', '.join(STARTERS)}.")
    files = {folder / file: [text] for file, text in files_of(name).items()}
    if taken := [path for path in files if os.path.lexists(path)]:
        raise leopt.InputError(
            f"Nothing was written, since that would replace {listing(taken)}.",
            hint=f"Name another folder, as in: leopt new {name} FOLDER",
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise leopt.InputError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    write_texts(files)
    commands = [f"cd {shlex.quote(str(folder))}"] * (folder != Path()) + list(STARTERS[name].commands)
    display: Display = [
        terminal.text(f"Wrote {listing(files)}. The tables are generated. Try:\n"),
        *(terminal.verbatim(f"  {command}") for command in commands),
        terminal.text(f"\nThen edit the constants at the top of {name}.py, and give it your own table."),
    ]
    return Output({"files": list(map(str, files)), "commands": commands}, display)
