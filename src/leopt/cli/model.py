"""The MODEL argument."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from leopt.cli.arguments import Arguments
from leopt.cli.outputs import output_paths
from leopt.cli.script import run_script
from leopt.cli.watching import watching
from leopt.core import Distribution, InputError, Problem, Progress, Reporter, as_distribution
from leopt.formats.smps.read_smps import read_smps
from leopt.formats.text import TABLES, WORKBOOKS, extension


class Model(NamedTuple):
    problem: Problem
    distribution: Distribution | None
    files: Sequence[Path]
    simulator: Any = None


def load_model(given: Arguments, progress: Reporter, outputs: Iterable[Path] = ()) -> Model:
    """Its `files` include any of the `outputs`, or of those among the arguments, that it opens."""
    path = given.model
    progress(Progress(f"Reading {path}", 0))
    if extension(path) in (*TABLES, *WORKBOOKS):
        raise InputError(f"{path} is a table, but the model comes first: a Python file, or SMPS.")
    if path.suffix.lower() != ".py":
        problem, distribution = read_smps(path, maximize=given.maximize or None)
        return Model(problem, distribution, problem.sources)
    at_risk = [file for file in (*output_paths(given).values(), *outputs) if os.path.isfile(file)]
    draws_from_model = "scenarios" in vars(given) and not given.scenarios
    with watching(at_risk) as opened:
        model = _python_model(path, given.maximize)
        if at_risk and draws_from_model and model.distribution is not None:
            model.distribution.sample(2, 0)  # a sampling function may open its files only when it is called
    return model._replace(files=[*model.files, *opened])


def _python_model(path: Path, maximize: bool) -> Model:
    names, files = run_script(path)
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
