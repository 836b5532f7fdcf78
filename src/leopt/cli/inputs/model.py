"""The MODEL argument: an SMPS file, or the user's Python file."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, TypeVar

from leopt.cli.inputs.watching import watching
from leopt.cli.job import Job
from leopt.cli.options import is_planner
from leopt.cli.saving import check_outputs
from leopt.core import Distribution, InputError, Problem, as_distribution
from leopt.core.multistage.as_process import as_process
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.process import Process
from leopt.formats.smps.read_smps import read_smps
from leopt.formats.text import TABLES, WORKBOOKS, extension

_Converted = TypeVar("_Converted")

_recordings: list[list[Path]] = []


class Model(NamedTuple):
    problem: Problem
    distribution: Distribution | None
    files: Sequence[Path]
    """Those that were read, which no output may replace."""
    simulator: Callable[..., Any] | None = None
    score: Any = None
    """With a horizon, the first period's share of the objective, as `backtest` takes it."""


class MultistageModel(NamedTuple):
    problem: Multistage
    process: Process | None
    files: Sequence[Path]


def load_model(
    job: Job, path: Path, maximize: bool, *, draws: bool = False, outputs: Iterable[Path] = ()
) -> Model:
    """As `load_any_model`, for a command that takes only two stages."""
    return two_stage(load_any_model(job, path, maximize, draws=draws, outputs=outputs), path)


def two_stage(model: Model | MultistageModel, path: Path) -> Model:
    if isinstance(model, MultistageModel):
        raise InputError(
            f"{path} is a multistage model, and this command takes only two stages.",
            hint="leopt solve finds its policy, with a bound and a simulated value.",
        )
    return model


def load_any_model(
    job: Job,
    path: Path,
    maximize: bool,
    *,
    draws: bool = False,
    outputs: Iterable[Path] = (),
    items: Callable[[], Any] | None = None,
) -> Model | MultistageModel:
    """Read the model, and then check the job's outputs against all that was read.

    `draws` says that the command will draw from the model's distribution. `outputs` are further files that
    the command may write: those that the model opens are among its `files`. `items` gives the table of series
    for a file whose `problem` is a function.
    """
    job.begin(f"Reading {path}")
    if extension(path) in (*TABLES, *WORKBOOKS):
        raise InputError(f"{path} is a table, but the model comes first: a Python file, or SMPS.")
    if is_planner(path):
        raise InputError(
            f"{path} is a saved planner, which only decide, explain and backtest take.",
            hint="Give this command the model file.",
        )
    if path.suffix.lower() == ".py":
        at_risk = [output for output in (*job.outputs.values(), *outputs) if os.path.isfile(output)]
        with watching(at_risk) as opened:
            model = _python_model(path, maximize, items)
            for node in _distributions(model) if at_risk and draws else ():
                node.sample(2, 0)  # a sampling function may open its files only when called
        model = model._replace(files=[*model.files, *opened])
    else:
        problem, distribution = read_smps(path, maximize=maximize or None)
        if isinstance(problem, Multistage):
            model = MultistageModel(problem, as_process(distribution), problem.sources)
        else:
            model = Model(problem, as_distribution(distribution), problem.sources)
    check_outputs(job, *model.files)
    return model


def _distributions(model: Model | MultistageModel) -> Iterable[Distribution]:
    if isinstance(model, Model):
        return [] if model.distribution is None else [model.distribution]
    if model.process is None:
        return []
    model.process.check_horizon(model.problem.periods)
    periods = range(model.problem.periods or sum(model.process.repetition()))
    return dict.fromkeys(node for period in periods for node in model.process.layer(period).nodes)


def _python_model(path: Path, maximize: bool, items: Callable[[], Any] | None) -> Model | MultistageModel:
    names, files = _run_script(path)
    problem = names.get("problem")
    if isinstance(problem, FunctionType):
        problem = _built(path, problem, items, files)
    if not isinstance(problem, Problem | Multistage):
        found = (
            f"gives `problem` the type {_type_name(problem)}"
            if "problem" in names
            else "does not define `problem`"
        )
        raise InputError(
            f"{path} {found}. At its top level, write "
            "problem = leopt.from_cvxpy(model, first_stage=[...], uncertain=[...])."
        )
    if maximize and not problem.maximize:
        raise InputError(f"--maximize is for SMPS files. In {path}, write cp.Maximize.")
    if isinstance(problem, Multistage):
        name = "process" if "process" in names else "distribution"
        return MultistageModel(problem, _converted(path, name, names.get(name), as_process), files)
    distribution = _converted(path, "distribution", names.get("distribution"), as_distribution)
    return Model(problem, distribution, files, names.get("simulator"), names.get("score"))


def _built(path: Path, build: Callable[..., Any], items: Callable[[], Any] | None, files: list[Path]) -> Any:
    """What `problem(items)` returns. The files that it reads are added to `files`."""
    if items is None:
        raise InputError(
            f"In {path}, `problem` is a function of a history's series, and this command reads no history.",
            hint="Call it there, as in problem = problem(pd.DataFrame(index=names)).",
        )
    try:
        inspect.signature(build).bind(None)
    except TypeError:
        raise InputError(f"In {path}, `problem` must take one argument: the table of series.") from None
    table = items()
    with _recording(files):
        problem = build(table)
    if not isinstance(problem, Problem | Multistage):
        raise InputError(
            f"In {path}, problem(items) returns a {_type_name(problem)}. End it with "
            "return leopt.from_cvxpy(model, first_stage=[...], uncertain=[...], labels={...})."
        )
    return problem


def _converted(path: Path, name: str, value: Any, convert: Callable[[Any], _Converted]) -> _Converted | None:
    try:
        return None if value is None else convert(value)
    except InputError as error:
        raise InputError(f"{path} gives `{name}` the type {_type_name(value)}. {error}") from None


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
    files = [path]
    with _recording(files):
        exec(compile(source, str(path), "exec"), vars(module))
    # Worker processes cannot import it. Without this entry, its functions are sent to them by value.
    del sys.modules["leopt_model"]
    return vars(module), files


@contextmanager
def _recording(files: list[Path]) -> Iterator[None]:
    """Runs the user's code, and adds the files that it reads to the list."""
    _listen()
    _recordings.append(files)
    try:
        with chdir(os.curdir):  # the other paths must keep their meaning if it changes folder
            yield
    finally:
        _recordings.pop()


@cache  # a hook cannot be removed, so there is only one
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if _recordings and event == "open" and isinstance(details[0], str | os.PathLike):
            name, _, flags = details
            if not flags & os.O_WRONLY and not str(name).endswith(".pyc"):
                _recordings[-1].append(Path(name).absolute())

    sys.addaudithook(hear)
