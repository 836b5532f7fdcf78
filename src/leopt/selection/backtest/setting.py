"""One period as the planner's model has it, by which any policy's decision is scored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from leopt.core import Floats, Integers, Problem
from leopt.data.history import History
from leopt.prescribe.prescriber import Prescriber


class Setting:
    """`problem` has this period's known data, with the state. Outcomes are scored as they are."""

    planner: Prescriber | None = None
    """The fitted planner that made it, if one did."""
    rows: History
    """What that planner has read."""

    def __init__(self, problem: Problem, planned: Mapping[str, Any] | None = None) -> None:
        self.problem = replace(problem, support=None)
        self.layout = problem.decisions
        """The entries of a decision."""
        self.planned = planned or {}
        """The known data that come from the model, and so are in no planner's table."""

    def settled(self, decision: Floats) -> tuple[Problem, Floats]:
        """The problem and its first stage, where the decision may have chosen known parameters too."""
        return self.problem, decision

    def expected(self) -> Floats:
        """ξ with any periods after this one at their mean forecast."""
        return np.zeros(self.problem.uncertain.size)

    def outcome(self, fell: Floats, expected: Floats, decision: Floats) -> Floats:
        """ξ where this period's outcomes `fell` so, moved to any controls of the decision."""
        return fell


class ForecastSetting(Setting):
    """The fitted `planner` has read `rows`, with the state. `entries` is as in `Adapter.entries`."""

    planner: Prescriber

    def __init__(self, planner: Prescriber, rows: History, entries: Integers) -> None:
        self._programs = planner.adapter_.plan(rows).programs
        super().__init__(self._programs.known.problem(0))
        self.planner = planner
        self.layout = planner.adapter_.decisions
        self.rows = rows
        self._entries = entries

    def settled(self, decision: Floats) -> tuple[Problem, Floats]:
        known, first_stage = self._programs.settled(decision[None])
        is_same = known is self._programs.known
        return self.problem if is_same else replace(known.problem(0), support=None), first_stage[0]

    def expected(self) -> Floats:
        if len(self._entries) == 1:
            return np.zeros(self._entries.size)
        return next(iter(self._programs))[1].mean

    def outcome(self, fell: Floats, expected: Floats, decision: Floats) -> Floats:
        outcome = expected.copy()
        outcome[self._entries[0]] = fell
        adapter = self.planner.adapter_
        if adapter.reference_name is None:
            return outcome
        held_out = adapter.held_out(replace(self.rows, seen=np.ones_like(self.rows.seen)))
        return adapter.outcomes(held_out._replace(outcomes=outcome[None]), decision[None])[0]
