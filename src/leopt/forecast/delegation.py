"""Lets a user's forecaster hand its `X` and `Y` on to a built-in one, with their time, keys and masks."""

from typing import Any

import numpy as np
import pandas as pd

from leopt.data.history import History


class Handover:
    """The plain tables `X` and `Y` that stand for a `history`."""

    def __init__(self, history: History, X: pd.DataFrame, Y: Any) -> None:
        self._history = history
        self._originals = X, Y
        self.X = _Traced(X.copy())
        self.Y = Y.copy()
        self.is_taken = False
        """Whether a forecaster has asked for the history."""

    def __enter__(self) -> "Handover":
        self.X.handover = self
        return self

    def __exit__(self, *_: object) -> None:
        self.X.handover = None

    def history_for(self, Y: Any) -> History | None:
        """The history, unless the tables have been changed, and so no longer stand for it."""
        features, targets = self._originals
        if Y is not self.Y or not (features.equals(self.X) and np.array_equal(targets, Y)):
            return None
        self.is_taken = True
        return self._history


class _Traced(pd.DataFrame):
    """Whatever pandas derives from it is a plain DataFrame again."""

    handover: Handover | None = None


def handed_history(X: Any, Y: Any) -> History | None:
    """The history behind `X` and `Y`, if they are the very tables that a forecaster is being fitted to."""
    return X.handover.history_for(Y) if isinstance(X, _Traced) and X.handover else None
