"""Which cells of the targets show a true outcome."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Scenarios, listing
from leopt.data.columns import column, looked_up, named_columns
from leopt.data.features import as_table
from leopt.data.history import as_targets, blank_rows, check_paired


def paired(
    X: Any, Y: Any, observed: Any, read: Callable[[Any], pd.DataFrame] = as_table
) -> tuple[pd.DataFrame, Scenarios, Booleans]:
    """`X` as a table, its targets with zeros where they are unobserved, and the `(n, k)` mask."""
    table = None if X is None else read(X)
    if table is not None and hasattr(Y, "iloc") and not hasattr(X, "iloc") and len(table) == len(Y):
        table = table.set_axis(Y.index)
    targets, seen = _targets(Y, observed, table)
    table = blank_rows(targets) if table is None else table
    check_paired(X, table, targets)
    return table, targets, seen


def _targets(Y: Any, observed: Any, table: pd.DataFrame | None) -> tuple[Scenarios, Booleans]:
    if observed is None or Y is None:
        try:
            targets = as_targets(Y)
        except InputError as error:
            advice = " observed= keeps such cells out." * ("NaN" in str(error))
            raise InputError(f"{error}{advice}") from None
        return targets, np.ones(targets.values.shape, bool)
    if not hasattr(Y, "iloc"):
        Y = np.asarray(Y, getattr(Y, "dtype", object))
    if Y.ndim == 0:
        raise InputError("Y must have a row per observation, but it is one value.")
    if table is None:
        table = pd.DataFrame(index=Y.index if hasattr(Y, "iloc") else range(len(Y)))
    if len(table) != len(Y):
        raise InputError(f"X has {len(table):,} rows but Y has {len(Y):,}. They must be the same rows.")
    seen = _mask(observed, table, Y)
    blanked = Y.astype(object).where(seen, 0) if hasattr(Y, "iloc") else np.where(seen, Y, 0)
    return as_targets(blanked), seen.reshape(len(Y), -1)


def _mask(observed: Any, table: pd.DataFrame, Y: Any) -> Booleans:
    """The mask in the shape of `Y`."""
    if names := named_columns(observed):
        observed = np.column_stack([column(table, name, "observed").to_numpy(object) for name in names])
    elif hasattr(observed, "iloc"):
        observed = _aligned(observed, table.index, Y)
    given = np.asarray(observed, getattr(observed, "dtype", object))
    if given.shape not in (Y.shape, (len(Y),), (len(Y), 1)):
        raise InputError(
            f"observed has shape {given.shape}. Give a column's name, a value for each of the {len(Y):,} "
            f"rows, or one for each cell of Y, {Y.shape}."
        )
    flat = given.reshape(len(Y), -1)
    if (wrong := ~pd.DataFrame(flat).isin([0, 1, False, True]).to_numpy()).any():
        row, cell = np.argwhere(wrong)[0]
        raise InputError(f"observed must be true or false, but row {table.index[row]} has {flat[row, cell]}.")
    return np.broadcast_to(flat.astype(bool), (len(Y), Y.size // max(len(Y), 1))).reshape(Y.shape).copy()


def _aligned(mask: Any, index: pd.Index, Y: Any) -> np.ndarray:
    mask = looked_up(mask, index, "observed")
    if mask.ndim == Y.ndim == 2 and mask.shape[1] > 1 and hasattr(Y, "columns"):
        if missing := [name for name in Y.columns if name not in mask.columns]:
            raise InputError(f"observed has no column for {listing(map(repr, missing))}.")
        mask = mask[Y.columns]
    return np.asarray(mask)
