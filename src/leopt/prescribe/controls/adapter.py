"""A table in which some features are decisions."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from leopt.core import Floats, Hint, InputError, Layout, Option, Scenarios, listing
from leopt.data.columns import named_columns, positions_by
from leopt.data.history import History
from leopt.data.known import KnownData
from leopt.prescribe.adapter import HeldOut
from leopt.prescribe.controls.choices import Chooser
from leopt.prescribe.controls.counterfactual import Counterfactual
from leopt.prescribe.controls.folding import multiplies
from leopt.prescribe.controls.response import UNMOVED
from leopt.prescribe.programs import Programs
from leopt.prescribe.solving import Solving
from leopt.prescribe.tabular import Tabular

if TYPE_CHECKING:
    from leopt.prescribe.prescriber import Prescriber


class _Unchosen(KnownData):
    """`known`, in which these parameters only hold a place."""

    def __init__(self, known: KnownData, placeholders: Collection[str]) -> None:
        vars(self).update(vars(known))
        self._placeholders = placeholders

    def used(self) -> dict[str, Any]:
        return {name: value for name, value in super().used().items() if name not in self._placeholders}


class Controlled(Tabular):
    """For a forecast that responds to the decision. A copy that is `refitted` keeps the hull."""

    def __init__(self, planner: Prescriber, forecaster: Any, history: History) -> None:
        self._given = planner.controls or {}
        self._keeps_hull = planner.hull
        self._solving = replace(Solving.of(planner), client=None)
        super().__init__(planner.problem, forecaster, history)
        self._notes += self._checked_response()
        self._notes += self._notes_on_ladders()
        self._counterfactual = Counterfactual(planner.reference, self.history)
        self.reference_name = self._counterfactual.name

    @property
    def _can_be_tested(self) -> bool:
        """A program's scenarios are then responses to the controls, which past errors do not fit."""
        return False

    def _prepare(self) -> None:
        controls = Chooser(self._given, self._problem, self.history, self._keeps_hull, self._solving)
        controls.refuse_collinear(self.history)
        if controls.span.is_flat and not (self._keeps_hull or controls.is_per_series):
            raise InputError(
                f"The controls {listing(map(repr, controls.columns))} never varied independently in the "
                "history, so it cannot show the effect of each. Keep hull=True, which holds them to the "
                "pattern of the history."
            )
        if reason := self._tags.why_no_controls or self._tags.why_not_affine:
            controls.use_ladder(f"the forecast is not a straight line in them: {reason}")
        if self._tags.follows_outcomes:
            controls.use_ladder("a forecast that follows the outcomes cannot be probed on past dates")
            controls.is_sequential = True  # going back a period would mean appending the outcomes again
        self._controls = controls

    def _checked_response(self) -> list[str]:
        """Settle whether the controls need a ladder, and say if the forecast ignores them."""
        controls = self._controls
        table = self.history.features
        responds = controls.probe.check(self._forecast, table) if controls.probe else None
        if responds is None:
            controls.use_ladder("the forecast is not a straight line in them")
            return []
        is_bound = len(self._problem.known) == len(self._problem.parameters.blocks)
        if is_bound and multiplies(self._problem, responds):
            controls.use_ladder("the forecast multiplies a variable")
        return [] if responds.any() else [UNMOVED]

    def _notes_on_ladders(self) -> Iterator[str]:
        controls = self._controls
        ranges = []
        for name, ladder, past in zip(controls.names, controls.ladders, controls.history.T, strict=True):
            if ladder is not None and (ladder[0] < past.min() or past.max() < ladder[-1]):
                ranges.append(f"{past.min():g} to {past.max():g} for {name}")
        if ranges and controls.hull:
            yield Hint(
                f"Listed values outside the history's range were not tried: that is {listing(ranges, 3)}. ",
                Option("hull", False),
                " lifts that limit, and extrapolates.",
            )

    @property
    def decisions(self) -> Layout:
        return self._controls.layout

    @property
    def uses_ladder(self) -> bool:
        """Whether every row's `program` is that of one rung."""
        return self._controls.probe is None

    def _placeholders(self) -> dict[str, Floats]:
        """A known parameter that is all controls takes values from the history, until they are chosen."""
        values = self._controls.known(self._controls.history[:1], {})
        return {name: value[0] for name, value in values.items() if not np.isnan(value).any()}

    def _known(self, rows: History) -> KnownData:
        controls = self._controls
        if not controls.is_known.any():
            return super()._known(rows)
        chosen = self._placeholders()
        for name in chosen.keys() & rows.known.keys():
            columns = named_columns(rows.known[name])
            if not columns or not set(columns) <= set(controls.columns):
                raise InputError(
                    f"{name} is a control, which the plan chooses, so known cannot set it.",
                    hint=Hint("To fix it, list that one value in ", Option("controls"), "."),
                )
        names = [column for column in controls.columns if isinstance(column, str)]
        rows = replace(rows, X=rows.X.drop(columns=names, errors="ignore"), known={**rows.known, **chosen})
        return super()._known(rows)

    def _features(self, rows: History, known: KnownData) -> pd.DataFrame:
        return self.history.schema.select(self._columns(rows, known), self._controls.columns)

    def features_of(self, rows: History, decision: Floats) -> pd.DataFrame:
        table = super().features_of(rows, decision)
        controls = self._controls
        return controls.set(table, decision[None, controls.variables]) if self._tags.uses_features else table

    def _forecast(self, table: pd.DataFrame) -> Iterator[Scenarios]:
        width = self._controls.width
        if not self._tags.uses_features:
            return self._fitted.scenarios(table.iloc[::width, :0], len(table) // width)
        if width == 1:
            return self._fitted.scenarios(table, len(table))
        # A long table has each date once, so a date's first values are one table, its second another.
        dates = table.index[::width]
        turns = pd.Series(dates).groupby(dates).cumcount().to_numpy()
        forecasts = {
            turn: self._fitted.scenarios(self._controls.rows(table, own), len(own))
            for turn, own in positions_by(turns)
        }
        return (next(forecasts[turn]) for turn in turns)

    def _programs(self, rows: History, table: pd.DataFrame, known: KnownData) -> Programs:
        controls = self._controls
        if len(table) != len(rows) * controls.width:  # a forecast without features
            table = pd.DataFrame(index=rows.index.repeat(controls.width))
        is_dated = self._tags.uses_features and self.history.times is not None
        if controls.is_known.any():
            known = _Unchosen(known, self._placeholders())
        return Programs(table, known, self._forecast, controls, controls.hull, is_dated, may_bend=True)

    def _held_out(self, rows: History, known: KnownData, notes: list[str]) -> HeldOut:
        features = self.history.schema.select(self._columns(rows, known), [])
        self._controls.values(features, rows)  # so that a bad one is refused before any solving
        note = f"The reference model ({self.reference_name}) moved each outcome to the decision."
        return super()._held_out(rows, known, [*notes, note])._replace(features=features)

    def outcomes(self, held_out: HeldOut, decisions: Floats) -> Floats:
        """The reference is a regression, which knows nothing of the declared range."""
        as_decided = self._controls.set(held_out.features, decisions[:, self._controls.variables])
        moved = self._counterfactual.outcomes(held_out.outcomes, held_out.features, as_decided)
        return moved.clip(*self._problem.support) if self._problem.support else moved

    def foreseen(self, held_out: HeldOut) -> Programs:
        """Programs in which each held-out outcome is certain, and responds as the reference does."""
        controls = self._controls
        features = held_out.features

        def certain(table: pd.DataFrame) -> Iterator[Scenarios]:
            numbers = table.index[:: controls.width].to_numpy()
            own = controls.rows(features, numbers)
            as_decided = controls.set(own, controls.values(table))
            outcomes = self._counterfactual.outcomes(held_out.outcomes[numbers], own, as_decided)
            return (Scenarios(row[None], exact=True) for row in outcomes)

        table = pd.DataFrame(index=np.arange(len(held_out.outcomes)).repeat(controls.width))
        return Programs(table, held_out.plan.programs.known, certain, controls, controls.hull, is_dated=True)
