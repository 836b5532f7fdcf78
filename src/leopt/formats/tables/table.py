"""A table of text whose columns become numbers, dates or categories when they are used."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from leopt.core import Floats, Hint, InputError, Integers, Layout, Option, listing
from leopt.formats.tables.cells import (
    UNNAMED,
    DecimalMark,
    Kind,
    Readings,
    are_missing,
    column_kind,
    column_readings,
    is_compact_date,
    kind_of,
    names_rows,
    narrowed,
)
from leopt.formats.tables.dates import DateError, localized, read_dates, serial_dates
from leopt.formats.text import Spelling

_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True)
_FLAGS |= dict.fromkeys(["0", "0.0", "false", "no", "n"], False)
_DAY_OR_HOUR = r"(?:0?[1-9]|[12]\d|3[01])\.(?:[1-9]|[0-5]\d)\.?"  # 1.3 for 1 March, or 8.30 in the morning


@dataclass(frozen=True)
class Origin:
    """What messages call a table and its rows."""

    name: str
    unit: str = "line"
    dates: tuple[str, ...] = ()
    """The file's columns of dates, if each of their cells became a row: `line * len(dates) + column`."""
    keys: tuple[str, ...] = ()
    """The columns that such a file has under their own names."""

    def at(self, row: int, column: str | None = None) -> str:
        line, date = divmod(row, len(self.dates) or 1)
        if self.dates and column not in self.keys:
            column = self.dates[date]
        return f"{self.name}, {self.unit} {line}" + (f", column {column!r}" if column else "")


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
        self.stored = stored
        self.names: list[str] = list(cells.columns)
        self._layout = Layout.scalars(self.names)
        self.date_formats: dict[str, str] = {}
        """The format in which `times` read each column of dates, and which it tries first from then on."""
        self._whole = self

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, positions: Integers | list[int]) -> "Table":
        """These rows, still read with what the whole file shows about its decimal mark."""
        part = copy(self)
        part.cells = self.cells.iloc[positions]
        return part

    def distinct(self, name: str) -> tuple[Integers, "Table"]:
        """Each row's position among a column's distinct texts, and that column with the first row of each."""
        codes = pd.factorize(self.cells[name])[0]
        is_first = np.diff(np.maximum.accumulate(codes), prepend=-1) > 0  # codes count up as they appear
        column = self.select([name])
        column.date_formats = self.date_formats
        return codes, column.take(np.flatnonzero(is_first))

    def select(self, names: Sequence[str] | Mapping[str, str]) -> "Table":
        """These columns, under new names if it is a mapping."""
        renamed = names if isinstance(names, Mapping) else dict(zip(names, names, strict=True))

        def chosen(frame: pd.DataFrame) -> pd.DataFrame:
            return frame[list(renamed)].rename(columns=renamed)

        stored = None if self.stored is None else chosen(self.stored)
        part = Table(self.origin, chosen(self.cells), self.spelling, stored)
        part._whole = self._whole
        return part

    def without_rows(self) -> "Table":
        """What a later table is read by: the names, and the formats of the dates."""
        empty = Table(self.origin, pd.DataFrame(columns=self.names), self.spelling)
        empty.date_formats = dict(self.date_formats)
        return empty

    def find(self, name: str) -> str | None:
        """The column of this name. Case and stray spaces matter only where they tell columns apart."""
        position = self._layout.find(name)
        return None if position is None else self.names[position]

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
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
            if len(found) < entries.size:  # some exports pad their quantities with zeros, like codes
                found = [name for name in among if name in found or self._is_padded(name)]
            if len(found) > entries.size:
                found = [name for name in found if not self.is_row_label(name, later=self)]
        return [found[position] for position in entries.match(found, str(self.path))]

    def kind(self, name: str) -> Kind:
        """What most of the column's cells are. A stray word does not make it a category."""
        kind = column_kind(self.cells[name])
        # A spreadsheet's date without its format is a plain count of days.
        return "date" if name.casefold() == "date" and kind != "empty" else kind

    def _is_padded(self, name: str) -> bool:
        return name != UNNAMED and self.kind(name) == "category" and self.cells[name].str.isdigit().all()

    def is_row_number(self, name: str) -> bool:
        """Whether the column is the count of the rows that pandas or R writes."""
        return name == UNNAMED and counts_rows(self.cells[name])

    def is_row_label(self, name: str, later: "Table | None" = None) -> bool:
        """Whether the column only numbers or names the rows.

        A count from 0 or 1 under a name such as `week` is a trend, unless `later` rows do not carry it on.
        """
        texts = self.cells[name].sort_index()
        if names_rows(texts):
            return True
        if later is None or len(texts) <= 3 or not counts_rows(texts):
            return False
        own = later.find(name)
        return own is None or later.cells[own].iloc[0] in ("0", "1")

    def error(self, name: str, text: str, cause: str, hint: Hint | str | None = None) -> InputError:
        """An error about the first cell of a column that holds this text."""
        line = self.cells.index[self.cells[name] == text][0]
        return InputError(cause, place=self.origin.at(line, name), hint=hint)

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
        if not is_text.any():
            return pd.Series(values, self.cells.index)
        texts = self.cells[name][is_text]
        found = column_readings(texts, beside_numbers=not is_text.all())
        mark = self.spelling.decimal or _evident_mark(found) or self._implied_mark(name, texts, found)
        numbers = found["," if mark == "," else "."]
        missing = are_missing(texts)
        is_wrong = np.isnan(numbers) & ~(missing & gaps)
        if is_wrong.any():
            row = int(is_wrong.argmax())
            text = texts.iloc[row]
            if missing[row]:
                raise self.error(name, text, "the value is missing.", "Fill it in, or remove the row.")
            if any(np.isfinite(one[row]) for one in found.values()):
                cause = f"{text[:60]!r} is not a finite number with {mark!r} as the decimal mark."
                raise self.error(name, text, cause)
            hint = "Write the column out in full, in one unit." if kind_of(text) == "number" else None
            raise self.error(name, text, f"{text[:60]!r} is not a finite number.", hint)
        values[is_text] = numbers
        return pd.Series(values, self.cells.index)

    def _stored_numbers(self, name: str) -> Floats:
        if self.stored is None:
            return np.full(len(self), np.nan)
        return np.array(self.stored[name].loc[self.cells.index], np.float64)

    def _implied_mark(self, name: str, texts: pd.Series, found: Readings) -> DecimalMark:
        """The decimal mark of a column in which no cell settles it. All other evidence must agree."""
        is_ambiguous = abs(found["."] - found[","]) > 0
        if not is_ambiguous.any():
            return "."
        doubtful = texts[is_ambiguous]
        text = doubtful.iloc[0]
        point, comma = (one[is_ambiguous][0] for one in found.values())
        has_point = abs(point) < abs(comma)
        marks = set(self._whole._marks.get(name) or "".join(self._whole._marks.values()))
        if not marks and has_point and self.spelling.separator == ",":
            marks.add(".")
        # Whoever pads 2.37 to 2.370 would pad 950 too, so beside it that is a mark of thousands.
        if doubtful.str.contains(r"0\D*$").any() and texts.str.fullmatch(r"\D*[1-9]\d\d\D*").any():
            marks.add("," if has_point else ".")
        if len(marks) != 1:
            hint = Hint(
                "Name the decimal mark with ", Option("decimal", "."), " or ", Option("decimal", ","), "."
            )
            raise self.error(name, text, f"{text} may be {point:.15g} or {comma:.15g}.", hint)
        return "." if "." in marks else ","

    @cached_property
    def _marks(self) -> dict[str, DecimalMark]:
        """The decimal mark of each column of numbers that shows one in its first rows."""
        cells = self.cells.head(1000)
        if self.stored is not None:  # their text is ours, not the user's
            cells = cells.where(self.stored.head(1000).isna(), "")
        marks = {}
        for name, texts in cells.items():
            mark = _evident_mark(column_readings(texts))
            if mark and column_kind(texts) == "number":
                may_be_times = texts[~are_missing(texts)].str.fullmatch(_DAY_OR_HOUR).all()
                if self.spelling.separator == "," or not may_be_times:
                    marks[name] = mark
        return marks

    def categories(self, name: str) -> pd.Series:
        """The column in lower case, without a full stop. An empty cell is a category of its own."""
        codes, distinct = pd.factorize(self.cells[name])
        levels = list(map(category_of, distinct))
        return pd.Series(pd.Categorical(levels)[codes], self.cells.index, name=name)

    def times(self, name: str, like: str | None = None, local: bool = False, gaps: bool = False) -> pd.Series:
        """Dates or numbers that put the rows in order. The format `like` is used if it fits every cell.

        Times with an offset are in UTC, or if `local` are `localized`, which loses nothing.
        With `gaps`, a missing value is no error.
        """
        texts = self.cells[name]
        missing = are_missing(texts) if gaps else np.False_
        if missing.any():
            filled = self.take(np.flatnonzero(~missing)) if not missing.all() else self
            return filled.times(name, like, local).reindex(texts.index)
        first = texts.iloc[0]
        given = self.spelling.date_format
        if not given and kind_of(first) == "number" and not all(map(is_compact_date, texts.unique())):
            numbers = self._numbers(name)
            dates = serial_dates(numbers) if name.casefold() == "date" else None
            return narrowed(numbers) if dates is None else dates
        codes, distinct = pd.factorize(texts)
        try:
            instants, self.date_formats[name] = read_dates(
                distinct, given, like or self.date_formats.get(name)
            )
        except DateError as error:
            raise self.error(name, error.text, error.cause, error.hint) from None
        times = localized(distinct, instants, self.date_formats[name]) if local else instants
        return pd.Series(times[codes], texts.index, name=name)


def category_of(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def _evident_mark(found: Readings) -> DecimalMark | None:
    """The decimal mark of most cells that allow only one."""
    point, comma = (np.isfinite(numbers) for numbers in found.values())
    if not (point != comma).any():
        return None
    return "." if point.sum() >= comma.sum() else ","


def counts_rows(texts: pd.Series) -> bool:
    """Whether the cells count up by one, from 0 or 1."""
    first = texts.iloc[0]
    return first in ("0", "1") and all(text == str(number) for number, text in enumerate(texts, int(first)))
