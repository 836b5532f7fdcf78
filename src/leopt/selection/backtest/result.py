"""What a backtest found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.text import aligned
from leopt.core import Evaluation, Exportable, Floats, counted, listing
from leopt.core.chance import Violations
from leopt.data.features import label_text
from leopt.prescribe.prescriber import Prescriber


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
    horizon: int
    maximize: bool
    notes: tuple[str, ...]
    baseline: "Backtest | None" = None
    """That of the baseline, on the same periods and outcomes."""

    @classmethod
    def of(
        cls,
        planner: Prescriber,
        index: pd.Index,
        periods: Sequence[Period],
        state_names: pd.Index,
        horizon: int,
        confidence: float,
        notes: tuple[str, ...],
    ) -> Self:
        table = pd.DataFrame([vars(period) for period in periods], index)
        decisions, states = (
            pd.DataFrame(np.stack(table[name].tolist()), index, list(columns))
            for name, columns in (
                ("decision", periods[0].columns),
                ("state", state_names),
            )
        )
        scored = table[table["status"] != "unobserved"]
        weights = np.ones(len(scored)) / max(len(scored), 1)
        feasible = scored["status"] == "feasible"
        chance = planner.problem.chance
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
        evaluation = evaluation.under(planner.judged_risk if len(scored) else None, planner.problem.maximize)
        return cls(
            periods=table[["value", "predicted", "status", "refitted"]],
            decisions=decisions,
            states=states,
            final_state=pd.Series(periods[-1].closing, state_names),
            evaluation=evaluation,
            horizon=horizon,
            maximize=planner.problem.maximize,
            notes=notes,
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
        low, high = self.difference_interval
        if not (low > 0 or high < 0):
            return "no clear difference"
        return "the planner does better" if (low > 0) == self.maximize else "the baseline does better"

    def __repr__(self) -> str:
        first, last = map(label_text, self.periods.index[[0, -1]])
        return f"Backtest from {first} to {last}, horizon {self.horizon}\n{aligned(self.rows(), self.notes)}"
