"""Reading a table from a file of any kind."""

import os
import re
from pathlib import Path

import pandas as pd

from leopt.core import InputError, Layout
from leopt.formats.tables.cells import narrowed
from leopt.formats.tables.csv_files import read_delimited
from leopt.formats.tables.table import Table
from leopt.formats.tables.typed import read_parquet, read_workbook
from leopt.formats.text import PARQUET, WORKBOOKS, Spelling, as_path, extension, split_sheet

_OPTION = re.compile(r"--(encoding|decimal|date-format) ('[^']*'|[-\w%./]*\w)")


def open_table(path: Path, spelling: Spelling | None = None, labels: Layout | None = None) -> Table:
    """The rows under the header, without titles and empty rows. `labels` are names that it may hold."""
    spelling = spelling or Spelling()
    labels = labels or Layout()
    file, sheet = split_sheet(path)
    if extension(file) in WORKBOOKS:
        return read_workbook(file, sheet, spelling, labels)
    if extension(file) in PARQUET:
        return read_parquet(file, spelling)
    return read_delimited(file, spelling, labels)


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    text: str | list[str] | None = None,
    encoding: str = "utf-8",
    separator: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel or Parquet file as the commands do, into numbers, datetimes and text.

    A stray word among numbers, or a number or date with two readings, is an `InputError` that names its
    row. The columns in `text` stay as they are written. What is None is worked out from the file.
    """
    path = as_path(path, "read_table")
    if decimal not in (None, ".", ",") or (separator is not None and len(separator.encode()) != 1):
        raise InputError("decimal must be '.' or ',', and separator one character.")
    try:
        source = path if sheet is None else Path(f"{path}#{sheet}")
        table = open_table(source, Spelling(encoding, separator, decimal, date_format))
        kept = [table.require(name, "text=") for name in ([text] if isinstance(text, str) else text or [])]
        columns = {name: table.cells[name] if name in kept else _typed(table, name) for name in table.names}
    except InputError as error:
        raise InputError(_OPTION.sub(_as_argument, str(error))) from None
    frame = pd.DataFrame(columns).reset_index(drop=True)
    texts = frame.select_dtypes("string").columns
    return frame.assign(**{name: frame[name].to_numpy(object, na_value=None) for name in texts})


def _typed(table: Table, name: str) -> pd.Series:
    kind = table.kind(name)
    texts = table.cells[name]
    try:
        if kind == "date":
            return table.times(name, local=True, gaps=True)
        if kind != "category":
            return narrowed(table.numbers([name], gaps=True)[name])
    except InputError as error:
        raise InputError(f"{error} To keep the column as it is written, pass text=[{name!r}].") from None
    # Spellings that differ only in case are one category, under the first of them.
    return texts.groupby(table.categories(name)).transform("first").mask(texts == "")


def _as_argument(option: re.Match[str]) -> str:
    return f"{option[1].replace('-', '_')}={option[2].strip(chr(39))!r}"
