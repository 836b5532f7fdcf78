"""The `leopt` command."""

import io
import sys

from leopt.cli.app import app
from leopt.cli.statuses import STOPPED


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the terminal's encoding
    try:
        app(prog_name="leopt")
    except SystemExit as stop:
        # Typer answers Ctrl-C with 130 while a command is still loading its libraries.
        raise SystemExit(STOPPED if stop.code == 130 else stop.code) from None
