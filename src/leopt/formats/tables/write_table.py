"""Writing a table, so that it reads back unchanged and no text in it is a formula."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import InputError
from leopt.formats.output import write_bytes
from leopt.formats.tables.cells import FORMULA
from leopt.formats.tables.csv_files import SEPARATORS
from leopt.formats.text import PARQUET, extension

_SHEET = 1_048_575, 16_384  # Excel's rows under a header, and its columns


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write CSV, or what the name's ending asks for: `.tsv`, `.xlsx` or `.parquet`. The index is left out."""
    frame = frame.rename(columns=str)
    ending = extension(path)
    if ending in PARQUET:
        if not frame.columns.is_unique:
            name = frame.columns[frame.columns.duplicated()][0]
            raise InputError(f"Cannot write {path}: two columns are named {name!r}.", hint="Use .csv.")
        data = frame.to_parquet(index=False)
    elif ending == ".xlsx":
        data = _workbook(path, frame)
    else:
        text = _delimited(frame, "\t" if ending == ".tsv" else ",")
        # Without the mark, Excel would misread accents, and so would a command with --encoding.
        data = text.encode("ascii" if text.isascii() else "utf-8-sig")
    write_bytes(path, data)


def _delimited(frame: pd.DataFrame, separator: str) -> str:
    """Text that a spreadsheet would run gets a leading apostrophe."""

    def spelled(cell: Any) -> Any:
        if isinstance(cell, float):
            return _Unambiguous(cell)
        return f"'{cell}" if isinstance(cell, str) and re.match(FORMULA, cell) else cell

    rows = [list(map(spelled, row)) for row in _rows(frame)]
    # A spreadsheet that splits at another separator would find a formula inside unquoted text.
    splits = any(
        isinstance(cell, str) and re.search(f"[{SEPARATORS}\r]", cell) for row in rows for cell in row
    )
    text = io.StringIO()
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    csv.writer(text, delimiter=separator, lineterminator="\n", quoting=quoting).writerows(rows)
    return text.getvalue()


def _workbook(path: Path, frame: pd.DataFrame) -> bytes:
    from xlsxwriter import Workbook

    if np.greater(frame.shape, _SHEET).any():
        raise InputError(
            f"Cannot write {path}: a sheet holds {_SHEET[0]:,} rows of {_SHEET[1]:,} columns.",
            hint="Use .csv.",
        )
    stream = io.BytesIO()
    with Workbook(stream, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(_rows(frame)):
            for column, cell in enumerate(cells):
                if isinstance(cell, bool):
                    sheet.write_boolean(row, column, cell)
                elif isinstance(cell, int | float) and np.isfinite(cell):
                    sheet.write_number(row, column, _Unambiguous(cell))
                elif cell is not None:
                    sheet.write_string(row, column, str(cell))  # unlike `write`, it makes no formula or link
        sheet.set_column(0, frame.shape[1], 14)
        sheet.freeze_panes(1, 0)
    return stream.getvalue()


def _rows(frame: pd.DataFrame) -> list[list[Any]]:
    """The header and the rows as Python objects, with None for what is missing."""
    return [list(frame.columns), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


class _Unambiguous(float):
    """Written with every digit, where XlsxWriter keeps 16, and never as 1.125, which may be 1125."""

    def __repr__(self, *_: str) -> str:
        text = float.__repr__(self)
        return text + "0" if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text) else text

    __format__ = __str__ = __repr__
