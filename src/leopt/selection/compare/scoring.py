"""One judge for each fold: it scores every candidate's decisions against the same outcomes."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.assess.foresight import foresight_values
from leopt.core import Booleans, Floats, InfeasibleError, InputError, Integers, Problem, Scenarios
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.forecast.empirical import Empirical
from leopt.forecast.fitted import fresh_copy
from leopt.forecast.residuals import Residuals
from leopt.forecast.time_series.forecaster import TimeSeries
from leopt.prescribe.controls.adapter import Controlled
from leopt.prescribe.deciding import solve_rows
from leopt.prescribe.plan import Plan
from leopt.prescribe.prescriber import Prescriber
from leopt.prescribe.programs import Programs
from leopt.prescribe.scoring import Realized, check_look_ahead, held_out_rows, realized_costs
from leopt.prescribe.stand_ins import is_scored
from leopt.selection.compare.candidates import planner
from leopt.selection.user_tables import coming_features, known_for, targets_with_gaps
from leopt.solvers.instance import Settings
from leopt.solvers.second_stage import second_stage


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
    readings: Floats | None = None
    """Those of an `Evaluation`. A checkpoint from before there were limits has none."""

    @classmethod
    def of_decisions(cls, decisions: Floats, scores: Realized, entries: int, notes: list[str]) -> "Attempt":
        """Of a policy that predicts nothing."""
        unsaid = np.full((len(decisions), entries), np.nan)
        return cls(
            decisions,
            **scores._asdict(),
            predicted=unsaid[:, 0],
            simulated=unsaid[:, 0],
            forecasts=unsaid,
            drawn=unsaid,
            notes=notes,
        )


def fitted(candidate: Any, data: History, units: Integers) -> Any:
    """A copy of the candidate that has learned from these units."""
    if isinstance(candidate, Prescriber):
        return copy(candidate).fit(data.take(units))
    # Whole outcomes suit any object, and it gets only those unless that would cost it most of the history.
    whole = units[data.is_whole[units]]
    part = data.take(whole if 2 * len(whole) >= is_scored(data)[units].sum() else units)
    own = fresh_copy(candidate)
    own.fit(coming_features(part), targets_with_gaps(part), **known_for(own.fit, part.known))
    return own


def stratified(rows: int, draws: int, rng: np.random.Generator) -> Floats:
    """One uniform number from each equal part of [0, 1), so that as many scenarios are each used once."""
    return (rng.permutation(rows * draws).reshape(rows, draws) + rng.random((rows, draws))) / (rows * draws)


class Judge:
    """Learns the reference model from `train`, and holds the `outcomes` `(n, k)` of `part`.

    With `paths`, a decision spans as many rows as the problem has periods. `gap` delays the outcomes.
    """

    def __init__(
        self, problem: Problem, settings: dict[str, Any], train: History, part: History, paths: bool, gap: int
    ) -> None:
        self._problem = problem
        self._settings = settings
        self._gap = gap
        train = replace(train, weights=None)  # they are for the candidates
        self._train = train
        self.part = part
        if paths and train.observed is None:
            noise = TimeSeries(order=(0, 0, 0), seasonal_order=(0, 0, 0), trend=False)
            self._featureless = self._fitted_to(noise, [])
        else:
            span = problem.uncertain.size // part.values.shape[1] if paths else None
            self._featureless = planner(Empirical(), problem, settings, span).fit(train)
        self._adapter = self._featureless.adapter_
        self._held_out = held_out_rows(self._adapter, self._adapter.read(part))
        self._programs = self._held_out.plan.programs
        self.outcomes = self._held_out.outcomes
        self.reference = self._adapter.reference_name
        self.known = self._programs.known
        self.layout = self._adapter.decisions
        self.controls = self._programs.controls
        self.horizon = self._adapter.horizon

    def _fitted_to(self, forecaster: Any, columns: list[Any]) -> Prescriber:
        train = self._train
        roles = [name for name in (train.time, *train.key_names) if name in train.X.columns]
        train = replace(train, X=train.X[[*roles, *columns]])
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
            simulated = self.costs(decisions, moved, attrs.get("steering")).costs
            drawn = drawn[:, 0]
            if own.judged_risk and not self._featureless.judged_risk:  # it promised a risk value, not a mean
                predicted = simulated
        costs, feasible, violated, readings = self.validated(decisions, attrs.get("steering"))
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
            readings=readings,
        )

    def scored(self, decisions: Floats) -> Attempt:
        """Decisions that come without a forecast. If any is infeasible, a note says why."""
        scores = self.validated(decisions)
        notes = []
        for row in np.flatnonzero(~scores[1])[:1]:
            known, first_stage = self._programs.settled(decisions)
            outcome = self._adapter.outcomes(self._held_out, decisions)[row]
            try:
                second_stage(
                    replace(known.problem(known.group[row]), support=None), first_stage[row], outcome
                )
            except InfeasibleError as error:
                notes.append(
                    f"Its first infeasible decision is that for {label_text(known.index[row])}. {error}"
                )
        return Attempt.of_decisions(decisions, scores, self.outcomes.shape[1], notes)

    def played(self, own: Any) -> Realized:
        """What a fitted candidate's decisions bring."""
        decisions, attrs, _ = self.decide(own)
        return self.validated(decisions, attrs.get("steering"))

    def decide(self, own: Any) -> tuple[Floats, dict[str, Any], Programs | None]:
        """A fitted candidate's decisions, what it says about them, and the programs of a `Prescriber`."""
        programs = None
        if isinstance(own, Prescriber):
            plan = self.plan_of(own)
            programs = plan.programs
            solve_rows(own, plan)
            plan.warn_if_unproved()
            frame = plan.to_frame()
        else:
            frame = own.decide(coming_features(self.part), **known_for(own.decide, self.part.known))
        return self._arranged(frame), getattr(frame, "attrs", {}), programs

    def plan_of(self, own: Prescriber) -> Plan:
        """A fitted planner's programs for the held-out rows."""
        rows = own.adapter_.read(self.part, defaults=own.known)
        check_look_ahead(own.adapter_, rows, self._gap)
        return own.adapter_.held_out(rows, self._gap).plan

    def starts(self, units: Integers) -> Integers:
        """Of the held-out units, those at which a decision is made."""
        windows = np.arange(len(units) - len(units) % self.horizon).reshape(-1, self.horizon)
        return units[windows[is_scored(self.part)[windows].all(axis=1), 0]]

    def _arranged(self, given: Any) -> Floats:
        table = Scenarios(given, what="Its decisions")
        if len(table) != len(self.outcomes):
            raise InputError(f"It made {len(table):,} decisions where {len(self.outcomes):,} were needed.")
        return table.arranged(self.layout, "Its decisions")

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
            values = self.controls.values(features) if decisions is None else decisions[:, variables]
        size = self._problem.uncertain.size
        means = np.empty((len(uniform), size))
        drawn = np.empty((*uniform.shape, size))
        for rows, one in programs.forecasts(values):
            own = one.from_uniform(uniform[rows].reshape(-1, 1))
            means[rows] = one.weights @ (one.values.clip(*support) if support else one.values)
            drawn[rows] = own.reshape(drawn[rows].shape)
        return means, drawn.clip(*support) if support else drawn

    def validated(self, decisions: Floats, steerings: Any = None) -> Realized:
        return self.costs(decisions, self._adapter.outcomes(self._held_out, decisions)[:, None], steerings)

    def costs(self, decisions: Floats, outcomes: Floats, steerings: Any = None) -> Realized:
        """Each decision's cost in each of its `(n, draws, k)` outcomes, flat, as an `Attempt` has them."""
        return realized_costs(
            *self._programs.settled(decisions),
            outcomes,
            self._settings["infeasible_cost"],
            steerings=steerings,
        )

    def without_features(self) -> Floats:
        """The costs of deciding from history alone, or from the controls alone, whose effect it needs."""
        own = self._fitted_to(Residuals(), self.controls.columns) if self.controls else self._featureless
        return self.played(own).costs

    def with_foresight(self) -> Floats:
        """The cost of each row's best decision, had its outcome been known."""
        programs = self._foreseen()
        costs = np.empty(len(self.outcomes))
        shared = dict[Problem, dict[int, Floats]]()
        for row, (problem, scenarios) in enumerate(programs):
            shared.setdefault(problem, {})[row] = scenarios.values
        for problem, own in shared.items():
            costs[list(own)] = problem.sign * foresight_values(
                problem, np.vstack([*own.values()]), Settings()
            )
        return costs

    def _foreseen(self) -> Programs:
        if self.controls:
            assert isinstance(self._adapter, Controlled)
            return self._adapter.foreseen(self._held_out)
        certain = (Scenarios(row[None], exact=True) for row in self.outcomes)
        return Programs.one_each(pd.RangeIndex(len(self.outcomes)), self.known, lambda: certain)
