"""What solvers need from the outcomes of several periods."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core.arrays import Floats, Integers
from leopt.core.distributions.base import Distribution
from leopt.core.errors import InputError, listing
from leopt.core.layout import Layout
from leopt.core.multistage.period import Period


class Layer(NamedTuple):
    """The nodes of one period, and the arcs that reach them from the nodes of the period before.

    A node is seen together with its outcome, which it draws independently of all else. Before period 0
    there is one node. Arcs are sorted by parent, and each parent's probabilities are positive and sum to 1.
    """

    nodes: Sequence[Distribution]
    parent: Integers
    child: Integers
    probability: Floats

    @staticmethod
    def single(distribution: Distribution) -> Layer:
        """For an outcome that does not depend on the past."""
        only = np.zeros(1, np.int64)
        return Layer([distribution], only, only, np.ones(1))


class Process(ABC):
    """How outcomes follow each other. Periods count from 0.

    The past may act through the node that has been reached, as in a Markov chain or a tree, or through a
    `memory` that joins the state, as in an autoregression. With a memory, nodes draw innovations, from which
    the outcomes follow. Without one, the innovations are the outcomes.
    """

    memory: Layout = Layout()
    """The entries that `attach` adds at the end of the state. They are the same in every period."""

    @property
    def start(self) -> Floats:
        """The memory on entering period 0."""
        return np.zeros(self.memory.size)

    @abstractmethod
    def layer(self, period: int) -> Layer:
        """Periods that are alike should share their `Distribution` objects, which are then sampled once."""

    @abstractmethod
    def check_horizon(self, periods: int | None) -> None:
        """Refuse a number of periods that it cannot serve. None is an endless horizon."""

    def repetition(self) -> tuple[int, int]:
        """For an endless horizon: the first period from which it repeats, and after how many it does."""
        return 0, 1

    def names(self, period: int) -> Sequence[Hashable]:
        """What the user calls each node of a period."""
        return range(len(self.layer(period).nodes))

    def node(self, period: int, name: Hashable) -> int:
        """The place in its layer of the node that the user names."""
        names = list(self.names(period))
        if name not in names:
            raise InputError(
                f"In period {period}, the process can be at {listing(map(repr, names))}, but not at {name!r}."
            )
        return names.index(name)

    def attach(self, period: int, model: Period) -> Period:
        """The model with the memory in its state, and with the innovations as its uncertain vector."""
        return model

    def outcomes(self, period: int, memory: Floats, innovations: Floats) -> Floats:
        """A row of outcomes, in the order of the user's model, for each row of both."""
        return innovations

    def innovations(self, period: int, memory: Floats, outcomes: Floats) -> Floats:
        """The inverse of `outcomes`."""
        return outcomes

    def remember(self, period: int, memory: Floats, outcomes: Floats) -> Floats:
        """A row of the memory that enters the next period, for each row of both."""
        return memory

    def locate(self, period: int, before: Integers, outcomes: Floats, uncertain: Layout) -> Integers:
        """The node that each row of outcomes, in the order of `uncertain`, belongs to or is nearest.

        `before` holds each row's node of the period before, or -1 where that is not known.
        """
        return np.zeros(len(outcomes), np.int64)
