"""The chosen columns, read as the library's `History`."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.masks import flags
from leopt.core import Booleans, Floats, InputError, Integers, listing
from leopt.data.history import History
from leopt.data.times import as_times
from leopt.formats.tables import Table
from leopt.formats.tables.cells import narrowed


class Rows(NamedTuple):
    """A table's rows, as `History.of` takes them."""

    X: pd.DataFrame
    Y: pd.DataFrame
    observed: Booleans | None
    censored: Booleans | None
    weights: Floats | None


def read_history(columns: Columns, count: int | None = None) -> History:
    """Indexed by the file's lines. What follows the first `count` rows may hold anything."""
    return as_history(columns, read_rows(columns, count))


def as_history(columns: Columns, rows: Rows) -> History:
    return History.of(
        **rows._asdict(),
        time=None if columns.is_time_index else columns.time,
        keys=columns.keys or None,
        missing=columns.given.missing,
        what_weights="--weights",
    )


def read_rows(columns: Columns, count: int | None = None) -> Rows:
    positions = rows_to_use(columns, count)
    table = columns.table.take(positions)
    outcomes = columns.outcomes.take(positions)
    features = columns.named("number", "flag", "category", "control", "forecast", "key", "time")
    features = [name for name in features if name in columns.fitted_on.names]  # or it is in --for alone
    X = read_features(columns, table, [*features, *columns.dates, *columns.attributes])
    if columns.keys and not columns.forecasts.sample:
        _refuse_repeats(table, X[columns.named("time", "key")])
    if columns.spans_periods:  # a time series would take the file's line numbers for periods
        X = X.reset_index(drop=True)
    X = indexed(columns, X)
    masks = columns.masks
    observed = np.ones((len(table), len(columns.targets)), bool)
    if masks["observed"]:
        observed &= flags(masks["observed"], positions, observed)
    observed &= ~flags(masks["unobserved"], positions, observed)
    targets = [
        outcomes.take(np.flatnonzero(seen)).numbers([name]).reindex(outcomes.cells.index)
        for name, seen in zip(columns.targets.values(), observed.T, strict=True)
    ]
    weights = columns.given.weights
    return Rows(
        X=X,
        Y=pd.DataFrame(np.hstack(targets), X.index, list(columns.targets)),
        observed=None if observed.all() else observed,
        censored=flags(masks["censored"], positions, observed) if masks["censored"] else None,
        weights=_weights(table if table.find(weights) else outcomes, weights) if weights else None,
    )


def _refuse_repeats(table: Table, cells: pd.DataFrame) -> None:
    is_repeat = cells.duplicated()
    if is_repeat.any():
        line = is_repeat.idxmax()
        names = listing(f"{name} {table.cells.at[line, table.find(name)]}" for name in cells)
        raise InputError(
            f"there is more than one row for {names}.",
            place=table.origin.at(line),
            hint="Sum them, or add the column that tells them apart to --keys.",
        )


def indexed(columns: Columns, X: pd.DataFrame) -> pd.DataFrame:
    """With the time where the planner has it."""
    return X.set_index(columns.time) if columns.is_time_index and columns.time in X else X


def read_features(columns: Columns, table: Table, names: Sequence[str]) -> pd.DataFrame:
    """These columns of any table, named and typed as they are in the history."""
    found = {name: table.find(name) for name in names if name not in columns.attributes}
    missing = [name for name, own in found.items() if own is None]
    if missing:
        raise InputError(
            f"{table.path} has no column {listing(map(repr, missing))}, a feature in "
            f"{columns.fitted_on.path}. Add it, or leave it out with --drop. {table.path} has: "
            f"{listing(table.names, 20)}."
        )
    values = {name: _feature(columns, table, own, name) for name, own in found.items() if own}
    X = pd.DataFrame(values, index=table.cells.index)
    if columns.items and len(found) < len(names):
        return with_attributes(columns, X, columns.items.of_rows(table))
    return X


def with_attributes(columns: Columns, X: pd.DataFrame, series: Integers) -> pd.DataFrame:
    """`series` has each row's position among the items, or -1."""
    return X.assign(
        **{name: one.array.take(series, allow_fill=True) for name, one in columns.attributes.items()}
    )


def _feature(columns: Columns, table: Table, name: str, in_history: str) -> pd.Series:
    role = "forecast" if in_history in columns.forecasts.columns else columns.roles[in_history]
    if in_history == columns.forecasts.sample:
        return table.cells[name]
    if role in ("time", "date"):
        spelled = columns.fitted_on.date_formats.get(in_history)
        return table.times(name, spelled, local=True, gaps=role == "date")
    if role == "key":
        return (
            narrowed(table.numbers([name])[name]) if in_history in columns.numeric_keys else table.cells[name]
        )
    if role == "flag":
        return table.flags(name)
    if role == "category":
        spellings = columns.spellings[in_history]
        return (
            table.categories(name)
            .map(lambda level: spellings.get(level, level), na_action=None)
            .astype("category")
        )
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
    from leopt.forecast.default_pipeline import ColumnTypes

    table = history.X[[*columns.named("number", "category"), *dates]]
    return list(ColumnTypes(parts).choose(table[history.seen.any(axis=1)]).calendar_)


def dated_columns(columns: Columns, history: History) -> list[str]:
    """The time is one of them unless it is in numbers."""
    is_dated = isinstance(history.times, pd.DatetimeIndex)
    return [*columns.named("time"), *columns.dates] if is_dated else columns.dates


def _weights(table: Table, given: str) -> Floats:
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
        times = as_times(table.times(table.require(columns.time, "the time"), local=True))
        order = times.argsort(kind="stable")
        if columns.keys:
            rank = pd.factorize(times[order])[0]
    if rows is None:
        return order
    if not 1 <= rows <= rank[-1] + 1:
        unit = "dates" if columns.keys else "rows"
        raise InputError(f"--rows is {rows:,}, but {table.path} has {rank[-1] + 1:,} {unit}.")
    return order[rank < rows]
