"""The statistics of the gap bound of Mak, Morton and Wood."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from leopt.core import Estimate, Exportable, Floats
from leopt.solvers.heavy_tails import NO_MEAN, NO_VARIANCE

if TYPE_CHECKING:
    import pandas as pd

_ROUNDING = 1e-9  # relative to the values


def relative_gap(absolute: float, lower: float, upper: float) -> float:
    magnitude = max(lower, -upper)
    return absolute / magnitude if magnitude > 0 else math.inf


@dataclass(frozen=True, eq=False, repr=False)
class GapBound(Exportable):
    """How much worse than optimal a decision can be, for the distribution that its batches came from.

    The arrays have shape `(batches,)` and are in the model's own sense. Every statistic follows from them, so
    `dataclasses.replace` gives the bound at another `confidence`.

    Attributes:
        batch_values: The decision's mean objective on each batch. Infinitely bad where a draw was infeasible.
        batch_objectives: The objective of the best decision found for each batch.
        batch_bounds: No decision does better than this on the batch.
        maximize: Whether the model maximizes.
        confidence: Of the bound, and of the interval.
        exact: Whether the only batch was the whole distribution, which leaves no sampling error.
        infeasible: How many draws left the decision no feasible second stage. After one, `gap` and `absolute`
            are infinite.
        known: The known data, by name.
        model_notes: The problem's own, which `notes` repeats.
        one_draw: How far one extreme draw could move a mean. No margin is less than a few of these. If it is
            infinite, the tails are too heavy for any bound.
        stratified: Whether the distribution's rare outcomes had their weight in every batch.
    """

    batch_values: Floats
    batch_objectives: Floats
    batch_bounds: Floats
    maximize: bool
    confidence: float
    exact: bool = False
    infeasible: int = 0
    known: Mapping[str, Any] = field(default_factory=dict)
    model_notes: tuple[str, ...] = ()
    one_draw: float = 0.0
    stratified: bool = False

    @property
    def objective(self) -> float:
        """The decision's estimated expected objective."""
        return float(self.batch_values.mean())

    @property
    def estimate(self) -> float:
        """The mean gap of the batches, in the objective's units. On average it overstates the true gap."""
        return float(self._gaps(self.batch_bounds).mean())

    @property
    def absolute(self) -> float:
        """The upper confidence bound on the gap, in the objective's units."""
        return self._upper_limit(self._gaps(self.batch_bounds), self.confidence)

    @property
    def gap(self) -> float:
        """`absolute` over the smallest magnitude from `lower` to `upper`. Infinite if they span zero."""
        return relative_gap(self.absolute, self.lower, self.upper)

    @property
    def lower(self) -> float:
        """With `upper`, a confidence interval around both the true optimum and the decision's value."""
        least = self.batch_values if self.maximize else self.batch_bounds
        return 0.0 - self._upper_limit(-least, (1 + self.confidence) / 2)

    @property
    def upper(self) -> float:
        most = self.batch_bounds if self.maximize else self.batch_values
        return self._upper_limit(most, (1 + self.confidence) / 2)

    @property
    def zero_variance(self) -> bool:
        """Whether every sampled batch had the same gap, as far as the solves can tell."""
        if self.exact or not math.isfinite(self.estimate):
            return False
        at_least = self._gaps(self.batch_objectives)
        at_most = self._gaps(self.batch_bounds)
        return bool(at_least.max() <= at_most.min() + _ROUNDING * np.abs(self.batch_values).max())

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences about whatever weakens or withholds the bound."""
        notes = list(self.model_notes)
        if self.infeasible:
            notes.append(
                f"The decision is infeasible in {self.infeasible:,} of the scenarios: no bound holds."
            )
        elif self.one_draw == math.inf:
            notes.append(NO_MEAN if self.stratified else NO_VARIANCE)
        elif math.isfinite(self.absolute) and self.gap == math.inf:
            notes.append("The optimum may be zero, so there is no relative gap. Use the absolute one.")
        if self.zero_variance and not self.stratified:
            notes.append(
                "Every batch had the same gap, so the bound has no margin for scenarios that were not "
                "drawn. Do not rely on it alone: use larger batches."
            )
        return tuple(notes)

    def to_frame(self) -> pd.DataFrame:
        """A row a batch: the decision's `value`, the batch's `objective` and `bound`, and the `gap`."""
        import pandas as pd

        columns = {
            "value": self.batch_values,
            "objective": self.batch_objectives,
            "bound": self.batch_bounds,
            "gap": self._gaps(self.batch_bounds),
        }
        return pd.DataFrame(columns).rename_axis("batch")

    def _gaps(self, optima: Floats) -> Floats:
        worse_by = optima - self.batch_values if self.maximize else self.batch_values - optima
        return np.maximum(worse_by, 0)  # only rounding makes it negative

    def _upper_limit(self, sample: Floats, level: float) -> float:
        mean = float(sample.mean())
        count = len(sample)
        if self.exact or not math.isfinite(mean):
            return mean
        error = float(sample.std(ddof=1)) / math.sqrt(count)
        margin = Estimate(value=mean, error=error, freedom=count - 1).margin(level)
        # An event that is expected this many times is missed with probability `1 - level`.
        return mean + max(margin, -math.log1p(-level) * self.one_draw)

    def __repr__(self) -> str:
        level = "exact" if self.exact else f"confidence={self.confidence:g}"
        notes = f", notes={self.notes}" if self.notes else ""
        return (
            f"GapBound(gap={100 * self.gap:.3g}%, absolute={self.absolute:.4g}, {level}, "
            f"objective={self.objective:.6g}, lower={self.lower:.6g}, upper={self.upper:.6g}{notes})"
        ).replace("inf%", "inf")
