"""The table of `--for`: the rows to decide."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.forecasters import calendar_parts
from leopt.cli.inputs.history import calendar_features, read_features
from leopt.cli.inputs.known import read_known
from leopt.cli.options import ForecastChoice
from leopt.core import InputError, Problem, counted, listing
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.periods import Periods
from leopt.data.times import as_times
from leopt.formats.tables import Table


@dataclass(frozen=True, kw_only=True)
class Upcoming:
    X: pd.DataFrame | None
    """The features and the known data of the decisions to make. None if nothing says what they are."""
    known: dict[str, Any]
    """As `Prescriber.decide` takes them: values, or names of columns of `X`."""
    calendar: list[tuple[Hashable, str]]
    """The history's calendar features, unless `--for` lacks their dates."""
    history: History
    """Without the dates that `--for` lacks, and that the forecast cannot do without."""
    notes: list[str]


def read_upcoming(
    table: Table | None,
    columns: Columns,
    history: History,
    forecast: ForecastChoice,
    problem: Problem,
    known: Sequence[str],
    horizon: int | None,
) -> Upcoming:
    """Everything is checked here, so that no mistake waits for the fit."""
    notes = [
        f"{name!r} counts the rows, but gives no trend, since --for does not carry it on."
        for name in columns.named("label")
        if columns.table.kind(name) == "number" and not columns.table.is_row_label(name)
    ]
    calendar = calendar_features(columns, history, calendar_parts(forecast))
    absent = [name for name, _ in calendar if not (table and table.find(str(name)))]
    if absent and calendar_parts(forecast) != ["auto"]:
        raise InputError(f"--calendar needs the column {absent[0]!r} in the table of --for.")
    if absent:
        notes.append(f"No calendar features are used, since --for gives no {absent[0]!r}.")
        calendar = []
    dates = [str(name) for name in dict(calendar)]
    if forecast.forecaster == "auto" and not columns.time:
        dates = [name for name in columns.dates if table and table.find(name)]
    history = replace(
        history, X=history.X.drop(columns=[name for name in columns.dates if name not in dates])
    )
    X = _features(table, columns, forecast, dates)
    time = columns.time
    if forecast.follows_time and time and time not in X and not columns.spans_periods:
        if table and len(table) > 1:
            history = _undated(history, table, forecast, notes)
        else:
            X = _next_period(X, history, notes)

    if table and horizon:
        _require_periods(table, X, columns, horizon)

    values, remarks = read_known(known, problem, table, columns.not_known)
    has_columns = any(isinstance(value, pd.DataFrame) for value in values.values())
    values = by_columns(values, X)
    if not (has_columns or columns.controls):  # columns and controls are checked row by row, later
        problem.given(values)
    if columns.spans_periods:  # as in the history
        X = X.reset_index(drop=True)
    return Upcoming(
        X=X if len(X) else None, known=values, calendar=calendar, history=history, notes=[*notes, *remarks]
    )


def by_columns(known: dict[str, Any], X: pd.DataFrame) -> dict[str, Any]:
    """`known` with the names of columns in place of its tables, which are added to `X`."""
    known = dict(known)
    for name, frame in known.items():
        if isinstance(frame, pd.DataFrame):
            for column in frame.columns.difference(X.columns, sort=False):
                X[column] = frame[column]
            known[name] = tuple(frame.columns) if frame.columns.size > 1 else frame.columns[0]
    return known


def _next_period(X: pd.DataFrame, history: History, notes: list[str]) -> pd.DataFrame:
    """The one decision's rows, placed after the history."""
    assert history.times is not None
    with suppress(InputError):  # periods that are not evenly spaced are left to the forecaster
        period = Periods.around_gaps(history.times.unique().sort_values()).next(1)[0]
        notes.append(f"The decision is for {label_text(period)}, the period after the history.")
        if history.is_long:
            X = history.X[history.key_names].drop_duplicates()
        return X.assign(**{str(history.time): [period] * max(len(X), 1)})
    if history.is_long:
        raise InputError("The history's dates are not evenly spaced, so give the coming one in --for TABLE.")
    notes.append("The decision is for the period after the history.")
    return X


def _undated(history: History, table: Table, forecast: ForecastChoice, notes: list[str]) -> History:
    """Several rows without their time could be any periods."""
    time = history.time
    if forecast.forecaster == "pretrained":
        raise InputError(f"{table.path} has no column {time!r}, to say which period each row is.")
    notes.append(
        f"The forecast follows no recent level, trend or season, since --for gives no {time!r}. Add that "
        "column, and it will."
    )
    return replace(history, X=history.X.drop(columns=time), time=None, times=None, is_ordered=False)


def _require_periods(table: Table, X: pd.DataFrame, columns: Columns, horizon: int) -> None:
    if columns.time in X:
        periods = as_times(X[columns.time]).nunique()
    else:
        periods = len(X) // (X[columns.forecasts.sample].nunique() if columns.forecasts.sample else 1)
    if periods != horizon:
        raise InputError(
            f"--horizon is {horizon}, but {table.path} has {counted(periods, 'period')}.",
            hint="--for holds the periods of one decision.",
        )


def _features(
    table: Table | None, columns: Columns, forecast: ForecastChoice, dates: list[str]
) -> pd.DataFrame:
    needed = [*columns.named("number", "category"), *columns.forecasts.columns, *dates]
    needs_features = forecast.uses_features and not (forecast.follows_time or columns.is_path)
    if columns.keys and (table or needed or (needs_features and not columns.spans_periods)):
        needed += columns.named("key", "time")
    elif table and (forecast.follows_time or forecast.paths or columns.spans_periods):
        needed += [name for name in columns.named("time") if columns.is_path or table.find(name)]
    if needs_features and not (needed or columns.controls):
        raise InputError(
            f"{columns.table.path} has no features to forecast from. Use --forecaster empirical."
        )
    if table:
        return read_features(columns, table, list(dict.fromkeys(needed)))
    if needed:
        raise InputError(
            f"The forecast needs {listing(map(repr, needed), 20)} for each decision. Give them with "
            "--for TABLE, leave them out with --drop COL, or use no features: --forecaster empirical."
        )
    return pd.DataFrame()


def row_labels(
    table: Table | None, columns: Columns, X: pd.DataFrame | None, decisions: pd.DataFrame
) -> pd.DataFrame:
    """The columns of `--for` that say which decision is which."""
    time = columns.time
    if table is None or X is None or (len(X) > len(decisions) and time not in X):
        return pd.DataFrame(index=decisions.index)
    if time and (columns.keys or len(X) > len(decisions)):  # the date of several rows, or their first
        first = np.unique(as_times(X[time]).factorize(sort=True)[0], return_index=True)[1]
        return table.cells[[table.find(time)]].iloc[first[: len(decisions)]].set_axis(decisions.index)
    named = {table.find(name) for name in columns.named("time", "date", "label")}
    kept = [name for name in table.names if name in named or table.kind(name) == "date"]
    return table.cells[[name for name in kept if name not in decisions.columns]].set_axis(decisions.index)
