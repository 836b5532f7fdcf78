"""A table of text whose columns become numbers, dates or categories when they are used."""

import unicodedata
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Layout, listing
from leopt.formats.tables.cells import (
    TEXT,
    UNNAMED,
    DecimalMark,
    Kind,
    are_missing,
    column_kind,
    column_readings,
    is_compact_date,
    kind_of,
    names_rows,
    narrowed,
)
from leopt.formats.tables.dates import DateError, read_dates, serial_dates
from leopt.formats.text import Spelling

_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True) | dict.fromkeys(
    ["0", "0.0", "false", "no", "n"], False
)


class Origin(NamedTuple):
    """What messages call a table and its rows."""

    name: str
    unit: str = "line"

    def at(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"


class Table:
    """`cells` holds stripped text, indexed by line number. A column that is never used cannot fail.

    `stored` has the value of each cell that the file holds as a number, and NaN for the others.
    """

    def __init__(
        self, origin: Origin, cells: pd.DataFrame, spelling: Spelling, stored: pd.DataFrame | None = None
    ) -> None:
        self.origin = origin
        self.path = origin.name
        self.cells = cells
        self.spelling = spelling
        self._stored = stored
        self.names: list[str] = list(cells.columns)
        self._layout = Layout.scalars(self.names)
        self.date_formats: dict[str, str] = {}
        """The format in which `times` read each column of dates."""
        self._whole = self

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, positions: Integers | list[int]) -> "Table":
        """These rows, still read with what the whole file shows about its decimal mark."""
        part = copy(self)
        part.cells = self.cells.iloc[positions]
        return part

    def find(self, name: str) -> str | None:
        """The column of this name. Case and stray spaces matter only where they tell columns apart."""
        position = self._layout.find(name)
        return None if position is None else self.names[position]

    def require(self, name: str, purpose: str) -> str:
        if (found := self.find(name)) is None:
            raise InputError(
                f"{self.path} has no column {name!r} for {purpose}. It has: {listing(self.names, 20)}."
            )
        return found

    def entry_columns(self, entries: Layout, among: Sequence[str]) -> list[str]:
        """The column of each entry: by name, or for a model without labels, the numeric columns in order."""
        found = [name for name in among if entries.find(name) is not None]
        if not found and entries.is_labelled:
            raise InputError(
                f"{self.path} has no column for {listing(map(repr, entries.headers))}. "
                f"It has: {listing(among, 20)}."
            )
        if not found:
            found = [name for name in among if name != UNNAMED and self.kind(name) == "number"]
            if len(found) > entries.size:
                found = [name for name in found if not self.is_row_label(name)]
        return [found[position] for position in entries.match(found, str(self.path))]

    def kind(self, name: str) -> Kind:
        """What most of the column's cells are. A stray word does not make it a category."""
        kind = column_kind(self.cells[name])
        # A spreadsheet's date without its format is a plain count of days.
        return "date" if name.casefold() == "date" and kind != "empty" else kind

    def is_row_label(self, name: str) -> bool:
        """Whether the column only numbers or names the rows."""
        texts = self.cells[name].sort_index()
        first = texts.iloc[0]
        return names_rows(texts) or (
            len(self) > 3
            and first in ("0", "1")
            and all(text == str(number) for number, text in enumerate(texts, int(first)))
        )

    def error(self, name: str, text: str, message: str) -> InputError:
        """An error about the first cell of a column that holds this text."""
        line = self.cells.index[self.cells[name] == text][0]
        return InputError(f"{self.origin.at(line)}, column {name!r}: {message}")

    def numbers(self, names: Iterable[str], gaps: bool = False) -> pd.DataFrame:
        """These columns as finite numbers. With `gaps`, a missing value is NaN and no error."""
        return pd.DataFrame({name: self._numbers(name, gaps) for name in names}, index=self.cells.index)

    def flags(self, name: str) -> pd.Series:
        """A column of 1 and 0, true and false, or yes and no."""
        flags = self.cells[name].str.lower().map(_FLAGS)
        if flags.hasnans:
            text = self.cells[name][flags.isna()].iloc[0]
            raise self.error(name, text, f"{text[:60]!r} is not 1 or 0, true or false, or yes or no.")
        return flags.astype(bool)

    def _numbers(self, name: str, gaps: bool = False) -> pd.Series:
        values = self._stored_numbers(name)
        is_text = ~np.isfinite(values)
        texts = self.cells[name][is_text]
        found = column_readings(texts)
        mark = self.spelling.decimal or _evident_mark(found)
        if not mark and (is_ambiguous := abs(found["."] - found[","]) > 0).any():
            text = texts[is_ambiguous].iloc[0]
            (point, comma) = (one[is_ambiguous][0] for one in found.values())
            if not (mark := self._whole._decimal_mark or self._usual_mark(text)):
                raise self.error(
                    name,
                    text,
                    f"{text} may be {point:.15g} or {comma:.15g}. "
                    "Name the decimal mark with --decimal '.' or --decimal ','.",
                )
        numbers = found["," if mark == "," else "."]
        missing = are_missing(texts)
        if (is_wrong := np.isnan(numbers) & ~(missing & gaps)).any():
            row = int(is_wrong.argmax())
            text = texts.iloc[row]
            is_number = any(np.isfinite(one[row]) for one in found.values())
            if missing[row]:
                raise self.error(name, text, "the value is missing. Fill it in, or remove the row.")
            detail = f" with {mark!r} as the decimal mark" * is_number
            raise self.error(name, text, f"{text[:60]!r} is not a finite number{detail}.")
        values[is_text] = numbers
        return pd.Series(values, self.cells.index)

    def _stored_numbers(self, name: str) -> Floats:
        if self._stored is None:
            return np.full(len(self), np.nan)
        return np.array(self._stored[name].loc[self.cells.index], np.float64)

    def _usual_mark(self, text: str) -> DecimalMark | None:
        return "." if self.spelling.separator == "," and "." in text else None

    @cached_property
    def _decimal_mark(self) -> DecimalMark | None:
        cells = self.cells.head(1000)
        if self._stored is not None:  # their text is ours, not the user's
            cells = cells.where(self._stored.head(1000).isna(), "")
        return _evident_mark(
            column_readings(pd.Series(cells.to_numpy().ravel(), dtype=TEXT).drop_duplicates())
        )

    def categories(self, name: str) -> pd.Series:
        """The column in lower case, without a full stop. An empty cell is a category of its own."""
        codes, distinct = pd.factorize(self.cells[name])
        levels = [unicodedata.normalize("NFKC", text).casefold().removesuffix(".") for text in distinct]
        return pd.Series(pd.Categorical(levels)[codes], self.cells.index, name=name)

    def times(self, name: str, like: str | None = None, local: bool = False, gaps: bool = False) -> pd.Series:
        """Dates or numbers that put the rows in order. The format `like` is used if it fits every cell.

        Times with an offset are in UTC, unless `local`. With `gaps`, a missing value is no error.
        """
        texts = self.cells[name]
        if gaps and (missing := are_missing(texts)).any():
            filled = self.take(np.flatnonzero(~missing)) if not missing.all() else self
            return filled.times(name, like, local).reindex(texts.index)
        first = texts.iloc[0]
        given = self.spelling.date_format
        if not given and kind_of(first) == "number" and not all(map(is_compact_date, texts.unique())):
            numbers = self._numbers(name)
            if name.casefold() == "date" and (dates := serial_dates(numbers)) is not None:
                return dates
            return narrowed(numbers)
        codes, distinct = pd.factorize(texts)
        try:
            dates, self.date_formats[name] = read_dates(distinct, given, like, local)
        except DateError as error:
            raise self.error(name, *error.args) from None
        return pd.Series(dates[codes], texts.index, name=name)


def _evident_mark(found: dict[DecimalMark, Floats]) -> DecimalMark | None:
    """The decimal mark of most cells that allow only one."""
    point, comma = (np.isfinite(numbers) for numbers in found.values())
    if not (point != comma).any():
        return None
    return "." if point.sum() >= comma.sum() else ","
