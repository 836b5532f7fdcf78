"""What `certify` returns."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from leopt.assess.text import aligned, digits
from leopt.core import Decision, Exportable, Risk, counted
from leopt.core.chance import Violations
from leopt.core.errors import spelled

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from leopt.assess.certify.replicate import Compromise

CertificateStatus = Literal["certified", "settled", "withheld", "limit", "interrupted"]


class Round(NamedTuple):
    """One look at one candidate. Its limits hold together with those of all other looks."""

    seconds: float
    samples: int
    """Drawn so far."""
    batches: int
    batch_size: int
    objective: float
    lower: float
    upper: float
    gap: float
    absolute_gap: float


@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Exportable):
    """A decision, and how far from optimal it can be for the distribution that `certify` was given.

    With probability `confidence`, all of these hold at once: the optimum and the decision's true value lie
    from `lower` to `upper`, they differ by at most `absolute_gap`, and the chance constraints are met.

    Attributes:
        status: `"certified"` if the gap meets the tolerance. `"settled"` if your own decision misses it, and
            larger samples would not change that. `"withheld"` if more samples would be in vain, for the
            reason in `notes`. `"limit"` or `"interrupted"` if the time limit or Ctrl-C came first.
        certified: Whether the status is `"certified"`.
        verdict: The finding in a sentence.
        decision: After an early stop, the one with the tightest bound so far. Before the first bound, it is
            the best one at hand, which is untested, or None.
        objective: The decision's estimated value.
        lower: With `upper`, an interval around both the optimum and the decision's true value.
        upper: Its other end.
        gap: `absolute_gap` as a share of the smallest magnitude in that interval. Infinite if it spans zero.
        absolute_gap: The most by which the decision is worse than optimal, in the objective's units.
        confidence: As given.
        tolerance: The relative gap that was asked for.
        absolute_tolerance: The absolute one, or 0.
        exact: Whether every scenario was solved, which leaves nothing to chance.
        method: The name of the method that found the decision.
        samples: How many scenarios were drawn in all.
        seconds: The time on the clock.
        rounds: Each round's figures, which `to_frame` gives as a table.
        risk: The measure, or None for the mean.
        violations: By name, each chance constraint's estimated rate of violation and its interval.
        known: The known data, by name.
        notes: Sentences about whatever weakens or withholds the bound.
        compromise: The replications behind the decision, where it is their `Compromise`.
    """

    status: CertificateStatus
    decision: Decision | None
    objective: float
    lower: float
    upper: float
    gap: float
    absolute_gap: float
    confidence: float
    tolerance: float
    absolute_tolerance: float
    exact: bool
    method: str
    samples: int
    seconds: float
    rounds: tuple[Round, ...]
    risk: Risk | None = None
    violations: Violations = field(default_factory=Violations)
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    compromise: Compromise | None = field(default=None, repr=False)

    @property
    def certified(self) -> bool:
        return self.status == "certified"

    @property
    def verdict(self) -> str:
        if self.exact and self.certified and (self.gap <= 1e-6 or not self.absolute_gap):
            return "Certified: the decision is optimal for this distribution. Every scenario was solved."
        sure = "over all its scenarios" if self.exact else f"with {100 * self.confidence:g}% confidence"
        amount = f"{100 * self.gap:.3g}%"
        if self.gap == math.inf or (self.absolute_tolerance and self.gap > self.tolerance):
            amount = f"{self.absolute_gap:.4g} (absolute, in the objective's units)"
        meets = "meets its chance constraints and " if self.violations else ""
        bound = f"the decision {meets}is within {amount} of optimal for this distribution, {sure}"
        if self.certified:
            return f"Certified: {bound}."
        return f"Not certified: {bound if self.absolute_gap < math.inf else 'there is no bound on the gap'}."

    def _exported(self) -> dict[str, Any]:
        return super()._exported() | {"compromise": self.compromise and self.compromise.figures()}

    def to_frame(self) -> pd.DataFrame:
        """A row for each round."""
        import pandas as pd

        return pd.DataFrame(
            list(self.rounds), pd.RangeIndex(1, len(self.rounds) + 1, name="round"), Round._fields
        )

    def plot(self) -> Figure:
        """The limits and the gap, round by round."""
        from leopt.report.convergence import convergence_plot

        return convergence_plot(self)

    def rows(self, sense: str = "") -> list[tuple[str, str]]:
        """The findings as pairs of a name and a text. `sense` says which way the objective is optimized."""
        rows = []
        if self.absolute_gap < math.inf:
            shown = max(digits((self.lower, self.upper)), 8)
            kind = ", ".join(filter(None, [sense, "exact" if self.exact else "estimated"]))
            share = f", or {100 * self.gap:.3g}%" if self.gap < math.inf else ""
            rows += [
                ("Objective", f"{spelled(self.objective, shown)} ({kind})"),
                ("Optimum", f"{spelled(self.lower, shown)} to {spelled(self.upper, shown)}"),
                ("Gap", f"at most {spelled(self.absolute_gap, 4)}{share}"),
            ]
        if self.risk:
            rows.append(("Risk", str(self.risk)))
        rows += self.violations.rows()
        rows.append(("Scenarios", f"{self.samples:,}"))
        rows.append(("Method", f"{self.method}, {counted(len(self.rounds), 'round')}, {self.seconds:.2f} s"))
        return rows

    def __repr__(self) -> str:
        rows = self.rows()
        if self.decision is not None:
            rows.insert(0, ("Decision", self.decision.layout.describe(self.decision.vector)))
        return f"{self.verdict}\n{aligned(rows, self.notes)}"
