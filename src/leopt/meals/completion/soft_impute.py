"""`SoftImpute`: matrix completion as a scikit-learn transformer."""

import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import pairwise
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from leopt.core import Floats, InputError, listing
from leopt.core.arguments import check_choice, check_seed, check_switch, whole_number
from leopt.data.containers import as_pandas
from leopt.forecast.base import require_fit
from leopt.meals.completion.choose_penalty import affordable_rank, choose_penalty
from leopt.meals.completion.entries import Entries, read_entries
from leopt.meals.completion.nuclear import LowRank, NuclearNormProblem

_MAX_CELLS = 250_000_000  # 2 GB
# A small penalty is slow from a cold start, so larger ones are solved first: few of them, and roughly.
_WARM_UP_DIVISORS = 3.0 ** np.arange(1, 15)
_WARM_UP_GAP = 0.1


class SoftImpute(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Matrix completion: fills the gaps of a matrix of users by items. It is a scikit-learn transformer.

    A rating is `mean + a[user] + b[item] + Z[user, item]`. Together, these minimize

        ½ Σ (observed - fitted)² + penalty ‖Z‖* + ½ k₁ ‖a‖² + ½ k₂ ‖b‖²

    where the nuclear norm `‖Z‖*` is the sum of the singular values. `k₁` and `k₂` are estimated first, as
    ratios of the noise's variance to the offsets'.

    Args:
        penalty: A positive number, or `"auto"`. That holds out a tenth of the entries, or up to five tenths
            in turn for a small matrix. It lowers the penalty a quarter at a time from the one that makes `Z`
            zero, until the held-out error turns upward, and then refits on all entries.
        offsets: Whether to fit the mean and the offsets. Without them, this is equation 1 of Deng, Liu and
            Sen, and a new user or item gets zero.
        long: The columns `(user, item, rating)`, if `X` is a table with a row per rating.
        duplicates: What two ratings of one item by one user give: `"error"`, `"mean"` or `"last"`. SciPy has
            already added them up in a CSR or CSC matrix.
        max_rank: A cap on the rank of `Z`. Where it binds, `gap_` stays open. To bound memory, `"auto"` caps
            an unset one at the number of entries (at least ten million) over the number of users and items,
            or at 50 if that is more, and warns if this holds the result back.
        tolerance: The relative duality gap at which to stop. The objective is usually far closer than that.
        max_iter: The most iterations of each solve. Stopping short warns.
        seed: Of the held-out entries and the starting directions.

    Attributes:
        users_: The users' labels, or their positions for input without labels.
        items_: The same for the items.
        mean_: The overall mean.
        user_offsets_: `a`, in the order of `users_`.
        item_offsets_: `b`, in the order of `items_`.
        user_factors_: Orthonormal columns, `(users, rank_)`.
        item_factors_: Orthonormal columns, `(items, rank_)`.
        singular_values_: The weights of those columns in `Z`.
        rank_: Their number.
        penalty_: The penalty that was used.
        offset_penalties_: `k₁` and `k₂`.
        objective_: The value above, at the fit.
        gap_: Its relative duality gap.
        n_iter_: The iterations of the last solve.
        path_: With `"auto"`, each `penalty` that was tried, with its `rank` and held-out `rmse`.

    Raises:
        InputError: From `fit`, for an argument that is out of range.
    """

    def __init__(
        self,
        penalty: float | str = "auto",
        *,
        offsets: bool = True,
        long: Sequence[Any] | None = None,
        duplicates: str = "error",
        max_rank: int | None = None,
        tolerance: float = 1e-3,
        max_iter: int = 2000,
        seed: int = 0,
    ) -> None:
        self.penalty = penalty
        self.offsets = offsets
        self.long = long
        self.duplicates = duplicates
        self.max_rank = max_rank
        self.tolerance = tolerance
        self.max_iter = max_iter
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from the observed entries, without ever forming the dense matrix.

        Args:
            X: An array, masked array or DataFrame, where NaN or a mask is a gap; a SciPy sparse matrix, where
                every stored entry is observed, zeros included; or, with `long`, a row per rating.
            y: Ignored.

        Returns:
            This model, fitted.

        Raises:
            InputError: If `X` has no observed entry, holds anything but numbers, or repeats a rating.
        """
        return self._fit(X, self._entries(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, and then `transform` the same `X`."""
        entries = self._entries(X)
        _check_size(*entries.matrix.shape)
        return self._fit(X, entries).transform(X)

    def transform(self, X: Any) -> Any:
        """Fill the gaps of any rows. They may be new users, since each is fitted to its own entries.

        Args:
            X: Ratings of the fitted items, in a form that `fit` takes.

        Returns:
            The dense `(users, items)` matrix, with observed entries unchanged. A DataFrame gives a DataFrame,
            with its columns in the fitted order.

        Raises:
            InputError: If the columns are not the fitted ones, or the result would pass 250 million entries.
        """
        require_fit(self, "items_")
        entries = self._entries(X)
        _check_size(len(entries.users), len(self.items_))
        basis = self._basis()
        usual = self.mean_ + self.item_offsets_
        filled = np.tile(usual, (len(entries.users), 1))
        for row, (items, values, fit) in zip(filled, self._regressions(X, entries, basis), strict=True):
            row += basis @ (fit @ (values - usual[items]))
            row[items] = values
        if not isinstance(X, pd.DataFrame):
            return filled
        return pd.DataFrame(
            filled, entries.users, self.items_ if self._is_labelled else X.columns, copy=False
        )

    def predict_pairs(self, users: Any, items: Any) -> Floats:
        """The model's rating for each pair of a user and an item.

        A new user gets the item's mean, a new item gets the user's mean, and both new get the overall mean.
        Means of few ratings are shrunk toward the overall one.

        Args:
            users: Labels, or positions for input without labels.
            items: The same for the items. The two broadcast.

        Returns:
            The ratings, in the broadcast shape. They are not clipped to a scale.

        Raises:
            InputError: If the shapes do not broadcast, or the labels are text for numbers or the reverse.
        """
        require_fit(self, "items_")
        rows = _positions(self.users_, users, "user")
        columns = _positions(self.items_, items, "item")
        try:
            rows, columns = np.broadcast_arrays(rows, columns)
        except ValueError:
            raise InputError(
                f"Cannot pair users of shape {rows.shape} with items of shape {columns.shape}."
            ) from None
        matrix = LowRank(self.user_factors_, self.singular_values_, self.item_factors_)
        taste = matrix.at(rows.ravel(), columns.ravel()).reshape(rows.shape)
        offsets = self.user_offsets_[rows] * (rows >= 0) + self.item_offsets_[columns] * (columns >= 0)
        return self.mean_ + offsets + taste * ((rows >= 0) & (columns >= 0))

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the root mean squared error of `predict_pairs`, so that higher is better.

        Args:
            X: The ratings to predict. In a matrix of new users, as `GridSearchCV` makes, each entry is
                predicted from the rest of its row. An array with as many rows as the fitted one is taken to
                hold the same users, so split arrays into three folds or more.
            y: Ignored.

        Returns:
            The score, in the ratings' unit.

        Raises:
            InputError: If `X` has no observed entry, or its columns are not the fitted ones.
        """
        require_fit(self, "items_")
        entries = _not_empty(self._entries(X))
        matrix, users, items = entries
        by_label = self._is_labelled and isinstance(X, pd.DataFrame)
        are_new = not users.isin(self.users_).any() if by_label else len(users) != len(self.users_)
        if self.long is None and are_new:
            errors = np.concatenate([*self._left_out_errors(X, entries)])
        else:
            if not by_label:
                users = self.users_
                items = self.items_[self._item_positions(X, items)]
            errors = self.predict_pairs(users[matrix.row], items[matrix.col]) - matrix.data
        return -math.sqrt(np.mean(errors**2))

    def _basis(self) -> Floats:
        """At the optimum, a user's offset and factors are a ridge regression on these columns."""
        offset = np.full(len(self.items_), self.offset_penalties_[0] ** -0.5)
        return np.column_stack([offset, self.item_factors_ * np.sqrt(self.singular_values_ / self.penalty_)])

    def _regressions(self, X: Any, entries: Entries, basis: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        """For each row: its fitted items, their ratings, and the map from those to its coefficients."""
        stored = entries.matrix.tocsr()
        item_of = self._item_positions(X, entries.items)
        for start, end in pairwise(stored.indptr):
            items = item_of[stored.indices[start:end]]
            values = stored.data[start:end]
            own = basis[items[items >= 0]]
            yield items[items >= 0], values[items >= 0], _ridge_map(own)

    def _left_out_errors(self, X: Any, entries: Entries) -> Iterator[Floats]:
        basis = self._basis()
        for items, values, fit in self._regressions(X, entries, basis):
            own = basis[items]
            deviations = values - self.mean_ - self.item_offsets_[items]
            yield (deviations - own @ (fit @ deviations)) / (1 - np.vecdot(own, fit.T))

    def _entries(self, X: Any) -> Entries:
        check_choice("duplicates", self.duplicates, ("error", "mean", "last"))
        return read_entries(X if self.long is None else as_pandas(X), self.long, self.duplicates)

    def _check_arguments(self) -> None:
        if str(self.penalty) != "auto" and not _is_positive(self.penalty):
            raise InputError(f"penalty must be 'auto' or a positive number, not {self.penalty!r}.")
        if not _is_positive(self.tolerance):
            raise InputError(f"tolerance must be a positive number, not {self.tolerance!r}.")
        if self.max_rank is not None:
            whole_number("max_rank", self.max_rank, 1)
        whole_number("max_iter", self.max_iter, 1)
        check_switch("offsets", self.offsets)
        check_seed(self.seed)

    def _fit(self, X: Any, entries: Entries) -> Self:
        self._check_arguments()
        observed, users, items = _not_empty(entries)
        if self.long is None and "rating" in items and observed.nnz == len(users) * len(items):
            warnings.warn(
                "X has no gaps. If it has a row per rating, name its columns with long=.", stacklevel=3
            )
        rng = np.random.default_rng(self.seed)
        problem, self.penalty_, self.path_ = self._warm_start(observed, rng)
        found = problem.solve(self.penalty_, self.tolerance, self.max_iter)
        self.user_factors_, self.singular_values_, self.item_factors_ = found.matrix
        self.mean_ = problem.offsets.mean
        self.offset_penalties_ = tuple(problem.offsets.priors)
        self.user_offsets_, self.item_offsets_ = (side.offsets for side in problem.offsets.sides)
        self.objective_ = found.objective
        self.gap_ = found.gap
        self.n_iter_ = found.iterations
        self.users_ = users
        self.items_ = items
        self.rank_ = len(self.singular_values_)
        self.n_features_in_ = len(items)
        self._is_labelled = isinstance(X, pd.DataFrame)
        self.__dict__.pop("feature_names_in_", None)
        if items.inferred_type == "string":
            self.feature_names_in_ = items.to_numpy(object)
        if self.gap_ > self.tolerance and self.rank_ != self.max_rank:
            message = f"SoftImpute stopped at rank {self.rank_} with a gap of {self.gap_:.2g}. "
            message += "Raise max_iter." if self.n_iter_ == self.max_iter else "Set a higher max_rank."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    def _warm_start(self, observed: Any, rng: np.random.Generator) -> tuple[NuclearNormProblem, float, Any]:
        """The problem at a point near its solution, its penalty, and the path that chose it."""
        if self.penalty == "auto" and observed.nnz > 1:
            most = self.max_rank or affordable_rank(observed)
            penalty, start, path = choose_penalty(observed, self.offsets, most, self.max_iter, rng)
            problem = NuclearNormProblem(observed, self.offsets, most, rng)
            penalty = penalty or problem.largest_penalty()
            problem.start_from(start)
            return problem, penalty, path
        problem = NuclearNormProblem(observed, self.offsets, self.max_rank, rng)
        largest = problem.largest_penalty()
        penalty = largest if self.penalty == "auto" else float(self.penalty)
        for larger in largest / _WARM_UP_DIVISORS:
            if larger > 2 * penalty:
                problem.solve(larger, _WARM_UP_GAP, self.max_iter, prove=False)
        return problem, penalty, None

    def _item_positions(self, X: Any, items: pd.Index) -> Any:
        """Where these columns stand among the fitted items. Only a long table may hold new ones, at -1."""
        if self.long is not None:
            return self.items_.get_indexer(items)
        if len(items) != len(self.items_):
            raise InputError(f"X has {len(items)} columns, but SoftImpute was fitted on {len(self.items_)}.")
        if not (self._is_labelled and isinstance(X, pd.DataFrame)) or items.equals(self.items_):
            return np.arange(len(items))
        if len(unknown := items.difference(self.items_, sort=False)):
            raise InputError(f"X has columns that SoftImpute was not fitted on: {listing(unknown)}.")
        return _positions(self.items_, items, "item")


def _ridge_map(features: Floats) -> np.ndarray:
    """From targets to the coefficients of a ridge regression, by the smaller of its two linear systems."""
    rows, columns = features.shape
    if rows < columns:
        return np.linalg.solve(features @ features.T + np.eye(rows), features).T
    return np.linalg.solve(features.T @ features + np.eye(columns), features.T)


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


def _not_empty(entries: Entries) -> Entries:
    if not entries.matrix.nnz:
        raise InputError("X has no observed entries.")
    return entries


def _check_size(users: int, items: int) -> None:
    if users * items > _MAX_CELLS:
        raise InputError(
            f"The filled matrix would be {users:,} by {items:,}, past the limit of {_MAX_CELLS:,} entries. "
            "Call fit, then predict_pairs(users, items) or transform on fewer rows."
        )


def _positions(known: pd.Index, labels: Any, noun: str) -> Any:
    """Of the shape of `labels`, with -1 for an unknown one."""
    if not known.is_unique:
        raise InputError(f"More than one {noun} is labelled {known[known.duplicated()][0]}.")
    given = np.asarray(labels, None if hasattr(labels, "dtype") else object)
    asked = pd.Index(given.ravel()).infer_objects()
    if {asked.inferred_type, known.inferred_type} in ({"string", "integer"}, {"string", "floating"}):
        raise InputError(
            f"The {noun}s were fitted as {known.inferred_type} labels, so none matches {given.item(0)!r}."
        )
    return known.get_indexer(asked).reshape(given.shape)
