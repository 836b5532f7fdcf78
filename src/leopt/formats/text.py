"""Reading whole files up to a limit, and writing them atomically."""

import codecs
import gzip
import io
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from leopt.core import InputError

MOST_BYTES = 500_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".xlsx", *PARQUET)
"""The endings of the tables that leopt writes."""
_NEVER_WRITTEN = (*WORKBOOKS[1:], ".feather", ".zip", ".py")
_CHUNK = 1 << 22
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}


class Spelling(NamedTuple):
    """How a table is written. What is None is worked out from the file."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None


def extension(path: Path) -> str:
    """In lower case, and without any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """The file and the sheet that `book.xlsx#Sales` names."""
    found = re.fullmatch(
        rf"(.*?\.(?:{'|'.join(end[1:] for end in WORKBOOKS)}))#(.+)", path.name, re.IGNORECASE
    )
    return (path.with_name(found[1]), found[2]) if found and not os.path.exists(path) else (path, None)


def check_unpacked(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MOST_BYTES:,} bytes once it is unpacked. "
            "Save only the part that is needed."
        )


def read_bytes(path: Path) -> bytearray:
    """A plain or gzipped file, or the one file in a `.zip`."""
    data = bytearray()
    try:
        with _unpacking(path) as stream:
            while chunk := stream.read(_CHUNK):
                data += chunk
                check_unpacked(path, len(data))
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None
    return data


def _unpacking(path: Path) -> IO[bytes] | gzip.GzipFile:
    if path.suffix.lower() == ".gz":
        return gzip.open(path)
    if path.suffix.lower() != ".zip":
        check_unpacked(path, path.stat().st_size)
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        # macOS adds hidden files of its own.
        members = [
            one for one in archive.infolist() if not (one.is_dir() or Path(one.filename).name[0] == ".")
        ]
        if len(members) != 1 or extension(Path(members[0].filename)) in (*WORKBOOKS, *PARQUET):
            raise InputError(f"{path} does not hold exactly one text file. Unpack it, and name the file.")
        check_unpacked(path, members[0].file_size)
        return archive.open(members[0])


def read_text(path: Path, encoding: str = "utf-8", errors: str = "strict") -> str:
    """What `read_bytes` gives, with every line ending in `\\n`. A byte-order mark overrules `encoding`."""
    data = read_bytes(path)
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(encoding, errors)
    except LookupError:
        raise InputError(f"{encoding!r} is not the name of a text encoding.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}, line {line}: this is not {encoding} text. Save it as UTF-8, or name a table's "
            "encoding, such as --encoding cp1252 for Excel on Western Windows."
        ) from None
    if "\r" in text:  # far faster than a replacement that finds nothing
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff")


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
        raise InputError(f"Cannot write {path}: this is not saved as {extension(path)}.{advice}")


def _refuse_input(path: Path, inputs: Iterable[Path | None]) -> None:
    sources = (split_sheet(source)[0] for source in inputs if source)
    if any(os.path.exists(source) and path.samefile(source) for source in sources):
        raise InputError(f"{path} is an input, so it will not be overwritten. Choose another name.")


def check_distinct(one: Path | None, other: Path | None, options: str) -> None:
    if one and other and _target(one) == _target(other):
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
    drafts = {path: _target(path).with_name(f".leopt-{os.urandom(6).hex()}.tmp") for path in files}
    try:
        try:
            for path, draft in drafts.items():
                _write_draft(draft, files[path], path.suffix.lower() == ".gz")
                if path.exists():
                    draft.chmod(path.stat().st_mode)
            for path, draft in drafts.items():
                draft.replace(_target(path))
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _write_draft(draft: Path, pieces: Iterable[bytes], compress: bool) -> None:
    with draft.open("xb") as file:
        with gzip.GzipFile("", "wb", 6, file) if compress else nullcontext(file) as stream:
            for piece in pieces:
                stream.write(piece)
        file.flush()
        os.fsync(file.fileno())
