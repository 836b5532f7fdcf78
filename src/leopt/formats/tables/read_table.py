"""Reading a table from a file of any kind."""

import os
from pathlib import Path

import pandas as pd

from leopt.core import InputError, Layout, Option
from leopt.core.files import as_path
from leopt.formats.tables.cells import narrowed
from leopt.formats.tables.csv_files import read_delimited
from leopt.formats.tables.table import Table
from leopt.formats.tables.totals import refuse_totals
from leopt.formats.tables.typed import read_parquet, read_workbook
from leopt.formats.text import PARQUET, WORKBOOKS, Spelling, extension, split_sheet


def open_table(path: Path, spelling: Spelling | None = None, labels: Layout | None = None) -> Table:
    """The rows under the header, without titles and empty rows. `labels` are names that it may hold."""
    spelling = spelling or Spelling()
    labels = labels or Layout()
    file, sheet = split_sheet(path)
    if extension(file) in WORKBOOKS:
        table = read_workbook(file, sheet, spelling, labels)
    elif extension(file) in PARQUET:
        table = read_parquet(file, spelling)
    else:
        table = read_delimited(file, spelling, labels)
    refuse_totals(table)
    return table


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

    Args:
        path: The file. Its name's ending says which kind it is.
        sheet: The sheet of a workbook. By default, the only one with a table.
        text: Columns to keep as they are written.
        encoding: That of a text file without a byte-order mark.
        separator: The character between cells. By default the file shows it, and the next two.
        decimal: The decimal mark, "." or ",".
        date_format: The format of dates, as for `strptime`. ISO dates always fit.

    Returns:
        A row for each row under the header, indexed from 0.

    Raises:
        InputError: For a row of totals, a stray word among numbers, or a number or date with two readings.
    """
    path = as_path(path, "read_table")
    if decimal not in (None, ".", ",") or (separator is not None and len(separator.encode()) != 1):
        raise InputError("decimal must be '.' or ',', and separator one character.")
    source = path if sheet is None else Path(f"{path}#{sheet}")
    spelling = Spelling(encoding=encoding, separator=separator, decimal=decimal, date_format=date_format)
    table = open_table(source, spelling)
    asked = [text] if isinstance(text, str) else text
    kept = [table.require(name, "text=") for name in asked or []]
    columns = {name: table.cells[name] if name in kept else _typed(table, name) for name in table.names}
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
        error.advise("To keep the column as it is written, pass ", Option("text", [name]), ".")
        raise
    # Spellings that differ only in case are one category, under the first of them.
    return texts.groupby(table.categories(name)).transform("first").mask(texts == "")
