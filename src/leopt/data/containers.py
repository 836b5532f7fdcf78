"""Tables and columns of other libraries, such as polars and Arrow, as those of pandas."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd


def as_pandas(value: Any) -> Any:
    """Another library's table as a DataFrame, or its column as a Series. Anything else stays as it is.

    Names and types carry over, so text stays text. Such rows have no labels, and are numbered from 0.
    """
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index | np.ndarray):
        return value
    found = nw.from_native(value, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.Series):
        return found.to_pandas().rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else value


def plain(values: pd.Index) -> pd.Index:
    """The same values in NumPy's types, where they were categorical, nullable or backed by Arrow."""
    if isinstance(values.dtype, pd.ArrowDtype):
        column = values.array.__arrow_array__().to_pandas(date_as_object=False)
        values = pd.Index(column, name=values.name)
    if isinstance(values, pd.CategoricalIndex):
        levels = plain(values.categories).array
        values = pd.Index(levels.take(values.codes, allow_fill=True), name=values.name)
    if values.dtype.kind in "iuf" and not isinstance(values.dtype, np.dtype):
        return pd.Index(values.to_numpy(), name=values.name)
    return values
