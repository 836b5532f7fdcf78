"""Finding a table in a text file, and writing one."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from leopt.core import InputError, Layout, listing
from leopt.formats.tables.cells import is_missing, kind_of, readings
from leopt.formats.tables.table import UNNAMED, Table
from leopt.formats.text import BINARY_TABLES, Spelling, extension, read_text, write_text

_SEPARATORS = "\t;|,"  # the comma comes last because it may be the decimal mark
_NO_SEPARATOR = "\x1f"
_SAMPLE = 60
_SUMMARY = re.compile(r"(?:(?:grand |sub-?)?totals?|sum|average)(?: ?:)?", re.IGNORECASE)
_FORMULA = r"'*\s*[-=+@]"


def read_table(path: Path, spelling: Spelling | None = None, labels: Layout | None = None) -> Table:
    """The rows under the header, without titles and empty rows.

    A header of numbers is taken for a missing one, unless they are the model's `labels`.
    """
    spelling = spelling or Spelling()
    if path.suffix.lower() in BINARY_TABLES:
        raise InputError(f"{path} is not a text table. Save it as CSV.")
    text = read_text(path, spelling.encoding)
    if "\0" in text:
        raise InputError(
            f"{path} is not {spelling.encoding} text. If it is UTF-16, pass --encoding utf-16-le."
        )
    separator = spelling.separator or _sniff(text)
    cells = _cells(path, text, separator)
    line = _header_line(cells)
    header, cells = cells.loc[line], cells.loc[line + 1 :]
    if cells.empty:
        raise InputError(f"{path} has a header but no rows.")
    used = (header != "") | (cells != "").any()
    header, cells = header[used], cells.loc[:, used]
    cells.columns = _names(path, header, cells, labels or Layout())
    if _ends_in_totals(cells):
        raise InputError(f"{path}, line {cells.index[-1]}: this looks like a row of totals. Remove it.")
    return Table(path, cells, spelling._replace(separator=separator))


def _ends_in_totals(cells: pd.DataFrame) -> bool:
    """Whether the last row has a label such as Total, or else sums the rows above in place of any label."""
    above, last = cells.iloc[:-1], cells.iloc[-1]
    is_partial = any((above[name] != "").all() for name in last.index[last == ""])
    # Such a word may also be a category: then it repeats, or its row is complete.
    labels = last if is_partial else last.iloc[:1]
    if any(_SUMMARY.fullmatch(text) and (above[name] != text).all() for name, text in labels.items()):
        return True
    if len(above) < 3 or not is_partial:
        return False
    sums = 0
    for name, text in last[last != ""].items():
        counts = above[name].value_counts()
        numbers = [{".": 0.0, ",": 0.0} if is_missing(one) else readings(one) for one in counts.index]
        sums += any(
            total != 0 and np.isclose(np.dot([one.get(mark, np.nan) for one in numbers], counts), total)
            for mark, total in readings(text).items()
        )
    return sums > (last != "").sum() / 2


def _sniff(text: str) -> str:
    lines = list(islice((line[:10_000] for line in io.StringIO(text) if line.strip()), _SAMPLE))
    body = lines[max(0, min(len(lines) // 2, len(lines) - 2)) :]  # below any title
    if len(lines) > 1 and not re.search(f"[{_SEPARATORS}]", lines[0]):
        # Under a lone name, 1,5 is one number. Under a title there would be a header.
        with_commas = [line.strip() for line in lines[1:]]
        if all(kind_of(line.strip('"')) in ("number", "empty") for line in with_commas):
            return _NO_SEPARATOR
    # If the first line has as many commas as the rows, a separator that it lacks is part of their text.
    header = "".join(lines[:1])
    commas_agree = all(line.count(",") == header.count(",") for line in body)
    for separator in sorted(_SEPARATORS, key=lambda one: commas_agree and one not in header):
        if sum(separator in line for line in body) > len(body) / 2:
            with suppress(csv.Error):
                return csv.Sniffer().sniff("".join(body), separator).delimiter
    # Rows of unequal length defeat the sniffer.
    return max(reversed(_SEPARATORS), key=lambda one: sum(one in line for line in lines))


def _cells(path: Path, text: str, separator: str) -> pd.DataFrame:
    """Every row that holds anything, indexed by its line as a spreadsheet counts."""
    width = 1 + max(line.count(separator) for line in text.split("\n"))
    try:
        cells = pd.read_csv(
            io.StringIO(separator * (width - 1) + " \n" + text),  # pandas takes the width from the first line
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
        )
    except pd.errors.ParserError as error:
        raise InputError(f"Cannot read {path}. Is a quote left open? {str(error).strip()}") from None
    cells = cells.fillna("").apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    if cells.empty:
        raise InputError(f"{path} is empty.")
    if '"' in text:
        _check_quotes(path, cells, separator)
    return cells


def _check_quotes(path: Path, cells: pd.DataFrame, separator: str) -> None:
    """Two stray quotes make one cell of the rows between them, and those would go missing."""
    width = int((cells.head(_SAMPLE) != "").sum(axis=1).median())
    for _, column in cells.items():
        for line, text in column[column.str.contains("\n", regex=False)].items():
            rows = [row.split(separator) for row in text.split("\n")[1:]]
            if any(len(row) >= width and {"number", "date"} & set(map(kind_of, row)) for row in rows):
                raise InputError(f"{path}, line {line}: a quote is left open, and takes in the rows below.")


def _header_line(cells: pd.DataFrame) -> int:
    """A title stops short of the columns that most rows reach."""
    filled = (cells.head(_SAMPLE) != "").to_numpy()
    reach = [len(row) - int(row[::-1].argmax()) for row in filled]
    usual = max(Counter(reach).items(), key=lambda item: item[::-1])[0]
    first = next(row for row, own in enumerate(reach) if own >= usual)
    # Rows that hold numbers are data. Then the header above them is too short, which `_names` reports.
    holds_numbers = any(kind_of(text) in ("number", "date") for text in cells.iloc[first])
    return int(cells.index[first - 1 if first and holds_numbers and reach[first - 1] > 1 else first])


def _names(path: Path, header: pd.Series, cells: pd.DataFrame, labels: Layout) -> list[str]:
    place = f"{path}, line {header.name}"
    names = [re.sub(rf"^'(?={_FORMULA})", "", " ".join(name.split())) for name in header]
    if names[0] in ("", "Unnamed: 0"):
        names[0] = UNNAMED
    if "" in names:
        column = cells.iloc[:, names.index("")]
        line = column.index[column != ""][0]
        raise InputError(
            f"{path}, line {line}: {column[line][:60]!r} stands in a column that has no name on line "
            f"{header.name}. Name the column, or quote a value that holds the separator."
        )
    own = [name for name in names if name != UNNAMED]
    counts_columns = len(names) > 1 and own == [str(number) for number in range(len(own))]
    if not counts_columns and all(kind_of(name) != "category" and labels.find(name) is None for name in own):
        raise InputError(f"{place}: expected column names, but found {listing(own)}. Add a header.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{place}: more than one column is named {listing(map(repr, repeated))}.")
    return names


def write_table(path: Path, frame: pd.DataFrame) -> None:
    """Write CSV, or tabs for a `.tsv` file. Text that a spreadsheet would run gets a leading apostrophe."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(_FORMULA, cell) else cell

    separator = "\t" if extension(path) == ".tsv" else ","
    safe = frame.map(inert).rename(columns=inert)
    # A spreadsheet that splits at another separator would find a formula inside unquoted text.
    texts = [*safe.columns, *safe.select_dtypes(exclude="number").to_numpy().ravel()]
    splits = any(re.search(f"[{_SEPARATORS}]", str(text)) for text in texts)
    quoting = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    write_text(path, safe.to_csv(sep=separator, index=False, lineterminator="\n", quoting=quoting))
