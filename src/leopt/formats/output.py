"""Writing files atomically, and never over an input."""

import gzip
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

from leopt.core import InputError
from leopt.formats.drafts import Draft
from leopt.formats.text import TABLES, WORKBOOKS, extension, split_sheet

CHECKPOINT_START = re.compile(r'{"format": \d+, "checkpoint":')
_NEVER_WRITTEN = (*WORKBOOKS[1:], ".feather", ".zip", ".py")


def check_output(path: Path | None, inputs: Iterable[Path | None], tables: bool = False) -> None:
    """Refuse an output path that cannot be written or would replace an input, before the work is done.

    Only what can be one of the `tables` may have a table's name.
    """
    if path is None:
        return
    if os.path.exists(path):
        _refuse_input(path, inputs)
        for stream in (1, 2):  # /dev/stdout leads to the file behind it, which a write would replace
            with suppress(OSError):
                if os.path.samestat(path.stat(), os.fstat(stream)):
                    raise InputError(f"Cannot write {path}: leopt prints there. Use --json, or name a file.")
        if not path.is_file():
            raise InputError(f"Cannot write {path}: it is a folder or a device, not a file.")
    if not os.path.isdir(path.parent):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not all(os.access(one, os.W_OK) for one in (_target(path).parent, *[path] * path.exists())):
        raise InputError(f"Cannot write {path}: it or its folder is read-only.")
    if split_sheet(path)[1]:
        raise InputError(f"Cannot write {path}: leopt writes a whole workbook, not one sheet of it.")
    if extension(path) in _NEVER_WRITTEN or (extension(path) in TABLES and not tables):
        advice = " Name a .csv, .tsv, .xlsx, .parquet or .json file." * tables
        raise InputError(f"Cannot write {path}: this output is not saved as {extension(path)}.{advice}")


def _refuse_input(path: Path, inputs: Iterable[Path | None]) -> None:
    sources = (split_sheet(source)[0] for source in inputs if source)
    if any(os.path.exists(source) and path.samefile(source) for source in sources):
        raise InputError(f"{path} is an input, so it will not be overwritten. Choose another name.")


def refuse_checkpoint(path: Path) -> None:
    """A checkpoint may hold hours of work, so no other output replaces one."""
    with suppress(OSError), path.open("rb") as file:
        if CHECKPOINT_START.match(file.read(64).decode("latin-1")):
            raise InputError(f"{path} is a checkpoint, so it will not be overwritten. Choose another name.")


def check_distinct(one: Path, other: Path, options: str) -> None:
    if _target(one) == _target(other):
        raise InputError(f"{options} both name {one}. Give each its own file.")


def _target(path: Path) -> Path:
    """Where a write lands: a symbolic link stays, and the file behind it is replaced."""
    return Path(os.path.realpath(path))


def check_page(path: Path | None, inputs: Iterable[Path | None]) -> None:
    """As `check_output`. A page replaces only another page, so a slip cannot cost a table or a model."""
    if path and os.path.exists(path) and extension(path) not in (".html", ".htm"):
        _refuse_input(path, inputs)
        raise InputError(
            f"{path} exists and is not a page, so it will not be overwritten. Name a .html file."
        )
    check_output(path, inputs)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, so that a reader finds the old file or the whole new one."""
    write_texts({path: [text]})


def write_bytes(path: Path, data: bytes) -> None:
    _write_files({path: [data]})


def write_plot(path: Path, figure: Any) -> None:
    """Save a matplotlib figure in the format of the name's ending."""
    drawing = io.BytesIO()
    figure.savefig(drawing, format=extension(path)[1:] or "png")
    write_bytes(path, drawing.getvalue())


def write_texts(files: Mapping[Path, Iterable[str]]) -> None:
    """Write each file from its pieces. None takes its place until all are complete."""
    _write_files({path: _encoded(iter(pieces)) for path, pieces in files.items()})


def _encoded(pieces: Iterator[str]) -> Iterator[bytes]:
    while batch := list(islice(pieces, 10_000)):
        yield "".join(batch).encode()


def _write_files(files: Mapping[Path, Iterable[bytes]]) -> None:
    try:
        with ExitStack() as stack:
            drafts = {}
            for path, pieces in files.items():
                drafts[path] = stack.enter_context(closing(Draft(_target(path))))
                _fill(drafts[path].file, pieces, compress=path.suffix.lower() == ".gz")
                drafts[path].finish()
            for path in files:
                drafts[path].publish()
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _fill(file: IO[bytes], pieces: Iterable[bytes], compress: bool) -> None:
    with gzip.GzipFile("", "wb", 6, file) if compress else nullcontext(file) as stream:
        for piece in pieces:
            stream.write(piece)
