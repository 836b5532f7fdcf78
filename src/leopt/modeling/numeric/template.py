"""The `Template` of a builder: it takes new known data, and checks the scenarios that it is solved on."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leopt.core import Chance, Floats, Layout, Limit, ModelError, Problem, listing, located
from leopt.core.problem import rows_named
from leopt.modeling.formulation import Parameters
from leopt.modeling.numeric.assembly import NO_PARAMETERS, Assembly, Coefficients
from leopt.modeling.numeric.builder import Builder, Dependence
from leopt.modeling.numeric.catalog import Catalog, StructureError
from leopt.modeling.numeric.families import Families
from leopt.modeling.numeric.model import name_text
from leopt.modeling.numeric.points import Points
from leopt.modeling.numeric.signs import cannot_be_negative
from leopt.modeling.numeric.state import NextValues
from leopt.modeling.template import known_vector

_CHECKED_TERMS = 100_000  # built to check the first scenarios: about 0.2 s in PuLP
_CHECKED_SCENARIOS = 3, 200  # the least and the most. A forecaster gives 200 by default.


@dataclass(frozen=True, eq=False)
class Recipe:
    """A builder with the roles of its arguments. `state` holds known data that are measured, as ξ is."""

    builder: Builder
    uncertain: Parameters
    known: Parameters
    declared: frozenset[str]
    """The arguments whose range the user gave."""
    chance: Sequence[Chance]
    limits: Sequence[Limit]
    state: Parameters = NO_PARAMETERS
    next_values: NextValues | None = None
    checks: list[None] = field(default_factory=list, compare=False)
    """An item for each time that scenarios were checked."""

    def explored(self, fixed: Mapping[str, Floats], catalog: Catalog | None = None) -> Dependence:
        layout = Layout([*self.uncertain.layout.blocks, *self.state.layout.blocks])
        example = np.concatenate([self.builder.examples[name].values for name in layout.by_name])
        lower = np.append(self.uncertain.lower, self.state.lower)
        for block, span in self.uncertain.layout.spans():
            # Code that is meant for amounts need not be affine below zero. A scenario there is checked then.
            if block.name not in self.declared and example[span].min() >= 0:
                lower[span] = 0.0
        points = Points(layout, example, lower, np.append(self.uncertain.upper, self.state.upper))
        dependence = Dependence(self.builder, layout, points, fixed, catalog)
        dependence.measure()
        dependence.check_widely()
        return dependence

    def with_natural_signs(self, dependence: Dependence) -> Recipe:
        """Zero as the least value of each entry that has no declared range and cannot be negative."""
        layout, lower, upper = self.uncertain
        is_open = ~rows_named(layout, self.declared)
        is_signed = is_open & cannot_be_negative(dependence) & (dependence.points.example >= 0)
        return replace(self, uncertain=Parameters(layout, np.where(is_signed, 0.0, lower), upper))


class BuiltTemplate:
    """`origin` is the dependence at the known data of the examples, and `present` that at the problem's."""

    def __init__(
        self, recipe: Recipe, families: Families, origin: Dependence, present: Dependence | None = None
    ) -> None:
        self.parameters = recipe.known.layout
        self.limits = recipe.known.lower, recipe.known.upper
        self._recipe = recipe
        self._families = families
        self._origin = origin
        self._present = present or origin

    def problem(self) -> Problem:
        present = self._present
        recipe = self._recipe
        fit = present.fit._replace(values=present.catalog.filled(present.fit.values))
        coefficients = Coefficients(fit.affine())
        assembly = Assembly(present.catalog, self._families, coefficients, recipe.uncertain, recipe.state)
        if rules := recipe.next_values:
            for block, span in rules.layout.spans():
                value = assembly.variables(rules.columns[span].reshape(block.shape))
                assembly.formulation.add_outgoing(block, value)
        return replace(assembly.problem(recipe.chance, recipe.limits), template=self)

    def bind(self, known: Mapping[str, Floats]) -> Problem:
        """Each call starts from the examples' dependence, so that no result depends on the order of calls."""
        values = known_vector(self._recipe.known, known)
        origin = self._origin
        present = origin
        if not all(np.array_equal(known[name], origin.fixed[name]) for name in origin.fixed):
            origin.check_repeatable()
            with located(f"With the known {self.parameters.describe(values)}"):
                present = self._measured({name: known[name] for name in origin.fixed})
        return BuiltTemplate(self._recipe, self._families, origin, present).problem()

    def _measured(self, fixed: Mapping[str, Floats]) -> Dependence:
        origin = self._origin
        present = Dependence(origin.builder, origin.layout, origin.points, fixed, origin.catalog)
        try:
            present.measure(origin.fit)
        except StructureError:  # these known data give other rows
            catalog = origin.catalog.with_rows_of(present.model_at(origin.points.base))
            present = self._recipe.explored(fixed, catalog)
        if self._recipe.next_values is not None:  # no scenario shows how far a state or a process goes
            present.check_if_built([origin.points.lowest, origin.points.distant])
        if new := list(present.catalog.column)[len(origin.catalog.column) :]:
            raise ModelError(
                f"The model has the variable {listing(map(name_text, new))}, which it lacks at the examples.",
                hint="Give from_builder known values at which no coefficient is zero.",
            )
        return present

    def linked(self, rules: NextValues, incoming: tuple[str, ...]) -> Problem:
        """As `Dynamics.linked`."""
        known = self._recipe.known
        fixed = {name: value for name, value in self._origin.fixed.items() if name not in incoming}
        recipe = replace(
            self._recipe, known=_only(known, fixed), state=_only(known, incoming), next_values=rules
        )
        return BuiltTemplate(recipe, self._families, recipe.explored(fixed, self._origin.catalog)).problem()

    @cached_property
    def _checked(self) -> list[Floats]:
        """The least and the greatest value of each entry in the scenarios so far."""
        size = self._present.layout.size
        return [np.full(size, np.inf), np.full(size, -np.inf)]

    def check_outcomes(self, outcomes: Floats) -> None:
        """Build the model at these scenarios, so that a kink which the trial points missed cannot pass.

        It always builds at their extremes, unless earlier scenarios went further. It builds at as many of the
        scenarios themselves as a budget allows, which shrinks fast since callers come back many times.
        """
        present = self._present
        if not len(outcomes):
            return
        state = present.points.example[outcomes.shape[1] :]
        outcomes = np.hstack([outcomes, np.tile(state, (len(outcomes), 1))]) if len(state) else outcomes
        cost = len(present.fit.values) + present.catalog.first.overhead
        budget = int(np.clip(_CHECKED_TERMS // cost, *_CHECKED_SCENARIOS))
        budget //= (1 + len(self._recipe.checks)) ** 2
        if budget:
            holders = np.append(outcomes.argmin(axis=0), outcomes.argmax(axis=0))
            most_extreme = np.argsort(-np.bincount(holders, minlength=len(outcomes)), kind="stable")
            for outcome in np.unique(outcomes[most_extreme[:budget]], axis=0):
                present.check(outcome)
        if budget < len(outcomes):
            least, most = self._checked
            ends = [np.minimum(least, outcomes.min(axis=0)), np.maximum(most, outcomes.max(axis=0))]
            pairs = zip(ends, self._checked, strict=True)
            present.check_if_built(new for new, old in pairs if (new != old).any())
            self._checked[:] = ends
        self._recipe.checks.append(None)  # only now, so that a refused solve is refused again


def _only(parameters: Parameters, names: Container[str]) -> Parameters:
    layout, lower, upper = parameters
    kept = rows_named(layout, names)
    return Parameters(
        Layout(block for block in layout.blocks if block.name in names), lower[kept], upper[kept]
    )
