"""What decides in a backtest, and the user's own rule as such a policy."""

import inspect
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Decision, Floats, InputError
from leopt.data.features import as_given
from leopt.data.history import History
from leopt.forecast.fitted import fresh_copy
from leopt.selection.backtest.setting import Setting
from leopt.selection.backtest.state import known_values
from leopt.selection.backtest.timeline import Step, Timeline
from leopt.selection.user_tables import coming_features, known_for, targets_with_gaps


class Choice(NamedTuple):
    decision: Floats
    predicted: float
    notes: list[str]


class Policy(ABC):
    """Moves through a history, and sees each outcome only after it has decided."""

    follows_outcomes = False
    """Whether it keeps up with the outcomes without being fitted again."""

    @abstractmethod
    def fit(self, period: int) -> None:
        """Learn from the periods that are over when this one begins."""

    @abstractmethod
    def catch_up(self, period: int) -> None:
        """Between fits, take in the periods that have ended since."""

    @abstractmethod
    def decide(self, step: Step, state: dict[str, Floats], setting: Setting) -> Choice:
        """`setting` has the known data of this step, with the state."""


class OwnPolicy(Policy):
    """A function `policy(X, Y, X_next, known)`, or an object with `fit(X, Y)` and `decide(X_next)`."""

    def __init__(self, given: Any, timeline: Timeline) -> None:
        self._is_object = hasattr(given, "fit") and hasattr(given, "decide")
        if isinstance(given, type) or not (self._is_object or _takes_four(given)):
            raise InputError(
                "baseline must be a function policy(X, Y, X_next, known), an object with fit(X, Y) and "
                f"decide(X), a forecaster or a Prescriber, not {given!r:.200}."
            )
        self._given = given
        self._timeline = timeline
        self._copies = timeline.history.copied_targets

    def fit(self, period: int) -> None:
        if self._is_object:
            past = self._timeline.past(period)
            self._fitted = fresh_copy(self._given)
            self._fitted.fit(*_tables(past), **known_for(self._fitted.fit, past.known))

    def catch_up(self, period: int) -> None:
        """A function is given the whole past with each call, and an object waits for its next fit."""

    def decide(self, step: Step, state: dict[str, Floats], setting: Setting) -> Choice:
        coming = coming_features(self._timeline.coming(step), self._copies)
        known = dict(known_values(setting.problem))
        if self._is_object:
            found = self._fitted.decide(coming, **known_for(self._fitted.decide, known))
        else:
            found = self._given(*_tables(self._timeline.past(step.period)), coming, known)
        if found is None:
            raise InputError("It returned None, and not a decision.")
        if isinstance(found, np.ndarray) and found.shape == (1, setting.layout.size):
            found = found[0]
        return Choice(decision=Decision.parse(setting.layout, found).vector, predicted=math.nan, notes=[])


def _tables(past: History) -> tuple[Any, Any]:
    """Copies, so that nothing the policy does to them reaches the history."""
    return as_given(past.X.copy()), targets_with_gaps(past)


def _takes_four(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None, None, None)
    except (TypeError, ValueError):
        return False
    return True
