"""Features and targets that belong together, row by row."""

from typing import Any

import pandas as pd

from leopt.core import InputError, Scenarios
from leopt.data.features import as_table


def as_targets(Y: Any) -> Scenarios:
    """Observed outcomes: a DataFrame, a Series, or an `(n,)`, `(n, k)` or `(n, *shape)` array."""
    if Y is None:
        raise InputError("Y is missing: give the observed values of the uncertain parameters.")
    if isinstance(Y, pd.Series) and Y.name is not None:
        Y = Y.to_frame()
    return Scenarios(Y, what="The targets Y")


def blank_rows(targets: Scenarios) -> pd.DataFrame:
    """A table without features, with a row for each row of the targets."""
    return pd.DataFrame(index=pd.RangeIndex(len(targets)) if targets.index is None else targets.index)


def check_paired(X: Any, table: pd.DataFrame, targets: Scenarios) -> None:
    """Refuse features and targets that are not the same rows. `table` is `X` as a table."""
    if len(table) != len(targets):
        raise InputError(f"X has {len(table):,} rows but Y has {len(targets):,}. They must be the same rows.")
    if hasattr(X, "iloc") and targets.index is not None and not table.index.equals(targets.index):
        pairs = enumerate(zip(table.index, targets.index, strict=True))
        row = next((i for i, (ours, theirs) in pairs if ours != theirs), 0)
        raise InputError(
            f"X and Y have different indexes: at position {row}, X has {table.index[row]} and Y has "
            f"{targets.index[row]}. Align them with Y.loc[X.index], or pass Y.to_numpy() to pair the rows "
            "by position."
        )


def training_rows(X: Any, Y: Any) -> tuple[pd.DataFrame, Scenarios]:
    """History that a forecaster can learn from. `X` may be None."""
    targets = as_targets(Y)
    table = blank_rows(targets) if X is None else as_table(X)
    check_paired(X, table, targets)
    if len(targets) < 2:
        raise InputError("The history has one row. It takes at least two to learn how outcomes vary.")
    return (table if hasattr(X, "iloc") else table.set_axis(blank_rows(targets).index)), targets
