"""Completing a long history, so that it has a row for every series on each date."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Integers, listing
from leopt.data.absent_rows import Donors, before_launch, on_skipped_dates, with_skipped_dates
from leopt.data.keys import Keys
from leopt.data.targets import named_table

if TYPE_CHECKING:
    from leopt.data.history import History


def on_grid(history: History, series: Keys, *, has_launches: bool) -> History:
    """A copy with a row for every series on each date, in order. In later rows, all have begun."""
    assert history.times is not None
    dates, rows = series.grid(history.X, history.times)
    if history.Y is None:
        series.require_every_row(dates, rows)
    elif history.missing == "zero":
        listed = dates
        dates = with_skipped_dates(listed)
        rows = np.vstack([rows, np.full(series.size, -1)])[listed.get_indexer(dates)]
    if (rows >= 0).all():
        return replace(history.rows(rows.ravel()), series=series)
    completed = replace(_completed(history, series, dates, rows), series=series)
    return _with_zeros(completed, dates, rows >= 0, has_launches) if history.missing == "zero" else completed


def _completed(history: History, series: Keys, dates: pd.Index, rows: Integers) -> History:
    donors = Donors(rows)
    is_present = rows.ravel() >= 0
    seen = np.where(is_present[:, None], history.seen[rows.ravel()], False)
    at_least = None if history.at_least is None else history.at_least[rows.ravel()] & seen
    if history.missing == "zero":
        _refuse_unknown_features(history, series, rows, donors)
    dated = dates.repeat(series.size)
    index = history.X.index[donors.in_series]
    if history.time is None:
        index = dated
    elif not set(index.names).isdisjoint([history.time, *history.key_names]):
        index = pd.RangeIndex(rows.size)
    X = series.labelled(donors.filled(history.X, index, [history.time, *history.key_names]))
    if history.time is not None:
        X[history.time] = dated
    values = np.where(is_present[:, None], history.values[rows.ravel()], 0.0)
    Y = named_table(values, index, history.columns)
    filled = {name: history.known[name] for name in history.varying if hasattr(history.known[name], "iloc")}
    return replace(
        history,
        unused=(*history.unused, *history.copied_targets),
        X=X,
        Y=Y.squeeze(axis=1) if history.Y.ndim == 1 else Y,
        values=values,
        seen=seen,
        at_least=at_least,
        times=dated,
        positions=np.where(is_present, history.positions[rows.ravel()], -1),
        weights=None if history.weights is None else history.weights[donors.in_series],
        known={**history.known, **{name: donors.filled(value, index) for name, value in filled.items()}},
    )


def _with_zeros(history: History, dates: pd.Index, is_present: Booleans, has_launches: bool) -> History:
    """A copy of a completed history, in which the absent cells `(dates, series)` are outcomes of zero."""
    is_listed = is_present.any(axis=1)
    is_closed = np.asarray(is_listed & ~history.seen.reshape(len(dates), -1).any(axis=1))
    is_zero = ~is_present & ~is_closed[:, None]
    if has_launches:
        is_zero &= ~before_launch(is_present)
    X = history.X.copy(deep=False)
    guessed = []
    for name, values in () if is_listed.all() else history.X.items():
        if name not in (history.time, *history.key_names, *history.masks, *history.unused):
            if (derived := on_skipped_dates(values, dates, is_present)) is None:
                guessed.append(name)
            else:
                X[name] = derived.array
    return replace(history, X=X, seen=history.seen | is_zero.reshape(-1, 1), guessed=tuple(guessed))


def _refuse_unknown_features(history: History, series: Keys, rows: Integers, donors: Donors) -> None:
    if (is_absent := (rows < 0).all(axis=0)).any():
        others = [history.time, *history.key_names, *history.masks, *history.unused]
        own = [name for name, values in history.X.items() if not (name in others or donors.is_shared(values))]
        if own:
            raise InputError(
                f"X has no row at all for {series.describe(int(is_absent.argmax()))}, so its "
                f"{listing(map(repr, own))} is unknown. Add one, with an outcome of zero."
            )
