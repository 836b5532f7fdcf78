"""A two-stage program as sparse arrays and names.

    minimize    E[ offset(ξ) + first.cost(ξ) x + second.cost(ξ) y(ξ) ]
    subject to  first.row_lower     <= first.matrix x                          <= first.row_upper
                second.row_lower(ξ) <= technology(ξ) x + second.matrix(ξ) y(ξ) <= second.row_upper(ξ)

with each stage's bounds, integers and cones. A model that maximizes is stored negated.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from leopt.core.affine import Affine, AffineMatrix
from leopt.core.arrays import Booleans, Floats, Integers, finite_numbers
from leopt.core.chance import Chance
from leopt.core.distributions.scenarios import Scenarios
from leopt.core.errors import Hint, InputError, ModelError, Option, counted, listing
from leopt.core.layout import Block, Layout
from leopt.core.limit import CompiledLimit

ConeKind = Literal["second_order", "rotated", "exponential", "power"]
_VECTORS = ("cost", "lower", "upper", "row_lower", "row_upper")


class Cone(NamedTuple):
    """Rows whose activities less their `row_lower` form a point `s` of a cone. Their `row_upper` is infinite.

    second_order: `s[0] >= |s[1:]|`. rotated: `s[0] s[1] >= |s[2:]|²`, with neither factor negative.
    exponential: `s[1] exp(s[0] / s[1]) <= s[2]`. power: `s[0]^exponent s[1]^(1 - exponent) >= |s[2]|`.
    """

    kind: ConeKind
    rows: Integers
    exponent: float = 0.5


@dataclass(frozen=True, eq=False)
class Stage:
    """The variables and constraints of one stage.

    In the first stage only `cost` may be uncertain. Its auxiliary variables come last, have certain
    costs and appear in no second-stage row, so a decision alone determines their best values.
    """

    variables: Layout
    cost: Affine
    lower: Affine
    upper: Affine
    integer: Booleans
    constraints: Layout
    matrix: AffineMatrix
    row_lower: Affine
    row_upper: Affine
    cones: tuple[Cone, ...] = ()

    @property
    def is_linear(self) -> bool:
        return not self.cones and not self.integer.any()

    def map(self, change: Callable[[Affine], Affine]) -> Stage:
        """The stage with `change` applied to every block of coefficients."""
        changed: dict[str, Any] = {name: change(getattr(self, name)) for name in _VECTORS}
        return replace(self, matrix=self.matrix.with_values(change(self.matrix.values)), **changed)


class Template(Protocol):
    """A compiled model that still takes its known data. It can be pickled."""

    parameters: Layout

    def bind(self, known: Mapping[str, Floats]) -> Problem:
        """The problem at these rightly shaped values of every known parameter, none of which is NaN."""
        ...

    def check_outcomes(self, outcomes: Floats) -> None:
        """Refuse these `(n, k)` values of ξ if the user's model is not what the problem says there."""
        ...


class Snapshot(Protocol):
    """The user's own model, frozen, and evaluated by their modeling library. It can be pickled.

    Its variables are the user's: those of the first stage, then those of the second.
    """

    places: Layout
    """Of the values: the objective, the variables' lower bounds, their upper bounds, and the constraints."""
    rows: Mapping[str, int]
    """The first place of each block of rows that stands for a constraint or a bound."""
    integer: Booleans

    def evaluate(
        self,
        variables: Floats,
        outcome: Floats,
        known: Mapping[str, Floats],
        noise: np.random.Generator | None = None,
    ) -> Floats:
        """The objective in the user's sense, and each slack. For a cone, the coordinates of its points.

        With `noise`, each operation is disturbed by as much as rounding or a solver could disturb it.
        """
        ...


class Dynamics(Protocol):
    """How a model serves as one period of several. It can be pickled."""

    @property
    def state(self) -> Layout:
        """What the model sets for the next period, with the shapes of the next values. It may be empty."""
        ...

    def next_values(self, variables: Floats, outcome: Floats, known: Mapping[str, Floats]) -> Floats:
        """The state that it leaves, as the user wrote it. `variables` are those of a `Snapshot`."""
        ...

    def linked(self, incoming: tuple[str, ...]) -> Problem:
        """The model with these known parameters as its last first-stage variables, and no known values.

        For each block of `state`, its second stage has equations named by `next_value_name`. They are no
        constraints: their activity less their limit is the next value.
        """
        ...


def next_value_name(state: str) -> str:
    return f"the next value of {state}"


@dataclass(frozen=True, eq=False, repr=False)
class Problem:
    """An immutable two-stage program, as `from_cvxpy` and `read_smps` build it.

    While a known parameter has no value, only the names and shapes mean anything: call `given` first.

    Attributes:
        decisions: The names, shapes and labels of the first-stage variables.
        uncertain: Those of the uncertain parameters, in the order of a scenario's columns.
        parameters: Those of the known parameters.
        known: Their present values, by name.
        maximize: Whether the objective is a profit.
        chance: Its chance constraints.
        limits: Its limits on a mean or a risk measure.
        notes: What the user should hear about how the model was read. Results repeat it.
    """

    first: Stage
    second: Stage
    technology: AffineMatrix
    uncertain: Layout
    offset: Affine = field(default_factory=lambda: Affine.constant(0.0))
    maximize: bool = False
    support: tuple[Floats, Floats] | None = None
    """The declared lower and upper limits of ξ."""
    known: Mapping[str, Floats] = field(default_factory=dict)
    """The known data that the coefficients hold."""
    template: Template | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[Path, ...] = ()
    """The files that it was read from, which no export overwrites."""
    chance: tuple[Chance, ...] = ()
    """Groups of second-stage rows that may fail. Code that would take them as hard must `refuse_chance`."""
    dynamics: Dynamics | None = None
    limits: tuple[CompiledLimit, ...] = ()
    """Second-stage rows whose mean or risk is limited. Code that would take them as hard must refuse them."""
    snapshot: Snapshot | None = field(default=None, init=False, compare=False)
    """The model that results are checked against. `replace` drops it, so no changed problem keeps it."""
    sliced: Mapping[str, Booleans] | None = field(default=None, kw_only=True, compare=False)
    """By name, the first-stage entries of each CVXPY variable that has entries in both stages."""

    def __repr__(self) -> str:
        first = self.first.matrix.shape
        second = self.second.matrix.shape
        chance = f", {len(self.chance)} chance" if self.chance else ""
        limits = f", {counted(len(self.limits), 'limit')}" if self.limits else ""
        return (
            f"<Problem: {'maximize' if self.maximize else 'minimize'}, first stage {first[0]} x {first[1]}, "
            f"second stage {second[0]} x {second[1]}, {self.uncertain.size} uncertain{chance}{limits}>"
        )

    def __deepcopy__(self, memo: object) -> Problem:
        return self

    @property
    def sign(self) -> float:
        """The user's objective is this times the stored one."""
        return -1.0 if self.maximize else 1.0

    @property
    def has_integers(self) -> bool:
        return bool(self.first.integer.any() or self.second.integer.any())

    @cached_property
    def decisions(self) -> Layout:
        """The user's first-stage variables, which lead `first.variables`."""
        return Layout(block for block in self.first.variables.blocks if not block.auxiliary)

    @property
    def parameters(self) -> Layout:
        """The known parameters that `given` can set."""
        return self.template.parameters if self.template else Layout()

    @property
    def state(self) -> Layout:
        """What `state=` sets for the next period."""
        return self.dynamics.state if self.dynamics else Layout()

    def with_snapshot(self, snapshot: Snapshot | None) -> Problem:
        """A copy that claims to be the translation of this model."""
        problem = copy.copy(self)
        object.__setattr__(problem, "snapshot", snapshot)
        return problem

    def refuse_chance(self, what: str, reason: str) -> None:
        if self.chance:
            raise ModelError(f"{what} cannot take the chance constraint `{self.chance[0].name}`: {reason}")

    def refuse_limits(self, what: str, reason: str) -> None:
        if self.limits:
            raise ModelError(f"{what} cannot take the limit `{self.limits[0].block.name}`: {reason}")

    def vectors(self) -> list[Affine]:
        """Every block of coefficients."""
        stages = self.first, self.second
        of_stages = [getattr(stage, name) for stage in stages for name in _VECTORS]
        matrices = [*(stage.matrix.values for stage in stages), self.technology.values]
        return [*of_stages, *matrices, self.offset, *(limit.level for limit in self.limits)]

    def map(self, change: Callable[[Affine], Affine]) -> Problem:
        """The problem with `change` applied to every block of coefficients, and its known data final."""
        return replace(
            self,
            first=self.first.map(change),
            second=self.second.map(change),
            technology=self.technology.with_values(change(self.technology.values)),
            offset=change(self.offset),
            limits=tuple(replace(limit, level=change(limit.level)) for limit in self.limits),
            template=None,
            dynamics=None,
        )

    def given(self, known: Mapping[str, Any] | None = None) -> Problem:
        """The problem with these known data.

        Args:
            known: Values by parameter name: each a number, an array of the parameter's shape, or a Series
                or mapping by label. A parameter that is left out keeps its present value.

        Returns:
            A problem that needed no compiling. This one is unchanged.

        Raises:
            InputError: A name is unknown, a value does not fit its parameter, or a parameter has none.
            ModelError: The model is not convex with these values.
        """
        blocks = self.parameters.by_name
        check_known_names(known, blocks)
        values = dict(self.known)
        for name, value in (known or {}).items():
            values[name] = known_value(blocks[name][0], value, f"known[{name!r}]")
        if missing := [name for name in blocks if name not in values]:
            raise no_known_value(missing)
        if not known or self.template is None:
            return self
        bound = replace(self.template.bind(values), sliced=self.sliced)
        problem = replace(
            bound, known=values, template=bound.template or self.template, dynamics=self.dynamics
        )
        return problem.with_snapshot(self.snapshot)

    def outcomes(self, scenarios: Scenarios, what: str = "The scenarios") -> Floats:
        """The scenarios as an `(n, k)` array in the order of ξ, checked against its declared support."""
        values = scenarios.arranged(self.uncertain, what)
        if self.support is not None:
            lower, upper = self.support
            outside = ((values < lower) | (values > upper)) & (scenarios.weights > 0)[:, None]
            if outside.any():
                row, entry = np.argwhere(outside)[0]
                raise InputError(
                    f"{what}: {self.uncertain.describe(values[row], [entry])} in row {scenarios.name(row)} "
                    f"lies outside its declared range [{lower[entry]:g}, {upper[entry]:g}]."
                )
        if self.template:
            self.template.check_outcomes(values if scenarios.weights.all() else values[scenarios.weights > 0])
        return values


def check_known_names(known: Any, names: Collection[str]) -> None:
    if known is not None and not isinstance(known, Mapping):
        raise InputError(f"known must map parameter names to values, but it is a {type(known).__name__}.")
    for name in known or {}:
        if not isinstance(name, str):
            raise InputError(f"The keys of known are parameters' names, not a {type(name).__name__}.")
        if name not in names:
            choices = listing(map(repr, names)) or "none"
            raise InputError(f"{name!r} is not a known parameter that can be set. There are: {choices}.")


def known_value(block: Block, value: Any, what: str) -> Floats:
    """In the parameter's shape. One number stands for all its entries."""
    if np.isscalar(value):
        value = np.full(block.shape, finite_numbers(value, what, or_infinite=True))
    return block.arrange(value, what, or_infinite=True)


def no_known_value(missing: Sequence[str]) -> InputError:
    return InputError(
        f"No value for the known parameter {listing(missing)}.",
        hint=Hint(
            "Pass ",
            Option("known", {missing[0]: ...}),
            ", set its .value before from_cvxpy, or list it in uncertain=.",
        ),
    )


def rows_named(layout: Layout, names: Container[str]) -> Booleans:
    return np.array([block.name in names for block in layout.blocks], bool).repeat(np.diff(layout.starts))


def without_constraints(problem: Problem, names: Container[str]) -> Problem:
    """The problem without these blocks of second-stage rows."""
    second = problem.second
    is_kept = ~rows_named(second.constraints, names)
    rows = np.flatnonzero(is_kept)
    moved = is_kept.cumsum() - 1
    second = replace(
        second,
        constraints=Layout(block for block in second.constraints.blocks if block.name not in names),
        matrix=second.matrix.take_rows(rows),
        row_lower=second.row_lower.take(rows),
        row_upper=second.row_upper.take(rows),
        cones=tuple(cone._replace(rows=moved[cone.rows]) for cone in second.cones),
    )
    return replace(problem, second=second, technology=problem.technology.take_rows(rows))


def without_limits(problem: Problem) -> Problem:
    if not problem.limits:
        return problem
    return replace(without_constraints(problem, {limit.block.name for limit in problem.limits}), limits=())


def joint_matrix(problem: Problem) -> AffineMatrix:
    """The rows and columns of the first stage, followed by those of the second."""
    m, n = problem.first.matrix.shape
    first = problem.first.matrix
    technology = problem.technology
    second = problem.second.matrix
    return AffineMatrix(
        shape=(m + second.shape[0], n + second.shape[1]),
        row=np.concatenate([first.row, m + technology.row, m + second.row]),
        column=np.concatenate([first.column, technology.column, n + second.column]),
        values=Affine.join([first.values, technology.values, second.values]),
    )
