"""What `verify` returns. Every statistic follows from the simulated values."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from leopt.assess.text import aligned, digits, span
from leopt.core import Decision, Evaluation, Exportable, Hint, InputError, Option, listing
from leopt.core.chance import Violations
from leopt.core.distributions.base import MAX_SCENARIOS
from leopt.core.limit import LimitValues
from leopt.solvers.evaluate import STRATIFIED

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Verdict = Literal["agrees", "disagrees", "inconclusive", "other units"]

_ROUNDING = 1e-6  # the default tolerance of a solve
_MANY_DRAWS = 1_000_000  # ten times the most that `verify` draws by itself
_VERDICTS = {
    "agrees": "agrees: the prediction is within the tolerance",
    "disagrees": "disagrees: the prediction is off by more than the tolerance",
    "inconclusive": "inconclusive: these draws cannot tell",
    "other units": "none: the simulator is in other units",
}


class SimulatedIterate(NamedTuple):
    iteration: int
    predicted: float
    simulated: float
    low: float
    high: float
    infeasible: int


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Exportable):
    """A predicted objective beside an independent simulation. It is true if they agree.

    Attributes:
        verdict: `"agrees"` if `difference_interval` lies within the tolerance, `"disagrees"` if it lies
            wholly outside, and `"inconclusive"` if it crosses the edge. `"other units"` without `same_units`.
        passed: Whether it agrees.
        decision: The decision that was simulated.
        predicted: The objective that was claimed for it.
        simulated: The objective in the simulation.
        difference_interval: The confidence interval for predicted less simulated.
        simulation: The `Evaluation` of the draws.
        samples: How many draws there were.
        infeasible: How many of them were infeasible.
        violations: How often each chance constraint was broken.
        margin: The tolerance, in the objective's units.
        same_units: Whether the simulation measures the objective.
        in_sample: Whether the scenarios given were the very sample that the decision was solved on.
        iterates: The figures of each iterate that was simulated, which `to_frame` gives as a table.
        known: The known data, by name.
        notes: Sentences about whatever weakens the verdict, as when a few extreme draws carry the mean.
    """

    decision: Decision
    predicted: float
    simulation: Evaluation
    margin: float
    same_units: bool = True
    in_sample: bool = False
    iterates: tuple[SimulatedIterate, ...] = ()
    known: Mapping[str, Any] = field(default_factory=dict)

    @property
    def simulated(self) -> float:
        return self.simulation.objective

    @property
    def interval(self) -> tuple[float, float]:
        """The confidence interval for the decision's true objective."""
        return self.simulation.interval

    @property
    def samples(self) -> int:
        return len(self.simulation.values)

    @property
    def infeasible(self) -> int:
        return self.simulation.infeasible

    @property
    def limits(self) -> LimitValues:
        """The value that each `Limit` reached in the simulation."""
        return self.simulation.limits

    @property
    def violations(self) -> Violations:
        return self.simulation.violations

    @property
    def difference(self) -> float:
        """Predicted less simulated."""
        return self.predicted - self.simulated if self.same_units else math.nan

    @property
    def difference_interval(self) -> tuple[float, float]:
        low, high = self.interval
        return (self.predicted - high, self.predicted - low) if self.same_units else (math.nan, math.nan)

    @property
    def verdict(self) -> Verdict:
        low, high = self.difference_interval
        if not self.same_units:
            return "other units"
        if low > self._allowed or high < -self._allowed:
            return "disagrees"
        return "agrees" if max(-low, high) <= self._allowed and not self.in_sample else "inconclusive"

    @property
    def passed(self) -> bool:
        return self.verdict == "agrees"

    @property
    def within_interval(self) -> bool | None:
        """Whether `interval` holds the prediction: the test in section 3.3 of Deng, Liu and Sen.

        It does not decide the verdict, since it passes poor predictions when the simulation is small, and
        fails every estimate when it is large.
        """
        low, high = self.difference_interval
        return max(low, -high) <= self._rounding if self.same_units else None

    @property
    def samples_needed(self) -> int | None:
        """If inconclusive, about how many draws would tell, were the difference to stay as it is.

        None where even a perfect prediction would need over a million, or `verify` cannot draw so many.
        """
        if self.verdict != "inconclusive" or self.in_sample or self._is_too_fine:
            return None
        needed = self._draws_for(abs(self.margin - abs(self.difference)))
        return int(float(f"{needed:.2g}")) if needed <= MAX_SCENARIOS else None

    @property
    def correlation(self) -> float:
        """Pearson's, of predicted with simulated values over the feasible iterates. NaN for under three."""
        return _correlation(self._pairs())

    @property
    def rank_correlation(self) -> float:
        """Spearman's, which a few poor first iterates cannot dominate."""
        if not self.iterates:
            return math.nan
        from scipy.stats import rankdata  # slow to load

        return _correlation(rankdata(self._pairs(), axis=0))

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.simulation.notes, *self._notes())

    @property
    def _rounding(self) -> float:
        values = self.simulation.values[self.simulation.feasible & (self.simulation.weights > 0)]
        if not len(values):
            return 0.0
        size = float(np.median(abs(values)))
        return _ROUNDING * min(size, float(np.ptp(values))) + 1e-11 * size  # a constant adds little error

    @property
    def _allowed(self) -> float:
        return max(self.margin, self._rounding)

    @property
    def _is_too_fine(self) -> bool:
        """Whether even a perfect prediction would take too many draws to agree."""
        low, high = self.interval
        return math.isfinite(high - low) and self._draws_for(self.margin) > max(_MANY_DRAWS, self.samples)

    def _draws_for(self, room: float) -> float:
        """For a half-width of half the room, which makes a verdict likely."""
        low, high = self.interval
        return self.samples * min((high - low) / room, 1e100) ** 2 if room else math.inf

    def _pairs(self) -> np.ndarray:
        pairs = np.array([(one.predicted, one.simulated) for one in self.iterates]).reshape(-1, 2)
        return pairs[np.isfinite(pairs).all(axis=1)]

    def _notes(self) -> Iterator[str]:
        simulation = self.simulation
        if self.in_sample:
            yield "The decision was solved on these very scenarios. Give fresh ones, or their distribution."
        for one in self.violations:
            if one.broken:
                yield f"The decision breaks `{one.name}` too often. The verdict is about the objective alone."
        broken = simulation.broken()
        if missed := listing(f"`{one.name}`" for one in simulation.limits if one.name in broken):
            yield f"The decision clearly misses the limit {missed}. The verdict is about the objective alone."
        if math.isinf(self.simulated):
            yield Hint(
                f"The decision is infeasible in {self.infeasible:,} of {self.samples:,} draws. The others "
                f"average {simulation.feasible_mean:.6g}. ",
                Option("infeasible_cost"),
                " prices them.",
            )
        elif not simulation.exact and STRATIFIED not in simulation.notes:
            centred = simulation.appraisal.influence
            spread = math.sqrt(simulation.weights @ centred**2)
            if spread <= self._rounding:
                yield "Every draw gave the same value, so the interval cannot allow for a rare outcome."
            elif 25 * (simulation.weights @ (centred / spread) ** 3) ** 2 > self.samples:  # Cochran's rule
                yield "A few extreme draws carry the mean, so the interval may be too narrow. Draw more."
        if self.same_units and self._is_too_fine and not self.passed:
            yield Hint(
                f"The tolerance comes to {self.margin:.3g}, which is too fine for a simulation to confirm. "
                "For an objective near 0, give ",
                Option("absolute_tolerance"),
                ".",
            )

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> pd.DataFrame:
        """A row for each iterate that was simulated, or else one row for the decision."""
        import pandas as pd

        own = SimulatedIterate(0, self.predicted, self.simulated, *self.interval, self.infeasible)
        frame = pd.DataFrame(self.iterates or [own]).set_index("iteration")
        if self.same_units:
            frame["difference"] = frame.predicted - frame.simulated
        return frame if self.iterates else frame.reset_index(drop=True).assign(verdict=self.verdict)

    def plot(self) -> Figure:
        """Predicted and simulated values along the iterates, and against each other."""
        from leopt.report.iterates import iterate_plot

        if not self.iterates:
            raise InputError("There are no iterates to plot. Call verify with iterates=True.")
        return iterate_plot(self)

    def rows(self) -> list[tuple[str, str]]:
        """The findings as pairs of a name and a text."""
        exact = self.simulation.exact
        level = f"{100 * self.simulation.confidence:g}% interval"

        def estimate(value: float, interval: tuple[float, float]) -> str:
            shown = f"{value:.{digits(interval)}g}"
            return shown if exact or not math.isfinite(value) else f"{shown} ({level} {span(interval)})"

        measure = f", by {self.simulation.risk}" if self.simulation.risk else ""
        needed = f"; about {self.samples_needed:,} might" if self.samples_needed else ""
        rows = [
            ("Verdict", _VERDICTS[self.verdict] + needed),
            ("Predicted", f"{self.predicted:.{digits(self.interval)}g}{measure}"),
            ("Simulated", estimate(self.simulated, self.interval)),
        ]
        if self.same_units:
            side = "inside" if self.within_interval else "outside"
            rows += [
                ("Difference", estimate(self.difference, self.difference_interval)),
                ("Tolerance", f"±{self.margin:.6g}"),
                ("Interval test", f"the prediction is {side} the simulated interval"),
            ]
        rows += self.simulation.violations.rows() + self.simulation.limits.rows()
        rows.append(("Draws", f"{self.samples:,}, the whole distribution" if exact else f"{self.samples:,}"))
        if self.iterates:
            fit = f"correlation {self.correlation:.3f}, of ranks {self.rank_correlation:.3f}"
            rows.append(("Iterates", f"{len(self.iterates)}, {fit}".replace("nan", "none")))
        return rows

    def __repr__(self) -> str:
        return aligned(self.rows(), self.notes)


def _correlation(pairs: np.ndarray) -> float:
    return float(np.corrcoef(pairs.T)[0, 1]) if len(pairs) > 2 and np.ptp(pairs, axis=0).all() else math.nan
