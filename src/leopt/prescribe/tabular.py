"""From a table with a row, or a date's rows, for each decision to the programs behind those decisions."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from leopt.core import Booleans, Floats, InputError, Integers, Problem, Scenarios, listing
from leopt.data.features import Features, as_given, is_numeric
from leopt.data.known import Known, KnownData
from leopt.data.roles import History, Rows, TableRoles
from leopt.forecast.base import Forecaster
from leopt.forecast.default_pipeline import calendar_of
from leopt.forecast.given_forecast import GivenForecast
from leopt.forecast.panel import Panel, fold_by_date
from leopt.forecast.regression.pooling import by_series
from leopt.prescribe.controls.folding import fold
from leopt.prescribe.controls.hull import Hull
from leopt.prescribe.controls.reference import Reference
from leopt.prescribe.controls.response import Controls
from leopt.prescribe.plan import Plan
from leopt.prescribe.programs import Programs


class HeldOut(NamedTuple):
    """Decisions to make and then score."""

    programs: Programs
    plan: Plan
    outcomes: Floats
    """Shape `(n, k)` in the order of ξ."""
    features: pd.DataFrame
    notes: list[str]


class Tabular:
    """How any forecaster but a `TimeSeries` meets a problem. It changes and fits the `forecaster`."""

    def __init__(
        self,
        problem: Problem,
        forecaster: Any,
        X: Any,
        Y: Any,
        *,
        time: Hashable,
        keys: Any,
        observed: Any,
        pooling: str,
        controls: Mapping[Hashable, str] | None,
        hull: bool,
        reference: Any,
    ) -> None:
        self._problem = problem
        self._forecaster = forecaster
        uses_calendar = isinstance(forecaster, Forecaster) and calendar_of(forecaster) is not None
        self._roles = TableRoles(problem.uncertain, time, keys, observed, uses_calendar)
        # A given forecast may be the outcome itself, to stand for perfect foresight.
        is_given = isinstance(forecaster, GivenForecast)
        reads_all = getattr(forecaster, "reads_every_column", False)
        self.history = history = self._roles.training(X, Y, observed, is_given, reads_all)
        self.is_dated = self._roles.is_dated
        self._pooling = pooling
        self._was_masked = observed is not None
        self.unit = "date" if self._roles.keys else "row"
        table = history.rows.table
        self.features = Features(table)
        self._controls = self._checked_controls(controls, table, hull) if controls else None
        self._fit_forecaster(history)
        self._hull = Hull(self._controls.history) if self._controls and hull else None
        self._reference = None
        if self._controls:
            responds = self._controls.check(self._forecast, table)
            if not responds.any():
                self._notes.append("The forecast does not respond to the controls.")
            if len(problem.known) == len(problem.parameters.blocks):
                fold(problem, self._controls.variables, responds)  # so that a refusal comes now
            whole = history.seen.all(axis=1)
            self._reference = Reference(reference, table[whole], history.outcomes[whole])

    def refitted(self, forecaster: Any, part: Integers | None = None) -> Self:
        """A copy with this forecaster, fitted to these decisions of the history. The hull stays as it is."""
        history = self.history if part is None else self.history.take(part)
        if (never := ~history.seen.any(axis=0)).any():
            raise InputError(f"{self._problem.uncertain.names[never.argmax()]} is too seldom observed.")
        other = copy(self)
        other._forecaster = forecaster
        other._fit_forecaster(history)
        return other

    @property
    def errors(self) -> Floats:
        """The history's errors in time order, or its outcomes where the forecaster keeps none."""
        kept = self._forecaster.errors_ if isinstance(self._forecaster, GivenForecast) else None
        return getattr(self._forecaster, "residuals_", self.history.outcomes) if kept is None else kept

    @property
    def reference_name(self) -> str | None:
        return self._reference.name if self._reference else None

    def history_forecasts(self) -> Iterator[Scenarios]:
        """The scenarios for each decision of the history, at the controls that it had."""
        table = self.history.rows.table
        return self._forecast(self._panel.per_decision(table) if self._roles.keys else table)

    def rows(self, X: Any) -> Rows:
        return self._roles.rows(self.features.rows(X))

    def plan(self, rows: Rows, *known: Known, wanted: Booleans | None = None) -> tuple[Programs, Plan]:
        data = rows.known(self._problem, *known)
        if wanted is not None and not wanted.all():
            rows = rows.take(np.flatnonzero(wanted))
            data = data.take(wanted)
        table = pd.DataFrame(index=rows.index)
        if self._uses_features:
            table = self._select(rows.table, data, self._controls.columns if self._controls else ())
        notes = [*self._notes, *data.notes, *self.features.unseen(table)]
        if self._uses_features and self._roles.keys:
            table = self._panel.per_decision(table)
        dated = self._uses_features and self.is_dated
        programs = Programs(table, data, self._forecast, self._controls, self._hull, dated)
        return programs, Plan(programs, self._problem.decisions, rows.index, notes)

    def later(self, X: Any, Y: Any, observed: Any) -> History:
        """Every decision of a table with outcomes, in its own order, or by date if it is long."""
        return self._roles.held_out(X, Y, observed, self.features)

    def held_out(self, X: Any, Y: Any, observed: Any, standing: Any, *known: Known) -> HeldOut:
        """The decisions whose whole outcome is `observed`: by default, by `fit`'s columns or `standing`."""
        if observed is None:
            observed = self._roles.masks or (standing if hasattr(standing, "iloc") else None)
        rows, outcomes, seen = self.later(X, Y, observed)
        whole = np.asarray(seen.all(axis=1))
        notes = []
        some = f"{len(whole):,} {self.unit}s"
        if not whole.any():
            raise InputError(f"None of the {some} is observed in full, so none can be scored.")
        if not whole.all():
            notes.append(f"{np.sum(~whole):,} of {some} were not observed in full, nor scored.")
        if self._was_masked and observed is None:
            notes.append(
                f"The fit had observed=, but its mask does not reach these {self.unit}s: all were scored."
            )
        programs, plan = self.plan(rows, *known, wanted=whole)
        features = rows.take(np.flatnonzero(whole)).table
        if self._controls and self._reference:
            features = self._select(features, programs.known)
            self._controls.values(features)  # so that a bad one is refused before any solving
            notes.append(f"The reference model ({self._reference.name}) moved each outcome to the decision.")
        return HeldOut(programs, plan, outcomes[whole], features, notes)

    def outcomes(self, held_out: HeldOut, decisions: Floats) -> Floats:
        """What the held-out rows would have shown under these decisions."""
        if not (self._controls and self._reference):
            return held_out.outcomes
        as_decided = self._controls.set(held_out.features, decisions[:, self._controls.variables])
        return self._reference.outcomes(held_out.outcomes, held_out.features, as_decided)

    @property
    def _uses_features(self) -> bool:
        return getattr(self._forecaster, "uses_features", True)

    def _fit_forecaster(self, history: History) -> None:
        forecaster = self._forecaster
        roles = self._roles
        uncertain = self._problem.uncertain
        if isinstance(forecaster, GivenForecast) and not roles.keys:
            if roles.target_columns is None:
                forecaster.name_targets(uncertain.headers, history.rows.table)
            forecaster.keep_pairs(roles.target_columns)
        self._panel = Panel(uncertain, roles.keys)
        rows, outcomes = self._panel.adapt(forecaster, history, self._pooling)
        if self.is_dated:
            fold_by_date(forecaster, rows.index)
        is_ours = isinstance(forecaster, Forecaster)
        forecaster.fit(rows if is_ours else as_given(rows), roles.targets.for_fitting(outcomes, rows.index))
        self._notes = [*self._panel.notes, *(forecaster.notes() if is_ours else ())]
        if self._roles.copies:
            self._notes.append(f"Targets in X are not used as features: {listing(self._roles.copies)}.")
        if self._roles.labels and self._uses_features:
            self._notes.append(f"Row labels are not used as features: {listing(self._roles.labels)}.")
        if self._uses_features and not isinstance(forecaster, GivenForecast):
            self._notes += [
                f"The feature {name!r} equals a target throughout the history. If it is the outcome itself, "
                "drop it from X: the forecast and its scores are too good to be true."
                for name in _copies_of_targets(history)
            ]

    def _checked_controls(self, given: Mapping[Hashable, str], table: pd.DataFrame, hull: bool) -> Controls:
        if self._roles.keys:
            raise InputError(
                "controls cannot be used with keys: a control is one column for one variable, and a long "
                "table's column has a value for each series. Pivot the table to a row per date."
            )
        controls = Controls(given, self._problem, table)
        controls.refuse_collinear(table, self.features)
        if getattr(self._forecaster, "scale", None) is True:  # a slight bend could pass here and fail later
            raise controls.not_affine("with scale=True, the size of its errors is exponential in them")
        if controls.span.is_flat and not hull:
            raise InputError(
                f"The controls {listing(map(repr, controls.columns))} never varied independently in the "
                "history, so it cannot show the effect of each. Keep hull=True, which holds them to the "
                "pattern of the history."
            )
        return controls

    def _forecast(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        table = table if self._roles.keys else self._panel.per_decision(table)
        return self._panel.filled(self._roles.targets.forecasts(self._forecaster, table))

    def _select(self, rows: pd.DataFrame, known: KnownData, without: Iterable[Hashable] = ()) -> pd.DataFrame:
        """The training features among the columns of `rows`."""
        if self.features.are_unnamed and known.columns:
            rows = rows.drop(columns=known.columns)
        return self.features.select(rows, list(without))


def _copies_of_targets(history: History) -> Iterator[Hashable]:
    table = history.rows.table
    series = len(table) // len(history.outcomes)
    outcomes, seen = (by_series(part, series).reshape(len(table), -1) for part in history[1:])
    for name, column in table.items():
        if is_numeric(column.dtype) and column.nunique() > 1:
            values = column.to_numpy(np.float64, na_value=np.nan)[:, None]
            likely = ((values[:8] == outcomes[:8]) | ~seen[:8]).all(axis=0)  # spares a wide table the rest
            if ((values == outcomes[:, likely]) | ~seen[:, likely]).all(axis=0).any():
                yield name
