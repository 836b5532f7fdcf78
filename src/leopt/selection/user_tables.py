"""A history as plain tables, for a rule of the user's own."""

import inspect
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from leopt.data.features import as_given
from leopt.data.history import History


def targets_with_gaps(part: History) -> Any:
    """A copy of `Y` in the form that it came in, with NaN where it is unobserved."""
    if part.seen.all():
        return part.Y.copy()
    seen = part.seen.reshape(part.Y.shape)
    numbers = part.Y.astype(float)
    return numbers.where(seen) if hasattr(numbers, "iloc") else np.where(seen, numbers, np.nan)


def coming_features(part: History, outcomes: Collection[Hashable] = ()) -> Any:
    """`X` without what is not known before the outcome: its masks, and the columns `outcomes`."""
    return as_given(part.X.drop(columns=[*part.masks, *outcomes], errors="ignore"))


def known_for(method: Any, known: Mapping[str, Any]) -> dict[str, Any]:
    """The argument `known`, if there is any and the method takes it."""
    return {"known": dict(known)} if known and "known" in inspect.signature(method).parameters else {}


def fitted_weights(planner: Any) -> str | None:
    """The column that weighted the rows of a planner's last fit, if there was one."""
    return planner.adapter_.history.weight_column if hasattr(planner, "adapter_") else None
