"""The list of commands, and how a command's signature becomes its options."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import is_dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperOption
from typer.models import CommandInfo

from leopt import __version__
from leopt.cli import options
from leopt.cli.commands.backtest import backtest
from leopt.cli.commands.certify import certify
from leopt.cli.commands.compare import compare
from leopt.cli.commands.compile import compile
from leopt.cli.commands.decide import decide
from leopt.cli.commands.demo import demo
from leopt.cli.commands.evaluate import evaluate
from leopt.cli.commands.example import example
from leopt.cli.commands.explain import explain
from leopt.cli.commands.export import export
from leopt.cli.commands.fit import fit
from leopt.cli.commands.meals import meals
from leopt.cli.commands.new import new
from leopt.cli.commands.route import route
from leopt.cli.commands.solve import solve
from leopt.cli.commands.value_of_information import value_of_information
from leopt.cli.commands.verify import verify
from leopt.cli.job import BAD_INPUT, Output
from leopt.cli.options import is_planner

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


class _Parser(TyperCommand):
    """Adds to Typer's parsing: several values after one option, and usage errors as JSON."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, self._repeated(args))
        except Exception as error:
            # Typer does not export the class of its usage errors.
            wording = getattr(error, "format_message", None)
            if "--json" in args and wording and getattr(error, "exit_code", None) == BAD_INPUT:
                from leopt.core.export import to_json

                typer.echo(to_json({"error": "InputError", "message": wording()}), nl=False)
            raise

    def _repeated(self, args: list[str]) -> list[str]:
        """Once the arguments are given, `--target a b` means `--target a --target b`."""
        options = [one for one in self.params if isinstance(one, TyperOption)]
        valued = {name: one for one in options if not one.is_flag for name in one.opts}
        missing = len(self.params) - len(options)
        words = iter(args)
        result = []
        last: TyperOption | None = None
        is_saved = False
        for word in words:
            if word.startswith("-"):
                last = valued.get(word.partition("=")[0])
            elif missing and not (is_saved and last and last.multiple):  # a planner needs no HISTORY
                missing -= 1
                is_saved |= is_planner(Path(word))
                last = None
            elif last and last.multiple:
                result.append(last.opts[0])
            result.append(word)
            if word in valued:
                result.extend(islice(words, 1))
        return result


@cache
def _declared(owner: Callable[..., Any]) -> list[inspect.Parameter]:
    return [one for one in inspect.signature(owner).parameters.values() if one.name != "job"]


def _flattened(owner: Callable[..., Any]) -> Iterator[inspect.Parameter]:
    """The parameters as Typer takes them: a group's fields in its place, and a list for a `Sequence`."""
    for parameter in _declared(owner):
        if is_dataclass(parameter.annotation):
            yield from _flattened(parameter.annotation)  # type: ignore[arg-type]
            continue
        kind, declaration = get_args(parameter.annotation)
        if get_origin(kind) is Sequence:
            repeated = list[get_args(kind)[0]]  # type: ignore[misc, valid-type]
            parameter = parameter.replace(annotation=Annotated[repeated, declaration])
        yield parameter.replace(kind=parameter.KEYWORD_ONLY)


def _grouped(owner: Callable[..., Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse: the keywords of a command or a group, from the values that Typer parsed."""
    keywords = {}
    for parameter in _declared(owner):
        group = parameter.annotation
        if isinstance(group, type) and is_dataclass(group):
            keywords[parameter.name] = group(**_grouped(group, given))
        elif given[parameter.name] is not None:
            keywords[parameter.name] = given[parameter.name]
    return keywords


def _register(command: Callable[..., Output]) -> None:
    """A command takes a `Job`, and then options and dataclasses of options. Each gains `--json`."""

    def start(**given: Any) -> None:
        from leopt.cli.running import execute  # only now, so that --help loads no numerical library

        execute(lambda job: command(job, **_grouped(command, given)), given)

    as_json = inspect.Parameter(
        "as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=options.AsJson
    )
    start.__signature__ = inspect.Signature([*_flattened(command), as_json])  # type: ignore[attr-defined]
    app.command(command.__name__.replace("_", "-"), cls=_Parser, help=command.__doc__)(start)


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """The app with the options of only the commands among these words, which Typer builds sooner."""
    lean = copy(app)
    lean.registered_commands = [
        one if one.name in arguments else CommandInfo(one.name, help=one.help, callback=lambda: None)
        for one in app.registered_commands
    ]
    return lean


_ON_HISTORY = decide, fit, explain, backtest, compare
_ON_MODELS = solve, certify, evaluate, verify, value_of_information, export
for _command in (demo, new, example, *_ON_HISTORY, *_ON_MODELS, meals, route, compile):
    _register(_command)
