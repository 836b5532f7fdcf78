"""One judge for each fold: it scores every candidate's decisions against the same outcomes."""

import inspect
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.assess.foresight import foresight_values
from leopt.core import Booleans, Floats, InputError, Integers, Problem, Scenarios
from leopt.data.features import as_given
from leopt.data.history import History
from leopt.forecast.empirical import Empirical
from leopt.forecast.fitted import fresh_copy
from leopt.forecast.residuals import Residuals
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.prescribe.deciding import solve_rows
from leopt.prescribe.plan import Plan
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.programs import Programs
from leopt.prescribe.scoring import realized_costs
from leopt.selection.compare.candidates import planner
from leopt.solvers.instance import Settings


class Attempt(NamedTuple):
    """One candidate on `n` held-out decisions. Costs are minimized, and NaN is what it does not say."""

    decisions: Floats
    costs: Floats
    feasible: Booleans
    violated: Booleans
    """Shape `(n, groups)`: where each chance constraint fails."""
    predicted: Floats
    simulated: Floats
    """The cost of each decision in one scenario that is drawn from its own forecast."""
    forecasts: Floats
    """Shape `(n, k)`: the scenarios' mean, at the controls that the row really had."""
    drawn: Floats
    """Shape `(n, k)`: one of those scenarios."""
    notes: list[str]


def fitted(candidate: Any, data: History, units: Integers) -> Any:
    """A copy of the candidate that has learned from these units."""
    if isinstance(candidate, Prescriber):
        return copy(candidate).fit(data.take(units))
    part = data.take(units[data.is_whole[units]])
    own = fresh_copy(candidate)
    own.fit(_features(part), part.Y, **_known_for(own.fit, part))
    return own


def _known_for(method: Any, part: History) -> dict[str, Any]:
    return (
        {"known": dict(part.known)} if part.known and "known" in inspect.signature(method).parameters else {}
    )


def _features(part: History) -> Any:
    """X for an object of the user's. A mask of outcomes is not known when it decides."""
    return as_given(part.X.drop(columns=part.masks, errors="ignore"))


def plan_of(own: Prescriber, part: History) -> Plan:
    """A fitted planner's programs for the held-out rows."""
    return own.adapter_.held_out(own.adapter_.read(part, defaults=own.known)).plan


def stratified(rows: int, draws: int, rng: np.random.Generator) -> Floats:
    """One uniform number from each equal part of [0, 1), so that as many scenarios are each used once."""
    return (rng.permutation(rows * draws).reshape(rows, draws) + rng.random((rows, draws))) / (rows * draws)


class Judge:
    """Learns the reference model from `train`, and holds the `outcomes` `(n, k)` of `part`.

    With `paths`, a decision spans several rows.
    """

    def __init__(
        self, problem: Problem, settings: dict[str, Any], train: History, part: History, paths: bool
    ) -> None:
        self._problem = problem
        self._settings = settings
        self._train = train
        self.part = part
        self._step = problem.uncertain.size // part.values.shape[1] if paths else 1
        if paths:
            noise = TimeSeries(order=(0, 0, 0), seasonal_order=(0, 0, 0), trend=False)
            self._featureless = self._fitted_to(noise, [])
        else:
            self._featureless = planner(Empirical(), problem, settings).fit(train)
        self._adapter = self._featureless.adapter_
        self._held_out = self._adapter.held_out(self._adapter.read(part))
        self._programs = self._held_out.plan.programs
        self.outcomes = self._held_out.outcomes
        self.reference = self._adapter.reference_name
        self.known = self._programs.known
        self.controls = self._programs.controls

    def _fitted_to(self, forecaster: Any, columns: list[Any]) -> Prescriber:
        train = replace(self._train, X=self._train.X[columns])
        return planner(forecaster, self._problem, self._settings | {"reference": None}).fit(train)

    def attempt(self, own: Any, rng: np.random.Generator) -> Attempt:
        """Let a fitted candidate decide, and score it."""
        count = len(self.outcomes)
        sign = self._problem.sign
        decisions, attrs, programs = self.decide(own)
        predicted = sign * np.broadcast_to(np.array(attrs.get("objective"), float), count)
        simulated = np.full(count, np.nan)
        forecasts = np.full(self.outcomes.shape, np.nan)
        drawn = forecasts
        if programs is not None:
            uniform = stratified(count, 1, rng)
            forecasts, drawn = self.forecast(programs, uniform)
            moved = self.forecast(programs, uniform, decisions)[1] if self.controls else drawn
            simulated = self.costs(decisions, moved)[0]
            drawn = drawn[:, 0]
            if own.judged_risk and not self._featureless.judged_risk:  # it promised a risk value, not a mean
                predicted = simulated
        costs, feasible, violated = self.validated(decisions)
        notes = list(attrs.get("notes", ()))
        return Attempt(
            decisions=decisions,
            costs=costs,
            feasible=feasible,
            violated=violated,
            predicted=predicted,
            simulated=simulated,
            forecasts=forecasts,
            drawn=drawn,
            notes=notes,
        )

    def decide(self, own: Any) -> tuple[Floats, dict[str, Any], Programs | None]:
        """A fitted candidate's decisions, what it says about them, and the programs of a `Prescriber`."""
        programs = None
        if isinstance(own, Prescriber):
            plan = plan_of(own, self.part)
            programs = plan.programs
            solve_rows(own, plan)
            plan.warn_if_unproved()
            frame = plan.to_frame()
        else:
            frame = own.decide(_features(self.part), **_known_for(own.decide, self.part))
        return self._arranged(frame), getattr(frame, "attrs", {}), programs

    def starts(self, units: Integers) -> Integers:
        """Of the held-out units, those at which a decision is made."""
        return units[:: self._step][: len(self.outcomes)]

    def _arranged(self, given: Any) -> Floats:
        table = Scenarios(given, what="Its decisions")
        if len(table) != len(self.outcomes):
            raise InputError(f"It made {len(table):,} decisions where {len(self.outcomes):,} were needed.")
        return table.arranged(self._problem.decisions, "Its decisions")

    def forecast(
        self, programs: Programs, uniform: Floats, decisions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Each row's mean `(n, k)`, and its scenarios `(n, draws, k)` at `uniform` `(n, draws)`.

        Any controls are those of these decisions, or else the row's own.
        """
        values = None
        support = self._problem.support
        if self.controls:
            features = self._held_out.features
            variables = self.controls.variables
            support = None
            values = self.controls.values(features) if decisions is None else decisions[:, variables]
        size = self._problem.uncertain.size
        means = np.empty((len(uniform), size))
        drawn = np.empty((*uniform.shape, size))
        for rows, one in programs.forecasts(values):
            own = one.from_uniform(uniform[rows].reshape(-1, 1))
            means[rows] = one.weights @ (one.values.clip(*support) if support else one.values)
            drawn[rows] = own.reshape(drawn[rows].shape)
        return means, drawn.clip(*support) if support else drawn

    def validated(self, decisions: Floats) -> tuple[Floats, Booleans, Booleans]:
        return self.costs(decisions, self._adapter.outcomes(self._held_out, decisions)[:, None])

    def costs(self, decisions: Floats, outcomes: Floats) -> tuple[Floats, Booleans, Booleans]:
        """Each decision's cost in each of its `(n, draws, k)` outcomes, flat, as an `Attempt` has them."""
        return realized_costs(*self._programs.settled(decisions), outcomes, self._settings["infeasible_cost"])

    def without_features(self) -> Floats:
        """The costs of deciding from history alone, or from the controls alone, whose effect it needs."""
        own = self._fitted_to(Residuals(), self.controls.columns) if self.controls else self._featureless
        return self.validated(self.decide(own)[0])[0]

    def with_foresight(self) -> Floats:
        """The cost of each row's best decision, had its outcome been known."""

        def certain(table: pd.DataFrame) -> Iterator[Scenarios]:
            outcomes = self.outcomes[table.index]
            if self.controls:
                decisions = np.zeros((len(table), self._problem.decisions.size))
                decisions[:, self.controls.variables] = self.controls.values(table)
                rows = self._held_out._replace(
                    outcomes=outcomes, features=self._held_out.features.iloc[table.index]
                )
                outcomes = self._adapter.outcomes(rows, decisions)
            return (Scenarios(row[None], exact=True) for row in outcomes)

        rows = pd.DataFrame(index=pd.RangeIndex(len(self.outcomes)))
        programs = Programs(rows, self.known, certain, self.controls, self._programs.hull, is_dated=True)
        costs = np.empty(len(rows))
        shared = dict[Problem, dict[int, Floats]]()
        for row, (problem, scenarios) in enumerate(programs):
            shared.setdefault(problem, {})[row] = scenarios.values
        for problem, own in shared.items():
            costs[list(own)] = problem.sign * foresight_values(
                problem, np.vstack([*own.values()]), Settings()
            )
        return costs
