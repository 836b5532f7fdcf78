"""The list of commands."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from leopt import __version__
from leopt.cli.commands.certify import certify
from leopt.cli.commands.compare import compare
from leopt.cli.commands.compile import compile
from leopt.cli.commands.decide import decide
from leopt.cli.commands.demo import demo
from leopt.cli.commands.evaluate import evaluate
from leopt.cli.commands.example import example
from leopt.cli.commands.export import export
from leopt.cli.commands.information import value_of_information
from leopt.cli.commands.meals import meals
from leopt.cli.commands.route import route
from leopt.cli.commands.solve import solve
from leopt.cli.commands.verify import verify
from leopt.cli.parsing import Command

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"leopt {__version__}")
        raise typer.Exit


@app.callback()
def leopt(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """From a table of history and an optimization model to a decision. Start with: leopt demo"""


def _with_work(declared: Callable[..., None]) -> Callable[..., None]:
    @wraps(declared)
    def start(**given: Any) -> None:
        from leopt.cli.running import execute  # only now, so that --help loads no numerical library

        for name, kind in get_type_hints(declared).items():
            if kind in (list[str] | None, list[Path] | None):
                given[name] = given[name] or []
        execute(declared.__module__.replace(".commands", ""), given)

    return start


_ON_MODELS = solve, certify, evaluate, decide, compare, verify, value_of_information, export
for command in (demo, example, *_ON_MODELS, meals, route, compile):
    app.command(cls=Command)(_with_work(command))
