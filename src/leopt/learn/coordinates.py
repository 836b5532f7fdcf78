"""Rows of features as points with finite coordinates, between which distances make sense."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from leopt.core import Floats, InputError
from leopt.learn.features import as_given, is_numeric
from leopt.learn.regression import _global_random_state_kept, explained, ignore_unknown_categories, seeded

MOST_CATEGORIES = 200  # of one column; the rarest share a coordinate, which keeps memory linear in the rows


class Coordinates:
    """`preprocessing`, fitted to these rows. None scales numbers and encodes everything else."""

    def __init__(self, preprocessing: Any, table: pd.DataFrame, targets: Floats) -> None:
        self._by_name = preprocessing is not None
        self.transformer = _standard(table) if preprocessing is None else preprocessing
        Y = targets[:, 0] if targets.shape[1] == 1 else targets
        with explained(table), _global_random_state_kept():
            # Not fit and then transform: a target encoder cross-fits only in fit_transform.
            self.training = _dense(self.transformer.fit_transform(self._input(table), Y.copy()))

    def __call__(self, table: pd.DataFrame) -> Floats:
        """Shape `(n, coordinates)`."""
        with explained(table):
            return _dense(self.transformer.transform(self._input(table)))

    def _input(self, table: pd.DataFrame) -> Any:
        return as_given(table).copy() if self._by_name else table.set_axis(range(table.shape[1]), axis=1)


def seeded_preprocessing(preprocessing: Any, seed: int, for_fold: bool = False) -> Any:
    """An unfitted copy of a transformer, or None for None. A fold's copy lets unseen categories pass."""
    if preprocessing is None:
        return None
    if preprocessing != "passthrough" and (
        isinstance(preprocessing, type) or not hasattr(preprocessing, "fit_transform")
    ):
        raise InputError(
            f"preprocessing must be a scikit-learn transformer or 'passthrough', not {preprocessing!r}."
        )
    copy = seeded(make_pipeline(preprocessing), seed)
    return ignore_unknown_categories(copy) if for_fold else copy


def holds_numbers(column: pd.Series) -> bool:
    kinds = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")
    return is_numeric(column.dtype) or pd.api.types.infer_dtype(column) in kinds


def _standard(table: pd.DataFrame) -> Any:
    numbers: list[int] = []
    categories: list[int] = []
    for position, (_, column) in enumerate(table.items()):
        if column.notna().any():
            (numbers if holds_numbers(column) or column.dtype.kind in "mM" else categories).append(position)
    if not numbers and not categories:
        raise InputError("Every value in X is missing.")
    dates = [position for position in numbers if table.dtypes.iloc[position].kind == "M"]
    scaled = make_pipeline(
        FunctionTransformer(_as_numbers, kw_args={"dates": dates}),
        StandardScaler(),
        SimpleImputer(strategy="constant", fill_value=0, add_indicator=True),
    )
    # Values that occur once, such as identifiers, share one coordinate and so do not count.
    one_hot = OneHotEncoder(
        handle_unknown="infrequent_if_exist",
        min_frequency=2,
        max_categories=MOST_CATEGORIES,
        sparse_output=False,
    )
    encoded = make_pipeline(FunctionTransformer(_as_text), one_hot)
    return make_column_transformer((scaled, numbers), (encoded, categories))


def _as_numbers(table: pd.DataFrame, dates: list[int]) -> Floats:
    def numbers(column: pd.Series) -> Floats:
        if column.name in dates:
            column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        return column.to_numpy(np.float64, na_value=np.nan)

    return np.column_stack([numbers(column) for _, column in table.items()])


def _as_text(table: pd.DataFrame) -> np.ndarray:
    return table.astype(object).where(table.notna(), "").map(str).to_numpy(object)


def _dense(points: Any) -> Floats:
    points = np.asarray(points.toarray() if sparse.issparse(points) else points, np.float64, order="C")
    if not np.isfinite(points).all():
        raise ValueError(f"the preprocessing gave {'NaN' if np.isnan(points).any() else 'infinity'}.")
    return points
