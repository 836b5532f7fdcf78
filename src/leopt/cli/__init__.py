"""The `leopt` command."""

import io
import sys

from leopt.cli.app import app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the terminal's encoding
    app(prog_name="leopt")
