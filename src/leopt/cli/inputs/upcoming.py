"""The rows to decide: those of `--for`, or the periods after the history."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.history import indexed, read_features, with_attributes
from leopt.cli.inputs.known import columns_named_for, read_known
from leopt.cli.planner_options import ForecastChoice
from leopt.core import InputError, Problem, counted, listing
from leopt.data.columns import column
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.keys import places
from leopt.data.periods import Periods
from leopt.data.times import as_times
from leopt.formats.tables import Table


@dataclass(frozen=True, kw_only=True)
class Upcoming:
    X: pd.DataFrame | None
    """The features and the known data of the decisions to make. None if nothing says what they are."""
    known: dict[str, Any]
    """As `Prescriber.decide` takes them: values, or names of columns of `X`."""
    notes: list[str]


@dataclass(frozen=True)
class Seen:
    """What the periods after a history are made from."""

    times: pd.Index | None
    """Distinct and rising."""
    keys: pd.DataFrame
    """Those of each row of the history."""
    X: pd.DataFrame
    """The history's features."""

    @classmethod
    def of(cls, history: History, times: pd.Index | None) -> "Seen":
        keys = pd.DataFrame({name: column(history.X, name, "keys").array for name in history.key_names})
        return cls(None if times is None else times.unique().sort_values(), keys, history.X)

    def keeping(self, names: Sequence[str]) -> pd.DataFrame:
        """A row for each series, with its keys and those of these features that never change within one."""
        series = self.keys.drop_duplicates()
        for name in names if len(series) else ():
            both = self.keys.assign(**{name: self.X[name].array}).drop_duplicates()
            if len(both) == len(series):
                series = series.assign(**{name: both[name]})
        return series

    def require_later(self, X: pd.DataFrame | None, time: str | None, path: object) -> None:
        """A morning's run may be handed an earlier morning's rows."""
        if X is None or self.times is None or time not in (*X.columns, X.index.name):
            return
        first = as_times(X.reset_index()[time], like=self.times[[0, -1]]).min()
        with suppress(TypeError):  # another kind of time is refused with the decision
            if first <= self.times[-1]:
                raise InputError(
                    f"{path} starts at {label_text(first)}, but the planner has seen the outcomes up to "
                    f"{label_text(self.times[-1])}.",
                    hint="Give --for the coming rows. To score past ones, use leopt backtest.",
                )

    def next(self, count: int) -> pd.Index | None:
        """None unless the periods are evenly spaced."""
        with suppress(InputError):
            return None if self.times is None else Periods.around_gaps(self.times).next(count)
        return None


def read_upcoming(
    table: Table | None,
    count: int | None,
    *,
    columns: Columns,
    forecast: ForecastChoice,
    calendar: Sequence[tuple[Hashable, str]],
    seen: Seen,
    problem: Problem,
    known: Sequence[str],
    wants_dates: bool,
) -> Upcoming:
    """Everything is checked here, so that no mistake waits for the fit.

    `count` is that of `--next`. A plan that `wants_dates` gets them even if the forecast needs none.
    """
    notes: list[str] = []
    time = columns.time
    horizon = columns.given.horizon
    features = [*columns.named("number", "flag", "category"), *columns.forecasts.columns, *columns.dates]
    is_dated = time in dict(calendar)
    needs_features = forecast.uses_features and not (forecast.follows_time or columns.is_path)
    if needs_features and not (features or is_dated or columns.keys or columns.controls):
        raise InputError(
            f"{columns.fitted_on.path} has no features to forecast from. Use --forecaster empirical."
        )
    series = seen.keeping(_may_stay(columns, problem) if table is None else ())
    if table is None and (changing := [name for name in features if name not in series]):
        raise InputError(
            f"The forecast needs {listing(map(repr, changing), 20)} for each decision. Give them with "
            "--for TABLE, leave them out with --drop COL, or use no features: --forecaster empirical."
        )
    if table is None:
        X = pd.DataFrame()
    else:
        if columns.keys or is_dated or columns.is_path:
            features += columns.named("key", "time")
        elif forecast.follows_time or forecast.paths or columns.spans_periods:
            features += [name for name in columns.named("time") if table.find(name)]
        X = read_features(columns, table, list(dict.fromkeys([*features, *columns.attributes])))
        if horizon:
            _require_periods(table, X, columns, horizon)

    needs_rows = columns.keys and forecast.uses_features
    needs_time = forecast.follows_time and seen.times is not None and not columns.spans_periods
    shows_time = wants_dates and table is None and seen.next(1) is not None
    if time not in X and (count or is_dated or needs_rows or needs_time or shows_time):
        X = _next_periods(X, count or horizon or 1, columns, seen, series, notes)

    values, remarks = read_known(known, problem, table, columns)
    has_columns = any(isinstance(value, pd.DataFrame) for value in values.values())
    values = by_columns(values, X)
    if not (has_columns or columns.controls):  # columns and controls are checked row by row, later
        problem.given(columns.known | values)
    if columns.spans_periods:  # as in the history
        X = X.reset_index(drop=True)
    return Upcoming(X=indexed(columns, X) if len(X) else None, known=values, notes=[*notes, *remarks])


def _may_stay(columns: Columns, problem: Problem) -> list[str]:
    """The features that the coming rows may take from the history. Known data must be given afresh."""
    names = columns.named("number", "flag", "category") if columns.keys else []
    table = columns.fitted_on
    among = [name for name in names if name in table.names]
    known = {name for block in problem.parameters.blocks for name in columns_named_for(block, table, among)}
    return [name for name in among if name not in known]


def by_columns(known: dict[str, Any], X: pd.DataFrame) -> dict[str, Any]:
    """`known` with the names of columns in place of its tables, which are added to `X`."""
    known = dict(known)
    for name, frame in known.items():
        if isinstance(frame, pd.DataFrame):
            for own in frame.columns.difference(X.columns, sort=False):
                X[own] = frame[own]
            known[name] = tuple(frame.columns) if frame.columns.size > 1 else frame.columns[0]
    return known


def _next_periods(
    X: pd.DataFrame, count: int, columns: Columns, seen: Seen, series: pd.DataFrame, notes: list[str]
) -> pd.DataFrame:
    """The rows of the periods after the history. `X` is empty, or the one row of `--for`."""
    if len(X) > 1:
        raise InputError(f"--for has no column {columns.time!r}, to say which period each row is.")
    periods = seen.next(count)
    if periods is None:
        if seen.times is None:
            raise InputError("--next needs the history's dates. Name their column with --time COL.")
        if columns.keys or count > 1:
            raise InputError(
                "The history's dates are not evenly spaced, so give the coming ones in --for TABLE."
            )
        notes.append("The decision is for the period after the history.")
        return X
    first, last = map(label_text, periods[[0, -1]])
    if count == 1:
        notes.append(f"The decision is for {first}, the period after the history.")
    else:
        notes.append(f"The plan is for {first} to {last}, the {count:,} periods after the history.")
    if columns.keys:
        X = series
        if columns.items and columns.attributes:
            keys = (
                list(X.iloc[:, : len(columns.keys)].itertuples(False, None))
                if len(columns.keys) > 1
                else X.iloc[:, 0]
            )
            X = with_attributes(columns, X, places(keys, columns.items.frame.index.tolist()))
        X = X.iloc[np.tile(np.arange(len(X)), count)].reset_index(drop=True)
    return X.assign(**{str(columns.time): periods.repeat(len(series) if columns.keys else 1)})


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


def row_labels(table: Table | None, columns: Columns, X: pd.DataFrame | None, count: int) -> pd.DataFrame:
    """For each of `count` decisions, the columns of `--for` that say which it is, or else its date."""
    time = columns.time
    blank = pd.DataFrame(index=pd.RangeIndex(count))
    if X is None:
        return blank
    X = X.reset_index() if columns.is_time_index and X.index.name == time else X
    if time in X and (table is None or columns.keys or len(X) > count):  # the date of several rows
        times = as_times(X[time])
        first = np.unique(times.factorize(sort=True)[0], return_index=True)[1][:count]
        if table is None:
            return blank.assign(**{str(time): list(map(label_text, times[first]))})
        return table.cells[[table.find(str(time))]].iloc[first].reset_index(drop=True)
    if table is None or len(X) > count:
        return blank
    named = {table.find(name) for name in columns.named("time", "date", "label")}
    kept = [name for name in table.names if name in named or table.kind(name) == "date"]
    return table.cells[kept].reset_index(drop=True)
