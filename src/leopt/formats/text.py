"""Kinds of files, and reading one whole, up to a limit."""

import codecs
import gzip
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, NamedTuple

from leopt.core import Hint, InputError

MAX_BYTES = 500_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
TABLES = (".csv", ".tsv", ".xlsx", *PARQUET)
"""The endings of the tables that leopt writes."""
PLANNER = ".leopt"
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
    if size > MAX_BYTES:
        raise InputError(
            f"{path} holds more than the limit of {MAX_BYTES:,} bytes once it is unpacked.",
            hint="Save only the part that is needed.",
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
            raise InputError(
                f"{path} does not hold exactly one text file.", hint="Unpack it, and name the file."
            )
        check_unpacked(path, members[0].file_size)
        return archive.open(members[0])


def read_text(path: Path, encoding: str = "utf-8", errors: str = "strict", hint: Hint | None = None) -> str:
    """What `read_bytes` gives, with every line ending in `\\n`. A byte-order mark overrules `encoding`."""
    data = read_bytes(path)
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode("utf-8" if _is_utf8_instead(data, encoding) else encoding, errors)
    except LookupError:
        raise InputError(f"{encoding!r} is not the name of a text encoding.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"this is not {encoding} text.", place=f"{path}, line {line}", hint=hint) from None
    if "\r" in text:  # far faster than a replacement that finds nothing
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff")


def _is_utf8_instead(data: bytearray, encoding: str) -> bool:
    """One encoding is given for all of a command's tables, and a code page would garble those in UTF-8.

    A code page's accents are hardly ever valid UTF-8. Two-byte characters, as of GBK, often are.
    """
    if encoding == "utf-8" or data.isascii():
        return False
    is_code_page = len(data.decode(encoding, "replace")) == len(data)
    return is_code_page and data.decode("utf-8", "ignore").encode() == data
