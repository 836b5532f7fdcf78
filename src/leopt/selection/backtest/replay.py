"""The outcomes that a backtest plays against."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Block, Floats, Hint, InputError, Layout, Option
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.prescribe.stand_ins import is_scored, stand_in_notes, with_stand_ins


class Replay:
    """The `outcomes` of the decisions of `history` from `first` up to `stop`, with their stand-ins."""

    def __init__(self, history: History, first: int, stop: int) -> None:
        self.history = history
        self._first = first
        self._is_scored = is_scored(history)
        if history.is_long and not self._is_scored[first:stop].any():
            raise InputError(
                f"No date from {label_text(history.labels[first])} on is observed, so none can be scored.",
                hint="Start earlier.",
            )
        parts = []
        while first < stop:  # the model of the stand-ins is fitted again whenever the past has doubled
            later = np.arange(first, min(2 * first, stop))
            parts.append(with_stand_ins(history.take(np.arange(first)), history.take(later)))
            first += len(later)
        self._outcomes = np.vstack(parts)

    def outcome(self, decision: int) -> Floats | None:
        """None if nothing of it was observed."""
        return self._outcomes[decision - self._first] if self._is_scored[decision] else None

    def to_frame(self, decisions: list[int], index: pd.Index) -> pd.DataFrame:
        """The outcomes of these decisions, with NaN where nothing was observed."""
        values = self._outcomes[np.subtract(decisions, self._first)]
        values = np.where(self._is_scored[decisions, None], values, np.nan)
        return pd.DataFrame(values, index, list(entries_of(self.history).headers))

    def notes(self, count: int) -> list[str]:
        """How much was stood in for, in the first `count` decisions."""
        return stand_in_notes(self.history.take(np.arange(self._first, self._first + count)))


def entries_of(history: History) -> Layout:
    """Those of one period's outcomes."""
    model = history.series or history.targets
    if model:
        return model.uncertain
    names = history.entry_names
    is_named = len(names) == 1 and history.columns
    return Layout.scalars(names) if is_named else Layout([Block("outcome", (len(names),), (names,))])


def as_recorded(history: History, X: Any, Y: Any) -> History:
    """The history that was read from `X` and `Y`, as if its masks hid nothing."""
    if history.observed is None:
        return replace(history, at_least=None)
    if isinstance(X, History):
        raise InputError("A History keeps no unobserved values, so replay='recorded' needs X and Y.")
    try:
        whole = History.of(X, Y, time=history.time, keys=history.keys, missing=history.missing)
    except InputError as error:
        error.hint = Hint(Option("replay", "recorded"), " plays on every cell of Y, so each needs its value.")
        raise
    return with_outcomes_of(history, whole)


def with_outcomes_of(history: History, whole: History) -> History:
    """`whole` has the same rows, and no masks."""
    if whole.values.shape != history.values.shape or not whole.X.index.equals(history.X.index):
        raise InputError("The History of replay= must have the rows and the outcomes' columns of X.")
    return replace(history, Y=whole.Y, values=whole.values, seen=whole.seen, at_least=None)
