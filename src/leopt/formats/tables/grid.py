"""Finding the table in a grid of cells: its header, below any title, and its rows."""

import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leopt.core import Booleans, InputError, Layout, listing
from leopt.formats.tables.cells import UNNAMED, is_nameless, kind_of
from leopt.formats.tables.table import Origin, Table
from leopt.formats.text import Spelling

SAMPLE = 60
"""The lines that show how a file is laid out: enough to outnumber any title."""
_LONGEST_TITLE = 12
MAX_CELLS = 100_000_000


def check_cells(name: object, rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{name} has {rows:,} rows of up to {columns:,} columns, past the limit of {MAX_CELLS:,} cells.",
            hint="Save only the rows and columns that are needed.",
        )


def find_table(
    origin: Origin,
    cells: pd.DataFrame,
    spelling: Spelling,
    labels: Layout,
    stored: pd.DataFrame | None = None,
) -> Table:
    """The rows under the header. `cells` and `stored` are as in a `Table`, but hold the whole sheet.

    A header of numbers is taken for a missing one, unless they are the model's `labels`.
    """
    filled = np.zeros(cells.shape, bool, "F")
    for position, (_, texts) in enumerate(cells.items()):
        filled[:, position] = pc.binary_length(pa.array(texts))
    rows = np.flatnonzero(filled.any(axis=1))
    if not rows.size:
        raise InputError(f"{origin.name} is empty.")
    line = _header_line(cells.iloc[rows[:SAMPLE]], filled[rows[:SAMPLE]])
    rows = rows[cells.index[rows] >= line]
    if len(rows) == 1:
        raise InputError(f"{origin.name} has a header but no rows.")
    used = filled[rows[0] :].any(axis=0)
    header = cells.iloc[rows[0]][used]
    has_no_gap = rows[-1] - rows[1] == len(rows) - 2  # a slice copies nothing
    cells = cells.iloc[slice(rows[1], rows[-1] + 1) if has_no_gap else rows[1:]]
    cells = cells if used.all() else cells.loc[:, used]
    cells.columns = _names(origin, header, cells, labels)
    if stored is not None:
        stored = stored.loc[cells.index, used].set_axis(cells.columns, axis=1)
    return Table(origin, cells, spelling, stored)


def tidy(name: str) -> str:
    """A column's name with single spaces, and its accents as a keyboard types them."""
    return unicodedata.normalize("NFC", " ".join(name.split()))


def _header_line(cells: pd.DataFrame, filled: Booleans) -> int:
    """A title stops short of the columns that most rows reach."""
    reach = [len(row) - int(row[::-1].argmax()) for row in filled]
    usual = max(Counter(reach).items(), key=lambda item: item[::-1])[0]
    first = next(row for row, own in enumerate(reach) if own >= usual)
    # A title as wide as the table: words and no number, then an empty row, then names above numbers.
    kinds = [[kind_of(text) for text in row if text] for row in cells.head(_LONGEST_TITLE).to_numpy()]
    for row in range(1, len(kinds) - 1):
        if "number" in kinds[row - 1] or kinds[row - 1][0] != "category":
            break
        is_apart = cells.index[row] > cells.index[row - 1] + 1
        is_header = reach[row] >= usual and set(kinds[row]) == {"category"}
        if is_apart and is_header and "number" in kinds[row + 1]:
            return int(cells.index[row])
    # Rows that hold numbers are data. Then the header above them is too short, which `_names` reports.
    holds_numbers = any(kind_of(text) in ("number", "date") for text in cells.iloc[first])
    return int(cells.index[first - 1 if first and holds_numbers and reach[first - 1] > 1 else first])


def _names(origin: Origin, header: pd.Series, cells: pd.DataFrame, labels: Layout) -> list[str]:
    place = origin.at(header.name)
    names = list(map(tidy, header))
    if is_nameless(names[0]):
        names[0] = UNNAMED
    if "" in names:
        column = cells.iloc[:, names.index("")]
        line = column.index[column != ""][0]
        raise InputError(
            f"{column[line][:60]!r} stands in a column that has no name on {origin.unit} {header.name}.",
            place=origin.at(line),
            hint="Name the column, or quote a value that holds the separator.",
        )
    own = [name for name in names if name != UNNAMED]
    counts_columns = len(names) > 1 and own == [str(number) for number in range(len(own))]
    if not counts_columns and all(kind_of(name) != "category" and labels.find(name) is None for name in own):
        raise InputError(
            f"expected column names, but found {listing(own)}.", place=place, hint="Add a header."
        )
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listing(map(repr, repeated))}.", place=place)
    return names
