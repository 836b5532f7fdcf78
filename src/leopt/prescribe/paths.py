"""From a table with a row per period to decisions that each span a horizon."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Integers, Layout, Problem, Scenarios, listing
from leopt.data.columns import column, has_column, named_columns, numbers_of
from leopt.data.dates import times
from leopt.data.features import as_table
from leopt.data.history import as_targets, check_paired
from leopt.data.known import Known, KnownData, merged
from leopt.forecast.time_series.forecaster import Stretch, TimeSeries
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs


class Paths:
    """How a `TimeSeries` meets a problem whose uncertain entries are a path. It fits the `forecaster`."""

    def __init__(self, problem: Problem, forecaster: TimeSeries, X: Any, Y: Any, time: Hashable) -> None:
        self._problem = problem
        self._time = time
        targets = as_targets(Y)
        if len(targets.entry_shape) > 1:
            raise InputError(f"Y needs a column per series, but its rows have shape {targets.entry_shape}.")
        self._entries = path_entries(problem.uncertain, targets.columns, targets.dimension, "Y")
        horizon = len(self._entries)
        if forecaster.horizon not in (None, horizon):
            raise InputError(f"horizon is {forecaster.horizon!r}, but the problem spans {horizon} periods.")
        if time is not None and X is None:
            raise InputError("time= names a column of X, but X is None. Make the dates the index of Y.")
        if time is not None:
            column(as_table(X), time, "time")
        forecaster.set_params(horizon=horizon).fit(*self.dated(X, Y))

    def dated(self, X: Any, Y: Any = None) -> tuple[Any, Any]:
        """`X` and `Y` with the column of time as their index."""
        if X is None or self._time is None:
            return X, Y
        table = as_table(X)
        if not has_column(table, self._time):
            return X, Y
        index = times(table, self._time)
        if Y is not None:
            check_paired(X, table, as_targets(Y))
        table = table.drop(columns=self._time, errors="ignore").set_axis(index)
        return table, Y.set_axis(index) if hasattr(Y, "iloc") else Y

    def coming(self, forecaster: TimeSeries, X: Any, *known: Known) -> tuple[Programs, Plan]:
        """The one decision for the periods of `X`."""
        return self._plan(forecaster, forecaster.coming(self.dated(X)[0]), X, known)[:2]

    def held_out(
        self, forecaster: TimeSeries, X: Any, Y: Any, *known: Known
    ) -> tuple[Programs, Plan, Floats]:
        """A decision for each whole horizon in these periods, and its outcome in the order of ξ.

        Horizons do not overlap, so their outcomes are close to independent, as an interval assumes.
        """
        stretch = forecaster.observed(*self.dated(X, Y))
        if len(stretch.rows) < len(self._entries):
            raise InputError(
                f"One decision spans {len(self._entries)} periods, but Y has only {len(stretch.rows)}."
            )
        programs, plan, windows = self._plan(forecaster, stretch, Y if X is None else X, known)
        return programs, plan, arranged(stretch.values[windows], self._entries)

    def _plan(
        self, forecaster: TimeSeries, stretch: Stretch, X: Any, known: tuple[Known, ...]
    ) -> tuple[Programs, Plan, Integers]:
        count, left = divmod(len(stretch.rows), len(self._entries))
        windows = np.arange(len(stretch.rows) - left).reshape(count, -1)
        first = stretch.rows.iloc[windows[:, 0]]
        given = merged(*known)
        for block in self._problem.parameters.blocks:
            if block.name in given:
                given[block.name] = _by_horizon(block, given[block.name], stretch, windows, X)
        data = KnownData(self._problem, first, given)

        def forecast(table: pd.DataFrame) -> Iterator[Scenarios]:
            found = forecaster.paths_from(stretch, table["start"].tolist())
            return (Scenarios(arranged(paths.values, self._entries)) for paths in found)

        programs = Programs(
            pd.DataFrame({"start": windows[:, 0]}, first.index), data, forecast, None, None, False
        )
        notes = [*data.notes, *forecaster.features_.unseen(stretch.rows)]
        if stretch.skipped:
            notes.append(f"The {stretch.skipped:,} periods between the history and X count as unobserved.")
        if left:
            notes.append(
                f"The last {left} of {len(stretch.rows):,} periods fill no horizon, and were not scored."
            )
        return programs, Plan(programs, self._problem.decisions, first.index, notes), windows


def refuse_incomplete(keys: Any, observed: Any) -> None:
    if keys is not None:
        raise InputError("TimeSeries takes a column per series, not keys. Spread Y with DataFrame.pivot.")
    if observed is not None:
        raise InputError("TimeSeries needs a value for every period, so observed= does not apply.")


def path_entries(layout: Layout, names: Any, series: int, what: str) -> Integers:
    """The position in `layout` of each period and series, of shape `(horizon, series)`."""
    blocks = layout.blocks
    columns = range(series) if names is None else names
    positions = np.arange(layout.size)
    if layout.size == series and (len(blocks) > 1 or len(blocks[0].shape) < 2):
        return layout.match(columns, what).argsort()[None] if series > 1 else positions[None]
    if len(blocks) == series and all(
        block.size == max(block.shape, default=1) == blocks[0].size for block in blocks
    ):
        order = Layout.scalars(block.name for block in blocks).match(columns, what)
        return positions.reshape(series, -1)[order.argsort()].T
    if len(blocks) == 1 and len(blocks[0].shape) == 2 and series in blocks[0].shape:
        (block,) = blocks
        sides = {
            axis: Layout([Block(block.name, (series,), block.labels and (block.labels[axis],))])
            for axis in (0, 1)
            if block.shape[axis] == series
        }
        if len(sides) == 2 and names is not None:
            sides = {axis: side for axis, side in sides.items() if side.find(names[0]) is not None} or sides
        if len(sides) == 2:
            raise InputError(
                f"{block.name} has shape {block.shape}, so either axis could be the series. Give it labels, "
                f"with the columns of {what} on one axis."
            )
        ((axis, side),) = sides.items()
        return np.moveaxis(positions.reshape(block.shape), axis, 1)[:, side.match(columns, what).argsort()]
    raise InputError(
        f"{what} has {series} series, a column each, but the model has "
        f"{listing(f'{block.name} {block.shape}' for block in blocks)}. A path is one parameter of shape "
        "(horizon,) for each series, or one of shape (horizon, series) or (series, horizon) for all."
    )


def arranged(paths: Floats, entries: Integers) -> Floats:
    return paths.reshape(len(paths), -1)[:, entries.ravel().argsort()]


def _by_horizon(block: Block, value: Any, stretch: Stretch, windows: Integers, X: Any) -> Any:
    """Known data with a value per period, as `(decisions, *shape)`. Anything else is left as it is."""
    what = f"known[{block.name!r}]"
    horizon = windows.shape[1]
    if isinstance(value, pd.Series | pd.DataFrame) and hasattr(X, "iloc") and value.index.equals(X.index):
        table = pd.DataFrame(value).iloc[stretch.order].set_axis(stretch.rows.index)
    elif names := named_columns(value):
        table = pd.concat([column(stretch.rows, name, what) for name in names], axis=1)
    else:
        return value
    numbers = numbers_of(table, what)
    if block.size == table.shape[1]:  # a state, such as the opening stock
        windows = windows[:, :1]
    elif block.size != horizon * table.shape[1]:
        raise InputError(
            f"{what} has {table.shape[1]} values for each of {horizon} periods, but {block.name} has shape "
            f"{block.shape}."
        )
    entries = path_entries(Layout([block]), list(table.columns), table.shape[1], what)
    return arranged(numbers[windows], entries).reshape(len(windows), *block.shape)
