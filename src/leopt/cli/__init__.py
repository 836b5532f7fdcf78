"""The `leopt` command."""

import gc
import io
import sys

from leopt.cli.app import app, app_for
from leopt.cli.job import DONE, STOPPED

__all__ = ["app", "main"]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the terminal's encoding
    # Searching the libraries' objects for cycles, as they load and again at exit, is a fifth of a short run.
    gc.set_threshold(50_000)
    status: str | int | None = DONE
    try:
        app_for(sys.argv[1:])(prog_name="leopt")
    except SystemExit as stop:
        status = STOPPED if stop.code == 130 else stop.code  # Typer's answer to an early Ctrl-C
    gc.collect()  # which closes any file that the model left open
    gc.freeze()
    sys.exit(status)
