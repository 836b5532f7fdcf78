"""The table encoder and the default pipeline: categories, dates and gaps made fit for any regressor."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from leopt.core import InputError, listing
from leopt.learn.features import as_table, first_cell, holds_dates, holds_numbers

FEW_CATEGORIES, FEW_ROWS = 50, 10
MOST_CATEGORIES = 200  # keeps memory linear in the rows
LEAST_REPEATS = 3
AGREEMENT = 0.9
INDEX = "(the index)"
_DAY = pd.Timedelta(days=1)
# Each part's attribute in pandas, the length of one of its levels, and that of its cycle.
_CYCLES = {
    "hour": ("hour", _DAY / 24, _DAY),
    "weekday": ("day_of_week", _DAY, 7 * _DAY),
    "month": ("month", 31 * _DAY, 365 * _DAY),
}
CALENDAR = (*_CYCLES, "trend")


def default_pipeline(regressor: Any = None, calendar: str | Sequence[str] = "auto") -> Pipeline:
    """`regressor`, by default OLS, behind steps that take a table as it comes.

    Text and categoricals are one-hot encoded. A missing number becomes its column's median, with an
    indicator. Numbers are standardized, except for trees. Dates, in columns or in the index, become the
    `calendar` features: any of "hour", "weekday", "month" and "trend". "auto" takes those of the first
    three that the history repeats and that no column already gives.
    """
    regressor = LinearRegression() if regressor is None else regressor
    is_trees = type(regressor).__module__.startswith(("sklearn.tree", "sklearn.ensemble._forest"))
    # No category is merged with another, which keeps the closed form of the jackknife.
    encoder = table_encoder(calendar, standardize=not is_trees, most_categories=None, strict=True)
    return make_pipeline(*encoder.named_steps.values(), regressor)


def table_encoder(
    calendar: str | Sequence[str] = (),
    *,
    standardize: bool = True,
    distances: bool = False,
    sparse: bool = False,
    most_categories: int | None = MOST_CATEGORIES,
    strict: bool = False,
) -> Pipeline:
    """An unfitted transformer from any table to numbers: the categories one-hot, then the numbers, filled in.

    Beyond `most_categories` in a column, the rarest count as one. For `distances` between rows, so do those
    that occur once, a gap's flag is not scaled up, and dates are numbers unless there is a `calendar`.
    """
    one_hot = OneHotEncoder(handle_unknown="ignore", max_categories=most_categories, sparse_output=sparse)
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    numbers = make_pipeline(imputer, StandardScaler()) if standardize else imputer
    if distances:
        one_hot.set_params(handle_unknown="infrequent_if_exist", min_frequency=2)
        numbers = make_pipeline(StandardScaler(), imputer.set_params(strategy="constant", fill_value=0))
    columns = make_column_transformer(
        (one_hot, make_column_selector(dtype_exclude="number")),
        (numbers, make_column_selector(dtype_include="number")),
    )
    return make_pipeline(ColumnTypes(calendar, distances and not calendar, strict), columns)


def calendar_of(estimator: Any) -> str | Sequence[str] | None:
    """The `calendar` of the table encoder inside an estimator, or None if it has none."""
    steps = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    return next((step.calendar for step in steps if isinstance(step, ColumnTypes)), None)


def is_identifier(column: pd.Series) -> bool:
    """Whether text names the rows rather than groups them."""
    try:
        count = column.nunique()
    except TypeError:  # cells such as lists
        return True
    return bool(count > max(FEW_CATEGORIES, len(column) / 2) or count == len(column) > FEW_ROWS)


def _is_measured(column: pd.Series) -> bool:
    """Whether text is really numbers: with fractions, or with a stray word."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    codes, distinct = pd.factorize(column.dropna().astype(str))
    numbers = np.asarray(pd.to_numeric(distinct, errors="coerce"), np.float64)
    return bool((~np.isnan(numbers))[codes].mean() >= AGREEMENT and (numbers != numbers.round()).any())


class ColumnTypes(TransformerMixin, BaseEstimator):
    """Turns any table into floats and text, with calendar features for its dates and without identifiers.

    Fitting only chooses columns: `numbers_`, `categories_`, and `calendar_`, pairs of a column and a part.
    `timeline` makes each column of dates a number too. Where none is chosen, it is an error if `strict`,
    and otherwise the one feature is a constant.
    """

    def __init__(
        self, calendar: str | Sequence[str] = "auto", timeline: bool = False, strict: bool = True
    ) -> None:
        self.calendar, self.timeline, self.strict = calendar, timeline, strict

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
        dated = [name for name, column in filled.items() if holds_dates(column)]
        self.numbers_ = [
            name for name, column in filled.items() if holds_numbers(column) or column.dtype.kind == "m"
        ]
        others = [name for name in filled if name not in {*dated, *self.numbers_}]
        measured = [name for name in others if _is_measured(table[name])]
        self.categories_ = [
            name for name in others if name not in measured and not is_identifier(table[name])
        ]
        self.numbers_ += measured
        sources = [INDEX] * isinstance(table.index, pd.DatetimeIndex) + dated
        self.calendar_ = [
            *self._calendar(table, sources),
            *((name, "trend") for name in dated * self.timeline),
        ]
        return self

    def _calendar(self, table: pd.DataFrame, sources: list[Hashable]) -> Iterator[tuple[Hashable, str]]:
        parts = [self.calendar] if isinstance(self.calendar, str) else list(self.calendar)
        if parts != ["auto"]:
            if wrong := [part for part in parts if part not in CALENDAR]:
                choices = listing(map(repr, CALENDAR))
                raise InputError(f"calendar must be 'auto' or a list of {choices}, not {wrong[0]!r}.")
            if parts and not sources:
                raise InputError("calendar needs dates: time=, a DatetimeIndex, or a datetime column in X.")
            yield from ((source, part) for source in sources for part in parts)
            return
        present = [pd.factorize(table[name])[0] for name in (*self.categories_, *self.numbers_) if sources]
        for source in sources:
            dates = _dates(table, source)
            for part in _repeated_cycles(dates):
                codes = pd.factorize(_part(dates, part))[0]
                if not any(_same_levels(codes, own) for own in present):
                    present.append(codes)
                    yield source, part

    def transform(self, X: Any) -> pd.DataFrame:
        table = as_table(X)
        columns = [_text(table[name]) for name in self.categories_]
        columns += [_numbers(table[name]) for name in self.numbers_]
        for source, part in self.calendar_:
            values = _part(_dates(table, source), part)
            columns.append(values if part == "trend" else _text(values))
        return pd.DataFrame(
            dict(zip(self.get_feature_names_out(), columns or [np.zeros(len(table))], strict=True))
        )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        calendar = [f"{part} of {source}" for source, part in self.calendar_]
        return np.array([*map(str, (*self.categories_, *self.numbers_)), *calendar] or ["constant"], object)


def _dates(table: pd.DataFrame, source: Hashable) -> pd.DatetimeIndex:
    values = table.index if source == INDEX else pd.Index(table[source])
    if isinstance(values, pd.PeriodIndex):
        values = values.to_timestamp()
    elif values.dtype.kind == "O":
        with suppress(ValueError, TypeError):  # only ISO text, since 01/02/2020 has two readings
            values = pd.to_datetime(values, format="ISO8601")
    if values.dtype.kind != "M" and not values.isna().all():
        place = "its time column or a DatetimeIndex" if source == INDEX else f"datetimes in {source!r}"
        raise InputError(f"The forecast uses the calendar, so X needs {place}.")
    return pd.DatetimeIndex(values).tz_localize(None)  # the calendar is the local one


def _part(dates: pd.DatetimeIndex, part: str) -> np.ndarray:
    values = (
        (dates - pd.Timestamp(2000, 1, 1)) / _DAY if part == "trend" else getattr(dates, _CYCLES[part][0])
    )
    return np.asarray(values, np.float64)


def _repeated_cycles(dates: pd.DatetimeIndex) -> Iterator[str]:
    """The cycles that the dates cover in steps fine enough, with each level seen several times."""
    times = dates.dropna().unique().sort_values()
    if len(times) > 1:
        step = (times[1:] - times[:-1]).median()
        for part, (_, level, cycle) in _CYCLES.items():
            counts = np.unique(_part(times, part), return_counts=True)[1]
            covered = step <= max(level, cycle / 2) and times[-1] - times[0] + step >= cycle
            if covered and len(counts) > 1 and np.median(counts) >= LEAST_REPEATS:
                yield part


def _same_levels(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two columns of codes say the same, however they spell it, but for a few slips or gaps."""
    if other.max() > 2 * one.max():
        return False
    counts = np.zeros((one.max() + 2, other.max() + 2))
    np.add.at(counts, (one, other), 1)
    return bool(min(counts.max(axis=0).sum(), counts.max(axis=1).sum()) >= AGREEMENT * len(one))


def _text(values: Any) -> np.ndarray:
    codes, levels = pd.factorize(values)
    return np.array([*map(str, levels), ""], object)[codes]  # a missing value has the code -1


def _numbers(column: pd.Series) -> np.ndarray:
    column = column.dt.total_seconds() if column.dtype.kind == "m" else column
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    if (wrong := ~np.isfinite(numbers) & column.notna().to_numpy()).any():
        cell = first_cell(column, wrong)
        found = "an infinite value" if np.isinf(numbers[wrong][0]) else repr(cell.value)
        raise InputError(f"X has {found} in {cell}, which must hold finite numbers.")
    return numbers
