"""What a backtest found."""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.text import aligned
from leopt.core import Evaluation, Exportable, Floats, Risk, counted, listing
from leopt.core.chance import Violations
from leopt.data.features import label_text
from leopt.selection.backtest.referee import Referee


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
    closing: Floats | None = None
    """The state that it left."""
    prices: Floats | None = None
    """In the last period: what the policy takes a unit more of that state to be worth."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False)
class Backtest(Exportable):
    """A row for each period that was played, in the user's own sense of the objective."""

    periods: pd.DataFrame
    """The realized `value`, the `predicted` objective, the `status`, and whether it was `refitted`."""
    decisions: pd.DataFrame
    states: pd.DataFrame
    """As each period began."""
    final_state: pd.Series
    evaluation: Evaluation
    """Of the periods that were observed."""
    horizon: int | None
    """None where plans have no end."""
    maximize: bool
    notes: tuple[str, ...]
    baseline: "Backtest | None" = None
    """That of the baseline, on the same periods and outcomes."""
    leftover: float = math.nan
    """For a `Multistage`: how much more the final state is worth than the first, at prices that all the
    policies share."""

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
        evaluation = Evaluation(
            values=scored["value"].to_numpy(),
            weights=weights,
            feasible=feasible.to_numpy(),
            exact=False,
            confidence=confidence,
            chance=chance,
            violated=np.array(violated, bool).reshape(len(scored), len(chance)),
            dependence=Dependence.in_order(len(scored)),
        )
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
            leftover=math.nan if prices is None else float(prices @ (final_state - states.iloc[0])) + 0.0,
        )

    @property
    def values(self) -> pd.Series:
        """NaN where unobserved. Where infeasible, infinitely bad, unless `infeasible_cost` priced it."""
        return self.periods["value"]

    @property
    def total(self) -> float:
        return float(self.values.sum())

    @property
    def mean(self) -> float:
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
        own = self.evaluation
        other = self.baseline.evaluation
        influence = own.appraisal.influence - other.appraisal.influence
        like = own.values - other.values if own.risk else None
        found = Dependence.in_order(len(influence)).estimate(self.difference, influence, like)
        return found.interval(own.confidence)

    @property
    def _settlement(self) -> float:
        """What the final states would add to the `difference`, with their worth spread over the periods."""
        more = math.nan if self.baseline is None else self.leftover - self.baseline.leftover
        return 0.0 if math.isnan(more) else (more if self.maximize else -more) / len(self.evaluation.values)

    def to_frame(self) -> pd.DataFrame:
        """`periods`, `states` and `decisions` side by side, under two levels of column names."""
        return pd.concat({"period": self.periods, "state": self.states, "decision": self.decisions}, axis=1)

    def _exported(self) -> dict[str, Any]:
        """A table is a list for each column."""
        against = ("baseline", "difference", "difference_interval") if self.baseline else ()
        return {
            "mean": self.mean,
            "interval": self.interval,
            "objective": self.objective,
            "total": self.total,
            "infeasible": self.infeasible,
            "violations": self.violations,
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
        }

    def rows(self) -> list[tuple[str, str]]:
        """The findings as pairs of a name and a text."""
        counts = self.periods["status"].value_counts()
        rows = [
            ("Periods", ", ".join(f"{count:,} {status}" for status, count in counts.items())),
            ("Fits", f"{self.periods['refitted'].sum():,}"),
            (f"Mean {'profit' if self.maximize else 'cost'}", self._with_interval(self.mean, self.interval)),
        ]
        if self.infeasible:
            rows.append(("Mean if feasible", f"{self.evaluation.feasible_mean:.6g}"))
        if self.evaluation.risk:
            rows.append(("Risk objective", f"{self.objective:.6g}"))
        rows += [*self.violations.rows(), ("Total", f"{self.total:.6g}")]
        if self.baseline:
            failed = f", with {counted(self.baseline.infeasible, 'infeasible period')}"
            rows.append(
                ("Baseline", f"{self.baseline.objective:.6g}{failed if self.baseline.infeasible else ''}")
            )
            difference = self._with_interval(self.difference, self.difference_interval)
            rows.append(("Difference", f"{difference}: {self._verdict()}"))
            if self._settlement and math.isfinite(self.difference):
                rows.append(("With the final states", f"{self.difference + self._settlement:.6g}"))
        if len(self.final_state):
            state = listing(f"{name} = {value:.6g}" for name, value in self.final_state.items())
            rows.append(("Final state", state))
        return rows

    def _with_interval(self, value: float, interval: tuple[float, float]) -> str:
        low, high = interval
        if not math.isfinite(low):
            return f"{value:.6g}"
        return f"{value:.6g} ({self.evaluation.confidence:.0%} interval {low:.6g} to {high:.6g})"

    def _verdict(self) -> str:
        """A lead must hold both with the final states and without."""
        low, high = self.difference_interval
        low += min(self._settlement, 0)
        high += max(self._settlement, 0)
        if not (low > 0 or high < 0):
            return "no clear difference"
        return "the planner does better" if (low > 0) == self.maximize else "the baseline does better"

    def __repr__(self) -> str:
        first, last = map(label_text, self.periods.index[[0, -1]])
        horizon = f"horizon {self.horizon}" if self.horizon else "endless horizon"
        return f"Backtest from {first} to {last}, {horizon}\n{aligned(self.rows(), self.notes)}"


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
