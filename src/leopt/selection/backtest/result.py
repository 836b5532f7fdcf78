"""What a backtest found."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from leopt.assess.statistics.dependence import Dependence
from leopt.assess.text import aligned
from leopt.core import Evaluation, Exportable, Floats, listing
from leopt.core.chance import Violations
from leopt.data.features import label_text
from leopt.prescribe.prescriber import Prescriber


@dataclass
class Period:
    """One period, filled in as far as it gets."""

    decision: Floats
    state: Floats
    refitted: bool
    status: str = "no decision"
    predicted: float = math.nan
    value: float = math.nan
    violated: tuple[str, ...] | None = None
    """The chance constraints that failed. An infeasible period counts against them all."""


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
    """Of the periods that were observed. Its own interval takes them as independent."""
    horizon: int
    maximize: bool
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        planner: Prescriber,
        index: pd.Index,
        periods: list[Period],
        final_state: pd.Series,
        horizon: int,
        confidence: float,
        notes: tuple[str, ...],
    ) -> Self:
        table = pd.DataFrame([vars(period) for period in periods], index)
        decisions, states = (
            pd.DataFrame(np.stack(table[name].tolist()), index, list(columns))
            for name, columns in (
                ("decision", planner.problem.decisions.headers),
                ("state", final_state.index),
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
        )
        evaluation = evaluation.under(planner.judged_risk if len(scored) else None, planner.problem.maximize)
        return cls(
            periods=table[["value", "predicted", "status", "refitted"]],
            decisions=decisions,
            states=states,
            final_state=final_state,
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
        """How often each chance constraint failed. The intervals take the periods as independent."""
        return self.evaluation.violations

    @property
    def interval(self) -> tuple[float, float]:
        """For the long-run mean. One period's state reaches the next, so the periods are dependent."""
        values = self.evaluation.values
        if not math.isfinite(self.mean):
            return self.mean, self.mean
        series = Dependence(np.arange(len(values)), np.zeros(len(values), np.int64), ordered=True)
        return series.estimate(self.mean, values).interval(self.evaluation.confidence)

    def to_frame(self) -> pd.DataFrame:
        """`periods`, `states` and `decisions` side by side, under two levels of column names."""
        return pd.concat({"period": self.periods, "state": self.states, "decision": self.decisions}, axis=1)

    def _exported(self) -> dict[str, Any]:
        """A table is a list for each column."""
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
        }

    def rows(self) -> list[tuple[str, str]]:
        """The findings as pairs of a name and a text."""
        low, high = self.interval
        mean = f"{self.mean:.6g}"
        if math.isfinite(low):
            mean += f" ({self.evaluation.confidence:.0%} interval {low:.6g} to {high:.6g})"
        counts = self.periods["status"].value_counts()
        rows = [
            ("Periods", ", ".join(f"{count:,} {status}" for status, count in counts.items())),
            ("Fits", f"{self.periods['refitted'].sum():,}"),
            (f"Mean {'profit' if self.maximize else 'cost'}", mean),
        ]
        if self.infeasible:
            rows.append(("Mean if feasible", f"{self.evaluation.feasible_mean:.6g}"))
        if self.evaluation.risk:
            rows.append(("Risk objective", f"{self.objective:.6g}"))
        rows += [*self.violations.rows(), ("Total", f"{self.total:.6g}")]
        if len(self.final_state):
            state = listing(f"{name} = {value:.6g}" for name, value in self.final_state.items())
            rows.append(("Final state", state))
        return rows

    def __repr__(self) -> str:
        first, last = map(label_text, self.periods.index[[0, -1]])
        return f"Backtest from {first} to {last}, horizon {self.horizon}\n{aligned(self.rows(), self.notes)}"
