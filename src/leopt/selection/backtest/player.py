"""Plays each policy through the same periods, and carries its state between them."""

import math
import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from leopt.core import Decision, Floats, InfeasibleError, InputError, Layout, LeoptError, Progress, listing
from leopt.core.arguments import number
from leopt.core.decision import Values
from leopt.data.features import label_text
from leopt.prescribe.deciding import error_context
from leopt.runtime.context import RunContext
from leopt.selection.backtest.policy import Policy
from leopt.selection.backtest.referee import Referee
from leopt.selection.backtest.replay import Replay
from leopt.selection.backtest.response import carried_out
from leopt.selection.backtest.result import FAILED, Period
from leopt.selection.backtest.setting import Setting
from leopt.selection.backtest.state import Realized, Transition, known_values
from leopt.selection.backtest.timeline import Step


@dataclass
class Run:
    """One policy's way through the history."""

    policy: Policy
    fits: Collection[Step]
    """The steps before which it is fitted."""
    place: str = ""
    """What its errors add to the period's name."""
    state: dict[str, Floats] = field(default_factory=dict)
    is_optional: bool = False
    """Whether it is only a yardstick that the user did not name, and so must never stop the others."""
    failure: Period | None = None


class Player:
    """The `referee` scores every one of the `runs`, over these `steps`."""

    def __init__(
        self,
        referee: Referee,
        runs: list[Run],
        replay: Replay,
        steps: list[Step],
        *,
        state: Any,
        score: Any,
        fallback: Any,
        infeasible_cost: float | None,
    ) -> None:
        self._replay = replay
        self._referee = referee
        self._last = steps[-1]
        for run in runs:
            run.policy.expect(steps, run.fits)
        self._runs = runs
        self._score = score
        problem = referee.problem
        self._transition = Transition(problem, {} if state is None else state, "state")
        if not isinstance(fallback, Mapping) and fallback not in ("hold", "raise"):
            raise InputError(f"on_infeasible must be 'hold', 'raise' or a mapping, not {fallback!r}.")
        self._raises = fallback == "raise"
        self._fallback = Transition(
            problem, fallback if isinstance(fallback, Mapping) else {}, "on_infeasible"
        )
        self._names = [block.name for block in self._transition.layout.blocks]
        if extra := [block.name for block in self._fallback.layout.blocks if block.name not in self._names]:
            raise InputError(f"on_infeasible sets {listing(map(repr, extra))}, which is not in state.")
        timeline = referee.timeline
        if timeline.horizon > 1 and score is None:
            raise InputError(
                f"The objective spans {timeline.horizon} periods, of which only the first is carried out. "
                "Give that period's part of it as score=, such as score=holding * stock[0]."
            )
        if (self._names or timeline.horizon > 1) and len(timeline.labels) < len(timeline.history):
            raise InputError(
                "A state or a horizon needs one decision for each date. Give keys=, or sum the rows."
            )
        cost = infeasible_cost
        self._loss = problem.sign * (math.inf if cost is None else number("infeasible_cost", cost, -math.inf))

    @property
    def state_names(self) -> pd.Index:
        return pd.Index(list(self._transition.layout.names))

    def played(self, steps: list[Step], context: RunContext) -> Iterator[list[Period]]:
        """For each step, the period of each run."""
        for step in steps:
            context.report(Progress("Backtesting", step.period))
            self._expected: Floats | None = None
            self._setting: Setting | None = None
            yield [(self._optional_turn if run.is_optional else self._turn)(run, step) for run in self._runs]

    def _optional_turn(self, run: Run, step: Step) -> Period:
        if run.failure is None:
            try:
                with warnings.catch_warnings(action="ignore"):
                    return self._turn(run, step)
            except LeoptError as error:
                nothing = np.zeros(0)
                run.failure = Period((), nothing, nothing, refitted=False, status=FAILED, notes=[str(error)])
        return run.failure

    def _turn(self, run: Run, step: Step) -> Period:
        with error_context(f"Period {label_text(self._referee.timeline.labels[step.period])}{run.place}"):
            if step in run.fits:
                run.policy.fit(step.period)
            else:
                run.policy.catch_up(step.period)
            period = self._play(run, step)
            if step == self._last and (prices := run.policy.prices(run.state)) is not None:
                period.prices = self._flat(prices)
        period.closing = self._flat(run.state)
        return period

    def _flat(self, state: Mapping[str, Any]) -> Floats:
        return np.concatenate([[], *(np.ravel(state[name]) for name in self._names)])

    def _play(self, run: Run, step: Step) -> Period:
        if self._names or self._setting is None:  # without a state, one serves all the runs
            self._setting = self._referee.setting(step, run.state)
        setting = self._setting
        state = {name: setting.problem.known[name] for name in self._names}
        run.state = state
        columns = setting.layout.headers
        if self._referee.shows_recourse:  # by their full names, which are the same in every period
            blocks = (*setting.layout.blocks, *setting.problem.second.variables.blocks)
            columns = Layout(block for block in blocks if not block.auxiliary).names
        period = Period(
            columns=columns,
            decision=np.full(len(columns), np.nan),
            state=self._flat(state),
            refitted=step in run.fits,
        )
        seen = [known_values(setting.problem)]
        try:
            choice = run.policy.decide(step, state, setting)
            period.decision[: setting.layout.size] = choice.decision
            period.predicted = choice.predicted
            period.notes += choice.notes
            fell = self._replay.outcome(step.decision)
            if fell is None:
                period.status = "unobserved"
                return period
            problem, first_stage = setting.settled(choice.decision)
            if self._expected is None:  # one forecast serves all the runs
                self._expected = setting.expected()
            outcome = setting.outcome(fell, self._expected, choice.decision)
            seen = [
                known_values(problem),
                Decision(problem.decisions, first_stage),
                Values(problem.uncertain, outcome),
            ]
            period.status = "infeasible"
            response = run.policy.respond(step, state, setting, choice.decision, outcome)
            period.notes += response.notes
            after = carried_out(problem, first_stage, outcome, response.variables, choice.steering)
        except InfeasibleError as error:
            if self._raises and not run.is_optional:
                raise
            period.notes.append(str(error))
            period.value = self._loss
            # Without a decision, a rule that needs one has none to read.
            with nullcontext() if period.status == "infeasible" else suppress(InputError):
                run.state = state | self._fallback.after(Realized(*seen))
            return period
        if self._referee.shows_recourse:
            period.decision[setting.layout.size :] = after.variables.vector
        realized = Realized(*seen, after.variables, problem=problem)
        period.value = after.objective if self._score is None else realized.number(self._score, "score")
        period.violated = after.violated
        if after.limits is not None and after.levels is not None:
            period.readings = np.array([after.limits.vector, after.levels.vector])
        period.status = "feasible"
        run.state = self._transition.after(realized)
        return period
