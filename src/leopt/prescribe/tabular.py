"""From a table with a row, or a date's rows, for each decision to the programs behind those decisions."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.assess.statistics.resampling import block_length, half_sample
from leopt.core import Floats, InputError, Problem, Scenarios, listing
from leopt.data.columns import named_columns
from leopt.data.features import is_numeric
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.forecast.fitted import Fitted, as_forecaster
from leopt.prescribe.adapter import Adapter, Bootstrap, HeldOut, Refit
from leopt.prescribe.controls.counterfactual import Counterfactual
from leopt.prescribe.controls.folding import fold
from leopt.prescribe.controls.hull import Hull
from leopt.prescribe.controls.response import Controls
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs

_FIRST_ROWS = 8  # enough to tell most features from most targets, which spares a wide table the rest


class Tabular(Adapter):
    """For a forecaster that gives each row, or each date, a distribution of its own. It fits `forecaster`."""

    def __init__(
        self,
        problem: Problem,
        forecaster: Any,
        history: History,
        *,
        controls: Mapping[Hashable, str] | None,
        hull: bool,
        reference: Any,
    ) -> None:
        self._problem = problem
        self._tags = as_forecaster(forecaster).tags
        self._labels = history.row_labels
        # A given forecast may be the outcome itself, to stand for perfect foresight.
        self._copies = [] if self._tags.reads_forecasts else history.copied_targets
        history = replace(history, unused=(*history.unused, *self._copies))
        self.history = history = history.for_entries(problem).learnable()
        self._controls = self._checked_controls(controls, hull) if controls else None
        self._fit(forecaster, history)
        self._hull = Hull(self._controls.history) if self._controls and hull else None
        self._counterfactual = None
        if self._controls:
            self._check_response(self._controls)
            whole = history.is_whole
            self._counterfactual = Counterfactual(reference, history.features[whole], history.outcomes[whole])
            self.reference_name = self._counterfactual.name

    def _fit(self, forecaster: Any, history: History) -> None:
        self.forecaster = forecaster
        self._fitted = Fitted(forecaster, history)
        self._notes = self._fitted.notes()
        if self._copies:
            self._notes.append(f"Targets in X are not used as features: {listing(self._copies)}.")
        if self._labels and self._tags.uses_features:
            self._notes.append(f"Row labels are not used as features: {listing(self._labels)}.")
        if self._tags.uses_features and not self._tags.reads_forecasts:
            self._notes += [
                f"The feature {name!r} equals a target throughout the history. If it is the outcome itself, "
                "drop it from X: the forecast and its scores are too good to be true."
                for name in _features_equal_to_targets(history)
            ]

    def _checked_controls(self, given: Mapping[Hashable, str], hull: bool) -> Controls:
        if self.history.is_long:
            raise InputError(
                "controls cannot be used with keys: a control is one column for one variable, and a long "
                "table's column has a value for each series. Pivot the table to a row per date."
            )
        controls = Controls(given, self._problem, self.history.features)
        controls.refuse_collinear(self.history.features, self.history.schema)
        if self._tags.why_not_affine:
            raise controls.not_affine(self._tags.why_not_affine)
        if controls.span.is_flat and not hull:
            raise InputError(
                f"The controls {listing(map(repr, controls.columns))} never varied independently in the "
                "history, so it cannot show the effect of each. Keep hull=True, which holds them to the "
                "pattern of the history."
            )
        return controls

    def _check_response(self, controls: Controls) -> None:
        responds = controls.check(self._forecast, self.history.features)
        if not responds.any():
            self._notes.append("The forecast does not respond to the controls.")
        if len(self._problem.known) == len(self._problem.parameters.blocks):
            fold(self._problem, controls.variables, responds)  # so that a refusal comes now

    def refitted(self, forecaster: Any, history: History) -> Self:
        """A copy with this forecaster, fitted to a part or a variant of the history. The hull stays."""
        if (is_never_seen := ~history.seen_outcomes.any(axis=0)).any():
            raise InputError(f"{history.entry_names[is_never_seen.argmax()]} is too seldom observed.")
        other = copy(self)
        other._tags = as_forecaster(forecaster).tags
        other._fit(forecaster, history)
        return other

    @property
    def errors(self) -> Floats:
        """The history's errors in time order, or its outcomes where the forecaster keeps none."""
        errors = self._fitted.forecaster.past_errors()
        return self.history.outcomes if errors is None else errors

    def history_forecasts(self) -> Iterator[Scenarios]:
        """The scenarios for each decision of the history, at the controls that it had."""
        return self._fitted.scenarios(self.history.features, len(self.history))

    def plan(self, rows: History) -> Plan:
        return self._plan(rows, rows.known_data(self._problem))

    def _plan(self, rows: History, known: KnownData) -> Plan:
        table = pd.DataFrame(index=rows.index)
        if self._tags.uses_features:
            table = self._selected(rows, known, self._controls.columns if self._controls else ())
        notes = [*self._notes, *known.notes, *self.history.schema.unseen(table)]
        if known.notes and self._tags.reads_every_column:
            notes += self._notes_on_known_features(rows, table)
        if rows.is_long and self._tags.uses_features:
            programs = Programs.one_each(rows.index, known, lambda: self._fitted.scenarios(table, len(rows)))
        else:
            is_dated = self._tags.uses_features and self.history.times is not None
            programs = Programs(table, known, self._forecast, self._controls, self._hull, is_dated)
        return Plan(programs, self._problem.decisions, rows.index, notes)

    def _notes_on_known_features(self, rows: History, table: pd.DataFrame) -> Iterator[str]:
        """Only the user knows whether such a column moves the outcome, as a price does."""
        for name, value in rows.known_with_columns(self._problem)[0].items():
            if name not in rows.known and (both := table.columns.intersection(named_columns(value))).size:
                yield (
                    f"The history has {listing(map(repr, both))} too, so it is also a feature. If it does "
                    "not move the outcome, drop it from the history."
                )

    def _forecast(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        return self._fitted.scenarios(table, len(table))

    def _selected(self, rows: History, known: KnownData, without: Iterable[Hashable] = ()) -> pd.DataFrame:
        """The training features among the columns of `rows`."""
        schema = self.history.schema
        rows.require_values(self.history.features.columns)
        table = rows.features
        if schema.are_unnamed and known.columns:
            table = table.drop(columns=known.columns)
        return (
            schema.select(table, list(without)) if self._tags.reads_every_column or self._controls else table
        )

    def held_out(self, rows: History) -> HeldOut:
        """The decisions whose whole outcome is observed."""
        whole = rows.is_whole
        every = f"{len(rows):,} {rows.unit}s"
        if not whole.any():
            raise InputError(f"None of the {every} is observed in full, so none can be scored.")
        notes = []
        known = rows.known_data(self._problem)
        if not whole.all():
            notes.append(f"{np.sum(~whole):,} of {every} were not observed in full, nor scored.")
            rows = rows.take(np.flatnonzero(whole))
            known = known.take(whole)
        if self.history.observed is not None and rows.observed is None:
            notes.append(
                f"The fit had observed=, but its mask does not reach these {rows.unit}s: all were scored."
            )
        features = rows.features
        if self._controls:
            features = self._selected(rows, known)
            self._controls.values(features)  # so that a bad one is refused before any solving
            notes.append(f"The reference model ({self.reference_name}) moved each outcome to the decision.")
        return HeldOut(plan=self._plan(rows, known), outcomes=rows.outcomes, features=features, notes=notes)

    def outcomes(self, held_out: HeldOut, decisions: Floats) -> Floats:
        if not (self._controls and self._counterfactual):
            return held_out.outcomes
        as_decided = self._controls.set(held_out.features, decisions[:, self._controls.variables])
        return self._counterfactual.outcomes(held_out.outcomes, held_out.features, as_decided)

    def bootstrap(self, rows: History) -> Bootstrap:
        """Each refit is to half the history, which strays from the whole as the whole does from the truth.

        Drawing with replacement would put a row's copy in the fit that measures its residual.
        """
        history = self.history
        forecaster = self._fitted.forecaster
        judge = forecaster.out_of_sample()
        honest = self if judge is None else self.refitted(judge.for_subsets(), history)
        period = history.moment
        count = int(period[-1]) + 1
        run = 1
        if history.times is not None:
            run = block_length(honest.errors) * count // len(honest.errors) or 1

        def draw(rng: np.random.Generator) -> Refit:
            half = history.take(np.flatnonzero(np.isin(period, half_sample(count, rng, run))))
            plan = self.refitted(forecaster.for_subsets(), half).plan(rows)
            judged = plan if judge is None else self.refitted(judge.for_subsets(), half).plan(rows)
            return Refit(plan, judged.programs)

        notes = []
        if judge is not None:
            notes.append(
                f"This {self._fitted.name} does not hold the errors as they fall out of sample, so its "
                f"decisions were judged by the {type(judge).__name__} of the same regression."
            )
        if not self._tags.uses_features:
            notes.append("The forecast ignores features, so the outlook is that of a day drawn at random.")
        real = Refit(self.plan(rows), honest.plan(rows).programs)
        return Bootstrap(real=real, draw=draw, independent=count // run, notes=notes)

    def appended(self, rows: History) -> Self:
        raise InputError("Only a TimeSeries can append. With any other forecaster, fit again.")


def _features_equal_to_targets(history: History) -> Iterator[Hashable]:
    targets = history.values
    seen = history.seen
    first = slice(_FIRST_ROWS)
    for name, column in history.features.items():
        if is_numeric(column.dtype) and name not in history.key_names and column.nunique() > 1:
            values = column.to_numpy(np.float64, na_value=np.nan)[:, None]
            likely = ((values[first] == targets[first]) | ~seen[first]).all(axis=0)
            if ((values == targets[:, likely]) | ~seen[:, likely]).all(axis=0).any():
                yield name
