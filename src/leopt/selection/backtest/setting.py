"""One period as the planner's model has it, by which any policy's decision is scored."""

from dataclasses import replace

import numpy as np

from leopt.core import Floats, Integers, Problem
from leopt.data.history import History
from leopt.prescribe.prescriber import Prescriber


class Setting:
    """The fitted `planner` has read `rows`, with the state. `entries` is as in `Adapter.entries`."""

    def __init__(self, planner: Prescriber, rows: History, entries: Integers) -> None:
        self.planner = planner
        self.rows = rows
        self._entries = entries
        self._programs = planner.adapter_.plan(rows).programs
        self.layout = planner.adapter_.decisions
        """The entries of a decision."""
        self.problem = replace(self._programs.known.problem(0), support=None)
        """With this period's known data. Outcomes are scored as they are."""

    def settled(self, decision: Floats) -> tuple[Problem, Floats]:
        """The problem and its first stage, where the decision may have chosen known parameters too."""
        known, first_stage = self._programs.settled(decision[None])
        is_same = known is self._programs.known
        return self.problem if is_same else replace(known.problem(0), support=None), first_stage[0]

    def expected(self) -> Floats:
        """ξ with the periods after this one at their mean forecast."""
        if len(self._entries) == 1:
            return np.zeros(self._entries.size)
        return next(iter(self._programs))[1].mean

    def outcome(self, fell: Floats, expected: Floats, decision: Floats) -> Floats:
        """ξ where this period's outcomes `fell` so, moved to any controls of the decision."""
        outcome = expected.copy()
        outcome[self._entries[0]] = fell
        adapter = self.planner.adapter_
        if adapter.reference_name is None:
            return outcome
        held_out = adapter.held_out(replace(self.rows, seen=np.ones_like(self.rows.seen)))
        return adapter.outcomes(held_out._replace(outcomes=outcome[None]), decision[None])[0]
