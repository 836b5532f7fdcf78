"""Finding and naming the three files of an instance."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from leopt.core import InputError, listing
from leopt.formats.text import extension, read_text

LIST = ".smps"
"""The ending of a file that names the other three, a line each, as SCIP reads them."""

_EXTENSIONS = {"core": (".cor", ".core", ".mps"), "time": (".tim", ".time"), "stoch": (".sto", ".stoch")}
_KINDS = {end: kind for kind, ends in _EXTENSIONS.items() for end in ends}
_NAME = re.compile(rf"(.+)({'|'.join(map(re.escape, _KINDS))})(\..+)?")


class Files(NamedTuple):
    core: Path
    time: Path
    stoch: Path


class _Name(NamedTuple):
    """The parts of a name such as `airl.sto.first`, in lower case. Any other file has no `kind`."""

    stem: str = ""
    kind: str = ""
    variant: str = ""


def _parsed(path: Path) -> _Name:
    if found := _NAME.fullmatch(path.name.lower().removesuffix(".gz")):
        return _Name(stem=found[1], kind=_KINDS[found[2]], variant=found[3] or "")
    return _Name()


def find_files(path: Path) -> tuple[Files, list[str]]:
    """The instance that a file or folder names, and a note if that took a guess."""
    if not os.path.exists(path):
        raise InputError(f"There is no file or folder {path}.")
    given = None if path.is_dir() else path
    if given and extension(given) == LIST:
        return _listed(given), []
    if given and not _parsed(given).kind:
        ends = ", ".join([*_KINDS, LIST])
        raise InputError(f"{path} is not an SMPS file: their names end in {ends}, or in those and .gz.")
    folder = path.parent if given else path
    try:
        # Hidden files are an editor's or macOS's shadows of the real ones.
        present = sorted(file for file in folder.iterdir() if not file.name.startswith("."))
    except OSError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    files = Files(*(_choose(kind, folder, present, given) for kind in _EXTENSIONS))
    names = [_parsed(file) for file in files]
    wanted = _parsed(given) if given else _Name()
    has_other_stem = given and any(name.stem != wanted.stem for name in names)
    has_other_variant = any(name.variant not in ("", wanted.variant) for name in names)
    if has_other_stem or has_other_variant:
        return files, [f"Read {listing(file.name for file in files)} as one instance."]
    return files, []


def _choose(kind: str, folder: Path, present: list[Path], given: Path | None) -> Path:
    wanted = _parsed(given) if given else _Name()
    if given and wanted.kind == kind:
        return given
    found = [file for file in present if _parsed(file).kind == kind]
    found = [file for file in found if _parsed(file).stem == wanted.stem] or found
    for variant in (wanted.variant, ""):
        found = [file for file in found if _parsed(file).variant == variant] or found
    if not found:
        raise InputError(f"The folder {folder} has no {kind} file ({', '.join(_EXTENSIONS[kind])}).")
    if len(found) > 1:
        raise InputError(
            f"The folder {folder} has {len(found)} {kind} files: {listing(file.name for file in found)}.",
            hint="Give the path of the one you mean, or give the three files the same name.",
        )
    return found[0]


def _listed(path: Path) -> Files:
    found: dict[str, Path] = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip() or line.startswith("*"):
            continue
        file = path.parent / line.strip()
        kind = _parsed(file).kind
        if not kind or kind in found:
            fault = f"a second {kind} file" if kind else "not the name of a core, time or stoch file"
            raise InputError(f"{line.strip()[:120]!r} is {fault}.", place=f"{path}, line {number}")
        found[kind] = file
    if missing := [kind for kind in _EXTENSIONS if kind not in found]:
        raise InputError(f"{path} names no {missing[0]} file.")
    return Files(**found)


def files_to_write(path: Path) -> Files:
    """The files that `find_files(path)` will find. A path that names none of them is their folder."""
    if path.is_dir() or extension(path) not in (*_KINDS, LIST):
        path /= f"{path.resolve().name.lstrip('.')}.cor"
    packing = path.suffix if path.suffix.lower() == ".gz" else ""
    stem = path.name[: -len(extension(path) + packing)]
    files = {kind: path.with_name(stem + ends[0] + packing) for kind, ends in _EXTENSIONS.items()}
    if extension(path) in _KINDS:
        files[_KINDS[extension(path)]] = path
    return Files(**files)
