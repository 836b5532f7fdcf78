"""A risk measure takes the place of the mean of the total objective.

For costs `c` with weights `p`, it is the least over a few dual variables `t` of

    mean_share E[c] + prices t + E[ max over reweightings of (factor c[target] + slope t + level) ]

and `reweight` finds that maximum. Values, intervals, the extensive form and cuts all follow from it.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from leopt.core.arrays import Floats, Integers, finite_numbers
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import InputError, listing
from leopt.core.risk.costs import Costs, Reweighting

if TYPE_CHECKING:
    from leopt.core.evaluation import Evaluation


class Dual(NamedTuple):
    """A dual variable: its cost, its lower bound, and about how far it moves when costs move by one."""

    price: float
    lower: float = -math.inf
    unit: float = 1.0


class Appraisal(NamedTuple):
    """A risk value with what lies behind it. The arrays have shape `(n,)`, and zero where the weight is."""

    value: float
    influence: Floats
    """Each row's first-order effect on `value`, with weighted mean zero. NaN if `value` is infinite."""
    weights: Floats
    """The weights that the measure puts in place of the given ones: the derivatives of `value`."""


class Risk(ABC):
    """The base of the measures that `risk=` takes in place of the mean.

    Every scenario of positive weight must stay feasible, even one that the measure ignores. Scenarios of
    weight zero play no part. leopt's own measures are immutable, hashable and picklable.

    A measure of your own sees costs `c`, so profits arrive negated. It must have the form

    ```text
    min over t of   prices · t + E[ max over pieces of (factor c + slope · t + level) ]
    ```

    for a few dual variables `t`, with no `factor` negative. Values, intervals, the extensive form and cuts
    follow from that. Write `is_neutral`, `duals`, `best_duals`, `reweight` and `extremes`. Add `in_units` if
    a parameter is in the objective's units, as a target is, and `blended` for `frontier`.

    Examples:
        This is `E[c] + weight E|c - t|`, at the median `t`:

        >>> import numpy as np
        >>> from leopt.core import Dual, Reweighting
        >>> class MedianDeviation(leopt.Risk):
        ...     def __init__(self, weight):  # from 0 to 1
        ...         self.weight = weight
        ...
        ...     @property
        ...     def is_neutral(self):
        ...         return self.weight == 0
        ...
        ...     def duals(self, distances):
        ...         return [Dual(price=0.0)]
        ...
        ...     def best_duals(self, costs):  # the median
        ...         order = costs.worst_first
        ...         return costs.values[order[[np.searchsorted(costs.weights[order].cumsum(), 0.5)]]]
        ...
        ...     def reweight(self, costs, duals):
        ...         return self.pieces(np.sign(costs.values - duals[0]))
        ...
        ...     def extremes(self, count):
        ...         return [self.pieces(np.full(count, side)) for side in (-1.0, 1.0)]
        ...
        ...     def pieces(self, side):
        ...         return Reweighting.in_place(1 + self.weight * side, -self.weight * side)
        ...
        ...     def blended(self, share):
        ...         return MedianDeviation(share * self.weight)
        >>> round(MedianDeviation(0.5).value([1, 2, 9]), 2)
        5.33
        >>> from leopt.examples import bakery
        >>> days = [[90, 50, 40], [100, 70, 30], [120, 60, 50]]
        >>> leopt.solve(bakery.problem, days, risk=MedianDeviation(0.5)).status
        'optimal'
    """

    is_ambiguity: ClassVar[bool] = False
    """Whether it guards the mean against wrong weights, so that held-out rows judge it by their mean."""
    is_curved: ClassVar[bool] = False
    """Whether it has infinitely many pieces."""
    takes_tables: ClassVar[bool] = False
    """Whether `appraise_rows` takes all rows at once, and so hardly longer than one."""
    reads_outcomes: ClassVar[bool] = False
    """Whether it looks at the scenarios themselves, and not only at their costs."""
    is_deviation: ClassVar[bool] = False
    """Whether it is the mean plus a penalty. A frontier shows the penalty alone, and lower is better."""

    def value(self, values: Any, weights: Any = None, maximize: bool = False, outcomes: Any = None) -> float:
        """The measure on your own numbers.

        Args:
            values: Shape `(n,)`.
            weights: Shape `(n,)`, or None for equal ones.
            maximize: Whether `values` are profits. By default they are costs.
            outcomes: Shape `(n, k)`. Only `Wasserstein` needs them.

        Returns:
            The risk value. It is infinitely bad if any row of positive weight is.

        Raises:
            InputError: The shapes differ, or a value is NaN or infinitely good.
        """
        return self.appraise(values, weights, maximize, outcomes).value

    def influence(
        self, values: Any, weights: Any = None, maximize: bool = False, outcomes: Any = None
    ) -> Floats:
        """Each row's first-order effect on the risk value, with mean zero. It takes what `value` takes.

        An evaluation's `interval` is Student's interval from these. Its degrees of freedom count the rows
        that the measure rests on, so a tail of one row gives no interval. For `Wasserstein` it takes the set
        of possible scenarios as fixed.
        """
        return self.appraise(values, weights, maximize, outcomes).influence

    def appraise(
        self, values: Any, weights: Any = None, maximize: bool = False, outcomes: Any = None
    ) -> Appraisal:
        """The risk `value`, each row's `influence`, and the `weights` that the measure gives the rows.

        It takes what `value` takes. An evaluation's `appraisal` holds the same.
        """
        sign = -1.0 if maximize else 1.0
        costs, rows = self._costs(values, weights, sign, outcomes)
        influence, shifted = np.zeros((2, len(values)))
        is_endless = costs.values == math.inf
        if is_endless.any():
            shifted[rows] = is_endless / is_endless.sum()
            return Appraisal(sign * math.inf, influence + math.nan, shifted)
        risk = self.in_units(sign)
        duals, pieces = risk.best(costs)
        terms = risk.terms(costs, duals, pieces)
        value = float(costs.weights @ terms)
        influence[rows] = sign * (terms - value)
        shifted[rows] = risk._worst_weights(costs, pieces)
        return Appraisal(sign * value + 0.0, influence, shifted)

    def _costs(self, values: Any, weights: Any, sign: float, outcomes: Any) -> tuple[Costs, Integers]:
        if np.ndim(values) != 1:
            raise InputError(
                f"values must have one number for each row, but its shape is {np.shape(values)}."
            )
        weights = Scenarios(np.zeros(len(values)), weights).weights
        rows = np.flatnonzero(weights)
        costs = sign * np.asarray(values, np.float64)[rows]
        wrong = rows[~(costs > -math.inf)]
        if wrong.size:
            raise InputError(f"values has no risk value, since row {wrong[0]} is NaN or infinitely good.")
        if outcomes is not None:
            outcomes = finite_numbers(outcomes, "outcomes")
            if outcomes.shape[:1] != weights.shape:
                raise InputError(
                    f"There are {len(weights):,} values, but outcomes has shape {outcomes.shape}."
                )
            outcomes = outcomes.reshape(len(weights), -1)[rows]
        return Costs(costs, weights[rows], self.distances(outcomes, rows, len(weights))), rows

    def _check(self, name: str, least: float, most: float, wanted: str) -> None:
        value = getattr(self, name)
        if isinstance(value, bool) or not (isinstance(value, Real) and least <= float(value) <= most):
            raise InputError(f"The {name} of {type(self).__name__} must be {wanted}, not {value!r}.")
        object.__setattr__(self, name, float(value))

    # What follows is for held-out rows.

    @property
    def most_held_out(self) -> float:
        """How many rows it can judge that were not among the scenarios."""
        return math.inf

    def rows_in_tail(self, count: int) -> float:
        """How many of `count` rows the value rests on, or infinity if it rests on no fixed tail."""
        return math.inf

    # What follows is for `frontier`.

    def blended(self, share: float) -> Risk:
        """The measure that is `1 - share` of the mean and `share` of this one's risk."""
        raise InputError(
            f"frontier cannot move from the mean to {type(self).__name__}.",
            hint="Give the class a method blended(share), which returns the measure that is 1 - share of the "
            "mean and share of the risk.",
        )

    def frontier_value(self, evaluation: Evaluation) -> float:
        """What a frontier sets against the mean, from an `evaluation` under this measure."""
        return evaluation.objective

    def frontier_label(self, maximize: bool) -> str:
        """That value's name."""
        return f"value by {type(self).__name__}"

    # What follows is for solvers, which minimize.

    @property
    @abstractmethod
    def is_neutral(self) -> bool:
        """Whether it is just the mean."""

    @property
    def mean_share(self) -> float:
        """The share of the plain mean in the risk value, which the pieces then leave out."""
        return 0.0

    @property
    def cone_radius(self) -> float | None:
        """The radius, if the measure is a chi-square ball, which one second-order cone can express."""
        return None

    @abstractmethod
    def duals(self, distances: Floats | None) -> list[Dual]:
        """A `Dual(price, lower)` for each dual variable. `distances` is what that method gave, or None."""

    @abstractmethod
    def best_duals(self, costs: Costs) -> Floats:
        """The dual variables at which the risk value is reached, for `costs.values` and `costs.weights`."""

    @abstractmethod
    def reweight(self, costs: Costs, duals: Floats) -> Reweighting:
        """Each scenario's highest piece at these costs and duals."""

    @abstractmethod
    def extremes(self, count: int) -> list[Reweighting]:
        """A few pieces for `count` scenarios that between them keep every dual variable bounded."""

    def best(self, costs: Costs) -> tuple[Floats, Reweighting]:
        """The duals at which the risk value is reached, and the highest pieces there."""
        duals = self.best_duals(costs)
        return duals, self.reweight(costs, duals)

    def appraise_rows(self, costs: Floats, weights: Floats, outcomes: Floats) -> tuple[Floats, Floats]:
        """For each row of a table of costs: the risk value, and the weights that the measure gives it."""
        found = [self.appraise(row, weights, outcomes=outcomes) for row in costs]
        return np.array([one.value for one in found]), np.array([one.weights for one in found])

    def in_units(self, unit: float) -> Risk:
        """The same measure for costs that are the user's objective divided by `unit`."""
        return self

    def shifted(self, amount: float) -> Risk | None:
        """The measure whose value is less by `amount` when every cost is. None if there is no such one."""
        return None

    def for_subsample(self, count: int) -> Risk:
        """The measure to optimize on so few scenarios, for a start near this one's optimum."""
        return self

    def distances(self, outcomes: Floats | None, rows: Integers, count: int) -> Floats | None:
        """Between these `rows` of a table of `count` scenarios, if the measure needs that."""
        return None

    def terms(self, costs: Costs, duals: Floats, pieces: Reweighting | None = None) -> Floats:
        """One for each scenario. Their mean is the risk value at the best duals, and above it elsewhere."""
        pieces = pieces or self.reweight(costs, duals)
        prices = np.array([dual.price for dual in self.duals(None)])
        return self.mean_share * costs.values + prices @ duals + pieces.at(costs.values, duals)

    def _worst_weights(self, costs: Costs, pieces: Reweighting) -> Floats:
        return self.mean_share * costs.weights + pieces.moved(costs.weights)


def checked_risk(risk: Any) -> Risk | None:
    if risk is not None and not isinstance(risk, Risk):
        raise InputError(
            "risk must be None or a measure such as leopt.CVaR(0.95), Downside(target, weight), "
            f"ChiSquare(radius) or Wasserstein(radius), not {risk!r}."
        )
    return risk


def changed_risk(risk: Any, changes: dict[str, Any]) -> Risk:
    names = [field.name for field in fields(risk)] if is_dataclass(checked_risk(risk)) else []
    if unknown := [name for name in changes if name not in names]:
        raise InputError(
            f"risk={risk!r} has no {unknown[0]!r} to set. It has: {listing(names) or 'nothing'}."
        )
    return replace(risk, **changes)
