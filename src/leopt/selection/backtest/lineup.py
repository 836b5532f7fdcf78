"""Whatever a user gives to be played, as policies under one referee."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from leopt.core import Floats, InputError, Problem, listing
from leopt.core.multistage.multistage import Multistage
from leopt.data.history import History
from leopt.forecast.empirical import Empirical
from leopt.prescribe.deciding import check_planner
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.backtest.agenda import Agenda
from leopt.selection.backtest.policy import OwnPolicy, Policy, Replayed
from leopt.selection.backtest.referee import Referee
from leopt.selection.backtest.result import Period
from leopt.selection.backtest.rolling import Rolling
from leopt.selection.backtest.timeline import Step
from leopt.selection.backtest.trained import Trained
from leopt.selection.recorded import Recorded


class Lineup:
    """The model of `planner` scores every policy. `history` holds the known data."""

    def __init__(
        self, planner: Prescriber, history: History, horizon: int | None, gap: int, window: int | None
    ) -> None:
        self._planner = planner = clone(planner).set_params(client=None)
        self._history = history
        self._horizon = horizon
        self._gap = gap
        self._window = window
        self._models: list[Referee] = []
        self._trained: list[Trained] = []
        self.is_multistage = isinstance(planner.problem, Multistage)
        self.own = self._moving(planner, history, horizon)
        """The planner's policy."""
        self.referee = self._models[0]

    def _moving(self, planner: Prescriber, history: History, horizon: int | None) -> Policy:
        if isinstance(planner.problem, Multistage):
            agenda = Agenda(planner.problem, history, horizon, self._gap, self._window)
            self._models.append(agenda)
            self._trained.append(Trained(planner, agenda))
            return self._trained[-1]
        rolling = Rolling(planner, history, horizon, self._gap, self._window)
        self._models.append(rolling)
        return rolling

    def history_alone(self) -> Policy:
        """The planner without its forecaster. It must be told a horizon that a time series would find."""
        planner = clone(self._planner).set_params(forecaster=Empirical(), pooling="pooled")
        horizon = self._horizon if self.is_multistage else self.referee.horizon
        return self._moving(planner, self._history, horizon)

    def add(self, given: Any, what: str) -> Policy:
        """A forecaster, a `Prescriber`, a rule of the user's own or past decisions, given as `what`."""
        planner = self._planner
        if isinstance(given, Recorded):
            return Replayed(given, self.referee.timeline, self.referee.shows_recourse)
        if hasattr(given, "distribution") and not isinstance(given, type):
            given = clone(planner).set_params(forecaster=given, pooling="pooled")
        if not isinstance(given, Prescriber):
            return OwnPolicy(given, self.referee.timeline, what)
        check_planner(given)
        is_multistage = isinstance(given.problem, Multistage)
        if is_multistage and not self.is_multistage:
            raise InputError(
                "Its model is a Multistage, but the one that scores it has two stages.",
                hint="Swap them, so that the Multistage scores both.",
            )
        if is_multistage:
            _check_alike(given.problem.problem(0), self.referee.problem)
        history = self._history
        own = clone(given).set_params(client=None)
        if is_multistage == self.is_multistage:
            own.horizon = given.horizon or planner.horizon
            horizon = None if given.horizon else self._horizon
        else:  # each period's setting brings it the rest of the known data
            history = self.referee.table
            horizon = None
        if self.is_multistage:
            history = _knowing_only(history, given.problem.parameters.by_name)
        return self._moving(own, history.knowing(given.known, history.known), horizon)

    def steps(self, first: int, origin: Any, is_chosen: bool) -> list[Step]:
        """Those from period `first` on that every policy can decide. `is_chosen` if the user named it."""
        if origin is not None and not self.is_multistage:
            raise InputError("origin dates period 0 of a Multistage, but this model has two stages.")
        timeline = self.referee.timeline
        for policy in self._trained:
            policy.prepare(first)
        for model in self._models:
            model.place(origin, first, is_chosen)
            timeline.foresee(model.timeline)
        return timeline.steps(first)


def is_history_alone(given: Any) -> bool:
    """Whether it is that very baseline, which then need not be played twice. A subclass may differ."""
    return type(given) is Empirical


def _check_alike(own: Problem, scoring: Problem) -> None:
    for what, ours, theirs in (
        ("state", own.state, scoring.state),
        ("outcome", own.uncertain, scoring.uncertain),
    ):
        if ours.names != theirs.names:
            raise InputError(
                f"Its {what} must be that of the model which scores it, in the same order: "
                f"{listing(theirs.names) or 'none'}. It has {listing(ours.names) or 'none'}."
            )
    if own.maximize != scoring.maximize:
        raise InputError("It must minimize or maximize, as the model which scores it does.")


def _knowing_only(history: History, names: Collection[str]) -> History:
    known = {name: value for name, value in history.known.items() if name in names}
    return replace(history, known=known, varying=tuple(name for name in history.varying if name in names))


def shared_prices(plays: Iterable[Sequence[Period]]) -> Floats | None:
    """Of the final states: the mean over the policies that can tell.

    For two policies, that is the trapezoid rule for the cost-to-go between their states.
    """
    prices = [periods[-1].prices for periods in plays if periods[-1].prices is not None]
    return np.mean(prices, axis=0) if prices else None
