"""What decides in a backtest, and the user's own rule or past decisions as such a policy."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, InputError, Layout, listing
from leopt.core.decision import Values
from leopt.core.layout import key_name
from leopt.core.limit import Steering
from leopt.core.multistage.multistage import Multistage
from leopt.forecast.fitted import fresh_copy
from leopt.selection.backtest.setting import Setting
from leopt.selection.backtest.state import known_values
from leopt.selection.backtest.timeline import Step, Timeline
from leopt.selection.recorded import Recorded
from leopt.selection.user_tables import (
    check_rule,
    coming_features,
    known_for,
    parsed_answer,
    past_tables,
    takes_outcome,
)


class Choice(NamedTuple):
    decision: Floats
    predicted: float
    notes: list[str]
    steering: Steering | None = None
    """How its second stage will serve the limits."""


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

    def __init__(self, given: Any, timeline: Timeline, what: str) -> None:
        self._is_object = hasattr(given, "fit") and hasattr(given, "decide")
        self._responds = takes_outcome(given.decide if self._is_object else given) and timeline.horizon == 1
        check_rule(given, what, with_outcome=self._responds)
        self._given = given
        self._timeline = timeline
        self._copies = timeline.history.copied_targets

    def fit(self, period: int) -> None:
        if self._is_object:
            past = self._timeline.past(period)
            self._fitted = fresh_copy(self._given)
            self._fitted.fit(*past_tables(past), **known_for(self._fitted.fit, past.known))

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
        decision = parsed_answer(found, setting.layout, setting.problem.uncertain)
        return Choice(decision=decision, predicted=math.nan, notes=[])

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
        named = {key_name(key): value for key, value in found.items()}
        return Response({k: v for k, v in named.items() if k not in setting.layout.by_name}, [])

    def _ask(self, step: Step, setting: Setting, **seen: Any) -> Any:
        coming = coming_features(self._timeline.coming(step), self._copies)
        known = dict(known_values(setting.problem))
        if self._is_object:
            return self._fitted.decide(coming, **known_for(self._fitted.decide, known), **seen)
        return self._given(*past_tables(self._timeline.past(step.period)), coming, known, **seen)


class Replayed(Policy):
    """Past decisions, which stay as they were whatever the state.

    With `sets_recourse`, those of second-stage variables count too.
    """

    def __init__(self, recorded: Recorded, timeline: Timeline, sets_recourse: bool) -> None:
        self._recorded = recorded
        self._timeline = timeline
        self._sets_recourse = sets_recourse
        self._tables: dict[tuple[str, ...], Floats] = {}

    def expect(self, steps: list[Step], fits: Collection[Step]) -> None:
        self._units = np.array([step.decision for step in steps])
        self._tables = {}

    def fit(self, period: int) -> None:
        """There is nothing to learn."""

    def catch_up(self, period: int) -> None:
        """Nor anything to take in."""

    def decide(self, step: Step, state: dict[str, Floats], setting: Setting) -> Choice:
        decision = self._values(step, setting).vector[: setting.layout.size]
        return Choice(decision=decision, predicted=math.nan, notes=[])

    def respond(
        self, step: Step, state: dict[str, Floats], setting: Setting, decision: Floats, outcome: Floats
    ) -> Response:
        values = self._values(step, setting)
        return Response({name: values[name] for name in values if name not in setting.layout.by_name}, [])

    def _values(self, step: Step, setting: Setting) -> Values:
        second = setting.problem.second.variables.blocks if self._sets_recourse else ()
        second = tuple(block for block in second if not block.auxiliary)
        layout = Layout([*setting.layout.blocks, *filter(self._recorded.sets, second)])
        if not layout.size:
            raise InputError(
                "The model decides nothing before the outcome, and current has none of the later variables.",
                hint=f"Name its columns after some of these: {listing(block.name for block in second)}.",
            )
        if layout.names not in self._tables:
            timeline = self._timeline
            self._tables[layout.names] = self._recorded.decisions(
                timeline.history, self._units, layout, setting.problem.uncertain, timeline.horizon
            )
        return Values(layout, self._tables[layout.names][self._units.searchsorted(step.decision)])
