"""The cells of a delimited text file."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from operator import methodcaller
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from leopt.core import Hint, InputError, Layout, Option
from leopt.formats.tables.cells import FORMULA, TEXT, Amount, kind_of, readings
from leopt.formats.tables.grid import SAMPLE, check_cells, find_table
from leopt.formats.tables.table import Origin, Table
from leopt.formats.text import Spelling, read_text

SEPARATORS = "\t;|,"  # the comma comes last because it may be the decimal mark
_NO_SEPARATOR = "\x1f"
_ENCODINGS = Hint(
    "If it comes from Windows in Western Europe or the Americas, add ",
    Option("encoding", "cp1252"),
    ". Otherwise name its encoding, or save it as UTF-8.",
)


def read_delimited(path: Path, spelling: Spelling, labels: Layout) -> Table:
    text = read_text(path, spelling.encoding, hint=_ENCODINGS)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"a NUL character is no part of {spelling.encoding} text.",
            place=f"{path}, line {line}",
            hint=Hint("If the file is UTF-16, pass ", Option("encoding", "utf-16-le"), "."),
        )
    separator = spelling.separator or _sniff(text)
    cells = _cells(path, text, separator)
    return find_table(Origin(str(path)), cells, spelling._replace(separator=separator), labels)


def _sniff(text: str) -> str:
    lines = [line[0][:10_000] + "\n" for line in islice(re.finditer(r"(?m)^.*?\S.*", text), SAMPLE)]
    # Quoted text may hold any separator.
    lines = [re.sub(r'(?<![^\t;|, ])"(?:[^"]|"")*"', _without_separators, line) for line in lines]
    body = lines[max(0, min(len(lines) // 2, len(lines) - 2)) :]  # below any title
    if _is_spaced(lines[-len(body) - 1 :]):
        return " "
    if len(lines) > 1 and not re.search(f"[{SEPARATORS}]", lines[0]):
        # Under a lone name, 1,5 is one number. Under a title there would be a header.
        with_commas = [line.strip() for line in lines[1:]]
        if all(kind_of(line.strip('"')) in ("number", "empty") for line in with_commas):
            return _NO_SEPARATOR
    # If the first line has as many commas as the rows, a separator that it lacks is part of their text.
    header = "".join(lines[:1])
    commas_agree = all(line.count(",") == header.count(",") for line in body)
    for separator in sorted(SEPARATORS, key=lambda one: commas_agree and one not in header):
        if sum(separator in line for line in body) > len(body) / 2:
            with suppress(csv.Error):
                return csv.Sniffer().sniff("".join(body), separator).delimiter
    # Rows of unequal length defeat the sniffer.
    return max(reversed(SEPARATORS), key=lambda one: sum(one in line for line in lines))


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces cut every line alike, and are not those within `1 200`, `1 May 2024` or `light rain`."""
    rows = [line.split() for line in lines]
    if re.search(f"[{SEPARATORS}]", "".join(lines)) or len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return False
    is_one_value = all(
        readings(Amount.of(line).number) or kind_of(line.strip()) == "date" for line in lines[1:]
    )
    return not is_one_value and all("number" in map(kind_of, words) for words in rows[1:])


def _without_separators(quoted: re.Match[str]) -> str:
    return re.sub(f"[{SEPARATORS} ]", "", quoted[0])


def _cells(path: Path, text: str, separator: str) -> pd.DataFrame:
    """Every row, indexed by its line as a spreadsheet counts."""
    is_plain = '"' not in text and separator != " "
    cells = _split(path, text, separator) if is_plain else _parsed(path, text, separator)
    if "'" in text:  # as `write_table` guards text
        cells = cells.apply(lambda column: column.str.replace(f"^'({FORMULA})", r"\1", regex=True))
    if '"' in text:
        _check_quotes(path, cells, separator)
    return cells


def _split(path: Path, text: str, separator: str) -> pd.DataFrame:
    """Without quotes, Arrow cuts all the cells at once, and makes no Python object of any."""
    lines = pc.split_pattern(pa.array([text], pa.large_string()), "\n").flatten()
    counts = np.asarray(pc.count_substring(lines, separator)) + 1
    check_cells(path, len(lines) - 1, counts.max())
    cells = pc.utf8_trim_whitespace(pc.split_pattern(lines, separator).flatten())
    cells = pa.concat_arrays([cells, pa.array([""], cells.type)])  # for the cells that a short row lacks
    starts = np.cumsum(counts) - counts
    places = (np.where(column < counts, starts + column, len(cells) - 1) for column in range(counts.max()))
    columns = {column: pd.array(cells.take(own), TEXT) for column, own in enumerate(places)}
    return pd.DataFrame(columns, pd.RangeIndex(1, len(lines) + 1), copy=False)


def _parsed(path: Path, text: str, separator: str) -> pd.DataFrame:
    quoted = rf'"(?<![^{re.escape(separator)}\n ]")[^"]*+(?:""[^"]*+)*+"'
    bare = re.sub(quoted, "", text)
    width = 1 + max(map(methodcaller("count", separator), bare.split("\n")))
    check_cells(path, bare.count("\n"), width)
    first = separator.join("x" * width) + "\n"  # pandas takes the width from the first line
    try:
        cells = pd.read_csv(
            io.BytesIO((first + text).encode()),
            sep=separator,
            header=None,
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
        )
    except pd.errors.ParserError as error:
        raise InputError(f"Cannot read {path}. Is a quote left open? {str(error).strip()}") from None
    return cells.iloc[1:].fillna("").apply(lambda column: column.str.strip())


def _check_quotes(path: Path, cells: pd.DataFrame, separator: str) -> None:
    """Two stray quotes make one cell of the rows between them, and those would go missing."""
    filled = (cells.head(SAMPLE) != "").sum(axis=1)
    width = filled[filled > 0].median()
    for _, column in cells.items():
        for line, text in column[column.str.contains("\n", regex=False)].items():
            rows = [row.split(separator) for row in text.split("\n")[1:]]
            if any(len(row) >= width and {"number", "date"} & set(map(kind_of, row)) for row in rows):
                raise InputError(
                    "a quote is left open, and takes in the rows below.", place=f"{path}, line {line}"
                )
