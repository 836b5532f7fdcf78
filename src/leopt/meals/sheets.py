"""A user's table, from a file or a DataFrame, with its columns found by their usual names."""

import re
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, listing
from leopt.data.containers import as_pandas
from leopt.formats.tables import Table, open_table
from leopt.formats.tables.cells import are_missing
from leopt.formats.tables.typed import from_frame
from leopt.formats.text import Spelling

_LARGEST = 1e9  # a round figure past any true amount, so a larger one is a slip
_MAX_ROWS = 5_000_000  # a round limit on memory


def _key(name: object) -> str:
    """Without case, spacing, or the usual unit in brackets."""
    return re.sub(r"\s*[(\[](m?g|kcal|mins?|minutes)[)\]]$|[\W_]", "", str(name).casefold())


class Sheet:
    """`what` is the name that messages give a DataFrame."""

    def __init__(self, source: object, what: str) -> None:
        if isinstance(source, str | PathLike):
            source = open_table(Path(source))
        source = as_pandas(source)
        if isinstance(source, pd.DataFrame):
            source = from_frame(source, what, Spelling(decimal="."))
        if not isinstance(source, Table):
            raise InputError(
                f"{what} must be a DataFrame or the path of a table, not a {type(source).__name__}."
            )
        if len(source) > _MAX_ROWS:
            raise InputError(f"{source.path} has {len(source):,} rows, past the limit of {_MAX_ROWS:,}.")
        self.table = source

    def __len__(self) -> int:
        return len(self.table)

    def find(self, *names: str) -> str | None:
        """The column with the first of these names that any has."""
        for name in names:
            found = [own for own in self.table.names if own == name]
            found = found or [own for own in self.table.names if _key(own) == _key(name)]
            if len(found) > 1:
                raise InputError(f"{self.table.path} has more than one column for {name}: {listing(found)}.")
            if found:
                return found[0]
        return None

    def require(self, purpose: str, *names: str) -> str:
        return self.find(*names) or self.table.require(names[0], purpose)

    def texts(self, column: str, gaps: bool = False) -> pd.Series:
        """With `gaps`, a missing value is empty."""
        texts = self.table.cells[column]
        if gaps:
            return texts.mask(are_missing(texts), "")
        if (texts == "").any():
            raise self.table.error(column, "", "the value is missing.", "Fill it in, or remove the row.")
        return texts

    def numbers(self, column: str, least: float = 0.0) -> Floats:
        """NaN where the value is missing."""
        values = self.table.numbers([column], gaps=True)[column].to_numpy(float, copy=True)
        is_wrong = (values < least) | (abs(values) > _LARGEST)
        if is_wrong.any():
            text = self.table.cells[column].iloc[np.argmax(is_wrong)]
            is_negative = -_LARGEST <= values[is_wrong][0] < 0
            problem = "is negative" if is_negative else f"is past the limit of {_LARGEST:g}"
            raise self.table.error(column, text, f"{text} {problem}.", "Leave an unknown value empty.")
        return values
