"""`backtest`: a policy played through history, one period at a time."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping
from contextlib import nullcontext, suppress
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from leopt.core import (
    Decision,
    Floats,
    InfeasibleError,
    InputError,
    Progress,
    Reporter,
    SolverError,
    Stopped,
    listing,
)
from leopt.core.arguments import checked_confidence, number
from leopt.core.decision import Values
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import Known
from leopt.prescribe.deciding import check_planner, error_context
from leopt.prescribe.prescriber import Prescriber
from leopt.runtime.context import RunContext
from leopt.runtime.workers import Workers
from leopt.selection.backtest.result import Backtest, Period
from leopt.selection.backtest.rolling import Rolling, Step
from leopt.selection.backtest.schedule import default_start, first_period, refit_schedule
from leopt.selection.backtest.state import Realized, Transition, known_values
from leopt.solvers.second_stage import second_stage


def backtest(
    planner: Prescriber,
    X: Any,
    Y: Any = None,
    *,
    start: Any = None,
    state: Mapping[Any, Any] | None = None,
    score: Any = None,
    horizon: int | None = None,
    refit: int | str | None = 1,
    window: int | None = None,
    gap: int = 0,
    known: Known = None,
    on_infeasible: str | Mapping[Any, Any] = "hold",
    time: Hashable = None,
    keys: Any = None,
    observed: Any = None,
    missing: str | None = None,
    confidence: float = 0.95,
    progress: Reporter | None = None,
) -> Backtest:
    """From `start` on, decide each period from the earlier ones alone, and score it against its row of `Y`.

    Args:
        planner: A `Prescriber`, of which a copy is fitted. Without a state, each fit and its periods are one
            task for its `n_jobs` or `client`.
        X: Features `(n, p)`, or a `History`.
        Y: Targets `(n, k)`, unless `X` is a `History`.
        start: A time or a number of periods. By default it is half of them, or later if a series of a long
            table begins later.
        state: Maps a known parameter to its value in the next period: the name of a variable, a CVXPY
            expression, or a function of a mapping with the period's realized variables and parameters.
        score: With a `horizon`, the first period's share of the objective, given as a state is.
        horizon: The periods that the uncertain parameters span. Only the first is carried out.
        refit: Fit every so many periods, in each new calendar unit such as `"M"`, or once if None.
        window: Learn from at most this many periods.
        gap: Leave out this many of the latest.
        known: Overrides the planner's, as do `time`, `keys`, `observed` and `missing`.
        on_infeasible: For an infeasible period, `"hold"` (the state), `"raise"`, or a mapping like `state`.
        confidence: The level of the result's intervals.
        progress: Receives a `Progress` after each period.
    """
    if not isinstance(planner, Prescriber):
        raise InputError(f"backtest takes a Prescriber(problem, forecaster), not a {type(planner).__name__}.")
    check_planner(planner)
    history = _history(planner, X, Y, known, time=time, keys=keys, observed=observed, missing=missing)
    confidence = checked_confidence(confidence, only_describes=True)
    client = planner.client
    planner = clone(planner).set_params(client=None)
    rolling = Rolling(planner, history, horizon, gap, window)
    player = _Player(planner, rolling, state, score, on_infeasible)
    steps = _steps(rolling, start, gap)
    schedule = refit_schedule(refit, rolling.labels, steps[0].period)

    periods: list[Period] = []
    fits = [list(own) for _, own in groupby(steps, lambda step: schedule[step.period])]
    tasks = [fits] if state else [[one] for one in fits]  # a state ties each period to the one before
    remarks = _Remarks(rolling)
    try:
        with Workers(planner.n_jobs, None if state else client) as workers:
            for period, said in workers.map(player.played, tasks, len(tasks)):
                remarks.add(steps[len(periods)], said)
                periods.append(period)
                if progress:
                    progress(Progress("Backtesting", len(periods), len(steps)))
    except KeyboardInterrupt:
        if not periods:
            raise
    notes = [*remarks]
    if len(periods) < len(steps):
        notes.append(f"Interrupted after {len(periods):,} of {len(steps):,} periods.")
    index = rolling.labels[[step.period for step in steps[: len(periods)]]]
    return Backtest.of(planner, index, periods, player.closing(), rolling.horizon, confidence, tuple(notes))


def _history(planner: Prescriber, X: Any, Y: Any, known: Known, **given: Any) -> History:
    """The table, read by the `given` roles, or else those of the planner's last fit or its constructor."""
    own = {name: getattr(planner, name) for name in given}
    if not isinstance(X, History):
        own = getattr(planner, "roles_", own)
    history = History.of(X, Y, **{name: own[name] if role is None else role for name, role in given.items()})
    return history.knowing(planner.known, history.known, known)


def _steps(rolling: Rolling, start: Any, gap: int) -> list[Step]:
    labels = rolling.labels
    if start is None:
        first = default_start(rolling.history, gap)
    else:
        first = first_period(start, labels, are_times=rolling.history.times is not None)
    stop = len(labels) - rolling.horizon + 1 if rolling.foreseen else len(labels)
    if not gap + 2 <= first < stop:
        raise InputError(
            f"start={start!r} leaves {max(first - gap, 0):,} periods to learn from and "
            f"{max(stop - first, 0):,} to decide. The history runs from {label_text(labels[0])} to "
            f"{label_text(labels[-1])}."
        )
    steps = rolling.steps(first, stop)
    rolling.history.refuse_unscored(np.array([step.decision for step in steps]), "Start earlier")
    return steps


class _Remarks:
    """Many periods have the same note but for its figures, so only the first is kept."""

    def __init__(self, rolling: Rolling) -> None:
        self._rolling = rolling
        self._notes = dict[str, tuple[int, Step, str]]()

    def add(self, step: Step, notes: list[str]) -> None:
        for note in notes:
            kind = re.sub(r"-?[\d.,]+", "", note)
            count, first, text = self._notes.get(kind, (0, step, note))
            self._notes[kind] = count + 1, first, text

    def __iter__(self) -> Iterator[str]:
        rolling = self._rolling
        if rolling.foreseen:
            yield f"{listing(map(repr, rolling.foreseen))} counted as known for the whole horizon ahead."
        if rolling.horizon > 1:
            yield (
                "predicted covers the whole horizon. Any later decisions in the second stage see the whole "
                "path, which flatters it."
            )
        for count, step, text in self._notes.values():
            others = f", and much the same in {count - 1:,} more" if count > 1 else ""
            yield f"Period {label_text(rolling.labels[step.period])}{others}: {text}"


class _Player:
    """Plays one period after another, and carries the state between them."""

    def __init__(self, planner: Prescriber, rolling: Rolling, state: Any, score: Any, fallback: Any) -> None:
        self._rolling = rolling
        self._score = score
        problem = planner.problem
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
        if rolling.horizon > 1 and score is None:
            raise InputError(
                f"The objective spans {rolling.horizon} periods, of which only the first is carried out. "
                "Give that period's part of it as score=, such as score=holding * stock[0]."
            )
        if (self._names or rolling.horizon > 1) and len(rolling.labels) < len(rolling.history):
            raise InputError(
                "A state or a horizon needs one decision for each date. Give keys=, or sum the rows."
            )
        cost = planner.infeasible_cost
        self._loss = problem.sign * (math.inf if cost is None else number("infeasible_cost", cost, -math.inf))
        self._state: dict[str, Floats] = {}
        self._said: list[str] = []

    def played(self, fits: list[list[Step]], context: RunContext) -> Iterator[tuple[Period, list[str]]]:
        """Each period with its notes. The steps of one inner list share a fit."""
        for steps in fits:
            for step in steps:
                context.report(Progress("Backtesting", step.period))
                self._said = []
                with error_context(f"Period {label_text(self._rolling.labels[step.period])}"):
                    if step is steps[0]:
                        self._rolling.fit(step.period)
                    else:
                        self._rolling.catch_up(step.period)
                    period = self.play(step, step is steps[0])
                yield period, self._said

    def closing(self) -> pd.Series:
        values = [np.ravel(self._state[name]) for name in self._names]
        return pd.Series(np.concatenate([[], *values]), list(self._transition.layout.names))

    def play(self, step: Step, refitted: bool) -> Period:
        rows = self._rolling.rows(step, self._state)
        problem = self._rolling.problem(rows)
        self._state = state = {name: problem.known[name] for name in self._names}
        period = Period(np.full(problem.decisions.size, np.nan), self.closing().to_numpy(), refitted)
        seen = [known_values(problem)]
        try:
            plan = self._planned(rows)
            period.decision = plan.to_numpy()[0]
            period.predicted = plan.attrs["objective"][0]
            seen.append(Decision(problem.decisions, period.decision))
            period.status = "unobserved"
            if (outcome := self._rolling.outcome(step, rows, period.decision)) is None:
                return period
            seen.append(Values(problem.uncertain, outcome))
            period.status = "infeasible"
            after = second_stage(problem, period.decision, outcome)
        except InfeasibleError as error:
            if self._raises:
                raise
            self._said.append(str(error))
            period.value = self._loss
            # Without a decision, a rule that needs one has none to read.
            with nullcontext() if period.status == "infeasible" else suppress(InputError):
                self._state = state | self._fallback.after(Realized(*seen))
            return period
        realized = Realized(*seen, after.variables)
        period.value = after.objective if self._score is None else realized.number(self._score, "score")
        period.violated = after.violated
        period.status = "feasible"
        self._state = self._transition.after(realized)
        return period

    def _planned(self, rows: History) -> pd.DataFrame:
        plan = self._rolling.decide(rows)
        if plan.attrs["status"] == ["interrupted"]:
            raise Stopped
        if plan.isna().any(axis=None):
            raise SolverError("time_limit ran out before a decision was found.")
        self._said += plan.attrs["notes"]
        return plan
