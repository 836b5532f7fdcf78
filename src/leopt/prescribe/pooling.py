"""A regressor whose rows are whole decisions, so that no fold can split a date."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin

from leopt.core import Booleans, Floats, InputError, Integers, listing
from leopt.learn.regression import fit_regressor, predict

POOLINGS = ("pooled", "scaled", "per_series")


@dataclass(frozen=True, eq=False)
class _Bundle:
    """One decision: its `s` rows of a table, and which of their `(s, m)` targets were observed."""

    table: pd.DataFrame
    rows: Integers
    seen: Booleans | None


def bundled(table: pd.DataFrame, series: int, seen: Booleans | None = None) -> pd.DataFrame:
    """A row for each `series` rows of `table`, for `SeriesRegressor`. `seen` is `(n, m * series)`."""
    rows = np.arange(len(table)).reshape(-1, series)
    masks = [None] * len(rows) if seen is None else list(_by_series(seen, series))
    bundles = [_Bundle(table, own, mask) for own, mask in zip(rows, masks, strict=True)]
    return pd.DataFrame({"rows": pd.array(bundles, object)}, table.index[::series])


def _by_series(values: np.ndarray, series: int) -> np.ndarray:
    """From `(n, m * s)` in the order of ξ to `(n, s, m)`."""
    return values.reshape(len(values), -1, series).transpose(0, 2, 1)


class SeriesRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Fits `regressor` to the observed cells of `bundled` rows: once for all series, or once for each.

    `pooling="scaled"` divides each series by its mean size first. `names` are those of the entries of ξ.
    Fitting sets `regressors_`, with an item for each series or one for all, times each target that has a
    mask of its own.
    """

    def __init__(self, regressor: Any, pooling: str, names: tuple[str, ...], seed: int = 0) -> None:
        self.regressor, self.pooling, self.names, self.seed = regressor, pooling, names, seed

    def fit(self, X: pd.DataFrame, Y: Floats) -> Self:
        table, rows, seen = self._unbundled(X)
        targets = _by_series(Y, rows.shape[1])
        counts = seen.sum(axis=0)
        self._together = bool((seen == seen[..., :1]).all())
        self._unit = np.ones(counts.shape)
        if self.pooling == "scaled":
            sizes = (np.abs(targets) * seen).sum(axis=0) / np.maximum(counts, 1)
            self._unit = np.where(sizes > 0, sizes, sizes.mean(axis=0))
        scaled = targets / np.where(self._unit > 0, self._unit, 1)
        self.regressors_ = []
        for series, columns in self._groups():
            used = seen[:, series, columns][..., 0]
            if not used.any():
                names = _by_series(np.array([self.names]), rows.shape[1])[0, series, columns]
                raise InputError(
                    f"{listing(names.ravel())} is observed in only one fold of the history, so its errors "
                    "cannot be measured out of sample. Use more folds (cv=), or pool it with other series."
                )
            part = table.iloc[rows[:, series][used]]
            self.regressors_.append(
                fit_regressor(self.regressor, part, scaled[:, series, columns][used], self.seed)
            )
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        table, rows, seen = self._unbundled(X)
        forecasts = np.zeros(seen.shape)
        for (series, columns), fitted in zip(self._groups(), self.regressors_, strict=True):
            # An unobserved row may lack features. Its forecast is never used.
            if (used := seen[:, series, columns][..., 0]).any():
                found = predict(fitted, table.iloc[rows[:, series][used]])
                forecasts[:, series, columns] = found.mean(axis=0)
                forecasts[:, series, columns][used] = found
        return (forecasts * self._unit).transpose(0, 2, 1).reshape(len(X), -1)

    def _groups(self) -> Iterator[tuple[slice, slice]]:
        """The series and the targets of each fit."""
        apart = self.pooling == "per_series", not self._together
        series, targets = (
            [slice(i, i + 1) for i in range(count)] if split else [slice(None)]
            for count, split in zip(self._unit.shape, apart, strict=True)
        )
        return ((one, other) for one in series for other in targets)

    def _unbundled(self, X: pd.DataFrame) -> tuple[pd.DataFrame, Integers, Booleans]:
        bundles = X["rows"].tolist()
        rows = np.stack([bundle.rows for bundle in bundles])
        whole = np.ones((rows.shape[1], len(self.names) // rows.shape[1]), bool)
        return bundles[0].table, rows, np.stack([whole if one.seen is None else one.seen for one in bundles])
