"""The HISTORY table: the role of each column, and the rows to learn from."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from leopt.cli.model import assignments, position_notes
from leopt.core import InputError, Layout, listing
from leopt.formats.tables import Table, read_table
from leopt.formats.text import Spelling

ROLES = {
    "target": "Targets",
    "control": "Controls",
    "number": "Numeric features",
    "category": "Category features",
    "time": "Time order",
    "date": "Dates (not features)",
    "label": "Row labels (not features)",
    "unused": "Not used",
}
_FEW_CATEGORIES = 50


class HistoryChoice(NamedTuple):
    path: Path
    targets_path: Path | None
    targets: Sequence[str]
    dropped: Sequence[str]
    categories: Sequence[str]
    time: str | None
    controls: Sequence[str]
    rows: int | None
    spelling: Spelling


class History:
    """Features `X` and targets `Y`, indexed by their line in the file, and the `roles` of its columns."""

    def __init__(self, choice: HistoryChoice, entries: Layout, uses_features: bool) -> None:
        self.path = choice.path
        table = read_table(choice.path, choice.spelling, entries)
        outcomes = read_table(choice.targets_path, choice.spelling, entries) if choice.targets_path else table
        if outcomes is not table:
            _check_aligned(table, outcomes)
        self.controls: dict[Any, str] = {
            table.require(column, "--control"): variable
            for column, variable in assignments("--control", choice.controls).items()
        }
        targets = _target_columns(outcomes, choice, entries)
        self.notes = position_notes(entries, targets)
        stated = self._stated_roles(table, choice, targets)
        guessed = {
            name: _guess_role(table, name, uses_features) for name in table.names if name not in stated
        }
        self.roles = dict.fromkeys([*table.names, *targets], "target") | guessed | stated
        if not uses_features:
            self.roles.update(dict.fromkeys(self.named("category"), "unused"))

        order = _rows_to_use(table, self.named("time"), choice.rows)
        self.X = self.features(table.take(order), self.named("number", "category", "control"))
        self.Y = (
            outcomes.take(order).numbers(targets).set_axis(entries.headers, axis=1).set_axis(self.X.index)
        )

    def _stated_roles(self, table: Table, choice: HistoryChoice, targets: Sequence[str]) -> dict[str, str]:
        # A copy of a target that --targets also holds must not forecast itself.
        stated = {table.find(name) or name: "target" for name in targets}
        for role, option, names in [
            ("control", "--control", list(self.controls)),
            ("time", "--time", [choice.time] if choice.time else []),
            ("category", "--category", choice.categories),
            ("unused", "--drop", choice.dropped),
        ]:
            for name in (table.require(name, option) for name in names):
                if stated.setdefault(name, role) != role:
                    raise InputError(f"{option} {name}: that column already has the role {stated[name]!r}.")
        return stated

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def features(self, table: Table, names: Sequence[str]) -> pd.DataFrame:
        """These columns of any table, named and typed as they are in the history."""
        found = {name: table.find(name) for name in names}
        if missing := [name for name, own in found.items() if own is None]:
            raise InputError(
                f"{table.path} has no column {listing(map(repr, missing))}, a feature in {self.path}. "
                f"Add it, or leave it out with --drop. {table.path} has: {listing(table.names, 20)}."
            )
        columns = {name: self._feature(table, own, self.roles[name]) for name, own in found.items() if own}
        return pd.DataFrame(columns, index=table.cells.index)

    @staticmethod
    def _feature(table: Table, name: str, role: str) -> pd.Series:
        if role == "category":
            return table.categories(name)
        try:
            return table.numbers([name])[name]
        except InputError as error:
            advice = " If the column is not meant as numbers, use --category or --drop." * (role == "number")
            raise InputError(f"{error}{advice}") from None


def _check_aligned(table: Table, outcomes: Table) -> None:
    if len(table) != len(outcomes):
        raise InputError(
            f"{table.path} has {len(table):,} rows but {outcomes.path} has {len(outcomes):,}. "
            "They must be the same rows."
        )
    for name in outcomes.names:
        if (own := table.find(name)) and outcomes.kind(name) == "date":
            for (line, theirs), ours in zip(outcomes.cells[name].items(), table.cells[own], strict=True):
                if ours != theirs:
                    raise InputError(
                        f"{outcomes.path}, line {line} has {theirs!r} where {table.path} has {ours!r}. "
                        "They must be the same rows in the same order."
                    )


def _target_columns(outcomes: Table, choice: HistoryChoice, entries: Layout) -> list[str]:
    if not entries.size:
        raise InputError(
            "The model has no uncertain parameter, so there is nothing to learn. Use leopt solve."
        )
    if choice.targets:
        named = [outcomes.require(name, "--target") for name in choice.targets]
        return [named[position] for position in entries.match(named, "--target")]
    if not choice.targets_path and all(entries.find(name) is None for name in outcomes.names):
        raise InputError(
            f"{outcomes.path} has no column for the uncertain {listing(map(repr, entries.headers))}. "
            f"Name the targets with --target COL or --targets TABLE. It has: {listing(outcomes.names, 20)}."
        )
    return outcomes.entry_columns(entries, outcomes.names)


def _guess_role(table: Table, name: str, uses_features: bool) -> str:
    kind = table.kind(name)
    if kind == "date":
        return kind
    is_name = kind == "category" and table.cells[name].nunique() > max(_FEW_CATEGORIES, len(table) / 2)
    if is_name or table.is_row_label(name):
        return "label"
    return kind if uses_features and kind != "empty" else "unused"


def _rows_to_use(table: Table, time: Sequence[str], count: int | None) -> list[int]:
    if count is not None and not 1 <= count <= len(table):
        raise InputError(f"--rows is {count:,}, but {table.path} has {len(table):,} rows.")
    order = table.times(time[0]).argsort(kind="stable") if time else range(len(table))
    return list(order)[:count]
