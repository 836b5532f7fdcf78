"""What decides in a backtest, and the user's own rule as such a policy."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Decision, Floats, InputError
from leopt.core.decision import Values
from leopt.core.multistage.multistage import Multistage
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


class Response(NamedTuple):
    variables: Mapping[str, Any]
    """Those of the second stage that the policy sets itself."""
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

    def respond(
        self, step: Step, state: dict[str, Floats], setting: Setting, decision: Floats, outcome: Floats
    ) -> Response:
        """Once the outcome is seen. By default the second stage does what is best for this period alone."""
        return Response({}, [])

    def prices(self, state: dict[str, Floats]) -> Mapping[str, Any] | None:
        """What a unit of each state is worth after the last period, if it can tell."""
        return None

    def model_after(self, period: int) -> Multistage | None:
        """Its multistage model if it has one, with the period that follows this one as period 0."""
        return None

    def expect(self, steps: list[Step], fits: Collection[Step]) -> None:
        """Hear which steps it will play, and before which it will be fitted."""
        return


class OwnPolicy(Policy):
    """A function `policy(X, Y, X_next, known)`, or an object with `fit(X, Y)` and `decide(X_next)`.

    One that also takes an `outcome` is asked again once that is seen, for any second-stage variables.
    """

    def __init__(self, given: Any, timeline: Timeline) -> None:
        self._is_object = hasattr(given, "fit") and hasattr(given, "decide")
        self._responds = _takes_outcome(given.decide if self._is_object else given) and timeline.horizon == 1
        if isinstance(given, type) or not (self._is_object or _takes_four(given, self._responds)):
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
        if not setting.layout.size:
            if not self._responds:
                raise InputError(
                    "The model decides nothing before the outcome.",
                    hint="To see it and set the period's variables, the rule needs an argument `outcome`.",
                )
            return Choice(decision=np.zeros(0), predicted=math.nan, notes=[])
        found = self._ask(step, setting, **({"outcome": None} if self._responds else {}))
        if isinstance(found, np.ndarray) and found.shape == (1, setting.layout.size):
            found = found[0]
        decision = Decision.parse(setting.layout, found, setting.problem.uncertain)
        return Choice(decision=decision.vector, predicted=math.nan, notes=[])

    def respond(
        self, step: Step, state: dict[str, Floats], setting: Setting, decision: Floats, outcome: Floats
    ) -> Response:
        if not self._responds:
            return super().respond(step, state, setting, decision, outcome)
        found = self._ask(step, setting, outcome=dict(Values(setting.problem.uncertain, outcome)))
        if not isinstance(found, Mapping):
            raise InputError(
                f"Given the outcome, it must map variables to values, not return {found!r:.200}."
            )
        named = {key.name() if hasattr(key, "is_dcp") else key: value for key, value in found.items()}
        return Response({k: v for k, v in named.items() if k not in setting.layout.by_name}, [])

    def _ask(self, step: Step, setting: Setting, **seen: Any) -> Any:
        coming = coming_features(self._timeline.coming(step), self._copies)
        known = dict(known_values(setting.problem))
        if self._is_object:
            found = self._fitted.decide(coming, **known_for(self._fitted.decide, known), **seen)
        else:
            found = self._given(*_tables(self._timeline.past(step.period)), coming, known, **seen)
        if found is None:
            raise InputError("It returned None, and not a decision.")
        return found


def _tables(past: History) -> tuple[Any, Any]:
    """Copies, so that nothing the policy does to them reaches the history."""
    return as_given(past.X.copy()), targets_with_gaps(past)


def _takes_outcome(function: Any) -> bool:
    try:
        return "outcome" in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def _takes_four(function: Any, and_outcome: bool) -> bool:
    try:
        inspect.signature(function).bind(None, None, None, None, **({"outcome": None} if and_outcome else {}))
    except (TypeError, ValueError):
        return False
    return True
