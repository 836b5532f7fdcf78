"""Tables with a row for each series and a column for each date."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from leopt.core import InputError, listing
from leopt.formats.tables.cells import TEXT, are_missing, is_compact_date, kind_of
from leopt.formats.tables.dates import serial_dates
from leopt.formats.tables.table import Table

FEW_DATES = 3  # fewer columns with the names of dates may be anything


def date_columns(table: Table) -> list[str]:
    """The columns whose names are dates."""
    return [name for name in table.names if kind_of(name) == "date" or is_compact_date(name)]


def refuse_serial_header(table: Table) -> None:
    """A spreadsheet's counts of days look just like product codes, so they are never read as dates."""
    names = [name for name in table.names if name.removesuffix(".0").isdecimal()]
    dates = serial_dates(pd.Series(list(map(float, names)))) if len(names) >= FEW_DATES else None
    if dates is not None:
        raise InputError(
            f"{table.path} has the columns {listing(names, 3)}, which look like dates that a spreadsheet "
            f"wrote as numbers: {names[0]} would be {dates[0]:%Y-%m-%d}.",
            hint="If so, format the header as dates and save it again.",
        )


def leading_columns(table: Table) -> list[str]:
    """Those before the first date, which describe the series. Any after it may sum the dates up."""
    return table.names[: table.names.index(date_columns(table)[0])]


def identifying_columns(table: Table) -> list[str]:
    """As many of the leading columns as it takes to tell the rows apart."""
    leading = leading_columns(table)
    if not leading:
        raise InputError(f"{table.path} has a column for each date, but none before them to name each row.")
    names = leading[1:] if len(leading) > 1 and table.is_row_number(leading[0]) else leading
    counts = range(1, len(names))
    return names[: next((n for n in counts if not table.cells[names[:n]].duplicated().any()), len(names))]


def require_distinct(table: Table, keys: Sequence[str], is_repeated: np.ndarray) -> None:
    """Refuse the first row whose keys an earlier one has."""
    if is_repeated.any():
        row = table.cells.iloc[is_repeated.argmax()]
        raise InputError(
            f"an earlier row also has {' and '.join(f'{name} {row[name]!r}' for name in keys)}.",
            place=table.origin.at(row.name),
            hint="This table takes one row for each series.",
        )


def lengthened(table: Table, keys: Sequence[str], time: str, value: str) -> Table:
    """A row for each cell under a date that is not empty, with the columns `time`, `keys` and `value`."""
    require_distinct(table, keys, table.cells[list(keys)].duplicated().to_numpy())
    dates = date_columns(table)
    texts = pd.concat([table.cells[name] for name in dates], ignore_index=True)
    filled = np.flatnonzero(~are_missing(texts))
    if not filled.size:
        raise InputError(f"{table.path} has no value under any of its dates.")
    date, row = np.divmod(filled, len(table))
    index = pd.Index(table.cells.index.to_numpy()[row] * len(dates) + date)
    columns = {name: table.cells[name].array.take(row) for name in keys}
    cells = pd.DataFrame({time: pd.array(dates, TEXT).take(date), **columns, value: texts.array.take(filled)})
    stored = None
    if table.stored is not None:
        numbers = {name: table.stored[name].to_numpy()[row] for name in keys}
        numbers[value] = table.stored[dates].to_numpy()[row, date]
        stored = pd.DataFrame(numbers, index).reindex(columns=cells.columns)
    origin = replace(table.origin, dates=tuple(dates), keys=tuple(keys))
    return Table(origin, cells.set_axis(index), table.spelling, stored)
