"""A table in which some features are decisions."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from leopt.core import Floats, InputError, Problem, listing
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.prescribe.adapter import Adapter, HeldOut
from leopt.prescribe.controls.counterfactual import Counterfactual
from leopt.prescribe.controls.folding import fold
from leopt.prescribe.controls.hull import Hull
from leopt.prescribe.controls.response import Controls
from leopt.prescribe.programs import Programs
from leopt.prescribe.tabular import Tabular

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber


def with_controls(planner: Prescriber, forecaster: Any, history: History) -> Adapter:
    """The adapter of a planner that has controls. It fits `forecaster`."""
    return Controlled(
        planner.problem,
        forecaster,
        history,
        controls=planner.controls or {},
        hull=planner.hull,
        reference=planner.reference,
    )


class Controlled(Tabular):
    """For a forecast that responds to the decision. A copy that is `refitted` keeps the hull."""

    def __init__(
        self,
        problem: Problem,
        forecaster: Any,
        history: History,
        *,
        controls: Mapping[Hashable, str],
        hull: bool,
        reference: Any,
    ) -> None:
        if history.is_long:
            raise InputError(
                "controls cannot be used with keys: a control is one column for one variable, and a long "
                "table's column has a value for each series. Pivot the table to a row per date."
            )
        self._given = controls
        self._keeps_hull = hull
        super().__init__(problem, forecaster, history)
        self._check_response(self._controls)
        history = self.history
        whole = history.is_whole
        self._counterfactual = Counterfactual(reference, history.features[whole], history.outcomes[whole])
        self.reference_name = self._counterfactual.name

    def _prepare(self) -> None:
        self._controls = self._checked_controls(self._given, self._keeps_hull)
        self._hull = Hull(self._controls.history) if self._keeps_hull else None

    def _checked_controls(self, given: Mapping[Hashable, str], hull: bool) -> Controls:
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

    def _features(self, rows: History, known: KnownData) -> pd.DataFrame:
        return self.history.schema.select(self._columns(rows, known), self._controls.columns)

    def _programs(self, rows: History, table: pd.DataFrame, known: KnownData) -> Programs:
        is_dated = self._tags.uses_features and self.history.times is not None
        return Programs(table, known, self._forecast, self._controls, self._hull, is_dated)

    def _held_out(self, rows: History, known: KnownData, notes: list[str]) -> HeldOut:
        features = self.history.schema.select(self._columns(rows, known), [])
        self._controls.values(features)  # so that a bad one is refused before any solving
        note = f"The reference model ({self.reference_name}) moved each outcome to the decision."
        return super()._held_out(rows, known, [*notes, note])._replace(features=features)

    def outcomes(self, held_out: HeldOut, decisions: Floats) -> Floats:
        as_decided = self._controls.set(held_out.features, decisions[:, self._controls.variables])
        return self._counterfactual.outcomes(held_out.outcomes, held_out.features, as_decided)
