"""The chosen columns, read as the library's `History`."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from leopt.cli.inputs.columns import Columns
from leopt.cli.options import HistoryTable
from leopt.core import Booleans, InputError, Integers, listing
from leopt.data.history import History
from leopt.data.times import as_times
from leopt.forecast.default_pipeline import ColumnTypes
from leopt.formats.tables import Table


def read_history(columns: Columns, given: HistoryTable, rows: int | None = None) -> History:
    """In time order, and indexed by the file's lines. What follows the first `rows` may hold anything."""
    positions = rows_to_use(columns, rows)
    table = columns.table.take(positions)
    outcomes = columns.outcomes.take(positions)
    features = columns.named("number", "category", "control", "forecast", "key", "time")
    X = read_features(columns, table, [*features, *columns.dates])
    if columns.is_path:  # a time series would take the file's line numbers for periods
        X = X.reset_index(drop=True)
    observed = _observed(table, given, len(columns.targets))
    targets = [
        outcomes.take(np.flatnonzero(seen)).numbers([name]).reindex(outcomes.cells.index)
        for name, seen in zip(columns.targets.values(), observed.T, strict=True)
    ]
    return History.of(
        X,
        pd.DataFrame(np.hstack(targets), X.index, list(columns.targets)),
        time=columns.time,
        keys=columns.keys or None,
        observed=None if observed.all() else observed,
        missing=given.missing,
    )


def read_features(columns: Columns, table: Table, names: Sequence[str]) -> pd.DataFrame:
    """These columns of any table, named and typed as they are in the history."""
    found = {name: table.find(name) for name in names}
    missing = [name for name, own in found.items() if own is None]
    if missing:
        raise InputError(
            f"{table.path} has no column {listing(map(repr, missing))}, a feature in {columns.table.path}. "
            f"Add it, or leave it out with --drop. {table.path} has: {listing(table.names, 20)}."
        )
    values = {name: _feature(columns, table, own, name) for name, own in found.items() if own}
    return pd.DataFrame(values, index=table.cells.index)


def _feature(columns: Columns, table: Table, name: str, in_history: str) -> pd.Series:
    role = columns.roles[in_history]
    if role in ("time", "date"):
        spelled = columns.table.date_formats.get(in_history)
        return table.times(name, spelled, local=True, gaps=role == "date")
    if role == "key" and (columns.is_labelled or columns.table.kind(in_history) != "number"):
        return table.cells[name]
    if role == "category":
        return table.categories(name)
    try:
        return table.numbers([name], gaps=role == "number")[name]
    except InputError as error:
        if role == "number":
            error.advise("If the column is not meant as numbers, use --category or --drop.")
        raise


def calendar_features(columns: Columns, history: History, parts: Sequence[str]) -> list[tuple[Hashable, str]]:
    """Those that a pipeline chooses on all the rows, as pairs of a column and a part."""
    dates = dated_columns(columns, history)
    if parts and parts != ["auto"] and not dates:
        raise InputError(f"--calendar needs a column of dates, but {columns.table.path} has none.")
    if not (dates and parts):
        return []
    table = history.X[[*columns.named("number", "category"), *dates]]
    return list(ColumnTypes(parts).choose(table[history.seen.any(axis=1)]).calendar_)


def dated_columns(columns: Columns, history: History) -> list[str]:
    """The time is one of them unless it is in numbers."""
    is_dated = isinstance(history.times, pd.DatetimeIndex)
    return [*columns.named("time"), *columns.dates] if is_dated else columns.dates


def _observed(table: Table, given: HistoryTable, targets: int) -> Booleans:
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


def rows_to_use(columns: Columns, rows: int | None = None) -> Integers:
    """The positions, in time order, of the first `rows` rows, or dates of a long table."""
    table = columns.table
    order = np.arange(len(table))
    rank = order
    if columns.time:
        times = as_times(table.times(columns.time, local=True))
        order = times.argsort(kind="stable")
        if columns.keys:
            rank = pd.factorize(times[order])[0]
    if rows is None:
        return order
    if not 1 <= rows <= rank[-1] + 1:
        unit = "dates" if columns.keys else "rows"
        raise InputError(f"--rows is {rows:,}, but {table.path} has {rank[-1] + 1:,} {unit}.")
    return order[rank < rows]
