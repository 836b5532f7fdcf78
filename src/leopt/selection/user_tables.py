"""A history as plain tables, for a rule of the user's own."""

import inspect
from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from leopt.core import Decision, Floats, InputError, Layout
from leopt.data.features import as_given
from leopt.data.history import History


def targets_with_gaps(part: History) -> Any:
    """A copy of `Y` in the form that it came in, with NaN where it is unobserved."""
    if part.seen.all():
        return part.Y.copy()
    seen = part.seen.reshape(part.Y.shape)
    numbers = part.Y.astype(float)
    return numbers.where(seen) if hasattr(numbers, "iloc") else np.where(seen, numbers, np.nan)


def past_tables(past: History) -> tuple[Any, Any]:
    """Copies of `X` and `Y`, so that nothing a rule does to them reaches the history."""
    return as_given(past.X.copy()), targets_with_gaps(past)


def coming_features(part: History, outcomes: Collection[Hashable] = ()) -> Any:
    """`X` without what is not known before the outcome: its masks, and the columns `outcomes`."""
    return as_given(part.X.drop(columns=[*part.masks, *outcomes], errors="ignore"))


def known_for(method: Any, known: Mapping[str, Any]) -> dict[str, Any]:
    """The argument `known`, if there is any and the method takes it."""
    return {"known": dict(known)} if known and "known" in inspect.signature(method).parameters else {}


def takes_outcome(function: Any) -> bool:
    try:
        return "outcome" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def check_rule(given: Any, what: str, *, with_outcome: bool = False) -> None:
    """Refuse what is neither an object that fits and decides, nor a function of the four arguments."""
    if not isinstance(given, type):
        if hasattr(given, "fit") and hasattr(given, "decide"):
            return
        with suppress(TypeError, ValueError):
            inspect.signature(given).bind(
                None, None, None, None, **({"outcome": None} if with_outcome else {})
            )
            return
    raise InputError(
        f"{what} must be a function policy(X, Y, X_next, known), an object with fit(X, Y) and "
        f"decide(X), a forecaster or a Prescriber, not {given!r:.200}."
    )


def parsed_answer(found: Any, layout: Layout, uncertain: Layout) -> Floats:
    """What a rule returned, as one decision."""
    if found is None:
        raise InputError("It returned None, and not a decision.")
    if isinstance(found, np.ndarray) and found.shape == (1, layout.size):
        found = found[0]
    return Decision.parse(layout, found, uncertain).vector


def fitted_weights(planner: Any) -> str | None:
    """The column that weighted the rows of a planner's last fit, if there was one."""
    return planner.adapter_.history.weight_column if hasattr(planner, "adapter_") else None
