"""The finite distribution: a table of scenarios with weights."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from numbers import Real
from typing import Any

import numpy as np

from leopt.core.arrays import Floats, cumulative, finite_numbers
from leopt.core.distributions.base import Distribution
from leopt.core.errors import InputError, listing
from leopt.core.layout import Entry, Layout, key_name


def names_probabilities(column: Hashable) -> bool:
    """Whether a column's name leaves no doubt that it holds the rows' probabilities."""
    return str(column).casefold().strip(" (%)") in ("probability", "probabilities", "prob")


class Scenarios(Distribution):
    """An immutable table with one row per scenario.

    Args:
        values: An `(n, k)` array, DataFrame or list of dicts, `(n,)` for one uncertain number, or
            `(n, *shape)` for one uncertain matrix. Named columns meet the model by name. It may also be a
            dict of these by parameter name, as in `{"price": prices, "wind": winds}`, whose rows occur
            together. There, Series and DataFrames meet by their index, and one number holds in every
            scenario.
        weights: Shape `(n,)`, and not negative. They are scaled to sum to 1. By default they are equal.
            A Series meets the rows by its index.
        exact: Whether the rows are the whole distribution, so that a mean has no sampling error. By
            default, rows with weights are exact and rows without are a sample.
        columns: Names for the `k` columns, in place of a DataFrame's own.
        what: The name that errors give the values.

    Attributes:
        values: Shape `(n, k)`, read-only.
        weights: Shape `(n,)`, read-only.

    Raises:
        InputError: If a value is missing or not a number, a weight is negative, or the rows do not line up.
    """

    values: Floats
    weights: Floats
    exact: bool
    columns: Sequence[Hashable] | None
    index: Sequence[Hashable] | None
    entry_shape: tuple[int, ...]

    def __init__(
        self,
        values: Any,
        weights: Any = None,
        *,
        exact: bool | None = None,
        columns: Sequence[Hashable] | None = None,
        what: str = "Scenario values",
    ) -> None:
        exact = weights is not None if exact is None else exact
        if isinstance(values, list) and values and all(isinstance(row, Mapping) for row in values):
            import pandas as pd

            values = pd.DataFrame(values)
        index = values.index if hasattr(values, "iloc") else None
        if isinstance(values, Mapping) and values:
            values, names, index = _side_by_side(values, what)
            columns = names if columns is None else columns
        columns = getattr(values, "columns", None) if columns is None else columns
        vars(self).update(columns=None if columns is None else tuple(columns), index=index)
        table = finite_numbers(values, what, self._place)
        if table.ndim == 0 or len(table) == 0:
            raise InputError(f"{what} need at least one row, but have shape {table.shape}.")
        flat = table.reshape(len(table), table[0].size)
        if columns is not None and len(columns) != flat.shape[1]:
            raise InputError(f"The scenarios have {flat.shape[1]} columns but {len(columns)} column names.")
        vars(self).update(values=flat, entry_shape=table.shape[1:])
        vars(self).update(weights=self._scaled(weights), exact=exact)

    def _place(self, position: tuple[int, ...]) -> str:
        row, *rest = position
        column = [repr(self.columns[rest[0]])] if self.columns and len(rest) == 1 else map(str, rest)
        return f"row {self.name(row)}" + (f", column {', '.join(column)}" if rest else "")

    def _scaled(self, weights: Any) -> Floats:
        if weights is None:
            return np.broadcast_to(1 / len(self), len(self))
        if np.shape(weights) != (len(self),):
            raise InputError(
                f"There are {len(self)} scenarios, but the weights have shape {np.shape(weights)}."
            )
        if self.index is not None and hasattr(weights, "iloc"):
            weights = weights.iloc[_rows_of(self.index, weights.index, "The weights and the scenario values")]
        given = finite_numbers(weights, "Scenario weights", self._place)
        if given.min() < 0:
            row = int(given.argmin())
            raise InputError(
                f"Scenario weights cannot be negative, but row {self.name(row)} has {given[row]:g}."
            )
        if given.max() == 0:
            raise InputError("Every scenario weight is zero.")
        scaled = given / given.max()
        scaled /= scaled.sum()
        scaled.flags.writeable = False
        return scaled

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("Scenarios cannot be changed. Build new ones.")

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        return f"<Scenarios: {len(self):,} x {self.dimension}, {'exact' if self.exact else 'a sample'}>"

    def name(self, row: int) -> str:
        """What the user calls a row: its index label, or its position from 0."""
        return str(row if self.index is None else self.index[row])

    def part(self, rows: slice, positions: Sequence[int]) -> Scenarios:
        """A view of these rows, whose weights are not scaled again. Rows without labels take `positions`."""
        part = copy(self)
        index = positions if self.index is None else self.index[rows]
        vars(part).update(values=self.values[rows], weights=self.weights[rows], index=index)
        return part

    @property
    def dimension(self) -> int:
        return self.values.shape[1]

    @property
    def size(self) -> int:
        return len(self)

    @property
    def draws(self) -> int:
        return 1

    @property
    def mean(self) -> Floats:
        return self.weights @ self.values

    @property
    def support(self) -> tuple[Floats, Floats]:
        possible = self.values[self.weights > 0]
        return possible.min(axis=0), possible.max(axis=0)

    @property
    def tables(self) -> list[Scenarios | None]:
        return [self]

    @property
    def cumulative(self) -> Floats:
        """The uniform number up to which each row is picked."""
        return cumulative(self.weights)

    def from_uniform(self, uniform: Floats) -> Floats:
        return self.values[np.searchsorted(self.cumulative, uniform[:, 0], side="right")]

    def enumerate(self) -> Scenarios:
        return self

    def arranged(self, layout: Layout, what: str = "The scenarios") -> Floats:
        """The values with one column per entry of `layout`, in its order."""
        shapes = [block.shape for block in layout.blocks]
        if len(self.entry_shape) > 1 and shapes != [self.entry_shape]:
            wanted = ", ".join(f"{block.name} {block.shape}" for block in layout.blocks[:8])
            raise InputError(f"{what}: each row has shape {self.entry_shape}, but the model needs {wanted}.")
        order = layout.match(range(self.dimension) if self.columns is None else self.columns, what)
        in_order = self.columns is None or (order == np.arange(len(order))).all()
        return self.values if in_order else self.values.take(order, axis=1)


def entry_names(parts: Mapping[Any, Distribution]) -> list[Entry]:
    """The column names of distributions that are listed by parameter name or label."""
    return [
        name
        for key, part in parts.items()
        for name in Entry.under(key, part.entry_shape or (part.dimension,), part.columns)
    ]


def _side_by_side(given: Mapping[Any, Any], what: str) -> tuple[Floats, list[Entry], Any]:
    """The values, the column names and the index of tables that are listed by parameter name or label."""
    parts = {}
    for key, values in given.items():
        if isinstance(values, Distribution):
            raise InputError(
                f"{what} of {key_name(key)!r} must be an array or a table, not a distribution.",
                hint="For independent parameters, pass the dict itself, without Scenarios around it.",
            )
        rows = [values] if isinstance(values, Real) else values
        parts[key] = Scenarios(rows, what=f"{what} of {key_name(key)!r}")
    counts = {key_name(key): len(parts[key]) for key in parts if not isinstance(given[key], Real)}
    if len(set(counts.values())) > 1:
        found = listing(f"{name!r} has {count:,}" for name, count in counts.items())
        raise InputError(f"{what} need one row for each scenario under every name, but {found}.")
    count = max(counts.values(), default=1)
    leader, index = next(
        ((key, part.index) for key, part in parts.items() if part.index is not None), [0, None]
    )
    columns = []
    for key, part in parts.items():
        both = f"{what} of {key_name(leader)!r} and {key_name(key)!r}"
        values = part.values if part.index is None else part.values[_rows_of(index, part.index, both)]
        columns.append(np.broadcast_to(values, (count, part.dimension)))
    return np.hstack(columns), entry_names(parts), index


def _rows_of(wanted: Any, index: Any, both: str) -> Any:
    """Where each label of one pandas index is in another of the same length."""
    if index.equals(wanted):
        return slice(None)
    if not (index.is_unique and wanted.is_unique):
        raise InputError(f"{both} have different indexes, with repeated labels, so their rows cannot meet.")
    rows = index.get_indexer(wanted)
    if (rows < 0).any():
        raise InputError(f"{both} have different indexes: only one has {listing(wanted[rows < 0], 3)}.")
    return rows
