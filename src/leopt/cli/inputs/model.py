"""The MODEL argument: an SMPS file, or the user's Python file."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import chdir
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from leopt.cli.inputs.watching import watching
from leopt.cli.job import Job
from leopt.cli.saving import check_outputs
from leopt.core import Distribution, InputError, Problem, as_distribution
from leopt.formats.smps.read_smps import read_smps
from leopt.formats.text import TABLES, WORKBOOKS, extension

_recordings: list[list[Path]] = []


class Model(NamedTuple):
    problem: Problem
    distribution: Distribution | None
    files: Sequence[Path]
    """Those that were read, which no output may replace."""
    simulator: Callable[..., Any] | None = None


def load_model(
    job: Job, path: Path, maximize: bool, *, draws: bool = False, outputs: Iterable[Path] = ()
) -> Model:
    """Read the model, and then check the job's outputs against all that was read.

    `draws` says that the command will draw from the model's distribution. `outputs` are further files that
    the command may write: those that the model opens are among its `files`.
    """
    job.begin(f"Reading {path}")
    if extension(path) in (*TABLES, *WORKBOOKS):
        raise InputError(f"{path} is a table, but the model comes first: a Python file, or SMPS.")
    if path.suffix.lower() == ".py":
        at_risk = [output for output in (*job.outputs.values(), *outputs) if os.path.isfile(output)]
        with watching(at_risk) as opened:
            model = _python_model(path, maximize)
            if at_risk and draws and model.distribution is not None:
                model.distribution.sample(2, 0)  # a sampling function may open its files only when called
        model = model._replace(files=[*model.files, *opened])
    else:
        problem, distribution = read_smps(path, maximize=maximize or None)
        model = Model(problem, distribution, problem.sources)
    check_outputs(job, *model.files)
    return model


def _python_model(path: Path, maximize: bool) -> Model:
    names, files = _run_script(path)
    problem = names.get("problem")
    distribution = names.get("distribution")
    if not isinstance(problem, Problem):
        found = (
            f"gives `problem` the type {_type_name(problem)}"
            if "problem" in names
            else "does not define `problem`"
        )
        raise InputError(
            f"{path} {found}. At its top level, write "
            "problem = leopt.from_cvxpy(model, first_stage=[...], uncertain=[...])."
        )
    try:
        distribution = None if distribution is None else as_distribution(distribution)
    except InputError as error:
        raise InputError(
            f"{path} gives `distribution` the type {_type_name(distribution)}. {error}"
        ) from None
    if maximize and not problem.maximize:
        raise InputError(f"--maximize is for SMPS files. In {path}, write cp.Maximize.")
    return Model(problem, distribution, files, names.get("simulator"))


def _type_name(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}".removeprefix("builtins.")


def _run_script(path: Path) -> tuple[dict[str, Any], list[Path]]:
    """The names that the file defines, and the files that it read, which no output may replace.

    It runs as an import would, so that it finds its neighbours and skips its `__main__` block.
    """
    try:
        source = path.read_bytes()  # Python decodes it, by its own rules
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if b"\0" in source:
        raise InputError(f"{path} is not Python source in UTF-8.")
    module = sys.modules["leopt_model"] = ModuleType("leopt_model")
    module.__file__ = str(path.resolve())
    sys.path.insert(0, str(path.resolve().parent))
    _listen()
    _recordings.append([path])
    try:
        with chdir(os.curdir):  # the other paths must keep their meaning if it changes folder
            exec(compile(source, str(path), "exec"), vars(module))
    finally:
        files = _recordings.pop()
    # Worker processes cannot import it. Without this entry, its functions are sent to them by value.
    del sys.modules["leopt_model"]
    return vars(module), files


@cache  # a hook cannot be removed, so there is only one
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if _recordings and event == "open" and isinstance(details[0], str | os.PathLike):
            name, _, flags = details
            if not flags & os.O_WRONLY and not str(name).endswith(".pyc"):
                _recordings[-1].append(Path(name).absolute())

    sys.addaudithook(hear)
