"""Which axis of a parameter is the periods of a horizon, and so where each period's entries lie."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from leopt.core import Block, InputError, Integers, Layout, listing
from leopt.data.columns import column
from leopt.data.history import History
from leopt.data.keys import places
from leopt.data.times import are_dates


class ByPeriod(NamedTuple):
    """Parameters that span a horizon, cut into its periods."""

    period: Layout
    """The parameters without their axis of periods."""
    entries: Integers
    """Shape `(horizon, period.size)`: the position of each period's entries among all."""


class SeriesNames(NamedTuple):
    """What a table shows of its series, by which their axes are told from that of the periods."""

    names: Sequence[Hashable]
    """The values of its keys, or the names of its columns."""
    shape: tuple[int, ...]
    """The number of values of each key, or the shape of a row."""

    @classmethod
    def of(cls, history: History) -> "SeriesNames":
        if not history.is_long:
            return cls(names=history.columns or (), shape=history.Y.shape[1:])
        values = [column(history.X, key, "keys").unique().tolist() for key in history.key_names]
        return cls(names=[value for own in values for value in own], shape=tuple(map(len, values)))

    def share(self, labels: Sequence[Hashable]) -> float:
        """How many of these labels name series."""
        if isinstance(labels[0], tuple):
            return 1.0
        found = places(list(self.names), labels)
        return len(np.unique(found[found >= 0])) / len(labels)


def history_by_period(history: History, uncertain: Layout, horizon: int) -> ByPeriod:
    """The `uncertain` parameters by period, where the history has each period's values alone."""
    if horizon == 1 and _is_one_period(history, uncertain):
        return ByPeriod(period=uncertain, entries=np.arange(uncertain.size)[None])
    count = history.values.shape[1]
    if not history.is_long and count * horizon != uncertain.size:
        raise InputError(
            f"horizon is {horizon} and Y has {count} series, but the model has {_shapes(uncertain)}.",
            hint="Y has a row per period, with that period's values alone. A long table needs keys.",
        )
    axes = period_axes(uncertain, horizon, SeriesNames.of(history), "Y")
    return by_period(uncertain, axes, keeps_single=history.is_long)


def _is_one_period(history: History, uncertain: Layout) -> bool:
    """Whether parameters for a horizon of one have no axis for it."""
    least = len(history.key_names) if history.is_long else 1
    return any(1 not in block.shape or len(block.shape) <= least for block in uncertain.blocks)


def period_axes(layout: Layout, horizon: int, series: SeriesNames, what: str) -> list[int]:
    """Each parameter's axis of periods, by its length and then by its labels."""
    axes = []
    for block in layout.blocks:
        # A parameter without labels follows a labelled one of its shape.
        model = next(
            (one for one in (block, *layout.blocks) if one.labels and one.shape == block.shape), block
        )
        likely = likely_axes(model, horizon, series)
        if not likely:
            has_tuples = model.labels and isinstance(model.labels[0][0], tuple)
            advice = " Keys of several parts have an axis each if they are complete and sorted." * bool(
                has_tuples
            )
            raise InputError(
                f"horizon is {horizon}, but {block.name} has no axis of that length: {block.shape}.",
                hint=f"Each uncertain parameter needs an axis for the coming periods.{advice}",
            )
        if len(likely) > 1 and horizon > 1:
            raise InputError(
                f"{block.name} has shape {block.shape}, so either axis could be the series. Give it labels, "
                f"with the series of {what} on one axis."
            )
        axes.append(likely[0])
    return axes


def likely_axes(block: Block, horizon: int, series: SeriesNames) -> list[int]:
    """The axes of the horizon's length that look most like periods."""
    axes = [axis for axis, length in enumerate(block.shape) if length == horizon]
    if len(axes) < 2:
        return axes

    def likeness(axis: int) -> tuple[float, ...]:
        fits = without_axis(block, axis).shape == series.shape
        if block.labels is None:
            return (fits,)
        return -series.share(block.labels[axis]), are_dates(pd.Index(block.labels[axis])), fits

    likenesses = [likeness(axis) for axis in axes]
    return [axis for axis, own in zip(axes, likenesses, strict=True) if own == max(likenesses)]


def without_axis(block: Block, axis: int) -> Block:
    shape = block.shape[:axis] + block.shape[axis + 1 :]
    labels = block.labels and block.labels[:axis] + block.labels[axis + 1 :]
    return Block(block.name, shape, labels or None)


def by_period(layout: Layout, axes: Iterable[int], *, keeps_single: bool) -> ByPeriod:
    """A parameter with one entry a period becomes a scalar, which meets a column by the parameter's name.

    It `keeps_single` axes where keys run along them.
    """
    blocks = []
    entries = []
    for (block, span), axis in zip(layout.spans(), axes, strict=True):
        rest = without_axis(block, axis)
        blocks.append(Block(block.name) if rest.size == 1 and not keeps_single else rest)
        positions = np.arange(span.start, span.stop).reshape(block.shape)
        entries.append(np.moveaxis(positions, axis, 0).reshape(-1, rest.size))
    return ByPeriod(period=Layout(blocks), entries=np.hstack(entries))


def path_entries(layout: Layout, names: Sequence[Hashable] | None, series: int, what: str) -> Integers:
    """The position in `layout` of each period and column of a table, of shape `(horizon, series)`."""
    columns = range(series) if names is None else names
    horizon, left = divmod(layout.size, series)
    if layout.size == series and (len(layout.blocks) > 1 or len(layout.blocks[0].shape) < 2):
        return layout.match(columns, what).argsort()[None] if series > 1 else np.zeros((1, 1), np.int64)
    if left or not all(horizon in block.shape for block in layout.blocks):
        raise InputError(
            f"{what} has {series} series, a column each, but the model has {_shapes(layout)}. A path is one "
            "parameter of shape (horizon,) for each series, or one of shape (horizon, series) or "
            "(series, horizon) for all."
        )
    axes = period_axes(layout, horizon, SeriesNames(names=names or (), shape=(series,)), what)
    period, entries = by_period(layout, axes, keeps_single=False)
    return entries[:, period.match(columns, what).argsort()]


def arranged(paths: np.ndarray, entries: Integers) -> np.ndarray:
    """Paths `(n, horizon, entries)` as `(n, k)`, in the order of the parameters."""
    return paths.reshape(len(paths), -1)[:, entries.ravel().argsort()]


def _shapes(layout: Layout) -> str:
    return listing(f"{block.name} {block.shape}" for block in layout.blocks)
