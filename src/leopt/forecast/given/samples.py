"""A forecast that comes as sample paths: a table with a row for each sample, series and date."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers, Scenarios, listing
from leopt.data.columns import column, has_column, positions_by
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.times import times
from leopt.forecast.given.base import Form
from leopt.forecast.given.columns import Matcher, forecast_numbers


@dataclass(frozen=True, eq=False, repr=False)
class _Samples:
    """The rows of one series on one date. It is a cell of a gathered table, so any cut of that keeps them."""

    table: pd.DataFrame
    """The forecast columns of all the rows."""
    rows: Integers
    labels: pd.Index
    """Each row's sample, in an order that all the cells of `table` share."""

    def __repr__(self) -> str:
        return f"<{len(self.rows):,} samples>"


class Gathering(NamedTuple):
    """A table with one row for each series and date, whose column of samples holds all their rows."""

    table: pd.DataFrame
    kept: Integers
    """The position that each of its rows had."""
    place: Integers
    """For each former row, the one that holds it now."""


def gather(table: pd.DataFrame, name: Hashable, time: Hashable, keys: Sequence[Hashable]) -> Gathering | None:
    """Gather the rows that the column `name` tells apart. It is None if that is done, or there are none."""
    if not has_column(table, name):
        return None
    sample, distinct = pd.factorize(column(table, name, "paths"))
    if not len(distinct) or isinstance(distinct[0], _Samples):
        return None
    dates = times(table, time if has_column(table, time) else None)
    rows = pd.Series(sample)
    parts = [pd.factorize(column(table, key, "keys"))[0] for key in keys]
    if dates is None:  # then each sample has its decisions in the same order
        parts.append(rows.groupby([sample, *parts]).cumcount().to_numpy())
    else:
        parts.append(pd.factorize(dates)[0])
    place = rows.groupby(parts, sort=False).ngroup().to_numpy()
    forecasts = table.drop(columns=[name, time, *keys], errors="ignore")
    groups = [own[sample[own].argsort(kind="stable")] for _, own in positions_by(place)]
    cells = np.full(len(groups), None)
    for cell, own in enumerate(groups):
        if sample[own[0]] >= 0:
            cells[cell] = _Samples(table=forecasts, rows=own, labels=distinct[sample[own]])
        elif len(own) > 1:
            raise InputError(f"The sample in row {label_text(table.index[own[0]])} has no {name!r}.")
    kept = np.array([own.min() for own in groups], np.int64)
    gathered = table.take(kept)
    gathered[name] = cells
    return Gathering(table=gathered, kept=kept, place=place)


def gathered(history: History, name: Hashable) -> History:
    """The same of a history, with all that runs along its rows."""
    gathering = gather(history.X, name, history.time, history.key_names)
    if gathering is None:
        return history
    _refuse_differing_outcomes(history, gathering.kept[gathering.place])
    unused = tuple(other for other in history.unused if other != name)  # it may have looked like a row label
    return replace(history.rows(gathering.kept), X=gathering.table, unused=unused)


def _refuse_differing_outcomes(history: History, first: Integers) -> None:
    if (differs := (history.values != history.values[first]).any(axis=1)).any():
        rows = history.X.index[[first[differs.argmax()], differs.argmax()]]
        raise InputError(
            f"Rows {listing(map(label_text, rows))} are samples of one forecast, but Y differs between them.",
            hint="Y holds what really happened. The samples belong in X.",
        )


class SamplePaths(Form):
    """Each sample is a scenario, as it is."""

    def __init__(self, name: Hashable, columns: Any, history: History) -> None:
        super().__init__(history)
        self.columns = [name]
        self._given = columns
        self._matcher = Matcher(history, "columns")
        self._series = history.series
        self._masks = [*history.masks, *history.unused]

    def distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return (Scenarios(values, columns=self._names) for values in self._scenarios(table, self._width))

    def paths(self, table: pd.DataFrame) -> Scenarios:
        return Scenarios(next(self._scenarios(table, len(table))))

    def _scenarios(self, table: pd.DataFrame, rows: int) -> Iterator[Floats]:
        """The values `(samples, entries)` of each run of this many rows."""
        cells = table[self.columns[0]].tolist()
        forecasts: dict[int, pd.DataFrame] = {}
        for start in range(0, len(cells), rows):
            run = range(start, start + rows)
            orders = [self._order(table, cells, row, start) for row in run]
            values = []
            # The samples of one source are converted together, since pandas takes long over each cut.
            for key, group in groupby(zip(run, orders, strict=True), lambda pair: id(cells[pair[0]].table)):
                own = [(cells[row], order) for row, order in group]
                if key not in forecasts:
                    forecasts[key] = self._forecasts(own[0][0].table)
                positions = np.concatenate([cell.rows[order] for cell, order in own])
                values.append(forecast_numbers(forecasts[key].take(positions)))
            samples = len(orders[0])
            by_series = np.vstack(values).reshape(rows // self._width, self._width, samples, -1)
            yield by_series.transpose(2, 0, 3, 1).reshape(samples, -1)

    def _forecasts(self, source: pd.DataFrame) -> pd.DataFrame:
        """The columns that hold the samples' values."""
        if self._given is None:
            source = source.drop(columns=self._masks, errors="ignore")
        return source[self._matcher.matched(self._given, source)]

    def _order(self, table: pd.DataFrame, cells: Sequence[Any], row: int, first: int) -> Integers:
        """Where a row has each sample of the `first` row."""
        if not isinstance(cells[row], _Samples):
            raise InputError(f"X has no samples for {self._describe(table, row)}.")
        own = cells[row].labels
        shared = cells[first].labels
        if not own.is_unique:
            raise InputError(
                f"X has more than one row for sample {own[own.duplicated()][0]} of "
                f"{self._describe(table, row)}.",
                hint="Name the dates and series with time= and keys=, and keep one forecast of each.",
            )
        if own.equals(shared):
            return np.arange(len(own))
        if len(odd := own.symmetric_difference(shared, sort=False)):
            lacking, having = (first, row) if odd[0] in own else (row, first)
            raise InputError(
                f"X has sample {odd[0]} for {self._describe(table, having)}, but not for "
                f"{self._describe(table, lacking)}. Each sample must cover all of a decision."
            )
        return np.asarray(own.get_indexer(shared))

    def _describe(self, table: pd.DataFrame, row: int) -> str:
        if self._series:
            return self._series.describe_cell(table.index[:: self._width], row)
        return f"row {label_text(table.index[row])}"
