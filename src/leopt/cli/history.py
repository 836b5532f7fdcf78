"""The HISTORY table: the role of each column, and the rows to learn from."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.cli.model import assignments, position_notes
from leopt.core import InputError, Layout, listing
from leopt.formats.tables import Table, open_table
from leopt.formats.tables.cells import column_kind
from leopt.formats.text import Spelling
from leopt.learn.preparation import is_identifier

ROLES = {
    "target": "Targets",
    "control": "Controls",
    "number": "Numeric features",
    "category": "Category features",
    "forecast": "Forecasts",
    "time": "Time order",
    "key": "Keys",
    "group": "Groups",
    "mask": "Observed, by",
    "date": "Dates",
    "label": "Row labels (not features)",
    "unused": "Not used",
}


class HistoryChoice(NamedTuple):
    path: Path
    targets_path: Path | None
    targets: Sequence[str]
    dropped: Sequence[str]
    categories: Sequence[str]
    time: str | None
    keys: Sequence[str]
    observed: Sequence[str]
    unobserved: Sequence[str]
    forecasts: Sequence[str] | None
    controls: Sequence[str]
    rows: int | None
    spelling: Spelling
    groups: str | None = None


class History:
    """`X`, `Y` and the mask `observed`, indexed by their line in the file, and the `roles` of its columns."""

    def __init__(self, choice: HistoryChoice, entries: Layout, uses_features: bool, is_path: bool) -> None:
        self.path, self._labelled_keys = choice.path, entries.is_labelled
        if choice.keys and not choice.time:
            raise InputError("--keys needs --time COL, to say which rows are one decision.")
        table = open_table(choice.path, choice.spelling, None if choice.targets_path else entries)
        outcomes = open_table(choice.targets_path, choice.spelling, entries) if choice.targets_path else table
        if outcomes is not table:
            _check_aligned(table, outcomes)
        self.controls: dict[Any, str] = {
            table.require(column, "--control"): variable
            for column, variable in assignments("--control", choice.controls).items()
        }
        if choice.keys:
            entries = Layout.scalars(block.name for block in entries.blocks)
        elif is_path:
            entries = _series(entries, outcomes, choice)
        targets = _target_columns(outcomes, choice, entries)
        self.notes = position_notes(entries, targets)
        self.forecasts = _forecast_columns(table, choice, targets)
        stated = self._stated_roles(table, choice, targets) | dict.fromkeys(self.forecasts, "forecast")
        self.keys = [table.require(name, "--keys") for name in choice.keys]
        guessed = {
            name: _guess_role(table, name, uses_features) for name in table.names if name not in stated
        }
        self.roles = dict.fromkeys([*table.names, *targets], "target") | guessed | stated
        if not uses_features:
            self.roles.update(dict.fromkeys(self.named("category"), "unused"))

        self.time = next(iter(self.named("time")), None)
        if is_path and not self.time and self.named("date"):
            raise InputError(f"--forecaster series needs the time order: add --time {self.named('date')[0]}.")
        self._date_formats = table.date_formats
        # The calendar is the local one, but periods and keys need every moment to be distinct.
        self._local = not (is_path or choice.keys)
        times = {self.time: table.times(self.time, local=self._local)} if self.time else {}
        for name in self.named("date") if uses_features and not is_path else ():
            try:
                times[name] = table.times(name, local=self._local, gaps=True)
            except InputError as error:
                if column_kind(table.cells[name]) == "date":
                    raise InputError(f"{error} To do without its calendar, add --drop {name}.") from None
                self.notes.append(f"{name!r} gives no calendar features. {error}")
        self.dates = [name for name, values in times.items() if values.dtype.kind == "M"]
        order = _rows_to_use(table, times.get(self.time or ""), choice)
        table, outcomes = table.take(order), outcomes.take(order)
        self.table = table
        self.groups = table.cells[self.named("group")[0]].to_numpy() if choice.groups else None
        self.X = self.features(table, self.named("number", "category", "control", "forecast", "key"))
        for name, values in times.items():
            if name == self.time or name in self.dates:
                self.X[name] = values
        self.observed = _observed(table, choice, len(targets))
        columns = [
            outcomes.take(np.flatnonzero(seen)).numbers([name]).reindex(outcomes.cells.index)
            for name, seen in zip(targets, self.observed.T, strict=True)
        ]
        self.Y = pd.DataFrame(np.hstack(columns), self.X.index, list(entries.headers))

    def _stated_roles(self, table: Table, choice: HistoryChoice, targets: Sequence[str]) -> dict[str, str]:
        # A copy of a target that --targets also holds must not forecast itself.
        stated = {table.find(name) or name: "target" for name in targets}
        for role, option, names in [
            ("control", "--control", list(self.controls)),
            ("time", "--time", [choice.time] if choice.time else []),
            ("key", "--keys", choice.keys),
            ("group", "--groups", [choice.groups] if choice.groups else []),
            ("mask", "--observed", choice.observed),
            ("mask", "--unobserved", choice.unobserved),
            ("category", "--category", choice.categories),
            ("unused", "--drop", choice.dropped),
        ]:
            for name in (table.require(name, option) for name in names):
                if stated.setdefault(name, role) != role:
                    raise InputError(f"{option} {name}: that column already has the role {stated[name]!r}.")
        return stated

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def shown_roles(self) -> dict[str, str]:
        """The columns of each role, under its title."""
        shown = {name: f"{name} ({variable})" for name, variable in self.controls.items()}
        return {
            title: listing((shown.get(name, name) for name in self.named(role)), 200)
            for role, title in ROLES.items()
        }

    def features(self, table: Table, names: Sequence[str]) -> pd.DataFrame:
        """These columns of any table, named and typed as they are in the history."""
        found = {name: table.find(name) for name in names}
        if missing := [name for name, own in found.items() if own is None]:
            raise InputError(
                f"{table.path} has no column {listing(map(repr, missing))}, a feature in {self.path}. "
                f"Add it, or leave it out with --drop. {table.path} has: {listing(table.names, 20)}."
            )
        columns = {name: self._feature(table, own, name) for name, own in found.items() if own}
        return pd.DataFrame(columns, index=table.cells.index)

    def _feature(self, table: Table, name: str, in_history: str) -> pd.Series:
        role = self.roles[in_history]
        if role in ("time", "date"):
            return table.times(name, self._date_formats.get(in_history), self._local, role == "date")
        if role == "key" and (self._labelled_keys or table.kind(name) != "number"):
            return table.cells[name]
        if role == "category":
            return table.categories(name)
        try:
            return table.numbers([name], gaps=role == "number")[name]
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
            theirs, ours = outcomes.cells[name], table.cells[own]
            differs = theirs.to_numpy() != ours.to_numpy()
            if differs.any():  # the two files may spell their dates differently
                with suppress(InputError):
                    differs &= outcomes.times(name).to_numpy() != table.times(own).to_numpy()
            for row in np.flatnonzero(differs)[:1]:
                raise InputError(
                    f"{outcomes.origin.at(theirs.index[row])} has {theirs.iloc[row]!r} where {table.path} "
                    f"has {ours.iloc[row]!r}. They must be the same rows in the same order."
                )


def _series(entries: Layout, outcomes: Table, choice: HistoryChoice) -> Layout:
    """The series of a path: the entries of one period, the labels of one axis, or the parameters."""
    if choice.targets:
        return Layout.scalars(choice.targets)
    axes = [tuple(map(str, axis)) for block in entries.blocks for axis in block.labels or ()]
    named = (names for names in (entries.headers, *axes) if all(map(outcomes.find, names)))
    return Layout.scalars(next(named, [block.name for block in entries.blocks]))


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
    if (kind == "category" and is_identifier(table.cells[name])) or table.is_row_label(name):
        return "label"
    return kind if uses_features and kind != "empty" else "unused"


def _forecast_columns(table: Table, choice: HistoryChoice, targets: Sequence[str]) -> list[str]:
    """For --forecaster given, the column that forecasts each target."""
    if choice.forecasts is None:
        return []
    names = choice.forecasts or ["{}"]
    if len(names) == 1 and "{}" in names[0]:
        names = [names[0].replace("{}", target) for target in targets]
    found = [table.require(name, "--forecast") for name in names]
    if len(found) != len(targets) or (not choice.targets_path and set(found) & set(targets)):
        raise InputError(
            f"--forecaster given needs a column of forecasts for each of {listing(targets)}. Repeat "
            "--forecast COL in that order, or give a pattern such as --forecast '{}_forecast'."
        )
    return found


def _observed(table: Table, choice: HistoryChoice, targets: int) -> np.ndarray:
    """Shape `(n, targets)`."""
    seen = np.ones((len(table), targets), bool)
    for option, names in ("--observed", choice.observed), ("--unobserved", choice.unobserved):
        if len(names) not in (0, 1, targets):
            raise InputError(
                f"Give {option} once, or once for each of the {targets} targets, in the model's order."
            )
        if names:
            flags = np.column_stack([table.flags(table.require(name, option)) for name in names])
            seen &= flags == (option == "--observed")
    return seen


def _rows_to_use(table: Table, times: pd.Series | None, choice: HistoryChoice) -> np.ndarray:
    order = np.arange(len(table)) if times is None else times.to_numpy().argsort(kind="stable")
    rank = pd.factorize(times.iloc[order])[0] if choice.keys and times is not None else np.arange(len(table))
    if choice.rows is None:
        return order
    if not 1 <= choice.rows <= rank[-1] + 1:
        unit = "dates" if choice.keys else "rows"
        raise InputError(f"--rows is {choice.rows:,}, but {table.path} has {rank[-1] + 1:,} {unit}.")
    return order[rank < choice.rows]
