"""How the built-in forecasters learn from a long table, or from rows that are observed only in part."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Integers, listing
from leopt.data.history import History
from leopt.data.keys import Keys


def _partly_observed(history: History) -> str:
    return f"{np.sum(~history.is_whole):,} of {len(history):,} {history.unit}s"


def whole_decisions(history: History, name: str) -> tuple[History, list[str]]:
    """The decisions that are observed in full, for the forecaster `name`, and a note if there are others."""
    if history.is_whole.all():
        return history, []
    some = _partly_observed(history)
    if history.is_whole.sum() < 2:
        raise InputError(
            f"This {name} learns only from whole rows, but {some} are observed in part.",
            hint="Empirical, GivenForecast, and Residuals without normal=, outliers= or a splitter use "
            "single cells.",
        )
    note = f"{some} of the history are observed in part, and this {name} left them out."
    return history.take(np.flatnonzero(history.is_whole)), [note]


class Borrowing:
    """Fills each unobserved cell of a table with a row per decision from another row of its entry."""

    def __init__(self, history: History) -> None:
        self._donors = None
        self.notes: list[str] = []
        if not history.is_whole.all():
            self._donors = _donors(history.seen_outcomes)
            self.notes.append(
                f"{_partly_observed(history)} of the history are observed in part. In their scenarios, each "
                "unobserved entry borrows from another of its own rows, which weakens the correlations."
            )

    def filled(self, values: np.ndarray) -> np.ndarray:
        return values if self._donors is None else np.take_along_axis(values, self._donors, axis=0)


def _donors(seen: Booleans) -> Integers:
    """For each cell, its own row if observed. The others take the entry's observed rows evenly."""
    donors = np.repeat(np.arange(len(seen))[:, None], seen.shape[1], axis=1)
    for entry, own in enumerate(seen.T):
        # Each entry has its own order, or entries that are missing together would seem to move together.
        rows = np.random.default_rng(entry).permutation(np.flatnonzero(own))
        donors[~own, entry] = np.resize(rows, len(own) - len(rows))
    return donors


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
