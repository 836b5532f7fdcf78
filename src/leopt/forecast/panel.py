"""How the built-in forecasters learn from a long table, or from rows that are observed only in part."""

from collections.abc import Collection, Hashable
from copy import copy
from typing import Self

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, InputError, Integers, listing
from leopt.data.history import History
from leopt.data.keys import Keys


def whole_decisions(history: History, name: str) -> tuple[History, list[str]]:
    """The decisions that are observed in full, for the forecaster `name`, and a note if there are others."""
    if history.is_whole.all():
        return history, []
    some = f"{np.sum(~history.is_whole):,} of {len(history):,} {history.unit}s"
    if history.is_whole.sum() < 2:
        raise InputError(
            f"This {name} learns only from whole rows, but {some} are observed in part.",
            hint="Empirical, GivenForecast, and Residuals without normal=, outliers= or a splitter use "
            "single cells.",
        )
    note = f"{some} of the history are observed in part, and this {name} left them out."
    return history.take(np.flatnonzero(history.is_whole)), [note]


class Borrowing:
    """Fills each unobserved cell of a table with a row per decision from another row of its entry.

    Attributes:
        seen: Shape `(n, k)`: the cells that were observed.
        weights: Each decision's weight as a scenario, or None where the history has none.
    """

    def __init__(self, history: History) -> None:
        self._unit = history.unit
        self._set(history.seen_outcomes, _cell_weights(history))

    def _set(self, seen: Booleans, cell_weights: Floats | None) -> None:
        self.seen = seen
        self._cell_weights = cell_weights
        self.weights = None if cell_weights is None else _decision_weights(cell_weights * seen, seen)
        self._donors = None
        self.notes: list[str] = []
        if not seen.all():
            self._donors = donors(seen, cell_weights)
            some = f"{np.sum(~seen.all(axis=1)):,} of {len(seen):,} {self._unit}s"
            self.notes.append(
                f"{some} of the history are observed in part. In their scenarios, each unobserved entry "
                "borrows from another of its own rows, which weakens the correlations."
            )

    def appended(self, history: History) -> Self:
        """A copy with these later decisions too. Where only one side has weights, the other's are one."""
        seen = history.seen_outcomes
        parts = [(self._cell_weights, self.seen.shape), (_cell_weights(history), seen.shape)]
        weights = None
        if any(own is not None for own, _ in parts):
            weights = np.vstack([np.ones(shape) if own is None else own for own, shape in parts])
        later = copy(self)
        later._set(np.vstack([self.seen, seen]), weights)
        return later

    def filled(self, values: np.ndarray) -> np.ndarray:
        return values if self._donors is None else np.take_along_axis(values, self._donors, axis=0)


def _cell_weights(history: History) -> Floats | None:
    return None if history.weights is None else history.outcome_weights


def _decision_weights(cells: Floats, seen: Booleans) -> Floats:
    """The mean over the observed entries, of which one with large weights counts for no more than another."""
    largest = cells.max(axis=1)
    if ((cells == largest[:, None]) | ~seen).all():
        return largest
    typical = cells.sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
    relative = np.divide(cells, typical, out=np.zeros_like(cells), where=typical > 0)
    return relative.sum(axis=1) / seen.sum(axis=1)


def donors(seen: Booleans, weights: Floats | None = None) -> Integers:
    """For each cell, its own row if observed. The others take the entry's observed rows evenly, by weight."""
    found = np.repeat(np.arange(len(seen))[:, None], seen.shape[1], axis=1)
    for entry in np.flatnonzero(~seen.all(axis=0) & seen.any(axis=0)):
        own = seen[:, entry]
        # Each entry has its own order, or entries that are missing together would seem to move together.
        rng = np.random.default_rng(entry)
        rows = rng.permutation(np.flatnonzero(own))
        count = len(own) - len(rows)
        if weights is not None:
            ends = np.cumsum(weights[rows, entry])
            rows = rng.permutation(rows[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])])
        found[~own, entry] = np.resize(rows, count)
    return found


def differing_columns(table: pd.DataFrame, series: Keys) -> list[Hashable]:
    """The features that differ between the series of a date."""
    features = table.drop(columns=series.names)
    codes = ((name, pd.factorize(column)[0].reshape(-1, series.size)) for name, column in features.items())
    return [name for name, own in codes if (own != own[:, :1]).any()]


def shared_features(
    table: pd.DataFrame, series: Keys, name: str, averaged: Collection[Hashable] = ()
) -> pd.DataFrame:
    """A row for each date, for the forecaster `name`: what its series share, and the means of `averaged`."""
    if differing := differing_columns(table.drop(columns=list(averaged)), series):
        raise InputError(
            f"{name} takes one row of features for each date, but {listing(map(repr, differing))} differs "
            "between the series of a date.",
            hint="Drop it or give each date one value, or use Residuals.",
        )
    shared = table.drop(columns=series.names).iloc[:: series.size].copy()
    date = np.arange(len(table)) // series.size
    for column in averaged:
        shared[column] = table[column].astype(float).groupby(date).mean().to_numpy()
    return shared
