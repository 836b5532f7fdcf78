"""From a table with a row per period to decisions that each span a horizon."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Integers, Layout, Problem, Scenarios, listing
from leopt.data.columns import column, named_columns, numbers_of
from leopt.data.history import History
from leopt.data.known import Known, KnownData
from leopt.data.periods import Periods
from leopt.data.targets import Targets, named_table
from leopt.forecast.base import Forecaster
from leopt.forecast.fitted import Fitted
from leopt.forecast.joining import as_scenarios
from leopt.prescribe.adapter import Adapter, Bootstrap, HeldOut, Refit
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs


class Paths(Adapter):
    """For a forecaster of paths, and a problem whose uncertain entries are one. It fits `forecaster`."""

    forecaster: Forecaster

    def __init__(self, problem: Problem, forecaster: Forecaster, history: History) -> None:
        history = history.as_time_series()
        if history.Y.ndim > 2:
            raise InputError(f"Y needs a column per series, but its rows have shape {history.Y.shape[1:]}.")
        count = history.values.shape[1]
        self._problem = problem
        self._entries = path_entries(problem.uncertain, history.columns, count, "Y")
        self._horizon = len(self._entries)
        series = Layout([Block("Y", (count,), (tuple(history.columns),) if history.columns else None)])
        self.history = replace(history, horizon=self._horizon, targets=Targets(series, history.columns))
        self.forecaster = forecaster
        self._notes = Fitted(forecaster, self.history).notes()
        self.periods = Periods.of(self.history.labels)

    def read(
        self, X: Any, Y: Any = None, *, observed: Any = None, known: Known = None, defaults: Known = None
    ) -> History:
        """Later periods in time order. Without any, they are those of the next horizon."""
        if X is None and Y is None:
            X = pd.DataFrame(index=pd.RangeIndex(self._horizon))
        rows = super().read(X, Y, observed=observed, known=known, defaults=defaults)
        rows.require_every_period()
        if rows.Y is None and len(rows) != self._horizon:
            raise InputError(
                f"X must have a row for each period of the horizon ({self._horizon}), but it has "
                f"{len(rows):,}. Later horizons depend on values not yet seen: append those as they arrive."
            )
        index, order, _ = self.periods.place(rows.labels)
        is_in_order = (np.diff(order) > 0).all()
        return replace(rows if is_in_order else rows.rows(order), times=index)

    def plan(self, rows: History) -> Plan:
        """The one decision for these periods."""
        return self._plan(rows, lambda: [self.forecaster.distribution(rows.features)])

    def held_out(self, rows: History) -> HeldOut:
        """A decision for each whole horizon in these periods.

        Horizons do not overlap, so their outcomes are close to independent, as an interval assumes.
        """
        if len(rows) < self._horizon:
            raise InputError(f"One decision spans {self._horizon} periods, but Y has only {len(rows)}.")
        plan = self._plan(rows, lambda: self.forecaster.rolling(rows.features, _targets(rows), self._horizon))
        outcomes = arranged(rows.outcomes[self._windows(rows)], self._entries)
        return HeldOut(plan=plan, outcomes=outcomes, features=rows.features, notes=[])

    def _windows(self, rows: History) -> Integers:
        """The positions of each whole horizon, `(decisions, horizon)`."""
        return np.arange(len(rows) - len(rows) % self._horizon).reshape(-1, self._horizon)

    def _plan(self, rows: History, forecasts: Callable[[], Iterable[Any]]) -> Plan:
        windows = self._windows(rows)
        table = rows.X.set_axis(rows.labels)
        first = table.iloc[windows[:, 0]]
        known, notes = rows.known_with_columns(self._problem)
        for block in self._problem.parameters.blocks:
            value = known.get(block.name)
            if block.name in rows.varying and hasattr(value, "iloc"):
                known[block.name] = _by_horizon(block, pd.DataFrame(value).set_axis(table.index), windows)
            elif names := named_columns(value):
                columns = [column(table, name, f"known[{block.name!r}]") for name in names]
                known[block.name] = _by_horizon(block, pd.concat(columns, axis=1), windows)
        data = KnownData(self._problem, first, known, notes=notes)
        programs = Programs.one_each(first.index, data, lambda: self._scenarios(forecasts()))
        notes = [*self._notes, *data.notes, *self.history.schema.unseen(rows.features)]
        if skipped := self._skipped(rows):
            notes.append(f"The {skipped:,} periods between the history and X count as unobserved.")
        if left := len(rows) % self._horizon:
            notes.append(f"The last {left} of {len(rows):,} periods fill no horizon, and were not scored.")
        return Plan(programs, self._problem.decisions, first.index, notes)

    def _scenarios(self, forecasts: Iterable[Any]) -> Iterator[Scenarios]:
        for paths in map(as_scenarios, forecasts):
            if paths.dimension != self._entries.size:
                raise InputError(
                    f"A path must have shape {self._entries.shape}, by period and series, but "
                    f"{type(self.forecaster).__name__} gave {paths.entry_shape}."
                )
            yield Scenarios(arranged(paths.values, self._entries), paths.weights, exact=paths.exact)

    def _skipped(self, rows: History) -> int:
        return int(self.periods.steps(rows.labels)[0])

    def bootstrap(self, rows: History) -> Bootstrap:
        """A series cannot be cut up and stay a series, so each refit is to one that the model generates."""

        def refit(forecaster: Forecaster) -> Refit:
            plan = self._plan(rows, lambda: [forecaster.distribution(rows.features)])
            return Refit(plan, plan.programs)

        errors = self.forecaster.past_errors()
        return Bootstrap(
            real=refit(self.forecaster),
            draw=lambda rng: refit(self.forecaster.resampled(rng)),
            independent=len(self.history if errors is None else errors),
            notes=[],
        )

    def appended(self, rows: History) -> Self:
        later = copy(self)
        later.forecaster = self.forecaster.append(rows.features, _targets(rows))
        later.periods = self.periods.through(rows.labels, self._skipped(rows))
        return later


def _targets(rows: History) -> pd.DataFrame | Floats:
    return named_table(rows.outcomes, rows.labels, rows.outcome_names)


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
    """Paths `(n, horizon, series)` as `(n, k)`, where `entries` is from `path_entries`."""
    return paths.reshape(len(paths), -1)[:, entries.ravel().argsort()]


def _by_horizon(block: Block, table: pd.DataFrame, windows: Integers) -> Floats:
    """Known data with a row per period, as `(decisions, *shape)`."""
    what = f"known[{block.name!r}]"
    horizon = windows.shape[1]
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
