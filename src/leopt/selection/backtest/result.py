"""What a backtest found."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.statistics.selection import Evidence
from leopt.core import Evaluation, Exportable, Floats, Risk
from leopt.core.chance import Violations
from leopt.core.limit import LimitValues
from leopt.data.features import label_text
from leopt.selection.backtest import text
from leopt.selection.backtest.referee import Referee
from leopt.selection.savings import BASELINE, CURRENT, HISTORY, Saving, as_table, saving
from leopt.selection.scope import Scope, period_of
from leopt.selection.summary import Summary
from leopt.solvers.evaluate import blank_readings

PLANNER = "planner"
FAILED = "failed"  # the status of a yardstick that could not be played, which is then left out
TITLE = "What would the planner have saved?"
_LIMITS_UNMEASURED = (
    "Each plan met its limits, but they span a horizon of which only the first period was played, so they "
    "were not measured. Prescriber.evaluate measures them over whole horizons."
)


@dataclass
class Period:
    """One period, filled in as far as it gets."""

    columns: Sequence[str]
    decision: Floats
    state: Floats
    refitted: bool
    status: str = "no decision"
    predicted: float = math.nan
    value: float = math.nan
    violated: tuple[str, ...] | None = None
    """The chance constraints that failed. An infeasible period counts against them all."""
    readings: Floats | None = None
    """Its row of those of an `Evaluation`."""
    closing: Floats | None = None
    """The state that it left."""
    prices: Floats | None = None
    """In the last period: what the policy takes a unit more of that state to be worth."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Exportable):
    """What `backtest` found, in the user's own sense of the objective.

    Print it for the verdict and the main figures, or call `to_html` for the report.

    Attributes:
        periods: A row for each period: the realized `value`, the `predicted` objective (over the whole
            horizon), the `status`, and whether it was `refitted`.
        decisions: A row for each period, and a column for each entry. A `Multistage` has both stages.
        states: As each period began.
        final_state: After the last period.
        evaluation: Of the periods that were observed.
        horizon: The periods of a plan, or None where plans have no end.
        maximize: Whether the objective is a profit.
        notes: What qualifies the result.
        baseline: The baseline's own result, on the same periods and outcomes.
        leftover: For a `Multistage`: how much more the final state is worth than the first, at prices that
            all the policies share.
        current: The result of the current policy, if one was given.
        history_alone: The result of deciding from past outcomes alone, if that was played.
        outcomes: What each period was played against, with any stand-ins.
        scope: The data, dates and units, for the report.
    """

    periods: pd.DataFrame
    decisions: pd.DataFrame
    states: pd.DataFrame
    final_state: pd.Series
    evaluation: Evaluation
    horizon: int | None
    maximize: bool
    notes: tuple[str, ...]
    baseline: "Backtest | None" = None
    leftover: float = math.nan
    current: "Backtest | None" = None
    history_alone: "Backtest | None" = None
    outcomes: pd.DataFrame | None = None
    scope: Scope = field(default_factory=Scope)

    @classmethod
    def of(
        cls,
        referee: Referee,
        risk: Risk | None,
        index: pd.Index,
        periods: Sequence[Period],
        state_names: pd.Index,
        prices: Floats | None,
        confidence: float,
        notes: tuple[str, ...],
    ) -> Self:
        table = pd.DataFrame([vars(period) for period in periods], index)
        problem = referee.problem
        states = pd.DataFrame(np.stack(table["state"].tolist()), index, list(state_names))
        final_state = pd.Series(periods[-1].closing, state_names)
        scored = table[table["status"] != "unobserved"]
        weights = np.ones(len(scored)) / max(len(scored), 1)
        feasible = scored["status"] == "feasible"
        chance = problem.chance
        violated = [[own is None or one.name in own for one in chance] for own in scored["violated"]]
        readings = blank_readings(problem, len(scored))
        for row in np.flatnonzero(scored["readings"].notna()):
            readings[row] = scored["readings"].iloc[row]
        evaluation = Evaluation(
            values=scored["value"].to_numpy(),
            weights=weights,
            feasible=feasible.to_numpy(),
            exact=False,
            confidence=confidence,
            chance=chance,
            violated=np.array(violated, bool).reshape(len(scored), len(chance)),
            dependence=Dependence.in_order(len(scored)),
            limited=problem.limits if referee.horizon == 1 else (),
            readings=readings,
        )
        if problem.limits and not evaluation.limited:
            notes = (*notes, _LIMITS_UNMEASURED)
        evaluation = evaluation.under(risk if len(scored) else None, problem.maximize)
        return cls(
            periods=table[["value", "predicted", "status", "refitted"]],
            decisions=decisions_of(periods, index),
            states=states,
            final_state=final_state,
            evaluation=evaluation,
            horizon=referee.horizon,
            maximize=problem.maximize,
            notes=notes,
            scope=Scope(period=period_of(index)),
            leftover=math.nan if prices is None else float(prices @ (final_state - states.iloc[0])) + 0.0,
        )

    @property
    def values(self) -> pd.Series:
        """NaN where unobserved. Where infeasible, infinitely bad, unless `infeasible_cost` priced it."""
        return self.periods["value"]

    @property
    def total(self) -> float:
        """The sum of the `values`."""
        return float(self.values.sum())

    @property
    def mean(self) -> float:
        """Over the periods that were observed."""
        return self.evaluation.mean

    @property
    def objective(self) -> float:
        """The mean, or the planner's `CVaR` or `Downside` over the periods."""
        return self.evaluation.objective

    @property
    def infeasible(self) -> int:
        """How many periods had no feasible decision, or no feasible second stage."""
        return self.evaluation.infeasible

    @property
    def violations(self) -> Violations:
        """How often each chance constraint failed."""
        return self.evaluation.violations

    @property
    def limits(self) -> LimitValues:
        """The value that each `Limit` reached over the feasible periods, with its interval."""
        return self.evaluation.limits

    @property
    def interval(self) -> tuple[float, float]:
        """For the long-run mean. One period's state reaches the next, so the periods are dependent."""
        return replace(self.evaluation, risk=None).interval

    @property
    def difference(self) -> float:
        """The `objective` less that of the baseline, or NaN without one."""
        return math.nan if self.baseline is None else self.objective - self.baseline.objective

    @property
    def difference_interval(self) -> tuple[float, float]:
        """For the long-run `difference`, paired by period."""
        if self.baseline is None or not math.isfinite(self.difference):
            return self.difference, self.difference
        found = self._lead(self.baseline)
        return (found.lower, found.upper) if self.maximize else (-found.upper + 0.0, -found.lower + 0.0)

    @property
    def rivals(self) -> "dict[str, Backtest]":
        """The other policies that were played, by the names that `savings` has for them."""
        played = {CURRENT: self.current, BASELINE: self.baseline, HISTORY: self.history_alone}
        return {name: result for name, result in played.items() if result is not None}

    @cached_property
    def savings(self) -> pd.DataFrame:
        """What the planner saved a period against each of its `rivals`, with the columns of `Study.savings`.

        For a `Multistage`, the interval holds both with the worth of the final states and without.
        """
        return as_table(
            {name: self._lead(one).allowing_for(self._settlement(one)) for name, one in self.rivals.items()}
        )

    def _lead(self, rival: "Backtest") -> Saving:
        own = self.evaluation
        sign = -1 if self.maximize else 1
        evidence = Evidence(Dependence.in_order(len(own.values)), own.risk and own.risk.in_units(sign))
        found = saving(sign * rival.evaluation.values, sign * own.values, [], evidence, own.confidence, sign)
        return found.failing(rival.evaluation)

    def _settlement(self, rival: "Backtest") -> float:
        """What the final states would add to the saving, with their worth spread over the periods."""
        return (self.leftover - rival.leftover) / max(len(self.evaluation.values), 1)

    @property
    def verdict(self) -> str:
        """The recommendation and the saving, in plain words."""
        return self.summary().verdict

    def summary(self) -> Summary:
        """The verdict, the main figures as text, and the notes."""
        return text.summary(self)

    def rows(self) -> list[tuple[str, str]]:
        """The main figures as pairs of a name and a text."""
        return list(self.summary().facts.items())

    def to_html(
        self,
        path: str | Path | None = None,
        *,
        title: str = TITLE,
        units: str | None = None,
        source: str | Path | None = None,
    ) -> str | None:
        """Write the report, as `Study.to_html` does, and with its arguments."""
        from leopt.report.page import backtest_page, delivered

        return delivered(
            partial(backtest_page, replace(self, scope=self.scope.naming(units, source)), title), path
        )

    def to_frame(self) -> pd.DataFrame:
        """`periods`, `states` and `decisions` side by side, under two levels of column names."""
        return pd.concat({"period": self.periods, "state": self.states, "decision": self.decisions}, axis=1)

    def _exported(self) -> dict[str, Any]:
        """A table is a list for each column."""
        against = ("baseline", "difference", "difference_interval") if self.baseline else ()
        others = {"current": self.current, "history_alone": self.history_alone, "risk": self.evaluation.risk}
        outcomes = {} if self.outcomes is None else {"outcomes": self.outcomes.to_dict("list")}
        return {
            "verdict": self.verdict,
            "savings": self.savings,
            "mean": self.mean,
            "interval": self.interval,
            "objective": self.objective,
            "total": self.total,
            "infeasible": self.infeasible,
            "violations": self.violations,
            **({"limits": self.limits, "broken": self.evaluation.broken()} if self.limits else {}),
            "horizon": self.horizon,
            "maximize": self.maximize,
            "notes": self.notes,
            "confidence": self.evaluation.confidence,
            "final_state": self.final_state.to_dict(),
            **({} if math.isnan(self.leftover) else {"leftover": self.leftover}),
            "index": [label_text(label) for label in self.periods.index],
            "periods": self.periods.to_dict("list"),
            "decisions": self.decisions.to_dict("list"),
            "states": self.states.to_dict("list"),
            **{name: getattr(self, name) for name in against},
            **{name: value for name, value in others.items() if value is not None},
            **outcomes,
            "scope": asdict(self.scope),
        }

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def decisions_of(periods: Sequence[Period], index: pd.Index) -> pd.DataFrame:
    """A period that lacks a variable of another has NaN for it."""
    columns = periods[0].columns
    if all(period.columns == columns for period in periods):
        return pd.DataFrame(np.stack([period.decision for period in periods]), index, list(columns))
    return pd.DataFrame(
        [dict(zip(period.columns, period.decision, strict=True)) for period in periods], index
    )


def remarks(periods: Sequence[Period], index: pd.Index) -> Iterator[str]:
    """Many periods have the same note but for its figures, so only the first is kept."""
    by_kind: dict[str, list[tuple[Hashable, str]]] = {}
    for label, period in zip(index, periods, strict=True):
        for note in period.notes:
            by_kind.setdefault(re.sub(r"-?[\d.,]+", "", note), []).append((label, note))
    for (label, note), *others in by_kind.values():
        more = f", and much the same in {len(others):,} more" if others else ""
        yield f"Period {label_text(label)}{more}: {note}"
