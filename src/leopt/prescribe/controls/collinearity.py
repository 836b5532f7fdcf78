"""Finding the features that determine a control."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from leopt.core import Floats
from leopt.data.features import holds_numbers

UNEXPLAINED = 1e-3  # relative to the controls' spread; a total that was rounded still falls below it
MAX_LEVELS = 500  # a category with more would make too wide a matrix of dummies


def collinear_features(
    controls: Floats, table: pd.DataFrame, categorical: Collection[Hashable]
) -> list[Hashable]:
    """The columns of `table` that together explain some combination of the independent `(n, m)` controls."""
    encoded = {}
    for name, column in table.items():
        if holds_numbers(column):
            encoded[name] = column.to_numpy(np.float64, na_value=np.nan)[:, None]
        elif name in categorical and column.nunique() <= MAX_LEVELS:
            encoded[name] = pd.get_dummies(column).to_numpy(np.float64)
    complete = {name: values for name, values in encoded.items() if np.isfinite(values).all()}
    if _explain(controls, list(complete.values())):
        for name in list(complete):
            if _explain(controls, [values for other, values in complete.items() if other != name]):
                del complete[name]
        return list(complete)
    for name in encoded.keys() - complete.keys():
        rows = np.isfinite(encoded[name]).all(axis=1)
        if rows.sum() > 2 * (controls.shape[1] + 2) and _explain(controls[rows], [encoded[name][rows]]):
            return [name]
    return []


def _explain(controls: Floats, features: list[Floats]) -> bool:
    """Whether the largest canonical correlation between the two is one."""
    if not features:
        return False
    cosines = np.linalg.svd(_basis(np.hstack(features)).T @ _basis(controls), compute_uv=False)
    return bool((1 - cosines**2 < UNEXPLAINED**2).any())


def _basis(columns: Floats) -> Floats:
    """Orthonormal columns with the same span, once the means are taken out."""
    width = np.ptp(columns, axis=0)
    scaled = (columns - columns[0])[:, width > 0] / width[width > 0]
    basis, singular, _ = np.linalg.svd(scaled - scaled.mean(axis=0), full_matrices=False)
    return basis[:, singular > 1e-9 * singular.max(initial=0)]
