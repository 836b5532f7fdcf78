"""Known data with a row per period, for decisions that each span a horizon.

A parameter with an axis of periods takes each period's value. Any other, such as the opening stock, takes
that of the first period.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, InputError, Integers, Layout, Problem
from leopt.data.columns import column, covers, named_columns, numbers_of
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.data.period_axis import SeriesNames, arranged, by_period, likely_axes, path_entries


def known_by_horizon(problem: Problem, rows: History, windows: Integers) -> KnownData:
    """The known parameters of each decision, whose periods among `rows` are a row of `windows`."""
    known, notes = rows.known_with_columns(problem)
    for block in problem.parameters.blocks:
        if block.name in known:
            known[block.name] = _value(problem, block, known[block.name], rows, windows)
    return KnownData(problem, pd.DataFrame(index=rows.labels[windows[:, 0]]), known, notes=notes)


def _value(problem: Problem, block: Block, value: Any, rows: History, windows: Integers) -> Any:
    what = f"known[{block.name!r}]"
    is_varying = block.name in rows.varying
    if names := named_columns(value):
        rows.require_values(names)
        value = pd.concat([column(rows.X, name, what) for name in names], axis=1)
    elif not hasattr(value, "iloc"):
        return np.asarray(value)[windows[:, 0]] if is_varying else value
    elif not is_varying:
        if not (rows.is_long and covers(value, rows.labels) and value.index.dtype.kind == "M"):
            return value
        return _from_columns(block, pd.DataFrame(value).loc[rows.labels], windows, what)
    table = pd.DataFrame(value)
    if not rows.is_long:
        return _from_columns(block, table.set_axis(rows.labels), windows, what)
    if table.shape[1] > 1:
        raise InputError(f"With keys, {what} takes one column, but it has {table.shape[1]}.")
    return _from_long_column(problem, block, table.iloc[:, 0], rows, windows, what)


def _from_columns(block: Block, table: pd.DataFrame, windows: Integers, what: str) -> Floats:
    """From a row a period to `(decisions, *shape)`."""
    horizon = windows.shape[1]
    if block.size == table.shape[1]:
        windows = windows[:, :1]
    elif block.size != horizon * table.shape[1]:
        raise InputError(
            f"{what} has {table.shape[1]} values for each of {horizon} periods, but {block.name} has shape "
            f"{block.shape}."
        )
    numbers = numbers_of(table.iloc[windows.ravel()], what).reshape(len(windows), -1)
    entries = path_entries(Layout([block]), list(table.columns), table.shape[1], what)
    return arranged(numbers, entries).reshape(len(windows), *block.shape)


def _from_long_column(
    problem: Problem, block: Block, values: pd.Series, rows: History, windows: Integers, what: str
) -> Floats:
    """The same from a row a period and series, by the one reading of the axes that the values allow."""

    def read(axis: int | None) -> Floats:
        assert rows.series
        period = block
        entries = np.arange(block.size)[None]
        if axis is not None:
            layout, entries = by_period(Layout([block]), [axis], keeps_single=True)
            period = layout.blocks[0]
        dates = windows[:, : len(entries)].ravel()
        own = values.iloc[(dates[:, None] * rows.width + np.arange(rows.width)).ravel()]
        numbers = rows.series.per_date(own, rows.labels[dates], period, what)
        return arranged(numbers.reshape(len(windows), -1), entries).reshape(len(windows), *block.shape)

    series = SeriesNames.of(rows)
    twins = (one for one in problem.uncertain.blocks if one.shape == block.shape and not block.labels)
    model = next(twins, block)
    axes: list[int | None] = [
        axis
        for axis in likely_axes(model, windows.shape[1], series)
        if not model.labels or series.share(model.labels[axis]) < 1 or len(model.shape) > len(series.shape)
    ]
    readings = []
    for axis in *axes, None:
        with suppress(InputError):
            readings.append(read(axis))
    if not readings:
        return read(axes[0] if axes else None)  # so that it says why
    if not all(np.array_equal(other, readings[0]) for other in readings):
        raise InputError(
            f"{what} is a column, but {block.name} has shape {block.shape}, so an axis could be the periods "
            "or a key. Give it labels."
        )
    return readings[0]
