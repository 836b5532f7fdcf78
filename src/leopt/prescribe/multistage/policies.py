"""From a history and a multistage model to the policy of the coming periods."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Hashable
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np
import pandas as pd

from leopt.core import (
    Affine,
    Decision,
    Floats,
    Hint,
    InputError,
    Integers,
    Layout,
    Option,
    Reporter,
    counted,
    listing,
)
from leopt.core.arguments import number
from leopt.core.multistage.multistage import Multistage
from leopt.core.multistage.process import Process
from leopt.core.per_row import PerRow, PerRowFrame, checksums
from leopt.data.appending import require_later
from leopt.data.columns import named_columns
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.data.known import Known, merged
from leopt.forecast.censoring import LostOutcomes
from leopt.forecast.fitted import as_forecaster
from leopt.forecast.leaks import leak_notes
from leopt.forecast.processes.base import Outlook, ProcessModel, Request
from leopt.forecast.processes.fitting import fitted_process
from leopt.prescribe.adapter import Adapter
from leopt.prescribe.layouts import Arrangement
from leopt.prescribe.multistage.known import with_known
from leopt.prescribe.multistage.settings import entries_of
from leopt.solvers.multistage.arguments import one_outcome
from leopt.solvers.solve import solve

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber
    from leopt.solvers.multistage.policy import Policy


class Trained(NamedTuple):
    policy: Policy
    process: Process
    model: Multistage
    """With its known data."""
    labels: pd.Index
    """Of its periods."""


class PolicyPlan(PerRowFrame):
    """The decision of the first coming period, with what it came from."""

    _metadata = ["policy", "process", "period"]  # noqa: RUF012  (pandas' own way to declare attributes)
    policy: Policy
    process: Process
    period: Hashable
    """The time of the period that it decides."""


class Policies(Adapter):
    """Fits the process that `forecaster` stands for. `known` holds for every call."""

    def __init__(self, model: Multistage, forecaster: Any, history: History, known: Known) -> None:
        self._model = model
        self._known = merged(history.standing_known, known)
        self._given = as_forecaster(forecaster)
        entries = entries_of(model)
        history = self._given.reshaped(history)
        if history.weights is not None:
            raise InputError("A process is learned from consecutive periods, which cannot have weights.")
        copies = [] if self._given.tags.reads_forecasts else history.copied_targets
        history = replace(history, unused=(*history.unused, *copies), known={}, varying=())
        self.history = history.for_entries(model.problem(0))
        self.history.learnable()
        self._latest = self.history
        self._lost = LostOutcomes(self.history, with_features=True)
        self._fitted = fitted_process(forecaster, self._lost.history, entries)
        self._fitted.notes += self._lost.notes
        if copies:
            self._fitted.notes.append(f"Targets in X are not used as features: {listing(copies)}.")
        if self.reads_covariates and not self._given.tags.reads_forecasts:
            self._fitted.notes += leak_notes(self.history)
        outcomes = self.history.outcomes
        is_outside = self.history.seen_outcomes & ((outcomes < entries.lower) | (outcomes > entries.upper))
        if is_outside.any():
            self._fitted.notes.append(
                f"The history has {counted(int(is_outside.sum()), 'value')} outside the declared range, "
                "which the process keeps to."
            )

    @property
    def forecaster(self) -> ProcessModel:
        return self._fitted

    @property
    def replans(self) -> bool:
        return self._fitted.replans

    @property
    def reads_covariates(self) -> bool:
        return self._fitted.reads_covariates

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(self._fitted.notes))

    @property
    def entries(self) -> Integers:
        return np.arange(self._fitted.entries.layout.size)[None]

    @property
    def latest(self) -> History:
        return self._latest

    @property
    def decisions(self) -> Layout:
        return self._model.problem(0).decisions

    @property
    def evidence(self) -> None:
        return None

    def plan(self, rows: History) -> NoReturn:
        raise InputError(
            "A Multistage has no separate decision for each row, since each starts from the state that the "
            "last one left.",
            hint="Score it with leopt.backtest, look ahead with policy(...).simulate(), or get its process.",
        )

    def held_out(self, rows: History, gap: int = 0) -> NoReturn:
        self.plan(rows)

    def bootstrap(self, rows: History) -> NoReturn:
        self.plan(rows)

    def read(
        self, X: Any, Y: Any = None, *, known: Known = None, defaults: Known = None, **roles: Any
    ) -> History:
        """Known data run along the model's periods and not the rows, so they are left out."""
        return self.history.later(X, Y, reshape=self._given.reshaped, **roles)

    def appended(self, rows: History) -> Self:
        if not len(rows.X):
            return self
        require_later(self.latest, rows)
        later = copy(self)
        later._latest = rows.in_time_order()
        later.appended_rows = (*self.appended_rows, later._latest)
        later._lost, rows = self._lost.appended(later._latest)
        later._fitted = self._fitted.appended(rows)
        return later

    def _coming(self, X: Any) -> History | None:
        rows = None if X is None else self.read(X).in_time_order()
        if rows is not None and not len(rows.X):
            raise InputError("X has no rows. Give that of the coming period, or leave X out.")
        return rows

    def _chosen(self, problem: Any) -> Multistage:
        if problem is None:
            return self._model
        if not isinstance(problem, Multistage):
            raise InputError(f"problem must be a Multistage, not a {type(problem).__name__}.")
        own = self._fitted.entries.layout.names
        if entries_of(problem).layout.names != own:
            raise InputError(f"problem must have the uncertain entries that were learned: {listing(own)}.")
        return problem

    def outlook(self, X: Any, outcome: Any, problem: Any) -> Outlook:
        return self._outlook(self._coming(X), outcome, self._chosen(problem), self._known)

    def _outlook(
        self, rows: History | None, outcome: Any, model: Multistage, known: dict[str, Any]
    ) -> Outlook:
        first = model.problem(0)
        if rows is not None:  # columns of known data do not stand for the features
            named = replace(rows, known=known).known_with_columns(first)[0].values()
            columns = {name for value in named for name in named_columns(value)}
            rows = replace(rows, unused=(*rows.unused, *columns.difference(self.history.features.columns)))
        outcome = None if outcome is None else one_outcome(first, outcome)[0]
        return self._fitted.outlook(Request(rows, model.periods, outcome))

    def trained(
        self,
        planner: Prescriber,
        X: Any,
        *,
        known: Known = None,
        outcome: Any = None,
        decided: Any = None,
        problem: Any = None,
        progress: Reporter | None = None,
    ) -> Trained:
        """The arguments are those of `Prescriber.policy`."""
        model = self._chosen(problem)
        _check_timing(model, outcome, decided)
        rows = self._coming(X)
        known = merged(self._known, planner.known, known)
        start = time.monotonic()
        process, labels, notes = self._outlook(rows, outcome, model, known)
        model = with_known(model, known, rows, labels, self._fitted.grid.labels, notes)
        by_period = {name for name, value in self._model.known.items() if isinstance(value, list)}
        if problem is None and by_period.difference(self._model.row_labels, known):
            notes.append(f"The model's known data by period were taken to start at {label_text(labels[0])}.")
        policy = solve(
            model if decided is None else _with_first_stage(model, decided),
            process,
            planner.method,
            risk=planner.risk,
            tolerance=planner.tolerance,
            time_limit=_time_left(planner.time_limit, start),
            n_jobs=planner.n_jobs,
            client=planner.client,
            progress=progress,
        )
        return Trained(
            replace(policy, notes=tuple(dict.fromkeys([*notes, *policy.notes]))), process, model, labels
        )

    def decided(
        self, planner: Prescriber, X: Any, *, layout: str, outcome: Any, problem: Any, **options: Any
    ) -> PolicyPlan:
        """The plan of the first coming period, in this `layout`."""
        first = self._chosen(problem).problem(0)
        if outcome is None and not first.decisions.size:
            raise InputError(
                f"The period decides nothing until it has seen {listing(first.uncertain.by_name)}.",
                hint=Hint("Give what was seen, as ", Option("outcome"), "."),
            )
        policy, process, model, labels = self.trained(planner, X, outcome=outcome, problem=problem, **options)
        columns = first.decisions
        vector = np.full(columns.size, np.nan)
        if policy.decision is not None:
            columns = columns if outcome is None else policy.decision.layout
            vector = policy.decision.vector[: columns.size]
        rows = self._coming(X)
        index = labels[:1] if rows is None else rows.index[:1]
        plan = PolicyPlan(vector[None], index, list(columns.headers))
        notes = list(policy.notes)
        if policy.status not in ("optimal", "converged"):
            notes.append(
                f"Training stopped before the policy had converged: the status is {policy.status!r}."
            )
            warnings.warn(notes[-1], stacklevel=3)
        plan.attrs = {
            "status": PerRow([policy.status]),
            **{name: _figure(getattr(policy, name)) for name in ("objective", "gap", "bound")},
            "known": {name: np.asarray(value).tolist() for name, value in model.problem(0).known.items()},
            "known_per_row": [],
            "projected": 0.0,
            "notes": notes,
            "checksum": {"columns": list(plan.columns), "rows": checksums(plan)},
        }
        arranged = Arrangement(layout, self, first, self.first_period(rows, labels))(plan, columns)
        if arranged is not plan:
            plan = PolicyPlan(arranged)
            plan.attrs = arranged.attrs
        plan.policy = policy
        plan.process = process
        object.__setattr__(plan, "period", labels[0])  # a column may have that name too
        return plan

    def first_period(self, rows: History | None, labels: pd.Index) -> History:
        """The rows of the first coming period, which has the first of these labels."""
        if rows is None:
            rows = History.coming(pd.DataFrame(index=labels[:1]))
        return replace(rows.take(np.arange(1)), times=labels[:1].repeat(rows.width))


def _figure(value: float) -> PerRow:
    return PerRow([value if math.isfinite(value) else None])


def _time_left(time_limit: float | None, start: float) -> float | None:
    """Building the process counts against the limit, since a long Markov chain takes seconds."""
    if time_limit is None:
        return None
    return max(number("time_limit", time_limit, 0) - (time.monotonic() - start), 0)


def _check_timing(model: Multistage, outcome: Any, decided: Any) -> None:
    names = listing(model.problem(0).decisions.by_name)
    if outcome is not None and decided is None and names:
        raise InputError(
            f"The period decides {names} before its outcome is seen.",
            hint=Hint(
                "Leave out ",
                Option("outcome"),
                ". If it is that of the period just ended, add it to the history.",
            ),
        )


def _with_first_stage(model: Multistage, decided: Any) -> Multistage:
    """The model whose period 0 has made this decision already."""
    periods = [model.period(t) for t in range(model.cycle)]
    if model.periods is None:
        raise InputError("decided needs a model with a number of periods, but this one is endless.")
    problem = periods[0].problem
    vector: Floats = Decision.parse(problem.decisions, decided, problem.uncertain).vector
    first = problem.first
    lower, upper = (Affine(np.r_[vector, own.base[len(vector) :]]) for own in (first.lower, first.upper))
    periods[0] = replace(periods[0], problem=replace(problem, first=replace(first, lower=lower, upper=upper)))
    return Multistage.of_periods(periods, model.start, model.discount, model.notes, model.sources)
