"""A `Multistage` laid over a history: which of its periods falls on each date, and how far plans look."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, Hint, InputError, Integers, Option, counted, listing
from leopt.core.arguments import whole_number
from leopt.core.multistage.multistage import MAX_PERIODS, Multistage
from leopt.data.columns import named_columns
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import varying
from leopt.data.periods import Periods
from leopt.prescribe.look_ahead import refuse_look_ahead
from leopt.prescribe.multistage.known import dated_period
from leopt.selection.backtest.referee import Referee
from leopt.selection.backtest.schedule import exact_period
from leopt.selection.backtest.setting import Setting
from leopt.selection.backtest.timeline import Step, Timeline

LOOK_AHEAD = 24  # periods, or a cycle if that is longer, for plans that must end; a round figure


class Outline(NamedTuple):
    """What one plan is trained on."""

    model: Multistage
    known: dict[str, Floats]
    """The state, and the table's known data by period."""
    reach: float
    """For how many periods it may be followed."""


class Agenda(Referee):
    """`history` holds the known data. `place` must come before anything is played."""

    shows_recourse = True

    def __init__(
        self, model: Multistage, history: History, horizon: int | None, gap: int, window: int | None
    ) -> None:
        own = {name: value for name, value in history.known.items() if not _is_by_row(name, history, model)}
        self._model = self._given = model = model.given(own)
        self.problem = model.problem(0)
        self._table = replace(history, known={k: v for k, v in history.known.items() if k not in own})
        by_row = self.table.for_entries(self.problem).known_data(self.problem).per_row
        self._by_row = {name: rows for name, rows in by_row.items() if name not in own}
        self._states = list(self.problem.state.by_name)
        self.timeline = Timeline(self.arranged(history), 1, 1, gap, window)
        refuse_look_ahead(self.timeline.history, self.timeline.gap)
        self.numbers = _calendar_numbers(self.timeline)
        """Of each period of the history. An absent date keeps its number."""
        self._is_dated = self._periods_differ()
        self._origin = 0
        self.horizon = model.periods
        if horizon is not None:
            self.horizon = whole_number("horizon", horizon, 1, MAX_PERIODS // 2)
        self._foreseen = [name for name in self._by_row if name not in self._states]
        if self._foreseen and self.horizon is None:
            raise InputError(
                f"The table sets {listing(self._foreseen)} by date, but the model's horizon has no end.",
                hint=Hint("Say how many periods each plan looks ahead, with ", Option("horizon"), "."),
            )

    @property
    def table(self) -> History:
        return self._table

    def arranged(self, history: History) -> History:
        return replace(history, known={}, varying=()).for_entries(self.problem)

    def _periods_differ(self) -> bool:
        known = {name: rows[0] for name, rows in self._by_row.items()}
        periods = dict.fromkeys(self._model.period(t, known) for t in range(self._model.cycle))
        names = self.problem.state.names
        if any(set(period.incoming.names) != set(names) for period in periods):
            raise InputError(
                "To be played through a history, every period must start from the state that period 0 sets "
                f"with state=: {listing(names) or 'none'}."
            )
        return len(periods) > 1

    def require_end(self) -> list[str]:
        """For a planner that cannot look ahead without end. It returns a note, if that changes anything."""
        if self.horizon is not None:
            return []
        self.horizon = max(LOOK_AHEAD, self._model.cycle)
        note = f"Its plans must end, so they look {self.horizon:,} periods ahead. "
        return [Hint(note, Option("horizon"), " sets that.")]

    def require_rows(self) -> None:
        """For a planner that reads the features of every period of its plan."""
        self.timeline.foreseen = self.timeline.changing_columns()

    def place(self, origin: Any, first: int, is_chosen: bool) -> None:
        model = self._model
        timeline = self.timeline
        if origin is not None:
            self._is_dated = True
            self._origin = self._number_of(origin)
        elif self._is_dated:
            self._origin = self._plain_origin(first, is_chosen)
        elif model.periods and self.horizon:  # long enough for any plan
            self._model = Multistage(self.problem, max(2 * self.horizon - 1, 2), model.discount)
        timeline.foreseen = list(dict.fromkeys([*timeline.foreseen, *self._foreseen]))
        if timeline.foreseen:
            later = range(first, len(timeline.labels))
            timeline.stop = next((period for period in later if not self._has_rows(period)), later.stop)

    def _number_of(self, origin: Any) -> int:
        labels = self.timeline.labels
        period = exact_period(origin, labels, self.timeline.history.times is not None, "origin")
        if period is None:
            raise InputError(
                f"origin={origin!r} is no period of the history, which runs from {label_text(labels[0])} to "
                f"{label_text(labels[-1])}.",
                hint="Any date on which the model's period 0 falls will do.",
            )
        return int(self.numbers[period])

    def _plain_origin(self, first: int, is_chosen: bool) -> int:
        """Without dates, period 0 could be the first, the first that is played, or that after the last."""
        model = self._model
        labels = self.timeline.labels
        if (period := dated_period(model, labels[:1], labels, self._by_row)) is not None:
            return -period
        end = self.numbers[-1] + 1
        if is_chosen and end - self.numbers[first] == model.periods:
            return int(self.numbers[first])
        if end % model.cycle == 0 and not (is_chosen and self.numbers[first] % model.cycle):
            return 0
        raise InputError(
            f"The model's {model.cycle:,} periods differ, and it is not plain on which dates they fall: the "
            f"history runs from {label_text(labels[0])} to {label_text(labels[-1])}, and is played from "
            f"{label_text(labels[first])}.",
            hint=Hint("Give a date of period 0, as ", Option("origin"), "."),
        )

    def _position(self, period: int) -> int:
        """The model's period on this one of the history."""
        return int(self.numbers[period] - self._origin) % self._model.cycle if self._is_dated else 0

    def _left(self, period: int) -> float:
        """The periods from this one to the date on which the model ends."""
        ends = self._is_dated and self._model.periods
        return self._model.cycle - self._position(period) if ends else math.inf

    def _has_rows(self, period: int) -> bool:
        """Whether the table has each date of this period's plan."""
        count = int(min(self.horizon or 1, self._left(period)))
        numbers = self.numbers[period : period + count]
        return len(numbers) == count == numbers[-1] - numbers[0] + 1

    def setting(self, step: Step, state: dict[str, Floats]) -> Setting:
        known = {name: rows[step.decision] for name, rows in self._by_row.items()}
        problem = self._model.problem(self._position(step.period)).given(known | state)
        return Setting(problem, problem.known)

    def outline(self, step: Step, state: dict[str, Floats], wanted: int) -> Outline:
        """For a plan that begins at this step, and is to be followed for the `wanted` periods.

        To follow a rolling horizon for a while, the plan is that much longer. The table's known data count
        as known only over the horizon itself, so they leave no room for that.
        """
        left = self._left(step.period)
        reach = length = left
        if self.horizon is not None and self.horizon < left:
            reach = 1 if self._foreseen else min(wanted, self.horizon)
            length = min(self.horizon + reach - 1, left)
        periods = None if length == math.inf else int(length)
        known = {name: self._by_row[name][step.decision :][:periods] for name in self._foreseen} | state
        return Outline(self._model.following(self._position(step.period), periods, known), known, reach)

    def whole(self, steps: list[Step], state: dict[str, Floats]) -> Multistage:
        """The periods of these steps as one model, without a discount."""
        periods = []
        for step in steps:
            known = {name: self._by_row[name][step.decision] for name in self._foreseen}
            periods.append(self._model.period(self._position(step.period), known))
        start = [np.ravel(state[name]) for name in periods[0].incoming.by_name]
        return Multistage.of_periods(periods, np.concatenate([[], *start]))

    def after(self, period: int) -> Multistage:
        """The model, with the one that follows this period of the history as its period 0."""
        position = (self._position(period) + 1) % self._model.cycle
        return self._model.following(position) if self._is_dated else self._given

    def notes(self) -> list[str]:
        model = self._model
        if not self._is_dated or model.cycle == 1:
            return []
        dates = self.timeline.labels[(self.numbers - self._origin) % model.cycle == 0]
        note = (
            f"The model's period 0 falls on {label_text(dates[-1])}, and every "
            f"{counted(model.cycle, 'period')} before."
        )
        if model.periods:
            note += " Each plan ends where the model does. It then starts again, from the state that is left."
        return [note]


def _is_by_row(name: str, history: History, model: Multistage) -> bool:
    value = history.known[name]
    if name in history.varying or isinstance(value, str) or named_columns(value):
        return True
    with suppress(InputError):  # it has another length, so it may run over the model's periods
        return bool(varying({name: value}, model.parameters, history.X.index, len(history), history.unit))
    return False


def _calendar_numbers(timeline: Timeline) -> Integers:
    if timeline.history.times is not None:
        with suppress(InputError):  # then the rows themselves are the periods
            return Periods.around_gaps(timeline.labels).numbers(timeline.labels)
    return np.arange(len(timeline.labels))
