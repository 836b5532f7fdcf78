"""The `Template` of a builder: it takes new known data, and checks the scenarios that it is solved on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from leopt.core import Booleans, Floats, Layout, ModelError, Problem, listing, located, sums
from leopt.modeling.formulation import Parameters
from leopt.modeling.numeric.assembly import NO_PARAMETERS, Assembly, Coefficients
from leopt.modeling.numeric.builder import Builder, Dependence
from leopt.modeling.numeric.catalog import (
    LOWER,
    PRODUCT,
    ROW_LOWER,
    ROW_UPPER,
    TERM,
    UPPER,
    Catalog,
    StructureError,
)
from leopt.modeling.numeric.families import Families
from leopt.modeling.numeric.model import name_text
from leopt.modeling.numeric.points import Points
from leopt.modeling.numeric.probing import Slopes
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
    state: Parameters = NO_PARAMETERS
    checks: list[None] = field(default_factory=list, compare=False)
    """An item for each time that scenarios were checked."""

    def explored(self, catalog: Catalog, fixed: Mapping[str, Floats]) -> Dependence:
        layout = Layout([*self.uncertain.layout.blocks, *self.state.layout.blocks])
        example = np.concatenate([self.builder.examples[name].values for name in layout.by_name])
        lower = np.append(self.uncertain.lower, self.state.lower)
        for block, span in self.uncertain.layout.spans():
            # Code that is meant for amounts need not be affine below zero. A scenario there is checked then.
            if block.name not in self.declared and example[span].min() >= 0:
                lower[span] = 0.0
        points = Points(layout, example, lower, np.append(self.uncertain.upper, self.state.upper))
        dependence = Dependence(self.builder, layout, points, fixed, catalog)
        dependence.measure(Slopes.none())
        dependence.check_widely()
        return dependence

    def with_natural_signs(self, dependence: Dependence) -> Recipe:
        """Zero as the least value of each entry that has no declared range and cannot be negative."""
        layout, lower, upper = self.uncertain
        is_open = np.repeat([name not in self.declared for name in layout.by_name], np.diff(layout.starts))
        is_signed = is_open & _cannot_be_negative(dependence) & (dependence.points.example >= 0)
        return replace(self, uncertain=Parameters(layout, np.where(is_signed, 0.0, lower), upper))


def _cannot_be_negative(dependence: Dependence) -> Booleans:
    """The entries below whose zero one row or bound alone is infeasible, as in `0 <= sales <= demand`."""
    values = dependence.fit.affine()
    kind, slot, column = (part[: len(values)] for part in dependence.catalog.cells())
    count = max(slot.max(), column.max()) + 1
    ends = np.zeros((2, count))
    for end, (own, absent) in zip(ends, ((LOWER, -np.inf), (UPPER, np.inf)), strict=True):
        end[column[kind == own]] = np.where(values.varies, absent, values.base)[kind == own]
    terms = (kind == TERM) & (slot > 0) & (values.base != 0)
    least, most = np.sort(values.base[terms] * ends[:, column[terms]], axis=0)
    is_loose = np.bincount(slot[(values.varies & (kind == TERM)) | (kind == PRODUCT)], minlength=count) > 0
    least, most = (np.where(is_loose, np.nan, sums(slot[terms], part, count)) for part in (least, most))

    cell = values.slot
    is_upper = np.isin(kind[cell], (ROW_UPPER, UPPER))
    is_row = np.isin(kind[cell], (ROW_LOWER, ROW_UPPER))
    of_rows = np.where(is_upper, least[slot[cell]], most[slot[cell]])
    reach = np.where(is_row, of_rows, ends[np.where(is_upper, 0, 1), column[cell]])
    sign = np.where(is_upper, 1, -1)
    is_tight = (
        (kind[cell] > PRODUCT) & (sign * values.coefficient > 0) & (sign * (reach - values.base[cell]) >= 0)
    )
    is_tight &= np.bincount(cell, minlength=1)[cell] == 1
    return np.bincount(values.entry[is_tight], minlength=dependence.layout.size) > 0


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
        self._rules: NextValues | None = None

    def problem(self) -> Problem:
        present = self._present
        values = present.fit._replace(values=present.catalog.filled(present.fit.values)).affine()
        recipe = self._recipe
        assembly = Assembly(
            present.catalog, self._families, Coefficients(values), recipe.uncertain, recipe.state
        )
        if self._rules:
            for block, span in self._rules.layout.spans():
                value = assembly.variables(self._rules.columns[span].reshape(block.shape))
                assembly.formulation.add_outgoing(block, value)
        return replace(assembly.problem(), template=self)

    def bind(self, known: Mapping[str, Floats]) -> Problem:
        """Each call starts from the examples' dependence, so that no result depends on the order of calls."""
        values = known_vector(self._recipe.known, known)
        origin = self._origin
        present = origin
        if not all(np.array_equal(known[name], origin.fixed[name]) for name in origin.fixed):
            with located(f"With the known {self.parameters.describe(values)}"):
                present = self._measured({name: known[name] for name in origin.fixed})
        template = BuiltTemplate(self._recipe, self._families, origin, present)
        template._rules = self._rules
        return template.problem()

    def _measured(self, fixed: Mapping[str, Floats]) -> Dependence:
        origin = self._origin
        present = Dependence(origin.builder, origin.layout, origin.points, fixed, origin.catalog)
        try:
            present.measure(origin.fit.slopes)
        except StructureError:  # these known data give other rows
            present = self._recipe.explored(
                origin.catalog.with_rows_of(present.model_at(origin.points.base)), fixed
            )
        if new := list(present.catalog.column)[len(origin.catalog.column) :]:
            raise ModelError(
                f"The model has the variable {listing(map(name_text, new))}, which it lacks at the examples.",
                hint="Give from_builder known values at which no coefficient is zero.",
            )
        return present

    def linked(self, rules: NextValues, incoming: tuple[str, ...]) -> Problem:
        """As `Dynamics.linked`."""
        layout, lower, upper = self._recipe.known
        is_state = np.repeat([name in incoming for name in layout.by_name], np.diff(layout.starts)).astype(
            bool
        )
        state, known = (
            Parameters(
                Layout(own for own in layout.blocks if (own.name in incoming) == wanted),
                lower[kept],
                upper[kept],
            )
            for wanted, kept in ((True, is_state), (False, ~is_state))
        )
        recipe = replace(self._recipe, known=known, state=state)
        fixed = {name: value for name, value in self._origin.fixed.items() if name not in incoming}
        template = BuiltTemplate(recipe, self._families, recipe.explored(self._origin.catalog, fixed))
        template._rules = rules
        return template.problem()

    @cached_property
    def _checked(self) -> list[Floats]:
        """The least and the greatest value of each entry in the scenarios so far."""
        size = self._recipe.uncertain.layout.size
        return [np.full(size, np.inf), np.full(size, -np.inf)]

    def check_outcomes(self, outcomes: Floats) -> None:
        """Build the model at these scenarios, so that a kink which the trial points missed cannot pass.

        It always builds at their extremes, unless earlier scenarios went further. It builds at as many of the
        scenarios themselves as a budget allows, which shrinks fast since callers come back many times.
        """
        present = self._present
        if not len(outcomes) or self._recipe.state.layout.size:
            return
        cost = len(present.fit.values) + present.catalog.first.overhead
        budget = (
            int(np.clip(_CHECKED_TERMS // cost, *_CHECKED_SCENARIOS)) // (1 + len(self._recipe.checks)) ** 2
        )
        if budget:
            extreme = np.bincount(
                np.append(outcomes.argmin(axis=0), outcomes.argmax(axis=0)), minlength=len(outcomes)
            )
            for outcome in np.unique(outcomes[np.argsort(-extreme, kind="stable")[:budget]], axis=0):
                present.check(outcome)
        if budget < len(outcomes):
            least, most = self._checked
            ends = [np.minimum(least, outcomes.min(axis=0)), np.maximum(most, outcomes.max(axis=0))]
            present.check_if_built(
                new for new, old in zip(ends, self._checked, strict=True) if (new != old).any()
            )
            self._checked[:] = ends
        self._recipe.checks.append(None)  # only now, so that a refused solve is refused again
