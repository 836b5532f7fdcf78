"""What `solve` returns, in the user's own sense of the objective, and what long work reports meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from leopt.core.decision import Decision
from leopt.core.export import Exportable
from leopt.core.risk.base import Risk

if TYPE_CHECKING:
    import pandas as pd

Status = Literal["optimal", "converged", "limit", "interrupted"]


class Progress(NamedTuple):
    """One step of long work, as passed to a `progress=` callback."""

    task: str
    done: int
    total: int | None = None
    objective: float | None = None
    bound: float | None = None
    samples: int | None = None
    """How many scenarios have been drawn."""
    gap: float | None = None
    """The relative gap that holds so far."""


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
    """A decision with its proof. Where a limit came before any decision, `decision` is None."""

    status: Status
    """`"optimal"` is proved. `"converged"` is an estimate. `"limit"` and `"interrupted"` stopped early."""
    decision: Decision | None
    objective: float
    """The decision's value over the scenarios: their mean, or their `risk` value."""
    bound: float
    """No decision does better than this on these scenarios."""
    gap: float
    """The distance from `objective` to `bound`, relative to the objective."""
    method: str
    scenarios: int
    iterations: int
    seconds: float
    known: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    iterates: tuple[Iterate, ...] = field(default=(), repr=False)
    """The path of "lshaped" or "sd" to its decision."""
    risk: Risk | None = None
    method_reason: str = ""
    """Why `method` was the one to solve it."""

    def to_frame(self) -> pd.DataFrame:
        """The decision as one row, with a column for each entry. Empty if there is none."""
        import pandas as pd

        return pd.DataFrame() if self.decision is None else self.decision.to_frame()
