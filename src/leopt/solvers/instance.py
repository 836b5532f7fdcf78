"""What a method is given: the `Instance` to solve, and the `Settings` to solve it under.

`solve` drops scenarios of weight zero, folds constant entries of ξ into the data, scales by powers of two,
and takes the constant out of the objective. What is left is the instance.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leopt.core import Booleans, Floats, Integers, Problem, Risk, Scenarios
from leopt.core.problem import without_limits
from leopt.core.program import Program, extensive_form, recourse_size
from leopt.core.risk.costs import Costs
from leopt.runtime.context import RunContext
from leopt.solvers.limits.rows import LimitRows
from leopt.solvers.scaling.units import Scaling
from leopt.solvers.separable.structure import Structure

if TYPE_CHECKING:
    from leopt.runtime.cluster import Cluster
    from leopt.solvers.interior.form import Form
    from leopt.solvers.sd.source import Source

# How much longer an extensive form takes than a linear, risk-neutral one of its size. These round figures
# only move the size at which "auto" turns to cuts.
_AMBIGUITY_EFFORT = 4  # it is solved in rounds, or with a cone
_RISK_EFFORT = 1.5  # it has a row more for each scenario
_LIMIT_EFFORT = 2  # its rows hold every scenario
_INTEGER_EFFORT = 8
_SCREENED_ROWS = 64  # most entries that vary do so in the first few rows, which spares a pass over the rest


@dataclass(frozen=True)
class Instance:
    """A scaled problem with its scenarios of positive weight. `rows` are their places in the user's table."""

    problem: Problem
    outcomes: Floats
    weights: Floats
    rows: Integers
    scaling: Scaling
    table: Scenarios | None
    original: Problem
    """In the user's own units. Only the gate reads it, and never of an instance that a method has derived."""
    source: Source | None = None
    """For a method that `draws_samples`, whose `outcomes` are only a pilot sample."""
    risk: Risk | None = None
    """For the scaled costs, and only for a method that `takes_risk`."""
    constant: float = 0.0
    """What has been taken out of the objective, since no decision changes it."""
    limits: LimitRows | None = None
    """Only for a method that `takes_limits`. Their rows have left `problem` and `original`."""

    @staticmethod
    def prepare(
        problem: Problem,
        outcomes: Floats,
        weights: Floats,
        table: Scenarios | None,
        constant: Booleans | None = None,
    ) -> Instance:
        rows = np.flatnonzero(weights)
        if len(rows) < len(weights):
            outcomes = outcomes[rows]
            weights = weights[rows]
        # An entry that never varies is data. Folding it in lets scenarios share bases and factors.
        if constant is None:
            constant = (outcomes[:_SCREENED_ROWS] == outcomes[0]).all(axis=0)
            constant[constant] = (outcomes[:, constant] == outcomes[0, constant]).all(axis=0)
        if constant.any():
            problem = problem.map(lambda vector: vector.fix(constant, outcomes[0]))
        limits = LimitRows.of(problem) if problem.limits else None
        problem = without_limits(problem)
        scaling = Scaling.fit(problem, outcomes)
        return Instance(
            problem=scaling.apply(problem),
            outcomes=outcomes,
            weights=np.ascontiguousarray(weights),
            rows=rows,
            scaling=scaling,
            table=table,
            original=problem,
            limits=limits and limits.scaled(scaling.columns, outcomes),
        )

    def rescaled(self, scaling: Scaling) -> Instance:
        """In other units, and with every limit that the user gave."""
        factor = scaling.cost / self.scaling.cost
        return replace(
            self,
            problem=scaling.apply(self.original, keep_far_limits=True),
            scaling=scaling,
            risk=self.risk and self.risk.in_units(factor),
            constant=self.constant / factor,
            limits=self.limits and self.limits.scaled(scaling.columns / self.scaling.columns, self.outcomes),
        )

    def less(self, constant: float) -> Instance:
        """With this much moved from the objective into `constant`, if the risk measure allows that."""
        risk = self.risk and self.risk.shifted(constant)
        if not constant or (self.risk and not risk):
            return self

        def shifted(problem: Problem, amount: float) -> Problem:
            return replace(problem, offset=replace(problem.offset, base=problem.offset.base - amount))

        return replace(
            self,
            problem=shifted(self.problem, constant),
            original=shifted(self.original, constant * self.scaling.cost),
            risk=risk,
            constant=self.constant + constant,
        )

    def net(self, objective: float) -> float:
        """The size of an objective with or without the constant, whichever is less. So it loosens no gap."""
        return min(abs(objective), abs(objective + self.constant))

    @cached_property
    def mean(self) -> Floats:
        return self.weights @ self.outcomes

    @cached_property
    def steepest_cost(self) -> float:
        costs = self.problem.first.cost, self.problem.second.cost
        return float(max(abs(cost.at(self.mean)).max(initial=0.0) for cost in costs))

    def under(self, risk: Risk | None) -> Instance:
        if risk is None or risk.is_neutral:
            return self
        return replace(self, risk=risk.in_units(self.problem.sign * self.scaling.cost))

    @cached_property
    def distances(self) -> Floats | None:
        return self.risk.distances(self.outcomes, self.rows, len(self.table or self)) if self.risk else None

    def costs(self, values: Floats) -> Costs:
        return Costs(values, self.weights, self.distances)

    def objective(self, values: Floats) -> float:
        """Of these total costs, one for each scenario."""
        if self.risk and np.isfinite(values).all():
            costs = self.costs(values)
            values = self.risk.terms(costs, *self.risk.best(costs))
        return float(self.weights @ values)

    def __len__(self) -> int:
        return len(self.weights)

    def name(self, s: int) -> str:
        return self.table.name(self.rows[s]) if self.table else str(self.rows[s])

    @property
    def size(self) -> int:
        """Of the extensive form, in rows, columns and coefficients."""
        return len(self) * recourse_size(self.problem)

    @property
    def effort(self) -> int:
        """The size of a linear, risk-neutral extensive form that takes about as long."""
        effort: float = self.size
        if self.risk:
            effort += len(self) * len(self.problem.first.cost.slot)  # each scenario's total has them
            effort *= _AMBIGUITY_EFFORT if self.risk.is_ambiguity else _RISK_EFFORT
        if self.limits:
            effort *= _LIMIT_EFFORT
        if self.problem.has_integers:
            effort *= _INTEGER_EFFORT
        return int(effort)

    def extensive_form(self) -> Program:
        """The mean cost as one program, with every row hard and no limits. The first stage comes first."""
        return extensive_form(self.problem, self.outcomes, self.weights)

    @cached_property
    def simple_recourse(self) -> Structure | None:
        """Kept, since a method is first asked whether it applies and then run."""
        return Structure.find(self.problem, len(self))

    @cached_property
    def interior_form(self) -> Form | None:
        """Kept for the same reason. None if its factors would be far too large."""
        from leopt.solvers.interior.elimination import TooDenseError
        from leopt.solvers.interior.form import Form  # it loads numba, which small solves do without

        try:
            return Form(self)
        except TooDenseError:
            return None

    @cached_property
    def is_tabular(self) -> bool:
        """Kept for the same reason. Whether the second stage's solutions are few enough to list."""
        from leopt.solvers.dual.tables import can_tabulate

        return can_tabulate(self)

    def pieces(self, deadline: float) -> Instance | None:
        """Kept for the same reason. A linear relaxation with far narrower components, if there is one."""
        from leopt.solvers.lshaped.split import in_pieces

        if "_pieces" not in vars(self):  # as `cached_property` would, which takes no deadline
            vars(self)["_pieces"] = in_pieces(self.relaxed(), deadline)
        return vars(self)["_pieces"]

    def start(self, settings: Settings) -> Floats | None:
        """The decision in hand, or the caller's in this instance's units, if there is one that fits."""
        if settings.in_hand:
            return settings.in_hand[0]
        start = settings.warm_start.start if settings.warm_start else None
        width = len(self.problem.first.cost)
        return None if start is None or len(start) != width else start / self.scaling.columns[:width]

    def relaxed(self) -> Instance:
        """Without the need for whole numbers."""
        stages = self.problem.first, self.problem.second
        first, second = (replace(stage, integer=np.zeros_like(stage.integer)) for stage in stages)
        return replace(self, problem=replace(self.problem, first=first, second=second))

    @property
    def linked(self) -> Booleans:
        """The first-stage variables whose effect depends on the scenario. The mean hides that of a cost."""
        first = self.problem.first
        reaching = np.append(self.problem.technology.column, first.cost.slot if self.risk else [])
        return np.isin(np.arange(len(first.cost)), reaching) & (first.lower.base < first.upper.base)

    def subsample(self, count: int) -> Instance:
        """At most `count` scenarios, drawn by weight, one from each stratum of the table."""
        points = (np.arange(count) + np.random.default_rng(0).random(count)) / count
        drawn = np.minimum(np.searchsorted(np.cumsum(self.weights), points), len(self) - 1)
        kept, times = np.unique(drawn, return_counts=True)
        return replace(self, outcomes=self.outcomes[kept], weights=times / count, rows=self.rows[kept])


@dataclass
class WarmStart:
    """A cache that like solves share. It changes only where each one starts.

    Solves and evaluations update it in place, as the kernel does each basis: a copy could take 512 MB.
    """

    start: Floats | None = None
    """A feasible decision near the optimum, in the user's units. It takes the place of `margin`."""
    margin: Floats | None = None
    """The last optimum less that of its mean scenario, in the user's units."""
    radius: float = 0.003
    """Of the first trust region, relative to the decision's size: how far `margin` last moved."""
    bases: np.ndarray | None = None
    """Each scenario's last basis."""
    basis_signature: Integers | None = None
    """The shape of the second stage that those belong to."""
    is_translation_checked: bool = False
    """Whether a solve of this kind has been held against the user's own model, which costs a few of them."""
    is_guess: bool = False
    """Whether `start` is the user's. It meets the first stage, but may be poor or fail a scenario."""


@dataclass(frozen=True, kw_only=True)
class Settings(RunContext):
    """How a method should run. What it reports as `progress` is in the instance's scaled units."""

    tolerance: float = 1e-6
    repeats: int = 1
    """How many instances like this one the caller will solve, which is what pays for loading the kernel."""
    warm_start: WarmStart | None = None
    has_fallback: bool = False
    """Whether another method will take over from one that stalls."""
    is_trial: bool = False
    """Whether to give up after a short search, so that the bound can be compared with another method's."""
    in_hand: tuple[Floats, Responses | None] | None = None
    """The decision of a method that stalled on this very instance, with its second stages."""
    mean_value_decision: Floats | None = None
    """The optimum of the mean scenario, if it is known already."""
    least_observations: int = 0
    """That the caller wants of a method that `draws_samples`."""
    cluster: Cluster | None = None
    """Where a method may keep its scenarios, by `runtime.residents`. It must change no result."""

    @property
    def is_warm(self) -> bool:
        """Whether this is one of a run of like solves."""
        return self.warm_start is not None and not self.warm_start.is_guess


Responses = Callable[[Settings], Iterable[tuple[slice, Floats]]]
"""Gives a decision's second stages in blocks of scenarios: a row for each, or NaN where there is none."""


def listed(points: Floats) -> Responses:
    return lambda _: [(slice(0, len(points)), points)]


class NoOptimumError(Exception):
    """A method found the instance infeasible or unbounded. `diagnosis` finds out which, and why."""

    sample: Instance | None = None
    """What a method that samples had drawn."""

    def __init__(self, is_unbounded: bool = False) -> None:
        super().__init__()
        self.is_unbounded = is_unbounded
        """Whether a whole program had a feasible point and a checked ray."""
