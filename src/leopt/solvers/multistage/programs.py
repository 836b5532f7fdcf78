"""What solves a step's program, for many states and outcomes at once."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Floats, Integers
from leopt.solvers.multistage.cuts import Selection
from leopt.solvers.multistage.steps import Step

# How a solve ended. An unbounded one gives some feasible point, and no value.
SOLVED, INFEASIBLE, UNBOUNDED, UNSOLVED = range(4)
STATUS, COST, FUTURE, VALUE = range(4)


class Answers(NamedTuple):
    """A row for each solve. Costs are in the graph's unit, and states in the user's."""

    table: Floats
    """The four columns that have names, the value's slope in the state, and the state that is left."""
    incoming: int
    points: Floats
    """The step's variables in its own units, if they were asked for."""
    basis: Any
    """Where a like batch should begin."""
    work: float
    """About the microseconds that it took, but counted, so that it is the same on every machine."""
    is_solved: bool
    """Whether they all are."""

    @staticmethod
    def blank(step: Step, count: int) -> Floats:
        return np.empty((count, VALUE + 1 + step.incoming + step.outgoing))

    @staticmethod
    def joined(parts: list[Answers]) -> Answers:
        if len(parts) == 1:
            return parts[0]
        return parts[0]._replace(
            table=np.vstack([part.table for part in parts]),
            points=np.vstack([part.points for part in parts]),
            work=sum(part.work for part in parts),
            is_solved=all(part.is_solved for part in parts),
        )

    @property
    def status(self) -> Floats:
        return self.table[:, STATUS]

    @property
    def cost(self) -> Floats:
        """The step's own."""
        return self.table[:, COST]

    @property
    def future(self) -> Floats:
        """θ, the cost-to-go that the cuts give for the state that is left."""
        return self.table[:, FUTURE]

    @property
    def planes(self) -> Floats:
        """A lower bound on the cost from here on, and its slope. If infeasible, the same of the violation."""
        return self.table[:, VALUE : VALUE + 1 + self.incoming]

    @property
    def outgoing(self) -> Floats:
        return self.table[:, VALUE + 1 + self.incoming :]


class Batch(NamedTuple):
    """Each state with every outcome in turn or, if `is_paired`, with the outcome of its own row."""

    states: Floats
    outcomes: Floats
    cuts: Selection
    basis: Any = None
    is_paired: bool = False
    wants_points: bool = False
    is_for_cuts: bool = False
    """Then each solve starts from the one before, and the first failure may leave the rest unsolved.

    Otherwise each starts from `basis`, so that a tie between decisions falls the same way in any batch.
    """

    @property
    def repeats(self) -> int:
        """Of each state."""
        return 1 if self.is_paired else len(self.outcomes)

    @property
    def size(self) -> int:
        return len(self.states) * self.repeats

    def part(self, rows: Integers) -> Batch:
        """These of its solves."""
        outcomes = self.outcomes[rows % len(self.outcomes)]
        return self._replace(states=self.states[rows // self.repeats], outcomes=outcomes, is_paired=True)

    def of_states(self, rows: slice) -> Batch:
        outcomes = self.outcomes[rows] if self.is_paired else self.outcomes
        return self._replace(states=self.states[rows], outcomes=outcomes)


class Programs(ABC):
    """Minimizes a step's cost plus `discount` times θ. Answers depend on the batch alone, so any thread or
    worker gives the same."""

    def __init__(self, step: Step, discount: float) -> None:
        self.step = step
        self.discount = discount

    @abstractmethod
    def solve(self, batch: Batch, deadline: float) -> Answers:
        """Past the deadline it may raise TimeoutError."""
