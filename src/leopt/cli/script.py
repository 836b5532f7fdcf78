"""Running the user's Python file, and learning which files it reads."""

import os
import sys
from contextlib import chdir
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from leopt.core import InputError

_recordings: list[list[Path]] = []


def run_script(path: Path) -> tuple[dict[str, Any], list[Path]]:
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
