"""For each row of history, a fit that never saw it: by formula, by out-of-bag trees, or by refitting."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Floats, Integers
from leopt.forecast.regression.fitting import predict
from leopt.forecast.regression.folds import Fold, Sample
from leopt.forecast.regression.hat import Hat
from leopt.forecast.regression.pipelines import Design

MIN_SLACK = 1e-6  # a leverage nearer to one leaves too few digits in e / (1 - h)
NO_SLACK = 1e-12  # a leverage this near to one is one
BATCH_VALUES = 4_000_000  # 32 MB of floats at a time


class LeftOut(ABC):
    """The fits `f_-i`, for `m` rows of the training table."""

    kind: str
    rows: Integers
    """The rows' positions, in ascending order."""
    residuals: Floats
    """`y_i - f_-i(x_i)`, of shape `(m, k)`."""

    @abstractmethod
    def forecasts(self, table: pd.DataFrame) -> Iterator[Floats]:
        """For each new row `x`, every `f_-i(x)`, of shape `(m, k)`."""


def _from_each(
    models: list[Any], forecast: Callable[[Any, slice], Any], count: int, k: int
) -> Iterator[Floats]:
    """For each of `count` rows, all the models' forecasts, of shape `(models, k)`."""
    size = max(1, BATCH_VALUES // max(1, len(models) * k))
    for start in range(0, count, size):
        batch = np.empty((min(size, count - start), len(models), k))
        for i, model in enumerate(models):
            batch[:, i] = forecast(model, slice(start, start + size)).reshape(-1, k)
        yield from batch


class FoldFits(LeftOut):
    """A fit for each fold. `forecasts` needs `keep`, without which each fit is dropped once it is scored."""

    def __init__(
        self,
        fit: Callable[[Integers], Any],
        table: pd.DataFrame,
        targets: Floats,
        folds: Iterable[Fold],
        keep: bool,
    ) -> None:
        self._models: list[Any] = []
        tests = [np.zeros(0, np.int64)]
        errors = [targets[:0]]
        for train, test in folds:
            model = fit(train)
            tests.append(test)
            errors.append(targets[test] - predict(model, table.iloc[test]))
            if keep:
                self._models.append(model)
        order = np.argsort(np.concatenate(tests), kind="stable")
        sizes = [len(test) for test in tests[1:]]
        self.rows = np.concatenate(tests)[order]
        self.residuals = np.concatenate(errors)[order]
        self._fold = np.repeat(np.arange(len(sizes)), sizes)[order]
        self.kind = "cross_validated"

    def forecasts(self, table: pd.DataFrame) -> Iterator[Floats]:
        k = self.residuals.shape[1]
        found = _from_each(self._models, lambda model, rows: predict(model, table.iloc[rows]), len(table), k)
        return (by_fold[self._fold] for by_fold in found)


class OutOfBag(LeftOut):
    """The trees that did not draw the row, in one forest or one per target. NaN where all of them drew it."""

    kind = "out_of_bag"

    def __init__(self, designs: list[Design], targets: Floats) -> None:
        self._forests = [_Forest(design, len(targets)) for design in designs]
        self.rows = np.arange(len(targets))
        self.residuals = targets - np.hstack([forest.held_out() for forest in self._forests])

    def forecasts(self, table: pd.DataFrame) -> Iterator[Floats]:
        return map(np.hstack, zip(*(forest.forecasts(table) for forest in self._forests), strict=True))


class _Forest:
    def __init__(self, design: Design, count: int) -> None:
        self._design = design
        self._trees = design.last.estimators_
        self._k = design.last.n_outputs_
        self._missed = np.ones((len(self._trees), count), bool)
        for missed, drawn in zip(self._missed, design.last.estimators_samples_, strict=True):
            missed[drawn] = False

    def held_out(self) -> Floats:
        X = self._design.matrix().astype(np.float32)
        trees = self._missed.sum(axis=0)
        total = np.zeros((len(trees), self._k))
        for tree, missed in zip(self._trees, self._missed, strict=True):
            if len(rows := np.flatnonzero(missed)):
                total[rows] += tree.predict(X[rows]).reshape(len(rows), -1)
        return total / np.where(trees > 0, trees, np.nan)[:, None]

    def forecasts(self, table: pd.DataFrame) -> Iterator[Floats]:
        X = self._design.matrix(table).astype(np.float32)
        shares = self._missed / self._missed.sum(axis=0)
        found = _from_each(self._trees, lambda tree, rows: tree.predict(X[rows]), len(table), self._k)
        return (shares.T @ by_tree for by_tree in found)


class RankOne(LeftOut):
    """OLS and ridge without each row, from one decomposition.

    Leaving row `i` out is the same as replacing `y_i` by `f_-i(x_i)`. The fit is linear in `y`, so
    `f_-i(x) = f(x) - H(x, x_i) d_i`, with the hat matrix `H` and the residual `d_i = e_i / (1 - h_ii)`.
    A row's weight multiplies its column of `H`.
    Where that formula is not known to equal refitting, the residual is NaN until `fill` sets it.
    """

    kind = "jackknife"

    def __init__(self, fitted: Any, design: Design, sample: Sample, hat: Hat) -> None:
        targets = sample.targets
        self._weights = np.ones((len(targets), 1)) if sample.weights is None else sample.weights[:, None]
        self._fitted = fitted
        self._design = design
        self._hat = hat
        self.rows = np.arange(len(targets))
        self._refits: FoldFits | None = None
        errors = hat.errors
        slack = 1 - self._weights * hat.diagonal
        self.residuals = np.divide(errors, slack, out=np.full(targets.shape, np.nan), where=slack > MIN_SLACK)
        if not np.any(getattr(design.last, "alpha", 0.0)):
            alone = np.flatnonzero(np.abs(slack[:, 0]) < NO_SLACK)
            size = max(1, BATCH_VALUES // len(hat.coefficients))
            for start in range(0, len(alone), size):
                rows = alone[start : start + size]
                self.residuals[rows] = self._at_leverage_one(rows) / self._weights[rows]
        # scikit-learn drops small singular values and may stop iterating early: then its fit is another.
        drift = np.linalg.norm(targets - predict(fitted, sample.table) - errors, axis=0)
        if (drift > 1e-2 * np.linalg.norm(errors, axis=0) + 1e-9 * np.linalg.norm(targets, axis=0)).any():
            self.residuals[:] = np.nan

    def _at_leverage_one(self, rows: Integers) -> Floats:
        """Only this row fixes the coefficients along its pull, so the fit of least norm has none there.

        A refit scales its columns anew, which changes the norm unless the pull leaves those columns alone.
        """
        pull = self._hat.pulls(rows)
        length = (pull**2).sum(axis=1, keepdims=True)
        on_learned = pull[:, self._design.learned_columns()]
        is_exact = (on_learned**2).sum(axis=1, keepdims=True) < 1e-18 * length
        return pull @ self._hat.coefficients / np.where(is_exact, length, np.nan)

    def fill(self, refits: FoldFits) -> None:
        self._refits = refits
        self.residuals[refits.rows] = refits.residuals

    def forecasts(self, table: pd.DataFrame) -> Iterator[Floats]:
        refitted = self._refits.forecasts(table) if self._refits else iter(())
        influences = self._hat.influences(self._design.matrix(table))
        for forecast, influence in zip(predict(self._fitted, table), influences, strict=True):
            forecasts = forecast - self._weights * influence * self.residuals
            if self._refits:
                forecasts[self._refits.rows] = next(refitted)
            yield forecasts
