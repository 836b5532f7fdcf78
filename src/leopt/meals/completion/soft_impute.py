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
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from leopt.core import Floats, InputError, listing
from leopt.core.arguments import check_choice, check_seed, check_switch, whole_number
from leopt.meals.completion.choose_penalty import affordable_rank, choose_penalty
from leopt.meals.completion.entries import Entries, read_entries
from leopt.meals.completion.nuclear import LowRank, NuclearNormProblem

_MAX_CELLS = 250_000_000  # 2 GB
# A small penalty is slow from a cold start, so larger ones are solved first: few of them, and roughly.
_WARM_UP_DIVISORS = 3.0 ** np.arange(1, 15)
_WARM_UP_GAP = 0.1


class _NotFitted(InputError, NotFittedError):
    pass


class SoftImpute(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Completes a matrix of users by items as a mean, their offsets and a part of low rank.

    That part minimizes half its squared error on the observed entries plus `penalty` times its nuclear norm.
    `X` is an array or DataFrame with NaN, or a sparse matrix whose stored entries are the observed ones.

    Args:
        penalty: A positive number, or "auto" to choose it on held-out entries.
        offsets: Whether to fit the mean and the offsets.
        long: The columns `(user, item, rating)`, if `X` is a table with a row per rating.
        duplicates: What two ratings of one item by one user give: "error", "mean" or "last".
        max_rank: A cap on the rank.
        tolerance: The relative duality gap at which to stop.
        max_iter: The most iterations of each solve.
        seed: Of the held-out entries and the starting directions.

    Attributes:
        user_factors_: Orthonormal columns `(users, rank_)`, in the order of `users_`.
        item_factors_: Orthonormal columns `(items, rank_)`, in the order of `items_`.
        singular_values_: The weights of those columns.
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
        """Learn from the observed entries of `X`, without filling in the whole matrix."""
        return self._fit(X, self._entries(X))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The `(users, items)` matrix with its gaps filled. Observed entries stay as they are."""
        entries = self._entries(X)
        _check_size(*entries.matrix.shape)
        return self._fit(X, entries).transform(X)

    def transform(self, X: Any) -> Any:
        """Fill any rows, each from its own entries. A DataFrame gives one, in the fitted order of items."""
        self._require_fit()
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
        """The model's rating for each pair of labels, or of positions for input without labels.

        The two broadcast. An unknown user or item has no offset and no factors, which leaves the means.
        """
        self._require_fit()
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
        """Minus the root mean squared error on the observed entries of `X`.

        That is of `predict_pairs`, unless `X` is a matrix of new users, as in a split by rows. Then each
        entry is predicted from the others in its row. An array with another number of rows is taken for one.
        """
        self._require_fit()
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

    def _require_fit(self) -> None:
        if not hasattr(self, "items_"):
            raise _NotFitted("This SoftImpute is not fitted yet.", hint="Call fit first.")

    def _basis(self) -> Floats:
        """At the optimum, a user's offset and factors are a ridge regression on these columns."""
        offset = np.full(len(self.items_), self.offset_penalties_[0] ** -0.5)
        return np.column_stack([offset, self.item_factors_ * np.sqrt(self.singular_values_ / self.penalty_)])

    def _regressions(self, X: Any, entries: Entries, basis: Floats) -> Iterator[tuple[Any, Floats, Floats]]:
        """For each row: its fitted items, their ratings, and the map from those to its coefficients."""
        stored = entries.matrix.tocsr()
        item_of = self._item_positions(X, entries.items)
        ridge = np.eye(basis.shape[1])
        for start, end in pairwise(stored.indptr):
            items = item_of[stored.indices[start:end]]
            values = stored.data[start:end]
            own = basis[items[items >= 0]]
            yield items[items >= 0], values[items >= 0], np.linalg.solve(own.T @ own + ridge, own.T)

    def _left_out_errors(self, X: Any, entries: Entries) -> Iterator[Floats]:
        basis = self._basis()
        for items, values, fit in self._regressions(X, entries, basis):
            own = basis[items]
            deviations = values - self.mean_ - self.item_offsets_[items]
            yield (deviations - own @ (fit @ deviations)) / (1 - np.vecdot(own, fit.T))

    def _entries(self, X: Any) -> Entries:
        check_choice("duplicates", self.duplicates, ("error", "mean", "last"))
        return read_entries(X, self.long, self.duplicates)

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
