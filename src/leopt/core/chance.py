"""Constraints that must hold with a probability, and how often a decision breaks them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np

from leopt.core.arrays import Booleans, Floats
from leopt.core.by_name import ByName
from leopt.core.errors import InputError

SAMPLES_BOUND_NOTHING = (
    "a sample's optimum is then no bound on the true one. Solve a sample, and evaluate it on fresh scenarios."
)


@dataclass(frozen=True, eq=False)
class Chance:
    """A joint chance constraint: all of `constraints` hold in scenarios of at least this total `probability`.

    Give it in `chance=[...]` to `from_cvxpy` or `from_pyomo`. It works with integers and with `risk=`. A risk
    measure reweights costs only, so the probability is under the scenarios' own weights.

    With second-stage variables in the group, `solve` may waive it where meeting it is possible but dear.
    `evaluate` meets it in each scenario where any second stage can, and the group that is listed first before
    the others. So it can find a worse objective on the very same scenarios, which a note then gives.

    An exact solve needs binary variables, unless the group has only first-stage variables and one uncertain
    right-hand side. With uncertain coefficients or second-stage variables it needs big-M values too, and a
    `ModelError` names the variables to bound if none is finite. With a quadratic or conic term in the model,
    that integer program is solved several times over.

    Args:
        constraints: One constraint or a list of them. One that the model lists too is not hard. For
            `from_pyomo`: constraints of the model, their entries, slices or names. Inside a `Problem`, the
            names of blocks of second-stage rows.
        probability: Above 0 and at most 1.
        approximation: `"cvar"` asks instead that the largest violation be at most zero on average over the
            worst `1 - probability`, with entries in the units that you wrote. That is stricter, and needs no
            binary variables. The status and the bound then refer to it. It refuses equations. A Euclidean
            norm or a square in the group needs it.
        name: What results and errors call it. By default, the names of its constraints.

    Raises:
        InputError: An argument is outside its range.
    """

    constraints: Any
    probability: float
    _: KW_ONLY
    approximation: Literal["cvar"] | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if not (isinstance(self.probability, Real) and 0 < float(self.probability) <= 1):
            raise InputError(
                "probability is that of the constraints holding, above 0 and at most 1, such as 0.95. "
                f"It cannot be {self.probability!r}."
            )
        if self.approximation not in (None, "cvar"):
            raise InputError(f"approximation must be None or 'cvar', not {self.approximation!r}.")
        if not isinstance(self.name, str):
            raise InputError(f"The name of a Chance must be a string, not {self.name!r}.")

    @property
    def allowed(self) -> float:
        """The probability with which the constraints may fail."""
        return round(1 - float(self.probability), 14)

    @property
    def budget(self) -> float:
        """`allowed`, with room for the rounding in a sum of weights."""
        return min(self.allowed * (1 + 1e-9), 1 - 1e-13)


@dataclass(frozen=True, eq=False)
class Violation:
    """How often a decision breaks one chance constraint.

    Such a scenario keeps its cost, and does not count as infeasible.

    Attributes:
        name: The chance constraint's.
        rate: The total weight of the scenarios that break it.
        interval: Clopper and Pearson's exact binomial interval for the true rate. A weighted sample counts by
            its effective size, and the rows of a history by the independent ones that they are worth. For
            exact scenarios, the rate twice.
        allowed: `1 - probability`.
        count: The number of the scenarios of positive weight that break it.
        confidence: That of the interval.
    """

    name: str
    rate: float
    interval: tuple[float, float]
    allowed: float
    count: int
    confidence: float = field(repr=False)

    @staticmethod
    def of(group: Chance, violated: Booleans, weights: Floats, exact: bool, confidence: float) -> Violation:
        from scipy.special import betaincinv

        rate = min(float(weights[violated].sum()), 1.0)
        count = int(np.count_nonzero(weights[violated]))
        rate = low = high = round(rate, 14) if len(weights) else math.nan
        if not exact and len(weights):
            # Fewer, if their weights differ.
            rows = 1 / (weights @ weights)
            tail = (1 - confidence) / 2
            low = float(betaincinv(rate * rows, (1 - rate) * rows + 1, tail)) if rate > 0 else 0.0
            high = float(betaincinv(rate * rows + 1, (1 - rate) * rows, 1 - tail)) if rate < 1 else 1.0
        return Violation(
            name=group.name,
            rate=rate,
            interval=(low, high),
            allowed=group.allowed,
            count=count,
            confidence=confidence,
        )

    @property
    def broken(self) -> bool:
        """Whether the whole interval lies above the allowed rate."""
        return self.interval[0] > self.allowed * (1 + 1e-6)

    def __float__(self) -> float:
        return self.rate

    def __str__(self) -> str:
        rate, low, high, allowed = (f"{100 * v:.3g}%" for v in (self.rate, *self.interval, self.allowed))
        spread = f" ({100 * self.confidence:g}% interval {low} to {high})" if low != high else ""
        return f"{rate}{spread}, {'above the' if self.broken else 'with'} {allowed} allowed"


class Violations(ByName[Violation]):
    """One for each `Chance`, by position or by name."""

    _kind = "chance constraint"

    def rows(self) -> list[tuple[str, str]]:
        """As pairs of a name and a text."""
        return [
            (f"Violation {i}" if self[1:] else "Violation", f"{v.name}: {v}") for i, v in enumerate(self, 1)
        ]


def violations(
    groups: Sequence[Chance], violated: Booleans | None, weights: Floats, exact: bool, confidence: float
) -> Violations:
    """From `violated`, of shape `(n, groups)`."""
    pairs = zip(groups, () if violated is None else violated.T, strict=True)
    return Violations(Violation.of(group, own, weights, exact, confidence) for group, own in pairs)
