"""What `solve` returns, in the user's own sense of the objective, and what long work reports meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from leopt.core.decision import Decision
from leopt.core.export import Exportable
from leopt.core.limit import LimitValues, Steering
from leopt.core.risk.base import Risk

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "converged", "limit", "interrupted"]


class Progress(NamedTuple):
    """One step of long work, as passed to a `progress=` callback. A figure that is not known is None.

    Attributes:
        task: What is being done, in words.
        done: How many of its steps are finished.
        total: How many it has.
        objective: That of the best decision so far.
        bound: The best bound so far.
        samples: How many scenarios have been drawn.
        gap: The relative gap that holds so far. In a multistage training it is an estimate.
    """

    task: str
    done: int
    total: int | None = None
    objective: float | None = None
    bound: float | None = None
    samples: int | None = None
    gap: float | None = None


Reporter = Callable[[Progress], None]


class Iterate(NamedTuple):
    """A decision that an iterative method held to be its best, with what it then predicted and had proved."""

    iteration: int
    scenarios: int
    decision: Decision
    objective: float
    bound: float


@dataclass(frozen=True, eq=False)
class Solution(Exportable):
    """What `solve` returns for a two-stage model: a decision with its proof.

    Attributes:
        status: `"optimal"` if `bound` proves the tolerance. `"converged"` if Stochastic Decomposition passed
            its stopping tests, which proves nothing. `"limit"` or `"interrupted"` if the time limit or Ctrl-C
            came first. `"limit"` with a note can also mean that no method could prove its decision optimal.
        decision: The values of the first-stage variables. None if the solve stopped before it had any.
        objective: The decision's value over the scenarios: their mean, or their `risk` value.
        bound: No decision does better than this on these scenarios.
        gap: The distance from `objective` to `bound`, relative to the objective.
        method: The name of the method that solved it.
        scenarios: How many were solved.
        iterations: How many that method took.
        seconds: The time on the clock.
        known: The known data that it was solved for, by name.
        notes: Sentences about whatever weakens the result.
        iterates: From `"lshaped"` and `"sd"`, each decision that was the best for a time, with its
            `iteration`, `scenarios`, `decision`, `objective` and `bound`.
        risk: The measure that was optimized, or None for the mean.
        method_reason: A sentence on why `method` was the one to solve it.
        limits: A `LimitValue` for each `Limit`, by position or by name, with its value and shadow price.
            `limits.to_frame()` has a row for each entry.
        steering: Where the second stage must give up cost to meet a limit, the prices at which
            `second_stage` and held-out rows do that. Otherwise None.
    """

    status: Status
    decision: Decision | None
    objective: float
    bound: float
    gap: float
    method: str
    scenarios: int
    iterations: int
    seconds: float
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    iterates: tuple[Iterate, ...] = field(default=(), repr=False)
    risk: Risk | None = None
    method_reason: str = ""
    limits: LimitValues = field(default=LimitValues())
    steering: Steering | None = field(default=None, repr=False)

    def _exported(self) -> dict[str, Any]:
        exported = super()._exported()
        if self.limits:
            return exported | {"steering": self.steering}
        del exported["limits"]
        return exported

    def to_frame(self) -> pd.DataFrame:
        """The decision as one row, with a column for each entry. Empty if there is none."""
        import pandas as pd

        return pd.DataFrame() if self.decision is None else self.decision.to_frame()
