"""The MODEL argument, and the values of its known parameters."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from leopt.core import Distribution, InputError, Layout, Problem, Progress, Reporter, as_distribution, listing
from leopt.formats import read_smps
from leopt.formats.smps.files import find_files

_recordings: list[list[Path]] = []


class Model(NamedTuple):
    problem: Problem
    distribution: Distribution | None
    files: Sequence[Path]
    simulator: Any = None


def load_model(path: Path, maximize: bool, progress: Reporter) -> Model:
    progress(Progress(f"Reading {path}", 0))
    if path.suffix.lower() != ".py":
        return Model(*read_smps(path, maximize=maximize or None), find_files(path)[0])
    with _files_read() as files:
        names = _run(path)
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
    return Model(problem, distribution, [path, *files], names.get("simulator"))


@contextmanager
def _files_read() -> Iterator[list[Path]]:
    """The files that the model's code reads, such as its table of prices. They are inputs too."""
    files: list[Path] = []
    _listen()
    _recordings.append(files)
    try:
        yield files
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


def _type_name(value: object) -> str:
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}".removeprefix("builtins.")


def _run(path: Path) -> dict[str, Any]:
    """Run the file as an import would, so that it finds its neighbours and skips its `__main__` block."""
    try:
        source = path.read_bytes()  # Python decodes it, by its own rules
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if b"\0" in source:
        raise InputError(f"{path} is not Python source in UTF-8.")
    module = sys.modules["leopt_model"] = ModuleType("leopt_model")
    module.__file__ = str(path.resolve())
    sys.path.insert(0, str(path.resolve().parent))
    with chdir(os.curdir):  # the other paths must keep their meaning if it changes folder
        exec(compile(source, str(path), "exec"), vars(module))
    # Worker processes cannot import it. Without this entry, its functions are sent to them by value.
    del sys.modules["leopt_model"]
    return vars(module)


def position_notes(entries: Layout, columns: Sequence[str]) -> list[str]:
    """Say so where the columns met the entries by their order alone."""
    if entries.size < 2 or all(entries.find(column) is not None for column in columns):
        return []
    pairs = (f"{column} is {entry}" for column, entry in zip(columns, entries.names, strict=True))
    return [f"The columns do not have the model's names, so they were taken in order: {listing(pairs)}."]


def assignments(option: str, items: Sequence[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(f"{option} takes two parts joined by =, but got {item!r}.")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"{option} gives {name} twice.")
    return pairs


def literal(text: str) -> Any:
    """A number, numbers with commas between them, or JSON. None if the text is none of these."""
    try:
        numbers = [float(part) for part in text.split(",")]
        return numbers if len(numbers) > 1 else numbers[0]
    except ValueError:
        pass
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, list | dict) else None


def parse_known(items: Sequence[str]) -> dict[str, Any]:
    known = {name: literal(value) for name, value in assignments("--known", items).items()}
    if wrong := [name for name, value in known.items() if value is None]:
        raise InputError(f"--known {listing(wrong)} needs a number, or a list such as 1,2.5,3.")
    return known
