"""One period of a multistage model, as solvers see it."""

from __future__ import annotations

from dataclasses import dataclass

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Floats
from leopt.core.layout import Layout
from leopt.core.problem import Problem

STATE_SLACK = 1e-6  # how far a solver's rounding may put a state outside its declared range


@dataclass(frozen=True, eq=False)
class Period:
    """A two-stage problem that starts from one state and leaves the next.

    The state that it starts from is the last `incoming.size` variables of `problem.first`. They are
    auxiliary, their bounds are the state's declared range, and rows and costs of both stages may hold them.
    With `x` all the first-stage variables and `y` the second, it leaves `drift(ξ) + transition(ξ) (x, y)`.
    """

    problem: Problem
    """Its known data are final."""
    incoming: Layout
    outgoing: Layout
    """The `incoming` of the next period. It may be anything in the last period of a finite horizon."""
    transition: AffineMatrix
    drift: Affine

    @property
    def arrival(self) -> slice:
        """Where the incoming state is among the first-stage variables."""
        width = len(self.problem.first.cost)
        return slice(width - self.incoming.size, width)

    @property
    def state_range(self) -> tuple[Floats, Floats]:
        """The declared least and greatest values of the incoming state."""
        first = self.problem.first
        return first.lower.base[self.arrival], first.upper.base[self.arrival]
