"""The MODEL argument."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from leopt.cli.arguments import Arguments
from leopt.cli.script import run_script
from leopt.core import Distribution, InputError, Problem, Progress, Reporter, as_distribution
from leopt.formats import read_smps
from leopt.formats.smps.files import find_files
from leopt.formats.text import TABLES, WORKBOOKS, extension


class Model(NamedTuple):
    problem: Problem
    distribution: Distribution | None
    files: Sequence[Path]
    simulator: Any = None


def load_model(given: Arguments, progress: Reporter) -> Model:
    path, maximize = given.model, given.maximize
    progress(Progress(f"Reading {path}", 0))
    if extension(path) in (*TABLES, *WORKBOOKS):
        raise InputError(f"{path} is a table, but the model comes first: a Python file, or SMPS.")
    if path.suffix.lower() != ".py":
        return Model(*read_smps(path, maximize=maximize or None), find_files(path)[0])
    names, files = run_script(path)
    problem, distribution = names.get("problem"), names.get("distribution")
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
