"""The table encoder and the default pipeline: categories, dates and gaps made fit for any regressor."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import get_tags

from leopt.core import InputError
from leopt.data.calendar import calendar_features, dates_of, part_of
from leopt.data.features import as_table, first_cell, holds_dates, holds_numbers, is_numeric, padded_codes
from leopt.data.times import are_dates, span

# Round figures, chosen by judgement.
FEW_CATEGORIES = 50  # so many may be groups however short the table, unless each row has its own
FEW_ROWS = 10  # in so few rows, even a true category need not repeat
MAX_CATEGORIES = 200  # keeps memory linear in the rows
MAX_DENSE_CATEGORIES = 1000  # the same, but a regressor's effects are worth more columns than distances are
SPARSE_BELOW = 0.01  # a denser matrix is at most a hundred times the table, and is fitted faster as it is
NUMERIC_SHARE = 0.9  # lets a column of measurements have a few stray words, which are then named


def default_pipeline(regressor: Any = None, calendar: str | Sequence[str] = "auto") -> Pipeline:
    """A regressor behind steps that take a table as it comes, with text, dates and missing values.

    - Text and categoricals are one-hot encoded. A missing value is a category, and a new category sets no
      column. Text that names the rows is dropped, and so are empty columns.
    - Numbers are standardized, except for trees, because `LinearRegression` drops a column that is a million
      times smaller than another. A missing number becomes its column's median, with an indicator. Numbers as
      Python objects count as numbers, and so does text of numbers with fractions. Text with a leading zero is
      a code, and so a category.
    - Dates and periods, in columns or in the index, become calendar features in the history's local time. So
      does text of dates, unless it has few enough values to be a category.

    If under 1% of the encoded matrix is nonzero, the regressor gets a sparse one. OLS and ridge then iterate,
    so their default `tol` is lowered to 1e-10. For a regressor that takes no sparse matrix, such as
    `HistGradientBoostingRegressor`, the categories of a column beyond its 999 commonest count as one.

    Args:
        regressor: Any scikit-learn regressor, by default OLS.
        calendar: A list of any of the categories `"hour"`, `"weekday"` and `"month"`, and the linear
            `"trend"`. `[]` is none. `"auto"` takes each category whose cycle the history covers, with a
            typical level at three or more times, unless a column already gives it under any name or spelling.
            It never adds a trend.

    Returns:
        An unfitted scikit-learn pipeline that ends in the regressor.

    Raises:
        InputError: When it is fitted, if the table gives no feature, or `calendar` asks for dates that it
            lacks.

    Examples:
        >>> import pandas as pd
        >>> X = pd.DataFrame({"sky": ["sun", "rain", "sun", "rain"]})
        >>> leopt.default_pipeline().fit(X, [30, 10, 34, 14]).predict(X[:2]).round()
        array([32., 12.])
    """
    regressor = LinearRegression() if regressor is None else regressor
    is_trees = type(regressor).__module__.startswith(("sklearn.tree", "sklearn.ensemble._forest"))
    is_estimator = hasattr(regressor, "__sklearn_tags__") and not isinstance(regressor, type)
    # Merging rare categories would lose the closed form of the jackknife, so sparsity comes first.
    takes_sparse = is_estimator and get_tags(regressor).input_tags.sparse
    encoder = table_encoder(
        calendar,
        standardize=not is_trees,
        sparse_below=SPARSE_BELOW if takes_sparse else 0.0,
        most_categories=None if takes_sparse else MAX_DENSE_CATEGORIES,
        strict=True,
    )
    return make_pipeline(*encoder.named_steps.values(), _converging(regressor))


def _converging(regressor: Any) -> Any:
    """On a sparse matrix OLS and ridge iterate, and their default `tol` stops short on rare categories."""
    if type(regressor) not in (LinearRegression, Ridge) or getattr(regressor, "solver", "auto") != "auto":
        return regressor
    is_default = hasattr(regressor, "tol") and regressor.tol == type(regressor)().tol
    return clone(regressor).set_params(tol=1e-10) if is_default else regressor


def table_encoder(
    calendar: str | Sequence[str] = (),
    *,
    standardize: bool = True,
    distances: bool = False,
    sparse_below: float = 0.0,
    most_categories: int | None = MAX_CATEGORIES,
    strict: bool = False,
) -> Pipeline:
    """An unfitted transformer from any table to numbers: the categories one-hot, then the numbers, filled in.

    Beyond `most_categories` in a column, the rarest count as one. For `distances` between rows, so do those
    that occur once, a gap's flag is not scaled up, and dates are numbers unless there is a `calendar`.
    The result is a sparse matrix if its share of nonzeros is below `sparse_below`.
    """
    one_hot = OneHotEncoder(
        handle_unknown="ignore", max_categories=most_categories, sparse_output=sparse_below > 0
    )
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    numbers = make_pipeline(imputer, StandardScaler()) if standardize else imputer
    if distances:
        one_hot.set_params(handle_unknown="infrequent_if_exist", min_frequency=2)
        numbers = make_pipeline(StandardScaler(), imputer.set_params(strategy="constant", fill_value=0))
    columns = make_column_transformer(
        (one_hot, make_column_selector(dtype_exclude="number")),
        (numbers, make_column_selector(dtype_include="number")),
        sparse_threshold=sparse_below,
    )
    # Whatever scikit-learn's `transform_output` says: these steps pass on pandas, then a matrix.
    columns.set_output(transform="default")
    return make_pipeline(ColumnTypes(calendar, distances and not calendar, strict), columns)


def calendar_of(estimator: Any) -> Any:
    """The `calendar` of the table encoder inside an estimator, or None if it has none."""
    steps = estimator.get_params().values() if isinstance(estimator, BaseEstimator) else ()
    return next((step.calendar for step in steps if isinstance(step, ColumnTypes)), None)


@dataclass(frozen=True)
class _Chosen:
    """A `calendar` that is settled: pairs of a column and a part."""

    pairs: tuple[tuple[Hashable, str], ...]


def keep_calendar(unfitted: Any, fitted: Any) -> None:
    """Change `unfitted` to read the calendar that `fitted` chose. A fold may be too short to choose it."""
    pairs = dict.fromkeys(pair for step in _fitted_encoders(fitted) for pair in step.calendar_)
    steps = [step for step in unfitted.get_params().values() if isinstance(step, ColumnTypes)]
    if pairs and len(steps) == 1:
        steps[0].set_params(calendar=_Chosen(tuple(pairs)), timeline=False)


def _fitted_encoders(fitted: Any) -> Iterator["ColumnTypes"]:
    if isinstance(fitted, ColumnTypes) and hasattr(fitted, "calendar_"):
        yield fitted
    elif isinstance(fitted, list | tuple):
        for part in fitted:
            yield from _fitted_encoders(part)
    elif isinstance(fitted, BaseEstimator):
        yield from _fitted_encoders(list(vars(fitted).values()))


def is_identifier(column: pd.Series) -> bool:
    """Whether text names the rows rather than groups them."""
    try:
        count = column.nunique()
    except TypeError:  # cells such as lists
        return True
    return bool(count > max(FEW_CATEGORIES, len(column) / 2) or count == len(column) > FEW_ROWS)


def _is_dated(column: pd.Series) -> bool:
    """Text of dates counts too, unless it has few enough values to be a category."""
    return holds_dates(column) or (are_dates(column) and is_identifier(column))


def _is_measured(column: pd.Series) -> bool:
    """Whether text is really numbers: with fractions, or with a stray word."""
    if isinstance(column.dtype, pd.CategoricalDtype) or padded_codes(column):
        return False
    codes, distinct = pd.factorize(column.dropna().astype(str))
    numbers = np.asarray(pd.to_numeric(distinct, errors="coerce"), np.float64)
    return bool((~np.isnan(numbers))[codes].mean() >= NUMERIC_SHARE and (numbers != numbers.round()).any())


class ColumnTypes(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Turns any table into floats and text, with calendar features for its dates and without identifiers.

    Fitting only chooses columns: `numbers_`, `categories_`, and `calendar_`, pairs of a column and a part.
    `spans_` has the first and last date of each such column, in whose zone new rows are read.
    `timeline` makes each column of dates a number too. Where none is chosen, it is an error if `strict`,
    and otherwise the one feature is a constant.
    """

    def __init__(
        self, calendar: str | Sequence[str] | _Chosen = "auto", timeline: bool = False, strict: bool = True
    ) -> None:
        self.calendar = calendar
        self.timeline = timeline
        self.strict = strict

    def fit(self, X: Any, y: Any = None) -> Self:
        self.choose(as_table(X))
        if self.strict and not (self.numbers_ or self.categories_ or self.calendar_):
            raise InputError(
                "There are no features to forecast from: X has no numbers or categories, and no dates that "
                "repeat a calendar cycle. Empirical needs none."
            )
        return self

    def choose(self, table: pd.DataFrame) -> Self:
        filled = {name: column for name, column in table.items() if column.notna().any()}
        dated = [name for name, column in filled.items() if _is_dated(column)]
        self.numbers_ = [
            name for name, column in filled.items() if holds_numbers(column) or column.dtype.kind == "m"
        ]
        taken = {*dated, *self.numbers_}
        others = [name for name in filled if name not in taken]
        measured = [name for name in others if _is_measured(table[name])]
        self.categories_ = [
            name for name in others if name not in measured and not is_identifier(table[name])
        ]
        self.numbers_ += measured
        if isinstance(self.calendar, _Chosen):
            self.calendar_ = list(self.calendar.pairs)
        else:
            self.calendar_ = [
                *calendar_features(table, self.calendar, dated, self.categories_ + self.numbers_)
            ]
        self.calendar_ += [(name, "trend") for name in dated if self.timeline]
        self.spans_ = {source: span(dates_of(table, source)) for source in dict(self.calendar_)}
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        table = as_table(X)
        columns = [_text(table[name]) for name in self.categories_]
        columns += [_numbers(table[name]) for name in self.numbers_]
        dates = {source: dates_of(table, source, like) for source, like in self.spans_.items()}
        for source, part in self.calendar_:
            values = part_of(dates[source], part)
            columns.append(values if part == "trend" else _text(values))
        return pd.DataFrame(
            dict(zip(self.get_feature_names_out(), columns or [np.zeros(len(table))], strict=True))
        )

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output is always a pandas DataFrame, by whose types the next step selects columns."""
        return self

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        calendar = [f"{part} of {source}" for source, part in self.calendar_]
        return np.array([*map(str, (*self.categories_, *self.numbers_)), *calendar] or ["constant"], object)


def _text(values: Any) -> np.ndarray:
    codes, levels = pd.factorize(values)
    return np.array([*map(str, levels), ""], object)[codes]  # a missing value has the code -1


def _numbers(column: pd.Series) -> np.ndarray:
    plain = column.to_numpy()
    if plain.dtype.kind in "biuf" and not np.isinf(plain).any():
        return plain.astype(np.float64)  # pandas' conversions would take most of a single row's time
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    read = column if is_numeric(column.dtype) else pd.to_numeric(column.astype(object), errors="coerce")
    numbers = read.to_numpy(np.float64, na_value=np.nan)
    wrong = ~np.isfinite(numbers) & column.notna().to_numpy()
    if wrong.any():
        cell = first_cell(column, wrong)
        found = "an infinite value" if np.isinf(numbers[wrong][0]) else repr(cell.value)
        raise InputError(f"X has {found} in {cell}, which must hold finite numbers.")
    return numbers
