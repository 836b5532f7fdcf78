"""A table of text whose columns become numbers, dates or categories when they are used."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from leopt.core import InputError, Layout, listing
from leopt.formats.tables.cells import DecimalMark, Kind, is_compact_date, is_missing, kind_of, readings
from leopt.formats.text import Spelling

UNNAMED = "(unnamed)"
"""The name of a first column without a header, as R and pandas write their row labels."""

_COUNTERS = {"#", "id", "idx", "index", "no", "no.", "nr", "row"}
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y"], True) | dict.fromkeys(
    ["0", "0.0", "false", "no", "n"], False
)


class Table:
    """`cells` holds stripped text, indexed by line number. A column that is never used cannot fail."""

    def __init__(self, path: Path, cells: pd.DataFrame, spelling: Spelling) -> None:
        self.path, self.cells, self.spelling = path, cells, spelling
        self.names: list[str] = list(cells.columns)
        self._layout = Layout.scalars(self.names)
        self.date_formats: dict[str, str] = {}
        """The format in which `times` read each column of dates."""

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, positions: Iterable[int]) -> "Table":
        """These rows, still read with what the whole file shows about its decimal mark."""
        part = Table(self.path, self.cells.iloc[list(positions)], self.spelling)
        part._decimal_mark = self._decimal_mark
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
        counts = self.cells[name].value_counts()
        if all(map(is_compact_date, counts.index)):
            return "date"
        kinds: Counter[Kind] = Counter()
        for text, count in counts.items():
            kinds[kind_of(text)] += count
        candidates: list[Kind] = ["number", "date", "category"]
        kind = max(candidates, key=lambda one: kinds[one])
        # A spreadsheet's date without its format is a plain count of days.
        return "empty" if not kinds[kind] else "date" if name.casefold() == "date" else kind

    def is_row_label(self, name: str) -> bool:
        """Whether the column only numbers or names the rows."""
        if name == UNNAMED:
            return True
        texts = self.cells[name].sort_index()
        if name.casefold() in _COUNTERS:
            return texts.is_unique
        first = texts.iloc[0]
        return (
            len(self) > 3
            and first in ("0", "1")
            and all(text == str(number) for number, text in enumerate(texts, int(first)))
        )

    def error(self, name: str, text: str, message: str) -> InputError:
        """An error about the first cell of a column that holds this text."""
        line = self.cells.index[self.cells[name] == text][0]
        return InputError(f"{self.path}, line {line}, column {name!r}: {message}")

    def numbers(self, names: Iterable[str], gaps: bool = False) -> pd.DataFrame:
        """These columns as finite numbers. With `gaps`, a missing value is NaN and no error."""
        return pd.DataFrame({name: self._numbers(name, gaps) for name in names}, index=self.cells.index)

    def flags(self, name: str) -> pd.Series:
        """A column of 1 and 0, true and false, or yes and no."""
        flags = self.cells[name].str.casefold().map(_FLAGS)
        if flags.hasnans:
            text = self.cells[name][flags.isna()].iloc[0]
            raise self.error(name, text, f"{text[:60]!r} is not 1 or 0, true or false, or yes or no.")
        return flags.astype(bool)

    def _numbers(self, name: str, gaps: bool = False) -> pd.Series:
        found = {text: readings(text) for text in self.cells[name].unique()}
        mark = self.spelling.decimal or _evident_mark(found.values())
        values: dict[str, float] = {}
        for text, numbers in found.items():
            if is_missing(text) and gaps:
                values[text] = np.nan
                continue
            if is_missing(text):
                raise self.error(name, text, "the value is missing. Fill it in, or remove the row.")
            if not mark and len(set(numbers.values())) > 1 and not (mark := self._mark_for(text)):
                raise self.error(
                    name,
                    text,
                    f"{text} may be {numbers['.']:.15g} or {numbers[',']:.15g}. "
                    "Name the decimal mark: --decimal . or --decimal ,",
                )
            number = next((number for own, number in numbers.items() if not mark or own == mark), None)
            if number is None:
                detail = f" with {mark!r} as the decimal mark" if numbers else ""
                raise self.error(name, text, f"{text[:60]!r} is not a finite number{detail}.")
            values[text] = number
        return self.cells[name].map(values).astype(float)

    def _mark_for(self, text: str) -> DecimalMark | None:
        return self._decimal_mark or ("." if self.spelling.separator == "," and "." in text else None)

    @cached_property
    def _decimal_mark(self) -> DecimalMark | None:
        return _evident_mark(map(readings, pd.unique(self.cells.head(1000).to_numpy().ravel())))

    def categories(self, name: str) -> pd.Series:
        """The column in lower case. An empty cell is a category of its own."""
        return self.cells[name].str.normalize("NFKC").str.casefold()

    def times(self, name: str, like: str | None = None) -> pd.Series:
        """Dates or numbers that put the rows in order. The format `like` is used if it fits every cell."""
        texts = self.cells[name]
        given = self.spelling.date_format
        if not given and kind_of(texts.iloc[0]) == "number" and not all(map(is_compact_date, texts.unique())):
            numbers = self._numbers(name)
            return (
                numbers.astype(np.int64)
                if (numbers % 1 == 0).all() and numbers.abs().max() < 2**53
                else numbers
            )
        if like and not pd.to_datetime(texts, format=like, errors="coerce", utc=True).hasnans:
            given = like
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # pandas warns when it overrules dayfirst
            guesses = {guess_datetime_format(texts.iloc[0], dayfirst=first) for first in (False, True)}
        formats = [given] if given else ["ISO8601", *sorted(_plausible(guesses)), *_SHORT_YEARS]
        try:
            parsed = {one: pd.to_datetime(texts, format=one, errors="coerce", utc=True) for one in formats}
        except (ValueError, re.error) as error:
            raise InputError(f"--date-format {given}: {error}.") from None
        best = min(parsed.values(), key=lambda dates: dates.isna().sum())
        if best.isna().any():
            text = texts[best.isna()].iloc[0]
            raise self.error(
                name,
                text,
                f"cannot read {text!r} as a date. Correct it, or give a --date-format such as %d.%m.%y.",
            )
        complete = [one for one, dates in parsed.items() if not dates.isna().any()]
        for other in complete[1:]:
            if not np.array_equal(*(dates.argsort(kind="stable") for dates in (best, parsed[other]))):
                text = texts[best != parsed[other]].iloc[0]
                raise self.error(
                    name,
                    text,
                    f"{text} may have the day or the month first. "
                    f"Choose --date-format '{complete[0]}' or --date-format '{other}'.",
                )
        self.date_formats[name] = complete[0]
        return best.dt.tz_localize(None)


_SHORT_YEARS = ("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y")  # pandas guesses none of these


def _plausible(formats: Iterable[str | None]) -> list[str]:
    """No one writes the day between the year and the month."""
    return [one for one in formats if one and not (one.startswith("%Y") and one[3:5] == "%d")]


def _evident_mark(cells: Iterable[dict[DecimalMark, float]]) -> DecimalMark | None:
    """The decimal mark of most cells that allow only one."""
    votes = Counter(mark for numbers in cells if len(numbers) == 1 for mark in numbers)
    return votes.most_common(1)[0][0] if votes else None
