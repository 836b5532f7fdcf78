"""A planner that moves through a history, and sees each outcome only after it has decided."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import Floats, InputError, Integers, SolverError, Stopped
from leopt.core.arguments import whole_number
from leopt.data.history import History
from leopt.data.period_axis import arranged, path_entries
from leopt.data.reading import Roles
from leopt.forecast.fitted import as_forecaster
from leopt.prescribe.horizons import for_horizon
from leopt.prescribe.look_ahead import refuse_look_ahead
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.backtest.policy import Choice, Policy
from leopt.selection.backtest.referee import Referee
from leopt.selection.backtest.setting import ForecastSetting, Setting
from leopt.selection.backtest.timeline import Step, Timeline
from leopt.solvers.second_stage import steering_of


class Rolling(Policy, Referee):
    """`history` holds the known data, and what its columns mean. A copy of `planner` is fitted to it."""

    def __init__(
        self, planner: Prescriber, history: History, horizon: int | None, gap: int, window: int | None
    ) -> None:
        self.problem = planner.problem
        tags = as_forecaster(planner.forecaster).tags
        self._is_path = tags.is_path
        self._appends = tags.is_path or tags.follows_outcomes
        self.follows_outcomes = tags.follows_outcomes and not tags.is_path
        horizon = planner.horizon if horizon is None else horizon
        horizon = None if horizon is None else whole_number("horizon", horizon, 1)
        if planner.controls and horizon not in (None, 1):
            raise InputError("controls cannot be used with a horizon: a control is one value, not a path.")
        is_plain = not history.is_long and history.observed is None and history.censored is None
        self._learns_paths = horizon not in (None, 1) and is_plain and not (planner.horizon or self._appends)
        """Whether the whole path is learned from the features of its first period."""
        if self._learns_paths or (horizon == 1 and not (planner.horizon or self._is_path)):
            self._horizon = None
        else:
            self._horizon = horizon
        self._asked = horizon
        self._planner = clone(planner).set_params(
            known=None, horizon=self._horizon, **dict.fromkeys(Roles._fields)
        )
        history, self._entries = self._for_model(history)
        self.horizon = periods = len(self._entries)
        self.timeline = Timeline(history, periods, 1 if self._learns_paths else periods, gap, window)
        if periods == 1 and not self._is_path:
            refuse_look_ahead(history, self.timeline.gap)
        self._seen = 0

    def arranged(self, history: History) -> History:
        return self._for_model(history)[0]

    def _for_model(self, history: History) -> tuple[History, Integers]:
        """The history with the entries of one period, and where each period's lie in ξ."""
        count = history.values.shape[1]
        size = self.problem.uncertain.size
        if self._learns_paths or (self._is_path and not history.is_long):
            entries = path_entries(self.problem.uncertain, history.columns, count, "Y")
            if self._asked not in (None, len(entries)):
                raise InputError(
                    f"horizon is {self._asked}, but with {count} series in Y the problem spans "
                    f"{len(entries)}. Y has a row per period, with that period's values alone."
                )
            history = history.for_model(self.problem)
            return history.as_time_series() if self._is_path else history, entries
        if self._horizon:
            if history.times is None:  # its rows follow each other
                history = replace(history, times=pd.RangeIndex(len(history.X)))
            return for_horizon(history, self.problem, self._horizon)
        if not history.is_long and count < size and size % count == 0:
            raise InputError(
                f"A row of Y has {count} of the {size} uncertain entries. If they are a path "
                f"over time, pass horizon={size // count}. For a long table, pass keys=."
            )
        return history.for_entries(self.problem), np.arange(size)[None]

    def fit(self, period: int) -> None:
        self._seen = period - self.timeline.gap
        past = self.timeline.past(period)
        if self._learns_paths:
            past = _with_paths_as_targets(past, self._entries)
        self._fitted = clone(self._planner).fit(past)

    def catch_up(self, period: int) -> None:
        seen = period - self.timeline.gap
        if self._appends and seen > self._seen:
            self._fitted = self._fitted.append(self.timeline.history.periods(self._seen, seen))
            self._seen = seen

    def setting(self, step: Step, state: dict[str, Floats]) -> ForecastSetting:
        standing = self.timeline.history.standing_known
        rows = self._fitted.adapter_.read(self.timeline.coming(step), known=state, defaults=standing)
        return ForecastSetting(self._fitted, rows, self._entries)

    def decide(self, step: Step, state: dict[str, Floats], setting: Setting) -> Choice:
        if not setting.layout.size and not self.problem.decisions.size:
            return Choice(decision=np.zeros(0), predicted=math.nan, notes=[])
        own = (
            setting if setting.planner is self._fitted else self.setting(step, self._shared(setting) | state)
        )
        if own.layout.names != setting.layout.names:
            raise InputError("Its first-stage entries must be the planner's, in the same order.")
        plan = self._fitted.decide(own.rows)
        if plan.attrs["status"] == ["interrupted"]:
            raise Stopped
        if plan.isna().any(axis=None):
            raise SolverError("time_limit ran out before a decision was found.")
        return Choice(
            decision=plan.to_numpy()[0],
            predicted=plan.attrs["objective"][0],
            notes=plan.attrs["notes"],
            steering=steering_of(plan),
        )

    def _shared(self, setting: Setting) -> dict[str, Floats]:
        """Of the known data that the scoring model brings, those that its own has too, and was not given."""
        return {
            block.name: setting.planned[block.name]
            for block in self.problem.parameters.blocks
            if block.name in setting.planned
            and block.name not in self.timeline.history.known
            and np.shape(setting.planned[block.name]) == block.shape
        }


def _with_paths_as_targets(past: History, entries: Integers) -> History:
    """Each row's targets become its whole horizon, which must be over too."""
    horizon = len(entries)
    if (count := len(past) - horizon + 1) < 2:
        raise InputError(f"{len(past)} periods are too few to learn a horizon of {horizon}.")
    starts = np.arange(count)
    paths = arranged(past.values[starts[:, None] + np.arange(horizon)], entries)
    return replace(past.take(starts), Y=paths, values=paths, seen=np.ones(paths.shape, bool), columns=None)
