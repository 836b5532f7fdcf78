"""The user's current policy on the held-out rows of a comparison."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leopt.core import Floats, Integers, Layout
from leopt.data.features import label_text
from leopt.data.history import History
from leopt.prescribe.deciding import error_context
from leopt.selection.backtest.state import known_values
from leopt.selection.compare.scoring import Attempt, Judge, fitted
from leopt.selection.compare.splits import Fold
from leopt.selection.recorded import Recorded
from leopt.selection.user_tables import check_rule, coming_features, parsed_answer, past_tables


@dataclass
class Current:
    """`policy` is `Recorded` decisions, a rule, or something to fit in each fold as a candidate is."""

    policy: Any
    data: History
    uncertain: Layout
    gap: int

    def __post_init__(self) -> None:
        if not isinstance(self.policy, Recorded):
            check_rule(self.policy, "current")

    def attempt(self, judge: Judge, fold: Fold) -> Attempt:
        starts = judge.starts(fold.held_out)
        if isinstance(self.policy, Recorded):
            decisions = self.policy.decisions(self.data, starts, judge.layout, self.uncertain, judge.horizon)
            attempt = judge.scored(decisions)
            return attempt._replace(notes=[*attempt.notes, *self.policy.notes])
        with error_context("The current policy"):
            if hasattr(self.policy, "fit"):
                return judge.scored(judge.decide(fitted(self.policy, self.data, fold.train))[0])
            return judge.scored(
                np.array([self._asked(judge, fold, starts, row) for row in range(len(starts))])
            )

    def _asked(self, judge: Judge, fold: Fold, starts: Integers, row: int) -> Floats:
        """In a fold that runs forward the rule sees all that came before, and otherwise the training rows."""
        data = self.data
        unit = starts[row]
        if fold.train.max() < fold.held_out.min():
            past = data.periods(0, data.moment[unit] - self.gap)
        else:
            past = data.take(fold.train)
        coming = coming_features(data.take(unit + np.arange(judge.horizon)), data.copied_targets)
        known = dict(known_values(judge.known.problem(judge.known.group[row])))
        with error_context(f"{data.unit.capitalize()} {label_text(data.labels[unit])}"):
            return parsed_answer(self.policy(*past_tables(past), coming, known), judge.layout, self.uncertain)
