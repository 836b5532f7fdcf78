"""Between the library's settings and what is typed after a command."""

import json
import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import leopt
from leopt.core import Hint, InputError, Option
from leopt.formats.text import split_sheet

_FLAGS = {
    "n_jobs": "jobs",
    "client": "cluster",
    "n_particles": "particles",
    "controls": "control",
    "sample_weight": "weights",
    "quantiles": "quantile",
}


def as_flag(option: Option) -> str:
    """A setting of the library, as it is typed after a command."""
    name = _FLAGS.get(option.name, option.name).replace("_", "-")
    value = option.value
    if value is None or value is True:
        return f"--{name}"
    if value is False:
        return f"--no-{name}"
    if isinstance(value, Mapping):
        words = [f"{key}={_as_word(item)}" for key, item in value.items()]
    elif isinstance(value, list | tuple):
        words = [_as_word(item) for item in value]
    else:
        words = [_as_word(value)]
    return " ".join([f"--{name}", *map(shlex.quote, words)])


def _as_word(value: object) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(_as_word, value))
    return "..." if value is ... else str(value)


def worded(notes: Iterable[str]) -> list[str]:
    """The notes, with the settings that they name as flags."""
    return [note.worded(as_flag) if isinstance(note, Hint) else note for note in notes]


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


def as_file(text: str) -> Path | None:
    """The file, or the sheet of one, that an option's value names."""
    return Path(text) if text and os.path.isfile(split_sheet(Path(text))[0]) else None


def file_and_columns(text: str) -> tuple[Path, str] | None:
    """The parts of `FILE` or `FILE:COLUMNS`, if there is such a file."""
    name, _, columns = (text, "", "") if as_file(text) else text.rpartition(":")
    path = as_file(name)
    return (path, columns) if path else None


def parse_method(method: str, preset: str | None) -> "str | leopt.Method":
    if preset is None:
        return method
    if method != "sd":
        raise InputError("--preset is for --method sd.")
    return leopt.StochasticDecomposition(preset)  # type: ignore[arg-type]  # it checks the name
