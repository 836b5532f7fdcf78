"""Rows that are copies of each other, as a join or a repeated export leaves them."""

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object

from leopt.core import Floats, Integers
from leopt.data.history import History

# Round figures, which tell copies from rows that are alike by chance, as small counts often are.
FEWEST_DISTINCT = 20
IDENTIFIED_SHARE = 0.9
SPARSENESS = 5
MOST_OVER_USUAL = 5


def occasions(rows: History) -> Integers:
    """A number for each decision, which is the same for those that are one observation.

    That is its period. Undated rows are numbered in their order, and a copy takes its original's number.
    """
    if rows.is_ordered or len(rows) <= FEWEST_DISTINCT or pd.Index(rows.values[:, 0]).is_unique:
        return rows.moment
    features = rows.features.drop(columns=rows.copied_targets, errors="ignore")
    whole = _codes(features, rows.values)
    _, first, sizes = np.unique(whole, return_index=True, return_counts=True)
    if not FEWEST_DISTINCT <= len(first) < len(rows):
        return rows.moment
    # A row that is far commoner than the others, such as that of a closed shop, really does recur.
    is_copied = (sizes <= MOST_OVER_USUAL * np.median(sizes))[whole]
    values = rows.values[first]
    if not (_is_identified(features.iloc[first], values) or any(map(_is_fine_grained, values.T))):
        return rows.moment
    return pd.factorize(np.where(is_copied, first[whole], np.arange(len(rows))))[0]


def _codes(features: pd.DataFrame, values: Floats) -> Integers:
    content = pd.concat([features.reset_index(drop=True), pd.DataFrame(values)], axis=1, ignore_index=True)
    content = content.astype(dict.fromkeys(content.columns[content.dtypes == "O"], str))  # cells may be lists
    if content.columns.empty:
        return np.zeros(len(content), np.int64)
    return pd.factorize(hash_pandas_object(content, index=False, categorize=False))[0]


def _is_identified(features: pd.DataFrame, values: Floats) -> bool:
    """Whether the rest of a distinct row nearly always gives away its last outcome, though that varies."""
    is_alone = np.bincount(_codes(features, values[:, :-1])) == 1
    commonest = np.unique(values[:, -1], return_counts=True)[1].max()
    return bool(is_alone.sum() >= IDENTIFIED_SHARE * len(values) and 2 * commonest <= len(values))


def _is_fine_grained(column: Floats) -> bool:
    """Whether its values lie far apart on the grid that they are written on, so that few would meet."""
    gaps = np.diff(np.unique(column))
    gaps = gaps[gaps > 1e-9 * np.abs(column).max()]  # smaller ones are rounding
    return bool(len(gaps) >= FEWEST_DISTINCT and np.median(gaps) >= SPARSENESS * gaps.min())
