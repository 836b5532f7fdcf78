"""A history with later rows at its end."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from leopt.core import Floats, InputError, Integers
from leopt.data.features import label_text, was_array
from leopt.data.periods import joined
from leopt.data.targets import Targets, named_table

if TYPE_CHECKING:
    from leopt.data.history import History

_History = TypeVar("_History", bound="History")


def require_later(earlier: History, later: History) -> None:
    """Refuse rows that do not all come after `earlier`, if that has times."""
    if earlier.span is None:
        return
    last = earlier.span[-1]
    if later.span is None:
        raise InputError(
            f"The history has times and ends at {label_text(last)}, but the new rows have none.",
            hint="Give them the history's column or index of times.",
        )
    if not is_later(earlier, later):
        raise InputError(
            f"The new rows must come after those already seen, which end at {label_text(last)}, but they "
            f"start at {label_text(later.span[0])}.",
            hint="Append all the rows of a date at once. To correct earlier rows, fit again.",
        )


def is_later(earlier: History, later: History) -> bool:
    """Whether both have times, and all of `later` come after `earlier`."""
    if earlier.span is None or later.span is None:
        return False
    try:
        return bool(later.span[0] > earlier.span[-1])
    except TypeError:
        raise InputError(
            f"The history ends at {earlier.span[-1]!r}, but the new rows have another kind of time: "
            f"{later.span[0]!r}."
        ) from None


def followed_by(history: _History, later: Sequence[History]) -> _History:
    """See `History.followed_by`."""
    parts: list[History] = [history, *(part.in_time_order() for part in later)]
    times = None
    for earlier, part in pairwise(parts):
        require_later(earlier, part)
    if history.times is not None:
        zone = parts[-1].labels[:0]
        times = joined(history.times, zone).append([joined(part.times, zone) for part in parts[1:]])
        times = times.rename(history.times.name)
    X = _stacked(history.X, [part.X for part in parts[1:]])
    if history.time in X.columns:
        X[history.time] = times
    orders = [_column_order(history, part) for part in parts]

    def stacked(cells: Sequence[np.ndarray]) -> np.ndarray:
        return np.vstack([own[:, order] for own, order in zip(cells, orders, strict=True)])

    values = stacked([part.values for part in parts])
    at_least = None
    if any(part.at_least is not None for part in parts):
        at_least = stacked(
            [np.zeros_like(part.seen) if part.at_least is None else part.at_least for part in parts]
        )
    Y = (
        named_table(values, X.index, history.columns)
        if history.columns
        else values.reshape(-1, *history.Y.shape[1:])
    )
    return replace(
        history,
        X=X,
        Y=Y,
        values=values,
        seen=stacked([part.seen for part in parts]),
        at_least=at_least,
        times=times,
        positions=_positions(parts),
        weights=_weights(parts),
        groups=None if history.groups is None else _groups(history.groups, len(X)),
        known=history.standing_known,
        varying=(),
        guessed=tuple(dict.fromkeys(name for part in parts for name in part.guessed)),
    )


def _stacked(first: pd.DataFrame, others: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The rows of all, in the columns and the categories of the first."""
    tables = [first]
    for table in others:
        if (was_array(first) or was_array(table)) and table.shape[1] == first.shape[1]:
            table = table.set_axis(first.columns, axis=1)
        tables.append(table[first.columns.intersection(table.columns)])
    X = pd.concat(tables).set_axis(first.columns, axis=1)
    for name, dtype in first.dtypes.items():
        if isinstance(dtype, pd.CategoricalDtype) and X[name].dtype != dtype:
            levels = dtype.categories.union(pd.Index(X[name].dropna().unique().tolist()), sort=False)
            X[name] = pd.Categorical(X[name], levels, dtype.ordered)
    return X


def _column_order(history: History, part: History) -> Integers:
    """For each column of the history's `values`, that of the part."""
    if history.series or history.targets:
        return part.column_order[history.column_order.argsort()]
    return Targets.of_columns(history.columns, history.values.shape[1]).order(
        part.columns, part.values.shape[1:]
    )


def _positions(parts: Sequence[History]) -> Integers:
    """As if the user's tables stood one below the other."""
    starts = np.cumsum([0, *(part.positions.max(initial=-1) + 1 for part in parts[:-1])])
    moved = [
        np.where(part.positions < 0, -1, part.positions + start)
        for part, start in zip(parts, starts, strict=True)
    ]
    return np.concatenate(moved)


def _weights(parts: Sequence[History]) -> Floats | None:
    """A later row without a weight gets that of the history's latest ones."""
    if all(part.weights is None for part in parts):
        return None
    weighted = [part.with_default_weights(parts[0].latest_weights) for part in parts]
    return np.concatenate(
        [np.ones(len(part.X)) if part.weights is None else part.weights for part in weighted]
    )


def _groups(groups: Integers, count: int) -> Integers:
    """Each later row is a group of its own."""
    return np.append(groups, groups.max() + 1 + np.arange(count - len(groups)))
