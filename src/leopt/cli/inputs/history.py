"""The chosen columns, read as the library's `History`."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from leopt.cli.inputs.columns import Columns
from leopt.cli.options import HistoryTable
from leopt.core import Booleans, Floats, InputError, Integers, listing
from leopt.data.history import History
from leopt.data.times import as_times
from leopt.forecast.default_pipeline import ColumnTypes
from leopt.formats.tables import Table


def read_history(columns: Columns, given: HistoryTable, rows: int | None = None) -> History:
    """Indexed by the file's lines. What follows the first `rows` may hold anything."""
    positions = rows_to_use(columns, rows)
    table = columns.table.take(positions)
    outcomes = columns.outcomes.take(positions)
    features = columns.named("number", "category", "control", "forecast", "key", "time")
    features = [name for name in features if name in table.names]  # some forecasts are in --for alone
    X = read_features(columns, table, [*features, *columns.dates])
    if columns.spans_periods:  # a time series would take the file's line numbers for periods
        X = X.reset_index(drop=True)
    tables = table, outcomes
    observed = np.ones((len(table), len(columns.targets)), bool)
    if given.observed:
        observed &= _flags(tables, "--observed", given.observed, observed)
    if given.unobserved:
        observed &= ~_flags(tables, "--unobserved", given.unobserved, observed)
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
        censored=_flags(tables, "--censored", given.censored, observed) if given.censored else None,
        missing=given.missing,
        weights=_weights(tables, given.weights) if given.weights else None,
        what_weights="--weights",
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
    role = "forecast" if in_history in columns.forecasts.columns else columns.roles[in_history]
    if in_history == columns.forecasts.sample:
        return table.cells[name]
    if role in ("time", "date"):
        spelled = columns.table.date_formats.get(in_history)
        return table.times(name, spelled, local=True, gaps=role == "date")
    if role == "key" and (columns.is_labelled or columns.table.kind(in_history) != "number"):
        return table.cells[name]
    if role == "category":
        return table.categories(name)
    is_quantile = role == "forecast" and in_history not in columns.forecasts.values
    is_past_quantile = is_quantile and table.origin is columns.table.origin
    try:
        return table.numbers([name], gaps=role == "number" or is_past_quantile)[name]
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


def _holder(tables: Sequence[Table], name: str) -> Table:
    return next(table for table in tables if table.find(name))


def _flags(tables: Sequence[Table], option: str, names: Sequence[str], among: Booleans) -> Booleans:
    """Shape `(n, targets)`, and false outside `among`, where the cells may hold anything."""
    targets = among.shape[1]
    if len(names) not in (1, targets):
        raise InputError(
            f"Give {option} once, or once for each of the {targets} targets, in the model's order."
        )
    flags = np.zeros_like(among)
    for position, name in enumerate(names):
        own = slice(None) if len(names) == 1 else slice(position, position + 1)
        rows = np.flatnonzero(among[:, own].any(axis=1))
        table = _holder(tables, name).take(rows)
        flags[rows, own] = table.flags(table.require(name, option)).to_numpy()[:, None]
    return flags & among


def _weights(tables: Sequence[Table], given: str) -> Floats:
    table = _holder(tables, given)
    name = table.require(given, "--weights")
    weights = table.numbers([name])[name].to_numpy()
    if (weights < 0).any():
        raise table.error(name, table.cells[name].iloc[weights.argmin()], "a weight must be at least 0.")
    return weights


def rows_to_use(columns: Columns, rows: int | None = None) -> Integers:
    """The positions, in the order of any `--time`, of the first `rows` rows, or dates of a long table."""
    table = columns.table
    order = np.arange(len(table))
    rank = order
    if columns.time and not columns.is_time_guessed:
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
