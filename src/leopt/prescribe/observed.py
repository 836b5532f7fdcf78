"""Which cells of the targets show a true outcome."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Booleans, InputError, Scenarios, listing
from leopt.learn.history import as_targets
from leopt.prescribe.dates import column


def mask_columns(observed: Any) -> list[Hashable]:
    """The columns of X that `observed` names: one for whole rows, or one for each column of Y."""
    if isinstance(observed, str):
        return [observed]
    names = isinstance(observed, list | tuple) and all(isinstance(item, str) for item in observed)
    return list(observed) if names else []


def observed_targets(Y: Any, observed: Any, table: pd.DataFrame | None) -> tuple[Scenarios, Booleans]:
    """The targets with zeros where they are unobserved, and the `(n, k)` mask. `table` is X, if given."""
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
    if names := mask_columns(observed):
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
    """A pandas mask may cover more rows, as it does in a fold of a search."""
    if not mask.index.equals(index):
        if not (mask.index.is_unique and index.isin(mask.index).all()):
            raise InputError(
                "The index of observed does not name each row of X once. "
                "Give it X's index, or pass an array to go by position."
            )
        mask = mask.reindex(index)
    if mask.ndim == Y.ndim == 2 and mask.shape[1] > 1 and hasattr(Y, "columns"):
        if missing := [name for name in Y.columns if name not in mask.columns]:
            raise InputError(f"observed has no column for {listing(map(repr, missing))}.")
        mask = mask[Y.columns]
    return np.asarray(mask)
