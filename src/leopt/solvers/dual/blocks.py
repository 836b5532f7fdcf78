"""`Blocks`, the base class of the ways to split the second stages, and the columns that they propose."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from leopt.core import Booleans, Floats, Integers
from leopt.core.program import Program
from leopt.solvers.instance import Responses


class Columns(NamedTuple):
    """Second stages of single blocks: what each costs, and what it needs of the block's linked variables."""

    block: Integers
    cost: Floats
    need: Floats
    """Of shape `(columns, links)`."""
    is_point: Booleans
    """Otherwise it is a ray, along which a block's cost at some prices falls without end."""

    def take(self, chosen: Any) -> Columns:
        return Columns(self.block[chosen], self.cost[chosen], self.need[chosen], self.is_point[chosen])

    def joined(self, other: Columns) -> Columns:
        return Columns._make(np.concatenate(pair) for pair in zip(self, other, strict=True))

    def priced(self, prices: Floats) -> Floats:
        """Each one's cost with its needs paid for."""
        return self.cost + (prices[self.block] * self.need).sum(axis=1)


class Blocks(ABC):
    """Between them, the blocks hold every scenario's second stage, with its weight.

    Attributes:
        first: The first stage. Variables that stand for sums of its own may follow those.
        links: The variables of `first` that each block depends on, of shape `(blocks, links)`.
        shares: Each block's rough part in the price of a variable.
        is_monotone: Whether a second stage stays feasible when its linked variables rise.
        work: That of all pricing so far, in units of about a millisecond. No clock is read for it.
    """

    first: Program
    links: Integers
    shares: Floats
    is_monotone: bool
    work: float = 0.0

    @abstractmethod
    def first_prices(self) -> Floats:
        """Of the shape of `links`."""

    @abstractmethod
    def price(
        self, prices: Floats, lower: Floats, upper: Floats, known: Floats, accuracy: float
    ) -> tuple[Floats, Columns]:
        """A bound on each block's least priced cost within these bounds on `first`, and columns near that.

        Each block has a column at the priced cost `known` already. The bounds may miss by `accuracy` in all.
        """

    @abstractmethod
    def admitted(self, columns: Columns, lower: Floats, upper: Floats) -> Columns:
        """What is left of these columns within narrower bounds."""

    @abstractmethod
    def decisions(self, z: Floats, used: Columns, weights: Floats) -> Iterator[Floats]:
        """Feasible points of `first` that are worth scoring, given the master's and the columns it mixes."""

    @abstractmethod
    def score(self, z: Floats, cutoff: float, accuracy: float) -> tuple[float, Responses | None]:
        """The mean cost of the second stages, with those. It may be infinite if it is above `cutoff`."""

    @abstractmethod
    def split(self, block: int, link: int, value: float, needs: Floats) -> tuple[float, float]:
        """Where a linked variable's lower branch ends and its upper begins, to part it from these needs."""
