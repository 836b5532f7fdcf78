"""The file of a fitted planner: one line of JSON, and then a compressed pickle.

Unpickling runs code, and fails in obscure ways under other versions. So the line names the format, the
versions and the pickle's digest, and all are checked first.
"""

import hashlib
import importlib.metadata
import io
import json
import os
import pickle
import shlex
import sys
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

from leopt import __version__
from leopt.core import InputError, listing
from leopt.core.files import write_files
from leopt.formats.output import check_planner_output

FORMAT = 1
_LONGEST_HEADER = 1 << 20
_FASTEST = 1  # zlib's level: a history's tables shrink nearly as much as at any other
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "dateutil": "python-dateutil"}  # spares a slow search


class _Pickler(cloudpickle.Pickler):
    """Notes the packages whose classes and functions it refers to."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.packages = {"cloudpickle"}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(module := getattr(value, "__module__", None), str):
            self.packages.add(module.partition(".")[0])
        return super().reducer_override(value)


def write_planner(path: Path, planner: Any) -> None:
    """Write a fitted `Prescriber`, with the command that fits it again if one did."""
    if not hasattr(planner, "adapter_"):
        raise InputError("This Prescriber has not been fitted, so there is nothing to save. Call fit first.")
    kept = planner.adapter_.kept
    check_planner_output(path, ())
    planner.adapter_.prepare()
    stream = io.BytesIO()
    pickler = _Pickler(stream)
    try:
        pickler.dump(planner)
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(f"This planner cannot be saved: {error}.") from None
    payload = zlib.compress(stream.getbuffer(), _FASTEST)
    names = sorted(_distributions(pickler.packages - {"leopt", *sys.stdlib_module_names}))
    header = {
        "format": FORMAT,
        "kind": "Planner",
        "versions": {name: _version(name) for name in ("leopt", "Python", *names)},
        "command": kept and kept.command(path),
        "sha256": hashlib.sha256(payload).hexdigest(),
    }
    write_files({path: [json.dumps(header).encode(), b"\n", payload]})


def read_planner(path: Path) -> Any:
    """It runs the code in the file, once the header has passed."""
    try:
        with path.open("rb") as file:
            header = _header(path, file.readline(_LONGEST_HEADER))
            advice = refit_advice(path, header.get("command"))
            _check_versions(path, header, advice)
            payload = file.read()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if hashlib.sha256(payload).hexdigest() != header.get("sha256"):
        raise InputError(f"{path} is damaged: it was cut short or changed since it was saved.", hint=advice)
    try:
        return pickle.loads(zlib.decompress(payload))
    except (ImportError, AttributeError) as error:
        raise InputError(f"{path} needs code that cannot be imported here: {error}.", hint=advice) from None


def refit_advice(path: Path, command: object) -> str:
    if not command:
        return "Fit it again in Python, and save it with leopt.save."
    folder = os.path.relpath(path.parent)
    return f"Fit it again: {'' if folder == os.curdir else f'cd {shlex.quote(folder)} && '}{command}"


def _header(path: Path, line: bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        header = json.loads(line)
        if isinstance(header, dict) and header.get("kind") == "Planner":
            return header
    raise InputError(
        f"{path} is no saved planner, or its start is damaged.",
        hint="leopt fit writes one, and so does leopt.save with a fitted Prescriber.",
    )


def _check_versions(path: Path, header: dict[str, Any], advice: str) -> None:
    versions = header.get("versions")
    if header.get("format") != FORMAT or not isinstance(versions, dict) or "leopt" not in versions:
        raise InputError(
            f"{path} has the format {header.get('format')}, and this leopt reads {FORMAT}.", hint=advice
        )
    found = {name: _version(name) for name in versions}
    if changed := [name for name in versions if found[name] != versions[name]]:
        then = listing(f"{name} {versions[name]}" for name in changed)
        now = listing(f"{name} {found[name]}" if found[name] else f"no {name}" for name in changed)
        raise InputError(f"{path} was saved with {then}, but this program has {now}.", hint=advice)


def _distributions(packages: set[str]) -> set[str]:
    """The installed projects behind these packages. The user's own modules belong to none."""
    names = {_DISTRIBUTIONS.get(package, package) for package in packages}
    unknown = {name for name in names if not _version(name)}
    imported = {name for name in unknown if name in sys.modules and name != "__main__"}
    owners = importlib.metadata.packages_distributions() if imported else {}
    return (names - unknown).union(*(owners.get(name, ()) for name in imported))


@cache
def _build() -> str:
    """Two commits may have one version number, and yet not the same classes."""
    digest = hashlib.sha256()
    for path in sorted(map(str, Path(__file__).parents[1].rglob("*.py"))):
        with open(path, "rb") as file:
            digest.update(file.read().replace(b"\r", b""))
    return digest.hexdigest()[:8]


def _version(name: str) -> str | None:
    if name == "leopt":
        return f"{__version__} (build {_build()})"
    if name == "Python":  # functions are pickled as bytecode, which changes with the minor version
        return "{}.{}".format(*sys.version_info)
    try:
        return importlib.metadata.version(name)
    except (importlib.metadata.PackageNotFoundError, ValueError):
        return None
