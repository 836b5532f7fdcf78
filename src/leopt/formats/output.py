"""Which names an output may take, and writing text and plots under them."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from leopt.core import InputError
from leopt.core.files import check_writable, real_path, write_files
from leopt.formats.text import PLANNER, TABLES, WORKBOOKS, extension, split_sheet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PIECES_PER_WRITE = 10_000  # enough to make a call's cost vanish, and few enough to take little memory
_NEVER_WRITTEN = (*WORKBOOKS[1:], ".feather", ".zip", ".py", PLANNER)


def check_output(path: Path | None, inputs: Iterable[Path | None], tables: bool = False) -> None:
    """Refuse an output path that cannot be written or would replace an input, before the work is done.

    Only what can be one of the `tables` may have a table's name.
    """
    if path is None:
        return
    if os.path.exists(path):
        _refuse_input(path, inputs)
    check_writable(path)
    if split_sheet(path)[1]:
        raise InputError(f"Cannot write {path}: leopt writes a whole workbook, not one sheet of it.")
    if extension(path) in _NEVER_WRITTEN or (extension(path) in TABLES and not tables):
        hint = "Name a .csv, .tsv, .xlsx, .parquet or .json file." if tables else None
        raise InputError(f"Cannot write {path}: this output is not saved as {extension(path)}.", hint=hint)


def _refuse_input(path: Path, inputs: Iterable[Path | None]) -> None:
    sources = (split_sheet(source)[0] for source in inputs if source)
    if any(os.path.exists(source) and path.samefile(source) for source in sources):
        raise InputError(f"{path} is an input, so it will not be overwritten. Choose another name.")


def check_distinct(one: Path, other: Path, options: str) -> None:
    if real_path(one) == real_path(other):
        raise InputError(f"{options} both name {one}. Give each its own file.")


def check_page(path: Path | None, inputs: Iterable[Path | None]) -> None:
    """As `check_output`. A page replaces only another page, so a slip cannot cost a table or a model."""
    if path and os.path.exists(path) and extension(path) not in (".html", ".htm"):
        _refuse_input(path, inputs)
        raise InputError(
            f"{path} exists and is not a page, so it will not be overwritten. Name a .html file."
        )
    check_output(path, inputs)


def check_planner_output(path: Path, inputs: Iterable[Path | None]) -> None:
    """As `check_output`. Its name has an ending of its own, so a slip cannot cost a table or a model."""
    if os.path.exists(path):
        _refuse_input(path, inputs)
    if path.suffix.lower() != PLANNER:
        raise InputError(f"Cannot write {path}: a planner's name ends in {PLANNER}.")
    check_writable(path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8, so that a reader finds the old file or the whole new one."""
    write_texts({path: [text]})


def write_bytes(path: Path, data: bytes) -> None:
    write_files({path: [data]})


def write_plot(path: Path, figure: "Figure") -> None:
    """Save a matplotlib figure in the format of the name's ending."""
    drawing = io.BytesIO()
    figure.savefig(drawing, format=extension(path)[1:] or "png")
    write_bytes(path, drawing.getvalue())


def write_texts(files: Mapping[Path, Iterable[str]]) -> None:
    """Write each file from its pieces. None takes its place until all are complete."""
    write_files({path: _encoded(iter(pieces)) for path, pieces in files.items()})


def _encoded(pieces: Iterator[str]) -> Iterator[bytes]:
    while batch := list(islice(pieces, _PIECES_PER_WRITE)):
        yield "".join(batch).encode()
