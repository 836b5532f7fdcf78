"""The outcomes of past rows that resemble the new one (Bertsimas and Kallus)."""

from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeRegressor

from leopt.core import Floats, InputError, Scenarios, listing
from leopt.core.arguments import check_choice, check_seed
from leopt.data.features import holds_numbers
from leopt.data.history import History
from leopt.forecast.base import Forecaster, Tags
from leopt.forecast.date_folds import folds_by_date
from leopt.forecast.describing import regressor_in_words
from leopt.forecast.local_weights.coordinates import Coordinates, seeded_preprocessing
from leopt.forecast.local_weights.neighbourhoods import (
    KERNELS,
    GivenNeighbours,
    Kernel,
    Leaves,
    Nearest,
    Neighbours,
    Rule,
    ValidationSet,
)
from leopt.forecast.misfit import MIN_ROWS, PastErrors, spread_out
from leopt.forecast.panel import differing_columns, shared_features
from leopt.forecast.regression.failures import explained
from leopt.forecast.regression.fitting import seeded_clone
from leopt.forecast.regression.folds import FOLDS, Sample, without_positions
from leopt.forecast.tabular import TabularForecaster

METHODS = ("knn", "kernel", "tree", "forest")
MAX_HELD_OUT = 2000  # rows that score each size: more would make tuning quadratic in the history
WATCHED_ROWS = 120  # that are forecast to look for drift: a round figure that bounds the time

_TREES = (DecisionTreeRegressor, RandomForestRegressor, ExtraTreesRegressor)
_SIZES = {Nearest: "k", GivenNeighbours: "k", Kernel: "bandwidth", Leaves: "leaf_size"}


class LocalWeights(TabularForecaster):
    """The scenarios are rows of `Y`, weighted by how much their features resemble the new row's.

    It is the method of Bertsimas and Kallus, with three departures. Rows that tie for the last of the `k`
    places share them, so the order of rows never decides. A kernel that would reach fewer than five rows
    widens to the five nearest. Targets are standardized for tuning and for the built-in trees, so that their
    units do not matter.

    Row weights multiply the neighbours' own, which are found and tuned without them. `append` adds the later
    rows as neighbours, and trees keep their splits. On a long table it weighs whole dates: a number that
    differs between a date's series is averaged, with a note, and such a category is refused. A decision would
    move the weights, so the values of `controls` are tried one by one.

    Args:
        method: How rows are weighed.

            - `"knn"` (kNN-SAA): equally, the `k` nearest.
            - `"kernel"`: less with distance, over the `bandwidth`.
            - `"tree"`: equally, those in the same leaf.
            - `"forest"`: as by a tree, averaged over 100 that try a third of the features at each split.
            - A `KNeighborsRegressor`, `DecisionTreeRegressor`, `RandomForestRegressor` or
              `ExtraTreesRegressor`, alone or ending a pipeline: likewise, with its own settings. Its leaf
              size is tuned if nothing limits its trees' growth.
        k: The number of neighbours. None tries each from `n^0.1` to `n^0.9`. A range from `k` neighbours
            holds at most `(k - 1) / (k + 1)` of new outcomes, so a far quantile needs a large `k`.
        bandwidth: The kernel's reach, in standard deviations. None tries 20, from the nearest row to beyond
            the farthest.
        leaf_size: The fewest rows in a leaf. None tries 5, 10, 20 and so on, for a forest with 20 trees.
        kernel: `"epanechnikov"`, `"tricubic"`, `"naive"` or `"gaussian"`, which ends at four bandwidths.
        preprocessing: A scikit-learn transformer or `"passthrough"`, which is fitted inside each fold, as a
            pipeline's earlier steps are. By default numbers, dates and durations are standardized. Text is
            one-hot encoded, where values that occur once or are rarer than the 199 commonest count as one,
            and text that names the rows is dropped. A missing number becomes its column's mean, with a flag,
            and missing text a category.
        cv: A number of folds or a splitter, as for `Residuals`. Tuning keeps the size with the least
            prediction error, on at most 2,000 held-out rows.
        seed: Shuffles the folds and stands in for each unset `random_state`.

    Attributes:
        k_: The size that was used, as are `bandwidth_` and `leaf_size_`. Two of the three are None.

    Raises:
        InputError: In `fit`, for a size that does not apply to the method, or a `k` above the number of rows.
    """

    def __init__(
        self,
        method: Any = "knn",
        *,
        k: int | None = None,
        bandwidth: float | None = None,
        leaf_size: int | None = None,
        kernel: str = "epanechnikov",
        preprocessing: Any = None,
        cv: Any = FOLDS,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.k = k
        self.bandwidth = bandwidth
        self.leaf_size = leaf_size
        self.kernel = kernel
        self.preprocessing = preprocessing
        self.cv = cv
        self.seed = seed

    def describe(self) -> str:
        judges = {"knn": "nearest neighbours", "kernel": "distance", "tree": "a decision tree"}
        judges["forest"] = "a random forest"
        judge = judges.get(self.method) if isinstance(self.method, str) else regressor_in_words(self.method)
        return f"Plans for the outcomes of similar occasions in the past, found by {judge}."

    @property
    def tags(self) -> Tags:
        return Tags(
            takes_history=True,
            uses_weights=True,
            why_no_controls="its scenarios are past outcomes, and the controls would move their weights, "
            "which makes the problem non-convex",
        )

    def for_subsets(self) -> Forecaster:
        return super().for_subsets().set_params(cv=without_positions(self.cv))

    def _by_date(self, table: pd.DataFrame) -> pd.DataFrame:
        if self._series is None:
            return table
        return shared_features(table, self._series, type(self).__name__, self._averaged)

    def _fit(self, table: pd.DataFrame, history: History) -> None:
        differing = differing_columns(table, history.series) if history.series else []
        self._averaged = [name for name in differing if holds_numbers(table[name])]
        if self._averaged:
            names = listing(map(repr, self._averaged))
            self._notes.append(f"Dates are compared on the mean over the series of {names}.")
        table = self._by_date(table)
        targets = history.outcomes
        cv = folds_by_date(self.cv, history)
        method, preprocessing = self._parts()
        rule = self._rule(method)
        name = _SIZES[type(rule)]
        size = self._given_size(name, method, len(table))
        # So that no target counts for more because of its units.
        scaled = (targets - targets.mean(axis=0)) / np.where(np.ptp(targets, axis=0), targets.std(axis=0), 1)
        self.coordinates_ = Coordinates(seeded_preprocessing(preprocessing, self.seed), table, targets)
        points = self.coordinates_.training
        if size is None and isinstance(rule, Rule):
            sizes = rule.sizes(points)
            folds = list(self._folds(cv, preprocessing, table, targets, scaled))
            with explained(table):
                errors = rule.errors(sizes, folds)
            size = sizes[np.flatnonzero(errors <= errors.min() * (1 + 1e-9))[-1]].item()
        with explained(table):
            rule.fit(size, points, scaled if isinstance(method, str) else targets)
        self.k_ = size if name == "k" else None
        self.bandwidth_ = size if name == "bandwidth" else None
        self.leaf_size_ = size if name == "leaf_size" else None
        self.rule_ = rule
        self.targets_ = targets
        self.index_ = table.index
        if history.is_ordered and len(points) >= MIN_ROWS:
            self._watch_errors(history, points)

    def _append(self, table: pd.DataFrame, history: History) -> None:
        table = self._by_date(table)
        points = self.coordinates_(table)
        self.rule_ = self.rule_.appended(points)
        self.targets_ = np.vstack([self.targets_, history.outcomes])
        self.index_ = self.index_.append(table.index)
        if self._past:
            self._watch_errors(history, points)

    def _watch_errors(self, history: History, points: Floats) -> None:
        """Of some of the latest rows, each against its neighbours but itself."""
        first = len(self.targets_) - len(points)
        some = spread_out(len(points), WATCHED_ROWS * len(points) // len(self.targets_) or 1)
        errors = np.full((len(some), self.targets_.shape[1]), np.nan)
        for error, row, (rows, weights) in zip(errors, first + some, self._around(points[some]), strict=True):
            others = weights * (rows != row)
            if others.any():
                error[:] = self.targets_[row] - others @ self.targets_[rows] / others.sum()
        self._watch(PastErrors.of(history, errors, some, has_spread=False))

    def _around(self, points: Floats) -> Iterator[Neighbours]:
        """Each point's neighbours, with their own weights counted in."""
        own = self._borrowing.weights
        found = self.rule_.around(points)
        return found if own is None else ((rows, weights * own[rows]) for rows, weights in found)

    def _distributions(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return (
            Scenarios(self.targets_[rows], weights, exact=False, columns=self.target_names_)
            for rows, weights in self._around(self.coordinates_(self._by_date(table)))
        )

    def weights(self, x: Any) -> pd.Series:
        """The rows of history behind one decision's scenarios.

        Args:
            x: One row of features, or one date's rows of a long table.

        Returns:
            Their weights by row label, the largest first. They sum to one.

        Raises:
            InputError: If `x` is more than one decision, or lacks a feature.
        """
        rows, weights = next(self._around(self.coordinates_(self._by_date(self._one_decision(x)))))
        order = np.lexsort((rows, -weights))
        return pd.Series(weights[order] / weights.sum(), self.index_[rows[order]], name="weight")

    def _parts(self) -> tuple[Any, Any]:
        """The method, and the preprocessing before it."""
        if not isinstance(self.method, Pipeline):
            return self.method, self.preprocessing
        if self.preprocessing is not None:
            raise InputError("method is a pipeline, so put the preprocessing inside it.")
        return self.method[-1], self.method[:-1] if len(self.method) > 1 else "passthrough"

    def _rule(self, method: Any) -> Rule | GivenNeighbours:
        check_seed(self.seed)
        if isinstance(method, KNeighborsRegressor):
            return GivenNeighbours(seeded_clone(method, self.seed))
        if isinstance(method, _TREES):
            return Leaves(seeded_clone(method, self.seed))
        if not isinstance(method, str) or method not in METHODS:
            raise InputError(
                f"method must be one of {listing(map(repr, METHODS))}, or a KNeighborsRegressor, "
                f"{listing(kind.__name__ for kind in _TREES)} or a pipeline that ends in one, not "
                f"{method!r}. For any other regressor, use Residuals(regressor)."
            )
        check_choice("kernel", self.kernel, KERNELS)
        if method in ("knn", "kernel"):
            return Nearest() if method == "knn" else Kernel(self.kernel)
        model = DecisionTreeRegressor() if method == "tree" else RandomForestRegressor(max_features=1 / 3)
        return Leaves(seeded_clone(model, self.seed))

    def _given_size(self, name: str, method: Any, rows: int) -> Any:
        """The `k`, `bandwidth` or `leaf_size` that the user has set, here or in an estimator."""
        for other in set(_SIZES.values()) - {name}:
            if getattr(self, other) is not None:
                raise InputError(f"{other} does not apply to method={method!r}, which takes {name}.")
        size = getattr(self, name)
        if size is None and isinstance(method, _TREES):
            limits = (method.max_depth, method.max_leaf_nodes, method.ccp_alpha, method.min_impurity_decrease)
            unlimited = not any(limits) and (method.min_samples_leaf, method.min_samples_split) == (1, 2)
            return None if unlimited else method.min_samples_leaf  # a leaf of one row is a point forecast
        if size is None and (size := getattr(method, "n_neighbors", None)) is None:
            return None
        kind, noun = (Real, "number") if name == "bandwidth" else (Integral, "whole number")
        if not isinstance(size, kind) or not 0 < float(size) < np.inf:
            raise InputError(f"{name} must be a positive {noun}, or None to tune it, not {size!r}.")
        if name == "k" and float(size) > rows:
            raise InputError(f"k is {size:,}, but the history has only {rows:,} rows.")
        return size

    def _folds(
        self, cv: Any, preprocessing: Any, table: pd.DataFrame, targets: Floats, scaled: Floats
    ) -> Iterator[ValidationSet]:
        splits = Sample.of(table, targets, cv).folds(self.seed)
        if isinstance(cv, Integral):  # one large fold holds enough rows, and saves the other fits
            splits = splits[: MAX_HELD_OUT // len(splits[0][1]) + 1]
        rng = np.random.default_rng(self.seed)
        for train, test in splits:
            test = rng.permutation(test)[: max(1, MAX_HELD_OUT // len(splits))]
            own = seeded_preprocessing(preprocessing, self.seed, for_fold=True)
            coordinates = Coordinates(own, table.iloc[train], targets[train])
            yield coordinates.training, scaled[train], coordinates(table.iloc[test]), scaled[test]
