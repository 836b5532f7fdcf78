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

    Title lines, empty rows and empty columns are skipped. The header keeps its letter case, and categories
    that differ only in case or a full stop are one. Among numbers, an empty cell, `NA` or `-` is missing.

    A currency or unit, as in `CHF 3.90`, `12 kg` or `21°C`, is left off if the column has only one, and is
    not converted. `15%` is 0.15. Digits with a leading zero, or more than 15 of them, are codes and stay
    text. So do `Store 17`, `INR 350`, and up to ten sizes such as `330ml`.

    `2025-W14` and `2025-Q2` are the first day of that ISO week or quarter. Numbers from 20,000 to 80,000 in a
    column named `date` are a spreadsheet's count of days since 1900. Times with an offset from UTC keep both
    the instant and the local clock: they get a time zone that has those offsets, whose name may not be your
    own, or stay ISO text if no zone has.

    Args:
        path: The file. `.xlsx`, `.xlsm`, `.xlsb`, `.xls` and `.ods` are workbooks, in which a formula gives
            its saved value. `.parquet` and `.pq` are Parquet, in which a named index, or one of dates or
            periods, becomes a column, and a period its start. Any other name is delimited text, also as
            `.gz` or alone in a `.zip`.
        sheet: The sheet of a workbook, which `book.xlsx#Sales` names too. By default it is the only visible
            one with a table.
        text: Columns to keep as they are written.
        encoding: That of a text file, such as `"cp1252"`. The byte-order mark of UTF-8 or UTF-16 overrules
            it, and a one-byte encoding leaves a file in UTF-8 alone.
        separator: The character between cells. By default commas, semicolons, tabs, bars and spaces are
            detected.
        decimal: The decimal mark, `"."` or `","`. By default a value such as `1,250` follows the rest of its
            column, or else the other columns of numbers if they agree. Outside a comma-separated file, a
            column that may hold days or hours, such as `1.3` or `8.30`, settles nothing.
        date_format: The format of dates, as for `strptime`. It is needed where a column fits both the day
            and the month first. ISO dates and a workbook's real dates never need it.

    Returns:
        A row for each row under the header, indexed from 0.

    Raises:
        InputError: With the line or the sheet's row, and the column. It is raised for a number or date with
            two readings, for a word, `(1.5)`, `$5k`, `#DIV/0!` or a second unit among numbers, for a missing
            header, for a stray quote that takes in other rows, and for a row of totals or means.

    Examples:
        >>> from pathlib import Path
        >>> _ = Path("sales.csv").write_text("date;sales\\n30.03.2025;1.204,5\\n31.03.2025;980\\n")
        >>> leopt.read_table("sales.csv")
                date   sales
        0 2025-03-30  1204.5
        1 2025-03-31   980.0
    """
    path = as_path(path, "read_table")
    if decimal not in (None, ".", ",") or (separator is not None and len(separator.encode()) != 1):
        raise InputError("decimal must be '.' or ',', and separator one character.")
    source = path if sheet is None else Path(f"{path}#{sheet}")
    spelling = Spelling(encoding=encoding, separator=separator, decimal=decimal, date_format=date_format)
    table = open_table(source, spelling)
    asked = [text] if isinstance(text, str) else text
    kept = [table.require(name, "text=") for name in asked or []]
    columns = {name: table.cells[name] if name in kept else typed_column(table, name) for name in table.names}
    frame = pd.DataFrame(columns).reset_index(drop=True)
    texts = frame.select_dtypes("string").columns
    return frame.assign(**{name: frame[name].to_numpy(object, na_value=None) for name in texts})


def typed_column(table: Table, name: str) -> pd.Series:
    """As numbers, datetimes or text."""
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
