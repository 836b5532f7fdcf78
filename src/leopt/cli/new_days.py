"""Showing a saved planner the rows that have come since: alone, or at the end of its whole history."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.cli.inputs.columns import Columns
from leopt.cli.inputs.history import as_history, read_rows
from leopt.cli.inputs.items import describe, positions, read_items
from leopt.cli.inputs.source import open_source, with_time
from leopt.cli.inputs.upcoming import Seen
from leopt.cli.job import Job
from leopt.cli.saved import Opened
from leopt.core import Booleans, InputError, Integers, counted
from leopt.data.features import holds_numbers, label_text
from leopt.data.history import History
from leopt.formats.tables import Table
from leopt.prescribe.adapter import Adapter
from leopt.selection.backtest.schedule import GROWTH

_ROUNDING = 1e-7  # a number that went through single precision or a spreadsheet is still the same


class Revision(NamedTuple):
    """The earlier rows that a table shows otherwise than the planner saw them."""

    rows: int
    first: str


def later_columns(opened: Opened) -> Columns:
    """Open this run's history, whose series must be the planner's."""
    columns = opened.setup.columns
    given = replace(columns.given, attributes=None, drop=())
    source = open_source(given, columns.tables, opened.setup.problem.uncertain)
    source = replace(source, table=with_time(source.table, columns.time))
    if columns.keys:
        _require_same_series(opened, source.table)
    _require_masks(opened)
    if columns.items:
        saved = columns.items.frame
        own = [name for name in saved.columns if name in source.table.names]
        now = read_items(source.table, source.given.keys, (), own).frame
        now = now if source.items is None else now.join(source.items.frame)
        for name in saved.columns.intersection([*own, *now.columns]):
            if name not in now or _differ(saved[name].reindex(now.index), now[name]).any():
                raise InputError(
                    f"{name!r} has changed in {given.history}, and the planner holds its earlier values.",
                    hint=opened.advice(),
                )
    return columns.of_later(source)


def _series(opened: Opened) -> pd.Index:
    history = opened.setup.planner.adapter_.history
    return pd.MultiIndex.from_frame(Seen.of(history, None).keeping(()))


def _require_same_series(opened: Opened, table: Table) -> None:
    keys = opened.setup.columns.keys
    is_new = positions(table, keys, _series(opened)) < 0
    if is_new.any():
        new = table.cells.loc[is_new, list(map(table.find, keys))].drop_duplicates()
        others = f", nor are {len(new) - 1:,} more" if len(new) > 1 else ""
        raise InputError(
            f"{describe(keys, tuple(new.iloc[0]))} is not among the planner's series{others}.",
            place=table.origin.at(new.index[0]),
            hint=f"A new series needs its place in the model. {opened.advice()}",
        )


def _require_masks(opened: Opened) -> None:
    """In Python a mask may have been an array, of which a table knows nothing."""
    history = opened.setup.planner.adapter_.history
    given = opened.setup.columns.given
    for name, texts in ("observed", [*given.observed, *given.unobserved]), ("censored", given.censored):
        if getattr(history, name) is not None and not texts:
            raise InputError(f"{opened.path} was fitted with {name}=, so give --{name} COL for the new rows.")


def caught_up(job: Job, opened: Opened, has_history: bool) -> Opened:
    """With the rows of this run's history that the planner has not seen, and notes on them."""
    opened, advice = _with_new_rows(job, opened) if has_history else (opened, opened.advice())
    notes = [*opened.setup.notes, *_on_staleness(opened.setup.planner.adapter_, advice)]
    return replace(opened, setup=replace(opened.setup, notes=notes))


def _with_new_rows(job: Job, opened: Opened) -> tuple[Opened, str]:
    """It also gives the advice on how to fit again."""
    setup = opened.setup
    planner = setup.planner
    adapter = planner.adapter_
    path = setup.columns.given.history
    job.begin(f"Reading {path}")
    columns = later_columns(opened)
    rows = read_rows(columns)
    later = adapter.history.later(**rows._asdict()).in_time_order()
    seen = adapter.history.followed_by(*adapter.appended_rows)
    is_dated = columns.time is not None
    is_new, is_whole = _by_date(opened, later) if is_dated else _by_position(seen, later)
    advice = opened.advice(history=path) if is_whole else opened.advice()
    old = later.rows(np.flatnonzero(~is_new))
    new = later.rows(np.flatnonzero(is_new))
    notes = []
    if len(old.X) and (revision := _revision(seen, old, is_dated, is_whole)):
        what = f"{path} differs from what the planner saw in {counted(revision.rows, 'earlier row')}"
        what += f", first at {revision.first}."
        _require_no_series_gone(seen, later, advice, columns)
        if not is_whole:
            raise InputError(f"{what} Only a fit to the whole history takes that in.", hint=advice)
        job.begin("Fitting")
        planner = clone(planner).fit(as_history(columns, rows))
        planner.adapter_.kept = adapter.kept
        notes.append(f"{what} So it was fitted again for this run, and --update saves that fit.")
    elif len(new.X):
        planner = planner.append(new)
        notes += _on_absent_series(new, advice)
    setup = replace(setup, planner=planner, columns=columns, notes=[*setup.notes, *notes])
    return replace(opened, setup=setup), advice


def _by_date(opened: Opened, later: History) -> tuple[Booleans, bool]:
    """Which rows are new, and whether the table goes back as far as the planner's history."""
    history = opened.setup.planner.adapter_.history
    times = cast(pd.Index, opened.setup.planner.adapter_.times)
    dates = cast(pd.Index, later.times)
    path = opened.setup.columns.given.history
    try:
        is_new = np.asarray(dates > times.max())
    except TypeError:
        raise InputError(
            f"The planner's history ends at {label_text(times.max())}, but {path} "
            f"has another kind of time: {label_text(dates[0])}."
        ) from None
    due = Seen.of(history.rows(np.arange(0)), times).next(1) if is_new.all() else None
    if due is not None and dates[0] > due[0]:
        raise InputError(
            f"{opened.path} has seen the history up to {label_text(times.max())}, but "
            f"{path} starts at {label_text(dates[0])}, and so leaves out {label_text(due[0])}.",
            hint="Give all the rows since, or the whole history. With --update, the planner keeps them.",
        )
    return is_new, bool(dates[0] <= history.labels[0])


def _by_position(seen: History, later: History) -> tuple[Booleans, bool]:
    """The same without times. A table is the whole history if it begins much as that does."""
    count = int(seen.positions.max()) + 1
    own = np.arange(len(later.X))
    if len(own) >= count and _changes(seen, later.rows(seen.positions)).mean() < 0.5:
        return own >= count, True
    is_repeated = len(own) <= len(seen.X) and not _changes(seen.rows(own - len(own)), later).any()
    return np.full(len(own), not is_repeated), False


def _revision(seen: History, old: History, is_dated: bool, is_whole: bool) -> Revision | None:
    """Rows are paired by time and series. One that shows no outcome is as good as absent."""
    if not (is_dated or is_whole):
        return None
    theirs = _places(old, is_dated)
    ours = _places(seen, is_dated)
    ours = ours[ours.index.get_level_values(0) >= (old.labels[0] if is_dated else 0)]
    both = ours.index.intersection(theirs.index)
    is_changed = _changes(seen.rows(ours[both].to_numpy()), old.rows(theirs[both].to_numpy()))
    # A table may end before the planner's history does, as yesterday's does after --update.
    ours = ours[ours.index.get_level_values(0) <= (old.labels[-1] if is_dated else len(old.X))]
    revised = both[is_changed].append(ours.index.symmetric_difference(theirs.index)).sort_values()
    if revised.empty:
        return None
    time, series = revised[0]
    place = label_text(time) if is_dated else f"row {time + 1:,}"
    return Revision(len(revised), f"{place}, {seen.series.describe(series)}" if seen.series else place)


def _places(history: History, is_dated: bool) -> pd.Series:
    """The position of each row with an outcome, by its time and its number among that time's rows."""
    times = pd.Series(history.times if is_dated else history.positions)
    index = pd.MultiIndex.from_arrays([times, times.groupby(times).cumcount()])
    is_shown = (history.positions >= 0) & history.seen.any(axis=1)
    return pd.Series(np.arange(len(index)), index)[is_shown]


def _changes(ours: History, theirs: History) -> Booleans:
    """Where the rows of two histories differ, one by one."""

    def outcomes(history: History) -> np.ndarray:
        censored = np.zeros_like(history.seen) if history.at_least is None else history.at_least
        return np.hstack(
            [cells[:, history.column_order] for cells in (history.values, history.seen, censored)]
        )

    is_changed = ~np.isclose(outcomes(ours), outcomes(theirs), rtol=_ROUNDING, atol=0).all(axis=1)
    if ours.weights is not None and theirs.weights is not None:
        is_changed |= ~np.isclose(ours.weights, theirs.weights, rtol=_ROUNDING, atol=0)
    for name in ours.X.columns.intersection(theirs.X.columns).difference([ours.time, *ours.key_names]):
        is_changed |= _differ(ours.X[name], theirs.X[name])
    return np.asarray(is_changed)


def _differ(ours: pd.Series, theirs: pd.Series) -> Booleans:
    if holds_numbers(ours) and holds_numbers(theirs):
        one, other = (values.to_numpy(float, na_value=np.nan) for values in (ours, theirs))
        return ~np.isclose(one, other, rtol=_ROUNDING, atol=0, equal_nan=True)
    codes, values = pd.factorize(ours)
    their_codes, their_values = pd.factorize(theirs)
    as_ours = pd.Index(values.astype(object)).get_indexer(their_values.astype(object))
    return np.asarray(codes != np.append(np.where(as_ours < 0, -2, as_ours), -1)[their_codes])


def _absent_series(history: History) -> Integers:
    return np.flatnonzero((history.positions.reshape(-1, history.width) < 0).all(axis=0))


def _require_no_series_gone(seen: History, later: History, advice: str, columns: Columns) -> None:
    if seen.series and (gone := np.setdiff1d(_absent_series(later), _absent_series(seen))).size:
        raise InputError(
            f"{columns.given.history} has no row for {_listed(seen, gone)}, which the planner decides for.",
            hint=f"A series leaves the model with a new fit. {advice}",
        )


def _on_absent_series(new: History, advice: str) -> Iterator[str]:
    if new.series and new.missing != "zero" and (absent := _absent_series(new)).size:
        yield (
            f"The new rows have nothing for {_listed(new, absent)}, which the planner still decides for. "
            f"If a series has ended, remove it from the history. {advice}"
        )


def _listed(history: History, series: Integers) -> str:
    assert history.series
    return history.series.describe(series[0]) + (f" and {len(series) - 1:,} more" if len(series) > 1 else "")


def _on_staleness(adapter: Adapter, advice: str) -> Iterator[str]:
    """By the rule on which a backtest refits."""
    fitted, *later = (len(np.unique(part.period)) for part in (adapter.history, *adapter.appended_rows))
    if sum(later) >= GROWTH * fitted:
        yield f"The fit is stale: {sum(later):,} periods have followed its {fitted:,}. {advice}"
