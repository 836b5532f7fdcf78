"""From the cells of a catalog, each affine in ξ, to a `Problem`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from leopt.core import (
    Affine,
    Block,
    Booleans,
    Chance,
    InputError,
    Integers,
    Layout,
    Limit,
    ModelError,
    Problem,
    located,
)
from leopt.modeling import quadratic
from leopt.modeling.compiler import compile_problem
from leopt.modeling.dynamics import STATE_PRODUCT_ADVICE
from leopt.modeling.forms import ENTRY, SLOT, VARIABLE, Form
from leopt.modeling.formulation import (
    ABSENT,
    CONVEX,
    SIDES,
    Atom,
    Columns,
    Formulation,
    Parameters,
    Rows,
    Sense,
    Side,
)
from leopt.modeling.numeric.catalog import LOWER, PRODUCT, ROW_LOWER, ROW_UPPER, TERM, UPPER, Catalog
from leopt.modeling.numeric.families import Families, Family
from leopt.modeling.numeric.limits import add_limit
from leopt.modeling.numeric.model import Key, Name, name_text

NO_PARAMETERS = Parameters(Layout(), np.zeros(0), np.zeros(0))

_SENSES: dict[Side, Sense] = {"lower": ">=", "upper": "<="}
_SUFFIXES = {">=": " (lower)", "<=": " (upper)", "==": " (equal)"}

_Parts = dict[tuple[Sense, bool], dict[Key, int]]
"""The slots of one family's rows, by their sense and whether they are in the second stage."""


class Coefficients(NamedTuple):
    """The number in each cell of a catalog."""

    values: Affine
    """Its entries are those of ξ, followed by those of any incoming state."""
    lifted: Mapping[int, int] = {}
    """For each limit that only some scenarios have, the entry of ξ that is 1 in the others, and else 0."""


class Assembly:
    """Fills a formulation. `state` holds the known parameters that become variables, as in a `Multistage`."""

    def __init__(
        self,
        catalog: Catalog,
        families: Families,
        coefficients: Coefficients,
        uncertain: Parameters,
        state: Parameters = NO_PARAMETERS,
    ) -> None:
        self._catalog = catalog
        self._families = families
        self._kind, self._slot, self._column = catalog.cells()
        self._base = coefficients.values.base
        self._lifted = np.zeros(len(self._base), np.int64)
        self._lifted[list(coefficients.lifted)] = np.array(list(coefficients.lifted.values()), np.int64) + 1
        self._varies = coefficients.values.varies | (self._lifted > 0)
        own = [*families.first, *families.second]
        self.formulation = Formulation(uncertain, NO_PARAMETERS, [one.block.name for one in own])
        self._variable = np.zeros(len(catalog.column) + 1, np.int64)
        """The formulation's number for each column."""
        self._declared = [self._declare(one, first_stage=True) for one in families.first]
        self._decided = self.formulation.variables
        self.formulation.add_incoming(state)
        self._last_known = self.formulation.variables
        self._declared += [self._declare(one) for one in families.second]
        self._declared += [self._declare(one, auxiliary=True) for one in families.added]
        self._numbers = self._as_form(coefficients.values, uncertain.layout.size)
        self._bodies = self._sums()

    def problem(self, chance: Sequence[Chance], limits: Sequence[Limit]) -> Problem:
        formulation = self.formulation
        formulation.notes += self._catalog.first.notes
        formulation.set_objective(self._bodies.take(np.zeros((), np.int64)), self._catalog.first.maximize)
        self._add_rows(chance)
        for side, kind in zip(SIDES, (LOWER, UPPER), strict=True):
            self._add_bounds(side, self._cells_by(kind, self._column, len(self._variable)))
        for limit in limits:
            add_limit(formulation, limit, self._named)
        return compile_problem(formulation, {})

    def variables(self, columns: Integers) -> Form:
        """Those in these columns of the catalog, in their shape."""
        return Form.symbols(columns.shape, VARIABLE, self._variable[columns.ravel()])

    def _declare(
        self, own: Family, first_stage: bool = False, auxiliary: bool = False
    ) -> tuple[Columns, Integers]:
        columns = self.formulation.add_variables(
            own.block._replace(auxiliary=auxiliary), first_stage=first_stage
        )
        columns.integer = self._catalog.integer[own.members - 1]
        self._variable[own.members] = columns.form.variable
        return columns, own.members

    def _as_form(self, values: Affine, entries: int) -> Form:
        """A slot for each cell."""
        cells = len(values)
        index = np.zeros((4, cells + len(values.slot)), np.int64)
        index[SLOT] = np.append(np.arange(cells), values.slot)
        is_state = values.entry >= entries
        index[ENTRY, cells:] = np.where(is_state, 0, values.entry + 1)
        index[VARIABLE, cells:] = np.where(is_state, self._decided + values.entry - entries + 1, 0)
        return self.formulation.algebra.collect((cells,), index, np.append(values.base, values.coefficient))

    def _cells_by(self, kind: int, places: Integers, count: int) -> Integers:
        """The cell of this kind that each slot, or each column, has."""
        cells = np.flatnonzero(self._kind == kind)
        found = np.zeros(count, np.int64)
        found[places[cells]] = cells
        return found

    def _sums(self) -> Form:
        """The objective and the left-hand side of each row."""
        terms = self._numbers.terms(self._kind[self._numbers.slot] <= PRODUCT)
        cell = terms.slot.copy()
        is_product = self._kind[cell] == PRODUCT
        is_wrong = (terms.variable > 0) & (is_product | (self._column[cell] > 0))
        if is_wrong.any():
            place = self._catalog.describe(cell[is_wrong.argmax()])
            raise ModelError(f"The model is not convex: {place} holds the state.\n{STATE_PRODUCT_ADVICE}")
        linear = terms.terms(~is_product)
        linear.index[VARIABLE] += self._variable[self._column[linear.slot]]
        shape = (len(self._catalog.first.rows) + 1,)
        algebra = self.formulation.algebra
        parts = [algebra.scatter(linear, self._slot[linear.slot], shape)]
        for slot in np.unique(self._slot[cell[is_product]]).tolist():
            squares = self._squares(slot, terms.terms(is_product & (self._slot[cell] == slot)))
            parts.append(algebra.scatter(squares, np.full(len(squares.slot), slot), shape))
        return algebra.add(parts, shape) if len(parts) > 1 else parts[0]

    def _squares(self, slot: int, terms: Form) -> Form:
        """The quadratic part of one sum, as weighted squares."""
        formulation = self.formulation
        place = name_text(self._catalog.first.rows[slot - 1]) if slot else "the objective"
        pairs = self._variable[np.array(list(self._catalog.pairs))[self._column[terms.slot]]].tolist()
        fixed = {}
        weights = defaultdict[int, list[int]](list)
        for term, (cell, (one, other)) in enumerate(zip(terms.slot.tolist(), pairs, strict=True)):
            if not self._varies[cell]:
                fixed[one, other] = terms.coefficient[term]
            elif one == other:
                weights[one].append(term)
            else:
                raise ModelError(
                    f"leopt cannot tell that the model is convex, since {self._catalog.describe(cell)} is "
                    "uncertain. Only the weight of one variable's square may be."
                )
        found = quadratic.as_squares(fixed) if fixed else []
        if found is None:
            raise quadratic.saddle_error(place)
        weighted = [(Form.constant(weight), line) for weight, line in found]
        for variable, own in weights.items():
            weight = formulation.algebra.scatter(terms.terms(np.array(own)), np.zeros(len(own), np.int64), ())
            weighted.append((weight, {variable: 1.0}))
        block = Block(f"square in {place}", auxiliary=True)
        parts = []
        for weight, line in weighted:
            index = np.zeros((4, len(line)), np.int64)
            index[VARIABLE] = list(line)
            argument = formulation.algebra.collect((), index, np.array(list(line.values())))
            atom = Atom(block, CONVEX, quadratic.square(formulation, block, argument), _square_advice)
            parts.append(formulation.algebra.multiply(weight, formulation.add_atom(atom), ()))
        return formulation.algebra.add(parts, ())

    def _add_rows(self, chance: Sequence[Chance]) -> None:
        """A block for the rows of each family that have the same sense and stage, and may fail together."""
        count = len(self._catalog.first.rows) + 1
        lower, upper = (self._cells_by(kind, self._slot, count) for kind in (ROW_LOWER, ROW_UPPER))
        width = self.formulation.algebra.add([self._finite(upper), -self._finite(lower)], (count,))
        is_equation = np.isfinite(self._base[[lower, upper]]).all(axis=0)
        is_equation &= np.bincount(width.slot, minlength=count) == 0
        is_equation &= (self._lifted[lower] == 0) & (self._lifted[upper] == 0)
        sides: dict[Sense, list[bool]] = {
            "==": is_equation.tolist(),
            ">=": ((self._base[lower] != -np.inf) & ~is_equation).tolist(),
            "<=": ((self._base[upper] != np.inf) & ~is_equation).tolist(),
        }
        is_later = (self._later_slots() | self._varies[lower] | self._varies[upper]).tolist()
        names = self._row_names()
        group_of_row = self._chance_groups(chance)
        groups = [defaultdict[str, _Parts](lambda: defaultdict(dict)) for _ in range(len(chance) + 1)]
        for slot, ((name, key), group) in enumerate(zip(names, group_of_row, strict=True), 1):
            for sense in (sense for sense, is_used in sides.items() if is_used[slot]):
                groups[group][name][sense, is_later[slot]][key] = slot
        for may_fail, families in zip([None, *chance], groups, strict=True):
            start = len(self.formulation.rows)
            for name, parts in families.items():
                has_several_senses = len({sense for sense, _ in parts}) > 1
                for (sense, _), entries in parts.items():
                    block, slots = self._families.family(
                        name + _SUFFIXES[sense] * has_several_senses, entries
                    )
                    slots = slots.reshape(block.shape)
                    self._add(
                        block, self._bodies.take(slots), sense, (upper if sense == "<=" else lower)[slots]
                    )
            if may_fail:
                self.formulation.add_chance(may_fail, start)

    def _chance_groups(self, chance: Sequence[Chance]) -> list[int]:
        """For each row, the place from 1 of the chance constraint that names it, or 0."""
        rows = self._catalog.first.rows
        groups: dict[Name, int] = {}
        for group, own in enumerate(chance, 1):
            with located("chance"):
                members = self._families.named_rows(own.constraints, self._catalog.first)
            if shared := members & groups.keys():
                raise InputError(f"`{min(map(name_text, shared))}` is in two chance constraints.")
            groups |= dict.fromkeys(members, group)
        return [groups.get(row, 0) for row in rows]

    def _named(self, text: str) -> tuple[Block, Form]:
        """An uncertain parameter, or variables."""
        if text in self.formulation.uncertain.layout.by_name:
            return self.formulation.uncertain.layout.by_name[text][0], self.formulation.parameters[text]
        with located("limits"):
            block, columns = self._families.named(text)
        return block, self.variables(columns.reshape(block.shape))

    def _finite(self, cells: Integers) -> Form:
        numbers = self._numbers.take(cells)
        return numbers.terms(np.isfinite(numbers.coefficient))

    def _later_slots(self) -> Booleans:
        """The sums that hold an uncertain coefficient or a second-stage variable."""
        is_later = self._varies & (self._kind <= PRODUCT)
        is_term = (self._kind == TERM) & (self._base != 0)
        is_later[is_term] |= self._variable[self._column[is_term]] > self._last_known
        is_later |= self._kind == PRODUCT  # the compiler finds its stage, so it is only kept apart
        return np.bincount(self._slot[is_later], minlength=len(self._catalog.first.rows) + 1) > 0

    def _row_names(self) -> list[tuple[str, Key]]:
        """PuLP's unnamed rows are one family, labelled by the names that it gives them."""
        model = self._catalog.first
        names: list[tuple[str, Key]] = [("constraint", (name,)) for name in model.rows]
        named = [
            row
            for row, name in enumerate(model.rows)
            if not (model.is_unnamed[row] and isinstance(name, str))
        ]
        for row, name in zip(named, self._families.split([model.rows[row] for row in named]), strict=True):
            names[row] = name
        return names

    def _add(self, block: Block, body: Form, sense: Sense, limits: Integers) -> None:
        """Rows that compare `body` with the numbers in these cells."""
        formulation = self.formulation
        owner = formulation.new_owner()
        parts = [body, -self._numbers.take(limits)]
        switches = np.ravel(self._lifted[limits])
        if (slots := np.flatnonzero(switches)).size:
            # Where a scenario has no such limit, a free amount of slack enters the row.
            slack = formulation.add_variables(
                Block(f"slack of {block.name}", slots.shape, auxiliary=True), owner
            )
            slack.bounds["lower"][:] = 0.0
            index = np.array([slots, slack.form.variable, switches[slots], 0 * slots])
            parts.append(Form(block.shape, index, np.full(len(slots), -1.0 if sense == "<=" else 1.0)))
        formulation.add_rows(Rows(block, owner, formulation.algebra.add(parts, block.shape), sense))

    def _add_bounds(self, side: Side, cell_of_column: Integers) -> None:
        for columns, members in self._declared:
            cells = cell_of_column[members]
            varies = self._varies[cells]
            limits = self._numbers.take(cells.reshape(columns.block.shape))
            if not (
                varies.any() and (columns.first_stage or limits.has_variables or self._lifted[cells].any())
            ):
                self.formulation.bound(columns, side, limits)
                continue
            # A stage's bounds cannot hold these, so they become rows. The other entries keep theirs.
            columns.bounds[side] = np.where(varies, ABSENT[side], self._base[cells])
            keys: Sequence[Key] = list(columns.block.keys()) if columns.block.shape else [()]
            entries = {keys[entry]: entry for entry in np.flatnonzero(varies).tolist()}
            block, kept = self._families.family(f"{side} bound of {columns.block.name}", entries)
            kept = kept.reshape(block.shape)
            self._add(block, self.variables(members[kept]), _SENSES[side], cells[kept])


def _square_advice() -> str:
    return "Make it piecewise linear. If its weight is uncertain and has one sign, declare that with ranges=."
