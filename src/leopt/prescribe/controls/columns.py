"""Which columns are decisions, and what each of them sets in the model."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Integers, Layout, Problem, finite_numbers, listing
from leopt.data.columns import numbers_of
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.prescribe.controls.collinearity import collinear_features
from leopt.prescribe.controls.hull import Span


class _Target(NamedTuple):
    """What one column sets."""

    entries: Integers
    """Positions among the first-stage variables, followed by the known parameters."""
    of_row: Integers
    """For each row of one decision, which of the `entries` it holds."""
    ladder: Floats | None


class Controls:
    """The `m` numbers that a decision sets in the table.

    A column is one control, except in a long table, where it may hold one for each entry that it names.
    """

    def __init__(self, given: Mapping[Hashable, Any], problem: Problem, history: History) -> None:
        self.columns = list(given)
        self.width = history.width
        """The rows of one decision."""
        self._all_columns = history.features.columns
        self._targets = [_target(column, what, problem, history) for column, what in given.items()]
        entries = np.concatenate([target.entries for target in self._targets])
        names = np.array([*problem.decisions.names, *problem.parameters.names])[entries]
        if (repeats := pd.Index(entries).duplicated()).any():
            raise InputError(f"controls gives {names[repeats.argmax()]} more than one column.")
        self.names = names.tolist()
        size = problem.decisions.size
        self.is_known = entries >= size
        """Whether each is a known parameter of the model, and not a variable."""
        self._known_entries = entries[self.is_known] - size
        self._problem = problem
        self.variables = np.where(self.is_known, size + np.cumsum(self.is_known) - 1, entries)
        """The column of each in a plan, where known parameters follow the variables."""
        self.layout = Layout([*problem.decisions.blocks, *map(Block, names[self.is_known].tolist())])
        self.history = self.values(history.features, history)
        self.span = Span(self.history)
        self.ladders = [target.ladder for target in self._targets for _ in target.entries]
        """The values that each may take, where they were listed."""
        for control in np.flatnonzero(self.is_known):
            if self.ladders[control] is None and np.isin(self.history[:, control], (0, 1)).all():
                self.ladders[control] = np.array([0.0, 1.0])  # a flag

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_per_series(self) -> bool:
        return len(self) > len(self.columns)

    def values(self, table: pd.DataFrame, rows: History | None = None) -> Floats:
        """Each decision's controls, `(n, m)`. Given the `rows` behind it, a long table is checked too."""
        if self.width == 1:
            return numbers_of(table[self.columns], "The controls in X")
        parts = []
        for column, target in zip(self.columns, self._targets, strict=True):
            cells = table[column].to_frame()
            is_given = cells[column].notna().to_numpy()
            numbers = np.full(len(table), np.nan)
            numbers[is_given] = numbers_of(cells[is_given], "The controls in X")[:, 0]
            if rows is not None:
                numbers_of(cells[rows.seen.any(axis=1) & (rows.positions >= 0)], "The controls in X")
                numbers[rows.positions < 0] = np.nan
            by_entry = pd.DataFrame(numbers.reshape(-1, self.width).T).groupby(target.of_row)
            least = by_entry.min().T
            if rows is not None and (differs := (least < by_entry.max().T).any(axis=1)).any():
                raise InputError(
                    f"The control {column!r} differs between rows that set the same entry of the model.",
                    place=f"Date {rows.labels[differs.argmax()]}",
                    hint="For a value in each series, name a variable or known parameter with an entry each.",
                )
            # An absent row has no value. The last one before it stands in, which widens no range.
            parts.append(least.ffill().bfill().fillna(np.nanmean(numbers)).to_numpy())
        return np.hstack(parts)

    def set(self, table: pd.DataFrame, values: Floats) -> pd.DataFrame:
        """The features in training order, with the controls at these `(n, m)` values."""
        table = table.copy()
        start = 0
        for column, target in zip(self.columns, self._targets, strict=True):
            table[column] = values[:, start + target.of_row].ravel()
            start += len(target.entries)
        return table.reindex(columns=self._all_columns)

    def rows(self, table: pd.DataFrame, decisions: Integers) -> pd.DataFrame:
        """The rows of these decisions."""
        return table.iloc[(decisions[:, None] * self.width + np.arange(self.width)).ravel()]

    def at(self, table: pd.DataFrame, points: Floats) -> pd.DataFrame:
        """Each decision of `table` in turn, at each of the `(points, m)` values."""
        count = len(table) // self.width
        repeated = self.rows(table, np.repeat(np.arange(count), len(points)))
        return self.set(repeated, np.tile(points, (count, 1)))

    def known(self, values: Floats, others: Mapping[str, Any]) -> dict[str, Floats]:
        """The known parameters that hold controls, each `(n, *shape)`, at the `(n, m)` values.

        `others` has the entries that are no controls, for all rows or for each.
        """
        chosen = values[:, self.is_known]
        known = {}
        for block, span in self._problem.parameters.spans():
            own = (span.start <= self._known_entries) & (self._known_entries < span.stop)
            if own.any():
                flat = np.empty((len(values), block.size))
                flat[:] = np.reshape(others.get(block.name, np.full(block.size, np.nan)), (-1, block.size))
                flat[:, self._known_entries[own] - span.start] = chosen[:, own]
                known[block.name] = flat.reshape(len(values), *block.shape)
        return known

    def known_data(self, others: KnownData, values: Floats) -> KnownData:
        """The known data of decisions with these `(n, m)` values."""
        per_row = others.per_row | self.known(values, {**others.problem(0).known, **others.per_row})
        shared = {name: value for name, value in others.shared.items() if name not in per_row}
        return KnownData(self._problem, pd.DataFrame(index=others.index), per_row, shared=shared)

    def refuse_collinear(self, history: History) -> None:
        """Where other features fix a control, history cannot tell its effect from theirs."""
        table = history.features
        values = self.history
        if self.width > 1:
            table = self.set(table, values)[history.seen.any(axis=1)]
            values = table[self.columns].to_numpy()
        others = table.drop(columns=self.columns)
        if names := collinear_features(Span(values).coordinates(values), others, history.schema.categories):
            raise InputError(
                f"The feature {listing(map(repr, names))} is collinear with the controls "
                f"{listing(map(repr, self.columns))}, so the history cannot tell their effects apart, and a "
                "decision could not move one without the other. Drop it from X."
            )


def _target(column: Hashable, given: Any, problem: Problem, history: History) -> _Target:
    if column not in history.features.columns or column in history.key_names:
        present = listing(map(repr, history.features.columns.drop(history.key_names, errors="ignore")))
        raise InputError(f"controls names the column {column!r}, but X has {present or 'none'}.")
    what = f"controls[{column!r}]"
    name, ladder = _name_and_ladder(column, given, what)
    start = 0
    for layout in (problem.decisions, problem.parameters):
        if (position := layout.find(name)) is not None:
            return _Target(np.array([start + position]), np.zeros(history.width, np.int64), ladder)
        if history.series and name in layout.by_name:
            block, span = layout.by_name[name]
            entries = start + np.arange(span.start, span.stop)
            return _Target(entries, history.series._entries(block, what), ladder)
        start += layout.size
    raise InputError(
        f"{what} must name one first-stage variable, known parameter or entry, not {name!r}. "
        f"They are: {listing([*problem.decisions.names, *problem.parameters.names])}."
    )


def _name_and_ladder(column: Hashable, given: Any, what: str) -> tuple[Hashable, Floats | None]:
    if not pd.api.types.is_list_like(given):
        return given, None
    name = column
    values = list(given)
    if values and isinstance(values[0], str):
        if len(values) != 2 or not pd.api.types.is_list_like(values[1]):
            raise InputError(f"{what} must be a name, a list of values, or (name, values), not {given!r}.")
        name = values[0]
        values = list(values[1])
    ladder = finite_numbers(values, what)
    if ladder.ndim != 1 or not len(ladder):
        raise InputError(f"{what} needs a flat list with at least one value to choose from.")
    return name, np.unique(ladder)
