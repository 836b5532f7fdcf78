"""Tables whose cells have types: workbooks, Parquet files and DataFrames."""

import io
import zipfile
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from leopt.core import InputError, Layout, listing
from leopt.formats.tables.cells import TEXT, UNNAMED, column_kind, is_nameless
from leopt.formats.tables.grid import SAMPLE, check_cells, find_table, tidy
from leopt.formats.tables.table import Origin, Table
from leopt.formats.text import Spelling, check_unpacked, read_bytes

_NUMBERS = (float, int, Decimal, np.integer, np.floating)


def read_workbook(path: Path, sheet: str | None, spelling: Spelling, labels: Layout) -> Table:
    """The named sheet, or else the only one that can be meant."""
    stream = io.BytesIO(read_bytes(path))
    try:
        if zipfile.is_zipfile(stream):
            check_unpacked(path, sum(part.file_size for part in zipfile.ZipFile(stream).infolist()))
        stream.seek(0)
        book = CalamineWorkbook.from_filelike(stream)
        names = _sheet_names(path, book, sheet)
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        for name, one in sheets.items():
            check_cells(f"{path}#{name}", *np.add(one.end or (0, 0), 1).tolist())
        rows = {
            name: one.to_python(skip_empty_area=False, preserve_errors=True) for name, one in sheets.items()
        }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}.") from None
    # Notes and a cover are text in one column, or have no column that the model names.
    names = [name for name in rows if len(rows[name]) > 1] or names[:1]
    names = [name for name in names if not _is_prose(rows[name])] or names
    names = [name for name in names if _names_any(rows[name], labels)] or names
    if len(names) > 1:
        raise InputError(
            f"{path} has tables on the sheets {listing(map(repr, names), 20)}.",
            hint=f"Name one after the file, as in '{path}#{names[0]}'.",
        )
    cells, stored = _as_cells(pd.DataFrame(rows[names[0]], dtype=object))
    origin = Origin(f"{path}#{names[0]}" if len(book.sheet_names) > 1 else str(path), "row")
    return find_table(origin, cells, spelling, labels, stored)


def _sheet_names(path: Path, book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [one for one in book.sheets_metadata if one.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        found = [one.name for one in sheets if one.visible == SheetVisibleEnum.Visible]
    else:
        found = [one.name for one in sheets if tidy(one.name).casefold() == tidy(wanted).casefold()]
    if not found:
        asked = "visible sheet" if wanted is None else f"sheet {wanted!r}"
        raise InputError(f"{path} has no {asked}. It has: {listing(map(repr, book.sheet_names), 20)}.")
    return found


def _is_prose(rows: list[list[Any]]) -> bool:
    return all(len(row) - row.count("") <= 1 and all(isinstance(cell, str) for cell in row) for row in rows)


def _names_any(rows: list[list[Any]], labels: Layout) -> bool:
    """Whether a row near the top could be the header of the model's entries."""
    found = ({labels.find(_text(cell)) for cell in row} - {None} for row in rows[:SAMPLE])
    return any(len(entries) >= min(2, max(1, labels.size)) for entries in found)


def read_parquet(path: Path, spelling: Spelling) -> Table:
    from pyarrow.parquet import ParquetFile

    pa.array(pd.array([], "period[D]"))  # Arrow learns of periods only now, and would read them as counts
    try:
        file = ParquetFile(pa.BufferReader(read_bytes(path)))
        about = file.metadata
        batches = []
        size = 0
        check_cells(path, about.num_rows, about.num_columns)
        check_unpacked(path, sum(about.row_group(one).total_byte_size for one in range(about.num_row_groups)))
        for batch in file.iter_batches(4096):  # repeated values take more room than the file states
            batches.append(batch)
            size += batch.nbytes
            check_unpacked(path, size)
        frame = pa.Table.from_batches(batches, file.schema_arrow).to_pandas(integer_object_nulls=True)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None
    if not any(frame.index.names) and _holds_dates(frame.index):
        frame = frame.rename_axis([UNNAMED, *frame.index.names[1:]])
    return from_frame(frame, str(path), spelling)


def _holds_dates(index: pd.Index) -> bool:
    levels = (index[:SAMPLE].get_level_values(level) for level in range(index.nlevels))
    return any(column_kind(pd.Series(list(map(_text, level)), dtype=TEXT)) == "date" for level in levels)


def from_frame(frame: pd.DataFrame, name: str, spelling: Spelling) -> Table:
    """So that a DataFrame is read, and refused, as a file is. Its first row is row 1."""
    if any(frame.index.names):
        levels = [level for level, own in enumerate(frame.index.names) if own not in frame.columns]
        frame = frame.reset_index(levels) if levels else frame
    names = pd.Index([tidy(str(one)) for one in frame.columns])
    if not names.is_unique:
        raise InputError(f"{name} has more than one column named {names[names.duplicated()][0]!r}.")
    if len(names) and is_nameless(names[0]) and UNNAMED not in names:
        names = pd.Index([UNNAMED, *names[1:]])
    cells, stored = _as_cells(frame.set_axis(names, axis=1))
    filled = (cells != "").any(axis=1)
    if not filled.any():
        raise InputError(f"{name} has no rows.")
    return Table(Origin(name, "row"), cells[filled], spelling, stored[filled])


def _as_cells(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `cells` and `stored` of a `Table`, with rows counted from 1."""
    texts = {}
    numbers = {}
    for name, values in frame.items():
        texts[name], numbers[name] = _column(values)
    rows = pd.RangeIndex(1, len(frame) + 1)
    return pd.DataFrame(texts, rows), pd.DataFrame(numbers, rows)


def _column(values: pd.Series) -> tuple[Any, np.ndarray]:
    """The text of each cell, and its value if it is a number."""
    if values.dtype.kind in "iuf":
        texts = pd.array(pa.array(values).cast(pa.string()), TEXT).fillna("")
        return texts, values.to_numpy(np.float64, na_value=np.nan)
    numbers = np.full(len(values), np.nan)
    if values.dtype != object:
        codes, distinct = pd.factorize(values)
        return pd.array([*map(_text, distinct), ""], TEXT)[codes], numbers
    cells = values.to_numpy()
    is_number = np.array([isinstance(cell, _NUMBERS) and not isinstance(cell, bool) for cell in cells], bool)
    numbers[is_number] = cells[is_number]
    return pd.array(list(map(_text, cells)), TEXT), numbers


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, float):
        return "" if cell != cell else str(cell).removesuffix(".0")
    if isinstance(cell, pd.Period):
        return _text(cell.start_time)
    if isinstance(cell, list | tuple | set | np.ndarray):
        return ", ".join(map(str, cell))
    return "" if pd.isna(cell) else str(cell).removesuffix(" 00:00:00")
