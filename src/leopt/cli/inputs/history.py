"""The HISTORY table: the role of each column, and the rows to learn from."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from leopt.cli.flags import assignments
from leopt.cli.inputs.scenarios import position_notes
from leopt.cli.options import ForecastChoice, HistoryTable, TableFormat
from leopt.core import InputError, Layout, listing
from leopt.forecast.default_pipeline import ColumnTypes, is_identifier
from leopt.formats.tables import Table
from leopt.formats.tables.cells import column_kind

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


class History:
    """`X`, `Y` and the mask `observed`, indexed by their line in the file, and the `roles` of its columns."""

    def __init__(
        self,
        given: HistoryTable,
        tables: TableFormat,
        entries: Layout,
        forecasts: Collection[ForecastChoice],
        *,
        forecast: Sequence[str],
        groups: str | None = None,
        rows: int | None = None,
    ) -> None:
        """With no `forecasts`, it is read for the default candidates."""
        kinds = {one.forecaster for one in forecasts}
        uses_features = not forecasts or any(one.uses_features for one in forecasts)
        self.is_path = is_path = "series" in kinds
        """Whether the rows are the periods of time series."""
        self.path = given.history
        self._labelled_keys = entries.is_labelled
        if given.keys and not given.time:
            raise InputError("--keys needs --time COL, to say which rows are one decision.")
        table = tables.open(given.history, None if given.targets else entries)
        outcomes = tables.open(given.targets, entries) if given.targets else table
        if outcomes is not table:
            _check_aligned(table, outcomes)
        self.keys = [table.require(name.strip(), "--keys") for item in given.keys for name in item.split(",")]
        self.controls: dict[Any, str] = {
            table.require(column, "--control"): variable
            for column, variable in assignments("--control", given.control).items()
        }
        if given.keys:
            entries = Layout.scalars(block.name for block in entries.blocks)
        elif is_path:
            entries = _series(entries, outcomes, given)
        targets = _target_columns(outcomes, given, entries)
        self.notes = position_notes(entries, targets)
        self.forecasts = _forecast_columns(table, given, forecast, targets) if "given" in kinds else []
        stated = self._stated_roles(table, given, groups, targets) | dict.fromkeys(self.forecasts, "forecast")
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
        self._local = not (is_path or given.keys)
        times = {self.time: table.times(self.time, local=self._local)} if self.time else {}
        for name in self.named("date") if uses_features and not is_path else ():
            try:
                times[name] = table.times(name, local=self._local, gaps=True)
            except InputError as error:
                if column_kind(table.cells[name]) == "date":
                    raise InputError(f"{error} To do without its calendar, add --drop {name}.") from None
                self.notes.append(f"{name!r} gives no calendar features. {error}")
        self.dates = [name for name, values in times.items() if values.dtype.kind == "M"]
        order = _rows_to_use(table, times.get(self.time or ""), given, rows)
        table = table.take(order)
        outcomes = outcomes.take(order)
        self.table = table
        self.groups = table.cells[self.named("group")[0]].to_numpy() if groups else None
        self.X = self.features(table, self.named("number", "category", "control", "forecast", "key"))
        for name, values in times.items():
            if name == self.time or name in self.dates:
                self.X[name] = values
        self.observed = _observed(table, given, len(targets))
        columns = [
            outcomes.take(np.flatnonzero(seen)).numbers([name]).reindex(outcomes.cells.index)
            for name, seen in zip(targets, self.observed.T, strict=True)
        ]
        if is_path:  # a time series would take the file's line numbers for periods
            self.X = self.X.reset_index(drop=True)
        self.Y = pd.DataFrame(np.hstack(columns), self.X.index, list(entries.headers))

    def _stated_roles(
        self, table: Table, given: HistoryTable, groups: str | None, targets: Sequence[str]
    ) -> dict[str, str]:
        # A copy of a target that --targets also holds must not forecast itself.
        stated = {table.find(name) or name: "target" for name in targets}
        for role, option, names in [
            ("control", "--control", list(self.controls)),
            ("time", "--time", [given.time] if given.time else []),
            ("key", "--keys", self.keys),
            ("group", "--groups", [groups] if groups else []),
            ("mask", "--observed", given.observed),
            ("mask", "--unobserved", given.unobserved),
            ("category", "--category", given.category),
            ("unused", "--drop", given.drop),
        ]:
            for name in (table.require(name, option) for name in names):
                if stated.setdefault(name, role) != role:
                    raise InputError(f"{option} {name}: that column already has the role {stated[name]!r}.")
        return stated

    def named(self, *roles: str) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def calendar(self, parts: Sequence[str]) -> list[tuple[Any, str]]:
        """The calendar features that a pipeline chooses on all the rows, as pairs of a column and a part."""
        if parts and parts != ["auto"] and not self.dates:
            raise InputError(f"--calendar needs a column of dates, but {self.path} has none.")
        if not (self.dates and parts):
            return []
        table = self.X[[*self.named("number", "category"), *self.dates]]
        return list(ColumnTypes(parts).choose(table[self.observed.any(axis=1)]).calendar_)

    def fitting(self) -> dict[str, Any]:
        """The keywords that say what the rows mean, for `fit` and `compare`."""
        observed = None if self.observed.all() else self.observed
        return {"time": self.time, "keys": self.keys or None, "observed": observed}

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


def known_columns(table: Table, name: str, text: str) -> pd.DataFrame:
    """The numbers in the columns that `--known NAME=TEXT` names."""
    parts = [text] if table.find(text) else text.split(",")
    return table.numbers([table.require(part.strip(), f"--known {name}") for part in parts])


def _check_aligned(table: Table, outcomes: Table) -> None:
    if len(table) != len(outcomes):
        raise InputError(
            f"{table.path} has {len(table):,} rows but {outcomes.path} has {len(outcomes):,}. "
            "They must be the same rows."
        )
    for name in outcomes.names:
        if (own := table.find(name)) and outcomes.kind(name) == "date":
            theirs = outcomes.cells[name]
            ours = table.cells[own]
            differs = theirs.to_numpy() != ours.to_numpy()
            if differs.any():  # the two files may spell their dates differently
                with suppress(InputError):
                    differs &= outcomes.times(name).to_numpy() != table.times(own).to_numpy()
            for row in np.flatnonzero(differs)[:1]:
                raise InputError(
                    f"{outcomes.origin.at(theirs.index[row])} has {theirs.iloc[row]!r} where {table.path} "
                    f"has {ours.iloc[row]!r}. They must be the same rows in the same order."
                )


def _series(entries: Layout, outcomes: Table, given: HistoryTable) -> Layout:
    """The series of a path: the entries of one period, the labels of one axis, or the parameters."""
    if given.target:
        return Layout.scalars(given.target)
    axes = [tuple(map(str, axis)) for block in entries.blocks for axis in block.labels or ()]
    named = (names for names in (entries.headers, *axes) if all(map(outcomes.find, names)))
    return Layout.scalars(next(named, [block.name for block in entries.blocks]))


def _target_columns(outcomes: Table, given: HistoryTable, entries: Layout) -> list[str]:
    if not entries.size:
        raise InputError(
            "The model has no uncertain parameter, so there is nothing to learn. Use leopt solve."
        )
    if given.target:
        named = [outcomes.require(name, "--target") for name in given.target]
        return [named[position] for position in entries.match(named, "--target")]
    if not given.targets and all(entries.find(name) is None for name in outcomes.names):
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


def _forecast_columns(
    table: Table, given: HistoryTable, forecast: Sequence[str], targets: Sequence[str]
) -> list[str]:
    """For --forecaster given, the column that forecasts each target."""
    names = forecast or ["{}"]
    if len(names) == 1 and "{}" in names[0]:
        names = [names[0].replace("{}", target) for target in targets]
    found = [table.require(name, "--forecast") for name in names]
    if len(found) != len(targets) or (not given.targets and set(found) & set(targets)):
        raise InputError(
            f"--forecaster given needs a column of forecasts for each of {listing(targets)}. Repeat "
            "--forecast COL in that order, or give a pattern such as --forecast '{}_forecast'."
        )
    return found


def _observed(table: Table, given: HistoryTable, targets: int) -> np.ndarray:
    """Shape `(n, targets)`."""
    seen = np.ones((len(table), targets), bool)
    for option, names in ("--observed", given.observed), ("--unobserved", given.unobserved):
        if len(names) not in (0, 1, targets):
            raise InputError(
                f"Give {option} once, or once for each of the {targets} targets, in the model's order."
            )
        if names:
            flags = np.column_stack([table.flags(table.require(name, option)) for name in names])
            seen &= flags == (option == "--observed")
    return seen


def _rows_to_use(table: Table, times: pd.Series | None, given: HistoryTable, rows: int | None) -> np.ndarray:
    order = np.arange(len(table)) if times is None else times.to_numpy().argsort(kind="stable")
    rank = pd.factorize(times.iloc[order])[0] if given.keys and times is not None else np.arange(len(table))
    if rows is None:
        return order
    if not 1 <= rows <= rank[-1] + 1:
        unit = "dates" if given.keys else "rows"
        raise InputError(f"--rows is {rows:,}, but {table.path} has {rank[-1] + 1:,} {unit}.")
    return order[rank < rows]
