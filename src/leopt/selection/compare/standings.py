"""From the candidates' held-out costs to their ranking, and on to a `Study`."""

import math
import platform
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from leopt.assess.statistics.selection import Evidence, Pair, paired_tests
from leopt.core import Floats, Problem, listing
from leopt.data.history import History
from leopt.prescribe.prescriber import Prescriber
from leopt.selection.compare.chance import Compliance, measured
from leopt.selection.compare.cross_validation import Scores
from leopt.selection.compare.splits import dependence
from leopt.selection.compare.study import Study
from leopt.selection.compare.tables import Figures
from leopt.selection.savings import CURRENT, HISTORY, as_table, saving
from leopt.selection.scope import Scope, described, descriptions, sizes

THIN_TAIL = 10  # a round figure: the mean of fewer values is hardly known
_PACKAGES = ("leopt", "numpy", "scipy", "pandas", "scikit-learn", "highspy", "cvxpy")


class Ranking(NamedTuple):
    """`costs` has a row for each of `names`. `order`, `out` and `pairs` hold positions among them."""

    names: list[Any]
    costs: Floats
    order: list[int]
    out: set[int]
    pairs: list[Pair]
    columns: dict[str, Floats]
    """What the selection adds to the study's table."""

    @property
    def best_first(self) -> list[Any]:
        return [self.names[position] for position in self.order]

    @property
    def ruled_out(self) -> list[Any]:
        return [self.names[position] for position in self.out]


class Standings:
    """`plain` is a planner with the settings that all the candidates share."""

    def __init__(
        self,
        problem: Problem,
        found: Scores,
        data: History,
        plain: Prescriber,
        confidence: float,
        margin: float,
    ) -> None:
        self._problem = problem
        self._found = found
        self._data = data
        self._plain = plain
        self._confidence = confidence
        self._margin = margin
        risk = plain.judged_risk
        shared = dependence(data, found.folds)
        self.evidence = Evidence(shared, risk and risk.in_units(problem.sign))
        self._once = np.unique(found.units if data.is_ordered else shared.unit, return_index=True)[1]
        self._compliance = Compliance(problem, found.attempts, shared, confidence)
        costs = np.array([own.costs for own in found.attempts.values()])
        order, pairs = self._compliance.select(costs, self.evidence, margin)
        self.ranking = _ranking(list(found.attempts), costs, order, pairs)

    @property
    def best(self) -> Any:
        return self.ranking.best_first[0]

    def allow_for(self, savings: Floats) -> None:
        """A lead must also hold where each candidate's cost is lower by its own of these, in every row."""
        ranking = self.ranking
        costs = ranking.costs - savings[:, None]
        others = paired_tests(costs, self.evidence, 1 - self._confidence, self._margin, ranking.order)
        pairs = [
            pair._replace(separated=pair.separated and other.separated)
            for pair, other in zip(ranking.pairs, others, strict=True)
        ]
        self.ranking = _ranking(ranking.names, ranking.costs, ranking.order, pairs)

    def notes(self) -> Iterator[str]:
        found = self._found
        risk = self._plain.judged_risk
        yield from found.notes
        tail = self.evidence.tail(len(self._once))
        if tail < THIN_TAIL:
            yield (
                f"The tail that CVaR measures holds only {tail:.3g} of the held-out values, so it is poorly "
                "known. Hold out more, or lower its level."
            )
        if self._plain.risk is not None and self._plain.risk.is_ambiguity:
            yield (
                f"{self._plain.risk!r} guards the mean against wrong weights, so held-out rows judge "
                "the mean."
            )
        for name in found.attempts:
            if isinstance(fit := found.candidates[name], Prescriber) and fit.judged_risk != risk:
                yield f"{name!r} optimizes {fit.risk or 'the mean'}, but is judged by {risk or 'the mean'}."
        if np.isinf(found.baselines["no_features"]).any():
            yield "The gap closed is unknown: without features, some decisions are infeasible."
        by_note: dict[str, list[Any]] = {}
        for name, own in found.attempts.items():
            for note in own.notes:
                by_note.setdefault(note, []).append(name)
        fold = ", last fold" if len(found.folds) > 1 and found.notes_last_fold else ""
        for note, names in by_note.items():
            yield f"{listing(map(repr, names))}{fold}: {note}"
        yield from (f"The current policy: {note}" for note in (found.current.notes if found.current else ()))

    def _savings(self, settlements: Mapping[str, float]) -> pd.DataFrame:
        found = self._found
        ranking = self.ranking
        problem = self._problem
        best, *others = ranking.order
        # A choice by resampling says nothing of which others came close on these rows.
        close = [ranking.costs[one] for one in others if ranking.columns or one not in ranking.out]
        alone = found.baselines["no_features"]
        # The baseline keeps no record of its violations, but a candidate may have decided just as it did.
        twin = next((own for own in found.attempts.values() if np.allclose(own.costs, alone)), None)
        rivals = {HISTORY: (alone, twin)}
        if found.current:
            rivals[CURRENT] = found.current.costs, found.current
        savings = {}
        for name, (costs, own) in rivals.items():
            if not np.isnan(costs).all():
                lead = saving(
                    costs, ranking.costs[best], close, self.evidence, self._confidence, problem.sign
                )
                savings[name] = lead.allowing_for(settlements.get(name, math.nan))
                if own:
                    played = measured(problem, own, self.evidence.dependence, self._confidence)
                    savings[name] = savings[name].failing(played)
        return as_table(savings)

    def _scope(self, current: Any) -> Scope:
        found = self._found
        return Scope.of(
            self._data,
            [fold.train for fold in found.folds],
            self._plain.controls or (),
            horizon=found.horizon,
            outcomes=sizes(self._problem.uncertain),
            decisions=sizes(found.layout),
            descriptions=descriptions({name: found.candidates[name] for name in self.ranking.best_first}),
            current=None if current is None else described(current),
        )

    def study(
        self, columns: pd.DataFrame | None, current: Any, settlements: Mapping[str, float], **particulars: Any
    ) -> Study:
        """The result, with the fields that the costs do not tell as `particulars`.

        `columns` join the table, and `current` is the user's policy. The saving against a rival must
        also hold with its own of the `settlements` added.
        """
        problem = self._problem
        found = self._found
        ranking = self.ranking
        attempts = {name: found.attempts[name] for name in ranking.best_first}
        figures = Figures(problem, self.evidence, self._once, self._confidence)
        baseline, foresight = map(self.evidence.objective, found.baselines.values())
        tests = figures.tests(attempts, found.outcomes)
        table = figures.table(attempts, ranking.ruled_out, tests, baseline, foresight)
        table = table.assign(**ranking.columns)
        scope = self._scope(current)
        savings = self._savings(settlements)
        if scope.has_only_controls:  # without features, the baseline is just one more candidate
            savings = savings.drop(HISTORY, errors="ignore")
        return Study(
            best=self.best,
            tied=list(table.index[table["status"] == "tied"]),
            table=table if columns is None else table.join(columns),
            tests=tests,
            violations=self._compliance.table(list(attempts)),
            limits={name: self._compliance.limits[name] for name in attempts if problem.limits},
            broken={name: tuple(own) for name in attempts if (own := self._compliance.broken[name])},
            pairs=figures.pairs(ranking.pairs, ranking.names, ranking.costs),
            trials={
                name: figures.trial(own, found.outcomes, found.index, found.layout)
                for name, own in attempts.items()
            },
            baselines=problem.sign * pd.DataFrame(found.baselines, found.index) + 0.0,
            no_features=problem.sign * baseline + 0.0,
            perfect_foresight=problem.sign * foresight + 0.0,
            maximize=problem.maximize,
            risk=self._plain.judged_risk,
            confidence=self._confidence,
            margin=self._margin,
            reference=found.reference,
            known=found.known,
            versions={"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}},
            savings=savings,
            current=found.current and figures.trial(found.current, found.outcomes, found.index, found.layout),
            outcomes=pd.DataFrame(found.outcomes, found.index, list(problem.uncertain.headers)),
            scope=scope,
            **particulars,
        )


def _ranking(names: list[Any], costs: Floats, order: list[int], pairs: list[Pair]) -> Ranking:
    out = {pair.second for pair in pairs if pair.separated}
    return Ranking(names=names, costs=costs, order=order, out=out, pairs=pairs, columns={})
