"""Known data for a table of rows: one value for them all, or a value for each."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import (
    Block,
    Booleans,
    Floats,
    Hint,
    InputError,
    Integers,
    Layout,
    Option,
    Problem,
    finite_numbers,
    listing,
)
from leopt.core.per_row import PerRow
from leopt.data.columns import covers, looked_up, named_columns, numbers_of

Known = Mapping[str, Any] | None


class KnownData:
    """The argument `known`, read against the rows of `table`. `shared` holds for all rows as it is."""

    def __init__(
        self,
        problem: Problem,
        table: pd.DataFrame,
        known: Mapping[str, Any],
        *,
        shared: Known = None,
        notes: Iterable[str] = (),
    ) -> None:
        self._problem = problem
        self._table = table
        self.index = table.index
        self.shared = dict(shared or {})
        self.per_row: dict[str, Floats] = {}
        """Each of shape `(n, *parameter's shape)`."""
        self.columns: list[Hashable] = []
        """The columns of the table that carry known data."""
        self.notes = list(notes)
        blocks = {block.name: block for block in problem.parameters.blocks}
        for name, value in known.items():
            rows = self._rows(blocks[name], value) if name in blocks else None
            if rows is None:
                self.shared[name] = value
            else:
                self.per_row[name] = rows
        self.group: Integers = np.zeros(len(table), np.int64)
        """Rows with the same number have the same known data."""
        if self.per_row and len(table):
            flat = np.hstack([values.reshape(len(table), -1) for values in self.per_row.values()])
            self.group = np.unique(flat, axis=0, return_inverse=True)[1].ravel()
        self._member = dict(zip(self.group.tolist(), range(len(table)), strict=True))
        self._first = self._bound(0) if len(table) and not self.per_row else None

    def take(self, wanted: Booleans) -> "KnownData":
        """The same for some of the rows."""
        per_row = {name: values[wanted] for name, values in self.per_row.items()}
        part = KnownData(self._problem, self._table[wanted], per_row, shared=self.shared, notes=self.notes)
        part.columns = self.columns
        return part

    def problem(self, group: int) -> Problem:
        """The problem with this group's known data."""
        return self._first or self._bound(self._member[group])

    def _bound(self, row: int) -> Problem:
        return self._problem.given(self.shared | {name: rows[row] for name, rows in self.per_row.items()})

    def used(self) -> dict[str, Any]:
        """Every known parameter's value as plain numbers and lists, with a leading row axis if per row."""
        values = {**(self.problem(0).known if len(self._table) else {}), **self.per_row}
        return {name: np.asarray(value).tolist() for name, value in values.items()}

    def as_attrs(self) -> dict[str, Any]:
        """The values that were `used`, as the `.attrs` of a `PerRowFrame` hold them."""
        return {name: PerRow(value) if name in self.per_row else value for name, value in self.used().items()}

    def _rows(self, block: Block, value: Any) -> Floats | None:
        """The value for each row, or None if it is one value for them all."""
        what = f"known[{block.name!r}]"
        rows = len(self._table)
        if isinstance(value, str):
            return self._filled(block, self._take([value], what).iloc[:, 0], what)
        if named_columns(value):
            return self._by_entry(block, self._take(list(value), what), what)
        if isinstance(value, pd.Series | pd.DataFrame):
            return self._labelled_rows(block, value, what)
        if isinstance(value, Mapping) or np.isscalar(value):
            return None
        shape = np.asarray(value, dtype=object).shape
        if shape == block.shape or (block.size == 1 and shape in ((), (1,), (1, 1))):
            if rows > 1 and shape[:1] == (rows,) and block.size == rows:
                self.notes.append(
                    f"{what} has as many values as X has rows, and was read as one value per entry of "
                    f"{block.name}. For values per row, give the shape {(rows, *block.shape)}."
                )
            return None
        if shape == (rows, *block.shape) or (block.size == 1 and shape in ((rows,), (rows, 1))):
            numbers = finite_numbers(
                value, what, lambda position: f"row {self._table.index[position[0]]}", or_infinite=True
            )
            return numbers.reshape(rows, *block.shape)
        raise InputError(
            f"{what} has shape {shape}. Give {block.shape or 'one number'} for all rows, "
            f"or {(rows, *block.shape)} for a value per row of X."
        )

    def _labelled_rows(self, block: Block, value: pd.Series | pd.DataFrame, what: str) -> Floats | None:
        """A pandas object says by its index whether it runs over the rows or over the entries."""
        index = self._table.index
        if isinstance(value, pd.DataFrame):
            if value.shape == block.shape and not (covers(value, index) and value.shape[1] == block.size):
                return None
        elif len(value) == block.size:
            by_name = block.labels and all(Layout([block]).find(key) is not None for key in value.index)
            if block.size > 1 and len(index) > 1 and value.index.equals(index):
                raise InputError(
                    f"{what} could be a value per row of X or per entry of {block.name}: there are "
                    f"{block.size} of each. Give a list or a dict for entries, and for rows a column's name "
                    f"or an array of shape {(len(index), *block.shape)}."
                )
            if block.size > 1 or by_name:
                return None
        elif block.size > 1 and not value.index.equals(index):
            return None  # too few or too many entries, far more likely than rows to look up
        value = looked_up(value, index, what)
        if isinstance(value, pd.DataFrame):
            return self._by_entry(block, value, what)
        return self._filled(block, value, what)

    def _take(self, names: list[str], what: str) -> pd.DataFrame:
        if missing := [name for name in names if name not in self._table.columns]:
            raise InputError(
                f"{what} names the column {listing(map(repr, missing))}, but X has "
                f"{listing(map(repr, self._table.columns)) or 'no columns'}."
            )
        self.columns += names
        return self._table[names]

    @staticmethod
    def _filled(block: Block, column: pd.Series, what: str) -> Floats:
        """One number per row, for every entry."""
        numbers = numbers_of(column, what, or_infinite=True)
        return np.repeat(numbers, block.size).reshape(len(column), *block.shape)

    @staticmethod
    def _by_entry(block: Block, table: pd.DataFrame, what: str) -> Floats:
        numbers = numbers_of(table, what, or_infinite=True)
        return numbers[:, Layout([block]).match(list(table.columns), what)].reshape(len(table), *block.shape)


def with_named_columns(
    known: Mapping[str, Any], parameters: Layout, columns: Sequence[Hashable]
) -> tuple[dict[str, Any], list[str]]:
    """`known`, with the columns that have the name of a parameter or of its entries, and a note on each.

    What `known` itself says comes first.
    """
    known = dict(known)
    notes = []
    names = Layout.scalars(block.name for block in parameters.blocks)
    named: dict[int | None, list[str]] = {}
    for text in columns if parameters.blocks else ():
        if isinstance(text, str):
            named.setdefault(names.find(text.partition("[")[0]), []).append(text)
    for position, block in enumerate(parameters.blocks):
        own = named.get(position, [])
        whole = [text for text in own if "[" not in text]
        if set(own) <= set(named_columns(known.get(block.name))):
            continue
        if block.name in known:
            notes.append(f"known sets {block.name}, so the column {listing(map(repr, own))} does not.")
            continue
        if whole and len(own) > 1:
            raise InputError(
                f"The columns {listing(map(repr, own))} could each set the known parameter {block.name}.",
                hint=Hint("Say which does, with ", Option("known"), "."),
            )
        known[block.name] = whole[0] if whole else own
        notes.append(f"The column {listing(map(repr, own))} sets the known parameter {block.name}.")
    return known, notes


def varying(
    known: Mapping[str, Any], parameters: Layout, index: pd.Index, count: int, noun: str
) -> list[str]:
    """Those to cut with the table: pandas objects over `index`, and arrays over its `count` rows or dates."""

    def runs_along(block: Block, value: Any) -> bool:
        if hasattr(value, "iloc"):
            return bool(value.index.equals(index))
        given = np.asarray(value, getattr(value, "dtype", object))
        if (
            given.size <= 1
            or isinstance(given.flat[0], str)
            or (given.ndim <= len(block.shape) and block.size > 1)
        ):
            return False
        if len(given) != count:
            raise InputError(f"known[{block.name!r}] has {len(given):,} values, but X has {count:,} {noun}s.")
        return True

    return [block.name for block in parameters.blocks if runs_along(block, known.get(block.name))]


def merged(*arguments: Known) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for known in arguments:
        if known is not None and not isinstance(known, Mapping):
            raise InputError(f"known must map parameter names to values, but it is a {type(known).__name__}.")
        merged.update(known or {})
    return merged
