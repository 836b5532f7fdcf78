"""The common piecewise-linear atoms, each with as few variables and rows as it can have."""

from collections.abc import Sequence

from leopt.core import Block
from leopt.modeling.forms import Form
from leopt.modeling.formulation import Formulation, Rows

_ZERO = Form.constant(0.0)


def maximum(formulation: Formulation, block: Block, arguments: Sequence[Form]) -> Form:
    """One variable, and a row for each argument but one, which becomes the variable's bound."""
    algebra = formulation.algebra
    shape = block.shape
    columns = formulation.add_variables(block, formulation.new_owner())
    value = columns.form
    others = list(arguments)
    # A certain base keeps ξ on the right-hand side, and out of whatever multiplies the atom.
    bases = [form for form in arguments if not form.is_uncertain and not form.has_atoms and _is_usable(form)]
    if bases:
        base = min(bases, key=lambda form: (form.has_variables, _may_be_infinite(form), len(form.slot)))
        others.remove(base)
        if base.has_variables:
            value = algebra.add([base, value], shape)
        formulation.bound(columns, "lower", _ZERO if base.has_variables else base)
    for other in others:
        formulation.add_rows(Rows(block, columns.owner, algebra.add([value, -other], shape), ">="))
    return value


def _is_usable(base: Form) -> bool:
    """An infinite constant can be a bound, but cannot be added to a variable."""
    return not base.has_variables or bool((abs(base.coefficient) < float("inf")).all())


def _may_be_infinite(base: Form) -> bool:
    """Whether it adds known data to a variable. Those may turn out infinite."""
    return base.has_variables and bool(base.factor[base.variable == 0].any())


def absolute(formulation: Formulation, block: Block, argument: Form) -> Form:
    """The parts above and below zero, and one equation."""
    algebra = formulation.algebra
    owner = formulation.new_owner()
    parts = []
    for side in ("above", "below"):
        columns = formulation.add_variables(block._replace(name=f"{block.name} {side} zero"), owner)
        formulation.bound(columns, "lower", _ZERO)
        parts.append(columns.form)
    formulation.add_rows(Rows(block, owner, algebra.add([parts[0], -parts[1], -argument], block.shape), "=="))
    return algebra.add(parts, block.shape)
