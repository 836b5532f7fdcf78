"""A planner of a `Multistage` that moves through a history, and follows a policy while that is sound."""

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

import leopt.solvers.multistage.policy as solved
from leopt.core import Floats, InfeasibleError, InputError, Layout, LeoptError, Stopped
from leopt.core.decision import Values
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.process import Process
from leopt.core.risk.base import checked_risk
from leopt.data.reading import Roles
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.backtest.agenda import Agenda, Outline
from leopt.selection.backtest.policy import Choice, Policy, Response
from leopt.selection.backtest.setting import Setting
from leopt.selection.backtest.timeline import Step
from leopt.solvers.multistage.total_risk import is_about_total


@dataclass
class _Course:
    """A policy, and how far along it the history has come."""

    policy: solved.Policy
    process: Process
    outline: Outline
    memory: Floats
    period: int = 0
    node: int | None = None

    def situation(self, state: Mapping[str, Floats]) -> dict[str, Any]:
        known = {**state, **Values(self.process.memory, self.memory)}
        return {"period": self.period, "known": known, "node": self.node}

    def advance(self, outcome: Floats, uncertain: Layout) -> None:
        before = np.array([-1 if self.node is None else self.node])
        self.node = int(self.process.locate(self.period, before, outcome[None], uncertain)[0])
        self.memory = self.process.remember(self.period, self.memory[None], outcome[None])[0]
        self.period += 1


class Trained(Policy):
    """A copy of `planner` is fitted to the history of `agenda`, which also says what each plan covers."""

    follows_outcomes = True

    def __init__(self, planner: Prescriber, agenda: Agenda) -> None:
        unset = dict.fromkeys(["known", "client", *Roles._fields])
        self._planner = clone(planner).set_params(**unset)
        self.agenda = agenda
        self._timeline = agenda.timeline
        self._course: _Course | None = None
        self._remarks: list[str] = []

    def prepare(self, period: int) -> None:
        """Find out what its plans need, before the steps from this period on are settled."""
        with suppress(LeoptError):  # which the fit of that period raises again, with its place
            self.fit(period)
            learned = self._fitted.forecaster_
            if learned.replans or learned.needs_rows:
                self._remarks = self.agenda.require_end()
            if learned.needs_rows:
                self.agenda.require_rows()

    def model_after(self, period: int) -> Multistage:
        return self.agenda.after(period)

    def expect(self, steps: list[Step], fits: Collection[Step]) -> None:
        self._breaks = [*(step.period for step in fits), steps[-1].period + 1]

    def fit(self, period: int) -> None:
        self._seen = period - self._timeline.gap
        self._fitted = clone(self._planner).fit(self._timeline.past(period))
        self._course = None

    def catch_up(self, period: int) -> None:
        """The policy moves on by the last outcome, if that is known in full. Or else it is dropped."""
        course = self._course
        history = self._timeline.history
        last = period - 1
        is_known = history.is_whole[last] and not history.at_least_outcomes[last].any()
        is_next = self.agenda.numbers[period] == self.agenda.numbers[last] + 1
        if course and self._is_lasting and is_known and is_next and course.period + 1 < course.outline.reach:
            course.advance(history.outcomes[last], self.agenda.problem.uncertain)
        else:
            self._course = None

    @property
    def _is_lasting(self) -> bool:
        """Whether a policy's later periods would know all that a new one would."""
        adapter = self._fitted.adapter_
        return not (adapter.replans or adapter.reads_covariates or self._timeline.gap or self._has_target)

    @property
    def _has_target(self) -> bool:
        """A target is for the total of one horizon, which a longer or a later plan does not share."""
        risk = checked_risk(self._planner.risk)
        return risk is not None and is_about_total(risk)

    def decide(self, step: Step, state: dict[str, Floats], setting: Setting) -> Choice:
        size = setting.layout.size
        notes = []
        self._outcome: Floats | None = None
        if self._course is None and (size or not self._fitted.adapter_.replans):
            self._course = self._trained(step, state)
            notes = self._notes(self._course)
        if self._course is None or not size:
            return Choice(decision=np.zeros(0), predicted=math.nan, notes=notes)
        found = self._course.policy.decide(**self._course.situation(state))
        if found.layout.names[:size] != setting.layout.names:
            raise InputError("Its first-stage entries must be the planner's, in the same order.")
        return Choice(decision=found.vector[:size], predicted=math.nan, notes=notes)

    def respond(
        self, step: Step, state: dict[str, Floats], setting: Setting, decision: Floats, outcome: Floats
    ) -> Response:
        self._outcome = outcome
        if self._course and self._fitted.adapter_.replans and not _moves_state(self._course.outline.model):
            return super().respond(step, state, setting, decision, outcome)  # that spares a second plan
        notes = []
        try:
            if self._course is None or self._fitted.adapter_.replans:
                course = self._trained(
                    step, state, outcome=outcome, decided=decision if decision.size else None
                )
                notes = self._notes(course)
                found = course.policy.decide()
            else:
                found = self._course.policy.decide(**self._course.situation(state), outcome=outcome)
        except InfeasibleError as error:  # which may be that of a later period
            return Response(
                {}, [f"The plan has no second stage, so the period is played for itself. {error}"]
            )
        second = setting.problem.second.variables.by_name
        return Response({name: found[name] for name in found if name in second}, notes)

    def prices(self, state: dict[str, Floats]) -> Mapping[str, Any] | None:
        course = self._course
        if course is None or self._fitted.adapter_.replans or self._outcome is None or self._has_target:
            return None
        if course.period + 1 == course.outline.model.periods:
            return {name: np.zeros_like(value) for name, value in state.items()}
        course.advance(self._outcome, self.agenda.problem.uncertain)
        try:
            return course.policy.marginal_values(**course.situation(state))
        except InfeasibleError:
            return None

    def _trained(self, step: Step, state: dict[str, Floats], **seen: Floats | None) -> _Course:
        timeline = self._timeline
        if (latest := step.period - timeline.gap) > self._seen:
            self._fitted = self._fitted.append(timeline.history.periods(self._seen, latest))
            self._seen = latest
        until = min(period for period in self._breaks if period > step.period)
        wanted = until - step.period if self._is_lasting else 1
        outline = self.agenda.outline(step, state, wanted)
        coming = timeline.coming(step, outline.model.periods if self._fitted.forecaster_.needs_rows else 1)
        policy, process = self._fitted.adapter_.trained(
            self._fitted, coming, known=outline.known, problem=outline.model, **seen
        )[:2]
        if policy.status == "interrupted":
            raise Stopped
        return _Course(policy, process, outline, process.start)

    def _notes(self, course: _Course) -> list[str]:
        notes = [*self._fitted.adapter_.notes, *self._remarks]
        periods = course.outline.model.periods
        if periods and self.agenda.horizon and periods > self.agenda.horizon:
            notes.append(
                f"So that one policy serves {course.outline.reach} periods, it was trained on {periods}."
            )
        if course.policy.status == "limit":
            notes.append("time_limit stopped the training of its policy.")
        return notes


def _moves_state(model: Multistage) -> bool:
    """Whether the second stage of period 0 has any effect on the later periods."""
    period = model.period(0)
    return bool((period.transition.column >= len(period.problem.first.cost)).any())
