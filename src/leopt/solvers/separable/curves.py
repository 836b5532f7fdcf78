"""What the separable method asks of an expected cost that is a sum of convex curves, each of one number."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from leopt.core import Booleans, Floats, Integers, sums
from leopt.solvers.instance import Responses

_MIN_RISE = 1e-12  # of its cost, by which a curve must lie above a model to be more than rounding


class Lines(NamedTuple):
    """Each lies on or below its curve at every tender that a decision can have."""

    curve: Integers
    intercept: Floats
    slope: Floats


class Curves(ABC):
    """Each curve gives a part of the expected cost from its tender, a linear function of the decision."""

    tenders: tuple[Integers, Integers, Floats]
    """As a sparse matrix: curve, variable and coefficient."""
    lower: Floats
    upper: Floats
    """The tenders that every scenario can take."""

    def __len__(self) -> int:
        return len(self.lower)

    def tender(self, x: Floats) -> Floats:
        curve, variable, coefficient = self.tenders
        return sums(curve, coefficient * x[variable], len(self))

    @abstractmethod
    def cost(self, tender: Floats) -> Floats:
        """Of each curve, exactly."""

    @abstractmethod
    def opening(self) -> Lines:
        """A first outline of each curve, with its outermost slopes."""

    @abstractmethod
    def lines(self, tender: Floats, modelled: Floats) -> Lines:
        """New lines for the curves that lie above `modelled` at `tender`. None only if no curve does."""

    @abstractmethod
    def around(self, tender: Floats) -> Lines:
        """New lines near a relaxation's optimum, where a search for whole numbers is likely to end."""

    @abstractmethod
    def responses(self, tender: Floats) -> Responses:
        """The best second stages."""

    def rounding(self, tender: Floats) -> float:
        """About how much of the total cost is lost to rounding."""
        return 0.0


def is_above(cost: Floats, modelled: Floats) -> Booleans:
    return cost - modelled > _MIN_RISE * (1 + abs(cost))
