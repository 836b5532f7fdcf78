"""Rows of features as points with finite coordinates, between which distances make sense."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.utils import check_array

from leopt.core import Floats, InputError
from leopt.core.arrays import dense
from leopt.data.features import as_given, as_y
from leopt.forecast.default_pipeline import table_encoder
from leopt.forecast.regression.failures import explained
from leopt.forecast.regression.fitting import for_folds, global_random_state_kept, seeded


class Coordinates:
    """`preprocessing`, fitted to these rows. None scales numbers and encodes everything else."""

    def __init__(self, preprocessing: Any, table: pd.DataFrame, targets: Floats) -> None:
        if preprocessing is None and table.isna().all(axis=None):
            raise InputError("Every value in X is missing.")
        self.transformer = table_encoder(distances=True) if preprocessing is None else preprocessing
        with explained(table), global_random_state_kept():
            # Not fit and then transform: a target encoder cross-fits only in fit_transform.
            self.training = _points(self.transformer.fit_transform(as_given(table).copy(), as_y(targets)))

    def __call__(self, table: pd.DataFrame) -> Floats:
        """Shape `(n, coordinates)`."""
        with explained(table):
            return _points(self.transformer.transform(as_given(table).copy()))


def check_transformer(name: str, given: Any, examples: str) -> None:
    if isinstance(given, type) or not (hasattr(given, "fit_transform") and hasattr(given, "get_params")):
        raise InputError(f"{name} must be a scikit-learn transformer {examples}, not {given!r}.")


def seeded_preprocessing(preprocessing: Any, seed: int, for_fold: bool = False) -> Any:
    """An unfitted copy of a transformer, or None for None. A fold's copy lets unseen categories pass."""
    if preprocessing is None:
        return None
    if preprocessing != "passthrough":
        check_transformer("preprocessing", preprocessing, "or 'passthrough'")
    copy = seeded(make_pipeline(preprocessing), seed)
    return for_folds(copy) if for_fold else copy


def _points(values: Any) -> Floats:
    return check_array(dense(values), dtype=np.float64, order="C")
