"""The targets `Y`: which of their cells are observed, and which uncertain entry each column is."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Booleans, Floats, InputError, Integers, Layout, Scenarios, listing
from leopt.data.columns import column, looked_up, named_columns

TARGETS = "The targets Y"


def as_targets(Y: Any, what: str = TARGETS) -> Scenarios:
    """Observed outcomes: a DataFrame, a Series, or an `(n,)`, `(n, k)` or `(n, *shape)` array."""
    if isinstance(Y, pd.Series) and Y.name is not None:
        Y = Y.to_frame()
    return Scenarios(Y, what=what)


def masked_cells(mask: Any, what: str, table: pd.DataFrame, Y: Any, among: Booleans) -> Booleans:
    """The argument `what` as a mask in the shape of `Y`, which has the rows of `table`.

    Only the cells `among` are read, and the others are false.
    """
    if names := named_columns(mask):
        mask = np.column_stack([column(table, name, what).to_numpy(object) for name in names])
    elif hasattr(mask, "iloc"):
        mask = _by_name(looked_up(mask, table.index, what), Y, what)
    given = np.asarray(mask, mask.dtype if isinstance(mask, np.ndarray) else object)
    if given.shape not in (Y.shape, (len(Y),), (len(Y), 1)):
        raise InputError(
            f"{what} has shape {given.shape}. Give a column's name, a value for each of the {len(Y):,} "
            f"rows, or one for each cell of Y, {Y.shape}."
        )
    cells = (len(Y), Y.size // max(len(Y), 1))
    flat = given.reshape(len(Y), -1)
    if not among.all():
        flat = np.where(among.reshape(cells), flat.astype(object), False)
    if (wrong := ~pd.DataFrame(flat).isin([0, 1, False, True]).to_numpy()).any():
        row, cell = np.argwhere(wrong)[0]
        raise InputError(f"{what} must be true or false, but row {table.index[row]} has {flat[row, cell]}.")
    return np.broadcast_to(flat.astype(bool), cells).reshape(Y.shape).copy()


def _by_name(mask: pd.Series | pd.DataFrame, Y: Any, what: str) -> np.ndarray:
    if mask.ndim == Y.ndim == 2 and mask.shape[1] > 1 and hasattr(Y, "columns"):
        if missing := [name for name in Y.columns if name not in mask.columns]:
            raise InputError(f"{what} has no column for {listing(map(repr, missing))}.")
        mask = mask[Y.columns]
    return np.asarray(mask)


class Targets:
    """The `uncertain` entries, and the `names` that the history's columns gave them, in the order of ξ."""

    def __init__(self, uncertain: Layout, columns: Sequence[Hashable] | None) -> None:
        self.uncertain = uncertain
        self.names = None if columns is None else tuple(columns[i] for i in uncertain.match(columns, "Y"))

    @classmethod
    def of_columns(cls, columns: Sequence[Hashable] | None, count: int) -> "Targets":
        """The entries of a table that has met no model: its `count` columns."""
        return cls(Layout([Block("Y", (count,), (tuple(columns),) if columns else None)]), columns)

    def values(self, table: Scenarios, what: str = "Y") -> Floats:
        """The table as `(n, k)` in the order of ξ. Without labels, the history's names serve."""
        if table.columns == self.names and table.entry_shape == (self.uncertain.size,):
            return table.values
        if self.names is not None and table.columns is not None:
            position = {name: i for i, name in enumerate(table.columns)}
            if len(position) == len(table.columns) == len(self.names) and position.keys() == set(self.names):
                return table.values[:, [position[name] for name in self.names]]
            if not self.uncertain.is_labelled and position.keys() & set(self.names):
                raise InputError(
                    f"{what} has the columns {listing(map(repr, table.columns))}, which match only some of "
                    f"those in the history: {listing(map(repr, self.names))}."
                )
        return table.arranged(self.uncertain, what)

    def order(self, columns: Sequence[Hashable] | None, entry_shape: tuple[int, ...]) -> Integers:
        """For each entry, its column in a table with these columns and rows of this shape."""
        numbered = np.arange(np.prod(entry_shape, dtype=int)).reshape(1, *entry_shape)
        return self.values(Scenarios(numbered, columns=columns))[0].astype(np.int64)


def named_table(values: Floats, index: pd.Index, names: Sequence[Hashable] | None) -> pd.DataFrame | Floats:
    """A DataFrame if the columns have names, and otherwise the array."""
    return values if names is None else pd.DataFrame(values, index, pd.Index(names, tupleize_cols=False))
