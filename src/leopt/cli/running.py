"""What surrounds every command: its output, its failures and its exit status."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import typer

from leopt.cli.flags import as_flag, file_and_columns
from leopt.cli.job import BAD_INPUT, FAILED, NO_OPTIMUM, STOPPED, Job, Output
from leopt.cli.progress import showing_progress
from leopt.cli.terminal import console, labelled
from leopt.core import InfeasibleError, LeoptError, SolverError, UnboundedError
from leopt.core.export import to_json

_OUTPUTS = ("checkpoint", "out", "report", "plot", "shopping", "planner")
_MAY_NAME_FILES = ("known", "observed", "unobserved", "censored", "current")


def execute(command: Callable[[Job], Output], given: Mapping[str, Any]) -> NoReturn:
    """Run the command, print what it found, and exit. `given` has its arguments and options by name."""
    paths = {name: value for name, value in given.items() if isinstance(value, Path)}
    outputs = {name: paths[name] for name in _OUTPUTS if name in paths}
    inputs = [path for name, path in paths.items() if name not in outputs]
    words = [word for name in _MAY_NAME_FILES for word in given.get(name) or ()]
    named = (file_and_columns(text) for word in words for text in (word, word.partition("=")[2].strip()))
    inputs += [path for path, _ in filter(None, named)]
    try:
        with _stdout_to_stderr(), _short_warnings(), showing_progress() as progress:
            output = command(Job(progress=progress, outputs=outputs, inputs=inputs))
    except BaseException as error:
        failure = _explain(error, paths.get("model_file"))
        if failure is None:
            raise
        status, message = failure
        _print_error(message)
        output = Output({"error": type(error).__name__, "message": message}, [], status)
    try:
        if given["as_json"]:
            print(to_json(output.record), end="", flush=True)
        else:
            for part in output.display:
                console().print(part, crop=False)
    except BrokenPipeError:
        raise  # the reader has seen enough, and Typer ends quietly
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or else Python tries to write the rest as it exits
        _print_error(f"Cannot write to standard output: {error.strerror}.")
        raise typer.Exit(FAILED) from None
    raise typer.Exit(output.status)


def _print_error(message: str) -> None:
    errors = console(stderr=True)
    errors.print(labelled("Error", message, "bold red"), soft_wrap=not errors.is_terminal)


def _explain(error: BaseException, model: Path | None) -> tuple[int, str] | None:
    """The exit status and message of an expected failure."""
    if isinstance(error, KeyboardInterrupt):
        return STOPPED, "Interrupted before there was a result."
    if isinstance(error, MemoryError):
        return FAILED, "Out of memory. Use fewer scenarios or rows."
    place = _line_in_model(error, model)
    if not isinstance(error, LeoptError):
        detail = error.msg if isinstance(error, SyntaxError) else error
        return (BAD_INPUT, f"{place}{type(error).__name__}: {detail}") if place else None
    # What the model file called is corrected there, in Python.
    message = f"{place}{error}" if place else error.worded(as_flag)
    if isinstance(error, InfeasibleError | UnboundedError):
        return NO_OPTIMUM, message
    return FAILED if isinstance(error, SolverError) else BAD_INPUT, message


def _line_in_model(error: BaseException, model: Path | None) -> str:
    in_worker = traceback.StackSummary.from_list(vars(error).get("frames", ()))
    frames = [*traceback.extract_tb(error.__traceback__), *in_worker]
    lines = [(frame.filename, frame.lineno, frame.line) for frame in frames]
    if isinstance(error, SyntaxError):
        lines.append((error.filename or "", error.lineno, error.text))
    for file, number, code in reversed(lines):
        if model and file in (str(model), str(model.resolve())):
            return f"{model}, line {number}:\n    {(code or '').strip()}\n"
    return ""


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keep what a model file prints, also through C or a subprocess, out of the result."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


@contextmanager
def _short_warnings() -> Iterator[None]:
    def show(message: Warning | str, *_: object, **__: object) -> None:
        console(stderr=True).print(labelled("Warning", str(message), "yellow"))

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
