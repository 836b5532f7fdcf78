"""Walks CVXPY expressions and constraints into a formulation."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import cvxpy as cp
import numpy as np

from leopt.core import Block, ModelError
from leopt.modeling.algebra import VariableProductError
from leopt.modeling.cvxpy import advice, atoms, leaves, linear
from leopt.modeling.cvxpy.constraints import relation
from leopt.modeling.cvxpy.cumsum import cumsum
from leopt.modeling.cvxpy.running_sums import running_totals
from leopt.modeling.cvxpy.slices import Part, joined_order
from leopt.modeling.cvxpy.text import text, unwrapped
from leopt.modeling.cvxpy.walk import Walk
from leopt.modeling.dynamics import STATE_PRODUCT_ADVICE
from leopt.modeling.forms import Form
from leopt.modeling.formulation import NO_OWNER, SIDES, Columns, Formulation, Parameters, Rows, SignBound


class Translator:
    """Gives each expression a `Form`, once, and adds the variables and rows that its atoms need."""

    def __init__(self, formulation: Formulation, walk: Walk) -> None:
        self.formulation = formulation
        self.shared: dict[Hashable, Form] = {}
        self.in_chance = False
        """Whether the constraints at hand may fail."""
        self.data_atoms: set[int] = set()
        """The variables that stand for atoms of uncertain data alone."""
        self.placed = defaultdict[int, list[Block | SignBound]](list)
        """What each of the user's constraints and symmetric variables became, by its `id`."""
        self._walk = walk
        self._totals: dict[int, dict[int, tuple[Form, list[Any]]]] = {}
        self._forms: dict[int, Form] = {}
        # Kept, so that no other object can take over the id of a node that has a form.
        self._roots: list[Any] = []

    def alias(self, leaf: cp.Expression, form: Form) -> cp.Expression:
        self._roots.append(leaf)
        self._forms[id(leaf)] = form
        return leaf

    def is_data(self, form: Form) -> bool:
        return self.data_atoms.issuperset(form.variable[form.variable != 0].tolist())

    def declare(self, roles: leaves.Roles, blocks: Mapping[str, Block], incoming: Parameters) -> None:
        """Give the user's parameters and variables their forms. Those `incoming` become variables."""
        parts = roles.parts
        declared = [self._add_part(part, blocks[part.variable.name()]) for part in parts if part.is_first]
        self.formulation.add_incoming(incoming)
        declared += [
            self._add_part(part, blocks[part.variable.name()]) for part in parts if not part.is_first
        ]
        for parameter in (*roles.uncertain, *roles.known):
            self.alias(parameter, self.formulation.parameters[parameter.name()])
        # Bounds come last, because their atoms add variables, and the user's must lead.
        for part, columns in zip(parts, declared, strict=True):
            self._add_structure(part, columns)

    def _add_part(self, part: Part, whole: Block, owner: int = NO_OWNER) -> Columns:
        variable = part.variable
        columns = self.formulation.add_variables(part.block(whole), owner, part.is_first)
        columns.bounds["lower"], columns.bounds["upper"] = map(part.of, leaves.limits(variable))
        columns.integer = part.of(leaves.whole(variable))
        form = columns.form
        if part.kept is not None and not part.is_first:
            order = joined_order(~part.kept).reshape(variable.shape)
            form = Form.stack([self._forms[id(variable)], form]).take(order)
        self.alias(variable, form)
        return columns

    def _add_structure(self, part: Part, columns: Columns) -> None:
        formulation = self.formulation
        variable = part.variable
        for side, bound in zip(SIDES, variable.bounds or (None, None), strict=True):
            if isinstance(bound, cp.Expression):
                limit = self.form(bound)
                if part.kept is not None:
                    slots = np.flatnonzero(part.kept).reshape(columns.block.shape)
                    limit = limit.broadcast(variable.shape).take(slots)
                formulation.bound(columns, side, limit)
        if variable.attributes["symmetric"] and id(variable) not in self.placed:
            form = self._forms[id(variable)]
            row, column = np.triu_indices(variable.shape[-1], 1)
            above = form.take(form.positions[..., row, column])
            below = form.take(form.positions[..., column, row])
            difference = formulation.algebra.add([above, -below], above.shape)
            block = Block(f"{variable.name()} is symmetric", above.shape)
            rows = Rows(block=block, owner=formulation.new_owner(), form=difference, sense="==")
            self.placed[id(variable)].append(formulation.add_rows(rows))

    def form(self, expression: cp.Expression) -> Form:
        self._roots.append(expression)
        for key, node in self._walk.children_first(expression, self._forms):
            self._forms[key] = self._translate(node)
        return self._forms[id(expression)]

    def _translate(self, node: Any) -> Form:
        if isinstance(node, cp.Constant):
            return Form.constant(node.value).reshape(node.shape)
        arguments = [self._forms[id(argument)] for argument in node.args]
        if self._walk.is_part(node):
            return Form.unmerged(arguments, node.shape)
        if type(node) is cp.AddExpression and not self.in_chance:
            arguments = self._from_running_total(node) or arguments
        if rule := linear.RULES.get(type(node)):
            try:
                return rule(self.formulation.algebra, node, arguments)
            except VariableProductError as error:
                if (quadratic := self._as_quad_form(node)) is not None:
                    return self.form(quadratic).reshape(node.shape)
                raise self._product_error(node, error) from None
        if (value := atoms.of_known_data(self, node, arguments)) is not None:
            return value
        if (value := atoms.power_of_data(self, node, arguments)) is not None:
            return value
        if isinstance(node, cp.cumsum):
            return cumsum(self.formulation, node, arguments[0])
        return atoms.nonlinear(self, node, arguments)

    def _from_running_total(self, node: Any) -> list[Form] | None:
        """Fewer addends with the same sum, if it is one of many long sums that start alike."""
        start = id(node.args[0])
        if start in self._walk.alike and start not in self._totals:
            self._totals[start] = {}  # an addend may itself hold one of these sums
            self._totals[start] = running_totals(self, self._walk.alike[start])
        if id(node) not in self._totals.get(start, ()):
            return None
        total, rest = self._totals[start][id(node)]
        return [total, *map(self.form, rest)]

    def _as_quad_form(self, node: Any) -> cp.Expression | None:
        """CVXPY writes the `quad_form` of a parameter as `x @ P @ x`, and a state is such a parameter."""
        if not (self.formulation.incoming and type(node) is type(node.args[0]) is cp.MulExpression):
            return None
        (left, matrix), right = node.args[0].args, node.args[1]
        one, other = (self.form(side).reshape((side.size,)) for side in (left, right))
        if node.size != 1 or matrix.ndim != 2 or one.digest != other.digest:
            return None
        is_taken = self.form(matrix).is_known and matrix.is_symmetric()
        return cp.QuadForm(right, matrix) if is_taken else None

    def _product_error(self, node: Any, error: VariableProductError) -> ModelError:
        if self.data_atoms.intersection(error.variables.tolist()):
            return ModelError(
                f"`{text(node, advice.FULL)}` multiplies by a nonlinear function that is not affine in the "
                f"uncertain parameters. {advice.AS_PARAMETER}"
            )
        state = (own.form.variable for own in self.formulation.incoming)
        is_square = unwrapped(node.args[0]) is unwrapped(node.args[-1])
        if not is_square and any(np.isin(error.variables, own).any() for own in state):
            return ModelError(
                f"The model is not convex: `{text(node, advice.FULL)}` multiplies the state by a variable or "
                f"by a state.\n{STATE_PRODUCT_ADVICE}"
            )
        return ModelError(
            f"The model is not convex: `{text(node, advice.FULL)}` multiplies two expressions that both "
            f"hold variables.\n{advice.for_product(node)}"
        )

    def constrain(self, constraint: cp.Constraint, atom: tuple[str, int] | None = None) -> None:
        """Add one of the user's constraints, or one of an atom with this name and owner."""
        formulation = self.formulation
        arguments = [self.form(side) for side in constraint.args]
        name, owner = atom or (constraint.label, formulation.new_owner())
        form, sense, name, cones = relation(formulation.algebra, constraint, arguments, name)
        is_row = cones or constraint.label is not None or (self.in_chance and atom is None)
        place: Block | SignBound | None = None
        if not is_row:
            place = formulation.bound_sign(form, sense, owner if atom else NO_OWNER)
        if place is None:
            like = () if cones else arguments
            block = formulation.block(name, form.shape, like, auxiliary=atom is not None)
            place = formulation.add_rows(Rows(block=block, owner=owner, form=form, sense=sense, cones=cones))
        if atom is None:
            self.placed[id(constraint)].append(place)

    def epigraph(self, name: str, value: cp.Expression, constraints: Sequence[cp.Constraint]) -> Form:
        """Add the variables and constraints that CVXPY reduced an atom to, and return the atom's value."""
        owner = self.formulation.new_owner()
        for part in (value, *constraints):
            for variable in part.variables():
                if id(variable) not in self._forms:
                    self._add_part(
                        Part(variable, False, None), Block(name, variable.shape, auxiliary=True), owner
                    )
        for constraint in constraints:
            self.constrain(constraint, (name, owner))
        return self.form(value)
